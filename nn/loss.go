package nn

import (
	"slices"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// CrossEntropy returns the mean of minus the log-probability that the softmax of logits, along their last axis,
// gives each label. labels are integers with the sizes of the other axes.
//
// A negative label, such as transformers' -100 for padding, is left out of the mean, which is 0
// if all are. A label past the last class fails the run.
func CrossEntropy(logits, labels graph.Expr) graph.Expr {
	if sizes := logits.Desc().Sizes; logits.Graph() != nil && !mayMatch(sizes[:max(len(sizes)-1, 0)], labels) {
		return refuse(logits.Graph(), "the logits are %v and the labels %v; there must be a label for each row", logits, labels)
	}
	labels = labels.ReshapeLike(logits.Narrow(-1, 0, 1))
	counts := labels.GreaterOrEqual(labels.Like(0))
	logs := logits.Cast(tensor.Float32).LogSoftmax()
	picked := lookUp(op.GatherElements{Axis: -1}, logs, labels.Max(labels.Like(0)))
	total := counts.Where(picked.Neg(), picked.Like(0)).Sum()
	return total.Div(counts.Cast(tensor.Float32).Sum().Threshold(1)).Reshape()
}

// BinaryCrossEntropy returns the mean cross-entropy between the sigmoid of each logit and its target, a probability.
func BinaryCrossEntropy(logits, targets graph.Expr) graph.Expr {
	return meanLoss(logits, targets, func(x, target graph.Expr) graph.Expr { return x.Softplus().Sub(x.Mul(target)) })
}

// MeanSquaredError returns the mean square of the differences between predictions and targets.
func MeanSquaredError(predictions, targets graph.Expr) graph.Expr {
	return meanLoss(predictions, targets, graph.Expr.DifferenceSquare)
}

// MeanAbsoluteError returns the mean magnitude of the differences between predictions and targets.
func MeanAbsoluteError(predictions, targets graph.Expr) graph.Expr {
	return meanLoss(predictions, targets, func(x, target graph.Expr) graph.Expr { return x.Sub(target).Abs() })
}

// meanLoss does not broadcast, since [n, 1] against [n] would compare every pair.
func meanLoss(x, targets graph.Expr, each func(x, target graph.Expr) graph.Expr) graph.Expr {
	if x.Graph() != nil && !mayMatch(x.Desc().Sizes, targets) {
		return refuse(x.Graph(), "the predictions are %v and the targets %v; they must have the same sizes", x, targets)
	}
	return each(x.Cast(tensor.Float32), targets.ReshapeLike(x).Cast(tensor.Float32)).Mean().Reshape()
}

// mayMatch reports whether x can have the given sizes in some run.
func mayMatch(sizes []int, x graph.Expr) bool {
	return slices.EqualFunc(sizes, x.Desc().Sizes, func(a, b int) bool {
		return a == b || a == tensor.Dynamic || b == tensor.Dynamic
	})
}
