package cpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

const (
	// longestCountedVectors is the longest line, in registers, that is sorted by counting. An element then
	// takes about as many cycles as in the four passes of a radix sort.
	longestCountedVectors = 24
	// longestLocalSort is the longest line whose working copies lie in the thread's own scratch.
	longestLocalSort = 4096

	digitBits   = 8 // Their counters, and a cache line for each digit, fit the first-level cache.
	digitValues = 1 << digitBits
	// radixCycles is about what one pass takes for an element.
	radixCycles = 8
)

// sort gives each line to one thread.
func (b *builder) sort() *emit.Launch {
	if b.Guards.AtMost(b.nest.Serial[0].Size, longestCountedVectors*b.lanes) {
		return b.countingSort()
	}
	return b.radixSort()
}

// eachKey runs body for each vector of a line's keys. Lanes past the end hold the highest key.
func (b *builder) eachKey(line *emit.Scope, body func(positions sym.Expr, keys *ir.Value)) {
	n := b.nest
	position := n.Serial[0]
	highest := b.Identity(ir.Min, n.Sort.Key.Type, b.lanes)
	b.newVectorLoop(position.Size, b.lanes).each(line, func(s *emit.Scope, positions sym.Expr) {
		keys := b.Splat(s.With(position, positions).Value(n.Sort.Key), b.lanes)
		if mask := s.Mask(b.lanes); mask != nil {
			keys = b.Select(mask, keys, highest)
		}
		body(positions, keys)
	})
}

// countingSort finds the ranks of a vector of keys by comparing it with every key of the line. It has no branches.
func (b *builder) countingSort() *emit.Launch {
	n := b.nest
	length := n.Serial[0].Size
	room := sym.Const((longestCountedVectors + 1) * b.lanes)
	keys := b.newScratch(n.Sort.Key.Type, (longestCountedVectors+1)*b.lanes)
	vectors := length.CeilDivInt(b.lanes)
	return b.parallelFor(sym.Sizes(n.Axes), vectors.Mul(length).MulInt(2), func(item []sym.Expr) {
		line := b.Scope().WithAll(n.Axes, item)
		b.eachKey(line, keys.store)
		b.Loop(vectors, func(vector sym.Expr) {
			first := vector.MulInt(b.lanes)
			end := sym.Min(first.AddInt(b.lanes), length)
			own := keys.load(first.Add(b.Lane(b.lanes)))
			positions := b.int32(first.Add(b.Lane(b.lanes)))
			ranks := b.zeros(ir.I32.WithLanes(b.lanes), 1)
			count := func(from, to sym.Expr, precedes func(rival *ir.Value, at sym.Expr) *ir.Value) {
				ranks = b.Carry(from, to, room, ranks, func(at sym.Expr, ranks []*ir.Value) []*ir.Value {
					return []*ir.Value{b.Add(ranks[0], b.Convert(precedes(keys.load(at), at), tensor.Int32))}
				})
			}
			// An earlier key wins a tie.
			count(sym.Expr{}, first, func(rival *ir.Value, _ sym.Expr) *ir.Value { return b.Op(ir.Le, rival, own) })
			count(first, end, func(rival *ir.Value, at sym.Expr) *ir.Value {
				winsTie := b.Both(b.Op(ir.Eq, rival, own), b.Op(ir.Lt, b.int32(at), positions))
				return b.Op(ir.Or, b.Op(ir.Lt, rival, own), winsTie)
			})
			count(end, length, func(rival *ir.Value, _ sym.Expr) *ir.Value { return b.Op(ir.Lt, rival, own) })
			// A lane past the end comes after every key, so its rank is not wanted.
			line.StoreSorted(n, ranks[0], own, positions)
		})
	})
}

func (b *builder) int32(index sym.Expr) *ir.Value { return b.Convert(b.Index(index), tensor.Int32) }

// radixSorter holds two copies of a line's keys and positions. Each pass moves them from one to the other.
type radixSorter struct {
	*builder
	keys, positions array
	counters        array
	length          sym.Expr
	room            sym.Expr // in one copy
	first           sym.Expr // the offset of the line's first copy
}

// radixSort is a least-significant-digit radix sort, which is stable.
func (b *builder) radixSort() *emit.Launch {
	n := b.nest
	keyType := n.Sort.Key.Type
	r := radixSorter{builder: b, length: n.Serial[0].Size, counters: b.newScratch(tensor.Int32, digitValues)}
	r.room = r.length.CeilDivInt(b.lanes).MulInt(b.lanes)
	isLocal := b.Guards.AtMost(r.length, longestLocalSort)
	newCopies := func(name string, t tensor.DType) array {
		if isLocal {
			return b.newScratch(t, 2*longestLocalSort)
		}
		buffer := loop.NewBuffer(name, t, sym.Count(n.Axes).Mul(r.room).MulInt(2))
		b.Writes(buffer)
		return b.arrayOf(buffer, t)
	}
	r.keys = newCopies("sort keys", keyType)
	r.positions = newCopies("sort positions", tensor.Int32)
	passes := keyType.Bits() / digitBits

	return b.parallelFor(sym.Sizes(n.Axes), r.length.MulInt(passes*radixCycles), func(item []sym.Expr) {
		line := b.Scope().WithAll(n.Axes, item)
		if !isLocal {
			r.first = sym.Flatten(item, sym.Sizes(n.Axes)).Mul(r.room).MulInt(2)
		}
		b.eachKey(line, func(positions sym.Expr, keys *ir.Value) {
			r.keys.store(r.first.Add(positions), keys)
			r.positions.store(r.first.Add(positions), b.int32(positions))
		})
		varying := r.varyingBits() // A digit that all the keys share needs no pass.
		side := b.Repeat(sym.Const(passes), b.zeros(ir.I32, 1), func(pass sym.Expr, side []*ir.Value) []*ir.Value {
			shift := b.Convert(b.Index(pass.MulInt(digitBits)), keyType)
			differs := b.OpInt(ir.Ne, b.OpInt(ir.And, b.Op(ir.Shr, varying, shift), digitValues-1), 0)
			move := func() []*ir.Value { return []*ir.Value{r.pass(shift, side[0])} }
			return b.IfElse(differs, move, func() []*ir.Value { return side })
		})
		b.Loop(n.Sort.Rank.Size, func(rank sym.Expr) {
			at := r.copyAt(side[0]).Add(rank)
			line.StoreSorted(n, b.Index(rank), r.keys.load(at), r.positions.load(at))
		})
	})
}

// copyAt returns the offset of copy 0 or 1.
func (r radixSorter) copyAt(side *ir.Value) sym.Expr {
	return r.first.Add(r.Wrap(side, sym.Const(2)).Mul(r.room))
}

// varyingBits returns the bits in which some key of the first copy differs from its first key.
func (r radixSorter) varyingBits() *ir.Value {
	first := r.keys.load(r.first)
	return r.Repeat(r.length, r.zeros(first.Type, 1), func(i sym.Expr, bits []*ir.Value) []*ir.Value {
		return []*ir.Value{r.Op(ir.Or, bits[0], r.Op(ir.Xor, first, r.keys.load(r.first.Add(i))))}
	})[0]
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
	increment := func(digit sym.Expr) (before *ir.Value) {
		before = r.counters.load(digit)
		r.counters.store(digit, r.OpInt(ir.Add, before, 1))
		return before
	}

	from := r.copyAt(side)
	r.Loop(sym.Const(digitValues/r.lanes), func(vector sym.Expr) {
		r.counters.store(vector.MulInt(r.lanes).Add(r.Lane(r.lanes)), r.Int(ir.I32, 0))
	})
	r.Loop(r.length, func(i sym.Expr) { increment(digit(r.keys.load(from.Add(i)))) })

	// Each count becomes the place of the first key with that digit.
	r.Repeat(sym.Const(digitValues), r.zeros(ir.I32, 1), func(digit sym.Expr, total []*ir.Value) []*ir.Value {
		count := r.counters.load(digit)
		r.counters.store(digit, total[0])
		return []*ir.Value{r.Add(total[0], count)}
	})
	other := r.OpInt(ir.Xor, side, 1)
	r.Loop(r.length, func(i sym.Expr) {
		key := r.keys.load(from.Add(i))
		to := r.copyAt(other).Add(r.Wrap(increment(digit(key)), r.length))
		r.keys.store(to, key)
		r.positions.store(to, r.positions.load(from.Add(i)))
	})
	return other
}
