package d3d12

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/d3d12/com"
)

// queue raises its fence to the serial number of each submission.
type queue struct {
	api      *com.Queue
	listType com.ListType
	fence    *com.Fence
	sleepers sync.WaitGroup // the goroutines that wait on the fence

	mutex     sync.Mutex // also guards residency
	submitted uint64
	abandoned uint64   // the last submission that its caller stopped waiting for
	garbage   []func() // releases that wait for it
}

// openQueue takes the caller's ID3D12CommandQueue, or for 0 makes one.
func (d *device) openQueue(handle uintptr) error {
	q := &d.queue
	var result com.Result
	if handle == 0 {
		if q.api, result = d.api.CreateQueue(com.Compute); result.Failed() {
			return d.check(result, "making a queue")
		}
	} else if q.api, result = com.Query[com.Queue](handle); result.Failed() {
		return fault.Invalidf("the object at %#x is no ID3D12CommandQueue", handle)
	} else if !q.api.IsOf(d.api) {
		return fault.Invalidf("the ID3D12CommandQueue is of another device")
	}
	q.listType = q.api.Type()
	if q.listType != com.Direct && q.listType != com.Compute {
		return fault.Invalidf("the ID3D12CommandQueue has type %d; it must be a direct or a compute queue", q.listType)
	}
	q.fence, result = d.api.CreateFence()
	return d.check(result, "making a fence")
}

func (d *device) closeQueue() {
	q := &d.queue
	if q.fence != nil {
		q.sleepUntil(q.submitted)
		q.sleepers.Wait()
		d.collect()
	}
	com.Release(q.fence)
	com.Release(q.api)
}

func (d *device) submit(c *commandList) (serial uint64, err error) {
	if err := d.Lost(); err != nil {
		return 0, err
	}
	if err := c.handOver(window.toDevice); err != nil {
		return 0, err
	}
	q := &d.queue
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for m := range c.used {
		if err := m.restore(); err != nil {
			return 0, err
		}
	}
	q.api.Execute(c.list)
	if result := q.api.Signal(q.fence, q.submitted+1); result.Failed() {
		err := d.check(result, "submitting")
		d.lose(result) // Nothing could tell when the work has ended.
		return 0, err
	}
	q.submitted++
	return q.submitted, nil
}

// sleepUntil blocks. A removed device's fence passes every number.
func (q *queue) sleepUntil(serial uint64) {
	for q.fence.Value() < serial {
		// The wait may fail for want of memory, and vkd3d ends the second wait for one number at once.
		if q.fence.Wait(serial); q.fence.Value() < serial {
			time.Sleep(time.Millisecond)
		}
	}
}

// wait returns when a submission has finished or ctx has ended. It polls at
// first, for waking a thread takes longer than a small kernel does.
func (d *device) wait(ctx context.Context, serial uint64) error {
	const pollFor = 4 * time.Millisecond
	q := &d.queue
	for start := time.Now(); d.adapter.Kind != backend.Software && time.Since(start) < pollFor; {
		if q.fence.Value() >= serial {
			return d.finished()
		}
	}
	done := make(chan struct{})
	q.sleepers.Go(func() {
		q.sleepUntil(serial)
		close(done)
	})
	select {
	case <-done:
		return d.finished()
	case <-ctx.Done():
		q.mutex.Lock()
		q.abandoned = max(q.abandoned, serial)
		q.mutex.Unlock()
		return ctx.Err()
	}
}

// finished follows a wait, which also ends when the system has removed the device and dropped the work.
func (d *device) finished() error {
	d.collect()
	if d.Lost() == nil && d.queue.fence.Value() == math.MaxUint64 {
		d.lose(com.DeviceRemoved)
	}
	return d.Lost()
}

// settle waits for the work that cancelled runs left, as a copy through the queue would.
func (d *device) settle() error {
	d.queue.mutex.Lock()
	abandoned := d.queue.abandoned
	d.queue.mutex.Unlock()
	d.queue.sleepUntil(abandoned)
	return d.finished()
}

// release runs free now, or once the device has finished the work that cancelled runs left.
func (d *device) release(free func()) {
	d.queue.mutex.Lock()
	d.queue.garbage = append(d.queue.garbage, free)
	d.queue.mutex.Unlock()
	d.collect()
}

func (d *device) collect() {
	q := &d.queue
	var garbage []func()
	q.mutex.Lock()
	if q.abandoned == 0 || q.fence.Value() >= q.abandoned {
		garbage = q.garbage
		q.garbage = nil
		q.abandoned = 0
	}
	q.mutex.Unlock()
	for _, free := range garbage {
		free()
	}
}
