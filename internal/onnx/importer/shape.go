package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

func init() {
	defineOne("Shape", shapeOf)
	defineOne("Size", func(c *call) *value { return numbers(nil, c.in(0).count()) })
	defineOne("Reshape", reshape)
	defineOne("Squeeze", squeeze)
	defineOne("Unsqueeze", func(c *call) *value { return c.unsqueeze(c.in(0), c.listed("axes", 1)...) })
	defineOne("Expand", expand)
	defineOne("Flatten", func(c *call) *value {
		x, axis := c.in(0), c.int("axis", 1)
		if axis != x.rank() {
			axis = c.axis(axis, x.rank())
		}
		return c.flatten(x, axis)
	})
	defineOne("Transpose", func(c *call) *value {
		order := c.ints("perm")
		if order == nil {
			order = loop.RowMajor(c.in(0).rank())
			slices.Reverse(order)
		}
		return c.transpose(c.in(0), order...)
	})
	defineOne("Concat", func(c *call) *value { return c.concat(c.requiredInt("axis"), c.inputs...) })
	defineOne("Tile", func(c *call) *value { return c.apply(lower.Tile{Repeats: c.sizesOf(c.in(1))}, c.in(0)) })
	defineOne("DepthToSpace", func(c *call) *value {
		return c.apply(op.DepthToSpace{BlockSize: c.positive("blocksize"), Order: c.depthOrder()}, c.in(0))
	})
	defineOne("SpaceToDepth", func(c *call) *value {
		return c.apply(op.SpaceToDepth{BlockSize: c.positive("blocksize"), Order: c.depthOrder()}, c.in(0))
	})
}

func (c *call) depthOrder() op.DepthSpaceOrder {
	return map[string]op.DepthSpaceOrder{"CRD": op.ColumnRowDepth}[c.choice("mode", "DCR", "CRD")]
}

func (c *call) reshape(x *value, shape ...sym.Expr) *value {
	if x == nil || sym.EqualAll(x.Shape, shape) {
		return x
	}
	return c.apply(lower.Reshape{Shape: append([]sym.Expr{}, shape...)}, x)
}

func (c *call) flat(x *value) *value { return c.reshape(x, x.count()) }

func (c *call) flatten(x *value, axis int) *value {
	return c.reshape(x, sym.Product(x.Shape[:axis]), sym.Product(x.Shape[axis:]))
}

func (c *call) transpose(x *value, order ...int) *value {
	return c.apply(lower.Transpose{Order: order}, x)
}

// moveAxis returns x with axis from as its axis to.
func (c *call) moveAxis(x *value, from, to int) *value {
	return c.transpose(x, slices.Insert(slices.Delete(loop.RowMajor(x.rank()), from, from+1), to, from)...)
}

func (c *call) unsqueeze(x *value, axes ...int) *value {
	if len(axes) == 0 {
		return x
	}
	shape := slices.Clone(x.Shape)
	for _, axis := range slices.Sorted(slices.Values(c.axes(axes, x.rank()+len(axes)))) {
		shape = slices.Insert(shape, axis, sym.Const(1))
	}
	return c.reshape(x, shape...)
}

// squeeze drops the given axes, which must have size 1.
func (c *call) squeeze(x *value, axes ...int) *value {
	var shape []sym.Expr
	for axis, size := range x.Shape {
		if !slices.Contains(axes, axis) {
			shape = append(shape, size)
		} else if !size.Is(1) {
			_, isFixed := size.Int()
			c.check(!isFixed, "axis %d of %v must have size 1", axis, x.Type)
		}
	}
	return c.reshape(x, shape...)
}

// along returns a vector, or nil, shaped to broadcast along an axis of a tensor of the given rank.
func (c *call) along(vector *value, axis, rank int) *value {
	if vector == nil {
		return nil
	}
	return c.reshape(vector, loop.Replace(ones(rank), axis, vector.count())...)
}

func (c *call) concat(axis int, parts ...*value) *value {
	c.check(len(parts) > 0 && !slices.Contains(parts, nil), "an input is missing")
	// Exporters give an empty part any shape.
	rank := slices.MaxFunc(parts, func(a, b *value) int { return a.rank() - b.rank() }).rank()
	axis = c.axis(axis, rank)
	kept := slices.DeleteFunc(slices.Clone(parts), func(v *value) bool {
		return v.count().Is(0) && (v.rank() < rank || v.Shape[axis].Is(0))
	})
	if p := parts[0].prefix; p.buffer != nil && p.axis == axis && len(parts) == 2 && parts[1].rank() == parts[0].rank() && c.outer == nil {
		return c.written(p, parts[0].Shape[axis], parts[1])
	}
	switch len(kept) {
	case 0:
		return parts[0]
	case 1:
		return kept[0]
	}
	return c.apply(op.Join{Axis: axis}, kept...)
}

func shapeOf(c *call) *value {
	x := c.in(0)
	bound := func(name string, usual int) int {
		n := c.int(name, usual)
		if n < 0 {
			n += x.rank()
		}
		return min(max(n, 0), x.rank())
	}
	start := bound("start", 0)
	sizes := x.Shape[start:max(start, bound("end", x.rank()))]
	return numbers([]int{len(sizes)}, sizes...)
}

func reshape(c *call) *value {
	x, shape, inferred := c.in(0), c.sizesOf(c.in(1)), -1
	if !c.variantsCheck(shape...) && !isPlainShape(x, shape) && !c.takesUsualCase() {
		return c.reshape(x, c.resolvedShape(x, shape)...)
	}
	for axis, size := range shape {
		if size.Is(-1) {
			c.check(inferred < 0, "the shape %v has -1 twice", shape)
			inferred = axis
		} else if size.Is(0) && !c.flag("allowzero") {
			c.check(axis < x.rank(), "the shape %v copies axis %d, which %v lacks", shape, axis, x.Type)
			shape[axis] = x.Shape[axis]
		}
	}
	if inferred >= 0 {
		others := sym.Product(slices.Delete(slices.Clone(shape), inferred, inferred+1))
		c.check(!others.Is(0), "the shape %v leaves its -1 open", shape)
		var isExact bool
		shape[inferred], isExact = x.count().DivExactly(others)
		if !isExact {
			shape[inferred] = x.count().Div(others)
		}
	}
	return c.reshape(x, shape...)
}

// isPlainShape reports whether a shape for x is sure to hold no -1, nor a 0 that copies.
func isPlainShape(x *value, shape []sym.Expr) bool {
	mayBeNegative := func(size sym.Expr) bool { return !size.IsNonNegative() }
	return sym.Product(shape).Equal(x.count()) && !slices.ContainsFunc(shape, mayBeNegative)
}

// resolvedShape returns the sizes that a Reshape of x means by a shape, any of whose sizes may be -1 or 0 in the run.
func (c *call) resolvedShape(x *value, shape []sym.Expr) []sym.Expr {
	number := func(size sym.Expr) *loop.Expr { return loop.Number(sizeType, size) }
	zero := number(sym.Expr{})
	count := number(x.count())
	isOpen := func(size *loop.Expr) *loop.Expr { return size.Eq(size.Like(-1)) }
	// Without a -1, an empty tensor keeps a computed 0, as in PyTorch.
	copies := count.Ne(zero)
	for _, size := range shape {
		copies = copies.Or(isOpen(number(size)))
	}
	sizes := make([]*loop.Expr, len(shape))
	others := zero.Like(1)
	for axis, size := range shape {
		sizes[axis] = number(size)
		if axis < x.rank() && !c.flag("allowzero") {
			isCopy := sizes[axis].Eq(zero).And(copies.Or(loop.Truth(size.Is(0))))
			sizes[axis] = loop.Select(isCopy, number(x.Shape[axis]), sizes[axis])
		}
		others = others.Mul(sizes[axis].Abs())
	}
	for axis, size := range sizes {
		sizes[axis] = loop.Select(isOpen(size), count.Div(others), size)
	}
	resolved := c.readBack(known(sizeType, []int{len(sizes)}, sizes...), 0)
	for axis, size := range shape {
		if n, isFixed := size.Int(); isFixed && n > 0 {
			resolved[axis] = size
		}
	}
	return resolved
}

func squeeze(c *call) *value {
	x, axes := c.in(0), c.listed("axes", 1)
	if len(axes) > 0 {
		return c.squeeze(x, c.axes(axes, x.rank())...)
	}
	for axis, size := range x.Shape {
		if c.isOne(size) {
			axes = append(axes, axis)
		}
	}
	return c.squeeze(x, axes...)
}
