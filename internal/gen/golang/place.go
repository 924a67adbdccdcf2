package golang

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"github.com/weft/weft/internal/target/spirv/spv"
)

// operand is a value of type t. A pointer has a place instead of an id, and so
// has a slice: that of its array, with a length and, unless it is all of it, an offset.
type operand struct {
	t              types.Type
	id             id
	place          *place
	offset, length id
}

// place is a variable, or a part of one, that holds a t.
type place struct {
	t        types.Type
	root     id
	rootType id // a pointer type; only for a function's variable
	class    uint32
	path     []id
}

func (p place) child(index id, t types.Type) place {
	p.t, p.path = t, append(slices.Clip(p.path), index)
	return p
}

func (p place) isStored() bool { return p.class == spv.StorageClassStorageBuffer }

func isSlice(t types.Type) bool {
	_, ok := t.Underlying().(*types.Slice)
	return ok
}

func isReference(t types.Type) bool {
	switch t.Underlying().(type) {
	case *types.Slice, *types.Pointer:
		return true
	}
	return IsTexture(t) || IsSampler(t)
}

func (c *compiler) op(op spv.Op, t types.Type, operands ...id) operand {
	return operand{t: t, id: c.Emit(op, c.typeOf(t), operands...)}
}

func (c *compiler) choose(cond, x, y operand) operand {
	return c.op(spv.OpSelect, x.t, cond.id, x.id, y.id)
}

// variable returns a new variable of the function, which holds x.
func (c *compiler) variable(x operand) place {
	p := place{t: x.t, root: c.NewID(), class: spv.StorageClassFunction}
	p.rootType = c.Type(spv.OpTypePointer, p.class, c.typeOf(x.t))
	c.variables.Add(spv.OpVariable, p.rootType, p.root, p.class)
	c.store(p, x)
	return p
}

func (c *compiler) pointer(p place) id {
	if len(p.path) == 0 {
		return p.root
	}
	return c.Emit(spv.OpAccessChain, c.Type(spv.OpTypePointer, p.class, c.declare(p.t, p.isStored())), append([]id{p.root}, p.path...)...)
}

func (c *compiler) load(p place) operand {
	v := c.Emit(spv.OpLoad, c.declare(p.t, p.isStored()), c.pointer(p))
	if p.isStored() {
		v = c.restate(v, p.t, false)
	}
	return operand{t: p.t, id: v}
}

func (c *compiler) store(p place, x operand) {
	if p.isStored() {
		x.id = c.restate(x.id, p.t, true)
	}
	c.Code.Add(spv.OpStore, c.pointer(p), x.id)
}

// restate converts a value of type t to its stored form, or from it.
func (c *compiler) restate(v id, t types.Type, toStored bool) id {
	if _, scalar := t.Underlying().(*types.Basic); !scalar {
		var all []id
		for i, part := range c.parts(t) {
			all = append(all, c.restate(c.Emit(spv.OpCompositeExtract, c.declare(part, !toStored), v, uint32(i)), part, toStored))
		}
		return c.Emit(spv.OpCompositeConstruct, c.declare(t, toStored), all...)
	}
	switch stored := storedScalar(t); {
	case is(t, types.IsBoolean) && toStored:
		return c.choose(operand{id: v}, c.word(stored, 1), c.word(stored, 0)).id
	case is(t, types.IsBoolean):
		return c.op(spv.OpINotEqual, t, v, c.word(stored, 0).id).id
	case toStored:
		return c.convert(operand{t: t, id: v}, stored).id
	default:
		return c.convert(operand{t: stored, id: v}, t).id
	}
}

// placeOf returns where an expression's value is. One that has no address is put in a variable.
func (c *compiler) placeOf(e ast.Expr) place {
	c.at = e.Pos()
	if v := packageVariable(c.TypesInfo, ast.Unparen(e)); v != nil {
		return *c.table(v).place
	}
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		if p, ok := c.places[c.TypesInfo.ObjectOf(e)]; ok {
			return p
		}
	case *ast.StarExpr:
		return *c.value(e.X).place
	case *ast.SelectorExpr:
		if selection := c.TypesInfo.Selections[e]; selection != nil && selection.Kind() == types.FieldVal {
			return c.fields(c.container(e.X), selection.Index())
		}
	case *ast.IndexExpr:
		if isSlice(c.typeAt(e.X)) {
			return c.element(c.value(e.X), c.index(e.Index))
		} else if array, ok := pointee(c.typeAt(e.X)).Underlying().(*types.Array); ok {
			return c.container(e.X).child(c.index(e.Index).id, array.Elem())
		}
		c.cannot("index a %v", c.typeAt(e.X))
	}
	return c.variable(c.compute(ast.Unparen(e)))
}

func pointee(t types.Type) types.Type {
	if p, ok := t.Underlying().(*types.Pointer); ok {
		return p.Elem()
	}
	return t
}

// container returns the place of an array or struct, or of the one that e points at.
func (c *compiler) container(e ast.Expr) place {
	if isReference(c.typeAt(e)) {
		return *c.value(e).place
	}
	return c.placeOf(e)
}

func (c *compiler) fields(p place, path []int) place {
	for _, i := range path {
		p = p.child(c.integer(i), c.parts(p.t)[i])
	}
	return p
}

// index returns an integer as an int. A wider one that does not fit stays out of range.
func (c *compiler) index(e ast.Expr) operand {
	x := c.value(e)
	if bitsOf(x.t) == 64 {
		x = c.extended(spv.GLSLUMin, x, c.word(x.t, 1<<31))
	}
	return c.convert(x, intType)
}

func (c *compiler) element(slice, i operand) place {
	if slice.offset != 0 {
		inside := c.op(spv.OpULessThan, boolType, i.id, slice.length)
		i = c.choose(inside, c.op(spv.OpIAdd, intType, i.id, slice.offset), c.word(intType, 1<<31))
	}
	return slice.place.child(i.id, slice.t.Underlying().(*types.Slice).Elem())
}

// asSlice returns all of a slice, an array or what points at one.
func (c *compiler) asSlice(e ast.Expr) operand {
	switch t := pointee(c.typeAt(e)).Underlying().(type) {
	case *types.Slice:
		return c.value(e)
	case *types.Array:
		return operand{t: types.NewSlice(t.Elem()), place: new(c.container(e)), length: c.integer(int(t.Len()))}
	}
	c.cannot("slice or range over a %v", c.typeAt(e))
	return operand{}
}

// slice keeps its bounds inside the operand, where Go would panic or look at the capacity.
func (c *compiler) slice(e *ast.SliceExpr) operand {
	x := c.asSlice(e.X)
	low, high := c.word(intType, 0), operand{t: intType, id: x.length}
	if e.High != nil {
		high = c.extended(spv.GLSLUMin, c.index(e.High), high)
	}
	if e.Low != nil {
		low = c.extended(spv.GLSLUMin, c.index(e.Low), high)
	}
	if x.length = c.binary(token.SUB, high, low).id; x.offset != 0 {
		low = c.binary(token.ADD, low, operand{t: intType, id: x.offset})
	}
	x.offset = low.id
	return x
}

// bind gives a new variable its first value.
func (c *compiler) bind(object types.Object, x operand) {
	x.t = c.resolve(object.Type())
	if isReference(x.t) {
		c.references[object] = x
		return
	}
	c.places[object] = c.variable(x)
	c.name(c.places[object].root, object.Name())
}
