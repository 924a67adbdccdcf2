package d3d12

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/d3d12/com"
	"github.com/weft/weft/internal/target/dxbc"
)

type device struct {
	physical
	api    *com.Device
	target dxbc.Target
	lost   atomic.Pointer[error]

	checkTables func() error // probes once

	queue      queue
	allocator  allocator
	staging    staging
	signatures signatures
}

// signatures holds the root signature of weft's kernels for each count of buffers.
type signatures struct {
	mutex   sync.Mutex
	byCount map[int]*com.RootSignature
}

func callersDevice(handle uintptr) (*com.Device, error) {
	api, result := com.Query[com.Device](handle)
	if result.Failed() {
		return nil, fault.Invalidf("the object at %#x is no ID3D12Device", handle)
	}
	return api, nil
}

// open leaves it to destroy to clean up after a failure.
func (d *device) open(options backend.Options) (err error) {
	if options.Native != 0 {
		d.api, err = callersDevice(options.Native)
	} else {
		var result com.Result
		d.api, result = d.library.CreateDevice(d.dxgi)
		err = failure(result, "opening "+d.adapter.Name)
	}
	if err != nil {
		return err
	}
	if err := d.openQueue(options.NativeQueue); err != nil {
		return err
	}
	d.checkTables = sync.OnceValue(d.probeTables)
	return d.probe()
}

func (d *device) Adapter() backend.Adapter { return d.adapter }

func (d *device) Native() uintptr { return d.api.Handle() }

var removalCauses = map[com.Result]string{
	com.DeviceHung:    "a shader ran past the system's time limit, or faulted",
	com.DeviceReset:   "the GPU was reset after another program's fault",
	com.DeviceRemoved: "the GPU was taken out, or its driver replaced",
	com.DriverError:   "the driver failed",
	com.InvalidCall:   "Direct3D was given a wrong command",
}

// Lost asks the device, which may have been removed for the work of whoever else uses it.
func (d *device) Lost() error {
	if d.lost.Load() == nil {
		if reason := d.api.RemovedReason(); reason.Failed() {
			d.lose(reason)
		}
	}
	if err := d.lost.Load(); err != nil {
		return *err
	}
	return nil
}

func (d *device) lose(reason com.Result) {
	cause := cmp.Or(removalCauses[reason], "Direct3D removed it")
	d.lost.CompareAndSwap(nil, new(fmt.Errorf("%w: %s (%v)", backend.ErrDeviceLost, cause, reason)))
}

// failure returns the error for a result, or nil.
func failure(result com.Result, doing string) error {
	switch {
	case !result.Failed():
		return nil
	case result == com.OutOfMemory:
		return fmt.Errorf("%s: %w", doing, backend.ErrOutOfMemory)
	}
	return errors.New(doing + ": " + result.String())
}

// check is failure for a call of the device, which fails with any result once that is removed.
func (d *device) check(result com.Result, doing string) error {
	if !result.Failed() {
		return nil
	}
	if err := d.Lost(); err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return failure(result, doing)
}

// Close waits for work that cancelled runs left behind.
func (d *device) Close() error {
	d.destroy()
	return nil
}

func (d *device) destroy() {
	d.closeQueue()
	d.staging.commands.destroy()
	for _, b := range d.allocator.blocks {
		b.destroy()
	}
	for _, signature := range d.signatures.byCount {
		com.Release(signature)
	}
	com.Release(d.api)
}

// FreeBytes returns what is left of the system's budget for this process.
func (d *device) FreeBytes() (int64, error) {
	d.collect()
	if d.dxgi == nil {
		return 0, d.Lost()
	}
	adapter, result := com.Query[com.Adapter3](d.dxgi.Handle())
	if result.Failed() {
		return 0, d.Lost()
	}
	defer com.Release(adapter)
	budget, usage, result := adapter.VideoMemory()
	if result.Failed() {
		return 0, d.check(result, "asking for the memory budget")
	}
	return max(int64(budget)-int64(usage), 0) + d.allocator.spare(), d.Lost()
}
