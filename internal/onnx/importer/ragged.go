package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// ragged is a sequence whose length the run computes, held in two tensors.
type ragged struct {
	itemType
	elements *value // a vector of all the items' elements, one item after another
	shapes   *value // int64, with a row for each item
}

// itemType is what the items of a sequence have in common.
type itemType struct {
	elem  tensor.DType
	shape []sym.Expr // with varying for a size that they may not share
}

var varying = sym.Const(-1)

func (p *ragged) length() sym.Expr { return p.shapes.Shape[0] }

// typeOfItems returns a type that serves t and a sequence's items, if there is one. The zero type serves no items.
func (c *call) typeOfItems(t itemType, sequence *value) (_ itemType, ok bool) {
	var types []itemType
	if sequence.ragged != nil {
		types = append(types, sequence.ragged.itemType)
	}
	for _, item := range sequence.items {
		types = append(types, itemType{item.Elem, item.Shape})
	}
	for _, other := range types {
		if t.elem == 0 {
			t = other
		}
		if t.elem != other.elem || len(t.shape) != len(other.shape) {
			return t, false
		}
		for axis, size := range other.shape {
			if !size.Equal(t.shape[axis]) || !c.top.defines(unknownsOf(size)) {
				t.shape = loop.Replace(t.shape, axis, varying)
			}
		}
	}
	return t, true
}

// asRagged returns a sequence, whose items t serves, in ragged form.
func (c *call) asRagged(t itemType, sequence *value) *ragged {
	if p := sequence.ragged; p != nil {
		return &ragged{t, p.elements, p.shapes}
	}
	rank := len(t.shape)
	elements := []*value{known(t.elem, []int{0})}
	shapes := []*value{known(sizeType, []int{0, rank})}
	for _, item := range sequence.items {
		elements = append(elements, c.flat(item))
		shapes = append(shapes, numbers([]int{1, rank}, item.Shape...))
	}
	return &ragged{t, c.concat(0, elements...), c.concat(0, shapes...)}
}

// elementsBefore returns how many elements the items before a position have.
func (c *call) elementsBefore(p *ragged, position sym.Expr) sym.Expr {
	switch {
	case position.Equal(p.length()):
		return p.elements.count()
	case position.Is(0), !slices.ContainsFunc(p.shape, varying.Equal):
		return position.Mul(sym.Product(p.shape))
	}
	before := c.narrow(p.shapes, 0, sym.Expr{}, position)
	return c.readBack(c.reduce(op.ReduceSum, c.reduce(op.ReduceMultiply, before, 1), 0), 0)[0]
}

// shapeAt returns the shape of an item.
func (c *call) shapeAt(p *ragged, position sym.Expr) []sym.Expr {
	shape := slices.Clone(p.shape)
	if slices.ContainsFunc(shape, varying.Equal) {
		for axis, size := range c.readBack(c.pick(p.shapes, 0, position), 0) {
			if shape[axis].Equal(varying) {
				shape[axis] = size
			}
		}
	}
	return shape
}

func (c *call) itemAt(p *ragged, position sym.Expr) *value {
	shape := c.shapeAt(p, position)
	return c.reshape(c.narrow(p.elements, 0, c.elementsBefore(p, position), sym.Product(shape)), shape...)
}

// spliced returns p with the items from start up to end replaced by the given ones, which its type serves.
func (c *call) spliced(p *ragged, start, end sym.Expr, items ...*value) *value {
	splice := func(x, middle *value, start, end sym.Expr) *value {
		return c.concat(0, c.narrow(x, 0, sym.Expr{}, start), middle, c.narrow(x, 0, end, x.Shape[0].Sub(end)))
	}
	middle := c.asRagged(p.itemType, &value{items: items})
	elements := splice(p.elements, middle.elements, c.elementsBefore(p, start), c.elementsBefore(p, end))
	return &value{name: c.label(), ragged: &ragged{p.itemType, elements, splice(p.shapes, middle.shapes, start, end)}}
}

// itemsOf returns the items of a sequence. If it is ragged, the model needs a variant for each length.
func (c *call) itemsOf(sequence *value) []*value {
	p := sequence.ragged
	if p == nil {
		return slices.Clone(sequence.items)
	}
	length := c.static(p.length())[0]
	if length > maxUnrolledSequence {
		c.refuse(ErrUnsupported, "it takes a sequence of %d items apart; the limit is %d", length, maxUnrolledSequence)
	}
	items := make([]*value, length)
	start := sym.Expr{}
	for i := range items {
		shape := c.shapeAt(p, sym.Const(i))
		items[i] = c.reshape(c.narrow(p.elements, 0, start, sym.Product(shape)), shape...)
		start = start.Add(sym.Product(shape))
	}
	return items
}

// sharedShape returns the items' shape, and requires that they agree on it, but for one axis or none.
func (c *call) sharedShape(p *ragged, except int) []sym.Expr {
	c.atMost(sym.Const(1), p.length(), "the sequence is empty")
	shape := slices.Clone(p.shape)
	for axis, size := range shape {
		if axis != except && size.Equal(varying) {
			sizes := c.pick(p.shapes, 1, sym.Const(axis))
			bounds := c.readBack(c.concat(0, c.reduce(op.ReduceMin, sizes, 0), c.reduce(op.ReduceMax, sizes, 0)), 0)
			c.agree(bounds[0], bounds[1], "the items differ in size on axis %d", axis)
			shape[axis] = bounds[0]
		}
	}
	return shape
}

// stacked returns the items along a new axis.
func (c *call) stacked(p *ragged, axis int) *value {
	shape := slices.Insert(c.sharedShape(p, -1), 0, p.length())
	return c.moveAxis(c.reshape(p.elements, shape...), 0, axis)
}

// joined returns the items concatenated along an axis.
func (c *call) joined(p *ragged, axis int) *value {
	shape := c.sharedShape(p, axis)
	lengths := c.pick(p.shapes, 1, sym.Const(axis))
	shape[axis] = c.readBack(c.reduce(op.ReduceSum, lengths, 0), 0)[0]
	if sym.Product(shape[:axis]).Is(1) {
		return c.reshape(p.elements, shape...)
	}
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return joinedElements(in[0], in[1], shape, axis)
	}, p.elements, c.apply(op.CumulativeSummation{}, lengths))
}

// joinedElements lays ragged items side by side. ends says where each ends along the axis.
func joinedElements(elements, ends *loop.Tensor, shape []sym.Expr, axis int) *loop.Tensor {
	// bound returns, for each position along the axis, where its item starts or ends.
	bound := func(reduction ir.Op, choose func(end *loop.Expr, isPast *loop.Expr) *loop.Expr) *loop.Tensor {
		return loop.Stored(loop.Map(sizeType, shape[axis:axis+1], func(i []sym.Expr) *loop.Expr {
			return loop.Reduce(reduction, ends.Shape, func(r []sym.Expr) *loop.Expr {
				return choose(ends.At(r...), ends.At(r...).Le(loop.Number(sizeType, i[0])))
			})
		}), loop.RowMajor(1))
	}
	starts := bound(ir.Max, func(end, isPast *loop.Expr) *loop.Expr { return loop.Select(isPast, end, end.Like(0)) })
	limits := bound(ir.Min, func(end, isPast *loop.Expr) *loop.Expr {
		return loop.Select(isPast, loop.Highest(sizeType), end)
	})
	number := func(n sym.Expr) *loop.Expr { return loop.Number(sizeType, n) }
	return loop.Map(elements.Type, shape, func(i []sym.Expr) *loop.Expr {
		start := starts.At(i[axis])
		length := limits.At(i[axis]).Sub(start)
		rowsBefore := start.Mul(number(sym.Product(shape[:axis])))
		row := rowsBefore.Add(number(sym.Flatten(i[:axis], shape[:axis])).Mul(length)).Add(number(i[axis]).Sub(start))
		at := row.Mul(number(sym.Product(shape[axis+1:]))).Add(number(sym.Flatten(i[axis+1:], shape[axis+1:])))
		return elements.At(loop.AsIndex(at, elements.Count()))
	})
}

// slicesOf returns the sequence of x's slices along an axis, each of which has the given shape.
func (c *call) slicesOf(x *value, axis int, shape []sym.Expr) *value {
	rank := sym.Const(len(shape))
	shapes := c.fill([]sym.Expr{x.Shape[axis], rank}, numbers([]int{len(shape)}, shape...))
	t, _ := c.typeOfItems(itemType{}, &value{ragged: &ragged{itemType: itemType{x.Elem, shape}}})
	return &value{name: c.label(), ragged: &ragged{t, c.flat(c.moveAxis(x, axis, 0)), shapes}}
}

// wider is raised as a panic when a turn of a loop gives items that their assumed types do not serve.
type wider struct{ loop *repetition }

// repeatRagged does a loop that carries sequences on the device, with two tensors for each.
func (c *call) repeatRagged(r repetition) (results []*value) {
	types := make([]itemType, len(r.carried))
	// widen makes the types serve the carried values too, and reports whether they changed.
	widen := func(in *call, carried []*value) (changed bool) {
		for slot, v := range carried {
			if v == nil || isTensor(v) != isTensor(r.carried[slot]) {
				in.inline()
			}
			t, ok := in.typeOfItems(types[slot], v)
			if !ok {
				in.inline()
			}
			changed = changed || t.elem != types[slot].elem || !sym.EqualAll(t.shape, types[slot].shape)
			types[slot] = t
		}
		return changed
	}
	widen(c.within(), r.carried)
	onTensors := r
	onTensors.body = func(in *call, turn, condition *value, carried []*value) (again *value, next, kept []*value) {
		again, next, kept = r.body(in, turn, condition, asSequences(r.carried, types, carried))
		if widen(in, next) {
			panic(wider{&r})
		}
		return again, in.asTensors(types, next), kept
	}
	for results == nil {
		onTensors.carried = c.asTensors(types, r.carried)
		catch(c.builder, func(w wider) bool { return w.loop == &r }, func() { results = c.repeatOnDevice(onTensors) })
	}
	count := len(onTensors.carried)
	return append(asSequences(r.carried, types, results[:count]), results[count:]...)
}

// asTensors returns values with each sequence as its elements and its shapes. One that is known to be empty has neither.
func (c *call) asTensors(types []itemType, values []*value) (tensors []*value) {
	for slot, v := range values {
		if isTensor(v) {
			tensors = append(tensors, v)
		} else if types[slot].elem != 0 {
			p := c.asRagged(types[slot], v)
			tensors = append(tensors, p.elements, p.shapes)
		}
	}
	return tensors
}

// asSequences undoes asTensors, for values like the given ones.
func asSequences(like []*value, types []itemType, tensors []*value) []*value {
	values := make([]*value, len(like))
	for slot, v := range like {
		switch {
		case isTensor(v):
			values[slot] = tensors[0]
			tensors = tensors[1:]
		case types[slot].elem != 0:
			values[slot] = &value{name: v.name, ragged: &ragged{types[slot], tensors[0], tensors[1]}}
			tensors = tensors[2:]
		default:
			values[slot] = v
		}
	}
	return values
}
