package lower

import (
	"math/bits"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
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
	x = rounded(x)
	keys := loop.Map(sortKey(loop.Int(x.Type, 0)).Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		if smallest {
			return sortKey(x.At(i...))
		}
		return sortKey(x.At(i...)).Not()
	})
	if k.Is(1) {
		return extreme(ir.Min, keys, []int{axis}, op.Increasing)
	}
	length := x.Shape[axis]
	positions := loop.Map(tensor.Int32, x.Shape, func(i []sym.Expr) *loop.Expr { return loop.Number(tensor.Int32, i[axis]) })
	r := runs{keys: loop.Stored(keys, loop.RowMajor(x.Rank())), order: positions, axis: axis}
	_, most := k.Range()
	longest, known := length.Int()
	if !known {
		// A few doublings past k leave little for the general merge, which is slower.
		if most = 1 << bits.Len(uint(most-1)); most <= 1<<12 {
			longest = 32 * most
		}
	}
	width := 1
	for span := 2; span < 2*longest; span *= 2 {
		kept := min(span, most)
		remaining := length.DivInt(span).MulInt(kept).Add(sym.Min(length.ModInt(span), sym.Const(kept)))
		r.order = r.merge(remaining, loop.Int(tensor.Int32, int64(width)), func(i sym.Expr) (start, n *loop.Expr) {
			return loop.Number(tensor.Int32, i.DivInt(kept).MulInt(2*width)), loop.Number(tensor.Int32, i.ModInt(kept))
		})
		width = kept
	}
	if !known {
		r.order = r.mergeAll(width)
	}
	return piece(r.order, axis, sym.Expr{}, k)
}

// runs are stretches of positions along an axis, of one width but for the last, each sorted by keys.
type runs struct {
	keys, order *loop.Tensor
	axis        int
}

// mergeAll merges whole runs, whose width is a power of two, as many times as a symbolic length needs.
func (r runs) mergeAll(width int) *loop.Tensor {
	length := r.order.Shape[r.axis]
	var doublings sym.Expr
	for span := width; span < maxSorted; span *= 2 {
		doublings = doublings.Add(sym.Clamp(length.AddInt(-span), sym.Expr{}, sym.Const(1)))
	}
	last, _ := loop.Repeat(doublings, []*loop.Tensor{r.order}, func(step sym.Expr, state []*loop.Tensor) (next, _ []*loop.Tensor) {
		width := loop.Apply(ir.Shl, loop.Int(tensor.Int32, int64(width)), loop.Number(tensor.Int32, step))
		return []*loop.Tensor{runs{r.keys, state[0], r.axis}.merge(length, width, func(i sym.Expr) (start, n *loop.Expr) {
			position := loop.Number(tensor.Int32, i)
			n = position.And(width.Times(2).Plus(-1))
			return position.Sub(n), n
		})}, nil
	})
	return last[0]
}

// merge merges pairs of runs. place says, for each of length results, where its pair starts and which entry of the merge it is.
func (r runs) merge(length sym.Expr, width *loop.Expr, place func(i sym.Expr) (start, n *loop.Expr)) *loop.Tensor {
	layout, have := loop.RowMajor(r.keys.Rank()), r.order.Shape[r.axis]
	// The search reads keys that lie side by side, not through the order.
	keys := loop.Stored(loop.Map(r.keys.Type, r.order.Shape, func(i []sym.Expr) *loop.Expr {
		return r.keys.At(loop.Replace(i, r.axis, loop.AsIndex(r.order.At(i...), r.keys.Shape[r.axis]))...)
	}), layout)
	return loop.Stored(loop.Map(tensor.Int32, loop.Replace(r.order.Shape, r.axis, length), func(i []sym.Expr) *loop.Expr {
		at := func(x *loop.Tensor, position *loop.Expr) *loop.Expr {
			return x.At(loop.Replace(i, r.axis, loop.ClampedIndex(position, have))...)
		}
		start, n := place(i[r.axis])
		return at(r.order, mergedFrom(start, width, loop.Number(tensor.Int32, have), n, func(first, second *loop.Expr) *loop.Expr {
			return at(keys, first).Le(at(keys, second))
		}))
	}), layout)
}

// mergedFrom returns where entry n of the merge of the two runs at start comes from, by bisection.
func mergedFrom(start, width, end, n *loop.Expr, precedes func(first, second *loop.Expr) *loop.Expr) *loop.Expr {
	middle := start.Add(width).Min(end)
	end = middle.Add(width).Min(end)

	// The n entries before this one are those of the first run below left, and of the second below sum-left.
	sum := start.Add(middle).Add(n)
	left, limit := sum.Sub(end).Max(start), start.Add(n).Min(middle)
	widest := uint64(maxSorted / 2)
	if width.Kind == loop.Literal {
		widest = width.Bits
	}
	for stride := 1 << bits.Len64(widest) >> 1; stride > 0; stride /= 2 {
		next := left.Plus(float64(stride))
		fits := loop.If(width.Ge(n.Like(float64(stride))), precedes(next.Plus(-1), sum.Sub(next)), loop.Truth(false))
		left = loop.Select(next.Le(limit).And(fits), next, left)
	}
	right := sum.Sub(left)
	return loop.Select(left.Lt(middle).And(right.Ge(end).Or(precedes(left, right))), left, right)
}
