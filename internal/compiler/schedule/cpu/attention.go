package cpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

const (
	longestHead = 1024 // depth or features that the kernel's scratch holds
	fewQueries  = 3    // too few to fill the lanes, as in decoding
)

// KeepsWhole holds for attention that is computed in float32, with heads of a known size.
func (s scheduler) KeepsWhole(a *loop.Attention) bool {
	fits := func(v *sym.Var) bool {
		n, known := v.Size.Int()
		return known && n > 0 && n <= longestHead
	}
	return a.Q.Type == tensor.Float32 && fits(a.Depth) && fits(a.Feature)
}

func (s scheduler) scheduleAttention(n *loop.Nest, guards *sym.Guards) []*emit.Launch {
	if n.Attention.Gradient != nil {
		return s.scheduleAttentionGradient(n, guards)
	}
	if guards.AtMost(n.Attention.Query.Size, fewQueries) {
		if seesFewOfItsKeys(n.Attention) {
			return []*emit.Launch{s.newBuilder(n, guards).decodeAttention()}
		}
		return s.scheduleEach(unfusedAttention(n), guards)
	}
	steps, ranges := schedule.FindKeyRanges(n, guards)
	return append(s.scheduleEach(steps, guards), s.newBuilder(n, guards).flashAttention(ranges))
}

// attentionKernel is FlashAttention: a panel of queries meets the keys a block at a time, and an online
// softmax rescales what has been summed so far, so the scores never leave the cache. Each lane has
// a query, so K and V are read where they lie, a scalar at a time, and the softmax never crosses lanes.
// A work item is a panel of queries.
type attentionKernel struct {
	*builder
	*loop.Attention
	width, height int         // of a register tile: queries, and keys or features
	batch         *emit.Scope // binds Batch
	queries       *emit.Scope // and Query, to lanes
	// Each of these has width columns, and a row for each depth, key in the block, or feature.
	packedQ, scores, output array
	stores                  []loop.Store
}

// flashAttention leaves out the keys that a panel does not see, and those outside ranges, which may be nil.
func (b *builder) flashAttention(ranges *schedule.KeyRanges) *emit.Launch {
	a := attentionKernel{builder: b, Attention: b.nest.Attention, width: b.queryPanelWidth(), stores: b.nest.Stores}
	a.height = min(maxTileHeight(b.Caps, a.width/b.lanes), maxRowPointers)
	depth, _ := a.Depth.Size.Int()
	features, _ := a.Feature.Size.Int()
	// The scores of a block of keys take half of L1.
	blockKeys := roundUp(b.Caps.CacheBytes[0]/2/tensor.Float32.Bytes(a.width), a.height)
	a.packedQ = b.newScratch(tensor.Float32, roundUp(depth, b.lanes)*a.width)
	a.scores = b.newScratch(tensor.Float32, (blockKeys+1)*a.width)
	a.output = b.newScratch(tensor.Float32, roundUp(features, b.lanes)*a.width)

	cycles := a.Keys.Upper().AddInt(a.width).MulInt(depth + features + functionInstructions)
	counts := append(sym.Sizes(a.Batch), a.Query.Size.CeilDivInt(a.width))
	return b.parallelFor(counts, cycles, func(item []sym.Expr) {
		firstQuery := last(item).MulInt(a.width)
		lastQuery := a.Query.Size.AddInt(-1) // Lanes past it repeat it.
		a.batch = b.Scope().WithAll(a.Batch, item[:len(a.Batch)])
		a.queries = a.batch.With(a.Query, b.computed(sym.Min(firstQuery.Add(b.Lane(a.width)), lastQuery), a.Query.Size))
		a.packQueries(firstQuery)
		a.clearOutput()

		first, end := a.keysOfPanel(firstQuery, ranges)
		sum := a.eachKeyBlock(first, end, blockKeys)
		hasKeys := b.NonNegative(a.Key.Size.AddInt(-1))
		reciprocal := b.Op(ir.Div, b.Float(ir.F32, 1), sum)
		a.epilogue(firstQuery, b.Select(hasKeys, reciprocal, b.Bits(sum.Type, 0)))
	})
}

func (a *attentionKernel) clearOutput() {
	rows := a.Feature.Size.CeilDivInt(a.lanes).MulInt(a.lanes)
	a.Loop(rows, func(f sym.Expr) { a.output.store(a.row(f), a.Bits(ir.F32, 0)) })
}

// queryPanelWidth returns how many queries share one pass over K and V.
func (b *builder) queryPanelWidth() int {
	const longHead = 128 // depth and features together, from which reading K and V is much of the time
	a := b.nest.Attention
	queries := a.Query.Size
	if b.lanes != lineFloats || b.Guards.AtMost(queries, b.lanes) {
		return max(lineFloats, b.lanes)
	}
	narrow, wide := 2*b.lanes, 4*b.lanes // With one vector in a row, each multiply-add would need a load.
	if sym.AtMost(a.Depth.Size.Add(a.Feature.Size), sym.Const(longHead-1)) {
		return narrow
	}
	// The wide panel's padding may be a sixteenth of the queries.
	extraPadding := queries.CeilDivInt(wide).MulInt(wide).Sub(queries.CeilDivInt(narrow).MulInt(narrow))
	if b.Guards.AtMost(queries, 16*narrow) && !b.Guards.AtMost(extraPadding, 0) {
		return narrow
	}
	return wide
}

// packQueries transposes a panel of Q, so that each lane has a query.
func (a *attentionKernel) packQueries(firstQuery sym.Expr) {
	if a.lanes > lineFloats || !readsAlong(a.Q, a.Depth) {
		a.Loop(a.Depth.Size, func(d sym.Expr) { a.packedQ.store(a.row(d), a.queries.With(a.Depth, d).Value(a.Q)) })
		return
	}
	a.Loop(sym.Const(a.width/a.lanes), func(vector sym.Expr) {
		offset := vector.MulInt(a.lanes)
		queries := a.clampedScopes(a.batch, []*sym.Var{a.Query}, firstQuery.Add(offset))
		a.storeTransposed(a.packedQ, offset, a.width, queries, a.Depth, a.Q)
	})
}

// prefetcher returns what fetches e, which is K or V, for a tile of keys from firstKey, a few
// cache lines for each turn of the microkernel of the scores. It does nothing unless the head is a run of memory.
func (a *attentionKernel) prefetcher(e *loop.Expr, head *sym.Var, firstKey sym.Expr) func(step sym.Expr) {
	if e.Kind != loop.Element || !e.Index[0].MovesByOne(head) || !e.Index[0].IsAffine() {
		return func(sym.Expr) {}
	}
	const turnsPerLine = lineFloats / depthUnroll
	keysPerTurn := ceilDiv(a.height, turnsPerLine)
	return func(step sym.Expr) {
		turn := step.DivInt(depthUnroll)
		line := a.batch.With(head, turn.DivInt(turnsPerLine).MulInt(lineFloats))
		for i := range keysPerTurn {
			key := firstKey.Add(turn.ModInt(turnsPerLine).MulInt(keysPerTurn)).AddInt(i)
			a.arrayOf(e.Tensor, e.Tensor.Type).prefetchRun(line.With(a.Key, key).Resolve(e.Index[0]), 1)
		}
	}
}

// row returns the offsets of a whole row of scratch.
func (a *attentionKernel) row(i sym.Expr) sym.Expr { return i.MulInt(a.width).Add(a.Lane(a.width)) }

// keysOfPanel returns the range of keys that matter to any query of a panel.
func (a *attentionKernel) keysOfPanel(firstQuery sym.Expr, ranges *schedule.KeyRanges) (first, end sym.Expr) {
	lastQuery := sym.Min(firstQuery.AddInt(a.width-1), a.Query.Size.AddInt(-1))
	bound := func(keys, query sym.Expr) sym.Expr { return a.batch.With(a.Query, query).Resolve(keys) }
	first = bound(a.FirstKey, firstQuery)
	end = bound(a.Keys, lastQuery)
	if ranges != nil {
		r := ranges.ForQueries(firstQuery, lastQuery, a.width, bound)
		first, end = r.First, sym.Min(r.End, end)
	}
	size := a.Key.Size.AddInt(1)
	return a.computed(first, size), a.computed(end, size)
}

// eachKeyBlock is the online softmax over a range of keys. It returns the sum of the weights.
func (a *attentionKernel) eachKeyBlock(firstKey, end sym.Expr, blockKeys int) *ir.Value {
	vector := ir.F32.WithLanes(a.width)
	// A finite maximum keeps a block of masked keys from making the later ones NaN.
	start := []*ir.Value{a.Float(vector, -math.MaxFloat32), a.Bits(vector, 0)}
	blocks := end.Sub(firstKey).CeilDivInt(blockKeys)
	maxBlocks := a.Key.Size.CeilDivInt(blockKeys)
	return a.Carry(sym.Expr{}, blocks, maxBlocks, start, func(block sym.Expr, carried []*ir.Value) []*ir.Value {
		oldMax, oldSum := carried[0], carried[1]
		first := firstKey.Add(block.MulInt(blockKeys))
		count := a.computed(sym.Min(end.Sub(first), sym.Const(blockKeys)), sym.Const(blockKeys+1))
		newMax := a.computeScores(first, count, oldMax)
		rescale := maths.Call(a.Builder, maths.SoftmaxExp, a.Sub(oldMax, newMax))
		newSum := a.Op(ir.FMA, oldSum, rescale, a.exponentiate(count, newMax))
		a.accumulateValues(first, count, rescale)
		return []*ir.Value{newMax, newSum}
	})[1]
}

// microkernel multiplies scalars of K or V by the rows of a scratch array.
func (a *attentionKernel) microkernel(
	rows int, depth sym.Expr, vectors array, scalar func(row int, depth sym.Expr) *ir.Value,
) microkernel {
	return microkernel{
		rows:        rows,
		vectors:     1,
		accumulator: ir.F32.WithLanes(a.width),
		depth:       []sym.Expr{depth},
		a:           func(row int, depth []sym.Expr) *ir.Value { return scalar(row, depth[0]) },
		b:           func(_ int, depth []sym.Expr) *ir.Value { return vectors.load(a.row(depth[0])) },
	}
}

// computeDots puts the products of the queries with count keys in scratch.
func (a *attentionKernel) computeDots(first, count sym.Expr) {
	a.Loop(count.CeilDivInt(a.height), func(tile sym.Expr) {
		firstRow := tile.MulInt(a.height)
		keys := make([]*emit.Scope, a.height)
		for row := range keys { // The last tile repeats the last key.
			key := first.Add(sym.Min(firstRow.AddInt(row), count.AddInt(-1)))
			keys[row] = a.batch.With(a.Key, a.computed(key, a.Key.Size))
			if isPaged(a.Attention) {
				keys[row].Resolve(a.K.Index[0].Sub(a.Depth.Expr())) // looks the page up before the loop
			}
		}
		m := a.microkernel(a.height, a.Depth.Size, a.packedQ, func(row int, d sym.Expr) *ir.Value {
			return keys[row].With(a.Depth, d).Value(a.K)
		})
		prefetchKeys := a.prefetcher(a.K, a.Depth, first.Add(firstRow).AddInt(2*a.height))
		prefetchValues := a.prefetcher(a.V, a.Feature, first.Add(firstRow))
		m.prefetch = func(d []sym.Expr) {
			prefetchKeys(d[0])
			prefetchValues(d[0])
		}
		for row, dot := range a.multiply(m) {
			a.scores.store(a.row(firstRow.AddInt(row)), dot)
		}
	})
}

// computeScores puts the scores of count keys in scratch, and returns the new running maximum.
func (a *attentionKernel) computeScores(first, count sym.Expr, oldMax *ir.Value) *ir.Value {
	a.computeDots(first, count)
	masked := loop.Select(a.Sees(), a.Score, loop.Lowest(a.Score.Type))
	return a.Repeat(count, []*ir.Value{oldMax}, func(i sym.Expr, greatest []*ir.Value) []*ir.Value {
		s := a.queries.With(a.Key, a.computed(first.Add(i), a.Key.Size))
		score := s.Given(a.Dot, a.scores.load(a.row(i))).Value(masked)
		a.scores.store(a.row(i), score)
		// A NaN need not reach the maximum, as it makes its own weight NaN.
		return []*ir.Value{a.Select(a.Op(ir.Lt, greatest[0], score), score, greatest[0])}
	})[0]
}

// exponentiate turns count scores into weights and returns their sum. It takes four
// registers at once, to have enough independent work for the length of exp's polynomial.
func (a *attentionKernel) exponentiate(count sym.Expr, greatest *ir.Value) *ir.Value {
	if a.width >= 4*a.lanes {
		return a.exponentiateRows(count, greatest)
	}
	both := a.Lane(2 * a.width)
	first, second := a.row(sym.Const(0)), a.row(sym.Const(1))
	twoRows := a.newScratch(tensor.Float32, 2*a.width)
	twoRows.store(first, greatest)
	twoRows.store(second, greatest)
	greatest = twoRows.load(both)
	a.scores.store(a.row(count), a.Float(ir.F32, math.Inf(-1))) // for an odd count
	twoRows.store(both, a.exponentiateRows(count.CeilDivInt(2), greatest))
	return a.Add(twoRows.load(first), twoRows.load(second))
}

// exponentiateRows is exponentiate for the scores as count rows with the lanes of greatest.
func (a *attentionKernel) exponentiateRows(count sym.Expr, greatest *ir.Value) *ir.Value {
	lanes := greatest.Type.Lanes
	return a.Repeat(count, a.zeros(greatest.Type, 1), func(row sym.Expr, sum []*ir.Value) []*ir.Value {
		at := row.MulInt(lanes).Add(a.Lane(lanes))
		weight := maths.Call(a.Builder, maths.SoftmaxExp, a.Sub(a.scores.load(at), greatest))
		a.scores.store(at, weight)
		return []*ir.Value{a.Add(sum[0], weight)}
	})[0]
}

// accumulateValues rescales the output so far, and adds the weighted values of count keys.
func (a *attentionKernel) accumulateValues(first, count sym.Expr, rescale *ir.Value) {
	features := a.newRowTiling(a.Feature.Size, a.height)
	a.Loop(features.tiles, func(tile sym.Expr) {
		a.withHeight(features, tile, func(feature sym.Expr, height int) {
			sums := a.multiply(a.microkernel(height, count, a.scores, func(row int, key sym.Expr) *ir.Value {
				return a.batch.With(a.Key, first.Add(key)).With(a.Feature, feature.AddInt(row)).Value(a.V)
			}))
			for row, sum := range sums {
				at := a.row(feature.AddInt(row))
				a.output.store(at, a.Op(ir.FMA, a.output.load(at), rescale, sum))
			}
		})
	})
}

// epilogue transposes the output to run along the features, scales each query's and stores it.
func (a *attentionKernel) epilogue(firstQuery sym.Expr, scale *ir.Value) {
	scales := a.newScratch(tensor.Float32, a.width)
	scales.store(a.Lane(a.width), scale)
	queries := sym.Min(a.Query.Size.Sub(firstQuery), sym.Const(a.width))
	features, _ := a.Feature.Size.Int()
	stride := roundUp(features, a.lanes)
	transposed := a.newScratch(tensor.Float32, a.width*stride)
	a.transposeArray(transposed, stride, a.output, a.width, a.Feature.Size, queries)
	a.Between(sym.Expr{}, queries, sym.Const(a.width), func(i sym.Expr) {
		query := a.batch.With(a.Query, firstQuery.Add(i))
		a.newVectorLoop(a.Feature.Size, a.lanes).each(query, func(s *emit.Scope, f sym.Expr) {
			result := a.Mul(transposed.load(i.MulInt(stride).Add(f)), scales.load(i))
			s.With(a.Feature, f).Given(a.Result, result).Store(a.stores...)
		})
	})
}

// unfusedAttention returns nests for the scores, their softmax, and the weighted sum.
func unfusedAttention(n *loop.Nest) []*loop.Nest {
	a, t := n.Attention, n.Attention.Q.Type
	key := sym.NewIndex("key", sym.Max(sym.Min(a.Keys.Upper(), a.Key.Size), sym.Const(1)))
	atKey := func(e *loop.Expr, k sym.Expr) *loop.Expr { return e.Substitute(sym.Bindings{a.Key: k}) }
	whereSeen := func(e, otherwise *loop.Expr) *loop.Expr {
		return loop.If(loop.Below(key.Expr(), a.Keys), atKey(e, key.Expr()), otherwise)
	}
	rows := append(slices.Clone(a.Batch), a.Query)
	grid := append(slices.Clone(rows), key)
	scores := loop.NewBuffer("scores", t, sym.Count(grid))
	weights := loop.NewBuffer("weights", t, sym.Count(grid))
	offset := func(k sym.Expr) sym.Expr { return sym.Flatten(append(sym.Exprs(rows), k), sym.Sizes(grid)) }
	here := offset(key.Expr())

	scoring := &loop.Nest{
		Axes:       grid,
		Inner:      []*sym.Var{a.Depth},
		Reductions: []loop.Reduction{{Op: ir.Add, Body: a.Q.Mul(whereSeen(a.K, a.K.Like(0))), Result: a.Dot}},
		Stores:     []loop.Store{{Buffer: scores, Offset: here, Value: whereSeen(a.Score, loop.Lowest(t))}},
	}

	greatest := loop.NewPlaceholder(t, rows)
	total := loop.NewPlaceholder(t, rows)
	exponential := loop.Call(maths.SoftmaxExp, scores.At(here).Sub(greatest))
	softmax := &loop.Nest{
		Axes:  rows,
		Inner: []*sym.Var{key},
		Reductions: []loop.Reduction{
			{Op: ir.Max, Body: scores.At(here), Result: greatest},
			{Op: ir.Add, Body: exponential, Result: total},
		},
		Stores: []loop.Store{{Buffer: weights, Offset: here, Value: exponential.Mul(total.Like(1).Div(total))}},
	}

	sum := loop.Sum([]sym.Expr{a.Keys}, func(k []sym.Expr) *loop.Expr {
		return weights.At(offset(k[0])).Mul(atKey(a.V, k[0]))
	})
	defined := loop.Below(sym.Expr{}, a.Keys).Or(loop.AtMost(a.Key.Size, sym.Expr{}))
	weighting := n.StoresWith(a.Axes(), a.Result, loop.If(defined, sum, sum.Like(math.NaN())))

	steps := []*loop.Nest{scoring, softmax, weighting}
	for _, step := range steps {
		step.Name = n.Name
		step.Step = n.Step
	}
	return steps
}
