package dxil

import (
	"errors"
	"slices"
)

// bitstream reads LLVM's container format: nested blocks of records, which are lists of numbers.
// After an error it gives zeros.
type bitstream struct {
	data []byte
	at   int // in bits
	err  error
	// shared holds the abbreviations that the BLOCKINFO block gives each kind of block.
	shared  map[uint64][]abbreviation
	numbers int // read so far
}

// abbreviation says how the numbers of a record are stored.
type abbreviation []field

type field struct {
	encoding uint64
	value    uint64 // a literal, or a width
}

// The encodings. A literal has none in the format.
const (
	literal = iota
	fixed
	variable
	array
	char6
)

// The IDs that every block has. Abbreviations follow them.
const (
	endBlock = iota
	enterBlock
	defineAbbreviation
	unabbreviated
	firstAbbreviation
)

const blockInfoBlock = 0

func (s *bitstream) fail(message string) {
	if s.err == nil {
		s.err = errors.New(message)
	}
}

func (s *bitstream) bits(width uint64) (x uint64) {
	const mostNumbers = 1 << 24 // A number may take no bits.
	s.numbers++
	if width > 64 || s.at+int(width) > 8*len(s.data) || s.numbers > mostNumbers {
		s.fail("its bitcode is cut short or too large")
	}
	if s.err != nil {
		return 0
	}
	for i := range width {
		x |= uint64(s.data[s.at/8]>>(s.at%8)&1) << i
		s.at++
	}
	return x
}

// vbr reads a number in chunks whose top bit says that another follows.
func (s *bitstream) vbr(width uint64) (x uint64) {
	for shift := uint64(0); width > 0; shift += width - 1 {
		chunk := s.bits(width)
		x |= chunk &^ (1 << (width - 1)) << shift
		if chunk>>(width-1) == 0 {
			break
		}
	}
	return x
}

func (s *bitstream) align() { s.at = (s.at + 31) &^ 31 }

// block reads the block that starts here. It gives visit its records, and those of the blocks within it that are wanted.
func (s *bitstream) block(wanted []uint64, visit func(block uint64, record []uint64)) {
	kind := s.vbr(8)
	idBits := s.vbr(4)
	s.align()
	words := s.bits(32)
	if !slices.Contains(wanted, kind) {
		s.at += 32 * int(words)
		return
	}
	wanted = slices.DeleteFunc(slices.Clone(wanted), func(other uint64) bool { return other == kind })
	abbreviations := slices.Clone(s.shared[kind])
	var described uint64 // the kind that a BLOCKINFO block is speaking of
	for s.err == nil {
		var record []uint64
		switch id := s.bits(idBits); {
		case id == endBlock:
			s.align()
			return
		case id == enterBlock:
			s.block(wanted, visit)
		case id == defineAbbreviation && kind == blockInfoBlock:
			s.shared[described] = s.define(s.shared[described])
		case id == defineAbbreviation:
			abbreviations = s.define(abbreviations)
		case id == unabbreviated:
			record = s.record(abbreviation{{variable, 6}, {encoding: array}, {variable, 6}})
		case id-firstAbbreviation < uint64(len(abbreviations)):
			record = s.record(abbreviations[id-firstAbbreviation])
		default:
			s.fail("its bitcode uses an abbreviation that it has not defined")
		}
		const setBlockID = 1
		if kind == blockInfoBlock && len(record) > 1 && record[0] == setBlockID {
			described = record[1]
		} else if len(record) > 0 {
			visit(kind, record)
		}
	}
}

// define adds the abbreviation that starts here to those of a block.
func (s *bitstream) define(known []abbreviation) []abbreviation {
	const most = 256 // LLVM writes about ten. Each block starts with a copy of those that are shared.
	if len(known) == most {
		s.fail("its bitcode has too many abbreviations")
	}
	return append(known, s.abbreviation())
}

func (s *bitstream) abbreviation() (a abbreviation) {
	for count := s.vbr(5); count > 0 && s.err == nil; count-- {
		if s.bits(1) == 1 {
			a = append(a, field{literal, s.vbr(8)})
			continue
		}
		f := field{encoding: s.bits(3)}
		if f.encoding == fixed || f.encoding == variable {
			f.value = s.vbr(5)
		}
		a = append(a, f)
	}
	return a
}

// record returns a record's code and then its operands.
func (s *bitstream) record(a abbreviation) (numbers []uint64) {
	for i, f := range a {
		if f.encoding != array {
			numbers = append(numbers, s.number(f))
			continue
		}
		if i != len(a)-2 {
			s.fail("its bitcode has an array that does not end a record")
		}
		for count := s.vbr(6); count > 0 && s.err == nil; count-- {
			numbers = append(numbers, s.number(a[i+1]))
		}
		break
	}
	return numbers
}

func (s *bitstream) number(f field) uint64 {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"
	s.bits(0) // It counts towards the limit.
	switch f.encoding {
	case literal:
		return f.value
	case fixed:
		return s.bits(f.value)
	case variable:
		return s.vbr(f.value)
	case char6:
		return uint64(alphabet[s.bits(6)])
	}
	s.fail("its bitcode has an encoding that DXIL does not use")
	return 0
}
