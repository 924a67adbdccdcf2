package lifetime

import (
	"log/slog"
	"sync"

	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/internal/runtime/drivers"
	"github.com/weft/weft/internal/runtime/exec"
)

// Device is the underlying type of weft.Device, so the other public packages
// reach it by a conversion: (*core.Device)(dev). It embeds nothing and exports
// no field, as weft.Device would inherit those.
type Device struct {
	object   *Object
	exec     *exec.Device
	adapter  drivers.Adapter
	maxLevel directml.Level
	log      *slog.Logger

	mu        sync.Mutex
	lastQueue chan struct{}
}

// NewDevice takes over an opened adapter. maxLevel is 0 for no cap, and log nil outside debug mode.
func NewDevice(adapter drivers.Adapter, opened *exec.Device, maxLevel directml.Level, log *slog.Logger) *Device {
	d := &Device{exec: opened, adapter: adapter, maxLevel: maxLevel, log: log, lastQueue: make(chan struct{})}
	close(d.lastQueue)
	d.object = newObject(d, nil, "device "+adapter.ID(), opened.Close)
	return d
}

// Object returns the device's own life cycle, or nil for a nil device.
func (d *Device) Object() *Object {
	if d == nil {
		return nil
	}
	return d.object
}

// NewObject returns a child of the device, as [Object.NewChild] does.
func (d *Device) NewObject(kind string, create func(*exec.Device) (free func() error, err error)) (*Object, error) {
	return d.Object().NewChild(kind, func() (func() error, error) { return create(d.exec) })
}

// Exec returns the executor's device. Use it only while the device or a child of it is in use.
func (d *Device) Exec() *exec.Device { return d.exec }

// Adapter returns what was opened.
func (d *Device) Adapter() drivers.Adapter { return d.adapter }

// MaxLevel returns the feature level that the device is capped at, or 0.
func (d *Device) MaxLevel() directml.Level { return d.maxLevel }

// Debug reports whether the device is in debug mode.
func (d *Device) Debug() bool { return d.log != nil }

// Enqueue takes the last place in the device's queue. The turn comes when ready
// is closed, and the caller passes it on by closing done after that.
func (d *Device) Enqueue() (ready <-chan struct{}, done chan<- struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	ready, d.lastQueue = d.lastQueue, make(chan struct{})
	return ready, d.lastQueue
}
