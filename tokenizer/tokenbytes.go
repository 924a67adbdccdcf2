package tokenizer

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Bytes returns what a token stands for in the middle of a text. That may be only a part of a character.
// A special token gives its name, and an id with no token gives nothing.
func (t *Tokenizer) Bytes(id int) []byte {
	token, ok := t.Token(id)
	if !ok {
		return nil
	}
	const wordBefore = "a" // Some decoders drop the space that starts a text.
	s := t.NewStream()
	s.stages[0].add(wordBefore)
	s.stages[0].add(token)
	text := strings.TrimPrefix(s.Flush(), wordBefore)
	if !strings.ContainsRune(text, utf8.RuneError) || strings.ContainsRune(token, utf8.RuneError) {
		return []byte(text)
	}
	var b byte
	if _, err := fmt.Sscanf(token, "<0x%02X>", &b); err == nil {
		return []byte{b}
	}
	return appendBytes(nil, token)
}
