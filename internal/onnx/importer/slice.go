package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

func init() {
	defineOne("Slice", slice)
	define("Split", split)
	defineOne("Pad", pad)
	defineOne("CenterCropPad", centerCropPad)
	defineOne("Trilu", triangle)
	defineOne("ReverseSequence", func(c *call) *value {
		x := c.ranked(0, 2)
		batch := c.axis(c.int("batch_axis", 1), 2)
		time := c.axis(c.int("time_axis", 0), 2)
		lengths := c.fill(loop.Replace(x.Shape, time, sym.Const(1)), c.along(c.in(1), batch, x.rank()))
		return c.apply(op.ReverseSubsequences{Axis: time}, x, lengths)
	})
}

func wholeOf(x *value) lower.Window {
	return lower.Window{Starts: make([]sym.Expr, x.rank()), Shape: slices.Clone(x.Shape), Steps: slices.Repeat([]int{1}, x.rank())}
}

// narrow returns count elements from start along an axis.
func (c *call) narrow(x *value, axis int, start, count sym.Expr) *value {
	w := wholeOf(x)
	w.Starts[axis], w.Shape[axis] = start, count
	return c.apply(w, x)
}

// pick returns the slice at an index of an axis, without that axis.
func (c *call) pick(x *value, axis int, index sym.Expr) *value {
	return c.squeeze(c.narrow(x, axis, index, sym.Const(1)), axis)
}

// pieces cuts x along an axis.
func (c *call) pieces(x *value, axis int, sizes ...sym.Expr) (pieces []*value) {
	start := sym.Expr{}
	for _, size := range sizes {
		pieces = append(pieces, c.narrow(x, axis, start, size))
		start = start.Add(size)
	}
	c.agree(start, x.Shape[axis], "the pieces' sizes %v must add up to %v", sizes, x.Shape[axis])
	return pieces
}

// fromEnd adds size to an index that is negative.
func (c *call) fromEnd(index, size sym.Expr) sym.Expr {
	if isPositive, decided := c.compare(sym.Expr{}, index); !decided {
		return index.Add(size.Mul(sym.Clamp(index.MulInt(-1), sym.Expr{}, sym.Const(1))))
	} else if !isPositive {
		return index.Add(size)
	}
	return index
}

// clamp returns a slice's bound within [least, most].
func (c *call) clamp(index, size, least, most sym.Expr) sym.Expr {
	if n, _ := index.Int(); isHuge(index) && n > 0 {
		return most
	} else if isHuge(index) {
		return c.min(least, most)
	}
	return c.min(c.max(c.fromEnd(index, size), least), most)
}

func slice(c *call) *value {
	x := c.in(0)
	starts := c.listedSizes("starts", 1)
	ends := c.listedSizes("ends", 2)
	axes, steps := c.listed("axes", 3), c.listed("steps", 4)
	if len(axes) == 0 {
		axes = loop.RowMajor(len(starts))
	}
	if len(steps) == 0 {
		steps = slices.Repeat([]int{1}, len(starts))
	}
	c.check(len(ends) == len(starts) && len(axes) == len(starts) && len(steps) == len(starts), "starts, ends, axes and steps differ in length")
	w := wholeOf(x)
	for i, axis := range c.axes(axes, x.rank())[:len(axes)] {
		size := x.Shape[axis]
		step := min(max(steps[i], -sym.MaxSize), sym.MaxSize)
		c.check(step != 0, "a step is 0")
		least, most := sym.Expr{}, size
		if step < 0 {
			least, most = sym.Const(-1), size.AddInt(-1)
		}
		w.Starts[axis] = c.clamp(starts[i], size, sym.Expr{}, most)
		w.Steps[axis] = step
		w.Shape[axis] = c.stepsBetween(w.Starts[axis], c.clamp(ends[i], size, least, most), step)
	}
	// Clamping keeps the window inside, which lower.Window could not always prove.
	return c.view(x, w.Shape, w.Source)
}

func split(c *call) []*value {
	x := c.in(0)
	sizes := c.listedSizes("split", 1)
	count := len(c.node.Outputs)
	axis := c.axis(c.int("axis", 0), x.rank())
	if len(sizes) == 0 {
		each := x.Shape[axis].CeilDivInt(count)
		left := x.Shape[axis]
		for range count {
			size := c.min(each, left)
			sizes, left = append(sizes, size), left.Sub(size)
		}
	}
	return c.pieces(x, axis, sizes...)
}

func pad(c *call) *value {
	x, pads := c.in(0), c.listedSizes("pads", 1)
	axes := c.axes(c.listed("axes", 3), x.rank())
	c.check(len(pads) == 2*len(axes), "pads is %v; it must have %d numbers", pads, 2*len(axes))
	before := make([]sym.Expr, x.rank())
	after := make([]sym.Expr, x.rank())
	for i, axis := range axes {
		before[axis], after[axis] = pads[i], pads[len(axes)+i]
	}
	modes := map[string]op.PaddingMode{"reflect": op.PadReflection, "edge": op.PadEdge, "wrap": op.PadWrap}
	mode := modes[c.choice("mode", "constant", "reflect", "edge", "wrap")]
	filler := c.optional(2)
	if filler == nil || filler.count().Is(0) {
		filler = scalar(x.Elem, c.float("value", 0))
	}
	return c.apply(lower.Pad{Mode: mode, Start: before, End: after}, x, filler)
}

func centerCropPad(c *call) *value {
	x, shape := c.in(0), c.sizesOf(c.in(1))
	axes := c.axes(c.ints("axes"), x.rank())
	c.check(len(shape) == len(axes), "shape is %v; it must have %d numbers", shape, len(axes))
	before := make([]sym.Expr, x.rank())
	after := make([]sym.Expr, x.rank())
	for i, axis := range axes {
		extra := shape[i].Sub(x.Shape[axis])
		before[axis] = c.max(extra, sym.Expr{}).DivInt(2).Sub(c.max(extra.MulInt(-1), sym.Expr{}).DivInt(2))
		after[axis] = extra.Sub(before[axis])
	}
	return c.apply(lower.Pad{Start: before, End: after}, x)
}

func triangle(c *call) *value {
	x, k := c.ranked(0, 2), scalar(sizeType, 0)
	if c.optional(1) != nil {
		k = c.reshape(c.cast(c.in(1), sizeType))
	}
	isUpper := c.int("upper", 1) != 0
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Map(in[0].Type, in[0].Shape, func(i []sym.Expr) *loop.Expr {
			low := loop.Number(sizeType, i[len(i)-1].Sub(i[len(i)-2]))
			high := in[1].At()
			if isUpper {
				low, high = high, low
			}
			return loop.Select(low.Le(high), in[0].At(i...), loop.Int(in[0].Type, 0))
		})
	}, x, k)
}
