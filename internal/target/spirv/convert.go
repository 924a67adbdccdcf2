package spirv

import (
	"math"

	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

func (e *emitter) convert(from, to tensor.DType, x id) id {
	switch {
	case e.typeOf(from) == e.typeOf(to):
		return x
	case to == tensor.Bool && from.IsFloat():
		return e.compare(spv.OpFUnordNotEqual, x, e.constant(from, 0))
	case to == tensor.Bool:
		return e.compare(spv.OpINotEqual, x, e.constant(from, 0))
	case from == tensor.Bool && to.IsFloat():
		return e.choose(to, x, e.float(to, 1), e.float(to, 0))
	case from == tensor.Bool:
		return e.chooseOperand(to, x, operand{e.constant(to, 1), 1, true}, operand{e.constant(to, 0), 0, true})
	case from.IsFloat() && to.IsFloat():
		if from == single {
			x = e.bitcast(word, single, e.hide(e.bitcast(single, word, x)))
		}
		return e.exact(e.op(spv.OpFConvert, to, x))
	case from.IsFloat():
		return e.saturate(from, to, x)
	case to.IsFloat():
		return e.exact(e.op(bySign(from, spv.OpConvertSToF, spv.OpConvertUToF), to, x))
	}
	return e.op(bySign(from, spv.OpSConvert, spv.OpUConvert), to, x)
}

func (e *emitter) saturate(from, to tensor.DType, x id) id {
	bits := bySign(to, to.Bits()-1, to.Bits())
	greatest, limit := ^uint64(0)>>(64-bits), math.Ldexp(1, bits)
	over := e.compare(spv.OpFOrdGreaterThanEqual, x, e.float(from, limit))
	under := e.compare(spv.OpFOrdLessThanEqual, x, e.float(from, bySign(to, -limit, 0)))
	outside := e.compare(spv.OpLogicalOr, e.compare(spv.OpLogicalOr, over, under), e.isNaN(x))
	result := e.op(bySign(to, spv.OpConvertFToS, spv.OpConvertFToU), to, e.choose(from, outside, e.float(from, 0), x))
	return e.choose(to, over, e.constant(to, greatest), e.choose(to, under, e.constant(to, greatest+1), result))
}

// fromHalves returns the first n of the two float16 numbers in a word.
func (e *emitter) fromHalves(x id, n int) []id {
	pair := e.exact(e.EmitGLSL(spv.GLSLUnpackHalf2x16, e.Type(spv.OpTypeVector, e.typeOf(single), 2), x))
	floats := make([]id, n)
	for i := range floats {
		floats[i] = e.op(spv.OpCompositeExtract, single, pair, uint32(i))
	}
	return floats
}

// toHalves rounds one or two numbers to float16 and returns them in a word.
// PackHalf2x16 will not do: many drivers make it truncate.
func (e *emitter) toHalves(floats ...id) id {
	pair := [2]id{1: e.float(single, 0)}
	copy(pair[:], floats)
	both := e.Emit(spv.OpCompositeConstruct, e.Type(spv.OpTypeVector, e.typeOf(single), 2), pair[:]...)
	halves := e.Emit(spv.OpFConvert, e.Type(spv.OpTypeVector, e.typeOf(tensor.Float16), 2), both)
	return e.op(spv.OpBitcast, word, e.exact(halves))
}

// roundOff drops the low n bits of a word, to nearest even.
func (e *emitter) roundOff(x id, n int) id {
	odd := e.opNumber(spv.OpBitwiseAnd, e.opNumber(spv.OpShiftRightLogical, x, n), 1)
	return e.opNumber(spv.OpShiftRightLogical, e.op(spv.OpIAdd, word, e.opNumber(spv.OpIAdd, x, 1<<(n-1)-1), odd), n)
}

// packFields puts a field of the given width for each lane into a word, the first lowest.
func (e *emitter) packFields(lanes []id, width int, field func(id) id) id {
	packed := field(lanes[0])
	for i := 1; i < len(lanes); i++ {
		packed = e.op(spv.OpBitwiseOr, word, packed, e.opNumber(spv.OpShiftLeftLogical, field(lanes[i]), i*width))
	}
	return packed
}

// encode returns the words that hold lanes as elements in memory. The last may be part empty.
func (e *emitter) encode(elem tensor.DType, lanes []id) (words []id) {
	for perWord := max(32/elem.Bits(), 1); len(lanes) > 0; lanes = lanes[min(perWord, len(lanes)):] {
		switch group := lanes[:min(perWord, len(lanes))]; {
		case elem.Bits() == 64:
			words = append(words, e.split(group[0])...)
		case elem.Bits() == 32:
			words = append(words, e.bitcast(elem, word, group[0]))
		case e.isUntouched(elem, group):
			words = append(words, e.origins[group[0]].word)
		case elem == tensor.Float16:
			words = append(words, e.toHalves(group...))
		default:
			words = append(words, e.packFields(group, elem.Bits(), func(x id) id { return e.narrow(elem, x) }))
		}
	}
	return words
}

// origin is the word that a narrow element was loaded in.
type origin struct {
	elem     tensor.DType
	word     id
	position int
}

// isUntouched reports whether lanes are the start of one loaded word. A copy then converts nothing.
func (e *emitter) isUntouched(elem tensor.DType, lanes []id) bool {
	for i, lane := range lanes {
		if e.origins[lane] != (origin{elem, e.origins[lanes[0]].word, i}) {
			return false
		}
	}
	return elem != tensor.Bool // A stored bool may be any byte, and is written as 0 or 1.
}

func (e *emitter) narrow(elem tensor.DType, x id) id {
	switch elem {
	case tensor.Bool:
		return e.convert(elem, word, x)
	case tensor.BFloat16:
		return e.choose(word, e.isNaN(x), e.number(0x7fc0), e.roundOff(e.bitcast(single, word, x), 16))
	}
	return e.opNumber(spv.OpBitwiseAnd, x, 1<<elem.Bits()-1)
}

// decode returns the first n elements that words hold, widened.
func (e *emitter) decode(elem tensor.DType, words []id, n int) (lanes []id) {
	width := elem.Bits()
	for len(lanes) < n {
		at, shift := len(lanes)*width/32, len(lanes)*width%32
		switch x := words[at]; {
		case width == 64:
			lanes = append(lanes, e.join(elem, x, words[at+1]))
		case width == 32:
			lanes = append(lanes, e.bitcast(word, elem, x))
		case elem == tensor.Float16:
			lanes = append(lanes, e.fromHalves(x, min(2, n-len(lanes)))...)
		case elem == tensor.BFloat16 && shift == 0:
			lanes = append(lanes, e.bitcast(word, single, e.opNumber(spv.OpShiftLeftLogical, x, 16)))
		case elem == tensor.BFloat16:
			lanes = append(lanes, e.bitcast(word, single, e.opNumber(spv.OpBitwiseAnd, x, -1<<16)))
		case elem == tensor.Bool:
			lanes = append(lanes, e.convert(word, elem, e.opNumber(spv.OpBitwiseAnd, x, 0xff<<shift)))
		default:
			extract := bySign(elem, spv.OpBitFieldSExtract, spv.OpBitFieldUExtract)
			lanes = append(lanes, e.op(extract, word, x, e.number(shift), e.number(width)))
		}
	}
	for i := 0; i < n && width < 32; i++ {
		e.origins[lanes[i]] = origin{elem, words[i*width/32], i % (32 / width)}
	}
	return lanes
}
