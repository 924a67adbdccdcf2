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

// attention is an attention nest as the templates see it. They are all FlashAttention
// (Dao et al., 2022): a group takes a block of queries past the keys, a block at a
// time, with an online softmax, and the scores never reach device memory.
type attention struct {
	job
	*loop.Attention
	nest            *loop.Nest
	q, k, v         operand
	depth, features int                 // the sizes of a head of Q and K, and of V
	split           *sym.Var            // counts the shares of the keys in flash-decoding, or is nil
	ranges          *schedule.KeyRanges // that the mask leaves, or nil
}

// maxHead is the largest head whose outputs fit the registers.
const maxHead = 256

// tensorCoreTemplate returns what builds attention on the device's matrix instructions, or nil.
func tensorCoreTemplate(caps ir.Capabilities, elem tensor.DType, depth, features int) func(*attention) *emit.Launch {
	switch {
	case !isHalf(elem):
		return nil
	case caps.GroupMatrix:
		return (*attention).withWarpgroups
	case hasWarpAttention(caps, depth, features):
		return (*attention).withWarps
	case hasBareMMA(caps, elem):
		return (*attention).withFragments
	case hasCooperativeAttention(caps, elem, depth, features):
		return (*attention).withCooperativeMatrices
	}
	return nil
}

// KeepsWhole holds where a template takes the attention. A head that is too large for the
// tensor cores' template is decomposed, for two products on them beat one kernel without them.
func (s scheduler) KeepsWhole(a *loop.Attention) bool {
	if a.Gradient != nil {
		return gradientTemplate(s.caps, a) != nil
	}
	sizes, fixed := sym.Ints([]sym.Expr{a.Depth.Size, a.Feature.Size})
	if !fixed || a.Q.Type != tensor.Float32 || slices.Min(sizes) < 2 || slices.Max(sizes) > maxHead {
		return false
	}
	if tensorCoreTemplate(s.caps, a.Operand, sizes[0], sizes[1]) != nil {
		return true
	}
	prefersProducts := hasTensorCores(s.caps, a.Operand) && !hasFewRegisters(s.caps)
	return !prefersProducts && hasScalarAttention(s.caps, sizes[0], sizes[1])
}

func (j job) newAttention(n *loop.Nest) *attention {
	a := &attention{job: j, Attention: n.Attention, nest: n}
	a.depth, _ = a.Depth.Size.Int()
	a.features, _ = a.Feature.Size.Int()
	a.q = newOperand(a.Q, []*sym.Var{a.Query}, []*sym.Var{a.Depth})
	a.k = newOperand(a.WhereSeen(a.K), []*sym.Var{a.Key}, []*sym.Var{a.Depth})
	a.v = newOperand(a.WhereSeen(a.V), []*sym.Var{a.Feature}, []*sym.Var{a.Key})
	return a
}

func (j job) attention(n *loop.Nest) []*emit.Launch {
	a := j.newAttention(n)
	if j.guards.AtMost(a.Key.Size, 0) {
		return j.schedule(n.StoresWith(a.Axes(), a.Result, a.Result.Like(0)))
	}
	if a.suitsUnfused() {
		return a.unfused()
	}
	build := tensorCoreTemplate(j.caps, a.Operand, a.depth, a.features)
	resident := 1
	launches := a.findKeyRanges(build != nil)
	switch {
	case a.suitsVectors() && (build == nil || a.guards.AtMost(a.Query.Size, 1)):
		build = (*attention).withVectors
		resident = threadsToFill / usualGroupThreads
		if a.hasManySmallHeads() {
			resident *= 4
		}
	case build == nil && a.suitsParts():
		build = (*attention).withParts
	case build == nil:
		build = (*attention).withScalars
	case j.caps.GroupMatrix && a.isTiny():
		build = (*attention).withWarps
	}
	if splits := a.keySplits(resident); splits > 1 {
		return append(launches, a.flashDecoding(splits, build)...)
	}
	return append(launches, build(a))
}

// findKeyRanges sets ranges if there is a block mask and it is worth a pass over K and V, and returns that pass.
func (a *attention) findKeyRanges(onTensorCores bool) []*emit.Launch {
	// With fewer keys, attention on tensor cores takes little longer than reading its operands.
	const keysPerFeature, enoughKeys = 4, 512
	minKeys := min(keysPerFeature*max(a.depth, a.features), enoughKeys)
	if a.Blocks == nil || onTensorCores && a.guards.AtMost(a.Key.Size, minKeys-1) {
		return nil
	}
	var steps []*loop.Nest
	steps, a.ranges = schedule.FindKeyRanges(a.nest, a.guards)
	var launches []*emit.Launch
	for _, step := range steps {
		launches = append(launches, a.schedule(step)...)
	}
	return launches
}

// isTiny reports whether a whole head is one small tile. Many resident groups of warps then hide
// latency better than one persistent group: 1.3 to 1.8 times on an H200, with 49 keys and heads of 32 to 64.
func (a *attention) isTiny() bool {
	longest := sym.Max(a.Query.Size, a.Key.Size)
	return max(a.depth, a.features) <= swizzleWidth && a.guards.AtMost(longest, warpAttentionKeys)
}

// hasManySmallHeads reports whether there is one query, and heads for half the device or more, each so small that a group
// has few bytes in flight. On an H200, more groups were 1.1 to 2 times as fast for float16 heads of 32 to 80.
func (a *attention) hasManySmallHeads() bool {
	const smallHead = 80
	isSmall := isHalf(a.Operand) && max(a.depth, a.features) <= smallHead && a.guards.AtMost(a.Query.Size, 1)
	return isSmall && !a.guards.AtMost(sym.Count(a.Batch), a.caps.Multiprocessors/2)
}

// isTriangular reports whether later queries may see more keys than earlier ones.
func (a *attention) isTriangular() bool { return a.ranges != nil || a.Keys.DependsOn(a.Query) }

// batchAndSplit returns the indices that tell blocks of queries apart, but for their queries.
func (a *attention) batchAndSplit() []*sym.Var {
	if a.split == nil {
		return a.Batch
	}
	return sym.Union(a.Batch, a.split)
}

// blockCount returns how many blocks of so many queries there are.
func (a *attention) blockCount(queries int) sym.Expr {
	return sym.Count(a.batchAndSplit()).Mul(a.Query.Size.CeilDivInt(queries))
}

// queryBlock is a block of queries on its way past the keys, inside a kernel.
// It leaves out the steps that none of its queries sees.
type queryBlock struct {
	*attention
	builder    *kernelBuilder
	scope      *emit.Scope // binds the batch
	firstQuery sym.Expr
	stepKeys   int
	skipped    sym.Expr // steps before its first
	steps      sym.Expr // at least 1
	// No mask touches the keys between these, for any of its queries.
	clearFirst, clearEnd sym.Expr
}

// queryBlock returns the block with the given number. Later queries, which may see more keys, go first.
func (a *attention) queryBlock(k *kernelBuilder, number sym.Expr, queries, keys int) *queryBlock {
	const fewWaves = 4 // of groups on the device
	count := a.Query.Size.CeilDivInt(queries)
	if queries > 1 && a.isTriangular() && a.guards.AtMost(a.blockCount(queries), fewWaves*a.caps.Multiprocessors) {
		// The last head's longest block would start late, and end long after the others.
		heads := sym.Count(a.batchAndSplit())
		return a.queryBlockAt(k, number.Mod(heads), count.AddInt(-1).Sub(number.Div(heads)), queries, keys)
	}
	return a.queryBlockAt(k, number.Div(count), count.AddInt(-1).Sub(number.Mod(count)), queries, keys)
}

// queryBlockAt returns the block at an index along the queries, for a point of batchAndSplit.
func (a *attention) queryBlockAt(k *kernelBuilder, batch, index sym.Expr, queries, keys int) *queryBlock {
	b := &queryBlock{attention: a, builder: k, stepKeys: keys}
	b.scope = k.Scope().WithFlat(a.batchAndSplit(), batch)
	b.firstQuery = k.Wrap(k.Index(index), a.Query.Size.CeilDivInt(queries)).MulInt(queries)
	lastQuery := b.firstQuery.AddInt(queries - 1)
	first, end := b.bound(a.FirstKey, b.firstQuery), b.bound(a.Keys, lastQuery)
	b.clearFirst, b.clearEnd = b.bound(a.FirstKey, lastQuery), b.bound(a.Keys, b.firstQuery)
	if a.ranges != nil {
		r := a.ranges.ForQueries(b.firstQuery, lastQuery, queries, b.bound)
		upToEnd := func(key sym.Expr) sym.Expr { return k.Wrap(k.Index(sym.Min(key, a.Key.Size)), a.Key.Size.AddInt(1)) }
		first, end = upToEnd(r.First), upToEnd(r.End)
		b.clearFirst, b.clearEnd = upToEnd(r.ClearFirst), upToEnd(r.ClearEnd)
	}
	b.skipped = first.DivInt(keys)
	b.steps = end.CeilDivInt(keys).Sub(b.skipped)
	if a.split != nil {
		share := sym.Max(b.steps, sym.Expr{}).CeilDiv(a.split.Size)
		earlier := b.scope.Resolve(a.split.Expr()).Mul(share)
		earlier = k.Wrap(k.Index(earlier), a.Key.Size.AddInt(1).Add(a.split.Size))
		b.skipped = b.skipped.Add(earlier)
		b.steps = sym.Min(share, b.steps.Sub(earlier))
	}
	b.steps = sym.Max(b.steps, sym.Const(1))
	return b
}

// firstKey returns where a step starts.
func (b *queryBlock) firstKey(step sym.Expr) sym.Expr { return b.skipped.Add(step).MulInt(b.stepKeys) }

// clamped returns query, or the last one if the block runs past the end.
func (b *queryBlock) clamped(query sym.Expr) sym.Expr { return sym.Min(query, b.Query.Size.AddInt(-1)) }

// bound returns the value for one query of a bound on the keys.
func (b *queryBlock) bound(keys, query sym.Expr) sym.Expr {
	return b.scope.With(b.Query, b.clamped(query)).Resolve(keys)
}

// isSeen returns whether a query sees a key, or nil if it always does.
func (b *queryBlock) isSeen(query, key sym.Expr) *ir.Value {
	k := b.builder
	return k.Both(k.below(b.bound(b.FirstKey, query), key.AddInt(1)), k.below(key, b.bound(b.Keys, query)))
}

// bindQuery returns the scope of a row of the block.
func (b *queryBlock) bindQuery(row sym.Expr) *emit.Scope {
	return b.builder.bind(b.scope, b.q.outer, b.firstQuery.Add(row), 1)
}

// epilogue returns the epilogue of the results that start at (top, left) in the block.
func (b *queryBlock) epilogue(top sym.Expr, left int) epilogue {
	return func(row, column sym.Expr, values *ir.Value) []emit.Pending {
		scope := b.builder.bind(b.bindQuery(top.Add(row)), b.v.outer, column.AddInt(left), values.Type.Lanes)
		return scope.Given(b.Result, values).Prepare(b.outputStores()...)
	}
}

// scores turns vectors of a step's products into masked scores, but for deferredScale. place
// says where each vector starts in the block and the step. Only the steps on the edge of a mask pay for it.
func (b *queryBlock) scores(step sym.Expr, dots []*ir.Value, place func(i int) (row, column sym.Expr)) []*ir.Value {
	k := b.builder
	each := func(vectors []*ir.Value, change func(v *ir.Value, query, key sym.Expr) *ir.Value) []*ir.Value {
		changed := make([]*ir.Value, len(vectors))
		for i, v := range vectors {
			row, column := place(i)
			changed[i] = change(v, b.firstQuery.Add(row), b.firstKey(step).Add(column))
		}
		return changed
	}
	if _, plain := b.plainScale(); !plain && b.ranges == nil {
		dots = each(dots, b.applyScore)
	}
	startsClear := k.below(b.clearFirst, b.firstKey(step).AddInt(1))
	endsClear := k.NonNegative(b.clearEnd.Sub(b.firstKey(step.AddInt(1))))
	return k.IfElse(k.Both(startsClear, endsClear), func() []*ir.Value {
		if b.ranges == nil || b.Blocks.Scale == b.deferredScale() {
			return dots
		}
		return each(dots, func(v *ir.Value, _, _ sym.Expr) *ir.Value { return k.Mul(v, k.Float(ir.F32, b.Blocks.Scale)) })
	}, func() []*ir.Value {
		k.Pin()
		if b.ranges != nil {
			return each(each(dots, b.applyScore), b.hideUnseen)
		}
		return each(dots, b.hideUnseen)
	})
}

// applyScore computes Score, but for deferredScale, from the products of a query with a vector of keys.
func (b *queryBlock) applyScore(dots *ir.Value, query, key sym.Expr) *ir.Value {
	k := b.builder
	lanes := dots.Type.Lanes
	scope := k.bind(b.scope, []*sym.Var{b.Key}, key, lanes).With(b.Query, b.clamped(query))
	return k.Splat(scope.Given(b.Dot, dots).Value(b.Score.Times(1/b.deferredScale())), lanes)
}

// hideUnseen gives minus infinity to those of a vector of keys that a query does not see.
func (b *queryBlock) hideUnseen(scores *ir.Value, query, key sym.Expr) *ir.Value {
	k := b.builder
	if seen := b.isSeen(query, key.Add(k.lane(scores.Type.Lanes))); seen != nil {
		return k.Select(seen, scores, k.minusInfinity())
	}
	return scores
}

// exponent returns the power of two that is a score's weight, beside its row's maximum.
func (b *queryBlock) exponent(score, rowMax *ir.Value) *ir.Value {
	k := b.builder
	finiteMax := k.Op(ir.Max, rowMax, k.Float(ir.F32, -math.MaxFloat32)) // A row may have seen nothing yet.
	return k.Mul(k.Sub(score, finiteMax), k.Float(ir.F32, b.log2Scale()))
}

// maxLazyExponent bounds the weights where a row's maximum may lag. Such weights still fit a float16.
const maxLazyExponent = 8

// outgrows returns whether a score needs a new maximum for its row, as the first does.
func (b *queryBlock) outgrows(score, rowMax *ir.Value) *ir.Value {
	k := b.builder
	hasRisen := k.Op(ir.Lt, k.Float(ir.F32, maxLazyExponent), b.exponent(score, rowMax))
	isFirst := k.Op(ir.Eq, rowMax, k.minusInfinity())
	return k.Op(ir.Or, hasRisen, isFirst)
}

// weight returns a score's weight, beside its row's maximum.
func (b *queryBlock) weight(score, rowMax *ir.Value) *ir.Value {
	if b.caps.Estimates {
		return b.builder.Op(ir.Exp2Estimate, b.exponent(score, rowMax))
	}
	return maths.Call(b.builder.Builder, maths.Exp2, b.exponent(score, rowMax))
}

func (k *kernelBuilder) minusInfinity() *ir.Value { return k.Float(ir.F32, math.Inf(-1)) }

// plainScale returns the positive number that the score is the product times, if that is all it is.
func (a *attention) plainScale() (factor float64, plain bool) {
	e := a.Score
	factor = 1
	for e.Kind == loop.Arithmetic && (e.Op == ir.Mul || e.Op == ir.Div) {
		rest, by := e.Args[0], e.Args[1]
		if e.Op == ir.Mul && rest.Kind == loop.Literal {
			rest, by = by, rest
		}
		if by.Kind != loop.Literal {
			break
		}
		if e.Op == ir.Mul {
			factor *= ir.FloatOf(by.Type, by.Bits)
		} else {
			factor /= ir.FloatOf(by.Type, by.Bits)
		}
		e = rest
	}
	if e.Key() == a.Dot.Key() && canDefer(factor) {
		return factor, true
	}
	return 1, false
}

// canDefer reports whether scaling by a factor later, and not at once, leaves alone what overflows.
func canDefer(factor float64) bool { return factor > 0x1p-20 && factor < 0x1p20 }

// deferredScale returns the factor that the templates leave out of the scores, and fold into the exponential.
func (a *attention) deferredScale() float64 {
	if a.ranges != nil && a.Blocks.Infinite && canDefer(a.Blocks.Scale) {
		return a.Blocks.Scale
	}
	factor, _ := a.plainScale()
	return factor
}

// log2Scale returns what turns a difference of scores into a power of two.
func (a *attention) log2Scale() float64 { return a.deferredScale() * math.Log2E }
