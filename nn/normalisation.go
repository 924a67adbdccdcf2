package nn

import (
	"cmp"
	"slices"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// PyTorch's defaults.
const (
	usualEpsilon  = 1e-5
	usualMomentum = 0.1
)

// epsilonOf returns a layer's epsilon or the usual one, or fails the graph.
func (n *Network) epsilonOf(layer string, epsilon float64) float64 {
	if !isFiniteAmount(epsilon) {
		refuse(n.Graph, "the Epsilon of %q is %v; it must be finite, and not negative", layer, epsilon)
	}
	return cmp.Or(epsilon, usualEpsilon)
}

// LayerNorm gives the last axis a mean of 0 and a variance of 1, and then scales it by NAME.weight and adds NAME.bias.
type LayerNorm struct {
	// Epsilon is added to the variance. It is 1e-5 when 0.
	Epsilon float64
	NoBias  bool
}

// Apply returns the layer's result on x.
func (l LayerNorm) Apply(n *Network, name string, x graph.Expr) graph.Expr {
	defer n.Scope(name)()
	scale, bias := n.weightAndBias(name, Constant(1), l.NoBias, n.sizeOf(name, x, -1))
	return x.MeanVarianceNormalization(scale, bias, op.MeanVarianceNormalization{Epsilon: n.epsilonOf(name, l.Epsilon)})
}

// RMSNorm divides the last axis by the root of its mean square, and scales it by NAME.weight.
type RMSNorm struct {
	// Epsilon is added to the mean square. It is 1e-5 when 0.
	Epsilon float64
}

// Apply returns the layer's result on x.
func (r RMSNorm) Apply(n *Network, name string, x graph.Expr) graph.Expr {
	defer n.Scope(name)()
	scale := n.Weight(name+".weight", Constant(1), n.sizeOf(name, x, -1))
	o := op.MeanVarianceNormalization{SkipMean: true, Epsilon: n.epsilonOf(name, r.Epsilon)}
	return x.MeanVarianceNormalization(scale, graph.None(), o)
}

// BatchNorm normalises each channel of an input of [batch, channels, ...], and then scales it by NAME.weight and
// adds NAME.bias. Training uses the batch's statistics, and inference their averages: NAME.running_mean and NAME.running_var.
type BatchNorm struct {
	// Epsilon is added to the variance. It is 1e-5 when 0.
	Epsilon float64
	// Momentum is the weight of each batch in the running averages. It is 0.1 when 0.
	Momentum float64
}

// Apply returns the layer's result on x.
func (b BatchNorm) Apply(n *Network, name string, x graph.Expr) graph.Expr {
	defer n.Scope(name)()
	channels := n.sizeOf(name, x, 1)
	rank := max(len(x.Desc().Sizes), 2)
	spread := func(p graph.Expr) graph.Expr {
		return p.Reshape(append([]int{channels}, slices.Repeat([]int{1}, rank-2)...)...)
	}
	scale, bias := n.weightAndBias(name, Constant(1), false, channels)
	runningMean := n.state(name+".running_mean", 0, channels)
	runningVariance := n.state(name+".running_var", 1, channels)
	epsilon := n.epsilonOf(name, b.Epsilon)
	if !(b.Momentum >= 0 && b.Momentum <= 1) {
		return refuse(n.Graph, "the Momentum of %q is %v; it must lie in [0, 1]", name, b.Momentum)
	}
	if !n.isTraining {
		o := op.BatchNormalization{Epsilon: epsilon}
		return x.BatchNormalization(spread(runningMean), spread(runningVariance), spread(scale), spread(bias), o)
	}
	o := op.BatchNormalizationTraining{Epsilon: epsilon}
	y, mean, variance := x.BatchNormalizationTraining(spread(scale), spread(bias), graph.None(), o)

	// The average is of the sample variance. One sample has none, and counts as 0.
	samples := x.Narrow(1, 0, 1).Reshape(tensor.Dynamic).Size(0, tensor.Float32)
	variance = variance.Mul(samples.Div(samples.Offset(-1).Threshold(1)))
	b.follow(n, name+".running_mean", mean.Reshape(channels))
	b.follow(n, name+".running_var", variance.Reshape(channels))
	return y
}

// follow moves a running average towards its latest value, once for each use of the layer.
func (b BatchNorm) follow(n *Network, name string, latest graph.Expr) {
	average, isMoved := n.next[name]
	if !isMoved {
		average = n.exprs[name]
	}
	momentum := cmp.Or(b.Momentum, usualMomentum)
	n.next[name] = average.Scale(1 - momentum).Add(latest.Scale(momentum))
}
