// Package hlsl reads from preprocessed HLSL what its compilers drop or disagree on
// when they write SPIR-V, and puts that into their modules.
//
// It is no parser: it knows tokens, brackets and declarations. What it does not recognise stays as the compiler has it.
package hlsl

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// token is a word, a literal, a mark, or a pair of brackets with what they hold.
type token struct {
	text       string // of brackets, the opening one
	start, end int    // in the source
	inner      []token
}

var tokenPattern = regexp.MustCompile(`(?m)^[ \t]*#.*|"(?:\\.|[^"\\])*"|\.?\d(?:[eE][+-]|[\w.])*|[\pL_][\pL\w]*|::|<<|>>|\S`)

// split returns the tokens of a source, without the directives that preprocessing has left.
func split(source string) (tokens []token) {
	for _, at := range tokenPattern.FindAllStringIndex(source, -1) {
		text := source[at[0]:at[1]]
		if !strings.HasPrefix(strings.TrimSpace(text), "#") {
			tokens = append(tokens, token{text: text, start: at[0], end: at[1]})
		}
	}
	return tokens
}

// nest moves tokens into their brackets.
func nest(flat []token) []token {
	levels := [][]token{nil}
	for _, t := range flat {
		last := len(levels) - 1
		switch t.text {
		case "(", "[", "{":
			levels[last] = append(levels[last], t)
			levels = append(levels, nil)
		case ")", "]", "}":
			if last > 0 {
				outer := levels[last-1]
				outer[len(outer)-1].inner = levels[last]
				outer[len(outer)-1].end = t.end
				levels = levels[:last]
			}
		default:
			levels[last] = append(levels[last], t)
		}
	}
	return levels[0]
}

// at returns the text of a token, or "" outside the list.
func at(tokens []token, i int) string {
	if i < 0 || i >= len(tokens) {
		return ""
	}
	return tokens[i].text
}

func index(tokens []token, text string) int {
	return slices.IndexFunc(tokens, func(t token) bool { return t.text == text })
}

func commaSeparated(tokens []token) (parts [][]token) {
	for len(tokens) > 0 {
		end := index(tokens, ",")
		if end < 0 {
			return append(parts, tokens)
		}
		parts = append(parts, tokens[:end])
		tokens = tokens[end+1:]
	}
	return parts
}

// angleBrackets holds how many lists of a template's arguments each token opens.
var angleBrackets = map[string]int{"<": 1, ">": -1, ">>": -2}

// cutArguments splits tokens that may start with <...> into what that holds and the rest.
func cutArguments(tokens []token) (arguments, rest []token) {
	if at(tokens, 0) != "<" {
		return nil, tokens
	}
	depth := 0
	for i, t := range tokens {
		depth += angleBrackets[t.text]
		if depth <= 0 {
			return tokens[1:i], tokens[i+1:]
		}
	}
	return nil, nil
}

// operatorLevels lists the operators of constant expressions, from the loosest.
var operatorLevels = [][]string{{"|"}, {"&"}, {"<<", ">>"}, {"+", "-"}, {"*", "/", "%"}}

// evaluate returns the value of an expression of integers that are not negative, and named constants.
func evaluate(tokens []token, constants map[string]int) (n int, ok bool) {
	for _, operators := range operatorLevels {
		for i, t := range slices.Backward(tokens) {
			if slices.Contains(operators, t.text) {
				x, okX := evaluate(tokens[:i], constants)
				y, okY := evaluate(tokens[i+1:], constants)
				if !okX || !okY {
					return 0, false
				}
				n = apply(t.text, x, y)
				return n, n >= 0
			}
		}
	}
	if len(tokens) != 1 {
		return 0, false
	} else if tokens[0].text == "(" {
		return evaluate(tokens[0].inner, constants)
	} else if literal, err := strconv.ParseInt(strings.TrimRight(tokens[0].text, "uUlL"), 0, 32); err == nil {
		return int(literal), true
	}
	n, ok = constants[tokens[0].text]
	return n, ok
}

// apply gives a negative number for a division by zero.
func apply(operator string, x, y int) int {
	switch operator {
	case "|":
		return x | y
	case "&":
		return x & y
	case "<<":
		return x << y
	case ">>":
		return x >> y
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	}
	if y == 0 {
		return -1
	} else if operator == "/" {
		return x / y
	}
	return x % y
}
