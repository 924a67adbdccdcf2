package lower

import (
	"math"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/op"
)

func init() {
	defineOne(func(c *Context, _ op.ReluGrad) *loop.Tensor {
		return c.gradientWhere(func(x *loop.Expr) *loop.Expr { return x.Gt(x.Like(0)) })
	})
	defineOne(func(c *Context, o op.ClipGrad) *loop.Tensor {
		t := c.Input(0, "Input").Type
		return c.gradientWhere(func(x *loop.Expr) *loop.Expr { return x.Gt(scalar(t, o.Min)).And(x.Lt(scalar(t, o.Max))) })
	})
	defineOne(sliceGrad)
	define(adamOptimizer)
}

// gradientWhere lets InputGradient through where Input passes.
func (c *Context) gradientWhere(passes func(x *loop.Expr) *loop.Expr) *loop.Tensor {
	x := c.numberInput(0, "Input")
	g := c.Input(1, "InputGradient")
	c.checkLike("InputGradient", g, x)
	return c.zipped(x.Type, rounded(x), g, func(x, g *loop.Expr) *loop.Expr { return loop.Select(passes(x), g, g.Like(0)) })
}

func sliceGrad(c *Context, o op.SliceGrad) *loop.Tensor {
	g := c.Input(0, "InputGradient")
	shape := c.OutputShape(0, nil)
	w := c.sliceWindow(op.Slice(o), shape, "InputGradient", g.Shape)
	return loop.Map(g.Type, shape, func(i []sym.Expr) *loop.Expr {
		source, hit := make([]sym.Expr, len(i)), loop.Truth(true)
		for axis, step := range w.Steps {
			distance := i[axis].Sub(w.Starts[axis])
			if step < 0 {
				distance, step = distance.MulInt(-1), -step
			}
			source[axis] = distance.DivInt(step)
			hit = hit.And(loop.AtMost(distance.ModInt(step), sym.Expr{}))
		}
		return loop.If(hit.And(loop.Inside(source, g.Shape)), g.At(source...), loop.Int(g.Type, 0))
	})
}

func adamOptimizer(c *Context, o op.AdamOptimizer) []*loop.Tensor {
	p := c.floatInput(0, "InputParameters")
	for slot, name := range []string{"InputFirstMoment", "InputSecondMoment", "Gradient"} {
		c.checkLike(name, c.Input(slot+1, name), p)
		c.SameShape(name, c.Inputs[slot+1].Shape, p.Shape)
	}
	if o.Beta1 == 0 && o.Beta2 == 0 && o.Epsilon == 0 {
		o.Beta1, o.Beta2, o.Epsilon = 0.9, 0.999, 1e-8
	}
	c.Check(o.Beta1 >= 0 && o.Beta1 < 1 && o.Beta2 >= 0 && o.Beta2 < 1,
		"Beta1 is %v and Beta2 is %v; each must lie in [0, 1)", o.Beta1, o.Beta2)
	m := c.Inputs[1]
	v := c.Inputs[2]
	g := c.Inputs[3]
	step := c.onlyElement(4, "TrainingStep").Convert(p.Type)
	// 1 - beta^step, without the cancellation of the first steps.
	warmth := func(beta float64) *loop.Expr { return loop.Call(maths.Expm1, step.Times(math.Log(beta))).Neg() }
	rate := warmth(o.Beta2).Sqrt().Div(warmth(o.Beta1)).Times(o.LearningRate)
	first := func(i []sym.Expr) *loop.Expr { return m.At(i...).Times(o.Beta1).Add(g.At(i...).Times(1 - o.Beta1)) }
	second := func(i []sym.Expr) *loop.Expr {
		return v.At(i...).Times(o.Beta2).Add(squared(g.At(i...)).Times(1 - o.Beta2))
	}
	moved := func(i []sym.Expr) *loop.Expr {
		return p.At(i...).Sub(rate.Mul(first(i)).Div(second(i).Sqrt().Plus(o.Epsilon)))
	}
	return []*loop.Tensor{loop.Map(p.Type, p.Shape, moved), loop.Map(p.Type, p.Shape, first), loop.Map(p.Type, p.Shape, second)}
}
