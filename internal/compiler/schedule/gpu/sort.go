package gpu

import (
	"math/bits"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// The sort is a merge sort. A thread sorts a few entries in its registers, a group merges
// those into a tile in shared memory, and each further kernel merges pairs of runs of tiles.
// Every merge is cut into equal parts by a binary search along a diagonal, known as merge path.

const (
	// maxSortItems is how many entries a thread holds. An odd number spreads the threads over the banks.
	maxSortItems = 9
	// maxSortThreads makes a tile of 32-bit keys take 36 KiB of shared memory.
	maxSortThreads = 512
	// maxSortSharedBytes leaves room for two groups on any multiprocessor.
	maxSortSharedBytes = 40 << 10
)

// sorter is the plan for one sort.
type sorter struct {
	job
	nest         *loop.Nest
	items, width int      // entries for each thread, and threads for each tile
	tile         int      // entries in a tile
	tiles        sym.Expr // in a line
	// keys and positions hold two copies of every line, padded to whole tiles. Each merge goes from one to the other.
	keys, positions *loop.Tensor
}

// sortEntry is a key and where it came from.
type sortEntry struct{ key, position *ir.Value }

func (j job) sort(n *loop.Nest) []*emit.Launch {
	length := j.guards.Class(n.Serial[0].Size)
	s := &sorter{job: j, nest: n, tiles: sym.Const(1)}
	s.width = min(ceilPower(ceilDiv(length, maxSortItems)), s.maxThreads())
	s.items = min(ceilDiv(length, s.width)|1, maxSortItems)
	s.tile = s.items * s.width
	if length <= s.tile {
		return []*emit.Launch{s.sortTiles()}
	}
	s.tiles = n.Serial[0].Size.CeilDivInt(s.tile)
	room := sym.Count(n.Axes).Mul(s.tiles).MulInt(2 * s.tile)
	s.keys = loop.NewBuffer("sort keys", n.Sort.Key.Type, room)
	s.positions = loop.NewBuffer("sort positions", tensor.Int32, room)
	launches := []*emit.Launch{s.sortTiles()}
	tiles := ceilDiv(length, s.tile)
	for runTiles, from := 1, 0; runTiles < tiles; runTiles, from = 2*runTiles, 1-from {
		launches = append(launches, s.mergeRuns(runTiles, from, 2*runTiles >= tiles))
	}
	return launches
}

func (s *sorter) maxThreads() int {
	const splitBytes = 8 // that mergeRuns needs beside its tile
	entryBytes := s.nest.Sort.Key.Type.Bytes(1) + tensor.Int32.Bytes(1)
	room := min(s.caps.MaxSharedBytes, maxSortSharedBytes) - splitBytes
	return s.groupThreads(min(maxSortThreads, room/(entryBytes*maxSortItems)))
}

// entryArrays are entries in shared or global memory, from an offset on.
type entryArrays struct {
	keys, positions sharedArray
	first           sym.Expr
	count           sym.Expr
}

func (a entryArrays) at(i *ir.Value) sym.Expr { return a.first.Add(a.keys.k.Wrap(i, a.count)) }

func (a entryArrays) key(i *ir.Value) *ir.Value { return a.keys.load(a.at(i), 1) }

func (a entryArrays) load(i *ir.Value) sortEntry {
	return sortEntry{a.key(i), a.positions.load(a.at(i), 1)}
}

func (a entryArrays) store(i *ir.Value, e sortEntry) {
	a.keys.store(a.at(i), e.key)
	a.positions.store(a.at(i), e.position)
}

// tileKernel is a kernel whose threads work on tiles, width of them on each.
type tileKernel struct {
	*kernelBuilder
	plan   *sorter
	member *ir.Value   // the thread's place among those of its tile
	shared entryArrays // the thread's tile
}

func (s *sorter) newTileKernel(threads int) *tileKernel {
	k := &tileKernel{kernelBuilder: s.newKernel(s.nest, threads), plan: s}
	k.member = k.int32(k.thread.ModInt(s.width))
	k.shared = entryArrays{
		keys:      k.newSharedArray(s.nest.Sort.Key.Type, threads*s.items),
		positions: k.newSharedArray(tensor.Int32, threads*s.items),
		first:     k.thread.DivInt(s.width).MulInt(s.tile),
		count:     sym.Const(s.tile),
	}
	if s.keys != nil {
		k.Writes(s.keys)
		k.Writes(s.positions)
	}
	return k
}

// copyOf returns copy 0 or 1 of a line.
func (k *tileKernel) copyOf(line sym.Expr, side int) entryArrays {
	s := k.plan
	padded := s.tiles.MulInt(s.tile)
	return entryArrays{
		keys:      sharedArray{k.kernelBuilder, k.Memory(s.keys), s.keys.Type},
		positions: sharedArray{k.kernelBuilder, k.Memory(s.positions), tensor.Int32},
		first:     line.MulInt(2).AddInt(side).Mul(padded),
		count:     padded,
	}
}

// sortTiles sorts each tile. If that is all of a line, it does the nest's stores.
func (s *sorter) sortTiles() *emit.Launch {
	n := s.nest
	threads := max(s.width, min(usualGroupThreads, s.maxThreads()))
	tilesInGroup := threads / s.width
	k := s.newTileKernel(threads)
	return k.eachGroup(sym.Count(n.Axes).Mul(s.tiles).CeilDivInt(tilesInGroup), func(group sym.Expr) {
		number := group.MulInt(tilesInGroup).Add(k.thread.DivInt(s.width))
		line := number.Div(s.tiles)
		first := number.Mod(s.tiles).MulInt(s.tile)
		scope := k.bind(k.Scope(), n.Axes, line, 1)
		entries := k.readKeys(scope, first.Add(k.thread.ModInt(s.width).MulInt(s.items)))
		k.sortInRegisters(entries)
		k.share(entries)
		// Each round merges pairs of runs, which span this many threads.
		for span := 1; span < s.width; span *= 2 {
			pair := k.OpInt(ir.Mul, k.OpInt(ir.And, k.member, -2*span), s.items)
			diagonal := k.OpInt(ir.Mul, k.OpInt(ir.And, k.member, 2*span-1), s.items)
			middle := k.OpInt(ir.Add, pair, span*s.items)
			k.mergeShared(pair, middle, k.OpInt(ir.Add, middle, span*s.items), diagonal)
		}
		if s.keys == nil {
			k.storeResults(scope, first)
		} else {
			k.storeTile(k.copyOf(line, 0), first)
		}
	})
}

// readKeys returns the thread's entries. Those past the end have the highest key, so a stable sort leaves them last.
func (k *tileKernel) readKeys(line *emit.Scope, first sym.Expr) []sortEntry {
	n := k.plan.nest
	entries := make([]sortEntry, k.plan.items)
	for i := range entries {
		s := k.bind(line, n.Serial, first.AddInt(i), 1)
		entries[i] = sortEntry{s.Value(n.Sort.Key), k.int32(first.AddInt(i))}
		if inside := s.Mask(1); inside != nil {
			entries[i].key = k.Select(inside, entries[i].key, k.Identity(ir.Min, n.Sort.Key.Type, 1))
		}
	}
	return entries
}

// sortInRegisters is an odd-even transposition sort, which is stable.
func (k *tileKernel) sortInRegisters(entries []sortEntry) {
	for round := range entries {
		for i := round % 2; i+1 < len(entries); i += 2 {
			a, b := entries[i], entries[i+1]
			swap := k.Op(ir.Lt, b.key, a.key)
			entries[i] = sortEntry{k.Select(swap, b.key, a.key), k.Select(swap, b.position, a.position)}
			entries[i+1] = sortEntry{k.Select(swap, a.key, b.key), k.Select(swap, a.position, b.position)}
		}
	}
}

// share puts the thread's entries in its own part of the tile, for all to see.
func (k *tileKernel) share(entries []sortEntry) {
	first := k.OpInt(ir.Mul, k.member, k.plan.items)
	for i, e := range entries {
		k.shared.store(k.OpInt(ir.Add, first, i), e)
	}
	k.Barrier()
}

// twoRuns are the runs of a merge, as offsets and counts of entries.
type twoRuns struct {
	in                                     entryArrays
	first, firstCount, second, secondCount *ir.Value
}

// mergePath returns how many of the first diagonal entries of a merge come from its first run. It is a
// binary search, or if several neighbours in a subgroup share it, one that cuts the range in as many parts.
func (k *tileKernel) mergePath(runs twoRuns, diagonal *ir.Value, searchers int) *ir.Value {
	parts := max(searchers, 2)
	ownPart := k.int32(k.thread.ModInt(searchers).AddInt(1))
	narrow := func(bounds []*ir.Value) (again *ir.Value, next []*ir.Value) {
		low, high := bounds[0], bounds[1]
		step := k.OpInt(ir.Add, k.OpInt(ir.Shr, k.Sub(high, low), bits.TrailingZeros(uint(parts))), 1)
		probe := k.OpInt(ir.Sub, k.Add(low, k.Mul(ownPart, step)), 1)
		var inside *ir.Value
		if searchers > 1 {
			inside = k.Op(ir.Lt, probe, high)
			probe = k.Select(inside, probe, low)
		}
		rival := k.OpInt(ir.Sub, k.Add(runs.second, k.Sub(diagonal, probe)), 1)
		needsMore := k.Both(inside, k.Op(ir.Le, runs.in.key(k.Add(runs.first, probe)), runs.in.key(rival)))
		passed := k.butterfly(ir.Add, k.Convert(needsMore, tensor.Int32), searchers)
		low = k.Add(low, k.Mul(passed, step))
		high = k.Op(ir.Min, high, k.OpInt(ir.Sub, k.Add(low, step), 1))
		return k.Op(ir.Lt, low, high), []*ir.Value{low, high}
	}
	bounds := []*ir.Value{k.OpInt(ir.Max, k.Sub(diagonal, runs.secondCount), 0), k.Op(ir.Min, diagonal, runs.firstCount)}
	search := func() []*ir.Value { return k.While(bounds, narrow) }
	return k.IfElse(k.Op(ir.Lt, bounds[0], bounds[1]), search, func() []*ir.Value { return slices.Clone(bounds) })[0]
}

// mergeShared merges the runs [first, middle) and [middle, end) of the tile in place. The thread takes
// the entries from diagonal on.
func (k *tileKernel) mergeShared(first, middle, end, diagonal *ir.Value) {
	runs := twoRuns{
		in:          k.shared,
		first:       first,
		firstCount:  k.Sub(middle, first),
		second:      middle,
		secondCount: k.Sub(end, middle),
	}
	taken := k.mergePath(runs, diagonal, 1)
	left := k.Add(first, taken)
	right := k.Add(middle, k.Sub(diagonal, taken))
	keyAt := func(i *ir.Value) *ir.Value { return k.shared.key(k.OpInt(ir.Min, i, k.plan.tile-1)) }
	leftKey, rightKey := keyAt(left), keyAt(right)
	entries := make([]sortEntry, k.plan.items)
	for i := range entries {
		leftWins := k.Both(k.Op(ir.Lt, left, middle), k.Op(ir.Le, leftKey, rightKey))
		takesLeft := k.Op(ir.Or, k.Op(ir.Le, end, right), leftWins)
		source := k.Select(takesLeft, left, right)
		entries[i] = sortEntry{k.Select(takesLeft, leftKey, rightKey), k.shared.positions.load(k.shared.at(source), 1)}
		next := k.OpInt(ir.Add, source, 1)
		nextKey := keyAt(next)
		left, leftKey = k.Select(takesLeft, next, left), k.Select(takesLeft, nextKey, leftKey)
		right, rightKey = k.Select(takesLeft, right, next), k.Select(takesLeft, rightKey, nextKey)
	}
	k.Barrier()
	k.share(entries)
}

// eachInterleaved visits the thread's places in the tile, such that neighbouring threads have neighbouring ones.
func (k *tileKernel) eachInterleaved(visit func(place *ir.Value)) {
	for i := range k.plan.items {
		visit(k.OpInt(ir.Add, k.member, i*k.plan.width))
	}
}

func (k *tileKernel) storeTile(to entryArrays, first sym.Expr) {
	k.eachInterleaved(func(place *ir.Value) { to.store(k.Add(k.int32(first), place), k.shared.load(place)) })
}

func (k *tileKernel) storeResults(line *emit.Scope, first sym.Expr) {
	k.eachInterleaved(func(place *ir.Value) {
		e := k.shared.load(place)
		line.StoreSorted(k.plan.nest, k.Add(k.int32(first), place), e.key, e.position)
	})
}

// mergeRuns merges pairs of runs of runTiles tiles, with a group for each tile of the result.
// Tiles that lie past the ranks wanted are neither made nor read.
func (s *sorter) mergeRuns(runTiles, from int, isLast bool) *emit.Launch {
	n := s.nest
	k := s.newTileKernel(s.width)
	splits := k.newSharedArray(tensor.Int32, 2)
	searchers := s.caps.SubgroupSize
	if s.width < 2*searchers {
		searchers = 1
	}
	wantedTiles := n.Sort.Rank.Size.CeilDivInt(s.tile)
	// entriesFrom counts the entries that matter of the run that starts at a tile.
	entriesFrom := func(tile sym.Expr) sym.Expr {
		longest := sym.Min(wantedTiles, sym.Const(runTiles))
		return sym.Min(sym.Max(s.tiles.Sub(tile), sym.Expr{}), longest).MulInt(s.tile)
	}
	return k.eachGroup(sym.Count(n.Axes).Mul(s.tiles), func(group sym.Expr) {
		line := group.Div(s.tiles)
		tile := k.Wrap(k.Index(group.Mod(s.tiles)), s.tiles)
		inPair := tile.ModInt(2 * runTiles)
		pair := tile.Sub(inPair)
		k.If(k.below(inPair, wantedTiles), func() {
			runs := twoRuns{
				in:          k.copyOf(line, from),
				first:       k.int32(pair.MulInt(s.tile)),
				firstCount:  k.int32(entriesFrom(pair)),
				second:      k.int32(pair.AddInt(runTiles).MulInt(s.tile)),
				secondCount: k.int32(entriesFrom(pair.AddInt(runTiles))),
			}
			diagonal := k.int32(inPair.MulInt(s.tile))
			// Two subgroups find where the tile starts and ends in the first run.
			k.If(k.below(k.thread, sym.Const(2*searchers)), func() {
				side := k.thread.DivInt(searchers).ModInt(2)
				taken := k.mergePath(runs, k.Add(diagonal, k.int32(side.MulInt(s.tile))), searchers)
				k.If(k.isZero(k.thread.ModInt(searchers)), func() { splits.store(side, taken) })
			})
			k.Barrier()
			skipped := splits.load(sym.Expr{}, 1)
			middle := k.Sub(splits.load(sym.Const(1), 1), skipped)
			k.loadRuns(runs.in, k.Add(runs.first, skipped), k.Add(runs.second, k.Sub(diagonal, skipped)), middle)
			k.mergeShared(k.Int(ir.I32, 0), middle, k.Int(ir.I32, int64(s.tile)), k.OpInt(ir.Mul, k.member, s.items))
			if isLast {
				k.storeResults(k.Scope().WithFlat(n.Axes, line), tile.MulInt(s.tile))
			} else {
				k.storeTile(k.copyOf(line, 1-from), tile.MulInt(s.tile))
			}
		})
	})
}

// loadRuns fills the tile with middle entries from first, and the rest from second.
func (k *tileKernel) loadRuns(in entryArrays, first, second, middle *ir.Value) {
	var entries []sortEntry
	k.eachInterleaved(func(place *ir.Value) {
		start := k.Select(k.Op(ir.Lt, place, middle), first, k.Sub(second, middle))
		entries = append(entries, in.load(k.Add(start, place)))
	})
	k.eachInterleaved(func(place *ir.Value) {
		k.shared.store(place, entries[0])
		entries = entries[1:]
	})
	k.Barrier()
}
