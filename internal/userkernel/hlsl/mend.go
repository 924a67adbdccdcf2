package hlsl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/internal/userkernel/spirvreader"
)

// Mend makes ForSlang also rewrite the valid HLSL that Slang refuses, and reports whether the source has any.
// It is for a source that has failed as it is, since Slang's messages then no longer name its lines.
func (s *Source) Mend() bool {
	s.mends = slices.Concat(s.scopeLoops(), s.countWithAtomics(), s.respell())
	return len(s.mends) > 0
}

// respell writes uint for unsigned int, and drops the hints on a switch.
func (s *Source) respell() (edits []edit) {
	walk(s.tokens, func(tokens []token, i int) {
		switch t := tokens[i]; {
		case t.text == "unsigned" && strings.HasPrefix(at(tokens, i+1), "int"):
			edits = append(edits, edit{t.start, tokens[i+1].start, "u"})
		case t.text == "[" && at(tokens, i+1) == "switch":
			edits = append(edits, edit{t.start, t.end, ""})
		}
	})
	return edits
}

// scopeLoops puts braces around each for loop. Slang lets a loop's variable
// outlive it, as old HLSL did, and then finds a second of that name ambiguous.
func (s *Source) scopeLoops() (edits []edit) {
	walk(s.tokens, func(tokens []token, i int) {
		if tokens[i].text != "for" {
			return
		}
		first := i
		for at(tokens, first-1) == "[" { // an attribute
			first--
		}
		if last := statementEnd(tokens, i); last < len(tokens) {
			start, end := tokens[first].start, tokens[last].end
			edits = append(edits, edit{start, start, "{"}, edit{end, end, "}"})
		}
	})
	// Where one loop starts as another ends, the closing brace comes first.
	slices.SortStableFunc(edits, func(a, b edit) int { return int(b.text[0]) - int(a.text[0]) })
	return edits
}

// statementEnd returns the last token of the statement that starts at i.
func statementEnd(tokens []token, i int) int {
	switch at(tokens, i) {
	case "{", "":
		return i
	case "[":
		return statementEnd(tokens, i+1)
	case "for", "while", "switch":
		return statementEnd(tokens, i+2)
	case "do":
		i = statementEnd(tokens, i+1) + 1
	case "if":
		end := statementEnd(tokens, i+2)
		if at(tokens, end+1) == "else" {
			return statementEnd(tokens, end+2)
		}
		return end
	}
	for i < len(tokens) && tokens[i].text != ";" {
		i++
	}
	return i
}

// counterFunctions give what Direct3D's methods do: the count before it rises, and after it falls.
const counterFunctions = `
uint weft_IncrementCounter(RWStructuredBuffer<uint> c) { uint n; InterlockedAdd(c[0], 1u, n); return n; }
uint weft_DecrementCounter(RWStructuredBuffer<uint> c) { uint n; InterlockedAdd(c[0], ~0u, n); return n - 1; }
`

// countWithAtomics declares the counters of structured buffers, which Slang has only for append buffers.
func (s *Source) countWithAtomics() (edits []edit) {
	var declarations string
	declared := map[*resource]bool{}
	walk(s.tokens, func(tokens []token, i int) {
		method := tokens[i].text
		if method != "IncrementCounter" && method != "DecrementCounter" || at(tokens, i-1) != "." || at(tokens, i+1) != "(" {
			return
		}
		name := i - 2
		for at(tokens, name) == "[" {
			name--
		}
		k := slices.IndexFunc(s.resources, func(r *resource) bool { return r.name == at(tokens, name) && r.namespace == "" })
		if k < 0 || at(tokens, name-1) == "." {
			return
		}
		r := s.resources[k]
		counter := r.name + spirvreader.CounterMark
		edits = append(edits, edit{tokens[name].start, tokens[name].end, "weft_" + method + "(" + counter})
		edits = append(edits, edit{tokens[i-1].start, tokens[i+1].end, ")"})
		if !declared[r] {
			declared[r] = true
			declarations += "RWStructuredBuffer<uint> " + counter + r.brackets() + ";\n"
		}
	})
	if edits == nil {
		return nil
	}
	return append(edits, edit{0, 0, declarations + counterFunctions})
}

// brackets returns an array's sizes as they are declared.
func (r *resource) brackets() (text string) {
	for _, size := range r.sizes {
		if size == 0 {
			text += "[]"
		} else {
			text += fmt.Sprintf("[%d]", size)
		}
	}
	return text
}
