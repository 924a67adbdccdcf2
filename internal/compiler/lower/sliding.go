package lower

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Fitted is a convolution or a pooling operator whose padding or output size
// follows from its input's, as ONNX can ask for.
type Fitted struct {
	Op op.Operator
	Fit
}

// Fit holds what ONNX says of a window beyond DirectML's fields.
type Fit struct {
	Padding AutoPadding
	// Ceil rounds the number of windows up, but lets none start in the end padding.
	Ceil bool
	// Short lets the image be smaller than the window, as in ONNX Runtime's pooling. By less than a
	// stride that gives one window, and by less than two strides none.
	Short bool
	// Sizes are the spatial sizes of a backward convolution's output. The padding follows from them.
	Sizes []sym.Expr
	// ColumnMajor makes the first spatial axis the fastest in max pooling's indices.
	ColumnMajor bool
	// AllowShort counts the windows of an image that is too short for one as ONNX Runtime's pooling does,
	// with a quotient rounded towards zero: one that overhangs, or none. It needs a fixed size.
	AllowShort bool
}

// AutoPadding pads so that the output's size is the input's over the stride, or
// times the stride for a backward convolution. The zero value keeps the operator's padding.
type AutoPadding uint8

// An odd amount of padding leaves its extra cell at the end, or at the start.
const (
	SameUpper AutoPadding = iota + 1
	SameLower
)

func init() {
	define(func(c *Context, o Fitted) []*loop.Tensor { return c.Apply(o.Op, c.Inputs, c.declared...) })
}

// windowFit returns the Fit of the Fitted operator that c is part of, if any.
func (c *Context) windowFit() Fit {
	for ; c != nil; c = c.outer {
		if o, ok := c.operator.(Fitted); ok {
			return o.Fit
		}
	}
	return Fit{}
}

// maxWindowField keeps products of strides, dilations and sizes far from overflow.
const maxWindowField = 1<<31 - 1

// sliding places windows on an image. Along each spatial axis, tap j of window
// o lies at o*stride + j*dilation - start. A backward convolution has the
// sliding of the forward one that it is the adjoint of.
type sliding struct {
	image, taps, windows []sym.Expr
	start, end           []sym.Expr
	strides, dilations   []int
}

// windowFields are the fields that all windowed operators have.
type windowFields struct{ strides, dilations, start, end []int }

// spatial returns the spatial part of a shape or an index.
func spatial(index []sym.Expr) []sym.Expr { return index[2:] }

// withSpatial returns index with another spatial part.
func withSpatial(index, position []sym.Expr) []sym.Expr { return slices.Concat(index[:2], position) }

// imageInput returns a required input that has a batch, a channel and some spatial axes.
func (c *Context) imageInput(slot int, name string) *loop.Tensor {
	x := c.Input(slot, name)
	c.Check(x.Rank() >= 3, "%s has rank %d; it must be [batch, channels, spatial...]", name, x.Rank())
	return x
}

// spatialField returns a field that has an entry for each spatial axis, all of them least if it is empty.
func (c *Context) spatialField(name string, values []int, axes, least int) []int {
	if len(values) == 0 {
		return slices.Repeat([]int{least}, axes)
	}
	c.Check(len(values) == axes, "%s is %v; it must have an entry for each of the %d spatial axes", name, values, axes)
	c.Check(slices.Min(values) >= least && slices.Max(values) <= maxWindowField,
		"%s is %v; each entry must lie in [%d, %d]", name, values, least, maxWindowField)
	return values
}

func (c *Context) newSliding(taps []sym.Expr, f windowFields) *sliding {
	n := len(taps)
	return &sliding{
		taps: taps, image: make([]sym.Expr, n), windows: make([]sym.Expr, n),
		strides: c.spatialField("Strides", f.strides, n, 1), dilations: c.spatialField("Dilations", f.dilations, n, 1),
		start: sym.Consts(c.spatialField("StartPadding", f.start, n, 0)...), end: sym.Consts(c.spatialField("EndPadding", f.end, n, 0)...),
	}
}

// slideOver places windows of the given taps on an image.
func (c *Context) slideOver(image, taps []sym.Expr, f windowFields) *sliding {
	s, fit := c.newSliding(taps, f), c.windowFit()
	s.image = image
	for axis, size := range image {
		stride, span := s.strides[axis], s.span(axis)
		if fit.Padding != 0 {
			s.windows[axis] = size.CeilDivInt(stride)
			s.pad(axis, sym.Max(s.windows[axis].AddInt(-1).MulInt(stride).Add(span).Sub(size), sym.Expr{}), fit.Padding)
			continue
		}
		padded := size.Add(s.start[axis]).Add(s.end[axis])
		room := padded.Sub(span)
		if n, ok := room.Int(); ok && fit.AllowShort && n < 0 && n > -2*stride {
			s.windows[axis] = sym.Const(n/stride + 1)
			continue
		}
		if fit.Ceil {
			room = sym.Min(room.AddInt(stride-1), size.Add(s.start[axis]).AddInt(-1))
		}
		least := sym.Expr{}
		if fit.Short {
			room = sym.Max(room, sym.Min(padded.Sub(span).AddInt(stride-1), sym.Expr{}))
			least = sym.Const(-stride)
		}
		c.AtMost(least, room,
			"the window spans %v along spatial axis %d; it must fit in the padded size, %v", span, axis, padded)
		s.windows[axis] = room.DivInt(stride).AddInt(1)
	}
	return s
}

// slideOut finds the image that a backward convolution spreads the given windows over.
func (c *Context) slideOut(windows, taps []sym.Expr, f windowFields, outputPadding []int) *sliding {
	s, fit := c.newSliding(taps, f), c.windowFit()
	s.windows = windows
	c.Check(fit.Sizes == nil || len(fit.Sizes) == len(taps),
		"the output's spatial sizes are %v; there must be %d", fit.Sizes, len(taps))
	for axis, count := range windows {
		full := count.AddInt(-1).MulInt(s.strides[axis]).Add(s.span(axis)).AddInt(outputPadding[axis])
		if fit.Sizes != nil {
			s.image[axis] = fit.Sizes[axis]
		} else if fit.Padding != 0 {
			s.image[axis] = count.MulInt(s.strides[axis])
		} else {
			s.image[axis] = full.Sub(s.start[axis]).Sub(s.end[axis])
		}
		if fit.Sizes != nil || fit.Padding != 0 {
			s.pad(axis, sym.Max(full.Sub(s.image[axis]), sym.Expr{}), fit.Padding)
		}
		c.AtMost(sym.Expr{}, s.image[axis],
			"the padding leaves %v elements along spatial axis %d; it must not leave fewer than 0", s.image[axis], axis)
	}
	return s
}

func (s *sliding) pad(axis int, total sym.Expr, mode AutoPadding) {
	s.start[axis] = total.DivInt(2)
	if mode != SameUpper {
		s.start[axis] = total.Sub(s.start[axis])
	}
	s.end[axis] = total.Sub(s.start[axis])
}

func (s *sliding) span(axis int) sym.Expr {
	return s.taps[axis].AddInt(-1).MulInt(s.dilations[axis]).AddInt(1)
}

// position returns where a tap of a window lies in the image. It may be outside.
func (s *sliding) position(window, tap []sym.Expr) []sym.Expr {
	at := make([]sym.Expr, len(window))
	for axis := range at {
		at[axis] = window[axis].MulInt(s.strides[axis]).Add(tap[axis].MulInt(s.dilations[axis])).Sub(s.start[axis])
	}
	return at
}

// read returns what a tap finds in x, or outside where it finds padding. index
// is a batch item, a channel and a window.
func (s *sliding) read(x *loop.Tensor, outside *loop.Expr, index, tap []sym.Expr) *loop.Expr {
	at := s.position(spatial(index), tap)
	return loop.If(loop.Inside(at, s.image), x.At(withSpatial(index, at)...), outside)
}

// overlap says which windows can cover a position p, counted from the start of
// the padding: p/stride - m*step, for each m below count.
func (s *sliding) overlap(axis int) (count sym.Expr, step int) {
	if s.dilations[axis]%s.strides[axis] == 0 {
		return s.taps[axis], s.dilations[axis] / s.strides[axis]
	}
	return s.span(axis).CeilDivInt(s.strides[axis]), 1
}

// overlappingTap returns the tap by which the m-th of those windows covers a
// position with the given remainder of the stride, and whether there is one.
func (s *sliding) overlappingTap(axis int, remainder, m sym.Expr) (sym.Expr, *loop.Expr) {
	_, step := s.overlap(axis)
	offset := remainder.Add(m.MulInt(step * s.strides[axis]))
	tap := offset.DivInt(s.dilations[axis])
	return tap, loop.Same(offset.ModInt(s.dilations[axis]), sym.Expr{}).And(loop.Below(tap, s.taps[axis]))
}

// sumCovering sums term over the taps that lie on a position of the image. It is the adjoint of read.
func (s *sliding) sumCovering(position []sym.Expr, term func(window, tap []sym.Expr) *loop.Expr) *loop.Expr {
	counts := make([]sym.Expr, len(position))
	steps := make([]int, len(position))
	for axis := range position {
		counts[axis], steps[axis] = s.overlap(axis)
	}
	return loop.Sum(counts, func(m []sym.Expr) *loop.Expr {
		window := make([]sym.Expr, len(m))
		tap := make([]sym.Expr, len(m))
		covers := loop.Truth(true)
		for axis := range m {
			p := position[axis].Add(s.start[axis])
			j, exists := s.overlappingTap(axis, p.ModInt(s.strides[axis]), m[axis])
			window[axis] = p.DivInt(s.strides[axis]).Sub(m[axis].MulInt(steps[axis]))
			tap[axis] = j
			covers = covers.And(exists)
		}
		value := term(window, tap)
		return loop.If(covers.And(loop.Inside(window, s.windows)), value, value.Like(0))
	})
}

// cells returns how many taps of a window lie in the image, or in the padded image.
func (s *sliding) cells(window []sym.Expr, padded bool) sym.Expr {
	total := sym.Const(1)
	for axis, o := range window {
		low := s.start[axis]
		high := s.start[axis].Add(s.image[axis])
		if padded {
			low, high = sym.Expr{}, high.Add(s.end[axis])
		}
		origin, d := o.MulInt(s.strides[axis]), s.dilations[axis]
		first := sym.Max(low.Sub(origin).CeilDivInt(d), sym.Expr{})
		limit := sym.Min(high.Sub(origin).CeilDivInt(d), s.taps[axis])
		total = total.Mul(sym.Max(limit.Sub(first), sym.Expr{}))
	}
	return total
}

// channelsLast returns x as it is kept for windowed operators, with neighbouring channels together.
func channelsLast(x *loop.Tensor) *loop.Tensor { return loop.Stored(x, loop.ChannelsLast(x.Rank())) }

// mapChannelsLast is loop.Map for an image that is best computed with its channels innermost.
func mapChannelsLast(t tensor.DType, shape []sym.Expr, body func(index []sym.Expr) *loop.Expr) *loop.Tensor {
	order := loop.ChannelsLast(len(shape))
	inner := loop.Map(t, loop.Pick(shape, order), func(i []sym.Expr) *loop.Expr {
		last := len(i) - 1
		return body(slices.Concat(i[:1], i[last:], i[1:last]))
	})
	return loop.View(inner, shape, func(i []sym.Expr) []sym.Expr { return loop.Pick(i, order) })
}
