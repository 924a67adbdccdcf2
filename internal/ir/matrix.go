package ir

import "github.com/weft/weft/tensor"

// MatrixDepthBytes is the K of each of NVIDIA's matrix instructions, in bytes.
const MatrixDepthBytes = 32

// MatrixInstruction is a form of WarpMultiply or GroupMultiply that a device has.
type MatrixInstruction struct {
	Op      Op
	M, N, K int          // for GroupMultiply, N is the most; any multiple of 32 below it will do
	A, B    tensor.DType // of the operands
	Sum     tensor.DType
	Rate    float64 // multiply-adds in a cycle of a multiprocessor
}

// MatrixInstructions returns the usual forms of op, given its rates for 16-bit floats and for bytes.
func MatrixInstructions(op Op, halfRate, byteRate float64) []MatrixInstruction {
	m, n := 16, 8
	if op == GroupMultiply {
		m, n = 64, 256
	}
	var table []MatrixInstruction
	add := func(a, b tensor.DType, rate float64) {
		table = append(table, MatrixInstruction{op, m, n, MatrixDepthBytes / a.Bytes(1), a, b, SumType(a), rate})
	}
	add(tensor.Float16, tensor.Float16, halfRate)
	add(tensor.BFloat16, tensor.BFloat16, halfRate)
	add(tensor.Int8, tensor.Int8, byteRate)
	add(tensor.Uint8, tensor.Uint8, byteRate)
	add(tensor.Uint8, tensor.Int8, byteRate)
	add(tensor.Int8, tensor.Uint8, byteRate)
	return table
}

// Float64Instruction returns the form of WarpMultiply for float64, given its rate.
func Float64Instruction(rate float64) MatrixInstruction {
	t := tensor.Float64
	return MatrixInstruction{WarpMultiply, 16, 8, MatrixDepthBytes / t.Bytes(1), t, t, t, rate}
}

// SumType returns the type in which a matrix instruction sums the products of operands. Integer sums wrap.
func SumType(operand tensor.DType) tensor.DType {
	if operand.IsFloat() {
		return Scalar(operand).Elem
	}
	return tensor.Int32
}

// Matrix returns the form of op that multiplies a by b, if the device has one.
func (c Capabilities) Matrix(op Op, a, b tensor.DType) (MatrixInstruction, bool) {
	for _, in := range c.Matrices {
		if in.Op == op && in.A == a && in.B == b {
			return in, true
		}
	}
	return MatrixInstruction{}, false
}
