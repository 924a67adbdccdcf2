package importer

import (
	"math"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// This file has linear models, and the steps from scores to labels and probabilities that all
// classical models share. Where the specification is silent, they follow ONNX Runtime.
func init() {
	defineOne(ml+"LinearRegressor", func(c *call) *value {
		return c.transformed(c.linearScores(c.int("targets", 1), c.floats("intercepts")), c.postTransform())
	})
	define(ml+"LinearClassifier", linearClassifier)
}

// postTransforms are in the order in which TreeEnsemble numbers them.
var postTransforms = []string{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}

func (c *call) postTransform() string { return c.choice("post_transform", postTransforms...) }

// matrixAttribute returns a list of floats as a matrix of the given height.
func (c *call) matrixAttribute(name string, rows int) *value {
	elements := c.floats(name)
	c.check(rows > 0 && len(elements) > 0 && len(elements)%rows == 0, "attribute %s must have %d rows of numbers", name, rows)
	return tableOf(tensor.Float32, elements, rows, len(elements)/rows)
}

// samples returns input 0 as rows of float32 features.
func (c *call) samples() *value { return c.cast(c.asRows(c.in(0)), tensor.Float32) }

func (c *call) linearScores(count int, intercepts []float64) *value {
	scores := c.apply(lower.ExactGemm{Gemm: op.Gemm{TransB: true}}, c.samples(), c.matrixAttribute("coefficients", count))
	if len(intercepts) != count {
		return scores
	}
	return c.plus(scores, vectorOf(tensor.Float32, intercepts))
}

func linearClassifier(c *call) []*value {
	intercepts := c.floats("intercepts")
	labels := c.classLabels("classlabels_ints")
	count := len(intercepts)
	if count == 0 {
		count = labels.count
	}
	scores := c.linearScores(count, intercepts)
	if count > 1 {
		return []*value{c.labelOf(labels, c.argMax(scores)), c.transformed(scores, c.postTransform())}
	}
	isPositive := c.exceeds(scores, 0)
	if labels.count != 2 {
		return []*value{isPositive, c.transformed(scores, c.postTransform())}
	}
	return []*value{c.labelOf(labels, isPositive), c.bothClasses(scores, true)}
}

// classLabels names a classifier's classes.
type classLabels struct {
	count   int
	numbers *value // nil if they are strings
}

// classLabels returns the labels. If they are strings, the node's scores may still be used.
func (c *call) classLabels(name string) classLabels {
	if texts := c.attribute("classlabels_strings"); texts != nil && len(texts.Texts) > 0 {
		if c.wants(0) && c.readers[c.node.Outputs[0]] > 0 {
			c.withoutStrings("classlabels_strings")
		}
		return classLabels{count: len(texts.Texts)}
	}
	numbers := c.ints(name)
	return classLabels{len(numbers), vectorOf(sizeType, numbers)}
}

func (c *call) labelOf(labels classLabels, class *value) *value {
	if labels.numbers == nil {
		return nil
	}
	return c.gather(labels.numbers, class, 0)
}

// argMax returns the first best class of each sample.
func (c *call) argMax(scores *value) *value {
	return c.flat(c.applyAs(sizeType, nil, op.ArgMax{Axes: []int{1}}, scores))
}

// exceeds returns class 1 for each sample whose one score is above a limit, and class 0 for the others.
func (c *call) exceeds(score *value, limit float64) *value {
	return c.cast(c.flat(c.apply(op.LogicalGreaterThan{}, score, scalar(score.Elem, limit))), sizeType)
}

// bothClasses returns the transformed scores of two classes from the second's alone. That is a probability, or else a margin.
func (c *call) bothClasses(score *value, isProbability bool) *value {
	transform := c.postTransform()
	if isProbability && transform != "LOGISTIC" {
		return c.concat(1, c.sub(scalar(score.Elem, 1), score), score)
	}
	margins := c.concat(1, c.apply(op.Negate{}, score), score)
	if transform == "LOGISTIC" {
		return c.transformed(margins, transform)
	}
	return margins
}

// transformed applies one of postTransforms to scores [samples, classes]. A lone score takes only PROBIT.
func (c *call) transformed(scores *value, transform string) *value {
	if scores.Shape[1].Is(1) && transform != "PROBIT" {
		return scores
	}
	switch transform {
	case "SOFTMAX":
		return c.apply(op.Softmax{}, scores)
	case "LOGISTIC":
		return c.apply(op.Sigmoid{}, scores)
	case "SOFTMAX_ZERO": // A score of 0 stays 0.
		const negligible = 1e-7
		isZero := c.apply(op.LogicalLessThanOrEqual{}, c.apply(op.Abs{}, scores), scalar(scores.Elem, negligible))
		return c.apply(op.Softmax{}, c.apply(op.If{}, isZero, scalar(scores.Elem, math.Inf(-1)), scores))
	case "PROBIT":
		return c.each(scores.Elem, func(p ...*loop.Expr) *loop.Expr { return probit(p[0]) }, scores)
	}
	return scores
}

// probit is the inverse of the normal distribution, by Winitzki's approximation, which ONNX's reference uses too.
func probit(p *loop.Expr) *loop.Expr {
	const a = 0.147
	x := p.Times(2).Plus(-1)
	logarithm := loop.Call(maths.Log, x.Like(1).Sub(x).Mul(x.Plus(1)))
	v := logarithm.Times(0.5).Plus(2 / (math.Pi * a))
	magnitude := v.Mul(v).Sub(logarithm.Times(1 / a)).Sqrt().Sub(v).Max(v.Like(0)).Times(2).Sqrt()
	return loop.Select(x.Lt(x.Like(0)), magnitude.Neg(), magnitude)
}
