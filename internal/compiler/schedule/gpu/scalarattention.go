package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// scalarAttentionThreads is the size of a group. A thread holds up to 200 sums, so two groups fill the registers.
const scalarAttentionThreads = 128

// scalarAttentionShape is a size of FlashAttention on plain multiply-adds, which serves float32 and
// devices without tensor cores. Both products are register-blocked GEMMs, and the weights
// pass from one to the other through shared memory.
type scalarAttentionShape struct {
	rowThreads int // neighbours that share a query
	rows, keys int // of the scores that each thread holds
}

var scalarAttentionShapes = []scalarAttentionShape{
	{8, 8, 8}, {16, 8, 8}, {16, 8, 4}, {8, 4, 8}, {16, 4, 8}, {16, 4, 4}, {8, 4, 4},
}

// scalarAttentionBlocks is the blocks of the operands, of which shared memory holds two each.
type scalarAttentionBlocks struct{ q, k, v blockShape }

func (s scalarAttentionShape) blocks(depth, features int) scalarAttentionBlocks {
	const shortStep, longStep = 8, 16
	queries := scalarAttentionThreads / s.rowThreads * s.rows
	columns := roundUp(features, s.rowThreads*microTile)
	depthStep, keyStep := longStep, longStep
	if roundUp(depth, shortStep)%longStep != 0 {
		depthStep = shortStep
	}
	if columns >= scalarAttentionThreads && columns*shortStep%(scalarAttentionThreads*microTile) == 0 {
		keyStep = shortStep
	}
	return scalarAttentionBlocks{
		q: blockShape{queries, depthStep},
		k: blockShape{s.rowThreads * s.keys, depthStep},
		v: blockShape{columns, keyStep},
	}
}

// fits reports whether the device has the threads, registers and shared memory for the shape.
func (s scalarAttentionShape) fits(caps ir.Capabilities, depth, features int) bool {
	maxSums := 160 // of a thread's 255 registers
	if hasFewRegisters(caps) {
		maxSums = 48
	}
	b := s.blocks(depth, features)
	floats := b.k.outer * (b.q.outer + microTile) // the weights
	for _, block := range []blockShape{b.q, b.k, b.v} {
		floats += 2 * block.depth * (block.outer + microTile)
	}
	sums := s.rows * (s.keys + b.v.outer/s.rowThreads)
	hasThreads := caps.MaxGroupThreads >= scalarAttentionThreads && caps.SubgroupSize >= s.rowThreads
	return hasThreads && sums <= maxSums && tensor.Float32.Bytes(floats) <= caps.MaxSharedBytes
}

func hasScalarAttention(caps ir.Capabilities, depth, features int) bool {
	return slices.ContainsFunc(scalarAttentionShapes, func(s scalarAttentionShape) bool {
		return s.fits(caps, depth, features)
	})
}

// cost estimates the instructions of a thread on the busiest multiprocessor.
func (s scalarAttentionShape) cost(a *attention) int {
	const loadCost = 2     // of an element from shared memory, in multiply-adds
	const softmaxCost = 12 // of a score, likewise
	b := s.blocks(a.depth, a.features)
	outerProduct := func(columns int) int { return s.rows*columns + loadCost*(s.rows+columns) }
	step := a.depth*outerProduct(s.keys) + softmaxCost*s.rows*s.keys + b.k.outer*outerProduct(b.v.outer/s.rowThreads)
	groups := a.sizeClass(a.batchAndSplit()) * ceilDiv(a.guards.Class(a.Query.Size), b.q.outer)
	return ceilDiv(groups, a.caps.Multiprocessors) * ceilDiv(a.guards.Class(a.Key.Size), b.k.outer) * step
}

func (a *attention) withScalars() *emit.Launch {
	shapes := slices.DeleteFunc(slices.Clone(scalarAttentionShapes), func(s scalarAttentionShape) bool {
		return !s.fits(a.caps, a.depth, a.features)
	})
	best := slices.MinFunc(shapes, func(s, t scalarAttentionShape) int { return s.cost(a) - t.cost(a) })
	return best.build(a)
}

// scalarAttention builds the kernel. Its sums are lists of vectors: by the thread's rows, then across.
type scalarAttention struct {
	scalarAttentionShape
	*queryBlock
	queryBuffer, keyBuffer, valueBuffer doubleBuffer
	weights                             sharedArray // by key and then query
}

func (s scalarAttentionShape) build(a *attention) *emit.Launch {
	blocks := s.blocks(a.depth, a.features)
	k := a.newKernel(a.nest, scalarAttentionThreads)
	w := &scalarAttention{
		scalarAttentionShape: s,
		queryBuffer:          k.newDoubleBuffer(a.q, tensor.Float32, blocks.q),
		keyBuffer:            k.newDoubleBuffer(a.k, tensor.Float32, blocks.k),
		valueBuffer:          k.newDoubleBuffer(a.v, tensor.Float32, blocks.v),
	}
	w.weights = k.newSharedArray(tensor.Float32, blocks.k.outer*w.queryBuffer.pitch())
	across := blocks.v.outer / s.rowThreads / microTile

	return k.eachGroup(a.blockCount(blocks.q.outer), func(group sym.Expr) {
		w.queryBlock = a.queryBlock(k, group, blocks.q.outer, blocks.k.outer)
		// The loop carries the rows' maxima, the thread's shares of their sums, and the outputs.
		carried := slices.Concat(
			slices.Repeat([]*ir.Value{k.minusInfinity()}, s.rows), k.zeros(s.rows, 1), k.zeros(s.rows*across, microTile))
		carried = k.Repeat(w.steps, carried, func(step sym.Expr, carried []*ir.Value) []*ir.Value {
			dots := w.multiplyQK(step)
			putValues := w.fetchValues(step, sym.Expr{})
			outputs := carried[2*s.rows:]
			w.softmaxStep(step, dots, carried[:s.rows], carried[s.rows:][:s.rows], outputs)
			putValues(sym.Expr{})
			k.Barrier()
			copy(outputs, w.multiplyPV(step, slices.Clone(outputs)))
			return carried
		})
		for i := range s.rows {
			outputs := carried[2*s.rows+i*across:][:across]
			w.storeRow(w.row(i), carried[i], k.butterfly(ir.Add, carried[s.rows+i], s.rowThreads), outputs)
		}
	})
}

// row returns the thread's i-th row in the block.
func (w *scalarAttention) row(i int) sym.Expr {
	threadsDown := scalarAttentionThreads / w.rowThreads
	first := w.builder.thread.DivInt(w.rowThreads).MulInt(microTile)
	return first.AddInt(i/microTile*threadsDown*microTile + i%microTile)
}

// column returns where the thread's j-th vector starts, among keys or features.
func (w *scalarAttention) column(j int) sym.Expr {
	return w.builder.thread.ModInt(w.rowThreads).AddInt(j * w.rowThreads).MulInt(microTile)
}

// addOuterProduct adds to sums the products of the thread's rows of one operand with its columns of the other.
func (w *scalarAttention) addOuterProduct(sums []*ir.Value, loadRows, loadColumns func(first sym.Expr) *ir.Value) {
	k := w.builder
	across := len(sums) / w.rows
	var x, y []*ir.Value
	for i := 0; i < w.rows; i += microTile {
		x = append(x, loadRows(w.row(i)))
	}
	for j := range across {
		y = append(y, loadColumns(w.column(j)))
	}
	for n, sum := range sums {
		i, j := n/across, n%across
		sums[n] = k.MultiplyAdd(k.Extract(x[i/microTile], i%microTile), y[j], sum)
	}
}

// multiplyQK returns the products of the thread's queries with its keys of a step.
func (w *scalarAttention) multiplyQK(step sym.Expr) []*ir.Value {
	k := w.builder
	fetch := func(part sym.Expr) (put func(buffer sym.Expr)) {
		depth := part.MulInt(w.queryBuffer.depth)
		putQueries := w.queryBuffer.fetch(w.scope, w.firstQuery, depth, scalarAttentionThreads)
		putKeys := w.keyBuffer.fetch(w.scope, w.firstKey(step), depth, scalarAttentionThreads)
		return func(buffer sym.Expr) {
			putQueries(buffer)
			putKeys(buffer)
			k.Barrier()
		}
	}
	k.Pin() // The queries are the same in every step, but there are no registers to keep them in.
	putFirst := fetch(sym.Expr{})
	putFirst(sym.Expr{})
	parts := sym.Const(ceilDiv(w.depth, w.queryBuffer.depth))
	dots := k.zeros(w.rows*w.keys/microTile, microTile)
	return k.Repeat(parts, dots, func(part sym.Expr, dots []*ir.Value) []*ir.Value {
		putNext := fetch(k.nextStep(part, parts, parts))
		for depth := range w.queryBuffer.depth {
			w.addOuterProduct(dots, w.queryBuffer.reader(part.ModInt(2), depth), w.keyBuffer.reader(part.ModInt(2), depth))
		}
		putNext(part.AddInt(1).ModInt(2))
		return dots
	})
}

func (w *scalarAttention) fetchValues(step, part sym.Expr) (put func(buffer sym.Expr)) {
	key := w.firstKey(step).Add(part.MulInt(w.valueBuffer.depth))
	return w.valueBuffer.fetch(w.scope, sym.Expr{}, key, scalarAttentionThreads)
}

// multiplyPV adds a step's weighted values to outputs. The first part of the values is in its buffer already.
func (w *scalarAttention) multiplyPV(step sym.Expr, outputs []*ir.Value) []*ir.Value {
	k := w.builder
	parts := sym.Const(w.stepKeys / w.valueBuffer.depth)
	return k.Repeat(parts, outputs, func(part sym.Expr, outputs []*ir.Value) []*ir.Value {
		putNext := w.fetchValues(step, k.nextStep(part, parts, parts))
		for i := range w.valueBuffer.depth {
			line := part.MulInt(w.valueBuffer.depth).AddInt(i).MulInt(w.queryBuffer.pitch())
			loadWeights := func(row sym.Expr) *ir.Value { return w.weights.load(line.Add(row), microTile) }
			w.addOuterProduct(outputs, loadWeights, w.valueBuffer.reader(part.ModInt(2), i))
		}
		putNext(part.AddInt(1).ModInt(2))
		k.Barrier()
		return outputs
	})
}

// softmaxStep puts the weights of a step's products in shared memory, and updates rowMax, rowSum and outputs.
func (w *scalarAttention) softmaxStep(step sym.Expr, dots, rowMax, rowSum, outputs []*ir.Value) {
	k := w.builder
	across := w.keys / microTile
	weights := slices.Clone(w.scores(step, dots, func(n int) (row, column sym.Expr) {
		return w.row(n / across), w.column(n % across)
	}))
	for i := range w.rows {
		ofRow := weights[i*across:][:across]
		ownMax := k.ReduceLanes(ir.Max, k.combine(ir.Max, ofRow))
		newMax := k.Op(ir.Max, rowMax[i], k.butterfly(ir.Max, ownMax, w.rowThreads))
		for j, score := range ofRow {
			ofRow[j] = w.weight(score, newMax)
		}
		correction := w.weight(rowMax[i], newMax)
		rowMax[i] = newMax
		rowSum[i] = k.MultiplyAdd(rowSum[i], correction, k.ReduceLanes(ir.Add, k.combine(ir.Add, ofRow)))
		vectors := len(outputs) / w.rows
		for n := i * vectors; n < (i+1)*vectors; n++ {
			outputs[n] = k.Mul(outputs[n], correction)
		}
	}
	for i := 0; i < w.rows; i += microTile {
		for key := range w.keys {
			ofKey := make([]*ir.Value, microTile)
			for lane := range ofKey {
				ofKey[lane] = k.Extract(weights[(i+lane)*across+key/microTile], key%microTile)
			}
			line := w.column(key / microTile).AddInt(key % microTile).MulInt(w.queryBuffer.pitch())
			w.weights.store(line.Add(w.row(i)), k.Pack(ofKey...))
		}
	}
}

// storeRow divides a row's weighted values by the sum of its weights, and runs the epilogue.
func (w *scalarAttention) storeRow(row sym.Expr, rowMax, rowSum *ir.Value, outputs []*ir.Value) {
	k := w.builder
	factor := k.Float(ir.F32, 1)
	if w.split != nil {
		w.storeSplitState(w.bindQuery(row).Masked(k.isZero(k.thread.ModInt(w.rowThreads))), rowMax, rowSum)
	} else {
		factor = k.Op(ir.Div, factor, rowSum)
	}
	finish := w.epilogue(row, 0)
	var pending []emit.Pending
	for j, output := range outputs {
		pending = append(pending, finish(sym.Expr{}, w.column(j), k.Mul(output, factor))...)
	}
	k.Commit(pending)
}
