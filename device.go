package weft

import (
	"cmp"

	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/internal/runtime/drivers"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/runtime/lifetime"
)

// Device is an opened adapter.
type Device lifetime.Device

// Open opens the adapter that [WithAdapter] names, or else the one that the
// environment variable WEFT_DEVICE names, or else the fastest real one. An
// adapter that was named and is missing is an error that says why.
func Open(options ...Option) (*Device, error) {
	var s settings
	for _, option := range options {
		if option != nil {
			option(&s)
		}
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	adapter, err := s.chooseAdapter()
	if err != nil {
		return nil, err
	}
	opened, err := adapter.Open(s.Options)
	if err != nil {
		return nil, err
	}
	if adapter.Adapter = opened.Adapter(); s.budget > 0 {
		opened = drivers.WithBudget(opened, s.budget)
	}
	return (*Device)(lifetime.NewDevice(adapter, exec.NewDevice(opened), directml.Level(s.maxLevel), s.log)), nil
}

func (s *settings) chooseAdapter() (drivers.Adapter, error) {
	switch {
	case s.Native == 0:
		return drivers.All().Choose(s.adapter)
	case s.nativeBackend == "d3d12":
		return s.adapterOfD3D12Device()
	}
	adapter, err := drivers.All().Choose(cmp.Or(s.adapter, "cuda"))
	if err == nil && adapter.Driver.Name() != "cuda" {
		err = invalid("the adapter is %s; a CUDA context needs one of cuda", adapter.ID())
	}
	return adapter, err
}

func (d *Device) core() *lifetime.Device { return (*lifetime.Device)(d) }

// Close ends the use of d. Objects that it made keep working, and the last of
// them to be closed frees the device.
func (d *Device) Close() error { return d.core().Object().Close() }

// Adapter returns the adapter that was opened.
func (d *Device) Adapter() Adapter { return describeAdapter(d.core().Adapter()) }

// Name returns what SetName gave.
func (d *Device) Name() string { return d.core().Object().Name() }

// SetName gives the device a name, which errors use.
func (d *Device) SetName(name string) { d.core().Object().SetName(name) }

// RemovedReason returns nil while the device is healthy. After a fault of the
// driver or the hardware it returns an error that wraps [ErrDeviceLost], as
// every later call does; Close still frees what it can.
func (d *Device) RemovedReason() error { return d.core().Exec().Lost() }

// NativeHandle returns the driver's own handle, a CUcontext, a VkDevice or an ID3D12Device.
// It adds no reference, and is 0 for the other back ends and after Close.
func (d *Device) NativeHandle() uintptr {
	if d.core().Object().Check() != nil {
		return 0
	}
	return d.core().Exec().Native()
}

// FreeBytes returns how much is left of the device's memory, or of its budget.
// It is 0 if the back end cannot tell.
func (d *Device) FreeBytes() (free int64, err error) {
	err = d.core().Object().Do(func() error {
		free, err = d.core().Exec().FreeBytes()
		return err
	})
	return free, err
}
