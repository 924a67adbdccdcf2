package vulkan

import (
	"cmp"
	"context"
	"sync"

	"github.com/weft/weft/internal/runtime/backend"
)

// staging carries bytes to and from memory that the host cannot map. The host
// fills or empties one slot while the device copies the other.
type staging struct {
	mutex sync.Mutex
	slots [2]struct {
		memory   backend.Memory
		commands *commandBuffer
		serial   uint64
		drain    []byte // where the slot's bytes go once the device has finished
	}
}

const slotBytes = 4 << 20

func (d *device) Write(to backend.Span, from []byte) error {
	if err := d.checkSpan(to, len(from)); err != nil {
		return err
	}
	if mapping := to.Memory.Bytes(); mapping != nil {
		err := d.settle()
		if err == nil {
			copy(mapping[to.Offset:][:len(from)], from)
		}
		return err
	}
	return d.stage(to, from, true)
}

func (d *device) Read(to []byte, from backend.Span) error {
	if err := d.checkSpan(from, len(to)); err != nil {
		return err
	}
	const worthStaging = 512 // Uncached memory is read a word at a time, across the bus.
	if mapping := from.Memory.Bytes(); mapping != nil && (len(to) < worthStaging || d.hasProperties(windowOf(from).block, cached)) {
		err := d.settle()
		if err == nil {
			copy(to, mapping[from.Offset:][:len(to)])
		}
		return err
	}
	return d.stage(from, to, false)
}

// settle waits for the work that cancelled runs left, as a copy through the queue would.
func (d *device) settle() error {
	d.queueMutex.Lock()
	abandoned := d.abandoned
	d.queueMutex.Unlock()
	if abandoned == 0 {
		return d.Lost()
	}
	return d.wait(context.Background(), abandoned)
}

func (d *device) stage(span backend.Span, host []byte, write bool) (err error) {
	s := &d.staging
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for done := 0; done < len(host) && err == nil; done += slotBytes {
		n := min(slotBytes, len(host)-done)
		err = d.stagePiece(done/slotBytes%2, span.Slice(done, n), host[done:][:n], write)
	}
	return cmp.Or(err, d.finishSlot(0), d.finishSlot(1), d.Lost())
}

func (d *device) stagePiece(i int, span backend.Span, host []byte, write bool) error {
	slot, err := &d.staging.slots[i], d.finishSlot(i)
	if err == nil && slot.memory == nil {
		slot.memory, err = d.Allocate(slotBytes, forStaging)
	}
	if err == nil && slot.commands == nil {
		slot.commands, err = d.newCommandBuffer()
	}
	if err != nil {
		return err
	}
	to, from := backend.Span{Memory: slot.memory, Size: len(host)}, span
	if write {
		copy(slot.memory.Bytes(), host)
		if err := d.makeCoherent(slot.memory, len(host), true); err != nil {
			return err
		}
		to, from, host = from, to, nil
	}
	if err := slot.commands.record(func() { slot.commands.copy(to, from) }); err != nil {
		return err
	}
	slot.drain = host
	slot.serial, err = d.submit(slot.commands.handle)
	return err
}

func (d *device) finishSlot(i int) (err error) {
	slot := &d.staging.slots[i]
	if slot.serial != 0 {
		err = d.wait(context.Background(), slot.serial)
		if err == nil && len(slot.drain) > 0 {
			err = d.makeCoherent(slot.memory, len(slot.drain), false)
		}
		if err == nil {
			copy(slot.drain, slot.memory.Bytes())
			slot.serial = 0
		}
	}
	slot.drain = nil
	return err
}

func (d *device) closeStaging() {
	for _, slot := range d.staging.slots {
		slot.commands.destroy()
	}
}
