package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A normalizer changes a text before it is split into words.
type normalizer func(piece) piece

func newNormalizer(s *step) (normalizer, error) {
	switch s.Type {
	case "BertNormalizer":
		return s.normalizeForBERT, nil
	case "NFD":
		return func(p piece) piece { return normalForm(p, canonical, false) }, nil
	case "NFKD":
		return func(p piece) piece { return normalForm(p, compatible, false) }, nil
	case "NFC":
		return func(p piece) piece { return normalForm(p, canonical, true) }, nil
	case "NFKC":
		return func(p piece) piece { return normalForm(p, compatible, true) }, nil
	case "Lowercase":
		return lowercase, nil
	case "StripAccents":
		return func(p piece) piece { return p.without(isMark) }, nil
	case "Strip":
		return s.stripSpaces, nil
	case "Prepend":
		return func(p piece) piece { return p.prepend(s.Prepend) }, nil
	case "Replace":
		find, err := s.Pattern.compile()
		return func(p piece) piece { return p.replaced(find, s.Content) }, err
	case "Nmt":
		return func(p piece) piece { return p.mapped(cleanForNMT) }, nil
	case "ByteLevel":
		return spellBytes, nil
	case "Precompiled":
		rules, err := readCharsmap(s.Charsmap)
		return rules.normalize, err
	}
	return nil, unsupported("the normalizer %q", s.Type)
}

func (t *Tokenizer) normalize(p piece) piece {
	for _, change := range t.normalizers {
		p = change(p)
	}
	return p
}

func (s *step) normalizeForBERT(p piece) piece {
	if s.CleanText {
		p = p.mapped(cleanForBERT)
	}
	if s.HandleChineseChars && strings.ContainsFunc(p.text, isIdeograph) {
		p = spaceIdeographs(p)
	}
	stripsAccents := s.Lowercase
	if s.StripAccents != nil {
		stripsAccents = *s.StripAccents
	}
	if stripsAccents {
		p = normalForm(p, canonical, false).without(isNonspacing)
	}
	if s.Lowercase {
		p = lowercase(p)
	}
	return p
}

func cleanForBERT(r rune) rune {
	switch {
	case isControl(r):
		return dropped
	case isSpace(r):
		return ' '
	}
	return r
}

// cleanForNMT is SentencePiece's cleaning for machine translation.
func cleanForNMT(r rune) rune {
	switch r {
	case '\t', '\n', '\f', '\r', 0x1680, 0x200B, 0x200C, 0x200D, 0x200E, 0x200F, 0x2028, 0x2029, '▁', 0xFEFF, 0xFFFD:
		return ' '
	case 0x7F, 0x8F, 0x9F:
		return dropped
	}
	if r > 0 && r < ' ' {
		return dropped
	}
	return r
}

func spaceIdeographs(p piece) piece {
	e := edit(p)
	for _, r := range p.text {
		if isIdeograph(r) {
			e.replace(' ')
			e.insert(r)
			e.insert(' ')
		} else {
			e.replace(r)
		}
	}
	return e.result()
}

func lowercase(p piece) piece {
	cases := lowerCases()
	p = p.mapped(func(r rune) rune {
		if r < utf8.RuneSelf {
			return unicode.ToLower(r)
		} else if small, ok := cases[r]; ok {
			return small
		}
		return r
	})
	// One capital becomes two characters.
	return p.replaced(literal("İ"), "i\u0307")
}

func (s *step) stripSpaces(p piece) piece {
	if s.StripLeft {
		p = p.slice(len(p.text)-len(strings.TrimLeftFunc(p.text, isSpace)), len(p.text))
	}
	if s.StripRight {
		p = p.slice(0, len(strings.TrimRightFunc(p.text, isSpace)))
	}
	return p
}
