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
		edits = append(edits, s.compareLiteralsUnsigned()...)
	}
	edits = append(edits, s.mends...)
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
