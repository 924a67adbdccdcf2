package golang

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"math"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/weft/weft/internal/target/spirv/spv"
)

var mathFunctions = map[string]spv.GLSL{
	"Abs": spv.GLSLFAbs, "Floor": spv.GLSLFloor, "Ceil": spv.GLSLCeil, "Trunc": spv.GLSLTrunc, "RoundToEven": spv.GLSLRoundEven,
	"Sqrt": spv.GLSLSqrt, "FMA": spv.GLSLFma, "Pow": spv.GLSLPow, "Exp": spv.GLSLExp, "Exp2": spv.GLSLExp2,
	"Log": spv.GLSLLog, "Log2": spv.GLSLLog2, "Sin": spv.GLSLSin, "Cos": spv.GLSLCos, "Tan": spv.GLSLTan,
	"Asin": spv.GLSLAsin, "Acos": spv.GLSLAcos, "Atan": spv.GLSLAtan, "Atan2": spv.GLSLAtan2, "Sinh": spv.GLSLSinh,
	"Cosh": spv.GLSLCosh, "Tanh": spv.GLSLTanh, "Asinh": spv.GLSLAsinh, "Acosh": spv.GLSLAcosh, "Atanh": spv.GLSLAtanh,
}

func (c *compiler) builtin(name string, e *ast.CallExpr) operand {
	switch name {
	case "len":
		return operand{t: intType, id: c.asSlice(e.Args[0]).length}
	case "min", "max":
		x := c.values(e.Args)
		for _, y := range x[1:] {
			x[0] = c.extreme(name == "min", x[0], y)
		}
		return x[0]
	}
	c.cannot("call %s", name)
	return operand{}
}

// extreme is Go's min or max, which pass on a NaN.
func (c *compiler) extreme(least bool, x, y operand) operand {
	switch {
	case is(x.t, types.IsFloat):
		wins := c.binary(map[bool]token.Token{true: token.LSS, false: token.GTR}[least], x, y)
		return c.choose(c.op(spv.OpLogicalOr, boolType, wins.id, c.op(spv.OpIsNan, boolType, x.id).id), x, y)
	case least:
		return c.extended(byKind(x.t, 0, spv.GLSLSMin, spv.GLSLUMin), x, y)
	}
	return c.extended(byKind(x.t, 0, spv.GLSLSMax, spv.GLSLUMax), x, y)
}

// conversion computes float32(math.F(float64(x))) in float32, since float64 is slow on most GPUs.
func (c *compiler) conversion(e ast.Expr, to types.Type) operand {
	// A constant that is converted to a type parameter is recorded as an int or a float64, which it need not fit.
	if known := c.TypesInfo.Types[e].Value; known != nil && is(to, types.IsInteger|types.IsFloat) {
		return c.constant(to, known)
	}
	if call, ok := ast.Unparen(e).(*ast.CallExpr); ok && to.Underlying() == float32Type {
		callee, _ := typeutil.Callee(c.TypesInfo, call).(*types.Func)
		if narrow := c.narrowArguments(call); narrow != nil && callee != nil && callee.Pkg() != nil && callee.Pkg().Path() == "math" && mathFunctions[callee.Name()] != 0 {
			return c.convert(c.extended(mathFunctions[callee.Name()], c.values(narrow)...), to)
		}
	}
	return c.convert(c.value(e), to)
}

// narrowArguments returns the float32s that a call's arguments are converted from, if they all are.
func (c *compiler) narrowArguments(call *ast.CallExpr) (narrow []ast.Expr) {
	for _, arg := range call.Args {
		widened, ok := ast.Unparen(arg).(*ast.CallExpr)
		if !ok || !c.TypesInfo.Types[widened.Fun].IsType() || c.typeAt(widened.Args[0]).Underlying() != float32Type {
			return nil
		}
		narrow = append(narrow, widened.Args[0])
	}
	return narrow
}

// isIntrinsic reports whether a function is not to be compiled from its source. That of math and math/bits takes int for 64 bits.
func isIntrinsic(callee *types.Func) bool {
	switch callee.Pkg().Path() {
	case "math":
		return callee.Name() != "Copysign" && callee.Name() != "Signbit" // These two only mask bits.
	case "math/bits":
		return true
	case shaderPackage:
		return callee.Signature().Recv() == nil && callee.Name() != "ToFloat16"
	}
	return false
}

func (c *compiler) intrinsic(callee *types.Func, e *ast.CallExpr) (results []operand) {
	x := c.values(e.Args)
	c.at = e.Pos()
	library := map[string]func(string, types.Type, []operand) []operand{"math": c.math, "math/bits": c.bits, shaderPackage: c.shader}
	if results = library[callee.Pkg().Path()](callee.Name(), c.typeAt(e), x); results == nil {
		c.cannot("call %s", callee.FullName())
	}
	return results
}

func (c *compiler) math(name string, t types.Type, x []operand) []operand {
	if instruction, ok := mathFunctions[name]; ok {
		return []operand{c.extended(instruction, x...)}
	}
	var result operand
	switch name {
	case "Min", "Max":
		result = c.extreme(name == "Min", x[0], x[1])
	case "Mod":
		result = c.op(spv.OpFRem, t, x[0].id, x[1].id)
	case "Log10":
		result = c.binary(token.MUL, c.extended(spv.GLSLLog2, x[0]), c.float(t, math.Ln2/math.Ln10))
	case "Hypot":
		result = c.hypot(x[0], x[1])
	case "Round":
		whole := c.extended(spv.GLSLTrunc, x[0])
		away := c.binary(token.GEQ, c.extended(spv.GLSLFAbs, c.binary(token.SUB, x[0], whole)), c.float(t, 0.5))
		result = c.choose(away, c.binary(token.ADD, whole, c.extended(spv.GLSLFSign, x[0])), whole)
	case "IsNaN":
		result = c.op(spv.OpIsNan, t, x[0].id)
	case "IsInf":
		above := c.binary(token.EQL, x[0], c.float(x[0].t, math.Inf(1)))
		below := c.binary(token.EQL, x[0], c.float(x[0].t, math.Inf(-1)))
		above = c.choose(c.binary(token.LSS, x[1], c.zero(intType)), c.truth(false), above)
		below = c.choose(c.binary(token.GTR, x[1], c.zero(intType)), c.truth(false), below)
		result = c.op(spv.OpLogicalOr, t, above.id, below.id)
	case "NaN":
		result = c.float(t, math.NaN())
	case "Inf":
		result = c.choose(c.binary(token.LSS, x[0], c.zero(intType)), c.float(t, math.Inf(-1)), c.float(t, math.Inf(1)))
	case "Float32bits", "Float64bits", "Float32frombits", "Float64frombits":
		result = c.op(spv.OpBitcast, t, x[0].id)
	default:
		return nil
	}
	return []operand{result}
}

// hypot scales first, for the squares may overflow or vanish where the result does not.
func (c *compiler) hypot(x, y operand) operand {
	x, y = c.extended(spv.GLSLFAbs, x), c.extended(spv.GLSLFAbs, y)
	large, infinity := c.extreme(false, x, y), c.float(x.t, math.Inf(1))
	ratio := c.binary(token.QUO, c.extreme(true, x, y), large)
	length := c.binary(token.MUL, large, c.extended(spv.GLSLSqrt, c.extended(spv.GLSLFma, ratio, ratio, c.float(x.t, 1))))
	endless := c.op(spv.OpLogicalOr, boolType, c.op(spv.OpIsInf, boolType, x.id).id, c.op(spv.OpIsInf, boolType, y.id).id)
	return c.choose(endless, infinity, c.choose(c.binary(token.EQL, large, c.zero(x.t)), large, length))
}

func (c *compiler) bits(name string, t types.Type, x []operand) []operand {
	length := func() operand {
		return c.binary(token.ADD, c.convert(c.extended(spv.GLSLFindUMsb, x[0]), t), c.word(t, 1))
	}
	width := c.word(intType, uint64(bitsOf(x[0].t)))
	var result operand
	switch name {
	case "OnesCount32", "OnesCount64":
		result = c.convert(c.op(spv.OpBitCount, x[0].t, x[0].id), t)
	case "Len32", "Len64":
		result = length()
	case "LeadingZeros32", "LeadingZeros64":
		result = c.binary(token.SUB, width, length())
	case "TrailingZeros32", "TrailingZeros64":
		result = c.extended(spv.GLSLUMin, c.convert(c.extended(spv.GLSLFindILsb, x[0]), t), width)
	case "Reverse32", "Reverse64":
		result = c.op(spv.OpBitReverse, t, x[0].id)
	case "RotateLeft32", "RotateLeft64":
		count := c.op(spv.OpUMod, intType, x[1].id, width.id)
		result = c.binary(token.OR, c.shift(token.SHL, x[0], count), c.shift(token.SHR, x[0], c.binary(token.SUB, width, count)))
	case "Mul32", "Mul64":
		word := x[0].t
		both := c.Emit(spv.OpUMulExtended, c.Type(spv.OpTypeStruct, c.typeOf(word), c.typeOf(word)), x[0].id, x[1].id)
		return []operand{c.op(spv.OpCompositeExtract, word, both, 1), c.op(spv.OpCompositeExtract, word, both, 0)}
	case "Add32", "Add64":
		partial := c.binary(token.ADD, x[0], x[1])
		sum := c.binary(token.ADD, partial, x[2])
		carries := c.op(spv.OpLogicalOr, boolType, c.binary(token.LSS, partial, x[0]).id, c.binary(token.LSS, sum, partial).id)
		return []operand{sum, c.choose(carries, c.word(sum.t, 1), c.word(sum.t, 0))}
	default:
		return nil
	}
	return []operand{result}
}

// Instructions for floats, signed and unsigned integers.
var (
	atomics = map[string][3]spv.Op{
		"AtomicAdd": {spv.OpAtomicFAddEXT, spv.OpAtomicIAdd, spv.OpAtomicIAdd},
		"AtomicMin": {0, spv.OpAtomicSMin, spv.OpAtomicUMin}, "AtomicMax": {0, spv.OpAtomicSMax, spv.OpAtomicUMax},
		"AtomicAnd": {0, spv.OpAtomicAnd, spv.OpAtomicAnd}, "AtomicOr": {0, spv.OpAtomicOr, spv.OpAtomicOr},
		"AtomicXor": {0, spv.OpAtomicXor, spv.OpAtomicXor}, "AtomicSwap": {0, spv.OpAtomicExchange, spv.OpAtomicExchange},
		"AtomicCompareAndSwap": {0, spv.OpAtomicCompareExchange, spv.OpAtomicCompareExchange},
	}
	waveSums = map[string][3]spv.Op{
		"WaveSum":       {spv.OpGroupNonUniformFAdd, spv.OpGroupNonUniformIAdd, spv.OpGroupNonUniformIAdd},
		"WavePrefixSum": {spv.OpGroupNonUniformFAdd, spv.OpGroupNonUniformIAdd, spv.OpGroupNonUniformIAdd},
		"WaveProduct":   {spv.OpGroupNonUniformFMul, spv.OpGroupNonUniformIMul, spv.OpGroupNonUniformIMul},
		"WaveMin":       {spv.OpGroupNonUniformFMin, spv.OpGroupNonUniformSMin, spv.OpGroupNonUniformUMin},
		"WaveMax":       {spv.OpGroupNonUniformFMax, spv.OpGroupNonUniformSMax, spv.OpGroupNonUniformUMax},
		"WaveAnd":       {0, spv.OpGroupNonUniformBitwiseAnd, spv.OpGroupNonUniformBitwiseAnd},
		"WaveOr":        {0, spv.OpGroupNonUniformBitwiseOr, spv.OpGroupNonUniformBitwiseOr},
		"WaveXor":       {0, spv.OpGroupNonUniformBitwiseXor, spv.OpGroupNonUniformBitwiseXor},
	}
)

var waveOthers = map[string]spv.Op{
	"WaveIsFirst": spv.OpGroupNonUniformElect, "WaveAny": spv.OpGroupNonUniformAny, "WaveAll": spv.OpGroupNonUniformAll,
	"WaveAllEqual": spv.OpGroupNonUniformAllEqual, "WaveReadFirst": spv.OpGroupNonUniformBroadcastFirst,
	"WaveRead": spv.OpGroupNonUniformShuffle,
}

func (c *compiler) shader(name string, t types.Type, x []operand) []operand {
	if _, ok := atomics[name]; ok {
		return []operand{c.atomic(name, t, *x[0].place, x[1:])}
	}
	switch name {
	case "Rsqrt":
		return []operand{c.extended(spv.GLSLInverseSqrt, x[0])}
	case "halfBits":
		return []operand{c.op(spv.OpBitcast, t, c.Emit(spv.OpFConvert, c.halfType(), x[0].id))}
	case "halfValue":
		return []operand{c.op(spv.OpFConvert, t, c.Emit(spv.OpBitcast, c.halfType(), x[0].id))}
	case "Shared":
		p := place{t: pointee(t), root: c.global(spv.StorageClassWorkgroup, c.typeOf(pointee(t))), class: spv.StorageClassWorkgroup}
		c.name(p.root, fmt.Sprint("shared memory of line ", c.Fset.Position(c.at).Line))
		return []operand{{t: t, place: &p}}
	case "Barrier":
		const semantics = spv.MemorySemanticsAcquireRelease | spv.MemorySemanticsWorkgroupMemory | spv.MemorySemanticsUniformMemory
		c.Code.Add(spv.OpControlBarrier, c.integer(spv.ScopeWorkgroup), c.integer(spv.ScopeWorkgroup), c.integer(semantics))
		return []operand{}
	}
	if !strings.HasPrefix(name, "Wave") {
		return nil
	}
	return []operand{c.wave(name, t, x)}
}

func (c *compiler) halfType() id {
	c.Require(spv.CapabilityFloat16)
	return c.Type(spv.OpTypeFloat, 16)
}

func (c *compiler) atomic(name string, t types.Type, p place, x []operand) operand {
	if p.class == spv.StorageClassFunction {
		c.cannot("use an atomic on its own variable; it needs an element of a slice parameter or of shared memory")
	} else if is(t, types.IsFloat) {
		c.Require(spv.CapabilityAtomicFloat32AddEXT)
		c.Extension("SPV_EXT_shader_atomic_float_add")
	} else if bitsOf(t) == 64 {
		c.Require(spv.CapabilityInt64Atomics)
	}
	operands := []id{c.pointer(p), c.integer(spv.ScopeDevice)}
	slices.Reverse(x) // SPIR-V takes the new value before the expected one, and semantics for each.
	for range x {
		operands = append(operands, c.integer(spv.MemorySemanticsRelaxed))
	}
	return c.op(atomics[name][byKind(t, 0, 1, 2)], t, append(operands, ids(x)...)...)
}

func (c *compiler) wave(name string, t types.Type, x []operand) operand {
	for _, capability := range []uint32{
		spv.CapabilityGroupNonUniformVote, spv.CapabilityGroupNonUniformArithmetic, spv.CapabilityGroupNonUniformBallot, spv.CapabilityGroupNonUniformShuffle,
	} {
		c.Require(capability)
	}
	scope := c.integer(spv.ScopeSubgroup)
	switch name {
	case "WaveSize":
		return operand{t: t, id: c.builtIn(spv.BuiltInSubgroupSize, c.typeOf(t))}
	case "WaveLane":
		return operand{t: t, id: c.builtIn(spv.BuiltInSubgroupLocalInvocationId, c.typeOf(t))}
	case "WaveBallot":
		return c.op(spv.OpCompositeExtract, t, c.Emit(spv.OpGroupNonUniformBallot, c.Type(spv.OpTypeVector, c.typeOf(t), 4), scope, x[0].id), 0)
	case "WavePrefixSum":
		return c.op(waveSums[name][byKind(t, 0, 1, 2)], t, scope, spv.GroupOperationExclusiveScan, x[0].id)
	}
	if ops, ok := waveSums[name]; ok {
		return c.op(ops[byKind(t, 0, 1, 2)], t, scope, spv.GroupOperationReduce, x[0].id)
	}
	return c.op(waveOthers[name], t, append([]id{scope}, ids(x)...)...)
}
