package ir

import (
	"slices"

	"github.com/weft/weft/tensor"
)

// FeedsFaultyExtreme reports whether a target must keep NVIDIA's compiler from tracing in's result.
// For sm_90 and sm_100 it joins two int32 minimums, or two maximums, into one instruction, and may lose
// the sign of a negated operand: max(max(-a, -b), c) becomes max(max(-a, b), c). It finds both
// negations and extremes in more forms than these, so each is hidden to cover for the other.
func (in *Instr) FeedsFaultyExtreme() bool {
	t := in.Results[0].Type.Elem
	if !t.IsInteger() || t.Bits() != 32 {
		return false
	}
	is := func(v *Value, bits uint64) bool { c, ok := v.Constant(); return ok && c == bits }
	switch in.Op {
	case Min, Max:
		return t == tensor.Int32
	case Select:
		return choosesComparand(in)
	case Sub:
		return is(in.Args[0], 0)
	case Mul, Div:
		return is(in.Args[1], widthMask(t))
	}
	return in.Op == Neg
}

// choosesComparand reports whether a Select may give a variable that its condition orders as an int32.
func choosesComparand(in *Instr) bool {
	cond := beneath(in.Args[0], Not)
	if !cond.Is(Lt) && !cond.Is(Le) || cond.Def.Args[0].Type.Elem != tensor.Int32 {
		return false
	}
	return slices.ContainsFunc(cond.Def.Args, func(v *Value) bool {
		v = beneath(v, Bitcast)
		return !v.Is(Const) && (v == beneath(in.Args[1], Bitcast) || v == beneath(in.Args[2], Bitcast))
	})
}

// beneath returns v's operand if v is the result of op, and else v.
func beneath(v *Value, op Op) *Value {
	if v.Is(op) {
		return v.Def.Args[0]
	}
	return v
}
