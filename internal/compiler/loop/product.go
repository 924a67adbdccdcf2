package loop

import (
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Product is a tensor contraction, which a schedule computes as a batched GEMM: for
// each point of Batch, Rows (M) and Columns (N), the sum over Depth (K) of A*B. A and
// B are any expressions, so a convolution is an implicit GEMM. Indices of extent 1
// are left out, so any list may be empty.
type Product struct {
	Axes                        []*sym.Var // the result's axes; unused in a Nest
	Batch, Rows, Columns, Depth []*sym.Var // outermost first
	A                           *Expr      // over Batch, Rows and Depth
	B                           *Expr      // over Batch, Columns and Depth
	// Operand is a type that holds the values of A and B, to the precision that matters.
	Operand tensor.DType
	// Result stands for the sum in a Nest's stores.
	Result *Expr
	// Int8Activations allows a schedule to round A to int8, with a scale for each block in which B is quantised.
	Int8Activations bool
	// Exact keeps the operands as they are when a program asks for less precision.
	Exact bool
	// AllowTF32 allows a schedule to keep only 11 bits of each float32 operand.
	AllowTF32 bool
	// Attr is the scheduler's own note, from Prepare to Schedule, and Auxiliary
	// holds further values that its kernel needs, such as the scales of packed weights.
	Attr      any
	Auxiliary []*Expr
	// Gate is nil but in a Nest for a schedule that has asked for it.
	Gate *Gate
}

// Gate is a second product with the same A and the same sizes, whose result only the first one's stores read,
// as in a gated linear unit.
type Gate struct {
	B *Expr
	// Value is its epilogue, in which Sum stands for its sum. Stored stands in the stores for that value, rounded to Type.
	Sum, Value, Stored *Expr
	Type               tensor.DType
}

// Contract returns the tensor whose element i is the sum over every k below
// depth of a*b, accumulated in the widened form of operand, which is also the
// result's type. a and b are usually elements of Strided or Stored tensors,
// perhaps masked to zero. The templates are fastest when the result's last axis
// moves b, and the last of depth moves along a's memory.
func Contract(operand tensor.DType, shape, depth []sym.Expr, terms func(i, k []sym.Expr) (a, b *Expr)) *Tensor {
	axes := sym.NewIndices("i", shape)
	inner := sym.NewIndices("k", depth)
	p := &Product{Axes: axes, Operand: operand, Depth: sym.Varying(inner)}
	p.A, p.B = terms(sym.Exprs(axes), sym.Exprs(inner))
	if len(p.Depth) == 0 || sym.Count(inner).Is(0) {
		return New(p.A.Type, shape, &Mapping{Axes: axes, Body: fold(ir.Add, inner, depth, p.A.Mul(p.B))})
	}
	for _, v := range sym.Varying(axes) {
		inA, inB := p.A.DependsOn(v), p.B.DependsOn(v)
		switch {
		case inA && inB:
			p.Batch = append(p.Batch, v)
		case inB:
			p.Columns = append(p.Columns, v)
		default:
			p.Rows = append(p.Rows, v)
		}
	}
	return New(p.A.Type, shape, p)
}

// Sum returns the product as an ordinary reduction.
func (p *Product) Sum() *Expr { return fold(ir.Add, p.Depth, sym.Sizes(p.Depth), p.A.Mul(p.B)) }
