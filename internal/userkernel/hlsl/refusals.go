package hlsl

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

// The compilers turn an access to a byte-address buffer into arithmetic on words, so its
// layout cannot be corrected in the module. Where it is not Direct3D's, the source is refused.

// rawTypes returns the types that are loaded from byte-address buffers, or stored there.
func (t *typeTable) rawTypes() (types []dataType) {
	walk(t.tokens, func(tokens []token, i int) {
		method := tokens[i].text
		if at(tokens, i-1) != "." || method != "Load" && method != "Store" {
			return
		}
		if named, rest := cutArguments(tokens[i+1:]); named != nil {
			typ, _ := t.cutType(named)
			types = append(types, typ)
		} else if method == "Store" && at(rest, 0) == "(" {
			value := rest[0].inner[index(rest[0].inner, ",")+1:]
			types = append(types, t.typesOf(value)...)
		}
	})
	return types
}

// measuredTypes returns the types that sizeof is taken of.
func (t *typeTable) measuredTypes() (types []dataType) {
	walk(t.tokens, func(tokens []token, i int) {
		if at(tokens, i-1) == "sizeof" {
			types = append(types, t.typesOf(tokens[i].inner)...)
		}
	})
	return types
}

// boundTypes returns the types of the data in all other buffers.
func (t *typeTable) boundTypes() (types []dataType) {
	for _, m := range t.constantsIn {
		types = append(types, m.typ)
	}
	for _, r := range t.resources {
		element, _ := t.cutType(r.element)
		types = append(types, element, t.structs[r.typeName])
	}
	return types
}

// CheckForSlang refuses data that Slang would not find where Direct3D has it. usual is the shader's default order.
func (s *Source) CheckForSlang(usual Order, sixteenBits bool) error {
	const padding = "%w: with Slang, %s, since Slang leaves out the padding at the end of a struct; " +
		"declare that padding as members, or compile with dxc"
	t := s.types(sixteenBits)
	raw := t.rawTypes()
	for _, typ := range raw {
		if typ.shifted {
			return fmt.Errorf(padding, errors.ErrUnsupported, "Load and Store of "+typ.name)
		}
	}
	for _, typ := range t.measuredTypes() {
		if typ.shifted || typ.tail > 0 {
			return fmt.Errorf(padding, errors.ErrUnsupported, "sizeof("+typ.name+")")
		}
		if typ.hasBool {
			return fmt.Errorf("%w: with Slang, sizeof(%s), since Slang counts a bool as one byte and not four; "+
				"use uint for it, or compile with dxc", errors.ErrUnsupported, typ.name)
		}
	}
	for _, r := range s.resources {
		if typ, _ := t.cutType(r.element); typ.shifted && s.Has("GetDimensions") {
			return fmt.Errorf(padding, errors.ErrUnsupported, "GetDimensions beside a buffer of "+typ.name)
		}
	}
	for _, typ := range slices.Concat(raw, t.boundTypes()) {
		for _, m := range typ.matrices {
			if !m.isFloat && cmp.Or(m.order, usual) != RowMajor {
				return fmt.Errorf("%w: a column-major %s in a buffer, since Slang keeps only floats in that order; "+
					"use a row_major member, the flag -Zpr, or an array of vectors", errors.ErrUnsupported, m.name)
			}
		}
	}
	return nil
}

var packMatrix = regexp.MustCompile(`(?m)^[ \t]*#\s*pragma\s+pack_matrix\s*\(\s*(\w+)`)

// CheckForDXC refuses a matrix in a byte-address buffer unless it has the one order that DXC gives all of
// them. usual is the order that the flags choose. fixed gives DXC's, and is called only if that matters.
func (s *Source) CheckForDXC(usual Order, fixed func() Order) error {
	var defaults []Order
	for _, match := range packMatrix.FindAllStringSubmatch(s.text, -1) {
		defaults = append(defaults, Order(match[1]))
	}
	if defaults == nil {
		defaults = []Order{usual}
	}
	for _, typ := range s.types(false).rawTypes() {
		for _, m := range typ.matrices {
			for _, order := range defaults {
				if order = cmp.Or(m.order, order); order != fixed() {
					return fmt.Errorf("%w: Load and Store of a %s %s, since this DXC takes every matrix in a byte-address "+
						"buffer as %s; move its vectors one by one, or compile with slangc", errors.ErrUnsupported, order, m.name, fixed())
				}
			}
		}
	}
	return nil
}
