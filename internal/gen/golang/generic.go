package golang

import (
	"go/ast"
	"go/types"
	"slices"
)

// A function is compiled again for each call, so a generic one only needs its type parameters replaced.

func (c *compiler) typeAt(e ast.Expr) types.Type { return c.resolve(c.TypesInfo.TypeOf(e)) }

// resolve returns t with the current function's type arguments in place of its parameters.
func (c *compiler) resolve(t types.Type) types.Type {
	if c.function == nil || len(c.typeArguments) == 0 {
		return t
	}
	switch t := types.Unalias(t).(type) {
	case *types.TypeParam:
		return c.typeArguments[t]
	case *types.Pointer:
		return types.NewPointer(c.resolve(t.Elem()))
	case *types.Slice:
		return types.NewSlice(c.resolve(t.Elem()))
	case *types.Array:
		return types.NewArray(c.resolve(t.Elem()), t.Len())
	case *types.Struct:
		return types.NewStruct(c.resolveVariables(slices.Collect(t.Fields())), nil)
	case *types.Tuple:
		return types.NewTuple(c.resolveVariables(slices.Collect(t.Variables()))...)
	case *types.Named:
		return c.resolveNamed(t)
	}
	return t
}

func (c *compiler) resolveVariables(variables []*types.Var) []*types.Var {
	for i, v := range variables {
		variables[i] = types.NewField(v.Pos(), v.Pkg(), v.Name(), c.resolve(v.Type()), v.Embedded())
	}
	return variables
}

func (c *compiler) resolveNamed(t *types.Named) types.Type {
	if object := t.Obj(); object.Pkg() != nil && object.Parent() != object.Pkg().Scope() && object.Parent() != nil {
		// A type that is declared inside the function may use its type parameters, and has no methods.
		if c.resolving[t] {
			c.cannot("use the type %v, which refers to itself", t)
		}
		c.resolving[t] = true
		defer delete(c.resolving, t)
		return c.resolve(t.Underlying())
	} else if t.TypeArgs().Len() == 0 {
		return t
	}
	instance, err := types.Instantiate(nil, t.Origin(), c.resolveAll(t.TypeArgs()), false)
	if err != nil {
		c.refuse("%v", err)
	}
	return instance
}

func (c *compiler) resolveAll(list *types.TypeList) (resolved []types.Type) {
	for t := range list.Types() {
		resolved = append(resolved, c.resolve(t))
	}
	return resolved
}

// typeArgumentsOf returns those of a call's function, or of its method's receiver.
func (c *compiler) typeArgumentsOf(e *ast.CallExpr, callee *types.Func) []types.Type {
	if receiver := callee.Signature().Recv(); receiver != nil {
		return c.resolveAll(types.Unalias(pointee(receiver.Type())).(*types.Named).TypeArgs())
	}
	name := ast.Unparen(e.Fun)
	switch indexed := name.(type) {
	case *ast.IndexExpr:
		name = indexed.X
	case *ast.IndexListExpr:
		name = indexed.X
	}
	if qualified, ok := name.(*ast.SelectorExpr); ok {
		name = qualified.Sel
	}
	identifier, _ := name.(*ast.Ident)
	return c.resolveAll(c.TypesInfo.Instances[identifier].TypeArgs)
}

func typeParametersOf(signature *types.Signature) []*types.TypeParam {
	return slices.AppendSeq(slices.Collect(signature.RecvTypeParams().TypeParams()), signature.TypeParams().TypeParams())
}
