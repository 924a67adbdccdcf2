package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A pattern reports its matches in a text from left to right. None is empty.
type pattern func(text string, found func(start, end int))

type patternFile struct{ String, Regex string }

func (f patternFile) compile() (pattern, error) {
	if f.String != "" {
		return literal(f.String), nil
	}
	find, err := regularExpression(f.Regex)
	if err != nil {
		return nil, fmt.Errorf("the pattern %q: %w", f.Regex, err)
	}
	return find, nil
}

func literal(wanted string) pattern {
	return func(text string, found func(start, end int)) {
		for at := 0; ; {
			i := strings.Index(text[at:], wanted)
			if i < 0 {
				return
			}
			found(at+i, at+i+len(wanted))
			at += i + len(wanted)
		}
	}
}

// eachOf matches single characters of a class.
func eachOf(isIn func(rune) bool) pattern {
	return func(text string, found func(start, end int)) {
		for at, r := range text {
			if isIn(r) {
				found(at, at+utf8.RuneLen(r))
			}
		}
	}
}

// spacesBeforeSpace is the one look-ahead that published tokenizers use. As a whole alternative, it is
// spaces that reach the end, or else all but the last of them. The group marks where such a match ends.
const spacesBeforeSpace = `\s+(?!\S)`

// regularExpression runs one of Oniguruma's, which Hugging Face uses, on package regexp, which cannot backtrack for ever.
func regularExpression(source string) (pattern, error) {
	translated, err := translate(source)
	if err != nil {
		return nil, err
	}
	compiled, err := regexp.Compile("(?m)" + translated)
	if err != nil {
		return nil, unsupported("syntax that Go's regexp lacks (%.80v)", err)
	} else if compiled.MatchString("") {
		return nil, unsupported("matching an empty text")
	}
	return func(text string, found func(start, end int)) {
		for at := 0; at < len(text); {
			match := compiled.FindStringSubmatchIndex(text[at:])
			if match == nil {
				return
			}
			end := match[1]
			if len(match) > 2 && match[3] >= 0 {
				end = match[3]
			}
			found(at+match[0], at+end)
			at += end
		}
	}, nil
}

var (
	// escape matches a backslash with what belongs to it.
	escape = regexp.MustCompile(`(?s)^\\(?:[pPx]\{[^}]*\}|u[[:xdigit:]]{4}|x[0-7][[:xdigit:]]|.)`)
	// foreignSyntax matches what Go would read with another meaning: a look behind, flags but i, and {,n} and {n}?.
	foreignSyntax = regexp.MustCompile(`^(?:\^|\(\?(?:[^:i]|i[^:])|\{,\d+\}|\{\d+\}\?)`)
)

// translate spells out the character classes, and makes every group one that does not capture.
func translate(source string) (string, error) {
	var out strings.Builder
	groups, classes := 0, 0 // how many are open
	hasLookAhead := false
	for rest := source; rest != ""; {
		read := rest[:1]
		written := read
		switch {
		case groups+classes == 0 && !hasLookAhead && isAlternative(source, rest, spacesBeforeSpace):
			space := "[" + spellRanges(table("s")) + "]"
			read = spacesBeforeSpace
			written = space + `+\z|(` + space + "+)" + space
			hasLookAhead = true
		case read == `\`:
			read = escape.FindString(rest)
			var err error
			if written, err = translateEscape(read, classes > 0); err != nil {
				return "", err
			}
		case classes > 0 && (strings.HasPrefix(rest, "&&") || strings.HasPrefix(rest, "[^") || strings.HasPrefix(rest, "[:")):
			return "", unsupported("%s within a class", rest[:2])
		case read == "[":
			if classes++; classes > 1 {
				written = "" // A class within a class adds to it.
			}
		case read == "]" && classes > 0:
			if classes--; classes > 0 {
				written = ""
			}
		case classes > 0:
		case foreignSyntax.MatchString(rest):
			return "", unsupported("%s", foreignSyntax.FindString(rest))
		case read == "(":
			groups++
			if !strings.HasPrefix(rest, "(?") {
				written = "(?:"
			}
		case read == ")":
			groups--
		}
		out.WriteString(written)
		rest = rest[len(read):]
	}
	return out.String(), nil
}

// isAlternative reports whether rest, which is an end of source, starts with wanted between two bars or ends.
func isAlternative(source, rest, wanted string) bool {
	before := source[:len(source)-len(rest)]
	after, ok := strings.CutPrefix(rest, wanted)
	return ok && (before == "" || strings.HasSuffix(before, "|")) && (after == "" || after[0] == '|')
}

func translateEscape(text string, isInClass bool) (string, error) {
	if text == "" {
		return "", errors.New("it ends with a backslash")
	}
	letter, size := utf8.DecodeRuneInString(text[1:])
	argument := strings.Trim(text[1+size:], "{}")
	var ranges [][2]rune
	switch {
	case strings.ContainsRune("sSdD", letter):
		ranges = table(strings.ToLower(string(letter)))
	case strings.ContainsRune("pP", letter):
		for major, minors := range categories {
			for _, minor := range minors {
				if argument == major || argument == minor {
					ranges = append(ranges, table(minor)...)
				}
			}
		}
	case letter == 'u' && argument != "", letter == 'x' && argument != "":
		return `\x{` + argument + "}", nil
	case strings.ContainsRune("nrtfva", letter):
		return text, nil
	case !unicode.IsLetter(letter) && !unicode.IsDigit(letter):
		return fmt.Sprintf(`\x{%x}`, letter), nil
	}
	if ranges == nil {
		return "", unsupported("%s", text)
	}
	if unicode.IsUpper(letter) {
		ranges = complement(ranges)
	}
	if isInClass {
		return spellRanges(ranges), nil
	}
	return "[" + spellRanges(ranges) + "]", nil
}

func complement(ranges [][2]rune) (others [][2]rune) {
	slices.SortFunc(ranges, func(a, b [2]rune) int { return int(a[0] - b[0]) })
	next := rune(0)
	for _, bounds := range append(ranges, [2]rune{unicode.MaxRune + 1, 0}) {
		if next < bounds[0] {
			others = append(others, [2]rune{next, bounds[0] - 1})
		}
		next = bounds[1] + 1
	}
	return others
}

func spellRanges(ranges [][2]rune) string {
	var text []byte
	for _, bounds := range ranges {
		text = fmt.Appendf(text, `\x{%x}-\x{%x}`, bounds[0], bounds[1])
	}
	return string(text)
}
