package op

// Relu gives max(x, 0) of its Input x. NaN stays NaN.
type Relu struct{}

// LeakyRelu gives its Input x where x >= 0, and Alpha*x elsewhere. Alpha is usually 0.01.
type LeakyRelu struct{ Alpha float64 }

// ThresholdedRelu gives its Input x where x > Alpha, and 0 elsewhere. Alpha is usually 1.
type ThresholdedRelu struct{ Alpha float64 }

// Elu gives its Input x where x >= 0, and Alpha*(exp(x) - 1) elsewhere. Alpha is usually 1.
type Elu struct{ Alpha float64 }

// Celu gives its Input x where x >= 0, and Alpha*(exp(x/Alpha) - 1) elsewhere. An Alpha of 0 means
// 1.
type Celu struct{ Alpha float64 }

// ScaledElu gives Gamma times the [Elu] of its Input. If both fields are 0 they are 1.6732632 and
// 1.050701, which make it SELU.
type ScaledElu struct{ Alpha, Gamma float64 }

// Gelu gives x*(1 + erf(x/sqrt(2)))/2 of its Input x.
type Gelu struct{}

// Linear gives Alpha*x + Beta of its Input x.
type Linear struct{ Alpha, Beta float64 }

// Sigmoid gives 1/(1 + exp(-x)) of its Input x.
type Sigmoid struct{}

// HardSigmoid gives Alpha*x + Beta of its Input x, held within [0, 1]. If both fields are 0 they
// are 0.2 and 0.5.
type HardSigmoid struct{ Alpha, Beta float64 }

// Swish gives x*sigmoid(SigmoidInputScale*x) of its Input x. A scale of 0 means 1, which is SiLU.
type Swish struct{ SigmoidInputScale float64 }

// HardSwish gives its Input times its [HardSigmoid]. If both fields are 0 they are 1/6 and 0.5.
type HardSwish struct{ Alpha, Beta float64 }

// ScaledTanh gives Alpha*tanh(Beta*x) of its Input x. Alpha is usually 1, and Beta 0.5.
type ScaledTanh struct{ Alpha, Beta float64 }

// Softplus gives log(1 + exp(Steepness*x))/Steepness of its Input x. A Steepness of 0 means 1.
type Softplus struct{ Steepness float64 }

// ParametricSoftplus gives Alpha*log(1 + exp(Beta*x)) of its Input x.
type ParametricSoftplus struct{ Alpha, Beta float64 }

// Softsign gives x/(1 + |x|) of its Input x.
type Softsign struct{}

// Shrink gives x - Bias where its Input x exceeds Threshold, x + Bias where x is below -Threshold,
// and 0 elsewhere. Threshold is usually 0.5.
type Shrink struct{ Bias, Threshold float64 }

// Softmax gives exp(x) of its Input x, divided by the sum of that over all of Axes together. No
// Axes means the last one.
type Softmax struct{ Axes []int }

// LogSoftmax gives the logarithm of the [Softmax] of its Input.
type LogSoftmax struct{ Axes []int }

// Hardmax gives 1 at the first maximum of its Input over all of Axes together, and 0 elsewhere. No
// Axes means the last one. NaN counts as the maximum.
type Hardmax struct{ Axes []int }

// ParameterizedRelu takes Input and Slope, and gives x where the input x >= 0, and Slope*x
// elsewhere.
type ParameterizedRelu struct{}

func (Relu) operator()               {}
func (LeakyRelu) operator()          {}
func (ThresholdedRelu) operator()    {}
func (Elu) operator()                {}
func (Celu) operator()               {}
func (ScaledElu) operator()          {}
func (Gelu) operator()               {}
func (Linear) operator()             {}
func (Sigmoid) operator()            {}
func (HardSigmoid) operator()        {}
func (Swish) operator()              {}
func (HardSwish) operator()          {}
func (ScaledTanh) operator()         {}
func (Softplus) operator()           {}
func (ParametricSoftplus) operator() {}
func (Softsign) operator()           {}
func (Shrink) operator()             {}
func (Softmax) operator()            {}
func (LogSoftmax) operator()         {}
func (Hardmax) operator()            {}
func (ParameterizedRelu) operator()  {}

func (Relu) activation()               {}
func (LeakyRelu) activation()          {}
func (ThresholdedRelu) activation()    {}
func (Elu) activation()                {}
func (Celu) activation()               {}
func (ScaledElu) activation()          {}
func (Gelu) activation()               {}
func (Linear) activation()             {}
func (Sigmoid) activation()            {}
func (HardSigmoid) activation()        {}
func (Swish) activation()              {}
func (HardSwish) activation()          {}
func (ScaledTanh) activation()         {}
func (Softplus) activation()           {}
func (ParametricSoftplus) activation() {}
func (Softsign) activation()           {}
func (Shrink) activation()             {}
func (Softmax) activation()            {}
