package tokenizer

import (
	"strings"
	"unicode/utf8"
)

// origin is the range of the caller's text that one byte of a piece came from.
type origin struct{ start, end int32 }

// piece is a part of a text on its way to the model, with the origin of each of its bytes.
type piece struct {
	text    string
	origins []origin
}

func newPiece(text string) piece {
	origins := make([]origin, len(text))
	for at, r := range text {
		end := at + utf8.RuneLen(r)
		for i := at; i < end; i++ {
			origins[i] = origin{int32(at), int32(end)}
		}
	}
	return piece{text, origins}
}

func (p piece) slice(start, end int) piece { return piece{p.text[start:end], p.origins[start:end]} }

// span returns where the bytes from start to end, of which there is at least one, came from.
func (p piece) span(start, end int) Span {
	return Span{int(p.origins[start].start), int(p.origins[end-1].end)}
}

// prepend returns prefix and p. The prefix has the origin of p's first character.
func (p piece) prepend(prefix string) piece {
	if p.text == "" {
		return p
	}
	origins := make([]origin, len(prefix), len(prefix)+len(p.origins))
	for i := range origins {
		origins[i] = p.origins[0]
	}
	return piece{prefix + p.text, append(origins, p.origins...)}
}

// editor makes a new piece while it reads an old one.
type editor struct {
	old     piece
	read    int // bytes of old
	text    strings.Builder
	origins []origin
}

func edit(p piece) *editor {
	e := &editor{old: p, origins: make([]origin, 0, len(p.text))}
	e.text.Grow(len(p.text))
	return e
}

// drop passes over the next old character.
func (e *editor) drop() {
	_, size := utf8.DecodeRuneInString(e.old.text[e.read:])
	e.read += size
}

// replace writes r in place of the next old character.
func (e *editor) replace(r rune) {
	e.drop()
	e.insert(r)
}

// insert writes r, with the origin of the last character read.
func (e *editor) insert(r rune) {
	from := e.old.origins[max(e.read-1, 0)]
	size, _ := e.text.WriteRune(r)
	for range size {
		e.origins = append(e.origins, from)
	}
}

// keepUntil copies the old bytes before end.
func (e *editor) keepUntil(end int) {
	e.text.WriteString(e.old.text[e.read:end])
	e.origins = append(e.origins, e.old.origins[e.read:end]...)
	e.read = end
}

func (e *editor) result() piece { return piece{e.text.String(), e.origins} }

// dropped is what the function given to mapped returns to leave a character out.
const dropped = -1

// mapped returns p with each character changed.
func (p piece) mapped(change func(rune) rune) piece {
	first := strings.IndexFunc(p.text, func(r rune) bool { return change(r) != r })
	if first < 0 {
		return p
	}
	e := edit(p)
	e.keepUntil(first)
	for _, r := range p.text[first:] {
		if r = change(r); r == dropped {
			e.drop()
		} else {
			e.replace(r)
		}
	}
	return e.result()
}

// without returns p less the characters of a class.
func (p piece) without(isIn func(rune) bool) piece {
	return p.mapped(func(r rune) rune {
		if isIn(r) {
			return dropped
		}
		return r
	})
}

// replaced returns p with content in place of each match.
func (p piece) replaced(find pattern, content string) piece {
	var e *editor
	find(p.text, func(start, end int) {
		if e == nil {
			e = edit(p)
		}
		e.keepUntil(start)
		e.read = end
		for _, r := range content {
			e.insert(r)
		}
	})
	if e == nil {
		return p
	}
	e.keepUntil(len(p.text))
	return e.result()
}
