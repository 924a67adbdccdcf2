package cpu

import (
	"math"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// blockPlan is the Attr of a product whose weights are quantised in blocks along the depth. They stay at 2, 4 or 8
// bits, or at 5 or 6. B names panels of words of unsigned codes, and Auxiliary the scale and the zero point of each block.
type blockPlan struct {
	width           int // of a panel
	bits, blockSize int
	// highBits, if not 0, says that the codes of 8 bits are stored as nibbles, and after each block so many bits more of each.
	highBits   int
	levels     []*loop.Expr // the weights' codebook, if they have one
	quantisesA bool         // A is rounded to int8, a block at a time, for dot products of bytes
}

// The places in Auxiliary. Each holds an element of panels, or else a value that all blocks share.
const (
	scaleAt = iota
	zeroAt
	offsetAt // if the weights have offsets
)

const (
	// maxBlockSize keeps the sum of a block of int8 within int16.
	maxBlockSize = 256
	// minBlockToQuantise is the smallest block that MatMulNBits has. A smaller one would not repay its scale.
	minBlockToQuantise = 16

	nibbleBits = 4
	lowBits    = 0x01010101 // of each byte
)

func (q blockPlan) codesPerWord() int  { return 8 * wordBytes / q.bits }
func (q blockPlan) wordsPerBlock() int { return q.blockSize / q.codesPerWord() }

// storedWords returns how many words a block takes in memory.
func (q blockPlan) storedWords() int {
	if q.highBits == 0 {
		return q.wordsPerBlock()
	}
	return q.blockSize * (nibbleBits + q.highBits) / (8 * wordBytes)
}

// field is some bits of each byte of a word, from the lowest.
type field struct{ lowest, bits int }

func (q blockPlan) fields() []field { return []field{{0, nibbleBits}, {nibbleBits, q.highBits}} }

// placeOf returns the stored word of a block, and the shift in it, of a field of the i-th word of codes.
func (q blockPlan) placeOf(f field, i sym.Expr) (word, shift sym.Expr) {
	perByte := 8 / f.bits
	return i.DivInt(perByte).AddInt(q.wordsPerBlock() * f.lowest / 8), i.ModInt(perByte).MulInt(f.bits)
}

func (f field) mask() int { return lowBits * (1<<f.bits - 1) }

// splitIntoFields returns a stored word of a block, given its words of codes.
func (q blockPlan) splitIntoFields(stored sym.Expr, wordAt func(i sym.Expr) *loop.Expr) *loop.Expr {
	var choices []*loop.Expr
	for _, f := range q.fields() {
		first, _ := q.placeOf(f, sym.Expr{})
		word := int32Of(0)
		for n := range 8 / f.bits {
			i := sym.Clamp(stored.Sub(first).MulInt(8/f.bits).AddInt(n), sym.Expr{}, sym.Const(q.wordsPerBlock()-1))
			bits := loop.Apply(ir.Shr, wordAt(i), int32Of(f.lowest)).And(int32Of(f.mask()))
			word = word.Or(loop.Apply(ir.Shl, bits, int32Of(n*f.bits)))
		}
		choices = append(choices, word)
	}
	return loop.If(loop.Below(stored, sym.Const(q.wordsPerBlock()/2)), choices[0], choices[1])
}

// shiftOf returns where a code lies in its word. The low halves of the bytes hold the first
// four 4-bit codes, and the high halves the rest, so that a mask makes bytes of either.
func (q blockPlan) shiftOf(code int) int { return code%wordBytes*8 + code/wordBytes*q.bits }

// prepareBlockQuantised reports whether B is quantised in blocks that divide the depth, and prepares p if so.
func (s scheduler) prepareBlockQuantised(p *loop.Product) bool {
	weights, ok := p.B.Quantisation()
	if !ok || p.B.Type != tensor.Float32 || len(p.Depth) != 1 || !weights.Code.DependsOn(p.Columns...) {
		return false
	}
	plan := blockPlan{bits: weights.Type.Bits(), blockSize: weights.BlockSize(p.Depth[0], maxBlockSize), levels: weights.Levels}
	if plan.blockSize < plan.codesPerWord() {
		return false
	}
	if high := weights.CodeBits() - nibbleBits; (high == 1 || high == 2) && plan.blockSize*high%(8*wordBytes) == 0 {
		plan.highBits = high
	}
	plan.width = max(lineFloats, min(2*s.caps.VectorLanes, 2*lineFloats), s.caps.VectorLanes)
	plan.quantisesA = p.Int8Activations && plan.blockSize >= minBlockToQuantise && len(plan.levels) == 0
	at := func(e *loop.Expr, k sym.Expr) *loop.Expr { return e.Substitute(sym.Bindings{p.Depth[0]: k}) }
	unsigned := func(e *loop.Expr) *loop.Expr { return e.Sub(loop.Lowest(weights.Type).Convert(tensor.Int32)) }
	perBlock := func(e *loop.Expr, t tensor.DType) *loop.Expr {
		if len(e.Indices()) == 0 {
			return e
		}
		blocks := []sym.Expr{p.Depth[0].Size.DivInt(plan.blockSize)}
		return packSteps(p, t, plan.width, blocks, func(block []sym.Expr) *loop.Expr {
			return at(e, block[0].MulInt(plan.blockSize)).Convert(t)
		})
	}
	wordAt := func(i sym.Expr) *loop.Expr {
		word := int32Of(0)
		for n := range plan.codesPerWord() {
			code := at(unsigned(weights.Code), i.MulInt(plan.codesPerWord()).AddInt(n))
			word = word.Or(loop.Apply(ir.Shl, code, int32Of(plan.shiftOf(n))))
		}
		return word
	}
	words := []sym.Expr{p.Depth[0].Size.DivInt(plan.blockSize), sym.Const(plan.storedWords())}
	p.A = materialise(p.A)
	p.B = packSteps(p, tensor.Int32, plan.width, words, func(step []sym.Expr) *loop.Expr {
		inBlock := func(i sym.Expr) *loop.Expr { return wordAt(step[0].MulInt(plan.wordsPerBlock()).Add(i)) }
		if plan.highBits > 0 {
			return plan.splitIntoFields(step[1], inBlock)
		}
		return inBlock(step[1])
	})
	p.Auxiliary = []*loop.Expr{
		scaleAt: perBlock(weights.Scale, tensor.Float32),
		zeroAt:  perBlock(unsigned(weights.Zero), tensor.Uint8),
	}
	if weights.Offset != nil {
		p.Auxiliary = append(p.Auxiliary, perBlock(weights.Offset, tensor.Float32))
	}
	p.Attr = plan
	return true
}

// blockGemmKernel is the kernel of a blockPlan.
type blockGemmKernel struct {
	*gemmKernel
	blockPlan
	blocks sym.Expr
}

func (s scheduler) scheduleBlockGemm(n *loop.Nest, guards *sym.Guards, plan blockPlan) []*emit.Launch {
	const minRowsToExpand = 24 // several row tiles, which then share one decoding
	b := s.newBuilder(n, guards)
	vectors, registers := plan.width/b.lanes, b.Caps.VectorRegisters
	depth, _ := sym.Count(n.Product.Depth).Int()
	shape := gemmShape{
		panelWidth:    plan.width,
		maxHeight:     min(maxTileHeight(b.Caps, vectors), b.addressableRows()),
		maxPanels:     registers / 8, // Each vector of B needs up to three more registers to decode it.
		bytes:         operandBytes{row: tensor.Float32.Bytes(depth), column: depth * plan.bits / 8},
		maxBlockBytes: b.Caps.CacheBytes[1] / 3,
	}
	q := blockGemmKernel{blockPlan: plan, blocks: sym.Const(depth / plan.blockSize)}
	expandedFits := tensor.Float32.Bytes(depth*plan.width) <= b.Caps.CacheBytes[1]/2
	switch {
	case plan.quantisesA:
		shape.maxHeight = max((registers-2*vectors-4)/(2*vectors), 2) // It has two sets of accumulators.
		q.gemmKernel = b.newGemm(shape)
		activations := newInt8Activations(n.Product, plan.blockSize)
		return []*emit.Launch{
			s.newBuilder(n, guards).quantiseActivations(activations),
			q.run(depth/2, func(t registerTile) []*ir.Value { return q.integerSums(t, activations) }),
		}
	case expandedFits && !guards.AtMost(sym.Count(n.Product.Rows), minRowsToExpand-1):
		shape.byRowBlocks = true
		q.gemmKernel = b.newGemm(shape)
		return []*emit.Launch{q.withOwnPanels(b.newScratch(tensor.Float32, depth*plan.width), q.expandPanel)}
	}
	const minHeight = 6 // With 16 registers, spilling a scale costs less than a lower tile.
	shape.maxHeight = min(shape.maxHeight, max((registers-4*vectors-2)/vectors, minHeight))
	q.gemmKernel = b.newGemm(shape)
	return []*emit.Launch{q.run(2*depth, q.floatSums)}
}

// run finishes the kernel. A tile takes about as long as the given steps of a plain microkernel.
func (q blockGemmKernel) run(steps int, sumsOf func(registerTile) []*ir.Value) *emit.Launch {
	return q.eachItem(q.tileCycles(sym.Const(steps)), func(item gemmItem) { q.eachRegisterTile(item, sumsOf) })
}

// expandPanel turns a panel into float32, for many rows to share.
func (q blockGemmKernel) expandPanel(batch *emit.Scope, columnTile sym.Expr, panel array) {
	q.eachBlock(registerTile{batch: batch, columnTile: columnTile}, func(w weightBlock, _ []*ir.Value) []*ir.Value {
		weight := q.dequantiser(w)
		q.Loop(sym.Const(q.wordsPerBlock()), func(word sym.Expr) {
			for code := range q.codesPerWord() {
				k := w.index.MulInt(q.blockSize).Add(word.MulInt(q.codesPerWord())).AddInt(code)
				for v := range q.tileVectors() {
					at := k.MulInt(q.width).AddInt(v * q.lanes).Add(q.Lane(q.lanes))
					panel.store(at, weight(v, []sym.Expr{word, sym.Const(code)}))
				}
			}
		})
		return nil
	})
}

// weightBlock reads the weights of one block, for the vectors of a tile.
type weightBlock struct {
	index       sym.Expr
	word        func(i sym.Expr, vector int) *ir.Value
	scale, zero func(vector int) *ir.Value // a float32 and an int32
	offset      func(vector int) *ir.Value // nil if there is none
}

// eachBlock runs body for each block of the depth, and carries a tile's float32 sums through.
func (q blockGemmKernel) eachBlock(t registerTile, body func(w weightBlock, sums []*ir.Value) []*ir.Value) []*ir.Value {
	p := q.product
	codes := q.panelsOf(p.B, q.blocks.MulInt(q.storedWords()), t.batch, t.columnTile)
	prefetch := codes.streamPrefetcher(q.storedWords())
	if len(t.rows) > 0 {
		prefetch = codes.prefetcher(q.storedWords())
	}
	parameter := func(e *loop.Expr, block sym.Expr, elem tensor.DType) func(int) *ir.Value {
		return func(vector int) *ir.Value {
			if len(e.Indices()) == 0 {
				return q.Convert(t.batch.Value(e), elem)
			}
			return q.Convert(q.panelsOf(e, q.blocks, t.batch, t.columnTile).vector(block, vector), elem)
		}
	}
	zeros := q.zeros(ir.F32.WithLanes(q.lanes), len(t.rows)*q.tileVectors())
	return q.Repeat(q.blocks, zeros, func(block sym.Expr, sums []*ir.Value) []*ir.Value {
		first := block.MulInt(q.storedWords())
		if prefetch != nil {
			prefetch(first)
		}
		w := weightBlock{
			index: block,
			word:  func(i sym.Expr, vector int) *ir.Value { return codes.vector(first.Add(i), vector) },
			scale: parameter(p.Auxiliary[scaleAt], block, tensor.Float32),
			zero:  parameter(p.Auxiliary[zeroAt], block, tensor.Int32),
		}
		if q.highBits > 0 {
			w.word = q.joiningFields(w.word)
		}
		if len(p.Auxiliary) > offsetAt {
			w.offset = parameter(p.Auxiliary[offsetAt], block, tensor.Float32)
		}
		return body(w, sums)
	})
}

// joiningFields returns the function that gives a block's words of codes, from that which gives its stored ones.
func (q blockGemmKernel) joiningFields(stored func(sym.Expr, int) *ir.Value) func(sym.Expr, int) *ir.Value {
	return func(i sym.Expr, vector int) *ir.Value {
		var parts []*ir.Value
		for _, f := range q.fields() {
			word, shift := q.placeOf(f, i)
			bits := q.Op(ir.Shr, stored(word, vector), q.Convert(q.Index(shift), tensor.Int32))
			parts = append(parts, q.OpInt(ir.Shl, q.OpInt(ir.And, bits, f.mask()), f.lowest))
		}
		return q.Op(ir.Or, parts[0], parts[1])
	}
}

// blockMicrokernel returns a microkernel over one block, whose depth is [word, code in the word]. It lacks B.
func (q blockGemmKernel) blockMicrokernel(t registerTile, block sym.Expr) microkernel {
	depth := sym.Consts(q.wordsPerBlock(), q.codesPerWord())
	return microkernel{
		rows:        len(t.rows),
		vectors:     q.tileVectors(),
		accumulator: ir.F32.WithLanes(q.lanes),
		depth:       depth,
		a: func(row int, k []sym.Expr) *ir.Value {
			position := block.MulInt(q.blockSize).Add(sym.Flatten(k, depth))
			return t.rows[row].WithFlat(q.product.Depth, position).Value(q.product.A)
		},
	}
}

// codeShift returns where the code of a microkernel's step lies in its word.
func (q blockGemmKernel) codeShift(k []sym.Expr) int {
	code, _ := k[1].Int() // A word's codes are few enough to be unrolled.
	return q.shiftOf(code)
}

// code returns the code at a shift in a word, as an int32.
func (q blockGemmKernel) code(word *ir.Value, shift int) *ir.Value {
	shifted := q.Bitcast(q.OpInt(ir.Shr, q.Bitcast(word, tensor.Uint32), shift), tensor.Int32)
	if shift+q.bits == 8*wordBytes {
		return shifted
	}
	return q.OpInt(ir.And, shifted, 1<<q.bits-1)
}

// floatSums returns a tile's sums, in float32 throughout.
func (q blockGemmKernel) floatSums(t registerTile) []*ir.Value {
	if len(t.rows) > 1 || len(q.levels) > 0 {
		return q.dequantisingSums(t)
	}
	sums := q.factoredSums(t)
	// Factoring out the zero point subtracts an infinity in A from itself.
	total := sums[0]
	for _, sum := range sums[1:] {
		total = q.Add(total, sum)
	}
	total = q.ReduceLanes(ir.Add, total)
	isFinite := q.Op(ir.Le, q.Op(ir.Abs, total), q.Float(ir.F32, math.MaxFloat32))
	return q.IfElse(isFinite, func() []*ir.Value { return sums }, func() []*ir.Value { return q.dequantisingSums(t) })
}

// dequantiser returns the function that gives a vector of a block's weights at [word, code in the word].
func (q blockGemmKernel) dequantiser(w weightBlock) func(vector int, k []sym.Expr) *ir.Value {
	scales := make([]*ir.Value, q.tileVectors())
	offsets := make([]*ir.Value, q.tileVectors())
	for v := range scales {
		scales[v] = w.scale(v)
		offsets[v] = q.Mul(q.Convert(q.Op(ir.Neg, w.zero(v)), tensor.Float32), scales[v])
		if w.offset != nil {
			offsets[v] = q.Sub(offsets[v], w.offset(v))
		}
	}
	return func(v int, k []sym.Expr) *ir.Value {
		code := q.code(w.word(k[0], v), q.codeShift(k))
		if len(q.levels) > 0 {
			placeholder := loop.NewPlaceholder(tensor.Int32, nil)
			return q.Mul(q.Scope().Given(placeholder, code).Value(loop.LookUp(q.levels, placeholder)), scales[v])
		}
		return q.Op(ir.FMA, q.Convert(code, tensor.Float32), scales[v], offsets[v])
	}
}

// dequantisingSums turns each vector of codes into weights, which the tile's rows share.
func (q blockGemmKernel) dequantisingSums(t registerTile) []*ir.Value {
	return q.eachBlock(t, func(w weightBlock, sums []*ir.Value) []*ir.Value {
		m := q.blockMicrokernel(t, w.index)
		m.b = q.dequantiser(w)
		return q.depthLoops(m, nil, sums)
	})
}

// factoredSums is for one row, which has no others to share the decoding. It computes each block as
// scale × (Σ a×code - zero × Σ a), and masks a code where it lies in its word, with a scaled down to match.
func (q blockGemmKernel) factoredSums(t registerTile) []*ir.Value {
	vectors := q.tileVectors()
	// keptShift is 0 for the topmost code, which is shifted down since it would be taken for signed.
	keptShift := func(k []sym.Expr) int { return q.codeShift(k) % (8*wordBytes - q.bits) }
	return q.eachBlock(t, func(w weightBlock, totals []*ir.Value) []*ir.Value {
		m := q.blockMicrokernel(t, w.index)
		m.vectors++ // The extra sum is Σ a.
		a := m.a
		m.a = func(row int, k []sym.Expr) *ir.Value {
			return q.Mul(q.Splat(a(row, k), q.lanes), q.Float(m.accumulator, math.Ldexp(1, -keptShift(k))))
		}
		m.b = func(v int, k []sym.Expr) *ir.Value {
			switch shift := keptShift(k); {
			case v == vectors:
				return q.Float(m.accumulator, math.Ldexp(1, shift))
			case shift == 0:
				return q.Convert(q.code(w.word(k[0], v), q.codeShift(k)), tensor.Float32)
			default:
				return q.Convert(q.OpInt(ir.And, w.word(k[0], v), (1<<q.bits-1)<<shift), tensor.Float32)
			}
		}
		sums := q.multiply(m)
		for v := range totals {
			minusZero := q.Convert(q.Op(ir.Neg, w.zero(v)), tensor.Float32)
			centred := q.Op(ir.FMA, minusZero, sums[vectors], sums[v])
			totals[v] = q.Op(ir.FMA, centred, w.scale(v), totals[v])
			if w.offset != nil {
				totals[v] = q.Op(ir.FMA, q.Op(ir.Neg, sums[vectors]), w.offset(v), totals[v])
			}
		}
		return totals
	})
}
