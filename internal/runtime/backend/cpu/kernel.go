package cpu

import (
	"fmt"
	"unsafe"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/interp"
	"github.com/weft/weft/internal/target/machine"
)

// runnable is machine code or an interpreted program.
type runnable interface {
	backend.Kernel
	bindings() int
	// run does the work items [begin, end) for r.
	run(r *recording, scratch *scratch, buffers [][]byte, begin, end int) error
}

func (d *device) Load(kernels []*ir.Kernel) ([]backend.Kernel, error) {
	return backend.LoadEach(kernels, d.pool.threads, d.load)
}

func (d *device) load(k *ir.Kernel) (backend.Kernel, error) {
	if k.Model != ir.Range {
		return nil, fmt.Errorf("cpu runs only Range kernels: %w", backend.ErrUnsupported)
	}
	if d.target == nil {
		program, err := interp.Compile(k, d.adapter.Caps, nil)
		if err != nil {
			return nil, err
		}
		return &interpreted{k, program}, nil
	}
	if err := ir.Verify(k, d.adapter.Caps); err != nil {
		return nil, err
	}
	program, err := d.target.Compile(k)
	if err != nil {
		return nil, err
	}
	pages, err := allocatePages(len(program.Code))
	if err != nil {
		return nil, fmt.Errorf("%w: %d bytes of code: %w", backend.ErrOutOfMemory, len(program.Code), err)
	}
	copy(pages, program.Code)
	if err := makeExecutable(pages); err != nil {
		freePages(pages)
		return nil, fmt.Errorf("the system does not let generated code run: %w", err)
	}
	return &native{program, pages, d.target, len(k.Buffers)}, nil
}

type interpreted struct {
	source  *ir.Kernel
	program *interp.Program
}

func (k *interpreted) Code() string  { return k.source.String() }
func (k *interpreted) Release()      {}
func (k *interpreted) bindings() int { return len(k.source.Buffers) }

func (k *interpreted) run(r *recording, _ *scratch, buffers [][]byte, begin, end int) error {
	return k.program.Run(buffers, int64(begin), int64(end), &r.stopped)
}

type native struct {
	*machine.Program
	pages   []byte // a copy of the code that can run, until Release
	target  *target
	buffers int
}

func (k *native) Code() string  { return k.target.disassemble(k.Program) }
func (k *native) bindings() int { return k.buffers }
func (k *native) Release()      { freePages(k.pages) }

// turnsBetweenPauses is how many turns of outer loops a kernel makes before Go
// has a look in. A turn of a matrix product's is about a microsecond.
const turnsBetweenPauses = 512

func (k *native) run(r *recording, scratch *scratch, buffers [][]byte, begin, end int) error {
	frame := scratch.frame(k.FrameBytes)
	header := (*machine.Header)(unsafe.Pointer(frame))
	*header = machine.Header{Begin: int64(begin), End: int64(end)}
	addresses := unsafe.Slice((*uintptr)(unsafe.Add(unsafe.Pointer(frame), machine.BuffersOffset)), len(buffers))
	for i, b := range buffers {
		addresses[i] = address(b) // The recording keeps b alive, and the heap does not move.
	}
	for entry := k.Entry; ; entry = k.Continue {
		header.Budget = turnsBetweenPauses
		enter(address(k.pages)+uintptr(entry), frame)
		if header.Resume == 0 || r.shouldStop() {
			return nil
		}
	}
}

// scratch is the memory that one goroutine runs kernels in.
type scratch struct{ bytes []byte }

func (s *scratch) frame(bytes int) *byte {
	if len(s.bytes) < bytes {
		s.bytes = aligned(make([]byte, bytes+machine.FrameAlign), bytes, machine.FrameAlign)
	}
	return &s.bytes[0]
}
