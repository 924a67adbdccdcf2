package compiler

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
)

// Alignment is that of every planned offset: what CUDA gives an allocation,
// and the most that Vulkan may ask of a binding.
const Alignment = 256

// Align rounds bytes up to the alignment.
func Align(bytes int) int { return (bytes + Alignment - 1) / Alignment * Alignment }

// Lifetime is the steps, first to last, through which a temporary buffer holds its value. Scratch has no Buffer.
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

// withinBank returns offset, or the start of the next bank if so many bytes would cross that.
func withinBank(offset, bytes, bank int) int {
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
	inTurn := occupied(bytes)
	slices.SortStableFunc(inTurn, func(i, j int) int { return cmp.Compare(lifetimes[i].First, lifetimes[j].First) })
	for _, i := range inTurn {
		live = slices.DeleteFunc(live, func(j int) bool { return lifetimes[j].Last < lifetimes[i].First })
		at := 0
		for ; at < len(live) && offsets[live[at]] < offsets[i]+bytes[i]; at++ {
			offsets[i] = withinBank(max(offsets[i], offsets[live[at]]+Align(bytes[live[at]])), bytes[i], bank)
		}
		live = slices.Insert(live, at, i)
		total = max(total, offsets[i]+Align(bytes[i]))
	}
	return offsets, total
}

// occupied returns the positions of the sizes that are not 0.
func occupied(bytes []int) (positions []int) {
	for i, size := range bytes {
		if size > 0 {
			positions = append(positions, i)
		}
	}
	return positions
}

// placeBySize is Place with the largest buffers first, which leaves fewer holes: "greedy by size" in Pisarchyk and
// Lee, Efficient Memory Management for Deep Neural Net Inference (2020). Its time grows as the square of their count.
func placeBySize(lifetimes []Lifetime, bytes []int, bank int) (offsets []int, total int) {
	offsets = make([]int, len(lifetimes))
	inTurn := occupied(bytes)
	slices.SortStableFunc(inTurn, func(i, j int) int { return cmp.Compare(bytes[j], bytes[i]) })
	var placed []int // by offset
	for _, i := range inTurn {
		for _, j := range placed {
			if offsets[j] >= offsets[i]+bytes[i] {
				break
			}
			if lifetimes[j].First <= lifetimes[i].Last && lifetimes[i].First <= lifetimes[j].Last {
				offsets[i] = withinBank(max(offsets[i], offsets[j]+Align(bytes[j])), bytes[i], bank)
			}
		}
		at, _ := slices.BinarySearchFunc(placed, offsets[i], func(j, offset int) int { return cmp.Compare(offsets[j], offset) })
		placed = slices.Insert(placed, at, i)
		total = max(total, offsets[i]+Align(bytes[i]))
	}
	return offsets, total
}

// placeTightly returns the better of Place and placeBySize.
func placeTightly(lifetimes []Lifetime, bytes []int, bank int) (offsets []int, total int) {
	const mostBySize = 1 << 13 // buffers, which take about a tenth of a second
	offsets, total = Place(lifetimes, bytes, bank)
	if len(occupied(bytes)) <= mostBySize {
		if bySize, less := placeBySize(lifetimes, bytes, bank); less < total {
			return bySize, less
		}
	}
	return offsets, total
}

// PlaceApart is Place for steps that may run side by side. A step that took the memory which its neighbour has
// just left would have to wait for it, so memory rests for a few steps, where that hardly adds to the total.
func PlaceApart(lifetimes []Lifetime, bytes []int, bank int) (offsets []int, total int) {
	const mostAddedPercent = 1
	offsets, total = placeTightly(lifetimes, bytes, bank)
	for _, percent := range []int{100, 90, 75} { // of the total, up to which memory rests
		apart, more := placeTightly(prolonged(lifetimes, bytes, total/100*percent), bytes, bank)
		if more-total <= total/100*mostAddedPercent {
			return apart, more
		}
	}
	return offsets, total
}

// prolonged returns the lifetimes, each a few steps longer as far as no more than so many bytes are then live.
func prolonged(lifetimes []Lifetime, bytes []int, mostLive int) []Lifetime {
	const restingSteps = 4 // With 8 a step of BERT took as long.
	steps := 0
	for _, lifetime := range lifetimes {
		steps = max(steps, lifetime.Last+1)
	}
	live := liveBytes(lifetimes, bytes, steps)
	longer := slices.Clone(lifetimes)
	for range restingSteps {
		for i := range longer {
			if next := longer[i].Last + 1; next < steps && live[next]+bytes[i] <= mostLive {
				live[next] += bytes[i]
				longer[i].Last = next
			}
		}
	}
	return longer
}

// liveBytes returns the memory that some lifetimes hold at each of so many steps, and after the last.
func liveBytes(lifetimes []Lifetime, bytes []int, steps int) []int {
	live := make([]int, steps+1)
	for i, lifetime := range lifetimes {
		live[lifetime.First] += bytes[i]
		live[lifetime.Last+1] -= bytes[i]
	}
	for i := range steps {
		live[i+1] += live[i]
	}
	return live
}
