package importer

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	defineOne("Resize", resize)
	defineOne("Upsample", resize)
}

// maxInterpolated bounds an interpolated axis, before and after, so that a float32 holds each position exactly.
const maxInterpolated = 1 << 24

// resizedAxis is what Resize does to one axis.
type resizedAxis struct {
	axis int
	size sym.Expr
	// These are float32 scalars. The scale is nil if it is the ratio of the sizes, and the others if there is no crop.
	scale, start, end *value
}

func resize(c *call) *value {
	x := c.in(0)
	f := resizeFilter{
		mode: c.choice("mode", "nearest", "linear", "cubic"),
		coordinates: c.choice("coordinate_transformation_mode", "half_pixel", "half_pixel_symmetric",
			"pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"),
		rounding:       c.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
		cubic:          c.float("cubic_coeff_a", -0.75),
		antialias:      c.flag("antialias"),
		excludeOutside: c.flag("exclude_outside"),
		extrapolation:  c.float("extrapolation_value", 0),
	}
	if c.version < 11 {
		f.coordinates = "asymmetric"
		f.rounding = floorUnlessShrinking
	}
	axes := c.resizedAxes(x)
	if f.coordinates == "tf_crop_and_resize" {
		roi := c.scalarsOf("roi", c.in(1), 2*len(axes))
		for i := range axes {
			axes[i].start = roi[i]
			axes[i].end = roi[len(axes)+i]
		}
	}
	f.copies = loop.Truth(f.mayCopy())
	for _, a := range axes {
		c.atMost(sym.Expr{}, a.size, "the size %v is negative", a.size)
		c.atMost(sym.Min(a.size, sym.Const(1)), x.Shape[a.axis], "axis %d is empty", a.axis)
		f.copies = f.copies.And(loop.Same(a.size, x.Shape[a.axis]))
	}
	if isTrue(f.copies) {
		return x
	}
	y := x
	if f.mode != "nearest" && !x.Elem.IsFloat() {
		y = c.cast(x, tensor.Float32)
	}
	for _, a := range inOrderOfPasses(axes, x.Shape) {
		y = c.resizeAxis(y, a, f)
	}
	if y.Elem != x.Elem {
		y = c.cast(c.apply(op.Round{}, y), x.Elem)
	}
	return y
}

// inOrderOfPasses sorts the axes so that the innermost is resized while the tensor is smallest: its pass
// gathers elements, where the others load whole vectors. An axis that is not known to shrink is taken to grow.
func inOrderOfPasses(axes []resizedAxis, shape []sym.Expr) []resizedAxis {
	var shrinking, growing []resizedAxis
	for _, a := range slices.SortedFunc(slices.Values(axes), func(a, b resizedAxis) int { return a.axis - b.axis }) {
		factor, isFixed := a.scale.number()
		if isFixed && factor < 1 || sym.AtMost(a.size, shape[a.axis]) {
			shrinking = append(shrinking, a)
		} else {
			growing = append(growing, a)
		}
	}
	slices.Reverse(growing)
	return append(shrinking, growing...)
}

// scalarsOf returns the elements of a list of floats, each as a float32 scalar.
func (c *call) scalarsOf(name string, list *value, count int) []*value {
	c.check(list.Elem.IsFloat(), "%s is %v; it must hold floats", name, list.Type)
	if !list.isInput || name == "scales" { // A crop may well change in each run, and decides no size.
		c.fixInputs(list)
	}
	c.agree(list.count(), sym.Const(count), "%s is %v; it must have %d numbers", name, list.Type, count)
	list = c.cast(c.reshape(list, sym.Const(count)), tensor.Float32)
	scalars := make([]*value, count)
	for i := range scalars {
		scalars[i] = c.element(list, i)
	}
	return scalars
}

// element returns an element of a vector. It sees a constant among the parts of a concatenation.
func (c *call) element(vector *value, index int) *value {
	if vector.step != nil && !vector.isKnown() && vector.step.Op == any(op.Join{}) {
		within := index
		for _, part := range vector.step.inputs {
			length := c.static(part.Shape[0])[0]
			if within < length {
				return c.element(part, within)
			}
			within -= length
		}
	}
	return c.pick(vector, 0, sym.Const(index))
}

// resizedAxes returns the new size and the scale of each axis that the node names.
func (c *call) resizedAxes(x *value) []resizedAxis {
	var axes []resizedAxis
	for _, axis := range c.axes(c.ints("axes"), x.rank()) {
		axes = append(axes, resizedAxis{axis: axis})
	}
	if given := c.optional(3); given != nil && !given.count().Is(0) {
		sizes := c.sizesOf(given)
		c.check(len(sizes) == len(axes), "sizes is %v; it must have %d numbers", sizes, len(axes))
		for i := range axes {
			axes[i].size = sizes[i]
		}
		c.keepAspectRatio(x, axes)
		return axes
	}
	var scales *value
	switch {
	case c.has("scales"):
		scales = floatVector(tensor.Float32, c.floats("scales"))
	case c.version < 11:
		scales = c.in(1)
	default:
		scales = c.in(2)
	}
	for i, scale := range c.scalarsOf("scales", scales, len(axes)) {
		axes[i].scale = scale
		axes[i].size = c.scaledSize(x.Shape[axes[i].axis], scale)
	}
	return axes
}

// keepAspectRatio gives all the axes one scale, if the node asks for that.
func (c *call) keepAspectRatio(x *value, axes []resizedAxis) {
	choices := map[string]op.Operator{"not_larger": op.Min{}, "not_smaller": op.Max{}}
	choose := choices[c.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")]
	if choose == nil {
		return
	}
	var scale *value
	for _, a := range axes {
		ratio := c.div(c.floatSize(a.size), c.floatSize(x.Shape[a.axis]))
		if scale != nil {
			ratio = c.apply(choose, scale, ratio)
		}
		scale = ratio
	}
	for i, a := range axes {
		axes[i].scale = scale
		axes[i].size = c.truncated(c.plus(c.mul(scale, c.floatSize(x.Shape[a.axis])), scalar(tensor.Float32, 0.5)))
	}
}

func (c *call) floatSize(size sym.Expr) *value { return c.cast(numbers(nil, size), tensor.Float32) }

// truncated returns the whole part of a float as a size, which the run reads back unless it is constant.
func (c *call) truncated(x *value) sym.Expr {
	whole := c.cast(x, sizeType)
	if n, isFixed := whole.number(); isFixed {
		return sym.Const(int(min(n, sym.MaxSize)))
	}
	return c.readBack(whole, 0)[0]
}

// scaledSize returns the whole part of size times scale. The product is rounded to float32, as in ONNX Runtime.
func (c *call) scaledSize(size sym.Expr, scale *value) sym.Expr {
	factor, isFixed := scale.number()
	if !isFixed {
		return c.truncated(c.mul(scale, c.floatSize(size)))
	}
	c.check(factor > 1.0/maxInterpolated && factor < maxInterpolated,
		"a scale is %v; it must lie between 2^-24 and 2^24", factor)
	if factor == math.Trunc(factor) {
		return size.MulInt(int(factor))
	}
	if mantissa, _ := math.Frexp(factor); mantissa == 0.5 {
		return size.DivInt(int(1 / factor))
	}
	product := c.mul(scale, c.floatSize(size))
	if _, fromInputs := c.unknowns(size); fromInputs && product.symbolic != nil {
		// A formula spares the run a wait for the device. It serves the sizes at which it is right.
		numerator, denominator := nearestFraction(factor)
		for _, correction := range []int{0, -1, 1} {
			formula := size.MulInt(numerator).DivInt(denominator).AddInt(correction)
			isRight, _ := c.decide(c.apply(op.LogicalEquals{}, c.cast(product, sizeType), numbers(nil, formula)))
			if isRight {
				return formula
			}
		}
	}
	return c.truncated(product)
}

// nearestFraction returns the simplest fraction that is as near to x as any with a small denominator.
func nearestFraction(x float64) (numerator, denominator int) {
	const largestDenominator = 1000
	least := math.Inf(1)
	for d := 1; d <= largestDenominator; d++ {
		n := math.Round(x * float64(d))
		if distance := math.Abs(n/float64(d) - x); distance < least {
			least = distance
			numerator, denominator = int(n), d
		}
	}
	return numerator, denominator
}

func (c *call) resizeAxis(x *value, a resizedAxis, f resizeFilter) *value {
	old := x.Shape[a.axis]
	shape := loop.Replace(x.Shape, a.axis, a.size)
	if a.size.Is(0) {
		return c.fill(shape, scalar(x.Elem, 0))
	}
	ratio, isWhole := a.size.DivExactly(old)
	if factor, isFixed := a.scale.number(); a.scale != nil && (!isFixed || factor != math.Trunc(factor)) {
		isWhole = false
	}
	if a.start != nil && (!a.start.is(0) || !a.end.is(1)) {
		isWhole = false
	}
	roundsDown := f.coordinates == "asymmetric" && (f.rounding == "floor" || f.rounding == floorUnlessShrinking)
	centred := []string{"half_pixel", "pytorch_half_pixel", "half_pixel_symmetric"}
	roundsToCentre := slices.Contains(centred, f.coordinates) && f.rounding != "floor" && f.rounding != "ceil"
	switch {
	case isWhole && ratio.Is(1) && f.coordinates != "tf_half_pixel_for_nn":
		return x
	case f.mode == "nearest" && isWhole && (roundsDown || roundsToCentre):
		return c.view(x, shape, func(i []sym.Expr) []sym.Expr { return loop.Replace(i, a.axis, i[a.axis].Div(ratio)) })
	case f.mode == "nearest" && a.scale == nil && roundsDown:
		return c.view(x, shape, func(i []sym.Expr) []sym.Expr {
			return loop.Replace(i, a.axis, i[a.axis].Mul(old).Div(a.size))
		})
	}
	for _, size := range []sym.Expr{old, a.size} {
		c.atMost(size, sym.Const(maxInterpolated), "axis %d has %v elements; it may have 2^24", a.axis, size)
	}
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return f.along(in[0], a.axis, a.size, in[1], in[2], in[3])
	}, x, a.scale, a.start, a.end)
}
