// Package reference is the back end that checks kernels as it interprets them.
// It reports accesses that are out of range or misaligned, reads of undefined
// memory, races and divergent barriers, with the kernel, the thread and the
// resource. It can take on any device's capabilities, and so runs any schedule.
package reference

import (
	"bytes"
	"fmt"
	"runtime"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/interp"
)

// maxAllocation keeps an absurd size from ending the process.
const maxAllocation = 1 << 33

// GPU returns the capabilities of a GPU with subgroups of 32 and warp-level matrix instructions.
func GPU() ir.Capabilities {
	return ir.Capabilities{
		Model: ir.Threads, Estimates: true, SubgroupSize: 32, MaxGroupThreads: 1024, MaxSharedBytes: 99 << 10,
		MaxGroups: [3]int{1<<31 - 1, 65535, 65535}, Multiprocessors: 2, Atomics64: true, AsyncCopy: true, WarpMatrix: true,
		Matrices: ir.MatrixInstructions(ir.WarpMultiply, 1024, 2048),
	}
}

// CPU returns the capabilities of a processor with sixteen vector registers of eight lanes.
func CPU() ir.Capabilities {
	return ir.Capabilities{Model: ir.Range, VectorLanes: 8, VectorRegisters: 16, CacheBytes: [3]int{32 << 10, 512 << 10, 8 << 20}}
}

// Driver opens reference devices.
type Driver struct {
	Caps *ir.Capabilities // nil for those of GPU
}

// Name returns "reference".
func (Driver) Name() string { return "reference" }

// Adapters lists the one adapter.
func (d Driver) Adapters() ([]backend.Adapter, error) {
	return []backend.Adapter{d.open().Adapter()}, nil
}

// Open opens adapter 0.
func (d Driver) Open(index int, _ backend.Options) (backend.Device, error) {
	if index != 0 {
		return nil, fmt.Errorf("there is no reference adapter %d, only 0", index)
	}
	return d.open(), nil
}

func (d Driver) open() backend.Device {
	if d.Caps == nil {
		return New(GPU())
	}
	return New(*d.Caps)
}

// New opens a device that runs the kernels of either model that caps allow.
func New(caps ir.Capabilities) backend.Device { return &device{caps} }

type device struct{ caps ir.Capabilities }

// Checks marks the device as backend.Checking.
func (*device) Checks() {}

func (d *device) Adapter() backend.Adapter {
	return backend.Adapter{Name: "Checking interpreter", Kind: backend.Software, Caps: d.caps}
}

func (*device) FreeBytes() (int64, error) { return 0, nil }
func (*device) Native() uintptr           { return 0 }
func (*device) Lost() error               { return nil }
func (*device) Close() error              { return nil }

type memory struct {
	data []byte
	// undefined has a non-zero byte for each byte of data that nothing wrote.
	// It is nil for mappable memory, whose writes cannot be seen.
	undefined []byte
}

func (m *memory) Size() int { return len(m.data) }
func (m *memory) Release()  {}

func (m *memory) Bytes() []byte {
	if m.undefined != nil {
		return nil
	}
	return m.data
}

func (*device) Allocate(size int, place backend.Place) (backend.Memory, error) {
	if size < 0 || size > maxAllocation {
		return nil, fmt.Errorf("%w: %d bytes were asked of the reference device", backend.ErrOutOfMemory, size)
	}
	// All ones is NaN as a float, so undefined bytes show even where they are not tracked.
	m := &memory{data: bytes.Repeat([]byte{0xff}, (size+15)&^15)[:size]}
	if place == backend.OnDevice {
		m.undefined = bytes.Clone(m.data)
	}
	return m, nil
}

// view returns the part of a memory that s stands for, from which n bytes will be used.
func view(s backend.Span, n int) (memory, error) {
	m, err := backend.MemoryOf[*memory](s, n)
	if err != nil {
		return memory{}, err
	}
	return m.slice(s.Offset, n), nil
}

func (m memory) slice(offset, size int) memory {
	m.data = m.data[offset : offset+size]
	if m.undefined != nil {
		m.undefined = m.undefined[offset : offset+size]
	}
	return m
}

func (m memory) copyFrom(from memory) {
	copy(m.data, from.data)
	if from.undefined == nil {
		clear(m.undefined)
	}
	copy(m.undefined, from.undefined)
}

func (*device) Write(to backend.Span, from []byte) error {
	m, err := view(to, len(from))
	m.copyFrom(memory{data: from})
	return err
}

func (*device) Read(to []byte, from backend.Span) error {
	m, err := view(from, len(to))
	copy(to, m.data)
	return err
}

// checkedProgram is a kernel for the interpreter, with what its checks need.
type checkedProgram struct {
	source  *ir.Kernel
	program *interp.Program
	// granules holds the size of the smallest element that is accessed in each
	// memory. Races are tracked in units of it.
	granules map[*ir.Memory]int
	fenced   bool // its groups may order their accesses among themselves
}

func (k *checkedProgram) Code() string { return k.source.String() }
func (k *checkedProgram) Release()     {}

func (d *device) Load(sources []*ir.Kernel) ([]backend.Kernel, error) {
	return backend.LoadEach(sources, runtime.GOMAXPROCS(0), d.load)
}

func (d *device) load(source *ir.Kernel) (backend.Kernel, error) {
	program, err := interp.Compile(source, d.caps, extensions)
	if err != nil {
		return nil, err
	}
	k := &checkedProgram{source: source, program: program, granules: map[*ir.Memory]int{}}
	source.Body.Walk(func(in *ir.Instr) {
		k.fenced = k.fenced || in.Op == ir.Fence
		if m := in.Access.Memory; m != nil && in.Op != ir.Prefetch {
			k.granules[m] = min(k.granule(m), max(in.Access.Elem.Bits()/8, 1))
		}
	})
	return k, nil
}

func (k *checkedProgram) granule(m *ir.Memory) int {
	if size, ok := k.granules[m]; ok {
		return size
	}
	return 4
}
