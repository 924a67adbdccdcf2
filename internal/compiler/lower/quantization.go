package lower

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	defineOne(quantizeLinear)
	defineOne(dequantizeLinear)
	defineOne(quantizeBlocks)
	defineOne(dequantizeBlocks)
	define(dynamicQuantizeLinear)
	defineOne(quantizedLinearAdd)
}

// quantization relates integers q to the numbers (q - zero)*scale. zero is nil
// for 0, and scale is nil for operators that stay with integers.
type quantization struct {
	name        string
	scale, zero *loop.Tensor
}

// quantizationAt returns the scale in a slot and the optional zero point in the next.
func (c *Context) quantizationAt(slot int, name string) quantization {
	return quantization{name, c.floatInput(slot, name+"Scale"), c.checkInteger(name+"ZeroPoint", c.Optional(slot+1))}
}

// quantizedInput returns an integer input and the parameters in the slots after it.
func (c *Context) quantizedInput(slot int, name string) (*loop.Tensor, quantization) {
	x := c.integerInput(slot, name)
	q := c.quantizationAt(slot+1, name)
	c.checkLike(name+"ZeroPoint", q.zero, x)
	return x, q
}

// quantizedType returns the type of an output that q describes.
func (c *Context) quantizedType(q quantization) tensor.DType {
	if q.zero != nil {
		return q.zero.Type
	}
	t := c.OutputType(0, tensor.Uint8)
	c.Check(t.IsInteger(), "Output has type %v; it must be an integer type", t)
	return t
}

// dequantizedType returns the type of an output that holds real numbers.
func (c *Context) dequantizedType(q quantization) tensor.DType {
	t := c.OutputType(0, q.scale.Type)
	c.Check(t.IsFloat(), "Output has type %v; it must be a floating-point type", t)
	return t
}

// shape returns the shape that the parameters broadcast to with others.
func (q quantization) shape(c *Context, others ...[]sym.Expr) []sym.Expr {
	if q.zero != nil {
		others = append(others, q.zero.Shape)
	}
	return c.BroadcastShape(append(others, q.scale.Shape)...)
}

// along has vector parameters run along one axis of shape, and requires that all broadcast to shape.
func (q quantization) along(c *Context, axis int, shape []sym.Expr) quantization {
	place := func(name string, p *loop.Tensor) *loop.Tensor {
		if p == nil {
			return nil
		} else if p.Count().Is(1) {
			return loop.Reshape(p, nil)
		}
		placed := c.stretchable(q.name+name, alongAxis(withRank(p, min(p.Rank(), len(shape))), axis, len(shape)), shape)
		return cmp.Or(uniformZeroPoint(p), placed)
	}
	return quantization{q.name, place("Scale", q.scale), place("ZeroPoint", q.zero)}
}

// uniformZeroPoint returns p as a scalar if it is a constant of bytes that are all the same, and otherwise nil.
// Weights usually have a zero point of 0 for each channel, and a product that knows so does less work.
func uniformZeroPoint(p *loop.Tensor) *loop.Tensor {
	def, ok := p.Def.(*loop.Constant)
	if !ok || p.Type.Bits() != 8 || len(def.Data) == 0 || slices.Min(def.Data) != slices.Max(def.Data) {
		return nil
	}
	return loop.NewConstant(p.Type, nil, def.Data[:1])
}

// zeroAt returns a zero point of at most 16 bits as an int32.
func (q quantization) zeroAt(index []sym.Expr) *loop.Expr {
	if q.zero == nil {
		return loop.Int(tensor.Int32, 0)
	}
	return q.zero.Broadcast(index).Convert(tensor.Int32)
}

// parts returns x - zero in the form that products take apart. x is of type t, which has at most 8 bits.
func (q quantization) parts(t tensor.DType, x *loop.Expr, index []sym.Expr) loop.Quantisation {
	return loop.Quantisation{Type: t, Code: x.Convert(tensor.Int32), Zero: q.zeroAt(index)}
}

// offset returns x - zero, exactly. x is of type t.
func (q quantization) offset(t tensor.DType, x *loop.Expr, index []sym.Expr) *loop.Expr {
	switch {
	case t.Bits() <= 8:
		return q.parts(t, x, index).Expr()
	case t.Bits() <= 16:
		return x.Convert(tensor.Int32).Sub(q.zeroAt(index))
	case q.zero == nil:
		return x
	}
	return x.Convert(tensor.Int64).Sub(q.zero.Broadcast(index).Convert(tensor.Int64))
}

// real returns the number that x's element stands for, computed for type t. The parameters are those at block.
func (q quantization) real(t tensor.DType, x *loop.Tensor, index, block []sym.Expr) *loop.Expr {
	if x.Type.Bits() > 8 {
		return mulOptional(q.offset(x.Type, x.Broadcast(index), block).Convert(t), q.scale, block)
	}
	parts := q.parts(x.Type, x.Broadcast(index), block)
	parts.Scale = q.scale.Broadcast(block).Convert(t)
	return parts.Expr()
}

// integer returns the element of type t that stands for x.
func (q quantization) integer(t tensor.DType, x *loop.Expr, index []sym.Expr) *loop.Expr {
	scale := q.scale.Broadcast(index)
	if !x.Type.IsFloat() || scale.Type == tensor.Float64 {
		x = x.Convert(scale.Type)
	}
	return q.round(t, zeroForNaN(x.Div(scale.Convert(x.Type))), index)
}

func quantizeLinear(c *Context, _ op.QuantizeLinear) *loop.Tensor {
	x := rounded(c.numberInput(0, "Input"))
	q := c.quantizationAt(1, "")
	t := c.quantizedType(q)
	return loop.Map(t, q.shape(c, x.Shape), func(i []sym.Expr) *loop.Expr { return q.integer(t, x.Broadcast(i), i) })
}

func dequantizeLinear(c *Context, _ op.DequantizeLinear) *loop.Tensor {
	x, q := c.integerInput(0, "Input"), c.quantizationAt(1, "")
	c.checkLike("ZeroPoint", q.zero, x)
	t := c.dequantizedType(q)
	return loop.Map(t, q.shape(c, x.Shape), func(i []sym.Expr) *loop.Expr { return q.real(t, x, i, i) })
}

// blocksOf returns a function from an index of x to that of its block's parameters.
func (c *Context) blocksOf(o op.Quantize, x *loop.Tensor, q quantization) func([]sym.Expr) []sym.Expr {
	c.Check(q.scale.Rank() == x.Rank(), "Scale has rank %d; it must have Input's, %d", q.scale.Rank(), x.Rank())
	if q.zero != nil {
		c.SameShape("ZeroPoint", q.zero.Shape, q.scale.Shape)
	}
	blocks := sym.Consts(perAxis(c, "BlockSizes", o.BlockSizes, x.Rank(), 0)...)
	for axis, size := range x.Shape {
		count := q.scale.Shape[axis]
		c.AtMost(sym.Expr{}, blocks[axis], "BlockSizes is %v; no entry may be negative", o.BlockSizes)
		if blocks[axis].Is(0) {
			blocks[axis] = size.Div(count)
			c.Equal(blocks[axis].Mul(count), size, "Scale has sizes %v; each must divide Input's", q.scale.Shape)
		} else {
			c.Equal(size.CeilDiv(blocks[axis]), count,
				"Scale has sizes %v; it must have an element for each block of %v", q.scale.Shape, o.BlockSizes)
		}
	}
	return func(i []sym.Expr) []sym.Expr {
		block := make([]sym.Expr, len(i))
		for axis := range i {
			block[axis] = i[axis].Div(blocks[axis])
		}
		return block
	}
}

func quantizeBlocks(c *Context, o op.Quantize) *loop.Tensor {
	x := rounded(c.numberInput(0, "Input"))
	q := c.quantizationAt(1, "")
	t, block := c.quantizedType(q), c.blocksOf(o, x, q)
	return loop.Map(t, x.Shape, func(i []sym.Expr) *loop.Expr { return q.integer(t, x.At(i...), block(i)) })
}

func dequantizeBlocks(c *Context, o op.Dequantize) *loop.Tensor {
	x, q := c.integerInput(0, "Input"), c.quantizationAt(1, "")
	c.checkLike("ZeroPoint", q.zero, x)
	t := c.dequantizedType(q)
	block := c.blocksOf(op.Quantize(o), x, q)
	return loop.Inline(t, x.Shape, func(i []sym.Expr) *loop.Expr { return q.real(t, x, i, block(i)) })
}

func dynamicQuantizeLinear(c *Context, _ op.DynamicQuantizeLinear) []*loop.Tensor {
	x := rounded(c.floatInput(0, "Input"))
	scaleType := c.OutputType(1, tensor.Float32)
	c.Check(scaleType.IsFloat(), "OutputScale has type %v; it must be a floating-point type", scaleType)
	t := cmp.Or(c.Declared(0).Elem, c.Declared(2).Elem, tensor.Uint8)
	c.Check(t.IsInteger() && t.Bits() <= 16, "Output has type %v; it must be an integer type of at most 16 bits", t)
	lows := loop.ReduceAxes(ir.Min, x.Shape, loop.RowMajor(x.Rank()), elements(x))
	highs := loop.ReduceAxes(ir.Max, x.Shape, loop.RowMajor(x.Rank()), elements(x))
	zero := loop.Int(x.Type, 0)
	least := loop.Lowest(t).Convert(x.Type)
	most := loop.Highest(t).Convert(x.Type)
	q := quantization{scale: loop.Map(scaleType, lows.Shape, func(i []sym.Expr) *loop.Expr {
		width := highs.At(i...).Max(zero).Sub(lows.At(i...).Min(zero))
		return loop.Select(width.Eq(zero), zero.Like(1), width.Div(most.Sub(least))).Cast(scaleType)
	})}
	q.zero = loop.Map(t, lows.Shape, func(i []sym.Expr) *loop.Expr {
		return loop.Apply(ir.RoundEven, least.Sub(lows.At(i...).Min(zero).Div(q.scale.At(i...).Convert(x.Type)))).Cast(t)
	})
	y := loop.Map(t, x.Shape, func(i []sym.Expr) *loop.Expr { return q.integer(t, x.At(i...), i) })
	return []*loop.Tensor{y, c.fit(1, q.scale), c.fit(2, q.zero)}
}

func quantizedLinearAdd(c *Context, _ op.QuantizedLinearAdd) *loop.Tensor {
	a, qa := c.quantizedInput(0, "A")
	b, qb := c.quantizedInput(3, "B")
	out := c.quantizationAt(6, "Output")
	t, f := c.quantizedType(out), out.scale.Type
	return loop.Map(t, out.shape(c, qa.shape(c, a.Shape), qb.shape(c, b.Shape)), func(i []sym.Expr) *loop.Expr {
		return out.integer(t, qa.real(f, a, i, i).Add(qb.real(f, b, i, i)), i)
	})
}
