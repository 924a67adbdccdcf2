package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Each thread has one micro-tile's height of rows.
const (
	scalarGradientThreads    = 128
	scalarGradientRowThreads = 8
	scalarGradientRows       = scalarGradientThreads / scalarGradientRowThreads * microTile
	scalarGradientRun        = scalarGradientRowThreads * microTile // columns that a row's threads cover with a vector each
)

// scalarGradientShape is a size of attention's backward pass on plain multiply-adds, which serves float32 and devices
// without tensor cores. The products are register-blocked GEMMs, and the weights pass between them through shared memory.
type scalarGradientShape struct {
	columns int // of a step
	part    int // of a product's depth, of which shared memory holds two
}

// scalarGradientFor returns the largest shape that the device has room for.
func scalarGradientFor(caps ir.Capabilities, head int) (shape scalarGradientShape, fits bool) {
	const maxSums = 160 // of a thread's 255 registers
	if caps.MaxGroupThreads < scalarGradientThreads || caps.SubgroupSize < scalarGradientRowThreads {
		return shape, false
	}
	head = roundUp(head, scalarGradientRun)
	for _, s := range []scalarGradientShape{{64, 16}, {32, 16}, {32, 8}} {
		sums := 2 * microTile * (s.columns + head) / scalarGradientRowThreads
		weights := s.columns * (scalarGradientRows + microTile)
		operands := 2 * s.part * (scalarGradientRows + s.columns + head + 3*microTile)
		if sums <= maxSums && tensor.Float32.Bytes(weights+operands) <= caps.MaxSharedBytes {
			return s, true
		}
	}
	return shape, false
}

// scalarGradient builds the kernel. The two pairings take turns with the buffers.
type scalarGradient struct {
	*gradientBlock
	rowBuffer, columnBuffer, turnedBuffer doubleBuffer
	weights                               sharedArray // by column and then row
}

func (s scalarGradientShape) build(p gradientPass) *emit.Launch {
	k := p.newKernel(p.Nest, scalarGradientThreads)
	tile := gradientTile{
		blockRows:   scalarGradientRows,
		stepColumns: s.columns,
		columns:     k.scalarGradientVectors(s.columns),
		lanes:       microTile,
		rowThreads:  scalarGradientRowThreads,
	}
	for i := range microTile {
		tile.rows = append(tile.rows, k.thread.DivInt(scalarGradientRowThreads).MulInt(microTile).AddInt(i))
	}
	head := roundUp(p.widestHead(), scalarGradientRun)
	w := &scalarGradient{
		rowBuffer:    k.newDoubleBuffer(operand{}, tensor.Float32, blockShape{tile.blockRows, s.part}),
		columnBuffer: k.newDoubleBuffer(operand{}, tensor.Float32, blockShape{s.columns, s.part}),
		turnedBuffer: k.newDoubleBuffer(operand{}, tensor.Float32, blockShape{head, s.part}),
	}
	w.weights = k.newSharedArray(tensor.Float32, s.columns*w.rowBuffer.pitch())
	// The loop carries the sums of Dots, those of Flows, and the statistics.
	dotCount, flowCount := scalarSumVectors(p.Dots), scalarSumVectors(p.Flows)
	unpack := func(carried []*ir.Value) (ofDots, ofFlows, statistics []*ir.Value) {
		return carried[:dotCount], carried[dotCount:][:flowCount], carried[dotCount+flowCount:]
	}

	return k.eachGroup(p.blockCount(tile), func(group sym.Expr) {
		w.gradientBlock = p.block(k, tile, group)
		carried := slices.Concat(k.zeros(dotCount+flowCount, microTile), w.newStatistics())
		carried = k.Repeat(w.steps, carried, func(step sym.Expr, carried []*ir.Value) []*ir.Value {
			carried = slices.Clone(carried)
			ofDots, ofFlows, statistics := unpack(carried)
			scores := w.step(step, w.multiply(p.Dots, step), w.multiply(p.Flows, step))
			if p.ByQuery {
				dDots, corrections := w.weighQueries(scores, statistics)
				w.scaleRows(ofDots, corrections)
				w.addWeighted(p.Dots, step, dDots, ofDots)
				return carried
			}
			weights, dDots := w.weighKeys(scores)
			w.addWeighted(p.Flows, step, weights, ofFlows)
			w.addWeighted(p.Dots, step, dDots, ofDots)
			return carried
		})
		ofDots, ofFlows, statistics := unpack(slices.Clone(carried))
		if p.ByQuery {
			w.scaleRows(ofDots, w.storeStatistics(statistics))
		}
		w.store(p.Dots, ofDots)
		w.store(p.Flows, ofFlows)
	})
}

// scalarSumVectors returns how many vectors a thread needs for a pairing's sums.
func scalarSumVectors(pair schedule.Pairing) int {
	if pair.Sum == nil {
		return 0
	}
	return microTile * ceilDiv(pair.HeadSize, scalarGradientRun)
}

// scalarGradientVectors returns where the thread's vectors start, among so many columns.
func (k *kernelBuilder) scalarGradientVectors(columns int) (starts []sym.Expr) {
	for first := 0; first < columns; first += scalarGradientRun {
		starts = append(starts, k.thread.ModInt(scalarGradientRowThreads).MulInt(microTile).AddInt(first))
	}
	return starts
}

func (w *scalarGradient) scaleRows(sums, factors []*ir.Value) {
	for n, sum := range sums {
		sums[n] = w.k.Mul(sum, factors[n*microTile/len(sums)])
	}
}

// addOuterProduct adds to sums the products of the thread's rows of one operand with its vectors of the other.
func (w *scalarGradient) addOuterProduct(sums []*ir.Value, rows *ir.Value, load func(first sym.Expr) *ir.Value) {
	across := len(sums) / microTile
	for j, start := range w.k.scalarGradientVectors(across * scalarGradientRun) {
		columns := load(start)
		for i := range microTile {
			sums[i*across+j] = w.k.MultiplyAdd(w.k.Extract(rows, i), columns, sums[i*across+j])
		}
	}
}

// inParts is a main loop with double buffers. fetch starts the loads of a part, and add multiplies one.
func (w *scalarGradient) inParts(
	count int, sums []*ir.Value,
	fetch func(part sym.Expr) (put func(buffer sym.Expr)),
	add func(part sym.Expr, sums []*ir.Value),
) []*ir.Value {
	k := w.k
	parts := sym.Const(count)
	k.Pin() // The rows are the same in every step, but there are no registers to keep them in.
	putFirst := fetch(sym.Expr{})
	putFirst(sym.Expr{})
	k.Barrier()
	return k.Repeat(parts, sums, func(part sym.Expr, sums []*ir.Value) []*ir.Value {
		putNext := fetch(k.nextStep(part, parts, parts))
		sums = slices.Clone(sums)
		add(part, sums)
		putNext(part.AddInt(1).ModInt(2))
		k.Barrier()
		return sums
	})
}

// multiply returns a pairing's products of the thread's rows with its columns of a step.
func (w *scalarGradient) multiply(pair schedule.Pairing, step sym.Expr) []*ir.Value {
	rows, columns := w.rowBuffer, w.columnBuffer
	rows.operand, columns.operand = w.operands(pair)
	depth := rows.depth
	fetch := func(part sym.Expr) func(buffer sym.Expr) {
		putRows := rows.fetch(w.scope, w.firstRow, part.MulInt(depth), scalarGradientThreads)
		putColumns := columns.fetch(w.scope, w.firstColumn(step), part.MulInt(depth), scalarGradientThreads)
		return func(buffer sym.Expr) {
			putRows(buffer)
			putColumns(buffer)
		}
	}
	add := func(part sym.Expr, sums []*ir.Value) {
		for i := range depth {
			w.addOuterProduct(sums, rows.reader(part.ModInt(2), i)(w.rows[0]), columns.reader(part.ModInt(2), i))
		}
	}
	return w.inParts(ceilDiv(pair.HeadSize, depth), w.k.zeros(microTile*len(w.columns), microTile), fetch, add)
}

// addWeighted adds a step's columns of a pairing, times their weights, to sums.
func (w *scalarGradient) addWeighted(pair schedule.Pairing, step sym.Expr, weights, sums []*ir.Value) {
	if pair.Sum == nil {
		return
	}
	k := w.k
	at := func(column sym.Expr) sym.Expr { return column.MulInt(w.rowBuffer.pitch()).Add(w.rows[0]) }
	for j, start := range w.columns {
		for lane := range microTile {
			ofColumn := make([]*ir.Value, microTile)
			for i := range ofColumn {
				ofColumn[i] = k.Extract(weights[i*len(w.columns)+j], lane)
			}
			w.weights.store(at(start.AddInt(lane)), k.Pack(ofColumn...))
		}
	}
	turned := w.turnedBuffer
	_, columns := w.operands(pair)
	turned.operand = columns.turned()
	depth := turned.depth
	fetch := func(part sym.Expr) func(buffer sym.Expr) {
		return turned.fetch(w.scope, sym.Expr{}, w.firstColumn(step).Add(part.MulInt(depth)), scalarGradientThreads)
	}
	add := func(part sym.Expr, sums []*ir.Value) {
		for i := range depth {
			rows := w.weights.load(at(part.MulInt(depth).AddInt(i)), microTile)
			w.addOuterProduct(sums, rows, turned.reader(part.ModInt(2), i))
		}
	}
	copy(sums, w.inParts(w.stepColumns/depth, sums, fetch, add))
}

func (w *scalarGradient) store(pair schedule.Pairing, sums []*ir.Value) {
	across := len(sums) / microTile
	starts := w.k.scalarGradientVectors(across * scalarGradientRun)
	finish := w.epilogue(pair, sym.Expr{})
	for n, sum := range sums {
		w.k.Commit(finish(w.rows[n/across], starts[n%across], sum))
	}
}
