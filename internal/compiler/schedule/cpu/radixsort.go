package cpu

import (
	"math"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

const (
	// longestLocalSort is the longest line whose working copies lie in the thread's own scratch.
	longestLocalSort = 4096

	digitBits   = 8 // Their counters, and a cache line for each digit, fit the first-level cache.
	digitValues = 1 << digitBits
	// radixCycles is about what one pass takes for an element.
	radixCycles = 8
	// leastSelectedSurplus is how many times as many keys as are wanted repay dropping most of them before the sort.
	leastSelectedSurplus = 4
)

// sortCopies are buffers with two copies of each line's keys and positions.
type sortCopies struct{ keys, positions *loop.Tensor }

// sortRoom returns the size of one copy of a line: whole vectors.
func sortRoom(n *loop.Nest, lanes int) sym.Expr {
	return n.Serial[0].Size.CeilDivInt(lanes).MulInt(lanes)
}

func newSortCopies(n *loop.Nest, lanes int) sortCopies {
	size := sym.Count(n.Axes).Mul(sortRoom(n, lanes)).MulInt(2)
	return sortCopies{
		keys:      loop.NewBuffer("sort keys", n.Sort.Key.Type, size),
		positions: loop.NewBuffer("sort positions", tensor.Int32, size),
	}
}

// radixSorter sorts a run of keys and their positions by the least significant digit first.
// Each pass moves them from one copy to the other.
type radixSorter struct {
	*builder
	keys, positions array
	counters        array
	room            sym.Expr // in one copy of the line
	first           sym.Expr // the offset of the run in copy 0
	count           sym.Expr // of the run's keys
}

func (b *builder) newRadixSorter(keys, positions array) radixSorter {
	return radixSorter{
		builder:   b,
		keys:      keys,
		positions: positions,
		counters:  b.newScratch(tensor.Int32, digitValues),
		room:      sortRoom(b.nest, b.lanes),
		count:     b.nest.Serial[0].Size,
	}
}

// radixSorterIn returns a sorter that works in buffers. The kernel must not have computed an index yet.
func (b *builder) radixSorterIn(copies sortCopies) radixSorter {
	// The copies are twice as long as anything that the nest names.
	if !b.Guards.AtMost(copies.keys.Count(), math.MaxInt32) {
		b.IndexType = ir.I64
	}
	return b.newRadixSorter(b.writableArray(copies.keys), b.writableArray(copies.positions))
}

// atLine returns the sorter of a whole line in the buffers.
func (r radixSorter) atLine(line []sym.Expr) radixSorter {
	r.first = sym.Flatten(line, sym.Sizes(r.nest.Axes)).Mul(r.room).MulInt(2)
	return r
}

// radixSort gives each line to one thread.
func (b *builder) radixSort() *emit.Launch {
	n := b.nest
	length := n.Serial[0].Size
	isLocal := b.Guards.AtMost(length, longestLocalSort)
	var r radixSorter
	if isLocal {
		keys := b.newScratch(n.Sort.Key.Type, 2*longestLocalSort)
		r = b.newRadixSorter(keys, b.newScratch(tensor.Int32, 2*longestLocalSort))
	} else {
		r = b.radixSorterIn(newSortCopies(n, b.lanes))
	}
	return b.parallelFor(sym.Sizes(n.Axes), length.MulInt(r.passes()*radixCycles), func(item []sym.Expr) {
		line := b.Scope().WithAll(n.Axes, item)
		if !isLocal {
			r = r.atLine(item)
		}
		b.eachKey(line, sym.Expr{}, length, func(positions sym.Expr, keys *ir.Value) {
			r.keys.store(r.first.Add(positions), keys)
			r.positions.store(r.first.Add(positions), b.int32(positions))
		})
		if b.Guards.AtMost(n.Sort.Rank.Size.MulInt(leastSelectedSurplus).Sub(length), 0) {
			r.count = r.keepCandidates()
		}
		r.sortAndStore(line, sym.Expr{})
	})
}

// keepCandidates drops keys of a whole line that cannot have a wanted rank, and returns how many are left.
// It lowers a bound by bisection, a bit at a time, until at most twice the wanted keys lie within it. Ties may leave more.
func (r radixSorter) keepCandidates() sym.Expr {
	keyType := r.keys.elem
	wanted := r.int32(r.nest.Sort.Rank.Size)
	start := []*ir.Value{r.Identity(ir.Min, keyType, 1), r.int32(r.count)}
	bound := r.Repeat(sym.Const(keyType.Bits()), start, func(step sym.Expr, carried []*ir.Value) []*ir.Value {
		bound := carried[0]
		within := carried[1] // how many keys are at most bound, which is never fewer than are wanted
		halve := func() []*ir.Value {
			bit := r.Convert(r.Index(sym.Const(keyType.Bits()-1).Sub(step)), keyType)
			// For signed keys the first step wraps round, from the highest key to -1.
			lower := r.Sub(bound, r.Op(ir.Shl, r.Int(bound.Type, 1), bit))
			count := r.countUpTo(lower)
			isEnough := r.Op(ir.Le, wanted, count)
			return []*ir.Value{r.Select(isEnough, lower, bound), r.Select(isEnough, count, within)}
		}
		return r.IfElse(r.Op(ir.Lt, r.Add(wanted, wanted), within), halve, func() []*ir.Value { return carried })
	})[0]

	// Each key is written to the next free place, which it keeps only if it is within the bound.
	left := r.Repeat(r.count, r.zeros(ir.I32, 1), func(i sym.Expr, free []*ir.Value) []*ir.Value {
		key := r.keys.load(r.first.Add(i))
		to := r.first.Add(r.Wrap(free[0], r.room))
		r.keys.store(to, key)
		r.positions.store(to, r.int32(i))
		return []*ir.Value{r.Add(free[0], r.Convert(r.Op(ir.Le, key, bound), tensor.Int32))}
	})
	return r.Wrap(left[0], r.count.AddInt(1))
}

// countUpTo counts the line's keys that are at most bound.
// The bound must be below the highest key, since that pads the last vector.
func (r radixSorter) countUpTo(bound *ir.Value) *ir.Value {
	zeros := r.zeros(ir.I32.WithLanes(r.lanes), 1)
	counts := r.Repeat(r.room.DivInt(r.lanes), zeros, func(vector sym.Expr, counts []*ir.Value) []*ir.Value {
		keys := r.keys.load(r.first.Add(vector.MulInt(r.lanes)).Add(r.Lane(r.lanes)))
		return []*ir.Value{r.Add(counts[0], r.Convert(r.Op(ir.Le, keys, bound), tensor.Int32))}
	})
	return r.ReduceLanes(ir.Add, counts[0])
}

func (r radixSorter) passes() int { return r.keys.elem.Bits() / digitBits }

// sortAndStore sorts the run, which is not empty, and does the nest's stores for the ranks from firstRank on.
func (r radixSorter) sortAndStore(line *emit.Scope, firstRank sym.Expr) {
	varying := r.varyingBits() // A digit that all the keys share needs no pass.
	side := r.Repeat(sym.Const(r.passes()), r.zeros(ir.I32, 1), func(pass sym.Expr, side []*ir.Value) []*ir.Value {
		shift := r.Convert(r.Index(pass.MulInt(digitBits)), r.keys.elem)
		differs := r.OpInt(ir.Ne, r.OpInt(ir.And, r.Op(ir.Shr, varying, shift), digitValues-1), 0)
		move := func() []*ir.Value { return []*ir.Value{r.pass(shift, side[0])} }
		return r.IfElse(differs, move, func() []*ir.Value { return side })
	})
	wanted := sym.Min(r.count, r.nest.Sort.Rank.Size.Sub(firstRank))
	r.Between(sym.Expr{}, wanted, r.room, func(i sym.Expr) {
		at := r.copyAt(side[0]).Add(i)
		line.StoreSorted(r.nest, r.Index(firstRank.Add(i)), r.keys.load(at), r.positions.load(at))
	})
}

// each runs body for each place in the run.
func (r radixSorter) each(body func(i sym.Expr)) { r.Between(sym.Expr{}, r.count, r.room, body) }

// copyAt returns the offset of the run in copy 0 or 1.
func (r radixSorter) copyAt(side *ir.Value) sym.Expr {
	return r.first.Add(r.Wrap(side, sym.Const(2)).Mul(r.room))
}

// varyingBits returns the bits in which some key of the first copy differs from its first key.
func (r radixSorter) varyingBits() *ir.Value {
	first := r.keys.load(r.first)
	return r.Carry(sym.Expr{}, r.count, r.room, r.zeros(first.Type, 1), func(i sym.Expr, bits []*ir.Value) []*ir.Value {
		return []*ir.Value{r.Op(ir.Or, bits[0], r.Op(ir.Xor, first, r.keys.load(r.first.Add(i))))}
	})[0]
}

func (r radixSorter) clearCounters() {
	r.Loop(sym.Const(digitValues/r.lanes), func(vector sym.Expr) {
		r.counters.store(vector.MulInt(r.lanes).Add(r.Lane(r.lanes)), r.Int(ir.I32, 0))
	})
}

func (r radixSorter) increment(counter sym.Expr) (before *ir.Value) {
	before = r.counters.load(counter)
	r.counters.store(counter, r.OpInt(ir.Add, before, 1))
	return before
}

// pass sorts one copy into the other by the digit that starts at a bit, and returns which that other is.
func (r radixSorter) pass(shift, side *ir.Value) *ir.Value {
	keyType := r.keys.elem
	// Flipping the sign bit of a signed key puts the negative ones first.
	sign := r.Bits(ir.Scalar(keyType), loop.Lowest(keyType).Bits)
	digit := func(key *ir.Value) sym.Expr {
		shifted := r.Op(ir.Shr, r.Op(ir.Xor, key, sign), shift)
		return r.Wrap(r.OpInt(ir.And, shifted, digitValues-1), sym.Const(digitValues))
	}

	from := r.copyAt(side)
	r.clearCounters()
	r.each(func(i sym.Expr) { r.increment(digit(r.keys.load(from.Add(i)))) })

	// Each count becomes the place of the first key with that digit.
	r.Repeat(sym.Const(digitValues), r.zeros(ir.I32, 1), func(digit sym.Expr, total []*ir.Value) []*ir.Value {
		count := r.counters.load(digit)
		r.counters.store(digit, total[0])
		return []*ir.Value{r.Add(total[0], count)}
	})
	other := r.OpInt(ir.Xor, side, 1)
	r.each(func(i sym.Expr) {
		key := r.keys.load(from.Add(i))
		to := r.copyAt(other).Add(r.Wrap(r.increment(digit(key)), r.room))
		r.keys.store(to, key)
		r.positions.store(to, r.positions.load(from.Add(i)))
	})
	return other
}
