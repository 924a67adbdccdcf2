package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// microTile is the side of the squares of results that a thread of a scalar
// tile holds. A side is one 16-byte load from shared memory.
const microTile = 4

// scalarShape is the threads of a scalar tile, and the micro-tiles of each thread, down and across.
type scalarShape struct {
	threadsDown, threadsAcross, down, across int

	rate     float64 // as a tile has it, from large float32 products and convolutions on an H200
	resident int
}

var scalarShapes = []scalarShape{
	{16, 16, 2, 2, 90, 2},
	{16, 8, 2, 2, 88, 4},
	{8, 16, 2, 1, 70, 8},
	{8, 8, 1, 1, 52, 8},
	{4, 16, 1, 1, 52, 8},
	{16, 4, 1, 1, 52, 8},
	// These suit a side that is narrow, or a multiple of 24 or 80, as a convolution's channels often are.
	{8, 16, 3, 2, 82, 2},
	{4, 32, 5, 1, 80, 2},
	{4, 32, 3, 1, 80, 3},
	{4, 32, 2, 1, 70, 4},
	{2, 64, 3, 1, 62, 3},
	{2, 64, 1, 1, 32, 5},
	{16, 8, 2, 3, 82, 2},
	{16, 8, 2, 1, 70, 4},
	{64, 2, 1, 3, 60, 3},
	{64, 2, 1, 1, 32, 5},
}

// scalarTiles is the register-blocked, double-buffered GEMM on plain multiply-adds. It serves every type and device.
func (p *gemm) scalarTiles() []tile {
	const usualDepth = 16
	// For the cost model: a step waits for its loads, from the second-level cache or from memory.
	const cacheLatency, memoryLatency = 900, 2000
	latency := float64(cacheLatency)
	// Operands that nearly fill the cache do not stay there: with 60 MiB, an H200's steps had memory's latency.
	const usableCache = 0.75
	if p.exceedsCache(usableCache) && len(p.a.depth) == 1 {
		latency = memoryLatency
	}
	elem := loop.Widened(p.elem)
	var tiles []tile
	for _, s := range scalarShapes {
		threads := s.threadsDown * s.threadsAcross
		microTiles := s.down * s.across
		t := tile{
			rows:     s.threadsDown * s.down * microTile,
			columns:  s.threadsAcross * s.across * microTile,
			depth:    usualDepth,
			rate:     s.rate * p.rates().MultiplyAdds / h200.MultiplyAdds,
			latency:  latency,
			resident: s.resident,
			build:    s.build,
		}
		if elem.Bits() == 64 {
			t.resident = ceilDiv(t.resident, 2) // Each value takes two registers.
		}
		t.scattersStores = p.storeLanes(microTile) == 1 && !s.hasWarpsOf4By8(p.caps)
		sharedBytes := func() int { return elem.Bytes(2 * t.depth * (t.rows + t.columns + 2*microTile)) }
		// A long side makes a thread hold many loads, for which a shorter step leaves the registers.
		if p.guards.AtMost(sym.Count(p.a.depth), t.depth/2) || t.rows+t.columns > 2*threads {
			t.depth /= 2
		}
		for t.depth > microTile && sharedBytes() > p.caps.MaxSharedBytes {
			t.depth /= 2
		}
		fitsRegisters := elem.Bits() == 32 || microTiles <= 2
		if hasFewRegisters(p.caps) {
			fitsRegisters = microTiles*elem.Bits() <= 2*32
		}
		if threads <= p.caps.MaxGroupThreads && sharedBytes() <= p.caps.MaxSharedBytes && fitsRegisters {
			tiles = append(tiles, t)
		}
	}
	return tiles
}

// doubleBuffer is two blocks of an operand in shared memory, each by depth and then outer.
type doubleBuffer struct {
	operand operand
	sharedArray
	blockShape
}

func (k *kernelBuilder) newDoubleBuffer(o operand, elem tensor.DType, size blockShape) doubleBuffer {
	d := doubleBuffer{operand: o, blockShape: size}
	d.sharedArray = k.newSharedArray(elem, 2*size.depth*d.pitch())
	return d
}

// pitch is padded so that scattered stores fall in different banks.
func (d doubleBuffer) pitch() int { return d.outer + microTile }

func (d doubleBuffer) offset(buffer, outer, depth sym.Expr) sym.Expr {
	return buffer.MulInt(d.depth).Add(depth).MulInt(d.pitch()).Add(outer)
}

// reader returns the function that loads a micro-tile's side at one depth of a buffer.
func (d doubleBuffer) reader(buffer sym.Expr, depth int) func(outer sym.Expr) *ir.Value {
	return func(outer sym.Expr) *ir.Value { return d.load(d.offset(buffer, outer, sym.Const(depth)), microTile) }
}

// fetch loads the block at (outer, depth) into registers, and returns the function that puts it in a buffer.
func (d doubleBuffer) fetch(scope *emit.Scope, outer, depth sym.Expr, threads int) (put func(buffer sym.Expr)) {
	type vector struct {
		down, in      sym.Expr
		value, inside *ir.Value
	}
	_, width := orient(d.operand, d.outer, d.depth)
	lanes := floorPower(min(microTile, d.outer*d.depth/threads))
	if d.operand.isUnaligned(d.k.Guards, lanes) {
		lanes = 1 // Scalar loads are coalesced only if neighbouring threads take neighbouring elements.
	}
	var vectors []vector
	for first := 0; first < d.outer*d.depth; first += threads * lanes {
		position := d.k.thread.MulInt(lanes).AddInt(first)
		down, in := orient(d.operand, position.DivInt(width), position.ModInt(width))
		inside := d.k.below(position, sym.Const(d.outer*d.depth))
		value := d.operand.load(d.k, scope.Masked(inside), outer.Add(down), depth.Add(in), lanes)
		vectors = append(vectors, vector{down, in, value, inside})
	}
	return func(buffer sym.Expr) {
		for _, v := range vectors {
			offset := d.offset(buffer, v.down, v.in)
			d.k.If(v.inside, func() {
				if d.operand.transposed {
					d.store(offset, v.value)
				} else {
					d.scatter(offset, d.pitch(), v.value)
				}
			})
		}
	}
}

// position returns where a thread's first micro-tile starts. Each warp covers
// 4 by 8 micro-tiles where it can, so that it reads few different vectors.
func (s scalarShape) position(thread sym.Expr) (row, column sym.Expr) {
	width := min(s.threadsAcross, 8)
	index := sym.Unflatten(thread, sym.Consts(s.threadsAcross/width, s.threadsDown, width))
	row = index[1].MulInt(microTile)
	column = index[0].MulInt(width).Add(index[2]).MulInt(microTile)
	return row, column
}

func (s scalarShape) build(p *gemm, t tile) *emit.Launch {
	threads := s.threadsDown * s.threadsAcross
	elem := loop.Widened(p.elem)
	k := p.newKernel(p.nest, threads)
	k.Builder.Kernel.Attr = ir.Launch{Resident: t.resident}
	a := k.newDoubleBuffer(p.a, elem, blockShape{t.rows, t.depth})
	b := k.newDoubleBuffer(p.b, elem, blockShape{t.columns, t.depth})
	steps := p.steps(t)
	// The thread has a vector of sums for each of its rows i and its micro-tiles across, j.
	row, column := s.position(k.thread)
	rowOf := func(i int) sym.Expr { return row.AddInt(i/microTile*s.threadsDown*microTile + i%microTile) }
	columnOf := func(j int) sym.Expr { return column.AddInt(j * s.threadsAcross * microTile) }
	addOuterProduct := func(buffer, depth sym.Expr, sums []*ir.Value) {
		var x, y []*ir.Value
		for i := range s.down {
			x = append(x, a.load(a.offset(buffer, rowOf(i*microTile), depth), microTile))
		}
		for j := range s.across {
			y = append(y, b.load(b.offset(buffer, columnOf(j), depth), microTile))
		}
		for n, sum := range sums {
			i, j := n/s.across, n%s.across
			sums[n] = k.MultiplyAdd(k.Extract(x[i/microTile], i%microTile), y[j], sum)
		}
	}

	return p.eachTile(k, t, func(at tileOrigin) {
		fetch := func(step sym.Expr) (put func(buffer sym.Expr)) {
			depth := at.depth.Add(step.MulInt(t.depth))
			putA := a.fetch(at.scope, at.row, depth, threads)
			putB := b.fetch(at.scope, at.column, depth, threads)
			return func(buffer sym.Expr) {
				putA(buffer)
				putB(buffer)
				k.Barrier()
			}
		}
		putFirst := fetch(sym.Expr{})
		putFirst(sym.Expr{})
		zero := k.Bits(ir.Scalar(elem).WithLanes(microTile), 0)
		sums := slices.Repeat([]*ir.Value{zero}, s.down*microTile*s.across)
		sums = k.Repeat(steps, sums, func(step sym.Expr, sums []*ir.Value) []*ir.Value {
			putNext := fetch(k.nextStep(step, steps, steps))
			for depth := range t.depth {
				addOuterProduct(step.ModInt(2), sym.Const(depth), sums)
			}
			putNext(step.AddInt(1).ModInt(2))
			return sums
		})
		finish := p.epilogue(k, at, sym.Expr{}, sym.Expr{})
		byRows := p.storeLanes(microTile) == 1 && s.hasWarpsOf4By8(p.caps)
		for n, sum := range sums {
			row, column := rowOf(n/s.across), columnOf(n%s.across)
			if byRows {
				k.Commit(k.storeMicroRows(row, column, sum, finish))
			} else {
				k.Commit(finish(row, column, sum))
			}
		}
	})
}

// hasWarpsOf4By8 reports whether position gives each 32 threads, within a subgroup, 4 by 8 micro-tiles.
func (s scalarShape) hasWarpsOf4By8(caps ir.Capabilities) bool {
	return caps.SubgroupSize >= warpThreads && s.threadsDown >= 4 && s.threadsAcross >= 8
}

// storeMicroRows serves outputs too unaligned for vectors. The four threads of a warp that lie one under
// another transpose their vectors, so that each scalar store of the warp covers 32 neighbours in one row.
func (k *kernelBuilder) storeMicroRows(row, column sym.Expr, sums *ir.Value, finish epilogue) []emit.Pending {
	values := k.fragmentOf(sums)
	k.exchange(values, 8, 1)
	k.exchange(values, 16, 2)
	down := k.thread.DivInt(8).ModInt(4)
	var pending []emit.Pending
	for i, value := range values {
		pending = append(pending, finish(row.Add(sym.Const(i).Sub(down).MulInt(microTile)), column.Add(down), value)...)
	}
	return pending
}
