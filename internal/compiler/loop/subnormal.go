package loop

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// FlushSubnormal returns a float32 with zero in place of its subnormal values.
func FlushSubnormal(e *Expr) *Expr {
	const smallestNormal = 0x1p-126
	isSubnormal := Apply(ir.Lt, Apply(ir.Abs, e), Float(tensor.Float32, smallestNormal))
	return Select(isSubnormal, e.Like(0), e)
}
