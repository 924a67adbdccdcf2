package gpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// runOfPairs is a thread's run of 8 in each of its two columns, as pairs of 16-bit floats.
type runOfPairs [2][runPairs]*ir.Value

// multiplier takes the weights for the first operand of mma.sync, and the rows for the second. The instruction
// expects other places along the depth than a thread's run, but a sum is the same if both operands are permuted alike.
func (weights runOfPairs) multiplier(k *kernelBuilder, elem tensor.DType) func(run, sums *ir.Value) *ir.Value {
	return func(run, sums *ir.Value) *ir.Value {
		pairs := k.pairsOf(elem, run)
		for i := 0; i < runPairs; i += 2 {
			first := k.Pack(weights[0][i], weights[1][i], weights[0][i+1], weights[1][i+1])
			sums = k.WarpMultiply(ir.WarpProduct{A: elem, B: elem}, first, k.Pack(pairs[i], pairs[i+1]), sums)
		}
		return sums
	}
}

// pairsOf narrows a run. If that was loaded as elem, the target just takes the loaded words.
func (k *kernelBuilder) pairsOf(elem tensor.DType, run *ir.Value) (pairs [runPairs]*ir.Value) {
	for i := range pairs {
		pairs[i] = k.PackPair(elem, k.Extract(run, 2*i), k.Extract(run, 2*i+1))
	}
	return pairs
}

// denseHalves is 16-bit weights that lie along the depth, on tensor cores.
type denseHalves struct {
	operand
	elem tensor.DType
}

const denseSlices = 2 // which are a cache line of each column

func (denseHalves) form() streamForm {
	return streamForm{slices: denseSlices, words: denseSlices * 2 * runPairs, onTensorCores: true}
}

func (d denseHalves) load(k *kernelBuilder, panel, step sym.Expr, _ *ir.Value) (loaded []*ir.Value) {
	for slice := range denseSlices {
		depth := step.MulInt(denseSlices).AddInt(slice).MulInt(sliceDepth).Add(k.runInSlice())
		for side := range 2 {
			column := panel.MulInt(panelColumns).Add(k.fragmentRow(side))
			pairs := k.pairsOf(d.elem, d.operand.load(k, k.Scope(), column, depth, chunkLanes))
			loaded = append(loaded, pairs[:]...)
		}
	}
	return loaded
}

func (d denseHalves) buffers() []*loop.Tensor { return []*loop.Tensor{d.value.Tensor} }

func (d denseHalves) multiplier(k *kernelBuilder, loaded []*ir.Value, slice int) func(run, sums *ir.Value) *ir.Value {
	var weights runOfPairs
	for side := range weights {
		copy(weights[side][:], loaded[(2*slice+side)*runPairs:])
	}
	return weights.multiplier(k, d.elem)
}

// factorBuffers lists the scales, the offsets and the zero points, of which the last two may be nil.
func (w *packedWeights) factorBuffers() [3]*loop.Tensor {
	return [3]*loop.Tensor{w.scales, w.offsets, w.zeros}
}

// factorWords returns how many words of each factor a thread has in a step.
func (w *packedWeights) factorWords() int {
	_, perStep := w.factorShape()
	return w.factors.Bytes(2*perStep) / tensor.Uint32.Bytes(1)
}

func (w *packedWeights) stepWords() int {
	factors := len(w.buffers()) - len(w.codes)
	return 2*w.bits + factors*w.factorWords()
}

// load returns words: those of each plane, and then those of each factor.
func (w *packedWeights) load(k *kernelBuilder, panel, step sym.Expr, inside *ir.Value) (words []*ir.Value) {
	block := panel.MulInt(w.steps).Add(step)
	thread := k.thread.ModInt(warpThreads)
	read := func(buffer *loop.Tensor, first sym.Expr, lanes int) {
		at, index, _ := k.Address(k.Memory(buffer), tensor.Uint32, first.Add(k.lane(lanes)))
		words = append(words, k.fragmentOf(k.Load(at, lanes, index, inside))...)
	}
	for i, p := range w.planes() {
		count, lanes := p.words()
		for word := 0; word < count; word += lanes {
			read(w.codes[i], p.offset(block, thread, sym.Const(word)), lanes)
		}
	}
	for _, buffer := range w.factorBuffers() {
		if buffer != nil {
			read(buffer, w.factorOffset(block, thread, sym.Expr{}).DivInt(32/w.factors.Bits()), w.factorWords())
		}
	}
	return words
}

func (w *packedWeights) buffers() []*loop.Tensor {
	factors := w.factorBuffers()
	return slices.DeleteFunc(slices.Concat(w.codes, factors[:]), func(buffer *loop.Tensor) bool { return buffer == nil })
}

// factorsOf returns the words that hold the scale, the offset and the zero point of a slice in one of the thread's columns.
func (w *packedWeights) factorsOf(words []*ir.Value, slice, side int) (factors [3]*ir.Value) {
	_, perStep := w.factorShape()
	position := slice/(packedSlices/perStep)*2 + side
	end := len(words)
	for i := len(factors) - 1; i >= 0; i-- {
		if w.factorBuffers()[i] != nil {
			end -= w.factorWords()
			factors[i] = words[end+position*w.factors.Bits()/32]
		}
	}
	return factors
}

// codePlace says which codes to take from a thread's words, and where to put them.
type codePlace struct {
	side, pair int
	member     int  // of the pair
	isPair     bool // the second member comes too, 16 bits above the first
	lowest     int  // the bit at which the code is to start
}

// insertCode returns into with the bits of a code set.
func (w *packedWeights) insertCode(k *kernelBuilder, words []*ir.Value, c codePlace, into *ir.Value) *ir.Value {
	for _, p := range w.planes() {
		word, shift := p.fixedPlace(c.side, c.pair)
		mask := (1<<p.bits - 1) << (p.lowest + c.lowest)
		if c.isPair {
			mask |= mask << halfBits
		}
		bits := words[word]
		if distance := shift + c.member*halfBits - p.lowest - c.lowest; distance > 0 {
			bits = k.OpInt(ir.Shr, bits, distance)
		} else if distance < 0 {
			bits = k.OpInt(ir.Shl, bits, -distance)
		}
		into = k.Op(ir.Or, k.OpInt(ir.And, bits, mask), into)
		count, _ := p.words()
		words = words[count:]
	}
	return into
}

func (p plane) fixedPlace(side, pair int) (word, shift int) {
	w, s := p.place(sym.Const(side), sym.Const(pair))
	word, _ = w.Int()
	shift, _ = s.Int()
	return word, shift
}

// mantissaBits is how many bits follow the point in each type of float.
var mantissaBits = map[tensor.DType]int{tensor.BFloat16: 7, tensor.Float16: 10, tensor.Float32: 23}

// packedPairs decodes two codes at once, for tensor cores. A code in the low bits of a float whose last place is 1
// adds itself to that float, which spares the slow conversion of integers.
type packedPairs struct{ *packedWeights }

func (w *packedWeights) fitsPairs() bool {
	return isHalf(w.factors) && w.bits <= mantissaBits[w.factors]
}

func (w packedPairs) form() streamForm {
	return streamForm{slices: packedSlices, isPacked: true, words: w.stepWords(), onTensorCores: true}
}

// lowestBit returns where in the mantissa a code is to start. Those that fit one together share a shift.
func (w packedPairs) lowestBit(place codePlace) int {
	first := w.planes()[0]
	together := (mantissaBits[w.factors]-w.bits)/first.bits + 1
	_, shift := first.fixedPlace(place.side, place.pair)
	return shift % (together * first.bits)
}

func (w packedPairs) multiplier(k *kernelBuilder, words []*ir.Value, slice int) func(run, sums *ir.Value) *ir.Value {
	elem := w.factors
	twice := func(x float64) *ir.Value {
		bits := ir.Narrow(elem, ir.FloatBits(tensor.Float32, x))
		return k.Bits(ir.U32, bits<<halfBits|bits)
	}
	one := twice(1)
	var weights runOfPairs
	for side := range weights {
		factors := w.factorsOf(words, slice, side)
		scale := k.SpreadHalf(factors[0], side)
		offset := twice(math.Copysign(0, -1))
		if factors[1] != nil {
			offset = k.SpreadHalf(factors[1], side)
		}
		for i := range runPairs {
			place := codePlace{side: side, pair: slice*runPairs + i, isPair: true}
			place.lowest = w.lowestBit(place)
			base := math.Ldexp(1, mantissaBits[elem]-place.lowest)
			centre := twice(-base - float64(w.zero))
			if factors[2] != nil {
				centre = k.PairFMA(elem, k.SpreadHalf(factors[2], side), one, twice(-base))
			}
			codes := w.insertCode(k, words, place, twice(base))
			weights[side][i] = k.PairFMA(elem, k.PairFMA(elem, codes, one, centre), scale, offset)
		}
	}
	return weights.multiplier(k, elem)
}

// packedScalars decodes to float32 in the same way, for multiply-adds. It scales each run's sum, and not each weight.
type packedScalars struct{ *packedWeights }

func (w packedScalars) form() streamForm {
	return streamForm{slices: packedSlices, isPacked: true, words: w.stepWords()}
}

func (w packedScalars) multiplier(k *kernelBuilder, words []*ir.Value, slice int) func(run, sums *ir.Value) *ir.Value {
	var centred [2][chunkLanes]*ir.Value
	var scales, offsets [2]*ir.Value
	for side := range centred {
		factors := w.factorsOf(words, slice, side)
		scales[side] = w.widen(k, factors[0], side)
		offsets[side] = w.widen(k, factors[1], side)
		minusZero := k.Float(ir.F32, float64(-w.zero))
		if factors[2] != nil {
			minusZero = w.widen(k, factors[2], side)
		}
		for i := range chunkLanes {
			// A code is masked where it lies in its half of the word, under an exponent to match.
			place := codePlace{side: side, pair: slice*runPairs + i/2, member: i % 2}
			_, place.lowest = w.planes()[0].fixedPlace(side, place.pair)
			base := k.Float(ir.F32, math.Ldexp(1, mantissaBits[tensor.Float32]-place.lowest))
			code := w.insertCode(k, words, place, k.Bitcast(base, tensor.Uint32))
			centred[side][i] = k.Add(k.Bitcast(code, tensor.Float32), k.Sub(minusZero, base))
		}
	}
	return func(run, sums *ir.Value) *ir.Value {
		totals := k.fragmentOf(sums)
		for side, codes := range centred {
			sum := k.Mul(codes[0], k.Extract(run, 0))
			for i := 1; i < chunkLanes; i++ {
				sum = k.MultiplyAdd(codes[i], k.Extract(run, i), sum)
			}
			totals[side] = k.MultiplyAdd(sum, scales[side], totals[side])
			if offsets[side] != nil {
				totals[side] = k.MultiplyAdd(k.combine(ir.Add, k.fragmentOf(run)), offsets[side], totals[side])
			}
		}
		return k.Pack(totals...)
	}
}

// widen returns the factor of one of the thread's columns from its word, or nil for nil.
func (w packedScalars) widen(k *kernelBuilder, word *ir.Value, side int) *ir.Value {
	if word == nil {
		return nil
	}
	if isHalf(w.factors) {
		word = k.OpInt(ir.Shr, word, side*halfBits)
	}
	bits := loop.NewPlaceholder(tensor.Uint32, nil)
	return k.Scope().Given(bits, word).Value(loop.FromBits(w.factors, bits))
}
