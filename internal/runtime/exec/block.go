package exec

import (
	"errors"

	"github.com/weft/weft/internal/runtime/backend"
)

// leastRegrowth keeps a small block, such as a mask that gains an element each step, from growing again and again.
const leastRegrowth = 64 << 10

// block is memory that only grows.
type block struct{ memory backend.Memory }

// reserve makes the block at least so large. If it has to grow, its contents are lost.
func (b *block) reserve(d *Device, bytes int, place backend.Place) error {
	roomy := bytes
	if b.memory != nil {
		if b.memory.Size() >= bytes {
			return nil
		}
		roomy = max(sizeClass(bytes), leastRegrowth)
	}
	b.release()
	memory, err := d.Allocate(roomy, place)
	if roomy > bytes && errors.Is(err, backend.ErrOutOfMemory) {
		memory, err = d.Allocate(bytes, place)
	}
	if err != nil {
		return err
	}
	b.memory = memory
	return nil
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

// workspace is the memory of a memoryPlan: a block for each bank.
type workspace struct {
	banks []block
	spans []backend.Span // of the banks
}

// reserve makes the banks at least so large. What has to grow loses its contents.
func (w *workspace) reserve(d *Device, banks []int) error {
	w.spans = w.spans[:0]
	for i, bytes := range banks {
		if i == len(w.banks) {
			w.banks = append(w.banks, block{})
		}
		if err := w.banks[i].reserve(d, bytes, backend.OnDevice); err != nil {
			w.release()
			return err
		}
		w.spans = append(w.spans, w.banks[i].span())
	}
	return nil
}

func (w *workspace) release() {
	for i := range w.banks {
		w.banks[i].release()
	}
}
