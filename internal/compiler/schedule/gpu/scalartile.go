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
type scalarShape struct{ threadsDown, threadsAcross, down, across int }

var scalarShapes = []scalarShape{
	{16, 16, 2, 2}, {16, 8, 2, 2}, {8, 16, 2, 1}, {8, 8, 1, 1}, {4, 16, 1, 1}, {16, 4, 1, 1},
}

// scalarTiles is the register-blocked, double-buffered GEMM on plain multiply-adds. It serves every type and device.
func (p *gemm) scalarTiles() []tile {
	const (
		usualDepth = 16
		// The rate falls short of its peak by the loads from shared memory, which
		// more micro-tiles share. These three belong to the cost model.
		peakRate, loadPenalty, latency = 100, 40, 900

		residentMicroTiles = 2048 // that a multiprocessor's registers hold
		maxResident        = 8
	)
	elem := loop.Widened(p.elem)
	var tiles []tile
	for _, s := range scalarShapes {
		threads := s.threadsDown * s.threadsAcross
		microTiles := s.down * s.across
		t := tile{
			rows:     s.threadsDown * s.down * microTile,
			columns:  s.threadsAcross * s.across * microTile,
			depth:    usualDepth,
			rate:     peakRate - loadPenalty/float64(microTiles),
			latency:  latency,
			resident: min(residentMicroTiles/threads/microTiles, maxResident),
			build:    s.build,
		}
		fitsShared := func() bool {
			return elem.Bytes(2*t.depth*(t.rows+t.columns+2*microTile)) <= p.caps.MaxSharedBytes
		}
		for t.depth > microTile && !fitsShared() {
			t.depth /= 2
		}
		fitsRegisters := elem.Bits() == 32 || microTiles <= 2
		if threads <= p.caps.MaxGroupThreads && fitsShared() && fitsRegisters {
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

// fetch loads the block at (outer, depth) into registers, and returns the function that puts it in a buffer.
func (d doubleBuffer) fetch(scope *emit.Scope, outer, depth sym.Expr, threads int) (put func(buffer sym.Expr)) {
	type vector struct {
		down, in sym.Expr
		value    *ir.Value
	}
	_, width := orient(d.operand, d.outer, d.depth)
	lanes := min(microTile, d.outer*d.depth/threads)
	var vectors []vector
	for first := 0; first < d.outer*d.depth; first += threads * lanes {
		position := d.k.thread.MulInt(lanes).AddInt(first)
		down, in := orient(d.operand, position.DivInt(width), position.ModInt(width))
		value := d.operand.load(d.k, scope, outer.Add(down), depth.Add(in), lanes)
		vectors = append(vectors, vector{down, in, value})
	}
	return func(buffer sym.Expr) {
		for _, v := range vectors {
			offset := d.offset(buffer, v.down, v.in)
			if d.operand.transposed {
				d.store(offset, v.value)
			} else {
				d.scatter(offset, d.pitch(), v.value)
			}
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
		for n, sum := range sums {
			k.Commit(finish(rowOf(n/s.across), columnOf(n%s.across), sum))
		}
	})
}
