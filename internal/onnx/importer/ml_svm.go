package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Support vector machines have the form that LIBSVM gives them.
func init() {
	defineOne(ml+"SVMRegressor", svmRegressor)
	define(ml+"SVMClassifier", svmClassifier)
}

// svmKernel returns the kernel of each sample with each of count support vectors.
func (c *call) svmKernel(count int) *value {
	x := c.samples()
	vectors := c.matrixAttribute("support_vectors", count)
	parameters := c.floats("kernel_params")
	gamma := entry(parameters, 0, 0)
	offset := entry(parameters, 1, 0)
	degree := entry(parameters, 2, 0)
	kind := c.choice("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID")
	if kind == "RBF" {
		return c.apply(op.Exp{}, c.mul(c.squaredDistances(x, vectors), scalar(x.Elem, -gamma)))
	}
	dots := c.apply(lower.ExactGemm{Gemm: op.Gemm{TransB: true}}, x, vectors)
	switch kind {
	case "POLY":
		return c.apply(op.Pow{}, c.apply(op.Linear{Alpha: gamma, Beta: offset}, dots), scalar(x.Elem, degree))
	case "SIGMOID":
		return c.apply(op.Tanh{}, c.apply(op.Linear{Alpha: gamma, Beta: offset}, dots))
	}
	return dots
}

// linearMargins serves a machine without support vectors, whose coefficients weigh the features themselves.
func (c *call) linearMargins(count int) *value {
	return c.plus(c.linearScores(count, nil), scalar(tensor.Float32, entry(c.floats("rho"), 0, 0)))
}

func svmRegressor(c *call) *value {
	var y *value
	if count := c.int("n_supports", 0); count > 0 {
		y = c.apply(lower.ExactGemm{Gemm: op.Gemm{TransB: true}}, c.svmKernel(count), c.matrixAttribute("coefficients", 1))
		y = c.plus(y, scalar(y.Elem, entry(c.floats("rho"), 0, 0)))
	} else {
		y = c.linearMargins(1)
	}
	if !c.flag("one_class") {
		return y
	}
	return c.apply(op.If{}, c.apply(op.LogicalGreaterThan{}, y, scalar(y.Elem, 0)), scalar(y.Elem, 1), scalar(y.Elem, -1))
}

// maxSVMClasses bounds the tables that have an entry for each pair of classes.
const maxSVMClasses = 1 << 10

func svmClassifier(c *call) []*value {
	labels := c.classLabels("classlabels_ints")
	counts := c.ints("vectors_per_class")
	if !slices.ContainsFunc(counts, func(n int) bool { return n != 0 }) {
		return c.classifyLinearly(labels)
	}
	c.check(len(counts) == labels.count && labels.count > 1, "it must have two classes or more, and vectors for each")
	if labels.count > maxSVMClasses {
		c.refuse(ErrUnsupported, "it has %d classes; the limit is %d", labels.count, maxSVMClasses)
	}
	margins := c.pairMargins(counts)
	firstWins := c.cast(c.apply(op.LogicalGreaterThan{}, margins, scalar(margins.Elem, 0)), margins.Elem)
	label := c.labelOf(labels, c.argMax(c.reduce(op.ReduceSum, c.perRival(firstWins, labels.count), 2)))

	switch {
	case len(c.floats("prob_a")) > 0:
		return []*value{label, c.transformed(c.svmProbabilities(margins, labels.count), c.postTransform())}
	case labels.count > 2:
		return []*value{label, c.transformed(margins, c.postTransform())}
	}
	return []*value{label, c.bothClasses(margins, c.postTransform() != "NONE")}
}

func (c *call) classifyLinearly(labels classLabels) []*value {
	margins := c.linearMargins(labels.count)
	class := c.argMax(margins)
	if labels.count == 2 { // ONNX Runtime then takes any high margin for the second class's.
		limit := 0.0
		if slices.Min(c.floats("coefficients")) >= 0 {
			limit = 0.5
		}
		class = c.apply(op.Max{}, class, c.exceeds(c.reduce(op.ReduceMax, margins, 1), limit))
	}
	return []*value{c.labelOf(labels, class), c.transformed(margins, c.postTransform())}
}

// pairMargins returns the margin of each one-against-one classifier, in the order (0,1), (0,2)... (1,2)...
func (c *call) pairMargins(counts []int) *value {
	classes := len(counts)
	coefficients := c.matrixAttribute("coefficients", classes-1)
	total := c.static(coefficients.Shape[1])[0]
	c.check(slices.Min(counts) >= 0 && slices.Max(counts) <= total, "vectors_per_class is %v, which does not fit the coefficients", counts)

	// Each class's vectors give a sum against each of its rivals.
	kernels := c.pieces(c.svmKernel(total), 1, sym.Consts(counts...)...)
	var sums []*value
	for class, weights := range c.pieces(coefficients, 1, sym.Consts(counts...)...) {
		sums = append(sums, c.apply(lower.ExactGemm{Gemm: op.Gemm{TransB: true}}, kernels[class], weights))
	}
	var firsts, seconds []int
	for first := range classes {
		for second := first + 1; second < classes; second++ {
			firsts = append(firsts, first*(classes-1)+second-1)
			seconds = append(seconds, second*(classes-1)+first)
		}
	}
	all := c.concat(1, sums...)
	margins := c.plus(c.gather(all, vectorOf(tensor.Int32, firsts), 1), c.gather(all, vectorOf(tensor.Int32, seconds), 1))
	return c.plus(margins, c.perFeature(c.floatAttribute(margins.Elem, "rho"), margins))
}

// perRival takes, for each pair, the chance that its first class wins. It returns
// [samples, class, rival]: the chance that the class beats the rival, or 0 against itself.
func (c *call) perRival(chances *value, classes int) *value {
	pairs := classes * (classes - 1) / 2
	places := slices.Repeat([]int{2 * pairs}, classes*classes)
	pair := 0
	for first := range classes {
		for second := first + 1; second < classes; second++ {
			places[first*classes+second] = pair
			places[second*classes+first] = pairs + pair
			pair++
		}
	}
	zeros := c.fill(loop.Replace(chances.Shape, 1, sym.Const(1)), scalar(chances.Elem, 0))
	all := c.concat(1, chances, c.sub(scalar(chances.Elem, 1), chances), zeros)
	return c.gather(all, tableOf(tensor.Int32, places, classes, classes), 1)
}

// svmProbabilities is Platt scaling of each pair's margin, and then pairwise coupling.
func (c *call) svmProbabilities(margins *value, classes int) *value {
	const leastChance = 1e-7 // as in LIBSVM
	t := margins.Elem
	slope := c.perFeature(c.floatAttribute(t, "prob_a"), margins)
	offset := c.perFeature(c.floatAttribute(t, "prob_b"), margins)
	chances := c.apply(op.Sigmoid{}, c.apply(op.Negate{}, c.plus(c.mul(margins, slope), offset)))
	wins := c.perRival(c.as("Clip", chances, scalar(t, leastChance), scalar(t, 1-leastChance)), classes)
	losses := c.transpose(wins, 0, 2, 1)

	isDiagonal := c.generate(boolType, wins.Shape[1:], func(i []sym.Expr) *loop.Expr { return loop.Same(i[0], i[1]) })
	q := c.apply(op.If{}, isDiagonal, c.reduce(op.ReduceSumSquare, losses, 2), c.apply(op.Negate{}, c.mul(wins, losses)))
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor { return couplePairs(in[0], classes) }, q)
}

// couplePairs finds the probabilities p that minimise p'Qp, by the second method of Wu, Lin and Weng (2004), "Probability
// estimates for multi-class classification by pairwise coupling". It stops where LIBSVM does, which shows in the third digit.
func couplePairs(q *loop.Tensor, classes int) *loop.Tensor {
	const sweeps, tolerance = 100, 0.005
	count := sym.Consts(classes)
	// A sample's state is its probabilities before they are normalised, u, and then these.
	totalAt := sym.Const(classes)
	energyAt := sym.Const(classes + 1)
	doneAt := sym.Const(classes + 2)
	start := loop.Map(q.Type, []sym.Expr{q.Shape[0], sym.Const(classes + 3)}, func(i []sym.Expr) *loop.Expr {
		return loop.Select(loop.Below(i[1], totalAt), loop.Float(q.Type, 1/float64(classes)), loop.Float(q.Type, 1))
	})
	state := loop.Updated(start, q.Shape[:1], sym.Consts(sweeps, classes), func(self *loop.Tensor, p, s []sym.Expr) []loop.Write {
		sample, class := p[0], s[1]
		total := self.At(sample, totalAt)
		gradient := func(row sym.Expr) *loop.Expr { // an element of Qu
			return loop.Sum(count, func(j []sym.Expr) *loop.Expr { return q.At(sample, row, j[0]).Mul(self.At(sample, j[0])) })
		}
		startsSweep := loop.Same(class, sym.Expr{})
		freshEnergy := loop.Sum(count, func(j []sym.Expr) *loop.Expr { return self.At(sample, j[0]).Mul(gradient(j[0])) })
		energy := loop.If(startsSweep, freshEnergy, self.At(sample, energyAt)) // u'Qu
		residual := func(row sym.Expr) *loop.Expr { return energy.Div(total).Sub(gradient(row)) }
		worst := loop.Reduce(ir.Max, count, func(j []sym.Expr) *loop.Expr { return residual(j[0]).Abs() })
		hasConverged := worst.Lt(total.Times(tolerance / float64(classes))).Convert(q.Type)
		done := loop.If(startsSweep, hasConverged, self.At(sample, doneAt))

		curvature := q.At(sample, class, class)
		change := loop.Select(done.Gt(done.Like(0)), done.Like(0), residual(class).Div(curvature))
		gain := change.Mul(change.Mul(curvature).Add(gradient(class).Times(2)))
		return []loop.Write{
			{Index: []sym.Expr{sample, class}, Value: self.At(sample, class).Add(change)},
			{Index: []sym.Expr{sample, totalAt}, Value: total.Add(change)},
			{Index: []sym.Expr{sample, energyAt}, Value: energy.Add(gain)},
			{Index: []sym.Expr{sample, doneAt}, Value: done},
		}
	})
	return loop.Map(q.Type, q.Shape[:2], func(i []sym.Expr) *loop.Expr { return state.At(i...).Div(state.At(i[0], totalAt)) })
}
