package importer

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

// madeBy returns the operator and the inputs of the step that computes v, if the operator is a T.
func madeBy[T any](v *value) (operator T, inputs []*value, ok bool) {
	if v == nil || v.step == nil || v.step.outputs[0] != v {
		return operator, nil, false
	}
	operator, ok = v.step.Op.(T)
	if ok {
		inputs = v.step.inputs
	}
	return operator, inputs, ok
}

// stretches reports whether broadcasting from one shape to the other repeats elements.
func stretches(from, to []sym.Expr) bool {
	return !slices.EqualFunc(from, to, func(a, b sym.Expr) bool { return !a.Is(1) || b.Is(1) })
}

// foldIntoConvolution returns the batch normalisation of x as a convolution with
// other weights, if x is one with constant weights that nothing else reads.
func (c *call) foldIntoConvolution(x, scale, bias, mean, variance *value) *value {
	fitted, in, _ := madeBy[lower.Fitted](x)
	convolution, ok := fitted.Op.(op.Convolution)
	if !ok || convolution.Direction != op.Forward || c.readers[c.node.Inputs[0]] != 1 || c.int("spatial", 1) == 0 {
		return nil
	}
	// In 16 bits the scaled weights could overflow or vanish.
	if slices.ContainsFunc([]*value{in[1], scale, bias, mean, variance}, func(v *value) bool { return v.data == nil || v.Elem != x.Elem }) || x.Elem.Bits() < 32 {
		return nil
	}
	factor := c.div(scale, c.apply(op.Sqrt{}, c.plus(variance, scalar(x.Elem, c.epsilon()))))
	offset := c.apply(op.Negate{}, mean)
	if len(in) > 2 {
		offset = c.plus(offset, c.along(in[2], 1, x.rank()))
	}
	return c.apply(fitted, in[0], c.mul(in[1], c.along(factor, 0, x.rank())), c.plus(c.mul(offset, factor), bias))
}

// recognize returns y as one operator, if y ends a written-out normalisation or Gelu.
func (c *call) recognize(y *value) *value {
	if !y.Elem.IsFloat() || y.isKnown() {
		return y
	}
	if phase := c.phase(y); phase != nil {
		return phase
	}
	var operator op.Operator = op.Gelu{}
	x := geluInput(y)
	if x == nil {
		operator, x = normalization(y)
	}
	if x == nil || stretches(x.Shape, y.Shape) {
		return y
	}
	return c.apply(operator, x)
}

// operand returns the other input of a step T, one of whose two inputs passes the test.
func operand[T comparable](v *value, test func(*value) bool) *value {
	var usual T
	if operator, in, ok := madeBy[T](v); ok && operator == usual {
		if at := slices.IndexFunc(in, test); at >= 0 {
			return in[1-at]
		}
	}
	return nil
}

// near returns a test for the constant that x rounds to.
func near(x float64) func(*value) bool {
	return func(v *value) bool { return v.Elem.IsFloat() && v.is(floatOf(loop.Float(v.Elem, x).Cast(v.Elem))) }
}

// geluInput returns x if y is the product, in any order, of x, 0.5 and 1 + erf(x/sqrt(2)).
func geluInput(y *value) *value {
	_, outer, _ := madeBy[op.Multiply](y)
	for i, factor := range outer {
		_, inner, ok := madeBy[op.Multiply](factor)
		if !ok {
			continue
		}
		factors := []*value{inner[0], inner[1], outer[1-i]}
		for _, gate := range factors {
			_, erf, ok := madeBy[op.Erf](operand[op.Add](gate, near(1)))
			if !ok {
				continue
			}
			x := operand[op.Multiply](erf[0], near(1/math.Sqrt2))
			if _, in, ok := madeBy[op.Divide](erf[0]); ok && near(math.Sqrt2)(in[1]) {
				x = in[0]
			}
			if x != nil && !x.isKnown() && slices.Contains(factors, x) && slices.ContainsFunc(factors, near(0.5)) {
				return x
			}
		}
	}
	return nil
}

// normalization recognises d/sqrt(mean(d*d) + epsilon), where d is x or x - mean(x).
func normalization(y *value) (o op.MeanVarianceNormalization, x *value) {
	d, deviation := quotient(y)
	_, root, ok := madeBy[op.Sqrt](deviation)
	if !ok {
		return o, nil
	}
	mean, squares, ok := madeBy[op.Reduce](operand[op.Add](root[0], func(v *value) (isNumber bool) {
		o.Epsilon, isNumber = v.number()
		return isNumber && o.Epsilon >= 0
	}))
	if !ok || mean.Function != op.ReduceAverage || len(mean.Axes) == 0 || !isSquare(squares[0], d) {
		return o, nil
	}
	o.Axes, o.SkipMean = mean.Axes, true
	if _, in, ok := madeBy[op.Subtract](d); ok {
		if centre, of, ok := madeBy[op.Reduce](in[1]); ok && centre.Function == op.ReduceAverage && of[0] == in[0] && slices.Equal(centre.Axes, mean.Axes) {
			o.SkipMean, d = false, in[0]
		}
	}
	return o, d
}

// quotient returns a and b if y is a/b, or a times the reciprocal of b.
func quotient(y *value) (a, b *value) {
	if _, in, ok := madeBy[op.Divide](y); ok {
		return in[0], in[1]
	}
	a = operand[op.Multiply](y, func(v *value) bool {
		if _, in, ok := madeBy[op.Recip](v); ok {
			b = in[0]
		} else if _, in, ok := madeBy[op.Divide](v); ok && in[0].is(1) {
			b = in[1]
		}
		return b != nil
	})
	return a, b
}

func isSquare(v, of *value) bool {
	if _, in, ok := madeBy[op.Pow](v); ok {
		return in[0] == of && in[1].is(2) && v.rank() == of.rank()
	}
	return operand[op.Multiply](v, func(factor *value) bool { return factor == of }) == of
}
