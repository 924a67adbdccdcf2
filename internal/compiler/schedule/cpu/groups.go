package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// A grouped convolution with a few channels in each group, as in ResNeXt, would leave most lanes empty if each group
// were a product of its own. So a vector holds several groups, and the filter is taken by diagonals: for each d below
// the size of a group, the input in lane l is multiplied by its weight for output l XOR d. Each d has its
// own accumulator, whose lanes are exchanged once, at the end. No lane ever meets another group's input.

// groupPlan is the Attr of such a product. Its groups have become columns, and A moves along them.
// B names panels of one vector, with a step for each tap and diagonal.
type groupPlan struct{ size int }

// prepareSmallGroups reports whether p is a batch of square products, several of which fit a vector, and prepares it if so.
func (s scheduler) prepareSmallGroups(p *loop.Product) bool {
	lanes := s.caps.VectorLanes
	if len(p.Batch) != 1 || len(p.Columns) != 1 || len(p.Depth) < 2 || p.B.Type != tensor.Float32 || !p.B.IsConstant() {
		return false
	}
	group, out, in := p.Batch[0], p.Columns[0], last(p.Depth)
	size, known := in.Size.Int()
	fillsVectors := known && size < lanes && lanes%size == 0 && group.Size.MulInt(size).ModInt(lanes).Is(0)
	element, _, isElement := p.A.Read()
	if !fillsVectors || !out.Size.Is(size) || lanes > lineFloats || !isElement || element.Tensor.Strides == nil {
		return false
	}
	offset := sym.Dot(element.Index, element.Tensor.Strides)
	if groupStep, _, linear := offset.Linear(group); !linear || !groupStep.Is(size) || !offset.MovesByOne(in) {
		return false
	}
	filter := loop.FlushSubnormal(withoutCopy(p.B))
	taps := p.Depth[:len(p.Depth)-1]
	p.A = materialise(p.A).Substitute(sym.Bindings{in: out.Expr()})
	p.Batch = nil
	p.Columns = []*sym.Var{group, out}
	p.Depth = taps
	p.B = packSteps(p, tensor.Float32, lanes, append(sym.Sizes(taps), in.Size), func(step []sym.Expr) *loop.Expr {
		partner := loop.Apply(ir.Xor, loop.Number(tensor.Int32, out.Expr()), loop.Number(tensor.Int32, last(step)))
		at := sym.Bind(taps, step[:len(taps)])
		at[in] = out.Expr()
		at[out] = loop.AsIndex(partner, out.Size)
		return filter.Substitute(at)
	})
	p.Attr = groupPlan{size}
	return true
}

func (b *builder) smallGroupGemm(plan groupPlan) *emit.Launch {
	p := b.nest.Product
	taps := sym.Sizes(p.Depth)
	steps := sym.Product(taps).MulInt(plan.size)
	bytes := tensor.Float32.Bytes(b.estimate(steps, largestEstimate))
	g := b.newGemm(gemmShape{
		panelWidth:    b.lanes,
		maxHeight:     max(min(maxTileHeight(b.Caps, plan.size), maxRowPointers), 1),
		maxPanels:     1,
		bytes:         operandBytes{row: bytes, column: bytes},
		maxBlockBytes: b.Caps.CacheBytes[1] / 3,
	})
	return g.eachItem(g.tileCycles(steps), func(item gemmItem) {
		g.eachRegisterTile(item, func(t registerTile) []*ir.Value {
			panels := g.panelsOf(p.B, steps, t.batch, t.columnTile)
			diagonals := g.multiply(microkernel{
				rows:        len(t.rows),
				vectors:     plan.size,
				accumulator: ir.F32.WithLanes(b.lanes),
				depth:       taps,
				rolled:      true,
				a: func(row int, tap []sym.Expr) *ir.Value {
					return t.rows[row].WithFlat(p.Columns, g.columnsOf(t.columnTile, 0)).WithAll(p.Depth, tap).Value(p.A)
				},
				b: func(d int, tap []sym.Expr) *ir.Value {
					return panels.vector(sym.Flatten(tap, taps).MulInt(plan.size).AddInt(d), 0)
				},
			})
			var sums []*ir.Value
			for row := range slices.Chunk(diagonals, plan.size) {
				sums = append(sums, b.sumDiagonals(row))
			}
			return sums
		})
	})
}

// sumDiagonals returns the sum of the vectors, each with its lanes exchanged by XOR with its own number.
func (b *builder) sumDiagonals(vectors []*ir.Value) *ir.Value {
	if len(vectors) == 1 {
		return vectors[0]
	}
	half := len(vectors) / 2
	return b.Add(b.sumDiagonals(vectors[:half]), b.SwapLanes(b.sumDiagonals(vectors[half:]), half))
}
