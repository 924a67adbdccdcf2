package lower

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	defineOne(func(c *Context, o op.Gemm) *loop.Tensor {
		plain := gemm(c, o) // which checks the operands
		if hasRaggedColumns(o, c.Inputs) && isParameter(c.Inputs[1]) {
			return c.alignedGemm(o, c.Inputs)
		}
		return plain
	})
	defineOne(func(c *Context, o ExactGemm) *loop.Tensor { return gemm(c, o.Gemm) })
	defineOne(func(c *Context, o WideGemm) *loop.Tensor { return gemm(c, o.Gemm) })
}

// ExactGemm is a Gemm that is no layer of a network, such as a stage of a Fourier transform.
// It keeps float32 operands when a program asks for less precision.
type ExactGemm struct{ op.Gemm }

// WideGemm is a Gemm whose result is not rounded to the 16 bits of its operands, and so cannot overflow them.
type WideGemm struct{ op.Gemm }

func gemm(c *Context, o op.Gemm) *loop.Tensor {
	a := c.numberInput(0, "A")
	b := c.checkLike("B", c.Input(1, "B"), a)
	bias := c.checkLike("C", c.Optional(2), a)
	if o.TransA {
		a = transposeMatrices(a)
	}
	if o.TransB {
		b = transposeMatrices(b)
	}
	sums := c.matmul(a.Type, a, b)
	if product, ok := sums.Def.(*loop.Product); ok {
		_, product.Int8Activations = c.operator.(WithInt8Activations)
		_, product.Exact = c.operator.(ExactGemm)
	}
	c.checkStretches("C", bias, sums.Shape)
	alpha, beta := valueOr(o.Alpha, 1), valueOr(o.Beta, 1)
	scaled := sums.Type
	if !a.Type.IsFloat() && (!isWhole(alpha) || !isWhole(beta) || min(alpha, beta) < 0 && a.Type.IsUnsigned()) {
		scaled = tensor.Float64
	}
	result := a.Type
	if _, isWide := c.operator.(WideGemm); isWide {
		result = sums.Type
	}
	return c.activate(o.FusedActivation, loop.Map(result, sums.Shape, func(i []sym.Expr) *loop.Expr {
		value := sums.At(i...).Convert(scaled).Times(alpha)
		if bias != nil && beta != 0 {
			value = value.Add(bias.Broadcast(i).Convert(scaled).Times(beta))
		}
		return value.Convert(a.Type)
	}))
}

// alignedColumns is what a count of columns must be a multiple of, for tensor cores to copy 16-bit rows in whole chunks.
const alignedColumns = 8

// hasRaggedColumns reports whether a layer has many columns, and not a multiple of alignedColumns, as most vocabularies have.
func hasRaggedColumns(o op.Gemm, operands []*loop.Tensor) bool {
	const many = 512
	a, b := operands[0], operands[1]
	if a.Rank() < 2 || b.Rank() != 2 || !b.Type.IsFloat() || sym.AtMost(a.Count(), b.Shape[1-columnAxis(o)].MulInt(alignedColumns)) {
		return false // With few rows, padding the matrix would be most of the work.
	}
	columns, isFixed := b.Shape[columnAxis(o)].Int()
	return isFixed && columns >= many && columns%alignedColumns != 0
}

// columnAxis returns the axis of a Gemm's B that its result has too.
func columnAxis(o op.Gemm) int {
	if o.TransB {
		return 0
	}
	return 1
}

// alignedGemm is a Gemm by way of more columns, which are zero. It pays in training, where the matrix is rounded or
// packed in each run anyway, and both products of the backward pass then read one padded gradient.
func (c *Context) alignedGemm(o op.Gemm, operands []*loop.Tensor) *loop.Tensor {
	columns := operands[1].Shape[columnAxis(o)]
	padded := func(x *loop.Tensor, axis int) *loop.Tensor {
		shape := loop.Replace(x.Shape, axis, columns.CeilDivInt(alignedColumns).MulInt(alignedColumns))
		return loop.Map(x.Type, shape, func(i []sym.Expr) *loop.Expr { return x.AtOr(loop.Int(x.Type, 0), i...) })
	}
	operands = slices.Clone(operands)
	operands[1] = padded(operands[1], columnAxis(o))
	if len(operands) > 2 && operands[2] != nil && operands[2].Rank() > 0 {
		if last := operands[2].Rank() - 1; !operands[2].Shape[last].Is(1) {
			operands[2] = padded(operands[2], last)
		}
	}
	activation := o.FusedActivation // It may work along the columns.
	o.FusedActivation = nil
	wide := c.Apply(o, operands)[0]
	return c.activate(activation, loop.View(wide, loop.Replace(wide.Shape, wide.Rank()-1, columns), slices.Clone))
}

// transposeMatrices exchanges the last two axes of x, if it has two.
func transposeMatrices(x *loop.Tensor) *loop.Tensor {
	order := loop.RowMajor(x.Rank())
	slices.Reverse(order[max(x.Rank()-2, 0):])
	return loop.Transpose(x, order)
}

// matmul is numpy's, in the widened form of operand, which holds the values of a and b.
func (c *Context) matmul(operand tensor.DType, a, b *loop.Tensor) *loop.Tensor {
	c.Check(a.Rank() > 0 && b.Rank() > 0, "A and B have ranks %d and %d; neither may be a scalar", a.Rank(), b.Rank())
	aBatch, bBatch := max(a.Rank()-2, 0), max(b.Rank()-2, 0)
	rows := a.Shape[aBatch : a.Rank()-1]
	columns := b.Shape[bBatch+1:] // A vector has none.
	width, height := a.Shape[a.Rank()-1], b.Shape[bBatch]
	depth := c.Equal(width, height, "A has %v columns and B has %v rows; they must be equal", width, height)
	batch := c.BroadcastShape(a.Shape[:aBatch], b.Shape[:bBatch])
	a, b = loop.Strided(a), loop.Strided(b)
	return loop.Contract(operand, slices.Concat(batch, rows, columns), []sym.Expr{depth}, func(i, k []sym.Expr) (*loop.Expr, *loop.Expr) {
		column := len(batch) + len(rows)
		return a.Broadcast(slices.Concat(i[:column], k)).Convert(operand),
			b.Broadcast(slices.Concat(i[:len(batch)], k, i[column:])).Convert(operand)
	})
}
