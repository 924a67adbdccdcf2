package exec

import (
	"errors"
	"math/bits"
	"slices"
	"sync"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/tensor"
)

// storage is the memory of a tensor on a device.
type storage struct {
	device *Device
	memory backend.Memory // nil once closed
}

var errClosedTensor = errors.New("the tensor is closed")

func (s *storage) Read(to []byte) error {
	if s.memory == nil {
		return errClosedTensor
	}
	return s.device.Read(to, backend.Span{Memory: s.memory, Size: len(to)})
}

func (s *storage) Close() error {
	if s.memory != nil {
		s.device.pool.put(s.memory)
		s.memory = nil
	}
	return nil
}

// NewTensor returns a tensor on the device, with undefined contents.
func (d *Device) NewTensor(t tensor.DType, shape []int) (*tensor.Tensor, error) {
	desc := tensor.Describe(t, shape...)
	if err := desc.Validate(); err != nil {
		return nil, err
	}
	size := sizeClass(desc.Bytes())
	memory := d.pool.take(size)
	if memory == nil {
		var err error
		memory, err = d.Allocate(size, backend.OnDevice)
		if err != nil {
			return nil, err
		}
	}
	return devicetensor.New(t, shape, &storage{d, memory}), nil
}

// Upload returns a copy on the device of a host tensor.
func (d *Device) Upload(host *tensor.Tensor) (*tensor.Tensor, error) {
	x, err := d.NewTensor(host.DType(), host.Shape())
	if err != nil {
		return nil, err
	}
	memory := devicetensor.StorageOf(x).(*storage).memory
	if err := d.Write(backend.Span{Memory: memory, Size: len(host.Bytes())}, host.Bytes()); err != nil {
		return nil, errors.Join(err, x.Close())
	}
	return x, nil
}

// sizeClass rounds up by at most an eighth, so that a tensor that grows a little at each step finds its old block again.
func sizeClass(bytes int) int {
	step := max(256, 1<<max(bits.Len(uint(bytes))-4, 0))
	return (bytes + step - 1) / step * step
}

// The pool keeps this much, so that steady runs allocate nothing.
const (
	poolBlocks = 512
	poolBytes  = 512 << 20
)

// pool holds the memory of closed tensors, oldest first.
type pool struct {
	mu     sync.Mutex
	blocks []backend.Memory
	bytes  int
}

func (p *pool) take(size int) backend.Memory {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.blocks, func(m backend.Memory) bool { return m.Size() == size })
	if i < 0 {
		return nil
	}
	memory := p.blocks[i]
	p.blocks = slices.Delete(p.blocks, i, i+1)
	p.bytes -= size
	return memory
}

func (p *pool) put(memory backend.Memory) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.blocks = append(p.blocks, memory)
	p.bytes += memory.Size()
	for len(p.blocks) > poolBlocks || p.bytes > poolBytes {
		p.bytes -= p.blocks[0].Size()
		p.blocks[0].Release()
		p.blocks = slices.Delete(p.blocks, 0, 1)
	}
}

// drain frees every block, and reports whether there was one.
func (p *pool) drain() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, memory := range p.blocks {
		memory.Release()
	}
	freed := len(p.blocks) > 0
	p.blocks = nil
	p.bytes = 0
	return freed
}
