package cpu

import (
	"math/bits"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/loop"
	"github.com/weft/weft/internal/sym"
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

// prepareQuantised reports whether B is quantised in blocks along the depth. If
// so it packs the integers of each column into words, which a tile decodes as it goes.
func prepareQuantised(p *loop.Product, layout panels) bool {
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
			return pack(&loop.Product{Batch: p.Batch, Columns: p.Columns, Depth: depth, B: e}, layout)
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
		layout.decodes = true
		p.A, p.B, p.Attr = at(p.A, k), loop.Apply(ir.FMA, q.Convert(tensor.Float32), scale, offset), layout
		p.Depth = slices.DeleteFunc(split, func(v *sym.Var) bool { return v.Size.Is(1) })
		return true
	}
	return false
}

// inPairs returns B packed so that two steps of the depth share a 32-bit word.
func inPairs(p *loop.Product, layout panels) *loop.Expr {
	k := last(p.Depth)
	pair := sym.NewIndex("pair", k.Size.DivInt(2))
	half := func(i int) *loop.Expr { return p.B.Substitute(sym.Bindings{k: pair.Expr().MulInt(2).AddInt(i)}) }
	both := *p
	both.Depth = append(slices.Clone(p.Depth[:len(p.Depth)-1]), pair)
	both.B = half(0).And(p.B.Like(0xffff)).Or(loop.Apply(ir.Shl, half(1), p.B.Like(16)))
	return pack(&both, layout).Substitute(sym.Bindings{pair: k.Expr().DivInt(2)})
}

// pairOfA returns A at an even step of the depth in the low half of a word, and at the next step in the high half.
func (p *product) pairOfA(at func(step int) *emit.Scope) *ir.Value {
	a := p.nest.Product.A
	if a.Kind == loop.Element && a.Tensor.Type == tensor.Int16 {
		if offset := at(0).Resolve(a.Index[0]); at(1).Resolve(a.Index[0]).Equal(offset.AddInt(1)) && offset.ModInt(2).Is(0) {
			return array{p.kernel, p.Memory(a.Tensor), tensor.Int32}.load(offset.DivInt(2))
		}
	}
	return p.Op(ir.Or, p.OpInt(ir.And, at(0).Value(a), 0xffff), p.OpInt(ir.Shl, at(1).Value(a), 16))
}

// pairProducts returns the sum of the products of the low halves and of the high halves. Targets have an instruction for it.
func (k *kernel) pairProducts(x, y *ir.Value) *ir.Value {
	x = k.Splat(x, y.Type.Lanes)
	high := func(v *ir.Value) *ir.Value { return k.OpInt(ir.Shr, v, 16) }
	low := func(v *ir.Value) *ir.Value { return high(k.OpInt(ir.Shl, v, 16)) }
	return k.Add(k.Mul(low(x), low(y)), k.Mul(high(x), high(y)))
}
