package lower

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	defineOne(matrixMultiplyInteger)
	defineOne(matrixMultiplyIntegerToFloat)
	defineOne(quantizedLinearMatrixMultiply)
	defineOne(convolutionInteger)
	defineOne(quantizedLinearConvolution)
	defineOne(quantizedLinearAveragePooling)
}

// offsetInput returns an integer input and the optional zero point in the slot after it.
func (c *Context) offsetInput(slot int, name string) (*loop.Tensor, quantization) {
	x := c.integerInput(slot, name)
	return x, quantization{name: name, zero: c.checkLike(name+"ZeroPoint", c.Optional(slot+1), x)}
}

// centre returns x less its zero point, in type t. Bytes stay as they lie in memory, for their readers to centre.
func (q quantization) centre(t tensor.DType, x *loop.Tensor) *loop.Tensor {
	centred := func(i []sym.Expr) *loop.Expr { return q.offset(x.Type, x.At(i...), i).Convert(t) }
	if t == tensor.Int16 {
		x = loop.Strided(x)
		return loop.Inline(t, x.Shape, centred)
	}
	return loop.Map(t, x.Shape, centred)
}

// centredType returns a type that holds a and b less their zero points: wide, if they have more than 8 bits.
func centredType(a, b *loop.Tensor, wide tensor.DType) tensor.DType {
	if max(a.Type.Bits(), b.Type.Bits()) > 8 {
		return wide
	}
	return tensor.Int16
}

// integerProduct is a matrix product of quantised operands.
type integerProduct struct {
	sums          *loop.Tensor // with a row axis and a column axis, even for vectors
	rows, columns quantization
	shape         []sym.Expr // of the output
}

func (c *Context) multiplyIntegers(a *loop.Tensor, qa quantization, b *loop.Tensor, qb quantization, wide tensor.DType) integerProduct {
	c.Check(a.Rank() > 0 && b.Rank() > 0, "A and B have ranks %d and %d; neither may be a scalar", a.Rank(), b.Rank())
	oneRow, oneColumn := a.Rank() == 1, b.Rank() == 1
	a, b = withRank(a, max(a.Rank(), 2)), alongAxis(b, 0, 2)
	p := integerProduct{
		rows:    qa.along(c, a.Rank()-2, loop.Replace(a.Shape, a.Rank()-1, sym.Const(1))),
		columns: qb.along(c, b.Rank()-1, loop.Replace(b.Shape, b.Rank()-2, sym.Const(1))),
	}
	t := centredType(a, b, wide)
	p.sums = c.matmul(t, p.rows.centre(t, a), p.columns.centre(t, b))
	p.shape = slices.Clone(p.sums.Shape)
	if oneRow {
		p.shape = slices.Delete(p.shape, len(p.shape)-2, len(p.shape)-1)
	}
	if oneColumn {
		p.shape = p.shape[:len(p.shape)-1]
	}
	return p
}

// scaledSum returns an integer sum times two scales, computed for type t.
func scaledSum(t tensor.DType, sum *loop.Expr, a, b quantization, index []sym.Expr) *loop.Expr {
	return sum.Convert(t).Mul(mulOptional(a.scale.Broadcast(index).Convert(t), b.scale, index))
}

func matrixMultiplyInteger(c *Context, _ op.MatrixMultiplyInteger) *loop.Tensor {
	a, qa := c.offsetInput(0, "A")
	b, qb := c.offsetInput(2, "B")
	p := c.multiplyIntegers(a, qa, b, qb, tensor.Int32)
	return loop.Reshape(p.sums, p.shape)
}

func matrixMultiplyIntegerToFloat(c *Context, _ op.MatrixMultiplyIntegerToFloat) *loop.Tensor {
	a, qa := c.quantizedInput(0, "A")
	b, qb := c.quantizedInput(3, "B")
	p := c.multiplyIntegers(a, qa, b, qb, tensor.Float64)
	t := c.dequantizedType(qa)
	y := loop.Reshape(loop.Map(loop.Widened(t), p.sums.Shape, func(i []sym.Expr) *loop.Expr {
		return scaledSum(t, p.sums.At(i...), p.rows, p.columns, i)
	}), p.shape)
	bias := c.parameter("Bias", c.Optional(6), y)
	return loop.Map(t, y.Shape, func(i []sym.Expr) *loop.Expr { return addOptional(y.At(i...), bias, i) })
}

func quantizedLinearMatrixMultiply(c *Context, _ op.QuantizedLinearMatrixMultiply) *loop.Tensor {
	a, qa := c.quantizedInput(0, "A")
	b, qb := c.quantizedInput(3, "B")
	p := c.multiplyIntegers(a, qa, b, qb, tensor.Float64)
	out := c.quantizationAt(6, "Output").along(c, p.sums.Rank()-2, p.sums.Shape)
	t := c.quantizedType(out)
	requantize := c.requantizer(t, p.rows, p.columns, out)
	return loop.Reshape(loop.Map(t, p.sums.Shape, func(i []sym.Expr) *loop.Expr {
		return requantize(p.sums.At(i...), i)
	}), p.shape)
}

// integerConvolution is a convolution of quantised operands. Its parameters broadcast to the output.
type integerConvolution struct {
	correlation
	input, channels quantization
	shape           []sym.Expr
}

func (c *Context) convolveIntegers(o op.ConvolutionInteger, x *loop.Tensor, qx quantization, filter *loop.Tensor, qf quantization) integerConvolution {
	c.imageInput(0, "Input")
	k := integerConvolution{correlation: c.correlationOf(op.Convolution{
		Strides: o.Strides, Dilations: o.Dilations, StartPadding: o.StartPadding, EndPadding: o.EndPadding, GroupCount: o.GroupCount,
	}, x, filter)}
	k.operand, k.shape = centredType(x, filter, tensor.Int32), k.responseShape(x.Shape[0])
	k.input = qx.along(c, 0, ones(x.Rank()))
	k.channels = qf.along(c, 1, loop.Replace(ones(x.Rank()), 1, filter.Shape[0]))
	k.imageValue = func(code *loop.Expr) *loop.Expr {
		return k.input.offset(x.Type, code, make([]sym.Expr, x.Rank())).Convert(k.operand)
	}
	k.filterValue = func(code *loop.Expr, channel sym.Expr) *loop.Expr {
		return k.channels.offset(filter.Type, code, loop.Replace(make([]sym.Expr, x.Rank()), 1, channel)).Convert(k.operand)
	}
	return k
}

func convolutionInteger(c *Context, o op.ConvolutionInteger) *loop.Tensor {
	x, qx := c.offsetInput(0, "Input")
	filter, qf := c.offsetInput(2, "Filter")
	k := c.convolveIntegers(o, x, qx, filter, qf)
	return k.respond(x, filter, tensor.Int32, keepSum)
}

func quantizedLinearConvolution(c *Context, o op.QuantizedLinearConvolution) *loop.Tensor {
	x, qx := c.quantizedInput(0, "Input")
	filter, qf := c.quantizedInput(3, "Filter")
	k := c.convolveIntegers(op.ConvolutionInteger(o), x, qx, filter, qf)
	bias := alongAxis(c.checkInteger("Bias", c.Optional(6)), 1, x.Rank())
	c.checkStretches("Bias", bias, k.shape)
	out := c.quantizationAt(7, "Output").along(c, 1, k.shape)
	t := c.quantizedType(out)
	requantize := c.requantizer(t, k.input, k.channels, out)
	return k.respond(x, filter, t, func(sum *loop.Expr, i []sym.Expr) *loop.Expr {
		return requantize(addOptional(sum, bias, i), i)
	})
}

// mostBytesInInt32 is the longest sum of 8-bit differences that cannot overflow int32.
const mostBytesInInt32 = math.MaxInt32 / math.MaxUint8

func quantizedLinearAveragePooling(c *Context, o op.QuantizedLinearAveragePooling) *loop.Tensor {
	x, q := c.quantizedInput(0, "Input")
	s := c.pool(averageWindow(op.AveragePooling(o)), x.Shape, c.Declared(0).Shape)
	channels := withSpatial(x.Shape, ones(x.Rank()-2))
	q, out := q.along(c, 1, channels), c.quantizationAt(3, "Output").along(c, 1, channels)
	t := c.quantizedType(out)
	wide := centredType(x, x, tensor.Int64)
	if !sym.AtMost(sym.Product(s.taps), sym.Const(mostBytesInInt32)) {
		wide = tensor.Int64
	}
	finish := func(sum *loop.Expr, i []sym.Expr) *loop.Expr {
		return out.integer(t, mulOptional(s.share(sum.Convert(out.scale.Type), i, o.IncludePadding), q.scale, i), i)
	}
	if q.zero != nil && !q.zero.Count().Is(1) {
		centred := q.centre(wide, x)
		return s.reduce(ir.Add, centred, loop.Int(wide, 0), asItIs, t, finish)
	}
	// With one zero point the codes are read as they are, and padding reads as that.
	origin := make([]sym.Expr, x.Rank())
	padding := addOptional(loop.Int(x.Type, 0), q.zero, origin)
	centre := func(code *loop.Expr) *loop.Expr { return q.offset(x.Type, code, origin).Convert(wide) }
	return s.reduce(ir.Add, x, padding, centre, t, finish)
}
