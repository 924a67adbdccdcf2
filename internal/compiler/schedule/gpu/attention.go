package gpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// attention is an attention nest as the templates see it. They are all FlashAttention
// (Dao et al., 2022): a group takes a block of queries past the keys, a block at a
// time, with an online softmax, and the scores never reach device memory.
type attention struct {
	job
	*loop.Attention
	nest            *loop.Nest
	q, k, v         operand
	depth, features int      // the sizes of a head of Q and K, and of V
	split           *sym.Var // counts the shares of the keys in flash-decoding, or is nil
}

// attentionTemplate returns what builds a on this device, or nil.
func attentionTemplate(caps ir.Capabilities, a *loop.Attention) func(*attention) *emit.Launch {
	const maxHead = 128
	sizes, fixed := sym.Ints([]sym.Expr{a.Depth.Size, a.Feature.Size})
	if !fixed || !isHalf(a.Operand) || slices.Min(sizes) < 2 || slices.Max(sizes) > maxHead {
		return nil
	}
	switch {
	case caps.GroupMatrix:
		return (*attention).withWarpgroups
	case caps.WarpMatrix && caps.AsyncCopy:
		return (*attention).withWarps
	case hasCooperativeAttention(caps, a.Operand, sizes[0], sizes[1]):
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
	if splits := a.keySplits(); splits > 1 {
		return a.flashDecoding(splits, build)
	}
	return []*emit.Launch{build(a)}
}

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
type queryBlock struct {
	*attention
	builder    *kernelBuilder
	scope      *emit.Scope // binds the batch
	firstQuery sym.Expr
	keys       int      // in a step
	skipped    sym.Expr // steps before its first
	steps      sym.Expr // at least 1
	seenByAll  sym.Expr // how many keys every one of its queries sees
}

// queryBlock returns the block with the given number. Later queries, which may see more keys, go first.
func (a *attention) queryBlock(k *kernelBuilder, number sym.Expr, queries, keys int) *queryBlock {
	count := a.Query.Size.CeilDivInt(queries)
	b := &queryBlock{attention: a, builder: k, keys: keys}
	b.scope = k.Scope().WithFlat(a.batchAndSplit(), number.Div(count))
	fromEnd := count.AddInt(-1).Sub(number.Mod(count))
	b.firstQuery = k.Wrap(k.Index(fromEnd), count).MulInt(queries)
	b.steps = b.seenBy(b.firstQuery.AddInt(queries - 1)).CeilDivInt(keys)
	b.seenByAll = b.seenBy(b.firstQuery)
	if a.split != nil {
		share := b.steps.CeilDiv(a.split.Size)
		skipped := b.scope.Resolve(a.split.Expr()).Mul(share)
		b.skipped = k.Wrap(k.Index(skipped), a.Key.Size.AddInt(1).Add(a.split.Size))
		b.steps = sym.Min(share, b.steps.Sub(b.skipped))
	}
	b.steps = sym.Max(b.steps, sym.Const(1))
	return b
}

// firstKey returns where a step starts.
func (b *queryBlock) firstKey(step sym.Expr) sym.Expr { return b.skipped.Add(step).MulInt(b.keys) }

// clamped returns query, or the last one if the block runs past the end.
func (b *queryBlock) clamped(query sym.Expr) sym.Expr { return sym.Min(query, b.Query.Size.AddInt(-1)) }

// seenBy returns how many keys a query sees.
func (b *queryBlock) seenBy(query sym.Expr) sym.Expr {
	return b.scope.With(b.Query, b.clamped(query)).Resolve(b.Keys)
}

// modify applies the score's expression to the products of a query with a vector of keys.
func (b *queryBlock) modify(dots func() *ir.Value, query, key sym.Expr, lanes int) *ir.Value {
	scope := b.builder.bind(b.scope, []*sym.Var{b.Key}, key, lanes).With(b.Query, b.clamped(query))
	return scope.Given(b.Dot, dots()).Value(b.Score)
}

// maskUnlessAllSeen returns scores, with minus infinity where isSeen is false.
// Only the steps on the edge of the mask pay for that.
func (b *queryBlock) maskUnlessAllSeen(step sym.Expr, scores []*ir.Value, isSeen func(i int) *ir.Value) []*ir.Value {
	k := b.builder
	allSeen := k.NonNegative(b.seenByAll.Sub(b.firstKey(step.AddInt(1))))
	return k.IfElse(allSeen, func() []*ir.Value { return scores }, func() []*ir.Value {
		k.Pin()
		masked := make([]*ir.Value, len(scores))
		for i, score := range scores {
			masked[i] = k.Select(isSeen(i), score, k.minusInfinity())
		}
		return masked
	})
}

func (k *kernelBuilder) minusInfinity() *ir.Value { return k.Float(ir.F32, math.Inf(-1)) }

// plainScale returns the positive number that the score is the product times, if that is all it is.
// The templates then leave the products as they are, and fold the factor into the exponential.
func (a *attention) plainScale() (factor float64, plain bool) {
	const minFactor, maxFactor = 0x1p-20, 0x1p20 // Beyond these, scaling later could change what overflows.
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
	if e.Key() == a.Dot.Key() && factor > minFactor && factor < maxFactor {
		return factor, true
	}
	return 1, false
}

// log2Scale returns what turns a difference of scores into a power of two.
func (a *attention) log2Scale() float64 {
	factor, _ := a.plainScale()
	return factor * math.Log2E
}
