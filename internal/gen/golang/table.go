package golang

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/packages"

	"github.com/weft/weft/internal/target/spirv/spv"
)

// A table is a package's variable that starts as constants and is never changed. Go has no other way to write one.

// packageVariable returns the one that an expression names, or nil.
func packageVariable(info *types.Info, e ast.Expr) *types.Var {
	if qualified, ok := e.(*ast.SelectorExpr); ok {
		e = qualified.Sel
	}
	name, _ := e.(*ast.Ident)
	if v, ok := info.Uses[name].(*types.Var); ok && v.Pkg() != nil && v.Parent() == v.Pkg().Scope() {
		return v
	}
	return nil
}

func fullName(v *types.Var) string { return v.Pkg().Path() + "." + v.Name() }

// table returns a table's place, and if it is a slice its length.
func (c *compiler) table(v *types.Var) operand {
	if x, ok := c.tables[fullName(v)]; ok {
		return x
	}
	home := c.packageOf(v)
	for _, p := range []*packages.Package{home, c.Package, c.sources.root} {
		if at := firstChange(p, v); at.IsValid() {
			c.cannot("use %s, which may be changed at %v; pass it as a parameter", v.Name(), c.Fset.Position(at))
		}
	}
	start := slices.IndexFunc(home.TypesInfo.InitOrder, func(i *types.Initializer) bool { return i.Lhs[0].Name() == v.Name() })
	if start < 0 && hostSizes.Sizeof(v.Type()) == 0 { // It only carries methods, as binary.LittleEndian does.
		return operand{t: v.Type(), place: new(c.variable(c.zero(v.Type())))}
	} else if start < 0 {
		c.cannot("use %s, which is given no constant value", v.Name())
	}
	literal := home.TypesInfo.InitOrder[start].Rhs
	x := operand{t: v.Type(), place: &place{t: v.Type(), class: spv.StorageClassPrivate, root: c.NewID()}}
	if slice, ok := v.Type().Underlying().(*types.Slice); ok {
		length := len(c.elementsOf(home, v, literal, v.Type()))
		x.place.t = types.NewArray(slice.Elem(), int64(length))
		x.length = c.integer(length)
	}
	value := c.constantOf(home, v, literal, x.place.t)
	pointer := c.Type(spv.OpTypePointer, spv.StorageClassPrivate, c.typeOf(x.place.t))
	c.Globals.Add(spv.OpVariable, pointer, x.place.root, spv.StorageClassPrivate, value)
	c.Decorate(x.place.root, spv.DecorationNonWritable)
	c.name(x.place.root, v.Name())
	c.globals = append(c.globals, x.place.root)
	c.tables[fullName(v)] = x
	return x
}

// elementsOf returns the expression for each part of a composite literal, up to the last that it gives.
func (c *compiler) elementsOf(p *packages.Package, table *types.Var, e ast.Expr, t types.Type) (elements []ast.Expr) {
	literal, ok := ast.Unparen(e).(*ast.CompositeLit)
	if !ok {
		c.cannot("use %s, since %s is no constant; pass it as a parameter", table.Name(), types.ExprString(e))
	}
	i := 0
	for _, element := range literal.Elts {
		if keyed, ok := element.(*ast.KeyValueExpr); ok {
			element, i = keyed.Value, position(p, t, keyed.Key)
		}
		if i > maxParts {
			c.cannot("use %s, which has more than %d elements", table.Name(), maxParts)
		}
		elements = append(elements, make([]ast.Expr, max(i+1-len(elements), 0))...)
		elements[i] = element
		i++
	}
	return elements
}

func (c *compiler) constantOf(p *packages.Package, table *types.Var, e ast.Expr, t types.Type) id {
	declared := c.typeOf(t)
	if e == nil {
		return c.zero(t).id
	} else if known := p.TypesInfo.Types[e].Value; known != nil {
		return c.constant(t, known).id
	}
	parts := c.parts(t)
	elements := c.elementsOf(p, table, e, t)
	elements = append(elements, make([]ast.Expr, len(parts)-len(elements))...)
	values := make([]id, len(parts))
	for i, part := range parts {
		values[i] = c.constantOf(p, table, elements[i], part)
	}
	return c.Constant(spv.OpConstantComposite, declared, values...)
}

// firstChange returns where a package assigns to a variable or a part of it, or lets a reference to it go.
func firstChange(p *packages.Package, v *types.Var) (at token.Pos) {
	for _, file := range p.Syntax {
		ast.PreorderStack(file, nil, func(n ast.Node, outer []ast.Node) bool {
			e, _ := n.(ast.Expr)
			used := packageVariable(p.TypesInfo, e)
			if used == nil {
				return true
			}
			if fullName(used) == fullName(v) && !at.IsValid() && mayChange(p.TypesInfo, e, outer) {
				at = e.Pos()
			}
			return false
		})
	}
	return at
}

// mayChange takes an expression for a variable or a part of it, and the nodes around that.
func mayChange(info *types.Info, e ast.Expr, outer []ast.Node) bool {
	switch parent := outer[len(outer)-1].(type) {
	case *ast.ParenExpr:
		return mayChange(info, parent, outer[:len(outer)-1])
	case *ast.IndexExpr:
		return parent.X == e && mayChange(info, parent, outer[:len(outer)-1])
	case *ast.SelectorExpr:
		if method, ok := info.Uses[parent.Sel].(*types.Func); ok {
			return isReference(method.Signature().Recv().Type())
		}
		return mayChange(info, parent, outer[:len(outer)-1])
	case *ast.AssignStmt:
		if slices.Contains(parent.Lhs, e) {
			return true
		}
	case *ast.RangeStmt:
		return parent.X != e
	case *ast.UnaryExpr:
		return parent.Op == token.AND
	case *ast.SliceExpr:
		return parent.X == e
	case *ast.IncDecStmt:
		return true
	case *ast.CallExpr:
		if name, ok := parent.Fun.(*ast.Ident); ok && info.Uses[name] == types.Universe.Lookup("len") {
			return false
		}
	}
	return isSlice(info.TypeOf(e))
}
