package cpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// wordPlan is the Attr of a product whose instructions take several steps of the depth in each 32-bit
// word: four bytes, or two bfloat16. B is packed as [batch..., panel, word, column in the panel], which
// Intel calls the VNNI layout. Each work item packs its own rows of A, which for a convolution is im2col.
type wordPlan struct {
	element tensor.DType // of A: a byte, a bfloat16, or a whole word of bytes
	width   int          // of a panel
	// dot is the vector instruction, if there is one. For DotS16 each word of bytes becomes two words
	// of int16: first come the even bytes of all the words, and then the odd ones.
	dot        ir.Op
	tiles      ir.TileProduct // the matrix instruction, if there is one
	flipsSigns bool           // A's bytes are moved by 128, between signed and unsigned
}

// The places in the Auxiliary of a product of integers.
const (
	paddingAt    = iota // the code that stands for 0 in A
	correctionAt        // what the zero points add to each sum
)

// prepareBFloat16 reports whether p is a product of bfloat16 for which there are matrix tiles, and prepares it if so.
func (s scheduler) prepareBFloat16(p *loop.Product) bool {
	product, hasTiles := s.caps.TileProductOf(p.Operand, p.Operand)
	a, _, _ := p.A.Read()
	isStored := func(e *loop.Expr) bool { return e.Kind == loop.Element && e.Tensor.Type == tensor.BFloat16 }
	if !hasTiles || !isStored(a) || !isStored(p.B) || sym.AtMost(last(p.Depth).Size, sym.Const(fewChannels)) {
		return false
	}
	if liesAlongRows(p) { // Other products may need it as it lies.
		p.A = alongDepth(p)
		a = p.A
	}
	alongMemory(a, last(p.Depth))
	plan := wordPlan{element: tensor.BFloat16}
	plan.useTiles(product, sym.Count(p.Columns))
	bits := withoutCopy(p.B).ToBits(tensor.BFloat16)
	p.B = packWords(p, plan, func(k sym.Expr) *loop.Expr { return atDepthOrZero(bits, p.Depth, sym.Sizes(p.Depth), k) })
	p.Attr = plan
	return true
}

func (w wordPlan) hasTiles() bool { return w.tiles != ir.TileProduct{} }

// planes counts the words that one word of A becomes.
func (w wordPlan) planes() int {
	if w.dot == ir.DotS16 {
		return 2
	}
	return 1
}

func (w wordPlan) elementsPerWord() int { return wordBytes / w.element.Bytes(1) }

// words returns the length of a packed row of A, with its padding.
func (w wordPlan) words(p *loop.Product) sym.Expr {
	words := sym.Count(p.Depth).CeilDivInt(w.elementsPerWord())
	if !w.hasTiles() {
		return words
	}
	return words.CeilDivInt(tileWords(words)).MulInt(tileWords(words))
}

// packWords returns an element of B's panels. value gives the bits of B at a position in the depth.
func packWords(p *loop.Product, plan wordPlan, value func(k sym.Expr) *loop.Expr) *loop.Expr {
	steps := []sym.Expr{sym.Const(plan.planes()), plan.words(p)}
	return packSteps(p, tensor.Int32, plan.width, steps, func(step []sym.Expr) *loop.Expr {
		plane, word := step[0], step[1]
		switch {
		case plan.element == tensor.BFloat16:
			return joinFields(2, 16, func(i int) *loop.Expr { return value(word.MulInt(2).AddInt(i)) })
		case plan.dot == ir.DotS16:
			return joinFields(2, 16, func(i int) *loop.Expr { return value(word.MulInt(wordBytes).Add(plane).AddInt(2 * i)) })
		}
		return joinFields(wordBytes, 8, func(i int) *loop.Expr { return value(word.MulInt(wordBytes).AddInt(i)) })
	})
}

// wordGemmKernel is the kernel of a wordPlan.
type wordGemmKernel struct {
	*gemmKernel
	wordPlan
	words     sym.Expr
	packedA   array // [plane, row, word]
	rowStride int
}

func (s scheduler) scheduleWordGemm(n *loop.Nest, guards *sym.Guards, plan wordPlan) *emit.Launch {
	if p := n.Product; len(p.Auxiliary) > 0 {
		corrected := *n
		corrected.Stores = n.StoresWith(nil, p.Result, p.Result.Add(p.Auxiliary[correctionAt])).Stores
		n = &corrected
	}
	b := s.newBuilder(n, guards)
	w := &wordGemmKernel{wordPlan: plan, words: plan.words(n.Product)}
	maxWords := guards.Class(w.words)
	bytes := maxWords * wordBytes
	shape := gemmShape{
		panelWidth:    plan.width,
		maxHeight:     maxTileHeight(b.Caps, plan.width/b.lanes),
		maxPanels:     4,
		bytes:         operandBytes{row: bytes, column: bytes * plan.planes()},
		maxBlockBytes: b.Caps.CacheBytes[1] / 3,
	}
	usesTiles := plan.hasTiles() && (plan.dot == "" || !guards.AtMost(sym.Count(n.Product.Rows), fewRowsForTiles))
	if usesTiles {
		shape.maxHeight = 2 * plan.tiles.M
		shape.maxPanels = 1
	}
	w.gemmKernel = b.newGemm(shape)
	w.allocatePackedA(maxWords)

	cycles := w.tileCycles(w.words.MulInt(plan.planes()))
	if usesTiles {
		cycles = w.matrixTileCycles()
	}
	return w.eachItem(cycles, func(item gemmItem) {
		w.packA(item)
		if usesTiles {
			w.eachMatrixTile(item)
		} else {
			w.eachRegisterTile(item, w.dotProducts)
		}
	})
}

// dotProducts is the microkernel of vector instructions.
func (w *wordGemmKernel) dotProducts(t registerTile) []*ir.Value {
	depth := []sym.Expr{sym.Const(w.planes()), w.words}
	panels := w.panelsOf(w.product.B, sym.Product(depth), t.batch, t.columnTile)
	m := microkernel{
		rows:        len(t.rows),
		vectors:     w.tileVectors(),
		accumulator: ir.I32.WithLanes(w.lanes),
		depth:       depth,
		dot:         w.dot,
		a: func(row int, k []sym.Expr) *ir.Value {
			return w.packedA.load(w.rowStart(k[0], sym.Const(row)).Add(k[1]))
		},
		b: func(vector int, k []sym.Expr) *ir.Value { return panels.vector(sym.Flatten(k, depth), vector) },
	}
	m.prefetch = atFlatStep(depth, panels.prefetcher(depthUnroll))
	return w.multiply(m)
}

// padWords is how far the zeros after a packed row reach: to the end of any vector or matrix tile.
func (w *wordGemmKernel) padWords() int {
	if w.hasTiles() {
		return max(w.lanes, ir.MaxTileWords)
	}
	return w.lanes
}

func (w *wordGemmKernel) allocatePackedA(maxWords int) {
	w.rowStride = roundUp(maxWords, w.padWords())
	if w.rowStride*wordBytes%(4*lineBytes) == 0 {
		w.rowStride += lineBytes / wordBytes // Otherwise the rows would crowd into a few sets of L1.
	}
	// Whole vectors are stored, so a row may run over into the next one, which is written later.
	w.packedA = w.newScratch(tensor.Int32, w.planes()*w.height*w.rowStride+w.padWords())
}

func (w *wordGemmKernel) rowStart(plane, row sym.Expr) sym.Expr {
	return plane.MulInt(w.height).Add(row).MulInt(w.rowStride)
}

// packA copies the rows of a work item. A short tile takes one row more than it needs.
func (w *wordGemmKernel) packA(item gemmItem) {
	p := w.product
	outer, run := p.Depth[:len(p.Depth)-1], last(p.Depth)
	firstRow := w.computed(w.firstRow(item.rowTile), w.rows)
	w.Loop(sym.Const(w.height), func(row sym.Expr) {
		source := w.computed(sym.Min(firstRow.Add(row), w.rows.AddInt(-1)), w.rows)
		start := w.rowStart(sym.Expr{}, row).MulInt(w.elementsPerWord())
		item.batch.WithFlat(p.Rows, source).Loops(outer, func(s *emit.Scope) {
			runs := s.Resolve(sym.Flatten(sym.Exprs(outer), sym.Sizes(outer)))
			w.copyRun(s, run, start.Add(runs.Mul(run.Size)))
		})
		w.padRow(start)
	})
	if w.flipsSigns || w.dot == ir.DotS16 {
		w.convertBytes()
	}
}

// packedElements returns the packed rows as an array of A's elements.
func (w *wordGemmKernel) packedElements() array { return array{w.builder, w.packedA.memory, w.element} }

// padding returns what A holds outside its tensor.
func (w *wordGemmKernel) padding() *loop.Expr {
	if len(w.product.Auxiliary) == 0 {
		return w.product.A.Like(0)
	}
	return w.product.Auxiliary[paddingAt].Convert(w.product.A.Type)
}

// copyRun copies A along the last index of the depth, to an offset in elements.
func (w *wordGemmKernel) copyRun(s *emit.Scope, run *sym.Var, to sym.Expr) {
	element, inside, _ := w.product.A.Read()
	if inside == nil {
		inside = loop.Truth(true)
	}
	if !w.liesInWords(element, run) || inside.DependsOn(run) {
		value := loop.If(inside, element, w.padding()).Convert(w.element)
		w.newVectorLoop(run.Size, w.lanes).each(s, func(s *emit.Scope, k sym.Expr) {
			w.packedElements().store(to.Add(k), s.With(run, k).Value(value))
		})
		return
	}
	perWord := w.elementsPerWord()
	to = to.DivInt(perWord)
	words := w.newVectorLoop(run.Size.DivInt(perWord), w.lanes)
	if count, known := words.size.Int(); known && count%(2*w.lanes) == 0 {
		words.unrolled = 2 * w.lanes
	}
	source := w.arrayOf(element.Tensor, tensor.Int32)
	w.Branch(s.Value(inside), func() {
		from := s.With(run, sym.Expr{}).Resolve(element.Index[0]).DivInt(perWord)
		words.each(s, func(s *emit.Scope, k sym.Expr) { w.packedA.store(to.Add(k), source.loadMasked(s, from.Add(k))) })
	}, func() {
		padding := joinFields(perWord, w.element.Bits(), func(int) *loop.Expr { return w.padding() })
		words.each(s, func(s *emit.Scope, k sym.Expr) { w.packedA.store(to.Add(k), s.Value(padding)) })
	})
}

// liesInWords reports whether e is an element whose runs are whole words of its buffer.
func (w *wordGemmKernel) liesInWords(e *loop.Expr, run *sym.Var) bool {
	if e.Kind != loop.Element || e.Tensor.Type.Bits() != w.element.Bits() {
		return false
	}
	step, start, linear := e.Index[0].Linear(run)
	perWord := w.elementsPerWord()
	return linear && step.Is(1) && w.Guards.Divides(perWord, start) && w.Guards.Divides(perWord, run.Size)
}

// padRow writes zeros after the row that starts at an offset in elements.
func (w *wordGemmKernel) padRow(start sym.Expr) {
	perWord := w.elementsPerWord()
	depth := sym.Count(w.product.Depth)
	if !depth.ModInt(perWord).Is(0) {
		w.packedElements().store(start.Add(depth).Add(w.Lane(w.lanes)), w.Bits(ir.Scalar(w.element), 0))
	}
	if words := depth.CeilDivInt(perWord); !words.ModInt(w.padWords()).Is(0) {
		w.packedA.store(start.DivInt(perWord).Add(words).Add(w.Lane(w.padWords())), w.Bits(ir.I32, 0))
	}
}

// convertBytes puts the packed bytes in the form that the dot product takes.
func (w *wordGemmKernel) convertBytes() {
	const signBits, evenBytes = 0x80808080, 0x00ff00ff
	w.Loop(sym.Const(w.height), func(row sym.Expr) {
		w.Loop(w.words.CeilDivInt(w.lanes), func(register sym.Expr) {
			at := func(plane int) sym.Expr {
				return w.rowStart(sym.Const(plane), row).Add(register.MulInt(w.lanes)).Add(w.Lane(w.lanes))
			}
			bytes := w.packedA.load(at(0))
			if w.flipsSigns {
				bytes = w.Op(ir.Xor, bytes, w.Bits(bytes.Type, signBits))
			}
			if w.dot == ir.DotS16 {
				w.packedA.store(at(1), w.OpInt(ir.And, w.OpInt(ir.Shr, bytes, 8), evenBytes))
				bytes = w.OpInt(ir.And, bytes, evenBytes)
			}
			w.packedA.store(at(0), bytes)
		})
	})
}
