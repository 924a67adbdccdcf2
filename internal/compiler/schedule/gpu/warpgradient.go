package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// warpGradientRows are those of a block. With 128, fewer groups share a multiprocessor, and an H200 took a quarter longer.
const warpGradientRows = 64

// warpGradientColumns returns the columns of a step. Wide heads leave fewer registers for the scores.
func warpGradientColumns(head int) int {
	if head > swizzleWidth {
		return 32
	}
	return 64
}

func hasWarpGradient(caps ir.Capabilities, head int) bool {
	lines := warpGradientRows + attentionStages*warpGradientColumns(head)
	fits := tensor.Float16.Bytes(2*lines*roundUp(head, swizzleWidth)) <= caps.MaxSharedBytes
	return caps.WarpMatrix && caps.AsyncCopy && fits
}

// stagedPairing is a pairing's operands in shared memory.
type stagedPairing struct {
	schedule.Pairing
	rows, columns *stagedOperand
}

func (p gradientPass) stage(k *kernelBuilder, pair schedule.Pairing, t gradientTile) stagedPairing {
	rows, columns := p.operands(pair)
	head := roundUp(pair.HeadSize, swizzleWidth)
	return stagedPairing{
		Pairing: pair,
		rows:    k.stage(rows, p.Operand, p.Batch, staging{blockShape{t.blockRows, head}, 1, false}),
		columns: k.stage(columns, p.Operand, p.Batch, staging{blockShape{t.stepColumns, head}, attentionStages, false}),
	}
}

// fragmentTile returns the tile of a thread whose warp has the 16 rows from top.
func (k *kernelBuilder) fragmentTile(top sym.Expr, blockRows, stepColumns int) gradientTile {
	t := gradientTile{blockRows: blockRows, stepColumns: stepColumns, lanes: 2, rowThreads: quadThreads}
	t.rows = []sym.Expr{top.Add(k.fragmentRow(0)), top.Add(k.fragmentRow(1))}
	for i := range stepColumns / mmaColumns {
		t.columns = append(t.columns, k.fragmentColumn(i*mmaLanes))
	}
	return t
}

// inTileOrder returns a fragment's pairs, those of the upper row first.
func (k *kernelBuilder) inTileOrder(f fragment) []*ir.Value {
	var pairs []*ir.Value
	for half := range 2 {
		for i := 2 * half; i < len(f); i += mmaLanes {
			pairs = append(pairs, k.Pack(f[i], f[i+1]))
		}
	}
	return pairs
}

// asFirstOperands rounds pairs in a tile's order into the first operand of a product for each mmaDepth columns.
func (k *kernelBuilder) asFirstOperands(elem tensor.DType, pairs []*ir.Value) []*ir.Value {
	word := func(pair *ir.Value) *ir.Value { return k.PackPair(elem, k.Extract(pair, 0), k.Extract(pair, 1)) }
	upper, lower := pairs[:len(pairs)/2], pairs[len(pairs)/2:]
	var operands []*ir.Value
	for j := 0; j < len(upper); j += 2 {
		operands = append(operands, k.Pack(word(upper[j]), word(lower[j]), word(upper[j+1]), word(lower[j+1])))
	}
	return operands
}

// sumColumns returns how many columns a pairing's sums take, so that each thread of a quad stores whole vectors.
func sumColumns(pair schedule.Pairing) int {
	if pair.Sum == nil {
		return 0
	}
	return roundUp(pair.HeadSize, quadThreads*chunkLanes)
}

// storeFragments stores a pairing's sums, for the warp's rows from top.
func (b *gradientBlock) storeFragments(pair schedule.Pairing, top sym.Expr, sums []*ir.Value) {
	if pair.Sum != nil {
		b.k.storeFragment(b.k.fragmentOf(sums...), false, chunkLanes, b.epilogue(pair, top))
	}
}

func (k *kernelBuilder) scaleEach(sums, rowFactors []*ir.Value) {
	for i, sum := range sums {
		sums[i] = k.scaleRows(sum, perRow(rowFactors))
	}
}

// gradientProducts are the two rounds of products in a step, on one kind of tensor cores.
type gradientProducts interface {
	// multiply returns each pairing's products, in a tile's order.
	multiply(stage sym.Expr, pairs ...stagedPairing) [][]*ir.Value
	addWeighted(stage sym.Expr, terms ...weightedColumns)
}

// weightedColumns is a product of weights with a pairing's columns, and the sums that it is added to, in place.
type weightedColumns struct {
	columns       *stagedOperand
	weights, sums []*ir.Value
}

func (pair stagedPairing) weighted(weights, sums []*ir.Value) weightedColumns {
	columns := *pair.columns
	columns.operand = columns.turned()
	return weightedColumns{&columns, columns.k.asFirstOperands(columns.elem, weights), sums}
}

// warpProducts run on mma.sync.
type warpProducts struct {
	*kernelBuilder
	top         sym.Expr
	stepColumns int
}

func (w warpProducts) multiply(stage sym.Expr, pairs ...stagedPairing) (results [][]*ir.Value) {
	for _, pair := range pairs {
		products := w.zeros(w.stepColumns/mmaColumns, mmaLanes)
		for depth := 0; depth < pair.HeadSize; depth += mmaDepth {
			x := pair.rows.loadFragments(sym.Expr{}, w.top, sym.Const(depth))
			pair.columns.multiply(pair.rows.elem, []*ir.Value{x}, stage, sym.Expr{}, depth, products)
		}
		results = append(results, w.inTileOrder(w.fragmentOf(products...)))
	}
	return results
}

func (w warpProducts) addWeighted(stage sym.Expr, terms ...weightedColumns) {
	for _, t := range terms {
		for i, x := range t.weights {
			t.columns.multiply(t.columns.elem, []*ir.Value{x}, stage, sym.Expr{}, mmaDepth*i, t.sums)
		}
	}
}

// warpgroupProducts run on wgmma. Other groups on the multiprocessor keep the tensor cores busy between the rounds.
type warpgroupProducts struct {
	*kernelBuilder
	stepColumns int
}

func (w warpgroupProducts) multiply(stage sym.Expr, pairs ...stagedPairing) (results [][]*ir.Value) {
	// wgmma does not otherwise see what the threads have copied.
	w.Signal(ir.AsyncFence, 0)
	w.Barrier()
	products := w.Through(ir.GroupFence, 0, w.zeros(len(pairs), w.stepColumns/2)...)
	for i, pair := range pairs {
		for depth := 0; depth < pair.HeadSize; depth += mmaDepth {
			a, x := pair.rows.descriptor(sym.Expr{}, sym.Expr{}, depth)
			b, y := pair.columns.descriptor(stage, sym.Expr{}, depth)
			accumulates := w.Int(ir.Bool, int64(depth))
			products[i] = w.GroupMultiply(ir.GroupProduct{Elem: a.Elem, A: a, B: b}, products[i], accumulates, x, y)
		}
	}
	w.Signal(ir.GroupCommit, 0)
	for _, product := range w.Through(ir.GroupWait, 0, products...) {
		results = append(results, w.inTileOrder(w.fragmentOf(product)))
	}
	return results
}

func (w warpgroupProducts) addWeighted(stage sym.Expr, terms ...weightedColumns) {
	terms = slices.DeleteFunc(terms, func(t weightedColumns) bool { return len(t.sums) == 0 })
	if len(terms) == 0 {
		return
	}
	var sums, weights []*ir.Value
	for _, t := range terms {
		sums, weights = append(sums, t.sums[0]), append(weights, t.weights...)
	}
	fenced := w.Through(ir.GroupFence, 0, slices.Concat(sums, weights)...)
	sums, weights = fenced[:len(terms)], fenced[len(terms):]
	for n, t := range terms {
		for i, x := range weights[n*len(t.weights):][:len(t.weights)] {
			b, y := t.columns.descriptor(stage, sym.Expr{}, mmaDepth*i)
			sums[n] = w.GroupMultiply(ir.GroupProduct{Elem: b.Elem, B: b}, sums[n], w.Int(ir.Bool, 1), x, y)
		}
	}
	w.Signal(ir.GroupCommit, 0)
	for n, sum := range w.Through(ir.GroupWait, 0, sums...) {
		terms[n].sums[0] = sum
	}
}

// withWarps does a pass on tensor cores: each warp has 16 rows, and all share the columns.
func (p gradientPass) withWarps() *emit.Launch {
	var zero sym.Expr
	threads := warpThreads * warpGradientRows / mmaRows
	k := p.newKernel(p.Nest, threads)
	top := k.thread.DivInt(warpThreads).MulInt(mmaRows)
	tile := k.fragmentTile(top, warpGradientRows, warpGradientColumns(p.widestHead()))
	k.Caps.GroupMatrix = false // TMA needs the barriers of a warp-specialised kernel.
	dots, flows := p.stage(k, p.Dots, tile), p.stage(k, p.Flows, tile)
	everyone := loaders{k.thread, threads}

	var products gradientProducts = warpProducts{k, top, tile.stepColumns}
	newSums := func(columns int) []*ir.Value { return k.zeros(columns/mmaColumns, mmaLanes) }
	hasWholePanels := tile.stepColumns == swizzleWidth || !dots.columns.transposed && !flows.columns.transposed
	if p.caps.GroupMatrix && hasWholePanels {
		products = warpgroupProducts{k, tile.stepColumns}
		newSums = func(columns int) []*ir.Value { return k.zeros(min(columns, 1), columns/2) }
	}
	dotSums, flowSums := newSums(sumColumns(p.Dots)), newSums(sumColumns(p.Flows))
	// The loop carries the sums of Dots, those of Flows, and the statistics.
	dotCount, flowCount := len(dotSums), len(flowSums)
	unpack := func(carried []*ir.Value) (ofDots, ofFlows, statistics []*ir.Value) {
		return carried[:dotCount], carried[dotCount:][:flowCount], carried[dotCount+flowCount:]
	}

	return k.eachGroup(p.blockCount(tile), func(group sym.Expr) {
		b := p.block(k, tile, group)
		fill := func(step, stage sym.Expr) {
			dots.columns.fill(b.scope, everyone, stage, b.firstColumn(step), zero)
			flows.columns.fill(b.scope, everyone, stage, b.firstColumn(step), zero)
		}
		use := func(step, stage sym.Expr, carried []*ir.Value) []*ir.Value {
			carried = slices.Clone(carried)
			ofDots, ofFlows, statistics := unpack(carried)
			scores := products.multiply(stage, dots, flows)
			s := b.step(step, scores[0], scores[1])
			if p.ByQuery {
				dDots, corrections := b.weighQueries(s, statistics)
				k.scaleEach(ofDots, corrections)
				products.addWeighted(stage, dots.weighted(dDots, ofDots))
				return carried
			}
			weights, dDots := b.weighKeys(s)
			products.addWeighted(stage, flows.weighted(weights, ofFlows), dots.weighted(dDots, ofDots))
			return carried
		}
		dots.rows.fill(b.scope, everyone, zero, b.firstRow, zero)
		flows.rows.fill(b.scope, everyone, zero, b.firstRow, zero)
		carried := slices.Concat(dotSums, flowSums, b.newStatistics())
		carried = k.multistage(b.steps, attentionStages, carried, fill, use)
		ofDots, ofFlows, statistics := unpack(slices.Clone(carried))
		if p.ByQuery {
			k.scaleEach(ofDots, b.storeStatistics(statistics))
		}
		b.storeFragments(p.Dots, top, ofDots)
		b.storeFragments(p.Flows, top, ofFlows)
	})
}
