package compiler

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
)

// Alignment is that of every planned offset: what CUDA gives an allocation,
// and the most that Vulkan may ask of a binding.
const Alignment = 256

// Align rounds bytes up to the alignment.
func Align(bytes int) int { return (bytes + Alignment - 1) / Alignment * Alignment }

// Lifetime is the steps, first to last, through which a temporary buffer holds its value.
type Lifetime struct {
	Buffer      *loop.Tensor
	First, Last int
}

// Temporaries returns the lifetimes of the buffers that steps use and that have no home, in order of first use.
func (p *Plan) Temporaries(steps []Step) []Lifetime {
	var lifetimes []Lifetime
	position := map[*loop.Tensor]int{}
	for i := range steps {
		for _, n := range Nests(steps[i : i+1]) {
			for _, buffer := range n.Buffers() {
				if _, housed := p.Homes[buffer]; housed {
					continue
				}
				if _, ok := position[buffer]; !ok {
					position[buffer] = len(lifetimes)
					lifetimes = append(lifetimes, Lifetime{Buffer: buffer, First: i})
				}
				lifetimes[position[buffer]].Last = i
			}
		}
	}
	return lifetimes
}

// WithinBank returns offset, or the start of the next bank if so many bytes would cross that.
func WithinBank(offset, bytes, bank int) int {
	if used := offset % bank; used > 0 && used+Align(bytes) > bank {
		return offset - used + bank
	}
	return offset
}

// Place gives each lifetime, of the given bytes, the lowest offset that no live
// buffer covers (first fit). Reusing low memory soon also keeps it in the cache.
// No buffer crosses a multiple of bank, unless it is larger, so each bank can be an allocation of its own.
func Place(lifetimes []Lifetime, bytes []int, bank int) (offsets []int, total int) {
	offsets = make([]int, len(lifetimes))
	var live []int // by offset
	for i, lifetime := range lifetimes {
		live = slices.DeleteFunc(live, func(j int) bool { return lifetimes[j].Last < lifetime.First })
		at := 0
		for ; at < len(live) && offsets[live[at]] < offsets[i]+bytes[i]; at++ {
			offsets[i] = WithinBank(max(offsets[i], offsets[live[at]]+Align(bytes[live[at]])), bytes[i], bank)
		}
		live = slices.Insert(live, at, i)
		total = max(total, offsets[i]+Align(bytes[i]))
	}
	return offsets, total
}
