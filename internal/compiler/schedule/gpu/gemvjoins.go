package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// A step of decoding is many short kernels, so a product with one row takes in its neighbours: the other product of a
// gated linear unit, and the normalisation before it. The compiler joins them before it knows the count of rows.

// JoinsGate holds for weights that one row could stream. The end of a kernel idles an H100's memory for about 2 µs.
func (s scheduler) JoinsGate(p *loop.Product) bool {
	return mayStream(p, p.B) && mayStream(p, p.Gate.B)
}

// mayStream reports whether a product may turn out to have one row, and these weights lie along its depth.
func mayStream(p *loop.Product, weights *loop.Expr) bool {
	rows, fixed := sym.Count(p.Rows).Int()
	isStreamable := weights.Kind == loop.Element && isWeight(weights.Tensor) && isContiguous(weights.Index[0], p.Depth...)
	return isStreamable && (!fixed || rows == 1)
}

// minPrologueSubgroup keeps a prologue's reductions cheap. Each thread adds the partial result of every subgroup,
// which without shuffles would be more work than its share of the product.
const minPrologueSubgroup = 8

// JoinsPrologue holds where each group of a product with one row could make that row for itself, in shared memory.
// That saves a kernel, which costs about 2.5 µs on an H200 unless kernels overlap.
func (s scheduler) JoinsPrologue(n *loop.Nest) bool {
	const mostWeights = 1 << 25 // The most that was timed. The repeated work grows with them, and the saving does not.
	if s.caps.Overlap || s.caps.SubgroupSize < minPrologueSubgroup {
		return false
	}
	p := n.Product
	depth, fixedDepth := sym.Count(p.Depth).Int()
	columns, fixedColumns := sym.Count(p.Columns).Int()
	if !fixedDepth || !fixedColumns || p.Attr != nil || !mayStream(p, p.B) {
		return false
	}
	weights := depth * columns
	if p.Gate != nil {
		weights *= 2
	}
	rowFits := p.A.Tensor.Type.Bytes(depth) <= s.caps.MaxSharedBytes/2 // The rest is for the partial results.
	return rowFits && weights <= mostWeights
}

// unjoined returns nests that do a product with a gate or a prologue:
// one if it has a single row, and else those that were joined.
func (j job) unjoined(n *loop.Nest) []*loop.Nest {
	if j.guards.AtMost(sym.Count(n.Product.Rows), 1) {
		return []*loop.Nest{oneRow(n)}
	}
	if n.Prologue == nil {
		return withoutGate(n)
	}
	product := *n
	product.Prologue = nil
	return []*loop.Nest{n.Prologue, &product}
}

// withoutGate returns the two nests that were joined to make a product with a gate.
func withoutGate(n *loop.Nest) []*loop.Nest {
	p, gate := *n.Product, n.Product.Gate
	p.Gate = nil
	plain := *n
	plain.Product = &p
	first := p
	first.B = gate.B
	first.Result = gate.Sum
	store := scratchStore("gate", n.Points(), gate.Value)
	store.Buffer = loop.NewBuffer(store.Buffer.Name, gate.Type, store.Buffer.Count())
	return []*loop.Nest{
		{Name: n.Name, Step: n.Step, Product: &first, Stores: []loop.Store{store}},
		plain.Rewrite(loop.Replacing(gate.Stored, storedElement(store))),
	}
}

// gemvWithPrologue has large groups, since each runs the prologue.
func (j job) gemvWithPrologue(n *loop.Nest) *emit.Launch {
	const prologueThreads = 256 // On an H200, 512 and 1,024 were slower.
	sums := *n
	sums.Prologue = nil
	layout := j.layOutContiguous(&sums, j.sizeClass(n.Inner))
	layout.cacheRow(j.sizeClass(n.Inner))
	layout.rowSets = max(j.groupThreads(prologueThreads)/layout.rowThreads, 1)
	return j.rowsInOneKernel(n, layout)
}

// runPrologue has all the group's threads make the row, in shared memory.
func (r *rowKernel) runPrologue() {
	n := r.nest.Prologue
	length, _ := sym.Count(n.Inner).Int()
	row := n.Stores[0].Buffer
	r.Place(row, r.Local(ir.Shared, row.Type.Bytes(length)))
	lanes := job{r.Caps, r.Guards}.alignedLanes(n, n.Inner)
	layout := rowLayout{rowThreads: r.rowThreads * r.rowSets, rowSets: 1, innerLanes: lanes, rowLanes: 1}
	layout.cacheRow(length)
	whole := &rowKernel{kernelBuilder: r.kernelBuilder, rowLayout: layout, nest: n, member: r.thread}
	whole.build(r.Scope(), nil)
	r.Barrier()
}
