package importer

import (
	"cmp"
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// A model in QDQ form wraps float operators in DequantizeLinear and QuantizeLinear. The rewrites here
// move each operator onto the 8-bit integers. What is left between a product and its QuantizeLinear,
// such as a residual addition, is element-wise work that the compiler fuses into the product's epilogue.

// maxIntegerDepth is the longest sum of products of 8-bit differences that cannot overflow int32.
const maxIntegerDepth = math.MaxInt32 / (255 * 255)

// quantized is a float32 tensor that is (codes - zero) * scale, for 8-bit codes. zero may be nil.
type quantized struct{ codes, scale, zero *value }

func asQuantized(v *value) (q quantized, ok bool) {
	_, in, ok := madeBy[op.DequantizeLinear](v)
	if !ok || v.Elem != tensor.Float32 || in[0].Elem.Bits() != 8 || in[1].Elem != tensor.Float32 {
		return q, false
	}
	return quantizedOf(in), sym.EqualAll(in[0].Shape, v.Shape)
}

// quantizedOf names the inputs of a QuantizeLinear or a DequantizeLinear.
func quantizedOf(inputs []*value) quantized {
	q := quantized{codes: inputs[0], scale: inputs[1]}
	if len(inputs) > 2 {
		q.zero = inputs[2]
	}
	return q
}

func (q quantized) isPerTensor() bool {
	return q.scale.count().Is(1) && (q.zero == nil || q.zero.count().Is(1))
}

// isPerChannel reports whether the parameters vary along no axis but the given one.
func (q quantized) isPerChannel(axis int) bool {
	for _, p := range []*value{q.scale, q.zero} {
		if p == nil || p.count().Is(1) {
			continue
		}
		if p.rank() != q.codes.rank() || !p.count().Equal(p.Shape[axis]) {
			return false
		}
	}
	return true
}

// hasPlainScale reports whether the scale is one positive constant, which takes no code out of float32's normal range.
func (q quantized) hasPlainScale() bool {
	scale, ok := q.scale.number()
	return ok && q.isPerTensor() && q.scale.Elem == tensor.Float32 && scale > 0x1p-100 && scale < 0x1p100
}

// dequantize applies DequantizeLinear. Codes that the model has just made as int8 are made as uint8 instead,
// with a zero point 128 higher: the values are the same, and x86's dot products take unsigned activations.
// On a GPU that pays only where it does not turn a zero point of 0 into another.
func (c *call) dequantize(t tensor.DType, x, scale, zero *value) *value {
	if x.Elem != tensor.Int8 || x.isKnown() || zero != nil && (zero.data == nil || zero.Elem != x.Elem) {
		return c.applyAs(t, nil, op.DequantizeLinear{}, x, scale, zero)
	}
	if c.options.ForGPU && c.channelZero(zero) == nil {
		return c.applyAs(t, nil, op.DequantizeLinear{}, x, scale, zero)
	}
	if unsigned := c.unsignedCodes(x); unsigned != nil {
		x, zero = unsigned, unsignedZero(zero)
	}
	return c.applyAs(t, nil, op.DequantizeLinear{}, x, scale, zero)
}

// unsignedCodes returns int8 codes plus 128, as uint8, if the step that makes them can as well make those.
func (c *call) unsignedCodes(x *value) *value {
	if x.step == nil || x.home != c.region || x.step.outputs[0] != x {
		return nil
	}
	return c.once(sharing{what: "unsigned", inputs: [2]*value{x}}, func() *value {
		var zeroSlot int
		switch x.step.Op.(type) {
		case op.QuantizeLinear:
			zeroSlot = 2
		case lower.Requantize:
			zeroSlot = 3
		default:
			return nil
		}
		inputs := make([]*value, zeroSlot+1)
		copy(inputs, x.step.inputs)
		if zero := inputs[zeroSlot]; zero != nil && zero.data == nil {
			return nil
		}
		inputs[zeroSlot] = unsignedZero(inputs[zeroSlot])
		unsigned := c.applyAs(tensor.Uint8, nil, x.step.Op, inputs...)
		unsigned.step.Name = x.step.Name
		return unsigned
	})
}

// unsignedZero returns a constant int8 zero point, which may be nil for 0, plus 128.
func unsignedZero(zero *value) *value {
	if zero == nil {
		return scalar(tensor.Uint8, -math.MinInt8)
	}
	data := slices.Clone(zero.data)
	for i := range data {
		data[i] ^= 0x80
	}
	shape, _ := sym.Ints(zero.Shape)
	return constant(zero.name, tensor.Uint8, shape, data)
}

// quantize applies QuantizeLinear, on the integers that x comes from where it can.
func (c *call) quantize(t tensor.DType, x, scale, zero *value) *value {
	plain := c.applyAs(t, nil, op.QuantizeLinear{}, x, scale, zero) // This checks the inputs.
	out := quantized{scale: scale, zero: cmp.Or(zero, scalar(t, 0))}
	if t.Bits() != 8 || out.zero.Elem != t || plain.isKnown() || !out.hasPlainScale() {
		return plain
	}
	return cmp.Or(
		c.requantize(x, out), c.poolCodes(x, out), sameCodes(x, out),
		c.addCodes(x, out), c.rectifyCodes(x, out), plain)
}

// requantize folds out's scale into the multiplier and the bias of an integer product, if x is one.
func (c *call) requantize(x *value, out quantized) *value {
	_, in, ok := madeBy[lower.Rescale](x)
	if !ok {
		return nil
	}
	var bias *value
	if len(in) > 2 && in[2] != nil {
		bias = c.div(in[2], out.scale)
	}
	return c.apply(lower.Requantize{}, in[0], c.div(in[1], out.scale), bias, out.zero)
}

// addCodes returns the codes of x, if that is a sum of quantised tensors, perhaps rectified.
func (c *call) addCodes(x *value, out quantized) *value {
	var add op.Add
	if _, in, ok := madeBy[op.Relu](x); ok {
		x = in[0]
		add.FusedActivation = op.Relu{}
	}
	if plain, in, ok := madeBy[op.Add](x); ok && plain.FusedActivation == nil {
		a, aIsQuantized := asQuantized(in[0])
		b, bIsQuantized := asQuantized(in[1])
		if aIsQuantized && bIsQuantized {
			return c.addInSteps(add, a, b, out)
		}
	}
	return nil
}

// addInSteps adds a and b in steps of out's scale, so that no element is divided, as ONNX Runtime's QLinearAdd does.
// It returns nil unless the scales are plain.
func (c *call) addInSteps(add op.Add, a, b, out quantized) *value {
	first, second := c.inSteps(a, out), c.inSteps(b, out)
	if first == nil || second == nil {
		return nil
	}
	return c.roundSteps(c.apply(add, first, second), out)
}

// inSteps returns q's value in steps of out's scale, or nil unless both scales and their ratio are plain.
func (c *call) inSteps(q, out quantized) *value {
	if !q.hasPlainScale() || !out.hasPlainScale() {
		return nil
	}
	scale, _ := q.scale.number()
	outScale, _ := out.scale.number()
	q.scale = scalar(tensor.Float32, scale/outScale)
	if !q.hasPlainScale() {
		return nil
	}
	return c.apply(op.DequantizeLinear{}, q.codes, q.scale, q.zero)
}

// roundSteps returns the codes of a value that is given in steps of out's scale.
func (c *call) roundSteps(steps *value, out quantized) *value {
	return c.apply(op.QuantizeLinear{}, steps, scalar(tensor.Float32, 1), out.zero)
}

// rectifyCodes returns the codes of x, if that is the Relu of a quantised tensor, as in symmetric models.
func (c *call) rectifyCodes(x *value, out quantized) *value {
	_, in, ok := madeBy[op.Relu](x)
	if !ok {
		return nil
	}
	q, ok := asQuantized(in[0])
	if !ok {
		return nil
	}
	steps := c.inSteps(q, out)
	if steps == nil {
		return nil
	}
	if sameCodes(in[0], out) != nil && q.codes.home == c.region { // One rounding then does for two.
		steps = cmp.Or(c.unrounded(q), steps)
	}
	return c.roundSteps(c.apply(op.Relu{}, steps), out)
}

// unrounded returns the steps that q's codes were rounded from, if it can.
func (c *call) unrounded(q quantized) *value {
	zero, _ := cmp.Or(q.zero, scalar(q.codes.Elem, 0)).number()
	if _, in, ok := madeBy[lower.Requantize](q.codes); ok && in[3].is(zero) {
		return c.apply(lower.Rescale{}, in[:3]...)
	}
	_, in, ok := madeBy[op.QuantizeLinear](q.codes)
	if ok && len(in) > 2 && in[2] != nil && in[2].is(zero) && in[1].is(1) && in[0].Elem == tensor.Float32 {
		return in[0]
	}
	return nil
}

// poolCodes averages the codes themselves, if x is the average pooling of a quantised tensor.
func (c *call) poolCodes(x *value, out quantized) *value {
	fitted, in, ok := madeBy[lower.Fitted](x)
	if !ok {
		fitted.Op, in, _ = madeBy[op.AveragePooling](x)
	}
	pooling, ok := fitted.Op.(op.AveragePooling)
	if !ok || in == nil {
		return nil
	}
	q, ok := asQuantized(in[0])
	if !ok || !q.isPerTensor() {
		return nil
	}
	fitted.Op = op.QuantizedLinearAveragePooling(pooling)
	return c.apply(fitted, q.codes, q.scale, q.zero, out.scale, out.zero)
}

// sameCodes returns the codes that x was dequantised from, if out would give them back.
func sameCodes(x *value, out quantized) *value {
	q, ok := asQuantized(x)
	if !ok || !q.isPerTensor() || q.codes.Elem != out.zero.Elem {
		return nil
	}
	scale, _ := out.scale.number()
	zero, zeroKnown := out.zero.number()
	if !zeroKnown || !q.scale.is(scale) || !cmp.Or(q.zero, scalar(q.codes.Elem, 0)).is(zero) {
		return nil
	}
	return q.codes
}

// maxPoolCodes returns MaxPool's result from the largest codes, if its input is quantised and no window is all padding.
func (c *call) maxPoolCodes(pooling op.MaxPooling) *value {
	q, ok := asQuantized(c.in(0))
	if !ok || !q.hasPlainScale() || c.wants(1) {
		return nil
	}
	for axis, taps := range pooling.WindowSize {
		padding := max(entry(pooling.StartPadding, axis, 0), entry(pooling.EndPadding, axis, 0))
		if padding >= taps || entry(pooling.Dilations, axis, 1) != 1 {
			return nil
		}
	}
	return c.apply(op.DequantizeLinear{}, c.apply(c.fitted(pooling), q.codes), q.scale, q.zero)
}

// integerOperands returns the operands of a product with the given depth, if it can be
// done on their codes. b may have parameters for each of the result's channels, along an axis.
func integerOperands(a, b *value, channelAxis int, depth sym.Expr) (qa, qb quantized, ok bool) {
	qa, aIsQuantized := asQuantized(a)
	qb, bIsQuantized := asQuantized(b)
	fits := sym.AtMost(depth, sym.Const(maxIntegerDepth))
	return qa, qb, aIsQuantized && bIsQuantized && fits && qa.isPerTensor() && qb.isPerChannel(channelAxis)
}

// channelZero returns the zero points of weights as a vector, or nil if they are all 0, as they usually are.
func (c *call) channelZero(zero *value) *value {
	if zero == nil {
		return nil
	}
	stored := zero
	if _, in, ok := madeBy[lower.Reshape](zero); ok {
		stored = in[0]
	}
	if stored.data != nil && !slices.ContainsFunc(stored.data, func(b byte) bool { return b != 0 }) {
		return nil
	}
	return c.flat(zero)
}

// convolveCodes returns y, a Conv's result, from an integer convolution if its operands are quantised.
func (c *call) convolveCodes(y *value) *value {
	filter := c.in(1)
	x, w, ok := integerOperands(c.in(0), filter, 0, sym.Product(filter.Shape[1:]))
	if !ok || y.isKnown() {
		return y
	}
	sums := c.apply(c.fitted(c.integerConvolution()), x.codes, x.zero, w.codes, c.channelZero(w.zero))
	multiplier := c.along(c.mul(c.flat(w.scale), c.reshape(x.scale)), 1, y.rank())
	bias := c.optional(2)
	if bias != nil && bias.rank() == 1 {
		bias = c.along(bias, 1, y.rank())
	}
	return c.apply(lower.Rescale{}, sums, multiplier, bias)
}

// multiplyCodes returns y, the result of a Gemm of a, b and an optional
// bias, from an integer product if a and b are quantised.
func (c *call) multiplyCodes(y *value, o op.Gemm, a, b, bias *value) *value {
	isOne := func(factor *float64) bool { return factor == nil || *factor == 1 }
	if y.isKnown() || a.rank() < 2 || b.rank() < 2 || o.TransA || !isOne(o.Alpha) || !isOne(o.Beta) {
		return y
	}
	columnAxis := b.rank() - 1
	if o.TransB {
		columnAxis--
	}
	x, w, ok := integerOperands(a, b, columnAxis, a.Shape[a.rank()-1])
	if !ok {
		return y
	}
	if o.TransB {
		w.codes = c.transpose(w.codes, 1, 0) // Only ONNX's Gemm transposes, and its B is a matrix.
	}
	sums := c.apply(op.MatrixMultiplyInteger{}, x.codes, x.zero, w.codes, c.channelZero(w.zero))
	return c.apply(lower.Rescale{}, sums, c.mul(c.flat(w.scale), c.reshape(x.scale)), bias)
}
