// Package exec runs graphs. A program is a list of device segments, which are
// recorded once and replayed, and of host steps between them for control flow
// and for sizes that depend on data.
package exec

import (
	"crypto/sha256"
	"fmt"
	"sync"

	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/schedule/cpu"
	"github.com/weft/weft/internal/compiler/schedule/gpu"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
)

// Device is a back end's device with what its programs share.
type Device struct {
	backend.Device
	pool pool

	loading sync.Mutex
	kernels map[kernelKey]*kernel
}

// NewDevice takes over an opened device.
func NewDevice(d backend.Device) *Device {
	return &Device{Device: d, kernels: map[kernelKey]*kernel{}}
}

// Close closes the device, after all its programs and tensors.
func (d *Device) Close() error {
	d.pool.drain()
	return d.Device.Close()
}

// Options are the choices made when a graph is compiled.
type Options struct {
	// Plain turns off fusion and the tuned schedules.
	Plain bool
	// Spent, if set, is told of a constant's bytes once they have been copied or
	// packed, so that a mapped file's pages can leave memory. They must stay readable.
	Spent func(data []byte)
}

func (d *Device) scheduler(o Options) schedule.Scheduler {
	switch caps := d.Adapter().Caps; {
	case o.Plain:
		return schedule.Plain(caps)
	case caps.Model == ir.Range:
		return cpu.New(caps)
	default:
		return gpu.New(caps)
	}
}

// checkHostResults holds the results that a run makes on the host to the device's budget, if it has one.
// They do not count against what is left of it, or a run that fits once would not fit again beside its own scratch.
func (d *Device) checkHostResults(bytes int) error {
	if b, ok := d.Device.(interface{ Budget() int64 }); ok && int64(bytes) > b.Budget() {
		return fmt.Errorf("%w: the results take %d bytes on the host, and the budget is %d", backend.ErrOutOfMemory, bytes, b.Budget())
	}
	return nil
}

// Allocate gives up the pool's spare blocks before it gives up itself.
func (d *Device) Allocate(bytes int, place backend.Place) (backend.Memory, error) {
	memory, err := d.Device.Allocate(bytes, place)
	if err != nil && d.pool.drain() {
		return d.Device.Allocate(bytes, place)
	}
	return memory, err
}

type kernelKey [sha256.Size]byte

// kernel is loaded code, shared by all the nests that come to the same IR.
type kernel struct {
	backend.Kernel
	key   kernelKey
	users int
}

func keyOf(k *ir.Kernel) kernelKey { return sha256.Sum256([]byte(k.String())) }

// acquire loads those of the kernels that are new, together, and counts a user for each.
func (d *Device) acquire(sources []*ir.Kernel, keys []kernelKey) ([]*kernel, error) {
	d.loading.Lock()
	defer d.loading.Unlock()
	var missing []*ir.Kernel
	position := map[kernelKey]int{}
	for i, key := range keys {
		if _, listed := position[key]; !listed && d.kernels[key] == nil {
			position[key], missing = len(missing), append(missing, sources[i])
		}
	}
	if len(missing) > 0 {
		loaded, err := d.Load(missing)
		if err != nil {
			return nil, err
		}
		for key, i := range position {
			d.kernels[key] = &kernel{Kernel: loaded[i], key: key}
		}
	}
	kernels := make([]*kernel, len(keys))
	for i, key := range keys {
		kernels[i] = d.kernels[key]
		kernels[i].users++
	}
	return kernels, nil
}

func (d *Device) release(kernels []*kernel) {
	d.loading.Lock()
	defer d.loading.Unlock()
	for _, k := range kernels {
		if k.users--; k.users == 0 {
			delete(d.kernels, k.key)
			k.Release()
		}
	}
}
