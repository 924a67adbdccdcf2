package tokenizer

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// unicodeTables holds a line for each class of characters: its name, then its ranges in hexadecimal.
// Hugging Face's classes come from Unicode 8 to 17, and Go's change with its releases, so Go's cannot serve.
//
//go:embed unicode.txt
var unicodeTables string

// table returns the ranges of a class, or nil.
func table(name string) (ranges [][2]rune) {
	_, rest, _ := strings.Cut(unicodeTables, "\n"+name+" ")
	line, _, _ := strings.Cut(rest, "\n")
	for field := range strings.FieldsSeq(line) {
		first, last, isRange := strings.Cut(field, "-")
		if !isRange {
			last = first
		}
		low, _ := strconv.ParseInt(first, 16, 32)
		high, _ := strconv.ParseInt(last, 16, 32)
		ranges = append(ranges, [2]rune{rune(low), rune(high)})
	}
	return ranges
}

// class returns a test for the union of some classes. Its bit set is made at the first call.
func class(names ...string) func(rune) bool {
	bits := sync.OnceValue(func() []uint64 {
		bits := make([]uint64, unicode.MaxRune/64+1)
		for _, name := range names {
			for _, bounds := range table(name) {
				for r := bounds[0]; r <= bounds[1]; r++ {
					bits[r/64] |= 1 << (r % 64)
				}
			}
		}
		return bits
	})
	return func(r rune) bool { return bits()[r/64]>>(r%64)&1 != 0 }
}

// categories lists the general categories of regular expressions under their first letters.
var categories = map[string][]string{
	"L": {"Lu", "Ll", "Lt", "Lm", "Lo"},
	"M": {"Mn", "Mc", "Me"},
	"N": {"Nd", "Nl", "No"},
	"P": {"Pc", "Pd", "Ps", "Pe", "Pi", "Pf", "Po"},
	"S": {"Sm", "Sc", "Sk", "So"},
	"Z": {"Zs", "Zl", "Zp"},
	"C": {"Cc", "Cf", "Co", "Cn"},
}

var (
	isLetter      = class(categories["L"]...)
	isNumber      = class(categories["N"]...)
	isSpace       = class("s")
	isControl     = class("control")
	isNonspacing  = class("nonspacing")
	isMark        = class("mark")
	isPunctuation = class("punctuation")
	isNumeric     = class("numeric")
	isWord        = class("word")
)

var lowerCases = sync.OnceValue(func() map[rune]rune {
	cases := map[rune]rune{}
	for _, pair := range table("lowercase") {
		cases[pair[0]] = pair[1]
	}
	return cases
})

// isIdeograph is BERT's test for Chinese characters.
func isIdeograph(r rune) bool {
	return r >= 0x3400 && unicode.Is(ideographs, r)
}

var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0x3400, Hi: 0x4DBF, Stride: 1},
		{Lo: 0x4E00, Hi: 0x9FFF, Stride: 1},
		{Lo: 0xF900, Hi: 0xFAFF, Stride: 1},
	},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1},
		{Lo: 0x2A700, Hi: 0x2B81F, Stride: 1},
		{Lo: 0x2B920, Hi: 0x2CEAF, Stride: 1},
		{Lo: 0x2F800, Hi: 0x2FA1F, Stride: 1},
	},
}
