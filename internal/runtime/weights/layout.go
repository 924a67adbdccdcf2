package weights

import (
	"slices"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/runtime/backend"
)

// Device is what weights need of a device.
type Device interface {
	Adapter() backend.Adapter
	Allocate(bytes int, place backend.Place) (backend.Memory, error)
	Write(to backend.Span, from []byte) error
	// Borrow returns the host's data as memory that kernels can use where it lies, or nil if the device cannot do that.
	Borrow(data []byte) backend.Memory
}

// Spans says where each weight lies on the device.
type Spans map[*loop.Tensor]backend.Span

// Buffers returns, in order of first use, the buffers of steps that have one of the given roles.
func Buffers(plan *compiler.Plan, steps []compiler.Step, roles ...compiler.Role) []*loop.Tensor {
	var buffers []*loop.Tensor
	seen := map[*loop.Tensor]bool{}
	for _, n := range compiler.Nests(steps) {
		for _, buffer := range n.Buffers() {
			if !seen[buffer] && slices.Contains(roles, plan.Homes[buffer].Role) {
				seen[buffer] = true
				buffers = append(buffers, buffer)
			}
		}
	}
	return buffers
}

// Bytes returns the size of a weight's buffer, which never depends on a symbolic size.
func Bytes(buffer *loop.Tensor) int {
	elements, _ := buffer.Shape[0].Int()
	return buffer.Type.Bytes(elements)
}

// TotalBytes returns the size of the memory that [Spans.Arrange] needs for the buffers.
func TotalBytes(buffers []*loop.Tensor) int {
	total := 0
	for _, buffer := range buffers {
		total = min(total+compiler.Align(Bytes(buffer)), tooManyBytes)
	}
	return total
}

// tooManyBytes is more than any device can allocate, and keeps a sum of sizes from overflowing.
const tooManyBytes = 1 << 56

// Arrange lays the buffers out in memory, one after another.
func (s Spans) Arrange(buffers []*loop.Tensor, memory backend.Span) {
	offset := 0
	for _, buffer := range buffers {
		s[buffer] = memory.Slice(offset, Bytes(buffer))
		offset += compiler.Align(Bytes(buffer))
	}
}

// Place finds room on the device for buffers of a plan, and copies the constants among them there.
// It tells spent, unless that is nil, of the data that it has copied. The caller releases the
// memory that it returns, which is nil if none was needed or if there is an error.
func (s Spans) Place(d Device, plan *compiler.Plan, buffers []*loop.Tensor, spent func([]byte)) (Allocations, error) {
	var allocated []*loop.Tensor
	for _, buffer := range buffers {
		if home := plan.Homes[buffer]; home.Role == compiler.Constant {
			// Files put weights at any offset. Processors read them there, unaligned, at almost no cost.
			if borrowed := d.Borrow(home.Data); borrowed != nil {
				s[buffer] = backend.Whole(borrowed)
				continue
			}
		}
		allocated = append(allocated, buffer)
	}
	var memory Allocations
	for _, bank := range inBanks(allocated, d.Adapter().MaxAllocation) {
		m, err := d.Allocate(TotalBytes(bank), backend.OnDevice)
		if err != nil {
			memory.Release()
			return nil, err
		}
		memory = append(memory, m)
		s.Arrange(bank, backend.Whole(m))
	}
	for _, buffer := range allocated {
		home := plan.Homes[buffer]
		if home.Role != compiler.Constant {
			continue
		}
		if err := d.Write(s[buffer], home.Data[:s[buffer].Size]); err != nil {
			memory.Release()
			return nil, err
		}
		if spent != nil {
			spent(home.Data)
		}
	}
	return memory, nil
}

// inBanks cuts a list of buffers into runs of at most limit bytes, unless that is 0. A larger buffer is a run by itself.
func inBanks(buffers []*loop.Tensor, limit int) (banks [][]*loop.Tensor) {
	used := 0
	for _, buffer := range buffers {
		bytes := compiler.Align(Bytes(buffer))
		if banks == nil || limit > 0 && used+bytes > limit {
			banks = append(banks, nil)
			used = 0
		}
		banks[len(banks)-1] = append(banks[len(banks)-1], buffer)
		used += bytes
	}
	return banks
}

// Allocations is the memory of some weights: as few pieces as the device allows.
type Allocations []backend.Memory

// Release frees them all.
func (a Allocations) Release() {
	for _, memory := range a {
		memory.Release()
	}
}
