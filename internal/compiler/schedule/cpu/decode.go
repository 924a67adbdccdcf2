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

// decodeKernel is attention for one query at a time, with vectors along the head. Its loops run over
// the keys that the query sees, so a cache costs by its length and not by its capacity.
type decodeKernel struct {
	*builder
	*loop.Attention
	query          *emit.Scope // binds Batch and Query
	head           []*ir.Value // the vectors of the query
	scores, output array
}

// decodeBlockKeys is the keys of one step of the online softmax: a few vectors of scores.
const decodeBlockKeys = 64

// seesFewOfItsKeys reports whether the sizes alone do not tell how many keys matter:
// in a cache of fixed capacity or in pages, or under a sliding window.
func seesFewOfItsKeys(a *loop.Attention) bool {
	_, fixedCapacity := a.Key.Size.Int()
	return (fixedCapacity || isPaged(a)) && loop.IsComputed(a.Keys) || !a.FirstKey.Is(0)
}

// isPaged reports whether data says where each key lies.
func isPaged(a *loop.Attention) bool {
	return a.K.Kind == loop.Element && loop.IsComputed(a.K.Index[0])
}

func (b *builder) decodeAttention() *emit.Launch {
	a := decodeKernel{builder: b, Attention: b.nest.Attention}
	depth, _ := a.Depth.Size.Int()
	features, _ := a.Feature.Size.Int()
	a.scores = b.newScratch(tensor.Float32, decodeBlockKeys)
	a.output = b.newScratch(tensor.Float32, roundUp(features, b.lanes))
	rows := append(slices.Clone(a.Batch), a.Query)
	cycles := a.Key.Size.MulInt(ceilDiv(depth+features, b.lanes))
	return b.parallelFor(sym.Sizes(rows), cycles, func(item []sym.Expr) {
		a.query = b.Scope().WithAll(rows, item)
		a.head = nil
		for d := 0; d < depth; d += b.lanes {
			a.head = append(a.head, a.vector(a.Q, a.query, a.Depth, d))
		}
		for f := 0; f < features; f += b.lanes {
			a.output.store(b.Lane(b.lanes).AddInt(f), b.Bits(ir.F32, 0))
		}
		sum := a.eachKeyBlock()
		hasKeys := b.NonNegative(a.Key.Size.AddInt(-1))
		reciprocal := b.Select(hasKeys, b.Op(ir.Div, b.Float(ir.F32, 1), sum), b.Bits(ir.F32, 0))
		b.newVectorLoop(a.Feature.Size, b.lanes).each(a.query, func(s *emit.Scope, f sym.Expr) {
			s.With(a.Feature, f).Given(a.Result, b.Mul(a.output.load(f), reciprocal)).Store(b.nest.Stores...)
		})
	})
}

// eachKeyBlock is the online softmax. It returns the sum of the weights.
func (a *decodeKernel) eachKeyBlock() *ir.Value {
	firstKey := a.computed(a.query.Resolve(a.FirstKey), a.Key.Size.AddInt(1))
	end := a.computed(a.query.Resolve(a.Keys), a.Key.Size.AddInt(1))
	blocks := end.Sub(firstKey).CeilDivInt(decodeBlockKeys)
	// A finite maximum keeps a block of masked keys from making the later ones NaN.
	start := []*ir.Value{a.Float(ir.F32, -math.MaxFloat32), a.Bits(ir.F32, 0)}
	step := func(block sym.Expr, carried []*ir.Value) []*ir.Value {
		oldMax, oldSum := carried[0], carried[1]
		first := firstKey.Add(block.MulInt(decodeBlockKeys))
		count := a.computed(sym.Min(end.Sub(first), sym.Const(decodeBlockKeys)), sym.Const(decodeBlockKeys+1))
		all := a.Lane(decodeBlockKeys)
		a.scores.store(all, a.Float(ir.F32, math.Inf(-1)))
		a.Loop(count, func(i sym.Expr) { a.scores.store(i, a.score(first.Add(i))) })

		scores := a.scores.load(all)
		newMax := a.Op(ir.Max, oldMax, a.ReduceLanes(ir.Max, scores))
		weights := maths.Call(a.Builder, maths.SoftmaxExp, a.Sub(scores, newMax))
		a.scores.store(all, weights)
		rescale := maths.Call(a.Builder, maths.SoftmaxExp, a.Sub(oldMax, newMax))
		a.accumulateValues(first, count, rescale)
		return []*ir.Value{newMax, a.Op(ir.FMA, oldSum, rescale, a.ReduceLanes(ir.Add, weights))}
	}
	return a.Carry(sym.Expr{}, blocks, a.Key.Size.CeilDivInt(decodeBlockKeys), start, step)[1]
}

// vector returns e at a vector along a head, from first, with zeros past the head's end.
func (a *decodeKernel) vector(e *loop.Expr, s *emit.Scope, along *sym.Var, first int) *ir.Value {
	index := a.Lane(a.lanes).AddInt(first)
	inside := a.NonNegative(along.Size.Sub(index).AddInt(-1))
	value := a.Splat(s.With(along, index).Tail(inside).Value(e), a.lanes)
	return a.Select(inside, value, a.Bits(value.Type, 0))
}

func (a *decodeKernel) score(key sym.Expr) *ir.Value {
	s := a.query.With(a.Key, a.computed(key, a.Key.Size))
	sum := a.Bits(ir.F32.WithLanes(a.lanes), 0)
	for i, query := range a.head {
		sum = a.MultiplyAdd(query, a.vector(a.K, s, a.Depth, i*a.lanes), sum)
	}
	return s.Given(a.Dot, a.ReduceLanes(ir.Add, sum)).Value(a.Score)
}

// accumulateValues rescales the output so far, and adds the weighted values of count keys.
func (a *decodeKernel) accumulateValues(first, count sym.Expr, rescale *ir.Value) {
	features, _ := a.Feature.Size.Int()
	span := a.lanes * a.Caps.VectorRegisters / 2 // of the features whose sums stay in registers
	for left := 0; left < features; left += span {
		at := func(j int) sym.Expr { return a.Lane(a.lanes).AddInt(left + j*a.lanes) }
		sums := make([]*ir.Value, ceilDiv(min(span, features-left), a.lanes))
		for j := range sums {
			sums[j] = a.Mul(a.output.load(at(j)), rescale)
		}
		sums = a.Repeat(count, sums, func(i sym.Expr, sums []*ir.Value) []*ir.Value {
			s := a.query.With(a.Key, a.computed(first.Add(i), a.Key.Size))
			weight := a.scores.load(i)
			for j, sum := range sums {
				sums[j] = a.MultiplyAdd(weight, a.vector(a.V, s, a.Feature, left+j*a.lanes), sum)
			}
			return sums
		})
		for j, sum := range sums {
			a.output.store(at(j), sum)
		}
	}
}
