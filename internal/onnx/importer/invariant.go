package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

// Work that is the same in every turn of a loop moves out of it: loop-invariant code motion. Work on
// constants alone moves the other way, into each region that reads it, since the compiler
// does that once and for all and can then pack the result as it packs any weights.

// homeFor returns the outermost region in which a step of r may be done.
func (r *region) homeFor(s *step) *region {
	for r.repeats && r.isInvariant(s) {
		r = r.outer
	}
	return r
}

// isInvariant reports whether a step reads nothing of r, and can safely be done even if r is never run.
func (r *region) isInvariant(s *step) bool {
	switch s.Op.(type) {
	case lower.Reshape, lower.Transpose:
	case op.Operator, lower.Fitted:
		if s.isOuterProduct() {
			return false
		}
	default: // A formula may fail the run, or use sizes that its shapes do not show.
		return false
	}
	var outerSizes []*sym.Var
	readsOuter := false
	for _, v := range s.inputs {
		if v == nil || v.data != nil {
			continue
		}
		if v.home == r || v.symbolic != nil {
			return false
		}
		vars, _ := r.unknowns(v.Shape...)
		outerSizes = append(outerSizes, vars...)
		readsOuter = true
	}
	isOwn := func(size *sym.Var) bool { return r.names[size] == "" && !slices.Contains(outerSizes, size) }
	for _, v := range s.outputs {
		if vars, _ := r.unknowns(v.Shape...); slices.ContainsFunc(vars, isOwn) {
			return false
		}
	}
	return readsOuter
}

// isOuterProduct reports whether s stretches each of its inputs, as a column plus a row does. In a loop its
// readers compute what they need of it. Outside, it would be stored, and might not fit in memory.
func (s *step) isOuterProduct() bool {
	shape := s.outputs[0].Shape
	fillsResult := func(v *value) bool {
		if v == nil {
			return false
		}
		return v.rank() > len(shape) || !stretches(slices.Concat(ones(len(shape)-v.rank()), v.Shape), shape)
	}
	return !slices.ContainsFunc(s.inputs, fillsResult)
}

// readsOnlyConstants reports whether s gives the same tensors in every run.
func (s *step) readsOnlyConstants() bool {
	varies := func(v *value) bool { return v != nil && v.data == nil && (v.step == nil || !v.step.isConstant) }
	isSymbolic := func(v *value) bool {
		_, isFixed := sym.Ints(v.Shape)
		return !isFixed
	}
	return s.Regions == nil && !slices.ContainsFunc(s.inputs, varies) && !slices.ContainsFunc(s.outputs, isSymbolic)
}

// adopt makes r repeat a constant step of an outer region, after those that it reads.
func (r *region) adopt(s *step) {
	if slices.Contains(r.adopted, s) {
		return
	}
	for _, v := range s.inputs {
		if v != nil && !v.isKnown() {
			r.adopt(v.step)
		}
	}
	r.adopted = append(r.adopted, s)
}

// repeatWithout does a loop without carrying the values that its body passes on unchanged, whose slots rise.
func (c *call) repeatWithout(r repetition, unchanged []int) []*value {
	lacking := func(values []*value) (others []*value) {
		for slot, v := range values {
			if !slices.Contains(unchanged, slot) {
				others = append(others, v)
			}
		}
		return others
	}
	restored := func(values []*value) []*value {
		values = slices.Clone(values)
		for _, slot := range unchanged {
			values = slices.Insert(values, slot, r.carried[slot])
		}
		return values
	}
	shorter := r
	shorter.carried = lacking(r.carried)
	shorter.body = func(in *call, turn, condition *value, carried []*value) (again *value, next, kept []*value) {
		again, next, kept = r.body(in, turn, condition, restored(carried))
		return again, lacking(next), kept
	}
	return restored(c.repeatOnDevice(shorter))
}
