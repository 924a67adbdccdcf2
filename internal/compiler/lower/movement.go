package lower

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Pad is op.Padding with amounts that may be symbolic, and crop where they are negative.
// An optional second input, of one element, is the padding value.
type Pad struct {
	Mode       op.PaddingMode
	Start, End []sym.Expr
}

// Tile is op.Tile with repeats that may be symbolic.
type Tile struct{ Repeats []sym.Expr }

func init() {
	defineOne(func(c *Context, o op.Slice) *loop.Tensor {
		x := c.Input(0, "Input")
		return window(c, c.sliceWindow(o, x.Shape, "the output", c.Declared(0).Shape))
	})
	define(split)
	defineOne(join)
	defineOne(func(c *Context, o op.Tile) *loop.Tensor { return tile(c, Tile{sym.Consts(o.Repeats...)}) })
	defineOne(tile)
	defineOne(func(c *Context, o op.Padding) *loop.Tensor {
		x := c.Input(0, "Input")
		start := perAxis(c, "StartPadding", o.StartPadding, x.Rank(), 0)
		end := perAxis(c, "EndPadding", o.EndPadding, x.Rank(), 0)
		return c.pad(x, Pad{o.PaddingMode, sym.Consts(start...), sym.Consts(end...)}, scalar(x.Type, o.PaddingValue))
	})
	defineOne(func(c *Context, o Pad) *loop.Tensor {
		x := c.Input(0, "Input")
		if c.Optional(1) == nil {
			return c.pad(x, o, loop.Int(x.Type, 0))
		}
		c.checkLike("PaddingValue", c.Inputs[1], x)
		return c.pad(x, o, c.onlyElement(1, "PaddingValue"))
	})
	defineOne(depthToSpace)
	defineOne(spaceToDepth)
	defineOne(reverseSubsequences)
}

// sliceWindow returns what a slice reads of a whole tensor. taken, the shape of the tensor called
// name, may be nil for all that the window holds.
func (c *Context) sliceWindow(o op.Slice, whole []sym.Expr, name string, taken []sym.Expr) Window {
	rank := len(whole)
	offsets := perAxis(c, "InputWindowOffsets", o.InputWindowOffsets, rank, 0)
	sizes := perAxis(c, "InputWindowSizes", o.InputWindowSizes, rank, 0)
	w := Window{Starts: sym.Consts(offsets...), Shape: make([]sym.Expr, rank), Steps: perAxis(c, "InputWindowStrides", o.InputWindowStrides, rank, 1)}
	c.Check(!slices.Contains(w.Steps, 0), "InputWindowStrides is %v; no stride may be 0", w.Steps)
	c.Check(taken == nil || len(taken) == rank, "%s has sizes %v; it must have %d axes", name, taken, rank)
	c.checkSizes("InputWindowOffsets", w.Starts)
	c.checkSizes("InputWindowSizes", sym.Consts(sizes...))
	for axis, step := range w.Steps {
		size := sym.Const(sizes[axis])
		if len(o.InputWindowSizes) == 0 {
			size = sym.Max(whole[axis].AddInt(-offsets[axis]), sym.Expr{})
		}
		c.AtMost(size.AddInt(offsets[axis]), whole[axis],
			"InputWindowOffsets is %v and InputWindowSizes is %v; the window must lie within the sizes %v", offsets, o.InputWindowSizes, whole)
		w.Shape[axis] = size.CeilDivInt(max(step, -step))
		if taken != nil {
			c.AtMost(taken[axis], w.Shape[axis],
				"%s has sizes %v; the window holds only %v on axis %d", name, taken, w.Shape[axis], axis)
			w.Shape[axis] = taken[axis]
		}
		if step < 0 {
			w.Starts[axis] = w.Starts[axis].Add(size).AddInt(-1)
		}
	}
	return w
}

func split(c *Context, o op.Split) []*loop.Tensor {
	x := c.Input(0, "Input")
	axis := c.Axis("Axis", o.Axis, x.Rank())
	sizes := sym.Consts(o.Sizes...)
	if len(o.Sizes) == 0 {
		for output := range max(len(c.declared), 1) {
			shape := c.OutputShape(output, nil)
			c.Check(len(shape) == x.Rank(), "output %d has sizes %v; it must have %d axes", output, shape, x.Rank())
			sizes = append(sizes, shape[axis])
		}
	}
	c.checkSizes("Sizes", sizes)
	var pieces []*loop.Tensor
	var start sym.Expr
	for _, size := range sizes {
		pieces = append(pieces, piece(x, axis, start, size))
		start = start.Add(size)
	}
	c.Equal(start, x.Shape[axis],
		"the outputs have sizes %v on Axis %d; they must add up to the input's %v", sizes, axis, x.Shape[axis])
	return pieces
}

func join(c *Context, o op.Join) *loop.Tensor {
	first := c.Input(0, "Inputs")
	axis := c.Axis("Axis", o.Axis, first.Rank())
	var pieces []*loop.Tensor
	starts := []sym.Expr{{}}
	for slot := range c.Inputs {
		x := c.Input(slot, "Inputs")
		c.checkLike("one of Inputs", x, first)
		c.Check(x.Rank() == first.Rank(), "one of Inputs has sizes %v; it must have %d axes", x.Shape, first.Rank())
		c.SameShape("one of Inputs", x.Shape, loop.Replace(first.Shape, axis, x.Shape[axis]))
		if !x.Shape[axis].Is(0) {
			pieces, starts = append(pieces, x), append(starts, starts[len(pieces)].Add(x.Shape[axis]))
		}
	}
	if len(pieces) == 0 {
		return first
	}
	return loop.Map(first.Type, loop.Replace(first.Shape, axis, starts[len(pieces)]), func(i []sym.Expr) *loop.Expr {
		return joinedAt(pieces, starts, axis, i)
	})
}

// joinedAt finds the piece that holds an index by halving the list.
func joinedAt(pieces []*loop.Tensor, starts []sym.Expr, axis int, index []sym.Expr) *loop.Expr {
	half := len(pieces) / 2
	if half == 0 {
		return pieces[0].At(loop.Replace(index, axis, index[axis].Sub(starts[0]))...)
	}
	return loop.If(loop.Below(index[axis], starts[half]),
		joinedAt(pieces[:half], starts, axis, index), joinedAt(pieces[half:], starts[half:], axis, index))
}

func tile(c *Context, o Tile) *loop.Tensor {
	x := c.Input(0, "Input")
	c.Check(len(o.Repeats) == x.Rank(), "Repeats is %v; it must have %d numbers", o.Repeats, x.Rank())
	c.checkSizes("Repeats", o.Repeats)
	shape := make([]sym.Expr, x.Rank())
	for axis, size := range x.Shape {
		shape[axis] = size.Mul(o.Repeats[axis])
	}
	if x.Count().Is(0) {
		return zeros(x.Type, shape)
	}
	return loop.View(x, shape, func(i []sym.Expr) []sym.Expr {
		source := make([]sym.Expr, len(i))
		for axis, size := range x.Shape {
			source[axis] = i[axis].Mod(size)
		}
		return source
	})
}

func (c *Context) pad(x *loop.Tensor, o Pad, value *loop.Expr) *loop.Tensor {
	checkChoice(c, "PaddingMode", o.Mode, op.PadWrap)
	c.Check(len(o.Start) == x.Rank() && len(o.End) == x.Rank(),
		"the padding is %v and %v; each must have %d numbers", o.Start, o.End, x.Rank())
	var none sym.Expr
	shape := slices.Clone(x.Shape)
	start := slices.Clone(o.Start)
	for axis, size := range x.Shape {
		shape[axis] = size.Add(o.Start[axis]).Add(o.End[axis])
		c.AtMost(none, shape[axis], "the padding is %v and %v; it must not crop more than the input has", o.Start, o.End)
		if o.Mode == op.PadConstant {
			continue
		}
		// What is cropped is not there to be mirrored.
		cropped := sym.Min(o.Start[axis], none)
		x = piece(x, axis, none.Sub(cropped), size.Add(cropped).Add(sym.Min(o.End[axis], none)))
		start[axis] = sym.Max(o.Start[axis], none)
		if !x.Shape[axis].Equal(shape[axis]) {
			c.AtMost(sym.Const(1), x.Shape[axis], "axis %d has no element to pad with; it must not be empty", axis)
		}
	}
	return loop.Map(x.Type, shape, func(i []sym.Expr) *loop.Expr {
		source := slices.Clone(i)
		for axis, size := range x.Shape {
			source[axis] = i[axis].Sub(start[axis])
			if !size.Equal(shape[axis]) {
				source[axis] = foldedInside(o.Mode, source[axis], size)
			}
		}
		if o.Mode == op.PadConstant {
			return x.AtOr(value, source...)
		}
		return x.At(source...)
	})
}

// foldedInside returns the index within size that a padded one reads.
func foldedInside(mode op.PaddingMode, index, size sym.Expr) sym.Expr {
	switch mode {
	case op.PadEdge:
		return sym.Clamp(index, sym.Expr{}, size.AddInt(-1))
	case op.PadReflection:
		period := sym.Max(size.MulInt(2).AddInt(-2), sym.Const(1))
		return sym.Min(index.Mod(period), period.Sub(index.Mod(period)))
	case op.PadSymmetric:
		period := size.MulInt(2)
		return sym.Min(index.Mod(period), period.AddInt(-1).Sub(index.Mod(period)))
	case op.PadWrap:
		return index.Mod(size)
	}
	return index
}

// blockInput returns the input of an operator that moves blocks between depth and space.
func (c *Context) blockInput(blockSize int, order op.DepthSpaceOrder) *loop.Tensor {
	x := c.Input(0, "Input")
	checkChoice(c, "Order", order, op.ColumnRowDepth)
	c.Check(x.Rank() == 4, "Input has sizes %v; it must have 4 axes", x.Shape)
	c.Check(blockSize >= 1 && blockSize <= 1<<24, "BlockSize is %d; it must lie in [1, 2^24]", blockSize)
	return x
}

// blocks returns how many times n goes into a size of the input, which it must divide.
func (c *Context) blocks(x *loop.Tensor, axis, n, blockSize int) sym.Expr {
	count := x.Shape[axis].DivInt(n)
	c.Equal(count.MulInt(n), x.Shape[axis],
		"BlockSize is %d; size %v on axis %d must be a multiple of %d", blockSize, x.Shape[axis], axis, n)
	return count
}

func depthToSpace(c *Context, o op.DepthToSpace) *loop.Tensor {
	x, b := c.blockInput(o.BlockSize, o.Order), o.BlockSize
	channels := c.blocks(x, 1, b*b, b)
	return loop.View(x, []sym.Expr{x.Shape[0], channels, x.Shape[2].MulInt(b), x.Shape[3].MulInt(b)}, func(i []sym.Expr) []sym.Expr {
		cell := i[2].ModInt(b).MulInt(b).Add(i[3].ModInt(b))
		depth := cell.Mul(channels).Add(i[1])
		if o.Order == op.ColumnRowDepth {
			depth = i[1].MulInt(b * b).Add(cell)
		}
		return []sym.Expr{i[0], depth, i[2].DivInt(b), i[3].DivInt(b)}
	})
}

func spaceToDepth(c *Context, o op.SpaceToDepth) *loop.Tensor {
	x, b := c.blockInput(o.BlockSize, o.Order), o.BlockSize
	shape := []sym.Expr{x.Shape[0], x.Shape[1].MulInt(b * b), c.blocks(x, 2, b, b), c.blocks(x, 3, b, b)}
	if x.Count().Is(0) {
		return zeros(x.Type, shape)
	}
	return loop.View(x, shape, func(i []sym.Expr) []sym.Expr {
		cell, channel := i[1].Div(x.Shape[1]), i[1].Mod(x.Shape[1])
		if o.Order == op.ColumnRowDepth {
			cell, channel = i[1].ModInt(b*b), i[1].DivInt(b*b)
		}
		return []sym.Expr{i[0], channel, i[2].MulInt(b).Add(cell.DivInt(b)), i[3].MulInt(b).Add(cell.ModInt(b))}
	})
}

func reverseSubsequences(c *Context, o op.ReverseSubsequences) *loop.Tensor {
	x := c.Input(0, "Input")
	lengths := c.integerInput(1, "SequenceLengths")
	axis := c.Axis("Axis", o.Axis, x.Rank())
	lines := loop.Replace(x.Shape, axis, sym.Const(1))
	lengths = c.stretchable("SequenceLengths", lengths, lines)
	return loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		length := loop.Number(tensor.Int32, loop.ClampedIndex(lengths.Broadcast(i), x.Shape[axis].AddInt(1)))
		here := loop.Number(tensor.Int32, i[axis])
		source := loop.Select(here.Lt(length), length.Plus(-1).Sub(here), here)
		return x.At(loop.Replace(i, axis, loop.AsIndex(source, x.Shape[axis]))...)
	})
}
