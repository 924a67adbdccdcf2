package graph

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/tensor"
)

// Views move no data: they only change how the operators that follow find their elements.

// view returns the result of the operator that describe makes from x's shape. describe may call failf.
func (x Expr) view(describe func(g *Graph, shape []sym.Expr) any) Expr {
	g, ok := graphOf(x)
	if !ok {
		return Expr{graph: g}
	}
	return x.apply(describe(g, slices.Clone(x.value.Shape)))
}

// axis returns one of count positions, which a negative n counts from the end, or fails and returns -1.
func (x Expr) axis(call string, n, count int) int {
	if n < -count || n >= count {
		x.graph.failf("%s of %v: the axis is %d; it must lie in [%d, %d)", call, x, n, -count, count)
		return -1
	}
	return (n + count) % count
}

// divide returns sizes with its one Dynamic size, if it has one, set so that their product is count.
func (x Expr) divide(call string, count sym.Expr, sizes []int) []sym.Expr {
	shape := sym.Consts(sizes...)
	free := slices.Index(sizes, tensor.Dynamic)
	if err := tensor.Describe(tensor.Bool, sizes...).Validate(); err != nil {
		x.graph.failf("%s of %v: %v", call, x, err)
	} else if free >= 0 && (slices.Contains(sizes[free+1:], tensor.Dynamic) || slices.Contains(sizes, 0)) {
		x.graph.failf("%s of %v: the sizes are %v; only one may be Dynamic, and then none may be 0", call, x, sizes)
	} else if free >= 0 {
		shape[free] = sym.Const(1)
		shape[free] = count.Div(sym.Product(shape))
	}
	return shape
}

// Reshape returns x's elements, in row-major order, with other sizes. One of them
// may be tensor.Dynamic (-1), and is then whatever the others leave.
func (x Expr) Reshape(sizes ...int) Expr {
	return x.view(func(_ *Graph, shape []sym.Expr) any {
		return lower.Reshape{Shape: x.divide("Reshape", sym.Product(shape), sizes)}
	})
}

// ReshapeLike returns x's elements with y's sizes, Dynamic ones included.
func (x Expr) ReshapeLike(y Expr) Expr {
	return x.view(func(g *Graph, _ []sym.Expr) any { return lower.Reshape{Shape: g.shapeLike(y)} })
}

func (g *Graph) shapeLike(y Expr) []sym.Expr {
	if !g.accepts([]Expr{y}) || y.value == nil {
		g.failf("the expression to take sizes from is the zero Expr")
		return nil
	}
	return y.value.Shape
}

// Flatten joins the axes from first to last into one. Negative axes count from the end.
func (x Expr) Flatten(first, last int) Expr {
	return x.view(func(g *Graph, shape []sym.Expr) any {
		from, to := x.axis("Flatten", first, len(shape)), x.axis("Flatten", last, len(shape))
		if from < 0 || to < from {
			return g.failf("Flatten of %v: the axes are %d and %d; the first must not come after the last", x, first, last)
		}
		return lower.Reshape{Shape: slices.Replace(shape, from, to+1, sym.Product(shape[from:to+1]))}
	})
}

// Unflatten splits an axis into axes of the given sizes, of which one may be Dynamic as in Reshape.
func (x Expr) Unflatten(axis int, sizes ...int) Expr {
	return x.view(func(_ *Graph, shape []sym.Expr) any {
		if axis = x.axis("Unflatten", axis, len(shape)); axis < 0 {
			return nil
		}
		return lower.Reshape{Shape: slices.Replace(shape, axis, axis+1, x.divide("Unflatten", shape[axis], sizes)...)}
	})
}

// Unsqueeze inserts a size of 1, which becomes the given axis.
func (x Expr) Unsqueeze(axis int) Expr {
	return x.view(func(_ *Graph, shape []sym.Expr) any {
		if axis = x.axis("Unsqueeze", axis, len(shape)+1); axis < 0 {
			return nil
		}
		return lower.Reshape{Shape: slices.Insert(shape, axis, sym.Const(1))}
	})
}

// Squeeze removes an axis of size 1.
func (x Expr) Squeeze(axis int) Expr { return x.Unflatten(axis) }

// Transpose makes axis order[i] of x axis i. With no order it swaps the last two axes.
func (x Expr) Transpose(order ...int) Expr {
	return x.view(func(_ *Graph, shape []sym.Expr) any {
		axes := make([]int, max(len(order), len(shape)))
		for i := range axes {
			axes[i] = i
		}
		if len(order) == 0 {
			slices.Reverse(axes[max(len(axes)-2, 0):])
			return lower.Transpose{Order: axes}
		}
		for i, axis := range order {
			axes[i] = x.axis("Transpose", axis, len(shape))
		}
		return lower.Transpose{Order: axes[:len(order)]}
	})
}

// Broadcast returns x broadcast against the given sizes, as numpy does it.
func (x Expr) Broadcast(sizes ...int) Expr {
	return x.view(func(g *Graph, _ []sym.Expr) any {
		return lower.Expand{Shape: g.shapeOf("Broadcast", tensor.Desc{Sizes: sizes})}
	})
}

// BroadcastLike returns x broadcast against y's sizes, Dynamic ones included.
func (x Expr) BroadcastLike(y Expr) Expr {
	return x.view(func(g *Graph, _ []sym.Expr) any { return lower.Expand{Shape: g.shapeLike(y)} })
}

// Narrow returns length elements of an axis from start on. A negative start counts from the axis's end.
// A negative length names the last element in that way: -1, or tensor.Dynamic, takes all the rest, and -2 all but one.
func (x Expr) Narrow(axis, start, length int) Expr {
	return x.view(func(_ *Graph, shape []sym.Expr) any {
		if axis = x.axis("Narrow", axis, len(shape)); axis < 0 {
			return nil
		}
		starts := make([]sym.Expr, len(shape))
		if starts[axis] = sym.Const(start); start < 0 {
			starts[axis] = shape[axis].AddInt(start)
		}
		if length < 0 {
			shape[axis] = shape[axis].Sub(starts[axis]).AddInt(length + 1)
		} else {
			shape[axis] = sym.Const(length)
		}
		return lower.Window{Starts: starts, Shape: shape, Steps: slices.Repeat([]int{1}, len(shape))}
	})
}

// Size returns the size of an axis, Dynamic or not, as a scalar of type t.
func (x Expr) Size(axis int, t tensor.DType) Expr {
	g, ok := graphOf(x)
	if !ok {
		return Expr{graph: g}
	} else if t.Bits() == 0 {
		return g.failf("Size of %v: the type is %v; it must be an element type", x, t)
	} else if axis = x.axis("Size", axis, len(x.value.Shape)); axis < 0 {
		return Expr{graph: g}
	}
	return g.add([]node.Type{{}}, lower.Number{Type: t, Value: x.value.Shape[axis]})[0]
}

// Reinterpret reads the memory that holds x, in the layout of x.Desc, as the
// tensor that desc describes. That can reshape, transpose, broadcast and bit-cast
// at once. Sizes must be fixed; a zero Type keeps x's. The result keeps x's byte
// total, which desc must fit in.
func (x Expr) Reinterpret(desc tensor.Desc) Expr {
	g, ok := graphOf(x)
	if !ok {
		return Expr{graph: g}
	}
	base := cmp.Or(x.viewOf, &x)
	from, to := base.Desc(), directml.CloneDesc(desc)
	to.Type, to.TotalBytes, to.Alignment, to.Owned = cmp.Or(to.Type, x.value.Elem), 0, 0, false
	switch err := to.Validate(); {
	case err != nil:
		return g.failf("Reinterpret of %v: %v", x, err)
	case !from.IsFixed() || !to.IsFixed():
		return g.failf("Reinterpret of %v as %v: all sizes must be fixed; Reshape, Transpose and Broadcast take Dynamic ones", x, to)
	case to.Bytes() > from.Bytes() || desc.TotalBytes != 0 && desc.TotalBytes != from.Bytes():
		return g.failf("Reinterpret of %v as %v: that takes %d bytes; it must keep the total of %d", x, to, cmp.Or(desc.TotalBytes, to.Bytes()), from.Bytes())
	}
	to.TotalBytes = from.Bytes()
	y := base.apply(directml.Reinterpret(from, to))
	y.layout, y.viewOf = &to, base
	return y
}
