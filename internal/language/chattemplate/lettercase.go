package chattemplate

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Python follows Unicode's SpecialCasing.txt, and package strings changes one character at a time.

// severalCapitals has the letters that Python writes as more than one capital, but for ß. It is a little wider in Greek.
var severalCapitals = &unicode.RangeTable{R16: []unicode.Range16{
	{Lo: 'ŉ', Hi: 'ŉ', Stride: 1},
	{Lo: 'ǰ', Hi: 'ǰ', Stride: 1},
	{Lo: '\u0390', Hi: '\u03b0', Stride: 0x20}, // iota and upsilon with two accents
	{Lo: 'և', Hi: 'և', Stride: 1},
	{Lo: 'ẖ', Hi: 'ẚ', Stride: 1},
	{Lo: '\u1f50', Hi: '\u1ffc', Stride: 1}, // polytonic Greek
	{Lo: '\ufb00', Hi: '\ufb17', Stride: 1}, // ligatures
}}

func upper(text string) string {
	for _, c := range text {
		if unicode.Is(severalCapitals, c) {
			panic(refuse("upper of %q", c))
		}
	}
	return strings.ToUpper(strings.ReplaceAll(text, "ß", "SS"))
}

func lower(text string) string {
	var lowered strings.Builder
	for at, c := range text {
		switch {
		case c == 'İ':
			lowered.WriteString("i\u0307")
		case c == 'Σ' && endsWord(text[:at], text[at+len("Σ"):]):
			lowered.WriteRune('ς')
		default:
			lowered.WriteRune(unicode.ToLower(c))
		}
	}
	return lowered.String()
}

// endsWord is Unicode's condition Final_Sigma, for a letter between two texts.
func endsWord(before, after string) bool {
	previous, _ := utf8.DecodeLastRuneInString(strings.TrimRightFunc(before, isCaseIgnorable))
	next, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(after, isCaseIgnorable))
	return isCased(previous) && !isCased(next)
}

func isCased(c rune) bool {
	return unicode.In(c, unicode.Ll, unicode.Lu, unicode.Lt, unicode.Other_Lowercase, unicode.Other_Uppercase)
}

// withinWords is the punctuation whose Word_Break is MidLetter, MidNumLet or Single_Quote.
const withinWords = "'.:\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027\ufe13\ufe52\ufe55\uff07\uff0e\uff1a"

func isCaseIgnorable(c rune) bool {
	return unicode.In(c, unicode.Mn, unicode.Me, unicode.Cf, unicode.Lm, unicode.Sk) || strings.ContainsRune(withinWords, c)
}
