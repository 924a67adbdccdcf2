package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// warpShape is the subgroups of a warp tile, down and across, the results of each, and its buffers.
type warpShape struct{ down, across, rows, columns, buffers int }

// warpTiles multiplies 16-bit floats on tensor cores, a subgroup at a time,
// while later steps are copied into a ring of buffers.
func (p *problem) warpTiles() []tile {
	if !p.caps.WarpMatrix || !p.caps.AsyncCopy || !isHalf(p.elem) {
		return nil
	}
	var tiles []tile
	for _, s := range []warpShape{{2, 4, 64, 64, 3}, {2, 2, 64, 64, 3}, {2, 2, 64, 32, 3}, {2, 2, 32, 32, 4}} {
		t := tile{rows: s.down * s.rows, columns: s.across * s.columns, depth: lineLength, latency: 400, build: s.build}
		// Loads from shared memory limit a small subgroup's rate, and the tensor cores a large one's.
		t.rate = min(44*float64(s.rows*s.columns)/float64(s.rows+s.columns), 1024)
		if t.resident = p.caps.MaxSharedBytes / p.elem.Bytes(s.buffers*t.depth*(t.rows+t.columns)); t.resident > 0 {
			tiles = append(tiles, t)
		}
	}
	return tiles
}

func (s warpShape) build(p *problem, t tile) *emit.Launch {
	threads := 32 * s.down * s.across
	k := p.start(p.nest, threads)
	k.Caps.GroupMatrix = false // Tensor maps need its barriers.
	a := k.newStage(p.a, p.elem, block{t.rows, t.depth, s.buffers}, p.batch, false)
	b := k.newStage(p.b, p.elem, block{t.columns, t.depth, s.buffers}, p.batch, true)
	subgroup := k.thread.DivInt(32)
	row, column := subgroup.DivInt(s.across).MulInt(s.rows), subgroup.ModInt(s.across).MulInt(s.columns)
	perStrip := s.columns / 8

	return p.eachTile(k, t, func(at place) {
		fill := func(step, buffer sym.Expr) {
			depth := at.depth.Add(step.MulInt(t.depth))
			a.fill(at.scope, crew{k.thread, threads}, buffer, at.row, depth)
			b.fill(at.scope, crew{k.thread, threads}, buffer, at.column, depth)
		}
		sums := k.pipeline(p.steps(t), s.buffers, k.zeros(s.rows/stripRows*perStrip, 4), fill, func(_, buffer sym.Expr, sums []*ir.Value) []*ir.Value {
			for depth := 0; depth < t.depth; depth += 16 {
				var x []*ir.Value
				for i := 0; i < s.rows; i += stripRows {
					x = append(x, a.fragments(buffer, row.AddInt(i), sym.Const(depth)))
				}
				b.multiply(x, buffer, column, depth, sums)
			}
			return sums
		})
		for i := range s.rows / stripRows {
			p.storeStrip(k, at, row.AddInt(i*stripRows), column, k.stripOf(sums[i*perStrip:][:perStrip]...), b.woven)
		}
	})
}

func (k *kernel) zeros(count, lanes int) []*ir.Value {
	return slices.Repeat([]*ir.Value{k.Bits(ir.Scalar(tensor.Float32).WithLanes(lanes), 0)}, count)
}

// multiply adds, to a strip of sums for each of x, its product with 16 of the stage's depth.
func (s *stage) multiply(x []*ir.Value, buffer, outer sym.Expr, depth int, sums []*ir.Value) {
	k, perStrip := s.k, len(sums)/len(x)
	for j := 0; j < perStrip; j += 2 {
		y := s.fragments(buffer, outer.AddInt(8*j), sym.Const(depth))
		for i := range x {
			for half := range 2 {
				sum := &sums[i*perStrip+j+half]
				*sum = k.WarpMultiply(s.elem, x[i], k.Pack(k.Extract(y, half), k.Extract(y, half+2)), *sum)
			}
		}
	}
}

// pipeline has the whole group use each step, while its asynchronous copies fill the other buffers.
func (k *kernel) pipeline(steps sym.Expr, buffers int, carried []*ir.Value, fill func(step, buffer sym.Expr),
	use func(step, buffer sym.Expr, carried []*ir.Value) []*ir.Value) []*ir.Value {
	ahead := func(step sym.Expr) {
		k.If(k.below(step, steps), func() { fill(k.Wrap(k.Index(step), steps.Upper()), step.ModInt(buffers)) })
		k.Signal(ir.CopyCommit, 0)
	}
	k.Loop(sym.Const(buffers-1), ahead)
	return k.Repeat(steps, carried, func(step sym.Expr, carried []*ir.Value) []*ir.Value {
		k.Signal(ir.CopyWait, buffers-2)
		k.Barrier()
		ahead(step.AddInt(buffers - 1))
		return use(step, step.ModInt(buffers), carried)
	})
}
