package importer

import (
	"math"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// floorUnlessShrinking is how ONNX Runtime rounds before opset 11, where the specification is silent.
const floorUnlessShrinking = "floor, or ceil to shrink"

// resizeFilter holds the attributes of a Resize.
type resizeFilter struct {
	mode, coordinates, rounding string
	cubic, extrapolation        float64
	antialias, excludeOutside   bool
	// copies is the condition on sizes under which the result is the input.
	copies *loop.Expr
}

// mayCopy reports whether a Resize that changes no size gives its input, even by scales
// a little over 1. It does in PyTorch and in ONNX Runtime.
func (f resizeFilter) mayCopy() bool {
	return f.mode != "cubic" && f.coordinates != "tf_crop_and_resize" && f.coordinates != "tf_half_pixel_for_nn"
}

// axisFilter is a resizeFilter on one axis.
type axisFilter struct {
	resizeFilter
	float   tensor.DType // of coordinates and weights
	in, out sym.Expr
	// The scale is nil if it is the ratio of the sizes, and the others if there is no crop.
	scale, start, end *loop.Expr
}

// along resizes one axis of x. Tables with a row for each output say which elements it reads, and their
// weights. For fixed sizes those are constants, and so are computed only once.
func (f resizeFilter) along(x *loop.Tensor, axis int, size sym.Expr, scale, start, end *loop.Tensor) *loop.Tensor {
	a := axisFilter{resizeFilter: f, float: lower.InterpolatedType(x.Type), in: x.Shape[axis], out: size}
	if scale != nil {
		given := scale.At().Convert(a.float)
		if f.antialias { // PyTorch and ONNX Runtime then pass over each axis that keeps its size.
			f.copies = loop.Same(a.in, a.out)
		}
		a.scale = loop.Select(f.copies, given.Like(1), given)
	}
	if start != nil {
		a.start = start.At().Convert(a.float)
		a.end = end.At().Convert(a.float)
	}
	var sources, weights *loop.Tensor
	if f.mode == "nearest" {
		sources = a.table(tensor.Int32, sym.Const(1), func(o, _ sym.Expr) *loop.Expr { return a.clamped(a.nearest(o)) })
	} else {
		sources, weights = a.interpolationTables()
	}
	inside := a.table(tensor.Int32, sym.Const(1), func(o, _ sym.Expr) *loop.Expr {
		return a.isInside(o).Convert(tensor.Int32)
	})
	return loop.Map(x.Type, loop.Replace(x.Shape, axis, size), func(i []sym.Expr) *loop.Expr {
		o := i[axis]
		read := func(tap sym.Expr) *loop.Expr {
			return x.At(loop.Replace(i, axis, loop.AsIndex(sources.At(o, tap), a.in))...)
		}
		y := read(sym.Expr{})
		if weights != nil {
			y = unrolledSum(weights.Shape[1], func(tap sym.Expr) *loop.Expr { return read(tap).Mul(weights.At(o, tap)) })
		}
		if start != nil {
			y = loop.Select(inside.At(o, sym.Expr{}).Convert(boolType), y, y.Like(f.extrapolation))
		}
		return y
	})
}

// table returns a stored matrix with a row for each output.
func (a axisFilter) table(t tensor.DType, taps sym.Expr, entry func(o, tap sym.Expr) *loop.Expr) *loop.Tensor {
	entries := loop.Map(t, []sym.Expr{a.out, taps}, func(i []sym.Expr) *loop.Expr { return entry(i[0], i[1]) })
	if _, isShort := unrolledTerms(taps); isShort { // Neighbouring outputs then load each tap as one vector.
		return loop.Stored(entries, []int{1, 0})
	}
	return loop.Stored(entries, loop.RowMajor(2))
}

// unrolledTerms returns a sum's count of terms, and whether they are few enough to be written out.
func unrolledTerms(count sym.Expr) (n int, isShort bool) {
	const cubicTaps = 4
	n, isFixed := count.Int()
	return n, isFixed && n <= cubicTaps
}

// unrolledSum is loop.Sum, written out when it is short.
func unrolledSum(count sym.Expr, term func(sym.Expr) *loop.Expr) *loop.Expr {
	n, isShort := unrolledTerms(count)
	if !isShort {
		return loop.Sum([]sym.Expr{count}, func(r []sym.Expr) *loop.Expr { return term(r[0]) })
	}
	total := term(sym.Expr{})
	for i := 1; i < n; i++ {
		total = total.Add(term(sym.Const(i)))
	}
	return total
}

// A coordinate is an int32 plus a float from 0 to 1. One float32 would leave a long axis few bits for the weights.
type coordinate struct{ whole, fraction *loop.Expr }

// plus adds a small float.
func (p coordinate) plus(x *loop.Expr) coordinate {
	sum := p.fraction.Add(x)
	carry := sum.Floor()
	return coordinate{p.whole.Add(carry.Convert(tensor.Int32)), sum.Sub(carry)}
}

// quotient returns a ratio of integers. The whole part and all ties are exact.
func (a axisFilter) quotient(dividend, divisor sym.Expr) coordinate {
	fraction := loop.Number(a.float, dividend.Mod(divisor)).Div(loop.Number(a.float, divisor))
	return coordinate{loop.Number(tensor.Int32, dividend.Div(divisor)), fraction}
}

// product returns x*y, with what a rounded product would lose in the fraction.
func product(x, y *loop.Expr) coordinate {
	whole := x.Mul(y).Floor()
	return coordinate{whole.Convert(tensor.Int32), x.Like(0)}.plus(loop.Apply(ir.FMA, x, y, whole.Neg()))
}

// unscaled returns the coordinate (halves/scale + offset)/2.
func (a axisFilter) unscaled(halves, offset sym.Expr) coordinate {
	if a.scale == nil {
		return a.quotient(halves.Mul(a.in).Add(offset.Mul(a.out)), a.out.MulInt(2))
	}
	p := a.quotient(offset, sym.Const(2))
	length := a.quotient(halves, sym.Const(2))
	units := length.whole.Convert(a.float)
	// A scale such as 0.1 is stored a little too large, so exact arithmetic would fall just short of
	// each whole number. For the nearest element PyTorch and ONNX Runtime round to float32, which reaches it.
	rounded := units.Add(length.fraction).Cast(tensor.Float32).Div(a.scale.Cast(tensor.Float32)).Convert(a.float)
	whole := rounded.Floor()
	p.whole = p.whole.Add(whole.Convert(tensor.Int32))
	if a.mode == "nearest" {
		return p.plus(rounded.Sub(whole))
	}
	remainder := loop.Apply(ir.FMA, whole.Neg(), a.scale, units).Add(length.fraction)
	return p.plus(remainder.Div(a.scale))
}

// coordinate returns where output o lies in the input.
func (a axisFilter) coordinate(o sym.Expr) coordinate {
	one := sym.Const(1)
	centre := o.MulInt(2).AddInt(1)
	last := a.in.AddInt(-1)
	// Corners are those of the whole output, as in PyTorch and ONNX Runtime, whatever the scale.
	gaps := sym.Max(a.out.AddInt(-1), one)
	switch a.coordinates {
	case "asymmetric":
		return a.unscaled(o.MulInt(2), sym.Expr{})
	case "tf_half_pixel_for_nn":
		return a.unscaled(centre, sym.Expr{})
	case "half_pixel_symmetric":
		return a.unscaled(centre.Sub(a.out), last)
	case "align_corners":
		return a.quotient(o.Mul(last), gaps)
	case "tf_crop_and_resize":
		isSingle := one.Sub(sym.Clamp(a.out.AddInt(-1), sym.Expr{}, one)) // A single output lies in the middle.
		return a.cropped(a.quotient(o.MulInt(2).Add(isSingle).Mul(last), gaps.MulInt(2)))
	}
	p := a.unscaled(centre, sym.Const(-1))
	if a.coordinates == "pytorch_half_pixel" {
		isSingle := loop.AtMost(a.out, one)
		p.whole = loop.Select(isSingle, p.whole.Like(0), p.whole)
		p.fraction = loop.Select(isSingle, p.fraction.Like(0), p.fraction)
	}
	return p
}

// cropped maps a coordinate of the whole axis into the region of interest.
func (a axisFilter) cropped(p coordinate) coordinate {
	done := p.whole.Convert(a.float)
	fromStart := product(a.start, loop.Number(a.float, a.in.AddInt(-1)).Sub(done))
	fromEnd := product(a.end, done)
	sum := coordinate{fromStart.whole.Add(fromEnd.whole), fromStart.fraction}
	return sum.plus(loop.Apply(ir.FMA, a.end.Sub(a.start), p.fraction, fromEnd.fraction))
}

// isInside returns whether output o lies between the input's first and last elements.
func (a axisFilter) isInside(o sym.Expr) *loop.Expr {
	p := a.coordinate(o)
	return p.whole.Ge(p.whole.Like(0)).And(p.ceil().Lt(loop.Number(tensor.Int32, a.in)))
}

func (p coordinate) ceil() *loop.Expr { return p.upIf(p.fraction.Gt(p.fraction.Like(0))) }

func (p coordinate) upIf(condition *loop.Expr) *loop.Expr {
	return p.whole.Add(condition.Convert(tensor.Int32))
}

func (a axisFilter) nearest(o sym.Expr) *loop.Expr {
	p := a.coordinate(o)
	half := p.fraction.Like(0.5)
	switch a.rounding {
	case "round_prefer_floor":
		return p.upIf(p.fraction.Gt(half))
	case "round_prefer_ceil":
		return p.upIf(p.fraction.Ge(half))
	case "ceil":
		return p.ceil()
	case floorUnlessShrinking:
		return loop.Select(a.ratio().Lt(half.Like(1)), p.ceil(), p.whole)
	}
	return p.whole
}

func (a axisFilter) clamped(position *loop.Expr) *loop.Expr {
	return position.Min(loop.Number(tensor.Int32, a.in.AddInt(-1))).Max(position.Like(0))
}

// ratio returns the scale, whether the model gives it or not.
func (a axisFilter) ratio() *loop.Expr {
	if a.scale != nil {
		return a.scale
	}
	return loop.Number(a.float, a.out).Div(loop.Number(a.float, a.in))
}

// radius returns how many elements on each side of a coordinate may have a weight.
func (a axisFilter) radius() sym.Expr {
	reach := 1
	if a.mode == "cubic" {
		reach = 2
	}
	var widened sym.Expr
	switch {
	case !a.antialias:
	case a.scale == nil:
		widened = a.in.MulInt(reach).CeilDiv(sym.Max(a.out, sym.Const(1)))
	case a.scale.Kind == loop.Literal:
		widened = sym.Const(int(math.Ceil(float64(reach) / floatOf(a.scale))))
	default: // The output's size is at most a half over the input's times the scale.
		widened = a.in.MulInt(2 * reach).CeilDiv(sym.Max(a.out.MulInt(2).AddInt(-1), sym.Const(1)))
	}
	return sym.Max(widened, sym.Const(reach))
}

// interpolationTables returns the elements that each output reads, and their weights.
func (a axisFilter) interpolationTables() (sources, weights *loop.Tensor) {
	radius := a.radius()
	taps := radius.MulInt(2)
	offset := func(tap sym.Expr) sym.Expr { return tap.Sub(radius).AddInt(1) }
	position := func(o, tap sym.Expr) *loop.Expr {
		return a.coordinate(o).whole.Add(loop.Number(tensor.Int32, offset(tap)))
	}
	sources = a.table(tensor.Int32, taps, func(o, tap sym.Expr) *loop.Expr { return a.clamped(position(o, tap)) })
	raw := a.table(a.float, taps, func(o, tap sym.Expr) *loop.Expr {
		weight := a.kernel(loop.Number(a.float, offset(tap)).Sub(a.coordinate(o).fraction).Abs())
		if a.excludeOutside {
			at := position(o, tap)
			weight = loop.Select(at.Eq(a.clamped(at)), weight, weight.Like(0))
		}
		return weight
	})
	if !a.antialias && !a.excludeOutside { // They add up to 1 as they are.
		return sources, raw
	}
	totals := loop.ReduceAxes(ir.Add, raw.Shape, []int{1}, func(i []sym.Expr) *loop.Expr { return raw.At(i...) })
	return sources, a.table(a.float, taps, func(o, tap sym.Expr) *loop.Expr {
		total := totals.At(o, sym.Expr{})
		return raw.At(o, tap).Div(loop.Select(total.Eq(total.Like(0)), total.Like(1), total))
	})
}

// kernel returns the weight of an element at a distance from a coordinate.
func (a axisFilter) kernel(distance *loop.Expr) *loop.Expr {
	zero, one := distance.Like(0), distance.Like(1)
	if a.antialias {
		distance = distance.Mul(a.ratio().Min(one))
	}
	if a.mode == "linear" {
		return one.Sub(distance).Max(zero)
	}
	far := loop.Select(distance.Lt(distance.Like(2)), cubicWeight(distance, a.cubic, false), zero)
	return loop.Select(distance.Lt(one), cubicWeight(distance, a.cubic, true), far)
}
