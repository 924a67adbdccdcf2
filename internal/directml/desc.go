package directml

import (
	"slices"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// TypeOf returns the type of a descriptor of fixed sizes.
func TypeOf(d tensor.Desc) node.Type { return node.Type{Elem: d.Type, Shape: sym.Consts(d.Sizes...)} }

// StridesOf returns a descriptor's strides, or nil if it is packed.
func StridesOf(d tensor.Desc) []sym.Expr {
	if d.Strides == nil {
		return nil
	}
	return sym.Consts(d.Strides...)
}

// SameLayout reports whether two descriptors put the same elements in the same places.
func SameLayout(a, b tensor.Desc) bool {
	return a.Type == b.Type && slices.Equal(a.Sizes, b.Sizes) && slices.Equal(a.Strides, b.Strides)
}

// Flat returns the descriptor of all the memory that d owns, as a vector of t.
func Flat(d tensor.Desc, t tensor.DType) tensor.Desc {
	return tensor.Desc{Type: t, Sizes: []int{d.Bytes() * 8 / t.Bits()}, TotalBytes: d.Bytes(), Alignment: d.Alignment, Owned: d.Owned}
}

// Reinterpret returns the operator that reads as to the memory that holds its input as from.
func Reinterpret(from, to tensor.Desc) lower.Reinterpret {
	return lower.Reinterpret{From: StridesOf(from), Type: to.Type, Shape: sym.Consts(to.Sizes...), Strides: StridesOf(to)}
}

// View returns v, which lies in memory as from, read as to.
func View(g *node.Graph, v *node.Value, from, to tensor.Desc) (*node.Value, error) {
	if SameLayout(from, to) {
		return v, nil
	}
	views, err := lower.Add(g, &node.Node{Op: Reinterpret(from, to), Inputs: []*node.Value{v}})
	if err != nil {
		return nil, err
	}
	return views[0], nil
}

// CloneDesc returns a descriptor that shares no memory with d, which its caller may change later.
func CloneDesc(d tensor.Desc) tensor.Desc {
	d.Sizes, d.Symbols, d.Strides = slices.Clone(d.Sizes), slices.Clone(d.Symbols), slices.Clone(d.Strides)
	return d
}

// DescOf returns the packed descriptor of a type. Each symbolic size is Dynamic, with its formula as its symbol.
func DescOf(t node.Type) tensor.Desc {
	desc := tensor.Desc{Type: t.Elem, Sizes: make([]int, len(t.Shape))}
	for axis, size := range t.Shape {
		if n, fixed := size.Int(); fixed {
			desc.Sizes[axis] = n
		} else {
			desc = desc.WithSymbol(axis, size.String())
		}
	}
	return desc
}
