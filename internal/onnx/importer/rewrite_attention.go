package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// adjustment is one element-wise step between the products of queries with keys and their softmax.
type adjustment struct {
	operator any
	operands []*value // nil stands for the score so far
}

// maxAdjustments bounds the search for the product behind a softmax.
const maxAdjustments = 10

// fusedAttention is a softmax between two products, with what lies between them.
type fusedAttention struct {
	adjustments []adjustment
	window      int // as a step has it
	mask        blockMask
	zeroesNaN   bool
	result      tensor.DType
}

// The inputs of a fusedAttention's step. The adjustments' operands follow.
const (
	slotQueries = iota
	slotKeys
	slotValues
	slotPast // may be absent, like the next two
	slotMaskGap
	slotMaskPeak
	slotOperands
)

// fuseAttention returns weights times values as one attention step, if the
// weights are the softmax of element-wise adjustments of a matrix product.
func (c *call) fuseAttention(weights, values, product *value) *value {
	var f fusedAttention
	weights, f.zeroesNaN = withoutNaNGuard(uncast(weights))
	softmax, in, ok := madeBy[op.Softmax](uncast(weights))
	if !ok || weights.rank() < 2 || !slices.Equal(softmax.Axes, []int{weights.rank() - 1}) {
		return nil
	}
	scores := in[0]
	var past *value
	if hiding := scores.step; hiding != nil && hiding.past != nil {
		scores = hiding.inputs[1]
		past = hiding.past
		f.window = hiding.window
	}
	dots, adjustments := traceScores(scores, maxAdjustments)
	if dots == nil {
		return nil
	}
	q, k := dots.step.inputs[0], dots.step.inputs[1]
	// PyTorch's older exporter leaves a masked float16 softmax in float32, and widens the values to match.
	if _, narrow, ok := madeBy[op.Cast](values); ok && narrow[0].Elem == q.Elem && values.Elem == tensor.Float32 {
		values = narrow[0]
	}
	f.result = product.Elem
	n := dots.rank() - 2
	if n < 0 || q.Elem != values.Elem || q.rank() != n+2 || k.rank() != n+2 || values.rank() != n+2 {
		return nil
	}
	if stretches(dots.Shape, in[0].Shape) || stretches(q.Shape[:n], product.Shape[:n]) {
		return nil
	}
	q, adjustments = withoutScale(q, adjustments)
	k, f.adjustments = withoutScale(k, adjustments)
	if past == nil {
		f.mask = c.findBlockMask(f.adjustments)
	}
	inputs := []*value{q, c.moveAxis(k, n, n+1), values, past, f.mask.gap, f.mask.peak}
	for _, a := range f.adjustments {
		inputs = append(inputs, a.operands...)
	}
	return c.apply(lower.Formula{Name: "Attention", Rule: func(l *lower.Context) []*loop.Tensor {
		return []*loop.Tensor{f.lower(l.Inputs)}
	}}, inputs...)
}

// uncast looks through casts between floating-point types, which only round.
func uncast(v *value) *value {
	isNarrowFloat := func(v *value) bool { return v.Elem.IsFloat() && v.Elem.Bits() <= 32 }
	if _, in, ok := madeBy[op.Cast](v); ok && isNarrowFloat(v) && isNarrowFloat(in[0]) {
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

func (f fusedAttention) scoring(in []*loop.Tensor) loop.Scoring {
	scoring := loop.Scoring{Score: func(score *loop.Expr, batch []sym.Expr, query, key sym.Expr) *loop.Expr {
		operands := in[slotOperands:]
		at := append(slices.Clone(batch), query, key)
		for _, a := range f.adjustments {
			args := slices.Repeat([]*loop.Expr{score}, len(a.operands))
			for i := range args {
				if operands[i] != nil {
					args[i] = operands[i].Broadcast(at)
				}
			}
			score = adjust(a.operator, args)
			operands = operands[len(args):]
		}
		return score
	}}
	if gap := in[slotMaskGap]; gap != nil {
		scoring.Mask = &loop.MaskSummary{Gap: gap, Peak: in[slotMaskPeak], Scale: f.mask.scale, Infinite: f.mask.infinite}
	}
	past := in[slotPast]
	if past == nil {
		return scoring
	}
	keys := in[slotValues].Shape[in[slotValues].Rank()-2]
	// behind returns the bound that lies so far before the end of a query's past.
	behind := func(distance int) func(batch []sym.Expr, query sym.Expr) sym.Expr {
		return func(batch []sym.Expr, query sym.Expr) sym.Expr {
			own := keysBefore(past.Broadcast(batch), keys).Add(query)
			return sym.Clamp(own.AddInt(1-distance), sym.Expr{}, keys)
		}
	}
	scoring.Keys = behind(0)
	if f.window > 0 {
		scoring.FirstKey = behind(f.window)
	}
	return scoring
}

func (f fusedAttention) lower(in []*loop.Tensor) *loop.Tensor {
	v := in[slotValues]
	y := loop.Attend(in[slotQueries], in[slotKeys], v, f.scoring(in))
	if !f.zeroesNaN {
		return loop.Map(f.result, y.Shape, func(i []sym.Expr) *loop.Expr { return y.At(i...) })
	}
	// A row of zero weights gives 0, or NaN where a value is not finite.
	unweighted := loop.ReduceAxes(ir.Add, v.Shape, []int{v.Rank() - 2}, func(i []sym.Expr) *loop.Expr {
		return v.At(i...).Times(0)
	})
	return loop.Map(f.result, y.Shape, func(i []sym.Expr) *loop.Expr {
		return loop.Select(y.At(i...).Ne(y.At(i...)), unweighted.Broadcast(i), y.At(i...))
	})
}

func adjust(operator any, x []*loop.Expr) *loop.Expr {
	switch operator.(type) {
	case op.Add:
		if x[0].Kind == loop.Arithmetic && x[0].Op == ir.Mul {
			return loop.Apply(ir.FMA, x[0].Args[0], x[0].Args[1], x[1])
		}
		return x[0].Add(x[1])
	case op.Subtract:
		return x[0].Sub(x[1])
	case op.Multiply:
		if isScaled(x[0]) && x[1].Kind == loop.Literal { // Exporters scale both queries and keys.
			return x[0].Args[0].Mul(x[0].Args[1].Mul(x[1]))
		}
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

// isScaled reports whether e is something times a constant.
func isScaled(e *loop.Expr) bool {
	return e.Kind == loop.Arithmetic && e.Op == ir.Mul && e.Args[1].Kind == loop.Literal
}

func keysBefore(past *loop.Expr, keys sym.Expr) sym.Expr {
	if size, ok := sizeOf(past); ok {
		return size
	}
	return loop.ClampedIndex(past, keys.AddInt(1))
}
