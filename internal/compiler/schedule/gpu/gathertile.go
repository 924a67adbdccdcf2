package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// A narrow product takes as long as reading its large operand. If that cannot be copied asynchronously, an
// aligned copy would triple the traffic, and one producer for each multiprocessor would wait for every load.
// A gathering tile reads it in place, with coalesced scalar loads, in many small groups that hide each other's waits.

// maxGatheringSide is the longest short side of a gathering tile.
const maxGatheringSide = 96

// gatheringShapes have the short side across, or down.
var gatheringShapes = []warpShape{
	{4, 1, 16, 32, 2}, {4, 1, 32, 32, 2}, {4, 1, 32, 64, 2}, {4, 1, 16, 96, 2},
	{1, 4, 16, 32, 2}, {1, 4, 32, 32, 2}, {1, 4, 64, 32, 2}, {2, 2, 48, 32, 2},
}

func hasGatheringTiles(caps ir.Capabilities, elem tensor.DType) bool {
	return isHalf(elem) && caps.WarpMatrix && caps.AsyncCopy
}

// gatheringTiles is warpTiles for a narrow product with an operand that has no aligned runs.
func (p *gemm) gatheringTiles() []tile {
	const (
		latency        = 2400     // of a step, for the cost model
		registers      = 64 << 10 // of a multiprocessor
		otherRegisters = 32       // that a thread needs beside its sums and its loads
	)
	mma, ok := p.instruction(ir.WarpMultiply)
	shortSide := min(p.sizeClass(p.a.outer), p.sizeClass(p.b.outer))
	if !ok || !hasGatheringTiles(p.caps, p.elem) || shortSide > maxGatheringSide {
		return nil
	}
	a, b := p.forGathering(p.a), p.forGathering(p.b)
	if !a.gathered && !b.gathered {
		return nil
	}
	var tiles []tile
	for _, s := range gatheringShapes {
		t := tile{rows: s.down * s.rows, columns: s.across * s.columns, depth: swizzleWidth, build: s.buildGathering}
		t.rate, t.latency = mma.Rate/2, latency
		threads := warpThreads * s.down * s.across
		held := t.rows * t.columns
		if a.gathered {
			held += t.rows * t.depth
		}
		if b.gathered {
			held += t.columns * t.depth
		}
		t.resident = min(p.caps.MaxSharedBytes/(s.stages*p.stageBytes(t)), registers/(held+otherRegisters*threads))
		hasWholePanels := (!a.transposed || t.rows%swizzleWidth == 0) && (!b.transposed || t.columns%swizzleWidth == 0)
		if t.resident > 0 && hasWholePanels {
			tiles = append(tiles, t)
		}
	}
	return tiles
}

// buildGathering builds the kernel. On an H100 and an H200, more resident groups hid
// the loads better than holding the next step's in registers did.
func (s warpShape) buildGathering(p *gemm, t tile) *emit.Launch {
	w := s.newWarpGemm(p, t, p.forGathering(p.a), p.forGathering(p.b))
	w.keepResident(t.resident * w.everyone.count)
	return w.finish()
}

// forGathering marks o as gathered if it is a plain element that cannot be copied asynchronously.
// Its lines in shared memory then run along the depth, however it lies in memory.
func (p *gemm) forGathering(o operand) operand {
	element, _, plain := o.value.Read()
	if plain && element.Tensor.Type == p.elem && o.copyLanes(p.guards, p.elem) == 0 {
		o.gathered = true
		o.transposed = false
	}
	return o
}

// gather is fill for a gathered operand. Neighbouring threads load neighbouring elements.
func (s *stagedOperand) gather(scope *emit.Scope, by loaders, stage, outer, depth sym.Expr) {
	k := s.k
	element, _, _ := s.value.Read()
	liesAlongDepth := isContiguous(element.Index[0], s.depth...)
	lanes := chunkLanes
	if liesAlongDepth {
		lanes = 2
	}
	var stores []func() // wait until all the loads have started
	for first := 0; first < s.lines*s.width/lanes; first += by.count {
		slot := by.thread.AddInt(first)
		line, position := slot.ModInt(s.lines), slot.DivInt(s.lines).MulInt(lanes)
		if liesAlongDepth {
			line, position = slot.DivInt(s.width/lanes), slot.ModInt(s.width/lanes).MulInt(lanes)
		}
		row := line
		if s.permuted {
			row = k.permutedRow(line)
		}
		value := s.loadScalars(k.bind(scope, s.outer, outer.Add(row), 1), depth.Add(position), lanes)
		to, index := s.address(stage, line, position, lanes)
		stores = append(stores, func() { k.Store(to, index, value, nil) })
	}
	for _, store := range stores {
		store()
	}
}

// loadScalars loads a row's elements from first, a multiple of lanes, with zeros past its end.
func (s *stagedOperand) loadScalars(row *emit.Scope, first sym.Expr, lanes int) *ir.Value {
	k := s.k
	length := sym.Count(s.depth)
	values := make([]*ir.Value, lanes)
	for lane := range values {
		inside := k.below(first.AddInt(lane), length)
		if k.Guards.Divides(lanes, length) {
			inside = k.below(first, length)
		}
		scope := row.Masked(inside).WithFlat(s.depth, first.AddInt(lane))
		values[lane] = scope.Value(s.value)
		if mask := scope.Mask(1); mask != nil && !s.isPlainLoad() {
			values[lane] = k.Select(mask, values[lane], k.Bits(values[lane].Type, 0))
		}
	}
	return k.Pack(values...)
}

// staysInPlace reports whether a product is so narrow that its operands should stay as they lie. That includes
// a convolution's input with its channels first, if each pixel is read only a few times; it then prepares p.
func (s scheduler) staysInPlace(p *loop.Product) bool {
	// With more rows or columns, the tiles for aligned operands repay a copy.
	const narrow = 64
	element, mask, plain := p.A.Read()
	gathers := hasGatheringTiles(s.caps, p.Operand)
	if !plain || element.Tensor.Type != p.Operand || !gathers && p.Operand != tensor.Float32 {
		return false
	}
	if input := inputUnder(element); input != nil {
		return gathers && gatherImage(p, masked(mask, input), element.Tensor.Count())
	}
	depth, fixed := sym.Count(p.Depth).Int()
	isUnaligned := fixed && depth%chunkOf(p.Operand) != 0 && len(p.Depth) == 1
	return isUnaligned && sym.AtMost(sym.Min(sym.Count(p.Rows), sym.Count(p.Columns)), sym.Const(narrow))
}

// inputUnder returns the element of a model's input that element is a stored copy of, or nil.
func inputUnder(element *loop.Expr) *loop.Expr {
	def, isMapping := element.Tensor.Def.(*loop.Mapping)
	if !isMapping || element.Tensor.Strides == nil || def.Body.Kind != loop.Element {
		return nil
	}
	source := def.Body.Tensor
	input, isInput := source.Def.(*loop.Input)
	isPacked := sym.EqualAll(source.Strides, sym.Strides(source.Shape))
	if !isInput || input.Fixed || !isPacked || source.Type != element.Tensor.Type {
		return nil
	}
	return def.Body.Substitute(sym.Bind(def.Axes, element.Index))
}

// gatherImage has a convolution read image in place of A, which is a copy with so many elements, unless that is slower.
func gatherImage(p *loop.Product, image *loop.Expr, elements sym.Expr) bool {
	const maxLoads = 3          // of each element, which a 3x3 window of stride 2 stays under
	const maxWindowOutputs = 64 // With 96, a transposition and wgmma were as fast on an H100.
	const nominalSize = 60      // stands for every symbolic size
	nominal := func(e sym.Expr) int { return e.Eval(func(*sym.Var) int { return nominalSize }) }
	channel := last(p.Depth)
	channels, fixed := channel.Size.Int()
	loads := sym.Count(slices.Concat(p.Batch, p.Rows, p.Depth))
	if !fixed || channels%chunkLanes != 0 || nominal(loads) >= maxLoads*nominal(elements) {
		return false
	}
	maxOutputs := min(maxGatheringSide, channels)
	if len(p.Depth) > 1 {
		maxOutputs = min(maxWindowOutputs, channels)
	}
	if !sym.AtMost(sym.Count(p.Columns), sym.Const(maxOutputs)) || !p.B.IsConstant() {
		return false
	}
	p.A = image
	if len(p.Depth) > 1 {
		// A few channels go through all the taps, while their pixels are in the first-level cache.
		block := sym.NewIndex("block", sym.Const(channels/chunkLanes))
		within := sym.NewIndex(channel.Name, sym.Const(chunkLanes))
		blocked := sym.Bindings{channel: block.Expr().MulInt(chunkLanes).Add(within.Expr())}
		p.A, p.B = p.A.Substitute(blocked), p.B.Substitute(blocked)
		p.Depth = sym.Varying(slices.Concat([]*sym.Var{block}, p.Depth[:len(p.Depth)-1], []*sym.Var{within}))
	}
	axes := slices.Concat(p.Batch, p.Columns, p.Depth)
	weights := p.B
	filter := loop.Map(p.Operand, sym.Sizes(axes), func(i []sym.Expr) *loop.Expr {
		return weights.Substitute(sym.Bind(axes, i))
	})
	p.B = loop.Stored(loop.Copy(filter), loop.RowMajor(len(axes))).At(sym.Exprs(axes)...)
	return true
}
