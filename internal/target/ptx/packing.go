package ptx

import (
	"strconv"

	"github.com/weft/weft/tensor"
)

// packedLane is one element of a word that was loaded.
type packedLane struct {
	word     string
	elem     tensor.DType
	position int
}

// unpack widens the first count elements of a loaded word.
func (w *writer) unpack(t tensor.DType, word string, count int) []string {
	if t.Bits() >= 32 {
		return []string{word}
	}
	var halves []string
	if t == tensor.Float16 {
		halves = w.fresh(bits16, 2)
		w.line("mov.b32", braces(halves...), word)
	}
	lanes := make([]string, count)
	for i := range lanes {
		position, width := strconv.Itoa(i*t.Bits()), strconv.Itoa(t.Bits())
		switch {
		case t == tensor.Float16:
			lanes[i] = w.compute(bits32, "cvt.f32.f16", halves[i])
		case t == tensor.BFloat16 && i == 0:
			lanes[i] = w.compute(bits32, "shl.b32", word, "16")
		case t == tensor.BFloat16:
			lanes[i] = w.compute(bits32, "and.b32", word, "0xffff0000")
		case t.IsSigned():
			lanes[i] = w.compute(bits32, "bfe.s32", word, position, width)
		default:
			lanes[i] = w.compute(bits32, "bfe.u32", word, position, width)
		}
		if t == tensor.Bool {
			lanes[i] = w.convert(tensor.Uint32, t, lanes[i])
		} else {
			w.unpacked[lanes[i]] = packedLane{word, t, i}
		}
	}
	return lanes
}

// pack narrows lanes to t and joins them into a word. A plain copy gets its loaded word back.
func (w *writer) pack(t tensor.DType, lanes []string) string {
	source := w.unpacked[lanes[0]].word
	copied := source != ""
	for i, lane := range lanes {
		copied = copied && w.unpacked[lane] == packedLane{source, t, i}
	}
	switch {
	case copied:
		return source
	case t.Bits() >= 32:
		return lanes[0]
	case t.IsFloat():
		return w.packFloats(t, lanes[0], lanes[len(lanes)-1])
	}
	var word string
	for i, lane := range lanes {
		if t == tensor.Bool {
			lane = w.convert(t, tensor.Uint32, lane)
		}
		if i > 0 {
			lane = w.compute(bits32, "bfi.b32", lane, word, strconv.Itoa(i*t.Bits()), strconv.Itoa(t.Bits()))
		}
		word = lane
	}
	return word
}

func (w *writer) packFloats(t tensor.DType, low, high string) string {
	switch {
	case w.arch >= Ampere:
		return w.compute(bits32, "cvt.rn."+typeOf(t)+"x2.f32", high, low)
	case t == tensor.Float16:
		return w.compute(bits32, "mov.b32", braces(w.compute(bits16, "cvt.rn.f16.f32", low), w.compute(bits16, "cvt.rn.f16.f32", high)))
	}
	return w.compute(bits32, "prmt.b32", w.roundToUpperHalf(low), w.roundToUpperHalf(high), "0x7632")
}

// roundToUpperHalf leaves the nearest bfloat16 in the upper half of a word.
func (w *writer) roundToUpperHalf(x string) string {
	odd := w.compute(bits32, "bfe.u32", x, "16", "1")
	rounded := w.compute(bits32, "add.u32", w.compute(bits32, "add.u32", x, "0x7fff"), odd)
	return w.choose(tensor.Uint32, w.compute(predicate, "setp.nan.f32", x, x), "0x7fff0000", rounded)
}
