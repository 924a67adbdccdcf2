package tokenizer

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// charsmap is SentencePiece's precompiled normalisation: a double-array trie, in the layout of the darts-clone
// library, whose values point into a list of replacements that each end with a zero byte.
type charsmap struct {
	units        []uint32
	replacements string
}

// The fields of a unit.
const (
	unitIsValue     = 1 << 31
	unitLabel       = unitIsValue | 0xFF
	unitHasValue    = 1 << 8
	unitIsFar       = 1 << 9 // the offset counts in blocks of 256
	unitOffsetShift = 10
	unitBytes       = 4
)

func readCharsmap(data []byte) (*charsmap, error) {
	errDamaged := errors.New("precompiled_charsmap is damaged")
	if len(data) < unitBytes {
		return nil, errDamaged
	}
	count := int(binary.LittleEndian.Uint32(data) / unitBytes)
	data = data[unitBytes:]
	if count == 0 || count > len(data)/unitBytes || !utf8.Valid(data[count*unitBytes:]) {
		return nil, errDamaged
	}
	m := &charsmap{make([]uint32, count), string(data[count*unitBytes:])}
	_, err := binary.Decode(data, binary.LittleEndian, m.units)
	return m, err
}

// unit returns one that matches nothing for a place outside the array.
func (m *charsmap) unit(at uint32) uint32 {
	if uint64(at) >= uint64(len(m.units)) {
		return 1<<32 - 1
	}
	return m.units[at]
}

func offsetOf(unit uint32) uint32 {
	if unit&unitIsFar != 0 {
		return unit >> unitOffsetShift << 8
	}
	return unit >> unitOffsetShift
}

// lookUp returns the replacement for the shortest start of text that has one.
func (m *charsmap) lookUp(text string) (string, bool) {
	at := offsetOf(m.units[0])
	for i := 0; i < len(text) && text[i] != 0; i++ {
		at ^= uint32(text[i])
		unit := m.unit(at)
		if unit&unitLabel != uint32(text[i]) {
			break
		}
		at ^= offsetOf(unit)
		if unit&unitHasValue != 0 {
			start := min(int(m.unit(at)&^unitIsValue), len(m.replacements))
			replacement, _, _ := strings.Cut(m.replacements[start:], "\x00")
			return replacement, true
		}
	}
	return "", false
}

// longGrapheme is the size in bytes from which Hugging Face looks up a grapheme's characters one by one.
const longGrapheme = 6

func (m *charsmap) normalize(p piece) piece {
	runes := make([]normalRune, 0, utf8.RuneCountInString(p.text))
	for clusters := graphemes.FromString(p.text); clusters.Next(); {
		grapheme := clusters.Value()
		if len(grapheme) > 1 && len(grapheme) < longGrapheme {
			if replacement, ok := m.lookUp(grapheme); ok {
				runes = substitute(runes, utf8.RuneCountInString(grapheme), replacement)
				continue
			}
		}
		for at, r := range grapheme {
			if replacement, ok := m.lookUp(grapheme[at : at+utf8.RuneLen(r)]); ok {
				runes = substitute(runes, 1, replacement)
			} else {
				runes = append(runes, normalRune{r: r, reads: 1})
			}
		}
	}
	return p.rewritten(runes)
}

// substitute appends text in place of count old characters.
func substitute(runes []normalRune, count int, text string) []normalRune {
	for _, r := range text {
		reads := min(count, 1)
		runes = append(runes, normalRune{r: r, reads: int32(reads)})
		count -= reads
	}
	// Hugging Face's offsets do not pass over what is removed from the very start of a text.
	if len(runes) > 0 {
		runes[len(runes)-1].reads += int32(count)
	}
	return runes
}
