package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

const (
	// A line has fewBuckets up to longestInFewBuckets keys, since each bucket pays for its radix sort's counters.
	// A longer one has as many as there are counters.
	fewBuckets          = 32
	longestInFewBuckets = 1 << 18
	// samplesPerBucket keeps the largest bucket to about twice the mean.
	samplesPerBucket = 16
	// sortChunks is how many pieces of a line the threads share as they fill the buckets.
	sortChunks = 64
	// distributeCycles is about what finding a key's bucket takes, and what moving it there takes.
	distributeCycles = 10
)

// sampleSort cuts a long line into buckets, by splitters that a sorted sample of the keys gives. Threads share each
// step, and a bucket's radix sort stays in the cache. Equal keys meet in one bucket in their order, so it is stable.
type sampleSort struct {
	nest    *loop.Nest
	buckets int
	// selects says that only k ranks are wanted, few beside the sample. No key above the sample's kth smallest
	// can have one of them, so such keys are dropped.
	selects bool
	copies  sortCopies
	sample  *loop.Tensor // [line, buckets*samplesPerBucket], sorted
	// places is [line, chunk, bucket]: first the count of those keys, then where the first of them goes.
	// After a line's last chunk comes one more, whose first element counts all the keys that were kept.
	places *loop.Tensor
}

func (s scheduler) scheduleSampleSort(n *loop.Nest, guards *sym.Guards) []*emit.Launch {
	p := sampleSort{nest: n, buckets: digitValues, copies: newSortCopies(n, s.caps.VectorLanes)}
	if guards.AtMost(n.Serial[0].Size, longestInFewBuckets) {
		p.buckets = fewBuckets
	}
	// With more than a quarter of the keys kept, the branch that drops one would often be mispredicted.
	p.selects = guards.AtMost(n.Sort.Rank.Size, p.buckets*samplesPerBucket/4)
	lines := sym.Count(n.Axes)
	p.sample = loop.NewBuffer("sort sample", n.Sort.Key.Type, lines.MulInt(p.buckets*samplesPerBucket))
	p.places = loop.NewBuffer("bucket places", tensor.Int32, lines.MulInt((sortChunks+1)*p.buckets))
	return []*emit.Launch{
		s.newBuilder(p.sampling(), guards).radixSort(),
		p.classify(s.newBuilder(n, guards)),
		p.placeBuckets(s.newBuilder(n, guards)),
		p.distribute(s.newBuilder(n, guards)),
		p.sortBuckets(s.newBuilder(n, guards)),
	}
}

// sampling returns the nest that sorts one key from each of some equal stretches of a line.
// The line must have at least as many keys as the sample, which longestUnsharedSort and longestInFewBuckets ensure.
func (p sampleSort) sampling() *loop.Nest {
	const scramble = 40503 // 2^16 over the golden ratio. Even steps would see one column of a table.
	n := p.nest
	count := p.buckets * samplesPerBucket
	draw := sym.NewIndex("draw", sym.Const(count))
	stretch := sym.Max(n.Serial[0].Size.DivInt(count), sym.Const(1))
	position := draw.Expr().Mul(stretch).Add(draw.Expr().MulInt(scramble).Mod(stretch))
	sort := loop.NewSort(n.Axes, n.Sort.Key.Substitute(sym.Bindings{n.Serial[0]: position}), draw.Size)
	offset := p.sampleOf(sym.Exprs(n.Axes), sort.Rank.Expr())
	return &loop.Nest{
		Name: n.Name, Step: n.Step, Axes: n.Axes, Serial: []*sym.Var{draw}, Sort: sort,
		Stores: []loop.Store{{Buffer: p.sample, Offset: offset, Value: sort.SortedKey}},
	}
}

func (p sampleSort) lineNumber(line []sym.Expr) sym.Expr {
	return sym.Flatten(line, sym.Sizes(p.nest.Axes))
}

// sampleOf returns an offset in sample.
func (p sampleSort) sampleOf(line []sym.Expr, rank sym.Expr) sym.Expr {
	return p.lineNumber(line).MulInt(p.buckets * samplesPerBucket).Add(rank)
}

// placeOf returns an offset in places.
func (p sampleSort) placeOf(line []sym.Expr, chunk, bucket sym.Expr) sym.Expr {
	return p.lineNumber(line).MulInt(sortChunks + 1).Add(chunk).MulInt(p.buckets).Add(bucket)
}

// sortChunk is the keys of a line from first up to end. The last chunks may be empty.
type sortChunk struct {
	line               []sym.Expr
	number, first, end sym.Expr
}

// eachChunk finishes a kernel whose work items are the chunks. They start at whole vectors, so no two write one element.
func (p sampleSort) eachChunk(b *builder, body func(sortChunk)) *emit.Launch {
	length := p.nest.Serial[0].Size
	size := length.CeilDivInt(sortChunks * b.lanes).MulInt(b.lanes)
	counts := append(sym.Sizes(p.nest.Axes), sym.Const(sortChunks))
	return b.parallelFor(counts, size.MulInt(distributeCycles), func(item []sym.Expr) {
		start := func(chunk sym.Expr) sym.Expr { return b.computed(sym.Min(chunk.Mul(size), length), length.AddInt(1)) }
		number := last(item)
		body(sortChunk{line: slices.Clip(item[:len(item)-1]), number: number, first: start(number), end: start(number.AddInt(1))})
	})
}

// eachCandidate runs body for the chunk's keys, in copy 1, that may have a wanted rank.
func (p sampleSort) eachCandidate(r radixSorter, c sortChunk, body func(position sym.Expr, key *ir.Value)) {
	var greatest *ir.Value
	if p.selects {
		lastRank := p.nest.Sort.Rank.Size.AddInt(-1)
		greatest = r.arrayOf(p.sample, p.sample.Type).load(p.sampleOf(c.line, lastRank))
	}
	r.Between(c.first, c.end, r.room, func(position sym.Expr) {
		key := r.keys.load(r.first.Add(r.room).Add(position))
		var isCandidate *ir.Value
		if p.selects {
			isCandidate = r.Op(ir.Le, key, greatest)
		}
		r.If(isCandidate, func() { body(position, key) })
	})
}

// classify leaves each key in copy 1, with its bucket in place of a position, and counts the keys of each bucket.
func (p sampleSort) classify(b *builder) *emit.Launch {
	sorter := b.radixSorterIn(p.copies)
	sample := b.arrayOf(p.sample, p.sample.Type)
	places := b.writableArray(p.places)
	splitters := b.newScratch(p.sample.Type, p.buckets) // the least key of each bucket but the first
	buckets := sym.Const(p.buckets)
	return p.eachChunk(b, func(c sortChunk) {
		r := sorter.atLine(c.line)
		second := r.first.Add(r.room)
		b.Loop(buckets, func(bucket sym.Expr) {
			splitters.store(bucket, sample.load(p.sampleOf(c.line, bucket.MulInt(samplesPerBucket))))
		})
		b.eachKey(b.Scope().WithAll(p.nest.Axes, c.line), c.first, c.end.Sub(c.first), func(at sym.Expr, keys *ir.Value) {
			r.keys.store(second.Add(at), keys)
		})
		r.clearCounters()
		p.eachCandidate(r, c, func(position sym.Expr, key *ir.Value) {
			bucket := p.search(b, splitters, key)
			r.positions.store(second.Add(position), b.int32(bucket))
			r.increment(bucket)
		})
		b.Loop(buckets, func(bucket sym.Expr) { places.store(p.placeOf(c.line, c.number, bucket), r.counters.load(bucket)) })
	})
}

// search finds the last bucket whose splitter is at most key, by a binary search with no branches.
func (p sampleSort) search(b *builder, splitters array, key *ir.Value) sym.Expr {
	var bucket sym.Expr
	for step := p.buckets / 2; step > 0; step /= 2 {
		higher := bucket.AddInt(step)
		reaches := b.Op(ir.Le, splitters.load(higher), key)
		bucket = b.Wrap(b.Select(reaches, b.Index(higher), b.Index(bucket)), sym.Const(p.buckets-step+1))
	}
	return bucket
}

// placeBuckets turns the counts into places: an exclusive scan by bucket, and within a bucket by chunk.
func (p sampleSort) placeBuckets(b *builder) *emit.Launch {
	places := b.writableArray(p.places)
	return b.parallelFor(sym.Sizes(p.nest.Axes), sym.Const(sortChunks*p.buckets), func(line []sym.Expr) {
		total := b.Repeat(sym.Const(p.buckets), b.zeros(ir.I32, 1), func(bucket sym.Expr, total []*ir.Value) []*ir.Value {
			return b.Repeat(sym.Const(sortChunks), total, func(chunk sym.Expr, total []*ir.Value) []*ir.Value {
				at := p.placeOf(line, chunk, bucket)
				count := places.load(at)
				places.store(at, total[0])
				return []*ir.Value{b.Add(total[0], count)}
			})
		})
		places.store(p.placeOf(line, sym.Const(sortChunks), sym.Expr{}), total[0])
	})
}

// distribute moves each key to its bucket in copy 0.
func (p sampleSort) distribute(b *builder) *emit.Launch {
	sorter := b.radixSorterIn(p.copies)
	places := b.arrayOf(p.places, tensor.Int32)
	buckets := sym.Const(p.buckets)
	return p.eachChunk(b, func(c sortChunk) {
		r := sorter.atLine(c.line)
		second := r.first.Add(r.room)
		b.Loop(buckets, func(bucket sym.Expr) { r.counters.store(bucket, places.load(p.placeOf(c.line, c.number, bucket))) })
		p.eachCandidate(r, c, func(position sym.Expr, key *ir.Value) {
			bucket := b.Wrap(r.positions.load(second.Add(position)), buckets)
			to := r.first.Add(b.Wrap(r.increment(bucket), r.room))
			r.keys.store(to, key)
			r.positions.store(to, b.int32(position))
			// The processor's own prefetcher follows too few streams: with 256 buckets, this halves the pass's time on a Xeon.
			r.keys.prefetch(to.AddInt(lineBytes / r.keys.elem.Bytes(1)))
			r.positions.prefetch(to.AddInt(lineBytes / r.positions.elem.Bytes(1)))
		})
	})
}

// sortBuckets sorts each bucket that holds a wanted rank.
func (p sampleSort) sortBuckets(b *builder) *emit.Launch {
	n := p.nest
	length := n.Serial[0].Size
	sorter := b.radixSorterIn(p.copies)
	places := b.arrayOf(p.places, tensor.Int32)
	cycles := length.DivInt(p.buckets).MulInt(sorter.passes() * radixCycles)
	return b.parallelFor(append(sym.Sizes(n.Axes), sym.Const(p.buckets)), cycles, func(item []sym.Expr) {
		line, bucket := item[:len(item)-1], last(item)
		startOf := func(bucket sym.Expr) *ir.Value { return places.load(p.placeOf(line, sym.Expr{}, bucket)) }
		total := places.load(p.placeOf(line, sym.Const(sortChunks), sym.Expr{}))
		// For the last bucket this reads the next chunk's first place, and does not use it.
		next := b.Select(b.NonNegative(bucket.AddInt(1-p.buckets)), total, startOf(bucket.AddInt(1)))
		first := b.Wrap(startOf(bucket), length.AddInt(1))
		end := b.Wrap(next, length.AddInt(1))
		b.ifLess(first, sym.Min(end, n.Sort.Rank.Size), func() {
			r := sorter.atLine(line)
			r.first = r.first.Add(first)
			r.count = end.Sub(first)
			r.sortAndStore(b.Scope().WithAll(n.Axes, line), first)
		})
	})
}
