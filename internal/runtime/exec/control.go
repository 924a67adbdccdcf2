package exec

import (
	"encoding/binary"

	"github.com/weft/weft/internal/runtime/backend"
)

// paramRoom leaves space for other variants, which may take more parameters.
const paramRoom = 16 << 10

// control is the small memories through which the host and a frame's kernels talk.
type control struct{ params, status block }

// load makes the memories ready for f.
func (c *control) load(d *Device, f *frame) error {
	if len(f.params) > 0 {
		if err := c.params.reserve(d, max(len(f.params), paramRoom), backend.OnDevice); err != nil {
			return err
		}
		if err := d.Write(c.params.span().Slice(0, len(f.params)), f.params); err != nil {
			return err
		}
	}
	if len(f.faults) > 0 {
		// The host reads the error words after every run, so they live in its memory.
		if err := c.status.reserve(d, len(f.faults)*slotBytes, backend.OnHost); err != nil {
			return err
		}
		clear(c.status.memory.Bytes())
	}
	return nil
}

// FaultError is raised by a kernel that met a value it cannot use, such as an index out of range.
type FaultError struct{ Message string }

func (e *FaultError) Error() string { return e.Message }

// fault returns the first error that f's last run raised, and clears them all.
func (c *control) fault(f *frame) error {
	for i, faults := range f.faults {
		words := c.status.memory.Bytes()
		if code := binary.LittleEndian.Uint32(words[i*slotBytes:]); code != 0 {
			clear(words)
			return &FaultError{faults[code-1].Message}
		}
	}
	return nil
}

func (c *control) release() {
	c.params.release()
	c.status.release()
}

// leastRegrowth keeps a small block, such as a mask that gains an element each step, from growing again and again.
const leastRegrowth = 64 << 10

// block is memory that only grows.
type block struct{ memory backend.Memory }

func (b *block) reserve(d *Device, bytes int, place backend.Place) (err error) {
	if b.memory != nil {
		if b.memory.Size() >= bytes {
			return nil
		}
		bytes = max(sizeClass(bytes), leastRegrowth)
	}
	b.release()
	if b.memory, err = d.Allocate(bytes, place); err != nil {
		b.memory = nil
	}
	return err
}

func (b *block) span() backend.Span {
	if b.memory == nil {
		return backend.Span{}
	}
	return backend.Whole(b.memory)
}

func (b *block) release() {
	if b.memory != nil {
		b.memory.Release()
		b.memory = nil
	}
}
