package exec

import (
	"context"
	"slices"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
)

// Prepare compiles what runs with the given sizes need, as far as the first size that only a run can tell.
func (p *Program) Prepare(ctx context.Context, runs []sym.Values) error {
	if err := p.ready(ctx); err != nil {
		return err
	}
	return p.prepare(ctx, runs, true)
}

// prepare takes sizes that break a requirement for an error if runs are certain to reach p.
// A region may be one that those runs do not enter.
func (p *Program) prepare(ctx context.Context, runs []sym.Values, certain bool) error {
	for _, s := range p.stages {
		if s.segment != nil {
			var valid []sym.Values
			for _, sizes := range runs {
				err := checkRequirements(s.segment.requirements, sizes)
				if err == nil {
					valid = append(valid, sizes)
				} else if certain {
					return err
				}
			}
			runs = valid
			if err := s.segment.routine.Prepare(ctx, runs); err != nil {
				return err
			}
		}
		if s.step == nil || len(runs) == 0 {
			return nil
		}
		isUnknown := func(v *node.Value) bool { return !isKnown(v.Shape, runs[0]) }
		for _, region := range s.regions {
			if slices.ContainsFunc(region.graph.Inputs, func(in *node.Input) bool { return isUnknown(in.Value) }) {
				continue
			}
			if err := region.prepare(ctx, runs, false); err != nil {
				return err
			}
		}
		_, measures := s.step.Op.(node.Measure)
		if measures || slices.ContainsFunc(s.step.Outputs, isUnknown) {
			return nil
		}
	}
	return nil
}

// isKnown reports whether sizes has a value for every unknown of a shape.
func isKnown(shape []sym.Expr, sizes sym.Values) bool {
	for _, size := range shape {
		for a := range size.Atoms() {
			if _, known := sizes[a.Var]; a.Var != nil && !known {
				return false
			}
		}
	}
	return true
}
