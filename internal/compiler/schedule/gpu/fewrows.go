package gpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// fewRows is a product of a few rows with large weights, as in decoding. Its work is to read the weights once, so they
// go straight to registers, and the first are on their way before the kernel ahead has ended. A warp takes some panels
// of 16 columns, and the warps of a group share their depth.
type fewRows struct {
	job
	nest   *loop.Nest
	rows   operand
	stream weightStream
	fewRowsShape
	split *sym.Var // counts the groups that share the depth, or is nil
}

// weightStream is a form of weights, and a way to multiply them.
type weightStream interface {
	// load reads a thread's share of one step of a panel. It reads nothing, and stands for zeros, unless inside holds.
	load(k *kernelBuilder, panel, step sym.Expr, inside *ir.Value) []*ir.Value
	buffers() []*loop.Tensor
	// multiplier returns the function that adds, to the sums of a tile of rows, their products with a slice
	// of the step. run has the thread's 8 elements of each of its rows.
	multiplier(k *kernelBuilder, loaded []*ir.Value, slice int) func(run, sums *ir.Value) *ir.Value
	form() streamForm
}

// streamForm is what a kernel must know of a weightStream.
type streamForm struct {
	slices   int // in a step
	isPacked bool
	words    int // that a thread loads in a step
	// onTensorCores says that a tile is 8 rows, one for each quad, and its sums are those of an mma.sync. If not,
	// a tile is one row, and each thread has a part of the sums of its two columns.
	onTensorCores bool
}

func (f streamForm) tileRows() int {
	if f.onTensorCores {
		return mmaColumns
	}
	return 1
}

// With more words in a step, a kernel would spill.
const (
	mostWordsToDouble        = 12 // those of Q4_0, for two panels or two steps in flight
	mostWordsAtFullResidence = 18 // those of Q5_K
)

type fewRowsShape struct {
	tiles, panels int // of a warp
	across, deep  int // warps of a group, side by side and along the depth
	splits        int
	inFlight      int  // steps that a warp loads at once
	resident      int  // threads that a multiprocessor should hold
	isStaged      bool // the rows go through shared memory, for the warps that are side by side to share
}

// sumsPitch returns the length of a row of partial sums. Its padding puts the rows of a quad's threads in different banks.
func (s fewRowsShape) sumsPitch() int { return s.across*s.panels*panelColumns + quadThreads }

// The most rows that fewRows takes. With 16 of dense weights, a tile was as fast on an H200. With more than
// 128 of packed ones, it would decode them more often than expanding them costs.
const (
	mostDenseRows  = 8
	mostPackedRows = 128
	// mostRecurrentRows is for a step of a recurrence, where a tile would wait for each block of the depth in turn.
	mostRecurrentRows = 64
)

// withFewRows returns the launches of a product that suits fewRows, or nil.
func (j job) withFewRows(n *loop.Nest) []*emit.Launch {
	p := n.Product
	f := &fewRows{job: j, nest: n, rows: newOperand(p.A, p.Rows, p.Depth), stream: j.streamOf(n)}
	if f.stream == nil || j.caps.SubgroupSize < quadThreads {
		return nil
	}
	f.fewRowsShape = f.chooseShape()
	if n.Step != nil && !f.stream.form().isPacked {
		f.fewRowsShape = f.recurrentShape()
	}
	if f.splits == 1 {
		return []*emit.Launch{f.build()}
	}
	f.split = sym.NewIndex("split", sym.Const(f.splits))
	partial := *n
	partial.Stores = []loop.Store{scratchStore("partial sums", slices.Concat([]*sym.Var{f.split}, n.Points()), p.Result)}
	f.nest = &partial
	whole := loop.Reduction{Op: ir.Add, Body: storedElement(partial.Stores[0])}.Fold([]*sym.Var{f.split})
	return []*emit.Launch{f.build(), j.elementWise(n.StoresWith(n.Points(), p.Result, whole))}
}

// streamOf returns the way to read a product's weights, or nil if it has too many rows or no such weights.
func (j job) streamOf(n *loop.Nest) weightStream {
	p := n.Product
	rows := sym.Count(p.Rows)
	_, hasMMA := j.caps.Matrix(ir.WarpMultiply, p.Operand, p.Operand)
	hasMMA = hasMMA && isHalf(p.Operand)
	if w := packedWeightsOf(p); w != nil {
		if hasMMA && j.caps.HasPairFMA(w.factors) && w.fitsPairs() && j.guards.AtMost(rows, mostPackedRows) {
			return packedPairs{w}
		} else if j.guards.AtMost(rows, mostScalarRows(hasTensorCores(j.caps, p.Operand))) {
			return packedScalars{w}
		}
		return nil
	}
	const leastWeights = 1 << 18 // Smaller products end too soon for the way that they are read to matter.
	weights := newOperand(p.B, p.Columns, p.Depth)
	if !hasMMA || len(p.Batch) > 0 || p.B.Kind != loop.Element || !isWeight(p.B.Tensor) {
		return nil
	}
	if weights.transposed || weights.copyLanes(j.guards, p.Operand) != chunkLanes {
		return nil
	}
	count, fixed := sym.Count(p.Columns).Mul(sym.Count(p.Depth)).Int()
	if fixed && n.Step != nil && j.guards.AtMost(rows, mostRecurrentRows) {
		return denseHalves{weights, p.Operand}
	}
	if !fixed || count < leastWeights || !j.guards.AtMost(rows, mostDenseRows) || j.guards.AtMost(rows, 1) {
		return nil
	}
	return denseHalves{weights, p.Operand}
}

// mostScalarRows is where multiply-adds on packed weights become slower than a tile on expanded ones.
func mostScalarRows(hasTensorCores bool) int {
	if hasTensorCores {
		return 16
	}
	return 64
}

func (f *fewRows) panelCount() int {
	return ceilDiv(f.sizeClass(f.nest.Product.Columns), panelColumns)
}

func (f *fewRows) stepCount() int {
	return ceilDiv(f.sizeClass(f.rows.depth), f.stream.form().slices*sliceDepth)
}

// chooseShape has the numbers that were fastest on an H200, for Llama's layers.
func (f *fewRows) chooseShape() fewRowsShape {
	const (
		mostTiles, mostPanels = 4, 2
		usualWarps            = 8
		stagedAcross          = 4
		leastStagedRows       = 4
		denseInFlight         = 2
		leastRounds           = 2 // of each split
	)
	form := f.stream.form()
	rows := f.sizeClass(f.rows.outer)
	s := fewRowsShape{tiles: min(ceilDiv(rows, form.tileRows()), mostTiles), across: 1, splits: 1}
	s.panels = 1
	if form.words <= mostWordsToDouble {
		s.panels = min(s.tiles, mostPanels)
	}
	s.isStaged = form.onTensorCores && f.caps.AsyncCopy && form.isPacked && rows >= leastStagedRows
	warps := usualWarps
	wantedGroups := f.caps.Multiprocessors * 3 / 4
	if s.isStaged {
		s.across = stagedAcross
		wantedGroups *= 2
	} else if f.panelCount() <= 2*f.caps.Multiprocessors*s.panels {
		warps *= 2
	}
	warps = f.groupThreads(warps*warpThreads) / warpThreads
	s.deep = min(warps/s.across, ceilPower(f.stepCount()))
	warpSums := s.tiles * form.tileRows() * s.sumsPitch()
	s.deep = min(s.deep, floorPower(f.caps.MaxSharedBytes/tensor.Float32.Bytes(warpSums)))
	groups := ceilDiv(f.panelCount(), s.panels*s.across) * ceilDiv(rows, s.tiles*form.tileRows())
	for groups*s.splits < wantedGroups && 2*s.splits*s.deep*leastRounds <= f.stepCount() {
		s.splits *= 2
	}
	s.inFlight = 1
	if !form.isPacked {
		s.inFlight = min(denseInFlight, ceilDiv(f.stepCount(), s.deep*s.splits))
	}
	s.resident = streamingThreads
	if s.isStaged || s.tiles > 1 || !form.isPacked || form.words > mostWordsAtFullResidence {
		s.resident /= 2
	}
	// Vulkan's driver chooses a kernel's registers for itself. There, two steps in flight were slower.
	if form.onTensorCores && f.caps.AsyncCopy && form.words <= mostWordsToDouble && s.tiles == 1 {
		return f.withTwoInFlight(s)
	}
	if form.onTensorCores && s.resident == streamingThreads && f.waves(s) > 1 {
		s.deep = max(s.deep/2, 1) // On an H100, half as many waves were 2 to 7% faster with weights of Q4_K's form.
	}
	return s
}

// withTwoInFlight returns s with two steps in flight where that should be faster. The registers must have room for them.
func (f *fewRows) withTwoInFlight(s fewRowsShape) fewRowsShape {
	const (
		resident     = 896       // which leaves each thread 72 registers
		stagingBytes = 132 << 10 // that two groups need
	)
	doubled := s
	doubled.inFlight = 2
	if s.isStaged { // On an H100, Llama's layers with 8 rows were 1.1 times as fast.
		if f.caps.MaxSharedBytes >= stagingBytes && f.stepCount() >= 2*doubled.inFlight*s.deep*s.splits {
			return doubled
		}
		return s
	}
	if f.waves(s) <= 1 {
		return s
	}
	// Smaller groups may leave less of the last wave empty. On an H100 that made layers up to 1.2 times as fast.
	best := s
	doubled.resident = resident
	for _, deep := range []int{s.deep / 4, s.deep / 2} {
		doubled.deep = deep
		if deep > 0 && f.waveFill(doubled) > f.waveFill(best) {
			best = doubled
		}
	}
	return best
}

// waves returns how many times the groups of a shape with one tile, one panel and no split fill the device.
func (f *fewRows) waves(s fewRowsShape) float64 {
	slots := s.resident / (s.deep * warpThreads) * f.caps.Multiprocessors
	return float64(f.panelCount()) / float64(slots)
}

// waveFill returns the share of the device that those waves use. A last one that is part empty cannot keep memory busy.
func (f *fewRows) waveFill(s fewRowsShape) float64 { return f.waves(s) / math.Ceil(f.waves(s)) }

// recurrentShape is for weights that stay in the cache. It has the whole depth in flight at once, if it can.
func (f *fewRows) recurrentShape() fewRowsShape {
	const mostTiles, panels, mostWarps, mostInFlight = 2, 2, 8, 2
	s := fewRowsShape{panels: panels, across: 1, splits: 1, resident: streamingThreads / 2}
	s.tiles = min(ceilDiv(f.sizeClass(f.rows.outer), mmaColumns), mostTiles)
	s.inFlight = min(ceilDiv(f.stepCount(), mostWarps), mostInFlight)
	s.deep = min(ceilDiv(f.stepCount(), s.inFlight), mostWarps)
	return s
}

// warpShare is the part of the product that a warp takes.
type warpShare struct {
	*fewRows
	k                           *kernelBuilder
	firstRow, firstPanel, share sym.Expr
}

func (f *fewRows) build() *emit.Launch {
	form := f.stream.form()
	k := f.newKernel(f.nest, f.across*f.deep*warpThreads)
	k.keepResident(f.resident)
	k.shortenLookups(f.nest)
	warp := k.thread.DivInt(warpThreads)
	// Groups with the same weights are neighbours, so that the cache serves all but the first.
	grid := []sym.Expr{
		sym.Const(ceilDiv(f.panelCount(), f.panels*f.across)),
		sym.Const(f.splits),
		sym.Count(f.rows.outer).CeilDivInt(f.tiles * form.tileRows()),
	}
	if f.guards.AtMost(grid[2], 1) {
		grid[2] = sym.Const(1)
	}
	if grid[2].Is(1) && f.nest.Step == nil {
		for _, buffer := range f.stream.buffers() {
			k.markStreamed(buffer)
		}
	}
	return k.eachGroup(sym.Product(grid), func(group sym.Expr) {
		at := sym.Unflatten(group, grid)
		w := warpShare{
			fewRows: f, k: k,
			firstRow:   at[2].MulInt(f.tiles * form.tileRows()),
			firstPanel: at[0].MulInt(f.across).Add(warp.DivInt(f.deep)).MulInt(f.panels),
			share:      at[1],
		}
		scope := k.Scope()
		if f.split != nil {
			scope = scope.With(f.split, at[1])
		}
		w.store(scope, at[0].MulInt(f.across*f.panels*panelColumns), w.sums())
	})
}

// roundSteps returns how many steps a group takes in a round. They are neighbours.
func (w warpShare) roundSteps() int { return w.inFlight * w.deep }

func (w warpShare) rounds() int { return ceilDiv(w.stepCount(), w.roundSteps()*w.splits) }

func (w warpShare) firstStep(round sym.Expr) sym.Expr {
	return round.MulInt(w.splits).Add(w.share).MulInt(w.roundSteps())
}

// stepInRound returns the i-th step of the warp, counted from the group's first.
func (w warpShare) stepInRound(i int) sym.Expr {
	return w.k.thread.DivInt(warpThreads).ModInt(w.deep).AddInt(i * w.deep)
}

// load reads the weights of a round, step by step and panel by panel.
func (w warpShare) load(round sym.Expr) (loaded []*ir.Value) {
	k := w.k
	for i := range w.inFlight {
		for p := range w.panels {
			panel, step := w.firstPanel.AddInt(p), w.firstStep(round).Add(w.stepInRound(i))
			inside := k.Both(k.below(panel, sym.Const(w.panelCount())), k.below(step, sym.Const(w.stepCount())))
			loaded = append(loaded, w.stream.load(k, panel, step, inside)...)
		}
	}
	return loaded
}

// multiply adds the products of a round to the sums of each panel and tile.
func (w warpShare) multiply(loaded, sums []*ir.Value, read rowReader) []*ir.Value {
	k, form := w.k, w.stream.form()
	sums = slices.Clone(sums)
	each := len(loaded) / (w.inFlight * w.panels)
	var row sym.Expr
	if form.onTensorCores {
		row = w.rowOfColumn(k.fragmentRow(0))
	}
	for i := range w.inFlight {
		for slice := range form.slices {
			depth := w.stepInRound(i).MulInt(form.slices).AddInt(slice).MulInt(sliceDepth).Add(k.runInSlice())
			runs := make([]*ir.Value, w.tiles)
			for tile := range runs {
				runs[tile] = read(row.AddInt(tile*form.tileRows()), depth)
			}
			for p := range w.panels {
				add := w.stream.multiplier(k, loaded[(i*w.panels+p)*each:][:each], slice)
				for tile, run := range runs {
					sums[p*w.tiles+tile] = add(run, sums[p*w.tiles+tile])
				}
			}
		}
	}
	return sums
}

// rowOfColumn returns the row of a tile that a column of mma.sync's result stands for.
// Neighbouring quads read staged rows that are four apart, which the swizzle keeps in different banks.
func (w warpShare) rowOfColumn(column sym.Expr) sym.Expr {
	if !w.isStaged {
		return column
	}
	return column.ModInt(2).MulInt(mmaColumns / 2).Add(column.DivInt(2))
}

// runInSlice returns where the thread's 8 elements lie in a slice of the depth.
func (k *kernelBuilder) runInSlice() sym.Expr { return k.thread.ModInt(quadThreads).MulInt(chunkLanes) }

// rowReader gives the run of a row that starts at a depth. Both count from the group's first in the round.
type rowReader func(row, depth sym.Expr) *ir.Value

func (w warpShare) stepDepth() int { return w.stream.form().slices * sliceDepth }

// sums is the main loop. It carries the sums, and then the weights of the next round, which are loaded during this one.
func (w warpShare) sums() []*ir.Value {
	lanes := 2
	if w.stream.form().onTensorCores {
		lanes = mmaLanes
	}
	k, count := w.k, w.panels*w.tiles
	carried := append(k.zeros(count, lanes), w.load(sym.Expr{})...)
	turn := func(round sym.Expr, carried []*ir.Value, read rowReader) []*ir.Value {
		next := w.load(round.AddInt(1))
		return slices.Concat(w.multiply(carried[count:], carried[:count], read), next)
	}
	if w.isStaged {
		return w.eachStagedRound(carried, turn)[:count]
	}
	direct := func(round sym.Expr) rowReader {
		return func(row, depth sym.Expr) *ir.Value {
			depth = w.firstStep(round).MulInt(w.stepDepth()).Add(depth)
			// A row past the end is never stored. Reading the last again spares a mask and its zeros.
			row = sym.Min(w.firstRow.Add(row), sym.Count(w.rows.outer).AddInt(-1))
			return w.rows.load(k, k.Scope(), row, depth, chunkLanes)
		}
	}
	lastRound := sym.Const(w.rounds() - 1)
	carried = k.Repeat(lastRound, carried, func(round sym.Expr, carried []*ir.Value) []*ir.Value {
		return turn(round, carried, direct(round))
	})
	return w.multiply(carried[count:], carried[:count], direct(lastRound))
}

// eachStagedRound takes each turn with the round's rows in shared memory.
func (w warpShare) eachStagedRound(carried []*ir.Value, turn func(sym.Expr, []*ir.Value, rowReader) []*ir.Value) []*ir.Value {
	const stages = 2
	k := w.k
	k.Caps.GroupMatrix = false // TMA needs the barriers of a warp-specialised kernel.
	everyone := loaders{k.thread, w.across * w.deep * warpThreads}
	lines := max(w.tiles*mmaColumns, everyone.count*chunkBytes/ir.SwizzleBytes) // Each thread copies a chunk at least.
	rows := w.rows
	rows.transposed = false
	block := blockShape{lines, w.roundSteps() * w.stepDepth()}
	staged := k.stage(rows, w.nest.Product.Operand, nil, staging{block, stages, false})
	fill := func(round, stage sym.Expr) {
		staged.fill(k.Scope(), everyone, stage, w.firstRow, w.firstStep(round).MulInt(w.stepDepth()))
	}
	use := func(round, stage sym.Expr, carried []*ir.Value) []*ir.Value {
		return turn(round, carried, func(row, depth sym.Expr) *ir.Value {
			at, index := staged.address(stage, row, depth, chunkLanes)
			return k.Load(at, chunkLanes, index, nil)
		})
	}
	return k.multistage(sym.Const(w.rounds()), stages, carried, fill, use)
}

// store adds up the warps' sums through shared memory, and runs the epilogue with a thread for each result.
func (w warpShare) store(scope *emit.Scope, firstColumn sym.Expr, sums []*ir.Value) {
	k, form := w.k, w.stream.form()
	columns := w.across * w.panels * panelColumns
	rows := min(w.tiles*form.tileRows(), w.sizeClass(w.rows.outer))
	pitch := w.sumsPitch()
	partials := k.newSharedArray(tensor.Float32, w.deep*rows*pitch)
	warp := k.thread.DivInt(warpThreads)
	inQuad := k.thread.ModInt(quadThreads)
	for i, sum := range sums {
		for lane := range sum.Type.Lanes {
			value := k.Extract(sum, lane)
			row := sym.Const(i % w.tiles * form.tileRows())
			side := lane
			isKept := k.isZero(inQuad)
			if form.onTensorCores {
				row = row.Add(w.rowOfColumn(k.fragmentColumn(lane)))
				side = lane / 2
				isKept = k.below(row, sym.Const(rows))
			} else {
				value = k.butterfly(ir.Add, value, quadThreads)
			}
			panel := warp.DivInt(w.deep).MulInt(w.panels).AddInt(i / w.tiles)
			at := warp.ModInt(w.deep).MulInt(rows).Add(row).MulInt(pitch).Add(panel.MulInt(panelColumns)).Add(k.fragmentRow(side))
			k.If(isKept, func() { partials.store(at, value) })
		}
	}
	k.Barrier()
	var pending []emit.Pending
	for first := 0; first < rows*columns; first += w.across * w.deep * warpThreads {
		result := k.thread.AddInt(first)
		row, column := result.DivInt(columns).ModInt(rows), result.ModInt(columns)
		parts := make([]*ir.Value, w.deep)
		for i := range parts {
			parts[i] = partials.load(row.AddInt(i*rows).MulInt(pitch).Add(column), 1)
		}
		s := k.bind(scope.Masked(k.below(result, sym.Const(rows*columns))), w.rows.outer, w.firstRow.Add(row), 1)
		s = k.bind(s, w.nest.Product.Columns, firstColumn.Add(column), 1)
		pending = append(pending, s.Given(w.nest.Product.Result, k.combine(ir.Add, parts)).Prepare(w.nest.Stores...)...)
	}
	k.Commit(pending)
}
