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

// These scatters take one pass where a sort takes many. They use only atomics
// on integers, whose results do not depend on their order.

const (
	// stepsForEachProcessor is the length from which a sort is slower than atomics: about half a tile for each
	// multiprocessor. Below it, the sort's time is that of its launches.
	stepsForEachProcessor = 512
	// maxAtomicColumns is the widest row for which an atomic for each element beats sorting the rows.
	maxAtomicColumns = 32
	// maxTableForUpdates bounds the entries of a table of winners, for each update.
	maxTableForUpdates = 16
)

// withAtomics returns nil where the scatter is better sorted.
func (p *scatterPlan) withAtomics() []*emit.Launch {
	if p.guards.AtMost(p.steps, stepsForEachProcessor*p.caps.Multiprocessors) ||
		!p.guards.AtMost(sym.Count(p.columns), maxAtomicColumns) {
		return nil
	}
	targets := p.store.Buffer.Count()
	updates := sym.Count(p.nest.Axes).Mul(p.steps)
	atMost := func(a, b sym.Expr) bool { return p.guards.AtMost(a.Sub(b), 0) }
	canSumExactly := p.update.Type == tensor.Float32 && p.caps.Atomics64 && !p.caps.NoFloat64
	isWord := p.store.Buffer.Type == tensor.Int32 || p.store.Buffer.Type == tensor.Uint32
	isLongWord := p.store.Buffer.Type.IsInteger() && p.store.Buffer.Type.Bits() == 64 && p.caps.Atomics64
	switch {
	case p.combine == "" && atMost(targets, updates.MulInt(maxTableForUpdates)):
		return p.electWinners()
	case p.combine == ir.Add && canSumExactly && atMost(targets.MulInt(exponentBins/2), updates):
		return p.sumExactly()
	case p.combine != "" && p.combine != ir.Mul && (isWord || isLongWord):
		store := loop.Store{Buffer: p.store.Buffer, Offset: p.store.Offset, Value: p.update}
		return []*emit.Launch{p.atomicAtEachUpdate(p.combine, store)}
	}
	return nil
}

// updateAxes returns the indices of all the updates, in the order in which they probably lie in memory.
func (p *scatterPlan) updateAxes() []*sym.Var {
	if isContiguous(p.store.Offset, p.nest.Axes...) {
		return slices.Concat(p.nest.Serial, p.nest.Axes)
	}
	return slices.Concat(p.nest.Axes, p.nest.Serial)
}

func (p *scatterPlan) stepNumber() sym.Expr {
	return sym.Flatten(sym.Exprs(p.nest.Serial), sym.Sizes(p.nest.Serial))
}

// atomicAtEachUpdate combines a value into a buffer wherever the scatter would write.
func (p *scatterPlan) atomicAtEachUpdate(op ir.Op, store loop.Store) *emit.Launch {
	store.When = p.store.Condition()
	n := &loop.Nest{Name: p.nest.Name, Step: p.nest.Step, Axes: p.updateAxes(), Stores: []loop.Store{store}}
	threads := p.groupThreads(usualGroupThreads)
	k := p.newKernel(n, threads)
	return k.eachGroup(sym.Count(n.Axes).CeilDivInt(threads*minInFlight), func(group sym.Expr) {
		var pending []emit.Pending
		for i := range minInFlight {
			point := group.MulInt(minInFlight).AddInt(i).MulInt(threads).Add(k.thread)
			pending = append(pending, k.bind(k.Scope(), n.Axes, point, 1).Prepare(store)...)
		}
		for _, update := range pending {
			k.If(update.Mask, func() { k.Atomic(op, update.At, update.Index, update.Value) })
		}
	})
}

// zeroed returns a table of zeros, and the launch that clears it.
func (p *scatterPlan) zeroed(name string, t tensor.DType, length sym.Expr) (*loop.Tensor, *emit.Launch) {
	i := sym.NewIndex("i", length)
	table, offset := loop.NewScratch(name, t, i)
	return table, p.elementWiseStore(loop.Store{Buffer: table, Offset: offset, Value: loop.Int(t, 0)}, []*sym.Var{i})
}

// electWinners finds the last step that aims at each element, and lets only that one write.
func (p *scatterPlan) electWinners() []*emit.Launch {
	winners, clearTable := p.zeroed("last steps", tensor.Int32, p.store.Buffer.Count())
	step := loop.Number(tensor.Int32, p.stepNumber())
	elect := p.atomicAtEachUpdate(ir.Max, loop.Store{Buffer: winners, Offset: p.store.Offset, Value: step})
	store := p.store
	store.When = loop.If(p.store.Condition(), winners.At(store.Offset).Eq(step), loop.Truth(false))
	return []*emit.Launch{clearTable, elect, p.elementWiseStore(store, p.updateAxes())}
}

// A float32 is a whole number of 24 bits times a power of two. Those with exponents in one narrow range,
// a bin, therefore add up exactly in an int64. A set of such sums is known as a superaccumulator.
const (
	fractionBits  = 23
	exponentCount = 256
	// unitExponent is the power of two that the last bit stands for, were the exponent field 0.
	unitExponent = -150
	// exponentBins is the usual count of bins. A term then has 39 bits, so 2^24 of them cannot overflow.
	exponentBins   = 16
	maxStepsInBins = 1 << 24
	narrowBins     = 2 * exponentBins // for more steps: terms of 31 bits
	// spreadTargets is how many sums a device needs so that its atomics seldom wait for each other.
	// A smaller result is summed in several copies.
	spreadTargets = 1 << 16
	maxCopies     = 16
)

// sumExactly adds float32 updates without rounding, so in any order, and rounds each total once.
func (p *scatterPlan) sumExactly() []*emit.Launch {
	bins := exponentBins
	if !p.guards.AtMost(p.steps, maxStepsInBins) {
		bins = narrowBins
	}
	targets := p.store.Buffer.Count()
	copies := floorPower(min(spreadTargets/p.guards.Class(targets), maxCopies))
	// One more bin counts infinities: positive ones in its low half, negative ones in its high half. NaN is both.
	shape := []sym.Expr{sym.Const(bins + 1), sym.Const(copies), targets}
	sums, clearTable := p.zeroed("exact sums", tensor.Int64, sym.Product(shape))

	bin, term := binAndTerm(p.update, bins)
	place := []sym.Expr{loop.AsIndex(bin, shape[0]), p.stepNumber().ModInt(copies), p.store.Offset}
	add := p.atomicAtEachUpdate(ir.Add, loop.Store{Buffer: sums, Offset: sym.Flatten(place, shape), Value: term})

	target := sym.NewIndex("i", targets)
	sumOf := func(bin sym.Expr) *loop.Expr {
		return loop.Sum(shape[1:2], func(copied []sym.Expr) *loop.Expr {
			return sums.At(sym.Flatten([]sym.Expr{bin, copied[0], target.Expr()}, shape))
		})
	}
	total := totalOfBins(sumOf, bins)
	result := p.store.Buffer
	finish := loop.Store{Buffer: result, Offset: target.Expr(), When: total.Ne(total.Like(0))}
	finish.Value = result.At(target.Expr()).Convert(tensor.Float64).Add(total).Convert(tensor.Float32)
	return []*emit.Launch{clearTable, add, p.elementWiseStore(finish, []*sym.Var{target})}
}

const positiveInfinities, negativeInfinities = 1, 1 << 32

// binAndTerm returns which bin x belongs to, and what it adds there.
func binAndTerm(x *loop.Expr, bins int) (bin, term *loop.Expr) {
	word := x.Bitcast(tensor.Int32)
	exponent := loop.Apply(ir.Shr, word, word.Like(fractionBits)).And(word.Like(exponentCount - 1))
	isNormal := exponent.Gt(word.Like(0))
	leadingOne := loop.Select(isNormal, word.Like(1<<fractionBits), word.Like(0))
	whole := word.And(word.Like(1<<fractionBits - 1)).Or(leadingOne)
	whole = loop.Select(word.Lt(word.Like(0)), whole.Neg(), whole)
	exponent = exponent.Max(word.Like(1)) // A subnormal number has the scale of the least normal one.

	binWidth := word.Like(float64(exponentCount / bins))
	scale := loop.Apply(ir.Shl, word.Like(1), exponent.And(binWidth.Plus(-1)))
	term = whole.Convert(tensor.Int64).Mul(scale.Convert(tensor.Int64))

	isFinite := exponent.Lt(word.Like(exponentCount - 1))
	positive := loop.Select(x.Lt(x.Like(0)), term.Like(0), term.Like(positiveInfinities))
	negative := loop.Select(x.Gt(x.Like(0)), term.Like(0), term.Like(negativeInfinities))
	bin = loop.Select(isFinite, exponent.Div(binWidth), word.Like(float64(bins)))
	return bin, loop.Select(isFinite, term, positive.Add(negative))
}

// totalOfBins returns the float64 that a superaccumulator holds.
func totalOfBins(sumOf func(bin sym.Expr) *loop.Expr, bins int) *loop.Expr {
	total := loop.Float(tensor.Float64, 0)
	for bin := bins - 1; bin >= 0; bin-- { // The largest come first, since they may cancel.
		scale := math.Ldexp(1, unitExponent+bin*exponentCount/bins)
		total = total.Add(sumOf(sym.Const(bin)).Convert(tensor.Float64).Times(scale))
	}
	infinities := sumOf(sym.Const(bins))
	hasPositive := infinities.Convert(tensor.Uint32).Convert(tensor.Bool)
	hasNegative := infinities.Ge(infinities.Like(negativeInfinities))
	total = loop.Select(hasPositive, total.Like(math.Inf(1)), total)
	return loop.Select(hasNegative, total.Add(total.Like(math.Inf(-1))), total)
}
