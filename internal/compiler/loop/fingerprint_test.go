package loop

import (
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

func TestOnlyNestsThatComputeAlikeShareAFingerprint(t *testing.T) {
	type terms func(x, y *Tensor, i, j sym.Expr) *Expr
	form := func(rows int, value terms) sym.Key {
		axes := sym.NewIndices("i", sym.Consts(rows, 4))
		buffer := func() *Tensor { return NewBuffer("", tensor.Float32, sym.Const(64)) }
		x, y, out, i, j := buffer(), buffer(), buffer(), axes[0].Expr(), axes[1].Expr()
		key, buffers := (&Nest{Axes: axes, Stores: []Store{{Buffer: out, Offset: i.MulInt(4).Add(j), Value: value(x, y, i, j)}}}).Fingerprint()
		if !slices.Contains(buffers, out) || !slices.Contains(buffers, x) {
			t.Errorf("a buffer is missing from %v", buffers)
		}
		return key
	}
	seen := map[sym.Key]bool{}
	for n, value := range []terms{
		func(x, y *Tensor, i, j sym.Expr) *Expr { return x.At(i).Add(y.At(j)) },
		func(x, y *Tensor, i, j sym.Expr) *Expr { return x.At(j).Add(y.At(i)) },
		func(x, y *Tensor, i, j sym.Expr) *Expr { return x.At(i).Sub(y.At(j)) },
		func(x, _ *Tensor, i, j sym.Expr) *Expr { return x.At(i).Add(x.At(j)) },
		func(x, _ *Tensor, i, j sym.Expr) *Expr { return x.At(i.MulInt(2).Add(j)) },
		func(x, _ *Tensor, i, j sym.Expr) *Expr { return x.At(j.MulInt(2).Add(i)) },
		func(x, _ *Tensor, i, _ sym.Expr) *Expr {
			return Sum(sym.Consts(3), func(k []sym.Expr) *Expr { return x.At(i.Add(k[0])) })
		},
	} {
		for _, rows := range []int{4, 5} {
			key := form(rows, value)
			if seen[key] || key != form(rows, value) {
				t.Errorf("nest %d with %d rows: shared with another: %t; equal to its own copy: %t", n, rows, seen[key], key == form(rows, value))
			}
			seen[key] = true
		}
	}
}
