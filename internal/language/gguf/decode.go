package gguf

import (
	"errors"
	"fmt"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

var floatTypes = map[string]tensor.DType{"F32": tensor.Float32, "F16": tensor.Float16, "BF16": tensor.BFloat16}

// IsFloat reports whether the type is F32, F16 or BF16.
func (t Type) IsFloat() bool { return floatTypes[t.String()] != 0 }

// Floats returns a tensor whose type is a float, over the same bytes.
func (x Tensor) Floats() (*tensor.Tensor, error) {
	return tensor.FromBytes(floatTypes[x.Type.String()], x.Shape, x.Data)
}

// decoders gives element i of a block, for each quantised type.
var decoders = map[string]func(b blockBytes, i sym.Expr) loop.Quantisation{
	"Q4_0": decodeQ40, "Q4_1": decodeQ41, "Q5_0": decodeQ50, "Q5_1": decodeQ51, "Q8_0": decodeQ80,
	"Q4_K": decodeQ4K, "Q5_K": decodeQ5K, "Q6_K": decodeQ6K,
}

// CheckQuantised returns nil if x is a matrix that [Type.Decode] takes.
func (x Tensor) CheckQuantised() error {
	if decoders[x.Type.String()] == nil {
		return fault.Errorf(errors.ErrUnsupported, "GGUF's %v is not supported", x.Type)
	} else if len(x.Shape) != 2 || len(x.Data) == 0 {
		return fmt.Errorf("it is %v of the shape %v; only a matrix may be quantised", x.Type, x.Shape)
	}
	return nil
}

// Decode returns the numbers that rows stands for, whose last axis is the bytes of whole blocks.
func (t Type) Decode(rows *loop.Tensor, as tensor.DType) *loop.Tensor {
	elements, bytes := int(blocks[t].elements), int(blocks[t].bytes)
	last := rows.Rank() - 1
	shape := loop.Replace(rows.Shape, last, rows.Shape[last].DivInt(bytes).MulInt(elements))
	return loop.Inline(as, shape, func(i []sym.Expr) *loop.Expr {
		start := i[last].DivInt(elements).MulInt(bytes)
		block := func(at sym.Expr) *loop.Expr { return rows.At(loop.Replace(i, last, start.Add(at))...) }
		return decoders[t.String()](block, i[last].ModInt(elements)).Expr()
	})
}

// blockBytes gives each byte of a block.
type blockBytes func(at sym.Expr) *loop.Expr

// after returns the block without its first bytes.
func (b blockBytes) after(bytes int) blockBytes {
	return func(at sym.Expr) *loop.Expr { return b(at.AddInt(bytes)) }
}

// half returns the float16 at a place.
func (b blockBytes) half(at int) *loop.Expr {
	return loop.FromBits(tensor.Float16, under(b(sym.Const(at)), 8, b(sym.Const(at+1))))
}

// bits returns so many bits of a byte, from the first.
func (b blockBytes) bits(at, first sym.Expr, count int) *loop.Expr {
	shifted := loop.Apply(ir.Shr, b(at), loop.Number(tensor.Uint32, first))
	return shifted.And(loop.Int(tensor.Uint32, 1<<count-1))
}

// field returns the i-th of some fields of so many bits. A run of bytes holds neighbours in its lowest bits, then
// the next as many in the bits above, and so on until it is full.
func (b blockBytes) field(i sym.Expr, bits, run int) *loop.Expr {
	perRun := run * 8 / bits
	return b.bits(i.DivInt(perRun).MulInt(run).Add(i.ModInt(run)), i.ModInt(perRun).DivInt(run).MulInt(bits), bits)
}

// under returns a number of so many bits with another above it.
func under(low *loop.Expr, bits int, high *loop.Expr) *loop.Expr {
	return low.Or(loop.Apply(ir.Shl, high, high.Like(float64(bits))))
}

// unsigned returns the quantisation of a code of 4 to 8 bits.
func unsigned(code *loop.Expr, bits int, zero int64, scale, offset *loop.Expr) loop.Quantisation {
	q := loop.Quantisation{
		Type: tensor.Uint4, Code: code.Convert(tensor.Int32), Zero: loop.Int(tensor.Int32, zero), Scale: scale, Offset: offset,
	}
	if bits > q.Type.Bits() {
		q.Type = tensor.Uint8
		q.SpareBits = q.Type.Bits() - bits
	}
	return q
}

// decodeQ40 reads a scale, and 32 nibbles around 8.
func decodeQ40(b blockBytes, i sym.Expr) loop.Quantisation {
	return unsigned(b.after(2).field(i, 4, 16), 4, 8, b.half(0), nil)
}

// decodeQ41 reads a scale, the least value, and 32 nibbles.
func decodeQ41(b blockBytes, i sym.Expr) loop.Quantisation {
	return unsigned(b.after(4).field(i, 4, 16), 4, 0, b.half(0), b.half(2).Neg())
}

// fiveBits reads the fifth bit of each of 32 codes, and then their nibbles.
func (b blockBytes) fiveBits(i sym.Expr) *loop.Expr {
	return under(b.after(4).field(i, 4, 16), 4, b.field(i, 1, 1))
}

func decodeQ50(b blockBytes, i sym.Expr) loop.Quantisation {
	return unsigned(b.after(2).fiveBits(i), 5, 16, b.half(0), nil)
}

func decodeQ51(b blockBytes, i sym.Expr) loop.Quantisation {
	return unsigned(b.after(4).fiveBits(i), 5, 0, b.half(0), b.half(2).Neg())
}

func decodeQ80(b blockBytes, i sym.Expr) loop.Quantisation {
	code := loop.FromBits(tensor.Int8, b.after(2)(i))
	return loop.Quantisation{Type: tensor.Int8, Code: code, Zero: code.Like(0), Scale: b.half(0)}
}

// kScales reads the first 16 bytes of a Q4_K or Q5_K block: a factor for the scales, one for the offsets, and eight
// of each in 6 bits. The first four have a byte each, whose two spare bits are the top of the last four.
func (b blockBytes) kScales(i sym.Expr) (scale, offset *loop.Expr) {
	const groupElements = 32
	group := i.DivInt(groupElements)
	at := group.ModInt(4)
	read := func(kind int) *loop.Expr {
		own := b.after(4 + 4*kind)
		early := own.bits(at, sym.Const(0), 6)
		late := under(b.after(12).bits(at, sym.Const(4*kind), 4), 4, own.bits(at, sym.Const(6), 2))
		return loop.Select(loop.Below(group, sym.Const(4)), early, late).Convert(tensor.Float32).Mul(b.half(2 * kind))
	}
	return read(0), read(1)
}

func decodeQ4K(b blockBytes, i sym.Expr) loop.Quantisation {
	scale, offset := b.kScales(i)
	return unsigned(b.after(16).field(i, 4, 32), 4, 0, scale, offset)
}

// decodeQ5K reads 32 bytes more before the nibbles, with a fifth bit for each group in each.
func decodeQ5K(b blockBytes, i sym.Expr) loop.Quantisation {
	scale, offset := b.kScales(i)
	return unsigned(under(b.after(48).field(i, 4, 32), 4, b.after(16).field(i, 1, 32)), 5, 0, scale, offset)
}

// decodeQ6K reads 256 nibbles, their top two bits, 16 signed scales, and a factor for those. The codes lie around 32.
func decodeQ6K(b blockBytes, i sym.Expr) loop.Quantisation {
	const tops, groupScales, factor, groupElements = 128, 192, 208, 16
	code := under(b.field(i, 4, 64), 4, b.after(tops).field(i, 2, 32))
	scale := loop.FromBits(tensor.Int8, b.after(groupScales)(i.DivInt(groupElements)))
	return unsigned(code, 6, 32, scale.Convert(tensor.Float32).Mul(b.half(factor)), nil)
}
