package compiler

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// trace notes which product or reduction v follows element by element.
func (v *value) trace() {
	switch v.Def.(type) {
	case *loop.Product, *loop.Attention:
		v.anchor = v
		return
	case *loop.Mapping:
	default:
		return
	}
	if reduction := v.reduction(); reduction != nil {
		length := sym.Count(reduction.Vars)
		v.rowLength = &length
	}
	if v.folds {
		return
	}
	for _, s := range v.sites {
		if s.guarded || s.of.Strides != nil || !s.of.Count().Equal(v.Count()) || !s.of.runsWith(v) {
			continue
		}
		v.rowLength = cmp.Or(v.rowLength, s.of.rowLength)
		// Of two products the later is followed, since the earlier must be stored by then.
		if a := s.of.anchor; a != nil && (v.anchor == nil || a.position > v.anchor.position) && s.of.readersMeet() {
			v.anchor = s.of.anchor
		}
	}
}

// readersMeet reports whether all that reads v flows, element by element, into
// one value, as the parts of a spelled-out activation do. If not, v is stored.
func (v *value) readersMeet() bool {
	const longestDetour = 32
	if len(v.readers) > longestDetour {
		return false
	}
	open := slices.Clone(v.readers)
	for range longestDetour {
		slices.SortFunc(open, func(a, b *value) int { return a.position - b.position })
		if open = slices.Compact(open); len(open) == 1 {
			return true
		}
		next := open[0]
		if !next.isElementWise() || next.Strides != nil || !next.Count().Equal(v.Count()) {
			return false
		}
		open = append(open[1:], next.readers...)
	}
	return false
}

func (v *value) isElementWise() bool {
	_, ok := v.Def.(*loop.Mapping)
	return ok && !v.folds
}

func (v *value) runsWith(w *value) bool { return v.constant == w.constant && v.within == w.within }

// reduction returns v's expression if it is one reduction over fixed extents.
func (v *value) reduction() *loop.Expr {
	if def, ok := v.Def.(*loop.Mapping); ok && def.Body.Kind == loop.Fold && sym.EqualAll(def.Body.Index, sym.Sizes(def.Body.Vars)) {
		return def.Body
	}
	return nil
}
