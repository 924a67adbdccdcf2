package importer

import (
	"math"
	"slices"
	"strings"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// These are the fusions, and the forms with channels last, that ONNX Runtime's optimisers write.
// Each is taken apart again here, and left to the compiler's own fusion.
func init() {
	defineOne(microsoft+"FusedConv", func(c *call) *value {
		return c.afterConvolution(c.as("Conv", c.slots(0, 1, 2)...))
	})
	defineOne(microsoft+"NhwcFusedConv", func(c *call) *value {
		convolve := func(x *value) *value { return c.as("Conv", x, c.in(1), c.optional(2)) }
		return c.afterConvolution(c.inLayout(true, c.in(0), convolve))
	})
	defineOne(microsoft+"NhwcConv", func(c *call) *value {
		filter := c.ranked(1, 3)
		filter = c.moveAxis(filter, filter.rank()-1, 1)
		return c.inLayout(true, c.in(0), func(x *value) *value { return c.as("Conv", x, filter, c.optional(2)) })
	})
	defineOne(microsoft+"NhwcMaxPool", func(c *call) *value {
		return c.inLayout(true, c.in(0), func(x *value) *value { return c.as("MaxPool", x) })
	})
	defineOne(microsoft+"FusedGemm", func(c *call) *value { return c.afterProduct(c.as("Gemm", c.inputs...)) })
	defineOne(microsoft+"FusedMatMul", fusedMatMul)
	defineOne(microsoft+"TransposeMatMul", fusedMatMul)
	defineOne(microsoft+"FusedMatMulActivation", func(c *call) *value { return c.afterProduct(fusedMatMul(c)) })
	defineOne(microsoft+"GemmFastGelu", func(c *call) *value {
		return c.gelu(c.apply(op.Gemm{}, c.in(0), c.in(1), c.optional(2)), true)
	})
	defineOne(microsoft+"GroupNorm", func(c *call) *value { return c.normalizeGroups(c.ranked(0, 3)) })
	define(microsoft+"SkipGroupNorm", skipGroupNorm)
	defineOne(microsoft+"BiasAdd", func(c *call) *value { return c.plus(c.plus(c.in(0), c.in(1)), c.in(2)) })
	defineOne(microsoft+"BiasSplitGelu", func(c *call) *value {
		left, right := c.halves(c.plus(c.ranked(0, 1), c.in(1)))
		return c.mul(left, c.gelu(right, false))
	})
	defineOne(microsoft+"BiasSoftmax", biasSoftmax)
	defineOne(microsoft+"GatedAdd", func(c *call) *value { return c.plus(c.in(0), c.mul(c.in(1), c.in(2))) })
	defineOne(microsoft+"GatedRMSNorm", gatedRMSNorm)
	defineOne(microsoft+"EngramGate", engramGate)
}

// with returns the same node with other inputs.
func (c *call) with(inputs ...*value) *call {
	other := *c
	other.inputs = inputs
	return &other
}

// as returns the first result of another operator, which reads this node's attributes.
func (c *call) as(operator string, inputs ...*value) *value {
	return converters[operator](c.with(inputs...))[0]
}

// inLayout applies an operator that expects channels on axis 1 to an image that may have them last.
func (c *call) inLayout(isChannelsLast bool, x *value, operator func(x *value) *value) *value {
	if !isChannelsLast {
		return operator(x)
	}
	c.check(x.rank() >= 3, "its input is %v; it must have at least 3 axes", x.Type)
	last := x.rank() - 1
	return c.moveAxis(operator(c.moveAxis(x, last, 1)), 1, last)
}

// halves cuts x in two along its last axis.
func (c *call) halves(x *value) (left, right *value) {
	last := x.rank() - 1
	half := x.Shape[last].DivInt(2)
	parts := c.pieces(x, last, half, half)
	return parts[0], parts[1]
}

func (c *call) silu(x *value) *value { return c.apply(op.Swish{}, x) }

// afterConvolution adds a fused convolution's residual, and applies its activation.
func (c *call) afterConvolution(y *value) *value {
	y = c.plus(y, c.optional(3))
	parameters := c.floats("activation_params")
	return c.activate(y, func(position int, _ string, usual float32) float64 {
		return entry(parameters, position, float64(usual))
	})
}

// afterProduct applies a fused matrix product's activation.
func (c *call) afterProduct(y *value) *value {
	return c.activate(y, func(_ int, name string, usual float32) float64 { return c.float("activation_"+name, usual) })
}

// activate applies the operator that the attribute "activation" names. Some
// nodes list that operator's parameters by position, and others name them.
func (c *call) activate(x *value, parameter func(position int, name string, usual float32) float64) *value {
	alpha := func(usual float32) float64 { return parameter(0, "alpha", usual) }
	beta := func(usual float32) float64 { return parameter(1, "beta", usual) }
	name := ""
	if c.has("activation") {
		name = strings.Join(c.required("activation").Texts, "")
	}
	var activation op.Activation
	switch name {
	case "":
		return x
	case "Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish", "Gelu":
		return c.as(name, x)
	case "Clip":
		return c.as(name, x, scalar(x.Elem, alpha(0)), scalar(x.Elem, beta(0)))
	case "Softmax":
		return c.apply(op.Softmax{Axes: []int{c.int("activation_axis", -1)}}, x)
	case "LeakyRelu":
		activation = op.LeakyRelu{Alpha: alpha(0.01)}
	case "Elu":
		activation = op.Elu{Alpha: alpha(1)}
	case "Celu":
		activation = op.Celu{Alpha: alpha(1)}
	case "ThresholdedRelu":
		activation = op.ThresholdedRelu{Alpha: alpha(1)}
	case "HardSigmoid":
		activation = op.HardSigmoid{Alpha: alpha(0.2), Beta: beta(0.5)}
	case "Selu":
		activation = op.ScaledElu{Alpha: alpha(1.6732632), Gamma: parameter(1, "gamma", 1.050701)}
	case "ScaledTanh":
		activation = op.ScaledTanh{Alpha: alpha(1), Beta: beta(1)}
	case "ParametricSoftplus":
		activation = op.ParametricSoftplus{Alpha: alpha(1), Beta: beta(1)}
	default:
		c.refuse(ErrUnsupported, "activation %q", name)
	}
	return c.apply(lower.Literally(activation), x)
}

func fusedMatMul(c *call) *value {
	operand := func(slot int, transposesBatch string) *value {
		if !c.flag(transposesBatch) {
			return c.in(slot)
		}
		x := c.ranked(slot, 3)
		return c.moveAxis(x, 0, x.rank()-2)
	}
	o := op.Gemm{TransA: c.flag("transA"), TransB: c.flag("transB"), Alpha: new(c.float("alpha", 1))}
	return c.apply(o, operand(0, "transBatchA"), operand(1, "transBatchB"))
}

// channelAxis returns where the input of a GroupNorm has its channels.
func (c *call) channelAxis() int {
	if c.int("channels_last", 1) != 0 {
		return c.in(0).rank() - 1
	}
	return 1
}

// normalizeGroups is GroupNorm of x.
func (c *call) normalizeGroups(x *value) *value {
	axis := c.channelAxis()
	groups := sym.Const(c.positive("groups"))
	channels := []sym.Expr{groups, x.Shape[axis].Div(groups)}
	grouped := c.reshape(x, slices.Concat(x.Shape[:axis], channels, x.Shape[axis+1:])...)
	perChannel := func(slot int) *value {
		return c.reshape(c.in(slot), slices.Concat(channels, ones(x.rank()-axis-1))...)
	}
	axes := slices.Delete(loop.RowMajor(grouped.rank()), axis, axis+1)[1:]
	o := op.MeanVarianceNormalization{Axes: axes, Epsilon: c.epsilon()}
	y := c.apply(o, c.cast(grouped, c.in(1).Elem), perChannel(1), perChannel(2))
	if c.requiredInt("activation") != 0 {
		y = c.silu(y)
	}
	return c.reshape(c.cast(y, x.Elem), x.Shape...)
}

func skipGroupNorm(c *call) []*value {
	x := c.ranked(0, 3)
	skip := c.in(3)
	if skip.rank() == 2 {
		shape := loop.Replace(ones(x.rank()), 0, skip.Shape[0])
		skip = c.reshape(skip, loop.Replace(shape, c.channelAxis(), skip.Shape[1])...)
	}
	sum := c.plus(c.plus(x, skip), c.along(c.optional(4), c.channelAxis(), x.rank()))
	c.check(sum.rank() == x.rank(), "skip is %v, which does not fit %v", skip.Type, x.Type)
	return []*value{c.normalizeGroups(sum), sum}
}

// biasSoftmax takes its input as rows. Those of the bias are each used for several in a row, or else in turn.
func biasSoftmax(c *call) *value {
	x := c.in(0)
	axis := c.axis(c.int("axis", 1), x.rank())
	width := sym.Product(x.Shape[axis:])
	biasRows := c.in(1).count().Div(width)
	repeats := sym.Product(x.Shape[:axis]).Div(biasRows)
	shape := []sym.Expr{repeats, biasRows, width}
	biasShape := shape[1:]
	if c.flag("is_inner_broadcast") {
		shape = []sym.Expr{biasRows, repeats, width}
		biasShape = loop.Replace(shape, 1, sym.Const(1))
	}
	sum := c.plus(c.reshape(x, shape...), c.reshape(c.in(1), biasShape...))
	return c.reshape(c.apply(op.Softmax{Axes: []int{2}}, sum), x.Shape...)
}

func gatedRMSNorm(c *call) *value {
	x := c.ranked(0, 1)
	scale := c.cast(c.flat(c.in(1)), tensor.Float32)
	last := x.rank() - 1
	heads := []sym.Expr{x.Shape[last].Div(scale.Shape[0]), scale.Shape[0]}
	rows := c.reshape(c.cast(x, tensor.Float32), slices.Concat(x.Shape[:last], heads)...)
	normalized := c.apply(op.MeanVarianceNormalization{SkipMean: true, Epsilon: c.epsilon()}, rows, scale)
	gate := c.silu(c.cast(c.in(2), tensor.Float32))
	return c.cast(c.mul(c.reshape(normalized, x.Shape...), gate), x.Elem)
}

func engramGate(c *call) *value {
	normalized := func(slot int) *value {
		o := op.MeanVarianceNormalization{SkipMean: true, Epsilon: c.epsilon()}
		return c.apply(o, c.cast(c.ranked(slot, 4), tensor.Float32), c.cast(c.in(slot+3), tensor.Float32))
	}
	products := c.mul(normalized(0), normalized(1))
	scale := scalar(tensor.Float32, 1/math.Sqrt(float64(c.static(products.Shape[3])[0])))
	dots := c.mul(c.reduce(op.ReduceSum, products, 3), scale)
	const least = 1e-6
	roots := c.apply(op.Sqrt{}, c.apply(op.Max{}, c.apply(op.Abs{}, dots), scalar(tensor.Float32, least)))
	gate := c.apply(op.Sigmoid{}, c.mul(c.apply(op.Sign{}, dots), roots))
	return c.mul(c.cast(gate, c.in(2).Elem), c.unsqueeze(c.ranked(2, 3), 2))
}
