package vulkan

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
)

type device struct {
	*physical
	api      *vk.Commands
	instance *instance
	handle   vk.Device
	lost     atomic.Pointer[error]

	// Each submission raises the timeline semaphore to its serial number.
	queueMutex sync.Mutex
	queue      vk.Queue
	timeline   vk.Semaphore
	submitted  uint64
	abandoned  uint64   // the last submission that its caller stopped waiting for
	garbage    []func() // releases that wait for it

	allocator allocator
	staging   staging
	cache     pipelineCache
}

func openDevice(in *instance, p *physical) (backend.Device, error) {
	d := &device{physical: p, api: in.api, instance: in}
	info := vk.New(vk.DeviceCreateInfo{
		PNext:                unsafe.Pointer(p.features),
		QueueCreateInfoCount: 1,
		PQueueCreateInfos:    vk.New(vk.DeviceQueueCreateInfo{QueueFamilyIndex: p.family, QueueCount: 1, PQueuePriorities: new(float32(1))}),
	})
	info.EnabledExtensionCount, info.PpEnabledExtensionNames = vk.CStrings(p.extensions)
	if err := failure(d.api.CreateDevice(p.handle, info, &d.handle), "opening "+p.adapter.Name); err != nil {
		return nil, err
	}
	d.api.GetDeviceQueue(d.handle, p.family, 0, &d.queue)
	semaphore := vk.New(vk.SemaphoreCreateInfo{})
	vk.Extend(semaphore, vk.SemaphoreTypeCreateInfo{SemaphoreType: vk.SemaphoreTypeTimeline})
	if err := errors.Join(d.check(d.api.CreateSemaphore(d.handle, semaphore, &d.timeline), "making a semaphore"), d.openCache()); err != nil {
		d.destroy()
		return nil, err
	}
	if p.isDisabled("probes") {
		return d, nil
	}
	if err := d.adapt(); err != nil {
		d.waitUntilIdle()
		d.destroy()
		return nil, err
	}
	return d, nil
}

func (d *device) Adapter() backend.Adapter { return d.adapter }

func (d *device) Native() uintptr { return uintptr(d.handle) }

func (d *device) Lost() error {
	if err := d.lost.Load(); err != nil {
		return *err
	}
	return nil
}

// check returns the error for a result, and remembers the loss of the device.
func (d *device) check(result vk.Result, doing string) error {
	err := failure(result, doing)
	if result == vk.ErrorDeviceLost {
		d.lost.CompareAndSwap(nil, new(err))
	}
	return err
}

func (d *device) waitUntilIdle() {
	if d.check(d.api.DeviceWaitIdle(d.handle), "closing") != nil {
		d.waitAtMost(d.submitted, math.MaxInt64)
	}
}

// Close waits for work that cancelled runs left behind.
func (d *device) Close() error {
	d.waitUntilIdle()
	d.saveCache()
	d.destroy()
	d.instance.closeIfDebug()
	return d.instance.validation.take()
}

func (d *device) destroy() {
	d.abandoned = 0
	d.collect()
	d.closeStaging()
	for _, b := range d.allocator.blocks {
		d.destroyBlock(b)
	}
	d.api.DestroyPipelineCache(d.handle, d.cache.handle)
	d.api.DestroySemaphore(d.handle, d.timeline)
	d.api.DestroyDevice(d.handle)
}

func (d *device) submit(commands vk.CommandBuffer) (serial uint64, err error) {
	if err := d.Lost(); err != nil {
		return 0, err
	}
	d.queueMutex.Lock()
	defer d.queueMutex.Unlock()
	serial = d.submitted + 1
	info := vk.New(vk.SubmitInfo{CommandBufferCount: 1, PCommandBuffers: &commands, SignalSemaphoreCount: 1, PSignalSemaphores: &d.timeline})
	vk.Extend(info, vk.TimelineSemaphoreSubmitInfo{SignalSemaphoreValueCount: 1, PSignalSemaphoreValues: &serial})
	if err := d.check(d.api.QueueSubmit(d.queue, 1, info, 0), "submitting"); err != nil {
		if errors.Is(err, backend.ErrDeviceLost) { // The commands count as pending until a wait has returned.
			d.api.DeviceWaitIdle(d.handle)
		}
		return 0, err
	}
	d.submitted = serial
	return serial, nil
}

func (d *device) waitAtMost(serial uint64, limit time.Duration) vk.Result {
	return d.api.WaitSemaphores(d.handle, vk.New(vk.SemaphoreWaitInfo{SemaphoreCount: 1, PSemaphores: &d.timeline, PValues: &serial}), uint64(limit))
}

// wait returns when a submission has finished or ctx has ended. It polls at
// first, for waking a thread takes longer than a small kernel does.
func (d *device) wait(ctx context.Context, serial uint64) error {
	const pollFor, sleepFor = 4 * time.Millisecond, 10 * time.Millisecond
	for start := time.Now(); ; {
		limit := sleepFor
		if d.adapter.Kind != backend.Software && time.Since(start) < pollFor {
			limit = 0
		}
		result := d.waitAtMost(serial, limit)
		if result == vk.Success {
			d.collect()
			if limit != 0 {
				return d.confirm()
			}
			return cmp.Or(d.Lost(), d.instance.validation.take())
		}
		if err := cmp.Or(d.check(result, "waiting for the device"), ctx.Err()); err != nil {
			d.queueMutex.Lock()
			d.abandoned = max(d.abandoned, serial)
			d.queueMutex.Unlock()
			return err
		}
	}
}

// confirm follows a long wait, which may end in success although the system
// reset the device and dropped the work. Some then raise every semaphore to the top.
func (d *device) confirm() error {
	var value uint64
	result := d.api.GetSemaphoreCounterValue(d.handle, d.timeline, &value)
	if result == vk.Success && value == math.MaxUint64 {
		result = vk.ErrorDeviceLost
	}
	return cmp.Or(d.check(result, "waiting for the device"), d.Lost(), d.instance.validation.take())
}

// release runs free now, or once the device has finished the work that cancelled runs left.
func (d *device) release(free func()) {
	d.queueMutex.Lock()
	d.garbage = append(d.garbage, free)
	d.queueMutex.Unlock()
	d.collect()
}

func (d *device) collect() {
	var garbage []func()
	d.queueMutex.Lock()
	result := vk.Result(vk.Success)
	if d.abandoned != 0 {
		result = d.waitAtMost(d.abandoned, 0)
		_ = d.check(result, "waiting for the device") // Lost will tell.
	}
	if result == vk.Success || result == vk.ErrorDeviceLost {
		garbage, d.garbage, d.abandoned = d.garbage, nil, 0
	}
	d.queueMutex.Unlock()
	for _, free := range garbage {
		free()
	}
}

// FreeBytes returns what is left of the driver's budget for this process.
func (d *device) FreeBytes() (int64, error) {
	d.collect()
	heap := d.memory.MemoryTypes[d.memoryTypes(backend.OnDevice, ^uint32(0))[0]].HeapIndex
	reserved, spare := d.allocator.usage(func(b *block) bool { return d.memory.MemoryTypes[b.memoryType].HeapIndex == heap })
	free := int64(d.memory.MemoryHeaps[heap].Size) - reserved
	if slices.Contains(d.extensions, vk.EXTMemoryBudgetExtensionName) {
		properties := vk.New(vk.PhysicalDeviceMemoryProperties2{})
		budget := vk.Extend(properties, vk.PhysicalDeviceMemoryBudgetPropertiesEXT{})
		d.api.GetPhysicalDeviceMemoryProperties2(d.physical.handle, properties)
		free = int64(budget.HeapBudget[heap]) - int64(budget.HeapUsage[heap])
	}
	return max(free, 0) + spare, d.Lost()
}
