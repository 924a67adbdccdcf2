package importer

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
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
	defineOne("NonMaxSuppression", suppress)
}

func (c *call) axisOrFlat() (x *value, axis int) {
	if x = c.in(0); c.has("axis") {
		return x, c.axis(c.int("axis", 0), x.rank())
	}
	return c.flat(x), 0
}

// nonZero returns a row of coordinates for each element that is not zero.
func (c *call) nonZero(x *value) *value {
	if x.rank() == 0 {
		x = c.flat(x)
	}
	found := c.add(op.NonZeroCoordinates{}, []node.Type{{Elem: sizeType}, {Elem: sizeType}}, x)
	count, isFixed := found[0].number()
	if isFixed {
		return c.narrow(found[1], 0, sym.Expr{}, sym.Const(int(count)))
	}
	return c.view(found[1], []sym.Expr{c.readBack(found[0], 0)[0], sym.Const(x.rank())}, func(i []sym.Expr) []sym.Expr { return i })
}

// where returns the positions of a vector's elements that are not zero.
func (c *call) where(vector *value) *value { return c.flat(c.nonZero(c.flat(vector))) }

// sortOrder returns the positions of x's elements along its last axis, in a stable order of their values.
func (c *call) sortOrder(x *value, rising bool) *value {
	return c.add(lower.TopK{Axis: -1, K: x.Shape[x.rank()-1], Smallest: rising}, []node.Type{{}, {Elem: sizeType}}, x)[1]
}

// inverse returns the permutation that undoes order.
func (c *call) inverse(order *value) *value {
	return c.apply(op.ScatterElements{}, order, order, c.positions(order.Shape[0]))
}

func unique(c *call) []*value {
	x, axis := c.axisOrFlat()
	rows := c.flatten(c.moveAxis(x, axis, 0), 1)
	count, width := rows.Shape[0], c.static(rows.Shape[1])[0]
	if width > maxKnown {
		c.refuse(ErrUnsupported, "its slices have %d elements; the limit is %d", width, maxKnown)
	}
	order := c.positions(count)
	for column := width - 1; column >= 0; column-- { // Stable sorts, from the last column, order whole rows.
		order = c.gather(order, c.sortOrder(c.gather(c.pick(rows, 1, sym.Const(column)), order, 0), true), 0)
	}
	isFirst := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Map(sizeType, []sym.Expr{count}, func(i []sym.Expr) *loop.Expr {
			differs := loop.Same(i[0], sym.Expr{})
			for _, column := range sym.Consts(loop.RowMajor(width)...) {
				differs = differs.Or(in[0].At(i[0], column).Ne(in[0].At(sym.Max(i[0].AddInt(-1), sym.Expr{}), column)))
			}
			return differs.Convert(sizeType)
		})
	}, c.gather(rows, order, 0))
	starts := c.where(isFirst)
	ends := c.apply(lower.Pad{Start: sym.Consts(-1), End: sym.Consts(1)}, starts, numbers(nil, count))
	firsts, counts := c.gather(order, starts, 0), c.sub(ends, starts)
	groups := c.gather(c.sub(c.apply(op.CumulativeSummation{}, isFirst), scalar(sizeType, 1)), c.inverse(order), 0)
	if c.int("sorted", 1) == 0 {
		byAppearance := c.sortOrder(firsts, true)
		firsts, counts, groups = c.gather(firsts, byAppearance, 0), c.gather(counts, byAppearance, 0), c.gather(c.inverse(byAppearance), groups, 0)
	}
	return []*value{c.gather(x, firsts, axis), firsts, groups, counts}
}

func suppress(c *call) *value {
	boxes, scores := c.floating(0), c.floating(1)
	const misfit = "boxes is %v and scores %v; they must be [batch boxes 4] and [batch classes boxes]"
	c.check(boxes.rank() == 3 && scores.rank() == 3, misfit, boxes.Type, scores.Type)
	c.agree(boxes.Shape[2], sym.Const(4), misfit, boxes.Type, scores.Type)
	c.agree(boxes.Shape[0], scores.Shape[0], "boxes and scores differ in batch size")
	c.agree(boxes.Shape[1], scores.Shape[2], "boxes and scores differ in their count of boxes")
	order, isCentred := c.sortOrder(scores, false), c.flag("center_point_box")
	passes := c.apply(op.LogicalGreaterThan{}, scores, c.setting(4, known(scores.Elem, nil, loop.Lowest(scores.Elem))))
	chosen := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return chooseBoxes(in[0], in[1], in[2], in[3].At(), in[4].At(), isCentred)
	}, boxes, order, passes, c.setting(2, scalar(sizeType, 0)), c.setting(3, scalar(boxes.Elem, 0)))
	places := c.nonZero(chosen)
	return c.concat(1, c.narrow(places, 1, sym.Expr{}, sym.Const(2)), c.unsqueeze(c.apply(op.GatherND{}, order, places), 1))
}

// chooseBoxes marks, for each class, which of its boxes survive, taken in order.
func chooseBoxes(boxes, order, passes *loop.Tensor, limit, overlap *loop.Expr, isCentred bool) *loop.Tensor {
	// Each class keeps the boxes chosen so far, and after them their count.
	count, t := order.Shape[2], tensor.Int32
	start := loop.Map(t, loop.Replace(order.Shape, 2, count.MulInt(2).AddInt(1)), func([]sym.Expr) *loop.Expr { return loop.Int(t, 0) })
	state := loop.Updated(start, order.Shape[:2], order.Shape[2:], func(self *loop.Tensor, p, s []sym.Expr) []loop.Write {
		at := func(i sym.Expr) []sym.Expr { return []sym.Expr{p[0], p[1], i} }
		number, taken := order.At(at(s[0])...), self.At(at(count)...)
		box := loop.AsIndex(number, count)
		isWanted := passes.At(at(box)...).And(taken.Convert(sizeType).Lt(limit))
		rivals := loop.AsIndex(loop.Select(isWanted, taken, taken.Like(0)), count.AddInt(1))
		clashes := loop.Sum([]sym.Expr{rivals}, func(r []sym.Expr) *loop.Expr {
			return overlapOf(boxes, p[0], box, loop.ClampedIndex(self.At(at(r[0])...), count), isCentred).Gt(overlap).Convert(t)
		})
		keep := isWanted.And(clashes.Eq(taken.Like(0)))
		return []loop.Write{
			{Index: at(loop.AsIndex(taken, count)), Value: number.Convert(t), When: keep},
			{Index: at(count), Value: taken.Plus(1), When: keep},
			{Index: at(count.AddInt(1).Add(s[0])), Value: taken.Like(1), When: keep},
		}
	})
	return loop.View(state, order.Shape, func(i []sym.Expr) []sym.Expr { return loop.Replace(i, 2, i[2].Add(count).AddInt(1)) })
}

// overlapOf returns the intersection of two boxes over their union, which is NaN for two empty ones.
func overlapOf(boxes *loop.Tensor, item, a, b sym.Expr, isCentred bool) *loop.Expr {
	span := func(box sym.Expr, axis int) (low, high *loop.Expr) {
		u, v := boxes.At(item, box, sym.Const(axis)), boxes.At(item, box, sym.Const(axis+2))
		if isCentred {
			return u.Sub(v.Times(0.5)), u.Add(v.Times(0.5))
		}
		return u.Min(v), u.Max(v)
	}
	one := loop.Float(boxes.Type, 1)
	areaA, areaB, shared := one, one, one
	for axis := range 2 {
		lowA, highA := span(a, axis)
		lowB, highB := span(b, axis)
		areaA, areaB = areaA.Mul(highA.Sub(lowA)), areaB.Mul(highB.Sub(lowB))
		shared = shared.Mul(highA.Min(highB).Sub(lowA.Max(lowB)).Max(one.Like(0)))
	}
	return shared.Div(areaA.Add(areaB).Sub(shared))
}
