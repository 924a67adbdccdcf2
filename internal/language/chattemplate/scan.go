package chattemplate

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// These bound the recursion of the translation and of the library. Published templates stay far below them.
const (
	maxSourceBytes = 256 << 10
	maxTagTokens   = 2000
	maxBlockDepth  = 64
)

var (
	tagStart = regexp.MustCompile(`\{[{%#][-+]?`)
	rawStart = regexp.MustCompile(`^\s*raw\s*-?%\}`)
	rawEnd   = regexp.MustCompile(`(\{%[-+]?)\s*endraw\s*([-+]?%\})`)
	// tagEnds is by the second character of a tag.
	tagEnds = map[byte]*regexp.Regexp{
		'{': regexp.MustCompile(`^-?\}\}`),
		'%': regexp.MustCompile(`^[-+]?%\}`),
		'#': regexp.MustCompile(`[-+]?#\}`),
	}
	tokenPattern = regexp.MustCompile(
		`^(?s:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|[\pL_][\pL\w]*|\*\*|//|[=!<>]=|.)`)
	// indexPattern takes its place after a dot, where 0.1 is two indices.
	indexPattern = regexp.MustCompile(`^\d+`)
	lineEnds     = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// tag is an output or a statement, with the text before it. A comment has only that text.
type tag struct {
	text     string
	line     int
	isOutput bool
	tokens   []string
}

// scanner cuts a template into tags, and trims white space as Jinja does with trim_blocks and lstrip_blocks.
type scanner struct {
	*renderer
	source string
	at     int
}

func (r *renderer) scan(source string) (tags []tag) {
	if len(source) > maxSourceBytes {
		panic(refuse("a template of more than %d bytes", maxSourceBytes))
	}
	s := &scanner{renderer: r, source: strings.TrimSuffix(lineEnds.Replace(source), "\n")}
	for {
		start := tagStart.FindStringIndex(s.rest())
		if start == nil {
			return append(tags, tag{text: s.rest(), line: s.line})
		}
		opening := s.rest()[start[0]:start[1]]
		t := tag{text: s.textBefore(start[0], opening), isOutput: opening[1] == '{'}
		t.line = s.line
		switch {
		case opening[1] == '#':
			end := s.find(tagEnds['#'], "comment")
			s.take(end[0])
			s.trimAfter(s.take(end[1] - end[0]))
		case opening[1] == '%' && rawStart.MatchString(s.rest()):
			t.text += s.rawText()
		default:
			t.tokens = s.tokens(tagEnds[opening[1]])
		}
		tags = append(tags, t)
	}
}

func (s *scanner) rest() string { return s.source[s.at:] }

func (s *scanner) take(bytes int) string {
	taken := s.rest()[:bytes]
	s.at += bytes
	s.line += strings.Count(taken, "\n")
	return taken
}

func (s *scanner) skipSpace() {
	s.take(len(s.rest()) - len(strings.TrimLeftFunc(s.rest(), isSpace)))
}

func (s *scanner) find(end *regexp.Regexp, of string) []int {
	match := end.FindStringSubmatchIndex(s.rest())
	if match == nil {
		panic(fail("a %s has no end", of))
	}
	return match
}

// textBefore takes so many bytes of text and the opening of the next tag, and returns what that leaves of the text.
func (s *scanner) textBefore(bytes int, opening string) string {
	startsLine := s.at == 0 || s.source[s.at-1] == '\n'
	text := s.take(bytes)
	s.take(len(opening))
	trimmed := strings.TrimRightFunc(text, isSpace)
	lastLine := strings.LastIndexByte(text, '\n') + 1
	isIndent := len(trimmed) <= lastLine && (lastLine > 0 || startsLine)
	switch {
	case strings.HasSuffix(opening, "-"):
		return trimmed
	case isIndent && (opening == "{%" || opening == "{#"):
		return text[:lastLine]
	}
	return text
}

func (s *scanner) trimAfter(closing string) {
	if closing[0] == '-' {
		s.skipSpace()
	} else if (closing == "%}" || closing == "#}") && strings.HasPrefix(s.rest(), "\n") {
		s.take(1)
	}
}

func (s *scanner) rawText() string {
	if strings.HasSuffix(s.take(len(rawStart.FindString(s.rest()))), "-%}") {
		s.skipSpace()
	}
	end := s.find(rawEnd, "raw block")
	opening := s.rest()[end[2]:end[3]]
	closing := s.rest()[end[4]:end[5]]
	text := s.textBefore(end[0], opening)
	s.take(end[1] - end[3])
	s.trimAfter(closing)
	return text
}

func (s *scanner) tokens(end *regexp.Regexp) (tokens []string) {
	braces := 0
	for len(tokens) < maxTagTokens {
		s.skipSpace()
		if closing := end.FindString(s.rest()); closing != "" && braces == 0 && tokens != nil {
			s.trimAfter(s.take(len(closing)))
			return tokens
		}
		pattern := tokenPattern
		if len(tokens) > 0 && tokens[len(tokens)-1] == "." && indexPattern.MatchString(s.rest()) {
			pattern = indexPattern
		}
		token := s.take(s.find(pattern, "tag")[1])
		switch token {
		case "{":
			braces++
		case "}":
			braces--
		}
		tokens = append(tokens, token)
	}
	panic(refuse("a tag of more than %d tokens", maxTagTokens))
}

var escapePattern = regexp.MustCompile(`(?s)\\(?:[0-7]{1,3}|x..|u.{4}|U.{8}|.)`)

// unquote returns the text of a string literal, by Python's escapes.
func unquote(literal string) string {
	return escapePattern.ReplaceAllStringFunc(literal[1:len(literal)-1], func(escape string) string {
		switch letter := escape[1]; {
		case letter == '\n':
			return ""
		case letter == '\'' || letter == '"':
			return escape[1:]
		case '0' <= letter && letter <= '7':
			code, _ := strconv.ParseInt(escape[1:], 8, 32) // The pattern has checked the digits.
			return string(rune(code))
		case letter < utf8.RuneSelf && !strings.Contains(`\abfnrtvxuUN`, escape[1:2]):
			return escape
		}
		character, _, _, err := strconv.UnquoteChar(escape, 0)
		if err != nil {
			panic(refuse("the escape %s", escape))
		}
		return string(character)
	})
}
