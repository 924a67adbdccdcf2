package op

// BatchNormalization normalises with given statistics:
//
//	Output = FusedActivation(Scale*(Input - Mean)/sqrt(Variance + Epsilon) + Bias)
//
// Inputs: Input, Mean, Variance, Scale, Bias. The parameters of every
// normalisation broadcast to Input as in numpy, so one for each channel of an
// image is [1, C, 1, 1] or [C, 1, 1]. They may be of another float type than Input.
// Epsilon is usually 1e-5; left at 0, it makes a variance of 0 give NaN or an infinity.
type BatchNormalization struct {
	Epsilon         float64
	FusedActivation Activation
}

// BatchNormalizationTraining is [BatchNormalization] with the mean and the
// population variance of Input over the axes where Scale has size 1.
//
// Inputs: Input, Scale, Bias, and the optional FusedAdd, which is added before
// the activation. Outputs: Output, and Mean and Variance, which are like Scale.
// It keeps no running averages.
type BatchNormalizationTraining struct {
	Epsilon         float64
	FusedActivation Activation
}

// BatchNormalizationGrad is the gradient of [BatchNormalization].
//
// Inputs: Input, InputGradient (g), Mean, Variance, Scale. With r = 1/sqrt(Variance
// + Epsilon) and h = (Input - Mean)*r, the outputs are g*Scale*r, the gradient of
// Scale, sum(g*h), and that of Bias, sum(g). Sums run over the axes where Scale has size 1.
type BatchNormalizationGrad struct{ Epsilon float64 }

// BatchNormalizationTrainingGrad is the gradient of [BatchNormalizationTraining].
// It differs from [BatchNormalizationGrad] in its first output, which is
//
//	Scale*r*(g - mean(g) - h*mean(g*h))
type BatchNormalizationTrainingGrad struct{ Epsilon float64 }

// MeanVarianceNormalization is layer, instance, group and RMS normalisation:
//
//	Output = FusedActivation(Scale*(Input - mean)/sqrt(variance + Epsilon) + Bias)
//
// with the mean and the population variance of Input over Axes. Inputs: Input,
// and the optional Scale and Bias.
type MeanVarianceNormalization struct {
	// Axes is the last axis when empty.
	Axes []int
	// SkipMean takes the mean to be 0, which gives RMS normalisation. It is the opposite of DirectML's UseMean.
	SkipMean bool
	// SkipVariance leaves out the division. It is the opposite of DirectML's UseVariance and NormalizeVariance.
	SkipVariance    bool
	Epsilon         float64
	FusedActivation Activation
}

// LocalResponseNormalization divides Input [N, C, spatial...] by
//
//	(Bias + Alpha/LocalSize * sum of the squares in a window)^Beta
//
// The window reaches (LocalSize-1)/2 back and LocalSize/2 forward, clipped to the
// tensor. It runs across channels, or else along every spatial axis; the divisor
// of Alpha is LocalSize in both cases. Alpha is usually 1e-4, Beta 0.75 and Bias 1.
type LocalResponseNormalization struct {
	CrossChannel      bool
	LocalSize         int
	Alpha, Beta, Bias float64
}

// LocalResponseNormalizationGrad is the gradient of the [LocalResponseNormalization]
// with the same fields. Inputs: Input, InputGradient.
type LocalResponseNormalizationGrad LocalResponseNormalization

// LpNormalization divides Input by max(norm, Epsilon), with its P-norm along
// Axis. Where both are 0 the result is 0.
type LpNormalization struct {
	Axis    int
	Epsilon float64
	// P is 1 or 2. It is 2 when 0.
	P int
}

func (BatchNormalization) operator()             {}
func (BatchNormalizationTraining) operator()     {}
func (BatchNormalizationGrad) operator()         {}
func (BatchNormalizationTrainingGrad) operator() {}
func (MeanVarianceNormalization) operator()      {}
func (LocalResponseNormalization) operator()     {}
func (LocalResponseNormalizationGrad) operator() {}
func (LpNormalization) operator()                {}
