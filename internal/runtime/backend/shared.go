package backend

import (
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/ir"
)

// LoadEach does Device.Load with a function that loads one kernel, so many at a
// time. If one fails, it releases the others, and its error gets the kernel's name.
func LoadEach(sources []*ir.Kernel, atOnce int, load func(*ir.Kernel) (Kernel, error)) ([]Kernel, error) {
	kernels := make([]Kernel, len(sources))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, source := range sources {
		group.Go(func() error {
			var k Kernel
			err := fault.Guard(func() (err error) { // The caller cannot recover from this goroutine's panic.
				k, err = load(source)
				return err
			})
			if err != nil {
				return fmt.Errorf("kernel %q: %w", source.Name, err)
			}
			kernels[i] = k
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		for _, k := range kernels {
			if k != nil {
				k.Release()
			}
		}
		return nil, err
	}
	return kernels, nil
}

// MemoryOf returns the memory of s as a back end's own type, if s lies in it and has room for so many bytes.
func MemoryOf[M Memory](s Span, bytes int) (M, error) {
	m, ok := s.Memory.(M)
	switch {
	case !ok:
		return m, fmt.Errorf("the memory is a %T, and not of this device", s.Memory)
	case s.Offset < 0 || s.Size < 0 || s.Size > m.Size()-s.Offset:
		return m, fmt.Errorf("%d bytes at offset %d lie outside a memory of %d", s.Size, s.Offset, m.Size())
	case bytes > s.Size:
		return m, fmt.Errorf("%d bytes do not fit a span of %d", bytes, s.Size)
	}
	return m, nil
}

// CheckBuffers checks that d binds so many buffers, each at a multiple of 16 bytes, as a GPU needs.
func (d Dispatch) CheckBuffers(count int) error {
	if len(d.Buffers) != count {
		return fmt.Errorf("it takes %d buffers and is given %d", count, len(d.Buffers))
	}
	for i, span := range d.Buffers {
		if span.Offset%16 != 0 {
			return fmt.Errorf("buffer %d starts at byte %d, which is no multiple of 16", i, span.Offset)
		}
	}
	return nil
}

// Unwrap returns the back end's own device. One that only adds to another, as a
// budget does, hides the other's type and has an Unwrap method that gives it.
func Unwrap(d Device) Device {
	if wrapper, ok := d.(interface{ Unwrap() Device }); ok {
		return Unwrap(wrapper.Unwrap())
	}
	return d
}
