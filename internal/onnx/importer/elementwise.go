package importer

import (
	"math"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// plain holds the operators that take ONNX's inputs as they are, and no attribute.
var plain = map[string]op.Operator{
	"Abs": op.Abs{}, "Acos": op.Acos{}, "Acosh": op.Acosh{}, "Asin": op.Asin{}, "Asinh": op.Asinh{},
	"Atan": op.Atan{}, "Atanh": op.Atanh{}, "Ceil": op.Ceil{}, "Cos": op.Cos{}, "Cosh": op.Cosh{},
	"Erf": op.Erf{}, "Exp": op.Exp{}, "Floor": op.Floor{}, "Log": op.Log{}, "Neg": op.Negate{},
	"Reciprocal": op.Recip{}, "Round": op.Round{}, "Sin": op.Sin{}, "Sinh": op.Sinh{},
	"Sqrt": op.Sqrt{}, "Tan": op.Tan{}, "Tanh": op.Tanh{}, "IsNaN": op.IsNaN{},

	"Add": op.Add{}, "Sub": op.Subtract{}, "Mul": op.Multiply{}, "Div": op.Divide{}, "Pow": op.Pow{},

	"Equal": op.LogicalEquals{}, "Greater": op.LogicalGreaterThan{}, "GreaterOrEqual": op.LogicalGreaterThanOrEqual{},
	"Less": op.LogicalLessThan{}, "LessOrEqual": op.LogicalLessThanOrEqual{}, "Where": op.If{},
	"And": op.LogicalAnd{}, "Or": op.LogicalOr{}, "Xor": op.LogicalXor{}, "Not": op.LogicalNot{},
	"BitwiseAnd": op.BitAnd{}, "BitwiseOr": op.BitOr{}, "BitwiseXor": op.BitXor{}, "BitwiseNot": op.BitNot{},

	"Relu": op.Relu{}, "PRelu": op.ParameterizedRelu{}, "Sigmoid": op.Sigmoid{}, "Softplus": op.Softplus{},
	"Softsign": op.Softsign{}, "HardSwish": op.HardSwish{},
}

func init() {
	for name, operator := range plain {
		defineOne(name, func(c *call) *value { return c.recognize(c.apply(operator, c.broadcast(0, c.operands()...)...)) })
	}
	for name, operator := range map[string]func(c *call) op.Operator{
		"Celu":            func(c *call) op.Operator { return op.Celu{Alpha: c.float("alpha", 1)} },
		"Elu":             func(c *call) op.Operator { return op.Elu{Alpha: c.float("alpha", 1)} },
		"LeakyRelu":       func(c *call) op.Operator { return op.LeakyRelu{Alpha: c.float("alpha", 0.01)} },
		"ThresholdedRelu": func(c *call) op.Operator { return op.ThresholdedRelu{Alpha: c.float("alpha", 1)} },
		"Swish":           func(c *call) op.Operator { return lower.Literally(op.Swish{SigmoidInputScale: c.float("alpha", 1)}) },
		"HardSigmoid": func(c *call) op.Operator {
			return lower.Literally(op.HardSigmoid{Alpha: c.float("alpha", 0.2), Beta: c.float("beta", 0.5)})
		},
		"Selu": func(c *call) op.Operator {
			return lower.Literally(op.ScaledElu{Alpha: c.float("alpha", 1.6732632), Gamma: c.float("gamma", 1.050701)})
		},
		"Shrink": func(c *call) op.Operator {
			return op.Shrink{Bias: c.float("bias", 0), Threshold: c.float("lambd", 0.5)}
		},
		"Mod":      modulus,
		"BitShift": bitShift,
	} {
		defineOne(name, func(c *call) *value { return c.apply(operator(c), c.broadcast(0, c.inputs...)...) })
	}
	defineOne("Identity", func(c *call) *value { return c.optional(0) })
	defineOne("Max", func(c *call) *value { return c.combine(op.Max{}) })
	defineOne("Min", func(c *call) *value { return c.combine(op.Min{}) })
	defineOne("Sum", func(c *call) *value { return c.combine(op.Add{}) })
	defineOne("Mean", func(c *call) *value {
		return c.div(c.combine(op.Add{}), scalar(c.in(0).Elem, float64(len(c.inputs))))
	})
	defineOne("Cast", func(c *call) *value { return c.cast(c.in(0), c.elementType("to", 0)) })
	defineOne("CastLike", func(c *call) *value { return c.cast(c.in(0), c.in(1).Elem) })
	defineOne("Gelu", func(c *call) *value { return c.gelu(c.in(0), c.choice("approximate", "none", "tanh") == "tanh") })
	defineOne("Mish", func(c *call) *value { return c.mul(c.in(0), c.apply(op.Tanh{}, c.apply(op.Softplus{}, c.in(0)))) })
	defineOne("SwiGLU", func(c *call) *value { return c.mul(c.as("Swish", c.in(0)), c.in(1)) })
	defineOne("Sign", sign)
	defineOne("Clip", clip)
	defineOne("IsInf", isInfinite)
	defineOne("BitCast", bitCast)
}

func (c *call) plus(a, b *value) *value {
	if b == nil {
		return a
	}
	return c.apply(op.Add{}, a, b)
}

func (c *call) sub(a, b *value) *value { return c.apply(op.Subtract{}, a, b) }
func (c *call) mul(a, b *value) *value { return c.apply(op.Multiply{}, a, b) }
func (c *call) div(a, b *value) *value { return c.apply(op.Divide{}, a, b) }

func (c *call) cast(x *value, t tensor.DType) *value {
	if x.Elem == t {
		return x
	} else if t.IsMinifloat() {
		return c.encoded(x, t)
	} else if !x.Elem.IsInteger() && t.Bits() < 8 { // ONNX keeps the low bits where op.Cast would saturate.
		x = c.cast(x, tensor.Int32)
	}
	return c.applyAs(t, nil, op.Cast{}, x)
}

func (c *call) combine(operator op.Operator) *value {
	total := c.in(0)
	for slot := 1; slot < len(c.inputs); slot++ {
		total = c.apply(operator, c.broadcast(0, total, c.in(slot))...)
	}
	return total
}

func modulus(c *call) op.Operator {
	if c.flag("fmod") {
		return op.ModulusTruncate{}
	}
	return op.ModulusFloor{}
}

func bitShift(c *call) op.Operator {
	if c.choice(c.required("direction").Name, "LEFT", "RIGHT") == "LEFT" {
		return op.BitShiftLeft{}
	}
	return op.BitShiftRight{}
}

func (c *call) gelu(x *value, approximate bool) *value {
	if !approximate {
		return c.apply(op.Gelu{}, x)
	}
	c.check(x.Elem.IsFloat(), "its input is %v; it must hold floats", x.Type)
	// (1 + tanh(u))/2 is sigmoid(2u).
	return c.each(x.Elem, func(x ...*loop.Expr) *loop.Expr {
		u := x[0].Mul(x[0]).Times(0.044715).Plus(1).Mul(x[0])
		return x[0].Mul(loop.Call(maths.Sigmoid, u.Times(2*math.Sqrt(2/math.Pi))))
	}, x)
}

func sign(c *call) *value {
	x := c.in(0)
	if !x.Elem.IsFloat() {
		return c.apply(op.Sign{}, x)
	}
	return c.apply(op.If{}, c.apply(op.IsNaN{}, x), x, c.apply(op.Sign{}, x))
}

func clip(c *call) *value {
	x := c.in(0)
	for slot, bound := range []struct {
		name     string
		operator op.Operator
	}{{"min", op.Max{}}, {"max", op.Min{}}} {
		if limit := c.optional(slot + 1); limit != nil {
			x = c.apply(bound.operator, x, c.reshape(limit))
		} else if c.has(bound.name) {
			x = c.apply(bound.operator, x, scalar(x.Elem, c.float(bound.name, 0)))
		}
	}
	return x
}

func isInfinite(c *call) *value {
	x := c.floating(0)
	switch positive, negative := c.int("detect_positive", 1) != 0, c.int("detect_negative", 1) != 0; {
	case positive && negative:
		return c.apply(op.IsInfinity{}, x)
	case positive:
		return c.apply(op.IsInfinity{InfinityMode: op.PositiveInfinity}, x)
	case negative:
		return c.apply(op.IsInfinity{InfinityMode: op.NegativeInfinity}, x)
	}
	return c.fill(x.Shape, scalar(tensor.Bool, 0))
}

func bitCast(c *call) *value {
	from, to := c.in(0).Elem, c.elementType("to", 0)
	c.check(from.Bits() == to.Bits(), "%v and %v differ in width", from, to)
	return c.each(to, func(x ...*loop.Expr) *loop.Expr { return loop.FromBits(to, x[0].ToBits(from)) }, c.in(0))
}
