// Package cpu is the back end for the processor. It compiles Range kernels to
// machine code where it has a target, interprets them elsewhere, and shares
// their work items between goroutines.
package cpu

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/klauspost/cpuid/v2"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
)

// Driver opens the processor.
type Driver struct {
	// Interpret uses the portable interpreter even where there is a target.
	Interpret bool

	isa string // takes the place of isaVariable
}

// Name implements backend.Driver.
func (Driver) Name() string { return "cpu" }

// interpretedLanes is enough lanes to hide what an instruction costs to interpret.
const interpretedLanes = 64

// Adapters implements backend.Driver.
func (d Driver) Adapters() ([]backend.Adapter, error) {
	target, err := d.target()
	if err != nil {
		return nil, err
	}
	return []backend.Adapter{adapterFor(target)}, nil
}

func adapterFor(t *target) backend.Adapter {
	how := "interpreted"
	caps := ir.Capabilities{Model: ir.Range, VectorLanes: interpretedLanes, VectorRegisters: 16, Vectors64: true}
	if t != nil {
		how = t.name
		caps = t.Capabilities()
	}
	cache := cpuid.CPU.Cache
	caps.CacheBytes = [3]int{max(cache.L1D, 32<<10), max(cache.L2, 256<<10), max(cache.L3, 2<<20)}
	processor := cmp.Or(cpuid.CPU.BrandName, runtime.GOARCH+" processor")
	return backend.Adapter{Name: fmt.Sprintf("%s (%s)", processor, how), Kind: backend.Processor, Caps: caps}
}

// Open implements backend.Driver. The device is a backend.HostDevice.
func (d Driver) Open(index int, options backend.Options) (backend.Device, error) {
	switch {
	case index != 0:
		return nil, fmt.Errorf("cpu has only adapter 0, not %d", index)
	case options.Threads < 0:
		return nil, fmt.Errorf("cpu cannot run on %d threads", options.Threads)
	case options.Native != 0:
		return nil, fmt.Errorf("cpu has no native context to work in: %w", backend.ErrUnsupported)
	}
	target, err := d.target()
	if err != nil {
		return nil, err
	}
	if target != nil {
		if err := checkMayGenerateCode(); err != nil {
			return nil, err
		}
	}
	// More workers than can run at once would only spin in each other's way.
	threads := min(runtime.GOMAXPROCS(0), runtime.NumCPU())
	if options.Threads > 0 {
		threads = min(threads, options.Threads)
	}
	adapter := adapterFor(target)
	adapter.Caps.Multiprocessors = threads
	return &device{adapter: adapter, target: target, pool: newPool(threads)}, nil
}

type device struct {
	adapter backend.Adapter
	target  *target // nil to interpret
	pool    *pool
}

func (d *device) Adapter() backend.Adapter  { return d.adapter }
func (d *device) FreeBytes() (int64, error) { return 0, nil }
func (d *device) Native() uintptr           { return 0 }
func (d *device) Lost() error               { return nil }
func (d *device) Close() error              { d.pool.close(); return nil }
