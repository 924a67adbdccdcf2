package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// This file is Unicode's normalisation (UAX #15) over the tables of package norm. That package cannot do it for us:
// it knows later characters than Hugging Face's Unicode 9, breaks long runs of marks, and does not say what came from where.

// The kinds of decomposition.
const (
	canonical = iota
	compatible
)

type normalTables struct {
	decompositions [2]map[rune]string
	classes        map[rune]uint8 // the combining classes but 0
	compositions   map[[2]rune]rune
}

var isNormalised = class("normalised")

var loadNormalTables = sync.OnceValue(func() *normalTables {
	t := &normalTables{[2]map[rune]string{{}, {}}, map[rune]uint8{}, map[[2]rune]rune{}}
	for _, bounds := range table("normalised") {
		for r := bounds[0]; r <= bounds[1]; r++ {
			t.add(r)
		}
	}
	return t
})

func (t *normalTables) add(r rune) {
	whole := string(r)
	parts := norm.NFD.String(whole)
	t.decompositions[canonical][r] = parts
	t.decompositions[compatible][r] = norm.NFKD.String(whole)
	if parts == whole {
		if class := norm.NFD.PropertiesString(whole).CCC(); class != 0 {
			t.classes[r] = class
		}
	} else if norm.NFC.String(parts) == whole {
		last, size := utf8.DecodeLastRuneInString(parts)
		first, _ := utf8.DecodeRuneInString(norm.NFC.String(parts[:len(parts)-size]))
		t.compositions[[2]rune{first, last}] = r
	}
}

// normalRune is a character of a normalised text.
type normalRune struct {
	r     rune
	reads int32 // how many characters of the text it takes the place of
	class uint8
}

func normalForm(p piece, kind int, composes bool) piece {
	if !strings.ContainsFunc(p.text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return p
	}
	tables := loadNormalTables()
	runes := tables.decompose(p.text, kind)
	if composes {
		runes = tables.compose(runes)
	}
	return p.rewritten(runes)
}

func (p piece) rewritten(runes []normalRune) piece {
	e := edit(p)
	for _, n := range runes {
		if n.reads == 0 {
			e.insert(n.r)
			continue
		}
		e.replace(n.r)
		for range n.reads - 1 {
			e.drop()
		}
	}
	return e.result()
}

func (t *normalTables) decompose(text string, kind int) []normalRune {
	runes := make([]normalRune, 0, utf8.RuneCountInString(text))
	for _, r := range text {
		if !isNormalised(r) {
			runes = append(runes, normalRune{r, 1, 0})
			continue
		}
		reads := int32(1)
		for _, part := range t.decompositions[kind][r] {
			runes = append(runes, normalRune{part, reads, t.classes[part]})
			reads = 0
		}
	}
	for start := 0; start < len(runes); start++ {
		end := start
		for end < len(runes) && runes[end].class != 0 {
			end++
		}
		if end-start > 1 {
			slices.SortStableFunc(runes[start:end], func(a, b normalRune) int { return cmp.Compare(a.class, b.class) })
		}
		start = end
	}
	return runes
}

// compose joins each character to the last starter, unless one between them blocks it.
func (t *normalTables) compose(runes []normalRune) []normalRune {
	kept := runes[:0]
	starter := none
	for _, n := range runes {
		last := len(kept) - 1
		if starter != none && n.r >= utf8.RuneSelf && (starter == last || kept[last].class < n.class) {
			if joined, ok := t.compositions[[2]rune{kept[starter].r, n.r}]; ok {
				kept[starter].r = joined
				kept[starter].reads += n.reads
				continue
			}
		}
		if n.class == 0 {
			starter = len(kept)
		}
		kept = append(kept, n)
	}
	return kept
}
