package lower

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	defineOne(resample)
	defineOne(resampleGrad)
	defineOne(upsample2D)
	defineOne(valueScale2D)
	defineOneGradient(func(c *Context, o op.Resample, _, g *loop.Tensor) *loop.Tensor {
		return c.applyAdjoint(op.ResampleGrad(o), g)
	})
	defineOneGradient(func(c *Context, o op.Upsample2D, _, g *loop.Tensor) *loop.Tensor {
		return c.applyAdjoint(op.ResampleGrad{InterpolationMode: o.InterpolationMode}, g)
	})
}

// axisFilter resamples one axis: each of size outputs is a weighted sum of taps inputs.
type axisFilter struct {
	size sym.Expr
	taps int
	// tap gives an input's index and its weight. With one tap there is no weight.
	tap func(output, tap sym.Expr) (sym.Expr, *loop.Expr)
	// repeats, unless 0, says that each input is simply repeated so many times.
	repeats int
}

// axisMapping takes the output indices of one axis to input coordinates.
type axisMapping struct {
	from, to                  sym.Expr
	scale                     float64 // 0 for to/from
	inputOffset, outputOffset float64
}

func (m axisMapping) coordinate(t tensor.DType, output sym.Expr) *loop.Expr {
	centre := loop.Number(t, output).Plus(-m.outputOffset)
	if m.scale == 0 { // Dividing last keeps whole coordinates exact.
		return centre.Mul(loop.Number(t, m.from)).Div(loop.Number(t, m.to)).Plus(-m.inputOffset)
	}
	return centre.Div(centre.Like(m.scale)).Plus(-m.inputOffset)
}

// mostRepeats bounds the whole scales that are looked at for plain repetition.
const mostRepeats = 64

// repeats returns r if picked(coordinate of o) is o/r for every output o, and else 0.
func (m axisMapping) repeats(t tensor.DType, picked func(*loop.Expr) *loop.Expr) int {
	if m.scale == 0 {
		ratio, exact := m.to.DivExactly(m.from)
		if n, known := ratio.Int(); exact && known {
			m.scale = float64(n)
		}
	}
	if !isWhole(m.scale) || m.scale < 1 || m.scale > mostRepeats || !sym.AtMost(m.to, m.from.MulInt(int(m.scale))) {
		return 0
	}
	for _, o := range sym.Consts(0, int(m.scale)-1) {
		if ir.FloatOf(t, picked(m.coordinate(t, o)).Bits) != 0 {
			return 0
		}
	}
	return int(m.scale)
}

// nearestIndex returns the index that a whole coordinate has once it is clamped to size.
func nearestIndex(whole *loop.Expr, size sym.Expr) sym.Expr {
	return loop.ClampedIndex(whole.Convert(tensor.Int32), size)
}

func (m axisMapping) nearest(t tensor.DType, rounding op.ResampleRounding) axisFilter {
	round := func(at *loop.Expr) *loop.Expr {
		switch rounding {
		case op.ResampleCeil:
			return loop.Apply(ir.Ceil, at)
		case op.ResampleFloor:
			return at.Floor()
		}
		return at.Plus(0.5).Floor()
	}
	repeats := m.repeats(t, round)
	return axisFilter{size: m.to, taps: 1, repeats: repeats, tap: func(o, _ sym.Expr) (sym.Expr, *loop.Expr) {
		if repeats > 0 {
			return o.DivInt(repeats), nil
		}
		return nearestIndex(round(m.coordinate(t, o)), m.from), nil
	}}
}

func (m axisMapping) linear(t tensor.DType) axisFilter {
	if m.repeats(t, asItIs) == 1 {
		return m.nearest(t, op.ResampleClosest)
	}
	return axisFilter{size: m.to, taps: 2, tap: func(o, tap sym.Expr) (sym.Expr, *loop.Expr) {
		at := m.coordinate(t, o).Max(loop.Int(t, 0)).Min(loop.Number(t, m.from.AddInt(-1)))
		neighbour := at.Floor().Add(loop.Number(t, tap))
		return nearestIndex(neighbour, m.from), at.Like(1).Sub(neighbour.Sub(at).Abs())
	}}
}

// triangle is linear with a filter that reaches width inputs to each side.
func (m axisMapping) triangle(t tensor.DType, width float64, taps int) axisFilter {
	weigh := func(o, tap sym.Expr) (input, weight *loop.Expr) {
		last := loop.Number(t, m.from.AddInt(-1))
		at := m.coordinate(t, o).Max(last.Like(0)).Min(last)
		input = at.Plus(1 - width).Floor().Max(last.Like(0)).Add(loop.Number(t, tap))
		return input, loop.Select(input.Le(last), at.Like(1).Sub(input.Sub(at).Abs().Times(1/width)).Max(at.Like(0)), at.Like(0))
	}
	raw := loop.Map(t, []sym.Expr{m.to, sym.Const(taps)}, func(i []sym.Expr) *loop.Expr { _, w := weigh(i[0], i[1]); return w })
	totals := loop.ReduceAxes(ir.Add, raw.Shape, []int{1}, elements(raw))
	weights := loop.Map(t, raw.Shape, func(i []sym.Expr) *loop.Expr { return raw.At(i...).Div(totals.Broadcast(i)) })
	weights = loop.Stored(weights, loop.RowMajor(2))
	return axisFilter{size: m.to, taps: taps, tap: func(o, tap sym.Expr) (sym.Expr, *loop.Expr) {
		input, _ := weigh(o, tap)
		return nearestIndex(input, m.from), weights.At(o, tap)
	}}
}

// apply resamples one axis of x. Short filters are inlined, so that all their axes share a kernel.
func (f axisFilter) apply(x *loop.Tensor, axis int) *loop.Tensor {
	shape := loop.Replace(x.Shape, axis, f.size)
	term := func(i []sym.Expr, tap sym.Expr) *loop.Expr {
		source, weight := f.tap(i[axis], tap)
		return x.At(loop.Replace(i, axis, source)...).Mul(weight)
	}
	switch f.taps {
	case 1:
		return loop.View(x, shape, func(i []sym.Expr) []sym.Expr {
			source, _ := f.tap(i[axis], sym.Expr{})
			return loop.Replace(i, axis, source)
		})
	case 2:
		return loop.Inline(x.Type, shape, func(i []sym.Expr) *loop.Expr { return term(i, sym.Expr{}).Add(term(i, sym.Const(1))) })
	}
	return loop.Map(x.Type, shape, func(i []sym.Expr) *loop.Expr {
		return loop.Sum(sym.Consts(f.taps), func(tap []sym.Expr) *loop.Expr { return term(i, tap[0]) })
	})
}

// adjoint takes g back along one axis to size inputs.
func (f axisFilter) adjoint(g *loop.Tensor, axis int, size sym.Expr) *loop.Tensor {
	shape := loop.Replace(g.Shape, axis, size)
	if f.repeats > 0 {
		return loop.Map(g.Type, shape, func(i []sym.Expr) *loop.Expr {
			return loop.Sum(sym.Consts(f.repeats), func(r []sym.Expr) *loop.Expr {
				return g.AtOr(loop.Int(g.Type, 0), loop.Replace(i, axis, i[axis].MulInt(f.repeats).Add(r[0]))...)
			})
		})
	}
	if first, count, ok := f.readers(size); ok {
		return f.gathered(g, axis, first, count)
	}
	// One thread walks each line, so no sum is shared.
	lines := loop.Replace(shape, axis, sym.Const(1))
	steps := []sym.Expr{f.size, sym.Const(f.taps)}
	return loop.Updated(zeros(g.Type, shape), lines, steps, func(self *loop.Tensor, line, step []sym.Expr) []loop.Write {
		source, weight := f.tap(step[0], step[1])
		at := loop.Replace(line, axis, source)
		flow := g.At(loop.Replace(line, axis, step[0])...)
		if weight != nil {
			flow = flow.Mul(weight)
		}
		return []loop.Write{{Index: at, Value: self.At(at...).Add(flow)}}
	})
}

// mostListedTaps bounds the taps of an axis that are worked out one by one when a graph is compiled.
const mostListedTaps = 1 << 12

// readers returns, for each of size inputs, the first of count outputs among which are all that read it.
// It fails unless the sizes are fixed and small.
func (f axisFilter) readers(size sym.Expr) (first *loop.Tensor, count int, ok bool) {
	inputs, inputsKnown := size.Int()
	outputs, outputsKnown := f.size.Int()
	if !inputsKnown || !outputsKnown || inputs > mostListedTaps || outputs > mostListedTaps/f.taps || outputs == 0 {
		return nil, 0, false
	}
	firsts := slices.Repeat([]int{outputs}, inputs)
	for n := range outputs * f.taps {
		output := n / f.taps
		source, _ := f.tap(sym.Const(output), sym.Const(n%f.taps))
		input, isKnown := source.Int()
		if !isKnown {
			return nil, 0, false
		}
		firsts[input] = min(firsts[input], output)
		count = max(count, output+1-firsts[input])
	}
	var data []byte
	for _, output := range firsts {
		data = binary.LittleEndian.AppendUint32(data, uint32(min(output, outputs-count)))
	}
	return loop.NewConstant(tensor.Int32, []int{inputs}, data), count, true
}

// gathered is adjoint as a filter of its own: each input sums the outputs that readers has found.
func (f axisFilter) gathered(g *loop.Tensor, axis int, first *loop.Tensor, count int) *loop.Tensor {
	reader := func(input, n sym.Expr) sym.Expr { return loop.AsIndex(first.At(input), f.size.AddInt(1-count)).Add(n) }
	shares := loop.Map(g.Type, []sym.Expr{first.Shape[0], sym.Const(count)}, func(i []sym.Expr) *loop.Expr {
		return loop.Sum(sym.Consts(f.taps), func(tap []sym.Expr) *loop.Expr {
			source, weight := f.tap(reader(i[0], i[1]), tap[0])
			return loop.Select(loop.Same(source, i[0]), cmp.Or(weight, loop.Int(g.Type, 1)), loop.Int(g.Type, 0))
		})
	})
	shares = loop.Stored(shares, loop.RowMajor(2))
	// Layout cannot follow an index from a table, and images come from convolutions, which have their channels last.
	mapping := loop.Map
	if g.Rank() >= 4 && axis >= 2 && !sym.AtMost(g.Shape[1], sym.Const(colours+1)) {
		mapping = mapChannelsLast
	}
	return mapping(g.Type, loop.Replace(g.Shape, axis, first.Shape[0]), func(i []sym.Expr) *loop.Expr {
		return loop.Sum(sym.Consts(count), func(n []sym.Expr) *loop.Expr {
			share := shares.At(i[axis], n[0])
			flow := g.At(loop.Replace(i, axis, reader(i[axis], n[0]))...)
			return loop.Select(share.Eq(share.Like(0)), share, flow.Mul(share)) // An infinity must not reach the others.
		})
	})
}

// InterpolatedType returns the type that elements of type t are blended in.
func InterpolatedType(t tensor.DType) tensor.DType {
	if t == tensor.Float64 {
		return t
	}
	return tensor.Float32
}

// filtered applies a filter to each axis of x.
func filtered(x *loop.Tensor, filters []axisFilter) *loop.Tensor {
	y := x
	for axis, f := range filters {
		if f.taps > 1 {
			y = converted(y, InterpolatedType(x.Type))
		}
		y = f.apply(y, axis)
	}
	if y.Type == x.Type {
		return loop.Copy(y) // Its readers must not each blend it again.
	}
	return loop.Map(x.Type, y.Shape, func(i []sym.Expr) *loop.Expr {
		if x.Type.IsFloat() {
			return y.At(i...)
		}
		return loop.Apply(ir.RoundEven, y.At(i...)).Cast(x.Type)
	})
}

// unfiltered is the adjoint of filtered, for an input of the given shape.
func unfiltered(g *loop.Tensor, filters []axisFilter, shape []sym.Expr) *loop.Tensor {
	dx := converted(g, InterpolatedType(g.Type))
	for axis, f := range filters {
		dx = f.adjoint(dx, axis, shape[axis])
	}
	return converted(dx, g.Type)
}

// finitePerAxis is perAxis for floats, which must be finite.
func (c *Context) finitePerAxis(name string, values []float64, rank int, usual float64) []float64 {
	for _, v := range values {
		c.Check(!math.IsNaN(v) && !math.IsInf(v, 0), "%s is %v; its numbers must be finite", name, values)
	}
	return perAxis(c, name, values, rank, usual)
}

// resampling returns the filters that take one shape to another, which is nil if Scales must give it.
func (c *Context) resampling(o op.Resample, t tensor.DType, from, to []sym.Expr) []axisFilter {
	rank := len(from)
	checkChoice(c, "InterpolationMode", o.InterpolationMode, op.InterpolateLinear)
	checkChoice(c, "RoundingDirection", o.RoundingDirection, op.ResampleFloor)
	c.Check(!o.Antialiased || o.InterpolationMode == op.InterpolateLinear, "Antialiased is set; it needs InterpolateLinear")
	c.Check(to != nil || len(o.Scales) > 0 || rank == 0,
		"Scales is empty; it is required unless the output's sizes are given")
	c.Check(to == nil || len(to) == rank, "the sizes %v and %v must have one rank", from, to)
	scale := c.finitePerAxis("Scales", o.Scales, rank, 0)
	inputOffset := c.finitePerAxis("InputPixelOffsets", o.InputPixelOffsets, rank, 0.5)
	outputOffset := c.finitePerAxis("OutputPixelOffsets", o.OutputPixelOffsets, rank, -0.5)
	filters := make([]axisFilter, rank)
	for axis, size := range from {
		m := axisMapping{from: size, scale: scale[axis], inputOffset: inputOffset[axis], outputOffset: outputOffset[axis]}
		c.Check(len(o.Scales) == 0 || m.scale > 0, "Scales is %v; each must be above 0", o.Scales)
		if to != nil {
			m.to = to[axis]
		} else {
			m.to = c.scaledSize(size, m.scale)
		}
		c.AtMost(sym.Min(m.to, sym.Const(1)), size, "the input is empty along axis %d; the output must be too", axis)
		filters[axis] = c.resamplingFilter(o, InterpolatedType(t), m)
	}
	return filters
}

// scaledSize returns floor(size*scale).
func (c *Context) scaledSize(size sym.Expr, scale float64) sym.Expr {
	const denominator = 64
	c.Check(scale <= maxWindowField, "a scale is %v; it must be at most %d", scale, maxWindowField)
	if isWhole(scale * denominator) {
		return size.MulInt(int(scale * denominator)).DivInt(denominator)
	}
	return sym.Const(int(min(float64(c.Static("a resampled size", size))*scale, sym.MaxSize)))
}

func (c *Context) resamplingFilter(o op.Resample, t tensor.DType, m axisMapping) axisFilter {
	if o.InterpolationMode == op.InterpolateNearest {
		return m.nearest(t, o.RoundingDirection)
	}
	if o.Antialiased && (m.scale == 0 && !m.from.Equal(m.to) || m.scale > 0 && m.scale < 0.5) {
		from := float64(c.Static("an antialiased size", m.from))
		width := 1 / m.scale
		if m.scale == 0 {
			width = from / float64(max(c.Static("an antialiased size", m.to), 1))
		}
		if width > 2 {
			return m.triangle(t, width, int(min(math.Ceil(2*width)+1, max(from, 2))))
		}
	}
	return m.linear(t)
}

func resample(c *Context, o op.Resample) *loop.Tensor {
	x := c.Input(0, "Input")
	c.Check(x.Type != tensor.Bool || o.InterpolationMode == op.InterpolateNearest,
		"Input has type bool; it cannot be interpolated linearly")
	return filtered(x, c.resampling(o, x.Type, x.Shape, c.Declared(0).Shape))
}

func resampleGrad(c *Context, o op.ResampleGrad) *loop.Tensor {
	g := c.floatInput(0, "InputGradient")
	shape := c.OutputShape(0, nil)
	return unfiltered(g, c.resampling(op.Resample(o), g.Type, shape, append([]sym.Expr{}, g.Shape...)), shape)
}

func upsample2D(c *Context, o op.Upsample2D) *loop.Tensor {
	x := c.Input(0, "Input")
	c.Check(x.Rank() >= 2, "Input has rank %d; it must have a height and a width", x.Rank())
	factors := c.spatialField("ScaleSize", []int{o.ScaleSize.Height, o.ScaleSize.Width}, 2, 1)
	shape := loop.Replace(x.Shape, x.Rank()-2, x.Shape[x.Rank()-2].MulInt(factors[0]))
	shape[x.Rank()-1] = shape[x.Rank()-1].MulInt(factors[1])
	return c.Apply(op.Resample{InterpolationMode: o.InterpolationMode}, c.Inputs, node.Type{Shape: shape})[0]
}

func valueScale2D(c *Context, o op.ValueScale2D) *loop.Tensor {
	x := c.floatInput(0, "Input")
	c.Check(x.Rank() >= 2, "Input has rank %d; it must be [batch, channels, spatial...]", x.Rank())
	if len(o.Bias) > 1 {
		c.Equal(x.Shape[1], sym.Const(len(o.Bias)),
			"Bias has %d numbers; it must have one, or one for each of the %v channels", len(o.Bias), x.Shape[1])
	}
	return loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		bias := loop.Int(x.Type, 0)
		for channel, b := range o.Bias {
			bias = loop.Select(loop.AtMost(sym.Const(channel), i[1]), bias.Like(b), bias)
		}
		return x.At(i...).Times(o.Scale).Add(bias)
	})
}
