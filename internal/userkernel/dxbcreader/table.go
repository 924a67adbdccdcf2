package dxbcreader

import (
	"slices"

	"github.com/weft/weft/internal/ir"
)

// constantTable is the immediate constant buffer: rows of four words, in the shader itself.
type constantTable struct {
	words []uint32
	// columns holds each in a thread's own memory, if the table is long. A column of zeros needs none.
	columns [4]*ir.Memory
}

// maxChosenRows is the length up to which a computed index into the table costs a Select for each row.
const maxChosenRows = 32

func (t *constantTable) rows() int { return len(t.words) / 4 }

func (t *constantTable) column(c int) (words []uint32) {
	for row := range slices.Chunk(t.words, 4) {
		words = append(words, row[c])
	}
	return words
}

// fillTable comes at a thread's start.
func (r *reader) fillTable() {
	t := &r.table
	for c := range t.columns {
		if t.rows() <= maxChosenRows || slices.Max(t.column(c)) == 0 {
			continue
		}
		t.columns[c] = r.Local(ir.Private, 4*t.rows())
		t.columns[c].Name = "icb"
		for row, bits := range t.column(c) {
			r.Store(ir.Access{Memory: t.columns[c], Elem: word, Offset: row}, r.Int(ir.I32, 0), r.word(bits), nil)
		}
	}
}

// lookUp returns a word of a row, or 0 if there is no such row.
func (r *reader) lookUp(row scalar, c int) scalar {
	t := &r.table
	found := r.word(0)
	switch known, isKnown := row.Constant(); {
	case isKnown && known < uint64(t.rows()):
		found = r.word(t.words[4*int(known)+c])
	case t.columns[c] != nil:
		found = r.load(place{memory: t.columns[c], words: 1, element: row, verb: "read"}, 1)[0]
	case t.rows() <= maxChosenRows:
		r.spend(t.rows())
		for i, bits := range t.column(c) {
			if bits != 0 {
				found = r.Select(r.OpInt(ir.Eq, row, i), r.word(bits), found)
			}
		}
	}
	return found
}
