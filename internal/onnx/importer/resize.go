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

const (
	maxResized       = 1 << 24 // the sizes of an axis before and after, together
	maxResizeEntries = 1 << 25 // the weights of all a model's tables, which the host makes
)

// resizing is how Resize reads one axis. The host works out which elements each
// output reads and their weights, so that ties fall alike on every device.
type resizing struct {
	mode, coordinates, rounding string
	cubic                       float64
	antialias, excludeOutside   bool

	in, out    int
	scale      float64 // as the model gives it; 0 if it gives the size
	start, end float64 // of the region of interest
}

func resize(c *call) *value {
	x, r := c.in(0), resizing{
		mode: c.choice("mode", "nearest", "linear", "cubic"), cubic: c.float("cubic_coeff_a", -0.75),
		coordinates: c.choice("coordinate_transformation_mode", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
			"align_corners", "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"),
		rounding:  c.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
		antialias: c.flag("antialias"), excludeOutside: c.flag("exclude_outside"),
	}
	axes, roi := c.axes(c.ints("axes"), x.rank()), []float64(nil)
	if c.version < 11 {
		r.coordinates = "asymmetric"
	} else if r.coordinates == "tf_crop_and_resize" {
		roi = c.floatsOf(c.in(1))
		c.check(len(roi) == 2*len(axes), "roi is %v; it must have %d numbers", roi, 2*len(axes))
	}
	sizes, scales := c.resizeTargets(x, axes)
	if r.copies() && sym.EqualAll(sizes, loop.Pick(x.Shape, axes)) {
		return x
	}
	y := x
	if r.mode != "nearest" && !x.Elem.IsFloat() {
		y = c.cast(x, tensor.Float32)
	}
	for i, axis := range axes {
		r.start, r.end = entry(roi, i, 0), entry(roi, len(axes)+i, 1)
		if c.version < 11 && entry(scales, i, 1) < 1 {
			r.rounding = "ceil" // ONNX Runtime's way to shrink, where the specification is silent.
		} else if c.version < 11 {
			r.rounding = "floor"
		}
		y = c.resizeAxis(y, axis, r, sizes[i], entry(scales, i, 0))
	}
	if y.Elem != x.Elem {
		y = c.cast(c.apply(op.Round{}, y), x.Elem)
	}
	return y
}

// copies reports whether a Resize that changes no size gives its input, even by scales
// a little over 1. It does in PyTorch and in ONNX Runtime.
func (r resizing) copies() bool {
	return r.mode != "cubic" && r.coordinates != "tf_crop_and_resize" && r.coordinates != "tf_half_pixel_for_nn"
}

// resizeTargets returns the new size of each axis, and its scale unless that is just the ratio of the sizes.
func (c *call) resizeTargets(x *value, axes []int) (sizes []sym.Expr, scales []float64) {
	old := loop.Pick(x.Shape, axes)
	if given := c.optional(3); given != nil && !given.count().Is(0) {
		sizes = c.sizesOf(given)
		c.check(len(sizes) == len(axes), "sizes is %v; it must have %d numbers", sizes, len(axes))
		policy := c.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
		if policy == "stretch" {
			return sizes, nil
		}
		from := c.static(old...)
		for i, size := range c.static(sizes...) {
			scales = append(scales, float64(size)/float64(from[i]))
		}
		scale := slices.Max(scales)
		if policy == "not_larger" {
			scale = slices.Min(scales)
		}
		for i, size := range from {
			sizes[i], scales[i] = sym.Const(int(scale*float64(size)+0.5)), scale
		}
		return sizes, scales
	}
	if scales = c.floats("scales"); scales == nil && c.version < 11 {
		scales = c.floatsOf(c.in(1))
	} else if scales == nil {
		scales = c.floatsOf(c.in(2))
	}
	c.check(len(scales) == len(axes) && slices.Min(scales) > 0 && slices.Max(scales) < maxResized, "scales is %v; it must have %d positive numbers", scales, len(axes))
	for i, scale := range scales {
		if scale == math.Trunc(scale) {
			sizes = append(sizes, old[i].MulInt(int(scale)))
		} else {
			sizes = append(sizes, sym.Const(int(float32(scale)*float32(c.static(old[i])[0]))))
		}
	}
	return sizes, scales
}

func (c *call) resizeAxis(x *value, axis int, r resizing, size sym.Expr, scale float64) *value {
	shape := loop.Replace(x.Shape, axis, size)
	ratio, isWhole := size.DivExactly(x.Shape[axis])
	isWhole = isWhole && (scale == 0 || scale == math.Trunc(scale)) && r.start == 0 && r.end == 1
	isCentred := r.coordinates == "half_pixel" || r.coordinates == "pytorch_half_pixel" || r.coordinates == "half_pixel_symmetric"
	repeats := r.coordinates == "asymmetric" && r.rounding == "floor" || isCentred && r.rounding != "floor" && r.rounding != "ceil"
	if isWhole && ratio.Is(1) && r.coordinates != "tf_half_pixel_for_nn" {
		return x
	} else if r.mode == "nearest" && (isWhole && repeats || scale == 0 && r.coordinates == "asymmetric" && r.rounding == "floor") {
		c.atMost(sym.Expr{}, size, "the size %v is negative", size)
		c.atMost(sym.Min(size, sym.Const(1)), x.Shape[axis], "axis %d is empty", axis)
		return c.view(x, shape, func(i []sym.Expr) []sym.Expr {
			if isWhole {
				return loop.Replace(i, axis, i[axis].Div(ratio))
			}
			return loop.Replace(i, axis, i[axis].Mul(x.Shape[axis]).Div(size))
		})
	}
	fixed := c.static(x.Shape[axis], size)
	r.in = fixed[0]
	r.out = fixed[1]
	r.scale = scale
	if r.out == 0 {
		return c.fill(shape, scalar(x.Elem, 0))
	}
	c.check(r.in > 0 && r.out > 0 && r.out <= maxResized-r.in, "it cannot take axis %d from %d to %d elements", axis, r.in, r.out)
	return c.interpolate(x, axis, r)
}

// tables returns, with a row for each output, the elements that it reads, whether it lies in the input, and the weights.
func (c *call) tables(r resizing, t tensor.DType) []*value {
	_, row := r.taps(0)
	shape, entries := []int{r.out, len(row)}, r.out*len(row)
	c.resizeEntries += entries
	c.check(c.resizeEntries <= maxResizeEntries, "it takes the model's tables of interpolation weights past %d entries", maxResizeEntries)
	indices, inside, weights := make([]int32, 0, entries), make([]bool, r.out), make([]float64, 0, entries)
	for o := range r.out {
		at := r.coordinate(float64(o))
		inside[o] = r.coordinates != "tf_crop_and_resize" || at >= 0 && at <= float64(r.in-1)
		first, row := r.taps(at)
		for tap := range row {
			indices = append(indices, int32(min(max(first+tap, 0), r.in-1)))
		}
		weights = append(weights, row...)
	}
	tables := []*value{constant("", tensor.Int32, shape, tensor.Vector(indices...).Bytes()), constant("", boolType, shape[:1], tensor.Vector(inside...).Bytes())}
	if r.mode == "nearest" {
		return tables
	}
	rounded, err := tensor.Vector(weights...).Convert(t)
	c.check(err == nil, "its weights: %v", err)
	return append(tables, constant("", t, shape, rounded.Bytes()))
}

func (c *call) interpolate(x *value, axis int, r resizing) *value {
	inputs, outside := append([]*value{x}, c.tables(r, loop.Widened(x.Elem))...), c.float("extrapolation_value", 0)
	taps := c.static(inputs[1].Shape[1])[0]
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Map(in[0].Type, loop.Replace(in[0].Shape, axis, sym.Const(r.out)), func(i []sym.Expr) *loop.Expr {
			read := func(tap sym.Expr) *loop.Expr {
				return in[0].At(loop.Replace(i, axis, loop.AsIndex(in[1].At(i[axis], tap), in[0].Shape[axis]))...)
			}
			y := read(sym.Expr{})
			if r.mode != "nearest" {
				y = unrolledSum(taps, func(tap sym.Expr) *loop.Expr { return read(tap).Mul(in[3].At(i[axis], tap)) })
			}
			if r.coordinates == "tf_crop_and_resize" {
				y = loop.Select(in[2].At(i[axis]), y, y.Like(outside))
			}
			return y
		})
	}, inputs...)
}

// unrolledSum is loop.Sum, written out when it is short.
func unrolledSum(count int, term func(sym.Expr) *loop.Expr) *loop.Expr {
	if count > 4 {
		return loop.Sum(sym.Consts(count), func(r []sym.Expr) *loop.Expr { return term(r[0]) })
	}
	total := term(sym.Expr{})
	for i := 1; i < count; i++ {
		total = total.Add(term(sym.Const(i)))
	}
	return total
}

// stretched returns the input's size times the scale, which need not be whole.
func (r resizing) stretched() float64 {
	if r.scale == 0 {
		return float64(r.out)
	}
	return r.scale * float64(r.in)
}

// unscaled returns a length of the output as one of the input.
func (r resizing) unscaled(length float64) float64 {
	if r.mode == "nearest" && r.scale != 0 {
		// A scale such as 0.1 is stored a little too large, so exact arithmetic would fall just short
		// of each whole number. PyTorch and ONNX Runtime round to float32, which reaches it.
		return float64(float32(length) / float32(r.scale))
	}
	return length * float64(r.in) / r.stretched()
}

// coordinate returns where output o lies in the input.
func (r resizing) coordinate(o float64) float64 {
	in := float64(r.in)
	centred := r.unscaled(o+0.5) - 0.5
	// Corners are those of the whole output, as in PyTorch and ONNX Runtime, whatever the scale.
	gaps := float64(r.out - 1)
	switch r.coordinates {
	case "asymmetric":
		return r.unscaled(o)
	case "tf_half_pixel_for_nn":
		return centred + 0.5
	case "half_pixel_symmetric":
		return centred + in/2*(1-float64(r.out)/r.stretched())
	case "tf_crop_and_resize":
		if r.out == 1 {
			return (r.start + r.end) / 2 * (in - 1)
		}
		return r.start*(in-1) + o*(r.end-r.start)*(in-1)/gaps
	case "half_pixel":
		return centred
	}
	if r.out == 1 {
		return 0
	} else if r.coordinates == "align_corners" {
		return o * (in - 1) / gaps
	}
	return centred
}

// taps returns the first element that a coordinate reads, and the weights from there on.
func (r resizing) taps(at float64) (first int, weights []float64) {
	if r.mode == "nearest" {
		switch r.rounding {
		case "round_prefer_floor":
			at = math.Ceil(at - 0.5)
		case "round_prefer_ceil":
			at += 0.5
		case "ceil":
			at = math.Ceil(at)
		}
		return int(math.Floor(at)), []float64{1}
	}
	reach, narrowing, total := 1.0, 1.0, 0.0
	if r.mode == "cubic" {
		reach = 2
	}
	if r.antialias {
		narrowing = min(r.stretched()/float64(r.in), 1)
	}
	half := int(math.Ceil(reach / narrowing))
	first, weights = int(math.Floor(at))-half+1, make([]float64, 2*half)
	for tap := range weights {
		d := math.Abs(float64(first+tap)-at) * narrowing
		if r.excludeOutside && (first+tap < 0 || first+tap >= r.in) || d >= reach {
			continue
		} else if weights[tap] = 1 - d; r.mode == "cubic" && d <= 1 { // Keys's kernel
			weights[tap] = ((r.cubic+2)*d-r.cubic-3)*d*d + 1
		} else if r.mode == "cubic" {
			weights[tap] = (d - 2) * (d - 2) * (d - 1) * r.cubic
		}
		total += weights[tap]
	}
	for tap := range weights {
		if total != 0 {
			weights[tap] /= total
		}
	}
	return first, weights
}
