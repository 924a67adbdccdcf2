package graph

import "github.com/weft/weft/op"

// Activate applies any activation, with any fields. Nil leaves x as it is.
func (x Expr) Activate(activation op.Activation) Expr {
	if activation == nil {
		return x
	}
	g, _ := graphOf(x)
	return g.Apply(activation, x)
}

// ParameterizedRelu returns x where x >= 0, and slope*x elsewhere.
func (x Expr) ParameterizedRelu(slope Expr) Expr { return x.apply(op.ParameterizedRelu{}, slope) }

// Relu returns max(x, 0).
func (x Expr) Relu() Expr { return x.apply(op.Relu{}) }

// LeakyRelu returns x where x >= 0, and slope*x elsewhere. The usual slope is 0.01.
func (x Expr) LeakyRelu(slope float64) Expr { return x.apply(op.LeakyRelu{Alpha: slope}) }

// ThresholdedRelu returns x where x > threshold, and 0 elsewhere.
func (x Expr) ThresholdedRelu(threshold float64) Expr {
	return x.apply(op.ThresholdedRelu{Alpha: threshold})
}

// Elu returns x where x >= 0, and alpha*(exp(x) - 1) elsewhere. The usual alpha is 1.
func (x Expr) Elu(alpha float64) Expr { return x.apply(op.Elu{Alpha: alpha}) }

// Celu returns x where x >= 0, and alpha*(exp(x/alpha) - 1) elsewhere. The usual alpha is 1.
func (x Expr) Celu(alpha float64) Expr { return x.apply(op.Celu{Alpha: alpha}) }

// Selu returns [op.ScaledElu] with the constants that make a network self-normalising.
func (x Expr) Selu() Expr { return x.apply(op.ScaledElu{}) }

// Gelu returns x*(1 + erf(x/sqrt(2)))/2.
func (x Expr) Gelu() Expr { return x.apply(op.Gelu{}) }

// Linear returns alpha*x + beta, for floats.
func (x Expr) Linear(alpha, beta float64) Expr { return x.apply(op.Linear{Alpha: alpha, Beta: beta}) }

// Sigmoid returns 1/(1 + exp(-x)).
func (x Expr) Sigmoid() Expr { return x.apply(op.Sigmoid{}) }

// HardSigmoid returns alpha*x + beta held within [0, 1]. Two zeros mean the usual 0.2 and 0.5.
func (x Expr) HardSigmoid(alpha, beta float64) Expr {
	return x.apply(op.HardSigmoid{Alpha: alpha, Beta: beta})
}

// Swish returns x*sigmoid(x), also called SiLU.
func (x Expr) Swish() Expr { return x.apply(op.Swish{}) }

// HardSwish returns x times x/6 + 1/2 held within [0, 1].
func (x Expr) HardSwish() Expr { return x.apply(op.HardSwish{}) }

// ScaledTanh returns alpha*tanh(beta*x).
func (x Expr) ScaledTanh(alpha, beta float64) Expr {
	return x.apply(op.ScaledTanh{Alpha: alpha, Beta: beta})
}

// Softplus returns log(1 + exp(x)).
func (x Expr) Softplus() Expr { return x.apply(op.Softplus{Steepness: 1}) }

// ParametricSoftplus returns alpha*log(1 + exp(beta*x)).
func (x Expr) ParametricSoftplus(alpha, beta float64) Expr {
	return x.apply(op.ParametricSoftplus{Alpha: alpha, Beta: beta})
}

// Softsign returns x/(1 + |x|).
func (x Expr) Softsign() Expr { return x.apply(op.Softsign{}) }

// Shrink moves x toward 0 by bias where its magnitude exceeds threshold, and is 0 elsewhere.
func (x Expr) Shrink(threshold, bias float64) Expr {
	return x.apply(op.Shrink{Threshold: threshold, Bias: bias})
}

// Softmax returns exp(x) over its sum along all of axes together, or along the last axis.
func (x Expr) Softmax(axes ...int) Expr { return x.apply(op.Softmax{Axes: axes}) }

// LogSoftmax returns the logarithm of [Expr.Softmax], without its loss of precision.
func (x Expr) LogSoftmax(axes ...int) Expr { return x.apply(op.LogSoftmax{Axes: axes}) }

// Hardmax returns 1 at the first maximum along all of axes together, or along the last axis, and 0 elsewhere.
func (x Expr) Hardmax(axes ...int) Expr { return x.apply(op.Hardmax{Axes: axes}) }
