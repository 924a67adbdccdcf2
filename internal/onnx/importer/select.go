package importer

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// The sizes of these operators' results depend on data, which the run reads back.
func init() {
	defineOne("NonZero", func(c *call) *value { return c.transpose(c.nonZero(c.in(0)), 1, 0) })
	defineOne("Compress", func(c *call) *value {
		x, axis := c.axisOrFlat()
		return c.gather(x, c.where(c.in(1)), axis)
	})
	define("Unique", unique)
}

func (c *call) axisOrFlat() (x *value, axis int) {
	x = c.in(0)
	if c.has("axis") {
		return x, c.axis(c.int("axis", 0), x.rank())
	}
	return c.flat(x), 0
}

// nonZero returns a row of coordinates for each element that is not zero.
func (c *call) nonZero(x *value) *value {
	if x.rank() == 0 {
		x = c.flat(x)
	}
	return c.coordinates(c.where(x), x.Shape)
}

// coordinates returns a row for each row-major position in a shape.
func (c *call) coordinates(positions *value, shape []sym.Expr) *value {
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Map(sizeType, []sym.Expr{in[0].Count(), sym.Const(len(shape))}, func(i []sym.Expr) *loop.Expr {
			chosen := loop.Int(sizeType, 0)
			if in[0].Count().Is(0) {
				return chosen
			}
			for axis, x := range sym.Unflatten(loop.AsIndex(in[0].At(i[0]), sym.Product(shape)), shape) {
				chosen = loop.Select(loop.Below(i[1], sym.Const(axis)), chosen, loop.Number(sizeType, x))
			}
			return chosen
		})
	}, positions)
}

// where returns the row-major positions of x's elements that are not zero.
func (c *call) where(x *value) *value { return c.members(c.nonZeroBits(x)) }

// sortOrder returns the positions of x's elements along its last axis, in a stable order of their values.
func (c *call) sortOrder(x *value, rising bool) *value {
	return c.add(lower.TopK{Axis: -1, K: x.Shape[x.rank()-1], Smallest: rising}, []node.Type{{}, {Elem: sizeType}}, x)[1]
}

// inverse returns the permutation that undoes order.
func (c *call) inverse(order *value) *value {
	return c.apply(op.ScatterElements{}, order, order, c.positions(order.Shape[0]))
}

// rowOrder returns the positions of a matrix's rows in lexical order: a stable sort by each column, from the last.
func (c *call) rowOrder(rows *value) *value {
	count, width := rows.Shape[0], rows.Shape[1]
	sortByColumn := func(in *call, turn, condition *value, carried []*value) (again *value, next, kept []*value) {
		column := in.gather(rows, in.sub(numbers(nil, width.AddInt(-1)), turn), 1)
		order := in.gather(carried[0], in.sortOrder(in.gather(column, carried[0], 0), true), 0)
		return condition, []*value{order}, nil
	}
	sorted := c.repeat(repetition{count: numbers(nil, width), carried: []*value{c.positions(count)}, body: sortByColumn})
	return c.reshape(sorted[0], count)
}

func unique(c *call) []*value {
	x, axis := c.axisOrFlat()
	rows := c.flatten(c.moveAxis(x, axis, 0), 1)
	count, width := rows.Shape[0], rows.Shape[1]
	order := c.rowOrder(rows)
	isFirst := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Map(sizeType, []sym.Expr{count}, func(i []sym.Expr) *loop.Expr {
			previous := sym.Max(i[0].AddInt(-1), sym.Expr{})
			isNew := loop.Reduce(ir.Max, []sym.Expr{width}, func(column []sym.Expr) *loop.Expr {
				return in[0].At(i[0], column[0]).Ne(in[0].At(previous, column[0])).Convert(tensor.Uint32)
			})
			return loop.Same(i[0], sym.Expr{}).Or(isNew.Convert(boolType)).Convert(sizeType)
		})
	}, c.gather(rows, order, 0))
	starts := c.where(isFirst)
	ends := c.apply(lower.Pad{Start: sym.Consts(-1), End: sym.Consts(1)}, starts, numbers(nil, count))
	firsts := c.gather(order, starts, 0)
	counts := c.sub(ends, starts)
	groups := c.gather(c.sub(c.apply(op.CumulativeSummation{}, isFirst), scalar(sizeType, 1)), c.inverse(order), 0)
	if c.int("sorted", 1) == 0 {
		byAppearance := c.sortOrder(firsts, true)
		firsts = c.gather(firsts, byAppearance, 0)
		counts = c.gather(counts, byAppearance, 0)
		groups = c.gather(c.inverse(byAppearance), groups, 0)
	}
	return []*value{c.gather(x, firsts, axis), firsts, groups, counts}
}
