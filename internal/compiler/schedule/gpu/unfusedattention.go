package gpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
)

// A float32 head that is too wide for partattention.go still gains from tensor cores as two products in
// bfloat16 parts, with a softmax between them. The scores then pass through scratch memory, and no key is skipped.

// suitsUnfused reports whether that should be faster than FlashAttention on multiply-adds.
func (a *attention) suitsUnfused() bool {
	const (
		fewRows    = 64      // of queries or keys, which do not repay splitting K and V
		mostScores = 1 << 27 // which take 512 MiB
	)
	if !a.canUseParts() || max(a.depth, a.features) <= widestPartHead || a.depth%chunkOf(a.Operand) != 0 {
		return false
	}
	if !a.FirstKey.Is(0) || loop.IsComputed(a.Keys) { // A window or a cache may hide nearly all the keys.
		return false
	}
	scores := sym.Count(a.Batch).Mul(a.Query.Size).Mul(a.Key.Size)
	return !a.guards.AtMost(sym.Min(a.Query.Size, a.Key.Size), fewRows) && a.guards.AtMost(scores, mostScores)
}

func (a *attention) unfused() []*emit.Launch {
	// The keys are padded, so that each row of scores is a whole number of vectors.
	key := sym.NewIndex(a.Key.Name, a.Key.Size.CeilDivInt(chunkLanes).MulInt(chunkLanes))
	padded := func(e, beyond *loop.Expr) *loop.Expr {
		return loop.If(loop.Below(key.Expr(), a.Key.Size), e.Substitute(sym.Bindings{a.Key: key.Expr()}), beyond)
	}
	product := func(columns, depth *sym.Var, x, y, result *loop.Expr, stores ...loop.Store) []*emit.Launch {
		p := &loop.Product{
			Batch: a.Batch, Rows: []*sym.Var{a.Query}, Columns: []*sym.Var{columns}, Depth: []*sym.Var{depth},
			A: x, B: padded(a.WhereSeen(y), y.Like(0)), Result: result, Operand: a.Operand, AllowTF32: a.AllowTF32,
		}
		return a.product(&loop.Nest{Name: a.nest.Name, Step: a.nest.Step, Product: p, Stores: stores})
	}
	rows := slices.Concat(a.Batch, []*sym.Var{a.Query})
	grid := slices.Concat(rows, []*sym.Var{key})
	dot := loop.NewPlaceholder(a.Dot.Type, grid)
	dots := scratchStore("scores", grid, dot)

	hidden := dot.Like(math.Inf(-1))
	stored := dots.Buffer.At(dots.Offset.Sub(key.Expr()).Add(a.Key.Expr()))
	score := padded(loop.If(a.Sees(), loop.Replacing(a.Dot, stored).Expr(a.Score), hidden), hidden)
	peak, total := loop.NewPlaceholder(dot.Type, rows), loop.NewPlaceholder(dot.Type, rows)
	raised := loop.Call(maths.Exp, score.Sub(peak))
	weights := dots // They replace the products.
	weights.Value = raised.Mul(dot.Like(1).Div(total))
	softmax := &loop.Nest{
		Name: a.nest.Name, Step: a.nest.Step, Axes: rows, Inner: []*sym.Var{key}, Stores: []loop.Store{weights},
		Reductions: []loop.Reduction{{Op: ir.Max, Body: score, Result: peak}, {Op: ir.Add, Body: raised, Result: total}},
	}
	return slices.Concat(
		product(key, a.Depth, a.Q, a.K, dot, dots),
		a.schedule(softmax),
		product(a.Feature, key, storedElement(weights), a.V, a.Result, a.nest.Stores...))
}
