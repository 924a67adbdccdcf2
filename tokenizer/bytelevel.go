package tokenizer

import (
	"strings"
	"unicode/utf8"
)

// GPT-2 writes each byte as a visible character: itself if it is one in Latin-1, and else the next from U+0100.
var characterOfByte, byteOfCharacter = func() (characters [256]rune, bytes map[rune]byte) {
	bytes = map[rune]byte{}
	next := rune(0x100)
	for b := range characters {
		const softHyphen = 0xAD
		characters[b] = rune(b)
		if b <= ' ' || b > '~' && b < '¡' || b == softHyphen {
			characters[b] = next
			next++
		}
		bytes[characters[b]] = byte(b)
	}
	return characters, bytes
}()

// spellBytes writes each byte of p as its visible character.
func spellBytes(p piece) piece {
	if !strings.ContainsFunc(p.text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return p
	}
	const mostBytes = 2 // of a visible character
	var text strings.Builder
	text.Grow(mostBytes * len(p.text))
	origins := make([]origin, 0, mostBytes*len(p.text))
	for i, from := range p.origins {
		size, _ := text.WriteRune(characterOfByte[p.text[i]])
		for range size {
			origins = append(origins, from)
		}
	}
	return piece{text.String(), origins}
}

// appendBytes undoes spellBytes. A token with any other character, as an added one may have, stands for itself.
func appendBytes(bytes []byte, token string) []byte {
	before := len(bytes)
	for _, r := range token {
		b, ok := byteOfCharacter[r]
		if !ok {
			return append(bytes[:before], token...)
		}
		bytes = append(bytes, b)
	}
	return bytes
}

func (s *step) byteLevel() preTokenizer {
	return func(p piece, emit func(piece)) {
		if isOn(s.AddPrefixSpace) && p.text[0] != ' ' {
			p = p.prepend(" ")
		}
		if !isOn(s.UseRegex) {
			emit(spellBytes(p))
			return
		}
		for at := 0; at < len(p.text); {
			size := gpt2Word(p.text[at:])
			emit(spellBytes(p.slice(at, at+size)))
			at += size
		}
	}
}

var contractions = []string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}

// gpt2Word returns the size of the first word of text by GPT-2's pattern:
//
//	's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
func gpt2Word(text string) int {
	if text[0] == '\'' {
		for _, contraction := range contractions {
			if strings.HasPrefix(text, contraction) {
				return len(contraction)
			}
		}
	}
	rest := strings.TrimPrefix(text, " ")
	for _, isIn := range [...]func(rune) bool{isLetter, isNumber, isOtherSign} {
		if size := runOf(rest, isIn); size > 0 {
			return len(text) - len(rest) + size
		}
	}
	spaces := runOf(text, isSpace)
	_, last := utf8.DecodeLastRuneInString(text[:spaces])
	if spaces == len(text) || spaces == last {
		return spaces
	}
	return spaces - last
}

func isOtherSign(r rune) bool { return !isLetter(r) && !isNumber(r) && !isSpace(r) }
