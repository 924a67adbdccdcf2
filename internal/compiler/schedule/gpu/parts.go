package gpu

import (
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
)

// operandParts is an operand that a kernel of its own splits into scratch memory.
type operandParts struct {
	nest     *loop.Nest // which writes the parts
	operands []operand  // the largest first
}

// inParts returns the ways to compute a float32 product from parts: with either operand as b, or none.
func (p *gemm) inParts() []*gemm {
	// In a shallower sum, multiply-adds round so seldom that they are the more accurate.
	const minDepth = 64
	depth := sym.Count(p.a.depth)
	_, hasWgmma := p.caps.Matrix(ir.GroupMultiply, partType, partType)
	if p.elem != tensor.Float32 || !hasWgmma || p.guards.AtMost(depth, minDepth-1) {
		return nil
	}
	if !p.guards.Divides(chunkLanes/2, depth) { // The parts could not be copied asynchronously.
		return nil
	}
	if !p.canBind(p.nest, exactParts) {
		return nil
	}
	count := exactParts
	if p.nest.Product.AllowTF32 {
		count = tf32Parts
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
	return ways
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
	rest := p.b.value.Times(partScale)
	for i := range count {
		part := rest // The store rounds the last one, and keeps a NaN.
		if i < count-1 {
			part = roundToPart(rest)
			rest = rest.Sub(part)
		}
		buffer := loop.NewBuffer("part", partType, sym.Count(axes))
		element := buffer.At(offset(slices.Concat(p.batch, outer, depth)))
		parts.nest.Stores = append(parts.nest.Stores, loop.Store{Buffer: buffer, Offset: offset(axes), Value: part})
		parts.operands = append(parts.operands, operand{value: element, outer: outer, depth: depth})
	}
	return parts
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
