package lower

import (
	"math"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	defineOne(reduce)
	defineOne(func(c *Context, o op.ArgMax) *loop.Tensor { return c.locate(ir.Max, o.Axes, o.AxisDirection) })
	defineOne(func(c *Context, o op.ArgMin) *loop.Tensor { return c.locate(ir.Min, o.Axes, o.AxisDirection) })
	defineOne(func(c *Context, o op.CumulativeSummation) *loop.Tensor {
		return c.cumulative(ir.Add, o.Axis, o.AxisDirection, o.HasExclusiveSum)
	})
	defineOneGradient(func(c *Context, o op.CumulativeSummation, _, g *loop.Tensor) *loop.Tensor {
		return running(ir.Add, g, c.Axis("Axis", o.Axis, g.Rank()), op.Decreasing-o.AxisDirection, o.HasExclusiveSum)
	})
	defineOne(func(c *Context, o op.CumulativeProduct) *loop.Tensor {
		return c.cumulative(ir.Mul, o.Axis, o.AxisDirection, o.HasExclusiveProduct)
	})
	defineOneGradient(cumulativeProductGradient)
	define(nonZeroCoordinates)
}

func (c *Context) axesOrAll(axes []int, x *loop.Tensor) []int {
	if len(axes) == 0 {
		return loop.RowMajor(x.Rank())
	}
	return c.Axes("Axes", axes, x.Rank())
}

func reduce(c *Context, o op.Reduce) *loop.Tensor {
	checkChoice(c, "Function", o.Function, op.ReduceArgMin)
	x := c.Input(0, "Input")
	axes := c.axesOrAll(o.Axes, x)
	switch o.Function {
	case op.ReduceArgMax:
		return c.locate(ir.Max, o.Axes, op.Increasing)
	case op.ReduceArgMin:
		return c.locate(ir.Min, o.Axes, op.Increasing)
	case op.ReduceMax:
		return bound(ir.Max, x, axes)
	case op.ReduceMin:
		return bound(ir.Min, x, axes)
	}
	t := c.numberInput(0, "Input").Type
	if t.IsInteger() && (o.Function == op.ReduceL2 || o.Function == op.ReduceLogSum || o.Function == op.ReduceLogSumExp) {
		return converted(c.Apply(o, []*loop.Tensor{converted(x, tensor.Float64)})[0], t)
	}
	combine, before, after := ir.Add, asItIs, asItIs
	switch o.Function {
	case op.ReduceLogSumExp:
		return logSumExp(x, axes)
	case op.ReduceAverage:
		after = func(v *loop.Expr) *loop.Expr { return v.Div(loop.Number(t, sym.Product(loop.Pick(x.Shape, axes)))) }
	case op.ReduceMultiply:
		combine = ir.Mul
	case op.ReduceL1:
		before = (*loop.Expr).Abs
	case op.ReduceL2:
		before, after = squared, (*loop.Expr).Sqrt
	case op.ReduceSumSquare:
		before = squared
	case op.ReduceLogSum:
		after = function(maths.Log)
	}
	total := loop.ReduceAxes(combine, x.Shape, axes, func(i []sym.Expr) *loop.Expr { return before(x.At(i...)) })
	return loop.Map(t, total.Shape, func(i []sym.Expr) *loop.Expr { return after(total.At(i...)) })
}

// bound returns the Min or Max of x over axes. That of no elements is the far end of x's type.
func bound(which ir.Op, x *loop.Tensor, axes []int) *loop.Tensor {
	found := loop.ReduceAxes(which, x.Shape, axes, func(i []sym.Expr) *loop.Expr { return ordered(x.At(i...)) })
	return loop.Map(x.Type, found.Shape, func(i []sym.Expr) *loop.Expr {
		v := found.At(i...)
		if !x.Type.IsFloat() && x.Type.Bits() < 32 {
			v = loop.Apply(which, v, ordered(loop.Identity(which, x.Type)))
		}
		return v.Convert(x.Type)
	})
}

func logSumExp(x *loop.Tensor, axes []int) *loop.Tensor {
	peak := loop.ReduceAxes(ir.Max, x.Shape, axes, elements(x))
	shift := func(i []sym.Expr) *loop.Expr {
		v := peak.Broadcast(i)
		return loop.Select(v.Abs().Lt(loop.Highest(v.Type)), v, v.Like(0))
	}
	total := loop.ReduceAxes(ir.Add, x.Shape, axes, func(i []sym.Expr) *loop.Expr {
		return loop.Call(maths.Exp, x.At(i...).Sub(shift(i)))
	})
	return loop.Map(x.Type, total.Shape, func(i []sym.Expr) *loop.Expr {
		return loop.Call(maths.Log, total.At(i...)).Add(shift(i))
	})
}

// locate gives the position of the input's Min or Max.
func (c *Context) locate(which ir.Op, axes []int, direction op.AxisDirection) *loop.Tensor {
	checkChoice(c, "AxisDirection", direction, op.Decreasing)
	x := c.Input(0, "Input")
	axes = c.axesOrAll(axes, x)
	for _, axis := range axes {
		c.AtMost(sym.Const(1), x.Shape[axis], "axis %d has size %v; it must not be empty", axis, x.Shape[axis])
	}
	return converted(extreme(which, x, axes, direction), c.indexType(0))
}

// positionWithin returns the row-major position of index among the given axes.
func positionWithin(shape []sym.Expr, axes []int, index []sym.Expr) *loop.Expr {
	t, block := tensor.Int32, loop.Pick(shape, axes)
	if least, _ := sym.Product(block).Range(); least > math.MaxInt32 {
		t = tensor.Int64
	}
	return loop.Number(t, sym.Flatten(loop.Pick(index, axes), block))
}

// extreme returns the position of the first or last Min or Max of x over axes. NaN beats every number.
func extreme(which ir.Op, x *loop.Tensor, axes []int, direction op.AxisDirection) *loop.Tensor {
	x = rounded(x)
	best := loop.ReduceAxes(which, x.Shape, axes, func(i []sym.Expr) *loop.Expr { return ordered(x.At(i...)) })
	pick := ir.Min
	if direction == op.Decreasing {
		pick = ir.Max
	}
	return loop.ReduceAxes(pick, x.Shape, axes, func(i []sym.Expr) *loop.Expr {
		v := ordered(x.At(i...))
		position := positionWithin(x.Shape, axes, i)
		wins := v.Eq(best.Broadcast(i))
		if x.Type.IsFloat() {
			wins = wins.Or(v.Ne(v))
		}
		return loop.Select(wins, position, loop.Identity(pick, position.Type))
	})
}

// travelling returns x with an axis reversed, if the direction is Decreasing.
func travelling(x *loop.Tensor, axis int, direction op.AxisDirection) *loop.Tensor {
	if direction == op.Increasing {
		return x
	}
	return reversed(x, axis)
}

func (c *Context) cumulative(combine ir.Op, axis int, direction op.AxisDirection, exclusive bool) *loop.Tensor {
	checkChoice(c, "AxisDirection", direction, op.Decreasing)
	x := c.numberInput(0, "Input")
	return running(combine, x, c.Axis("Axis", axis, x.Rank()), direction, exclusive)
}

func running(combine ir.Op, x *loop.Tensor, axis int, direction op.AxisDirection, exclusive bool) *loop.Tensor {
	x = travelling(x, axis, direction)
	totals := loop.Scan(combine, x.Type, x.Shape, axis, func(i []sym.Expr) *loop.Expr {
		if exclusive {
			return x.AtOr(loop.Identity(combine, x.Type), loop.Replace(i, axis, i[axis].AddInt(-1))...)
		}
		return x.At(i...)
	})
	return travelling(totals, axis, direction)
}

// cumulativeProductGradient multiplies what comes before each element by what it owes to those
// after it. It divides by nothing, so zeros need no care.
func cumulativeProductGradient(c *Context, o op.CumulativeProduct, _, g *loop.Tensor) *loop.Tensor {
	axis := c.Axis("Axis", o.Axis, g.Rank())
	wide := loop.Widened(g.Type)
	x, g := travelling(c.Inputs[0], axis, o.AxisDirection), travelling(g, axis, o.AxisDirection)
	next := func(i []sym.Expr) []sym.Expr { return loop.Replace(i, axis, i[axis].AddInt(1)) }
	direct := loop.Map(wide, g.Shape, func(i []sym.Expr) *loop.Expr {
		if o.HasExclusiveProduct {
			return g.AtOr(loop.Int(wide, 0), next(i)...)
		}
		return g.At(i...)
	})
	steps := sym.Max(g.Shape[axis].AddInt(-1), sym.Expr{})
	owed := inOrder(direct, loop.Replace(g.Shape, axis, steps), []int{axis}, func(self *loop.Tensor, i []sym.Expr) loop.Write {
		i = loop.Replace(i, axis, steps.AddInt(-1).Sub(i[axis]))
		return loop.Write{Index: i, Value: self.At(i...).Add(x.At(next(i)...).Mul(self.At(next(i)...)))}
	})
	before := running(ir.Mul, converted(x, wide), axis, op.Increasing, true)
	return travelling(c.zipped(wide, before, owed, (*loop.Expr).Mul), axis, o.AxisDirection)
}

func nonZeroCoordinates(c *Context, _ op.NonZeroCoordinates) []*loop.Tensor {
	x := c.Input(0, "Input")
	if declared := c.Declared(1).Shape; len(declared) > 0 {
		columns := c.Static("the last size of OutputCoordinates", declared[len(declared)-1])
		c.Check(columns <= x.Rank(), "OutputCoordinates has %d columns; it must have at most %d", columns, x.Rank())
		x = withRank(x, columns)
	}
	flat, t := flattened(rounded(x)), c.indexType(1)
	found := loop.Scan(ir.Add, tensor.Uint32, flat.Shape, 0, func(i []sym.Expr) *loop.Expr {
		return truth(flat.At(i...)).Convert(tensor.Uint32)
	})
	count := filled(tensor.Uint32, ones(1), found.AtOr(loop.Int(tensor.Uint32, 0), x.Count().AddInt(-1)))
	rows := zeros(t, []sym.Expr{x.Count(), sym.Const(x.Rank())})
	if x.Rank() > 0 {
		rows = loop.Updated(rows, flat.Shape, nil, func(_ *loop.Tensor, p, _ []sym.Expr) (writes []loop.Write) {
			row := loop.AsIndex(found.At(p...).Sub(loop.Int(tensor.Uint32, 1)), x.Count())
			for axis, coordinate := range sym.Unflatten(p[0], x.Shape) {
				writes = append(writes, loop.Write{
					Index: []sym.Expr{row, sym.Const(axis)}, Value: loop.Number(t, coordinate), When: truth(flat.At(p...)),
				})
			}
			return writes
		})
	}
	return []*loop.Tensor{c.fit(0, converted(count, c.indexType(0))), c.fit(1, rows)}
}
