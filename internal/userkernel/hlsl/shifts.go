package hlsl

import (
	"slices"
	"strings"
)

// wrapShiftCounts takes each shift's count modulo the width of its left operand. The reader does so for the shifts in a
// module, but Slang works out those of constants itself, and makes 1u << 32 zero. For a vector
// the mask has more bits than it needs, which does no harm.
func (s *Source) wrapShiftCounts() (edits []edit) {
	walk(s.tokens, func(tokens []token, i int) {
		left, count := operandsOfShift(tokens, i)
		if len(left) == 0 || len(count) == 0 {
			return
		}
		if n, ok := evaluate(count, s.constants); ok && n < 32 {
			return
		}
		start := count[0].start
		end := count[len(count)-1].end
		promoted := "(" + s.text[left[0].start:left[len(left)-1].end] + ") + 0"
		closing := ") & (int(sizeof(" + promoted + ")) * 8 - 1))"
		edits = append(edits, edit{start, start, "(("}, edit{end, end, closing})
	})
	slices.Reverse(edits) // Where two counts end together, the later shift is the inner one.
	return edits
}

var (
	// looserThanShift lists the tokens that end a shift's operand on either side.
	looserThanShift = strings.Fields(", ; = ? : & | ^ < > { return case else do operator")
	conditionals    = strings.Fields("if for while switch")
)

// operandsOfShift returns nothing unless tokens[i] is certain to be a shift, and its operands are certain too.
func operandsOfShift(tokens []token, i int) (left, count []token) {
	if !isShift(tokens[i].text) || closesTemplates(tokens, i) {
		return nil, nil
	}
	start := i
	for start > 0 && !slices.Contains(looserThanShift, at(tokens, start-1)) && !slices.Contains(conditionals, at(tokens, start-2)) {
		start--
	}
	first := i + 1
	endsCount := func(j int) bool {
		text := tokens[j].text
		return slices.Contains(looserThanShift, text) || isShift(text) || text == "!" && j > first
	}
	if at(tokens, first) == "=" {
		first++
		endsCount = func(j int) bool { return tokens[j].text == "," || tokens[j].text == ";" }
	}
	end := first
	for end < len(tokens) && !endsCount(end) {
		end++
	}
	// Either may be a part of a call such as Load<T>(0).
	if at(tokens, start-1) == ">" && at(tokens, start) == "(" || at(tokens, end) == "<" {
		return nil, nil
	}
	return tokens[start:i], tokens[first:end]
}

func isShift(text string) bool { return text == "<<" || text == ">>" }

// closesTemplates reports whether tokens[i] may be the end of a type such as Buffer<vector<float, 2>>.
func closesTemplates(tokens []token, i int) bool {
	open := 0
	for _, t := range tokens[statementStart(tokens, i):i] {
		open = max(open+angleBrackets[t.text], 0)
	}
	return tokens[i].text == ">>" && open >= 2
}
