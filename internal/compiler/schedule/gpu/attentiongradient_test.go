package gpu

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/tensor"
)

// backward turns an attention's nest into that of some of its gradients: 0 for Q, 1 for K and 2 for V.
func backward(n *loop.Nest, wanted ...int) *loop.Nest {
	a := n.Attention
	queries := append(slices.Clone(a.Batch), a.Query)
	a.Gradient = &loop.AttentionGradient{
		Arriving: packed(a.Operand, a.Axes()),
		Delta:    packed(f32, queries),
		Slope:    a.Dot.Like(0.1),
	}
	n.Name = fmt.Sprint("gradients ", wanted, " of ", n.Name)
	n.Stores = nil
	for i, axes := range a.OperandAxes() {
		a.Gradient.Results[i] = loop.NewPlaceholder(f32, axes)
		if slices.Contains(wanted, i) {
			n.Stores = append(n.Stores, storing(a.Operand, a.Gradient.Results[i], axes))
		}
	}
	return n
}

// plainGradient returns nests that compute n's gradients from the exponentials of the scores.
func plainGradient(n *loop.Nest, raised *loop.Expr, over func(*sym.Var, *loop.Expr) *loop.Expr) (nests []*loop.Nest) {
	a, g := n.Attention, n.Attention.Gradient
	keep := func(e *loop.Expr, axes ...*sym.Var) *loop.Expr {
		axes = slices.Concat(a.Batch, axes)
		store := storing(f32, e, axes)
		nests = append(nests, &loop.Nest{Axes: axes, Stores: []loop.Store{store}})
		return store.Buffer.At(store.Offset)
	}
	weight := raised.Div(keep(over(a.Key, raised), a.Query))
	dDot := keep(weight.Mul(over(a.Feature, g.Arriving.Mul(a.V)).Sub(g.Delta)).Mul(g.Slope), a.Query, a.Key)
	sums := []*loop.Expr{over(a.Key, dDot.Mul(a.K)), over(a.Query, dDot.Mul(a.Q)), over(a.Query, weight.Mul(g.Arriving))}
	for _, store := range n.Stores {
		i := slices.Index(g.Results[:], store.Value)
		store.Value = sums[i]
		nests = append(nests, &loop.Nest{Axes: a.OperandAxes()[i], Stores: []loop.Store{store}})
	}
	return nests
}

func TestAttentionGradient(t *testing.T) {
	s := sym.Values{}
	onTensorCores := []*loop.Nest{
		backward(attending(f16, "causal", 1, 2, 130, 140, 16, 8), 0, 1, 2),
		backward(attending(tensor.BFloat16, "added", 2, 1, sized(s, 7), sized(s, 41), 20, 72), 0, 1, 2),
		backward(attending(tensor.BFloat16, "causal", 1, 1, 100, 100, 128, 128), 0, 1, 2),
		backward(attending(f16, "window", 1, 1, 200, 200, 8, 8), 2),
		backward(attending(f16, "cache", 1, 2, 3, 300, 8, 8), 1),
	}
	onMultiplyAdds := []*loop.Nest{
		backward(attending(f32, "causal", 1, 1, 70, 90, 20, 36), 0, 1, 2),
		backward(attending(f32, "added", 1, 2, sized(s, 5), sized(s, 37), 7, 100), 0, 2),
		backward(attending(f32, "window", 1, 1, 150, 150, 4, 4), 1),
		backward(attending(f32, "", 1, 1, sized(s, 0), 5, 4, 4), 1, 2),
	}
	for arch, nests := range map[ptx.Arch][]*loop.Nest{ptx.Hopper: onTensorCores, ptx.Ampere: onTensorCores, ptx.Turing: onMultiplyAdds} {
		t.Run(fmt.Sprint("sm", arch), func(t *testing.T) {
			eachDevice(t, arch, func(t *testing.T, d backend.Device) []*ir.Kernel { return checkScheduled(t, d, s, nests...) })
		})
	}
}
