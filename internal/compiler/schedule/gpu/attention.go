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

// attention is an attention nest as the templates see it. They never store the
// scores: a group walks a block of queries past the keys, a block at a time, and
// scales its sums down whenever a row's largest score rises.
type attention struct {
	job
	*loop.Attention
	nest            *loop.Nest
	q, k, v         operand
	depth, features int
	part            *sym.Var // shares the keys among groups, or is nil
}

// attentionTemplate returns what builds a on this device, or nil.
func attentionTemplate(caps ir.Capabilities, a *loop.Attention) func(*attention) *emit.Launch {
	const widestHead = 128
	sizes, fixed := sym.Ints([]sym.Expr{a.Depth.Size, a.Feature.Size})
	switch {
	case !fixed || !isHalf(a.Operand) || slices.Min(sizes) < 2 || slices.Max(sizes) > widestHead:
	case caps.GroupMatrix:
		return (*attention).withWarpgroups
	case caps.WarpMatrix && caps.AsyncCopy:
		return (*attention).withWarps
	case cooperates(caps, a.Operand, sizes[0], sizes[1]):
		return (*attention).withCooperativeMatrices
	}
	return nil
}

func (s scheduler) KeepsWhole(a *loop.Attention) bool { return attentionTemplate(s.caps, a) != nil }

func (j job) attention(n *loop.Nest) []*emit.Launch {
	a := &attention{job: j, Attention: n.Attention, nest: n}
	if j.guards.AtMost(a.Key.Size, 0) {
		return j.schedule(n.StoresWith(a.Axes(), a.Result, a.Result.Like(0)))
	}
	a.depth, _ = a.Depth.Size.Int()
	a.features, _ = a.Feature.Size.Int()
	a.q = newOperand(a.Q, []*sym.Var{a.Query}, []*sym.Var{a.Depth})
	a.k = newOperand(a.WhereSeen(a.K), []*sym.Var{a.Key}, []*sym.Var{a.Depth})
	a.v = newOperand(a.WhereSeen(a.V), []*sym.Var{a.Feature}, []*sym.Var{a.Key})
	build := attentionTemplate(j.caps, a.Attention)
	if parts := a.keyParts(); parts > 1 {
		return a.inParts(parts, build)
	}
	return []*emit.Launch{build(a)}
}

// sweeps returns the indices that tell sweeps apart, but for their queries.
func (a *attention) sweeps() []*sym.Var {
	if a.part == nil {
		return a.Batch
	}
	return sym.Union(a.Batch, a.part)
}

// blocks returns how many blocks of so many queries there are.
func (a *attention) blocks(queries int) sym.Expr {
	return sym.Count(a.sweeps()).Mul(a.Query.Size.CeilDivInt(queries))
}

// sweep is a block of queries on its way past the keys.
type sweep struct {
	*attention
	kernel        *kernel
	scope         *emit.Scope // binds the batch
	first         sym.Expr    // query
	skipped       sym.Expr    // steps that earlier parts take
	keys          int         // in a step
	steps, common sym.Expr    // common is how many keys all the queries see
}

// sweep returns the block with the given number. Later queries, which may see more keys, go first.
func (a *attention) sweep(k *kernel, number sym.Expr, queries, keys int) *sweep {
	count := a.Query.Size.CeilDivInt(queries)
	s := &sweep{attention: a, kernel: k, scope: k.Scope().WithFlat(a.sweeps(), number.Div(count)), keys: keys}
	s.first = k.Wrap(k.Index(count.AddInt(-1).Sub(number.Mod(count))), count).MulInt(queries)
	s.steps, s.common = s.seenBy(s.first.AddInt(queries-1)).CeilDivInt(keys), s.seenBy(s.first)
	if a.part != nil {
		share := s.steps.CeilDiv(a.part.Size)
		s.skipped = k.Wrap(k.Index(s.scope.Resolve(a.part.Expr()).Mul(share)), a.Key.Size.AddInt(1).Add(a.part.Size))
		s.steps = sym.Min(share, s.steps.Sub(s.skipped))
	}
	s.steps = sym.Max(s.steps, sym.Const(1))
	return s
}

// firstKey returns where a step starts.
func (s *sweep) firstKey(step sym.Expr) sym.Expr { return s.skipped.Add(step).MulInt(s.keys) }

func (s *sweep) seenBy(query sym.Expr) sym.Expr {
	return s.scope.With(s.Query, sym.Min(query, s.Query.Size.AddInt(-1))).Resolve(s.Keys)
}

// newStages makes the stages of Q, K and V.
func (a *attention) newStages(k *kernel, queries, keys, queryBuffers, keyBuffers int) (q, key, v *stage) {
	depth, features := roundUp(a.depth, lineLength), roundUp(a.features, lineLength)
	return k.newStage(a.q, a.Operand, block{queries, depth, queryBuffers}, a.Batch, false),
		k.newStage(a.k, a.Operand, block{keys, depth, keyBuffers}, a.Batch, false),
		k.newStage(a.v, a.Operand, block{features, keys, keyBuffers}, a.Batch, false)
}

// scale returns the positive number that the score is the product times, if that is all it is.
func (a *attention) scale() (factor float64, plain bool) {
	e := a.Score
	for factor = 1; e.Kind == loop.Arithmetic && (e.Op == ir.Mul || e.Op == ir.Div); {
		rest, by := e.Args[0], e.Args[1]
		if e.Op == ir.Mul && rest.Kind == loop.Literal {
			rest, by = by, rest
		}
		if by.Kind != loop.Literal {
			break
		}
		factor, e = ir.FloatOf(tensor.Float64, ir.Eval(e.Op, tensor.Float64, tensor.Float64, math.Float64bits(factor), by.Convert(tensor.Float64).Bits, 0)), rest
	}
	if e.Key() != a.Dot.Key() || !(factor > 0x1p-20 && factor < 0x1p20) {
		return 1, false
	}
	return factor, true
}

// scores turns a strip of products into scores, but for a plain scale. row is the strip's first in the block.
func (s *sweep) scores(dots strip, row, step sym.Expr) strip {
	k := s.kernel
	query := func(i int) sym.Expr { return s.first.Add(row).Add(k.stripRow(i / 2 % 2)) }
	key := func(i int) sym.Expr { return s.firstKey(step).Add(k.thread.ModInt(4).MulInt(2)).AddInt(i/4*8 + i%2) }
	if _, plain := s.scale(); !plain {
		for i := 0; i < len(dots); i += 2 {
			scope := k.bind(s.scope, []*sym.Var{s.Key}, key(i), 2).With(s.Query, sym.Min(query(i), s.Query.Size.AddInt(-1)))
			pair := scope.Given(s.Dot, k.Pack(dots[i], dots[i+1])).Value(s.Score)
			dots[i], dots[i+1] = k.Extract(pair, 0), k.Extract(pair, 1)
		}
	}
	return k.IfElse(k.NonNegative(s.common.Sub(s.firstKey(step.AddInt(1)))), func() []*ir.Value { return dots }, func() (masked []*ir.Value) {
		k.Pin()
		for i, dot := range dots {
			masked = append(masked, k.Select(k.NonNegative(s.seenBy(query(i)).Sub(key(i)).AddInt(-1)), dot, k.Float(ir.F32, math.Inf(-1))))
		}
		return masked
	})
}

// tally is what a thread knows of its two rows: their largest scores so far, then its share of their totals.
type tally []*ir.Value

const tallySize = 4

func (k *kernel) newTally() tally {
	lowest, zero := k.Float(ir.F32, math.Inf(-1)), k.Float(ir.F32, 0)
	return tally{lowest, lowest, zero, zero}
}

// weigh returns the weights of a strip of products, and for each row what its earlier sums must be multiplied by.
func (s *sweep) weigh(dots strip, row, step sym.Expr, before tally) (weights strip, after tally, shrink [2]*ir.Value) {
	k, scores := s.kernel, s.scores(dots, row, step)
	factor, _ := s.scale()
	weights, after = make(strip, len(scores)), make(tally, tallySize)
	for half := range 2 {
		ofRow := func(all strip) *ir.Value {
			var values []*ir.Value
			for i := 2 * half; i < len(all); i += 4 {
				values = append(values, all[i], all[i+1])
			}
			return k.Pack(values...)
		}
		peak := k.Op(ir.Max, before[half], k.butterfly(ir.Max, k.ReduceLanes(ir.Max, ofRow(scores)), 4))
		finite := k.Op(ir.Max, peak, k.Float(ir.F32, -math.MaxFloat32)) // A row may have seen nothing yet.
		raise := func(x *ir.Value) *ir.Value {
			return k.Op(ir.Exp2Estimate, k.Mul(k.Sub(x, finite), k.Float(ir.F32, factor*math.Log2E)))
		}
		for i := 2 * half; i < len(scores); i += 4 {
			weights[i], weights[i+1] = raise(scores[i]), raise(scores[i+1])
		}
		shrink[half] = raise(before[half])
		after[half], after[2+half] = peak, k.Op(ir.FMA, before[2+half], shrink[half], k.ReduceLanes(ir.Add, ofRow(weights)))
	}
	return weights, after, shrink
}

// asOperands rounds weights into a first operand for each 16 keys.
func (s *sweep) asOperands(weights strip) (operands []*ir.Value) {
	for eight := range slices.Chunk(weights, 8) {
		var words []*ir.Value
		for pair := range slices.Chunk(eight, 2) {
			words = append(words, s.kernel.PackPair(s.Operand, pair[0], pair[1]))
		}
		operands = append(operands, s.kernel.Pack(words...))
	}
	return operands
}

// scaleRows multiplies each row of a strip's sums by its factor.
func (k *kernel) scaleRows(sums *ir.Value, factors [2]*ir.Value) *ir.Value {
	return k.Mul(sums, k.Pack(slices.Repeat([]*ir.Value{factors[0], factors[0], factors[1], factors[1]}, sums.Type.Lanes/4)...))
}

// store divides a strip's sums by their rows' totals and stores them.
func (s *sweep) store(row sym.Expr, t tally, sums ...*ir.Value) {
	k := s.kernel
	totals := [2]*ir.Value{k.butterfly(ir.Add, t[2], 4), k.butterfly(ir.Add, t[3], 4)}
	factors, stores := [2]*ir.Value{k.Op(ir.RecipEstimate, totals[0]), k.Op(ir.RecipEstimate, totals[1])}, s.nest.Stores
	if s.part != nil {
		s.storeTally(row, [2]*ir.Value(t[:2]), totals)
		factors, stores = [2]*ir.Value{k.Float(ir.F32, 1), k.Float(ir.F32, 1)}, stores[:1]
	}
	var results strip
	for _, sum := range sums {
		results = append(results, k.stripOf(k.scaleRows(sum, factors))...)
	}
	k.storeStrip(results[:roundUp(s.features, 32)/2], false, func(down, across sym.Expr, values *ir.Value) []emit.Pending {
		scope := k.bind(k.bind(s.scope, s.q.outer, s.first.Add(row).Add(down), 1), s.v.outer, across, values.Type.Lanes)
		return scope.Given(s.Result, values).Prepare(stores...)
	})
}
