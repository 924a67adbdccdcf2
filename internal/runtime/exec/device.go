// Package exec runs graphs. A program is a list of device segments, which are
// recorded once and replayed, and of host steps between them for control flow
// and for sizes that depend on data. Package jit makes the kernels, and package
// weights keeps the constants.
package exec

import (
	"context"
	"fmt"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/jit"
)

// Device is a back end's device with what its programs share.
type Device struct {
	backend.Device
	pool    pool
	kernels *jit.Cache
}

// NewDevice takes over an opened device.
func NewDevice(d backend.Device) *Device {
	return &Device{Device: d, kernels: jit.NewCache(d)}
}

// Close closes the device, after all its programs and tensors.
func (d *Device) Close() error {
	d.pool.drain()
	return d.Device.Close()
}

// Allocate gives up the pool's spare blocks before it gives up itself.
func (d *Device) Allocate(bytes int, place backend.Place) (backend.Memory, error) {
	memory, err := d.Device.Allocate(bytes, place)
	if err != nil && d.pool.drain() {
		return d.Device.Allocate(bytes, place)
	}
	return memory, err
}

// Borrow returns the host's data as memory that kernels can use where it lies, or nil if the device cannot do that.
func (d *Device) Borrow(data []byte) backend.Memory {
	if host, ok := d.Device.(backend.HostDevice); ok {
		return host.Wrap(data)
	}
	return nil
}

// isHost reports whether kernels run on the host's own processor and memory.
func (d *Device) isHost() bool {
	_, ok := d.Device.(backend.HostDevice)
	return ok
}

func (d *Device) runOnce(ctx context.Context, commands []backend.Command) error {
	recording, err := d.Record(commands)
	if err != nil {
		return err
	}
	defer recording.Release()
	return recording.Run(ctx)
}

// checkHostResults holds the results that a run makes on the host to the device's budget, if it has one.
// They do not count against what is left of it, or a run that fits once would not fit again beside its own scratch.
func (d *Device) checkHostResults(bytes int) error {
	b, ok := d.Device.(interface{ Budget() int64 })
	if !ok || int64(bytes) <= b.Budget() {
		return nil
	}
	return fmt.Errorf("%w: the results take %d bytes on the host, and the budget is %d",
		backend.ErrOutOfMemory, bytes, b.Budget())
}
