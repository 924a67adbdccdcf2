package exec

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/jit"
	"github.com/weft/weft/tensor"
)

// memoryPlan lays out a workspace: a routine's temporaries, and after them the scratch that its nests share.
// It is cut into banks, each of which is one allocation. Most devices need only one.
type memoryPlan struct {
	extents   map[*loop.Tensor]extent
	scratchAt int
	bytes     int
	bankBytes int   // from the start of one bank to that of the next
	banks     []int // the bytes in use of each
}

// span returns where an extent lies in the memory of the banks.
func (p *memoryPlan) span(e extent, banks []backend.Span) backend.Span {
	if e.bytes == 0 {
		return banks[0].Slice(0, 0)
	}
	return banks[e.offset/p.bankBytes].Slice(e.offset%p.bankBytes, e.bytes)
}

// cover makes the banks large enough for an extent.
func (p *memoryPlan) cover(e extent) {
	if e.bytes == 0 {
		return
	}
	bank := e.offset / p.bankBytes
	for len(p.banks) <= bank {
		p.banks = append(p.banks, 0)
	}
	p.banks[bank] = max(p.banks[bank], e.offset%p.bankBytes+compiler.Align(e.bytes))
}

// extent is a part of a memory that has not been chosen yet.
type extent struct{ offset, bytes int }

func (e extent) of(s backend.Span) backend.Span { return s.Slice(e.offset, e.bytes) }

// maxBytes keeps sums of sizes far from overflow. No machine has that much.
const maxBytes = 1 << 48

func bytesOf(buffer *loop.Tensor, sizes sym.Values) int {
	return bytesFor(buffer.Type, sizes.Of(buffer.Shape[0]))
}

func bytesFor(t tensor.DType, elements int) int { return t.Bytes(min(max(elements, 0), maxBytes)) }

// planMemory places the temporaries at the given sizes. It returns the old plan, if given, unless a buffer outgrows it.
func planMemory(r *jit.Routine, sizes sym.Values, scratch int, old *memoryPlan) *memoryPlan {
	temporaries := r.Temporaries
	bank := cmp.Or(r.MaxAllocation(), maxBytes)
	bytes := make([]int, len(temporaries))
	for i, t := range temporaries {
		bytes[i] = bytesOf(t.Buffer, sizes)
	}
	if old != nil {
		oldScratch := old.bytes - old.scratchAt
		outgrown := scratch > oldScratch
		scratch = max(scratch, oldScratch)
		for i, t := range temporaries {
			had := old.extents[t.Buffer].bytes
			if bytes[i] > had {
				outgrown = true
				had = min(had+had/2, bank) // What has grown once will likely grow again.
			}
			bytes[i] = max(bytes[i], had)
		}
		if !outgrown {
			return old
		}
	}
	if slices.Max(append(bytes, scratch)) > bank {
		bank = maxBytes // No cut helps, and the device will say so.
	}
	offsets, total := compiler.Place(temporaries, bytes, bank)
	plan := &memoryPlan{extents: make(map[*loop.Tensor]extent, len(bytes)), bankBytes: bank, banks: []int{0}}
	plan.scratchAt = compiler.WithinBank(total, scratch, bank)
	plan.bytes = plan.scratchAt + scratch
	plan.cover(extent{plan.scratchAt, scratch})
	for i, t := range temporaries {
		plan.extents[t.Buffer] = extent{offsets[i], bytes[i]}
		plan.cover(plan.extents[t.Buffer])
	}
	return plan
}
