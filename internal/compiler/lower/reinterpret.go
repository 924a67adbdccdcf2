package lower

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Reinterpret lays its input out in memory with the strides From, and reads those bytes as another
// tensor. Nil strides mean packed. Gaps, and whatever lies past the input's end, read as zero: it
// is the caller who knows the byte totals, and compares them.
type Reinterpret struct {
	From           []sym.Expr
	Type           tensor.DType
	Shape, Strides []sym.Expr
}

func init() { defineOne(reinterpret) }

func reinterpret(c *Context, o Reinterpret) *loop.Tensor {
	x := c.Input(0, "Input")
	c.Check(o.Type.Bits() > 0, "Type is %v; it must be an element type", o.Type)
	c.checkSizes("Shape", o.Shape)
	from := c.stridesOrPacked(o.From, x.Shape)
	strides := c.stridesOrPacked(o.Strides, o.Shape)
	if o.Type == x.Type && sym.EqualAll(o.Shape, x.Shape) && sym.EqualAll(from, strides) {
		return x
	}
	stored := c.memoryOf(x, from)
	return loop.Map(o.Type, o.Shape, func(i []sym.Expr) *loop.Expr {
		return retyped(x.Type, o.Type, stored, sym.Dot(i, strides))
	})
}

func (c *Context) stridesOrPacked(strides, shape []sym.Expr) []sym.Expr {
	if strides == nil {
		return sym.Strides(shape)
	}
	c.Check(len(strides) == len(shape), "Strides is %v; it must have %d numbers", strides, len(shape))
	c.checkSizes("Strides", strides)
	return strides
}

// memoryOf returns what lies at each offset of memory that holds x with the given strides.
func (c *Context) memoryOf(x *loop.Tensor, strides []sym.Expr) func(offset sym.Expr) *loop.Expr {
	zero := loop.Int(x.Type, 0)
	for _, order := range [][]int{loop.RowMajor(x.Rank()), channelsLastOrPacked(x.Rank())} {
		if sym.EqualAll(strides, loop.OrderedStrides(x.Shape, order)) {
			laid := loop.Transpose(x, order)
			return func(offset sym.Expr) *loop.Expr {
				return loop.If(loop.Below(offset, x.Count()), laid.At(sym.Unflatten(offset, laid.Shape)...), zero)
			}
		}
	}
	var moving []int // the axes that move through memory, outermost first
	for axis, stride := range strides {
		if c.Static("a stride", stride) != 0 && !x.Shape[axis].Is(1) {
			moving = append(moving, axis)
		}
	}
	steps, _ := sym.Ints(strides)
	slices.SortStableFunc(moving, func(a, b int) int { return cmp.Compare(steps[b], steps[a]) })
	for n, axis := range moving {
		if inner := moving[n+1:]; !sym.AtMost(loop.Extent(loop.Pick(x.Shape, inner), loop.Pick(strides, inner)), strides[axis]) {
			// The axes interleave, so no division tells an offset's index.
			image := loop.Image(x, strides, loop.Extent(x.Shape, strides))
			return func(offset sym.Expr) *loop.Expr { return image.AtOr(zero, offset) }
		}
	}
	return func(offset sym.Expr) *loop.Expr {
		index := make([]sym.Expr, x.Rank())
		for _, axis := range moving {
			index[axis] = offset.DivInt(steps[axis])
			offset = offset.ModInt(steps[axis])
		}
		return loop.If(loop.AtMost(offset, sym.Expr{}).And(loop.Inside(index, x.Shape)), x.At(index...), zero)
	}
}

func channelsLastOrPacked(rank int) []int {
	if rank < 2 {
		return loop.RowMajor(rank)
	}
	return loop.ChannelsLast(rank)
}

// retyped returns the element of type to at an offset of memory that holds elements of type from.
func retyped(from, to tensor.DType, stored func(sym.Expr) *loop.Expr, offset sym.Expr) *loop.Expr {
	if from == to {
		return stored(offset)
	}
	word := tensor.Uint32
	if to.Bits() == 64 {
		word = tensor.Uint64
	}
	if parts := from.Bits() / to.Bits(); parts > 1 {
		whole := stored(offset.DivInt(parts)).ToBits(from)
		return loop.FromBits(to, loop.Apply(ir.Shr, whole, loop.Number(whole.Type, offset.ModInt(parts).MulInt(to.Bits()))).Convert(word))
	}
	parts := to.Bits() / from.Bits()
	bits := stored(offset.MulInt(parts)).ToBits(from).Convert(word)
	for n := 1; n < parts; n++ {
		part := stored(offset.MulInt(parts).AddInt(n)).ToBits(from).Convert(word)
		bits = bits.Or(loop.Apply(ir.Shl, part, loop.Int(word, int64(n*from.Bits()))))
	}
	return loop.FromBits(to, bits)
}
