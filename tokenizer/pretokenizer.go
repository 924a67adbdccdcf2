package tokenizer

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"
)

// A preTokenizer splits a piece into words, within which the model finds tokens. Neither piece nor words are empty.
type preTokenizer func(p piece, emit func(piece))

func newPreTokenizer(s *step) (preTokenizer, error) {
	switch s.Type {
	case "BertPreTokenizer":
		return chain(splitter(eachOf(isSpace), removed, false), splitter(eachOf(isPunctuation), isolated, false)), nil
	case "Whitespace":
		return splitter(findWordsAndSigns, removed, true), nil
	case "WhitespaceSplit":
		return splitter(eachOf(isSpace), removed, false), nil
	case "Digits":
		if s.IndividualDigits {
			return splitter(eachOf(isNumeric), isolated, false), nil
		}
		return splitter(eachOf(isNumeric), contiguous, false), nil
	case "CharDelimiterSplit":
		return splitter(literal(s.Delimiter), removed, false), checkCharacter("delimiter", s.Delimiter)
	case "Punctuation":
		return s.splitterOf(eachOf(isPunctuation))
	case "Split":
		find, err := s.Pattern.compile()
		if err != nil {
			return nil, err
		}
		return s.splitterOf(find)
	case "ByteLevel":
		return s.byteLevel(), nil
	case "Metaspace":
		return s.metaspace()
	}
	return nil, unsupported("the pre-tokenizer %q", s.Type)
}

func checkCharacter(field, value string) error {
	if utf8.RuneCountInString(value) != 1 {
		return fmt.Errorf("%s is %q; it must be one character", field, value)
	}
	return nil
}

func chain(first, second preTokenizer) preTokenizer {
	return func(p piece, emit func(piece)) {
		first(p, func(word piece) { second(word, emit) })
	}
}

// What a split does with its delimiters.
const (
	removed            = "Removed"
	isolated           = "Isolated"
	contiguous         = "Contiguous"
	mergedWithPrevious = "MergedWithPrevious"
	mergedWithNext     = "MergedWithNext"
)

func (s *step) splitterOf(find pattern) (preTokenizer, error) {
	switch behavior := cmp.Or(s.Behavior, isolated); behavior {
	case removed, isolated, contiguous, mergedWithPrevious, mergedWithNext:
		return splitter(find, behavior, s.Invert), nil
	}
	return nil, unsupported("the behavior %q", s.Behavior)
}

// splitter cuts at the matches of a pattern, or if inverted at what lies between them.
func splitter(find pattern, behavior string, inverted bool) preTokenizer {
	return func(p piece, emit func(piece)) {
		// The word so far runs from start to end. Its last part was a delimiter, or not.
		start, end := 0, 0
		wasDelimiter := false
		endWord := func() {
			if start < end && (behavior != removed || !wasDelimiter) {
				emit(p.slice(start, end))
			}
			start = end
		}
		addPart := func(partEnd int, isDelimiter bool) {
			if partEnd == end {
				return
			}
			if !joins(behavior, wasDelimiter, isDelimiter) {
				endWord()
			}
			end = partEnd
			wasDelimiter = isDelimiter
		}
		find(p.text, func(matchStart, matchEnd int) {
			addPart(matchStart, inverted)
			addPart(matchEnd, !inverted)
		})
		addPart(len(p.text), inverted)
		endWord()
	}
}

// joins reports whether two neighbouring parts are in one word.
func joins(behavior string, leftIsDelimiter, rightIsDelimiter bool) bool {
	switch behavior {
	case contiguous:
		return leftIsDelimiter == rightIsDelimiter
	case mergedWithPrevious:
		return !leftIsDelimiter && rightIsDelimiter
	case mergedWithNext:
		return leftIsDelimiter && !rightIsDelimiter
	}
	return false
}

// runOf returns the size of the longest start of text that is all of one class.
func runOf(text string, isIn func(rune) bool) int {
	return len(text) - len(strings.TrimLeftFunc(text, isIn))
}

// findWordsAndSigns is the pattern \w+|[^\w\s]+.
func findWordsAndSigns(text string, found func(start, end int)) {
	isSign := func(r rune) bool { return !isWord(r) && !isSpace(r) }
	for at := runOf(text, isSpace); at < len(text); at += runOf(text[at:], isSpace) {
		size := max(runOf(text[at:], isWord), runOf(text[at:], isSign))
		found(at, at+size)
		at += size
	}
}

// Which pieces Metaspace starts with a space.
const (
	prependAlways = "always"
	prependFirst  = "first"
	prependNever  = "never"
)

func (s *step) prependScheme() (string, error) {
	if err := checkCharacter("replacement", s.Replacement); err != nil {
		return "", err
	} else if !isOn(s.AddPrefixSpace) {
		return prependNever, nil
	}
	switch scheme := cmp.Or(s.PrependScheme, prependAlways); scheme {
	case prependAlways, prependFirst, prependNever:
		return scheme, nil
	}
	return "", unsupported("the prepend_scheme %q", s.PrependScheme)
}

// metaspace makes spaces visible, as SentencePiece does, and starts a word at each.
func (s *step) metaspace() (preTokenizer, error) {
	scheme, err := s.prependScheme()
	space := literal(" ")
	mark := func(p piece, emit func(piece)) {
		p = p.replaced(space, s.Replacement)
		wantsSpace := scheme == prependAlways || scheme == prependFirst && p.origins[0].start == 0
		if wantsSpace && !strings.HasPrefix(p.text, s.Replacement) {
			p = p.prepend(s.Replacement)
		}
		emit(p)
	}
	if !isOn(s.Split) {
		return mark, err
	}
	return chain(mark, splitter(literal(s.Replacement), mergedWithNext, false)), err
}
