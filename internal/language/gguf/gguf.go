// Package gguf reads llama.cpp's model files: metadata, then tensors that may be quantised in blocks.
package gguf

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"os"
	"reflect"
	"slices"

	"github.com/edsrzf/mmap-go"

	"github.com/weft/weft/internal/fault"
)

const (
	magic          = "GGUF"
	usualAlignment = 32
	maxAxes        = 4
)

// ErrNotGGUF is the error for a file of some other format.
var ErrNotGGUF = errors.New("not a GGUF file")

// File is a parsed GGUF file.
type File struct {
	// Metadata holds numbers in the file's own types, bools, strings, and slices of those.
	Metadata map[string]any
	Tensors  map[string]Tensor
	mapping  mmap.MMap
}

// Tensor is a tensor as the file stores it.
type Tensor struct {
	Type Type
	// Shape is in row-major order, which is the reverse of the file's. Blocks run along its last axis.
	Shape []int
	// Data is valid until the file is closed. It is nil if the size of Type's blocks is unknown.
	Data []byte
}

// Open maps a file into memory. Only the pages that are then read take any.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, int64(len(magic))))
	if err != nil {
		return nil, err
	} else if string(start) != magic {
		return nil, ErrNotGGUF
	}
	mapping, err := mmap.Map(file, mmap.RDONLY, 0)
	if err != nil {
		return nil, err
	}
	f, err := Parse(mapping)
	if err != nil {
		return nil, errors.Join(err, mapping.Unmap())
	}
	f.mapping = mapping
	return f, nil
}

// Close frees the tensors' data. The metadata stays valid.
func (f *File) Close() error {
	if f.mapping == nil {
		return nil
	}
	return f.mapping.Unmap()
}

// Int returns a value of any integer type that is from 0 to 2³¹-1.
func (f *File) Int(key string) (int, bool) {
	switch value := reflect.ValueOf(f.Metadata[key]); {
	case value.CanInt() && value.Int() >= 0 && value.Int() <= math.MaxInt32:
		return int(value.Int()), true
	case value.CanUint() && value.Uint() <= math.MaxInt32:
		return int(value.Uint()), true
	}
	return 0, false
}

// Parse reads a file's contents, which the tensors then share.
func Parse(data []byte) (*File, error) {
	rest, ok := bytes.CutPrefix(data, []byte(magic))
	if !ok {
		return nil, ErrNotGGUF
	}
	r := &reader{rest: rest}
	switch version := read[uint32](r); {
	case r.err != nil, version == 2, version == 3:
	case bits.ReverseBytes32(version) == 3:
		return nil, fault.Errorf(errors.ErrUnsupported, "a big-endian GGUF file is not supported")
	default:
		return nil, fault.Errorf(errors.ErrUnsupported, "version %d of GGUF is not supported; 2 and 3 are", version)
	}
	tensorCount := r.count(1)
	keyCount := r.count(1)
	f := &File{Metadata: map[string]any{}, Tensors: map[string]Tensor{}}
	for i := 0; i < keyCount && r.err == nil; i++ {
		key := r.string()
		if _, isRepeated := f.Metadata[key]; isRepeated {
			r.fail("the key %q comes twice", key)
		}
		f.Metadata[key] = r.value(key)
	}
	var entries []entry
	for i := 0; i < tensorCount && r.err == nil; i++ {
		entries = append(entries, r.entry())
	}
	if r.err == nil {
		r.err = f.placeTensors(entries, data, len(data)-len(r.rest))
	}
	if r.err != nil {
		return nil, fmt.Errorf("damaged GGUF file: %w", r.err)
	}
	return f, nil
}

// entry is what the header says of a tensor.
type entry struct {
	Tensor
	name   string
	offset uint64
}

func (r *reader) entry() entry {
	e := entry{name: r.string()}
	axes := read[uint32](r)
	if axes > maxAxes {
		r.fail("the tensor %q has %d axes", e.name, axes)
		return e
	}
	for range axes {
		size := read[uint64](r)
		if size > math.MaxInt32 {
			r.fail("the tensor %q has an axis of %d", e.name, size)
		}
		e.Shape = append(e.Shape, int(size))
	}
	slices.Reverse(e.Shape)
	e.Type = Type(read[uint32](r))
	e.offset = read[uint64](r)
	return e
}

func (f *File) placeTensors(entries []entry, data []byte, headerBytes int) error {
	alignment := usualAlignment
	if value, ok := f.Metadata["general.alignment"]; ok {
		alignment, _ = f.Int("general.alignment")
		if bits.OnesCount(uint(alignment)) != 1 {
			return fmt.Errorf("the alignment %v is no power of two", value)
		}
	}
	data = data[min(len(data), headerBytes+(-headerBytes&(alignment-1))):]
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.offset, b.offset) })
	var end uint64 // of the tensors so far
	for _, e := range entries {
		if _, isRepeated := f.Tensors[e.name]; isRepeated {
			return fmt.Errorf("the tensor %q comes twice", e.name)
		}
		if block, isKnown := blocks[e.Type]; isKnown {
			size, err := block.bytesOf(e.Shape)
			if err != nil {
				return fmt.Errorf("the tensor %q: %w", e.name, err)
			} else if e.offset > uint64(len(data)) || size > uint64(len(data))-e.offset {
				return fmt.Errorf("the tensor %q runs past the end; the file may be cut short", e.name)
			}
			if size > 0 && e.offset < end {
				return fmt.Errorf("the tensor %q overlaps another", e.name)
			}
			end = max(end, e.offset+size)
			e.Data = data[e.offset : e.offset+size : e.offset+size]
		}
		f.Tensors[e.name] = e.Tensor
	}
	return nil
}

// reader keeps its first error, and gives zeros after it.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
	r.rest = nil
}

// fill reads a number, or a slice of them.
func (r *reader) fill(target any) {
	// Given more bytes than it needs, Decode panics on a slice of bools.
	size := binary.Size(target)
	if _, err := binary.Decode(r.rest[:min(size, len(r.rest))], binary.LittleEndian, target); err != nil {
		r.fail("its header is cut short")
		return
	}
	r.rest = r.rest[size:]
}

func read[T any](r *reader) (value T) {
	r.fill(&value)
	return value
}

// count reads a count of things, and checks that the file has room for them.
func (r *reader) count(leastBytesEach int) int {
	count := read[uint64](r)
	if count > uint64(len(r.rest)/leastBytesEach) {
		r.fail("its header is cut short")
		return 0
	}
	return int(count)
}

func (r *reader) string() string {
	size := r.count(1)
	text := string(r.rest[:size])
	r.rest = r.rest[size:]
	return text
}

// The types of metadata that have no fixed size.
const (
	stringValue = 8
	arrayValue  = 9
)

// fixedValues reads the others, by their numbers.
var fixedValues = map[uint32]func(r *reader, isArray bool) any{
	0: fixed[uint8], 1: fixed[int8], 2: fixed[uint16], 3: fixed[int16], 4: fixed[uint32], 5: fixed[int32],
	6: fixed[float32], 7: fixed[bool], 10: fixed[uint64], 11: fixed[int64], 12: fixed[float64],
}

func fixed[T any](r *reader, isArray bool) any {
	if !isArray {
		return read[T](r)
	}
	values := make([]T, r.count(binary.Size(new(T))))
	r.fill(values)
	return values
}

func (r *reader) value(key string) any {
	kind := read[uint32](r)
	isArray := kind == arrayValue
	if isArray {
		kind = read[uint32](r)
	}
	switch {
	case fixedValues[kind] != nil:
		return fixedValues[kind](r, isArray)
	case kind == stringValue && isArray:
		const lengthBytes = 8
		texts := make([]string, r.count(lengthBytes))
		for i := range texts {
			texts[i] = r.string()
		}
		return texts
	case kind == stringValue:
		return r.string()
	}
	r.fail("the key %q has values of type %d", key, kind)
	return nil
}
