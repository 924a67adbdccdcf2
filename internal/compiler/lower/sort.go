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
	c.AtMost(x.Shape[axis], sym.Const(loop.MaxSorted),
		"the size on Axis %d is %v; it must be at most 2^30", axis, x.Shape[axis])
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
// that order; equal ones keep theirs.
func sortedOrder(x *loop.Tensor, axis int, k sym.Expr, smallest bool) *loop.Tensor {
	if k.Is(0) || x.Count().Is(0) {
		return zeros(tensor.Int32, loop.Replace(x.Shape, axis, k))
	}
	x = rounded(x)
	keys := loop.Inline(sortKey(loop.Int(x.Type, 0)).Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		if smallest {
			return sortKey(x.At(i...))
		}
		return sortKey(x.At(i...)).Not()
	})
	if k.Is(1) {
		return extreme(ir.Min, keys, []int{axis}, op.Increasing)
	}
	if block := selectionBlock(x.Shape[axis], k); block > 0 {
		return selectByBlocks(keys, axis, k, block)
	}
	return loop.SortedOrder(x.Shape, axis, k, elements(keys))
}

const (
	// A line is worth selecting from if it has more than shortLine elements, and leastSurplus times as many as are wanted.
	shortLine    = 128
	leastSurplus = 16
	// usualBlock serves sizes that are symbolic.
	usualBlock = 32
)

// selectionBlock returns the length of the blocks with which selectByBlocks sorts the fewest
// elements, about the square root of length/k, or 0 if the line is better sorted whole.
func selectionBlock(length, k sym.Expr) int {
	n, isLengthFixed := length.Int()
	wanted, isKFixed := k.Int()
	switch {
	case sym.AtMost(length, k.MulInt(leastSurplus)) || sym.AtMost(length, sym.Const(shortLine)):
		return 0
	case isLengthFixed && isKFixed:
		return 1 << (bits.Len(uint(n/wanted)) / 2)
	}
	return usualBlock
}

// selectByBlocks returns the positions of the k smallest keys along an axis. They all lie in
// the k blocks whose minima are smallest, so one pass over the keys leaves little to sort.
func selectByBlocks(keys *loop.Tensor, axis int, k sym.Expr, block int) *loop.Tensor {
	highest := loop.Highest(keys.Type)
	blocks := keys.Shape[axis].CeilDivInt(block)
	minima := loop.Map(keys.Type, loop.Replace(keys.Shape, axis, blocks), func(i []sym.Expr) *loop.Expr {
		return loop.Reduce(ir.Min, sym.Consts(block), func(within []sym.Expr) *loop.Expr {
			return keys.AtOr(highest, loop.Replace(i, axis, i[axis].MulInt(block).Add(within[0]))...)
		})
	})
	minima = loop.Stored(minima, loop.RowMajor(keys.Rank()))
	count := sym.Min(k, blocks)
	best := loop.SortedOrder(minima.Shape, axis, count, elements(minima))

	// The chosen blocks go back into the order of the line, so that the earliest of equal keys wins.
	inLine := loop.SortedOrder(best.Shape, axis, count, elements(best))
	source := func(i []sym.Expr, candidate sym.Expr) sym.Expr {
		choice := loop.AsIndex(inLine.At(loop.Replace(i, axis, candidate.DivInt(block))...), count)
		chosen := loop.AsIndex(best.At(loop.Replace(i, axis, choice)...), blocks)
		return chosen.MulInt(block).Add(candidate.ModInt(block))
	}
	candidates := count.MulInt(block)
	order := loop.SortedOrder(loop.Replace(keys.Shape, axis, candidates), axis, k, func(i []sym.Expr) *loop.Expr {
		return keys.AtOr(highest, loop.Replace(i, axis, source(i, i[axis]))...)
	})
	return loop.Map(tensor.Int32, order.Shape, func(i []sym.Expr) *loop.Expr {
		return loop.Number(tensor.Int32, source(i, loop.AsIndex(order.At(i...), candidates)))
	})
}
