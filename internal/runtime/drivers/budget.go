package drivers

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/weft/weft/internal/runtime/backend"
)

// WithBudget returns device, but refusing any allocation that would take its total past limit bytes.
func WithBudget(device backend.Device, limit int64) backend.Device {
	b := &budget{Device: device, limit: limit}
	if host, ok := device.(backend.HostDevice); ok {
		return hostBudget{b, host}
	}
	return b
}

type budget struct {
	backend.Device
	limit int64
	used  atomic.Int64
}

// Budget tells the executor the limit, to which it also holds a run's results on the host.
func (b *budget) Budget() int64 { return b.limit }

// Unwrap is for backend.Unwrap.
func (b *budget) Unwrap() backend.Device { return b.Device }

// hostBudget leaves out of the count the caller's own memory, which it only wraps.
type hostBudget struct {
	*budget
	host backend.HostDevice
}

func (b hostBudget) Wrap(data []byte) backend.Memory { return b.host.Wrap(data) }

// counted is memory that gives its size back when it is released.
type counted struct {
	backend.Memory
	budget *budget
	size   int64
}

// Unwrap is for backend.AsPageable.
func (m *counted) Unwrap() backend.Memory { return m.Memory }

func (m *counted) Release() {
	m.Memory.Release()
	m.budget.used.Add(-m.size)
}

func (b *budget) Allocate(bytes int, place backend.Place) (backend.Memory, error) {
	size := int64(bytes)
	for {
		used := b.used.Load()
		if size > b.limit-used {
			return nil, fmt.Errorf("%w: %d bytes were asked for, and %d of the budget of %d are left", backend.ErrOutOfMemory, size, b.limit-used, b.limit)
		} else if b.used.CompareAndSwap(used, used+size) {
			break
		}
	}
	memory, err := b.Device.Allocate(bytes, place)
	if err != nil {
		b.used.Add(-size)
		return nil, err
	}
	return &counted{memory, b, size}, nil
}

func (b *budget) FreeBytes() (int64, error) {
	free, err := b.Device.FreeBytes()
	if left := b.limit - b.used.Load(); err == nil && (free == 0 || left < free) {
		return left, nil
	}
	return free, err
}

// bare returns a span of the back end's own memory.
func bare(span backend.Span) backend.Span {
	if m, ok := span.Memory.(*counted); ok {
		span.Memory = m.Memory
	}
	return span
}

func (b *budget) Write(to backend.Span, from []byte) error { return b.Device.Write(bare(to), from) }
func (b *budget) Read(to []byte, from backend.Span) error  { return b.Device.Read(to, bare(from)) }

func (b *budget) Record(commands []backend.Command) (backend.Recording, error) {
	recording, err := b.Device.Record(bareCommands(commands))
	if revisable, ok := recording.(backend.Revisable); ok && err == nil {
		return revisableBudget{revisable}, nil
	}
	return recording, err
}

type revisableBudget struct{ backend.Revisable }

func (r revisableBudget) Revise(commands []backend.Command) error {
	return r.Revisable.Revise(bareCommands(commands))
}

func bareCommands(commands []backend.Command) []backend.Command {
	commands = slices.Clone(commands)
	for i, command := range commands {
		switch c := command.(type) {
		case backend.Copy:
			commands[i] = backend.Copy{To: bare(c.To), From: bare(c.From)}
		case backend.Dispatch:
			c.Buffers = slices.Clone(c.Buffers)
			for k, span := range c.Buffers {
				c.Buffers[k] = bare(span)
			}
			commands[i] = c
		}
	}
	return commands
}
