package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// quad is the side of the squares of results that a thread of a scalar tile holds.
const quad = 4

// scalarShape is the threads of a scalar tile and the squares of each, down and across.
type scalarShape struct{ threadsDown, threadsAcross, down, across int }

// scalarTiles serves every type and device, with multiply-adds on registers.
func (p *problem) scalarTiles() []tile {
	elem := loop.Widened(p.elem)
	var tiles []tile
	for _, s := range []scalarShape{{16, 16, 2, 2}, {16, 8, 2, 2}, {8, 16, 2, 1}, {8, 8, 1, 1}, {4, 16, 1, 1}, {16, 4, 1, 1}} {
		threads, squares := s.threadsDown*s.threadsAcross, s.down*s.across
		t := tile{
			rows: s.threadsDown * s.down * quad, columns: s.threadsAcross * s.across * quad, depth: 16,
			rate: 100 - 40/float64(squares), latency: 900, resident: min(2048/threads/squares, 8), build: s.build,
		}
		bytes := func() int { return elem.Bytes(2 * t.depth * (t.rows + t.columns + 2*quad)) }
		for t.depth > quad && bytes() > p.caps.MaxSharedBytes {
			t.depth /= 2
		}
		if threads <= p.caps.MaxGroupThreads && bytes() <= p.caps.MaxSharedBytes && (elem.Bits() == 32 || squares <= 2) {
			tiles = append(tiles, t)
		}
	}
	return tiles
}

// slab is two buffers in shared memory, each one step of an operand, by depth and then outer.
type slab struct {
	operand
	array
	size, steep int // of a step, along outer and depth
}

func (s slab) offset(buffer, outer, depth sym.Expr) sym.Expr {
	return buffer.MulInt(s.steep).Add(depth).MulInt(s.pitch()).Add(outer)
}

// pitch is padded so that scattered stores fall in different banks.
func (s slab) pitch() int { return s.size + quad }

// shares returns the lanes of the vectors that a thread moves, and where each starts.
func (s slab) shares(threads int) (lanes int, starts [][2]sym.Expr) {
	_, along := orient(s.operand, s.size, s.steep)
	lanes = min(quad, s.size*s.steep/threads)
	for first := 0; first < s.size*s.steep; first += threads * lanes {
		position := s.k.thread.MulInt(lanes).AddInt(first)
		outer, depth := orient(s.operand, position.DivInt(along), position.ModInt(along))
		starts = append(starts, [2]sym.Expr{outer, depth})
	}
	return lanes, starts
}

// fetch loads a step into registers, and returns the function that puts it in a buffer.
func (s slab) fetch(scope *emit.Scope, outer, depth sym.Expr, threads int) (put func(buffer sym.Expr)) {
	lanes, starts := s.shares(threads)
	var values []*ir.Value
	for _, start := range starts {
		values = append(values, s.operand.load(s.k, scope, outer.Add(start[0]), depth.Add(start[1]), lanes))
	}
	return func(buffer sym.Expr) {
		for i, start := range starts {
			if offset := s.offset(buffer, start[0], start[1]); s.transposed {
				s.store(offset, values[i])
			} else {
				s.scatter(offset, s.pitch(), values[i])
			}
		}
	}
}

// position spreads each 32 threads over 4 by 8 squares where it can, so that they read few different vectors.
func (s scalarShape) position(thread sym.Expr) (row, column sym.Expr) {
	width := min(s.threadsAcross, 8)
	index := sym.Unflatten(thread, sym.Consts(s.threadsAcross/width, s.threadsDown, width))
	return index[1].MulInt(quad), index[0].MulInt(width).Add(index[2]).MulInt(quad)
}

func (s scalarShape) build(p *problem, t tile) *emit.Launch {
	threads, elem := s.threadsDown*s.threadsAcross, loop.Widened(p.elem)
	k := p.start(p.nest, threads)
	k.Builder.Kernel.Attr = ir.Launch{Resident: t.resident}
	newSlab := func(o operand, size int) slab { return slab{o, k.shared(elem, 2*t.depth*(size+quad)), size, t.depth} }
	a, b, steps := newSlab(p.a, t.rows), newSlab(p.b, t.columns), p.steps(t)
	row, column := s.position(k.thread)
	rowOf := func(i int) sym.Expr { return row.AddInt(i/quad*s.threadsDown*quad + i%quad) }
	columnOf := func(j int) sym.Expr { return column.AddInt(j * s.threadsAcross * quad) }

	return p.eachTile(k, t, func(at place) {
		fetch := func(step sym.Expr) func(buffer sym.Expr) {
			depth := at.depth.Add(step.MulInt(t.depth))
			putA, putB := a.fetch(at.scope, at.row, depth, threads), b.fetch(at.scope, at.column, depth, threads)
			return func(buffer sym.Expr) { putA(buffer); putB(buffer); k.Barrier() }
		}
		fetch(sym.Expr{})(sym.Expr{})
		sums := slices.Repeat([]*ir.Value{k.Bits(ir.Scalar(elem).WithLanes(quad), 0)}, s.down*quad*s.across)
		sums = k.Repeat(steps, sums, func(step sym.Expr, sums []*ir.Value) []*ir.Value {
			// The last step fetches itself again, which is cheaper than a test.
			put := fetch(k.Wrap(k.Op(ir.Min, k.Index(step.AddInt(1)), k.Index(steps.AddInt(-1))), steps))
			for depth := range t.depth {
				read := func(from slab, outer sym.Expr) *ir.Value {
					return from.array.load(from.offset(step.ModInt(2), outer, sym.Const(depth)), quad)
				}
				var x, y []*ir.Value
				for i := range s.down {
					x = append(x, read(a, rowOf(i*quad)))
				}
				for j := range s.across {
					y = append(y, read(b, columnOf(j)))
				}
				for n, sum := range sums {
					i, j := n/s.across, n%s.across
					sums[n] = k.MultiplyAdd(k.Extract(x[i/quad], i%quad), y[j], sum)
				}
			}
			put(step.AddInt(1).ModInt(2))
			return sums
		})
		for n, sum := range sums {
			k.Commit(p.results(k, at, rowOf(n/s.across), columnOf(n%s.across), sum))
		}
	})
}
