package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Weights that are quantised in blocks are packed once, at their own width, in the order that a warp reads them, much as
// Marlin's are (Frantar et al., 2024). A panel is 16 columns, and a step is 128 of their depth. The thread that
// is number t of quad q has the columns q and q+8, and the t-th run of 8 in each slice of 32. Neighbours along the
// depth lie 16 bits apart in a word, so that one mask makes a pair of 16-bit floats of them.
const (
	panelColumns = mmaRows
	panelQuads   = warpThreads / quadThreads
	sliceDepth   = quadThreads * chunkLanes
	packedSlices = 4 // in a step
	packedDepth  = packedSlices * sliceDepth
	runPairs     = chunkLanes / 2
	halfBits     = 16
	vectorWords  = vectorBits / 32

	minPackedBlock = 2 * chunkLanes // the smallest that GGUF and MatMulNBits have
)

// packing is the Attr of a product with packed weights. B and Auxiliary name their buffers, in the order of parts.
type packing struct {
	bits, blockSize int
	steps           int
	factors         tensor.DType // the type of the scales, zero points and offsets
	zero            int          // that all blocks share, or -1
	hasOffsets      bool
}

// plane is some bits of every code, in a buffer of its own. Codes of 5 and 6 bits have two.
type plane struct{ lowest, bits int }

func (q packing) planes() []plane {
	low := floorPower(q.bits)
	if low == q.bits {
		return []plane{{0, low}}
	}
	return []plane{{0, low}, {low, ceilPower(q.bits - low)}}
}

// words returns how many a thread has in a step, and how many of those are one vector.
func (p plane) words() (count, lanes int) { return 2 * p.bits, min(2*p.bits, vectorWords) }

// place returns the word of a thread's step, and the bit in it, of a pair of codes in its first (0) or second (1) column.
func (p plane) place(side, pair sym.Expr) (word, shift sym.Expr) {
	perWord := halfBits / p.bits
	return side.MulInt(p.bits).Add(pair.DivInt(perWord)), pair.ModInt(perWord).MulInt(p.bits)
}

// offset returns where a word of a thread lies. block counts the steps of all panels.
func (p plane) offset(block, thread, word sym.Expr) sym.Expr {
	count, lanes := p.words()
	vector := block.MulInt(count / lanes).Add(word.DivInt(lanes))
	return vector.MulInt(warpThreads).Add(thread).MulInt(lanes).Add(word.ModInt(lanes))
}

// factorShape returns the blocks in a slice, and the slices of a step that begin a block.
func (q packing) factorShape() (perSlice, perStep int) {
	return max(sliceDepth/q.blockSize, 1), min(packedDepth/q.blockSize, packedSlices)
}

// factorOffset returns where the factor of a run of a thread's first column lies. That of its second is next.
func (q packing) factorOffset(block, thread, slice sym.Expr) sym.Expr {
	perSlice, perStep := q.factorShape()
	inSlice := thread.ModInt(quadThreads).DivInt(quadThreads / perSlice)
	list := block.MulInt(panelQuads).Add(thread.DivInt(quadThreads)).MulInt(perSlice).Add(inSlice)
	return list.MulInt(perStep).Add(slice.DivInt(packedSlices / perStep)).MulInt(2)
}

// packWeights reports whether B is a constant that is quantised in blocks, and packs it if so.
func (s scheduler) packWeights(p *loop.Product) bool {
	const mostBuffers = 10 // five of the weights; A, the result, its partial sums and the sizes; one for an epilogue
	weights, ok := p.B.Quantisation()
	if !ok || p.B.Type != tensor.Float32 || !p.B.IsConstant() || len(weights.Levels) > 0 {
		return false
	}
	if len(p.Batch) > 0 || len(p.Depth) != 1 || s.caps.MaxBuffers > 0 && s.caps.MaxBuffers < mostBuffers {
		return false
	}
	sizes, fixed := sym.Ints([]sym.Expr{sym.Count(p.Columns), p.Depth[0].Size})
	if !fixed || sizes[0] < panelColumns || sizes[1] < packedDepth/2 {
		return false
	}
	q := packing{
		bits: weights.CodeBits(), blockSize: weights.BlockSize(p.Depth[0], packedDepth), steps: ceilDiv(sizes[1], packedDepth),
		factors: p.Operand, zero: -1, hasOffsets: weights.Offset != nil,
	}
	if q.blockSize < minPackedBlock {
		return false
	}
	if readsFloat32(weights.Scale) { // 16 bits might not hold it.
		q.factors = tensor.Float32
	}
	lowest := loop.Lowest(weights.Type).Convert(tensor.Int32)
	zero := weights.Zero.Sub(lowest)
	packer := weightPacker{q, p, ceilDiv(sizes[0], panelColumns)}
	var parts []*loop.Expr
	for _, plane := range q.planes() {
		parts = append(parts, packer.packPlane(plane, weights.Code.Sub(lowest).Bitcast(tensor.Uint32)))
	}
	parts = append(parts, packer.packFactors(weights.Scale))
	if q.hasOffsets {
		parts = append(parts, packer.packFactors(weights.Offset.Neg()))
	}
	if zero.Kind == loop.Literal {
		q.zero = int(zero.Bits)
	} else {
		parts = append(parts, packer.packFactors(zero.Convert(tensor.Float32).Neg()))
	}
	p.B = parts[0]
	p.Auxiliary = parts[1:]
	p.Attr = q
	return true
}

func readsFloat32(e *loop.Expr) (found bool) {
	e.Walk(func(part *loop.Expr) {
		found = found || part.Kind == loop.Element && part.Tensor.Type == tensor.Float32
	})
	return found || e.Kind == loop.Literal
}

// weightPacker defines the packed copies of a product's weights.
type weightPacker struct {
	packing
	product *loop.Product
	panels  int
}

// at returns e for a weight, or zero in the padding. block counts the steps of all panels.
func (w weightPacker) at(e *loop.Expr, block, quad, side, depthInStep sym.Expr) *loop.Expr {
	columns, depth := w.product.Columns, w.product.Depth[0]
	column := block.DivInt(w.steps).MulInt(panelColumns).Add(side.MulInt(panelQuads)).Add(quad)
	k := block.ModInt(w.steps).MulInt(packedDepth).Add(depthInStep)
	point := sym.Bind(columns, sym.Unflatten(column, sym.Sizes(columns)))
	point[depth] = k
	return masked(loop.Below(column, sym.Count(columns)).And(loop.Below(k, depth.Size)), e.Substitute(point))
}

func (w weightPacker) packPlane(p plane, code *loop.Expr) *loop.Expr {
	count, lanes := p.words()
	perWord := halfBits / p.bits
	field := shiftedRight(code, sym.Const(p.lowest)).And(code.Like(float64(int(1)<<p.bits - 1)))
	shape := sym.Consts(w.panels*w.steps, count/lanes, panelQuads, quadThreads, lanes)
	return storedWhole(loop.Map(tensor.Uint32, shape, func(i []sym.Expr) *loop.Expr {
		word := i[1].MulInt(lanes).Add(i[4])
		bits := code.Like(0)
		for n := range 2 * perWord {
			pair := word.ModInt(p.bits).MulInt(perWord).AddInt(n / 2)
			depth := pair.DivInt(runPairs).MulInt(sliceDepth).Add(i[3].MulInt(chunkLanes))
			depth = depth.Add(pair.ModInt(runPairs).MulInt(2)).AddInt(n % 2)
			shift := code.Like(float64(n/2*p.bits + n%2*halfBits))
			bits = bits.Or(loop.Apply(ir.Shl, w.at(field, i[0], i[2], word.DivInt(p.bits), depth), shift))
		}
		return bits
	}))
}

func (w weightPacker) packFactors(factor *loop.Expr) *loop.Expr {
	perSlice, perStep := w.factorShape()
	shape := sym.Consts(w.panels*w.steps, panelQuads, perSlice, perStep, 2)
	return storedWhole(loop.Map(w.factors, shape, func(i []sym.Expr) *loop.Expr {
		return w.at(factor, i[0], i[1], i[4], i[3].MulInt(packedDepth/perStep).Add(i[2].MulInt(w.blockSize)))
	}))
}

// storedWhole keeps x in a row-major buffer, and returns what stands for any read of that.
func storedWhole(x *loop.Tensor) *loop.Expr {
	return loop.Stored(loop.Copy(x), loop.RowMajor(x.Rank())).Touch()
}

func shiftedRight(e *loop.Expr, bits sym.Expr) *loop.Expr {
	return loop.Apply(ir.Shr, e, loop.Number(e.Type, bits))
}

// packedWeights is the buffers of a packing. The offsets and the zero points are negated, and may be nil.
type packedWeights struct {
	packing
	codes                  []*loop.Tensor // of each plane
	scales, offsets, zeros *loop.Tensor
}

func packedWeightsOf(p *loop.Product) *packedWeights {
	q, ok := p.Attr.(packing)
	if !ok {
		return nil
	}
	buffers := []*loop.Tensor{p.B.Tensor}
	for _, part := range p.Auxiliary {
		buffers = append(buffers, part.Tensor)
	}
	planes := len(q.planes())
	w := &packedWeights{packing: q, codes: buffers[:planes], scales: buffers[planes]}
	if q.hasOffsets {
		w.offsets = buffers[planes+1]
	}
	if q.zero < 0 {
		w.zeros = last(buffers)
	}
	return w
}

// at returns one weight as an expression.
func (w *packedWeights) at(column, depth sym.Expr) *loop.Expr {
	block := column.DivInt(panelColumns).MulInt(w.steps).Add(depth.DivInt(packedDepth))
	side := column.ModInt(panelColumns).DivInt(panelQuads)
	thread := column.ModInt(panelQuads).MulInt(quadThreads).Add(depth.DivInt(chunkLanes).ModInt(quadThreads))
	slice := depth.DivInt(sliceDepth).ModInt(packedSlices)
	pair := slice.MulInt(runPairs).Add(depth.ModInt(chunkLanes).DivInt(2))
	code := loop.Int(tensor.Uint32, 0)
	for i, p := range w.planes() {
		word, shift := p.place(side, pair)
		field := shiftedRight(w.codes[i].At(p.offset(block, thread, word)), shift.Add(depth.ModInt(2).MulInt(halfBits)))
		field = field.And(code.Like(float64(int(1)<<p.bits - 1)))
		code = code.Or(loop.Apply(ir.Shl, field, code.Like(float64(p.lowest))))
	}
	factor := w.factorOffset(block, thread, slice).Add(side)
	minusZero := loop.Float(tensor.Float32, float64(-w.zero))
	if w.zeros != nil {
		minusZero = w.zeros.At(factor)
	}
	weight := code.Convert(tensor.Float32).Add(minusZero).Mul(w.scales.At(factor))
	if w.offsets != nil {
		weight = weight.Add(w.offsets.At(factor))
	}
	return weight
}

// expandedProduct is for many rows, which repay turning the weights into floats first, so that any tile can take them.
func (j job) expandedProduct(n *loop.Nest, w *packedWeights) []*emit.Launch {
	const mostScratchBytes = 512 << 20 // Larger weights are decoded by each tile as it loads them.
	plain := *n
	p := *n.Product
	plain.Product = &p
	p.Attr = nil
	p.Auxiliary = nil
	p.B = w.at(sym.Flatten(sym.Exprs(p.Columns), sym.Sizes(p.Columns)), p.Depth[0].Expr())
	axes := sym.Union(p.Columns, p.Depth...)
	if !j.guards.AtMost(sym.Count(axes), mostScratchBytes/p.Operand.Bytes(1)) {
		return j.product(&plain)
	}
	store := scratchStore("weights", axes, p.B)
	store.Buffer = loop.NewBuffer(store.Buffer.Name, p.Operand, sym.Count(axes))
	p.B = storedElement(store)
	expand := j.elementWise(&loop.Nest{Name: n.Name, Step: n.Step, Axes: axes, Stores: []loop.Store{store}})
	return append([]*emit.Launch{expand}, j.product(&plain)...)
}
