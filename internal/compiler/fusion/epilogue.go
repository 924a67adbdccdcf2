package fusion

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// longestDetour bounds the search for where a value's readers meet. Activations that
// exporters spell out, such as GELU, take about ten steps.
const longestDetour = 32

// findAnchor notes which product, attention or reduction v follows element by element.
// It has been called for all that v reads.
func (v *Value) findAnchor() {
	switch def := v.Def.(type) {
	case *loop.Product, *loop.Attention:
		v.anchor = v
		return
	case *loop.Input:
		v.followsState = def.Parameter && def.Replaced
		return
	case *loop.Mapping:
	default:
		return
	}
	if reduction := v.reduction(); reduction != nil {
		length := sym.Count(reduction.Vars)
		v.rowLength = &length
	}
	if v.hasFold {
		return
	}
	v.followsState = slices.ContainsFunc(v.sites, func(s site) bool {
		return s.of.followsState && s.of.Count().Equal(v.Count()) && sym.EqualAll(s.index, sym.Exprs(v.Def.(*loop.Mapping).Axes))
	})
	if v.followsState { // An optimiser stays apart from the product that gives its gradient.
		return
	}
	for _, s := range v.sites {
		if s.guarded || s.of.Strides != nil || !s.of.Count().Equal(v.Count()) || !s.of.RunsWith(v) {
			continue
		}
		v.rowLength = cmp.Or(v.rowLength, s.of.rowLength)
		// Of two products the later is followed, since the earlier must be stored by then.
		if a := s.of.anchor; a != nil && (v.anchor == nil || a.position > v.anchor.position) && s.of.readersMeet() {
			v.anchor = a
		}
	}
}

// IsAnchor reports whether v is a product or an attention.
func (v *Value) IsAnchor() bool { return v.anchor == v }

// readersMeet reports whether all that reads v flows, element by element, into one
// value (its post-dominator), as the parts of a spelled-out activation do. If not, v is stored.
func (v *Value) readersMeet() bool {
	if len(v.Readers) > longestDetour {
		return false
	}
	open := slices.Clone(v.Readers)
	for range longestDetour {
		slices.SortFunc(open, func(a, b *Value) int { return a.position - b.position })
		open = slices.Compact(open)
		if len(open) == 1 {
			return true
		}
		next := open[0]
		if !next.isElementWise() || next.Strides != nil || !next.Count().Equal(v.Count()) {
			return false
		}
		open = append(open[1:], next.Readers...)
	}
	return false
}

func (v *Value) isElementWise() bool {
	_, ok := v.Def.(*loop.Mapping)
	return ok && !v.hasFold
}

// widensCodes reports whether v only dequantises. If an epilogue must end there, it should store the narrow codes.
func (v *Value) widensCodes() bool {
	def, ok := v.Def.(*loop.Mapping)
	return ok && def.Body.Kind == loop.Quantised
}

// takeAnchored takes an anchor or a step of its epilogue, if the group can
// follow the anchor's order. If not, the step is stored, and not the anchor,
// whose type may be wider.
func (g *Group) takeAnchored(v *Value, a access) bool {
	if g.Inner != nil || g.awaited != nil && g.awaited != v.anchor || a.guarded || a.folded {
		return false
	}
	anyElement := sym.Exprs(sym.NewIndices("i", v.Shape))
	if _, ok := loop.InvertIndex(g.Axes, a.index, v.Shape, anyElement); !ok && !v.Stored {
		return false
	}
	g.awaited = v.anchor
	if v.IsAnchor() {
		g.Anchor = v
		g.AnchorAt = a.index
	}
	g.add(v, a, nil)
	return true
}
