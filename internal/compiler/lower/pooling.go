package lower

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	defineOne(averagePooling)
	defineOne(averagePoolingGrad)
	defineOne(lpPooling)
	define(maxPooling)
	defineOne(maxPoolingGrad)
	defineOne(func(c *Context, _ op.MaxUnpooling) *loop.Tensor { return indexing{}.unpool(c) })
	defineOneGradient(func(c *Context, o op.AveragePooling, _, g *loop.Tensor) *loop.Tensor {
		return c.applyAdjoint(op.AveragePoolingGrad(o), g)
	})
	defineOneGradient(func(c *Context, o op.MaxPooling, y, g *loop.Tensor) *loop.Tensor {
		x := c.Inputs[0]
		return c.pool(o, x.Shape, y.Shape).toMaxima(x, y, g)
	})
}

// pool places a pooling operator's windows on an image. pooled is the output's
// shape if that is given; it may have one window more on each axis.
func (c *Context) pool(o op.MaxPooling, image, pooled []sym.Expr) *sliding {
	c.Check(len(image) >= 3, "the image has sizes %v; they must be [batch, channels, spatial...]", image)
	taps := spatial(image)
	if len(o.WindowSize) > 0 {
		taps = sym.Consts(c.spatialField("WindowSize", o.WindowSize, len(taps), 1)...)
	}
	s := c.slideOver(spatial(image), taps, windowFields{o.Strides, o.Dilations, o.StartPadding, o.EndPadding})
	if len(pooled) == len(image) {
		for axis, count := range spatial(pooled) {
			const rule = "the pooled sizes are %v; along spatial axis %d there must be %v windows, or one more"
			c.AtMost(s.windows[axis], count, rule, pooled, axis, s.windows[axis])
			c.AtMost(count, s.windows[axis].AddInt(1), rule, pooled, axis, s.windows[axis])
			s.windows[axis] = count
		}
	}
	return s
}

func averageWindow(o op.AveragePooling) op.MaxPooling {
	return op.MaxPooling{
		WindowSize: o.WindowSize, Strides: o.Strides, Dilations: o.Dilations,
		StartPadding: o.StartPadding, EndPadding: o.EndPadding,
	}
}

func lpWindow(o op.LpPooling) op.MaxPooling {
	return op.MaxPooling{
		WindowSize: o.WindowSize, Strides: o.Strides, Dilations: o.Dilations,
		StartPadding: o.StartPadding, EndPadding: o.EndPadding,
	}
}

// isGlobal reports whether there is one window, which is the whole image.
func (s *sliding) isGlobal() bool {
	return sym.Product(s.windows).Is(1) && sym.EqualAll(s.taps, s.image) && slices.Max(s.dilations) == 1 &&
		sym.EqualAll(s.start, make([]sym.Expr, len(s.start)))
}

// stored returns x as pooling reads it. For one pass over it, a second copy would not pay.
func (s *sliding) stored(x *loop.Tensor) *loop.Tensor {
	if s.isGlobal() && x.Strides != nil {
		return x
	}
	return channelsLast(x)
}

const (
	// passCost is about what storing and loading a partial result costs, in taps.
	passCost = 16
	// longWindow is the length from which a window is worth clipping to the image. Shorter ones are unrolled.
	longWindow = 17
)

// separated returns slidings along the first axis that has several taps and along the others, which together do s,
// or nil if that would save less than half of the work. The costlier, first one thus reads whole rows.
func (s *sliding) separated() (columns, others *sliding) {
	taps, isFixed := sym.Ints(s.taps)
	first := slices.IndexFunc(taps, func(count int) bool { return count > 1 })
	if !isFixed || s.isGlobal() || first < 0 {
		return nil, nil
	}
	// Each result has this many taps along the other axes, and this many columns to itself.
	otherTaps, ownColumns := 1.0, 1.0
	for axis := first + 1; axis < len(taps); axis++ {
		otherTaps *= float64(taps[axis])
		ownColumns *= float64(s.strides[axis])
	}
	if direct := otherTaps * float64(taps[first]); 2*(ownColumns*float64(taps[first])+otherTaps)+passCost > direct {
		return nil, nil
	}
	columns = s.along(s.image, func(axis int) bool { return axis == first })
	return columns, s.along(columns.windows, func(axis int) bool { return axis != first })
}

// along returns a sliding over an image that moves as s does along some axes, and leaves the others as they are.
func (s *sliding) along(image []sym.Expr, moves func(axis int) bool) *sliding {
	n := len(image)
	part := &sliding{
		image: image, windows: slices.Clone(image), taps: ones(n), start: make([]sym.Expr, n), end: make([]sym.Expr, n),
		strides: slices.Repeat([]int{1}, n), dilations: slices.Repeat([]int{1}, n),
	}
	for axis := range image {
		if moves(axis) {
			part.windows[axis] = s.windows[axis]
			part.taps[axis] = s.taps[axis]
			part.start[axis], part.end[axis] = s.start[axis], s.end[axis]
			part.strides[axis], part.dilations[axis] = s.strides[axis], s.dilations[axis]
		}
	}
	return part
}

// reduceTaps combines term over the taps of a window. Where a long window overhangs the image, it visits only
// as many taps as the image has room for, so term must give the identity of combine outside the image.
func (s *sliding) reduceTaps(combine ir.Op, window []sym.Expr, term func(tap []sym.Expr) *loop.Expr) *loop.Expr {
	counts := slices.Clone(s.taps)
	first := make([]sym.Expr, len(counts))
	for axis, taps := range s.taps {
		room := s.image[axis].CeilDivInt(s.dilations[axis])
		if sym.AtMost(taps, sym.Const(longWindow-1)) || sym.AtMost(taps, room) {
			continue
		}
		counts[axis] = sym.Min(taps, room)
		inPadding := s.start[axis].Sub(window[axis].MulInt(s.strides[axis])).CeilDivInt(s.dilations[axis])
		first[axis] = sym.Min(sym.Max(inPadding, sym.Expr{}), taps.Sub(counts[axis]))
	}
	return loop.Reduce(combine, counts, func(r []sym.Expr) *loop.Expr {
		tap := make([]sym.Expr, len(r))
		for axis := range r {
			tap[axis] = first[axis].Add(r[axis])
		}
		return term(tap)
	})
}

// reduce combines term of the elements of each window of x, where padding reads
// as outside, and finishes each result to type t.
func (s *sliding) reduce(
	combine ir.Op, x *loop.Tensor, outside *loop.Expr, term func(*loop.Expr) *loop.Expr, t tensor.DType, finish epilogue,
) *loop.Tensor {
	return s.reduceAsStored(combine, s.stored(x), outside, term, t, finish)
}

// reduceAsStored is reduce with no say in how x is stored. A partial result then lies as the image does.
func (s *sliding) reduceAsStored(
	combine ir.Op, x *loop.Tensor, outside *loop.Expr, term func(*loop.Expr) *loop.Expr, t tensor.DType, finish epilogue,
) *loop.Tensor {
	shape := withSpatial(x.Shape, s.windows)
	if columns, others := s.separated(); columns != nil {
		identity := term(outside)
		partial := columns.reduceAsStored(combine, x, outside, term, identity.Type, keepSum)
		return others.reduceAsStored(combine, partial, identity, asItIs, t, finish)
	}
	if !s.isGlobal() {
		return mapChannelsLast(t, shape, func(i []sym.Expr) *loop.Expr {
			found := func(tap []sym.Expr) *loop.Expr { return term(s.read(x, outside, i, tap)) }
			return finish(s.reduceTaps(combine, spatial(i), found), i)
		})
	}
	totals := loop.ReduceAxes(combine, x.Shape, loop.RowMajor(x.Rank())[2:], func(i []sym.Expr) *loop.Expr {
		return term(x.At(i...))
	})
	return loop.Map(t, shape, func(i []sym.Expr) *loop.Expr { return finish(totals.At(i...), i) })
}

// share divides a value among the cells of the window at index.
func (s *sliding) share(value *loop.Expr, index []sym.Expr, includePadding bool) *loop.Expr {
	return value.Div(loop.Number(value.Type, sym.Max(s.cells(spatial(index), includePadding), sym.Const(1))))
}

func averagePooling(c *Context, o op.AveragePooling) *loop.Tensor {
	x := c.checkFloat("Input", c.imageInput(0, "Input"))
	s := c.pool(averageWindow(o), x.Shape, c.Declared(0).Shape)
	return s.reduce(ir.Add, x, loop.Int(x.Type, 0), asItIs, x.Type, func(sum *loop.Expr, i []sym.Expr) *loop.Expr {
		return s.share(sum, i, o.IncludePadding)
	})
}

func averagePoolingGrad(c *Context, o op.AveragePoolingGrad) *loop.Tensor {
	g := c.checkFloat("InputGradient", c.imageInput(0, "InputGradient"))
	image := c.OutputShape(0, nil)
	s := c.pool(averageWindow(op.AveragePooling(o)), image, g.Shape)
	c.SameShape("InputGradient", g.Shape, withSpatial(image, s.windows))
	g = channelsLast(g)
	return s.unpool(g.Type, image, func(window, _ []sym.Expr) *loop.Expr {
		return s.share(g.At(window...), window, o.IncludePadding)
	})
}

// unpool returns the image whose elements are the sums of term over the taps
// that read them. window has the batch item and the channel too.
func (s *sliding) unpool(t tensor.DType, image []sym.Expr, term func(window, tap []sym.Expr) *loop.Expr) *loop.Tensor {
	return mapChannelsLast(t, image, func(i []sym.Expr) *loop.Expr {
		if s.isGlobal() {
			return term(withSpatial(i, make([]sym.Expr, len(s.taps))), spatial(i))
		}
		return s.sumCovering(spatial(i), func(window, tap []sym.Expr) *loop.Expr {
			return term(withSpatial(i, window), tap)
		})
	})
}

func lpPooling(c *Context, o op.LpPooling) *loop.Tensor {
	x := c.checkFloat("Input", c.imageInput(0, "Input"))
	c.Check(o.P >= 0, "P is %d; it must not be negative", o.P)
	s := c.pool(lpWindow(o), x.Shape, c.Declared(0).Shape)
	p := float64(cmp.Or(o.P, 2))
	term := func(v *loop.Expr) *loop.Expr { return raiseTo(v.Abs(), p) }
	return s.reduce(ir.Add, x, loop.Int(x.Type, 0), term, x.Type, func(sum *loop.Expr, _ []sym.Expr) *loop.Expr {
		return raiseTo(sum, 1/p)
	})
}

func (s *sliding) maxima(x *loop.Tensor) *loop.Tensor {
	return s.reduce(ir.Max, x, loop.Lowest(x.Type), asItIs, x.Type, keepSum)
}

// winners returns the row-major number of the first tap of each window that
// finds its maximum. That is negative for a window of padding alone.
func (s *sliding) winners(x, maxima *loop.Tensor) *loop.Tensor {
	x = s.stored(x)
	none := loop.Highest(tensor.Int32)
	return mapChannelsLast(tensor.Int32, maxima.Shape, func(i []sym.Expr) *loop.Expr {
		first := s.reduceTaps(ir.Min, spatial(i), func(tap []sym.Expr) *loop.Expr {
			at := s.position(spatial(i), tap)
			v := x.At(withSpatial(i, at)...)
			isMaximum := v.Eq(maxima.At(i...).Cast(x.Type)).Or(v.Ne(v))
			number := loop.Select(isMaximum, loop.Number(tensor.Int32, sym.Flatten(tap, s.taps)), none)
			return loop.If(loop.Inside(at, s.image), number, none)
		})
		return loop.Select(first.Eq(none), first.Like(-1), first)
	})
}

// mostComparedTaps is the largest window whose winner is found by unrolled comparisons.
const mostComparedTaps = 16

// smallWinners is winners for a window of so many taps, from one pass and in a byte. It needs no
// maxima, and so holds in whatever precision x is stored.
func (s *sliding) smallWinners(x *loop.Tensor, taps int) *loop.Tensor {
	x = s.stored(x)
	return mapChannelsLast(tensor.Int8, withSpatial(x.Shape, s.windows), func(i []sym.Expr) *loop.Expr {
		none := loop.Int(tensor.Int8, -1)
		winner, best := none, loop.Lowest(x.Type)
		for n := taps - 1; n >= 0; n-- { // The first of equals wins, and so comes last.
			at := s.position(spatial(i), sym.Unflatten(sym.Const(n), s.taps))
			inside := loop.Inside(at, s.image)
			v := loop.If(inside, x.At(withSpatial(i, at)...), loop.Int(x.Type, 0))
			wins := inside.And(v.Ge(best).Or(v.Ne(v)))
			winner = loop.Select(wins, none.Like(float64(n)), winner)
			best = loop.Select(wins, v, best)
		}
		return winner
	})
}

// toMaxima adds each element of g where its window's first maximum lies.
func (s *sliding) toMaxima(x, maxima, g *loop.Tensor) *loop.Tensor {
	g = channelsLast(g)
	var winners *loop.Tensor
	if taps, isFixed := sym.Product(s.taps).Int(); isFixed && taps <= mostComparedTaps {
		winners = channelsLast(s.smallWinners(x, taps))
	} else {
		winners = channelsLast(s.winners(x, maxima))
	}
	return s.unpool(x.Type, x.Shape, func(window, tap []sym.Expr) *loop.Expr {
		wins := winners.At(window...).Eq(loop.Number(tensor.Int32, sym.Flatten(tap, s.taps)))
		return loop.Select(wins, g.At(window...), loop.Int(x.Type, 0))
	})
}

func maxPooling(c *Context, o op.MaxPooling) []*loop.Tensor {
	x := c.numberInput(0, "Input")
	s := c.pool(o, x.Shape, c.Declared(0).Shape)
	values := s.maxima(x)
	winners := s.winners(x, values)
	t := c.indexType(1)
	c.Check(t.Bits() >= 32, "OutputIndices has type %v; it must be an integer type of 32 or 64 bits", t)
	order := loop.RowMajor(x.Rank())
	if c.windowFit().ColumnMajor {
		slices.Reverse(order[2:])
	}
	indices := loop.Map(t, values.Shape, func(i []sym.Expr) *loop.Expr {
		winner := winners.At(i...)
		tap := sym.Unflatten(loop.ClampedIndex(winner, sym.Product(s.taps)), s.taps)
		offset := sym.Dot(withSpatial(i, s.position(spatial(i), tap)), loop.OrderedStrides(x.Shape, order))
		return loop.Select(winner.Lt(winner.Like(0)), loop.Int(t, 0), loop.Number(t, offset))
	})
	return []*loop.Tensor{values, indices}
}

func maxPoolingGrad(c *Context, o op.MaxPoolingGrad) *loop.Tensor {
	x := c.checkFloat("Input", c.imageInput(0, "Input"))
	g := c.checkLike("InputGradient", c.Input(1, "InputGradient"), x)
	s := c.pool(op.MaxPooling(o), x.Shape, g.Shape)
	c.SameShape("InputGradient", g.Shape, withSpatial(x.Shape, s.windows))
	return s.toMaxima(x, s.maxima(x), g)
}

// CheckedUnpooling is op.MaxUnpooling that fails the run on a position out of range.
func CheckedUnpooling() Formula {
	return Formula{Name: "MaxUnpooling", Rule: func(c *Context) []*loop.Tensor {
		return []*loop.Tensor{indexing{checked: true}.unpool(c)}
	}}
}

// unpool is a scatter in which, as in any other, the last of two elements with one position wins.
func (how indexing) unpool(c *Context) *loop.Tensor {
	x := c.Input(0, "Input")
	indices := c.integerInput(1, "Indices")
	c.SameShape("Indices", indices.Shape, x.Shape)
	y := zeros(x.Type, c.OutputShape(0, nil))
	write := func(_ *loop.Tensor, i []sym.Expr) loop.Write {
		at := indices.At(i...)
		inside := at.Ge(at.Like(0)).And(at.Le(loop.Number(at.Type, y.Count().AddInt(-1))))
		return loop.Write{
			Index: []sym.Expr{loop.ClampedIndex(at, y.Count())},
			Value: x.At(i...),
			When:  how.require(c, y, inside, inside),
		}
	}
	return loop.Reshape(inOrder(flattened(y), x.Shape, loop.RowMajor(x.Rank()), write), y.Shape)
}
