package op

// ReluGrad takes Input and InputGradient, and gives the gradient where Input > 0, and 0 elsewhere.
type ReluGrad struct{}

// ClipGrad takes Input and InputGradient, and gives the gradient where Min < Input < Max, and 0
// elsewhere.
type ClipGrad struct{ Min, Max Scalar }

// SliceGrad puts its InputGradient back where a [Slice] with the same fields reads, in an output
// that is 0 elsewhere, and whose sizes must be declared.
type SliceGrad Slice

// AdamOptimizer takes InputParameters p, InputFirstMoment m, InputSecondMoment v, Gradient g and
// TrainingStep t, which is one number and counts from 1. It gives the next p, m and v:
//
//	m = Beta1*m + (1-Beta1)*g
//	v = Beta2*v + (1-Beta2)*g*g
//	p = p - LearningRate * sqrt(1-Beta2^t)/(1-Beta1^t) * m/(sqrt(v) + Epsilon)
//
// If Beta1, Beta2 and Epsilon are all 0 they are 0.9, 0.999 and 1e-8.
type AdamOptimizer struct{ LearningRate, Beta1, Beta2, Epsilon float64 }

func (ReluGrad) operator()      {}
func (ClipGrad) operator()      {}
func (SliceGrad) operator()     {}
func (AdamOptimizer) operator() {}
