package d3d12

import "sync/atomic"

// residency is a block's. The system pages whole heaps, so one leaves only when all its memories have.
type residency struct {
	wanted    atomic.Int32 // the memories that are not evicted
	isEvicted bool         // guarded by the queue's mutex
}

func (m *memory) Evict() error {
	d, b := m.device, m.block
	q := &d.queue
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if err := d.Lost(); err != nil || m.isEvicted {
		return err
	}
	if b.heap == nil {
		return errImported
	}
	m.isEvicted = true
	if b.wanted.Add(-1) > 0 || b.isEvicted {
		return nil
	}
	q.sleepUntil(q.submitted) // The mutex keeps new work out.
	err := d.check(d.api.Evict(b.heap), "evicting")
	b.isEvicted = err == nil
	return err
}

func (m *memory) MakeResident() error {
	m.device.queue.mutex.Lock()
	defer m.device.queue.mutex.Unlock()
	return m.restore()
}

// restore comes before each use, since touching an evicted heap would remove the device.
func (m *memory) restore() error {
	d, b := m.device, m.block
	if b.isEvicted {
		if err := d.check(d.api.MakeResident(b.heap), "making memory resident"); err != nil {
			return err
		}
		b.isEvicted = false
	}
	if m.isEvicted {
		m.isEvicted = false
		b.wanted.Add(1)
	}
	return nil
}
