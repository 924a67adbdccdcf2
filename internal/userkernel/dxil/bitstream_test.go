package dxil

import (
	"bytes"
	"strings"
	"testing"
)

func TestEndlessAbbreviationsAreRefused(t *testing.T) {
	for _, kind := range []byte{blockInfoBlock, moduleBlock} {
		// With IDs of three bits, one byte defines an abbreviation that has no fields.
		const idBits = 3
		header := []byte{kind, idBits, 0, 0, 0, 0, 0, 0}
		data := append(header, bytes.Repeat([]byte{defineAbbreviation}, 1000)...)
		s := &bitstream{data: data, shared: map[uint64][]abbreviation{}}
		s.block([]uint64{uint64(kind)}, func(uint64, []uint64) {})
		if s.err == nil || !strings.Contains(s.err.Error(), "too many abbreviations") {
			t.Errorf("in a block of kind %d the error is %v", kind, s.err)
		}
	}
}
