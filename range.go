package weft

import (
	"cmp"
	"fmt"

	"github.com/weft/weft/internal/runtime/backend"
)

// Range is a part of a buffer. The zero Range is no binding.
type Range struct {
	Buffer *Buffer
	Offset int
	Size   int // 0 means all that follows Offset

	empty bool // from Slice, where a computed size of 0 must not take the whole buffer
}

// All returns the whole of b, or the zero Range if b is nil.
func (b *Buffer) All() Range { return Range{Buffer: b} }

// Slice returns exactly size bytes of b from offset, which may be none.
func (b *Buffer) Slice(offset, size int) Range { return Range{b, offset, size, size == 0} }

// String says which bytes of which buffer r is.
func (r Range) String() string {
	if r.Buffer == nil {
		return "nothing"
	}
	return fmt.Sprintf("bytes %d to %d of %v", r.Offset, r.Offset+r.size(), r.Buffer)
}

func (r Range) size() int {
	if r.Size != 0 || r.empty {
		return r.Size
	}
	return r.Buffer.Size() - r.Offset
}

func (r Range) span() backend.Span {
	if r.Buffer == nil {
		return backend.Span{}
	}
	return r.Buffer.span.Slice(r.Offset, r.size())
}

// check returns an error unless r is at least size bytes of an open buffer of d, at a multiple of alignment.
func (r Range) check(d *Device, size, alignment int) error {
	if r.Buffer == nil {
		return invalid("nothing is bound; it needs a buffer")
	}
	if err := cmp.Or(r.Buffer.checkOn(d), r.Buffer.checkInside(r.Offset, r.size())); err != nil {
		return err
	}
	if r.Offset%alignment != 0 {
		return invalid("Offset is %d in %v; it must be a multiple of %d", r.Offset, r.Buffer, alignment)
	} else if r.size() < size {
		return invalid("Size is %d in %v; it must be at least %d", r.size(), r.Buffer, size)
	}
	return nil
}
