package gpu

import (
	"cmp"
	"math"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/ir"
)

// The cost model's constants were fitted on an H200 to what BenchmarkTiles prints.
// Rates are for one cycle of one multiprocessor.
const (
	cacheRate      = 52.0   // bytes from the second-level cache
	storeRate      = 11.0   // results through the epilogue
	partialSumRate = 1.4    // split-K's partial sums, stored and read back
	tileCycles     = 800.0  // to start and end a tile
	launchCycles   = 2500.0 // of the kernel that adds split-K's partial sums

	scatteredStoreCost = 4    // times that of coalesced stores, as each fills a quarter of its sector
	exposedFetch       = 0.25 // the share of a step's loads that its products do not hide
	memoryWeight       = 0.9  // of memory's time in the estimate of a product that it limits
)

// h200 has the rates of the card that the constants were fitted on. They stand in for those that a device does not tell.
var h200 = ir.Rates{MultiplyAdds: 128, MemoryBytes: 18, CacheBytes: 60 << 20}

func (j job) rates() ir.Rates {
	return ir.Rates{
		MultiplyAdds: cmp.Or(j.caps.Rates.MultiplyAdds, h200.MultiplyAdds),
		MemoryBytes:  cmp.Or(j.caps.Rates.MemoryBytes, h200.MemoryBytes),
		CacheBytes:   cmp.Or(j.caps.Rates.CacheBytes, h200.CacheBytes),
	}
}

// cheapest returns the tile, and the count of splits of the depth, that should take the fewest cycles.
func (p *gemm) cheapest() (best tile, bestSplits int) {
	least := math.Inf(1)
	for _, t := range p.tiles() {
		for _, splits := range p.splitKCandidates(t) {
			if cycles := p.cycles(t, splits); cycles < least {
				least = cycles
				best, bestSplits = t, splits
			}
		}
	}
	return best, bestSplits
}

// splitKCandidates lists the counts of splits that are worth trying.
func (p *gemm) splitKCandidates(t tile) []int {
	const minSteps = 2 // in a split
	const maxWaves = 2 // of groups on the device
	steps := ceilDiv(p.sizeClass(p.a.depth), t.depth)
	candidates := []int{1}
	if t.ownCycles > 0 || p.tileCount(t) >= maxWaves*p.caps.Multiprocessors {
		return candidates
	}
	for _, splits := range []int{2, 3, 4, 6, 8, 12, 16, 32, 64, 128} {
		lastIsEmpty := ceilDiv(steps, splits)*(splits-1) >= steps
		if steps < minSteps*splits || lastIsEmpty {
			continue
		}
		if p.tileCount(t)*splits <= maxWaves*p.caps.Multiprocessors*t.resident {
			candidates = append(candidates, splits)
		}
	}
	return candidates
}

func (p *gemm) tileCount(t tile) int {
	down := ceilDiv(p.sizeClass(p.a.outer), t.rows)
	across := ceilDiv(p.sizeClass(p.b.outer), t.columns)
	return p.sizeClass(p.batch) * down * across
}

// cycles estimates a product's time.
func (p *gemm) cycles(t tile, splits int) float64 {
	if t.ownCycles > 0 {
		return p.boundByMemory(t.ownCycles)
	}
	processors := float64(p.caps.Multiprocessors)
	memoryRate := p.rates().MemoryBytes
	tiles := ceilDiv(p.tileCount(t)*splits, p.caps.Multiprocessors) // for each multiprocessor
	steps := float64(ceilDiv(p.sizeClass(p.a.depth), t.depth*splits))
	results := float64(t.rows * t.columns)

	// A step of the main loop is limited by its products, by its loads or by their latency.
	products := results * float64(t.depth) / t.rate
	fetch := float64(p.stageBytes(t)) / cacheRate
	latency := t.latency / float64(min(tiles, t.resident))
	mainLoop := steps * max(products+exposedFetch*fetch, fetch, latency)

	store := results / storeRate
	if splits == 1 && p.nest.Epilogue().Contains(loop.Function) {
		store *= 2
	}
	if t.scattersStores {
		store *= scatteredStoreCost
	}
	store += tileCycles

	total := float64(tiles) * (mainLoop + store)
	if t.overlapped || t.resident > 1 {
		total = float64(tiles)*max(mainLoop, store) + min(mainLoop, store)
	}

	batch := float64(p.sizeClass(p.batch))
	rows := float64(p.sizeClass(p.a.outer))
	columns := float64(p.sizeClass(p.b.outer))
	total = p.boundByMemory(total)
	if splits > 1 {
		total += launchCycles + float64(splits)*batch*rows*columns/partialSumRate/processors
	}
	if p.parts != nil {
		elements := batch * columns * float64(p.sizeClass(p.b.depth))
		moved := elements * float64(p.elem.Bytes(1)+partType.Bytes(len(p.parts.operands)))
		total += launchCycles + moved/memoryRate/processors
	}
	return total
}

// boundByMemory corrects an estimate: below the time that memory takes, little is gained.
func (p *gemm) boundByMemory(cycles float64) float64 {
	const wholeCache = 1
	if !p.exceedsCache(wholeCache) {
		return cycles
	}
	reading := p.operandBytes() / p.rates().MemoryBytes / float64(p.caps.Multiprocessors)
	return max(cycles, memoryWeight*reading+(1-memoryWeight)*cycles)
}

func (p *gemm) operandBytes() float64 {
	lines := float64(p.sizeClass(p.batch)) * float64(p.sizeClass(p.a.outer)+p.sizeClass(p.b.outer))
	return lines * float64(p.elem.Bytes(p.sizeClass(p.a.depth)))
}

// exceedsCache reports whether the operands are larger than a share of the cache, and so come from memory.
func (p *gemm) exceedsCache(share float64) bool {
	_, mask, _ := p.a.value.Read() // A masked operand is a convolution's, which reads each pixel many times.
	return mask == nil && p.operandBytes() > share*float64(p.rates().CacheBytes)
}

// stageBytes returns what one step of a tile's main loop loads.
func (p *gemm) stageBytes(t tile) int {
	if p.parts != nil {
		return p.elem.Bytes(t.rows*t.depth) + partType.Bytes(len(p.parts.operands)*t.columns*t.depth)
	}
	return p.elem.Bytes((t.rows + t.columns) * t.depth)
}
