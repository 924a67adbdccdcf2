package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/op"
)

// adjustment is one element-wise step between the products of queries with keys and their softmax.
type adjustment struct {
	operator any
	operands []*value // nil stands for the score so far
}

// maxAdjustments bounds the search for the product behind a softmax.
const maxAdjustments = 10

// fuseAttention returns weights times values as one attention step, if the
// weights are the softmax of element-wise adjustments of a matrix product.
func (c *call) fuseAttention(weights, values, product *value) *value {
	weights, zeroesNaN := withoutNaNGuard(uncast(weights))
	softmax, in, ok := madeBy[op.Softmax](uncast(weights))
	if !ok || weights.rank() < 2 || !slices.Equal(softmax.Axes, []int{weights.rank() - 1}) {
		return nil
	}
	scores, past := in[0], (*value)(nil)
	if scores.step != nil && scores.step.past != nil {
		scores, past = scores.step.inputs[1], scores.step.past
	}
	dots, adjustments := traceScores(scores, maxAdjustments)
	if dots == nil {
		return nil
	}
	q, k, n := dots.step.inputs[0], dots.step.inputs[1], dots.rank()-2
	if n < 0 || q.Elem != values.Elem || q.rank() != n+2 || k.rank() != n+2 || values.rank() != n+2 ||
		stretches(dots.Shape, in[0].Shape) || stretches(q.Shape[:n], product.Shape[:n]) {
		return nil
	}
	q, adjustments = withoutScale(q, adjustments)
	k, adjustments = withoutScale(k, adjustments)
	inputs := []*value{q, c.moveAxis(k, n, n+1), values, past}
	for _, a := range adjustments {
		inputs = append(inputs, a.operands...)
	}
	return c.apply(lower.Formula{Name: "Attention", Rule: func(l *lower.Context) []*loop.Tensor {
		return []*loop.Tensor{attend(l.Inputs, adjustments, zeroesNaN)}
	}}, inputs...)
}

// uncast looks through casts between floating-point types, which only round.
func uncast(v *value) *value {
	if _, in, ok := madeBy[op.Cast](v); ok && v.Elem.IsFloat() && in[0].Elem.IsFloat() && in[0].Elem.Bits() <= 32 && v.Elem.Bits() <= 32 {
		return uncast(in[0])
	}
	return v
}

// withoutNaNGuard looks through Where(IsNaN(p), 0, p), which PyTorch writes for rows that are masked whole.
func withoutNaNGuard(v *value) (*value, bool) {
	if _, in, ok := madeBy[op.If](v); ok && in[1].is(0) && in[1].rank() <= in[2].rank() {
		if _, tested, ok := madeBy[op.IsNaN](in[0]); ok && tested[0] == in[2] {
			return in[2], true
		}
	}
	return v, false
}

// traceScores returns the matrix product that scores come from, and the steps after it.
func traceScores(scores *value, depth int) (*value, []adjustment) {
	scores = uncast(scores)
	if gemm, in, ok := madeBy[op.Gemm](scores); ok && gemm == (op.Gemm{}) && len(in) == 2 && scores.Elem.IsFloat() {
		return scores, nil
	} else if scores.step == nil || depth == 0 {
		return nil, nil
	}
	switch scores.step.Op.(type) {
	case op.Add, op.Subtract, op.Multiply, op.Divide, op.Max, op.Min, op.If, op.Tanh:
		for i, operand := range scores.step.inputs {
			if !operand.Elem.IsFloat() || stretches(operand.Shape, scores.Shape) {
				continue
			}
			if dots, before := traceScores(operand, depth-1); dots != nil {
				operands := slices.Clone(scores.step.inputs)
				operands[i] = nil
				return dots, append(before, adjustment{scores.step.Op, operands})
			}
		}
	}
	return nil, nil
}

// withoutScale moves a constant factor from the queries or keys to their products, so that no scaled copy is made.
func withoutScale(x *value, adjustments []adjustment) (*value, []adjustment) {
	if _, in, ok := madeBy[op.Multiply](x); ok {
		for i, factor := range in {
			if factor.isKnown() && factor.count().Is(1) && in[1-i].rank() == x.rank() {
				return in[1-i], slices.Insert(adjustments, 0, adjustment{op.Multiply{}, []*value{nil, factor}})
			}
		}
	}
	return x, adjustments
}

// attend takes queries, keys, values, the optional length of the past, and then the adjustments' operands.
func attend(in []*loop.Tensor, adjustments []adjustment, zeroesNaN bool) *loop.Tensor {
	v, past := in[2], in[3]
	scoring := loop.Scoring{Score: func(score *loop.Expr, batch []sym.Expr, query, key sym.Expr) *loop.Expr {
		operands, at := in[4:], append(slices.Clone(batch), query, key)
		for _, a := range adjustments {
			args := slices.Repeat([]*loop.Expr{score}, len(a.operands))
			for i := range args {
				if operands[i] != nil {
					args[i] = operands[i].Broadcast(at)
				}
			}
			score, operands = adjust(a.operator, args), operands[len(args):]
		}
		return score
	}}
	if keys := v.Shape[v.Rank()-2]; past != nil {
		scoring.Keys = func(batch []sym.Expr, query sym.Expr) sym.Expr {
			return sym.Clamp(keysBefore(past.Broadcast(batch), keys).Add(query).AddInt(1), sym.Expr{}, keys)
		}
	}
	y := loop.Attend(in[0], in[1], v, scoring)
	if !zeroesNaN {
		return loop.Map(v.Type, y.Shape, func(i []sym.Expr) *loop.Expr { return y.At(i...) })
	}
	// A row of zero weights gives 0, or NaN where a value is not finite.
	unweighted := loop.ReduceAxes(ir.Add, v.Shape, []int{v.Rank() - 2}, func(i []sym.Expr) *loop.Expr { return v.At(i...).Times(0) })
	return loop.Map(v.Type, y.Shape, func(i []sym.Expr) *loop.Expr {
		return loop.Select(y.At(i...).Ne(y.At(i...)), unweighted.Broadcast(i), y.At(i...))
	})
}

func adjust(operator any, x []*loop.Expr) *loop.Expr {
	switch operator.(type) {
	case op.Add:
		return x[0].Add(x[1])
	case op.Subtract:
		return x[0].Sub(x[1])
	case op.Multiply:
		return x[0].Mul(x[1])
	case op.Divide:
		return x[0].Div(x[1])
	case op.Max:
		return x[0].Max(x[1])
	case op.Min:
		return x[0].Min(x[1])
	case op.If:
		return loop.Select(x[0].Convert(boolType), x[1], x[2])
	}
	return loop.Call(maths.Tanh, x[0])
}

func keysBefore(past *loop.Expr, keys sym.Expr) sym.Expr {
	if size, ok := sizeOf(past); ok {
		return size
	}
	return loop.ClampedIndex(past, keys.AddInt(1))
}
