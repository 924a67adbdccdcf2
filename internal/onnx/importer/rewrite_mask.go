package importer

import (
	"cmp"
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/op"
)

// blockMask is a mask that attention may skip blocks by: see loop.BlockMask.
type blockMask struct {
	gap, peak *value
	scale     float64
	infinite  bool
}

// findBlockMask returns the summary of the mask, if the adjustments only scale the
// products and then mask them, by query and key. Otherwise its tables are nil.
func (c *call) findBlockMask(adjustments []adjustment) blockMask {
	if len(adjustments) == 0 {
		return blockMask{}
	}
	scale := 1.0
	for _, a := range adjustments[:len(adjustments)-1] {
		factor, ok := a.factor()
		if !ok {
			return blockMask{}
		}
		scale *= factor
	}
	mask := c.addedMask(adjustments[len(adjustments)-1])
	if mask == nil || mask.rank() < 2 || mask.Elem.Bits() > 32 || !mayHideKeys(mask, maxAdjustments) {
		return blockMask{}
	}
	if loop.HasBlocks(mask.Shape[mask.rank()-2], mask.Shape[mask.rank()-1]).Is(0) {
		return blockMask{}
	}
	// Layers that share a mask share its summary.
	gap := c.once(sharing{what: "mask summary", inputs: [2]*value{mask}}, func() *value {
		return c.apply(lower.Formula{Name: "MaskSummary", Rule: func(l *lower.Context) []*loop.Tensor {
			gap, peak := loop.SummariseMask(l.Inputs[0])
			return []*loop.Tensor{gap, peak}
		}}, mask)
	})
	return blockMask{gap: gap, peak: gap.step.outputs[1], scale: scale, infinite: isZeroOrMinusInfinity(mask)}
}

// factor returns the constant that the adjustment multiplies the scores by, if that is what it does.
func (a adjustment) factor() (float64, bool) {
	switch a.operator.(type) {
	case op.Multiply:
		return cmp.Or(a.operands...).number()
	case op.Divide:
		divisor, ok := a.operands[1].number()
		return 1 / divisor, ok
	}
	return 0, false
}

// addedMask returns what the adjustment adds to the scores, or nil. Replacing
// a score by a very low number hides its key no worse than adding that would.
func (c *call) addedMask(a adjustment) *value {
	switch a.operator.(type) {
	case op.Add:
		return cmp.Or(a.operands...)
	case op.If:
		filler := cmp.Or(a.operands[1:]...)
		if x, ok := filler.number(); !ok || !(x <= hiddenScore) {
			return nil
		}
		zero := scalar(filler.Elem, 0)
		return c.apply(op.If{}, a.operands[0], cmp.Or(a.operands[1], zero), cmp.Or(a.operands[2], zero))
	}
	return nil
}

// mayHideKeys guesses whether v is a mask, and not a bias such as relative positions', whose summary would be wasted.
func mayHideKeys(v *value, depth int) bool {
	if v.data != nil {
		return hidesLastKeyFromFirstQuery(v)
	}
	if v.step == nil || depth == 0 {
		return false
	}
	switch operator := v.step.Op.(type) {
	case op.If:
		return true
	case lower.Formula:
		return operator.Name == "Trilu"
	case op.Cast:
		if !v.step.inputs[0].Elem.IsFloat() {
			return true
		}
	case op.Add, op.Subtract, op.Multiply, op.Min, op.Max:
	case lower.Reshape, lower.Expand, lower.Window, lower.Transpose:
	default:
		return false
	}
	return slices.ContainsFunc(v.step.inputs, func(in *value) bool { return mayHideKeys(in, depth-1) })
}

// hidesLastKeyFromFirstQuery tests the corner of a constant that causal, windowed and block-diagonal masks all hide.
func hidesLastKeyFromFirstQuery(v *value) bool {
	count, _ := v.count().Int()
	if v.rank() < 2 || count < 2 {
		return false
	}
	corner := loop.NewConstant(v.Elem, []int{count}, v.data).At(v.Shape[v.rank()-1].AddInt(-1))
	return floatOf(corner) <= hiddenScore
}

// isZeroOrMinusInfinity reports whether v is known to hold nothing else.
func isZeroOrMinusInfinity(v *value) bool {
	if v.is(0) || v.is(math.Inf(-1)) {
		return true
	}
	if v.step == nil {
		return false
	}
	switch v.step.Op.(type) {
	case op.If:
		return isZeroOrMinusInfinity(v.step.inputs[1]) && isZeroOrMinusInfinity(v.step.inputs[2])
	case op.Cast: // Only floats keep an infinity.
		return v.Elem.IsFloat() && isZeroOrMinusInfinity(v.step.inputs[0])
	case lower.Reshape, lower.Expand, lower.Window, lower.Transpose:
		return isZeroOrMinusInfinity(v.step.inputs[0])
	}
	return false
}
