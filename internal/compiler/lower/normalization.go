package lower

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/op"
)

func init() {
	defineOne(batchNormalization)
	define(batchNormalizationTraining)
	define(func(c *Context, o op.BatchNormalizationGrad) []*loop.Tensor {
		return batchNormalizationGrad(c, o.Epsilon, false)
	})
	define(func(c *Context, o op.BatchNormalizationTrainingGrad) []*loop.Tensor {
		return batchNormalizationGrad(c, o.Epsilon, true)
	})
	defineOne(meanVarianceNormalization)
	defineOne(localResponseNormalization)
	defineOne(localResponseNormalizationGrad)
	defineOne(lpNormalization)
	defineGradient(batchNormalizationTrainingGradient)
	defineGradient(meanVarianceNormalizationGradient)
	defineOneGradient(func(c *Context, o op.LocalResponseNormalization, _, g *loop.Tensor) *loop.Tensor {
		return c.applyAdjoint(op.LocalResponseNormalizationGrad(o), c.Inputs[0], converted(g, c.Inputs[0].Type))
	})
}

// stretchedAxes returns the axes of a tensor of the given rank along which p is broadcast.
func stretchedAxes(p *loop.Tensor, rank int) []int {
	return slices.DeleteFunc(loop.RowMajor(rank), func(axis int) bool {
		return axis >= rank-p.Rank() && !p.Shape[axis-rank+p.Rank()].Is(1)
	})
}

// meanOver returns the mean of body over some axes of shape, for any index of shape.
func meanOver(shape []sym.Expr, axes []int, body elementAt) elementAt {
	sums := loop.ReduceAxes(ir.Add, shape, axes, body)
	count := loop.Number(sums.Type, sym.Product(loop.Pick(shape, axes)))
	return func(i []sym.Expr) *loop.Expr { return sums.Broadcast(i).Div(count) }
}

// shapedLike returns a tensor like p from elements that are indexed with the given rank.
func shapedLike(p *loop.Tensor, rank int, body elementAt) *loop.Tensor {
	return loop.Map(p.Type, p.Shape, func(i []sym.Expr) *loop.Expr {
		return body(slices.Concat(make([]sym.Expr, rank-len(i)), i)).Convert(p.Type)
	})
}

// moments holds the statistics that a tensor is normalised with. A nil one is skipped.
type moments struct {
	x              *loop.Tensor
	mean, variance elementAt
	epsilon        float64
}

// momentsOver takes the variance about the mean in a second pass, which does not cancel as E[x*x] - mean*mean does.
func momentsOver(x *loop.Tensor, axes []int, o op.MeanVarianceNormalization) *moments {
	m := &moments{x: x, epsilon: o.Epsilon}
	if !o.SkipMean {
		m.mean = meanOver(x.Shape, axes, elements(x))
	}
	if !o.SkipVariance {
		m.variance = meanOver(x.Shape, axes, func(i []sym.Expr) *loop.Expr { return squared(m.centred(i)) })
	}
	return m
}

func givenMoments(x, mean, variance *loop.Tensor, epsilon float64) *moments {
	return &moments{
		x: x, epsilon: epsilon,
		mean:     func(i []sym.Expr) *loop.Expr { return mean.Broadcast(i).Convert(x.Type) },
		variance: func(i []sym.Expr) *loop.Expr { return variance.Broadcast(i).Convert(x.Type) },
	}
}

func (m *moments) centred(i []sym.Expr) *loop.Expr {
	if m.mean == nil {
		return m.x.At(i...)
	}
	return m.x.At(i...).Sub(m.mean(i))
}

// gain is the reciprocal of the standard deviation.
func (m *moments) gain(i []sym.Expr) *loop.Expr {
	if m.variance == nil {
		return loop.Int(m.x.Type, 1)
	}
	return loop.Call(maths.Rsqrt, m.variance(i).Plus(m.epsilon))
}

func (m *moments) normalized(i []sym.Expr) *loop.Expr { return m.centred(i).Mul(m.gain(i)) }

func batchNormalization(c *Context, o op.BatchNormalization) *loop.Tensor {
	x := c.floatInput(0, "Input")
	mean := c.parameter("Mean", c.Input(1, "Mean"), x)
	variance := c.parameter("Variance", c.Input(2, "Variance"), x)
	scale := c.parameter("Scale", c.Input(3, "Scale"), x)
	bias := c.parameter("Bias", c.Input(4, "Bias"), x)
	m := givenMoments(x, mean, variance, o.Epsilon)
	// With constant parameters this is computed once.
	factor := loop.Map(loop.Widened(x.Type), c.BroadcastShape(variance.Shape, scale.Shape), func(i []sym.Expr) *loop.Expr {
		return mulOptional(m.gain(i), scale, i)
	})
	return c.activate(o.FusedActivation, loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		return addOptional(m.centred(i).Mul(factor.Broadcast(i)), bias, i)
	}))
}

func batchNormalizationTraining(c *Context, o op.BatchNormalizationTraining) []*loop.Tensor {
	x := c.floatInput(0, "Input")
	scale := c.parameter("Scale", c.Input(1, "Scale"), x)
	bias := c.parameter("Bias", c.Input(2, "Bias"), x)
	added := c.parameter("FusedAdd", c.Optional(3), x)
	axes := stretchedAxes(scale, x.Rank())
	m := &moments{x: x, epsilon: o.Epsilon}
	m.mean = perChannel(x, axes, meanOver(x.Shape, axes, elements(x)))
	m.variance = perChannel(x, axes, meanOver(x.Shape, axes, func(i []sym.Expr) *loop.Expr { return squared(m.centred(i)) }))
	factor := perChannel(x, axes, func(i []sym.Expr) *loop.Expr { return mulOptional(m.gain(i), scale, i) })
	y := loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		return addOptional(addOptional(m.centred(i).Mul(factor(i)), bias, i), added, i)
	})
	return []*loop.Tensor{c.activate(o.FusedActivation, y), shapedLike(scale, x.Rank(), m.mean), shapedLike(scale, x.Rank(), m.variance)}
}

// perChannel keeps in memory what does not move along some axes of x, so that no element computes it again.
func perChannel(x *loop.Tensor, axes []int, body elementAt) elementAt {
	shape := slices.Clone(x.Shape)
	for _, axis := range axes {
		shape[axis] = sym.Const(1)
	}
	return loop.Stored(loop.Map(loop.Widened(x.Type), shape, body), loop.RowMajor(x.Rank())).Broadcast
}

func batchNormalizationGrad(c *Context, epsilon float64, training bool) []*loop.Tensor {
	x := c.floatInput(0, "Input")
	g := c.checkLike("InputGradient", c.Input(1, "InputGradient"), x)
	c.SameShape("InputGradient", g.Shape, x.Shape)
	scale := c.parameter("Scale", c.Input(4, "Scale"), x)
	m := givenMoments(x, c.parameter("Mean", c.Input(2, "Mean"), x), c.parameter("Variance", c.Input(3, "Variance"), x), epsilon)
	return m.batchGradients(scale, g, training, nil, nil)
}

// batchGradients returns the gradients of batch normalisation's input, scale and bias. In training the
// moments depend on the input, and may have gradients of their own, dMean and dVariance, which are otherwise nil.
func (m *moments) batchGradients(scale, g *loop.Tensor, training bool, dMean, dVariance *loop.Tensor) []*loop.Tensor {
	x := m.x
	axes := stretchedAxes(scale, x.Rank())
	count := loop.Number(x.Type, sym.Product(loop.Pick(x.Shape, axes)))
	dBias := loop.ReduceAxes(ir.Add, x.Shape, axes, elements(g)).Broadcast
	centred := loop.ReduceAxes(ir.Add, x.Shape, axes, func(i []sym.Expr) *loop.Expr { return g.At(i...).Mul(m.centred(i)) })
	dScale := func(i []sym.Expr) *loop.Expr { return centred.Broadcast(i).Mul(m.gain(i)) }
	factor := func(i []sym.Expr) *loop.Expr { return mulOptional(m.gain(i), scale, i) }

	// dx is a*g + b*(x - mean) + c, with coefficients for each channel.
	a := perChannel(x, axes, factor)
	b := perChannel(x, axes, func(i []sym.Expr) *loop.Expr {
		halfSlope := factor(i).Mul(m.gain(i)).Mul(dScale(i)).Times(-0.5)
		return addOptional(halfSlope, dVariance, i).Times(2).Div(count)
	})
	c := perChannel(x, axes, func(i []sym.Expr) *loop.Expr {
		return addOptional(factor(i).Mul(dBias(i)).Neg(), dMean, i).Div(count)
	})
	dx := loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		if !training {
			return a(i).Mul(g.At(i...))
		}
		return loop.Apply(ir.FMA, a(i), g.At(i...), loop.Apply(ir.FMA, b(i), m.centred(i), c(i)))
	})
	return []*loop.Tensor{dx, shapedLike(scale, x.Rank(), dScale), shapedLike(scale, x.Rank(), dBias)}
}

func batchNormalizationTrainingGradient(c *Context, o op.BatchNormalizationTraining, y, g []*loop.Tensor) []*loop.Tensor {
	x, scale := c.Inputs[0], c.Inputs[1]
	grads := givenMoments(x, y[1], y[2], o.Epsilon).batchGradients(scale, converted(g[0], x.Type), true, g[1], g[2])
	if !sym.EqualAll(c.Inputs[2].Shape, scale.Shape) {
		grads[2] = g[0]
	}
	return append(grads, g[0])
}

func (c *Context) normalizedAxes(o op.MeanVarianceNormalization, rank int) []int {
	if len(o.Axes) == 0 {
		return loop.RowMajor(rank)[max(rank-1, 0):]
	}
	return c.Axes("Axes", o.Axes, rank)
}

func meanVarianceNormalization(c *Context, o op.MeanVarianceNormalization) *loop.Tensor {
	x := c.floatInput(0, "Input")
	scale := c.parameter("Scale", c.Optional(1), x)
	bias := c.parameter("Bias", c.Optional(2), x)
	m := momentsOver(x, c.normalizedAxes(o, x.Rank()), o)
	return c.activate(o.FusedActivation, loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		return addOptional(mulOptional(m.normalized(i), scale, i), bias, i)
	}))
}

func meanVarianceNormalizationGradient(c *Context, o op.MeanVarianceNormalization, _, g []*loop.Tensor) []*loop.Tensor {
	x, scale := c.Inputs[0], c.Optional(1)
	axes := c.normalizedAxes(o, x.Rank())
	flow := func(i []sym.Expr) *loop.Expr { return mulOptional(g[0].At(i...), scale, i) }
	gradient := rowNormGradient
	if isGroupNorm(o, x, axes) {
		gradient = groupNormGradient
	}
	dx, normalized := gradient(o, x, axes, flow)
	dScale := loop.Map(loop.Widened(x.Type), x.Shape, func(i []sym.Expr) *loop.Expr {
		return g[0].At(i...).Mul(normalized(i))
	})
	return []*loop.Tensor{dx, dScale, g[0]}
}

// rowNormGradient returns the gradient of x from flow, which is that of the normalised x, and also the latter.
func rowNormGradient(o op.MeanVarianceNormalization, x *loop.Tensor, axes []int, flow elementAt) (*loop.Tensor, elementAt) {
	m := momentsOver(x, axes, o)
	shift := meanOver(x.Shape, axes, flow)
	stretch := meanOver(x.Shape, axes, func(i []sym.Expr) *loop.Expr { return flow(i).Mul(m.normalized(i)) })
	dx := loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		rest := flow(i)
		if !o.SkipMean {
			rest = rest.Sub(shift(i))
		}
		if !o.SkipVariance {
			rest = rest.Sub(m.normalized(i).Mul(stretch(i)))
		}
		return rest.Mul(m.gain(i))
	})
	return dx, m.normalized
}

// isGroupNorm reports whether x is images as [batch, groups, channels of each, spatial...], and each group is normalised.
func isGroupNorm(o op.MeanVarianceNormalization, x *loop.Tensor, axes []int) bool {
	const channelAxis, leastRank = 2, 5
	return x.Rank() >= leastRank && !o.SkipMean && !o.SkipVariance &&
		slices.Equal(slices.Sorted(slices.Values(axes)), loop.RowMajor(x.Rank())[channelAxis:])
}

// groupNormGradient is rowNormGradient for group normalisation. With channels last a group is short runs that lie far
// apart, so it sums each channel by itself, as batch normalisation does, and then the channels of each group.
func groupNormGradient(o op.MeanVarianceNormalization, x *loop.Tensor, axes []int, flow elementAt) (*loop.Tensor, elementAt) {
	axes = slices.Sorted(slices.Values(axes))
	channels, pixels := axes[:1], axes[1:]
	count := loop.Number(x.Type, sym.Product(loop.Pick(x.Shape, axes)))
	groupMean := func(body elementAt) elementAt {
		sums := loop.Stored(loop.ReduceAxes(ir.Add, x.Shape, pixels, body), loop.RowMajor(x.Rank()))
		totals := loop.ReduceAxes(ir.Add, sums.Shape, channels, elements(sums))
		return func(i []sym.Expr) *loop.Expr { return totals.Broadcast(i).Div(count) }
	}
	m := &moments{x: x, epsilon: o.Epsilon}
	m.mean = perChannel(x, pixels, groupMean(elements(x)))
	m.variance = groupMean(func(i []sym.Expr) *loop.Expr { return squared(m.centred(i)) })
	gain := perChannel(x, pixels, m.gain)
	shift := perChannel(x, pixels, groupMean(flow))
	covariance := groupMean(func(i []sym.Expr) *loop.Expr { return flow(i).Mul(m.centred(i)) })
	stretch := perChannel(x, pixels, func(i []sym.Expr) *loop.Expr { return covariance(i).Mul(gain(i)).Mul(gain(i)) })
	dx := loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		return flow(i).Sub(shift(i)).Sub(m.centred(i).Mul(stretch(i))).Mul(gain(i))
	})
	return dx, func(i []sym.Expr) *loop.Expr { return m.centred(i).Mul(gain(i)) }
}

// sumNearby sums term over a local response window that starts back elements before index.
func sumNearby(o op.LocalResponseNormalization, shape, index []sym.Expr, back int, term elementAt) *loop.Expr {
	axes := []int{1}
	if !o.CrossChannel {
		axes = loop.RowMajor(len(shape))[2:]
	}
	var firsts, counts []sym.Expr
	for _, axis := range axes { // A window far larger than the tensor must not cost more than one that just covers it.
		farthest := sym.Max(shape[axis].AddInt(-1), sym.Expr{})
		before := sym.Min(sym.Const(back), farthest)
		after := sym.Min(sym.Const(o.LocalSize-1-back), farthest)
		firsts = append(firsts, index[axis].Sub(before))
		counts = append(counts, before.Add(after).AddInt(1))
	}
	return loop.Sum(counts, func(offset []sym.Expr) *loop.Expr {
		at := slices.Clone(index)
		for n, axis := range axes {
			at[axis] = firsts[n].Add(offset[n])
		}
		value := term(at)
		return loop.If(loop.Inside(at, shape), value, value.Like(0))
	})
}

// localEnergy returns the base of the power that local response normalisation divides by.
func (c *Context) localEnergy(o op.LocalResponseNormalization, x *loop.Tensor) *loop.Tensor {
	c.Check(x.Rank() >= 2, "Input has rank %d; it must be [batch, channels, spatial...]", x.Rank())
	c.Check(o.LocalSize >= 1 && o.LocalSize <= maxWindowField,
		"LocalSize is %d; it must lie in [1, %d]", o.LocalSize, maxWindowField)
	return loop.Map(loop.Widened(x.Type), x.Shape, func(i []sym.Expr) *loop.Expr {
		squares := sumNearby(o, x.Shape, i, (o.LocalSize-1)/2, func(at []sym.Expr) *loop.Expr {
			return squared(x.At(at...))
		})
		return squares.Times(o.Alpha / float64(o.LocalSize)).Plus(o.Bias)
	})
}

func localResponseNormalization(c *Context, o op.LocalResponseNormalization) *loop.Tensor {
	x := c.floatInput(0, "Input")
	energy := c.localEnergy(o, x)
	return loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		return x.At(i...).Div(raiseTo(energy.At(i...), o.Beta))
	})
}

func localResponseNormalizationGrad(c *Context, grad op.LocalResponseNormalizationGrad) *loop.Tensor {
	o := op.LocalResponseNormalization(grad)
	x := c.floatInput(0, "Input")
	g := c.checkLike("InputGradient", c.Input(1, "InputGradient"), x)
	c.SameShape("InputGradient", g.Shape, x.Shape)
	energy := c.localEnergy(o, x)
	direct := loop.Map(energy.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		return g.At(i...).Div(raiseTo(energy.At(i...), o.Beta))
	})
	return loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		through := sumNearby(o, x.Shape, i, o.LocalSize/2, func(at []sym.Expr) *loop.Expr {
			return direct.At(at...).Mul(x.At(at...)).Div(energy.At(at...))
		})
		return direct.At(i...).Sub(x.At(i...).Mul(through).Times(2 * o.Alpha * o.Beta / float64(o.LocalSize)))
	})
}

// lpNorm returns the norm of the line of x through any index.
func (c *Context) lpNorm(o op.LpNormalization, x *loop.Tensor) elementAt {
	c.Check(o.P >= 0 && o.P <= 2, "P is %d; it must be 1 or 2", o.P)
	p := float64(cmp.Or(o.P, 2))
	sums := loop.ReduceAxes(ir.Add, x.Shape, []int{c.Axis("Axis", o.Axis, x.Rank())}, func(i []sym.Expr) *loop.Expr {
		return raiseTo(x.At(i...).Abs(), p)
	})
	return func(i []sym.Expr) *loop.Expr { return raiseTo(sums.Broadcast(i), 1/p) }
}

// divideOrZero returns a/b, or 0 where b is 0.
func divideOrZero(a, b *loop.Expr) *loop.Expr { return loop.Select(b.Eq(b.Like(0)), b, a.Div(b)) }

func lpNormalization(c *Context, o op.LpNormalization) *loop.Tensor {
	x := c.floatInput(0, "Input")
	norm := c.lpNorm(o, x)
	return loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		return divideOrZero(x.At(i...), norm(i).Max(loop.Float(x.Type, o.Epsilon)))
	})
}
