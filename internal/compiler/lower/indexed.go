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

// indexing says how an operator treats its indices. The zero value is DirectML's way.
type indexing struct {
	checked bool  // an index out of range fails the run
	isID    bool  // so does a negative one, which would otherwise count from the end
	combine ir.Op // how a scatter merges an update with what is there; "" replaces it
}

// Checked returns a gather or scatter of package op as an operator that fails the run on an index
// out of range. A scatter merges its updates in order with combine: Add, Mul, Min or Max. With ""
// it replaces.
func Checked(o op.Operator, combine ir.Op) Formula {
	return Formula{Name: OperatorName(o), Rule: func(c *Context) []*loop.Tensor {
		return []*loop.Tensor{indexing{checked: true, combine: combine}.apply(c, o)}
	}}
}

// LookUp returns a gather of package op by ids or labels. It is Checked, and no index may be negative.
func LookUp(o op.Operator) Formula {
	return Formula{Name: OperatorName(o), Rule: func(c *Context) []*loop.Tensor {
		return []*loop.Tensor{indexing{checked: true, isID: true}.apply(c, o)}
	}}
}

func init() {
	defineIndexed[op.Gather]()
	defineIndexed[op.GatherElements]()
	defineIndexed[op.GatherND]()
	defineIndexed[op.ScatterElements]()
	defineIndexed[op.ScatterND]()
	defineOne(oneHot)
}

func defineIndexed[T op.Operator]() {
	defineOne(func(c *Context, o T) *loop.Tensor { return indexing{}.apply(c, o) })
}

func (how indexing) apply(c *Context, operator op.Operator) *loop.Tensor {
	x := c.Input(0, "Input")
	indices := c.integerInput(1, "Indices")
	switch o := operator.(type) {
	case op.Gather:
		return c.fit(0, how.gather(c, x, c.gatherTargets(o, x, indices)))
	case op.GatherElements:
		return how.gather(c, x, c.elementTargets(o.Axis, x, indices))
	case op.GatherND:
		x = c.trailing("InputDimensionCount", o.InputDimensionCount, x)
		indices = c.trailing("IndicesDimensionCount", o.IndicesDimensionCount, indices)
		return c.fit(0, how.gather(c, x, c.sliceTargets(o.BatchDimensionCount, x, indices)))
	case op.ScatterElements:
		return how.scatter(c, x, c.elementTargets(o.Axis, x, indices))
	case op.ScatterND:
		used := c.trailing("InputDimensionCount", o.InputDimensionCount, x)
		indices = c.trailing("IndicesDimensionCount", o.IndicesDimensionCount, indices)
		return loop.Reshape(how.scatter(c, used, c.sliceTargets(0, used, indices)), x.Shape)
	}
	c.Fail("it is no gather or scatter")
	return nil
}

// targets says which element of the input each element of a gather's result, or of a scatter's
// updates, stands for.
type targets struct {
	shape []sym.Expr
	// listed are the axes of shape along which two elements may have one target.
	listed []int
	// source gives the target; resolve turns an element of Indices into an index along an axis.
	source func(index []sym.Expr, resolve func(value *loop.Expr, axis int) sym.Expr) []sym.Expr
}

// trailing returns the last count axes of x, whose others have size 1. 0 means all.
func (c *Context) trailing(name string, count int, x *loop.Tensor) *loop.Tensor {
	c.Check(count >= 0 && count <= x.Rank(), "%s is %d; it must lie in [0, %d]", name, count, x.Rank())
	kept := withRank(x, cmp.Or(count, x.Rank()))
	c.Check(count == 0 || kept.Rank() == count,
		"%s is %d; the sizes %v must be 1 before that many last ones", name, count, x.Shape)
	return kept
}

func (c *Context) gatherTargets(o op.Gather, x, indices *loop.Tensor) targets {
	axis := c.Axis("Axis", o.Axis, x.Rank())
	indices = c.trailing("IndexDimensions", o.IndexDimensions, indices)
	if declared := c.Declared(0).Shape; o.IndexDimensions == 0 && declared != nil && len(declared) < x.Rank()-1+indices.Rank() {
		indices = withRank(indices, 0)
	}
	end := axis + indices.Rank()
	return targets{
		shape: slices.Concat(x.Shape[:axis], indices.Shape, x.Shape[axis+1:]), listed: loop.RowMajor(end)[axis:],
		source: func(i []sym.Expr, resolve func(*loop.Expr, int) sym.Expr) []sym.Expr {
			return slices.Concat(i[:axis], []sym.Expr{resolve(indices.At(i[axis:end]...), axis)}, i[end:])
		},
	}
}

func (c *Context) elementTargets(axis int, x, indices *loop.Tensor) targets {
	axis = c.Axis("Axis", axis, x.Rank())
	c.Check(indices.Rank() == x.Rank(), "Indices has sizes %v; it must have %d axes", indices.Shape, x.Rank())
	for other, size := range indices.Shape {
		if other != axis {
			c.AtMost(size, x.Shape[other],
				"Indices has sizes %v; but for Axis %d they must lie within %v", indices.Shape, axis, x.Shape)
		}
	}
	return targets{
		shape: indices.Shape, listed: []int{axis},
		source: func(i []sym.Expr, resolve func(*loop.Expr, int) sym.Expr) []sym.Expr {
			return loop.Replace(i, axis, resolve(indices.At(i...), axis))
		},
	}
}

func (c *Context) sliceTargets(batch int, x, indices *loop.Tensor) targets {
	last := indices.Rank() - 1
	c.Check(last >= 0, "Indices has no axis; its last one must hold the coordinates")
	c.Check(batch >= 0 && batch <= min(last, x.Rank()),
		"BatchDimensionCount is %d; it must lie in [0, %d]", batch, min(last, x.Rank()))
	width := c.Static("the last size of Indices", indices.Shape[last])
	c.Check(batch+width <= x.Rank(), "Indices has sizes %v; the last must be at most %d", indices.Shape, x.Rank()-batch)
	c.SameShape("the batch of Indices", indices.Shape[:batch], x.Shape[:batch])
	return targets{
		shape: slices.Concat(indices.Shape[:last], x.Shape[batch+width:]), listed: loop.RowMajor(last)[batch:],
		source: func(i []sym.Expr, resolve func(*loop.Expr, int) sym.Expr) []sym.Expr {
			source := slices.Clone(i[:batch])
			for n := range width {
				source = append(source, resolve(indices.At(append(slices.Clone(i[:last]), sym.Const(n))...), batch+n))
			}
			return append(source, i[last:]...)
		},
	}
}

// fromEnd counts a negative index from the end, and says whether the index then lies below size.
func fromEnd(value *loop.Expr, size sym.Expr) (index, inside *loop.Expr) {
	zero, limit := value.Like(0), loop.Number(value.Type, size)
	if value.Type.IsUnsigned() {
		return value, value.Lt(limit)
	}
	index = loop.Select(value.Lt(zero), value.Add(limit), value)
	return index, index.Ge(zero).And(index.Lt(limit))
}

// locate returns the element of x that is nearest to the target of index, and whether it is the target.
func (how indexing) locate(t targets, x *loop.Tensor, index []sym.Expr) (source []sym.Expr, inside *loop.Expr) {
	inside = loop.Truth(true)
	source = t.source(index, func(value *loop.Expr, axis int) sym.Expr {
		if how.isID {
			inside = inside.And(value.Ge(value.Like(0)))
		}
		value, ok := fromEnd(value, x.Shape[axis])
		inside = inside.And(ok)
		return loop.ClampedIndex(value, x.Shape[axis])
	})
	return source, inside
}

// require returns value. If indices are checked, it fails the run unless inside.
func (how indexing) require(c *Context, x *loop.Tensor, inside, value *loop.Expr) *loop.Expr {
	if !how.checked {
		return value
	}
	return loop.Assert(inside, value, c.Fault("an index is out of range for the sizes %v", x.Shape))
}

func (c *Context) checkSomethingToIndex(x *loop.Tensor, to targets) {
	c.AtMost(sym.Min(sym.Product(to.shape), sym.Const(1)), x.Count(),
		"Input has sizes %v; it must have an element for the indices to pick", x.Shape)
}

func (how indexing) gather(c *Context, x *loop.Tensor, from targets) *loop.Tensor {
	c.checkSomethingToIndex(x, from)
	return loop.Map(x.Type, from.shape, func(i []sym.Expr) *loop.Expr {
		source, inside := how.locate(from, x, i)
		return how.require(c, x, inside, x.At(source...))
	})
}

func (how indexing) scatter(c *Context, x *loop.Tensor, to targets) *loop.Tensor {
	updates := withRank(c.Input(2, "Updates"), len(to.shape))
	c.checkLike("Updates", updates, x)
	c.SameShape("Updates", updates.Shape, to.shape)
	c.checkSomethingToIndex(x, to)
	start := x
	if how.combine != "" && x.Type == tensor.Bool {
		start = converted(x, tensor.Int32)
		updates = converted(updates, tensor.Int32)
	} else if how.combine != "" {
		start = converted(x, loop.Widened(x.Type))
	}
	return converted(inOrder(start, to.shape, to.listed, func(self *loop.Tensor, i []sym.Expr) loop.Write {
		target, inside := how.locate(to, x, i)
		write := loop.Write{Index: target, Value: updates.At(i...), When: how.require(c, x, inside, inside)}
		if how.combine != "" {
			write.Value = loop.Apply(how.combine, self.At(write.Index...), write.Value)
		}
		return write
	}), x.Type)
}

// inOrder makes a write for each index of shape: one after another along the serial axes, and side by side along the rest.
func inOrder(
	start *loop.Tensor, shape []sym.Expr, serial []int, write func(self *loop.Tensor, index []sym.Expr) loop.Write,
) *loop.Tensor {
	if start.Count().Is(0) || sym.Product(shape).Is(0) {
		return start
	}
	parallel := slices.Clone(shape)
	for _, axis := range serial {
		parallel[axis] = sym.Const(1)
	}
	return loop.Updated(start, parallel, loop.Pick(shape, serial), func(self *loop.Tensor, p, s []sym.Expr) []loop.Write {
		for n, axis := range serial {
			p = loop.Replace(p, axis, s[n])
		}
		return []loop.Write{write(self, p)}
	})
}

func oneHot(c *Context, o op.OneHot) *loop.Tensor {
	indices := c.integerInput(0, "Indices")
	values := flattened(c.Input(1, "Values"))
	axis := c.Axis("Axis", o.Axis, indices.Rank())
	c.Equal(indices.Shape[axis], sym.Const(1), "Indices has sizes %v; it must have size 1 on Axis %d", indices.Shape, axis)
	c.AtMost(sym.Const(2), values.Count(), "Values has %v elements; it must have at least 2", values.Count())
	c.Check(o.Depth >= 0, "Depth is %d; it must not be negative", o.Depth)
	depth := sym.Const(o.Depth)
	if o.Depth == 0 {
		shape := c.OutputShape(0, nil)
		c.Check(len(shape) == indices.Rank(), "the output has sizes %v; it must have %d axes", shape, indices.Rank())
		depth = shape[axis]
	}
	return loop.Map(values.Type, loop.Replace(indices.Shape, axis, depth), func(i []sym.Expr) *loop.Expr {
		index, _ := fromEnd(indices.At(loop.Replace(i, axis, sym.Expr{})...), depth)
		return loop.Select(index.Eq(loop.Number(index.Type, i[axis])), values.At(sym.Const(1)), values.At(sym.Const(0)))
	})
}
