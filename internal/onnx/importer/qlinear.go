package importer

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// These are the operators that ONNX Runtime's quantiser writes. A quantised input is followed by its
// scale and its zero point.
func init() {
	defineOne(microsoft+"QLinearSigmoid", func(c *call) *value {
		return c.quantizedAt(3, c.apply(op.Sigmoid{}, c.realAt(0)), c.in(0).Elem)
	})
	defineOne(microsoft+"QLinearLeakyRelu", func(c *call) *value {
		return c.quantizedAt(3, c.apply(op.LeakyRelu{Alpha: c.float("alpha", 0.01)}, c.realAt(0)), c.in(0).Elem)
	})
	defineOne(microsoft+"QLinearMul", func(c *call) *value {
		return c.quantizedAt(6, c.mul(c.realAt(0), c.realAt(3)), c.in(0).Elem)
	})
	defineOne(microsoft+"QLinearWhere", func(c *call) *value {
		return c.quantizedAt(7, c.apply(op.If{}, c.in(0), c.realAt(1), c.realAt(4)), c.in(1).Elem)
	})
	defineOne(microsoft+"QLinearReduceMean", func(c *call) *value {
		return c.quantizedAt(3, reduction(c.with(c.realAt(0)), op.ReduceAverage), c.in(0).Elem)
	})
	defineOne(microsoft+"QLinearGlobalAveragePool", func(c *call) *value { return c.quantizedPooling("GlobalAveragePool") })
	defineOne(microsoft+"QLinearAveragePool", func(c *call) *value { return c.quantizedPooling("AveragePool") })
	defineOne(microsoft+"QLinearConv", func(c *call) *value {
		return c.inLayout(c.flag("channels_last"), c.in(0), func(x *value) *value {
			return c.as("QLinearConv", append([]*value{x}, c.inputs[1:]...)...)
		})
	})
	defineOne(microsoft+"QLinearConcat", quantizedConcat)
	defineOne(microsoft+"QLinearSoftmax", quantizedSoftmax)
	defineOne(microsoft+"QGemm", quantizedGemm)
	define(microsoft+"QAttention", quantizedAttention)
	define(microsoft+"QEmbedLayerNormalization", quantizedEmbedding)
	define(microsoft+"DynamicQuantizeLSTM", quantizedLSTM)

	defineOne(microsoft+"MulInteger", func(c *call) *value { return c.mul(c.centredAt(0), c.centredAt(2)) })
	defineOne(microsoft+"MatMulInteger16", func(c *call) *value {
		t := sumType(c.in(0), c.in(1))
		return c.apply(op.Gemm{}, c.cast(c.in(0), t), c.cast(c.in(1), t))
	})
	defineOne(microsoft+"ReduceSumInteger", func(c *call) *value {
		return reduction(c.with(c.cast(c.in(0), sumType(c.in(0), c.in(0)))), op.ReduceSum)
	})
}

// sumType returns the type in which the products of two narrow integers are added.
func sumType(a, b *value) tensor.DType {
	if a.Elem.IsUnsigned() && b.Elem.IsUnsigned() {
		return tensor.Uint32
	}
	return tensor.Int32
}

// dequantized returns (x-zero)*scale, for one scale and at most one zero point.
func (c *call) dequantized(x, scale, zero *value) *value {
	return c.apply(op.DequantizeLinear{}, x, c.reshape(scale), c.reshape(zero))
}

// realAt returns the numbers that the quantised input in a slot stands for.
func (c *call) realAt(slot int) *value {
	return c.dequantized(c.in(slot), c.in(slot+1), c.optional(slot+2))
}

// quantizedAt quantises x with the scale in a slot and the zero point in the next.
func (c *call) quantizedAt(slot int, x *value, t tensor.DType) *value {
	return c.applyAs(t, nil, op.QuantizeLinear{}, x, c.reshape(c.in(slot)), c.reshape(c.optional(slot+1)))
}

// centredAt returns the input in a slot, less the zero point in the next.
func (c *call) centredAt(slot int) *value {
	return c.sub(c.cast(c.in(slot), tensor.Int32), c.setting(slot+1, scalar(tensor.Int32, 0)))
}

func (c *call) quantizedPooling(operator string) *value {
	pooled := c.inLayout(c.flag("channels_last"), c.realAt(0), func(x *value) *value { return c.as(operator, x) })
	return c.quantizedAt(3, pooled, c.in(0).Elem)
}

func quantizedConcat(c *call) *value {
	var parts []*value
	for slot := 2; slot < len(c.inputs); slot += 3 {
		parts = append(parts, c.quantizedAt(0, c.realAt(slot), c.in(1).Elem))
	}
	return c.concat(c.requiredInt("axis"), parts...)
}

func quantizedSoftmax(c *call) *value {
	standard := c.with(c.realAt(0))
	standard.version = c.requiredInt("opset")
	axes := standard.softmaxAxes()
	if !c.has("axis") {
		axes = []int{-1}
	}
	// ONNX Runtime multiplies by the whole part of 1/scale.
	levels := c.apply(op.Floor{}, c.apply(op.Recip{}, c.reshape(c.in(3))))
	steps := c.mul(c.apply(op.Softmax{Axes: axes}, standard.in(0)), levels)
	return c.applyAs(c.in(0).Elem, nil, op.QuantizeLinear{}, steps, scalar(steps.Elem, 1), c.reshape(c.optional(4)))
}

func quantizedGemm(c *call) *value {
	matrix := func(slot int, transposed string) *value {
		x := c.in(slot)
		c.check(x.rank() == 2, "input %d is %v; it must be a matrix", slot, x.Type)
		if c.flag(transposed) {
			return c.transpose(x, 1, 0)
		}
		return x
	}
	sums := c.apply(op.MatrixMultiplyInteger{}, matrix(0, "transA"), c.optional(2), matrix(3, "transB"), c.optional(5))
	sums = c.plus(sums, c.optional(6))
	scale := c.mul(c.mul(scalar(tensor.Float32, c.float("alpha", 1)), c.reshape(c.in(1))), c.flat(c.in(4)))
	if c.optional(7) == nil {
		return c.mul(c.cast(sums, tensor.Float32), scale)
	}
	// Dividing the scales first rounds as ONNX Runtime does.
	steps := c.mul(c.cast(sums, tensor.Float32), c.div(scale, c.reshape(c.in(7))))
	return c.apply(op.QuantizeLinear{}, steps, scalar(tensor.Float32, 1), c.reshape(c.optional(8)))
}

func quantizedAttention(c *call) []*value {
	c.ranked(0, 3)
	c.ranked(1, 2)
	projected := c.apply(op.MatrixMultiplyIntegerToFloat{}, c.slots(0, 3, 6, 1, 4, 7, 2)...)
	return c.attendToProjected(projected, c.optional(5), c.optional(8), nil)
}

func quantizedEmbedding(c *call) []*value {
	// The tables, then gamma and beta, are inputs 2 to 6.
	const toScale, toZero = 6, 11
	dequantized := func(slot int, x *value) *value {
		return c.dequantized(x, c.in(slot+toScale), c.optional(slot+toZero))
	}
	rows := func(slot int, ids *value) *value { return dequantized(slot, c.gather(c.ranked(slot, 2), ids, 0)) }
	ids := c.ranked(0, 2)
	sum := c.plus(rows(2, ids), rows(3, c.positions(ids.Shape[1])))
	if c.optional(1) != nil {
		sum = c.plus(sum, rows(4, c.in(1)))
	}
	normalization := op.MeanVarianceNormalization{Epsilon: c.float("epsilon", 1e-12)}
	y := c.apply(normalization, sum, dequantized(5, c.in(5)), dequantized(6, c.in(6)))
	return []*value{y, c.maskLengths(ids, c.optional(7))}
}

func quantizedLSTM(c *call) []*value {
	// The weights are [directions, depth, gates*hidden], with a scale for each direction or each column.
	weights := func(slot, scaleSlot int) *value {
		w := c.ranked(slot, 3)
		scale := c.ranked(scaleSlot, 1)
		grid := []sym.Expr{w.Shape[0], sym.Const(1), sym.Product(scale.Shape[1:])}
		expanded := c.apply(op.Dequantize{}, w, c.reshape(scale, grid...), c.reshape(c.in(scaleSlot+1), grid...))
		return c.transpose(expanded, 0, 2, 1)
	}
	lstm := lower.QuantizedLSTM{
		Activations:       c.gates(),
		Direction:         c.travel(),
		ClipThreshold:     c.float("clip", 0),
		CoupleInputForget: c.flag("input_forget"),
	}
	x := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return lower.FakeQuantized(in[0], loop.RowMajor(in[0].Rank()))
	}, c.floating(0))
	return c.add(lstm, nil, append([]*value{x, weights(1, 8), weights(2, 10)}, c.slots(3, 5, 6, 4, 7)...)...)
}
