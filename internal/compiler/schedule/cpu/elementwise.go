package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

const (
	// itemCycles is about how long a work item should take: enough to hide finding its indices.
	itemCycles = 2000
	// itemOverheadCycles is an estimate of finding them.
	itemOverheadCycles = 10
	maxTileRows        = transposeTileSide
)

// elementwiseTile is a work item of an element-wise nest: some turns of the
// vector loop, at each of some values of one other axis.
type elementwiseTile struct {
	rowAxis     *sym.Var
	rows, turns int
	turnCycles  sym.Expr
}

// elementwise gives each lane a point of its own.
func (b *builder) elementwise() *emit.Launch {
	n := b.nest
	if b.reducesWideMatrix() {
		return b.columnReduction()
	}
	if axis := sharingAxis(n); axis != nil {
		return b.elementwiseHoisted(axis)
	}
	outer, vectorised := b.splitVectorised(n.Axes)
	length := sym.Count(vectorised)
	maxRegisters := 2
	switch {
	case len(n.Inner) > 0 || n.Contains(loop.Fold):
		maxRegisters = 4 // A reduction is one long chain of dependent instructions.
	case b.sparesGathersInOneRegister(vectorised):
		maxRegisters = 1
	}
	columns := b.newVectorLoop(length, b.unrolledLanes(length, maxRegisters))
	stride := readStrides(n)
	tile := b.chooseTile(outer, last(vectorised), columns, stride)

	// Work items follow the order of what is read: [slower..., tile row, faster..., tile column].
	var slower, faster []*sym.Var
	for _, v := range outer {
		switch {
		case v == tile.rowAxis:
		case tile.rows > 1 && stride(v) > 0 && stride(v) < stride(tile.rowAxis):
			faster = append(faster, v)
		default:
			slower = append(slower, v)
		}
	}
	tilesDown := tile.rowAxis.Size.CeilDivInt(tile.rows)
	tilesAcross := length.CeilDivInt(tile.turns * columns.unrolled)
	counts := slices.Concat(sym.Sizes(slower), []sym.Expr{tilesDown}, sym.Sizes(faster), []sym.Expr{tilesAcross})

	turns := sym.Min(length.CeilDivInt(columns.unrolled), sym.Const(tile.turns))
	rows := sym.Min(tile.rowAxis.Size, sym.Const(tile.rows))
	cycles := tile.turnCycles.Mul(turns).Mul(rows).AddInt(itemOverheadCycles)
	interior := b.interiorTurns(vectorised, columns)
	point := func(s *emit.Scope, position sym.Expr) { s.WithFlat(vectorised, position).Point(n) }

	return b.parallelFor(counts, cycles, func(item []sym.Expr) {
		tileRow := item[len(slower)]
		tileColumn := last(item)
		others := slices.Concat(item[:len(slower)], item[len(slower)+1:len(item)-1])
		outerScope := b.Scope().WithAll(slices.Concat(slower, faster), others)
		b.eachInBlock(tileRow, tile.rows, tile.rowAxis.Size, func(row sym.Expr) {
			s := outerScope.With(tile.rowAxis, row)
			b.eachInBlock(tileColumn, tile.turns, columns.turns(), func(turn sym.Expr) {
				b.peelingEnds(turn, interior, func(turn sym.Expr) { point(s, columns.at(turn)) })
			})
			// The last tile of a row has its tail.
			b.ifLess(tilesAcross.AddInt(-2), tileColumn, func() { columns.eachInTail(s, point) })
		})
	})
}

// chooseTile returns a tile that takes about itemCycles, or a square one for a transposition by gathers.
func (b *builder) chooseTile(
	outer []*sym.Var, innermost *sym.Var, columns vectorLoop, stride func(*sym.Var) int,
) elementwiseTile {
	const instructionsPerCycle = 2
	tile := elementwiseTile{rowAxis: sym.NewIndex("i", sym.Const(1)), rows: 1, turns: 1}
	tile.turnCycles = emit.Cost(b.nest).MulInt(columns.unrolled / b.lanes).CeilDivInt(instructionsPerCycle)
	if cycles, known := tile.turnCycles.Int(); known {
		tile.turns = max(1, itemCycles/max(cycles, 1))
	}

	consecutive := slices.IndexFunc(outer, func(v *sym.Var) bool { return stride(v) == 1 })
	if consecutive < 0 && stride(innermost) > lineFloats { // as before a convolution with a stride
		consecutive = slices.IndexFunc(outer, func(v *sym.Var) bool { return stride(v) > 0 && stride(v) <= lineFloats/2 })
	}
	if consecutive >= 0 && stride(innermost) > 1 {
		// The later rows use up the cache lines that the first one gathers from.
		tile.rowAxis = outer[consecutive]
		tile.rows = maxTileRows
		tile.turns = ceilDiv(transposeTileSide, columns.unrolled)
		tile.turnCycles = tile.turnCycles.AddInt(columns.unrolled)
		return tile
	}
	turnsInRow, known := columns.size.CeilDivInt(columns.unrolled).Int()
	if known && len(outer) > 0 {
		tile.rowAxis = last(outer)
		tile.rows = min(max(tile.turns/turnsInRow, 1), maxTileRows)
	}
	return tile
}

// readStrides returns how far a step along an index moves through the nest's first read that has them all.
func readStrides(n *loop.Nest) func(*sym.Var) int {
	const unknownStride = 1 << 30 // It counts as longer than any known one.
	reads := n.Reads()
	first := slices.IndexFunc(reads, func(e *loop.Expr) bool {
		return !slices.ContainsFunc(n.Axes, func(v *sym.Var) bool { return !e.DependsOn(v) })
	})
	return func(v *sym.Var) int {
		if first < 0 {
			return 0
		}
		step, _, linear := reads[first].Index[0].Linear(v)
		stride, known := step.Int()
		if !linear || !known {
			return unknownStride
		}
		return max(stride, -stride)
	}
}
