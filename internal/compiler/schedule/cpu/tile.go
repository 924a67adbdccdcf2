package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// tile is the innermost part of every matrix product: rows of sums that stay in
// registers while each step of the depth adds a scalar of A times vectors of B.
type tile struct {
	rows, vectors int
	sum           ir.Type // of one register
	depth         []sym.Expr
	pairs         bool // A and B hold two int16 in each lane
	a             func(row int, depth []sym.Expr) *ir.Value
	b             func(vector int, depth []sym.Expr) *ir.Value
	unrolled      bool // the last index of the depth is a constant at each step
	// prefetch, if set, is called once for every stepsInATurn steps.
	prefetch func(depth []sym.Expr)
}

const (
	usualWidth   = 16 // columns in a tile: a cache line of float32
	stepsInATurn = 4  // of the depth, to hide the loop's own instructions
	mostUnrolled = 24 // steps, for short inner indices such as a window over three channels
)

// tallest returns the most rows that a tile can have. Each needs an address of its own too.
func tallest(caps ir.Capabilities, vectors int) int {
	return min((caps.VectorRegisters-vectors-1)/vectors, 8)
}

// multiply returns a tile's sums, row by row.
func (k *kernel) multiply(t tile) []*ir.Value {
	return k.deepen(t, nil, slices.Repeat([]*ir.Value{k.Bits(t.sum, 0)}, t.rows*t.vectors))
}

// deepen adds to sums the steps whose first indices are depth.
func (k *kernel) deepen(t tile, depth []sym.Expr, sums []*ir.Value) []*ir.Value {
	rest := t.depth[len(depth):]
	if len(rest) == 0 {
		return k.step(t, depth, sums)
	}
	size := rest[0]
	at := func(i sym.Expr, sums []*ir.Value) []*ir.Value {
		return k.deepen(t, append(slices.Clip(depth), i), sums)
	}
	steps, known := sym.Product(rest).Int()
	together := 1
	switch {
	case known && steps <= mostUnrolled && (len(depth) > 0 || t.unrolled || steps < 2*stepsInATurn):
		together, _ = size.Int()
	case len(rest) == 1:
		together = stepsInATurn
	}
	turns := size.DivInt(together)
	sums = k.Repeat(turns, sums, func(turn sym.Expr, sums []*ir.Value) []*ir.Value {
		for i := range together {
			if t.prefetch != nil && len(rest) == 1 && i%stepsInATurn == 0 {
				t.prefetch(append(slices.Clip(depth), turn.MulInt(together).AddInt(i)))
			}
			sums = at(turn.MulInt(together).AddInt(i), sums)
		}
		return sums
	})
	if size.ModInt(together).Is(0) {
		return sums
	}
	return k.Carry(turns.MulInt(together), size, size, sums, at)
}

func (k *kernel) step(t tile, depth []sym.Expr, sums []*ir.Value) []*ir.Value {
	b := make([]*ir.Value, t.vectors)
	for v := range b {
		b[v] = t.b(v, depth)
	}
	next := make([]*ir.Value, 0, len(sums))
	for row := range t.rows {
		a := t.a(row, depth)
		for v, sum := range sums[row*t.vectors:][:t.vectors] {
			if t.pairs {
				next = append(next, k.Op(ir.DotS16, a, b[v], sum))
			} else {
				next = append(next, k.MultiplyAdd(a, b[v], sum))
			}
		}
	}
	return next
}

// bands cuts rows into tiles whose heights differ by at most one, so that no
// short tile is left over to wait on the latency of its few sums.
type bands struct {
	rows, count sym.Expr
	height      int // of the taller tiles, which come first
}

func (k *kernel) newBands(rows sym.Expr, most int) bands {
	b := bands{rows, rows.CeilDivInt(most), most}
	if k.Guards.AtMost(rows, (most-1)*(most-1)) {
		for b.height > 1 && k.Guards.AtMost(rows.CeilDiv(b.count), b.height-1) {
			b.height--
		}
	}
	return b
}

func (b bands) tall() sym.Expr { return b.rows.Sub(b.count.MulInt(b.height - 1)) }

func (b bands) first(band sym.Expr) sym.Expr {
	return band.MulInt(b.height - 1).Add(sym.Min(band, b.tall()))
}

// withHeight runs body with the first row and the height of a band.
func (k *kernel) withHeight(b bands, band sym.Expr, body func(first sym.Expr, height int)) {
	first := k.Index(b.first(band))
	variant := func(height int) func() {
		return func() { body(k.Wrap(first, b.rows.AddInt(1-height)), height) }
	}
	if b.height == 1 || b.tall().Equal(b.count) {
		variant(b.height)()
	} else {
		k.either(band, b.tall(), variant(b.height), variant(b.height-1))
	}
}
