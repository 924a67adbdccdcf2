package cpu

import (
	"math"
	"math/bits"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// quantised is a weight of the form float(q - zero) * scale.
type quantised struct {
	q, zero, scale *loop.Expr
	bits           int // of q
	least          int // value of q
}

func isOp(e *loop.Expr, op ir.Op) bool { return e.Kind == loop.Arithmetic && e.Op == op }

// integerIn returns e without the conversions between 32-bit integers that wrap it.
func integerIn(e *loop.Expr) *loop.Expr {
	for isOp(e, ir.Convert) && e.Args[0].Type.IsInteger() && e.Args[0].Type.Bits() == 32 {
		e = e.Args[0]
	}
	return e
}

func asQuantised(b *loop.Expr) (w quantised, ok bool) {
	if b.Type != tensor.Float32 || !isOp(b, ir.Mul) || !isOp(b.Args[0], ir.Convert) {
		return w, false
	}
	w.q, w.zero, w.scale = integerIn(b.Args[0]), loop.Int(tensor.Int32, 0), b.Args[1]
	if isOp(w.q, ir.Sub) && w.q.Type == tensor.Int32 {
		w.q, w.zero = integerIn(w.q.Args[0]), w.q.Args[1]
	}
	switch q := w.q; {
	case q.Kind == loop.Element && q.Tensor.Type.Bits() == 8 && q.Type.IsInteger():
		w.bits = 8
	case isOp(q, ir.And) && q.Type == tensor.Uint32 && q.Args[1].Kind == loop.Literal && q.Args[1].Bits == 15,
		isOp(q, ir.Shr) && q.Type == tensor.Int32 && q.Args[1].Kind == loop.Literal && q.Args[1].Bits == 28:
		w.bits = 4
	default:
		return w, false
	}
	if w.q.Type.IsSigned() {
		w.least = -1 << (w.bits - 1)
	}
	return w, true
}

// prepareBlockQuantised reports whether B is quantised in blocks along the depth. If
// so it packs the integers of each column into words, which a tile decodes as it goes.
func prepareBlockQuantised(p *loop.Product, layout panelLayout) bool {
	w, ok := asQuantised(p.B)
	if !ok || len(p.Depth) != 1 || len(p.Columns) != 1 {
		return false
	}
	perWord := 32 / w.bits
	depth, _ := p.Depth[0].Size.Int()
	for size := 1 << min(bits.TrailingZeros(uint(depth)), 8); size >= perWord && depth > 0; size /= 2 {
		split := sym.NewIndices("k", sym.Consts(depth/size, size/perWord, perWord))
		k := sym.Flatten(sym.Exprs(split), sym.Sizes(split))
		at := func(e *loop.Expr, k sym.Expr) *loop.Expr { return e.Substitute(sym.Bindings{p.Depth[0]: k}) }
		zero, scale := at(w.zero, k), at(w.scale, k)
		if zero.DependsOn(split[1:]...) || scale.DependsOn(split[1:]...) {
			continue
		}
		packed := func(e *loop.Expr, t tensor.DType, depth []*sym.Var) *loop.Expr {
			if !e.DependsOn(p.Columns...) {
				return e
			}
			layout.stored = t
			return packPanels(&loop.Product{Batch: p.Batch, Columns: p.Columns, Depth: depth, B: e}, layout)
		}
		number := func(n int) *loop.Expr { return loop.Int(tensor.Int32, int64(n)) }
		word := number(0)
		for i := range perWord {
			q := at(w.q, k.Sub(split[2].Expr()).AddInt(i)).Convert(tensor.Int32).Sub(number(w.least))
			word = word.Or(loop.Apply(ir.Shl, q, number(i*w.bits)))
		}
		shift := loop.Number(tensor.Int32, split[2].Expr().MulInt(w.bits))
		q := loop.Apply(ir.Shr, packed(word, tensor.Int32, split[:2]), shift).And(number(1<<w.bits - 1))
		zeroType := tensor.Int32
		if _, narrow := asQuantised(w.zero.Convert(tensor.Float32).Mul(w.scale)); narrow {
			zeroType = tensor.Int16
		}
		scale = packed(scale, tensor.Float32, split[:1])
		offset := packed(number(w.least).Sub(zero), zeroType, split[:1]).Convert(tensor.Float32).Mul(scale)
		if !word.DependsOn(p.Columns...) {
			return false
		}
		layout.dequantises = true
		p.A, p.B, p.Attr = at(p.A, k), loop.Apply(ir.FMA, q.Convert(tensor.Float32), scale, offset), layout
		p.Depth = sym.Varying(split)
		return true
	}
	return false
}

// quantisedGemv returns the sums of a tile of one row. With no other rows to share
// the decoding, it multiplies by the integers where they lie in their words, and
// scales the sums of each block.
func (p *gemmKernel) quantisedGemv(row *emit.Scope, columnTile sym.Expr) []*ir.Value {
	n := p.nest.Product
	masked, scale, offset := n.B.Args[0].Args[0], n.B.Args[1], n.B.Args[2]
	word, mask := masked.Args[0].Args[0], masked.Args[1].Bits
	inBlock := slices.IndexFunc(n.Depth, func(v *sym.Var) bool { return !scale.DependsOn(v) && !offset.DependsOn(v) })
	columns := func(s *emit.Scope, v int) *emit.Scope { return s.WithFlat(n.Columns, p.columnsOf(columnTile, v)) }
	// shift returns where a step's integer is left. The last would be taken for signed at the top of its word.
	shift := func(depth []sym.Expr) (at int, isLast bool) {
		step, _ := last(depth).Int()
		if at = step * bits.Len64(mask); mask<<at >= 1<<31 {
			return 0, true
		}
		return at, false
	}
	vectors, sum := p.tileVectors(), ir.F32.WithLanes(p.lanes)
	return p.carryOver(row, n.Depth[:inBlock], slices.Repeat([]*ir.Value{p.Bits(sum, 0)}, vectors), func(block *emit.Scope, totals []*ir.Value) []*ir.Value {
		sums := p.multiply(microkernel{
			rows: 1, vectors: vectors + 1, accumulator: sum, depth: p.depth[inBlock:], unrolled: true,
			a: func(_ int, depth []sym.Expr) *ir.Value {
				at, _ := shift(depth)
				return p.Mul(p.Splat(block.WithAll(n.Depth[inBlock:], depth).Value(n.A), sum.Lanes), p.Float(sum, math.Ldexp(1, -at)))
			},
			b: func(v int, depth []sym.Expr) *ir.Value {
				at, isLast := shift(depth)
				if v == vectors { // The extra sum is that of A.
					return p.Float(sum, math.Ldexp(1, at))
				}
				w := columns(block, v).WithAll(n.Depth[inBlock:], depth).Value(word)
				if isLast {
					w = p.Bitcast(p.OpInt(ir.Shr, p.Bitcast(w, tensor.Uint32), 32-bits.Len64(mask)), tensor.Int32)
				} else {
					w = p.OpInt(ir.And, w, int(mask<<at))
				}
				return p.Convert(w, tensor.Float32)
			},
		})
		for v := range totals {
			s := columns(block, v)
			totals[v] = p.Add(totals[v], p.Op(ir.FMA, sums[v], s.Value(scale), p.Mul(sums[vectors], s.Value(offset))))
		}
		return totals
	})
}

// packPairs returns B packed so that two steps of the depth share a 32-bit word.
func packPairs(p *loop.Product, layout panelLayout) *loop.Expr {
	k := last(p.Depth)
	pair := sym.NewIndex("pair", k.Size.DivInt(2))
	half := func(i int) *loop.Expr { return p.B.Substitute(sym.Bindings{k: pair.Expr().MulInt(2).AddInt(i)}) }
	both := *p
	both.Depth = append(slices.Clone(p.Depth[:len(p.Depth)-1]), pair)
	both.B = half(0).And(p.B.Like(0xffff)).Or(loop.Apply(ir.Shl, half(1), p.B.Like(16)))
	return packPanels(&both, layout).Substitute(sym.Bindings{pair: k.Expr().DivInt(2)})
}

// pairOfA returns A at an even step of the depth in the low half of a word, and at the next step in the high half.
func (p *gemmKernel) pairOfA(at func(step int) *emit.Scope) *ir.Value {
	a := p.nest.Product.A
	if a.Kind == loop.Element && a.Tensor.Type == tensor.Int16 {
		if offset := at(0).Resolve(a.Index[0]); at(1).Resolve(a.Index[0]).Equal(offset.AddInt(1)) && offset.ModInt(2).Is(0) {
			return p.arrayOf(a.Tensor, tensor.Int32).load(offset.DivInt(2))
		}
	}
	return p.Op(ir.Or, p.OpInt(ir.And, at(0).Value(a), 0xffff), p.OpInt(ir.Shl, at(1).Value(a), 16))
}
