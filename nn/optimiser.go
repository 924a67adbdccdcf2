package nn

import (
	"cmp"
	"math"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/fault"
)

// Optimiser is [SGD] or [AdamW].
type Optimiser interface {
	validate() error
	// schedule returns the numbers that change from one update to the next, which counts from 1.
	schedule(rate float64, update int64) []float32
	// countsUpdates reports whether the schedule depends on the update.
	countsUpdates() bool
	// move returns the weight after one update.
	move(u update) graph.Expr
}

// update is what an optimiser is told of one weight.
type update struct {
	weight, gradient graph.Expr
	decays           bool
	schedule         []graph.Expr
	// advance replaces some state of this weight, which starts at 0, by what next makes of it, and returns that.
	advance func(name string, next func(last graph.Expr) graph.Expr) graph.Expr
}

// SGD is stochastic gradient descent, as in PyTorch.
type SGD struct {
	// Momentum is how much of the last step goes into the next.
	Momentum float64
	// WeightDecay times each weight is added to its gradient.
	WeightDecay float64
	// Nesterov looks one step of momentum ahead.
	Nesterov bool
}

func (o SGD) validate() error {
	if !isFraction(o.Momentum) || !isFiniteAmount(o.WeightDecay) {
		return fault.Invalidf("the optimiser is SGD%+v; Momentum must lie in [0, 1), and WeightDecay must not be negative", o)
	}
	return nil
}

func (SGD) schedule(rate float64, _ int64) []float32 { return []float32{float32(rate)} }

func (SGD) countsUpdates() bool { return false }

func (o SGD) move(u update) graph.Expr {
	rate := u.schedule[0]
	gradient := u.gradient
	if u.decays && o.WeightDecay != 0 {
		gradient = gradient.Add(u.weight.Scale(o.WeightDecay))
	}
	step := gradient
	if o.Momentum != 0 {
		step = u.advance("velocity", func(last graph.Expr) graph.Expr { return last.Scale(o.Momentum).Add(gradient) })
	}
	if o.Nesterov {
		step = step.Scale(o.Momentum).Add(gradient)
	}
	return u.weight.Sub(step.Mul(rate))
}

// AdamW is Adam with decoupled weight decay, as in PyTorch. Without WeightDecay it is Adam.
type AdamW struct {
	// Beta1, Beta2 and Epsilon are 0.9, 0.999 and 1e-8 when 0.
	Beta1, Beta2, Epsilon float64
	// WeightDecay times the learning rate is the share of each weight that an update takes away. PyTorch's default is 0.01.
	WeightDecay float64
}

func (o AdamW) withDefaults() AdamW {
	o.Beta1 = cmp.Or(o.Beta1, 0.9)
	o.Beta2 = cmp.Or(o.Beta2, 0.999)
	o.Epsilon = cmp.Or(o.Epsilon, 1e-8)
	return o
}

func (o AdamW) validate() error {
	if !isFraction(o.Beta1) || !isFraction(o.Beta2) || !isFiniteAmount(o.Epsilon) || !isFiniteAmount(o.WeightDecay) {
		return fault.Invalidf("the optimiser is AdamW%+v; the betas must lie in [0, 1), and no field may be negative", o)
	}
	return nil
}

// schedule corrects the moments for having started at 0.
func (o AdamW) schedule(rate float64, update int64) []float32 {
	o = o.withDefaults()
	stepSize := rate / (1 - math.Pow(o.Beta1, float64(update)))
	rootScale := 1 / math.Sqrt(1-math.Pow(o.Beta2, float64(update)))
	kept := 1 - rate*o.WeightDecay
	return []float32{float32(stepSize), float32(rootScale), float32(kept)}
}

func (AdamW) countsUpdates() bool { return true }

func (o AdamW) move(u update) graph.Expr {
	o = o.withDefaults()
	stepSize, rootScale, kept := u.schedule[0], u.schedule[1], u.schedule[2]
	average := func(name string, beta float64, latest graph.Expr) graph.Expr {
		return u.advance(name, func(last graph.Expr) graph.Expr { return last.Scale(beta).Add(latest.Scale(1 - beta)) })
	}
	mean := average("first_moment", o.Beta1, u.gradient)
	square := average("second_moment", o.Beta2, u.gradient.Mul(u.gradient))
	weight := u.weight
	if u.decays {
		weight = weight.Mul(kept)
	}
	return weight.Sub(mean.Mul(stepSize).Div(square.Sqrt().Mul(rootScale).Offset(o.Epsilon)))
}

func isFraction(x float64) bool { return x >= 0 && x < 1 }

func isFiniteAmount(x float64) bool { return x >= 0 && !math.IsInf(x, 1) }
