package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// cooperativeShape is the subgroups of a cooperative tile, down and across, the
// matrices that each holds, and those of one step along the depth.
type cooperativeShape struct {
	down, across, high, wide, deep int
	rate, latency                  float64 // as a tile has them, measured on an H200
	resident                       int
}

// matrixShape returns the device's largest product of elem.
func matrixShape(caps ir.Capabilities, elem tensor.DType) (best ir.MatrixShape, ok bool) {
	for _, m := range caps.CooperativeMatrix {
		if m.Operand == elem && m.Accumulator == tensor.Float32 && m.M*m.N*m.K > best.M*best.N*best.K && (m.M|m.N|m.K)%pieceLanes == 0 {
			best, ok = m, true
		}
	}
	return best, ok
}

// isEmulated reports whether m is shallower than any tensor core. Such a driver
// writes each product out, and would take minutes to compile a large tile.
func isEmulated(m ir.MatrixShape) bool { return m.K == pieceLanes }

// cooperativeTiles multiplies through cooperative matrices, whose elements a
// thread reaches only by way of shared memory.
func (p *problem) cooperativeTiles() (tiles []tile) {
	shapes := []cooperativeShape{
		{2, 4, 4, 4, 3, 690, 2430, 1}, {4, 2, 3, 4, 4, 690, 2400, 1}, {4, 2, 2, 4, 4, 615, 1750, 1},
		{2, 2, 4, 4, 2, 510, 1200, 2}, {2, 2, 4, 2, 2, 400, 870, 3},
		{2, 2, 2, 2, 4, 415, 810, 3}, {2, 2, 1, 2, 8, 215, 1200, 2},
	}
	if m, _ := matrixShape(p.caps, p.elem); isEmulated(m) {
		shapes = []cooperativeShape{{2, 1, 1, 2, 2, 1, 1, 1}}
	}
	for _, s := range shapes {
		if t, ok := s.tile(p); ok {
			tiles = append(tiles, t)
		}
	}
	return tiles
}

func (s cooperativeShape) tile(p *problem) (t tile, ok bool) {
	m, ok := matrixShape(p.caps, p.elem)
	if !ok {
		return t, false
	}
	rows, columns, threads := s.high*m.M, s.wide*m.N, s.down*s.across*p.caps.SubgroupSize
	t = tile{rows: s.down * rows, columns: s.across * columns, depth: s.deep * m.K, build: s.build}
	t.rate, t.latency, t.resident = s.rate, s.latency, s.resident
	_, _, bytes := s.arrange(p, t, m)
	return t, threads <= p.caps.MaxGroupThreads && bytes <= p.caps.MaxSharedBytes && m.M*columns%(p.caps.SubgroupSize*pieceLanes) == 0
}

// arrange lays out shared memory, where the results later take the operands' place.
func (s cooperativeShape) arrange(p *problem, t tile, m ir.MatrixShape) (a, b sheet, bytes int) {
	a = newSheet(p.a, 0, t.rows, t.depth)
	b = newSheet(p.b, a.size(), t.columns, t.depth)
	return a, b, max(p.elem.Bytes(b.start+b.size()), s.down*s.across*m.Accumulator.Bytes(m.M*trayPitch(s.wide*m.N)))
}

// sheet is a block of an operand in shared memory, in the order of its own memory. There is
// no second buffer, for the next block waits in registers, and groups are few where they take much room.
type sheet struct {
	operand
	array
	start        int
	lines, width int // across and along memory
}

func newSheet(o operand, start, outer, depth int) sheet {
	s := sheet{operand: o, start: start}
	s.lines, s.width = orient(o, outer, depth)
	return s
}

// pitch is an odd number of 16-byte pieces, so that a column of them covers all banks.
func (s sheet) pitch() int { return s.width | pieceLanes }

func (s sheet) size() int { return s.lines * s.pitch() }

func (s sheet) offset(outer, depth sym.Expr) sym.Expr {
	line, position := orient(s.operand, outer, depth)
	return line.MulInt(s.pitch()).Add(position).AddInt(s.start)
}

// fetch loads a block into registers, and returns the function that puts it in the sheet.
func (s sheet) fetch(scope *emit.Scope, outer, depth sym.Expr) (put func()) {
	k, lanes := s.k, pieceLanes
	if _, along := orient(s.operand, s.outer, s.depth); k.Guards.Alignment(last(along).Size, lanes) == lanes/2 {
		lanes /= 2
	}
	var puts []func()
	for first := 0; first < s.lines*s.width; first += k.Builder.Kernel.GroupSize[0] * lanes {
		position := k.thread.MulInt(lanes).AddInt(first)
		inside := k.below(position, sym.Const(s.lines*s.width))
		down, in := orient(s.operand, position.DivInt(s.width), position.ModInt(s.width))
		value := s.operand.load(k, scope.Masked(inside), outer.Add(down), depth.Add(in), lanes)
		puts = append(puts, func() { k.If(inside, func() { s.store(s.offset(down, in), value) }) })
	}
	return func() {
		for _, put := range puts {
			put()
		}
	}
}

// multiply adds, to a row of sums for each of x, its product with one matrix's depth of the sheet.
func (s sheet) multiply(m ir.MatrixShape, x []*ir.Value, outer sym.Expr, depth int, sums []*ir.Value) {
	wide := len(sums) / len(x)
	for j := range wide {
		y := s.matrix(m.Type('B'), outer.AddInt(j*m.N), depth)
		for i := range x {
			sums[i*wide+j] = s.k.CooperativeProduct(x[i], y, sums[i*wide+j])
		}
	}
}

// matrix loads the operand t of a product from (outer, depth).
func (s sheet) matrix(t ir.Type, outer sym.Expr, depth int) *ir.Value {
	at, index, _ := s.k.Address(s.memory, s.elem, s.offset(outer, sym.Const(depth)))
	layout := ir.Cooperative{Stride: s.pitch(), ColumnMajor: s.transposed == (t.Matrix.Use == 'A')}
	return s.k.CooperativeLoad(t, s.memory, s.k.Convert(index, tensor.Int32), at.Offset, layout)
}

func (s cooperativeShape) build(p *problem, t tile) *emit.Launch {
	m, _ := matrixShape(p.caps, p.elem)
	k := p.start(p.nest, s.down*s.across*p.caps.SubgroupSize)
	a, b, bytes := s.arrange(p, t, m)
	a.array = array{k, k.Local(ir.Shared, bytes), p.elem}
	b.array = a.array
	subgroup, steps := k.thread.DivInt(p.caps.SubgroupSize), p.steps(t)
	row, column := subgroup.DivInt(s.across).MulInt(s.high*m.M), subgroup.ModInt(s.across).MulInt(s.wide*m.N)

	return p.eachTile(k, t, func(at place) {
		fetch := func(step sym.Expr) func() {
			depth := at.depth.Add(step.MulInt(t.depth))
			putA, putB := a.fetch(at.scope, at.row, depth), b.fetch(at.scope, at.column, depth)
			return func() { putA(); putB(); k.Barrier() }
		}
		multiply := func(sums []*ir.Value) {
			for depth := 0; depth < t.depth; depth += m.K {
				var x []*ir.Value
				for i := range s.high {
					x = append(x, a.matrix(m.Type('A'), row.AddInt(i*m.M), depth))
				}
				b.multiply(m, x, column, depth, sums)
			}
			k.Barrier()
		}
		fetch(sym.Expr{})()
		sums := slices.Repeat([]*ir.Value{k.CooperativeZero(m.Type('C'))}, s.high*s.wide)
		sums = k.Repeat(steps.AddInt(-1), sums, func(step sym.Expr, sums []*ir.Value) []*ir.Value {
			put := fetch(step.AddInt(1))
			multiply(sums)
			put()
			return sums
		})
		sums = slices.Clone(sums)
		multiply(sums)
		out := tray{array{k, a.memory, m.Accumulator}, subgroup.MulInt(m.M * trayPitch(s.wide*m.N))}
		for i := range s.high {
			out.serve(sums[i*s.wide:][:s.wide], p.nest.Epilogue().Contains(loop.Function), func(down, across sym.Expr, sums *ir.Value) []emit.Pending {
				return p.results(k, at, row.AddInt(i*m.M).Add(down), column.Add(across), sums)
			})
		}
	})
}

// tray is a subgroup's own shared memory, through which its threads get at a row of matrices.
type tray struct {
	array
	start sym.Expr
}

func trayPitch(columns int) int { return columns + 4 }

// put stores matrices side by side, for the subgroup to read.
func (t tray) put(matrices []*ir.Value) (rows, columns int) {
	k, shape := t.k, matrices[0].Type.Matrix
	rows, columns = shape.Rows, len(matrices)*shape.Columns
	for j, matrix := range matrices {
		k.CooperativeStore(matrix, t.memory, k.int32(t.start), j*shape.Columns, ir.Cooperative{Stride: trayPitch(columns)})
	}
	k.CooperativeBarrier()
	return rows, columns
}

// serve hands matrices to a store hook in runs of eight columns. A hook that is long gets a loop.
func (t tray) serve(matrices []*ir.Value, long bool, hook func(row, column sym.Expr, sums *ir.Value) []emit.Pending) {
	k, size := t.k, t.k.Caps.SubgroupSize
	rows, columns := t.put(matrices)
	run := func(turn sym.Expr) []emit.Pending {
		position := turn.MulInt(size).Add(k.thread.ModInt(size)).MulInt(pieceLanes)
		row, column := position.DivInt(columns), position.ModInt(columns)
		return hook(row, column, t.load(t.start.Add(row.MulInt(trayPitch(columns))).Add(column), pieceLanes))
	}
	if turns := rows * columns / (size * pieceLanes); long {
		k.Loop(sym.Const(turns), func(turn sym.Expr) { k.Commit(run(turn)) })
	} else {
		var pending []emit.Pending
		for turn := range turns {
			pending = append(pending, run(sym.Const(turn))...)
		}
		k.Commit(pending)
	}
	k.CooperativeBarrier()
}
