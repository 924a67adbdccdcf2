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

// memoryPlan lays out a workspace: a routine's temporaries, and the scratch of each of its steps.
// It is cut into banks, each of which is one allocation. Most devices need only one.
type memoryPlan struct {
	extents   map[*loop.Tensor]extent
	scratch   []extent // of each step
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

// planMemory places the temporaries at the given sizes, and so many bytes of scratch for each step.
// It returns the old plan, if given, unless something outgrows its place there.
func planMemory(r *jit.Routine, sizes sym.Values, scratch []int, old *memoryPlan) *memoryPlan {
	bank := cmp.Or(r.MaxAllocation(), maxBytes)
	bytes := make([]int, 0, len(r.Temporaries)+len(scratch))
	for _, t := range r.Temporaries {
		bytes = append(bytes, bytesOf(t.Buffer, sizes))
	}
	bytes = append(bytes, scratch...)
	if old != nil && !old.outgrow(r, bytes, bank) {
		return old
	}
	if slices.Max(append(bytes, 0)) > bank {
		bank = maxBytes // No cut helps, and the device will say so.
	}
	lifetimes := slices.Clone(r.Temporaries)
	for step := range scratch {
		lifetimes = append(lifetimes, compiler.Lifetime{First: step, Last: step})
	}
	place := compiler.Place
	if r.HasBranches {
		place = compiler.PlaceApart
	}
	offsets, total := place(lifetimes, bytes, bank)
	plan := &memoryPlan{extents: map[*loop.Tensor]extent{}, bytes: total, bankBytes: bank, banks: []int{0}}
	for i, lifetime := range lifetimes {
		e := extent{offsets[i], bytes[i]}
		plan.cover(e)
		if lifetime.Buffer == nil {
			plan.scratch = append(plan.scratch, e)
		} else {
			plan.extents[lifetime.Buffer] = e
		}
	}
	return plan
}

// outgrow reports whether any of bytes exceeds its place in p. It raises each to what the next plan should give it.
func (p *memoryPlan) outgrow(r *jit.Routine, bytes []int, bank int) (outgrown bool) {
	for i := range bytes {
		var had int
		if i < len(r.Temporaries) {
			had = p.extents[r.Temporaries[i].Buffer].bytes
		} else {
			had = p.scratch[i-len(r.Temporaries)].bytes
		}
		if bytes[i] > had {
			outgrown = true
			had = min(had+had/2, bank) // What has grown once will likely grow again.
		}
		bytes[i] = max(bytes[i], had)
	}
	return outgrown
}
