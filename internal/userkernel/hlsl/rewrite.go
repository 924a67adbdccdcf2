package hlsl

import (
	"regexp"
	"slices"
	"strings"
)

// edit replaces a part of the source.
type edit struct {
	start, end int
	text       string
}

// ForSlang returns the source with the changes that make Slang read it as DXC does, or "" if it needs none.
// Unless isHLSL, its arithmetic stays Slang's.
func (s *Source) ForSlang(sixteenBits, isHLSL bool) string {
	edits := s.packPushConstants()
	if isHLSL {
		edits = append(edits, s.wrapShiftCounts()...)
	}
	if !sixteenBits {
		edits = append(edits, widenHalfLiterals(split(s.text))...)
	}
	if len(edits) == 0 {
		return ""
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return a.start - b.start })
	var text strings.Builder
	done := 0
	for _, e := range edits {
		if e.start >= done {
			text.WriteString(s.text[done:e.start] + e.text)
			done = e.end
		}
	}
	return text.String() + s.text[done:]
}

// packPushConstants lays them out like a structured buffer, where Slang would pad them like a constant buffer.
func (s *Source) packPushConstants() (edits []edit) {
	for _, t := range s.pushTypes {
		start, end := t[0].start, t[len(t)-1].end
		held := s.text[start:end]
		switch expanded := s.expand(t); {
		case at(expanded, 0) != "ConstantBuffer":
		case index(expanded, ",") >= 0: // It names a layout.
			continue
		case t[0].text == "ConstantBuffer" && len(t) > 2:
			held = s.text[t[1].end : end-len(">")]
		default:
			element, _ := cutArguments(expanded[1:])
			held = joined(element)
		}
		edits = append(edits, edit{start, end, "ConstantBuffer<" + held + ", ScalarDataLayout>"})
	}
	return edits
}

var halfLiteral = regexp.MustCompile(`^([\d.]+(?:[eE][+-]?\d+)?)[hH]$`)

// widenHalfLiterals makes a literal such as 0.1h as wide as half is.
func widenHalfLiterals(tokens []token) (edits []edit) {
	for _, t := range tokens {
		if match := halfLiteral.FindStringSubmatch(t.text); match != nil {
			edits = append(edits, edit{t.start, t.end, match[1] + "f"})
		}
	}
	return edits
}

// slangNot promotes a bool to an int before ~, where Slang would negate it.
const slangNot = "int operator~(bool x) { return ~int(x); } " +
	"vector<int, N> operator~<let N : int>(vector<bool, N> x) { return ~vector<int, N>(x); } " +
	"matrix<int, R, C> operator~<let R : int, let C : int>(matrix<bool, R, C> x) { return ~matrix<int, R, C>(x); } "

// SlangPrelude returns the declarations that make Slang read the source as DXC does, or "" if it needs none.
func (s *Source) SlangPrelude(sixteenBits bool) string {
	prelude := s.slangTypedefs(sixteenBits)
	if s.Has("~") {
		prelude += slangNot
	}
	return prelude
}

// dxcLit has the power that Direct3D's lit has, where DXC writes a product for SPIR-V.
// It needs a name of its own, since DXC prefers an intrinsic to a declared function.
const dxcLit = `float4 weft_lit(float l, float h, float m) { return float4(1, l < 0 ? 0 : l, l < 0 || h < 0 ? 0 : pow(h, m), 1); }
#define lit weft_lit`

// DXCPrelude returns the declarations that make DXC write for SPIR-V what it does for Direct3D, or "" if it needs none.
func (s *Source) DXCPrelude() (prelude string) {
	walk(s.tokens, func(tokens []token, i int) {
		if tokens[i].text == "lit" && at(tokens, i+1) == "(" {
			prelude = dxcLit
		}
	})
	return prelude
}
