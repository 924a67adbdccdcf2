package lower

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	defineOne(convolution)
	defineGradient(convolutionGradient)
}

// correlation is the arithmetic of a convolution. It relates three tensors: an
// image [n, groups*in, image...], a filter [groups*out, in, taps...] and a
// response [n, groups*out, windows...]. Any one follows from the other two.
type correlation struct {
	*sliding
	groups, in, out sym.Expr
	operand         tensor.DType
	// For quantised operands, these give the numbers that stored elements stand for. channel is the response's.
	imageValue  func(code *loop.Expr) *loop.Expr
	filterValue func(code *loop.Expr, channel sym.Expr) *loop.Expr
}

// epilogue turns the sum at an index of a convolution's output into that element.
type epilogue func(sum *loop.Expr, index []sym.Expr) *loop.Expr

func keepSum(sum *loop.Expr, _ []sym.Expr) *loop.Expr { return sum }

// correlationOf checks a convolution's fields against its input and filter.
func (c *Context) correlationOf(o op.Convolution, x, filter *loop.Tensor) correlation {
	c.Check(filter.Rank() == x.Rank(), "Filter has rank %d; it must have Input's, %d", filter.Rank(), x.Rank())
	checkChoice(c, "Mode", o.Mode, op.TrueConvolution)
	c.Check(o.Direction <= op.Backward, "Direction is %d; it must be Forward or Backward", o.Direction)
	c.Check(o.GroupCount >= 0, "GroupCount is %d; it must not be negative", o.GroupCount)
	groups := cmp.Or(o.GroupCount, 1)
	k := correlation{groups: sym.Const(groups), in: filter.Shape[1], out: filter.Shape[0].DivInt(groups), operand: x.Type}
	c.Equal(k.out.MulInt(groups), filter.Shape[0],
		"GroupCount is %d; it must divide Filter's first size, %v", groups, filter.Shape[0])
	for _, taps := range spatial(filter.Shape) {
		c.AtMost(sym.Const(1), taps, "Filter has sizes %v; its spatial sizes must be at least 1", filter.Shape)
	}
	const channels = "Input has %v channels; with Filter %v and GroupCount %d it must have %v"
	fields := windowFields{o.Strides, o.Dilations, o.StartPadding, o.EndPadding}
	if o.Direction == op.Forward {
		c.Equal(x.Shape[1], k.in.MulInt(groups), channels, x.Shape[1], filter.Shape, groups, k.in.MulInt(groups))
		k.sliding = c.slideOver(spatial(x.Shape), spatial(filter.Shape), fields)
	} else {
		c.Equal(x.Shape[1], filter.Shape[0], channels, x.Shape[1], filter.Shape, groups, filter.Shape[0])
		k.sliding = c.slideOut(spatial(x.Shape), spatial(filter.Shape), fields, c.spatialField("OutputPadding", o.OutputPadding, x.Rank()-2, 0))
	}
	return k
}

func convolution(c *Context, o op.Convolution) *loop.Tensor {
	x := c.checkFloat("Input", c.imageInput(0, "Input"))
	filter := c.checkLike("Filter", c.Input(1, "Filter"), x)
	bias := alongAxis(c.checkLike("Bias", c.Optional(2), x), 1, x.Rank())
	k := c.correlationOf(o, x, filter)
	filter = orientFilter(o.Mode, filter)
	addBias := func(sum *loop.Expr, i []sym.Expr) *loop.Expr { return addOptional(sum, bias, i) }
	var y *loop.Tensor
	switch extra := c.spatialField("OutputPadding", o.OutputPadding, x.Rank()-2, 0); {
	case o.Direction == op.Backward:
		c.checkStretches("Bias", bias, k.imageShape(x.Shape[0]))
		y = k.spread(x, filter, x.Type, addBias)
	case slices.Max(extra) == 0:
		c.checkStretches("Bias", bias, k.responseShape(x.Shape[0]))
		y = k.respond(x, filter, x.Type, addBias)
	default:
		sums := k.respond(x, filter, loop.Widened(x.Type), keepSum)
		shape := slices.Clone(sums.Shape)
		for axis, n := range extra {
			shape[2+axis] = shape[2+axis].AddInt(n)
		}
		c.checkStretches("Bias", bias, shape)
		y = mapChannelsLast(x.Type, shape, func(i []sym.Expr) *loop.Expr {
			return addBias(sums.AtOr(loop.Int(x.Type, 0), i...), i)
		})
	}
	return c.activate(o.FusedActivation, y)
}

// orientFilter turns the filter of a convolution into that of a cross-correlation, or back.
func orientFilter(mode op.ConvolutionMode, filter *loop.Tensor) *loop.Tensor {
	if mode == op.CrossCorrelation {
		return filter
	}
	return reversed(filter, loop.RowMajor(filter.Rank())[2:]...)
}

func (k correlation) imageShape(batch sym.Expr) []sym.Expr {
	return slices.Concat([]sym.Expr{batch, k.groups.Mul(k.in)}, k.image)
}

func (k correlation) responseShape(batch sym.Expr) []sym.Expr {
	return slices.Concat([]sym.Expr{batch, k.groups.Mul(k.out)}, k.windows)
}

// isDepthwise reports whether each group is too small for a matrix product.
func (k correlation) isDepthwise() bool { return k.in.Is(1) && !k.groups.Is(1) }

// terms returns the two factors for one tap. index is a batch item, the image's channel and
// a window, and weight is a channel of the response and one within its group.
func (k correlation) terms(image, filter *loop.Tensor, index, weight, tap []sym.Expr) (a, b *loop.Expr) {
	at := k.position(spatial(index), tap)
	a = image.At(withSpatial(index, at)...)
	b = filter.At(slices.Concat(weight, tap)...)
	if k.imageValue != nil {
		a, b = k.imageValue(a), k.filterValue(b, weight[0])
	}
	return loop.If(loop.Inside(at, k.image), a, a.Like(0)), b
}

// respond returns the response of an image to a filter, in type t.
func (k correlation) respond(image, filter *loop.Tensor, t tensor.DType, finish epilogue) *loop.Tensor {
	axes := len(k.taps)
	if k.isDepthwise() && sym.Product(k.taps).Is(1) { // It only scales each channel, which suits any layout.
		return loop.Map(t, k.responseShape(image.Shape[0]), func(i []sym.Expr) *loop.Expr {
			a, b := k.terms(image, filter, loop.Replace(i, 1, i[1].Div(k.out)), []sym.Expr{i[1], {}}, make([]sym.Expr, axes))
			return finish(a.Mul(b), i)
		})
	}
	if !k.isDepthwise() {
		k.sliding, image = k.subsampled(image)
	}
	image = channelsLast(image)
	if k.isDepthwise() {
		filter = loop.Stored(filter, append(loop.RowMajor(filter.Rank())[1:], 0))
		return mapChannelsLast(t, k.responseShape(image.Shape[0]), func(i []sym.Expr) *loop.Expr {
			return finish(loop.Sum(k.taps, func(tap []sym.Expr) *loop.Expr {
				a, b := k.terms(image, filter, loop.Replace(i, 1, i[1].Div(k.out)), []sym.Expr{i[1], {}}, tap)
				return a.Mul(b)
			}), i)
		})
	}
	if sym.Product(k.taps).Is(1) && isParameter(filter) {
		filter = loop.Strided(filter) // A product reads a matrix either way round, and a copy would be made in each run.
	} else {
		filter = channelsLast(filter)
	}
	// The product's axes are [n, windows..., group, out].
	within := func(i []sym.Expr, size, channel sym.Expr) []sym.Expr {
		return slices.Concat([]sym.Expr{i[0], i[axes+1].Mul(size).Add(channel)}, i[1:axes+1])
	}
	shape := slices.Concat(image.Shape[:1], k.windows, []sym.Expr{k.groups, k.out})
	sums := loop.Contract(k.operand, shape, append(slices.Clone(k.taps), k.in), func(i, d []sym.Expr) (*loop.Expr, *loop.Expr) {
		tap, channel := d[:axes], d[axes]
		row := within(i, k.out, i[axes+2])[1]
		return k.terms(image, filter, within(i, k.in, channel), []sym.Expr{row, channel}, tap)
	})
	result := loop.Map(t, shape, func(i []sym.Expr) *loop.Expr { return finish(sums.At(i...), within(i, k.out, i[axes+2])) })
	return loop.View(result, k.responseShape(image.Shape[0]), func(i []sym.Expr) []sym.Expr {
		return slices.Concat(i[:1], spatial(i), []sym.Expr{i[1].Div(k.out), i[1].Mod(k.out)})
	})
}

// isParameter reports whether x is a graph's parameter, or a view of one.
func isParameter(x *loop.Tensor) bool {
	element := x.At(sym.Exprs(sym.NewIndices("i", x.Shape))...)
	if element.Kind != loop.Element {
		return false
	}
	input, isInput := element.Tensor.Def.(*loop.Input)
	return isInput && input.Parameter
}

// subsampled returns a sliding over just the elements that s reads, if it skips some and the image would have
// to be transposed. That is so where a window is one element, or its stride and dilation have a common factor.
func (s *sliding) subsampled(image *loop.Tensor) (*sliding, *loop.Tensor) {
	if _, isInput := image.Def.(*loop.Input); !isInput {
		return s, image
	}
	dense := &sliding{taps: s.taps, windows: s.windows}
	var steps, firsts []sym.Expr
	for axis, stride := range s.strides {
		step := stride
		if !s.taps[axis].Is(1) {
			step = gcd(stride, s.dilations[axis])
		}
		padding := s.start[axis].CeilDivInt(step)
		first := padding.MulInt(step).Sub(s.start[axis])
		size := s.image[axis].Sub(first).CeilDivInt(step)
		if !size.IsNonNegative() {
			return s, image
		}
		dense.image = append(dense.image, size)
		dense.start = append(dense.start, padding)
		dense.strides = append(dense.strides, stride/step)
		dense.dilations = append(dense.dilations, max(s.dilations[axis]/step, 1))
		steps = append(steps, sym.Const(step))
		firsts = append(firsts, first)
	}
	if sym.Product(steps).Is(1) {
		return s, image
	}
	return dense, loop.View(image, withSpatial(image.Shape, dense.image), func(i []sym.Expr) []sym.Expr {
		source := slices.Clone(i)
		for axis, step := range steps {
			source[2+axis] = i[2+axis].Mul(step).Add(firsts[axis])
		}
		return source
	})
}

// smallFilter is the size up to which a filter's gradient has too few elements to give every processor work.
const smallFilter = 1 << 13

// weigh is the adjoint of respond with respect to the filter.
func (k correlation) weigh(image, response *loop.Tensor) *loop.Tensor {
	if k.groups.Is(1) && k.in.Is(colours) {
		return k.weighColours(image, response)
	}
	image = channelsLast(image)
	response = channelsLast(response)
	axes, batch := len(k.taps), image.Shape[0]
	// The product's axes are [part, group, out, taps..., in]. A small filter has a part for each batch item.
	shape := slices.Concat([]sym.Expr{sym.Const(1), k.groups, k.out}, k.taps, []sym.Expr{k.in})
	depth := slices.Concat([]sym.Expr{batch}, k.windows)
	if k.isDepthwise() || sym.AtMost(sym.Product(shape), sym.Const(smallFilter)) {
		shape[0], depth[0] = depth[0], shape[0]
	}
	terms := func(i, d []sym.Expr) (*loop.Expr, *loop.Expr) {
		at := func(size, channel sym.Expr) []sym.Expr {
			return slices.Concat([]sym.Expr{i[0].Add(d[0]), i[1].Mul(size).Add(channel)}, d[1:])
		}
		return response.At(at(k.out, i[2])...), k.read(image, loop.Int(image.Type, 0), at(k.in, i[3+axes]), i[3:3+axes])
	}
	var parts *loop.Tensor
	if k.isDepthwise() {
		parts = mapChannelsLast(loop.Widened(k.operand), shape, func(i []sym.Expr) *loop.Expr {
			return loop.Sum(depth, func(d []sym.Expr) *loop.Expr { a, b := terms(i, d); return a.Mul(b) })
		})
	} else {
		parts = loop.Contract(k.operand, shape, depth, terms)
	}
	sums := sumTo(parts, shape[1:])
	return loop.View(sums, slices.Concat([]sym.Expr{k.groups.Mul(k.out), k.in}, k.taps), func(i []sym.Expr) []sym.Expr {
		return slices.Concat([]sym.Expr{i[0].Div(k.out), i[0].Mod(k.out)}, spatial(i), i[1:2])
	})
}

// colours is the usual number of channels of a network's input.
const colours = 3

// weighColours is weigh with a channel of zeros added to the image, so that each pixel is one aligned vector.
func (k correlation) weighColours(image, response *loop.Tensor) *loop.Tensor {
	k.in = sym.Const(colours + 1)
	padded := loop.Map(image.Type, loop.Replace(image.Shape, 1, k.in), func(i []sym.Expr) *loop.Expr {
		return image.AtOr(loop.Int(image.Type, 0), i...)
	})
	wide := k.weigh(padded, response)
	return loop.View(wide, loop.Replace(wide.Shape, 1, sym.Const(colours)), slices.Clone)
}

func convolutionGradient(c *Context, o op.Convolution, _, g []*loop.Tensor) []*loop.Tensor {
	x, filter := c.Inputs[0], orientFilter(o.Mode, c.Inputs[1])
	k := c.correlationOf(o, x, filter)
	flow := converted(g[0], x.Type)
	var dx, dFilter, dBias *loop.Tensor
	if o.Direction == op.Forward {
		response := loop.View(flow, k.responseShape(x.Shape[0]), slices.Clone) // without any output padding
		if isParameter(filter) && !k.isDepthwise() {
			filter = channelsLast(filter) // The forward pass has made this copy, which is quicker to rearrange.
		}
		dx = k.spread(response, filter, x.Type, keepSum)
		dFilter = k.weigh(x, response)
	} else {
		dx = k.respond(flow, filter, x.Type, keepSum)
		dFilter = k.weigh(flow, x)
	}
	if bias := alongAxis(c.Optional(2), 1, x.Rank()); bias != nil {
		dBias = sumTo(flow, bias.Shape)
	}
	return []*loop.Tensor{dx, orientFilter(o.Mode, dFilter), dBias}
}
