package gpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// cooperativeSweep is attention through cooperative matrices. A subgroup keeps a
// matrix's height of queries, and their sums, in matrices. Scores leave through a
// tray, where a few threads share each row, and weights return through it.
type cooperativeSweep struct {
	ir.MatrixShape
	subgroups, keys, depth, features int // the last two are rounded up
	scoresAt, bytes                  int // in shared memory, after the keys and values

	*sweep
	scores      tray
	weights     sheet
	row, column sym.Expr // of the thread's first score in the tray
}

// newCooperativeSweep sizes the template for a head and for stride times the fewest keys in a step,
// and reports whether the device can run it.
func newCooperativeSweep(caps ir.Capabilities, operand tensor.DType, depth, features, subgroups, stride int) (c *cooperativeSweep, ok bool) {
	m, ok := matrixShape(caps, operand)
	if !ok {
		return nil, false
	}
	c = &cooperativeSweep{MatrixShape: m, subgroups: subgroups, keys: stride * max(m.N, m.K, caps.SubgroupSize*pieceLanes/m.M)}
	c.depth, c.features = roundUp(depth, m.K), roundUp(features, c.keys)
	room := func(outer, depth int) int { return operand.Bytes((outer + pieceLanes) * (depth + pieceLanes)) } // either way round
	c.scoresAt = room(c.keys, c.depth) + room(c.keys, c.features)
	c.bytes = max(c.scoresAt+m.Accumulator.Bytes(c.subgroups*m.M*trayPitch(c.keys)), room(c.subgroups*m.M, c.depth))
	size := caps.SubgroupSize
	return c, size >= m.M && m.M*c.keys%(size*pieceLanes) == 0 && c.subgroups*size <= caps.MaxGroupThreads &&
		c.bytes <= caps.MaxSharedBytes && (!isEmulated(m) || max(depth, features) <= 2*m.K && stride == 1)
}

func cooperates(caps ir.Capabilities, operand tensor.DType, depth, features int) bool {
	_, ok := newCooperativeSweep(caps, operand, depth, features, 4, 1)
	return ok
}

// withCooperativeMatrices takes the first choice of subgroups and stride that fits. Few
// blocks want few, long steps. Many want the sharing of keys, and room for a second group.
func (a *attention) withCooperativeMatrices() *emit.Launch {
	const narrowHead = 64
	m, _ := matrixShape(a.caps, a.Operand)
	choices := [][2]int{{8, 2}, {8, 1}, {4, 1}}
	if a.guards.AtMost(a.Query.Size, 4*m.M) || a.guards.AtMost(a.blocks(8*m.M), a.caps.Multiprocessors) {
		choices = [][2]int{{4, 4}, {4, 2}, {4, 1}}
	} else if max(a.depth, a.features) <= narrowHead {
		choices = choices[1:]
	}
	for i := 0; ; i++ {
		if c, ok := newCooperativeSweep(a.caps, a.Operand, a.depth, a.features, choices[i][0], choices[i][1]); ok {
			return c.build(a)
		}
	}
}

func (c *cooperativeSweep) build(a *attention) *emit.Launch {
	size, queries, elem := a.caps.SubgroupSize, c.subgroups*c.M, a.Operand
	k := a.start(a.nest, c.subgroups*size)
	halves, zero := array{k, k.Local(ir.Shared, c.bytes), elem}, sym.Expr{}
	q, key := newSheet(a.q, 0, queries, c.depth), newSheet(a.k, 0, c.keys, c.depth)
	v := newSheet(a.v, key.size(), c.features, c.keys)
	// A row of weights starts where its scores did: twice as many halves have the pitch of a tray.
	c.weights = newSheet(operand{}, c.scoresAt/elem.Bytes(1), queries, 2*c.keys)
	q.array, key.array, v.array, c.weights.array = halves, halves, halves, halves
	top := k.thread.DivInt(size).MulInt(c.M)
	c.scores = tray{array{k, halves.memory, c.Accumulator}, top.MulInt(trayPitch(c.keys)).AddInt(c.scoresAt / c.Accumulator.Bytes(1))}
	c.row, c.column = k.thread.ModInt(size).DivInt(c.sharers(a)), k.thread.ModInt(c.sharers(a)).MulInt(c.keys/c.sharers(a))

	return k.eachGroup(a.blocks(queries), func(group sym.Expr) {
		c.sweep = a.sweep(k, group, queries, c.keys)
		fetch := func(step sym.Expr) (put func()) {
			putKeys, putValues := key.fetch(c.scope, c.firstKey(step), zero), v.fetch(c.scope, zero, c.firstKey(step))
			return func() { k.Barrier(); putKeys(); putValues(); k.Barrier() }
		}
		putQueries, put := q.fetch(c.scope, c.first, zero), fetch(zero)
		putQueries()
		k.Barrier()
		var x []*ir.Value
		for depth := 0; depth < c.depth; depth += c.K {
			x = append(x, q.matrix(c.Type('A'), top, depth))
		}
		put()
		start := append(k.newTally()[1:3], slices.Repeat([]*ir.Value{k.CooperativeZero(c.Type('C'))}, c.features/c.N)...)
		end := k.Repeat(c.steps, start, func(step sym.Expr, carried []*ir.Value) []*ir.Value {
			put := fetch(k.Wrap(k.Op(ir.Min, k.Index(step.AddInt(1)), k.Index(c.steps.AddInt(-1))), c.steps.Upper()))
			dots := slices.Repeat([]*ir.Value{k.CooperativeZero(c.Type('C'))}, c.keys/c.N)
			for i := range x {
				key.multiply(c.MatrixShape, x[i:i+1], zero, i*c.K, dots)
			}
			c.scores.put(dots)
			carried = c.weigh(top, step, carried[0], carried[1], carried[2:])
			for depth := 0; depth < c.keys; depth += c.K {
				v.multiply(c.MatrixShape, []*ir.Value{c.weights.matrix(c.Type('A'), top, depth)}, zero, depth, carried[2:])
			}
			put()
			return carried
		})
		c.store(top, end[0], k.butterfly(ir.Add, end[1], c.sharers(a)), end[2:])
	})
}

// sharers returns how many threads share a row of scores.
func (c *cooperativeSweep) sharers(a *attention) int { return a.caps.SubgroupSize / c.M }

// share returns the place in the tray of the thread's scores, and how many they are.
func (c *cooperativeSweep) share() (first sym.Expr, count int) {
	return c.scores.start.Add(c.row.MulInt(trayPitch(c.keys))).Add(c.column), c.keys / c.sharers(c.attention)
}

// readScores returns the thread's scores, but for a plain scale, in runs.
func (c *cooperativeSweep) readScores(top, step sym.Expr) (runs []*ir.Value) {
	k, query := c.kernel, c.first.Add(top).Add(c.row)
	first, count := c.share()
	key := func(run int) sym.Expr { return c.firstKey(step).Add(c.column).AddInt(run * pieceLanes) }
	for run := range count / pieceLanes {
		dots := c.scores.load(first.AddInt(run*pieceLanes), pieceLanes)
		if _, plain := c.scale(); !plain {
			scope := k.bind(c.scope, []*sym.Var{c.Key}, key(run), pieceLanes).With(c.Query, sym.Min(query, c.Query.Size.AddInt(-1)))
			dots = k.Splat(scope.Given(c.Dot, dots).Value(c.Score), pieceLanes)
		}
		runs = append(runs, dots)
	}
	return k.IfElse(k.NonNegative(c.common.Sub(c.firstKey(step.AddInt(1)))), func() []*ir.Value { return runs }, func() (masked []*ir.Value) {
		k.Pin()
		for run, scores := range runs {
			seen := k.NonNegative(c.seenBy(query).Sub(key(run)).Sub(k.Lane(pieceLanes)).AddInt(-1))
			masked = append(masked, k.Select(seen, scores, k.Float(ir.F32, math.Inf(-1))))
		}
		return masked
	})
}

// weigh turns the tray's scores into weights, and returns the next peak, total and sums.
// Scaling the sums is dear, so a row's peak lags until some weight of the subgroup would pass 2⁸.
func (c *cooperativeSweep) weigh(top, step sym.Expr, peak, total *ir.Value, sums []*ir.Value) []*ir.Value {
	const lag = 8
	k, runs := c.kernel, c.readScores(top, step)
	factor, _ := c.scale()
	exponent := func(x, peak *ir.Value) *ir.Value {
		finite := k.Op(ir.Max, peak, k.Float(ir.F32, -math.MaxFloat32)) // A row may have seen nothing yet.
		return k.Mul(k.Sub(x, finite), k.Float(ir.F32, factor*math.Log2E))
	}
	// A NaN need not reach the peak, for its weight spoils the row anyway.
	highest := peak
	for _, scores := range runs {
		for lane := range pieceLanes {
			x := k.Extract(scores, lane)
			highest = k.Select(k.Op(ir.Lt, highest, x), x, highest)
		}
	}
	highest = k.butterfly(ir.Max, highest, c.sharers(c.attention))
	risen := k.Op(ir.Or, k.Op(ir.Lt, k.Float(ir.F32, lag), exponent(highest, peak)), k.Op(ir.Eq, peak, k.Float(ir.F32, math.Inf(-1))))
	next := k.IfElse(k.anyInSubgroup(risen), func() []*ir.Value {
		k.Pin()
		shrink := k.Op(ir.Exp2Estimate, exponent(peak, highest))
		return append([]*ir.Value{highest, k.Mul(total, shrink)}, c.scaleRows(sums, shrink)...)
	}, func() []*ir.Value { return append([]*ir.Value{peak, total}, sums...) })
	next = slices.Clone(next)
	k.CooperativeBarrier()
	for run, scores := range runs {
		weights := k.Op(ir.Exp2Estimate, exponent(scores, next[0]))
		next[1] = k.Add(next[1], k.ReduceLanes(ir.Add, weights))
		c.weights.store(c.weights.offset(top.Add(c.row), c.column.AddInt(run*pieceLanes)), weights)
	}
	k.CooperativeBarrier()
	return next
}

// anyInSubgroup returns whether cond holds in any thread of the subgroup.
func (k *kernel) anyInSubgroup(cond *ir.Value) *ir.Value {
	const wave = 32 // the most threads of a ballot
	if size := k.Caps.SubgroupSize; size <= wave {
		return k.OpInt(ir.Ne, k.Ballot(cond, k.Int(ir.U32, 1<<size-1)), 0)
	}
	return k.butterfly(ir.Or, cond, k.Caps.SubgroupSize)
}

// scaleRows multiplies each row of sums by its threads' factor, which it spreads through the tray.
func (c *cooperativeSweep) scaleRows(sums []*ir.Value, factor *ir.Value) (scaled []*ir.Value) {
	k := c.kernel
	first, count := c.share()
	for run := 0; run < count; run += pieceLanes {
		c.scores.store(first.AddInt(run), k.Splat(factor, pieceLanes))
	}
	k.CooperativeBarrier()
	factors := k.CooperativeLoad(c.Type('C'), c.scores.memory, k.int32(c.scores.start), 0, ir.Cooperative{Stride: trayPitch(c.keys)})
	for _, sum := range sums {
		scaled = append(scaled, k.CooperativeScale(sum, factors))
	}
	return scaled
}

func (c *cooperativeSweep) store(top sym.Expr, peak, total *ir.Value, sums []*ir.Value) {
	k, stores := c.kernel, c.nest.Stores
	ofRow := func(row sym.Expr) *emit.Scope { return k.bind(c.scope, c.q.outer, c.first.Add(top).Add(row), 1) }
	if c.part != nil {
		scope := ofRow(c.row).Masked(k.isZero(c.column))
		scope.Given(c.Result, peak).Store(stores[1])
		scope.Given(c.Result, total).Store(stores[2])
		stores = stores[:1]
	} else {
		sums = c.scaleRows(sums, k.Op(ir.RecipEstimate, total))
		k.CooperativeBarrier()
	}
	for first := 0; first < c.features; first += c.keys {
		c.scores.serve(sums[first/c.N:][:c.keys/c.N], (&loop.Nest{Stores: stores}).Contains(loop.Function), func(row, column sym.Expr, values *ir.Value) []emit.Pending {
			return k.bind(ofRow(row), c.v.outer, column.AddInt(first), pieceLanes).Given(c.Result, values).Prepare(stores...)
		})
	}
}
