package ir

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/tensor"
)

// Cooperative matrices, for Capabilities.CooperativeMatrix. All threads of a
// subgroup run each instruction together, with the same scalar operands. Which
// thread holds which element is the device's secret. Attr is a Cooperative.
const (
	CooperativeZero    Op = "cooperative.zero"    // () gives a matrix of zeros
	CooperativeLoad    Op = "cooperative.load"    // (index) reads Shared memory
	CooperativeStore   Op = "cooperative.store"   // (index, matrix) writes Shared memory
	CooperativeProduct Op = "cooperative.product" // (a, b, c) gives a*b+c, summed in any order
	CooperativeScale   Op = "cooperative.scale"   // (c, d) multiplies two accumulators, element by element
	// CooperativeFragments (b) gives a FragmentMatrix as the second operand of a wide WarpMultiply. It needs that instruction for the type.
	CooperativeFragments Op = "cooperative.fragments"
	// CooperativeBarrier waits for the subgroup, and orders its Shared accesses.
	CooperativeBarrier Op = "cooperative.barrier"
)

// Cooperative says how a matrix lies in memory. Its first element and its
// stride are both at multiples of 16 bytes.
type Cooperative struct {
	Stride      int // elements from one row to the next, or from one column
	ColumnMajor bool
}

// Type returns the type of the operand 'A', 'B' or 'C' of the product.
func (s MatrixShape) Type(use byte) Type {
	switch use {
	case 'A':
		return Type{Elem: s.Operand, Lanes: 1, Matrix: Matrix{s.M, s.K, use}}
	case 'B':
		return Type{Elem: s.Operand, Lanes: 1, Matrix: Matrix{s.K, s.N, use}}
	}
	return Type{Elem: s.Accumulator, Lanes: 1, Matrix: Matrix{s.M, s.N, use}}
}

// FragmentMatrix returns the type of the matrix of 16-bit floats that CooperativeFragments takes.
func FragmentMatrix(elem tensor.DType) Type {
	return MatrixShape{N: 16, K: 16, Operand: elem}.Type('B')
}

// Verify implements Gated.
func (c Cooperative) Verify(in *Instr, caps Capabilities) error {
	args, results := typesOf(in.Args), typesOf(in.Results)
	fits := func(s MatrixShape) bool {
		operands := []Type{s.Type('A'), s.Type('B'), s.Type('C')}
		return slices.ContainsFunc(operands, func(t Type) bool {
			switch in.Op {
			case CooperativeZero:
				return are(args) && are(results, t)
			case CooperativeLoad:
				return are(args, I32) && are(results, t) && t.Elem == in.Access.Elem
			case CooperativeStore:
				return are(args, I32, t) && are(results) && t.Elem == in.Access.Elem
			case CooperativeFragments:
				_, hasMMA := caps.Matrix(WarpMultiply, t.Elem, t.Elem)
				return hasMMA && t == FragmentMatrix(t.Elem) && are(args, t) && are(results, U32.WithLanes(4))
			case CooperativeScale:
				return are(args, operands[2], operands[2]) && are(results, operands[2])
			case CooperativeProduct:
				return are(args, operands...) && are(results, operands[2])
			}
			return in.Op == CooperativeBarrier && are(args) && are(results)
		})
	}
	if !slices.ContainsFunc(caps.CooperativeMatrix, fits) {
		return fmt.Errorf("no cooperative matrix of the device takes %v and gives %v", args, results)
	}
	if at := in.Access; in.Op == CooperativeLoad || in.Op == CooperativeStore {
		if at.Memory == nil || at.Memory.Space != Shared || at.Elem.Bytes(c.Stride)%16 != 0 {
			return errors.New("it needs shared memory, and a stride that is a multiple of 16 bytes")
		}
	}
	return nil
}

func cooperativeAccess(m *Memory, elem tensor.DType, offset int) Access {
	return Access{Memory: m, Elem: elem, Offset: offset, Align: 16 / elem.Bytes(1)}
}

// CooperativeZero returns a matrix of zeros.
func (b *Builder) CooperativeZero(t Type) *Value {
	return b.Append(&Instr{Op: CooperativeZero, Attr: Cooperative{}}, t)[0]
}

// CooperativeLoad reads the matrix that starts at element index+offset of m.
func (b *Builder) CooperativeLoad(t Type, m *Memory, index *Value, offset int, layout Cooperative) *Value {
	return b.Append(&Instr{Op: CooperativeLoad, Args: []*Value{index}, Access: cooperativeAccess(m, t.Elem, offset), Attr: layout}, t)[0]
}

// CooperativeStore writes a matrix from element index+offset of m on.
func (b *Builder) CooperativeStore(matrix *Value, m *Memory, index *Value, offset int, layout Cooperative) {
	b.Append(&Instr{Op: CooperativeStore, Args: []*Value{index, matrix}, Access: cooperativeAccess(m, matrix.Type.Elem, offset), Attr: layout})
}

// CooperativeProduct returns x*y+sum.
func (b *Builder) CooperativeProduct(x, y, sum *Value) *Value {
	return b.Append(&Instr{Op: CooperativeProduct, Args: []*Value{x, y, sum}, Attr: Cooperative{}}, sum.Type)[0]
}

// CooperativeScale multiplies each element of sum by its own in factors.
func (b *Builder) CooperativeScale(sum, factors *Value) *Value {
	return b.Append(&Instr{Op: CooperativeScale, Args: []*Value{sum, factors}, Attr: Cooperative{}}, sum.Type)[0]
}

// CooperativeFragments returns the words that the thread holds of a matrix.
func (b *Builder) CooperativeFragments(matrix *Value) *Value {
	return b.Append(&Instr{Op: CooperativeFragments, Args: []*Value{matrix}, Attr: Cooperative{}}, U32.WithLanes(4))[0]
}

// CooperativeBarrier waits for the subgroup.
func (b *Builder) CooperativeBarrier() { b.Append(&Instr{Op: CooperativeBarrier, Attr: Cooperative{}}) }
