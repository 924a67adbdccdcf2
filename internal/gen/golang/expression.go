package golang

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/packages"

	"github.com/weft/weft/internal/target/spirv/spv"
)

func (c *compiler) value(e ast.Expr) operand {
	c.at, e = e.Pos(), ast.Unparen(e)
	if known := c.TypesInfo.Types[e]; known.Value != nil {
		return c.constant(c.resolve(known.Type), known.Value)
	} else if v := packageVariable(c.TypesInfo, e); v != nil && isSlice(v.Type()) {
		return c.table(v)
	}
	switch e := e.(type) {
	case *ast.Ident:
		if x, ok := c.references[c.TypesInfo.ObjectOf(e)]; ok {
			return x
		}
	case *ast.StarExpr, *ast.SelectorExpr, *ast.IndexExpr:
	default:
		return c.compute(e)
	}
	return c.load(c.placeOf(e))
}

// compute returns the value of an expression that names no place.
func (c *compiler) compute(e ast.Expr) operand {
	switch e := e.(type) {
	case *ast.BinaryExpr:
		if e.Op == token.LAND || e.Op == token.LOR {
			return c.shortCircuit(e)
		}
		x, y := c.value(e.X), c.value(e.Y)
		c.at = e.OpPos
		return c.binary(e.Op, x, y)
	case *ast.UnaryExpr:
		return c.unary(e)
	case *ast.CallExpr:
		return c.call(e)[0]
	case *ast.SliceExpr:
		return c.slice(e)
	case *ast.CompositeLit:
		return c.literal(e)
	case *ast.FuncLit:
		c.cannot("use a function literal")
	case *ast.Ident, *ast.SelectorExpr:
		c.cannot("use %s; it can use constants, its parameters, its own variables and tables", types.ExprString(e))
	}
	c.cannot("compute %s", types.ExprString(e))
	return operand{}
}

func (c *compiler) literal(e *ast.CompositeLit) operand {
	t := c.typeAt(e)
	c.typeOf(t)
	p, i := c.variable(c.zero(t)), 0
	for _, element := range e.Elts {
		if keyed, ok := element.(*ast.KeyValueExpr); ok {
			element, i = keyed.Value, position(c.Package, t, keyed.Key)
		}
		c.store(c.fields(p, []int{i}), c.value(element))
		i++
	}
	return c.load(p)
}

// position returns the field or element that a key of a composite literal names.
func position(p *packages.Package, t types.Type, key ast.Expr) int {
	if known := p.TypesInfo.Types[key].Value; known != nil {
		i, _ := constant.Int64Val(constant.ToInt(known))
		return int(i)
	}
	_, path, _ := types.LookupFieldOrMethod(t, false, p.Types, key.(*ast.Ident).Name)
	return path[0]
}

func (c *compiler) unary(e *ast.UnaryExpr) operand {
	if e.Op == token.AND {
		return operand{t: c.typeAt(e), place: new(c.placeOf(e.X))}
	}
	switch x := c.value(e.X); e.Op {
	case token.SUB:
		return c.op(byKind(x.t, spv.OpFNegate, spv.OpSNegate, spv.OpSNegate), x.t, x.id)
	case token.XOR:
		return c.op(spv.OpNot, x.t, x.id)
	case token.NOT:
		return c.op(spv.OpLogicalNot, x.t, x.id)
	default:
		return x
	}
}

func (c *compiler) shortCircuit(e *ast.BinaryExpr) operand {
	x := c.value(e.X)
	result := c.variable(x)
	if e.Op == token.LOR {
		x = c.op(spv.OpLogicalNot, x.t, x.id)
	}
	c.branch(x, func() { c.store(result, c.value(e.Y)) }, func() {})
	return c.load(result)
}

// Instructions for floats, signed and unsigned integers.
var (
	arithmetic = map[token.Token][3]spv.Op{
		token.ADD: {spv.OpFAdd, spv.OpIAdd, spv.OpIAdd}, token.SUB: {spv.OpFSub, spv.OpISub, spv.OpISub},
		token.MUL: {spv.OpFMul, spv.OpIMul, spv.OpIMul}, token.QUO: {spv.OpFDiv, spv.OpSDiv, spv.OpUDiv},
		token.REM: {0, spv.OpSRem, spv.OpUMod}, token.AND: {0, spv.OpBitwiseAnd, spv.OpBitwiseAnd},
		token.OR: {0, spv.OpBitwiseOr, spv.OpBitwiseOr}, token.XOR: {0, spv.OpBitwiseXor, spv.OpBitwiseXor},
	}
	comparisons = map[token.Token][3]spv.Op{
		token.EQL: {spv.OpFOrdEqual, spv.OpIEqual, spv.OpIEqual},
		token.LSS: {spv.OpFOrdLessThan, spv.OpSLessThan, spv.OpULessThan},
		token.LEQ: {spv.OpFOrdLessThanEqual, spv.OpSLessThanEqual, spv.OpULessThanEqual},
		token.GTR: {spv.OpFOrdGreaterThan, spv.OpSGreaterThan, spv.OpUGreaterThan},
		token.GEQ: {spv.OpFOrdGreaterThanEqual, spv.OpSGreaterThanEqual, spv.OpUGreaterThanEqual},
	}
)

func (c *compiler) binary(op token.Token, x, y operand) operand {
	if x.place != nil || y.place != nil {
		c.cannot("compare pointers, slices or textures")
	}
	kind := byKind(x.t, 0, 1, 2)
	switch {
	case op == token.SHL || op == token.SHR:
		return c.shift(op, x, y)
	case op == token.AND_NOT:
		return c.binary(token.AND, x, c.op(spv.OpNot, y.t, y.id))
	case op == token.NEQ:
		return c.op(spv.OpLogicalNot, boolType, c.binary(token.EQL, x, y).id)
	case is(x.t, types.IsBoolean):
		return c.op(spv.OpLogicalEqual, boolType, x.id, y.id)
	case !is(x.t, types.IsNumeric):
		same := c.truth(true)
		for i, part := range c.parts(x.t) {
			one := c.binary(op, c.op(spv.OpCompositeExtract, part, x.id, uint32(i)), c.op(spv.OpCompositeExtract, part, y.id, uint32(i)))
			same = c.op(spv.OpLogicalAnd, boolType, same.id, one.id)
		}
		return same
	case comparisons[op][kind] != 0:
		return c.op(comparisons[op][kind], boolType, x.id, y.id)
	}
	result := c.op(arithmetic[op][kind], x.t, x.id, y.id)
	if is(x.t, types.IsFloat) {
		c.Decorate(result.id, spv.DecorationNoContraction) // so that it rounds as Go does on amd64
	}
	return result
}

// shift gives what Go does for a count of the width or more, which SPIR-V leaves undefined.
func (c *compiler) shift(op token.Token, x, count operand) operand {
	last := c.word(count.t, uint64(bitsOf(x.t)-1))
	if op == token.SHR && isSigned(x.t) {
		return c.op(spv.OpShiftRightArithmetic, x.t, x.id, c.extended(spv.GLSLUMin, count, last).id)
	}
	shifted := c.op(map[token.Token]spv.Op{token.SHL: spv.OpShiftLeftLogical, token.SHR: spv.OpShiftRightLogical}[op], x.t, x.id, count.id)
	return c.choose(c.op(spv.OpULessThanEqual, boolType, count.id, last.id), shifted, c.zero(x.t))
}

func ids(operands []operand) []id {
	all := make([]id, len(operands))
	for i, x := range operands {
		all[i] = x.id
	}
	return all
}

// extended applies an instruction of GLSL.std.450 whose result has the type of its first operand.
func (c *compiler) extended(instruction spv.GLSL, x ...operand) operand {
	return operand{t: x[0].t, id: c.EmitGLSL(instruction, c.typeOf(x[0].t), ids(x)...)}
}

// values evaluates a list of expressions, or one call with several results.
func (c *compiler) values(list []ast.Expr) (all []operand) {
	for _, e := range list {
		if _, several := c.typeAt(e).(*types.Tuple); !several {
			all = append(all, c.value(e))
		} else if call, ok := ast.Unparen(e).(*ast.CallExpr); ok {
			all = append(all, c.call(call)...)
		} else {
			c.cannot("compute %s", types.ExprString(e))
		}
	}
	return all
}
