package ptx

import (
	"math"
	"slices"
	"strconv"

	"github.com/weft/weft/internal/ir"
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

// roundedToByte returns x if v is the float32 x rounded to an int32, and then clamped to the range of the byte t.
func roundedToByte(v *ir.Value, t tensor.DType) *ir.Value {
	low, high := 0, math.MaxUint8
	if t == tensor.Int8 {
		low, high = math.MinInt8, math.MaxInt8
	} else if t != tensor.Uint8 {
		return nil
	}
	if v.Is(ir.Bitcast) {
		v = v.Def.Args[0]
	}
	v = unclamped(unclamped(v, ir.Min, high), ir.Max, low)
	if v == nil || !v.Is(ir.Convert) || !v.Def.Args[0].Is(ir.RoundEven) {
		return nil
	}
	x := v.Def.Args[0].Def.Args[0]
	if x.Type.Elem != tensor.Float32 {
		return nil
	}
	return x
}

// unclamped returns x if v, which may be nil, is the Min or Max of the int32 x and bound.
func unclamped(v *ir.Value, op ir.Op, bound int) *ir.Value {
	if v == nil || !v.Is(op) || v.Type.Elem != tensor.Int32 {
		return nil
	}
	if bits, ok := v.Def.Args[1].Constant(); !ok || int(int32(bits)) != bound {
		return nil
	}
	return v.Def.Args[0]
}

// packRounded rounds up to four float32, saturates them to the byte t and joins them. ptxas takes one F2IP for a pair.
func (w *writer) packRounded(t tensor.DType, lanes []string) string {
	word := "0"
	for _, pair := range slices.Backward(slices.Collect(slices.Chunk(lanes, 2))) {
		low := w.compute(bits32, "cvt.rni.s32.f32", pair[0])
		high := w.compute(bits32, "cvt.rni.s32.f32", pair[len(pair)-1])
		word = w.compute(bits32, "cvt.pack.sat."+typeOf(t)+".s32.b32", high, low, word)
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
