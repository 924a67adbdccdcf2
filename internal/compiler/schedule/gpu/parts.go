package gpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Tensor cores multiply float32 at its own accuracy by the scheme known as BF16x6 (Henry, Tang and
// Heinecke, 2019). A float32 is exactly the sum of three bfloat16 parts, each 256 times smaller than the
// one before. Of the nine products of two numbers' parts, three are too small to matter.
const (
	partType   = tensor.BFloat16
	exactParts = 3
	tf32Parts  = 2 // keep 16 bits, more than TF32's 11, in three products

	// partScale multiplies each operand before it is split. It lifts the last bit
	// of float32's subnormal numbers, 2⁻¹⁴⁹, to that of bfloat16's, 2⁻¹³³.
	partScale = 1 << 16

	// In a shallower product, multiply-adds round so seldom that they are the more accurate.
	minPartDepth = 64
)

// operandParts is an operand that a kernel of its own splits into scratch memory.
type operandParts struct {
	nest     *loop.Nest // which writes the parts
	operands []operand  // the largest first
}

// partRate returns how many multiply-adds of float32 the tensor cores do in a cycle, from so many parts.
func (j job) partRate(parts int) float64 {
	in, ok := j.caps.Matrix(ir.GroupMultiply, partType, partType)
	if !ok {
		in, _ = j.caps.Matrix(ir.WarpMultiply, partType, partType)
	}
	return in.Rate / float64(parts*(parts+1)/2)
}

// gainsFromParts reports whether tensor cores can outrun the float32 units. Those of GeForce cards cannot.
func (j job) gainsFromParts(parts int) bool { return j.partRate(parts) > j.rates().MultiplyAdds }

func partCount(allowTF32 bool) int {
	if allowTF32 {
		return tf32Parts
	}
	return exactParts
}

// inParts returns the ways to compute a float32 product from parts: with either operand as b, or none.
func (p *gemm) inParts() []*gemm {
	count := partCount(p.nest.Product.AllowTF32)
	depth := sym.Count(p.a.depth)
	if p.elem != tensor.Float32 || !p.gainsFromParts(count) || p.guards.AtMost(depth, minPartDepth-1) {
		return nil
	}
	if !p.guards.Divides(chunkLanes/2, depth) { // The parts could not be copied asynchronously.
		return nil
	}
	if !p.canBind(p.nest, exactParts) {
		return nil
	}
	var ways []*gemm
	for _, pair := range [][2]operand{{p.a, p.b}, {p.b, p.a}} {
		way := *p
		way.a, way.b = pair[0], pair[1]
		if way.a.copyLanes(p.guards, p.elem) == chunkOf(p.elem) && way.hasRoomForParts() {
			way.a.sortOuterByStride()
			way.parts = way.splitB(count)
			ways = append(ways, &way)
		}
	}
	return slices.DeleteFunc(ways, func(way *gemm) bool { return len(way.tiles()) == 0 })
}

// hasRoomForParts reports whether b is small enough to be copied.
func (p *gemm) hasRoomForParts() bool {
	const maxElements = 1 << 26 // whose parts take 384 MiB
	return p.guards.AtMost(sym.Count(slices.Concat(p.batch, p.b.outer, p.b.depth)), maxElements)
}

// splitB returns b as so many parts, each a packed matrix that is contiguous along the depth.
func (p *gemm) splitB(count int) *operandParts {
	offset := func(vars []*sym.Var) sym.Expr { return sym.Flatten(sym.Exprs(vars), sym.Sizes(vars)) }
	axes := slices.Concat(p.batch, p.b.outer, p.b.depth)
	outer := []*sym.Var{sym.NewIndex("column", sym.Count(p.b.outer))}
	depth := []*sym.Var{sym.NewIndex("depth", sym.Count(p.b.depth))}

	parts := &operandParts{nest: &loop.Nest{Name: p.nest.Name, Step: p.nest.Step, Axes: axes}}
	for _, part := range partsOf(p.b.value, count) {
		buffer := loop.NewBuffer("part", partType, sym.Count(axes))
		element := buffer.At(offset(slices.Concat(p.batch, outer, depth)))
		parts.nest.Stores = append(parts.nest.Stores, loop.Store{Buffer: buffer, Offset: offset(axes), Value: part})
		parts.operands = append(parts.operands, operand{value: element, outer: outer, depth: depth})
	}
	return parts
}

// partsOf returns so many parts of x times partScale, the largest first. A store rounds the last, which keeps a NaN.
func partsOf(x *loop.Expr, count int) []*loop.Expr {
	var parts []*loop.Expr
	rest := x.Times(partScale)
	for range count - 1 {
		parts = append(parts, roundToPart(rest))
		rest = rest.Sub(last(parts))
	}
	return append(parts, rest)
}

// A bfloat16 is the upper half of a float32.
const (
	partBits = 16
	partMask = 1<<32 - 1<<partBits
)

// roundToPart returns the bfloat16 nearest to a finite x.
func roundToPart(x *loop.Expr) *loop.Expr {
	raised := x.Bitcast(tensor.Uint32).Add(loop.Bits(tensor.Uint32, 1<<(partBits-1)))
	return loop.Apply(ir.And, raised, loop.Bits(tensor.Uint32, partMask)).Bitcast(tensor.Float32)
}

// splitPair returns so many parts of a vector of two float32, each as a packed pair.
func (k *kernelBuilder) splitPair(pair *ir.Value, count int) []*ir.Value {
	rest := k.Mul(pair, k.Float(pair.Type, partScale))
	var parts []*ir.Value
	for range count {
		packed := k.PackPair(partType, k.Extract(rest, 0), k.Extract(rest, 1))
		low := k.OpInt(ir.Shl, packed, partBits)
		high := k.Op(ir.And, packed, k.Bits(ir.U32, partMask))
		rest = k.Sub(rest, k.Bitcast(k.Pack(low, high), tensor.Float32))
		parts = append(parts, packed)
	}
	return parts
}

// partOperand is the first operand of matrix instructions, in registers: for each mmaDepth of the depth, each part.
type partOperand [][]*ir.Value

// splitFragment returns so many parts of a fragment of float32.
func (k *kernelBuilder) splitFragment(f fragment, count int) partOperand {
	var blocks partOperand
	for square := range slices.Chunk(f, 2*mmaLanes) {
		words := make([][]*ir.Value, count)
		for pair := range slices.Chunk(square, 2) {
			for part, word := range k.splitPair(k.Pack(pair...), count) {
				words[part] = append(words[part], word)
			}
		}
		var parts []*ir.Value
		for _, part := range words {
			parts = append(parts, k.Pack(part...))
		}
		blocks = append(blocks, parts)
	}
	return blocks
}

// eachPartPair visits the pairs of parts whose products matter, for each block of the depth. Tensor cores
// truncate their sums, so the smallest products come first, while the sum is small too.
func eachPartPair(parts, blocks int, visit func(block, first, second int)) {
	for order := parts - 1; order >= 0; order-- {
		for first := range order + 1 {
			for block := range blocks {
				visit(block, first, order-first)
			}
		}
	}
}

// groupMultiplyParts returns the scaled products, by wgmma, of x with so many rows of a stage of y's parts.
// It calls afterFence once x is in registers.
func (k *kernelBuilder) groupMultiplyParts(
	x partOperand, y []*stagedOperand, stage sym.Expr, columns int, afterFence func(),
) fragment {
	fenced := k.Through(ir.GroupFence, 0, append(slices.Concat(x...), k.zeros(1, columns/2)...)...)
	afterFence()
	sum := last(fenced)
	accumulates := k.Int(ir.Bool, 0)
	eachPartPair(len(y), len(x), func(block, first, second int) {
		b, index := y[second].descriptor(stage, sym.Expr{}, block*mmaDepth)
		sum = k.GroupMultiply(ir.GroupProduct{Elem: partType, B: b}, sum, accumulates, fenced[block*len(y)+first], index)
		accumulates = k.Int(ir.Bool, 1)
	})
	k.Signal(ir.GroupCommit, 0)
	return k.fragmentOf(k.Through(ir.GroupWait, 0, sum)...)
}

// warpMultiplyParts is groupMultiplyParts on mma.sync.
func (k *kernelBuilder) warpMultiplyParts(x partOperand, y []*stagedOperand, stage sym.Expr, columns int) fragment {
	var results fragment
	for column := 0; column < columns; column += 2 * mmaColumns {
		results = append(results, k.multiplyColumnPair(x, y, stage, column)...)
	}
	return results
}

// multiplyColumnPair is warpMultiplyParts for the columns of two mma.sync. So as to load each
// part of y once, it keeps the products of the largest parts in sums of their own.
func (k *kernelBuilder) multiplyColumnPair(x partOperand, y []*stagedOperand, stage sym.Expr, column int) fragment {
	small, large := k.zeros(2, mmaLanes), k.zeros(2, mmaLanes)
	for block, parts := range x {
		for second, part := range slices.Backward(y) {
			loaded := part.loadColumnPair(stage, sym.Const(column), sym.Const(block*mmaDepth))
			for first, operand := range slices.Backward(parts[:len(y)-second]) {
				sums := small
				if first+second == 0 {
					sums = large
				}
				k.multiplyPair(ir.WarpProduct{A: partType, B: partType}, operand, loaded, sums)
			}
		}
	}
	return k.fragmentOf(k.Add(large[0], small[0]), k.Add(large[1], small[1]))
}

// unscaled returns the products of parts without both operands' partScale.
func (k *kernelBuilder) unscaled(products fragment) fragment {
	return k.fragmentOf(k.Mul(k.Pack(products...), k.Float(ir.F32, 1.0/partScale/partScale)))
}

// addUnscaled returns sums plus the unscaled products, rounded once.
func (k *kernelBuilder) addUnscaled(products, sums fragment) fragment {
	total := make(fragment, len(products))
	for i, product := range products {
		total[i] = k.MultiplyAdd(product, k.Float(ir.F32, 1.0/partScale/partScale), sums[i])
	}
	return total
}

// mendOverflows replaces the sums that are not finite. An infinity has no parts, and partScale makes operands from 2¹¹²
// and sums from 2⁹⁶ overflow. The whole warp calls again, for the thread's sums in a block of mmaColumns by multiply-adds.
func (k *kernelBuilder) mendOverflows(sums fragment, again func(block sym.Expr) []*ir.Value) fragment {
	isFinite := func(x *ir.Value) *ir.Value { return k.Op(ir.Lt, k.Op(ir.Abs, x), k.Float(ir.F32, math.Inf(1))) }
	mend := func(block sym.Expr, sums []*ir.Value) []*ir.Value {
		exact := again(block)
		mended := make([]*ir.Value, len(sums))
		for i, sum := range sums {
			elsewhere := k.OpInt(ir.Ne, k.int32(block), i/mmaLanes)
			mended[i] = k.Select(k.Op(ir.Or, elsewhere, isFinite(sum)), sum, exact[i%mmaLanes])
		}
		return mended
	}
	total := k.Add(k.reduceRow(ir.Add, sums, 0), k.reduceRow(ir.Add, sums, 1))
	return k.IfElse(k.anyInSubgroup(k.Op(ir.Not, isFinite(total))), func() []*ir.Value {
		k.Pin()
		return k.Repeat(sym.Const(len(sums)/mmaLanes), sums, mend)
	}, func() []*ir.Value { return sums })
}
