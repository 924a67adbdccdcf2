package lower

import (
	"math"
	"math/bits"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/loop"
	"github.com/weft/weft/internal/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// TopK is op.TopK with a K that may be symbolic.
type TopK struct {
	Axis     int
	K        sym.Expr
	Smallest bool
}

// maxSorted bounds the length of a sorted axis, so that twice a position fits in an int32.
const maxSorted = 1 << 30

func init() {
	define(func(c *Context, o op.TopK) []*loop.Tensor { return topK(c, TopK{o.Axis, sym.Const(o.K), o.Smallest}) })
	defineGradient(func(c *Context, o op.TopK, y, g []*loop.Tensor) []*loop.Tensor {
		return c.Apply(op.ScatterElements{Axis: o.Axis}, []*loop.Tensor{zeros(g[0].Type, c.Inputs[0].Shape), y[1], g[0]})
	})
	define(topK)
}

func topK(c *Context, o TopK) []*loop.Tensor {
	x := c.Input(0, "Input")
	axis := c.Axis("Axis", o.Axis, x.Rank())
	c.AtMost(sym.Expr{}, o.K, "K is %v; it must not be negative", o.K)
	c.AtMost(o.K, x.Shape[axis], "K is %v; it must be at most %v, the size on Axis %d", o.K, x.Shape[axis], axis)
	c.AtMost(x.Shape[axis], sym.Const(maxSorted), "the size on Axis %d is %v; it must be at most 2^30", axis, x.Shape[axis])
	order := sortedOrder(x, axis, o.K, o.Smallest)
	values := loop.Map(x.Type, order.Shape, func(i []sym.Expr) *loop.Expr {
		return x.At(loop.Replace(i, axis, loop.AsIndex(order.At(i...), x.Shape[axis]))...)
	})
	return []*loop.Tensor{values, converted(order, c.indexType(1))}
}

// sortKey returns an integer that rises with x. Both zeros have one key, and NaN has the highest.
func sortKey(x *loop.Expr) *loop.Expr {
	if !x.Type.IsFloat() {
		return ordered(x)
	}
	t := tensor.Int32
	if x.Type == tensor.Float64 {
		t = tensor.Int64
	}
	magnitude := x.Abs().Bitcast(t)
	return loop.Select(x.Ne(x), loop.Highest(t), loop.Select(x.Lt(x.Like(0)), magnitude.Neg(), magnitude))
}

// sortedOrder returns the int32 positions of the k smallest or largest elements along an axis, in
// that order; equal ones keep theirs. It is a merge sort that keeps only k of each run, with a
// kernel for each doubling in which every element finds its own source.
func sortedOrder(x *loop.Tensor, axis int, k sym.Expr, smallest bool) *loop.Tensor {
	if k.Is(0) || x.Count().Is(0) {
		return zeros(tensor.Int32, loop.Replace(x.Shape, axis, k))
	}
	x, layout := rounded(x), loop.RowMajor(x.Rank())
	keys := loop.Map(sortKey(loop.Int(x.Type, 0)).Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		if smallest {
			return sortKey(x.At(i...))
		}
		return sortKey(x.At(i...)).Not()
	})
	if k.Is(1) {
		return extreme(ir.Min, keys, []int{axis}, op.Increasing)
	}
	keys = loop.Stored(keys, layout)
	order := loop.Map(tensor.Int32, x.Shape, func(i []sym.Expr) *loop.Expr { return loop.Number(tensor.Int32, i[axis]) })
	length, known := x.Shape[axis].Int()
	if !known {
		return piece(sortAnyLength(keys, order, axis), axis, sym.Expr{}, k)
	}
	_, most := k.Range()
	for width := 1; width < length; width = min(2*width, most) {
		kept := min(2*width, most)
		length = length/(2*width)*kept + min(length%(2*width), kept)
		runs := runs{keys, order, axis, loop.Int(tensor.Int32, int64(width))}
		order = loop.Stored(loop.Map(tensor.Int32, loop.Replace(x.Shape, axis, sym.Const(length)), func(i []sym.Expr) *loop.Expr {
			return runs.merged(i, loop.Number(tensor.Int32, i[axis].DivInt(kept).MulInt(2*width)), loop.Number(tensor.Int32, i[axis].ModInt(kept)))
		}), layout)
	}
	return piece(order, axis, sym.Expr{}, k)
}

// sortAnyLength merges whole runs, as many times as a symbolic length needs.
func sortAnyLength(keys, order *loop.Tensor, axis int) *loop.Tensor {
	var doublings sym.Expr
	for width := 1; width < maxSorted; width *= 2 {
		doublings = doublings.Add(sym.Clamp(keys.Shape[axis].AddInt(-width), sym.Expr{}, sym.Const(1)))
	}
	last, _ := loop.Repeat(doublings, []*loop.Tensor{order}, func(step sym.Expr, state []*loop.Tensor) (next, _ []*loop.Tensor) {
		runs := runs{keys, state[0], axis, loop.Apply(ir.Shl, loop.Int(tensor.Int32, 1), loop.Number(tensor.Int32, step))}
		return []*loop.Tensor{loop.Map(tensor.Int32, keys.Shape, func(i []sym.Expr) *loop.Expr {
			position := loop.Number(tensor.Int32, i[axis])
			within := position.And(runs.width.Times(2).Plus(-1))
			return runs.merged(i, position.Sub(within), within)
		})}, nil
	})
	return last[0]
}

// runs are stretches of order along an axis, each width long but for the last, and each sorted by keys.
type runs struct {
	keys, order *loop.Tensor
	axis        int
	width       *loop.Expr
}

// merged returns entry n of the merge of the two runs that begin at start, on the line through index.
func (r runs) merged(index []sym.Expr, start, n *loop.Expr) *loop.Expr {
	length := r.order.Shape[r.axis]
	entry := func(position *loop.Expr) *loop.Expr {
		return r.order.At(loop.Replace(index, r.axis, loop.ClampedIndex(position, length))...)
	}
	key := func(entry *loop.Expr) *loop.Expr {
		return r.keys.At(loop.Replace(index, r.axis, loop.AsIndex(entry, r.keys.Shape[r.axis]))...)
	}
	end := loop.Number(tensor.Int32, length)
	middle := start.Add(r.width).Min(end)
	end = middle.Add(r.width).Min(end)

	// The n entries before this one are those of the first run below left, and of the second below sum-left.
	sum := start.Add(middle).Add(n)
	left, limit := sum.Sub(end).Max(start), start.Add(n).Min(middle)
	widest := uint64(math.MaxInt32 / 2)
	if r.width.Kind == loop.Literal {
		widest = r.width.Bits
	}
	for stride := 1 << bits.Len64(widest) >> 1; stride > 0; stride /= 2 {
		next := left.Plus(float64(stride))
		fits := loop.If(next.Le(limit), key(entry(next.Plus(-1))).Le(key(entry(sum.Sub(next)))), loop.Truth(false))
		left = loop.Select(fits, next, left)
	}
	right := sum.Sub(left)
	first, second := entry(left), entry(right)
	return loop.Select(left.Lt(middle).And(right.Ge(end).Or(key(first).Le(key(second)))), first, second)
}
