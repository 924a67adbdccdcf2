package loop

import (
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// Dispatch is a ready-made kernel and how much work to give it, as backend.Dispatch has them.
type Dispatch struct {
	Kernel   *ir.Kernel
	Groups   [3]int
	ItemCost int
}

// External is a dispatch over tensors, one for each of the kernel's buffers.
type External struct {
	Dispatch
	// Operands are what each buffer holds beforehand, row-major. In a Nest they are the buffers.
	Operands []*Tensor
	// Results are what each buffer holds afterwards, or nil where it is read-only.
	Results []*Tensor
}

// Written is the definition of a tensor that an External leaves.
type Written struct{ By *External }

// Dispatched returns the buffers that the kernel can write, as it leaves them.
func Dispatched(d Dispatch, operands []*Tensor) []*Tensor {
	e := &External{Dispatch: d, Results: make([]*Tensor, len(operands))}
	var results []*Tensor
	for i, x := range operands {
		if d.Kernel.Buffers[i].ReadOnly {
			x = Stored(x, RowMajor(x.Rank()))
		} else {
			e.Results[i] = New(x.Type, x.Shape, &Written{e})
			results = append(results, e.Results[i])
		}
		e.Operands = append(e.Operands, x)
	}
	return results
}

// Touch stands for any read of x. Unlike At, it never folds away.
func (x *Tensor) Touch() *Expr {
	return build(Expr{Kind: Element, Type: Widened(x.Type), Tensor: x, Index: make([]sym.Expr, x.Rank())})
}
