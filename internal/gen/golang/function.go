package golang

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/weft/weft/internal/target/spirv/spv"
)

// function is the state of the SPIR-V function that is being written.
type function struct {
	caller        *function
	source        *ast.FuncDecl
	typeArguments map[*types.TypeParam]types.Type
	variables     spv.Section
	places        map[types.Object]place
	references    map[types.Object]operand // slices and pointers
	results       []place
	enclosing     []*construct
}

// define writes a function with parameters of the given types and no result.
func (c *compiler) define(parameterTypes []id, body func(parameters []id)) id {
	outer, name, void := c.Code, c.NewID(), c.Type(spv.OpTypeVoid)
	c.function = &function{caller: c.function, places: map[types.Object]place{}, references: map[types.Object]operand{}}
	c.Code = nil
	var head spv.Section
	head.Add(spv.OpFunction, void, name, 0, c.Type(spv.OpTypeFunction, append([]id{void}, parameterTypes...)...))
	parameters := make([]id, len(parameterTypes))
	for i, t := range parameterTypes {
		parameters[i] = c.NewID()
		head.Add(spv.OpFunctionParameter, t, parameters[i])
	}
	head.Add(spv.OpLabel, c.NewID())
	body(parameters)
	c.Code.Add(spv.OpReturn)
	c.Code.Add(spv.OpFunctionEnd)
	c.functions = slices.Concat(c.functions, head, c.variables, c.Code)
	c.Code, c.function = outer, c.caller
	return name
}

// passed visits the IDs of an operand that belong to the calling function, each with its type.
func (c *compiler) passed(x *operand, visit func(v *id, t id)) {
	if x.place == nil {
		visit(&x.id, c.typeOf(x.t))
		return
	}
	x.place = new(*x.place)
	x.place.path = slices.Clone(x.place.path)
	if x.place.class == spv.StorageClassFunction {
		visit(&x.place.root, x.place.rootType)
	}
	indices := []*id{&x.offset, &x.length}
	for i := range x.place.path {
		indices = append(indices, &x.place.path[i])
	}
	for _, index := range indices {
		if *index != 0 && !c.constants[*index] {
			visit(index, c.typeOf(intType))
		}
	}
}

// maxNesting is how often a generic function may be among its own callers, as Add is for a Pair[Pair[T]].
const maxNesting = 8

func (c *compiler) checkRecursion(f declared, isGeneric bool) {
	nesting := 0
	for caller := c.function; caller != nil; caller = caller.caller {
		if caller.source == f.FuncDecl {
			nesting++
		}
	}
	if nesting > maxNesting || nesting > 0 && !isGeneric {
		c.cannot("recurse, as %s does", f.Name.Name)
	}
}

// callDeclared compiles f for these arguments, a method's receiver first, and calls it.
func (c *compiler) callDeclared(f declared, typeArguments []types.Type, arguments []operand) (results []operand) {
	signature := f.in.TypesInfo.Defs[f.Name].Type().(*types.Signature)
	instance := map[*types.TypeParam]types.Type{}
	for i, parameter := range typeParametersOf(signature) {
		instance[parameter] = typeArguments[i]
	}
	c.checkRecursion(f, len(instance) > 0)
	c.checkErrors(f)
	// The results are the caller's variables, of the callee's types.
	callers := c.typeArguments
	c.typeArguments = instance
	resultTypes := c.resolve(signature.Results()).(*types.Tuple)
	c.typeArguments = callers
	parameters := slices.Collect(signature.Params().Variables())
	if signature.Recv() != nil {
		parameters = slices.Insert(parameters, 0, signature.Recv())
	}
	var outputs []place
	for result := range resultTypes.Variables() {
		outputs = append(outputs, c.variable(c.zero(result.Type())))
		arguments = append(arguments, operand{place: new(outputs[len(outputs)-1])})
	}

	var actual, actualTypes []id
	var formal []*id
	for i := range arguments {
		c.passed(&arguments[i], func(v *id, t id) {
			actual, actualTypes, formal = append(actual, *v), append(actualTypes, t), append(formal, v)
		})
	}
	callee := c.define(actualTypes, func(received []id) {
		for i, v := range formal {
			*v = received[i]
		}
		defer func(callers *packages.Package) { c.Package = callers }(c.Package)
		c.Package = f.in
		c.source = f.FuncDecl
		c.typeArguments = instance
		for i, parameter := range parameters {
			c.bind(parameter, arguments[i])
		}
		for i, output := range arguments[len(parameters):] {
			c.results, c.places[signature.Results().At(i)] = append(c.results, *output.place), *output.place
		}
		c.statements(f.Body.List)
	})
	c.name(callee, f.Name.Name)
	c.Emit(spv.OpFunctionCall, c.Type(spv.OpTypeVoid), append([]id{callee}, actual...)...)
	for _, output := range outputs {
		results = append(results, c.load(output))
	}
	return results
}

func (c *compiler) call(e *ast.CallExpr) []operand {
	if c.TypesInfo.Types[e.Fun].IsType() {
		return []operand{c.conversion(e.Args[0], c.typeAt(e))}
	}
	switch callee := typeutil.Callee(c.TypesInfo, e).(type) {
	case *types.Builtin:
		return []operand{c.builtin(callee.Name(), e)}
	case *types.Func:
		return c.callFunction(e, callee)
	}
	c.cannot("call a function value")
	return nil
}

func (c *compiler) callFunction(e *ast.CallExpr, callee *types.Func) []operand {
	callee, arguments := c.receiver(e, callee)
	switch receiver := callee.Signature().Recv(); {
	case callee.Signature().Variadic():
		c.cannot("call %s, which is variadic", callee.FullName())
	case receiver != nil && types.IsInterface(receiver.Type()):
		c.cannot("call %s through an interface", callee.Name())
	case isIntrinsic(callee):
		return c.intrinsic(callee, e)
	}
	arguments = append(arguments, c.values(e.Args)...)
	c.at = e.Pos()
	if receiver := callee.Signature().Recv(); receiver != nil && IsTexture(receiver.Type()) {
		return c.textureMethod(callee.Name(), c.typeAt(e), arguments)
	}
	return c.callDeclared(c.declarationOf(callee), c.typeArgumentsOf(e, callee), arguments)
}

// receiver returns a call's receiver, if it has one, and the method of that type where callee is a constraint's.
func (c *compiler) receiver(e *ast.CallExpr, callee *types.Func) (*types.Func, []operand) {
	selector, _ := ast.Unparen(e.Fun).(*ast.SelectorExpr)
	selection := c.TypesInfo.Selections[selector]
	if selection == nil {
		return callee, nil
	}
	found, path, _ := types.LookupFieldOrMethod(c.resolve(selection.Recv()), true, callee.Pkg(), callee.Name())
	callee = found.(*types.Func)
	want := callee.Signature().Recv().Type()
	switch {
	case selection.Kind() != types.MethodVal && !types.Identical(c.resolve(selection.Recv()), want):
		// It is promoted, or takes what a pointer points at.
		c.cannot("call %s; call the method on a value", types.ExprString(selector))
	case selection.Kind() != types.MethodVal:
		return callee, nil
	case isSlice(want), IsTexture(want):
		return callee, []operand{c.value(selector.X)}
	}
	p := c.fields(c.container(selector.X), path[:len(path)-1])
	if isReference(want) {
		return callee, []operand{{t: want, place: &p}}
	}
	return callee, []operand{c.load(p)}
}
