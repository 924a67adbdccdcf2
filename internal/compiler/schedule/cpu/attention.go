package cpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

const (
	longestHead = 1024 // depth or features that the template's scratch holds
	fewQueries  = 3    // too few to fill the lanes, as in decoding
	keysInABand = 40   // tiles of keys whose scores wait in the first cache
)

// KeepsWhole holds for attention that is computed in float32, with heads of a known size.
func (s scheduler) KeepsWhole(a *loop.Attention) bool {
	fits := func(v *sym.Var) bool { n, ok := v.Size.Int(); return ok && n > 0 && n <= longestHead }
	return a.Q.Type == tensor.Float32 && fits(a.Depth) && fits(a.Feature)
}

// attention is the template for attention. Each lane has a query, so K and V are
// read where they lie, a scalar at a time, and the softmax never crosses lanes.
// A work item is a panel of queries, which meets the keys a block at a time.
type attention struct {
	*kernel
	*loop.Attention
	width, height int         // of a tile: queries, and keys or features
	batch         *emit.Scope // binds Batch
	queries       *emit.Scope // and Query, to lanes
	// Each of these has width columns, and a row for each depth, key in the block, or feature.
	q, weights, out array
}

func (k *kernel) attention() *emit.Launch {
	a := attention{kernel: k, Attention: k.nest.Attention, width: max(usualWidth, k.lanes)}
	a.height = tallest(k.Caps, a.width/k.lanes)
	depth, _ := a.Depth.Size.Int()
	features, _ := a.Feature.Size.Int()
	block := keysInABand * a.height
	a.q, a.weights = k.newScratch(tensor.Float32, depth*a.width), k.newScratch(tensor.Float32, (block+1)*a.width)
	a.out = k.newScratch(tensor.Float32, (features+1)*a.width)

	cycles := a.Keys.Upper().AddInt(a.width).MulInt(depth + features + 20)
	return k.eachItem(append(sym.Sizes(a.Batch), a.Query.Size.CeilDivInt(a.width)), cycles, func(item []sym.Expr) {
		first, lastQuery := last(item).MulInt(a.width), a.Query.Size.AddInt(-1)
		a.batch = k.Scope().WithAll(a.Batch, item[:len(a.Batch)])
		a.queries = a.batch.With(a.Query, k.Wrap(k.Index(sym.Min(first.Add(k.Lane(a.width)), lastQuery)), a.Query.Size))
		k.Loop(a.Depth.Size, func(d sym.Expr) { a.q.store(a.row(d), a.queries.With(a.Depth, d).Value(a.Q)) })
		k.Loop(a.Feature.Size, func(f sym.Expr) { a.out.store(a.row(f), k.Bits(ir.F32, 0)) })

		keys := k.Wrap(a.batch.With(a.Query, sym.Min(first.AddInt(a.width-1), lastQuery)).Index(a.Keys), a.Key.Size.AddInt(1))
		wide := ir.F32.WithLanes(a.width)
		// A finite peak keeps a block of masked keys from making the later ones NaN.
		start := []*ir.Value{k.Float(wide, -math.MaxFloat32), k.Bits(wide, 0)}
		total := k.Carry(sym.Expr{}, keys.CeilDivInt(block), a.Key.Size.CeilDivInt(block), start, func(i sym.Expr, so []*ir.Value) []*ir.Value {
			count := k.Wrap(k.Index(sym.Min(keys.Sub(i.MulInt(block)), sym.Const(block))), sym.Const(block+1))
			return a.meet(i.MulInt(block), count, so[0], so[1])
		})[1]
		a.out.store(a.row(a.Feature.Size), k.Select(k.NonNegative(a.Key.Size.AddInt(-1)), k.Op(ir.Div, k.Float(ir.F32, 1), total), k.Bits(wide, 0)))
		a.finish(first)
	})
}

// row returns the offsets of a whole row of scratch.
func (a *attention) row(i sym.Expr) sym.Expr { return i.MulInt(a.width).Add(a.Lane(a.width)) }

// meet takes in count keys, and returns the new peak of the scores and total of the weights.
func (a *attention) meet(first, count sym.Expr, oldPeak, total *ir.Value) []*ir.Value {
	peak := a.score(first, count, oldPeak)
	fade := maths.Call(a.Builder, maths.Exp, a.Sub(oldPeak, peak))
	total = a.Op(ir.FMA, total, fade, a.raise(count, peak))
	features := a.newBands(a.Feature.Size, a.height)
	a.Loop(features.count, func(band sym.Expr) {
		a.withHeight(features, band, func(feature sym.Expr, height int) {
			sums := a.multiply(a.tile(height, count, a.weights, func(row int, key sym.Expr) *ir.Value {
				return a.batch.With(a.Key, first.Add(key)).With(a.Feature, feature.AddInt(row)).Value(a.V)
			}))
			for row, sum := range sums {
				at := a.row(feature.AddInt(row))
				a.out.store(at, a.Op(ir.FMA, a.out.load(at), fade, sum))
			}
		})
	})
	return []*ir.Value{peak, total}
}

// raise turns count scores into weights and returns their total. It takes two
// keys at once, to have enough independent work for the length of exp's polynomial.
func (a *attention) raise(count sym.Expr, peak *ir.Value) *ir.Value {
	both, first, second := a.Lane(2*a.width), a.row(sym.Const(0)), a.row(sym.Const(1))
	twice := a.newScratch(tensor.Float32, 2*a.width)
	twice.store(first, peak)
	twice.store(second, peak)
	peaks, pairs := twice.load(both), count.CeilDivInt(2)
	a.weights.store(a.row(count), a.Float(ir.F32, math.Inf(-1)))
	twice.store(both, a.Repeat(pairs, []*ir.Value{a.Bits(peaks.Type, 0)}, func(pair sym.Expr, total []*ir.Value) []*ir.Value {
		at := pair.MulInt(2 * a.width).Add(both)
		weight := maths.Call(a.Builder, maths.Exp, a.Sub(a.weights.load(at), peaks))
		a.weights.store(at, weight)
		return []*ir.Value{a.Add(total[0], weight)}
	})[0])
	return a.Add(twice.load(first), twice.load(second))
}

func (a *attention) tile(rows int, depth sym.Expr, b array, scalar func(row int, depth sym.Expr) *ir.Value) tile {
	return tile{
		rows: rows, vectors: 1, sum: ir.F32.WithLanes(a.width), depth: []sym.Expr{depth},
		a: func(row int, depth []sym.Expr) *ir.Value { return scalar(row, depth[0]) },
		b: func(_ int, depth []sym.Expr) *ir.Value { return b.load(a.row(depth[0])) },
	}
}

// score puts the scores of count keys in weights, and returns peak raised to the greatest.
func (a *attention) score(first, count sym.Expr, peak *ir.Value) *ir.Value {
	a.Loop(count.CeilDivInt(a.height), func(band sym.Expr) {
		keys := make([]*emit.Scope, a.height)
		for row := range keys { // The last tile repeats the last key.
			key := first.Add(sym.Min(band.MulInt(a.height).AddInt(row), count.AddInt(-1)))
			keys[row] = a.batch.With(a.Key, a.Wrap(a.Index(key), a.Key.Size))
		}
		sums := a.multiply(a.tile(a.height, a.Depth.Size, a.q, func(row int, d sym.Expr) *ir.Value {
			return keys[row].With(a.Depth, d).Value(a.K)
		}))
		for row, sum := range sums {
			a.weights.store(a.row(band.MulInt(a.height).AddInt(row)), sum)
		}
	})
	return a.Repeat(count, []*ir.Value{peak}, func(i sym.Expr, peak []*ir.Value) []*ir.Value {
		s := a.queries.With(a.Key, a.Wrap(a.Index(first.Add(i)), a.Key.Size)).Given(a.Dot, a.weights.load(a.row(i)))
		score := s.Value(loop.Select(loop.Below(a.Key.Expr(), a.Keys), a.Score, loop.Lowest(a.Score.Type)))
		a.weights.store(a.row(i), score)
		// A NaN need not reach the peak, as it makes its own weight NaN.
		return []*ir.Value{a.Select(a.Op(ir.Lt, peak[0], score), score, peak[0])}
	})[0]
}

// finish turns the sums back to run along the features, and stores them.
func (a *attention) finish(first sym.Expr) {
	features := a.newLine(a.Feature.Size, a.lanes)
	a.Between(sym.Expr{}, sym.Min(a.Query.Size.Sub(first), sym.Const(a.width)), sym.Const(a.width), func(i sym.Expr) {
		scale := a.out.load(a.Feature.Size.MulInt(a.width).Add(i))
		features.each(a.batch.With(a.Query, first.Add(i)), func(s *emit.Scope, f sym.Expr) {
			sum := a.out.load(sym.Min(f, a.Feature.Size).MulInt(a.width).Add(i))
			s.With(a.Feature, f).Given(a.Result, a.Mul(sum, scale)).Store(a.nest.Stores...)
		})
	})
}

// attendInSteps returns nests for the scores, their softmax, and the weighted sum.
func attendInSteps(n *loop.Nest) []*loop.Nest {
	a := n.Attention
	key := sym.NewIndex("key", sym.Max(sym.Min(a.Keys.Upper(), a.Key.Size), sym.Const(1)))
	at := func(e *loop.Expr, k sym.Expr) *loop.Expr { return e.Substitute(sym.Bindings{a.Key: k}) }
	rows := append(slices.Clone(a.Batch), a.Query)
	grid := append(slices.Clone(rows), key)
	scores, weights := loop.NewBuffer("scores", a.Q.Type, sym.Count(grid)), loop.NewBuffer("weights", a.Q.Type, sym.Count(grid))
	offset := func(k sym.Expr) sym.Expr { return sym.Flatten(append(sym.Exprs(rows), k), sym.Sizes(grid)) }
	here := offset(key.Expr())
	whereSeen := func(e, otherwise *loop.Expr) *loop.Expr {
		return loop.If(loop.Below(key.Expr(), a.Keys), at(e, key.Expr()), otherwise)
	}

	peak, total := loop.NewPlaceholder(a.Q.Type, rows), loop.NewPlaceholder(a.Q.Type, rows)
	raised := loop.Call(maths.Exp, scores.At(here).Sub(peak))
	sum := loop.Sum([]sym.Expr{a.Keys}, func(k []sym.Expr) *loop.Expr { return weights.At(offset(k[0])).Mul(at(a.V, k[0])) })
	defined := loop.Below(sym.Expr{}, a.Keys).Or(loop.AtMost(a.Key.Size, sym.Expr{}))
	weighted := n.StoresWith(a.Axes(), a.Result, loop.If(defined, sum, sum.Like(math.NaN())))
	steps := []*loop.Nest{{
		Axes: grid, Inner: []*sym.Var{a.Depth},
		Reductions: []loop.Reduction{{Op: ir.Add, Body: a.Q.Mul(whereSeen(a.K, a.K.Like(0))), Result: a.Dot}},
		Stores:     []loop.Store{{Buffer: scores, Offset: here, Value: whereSeen(a.Score, loop.Lowest(a.Q.Type))}},
	}, {
		Axes: rows, Inner: []*sym.Var{key},
		Reductions: []loop.Reduction{{Op: ir.Max, Body: scores.At(here), Result: peak}, {Op: ir.Add, Body: raised, Result: total}},
		Stores:     []loop.Store{{Buffer: weights, Offset: here, Value: raised.Mul(total.Like(1).Div(total))}},
	}, weighted}
	for _, step := range steps {
		step.Name, step.Step = n.Name, n.Step
	}
	return steps
}
