package format

import (
	"errors"
	"fmt"
	"io"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// decoder keeps the first error; after it, every message reads as empty.
type decoder struct {
	files *files
	depth int
	err   error

	sparseBytes int // of the sparse tensors so far, as dense ones
}

// maxNesting bounds how deep graphs lie within graphs.
const maxNesting = 64

func (d *decoder) fail(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

// field is one field of a protobuf message: a number, or bytes.
type field struct {
	kind   protowire.Type
	number uint64
	bytes  []byte
}

func (f field) int() int     { return int(int64(f.number)) }
func (f field) text() string { return string(f.bytes) }

func (d *decoder) fields(message []byte) iter.Seq2[protowire.Number, field] {
	return func(yield func(protowire.Number, field) bool) {
		for len(message) > 0 && d.err == nil {
			id, kind, n := protowire.ConsumeTag(message)
			if !d.consumed(n) {
				return
			}
			f, m := d.value(kind, message[n:])
			if d.err != nil || !yield(id, f) {
				return
			}
			message = message[n+m:]
		}
	}
}

func (d *decoder) value(kind protowire.Type, data []byte) (f field, n int) {
	f.kind = kind
	switch kind {
	case protowire.VarintType:
		f.number, n = protowire.ConsumeVarint(data)
	case protowire.Fixed32Type:
		var bits uint32
		bits, n = protowire.ConsumeFixed32(data)
		f.number = uint64(bits)
	case protowire.Fixed64Type:
		f.number, n = protowire.ConsumeFixed64(data)
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(data)
	default:
		d.fail("it is not in ONNX's protobuf format")
	}
	d.consumed(n)
	return f, n
}

func (d *decoder) consumed(n int) bool {
	if err := protowire.ParseError(n); errors.Is(err, io.ErrUnexpectedEOF) {
		d.fail("it is truncated: a field runs past the end of the data; download or export it again")
	} else if err != nil {
		d.fail("it is not in ONNX's protobuf format")
	}
	return n >= 0
}

// numbers yields the items of a repeated field of the given kind, packed or not.
func (d *decoder) numbers(f field, kind protowire.Type) iter.Seq[field] {
	return func(yield func(field) bool) {
		if f.kind != protowire.BytesType {
			yield(f)
			return
		}
		for data := f.bytes; len(data) > 0; {
			item, n := d.value(kind, data)
			if d.err != nil || !yield(item) {
				return
			}
			data = data[n:]
		}
	}
}

func (d *decoder) appendInts(list []int, f field) []int {
	for item := range d.numbers(f, protowire.VarintType) {
		list = append(list, item.int())
	}
	return list
}
