package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// microkernel is the innermost part of every matrix product, as in BLIS: a tile of
// accumulators that stay in registers while each step of the depth adds an outer
// product, of a scalar of A for each row and some vectors of B.
type microkernel struct {
	rows, vectors int
	accumulator   ir.Type // of one vector
	depth         []sym.Expr
	dot           ir.Op // if set, each lane of A and B is a word of several integers, which this multiplies
	a             func(row int, depth []sym.Expr) *ir.Value
	b             func(vector int, depth []sym.Expr) *ir.Value
	aIsSigned     bool // A is the second operand of dot, whose bytes are the signed ones
	rolled        bool // the code is to be short rather than quick
	// prefetch, if set, is called once for every depthUnroll steps.
	prefetch func(depth []sym.Expr)
}

const (
	lineBytes   = 64 // of a cache line
	lineFloats  = lineBytes / 4
	depthUnroll = 4 // steps in one turn of the loop, to hide the loop's own instructions
	// maxUnrolledSteps lets short inner indices be unrolled whole, such as 7 taps of 3 channels.
	maxUnrolledSteps = 24
	// maxAccumulatorRows is enough accumulators for the latency of any multiply-add, with a single vector in each row.
	maxAccumulatorRows = 14
	// maxRowPointers is how many rows of A can each have their address in a general register.
	maxRowPointers = 8
)

// maxTileHeight returns the most rows that a tile can have, beside one row of B and one broadcast of A.
func maxTileHeight(caps ir.Capabilities, vectors int) int {
	return min((caps.VectorRegisters-vectors-1)/vectors, maxAccumulatorRows)
}

// atFlatStep returns a microkernel's prefetch that calls each of prefetchers, unless that is nil, with the step's number.
func atFlatStep(depth []sym.Expr, prefetchers ...func(step sym.Expr)) func(k []sym.Expr) {
	return func(k []sym.Expr) {
		for _, prefetch := range prefetchers {
			if prefetch != nil {
				prefetch(sym.Flatten(k, depth))
			}
		}
	}
}

// multiply runs a microkernel and returns its sums, row by row.
func (b *builder) multiply(m microkernel) []*ir.Value {
	return b.depthLoops(m, nil, b.zeros(m.accumulator, m.rows*m.vectors))
}

// depthLoops adds to sums the steps whose first indices are outer.
func (b *builder) depthLoops(m microkernel, outer []sym.Expr, sums []*ir.Value) []*ir.Value {
	inner := m.depth[len(outer):]
	if len(inner) == 0 {
		return b.outerProduct(m, outer, sums)
	}
	size := inner[0]
	with := func(i sym.Expr) []sym.Expr { return append(slices.Clip(outer), i) }
	steps, known := sym.Product(inner).Int()
	unroll := 1
	switch {
	case m.rolled:
	case known && steps <= maxUnrolledSteps && (len(outer) > 0 || steps < 2*depthUnroll):
		unroll, _ = size.Int()
	case len(inner) == 1:
		unroll = depthUnroll
	}
	turns := size.DivInt(unroll)
	sums = b.Repeat(turns, sums, func(turn sym.Expr, sums []*ir.Value) []*ir.Value {
		for i := range unroll {
			depth := with(turn.MulInt(unroll).AddInt(i))
			if m.prefetch != nil && len(inner) == 1 && i%depthUnroll == 0 {
				m.prefetch(depth)
			}
			sums = b.depthLoops(m, depth, sums)
		}
		return sums
	})
	if size.ModInt(unroll).Is(0) {
		return sums
	}
	return b.Carry(turns.MulInt(unroll), size, size, sums, func(i sym.Expr, sums []*ir.Value) []*ir.Value {
		return b.depthLoops(m, with(i), sums)
	})
}

// outerProduct adds one step of the depth to sums.
func (b *builder) outerProduct(m microkernel, depth []sym.Expr, sums []*ir.Value) []*ir.Value {
	vectors := make([]*ir.Value, m.vectors)
	for v := range vectors {
		vectors[v] = m.b(v, depth)
	}
	next := make([]*ir.Value, len(sums))
	for row := range m.rows {
		scalar := m.a(row, depth)
		for v, vector := range vectors {
			i := row*m.vectors + v
			switch {
			case m.dot == "":
				next[i] = b.MultiplyAdd(scalar, vector, sums[i])
			case m.aIsSigned:
				next[i] = b.Op(m.dot, vector, scalar, sums[i])
			default:
				next[i] = b.Op(m.dot, scalar, vector, sums[i])
			}
		}
	}
	return next
}

// rowTiling cuts rows into tiles whose heights differ by at most one, so that no
// short tile is left over to wait on the latency of its few accumulators.
type rowTiling struct {
	rows, tiles sym.Expr
	height      int // of the taller tiles, which come first
}

func (b *builder) newRowTiling(rows sym.Expr, maxHeight int) rowTiling {
	t := rowTiling{rows: rows, tiles: rows.CeilDivInt(maxHeight), height: maxHeight}
	// More rows than this can always be made of tiles of maxHeight and maxHeight-1.
	if b.Guards.AtMost(rows, (maxHeight-1)*(maxHeight-1)) {
		for t.height > 1 && b.Guards.AtMost(rows.CeilDiv(t.tiles), t.height-1) {
			t.height--
		}
	}
	return t
}

func (t rowTiling) tallTiles() sym.Expr { return t.rows.Sub(t.tiles.MulInt(t.height - 1)) }

func (t rowTiling) firstRow(tile sym.Expr) sym.Expr {
	return tile.MulInt(t.height - 1).Add(sym.Min(tile, t.tallTiles()))
}

// withHeight runs body with the first row and the height of a tile. It writes body once for each height.
func (b *builder) withHeight(t rowTiling, tile sym.Expr, body func(first sym.Expr, height int)) {
	first := b.Index(t.firstRow(tile))
	tall := func() { body(b.Wrap(first, t.rows.AddInt(1-t.height)), t.height) }
	short := func() { body(b.Wrap(first, t.rows.AddInt(2-t.height)), t.height-1) }
	if t.height == 1 || t.tallTiles().Equal(t.tiles) {
		tall()
		return
	}
	b.ifLessElse(tile, t.tallTiles(), tall, short)
}
