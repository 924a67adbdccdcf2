package spirv

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

// On NVIDIA's GPUs a product of cooperative matrices of 16 by 8 is one mma.sync, and a thread's
// elements are that instruction's registers. Vulkan does not say which they are, so the back end probes it.

// vectorIn returns the type of the vector of elem that fills a word.
func (e *emitter) vectorIn(elem tensor.DType) id {
	return e.Type(spv.OpTypeVector, e.typeOf(elem), uint32(32/elem.Bits()))
}

// matrixOf returns the matrix of which the thread holds these elements.
func (e *emitter) matrixOf(t ir.Type, elements []id) id {
	typ := e.matrixType(t)
	matrix := e.Emit(spv.OpCompositeConstruct, typ, elements[0])
	for i, element := range elements[1:] {
		matrix = e.Emit(spv.OpCompositeInsert, typ, element, matrix, uint32(i+1))
	}
	return matrix
}

// elementsOf returns the first count elements of a vector, or those of a matrix that the thread holds.
func (e *emitter) elementsOf(composite id, elem tensor.DType, count int) []id {
	elements := make([]id, count)
	for i := range elements {
		elements[i] = e.op(spv.OpCompositeExtract, elem, composite, uint32(i))
	}
	return elements
}

func (e *emitter) matrixOfWords(t ir.Type, words ...id) id {
	var elements []id
	for _, w := range words {
		if e.masked[w] { // The driver would apply the mask to each half, and then join them again.
			w = e.hide(w)
		}
		elements = append(elements, e.elementsOf(e.Emit(spv.OpBitcast, e.vectorIn(t.Elem), w), t.Elem, 32/t.Elem.Bits())...)
	}
	return e.matrixOf(t, elements)
}

// reordered swaps the middle quarters of a list. WarpMultiply has the four fragments
// of a matrix down and then across, and a thread's elements go across and then down.
func reordered(list []id) []id {
	quarter := len(list) / 4
	return slices.Concat(list[:quarter], list[2*quarter:3*quarter], list[quarter:2*quarter], list[3*quarter:])
}

func (e *emitter) warpMultiply(in *ir.Instr) []id {
	elem := in.Attr.(ir.WarpProduct).A
	x, y, sums := e.values[in.Args[0].ID], e.values[in.Args[1].ID], e.values[in.Args[2].ID]
	lanes := len(sums)
	if elem == tensor.BFloat16 && len(y) == 2 { // The driver has no narrow matrices of it.
		y = []id{y[0], y[0], y[1], y[1]}
		sums = slices.Repeat(sums, 2)
	}
	shape := ir.MatrixShape{M: 16, N: 4 * len(y), K: ir.MatrixDepthBytes / elem.Bytes(1), Operand: elem, Accumulator: ir.SumType(elem)}
	isWide := len(y) == 4
	var b id
	if isWide {
		b = e.fragmented[[4]id(y)] // The driver would copy registers to take a matrix apart and put it together again.
		y = reordered(y)
		sums = reordered(sums)
	}
	if b == 0 {
		b = e.matrixOfWords(shape.Type('B'), y...)
	}
	a := e.matrixOfWords(shape.Type('A'), reordered(x)...)
	c := e.matrixOf(shape.Type('C'), sums)
	sums = e.elementsOf(e.matrixProduct(shape.Type('C'), elem, a, b, c), shape.Accumulator, len(sums))
	if isWide {
		sums = reordered(sums)
	}
	return sums[:lanes]
}

// fragmentsOf returns the words that the thread holds of an ir.FragmentMatrix.
func (e *emitter) fragmentsOf(matrix *ir.Value) (words []id) {
	elem := matrix.Type.Elem
	for pair := range slices.Chunk(e.elementsOf(e.scalar(matrix), elem, 8), 2) {
		words = append(words, e.op(spv.OpBitcast, word, e.Emit(spv.OpCompositeConstruct, e.vectorIn(elem), pair...)))
	}
	words = reordered(words)
	e.fragmented[[4]id(words)] = e.scalar(matrix)
	return words
}

// pairFMA takes three words that each hold two float16.
func (e *emitter) pairFMA(words []id) id {
	pair := e.vectorIn(tensor.Float16)
	var operands []id
	for _, w := range words {
		operands = append(operands, e.Emit(spv.OpBitcast, pair, w))
	}
	return e.op(spv.OpBitcast, word, e.exact(e.EmitGLSL(spv.GLSLFma, pair, operands...)))
}

func (e *emitter) spreadHalf(w id, half uint32) id {
	pair := e.vectorIn(tensor.Float16)
	halves := e.Emit(spv.OpBitcast, pair, w)
	return e.op(spv.OpBitcast, word, e.Emit(spv.OpVectorShuffle, pair, halves, halves, half, half))
}
