package tokenizer

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// Encoding is the tokens of a text, or of a pair. Its three lists have one length.
type Encoding struct {
	IDs []int
	// TypeIDs tell the two texts of a pair apart, for the models that want that.
	TypeIDs []int
	// Offsets say where in its text each token came from. Those that the tokenizer put around a text have zeros.
	Offsets []Span
}

// Span is the bytes text[Start:End]. It never splits a character: each token of a character's bytes spans all of it.
type Span struct{ Start, End int }

// An Option changes how a text is encoded.
type Option func(*settings)

type settings struct {
	bare      bool
	maxTokens int
	// staysText reports whether an added token that is typed at some place is to be ordinary text. It may be nil.
	staysText func(addedToken, Span) bool
}

// WithoutSpecialTokens leaves out the tokens that the model expects around a text, such as [CLS] and [SEP].
func WithoutSpecialTokens() Option { return func(s *settings) { s.bare = true } }

// WithTruncation keeps at most maxTokens, special ones included, by cutting off the end of the text.
// Of a pair, the longer text is cut first.
func WithTruncation(maxTokens int) Option { return func(s *settings) { s.maxTokens = maxTokens } }

// WithPlainText reads a special token that is typed in the text, such as "[SEP]", as ordinary characters.
func WithPlainText() Option {
	return func(s *settings) {
		s.staysText = func(token addedToken, _ Span) bool { return token.Special }
	}
}

// maxTextBytes keeps positions within 32 bits, even after a normaliser has made a text many times longer.
const maxTextBytes = 64 << 20

// Encode returns the tokens of a text, which must be UTF-8 and at most 64 MiB.
// It neither pads nor truncates, whatever the tokenizer's file says.
func (t *Tokenizer) Encode(text string, options ...Option) (Encoding, error) {
	return t.encode(t.processor.single, options, text)
}

// EncodePair is [Tokenizer.Encode] for the two texts that a reranker, say, takes at once.
func (t *Tokenizer) EncodePair(first, second string, options ...Option) (Encoding, error) {
	return t.encode(t.processor.pair, options, first, second)
}

func (t *Tokenizer) encode(template []slot, options []Option, texts ...string) (Encoding, error) {
	s := settings{maxTokens: math.MaxInt}
	for _, option := range options {
		option(&s)
	}
	specials := 0
	for _, slot := range template {
		if !s.bare {
			specials += len(slot.ids)
		}
	}
	if s.maxTokens < specials {
		return Encoding{}, fmt.Errorf("cannot truncate to %d tokens: the special ones alone are %d", s.maxTokens, specials)
	}
	var parts [2]Encoding
	for i, text := range texts {
		e := &encoder{Tokenizer: t, settings: s, text: text}
		if len(texts) > 1 {
			e.maxTokens = math.MaxInt // Only whole texts show which is the longer.
		}
		if err := e.run(); err != nil {
			return Encoding{}, err
		}
		parts[i] = e.result
	}
	kept := longestFirst(len(parts[0].IDs), len(parts[1].IDs), s.maxTokens-specials)

	total := kept[0] + kept[1] + specials
	all := Encoding{make([]int, 0, total), make([]int, 0, total), make([]Span, 0, total)}
	for _, slot := range template {
		if slot.text != none {
			all.IDs = append(all.IDs, parts[slot.text].IDs[:kept[slot.text]]...)
			all.Offsets = append(all.Offsets, parts[slot.text].Offsets[:kept[slot.text]]...)
		} else if !s.bare {
			all.IDs = append(all.IDs, slot.ids...)
			all.Offsets = append(all.Offsets, make([]Span, len(slot.ids))...)
		}
		for len(all.TypeIDs) < len(all.IDs) {
			all.TypeIDs = append(all.TypeIDs, slot.typeID)
		}
	}
	return all, nil
}

// longestFirst returns how many tokens of each of two texts fit in room.
func longestFirst(first, second, room int) [2]int {
	shorter := min(first, second, room/2)
	longer := min(max(first, second), room-shorter)
	if first > second {
		return [2]int{longer, shorter}
	}
	return [2]int{shorter, longer}
}

// encoder takes one text through the steps of a tokenizer.
type encoder struct {
	*Tokenizer
	settings
	text   string
	work   workspace
	result Encoding // with no TypeIDs
	isFull bool     // truncation would cut off any more
	err    error
}

func checkText(text string) error {
	if len(text) > maxTextBytes {
		return fmt.Errorf("the text has %d bytes, and may have %d", len(text), maxTextBytes)
	}
	for at, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[at:], string(utf8.RuneError)) {
			return fmt.Errorf("the text is not UTF-8: byte %d is %#x", at, text[at])
		}
	}
	return nil
}

func (e *encoder) run() error {
	if err := checkText(e.text); err != nil {
		return err
	}
	split := e.addWord
	for _, preTokenize := range slices.Backward(e.preTokenizers) {
		next := split
		split = func(p piece) {
			if !e.isFull {
				preTokenize(p, next)
			}
		}
	}
	e.splitAdded(newPiece(e.text), e.added.raw, func(p piece) {
		e.splitAdded(e.normalize(p), e.added.normalized, split)
	})
	return e.err
}

func (e *encoder) addWord(word piece) {
	if e.isFull || e.err != nil {
		return
	}
	e.addTokensOf(word)
	e.isFull = len(e.result.IDs) >= e.maxTokens
}

func (e *encoder) addTokensOf(word piece) {
	before := len(e.work.tokens)
	if err := e.model.tokenize(word.text, &e.work); err != nil {
		e.err = err
	}
	for _, t := range e.work.tokens[before:] {
		text := word.text[t.start:t.end]
		span := word.span(t.start, t.end)
		// A model may have the special tokens among its own. In two parts, such a text is safe from it too.
		if _, size := utf8.DecodeRuneInString(text); size < len(text) && e.isTypedSpecial(t.id, text, span) {
			e.addTokensOf(word.slice(t.start, t.start+size))
			e.addTokensOf(word.slice(t.start+size, t.end))
		} else {
			e.add(t.id, e.words.token(t.id), span)
		}
	}
	e.work.tokens = e.work.tokens[:before]
}

func (e *encoder) isTypedSpecial(id int, text string, span Span) bool {
	if e.staysText == nil {
		return false
	}
	token, isAdded := e.added.byID[id]
	return isAdded && token.Content == text && e.staysText(token, span)
}

func (e *encoder) add(id int, token string, span Span) {
	if !e.isFull {
		e.result.Offsets = append(e.result.Offsets, e.processor.trim(e.text, token, span, len(e.result.IDs) == 0))
		e.result.IDs = append(e.result.IDs, id)
	}
}
