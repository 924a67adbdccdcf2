package gpu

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

// gradientPass is a kernel of attention's backward pass. This file has what its templates share: all but the products.
type gradientPass struct {
	job
	*schedule.GradientPass
}

// maxGradientHead is the largest head whose dK and dV fit the registers together.
const maxGradientHead = 128

// gradientTemplate returns what builds the passes for an attention, or nil if it is to be decomposed.
func gradientTemplate(caps ir.Capabilities, a *loop.Attention) func(gradientPass) *emit.Launch {
	heads, fixed := sym.Ints([]sym.Expr{a.Depth.Size, a.Feature.Size})
	if !fixed || a.Q.Type != tensor.Float32 || slices.Min(heads) < 2 || slices.Max(heads) > maxGradientHead {
		return nil
	}
	if isHalf(a.Operand) && hasWarpGradient(caps, slices.Max(heads)) {
		return gradientPass.withWarps
	}
	if shape, fits := scalarGradientFor(caps, slices.Max(heads)); fits && !hasTensorCores(caps, a.Operand) {
		return shape.build
	}
	return nil
}

func (j job) attentionGradient(n *loop.Nest) []*emit.Launch {
	var launches []*emit.Launch
	if zeroing, isEmpty := schedule.ZeroGradients(n, j.guards); isEmpty {
		for _, step := range zeroing {
			launches = append(launches, j.elementWise(step))
		}
		return launches
	}
	build := gradientTemplate(j.caps, n.Attention)
	for _, pass := range schedule.GradientPasses(n) {
		launches = append(launches, build(gradientPass{j, pass}))
	}
	return launches
}

func (p gradientPass) widestHead() int { return max(p.Dots.HeadSize, p.Flows.HeadSize) }

// operands returns the two sides of a pairing, each with the head as its depth.
func (p gradientPass) operands(pair schedule.Pairing) (rows, columns operand) {
	head := []*sym.Var{pair.Head}
	rows = operand{value: pair.Rows, outer: []*sym.Var{p.Row}, depth: head}
	columns = operand{value: pair.Columns, outer: []*sym.Var{p.Column}, depth: head}
	return rows, columns
}

// turned returns the same memory as the operand of a product along what was its outer side.
func (o operand) turned() operand {
	o.outer, o.depth = o.depth, o.outer
	o.transposed = !o.transposed
	return o
}

// gradientTile says which scores of a step a thread has. Its lists of values go by row, and then across.
type gradientTile struct {
	blockRows, stepColumns int
	rows                   []sym.Expr // in the block
	columns                []sym.Expr // in the step, where each vector starts
	lanes                  int
	rowThreads             int // neighbours that share a row
}

// gradientBlock is a block of rows on its way past the columns that matter to it, inside a kernel.
type gradientBlock struct {
	gradientPass
	gradientTile
	k        *kernelBuilder
	scope    *emit.Scope // binds the batch
	firstRow sym.Expr
	skipped  sym.Expr // steps before its first
	steps    sym.Expr // at least 1
	deltas   []*ir.Value
}

func (p gradientPass) blockCount(t gradientTile) sym.Expr {
	return sym.Count(p.Batch).Mul(p.Row.Size.CeilDivInt(t.blockRows))
}

// block returns the block with the given number. Under a causal mask, those with the most steps go first.
func (p gradientPass) block(k *kernelBuilder, t gradientTile, number sym.Expr) *gradientBlock {
	count := p.Row.Size.CeilDivInt(t.blockRows)
	index := number.Mod(count)
	if p.ByQuery {
		index = count.AddInt(-1).Sub(index)
	}
	b := &gradientBlock{gradientPass: p, gradientTile: t, k: k, scope: k.Scope().WithFlat(p.Batch, number.Div(count))}
	b.firstRow = k.Wrap(k.Index(index), count).MulInt(t.blockRows)
	first, end := b.stepsSeen()
	allSteps := p.Column.Size.CeilDivInt(t.stepColumns)
	b.skipped = k.Wrap(k.Index(sym.Min(first, allSteps.AddInt(-1))), allSteps)
	b.steps = sym.Max(end.Sub(b.skipped), sym.Const(1))
	if p.ByQuery {
		for _, row := range t.rows {
			b.deltas = append(b.deltas, b.withRow(b.scope, row).Value(p.Gradient.Delta))
		}
	}
	return b
}

// ofQuery binds a query, or the last one if it lies past the end.
func (b *gradientBlock) ofQuery(query sym.Expr) *emit.Scope {
	return b.scope.With(b.Query, sym.Min(query, b.Query.Size.AddInt(-1)))
}

func (b *gradientBlock) withRow(s *emit.Scope, row sym.Expr) *emit.Scope {
	return s.With(b.Row, sym.Min(b.firstRow.Add(row), b.Row.Size.AddInt(-1)))
}

// stepsSeen returns the range of steps in which some query sees some key.
func (b *gradientBlock) stepsSeen() (first, end sym.Expr) {
	k := b.k
	endRow := b.firstRow.AddInt(b.blockRows)
	if b.ByQuery {
		first = b.ofQuery(b.firstRow).Resolve(b.FirstKey).DivInt(b.stepColumns)
		return first, b.ofQuery(endRow.AddInt(-1)).Resolve(b.Keys).CeilDivInt(b.stepColumns)
	}
	allSteps := b.Query.Size.CeilDivInt(b.stepColumns)
	if !b.Keys.DependsOn(b.Query) && !b.FirstKey.DependsOn(b.Query) {
		return sym.Expr{}, allSteps
	}
	// The bounds are any expressions that never fall, so they are searched and not solved.
	beforeFirst, beforeEnd := b.QueriesBefore(b.firstRow, endRow)
	zero := k.Index(sym.Expr{})
	counts := k.Repeat(allSteps, []*ir.Value{zero, zero}, func(step sym.Expr, counts []*ir.Value) []*ir.Value {
		query := step.MulInt(b.stepColumns)
		through := k.Index(step.AddInt(1))
		return []*ir.Value{
			k.Select(b.ofQuery(query.AddInt(b.stepColumns-1)).Value(beforeFirst), through, counts[0]),
			k.Select(b.ofQuery(query).Value(beforeEnd), through, counts[1]),
		}
	})
	return k.Wrap(counts[0], allSteps.AddInt(1)), k.Wrap(counts[1], allSteps.AddInt(1))
}

// firstColumn returns where a step starts.
func (b *gradientBlock) firstColumn(step sym.Expr) sym.Expr {
	return b.skipped.Add(step).MulInt(b.stepColumns)
}

// isClear returns whether a step lies within the columns, and each of its queries sees each of its keys.
func (b *gradientBlock) isClear(step sym.Expr) *ir.Value {
	k := b.k
	firstQuery, endQuery := b.firstRow, b.firstRow.AddInt(b.blockRows)
	firstKey, endKey := b.firstColumn(step), b.firstColumn(step.AddInt(1))
	if !b.ByQuery {
		firstQuery, firstKey = firstKey, firstQuery
		endQuery, endKey = endKey, endQuery
	}
	isInside := k.NonNegative(b.Column.Size.Sub(b.firstColumn(step.AddInt(1))))
	startsClear := k.NonNegative(firstKey.Sub(b.ofQuery(endQuery.AddInt(-1)).Resolve(b.FirstKey)))
	endsClear := k.NonNegative(b.ofQuery(firstQuery).Resolve(b.Keys).Sub(endKey))
	return k.Both(isInside, k.Both(startsClear, endsClear))
}

// gradientStep is a thread's scores in one step, and what turns their weights into dDot.
type gradientStep struct {
	scores, factors []*ir.Value
	columns         []*emit.Scope
}

func (b *gradientBlock) step(step sym.Expr, dots, flows []*ir.Value) gradientStep {
	k := b.k
	var s gradientStep
	for _, column := range b.columns {
		s.columns = append(s.columns, k.bind(b.scope, []*sym.Var{b.Column}, b.firstColumn(step).Add(column), b.lanes))
	}
	scopes := make([]*emit.Scope, len(dots))
	for n := range dots {
		i, j := n/len(b.columns), n%len(b.columns)
		scope := b.withRow(s.columns[j], b.rows[i]).Given(b.Dot, dots[n]).Given(b.Flows.Product, flows[n])
		if b.ByQuery {
			scope = scope.Given(b.Gradient.Delta, b.deltas[i])
		} else {
			scope = scope.Given(b.Gradient.Delta, s.columns[j].Value(b.Gradient.Delta))
		}
		scopes[n] = scope
		s.scores = append(s.scores, k.Splat(scope.Value(b.Score), b.lanes))
		s.factors = append(s.factors, k.Splat(scope.Value(b.Factor()), b.lanes))
	}
	unmasked := s.scores
	s.scores = k.IfElse(b.isClear(step), func() []*ir.Value { return unmasked }, func() []*ir.Value {
		k.Pin()
		masked := make([]*ir.Value, len(scopes))
		for n, scope := range scopes {
			masked[n] = k.Select(k.Both(scope.Value(b.Sees()), scope.Mask(b.lanes)), unmasked[n], k.minusInfinity())
		}
		return masked
	})
	return s
}

// raised returns exp(score - peak).
func (b *gradientBlock) raised(score, peak *ir.Value) *ir.Value {
	k := b.k
	exponent := k.Mul(k.Sub(score, peak), k.Float(ir.F32, math.Log2E))
	if b.caps.Estimates {
		return k.Op(ir.Exp2Estimate, exponent)
	}
	return maths.Call(k.Builder, maths.Exp2, exponent)
}

// weighKeys returns P and dDot in the pass by keys.
func (b *gradientBlock) weighKeys(s gradientStep) (weights, dDots []*ir.Value) {
	k := b.k
	for n, score := range s.scores {
		query := s.columns[n%len(b.columns)]
		weight := k.Mul(b.raised(score, query.Value(schedule.Stored(b.Peak))), query.Value(schedule.Stored(b.Share)))
		weights = append(weights, weight)
		dDots = append(dDots, k.Mul(weight, s.factors[n]))
	}
	return weights, dDots
}

// newStatistics returns the state of the online softmax: each row's peak, and then the thread's share of each row's sum.
// The pass by keys has none.
func (b *gradientBlock) newStatistics() []*ir.Value {
	if !b.ByQuery {
		return nil
	}
	lowest := b.k.Float(ir.F32, -math.MaxFloat32) // With minus infinity, a step of hidden keys would give NaN.
	return slices.Concat(slices.Repeat([]*ir.Value{lowest}, len(b.rows)), b.k.zeros(len(b.rows), 1))
}

// weighQueries updates the statistics in the pass by queries. It returns dDot relative to
// the new peaks, and the correction that each row's earlier sums must be multiplied by.
func (b *gradientBlock) weighQueries(s gradientStep, statistics []*ir.Value) (dDots, corrections []*ir.Value) {
	k := b.k
	peaks, sums := statistics[:len(b.rows)], statistics[len(b.rows):]
	for i := range b.rows {
		scores := s.scores[i*len(b.columns):][:len(b.columns)]
		ownPeak := k.ReduceLanes(ir.Max, k.combine(ir.Max, scores))
		peak := k.Op(ir.Max, peaks[i], k.butterfly(ir.Max, ownPeak, b.rowThreads))
		weights := make([]*ir.Value, len(scores))
		for j, score := range scores {
			weights[j] = b.raised(score, peak)
			dDots = append(dDots, k.Mul(weights[j], s.factors[len(dDots)]))
		}
		corrections = append(corrections, b.raised(peaks[i], peak))
		sums[i] = k.Op(ir.FMA, sums[i], corrections[i], k.ReduceLanes(ir.Add, k.combine(ir.Add, weights)))
		peaks[i] = peak
	}
	return dDots, corrections
}

// storeStatistics ends the online softmax. It returns the reciprocal of each row's sum.
func (b *gradientBlock) storeStatistics(statistics []*ir.Value) (shares []*ir.Value) {
	k := b.k
	isLeader := k.isZero(k.thread.ModInt(b.rowThreads))
	for i, row := range b.rows {
		sum := k.butterfly(ir.Add, statistics[len(b.rows)+i], b.rowThreads)
		shares = append(shares, k.Op(ir.Div, k.Float(ir.F32, 1), sum))
		scope := k.bind(b.scope, []*sym.Var{b.Row}, b.firstRow.Add(row), 1).Masked(isLeader)
		scope.Given(b.Peak.Value, statistics[i]).Given(b.Share.Value, shares[i]).Store(b.Peak, b.Share)
	}
	return shares
}

// epilogue returns what stores a pairing's sums, for the rows from top in the block.
func (b *gradientBlock) epilogue(pair schedule.Pairing, top sym.Expr) epilogue {
	return func(row, column sym.Expr, sums *ir.Value) []emit.Pending {
		scope := b.k.bind(b.scope, []*sym.Var{b.Row}, b.firstRow.Add(top).Add(row), 1)
		scope = b.k.bind(scope, []*sym.Var{pair.Head}, column, sums.Type.Lanes)
		return scope.Given(pair.Sum.Value, sums).Prepare(*pair.Sum)
	}
}
