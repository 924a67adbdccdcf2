package spirvreader

import (
	"strings"

	"github.com/weft/weft/internal/target/spirv/spv"
)

// The reader takes an instruction's operands without looking, so their number and
// types are checked here first, by the rules of the SPIR-V and GLSL.std.450 specifications.

// leastWords holds the fewest words, results included, of the instructions that have no signature.
var leastWords = map[spv.Op]int{
	spv.OpEntryPoint: 3, spv.OpExecutionMode: 2, spv.OpExecutionModeId: 2, spv.OpName: 2, spv.OpMemberName: 3,
	spv.OpDecorate: 2, spv.OpDecorateId: 2, spv.OpDecorateString: 2, spv.OpMemberDecorate: 3,
	spv.OpExtInst: 4, spv.OpExtInstWithForwardRefsKHR: 4,

	spv.OpTypeInt: 3, spv.OpTypeFloat: 2, spv.OpTypeVector: 3, spv.OpTypeMatrix: 3, spv.OpTypeArray: 3,
	spv.OpTypeRuntimeArray: 2, spv.OpTypeImage: 8, spv.OpTypeSampledImage: 2, spv.OpTypePointer: 3,
	spv.OpVariable: 3, spv.OpConstant: 3, spv.OpSpecConstant: 3, spv.OpSpecConstantOp: 3,

	spv.OpLoopMerge: 3, spv.OpSelectionMerge: 2, spv.OpBranch: 1, spv.OpBranchConditional: 3, spv.OpSwitch: 2,
	spv.OpReturnValue: 1, spv.OpFunctionCall: 3,

	spv.OpLoad: 3, spv.OpStore: 2, spv.OpCopyMemory: 2, spv.OpAccessChain: 3, spv.OpInBoundsAccessChain: 3,
	spv.OpCopyObject: 3, spv.OpCopyLogical: 3, spv.OpExpectKHR: 3, spv.OpAtomicStore: 4, spv.OpControlBarrier: 3,
	spv.OpImage: 3, spv.OpImageWrite: 3, spv.OpImageTexelPointer: 4, spv.OpSampledImage: 4,
}

func (r *reader) checkLength(in spv.Instruction) {
	least := leastWords[in.Op]
	if in.Op.HasType() {
		least = max(least, 2)
	} else if in.Op.HasResult() {
		least = max(least, 1)
	}
	r.needOperands(in.Operands, least)
}

func (r *reader) needOperands(operands []uint32, least int) {
	if len(operands) < least {
		r.malformed("it has too few operands")
	}
}

// A signature is the kind of an instruction's result, a colon, and the kind of each operand.
// "_" is a word that is checked where it is used, and "..." stands for any more.
var signatures = bySignature(map[string][]spv.Op{
	"floats: result":               {spv.OpFNegate},
	"floats32: result":             {spv.OpQuantizeToF16},
	"floats: result result":        {spv.OpFAdd, spv.OpFSub, spv.OpFMul, spv.OpFDiv, spv.OpFRem, spv.OpFMod},
	"floats: result result result": {spv.OpFmaKHR},
	"floats: floats":               {spv.OpFConvert},
	"floats: ints":                 {spv.OpConvertUToF, spv.OpConvertSToF},
	"ints: floats":                 {spv.OpConvertFToU, spv.OpConvertFToS},
	"ints: ints":                   {spv.OpUConvert, spv.OpSConvert, spv.OpBitCount},
	"ints: result":                 {spv.OpSNegate, spv.OpNot, spv.OpBitReverse},
	"ints: result result": {
		spv.OpIAdd, spv.OpISub, spv.OpIMul, spv.OpUDiv, spv.OpSDiv, spv.OpUMod, spv.OpSRem, spv.OpSMod,
		spv.OpBitwiseAnd, spv.OpBitwiseOr, spv.OpBitwiseXor,
	},
	"ints: result ints":           {spv.OpShiftLeftLogical, spv.OpShiftRightLogical, spv.OpShiftRightArithmetic},
	"ints: result int int":        {spv.OpBitFieldUExtract, spv.OpBitFieldSExtract},
	"ints: result result int int": {spv.OpBitFieldInsert},
	"pair: member member":         {spv.OpIAddCarry, spv.OpISubBorrow, spv.OpUMulExtended, spv.OpSMulExtended},
	"numbers: numbers":            {spv.OpBitcast},

	"bool: bools":          {spv.OpAny, spv.OpAll},
	"bools: result":        {spv.OpLogicalNot},
	"bools: result result": {spv.OpLogicalAnd, spv.OpLogicalOr, spv.OpLogicalEqual, spv.OpLogicalNotEqual},
	"bools: floats":        {spv.OpIsNan, spv.OpIsInf},
	"bools: ints first": {
		spv.OpIEqual, spv.OpINotEqual, spv.OpULessThan, spv.OpULessThanEqual, spv.OpUGreaterThan, spv.OpUGreaterThanEqual,
		spv.OpSLessThan, spv.OpSLessThanEqual, spv.OpSGreaterThan, spv.OpSGreaterThanEqual,
	},
	"bools: floats first": {
		spv.OpFOrdEqual, spv.OpFOrdNotEqual, spv.OpFOrdLessThan, spv.OpFOrdLessThanEqual, spv.OpFOrdGreaterThan,
		spv.OpFOrdGreaterThanEqual, spv.OpFUnordEqual, spv.OpFUnordNotEqual, spv.OpFUnordLessThan,
		spv.OpFUnordLessThanEqual, spv.OpFUnordGreaterThan, spv.OpFUnordGreaterThanEqual,
	},

	"any: bools result result":     {spv.OpSelect},
	"any: any ...":                 {spv.OpCompositeExtract},
	"any: any result ...":          {spv.OpCompositeInsert},
	"scalars: scalars scalars ...": {spv.OpVectorShuffle},
	"scalar: alike int":            {spv.OpVectorExtractDynamic},
	"scalars: result element int":  {spv.OpVectorInsertDynamic},
	"floats: result element":       {spv.OpVectorTimesScalar},
	"matrix: result element":       {spv.OpMatrixTimesScalar},
	"matrix: matrix":               {spv.OpTranspose},
	"floats: alike alike":          {spv.OpDot, spv.OpVectorTimesMatrix, spv.OpMatrixTimesVector},
	"matrix: alike alike":          {spv.OpMatrixTimesMatrix, spv.OpOuterProduct},
	"int: ints first ...":          {spv.OpSDot, spv.OpUDot, spv.OpSUDot},

	"int: _ _": {spv.OpArrayLength},

	"ints: _":             {spv.OpImageQuerySize, spv.OpImageQueryLevels},
	"ints: _ int":         {spv.OpImageQuerySizeLod},
	"floats: _ floats":    {spv.OpImageQueryLod},
	"numbers: _ ints ...": {spv.OpImageFetch, spv.OpImageRead},
	"numbers: _ floats ...": {
		spv.OpImageSampleImplicitLod, spv.OpImageSampleExplicitLod,
		spv.OpImageSampleProjImplicitLod, spv.OpImageSampleProjExplicitLod,
	},
	"numbers: _ floats int ...":  {spv.OpImageGather},
	"floats: _ floats float ...": comparingOps,

	"scalar: _ _ _":       {spv.OpAtomicLoad},
	"scalar: _ _ _ _":     {spv.OpAtomicExchange},
	"int: _ _ _":          {spv.OpAtomicIIncrement, spv.OpAtomicIDecrement},
	"int: _ _ _ _ _ _":    {spv.OpAtomicCompareExchange, spv.OpAtomicCompareExchangeWeak},
	"float: _ _ _ result": {spv.OpAtomicFAddEXT, spv.OpAtomicFMinEXT, spv.OpAtomicFMaxEXT},
	"int: _ _ _ result": {
		spv.OpAtomicIAdd, spv.OpAtomicISub, spv.OpAtomicSMin, spv.OpAtomicUMin, spv.OpAtomicSMax, spv.OpAtomicUMax,
		spv.OpAtomicAnd, spv.OpAtomicOr, spv.OpAtomicXor,
	},

	"bool: _":            {spv.OpGroupNonUniformElect},
	"bool: _ bool":       {spv.OpGroupNonUniformAll, spv.OpGroupNonUniformAny},
	"bool: _ scalars":    {spv.OpGroupNonUniformAllEqual},
	"ballot: _ bool":     {spv.OpGroupNonUniformBallot},
	"bool: _ ballot":     {spv.OpGroupNonUniformInverseBallot},
	"bool: _ ballot int": {spv.OpGroupNonUniformBallotBitExtract},
	"int: _ _ ballot":    {spv.OpGroupNonUniformBallotBitCount},
	"int: _ ballot":      {spv.OpGroupNonUniformBallotFindLSB, spv.OpGroupNonUniformBallotFindMSB},
	"any: _ result":      {spv.OpGroupNonUniformBroadcastFirst},
	"any: _ result int": {
		spv.OpGroupNonUniformBroadcast, spv.OpGroupNonUniformShuffle, spv.OpGroupNonUniformShuffleXor,
		spv.OpGroupNonUniformShuffleUp, spv.OpGroupNonUniformShuffleDown, spv.OpGroupNonUniformQuadBroadcast,
		spv.OpGroupNonUniformQuadSwap,
	},
	"floats: _ _ result ...": {
		spv.OpGroupNonUniformFAdd, spv.OpGroupNonUniformFMul, spv.OpGroupNonUniformFMin, spv.OpGroupNonUniformFMax,
	},
	"ints: _ _ result ...": {
		spv.OpGroupNonUniformIAdd, spv.OpGroupNonUniformIMul, spv.OpGroupNonUniformSMin, spv.OpGroupNonUniformUMin,
		spv.OpGroupNonUniformSMax, spv.OpGroupNonUniformUMax, spv.OpGroupNonUniformBitwiseAnd,
		spv.OpGroupNonUniformBitwiseOr, spv.OpGroupNonUniformBitwiseXor,
	},
	"bools: _ _ result ...": {
		spv.OpGroupNonUniformLogicalAnd, spv.OpGroupNonUniformLogicalOr, spv.OpGroupNonUniformLogicalXor,
	},
})

var glslSignatures = bySignature(map[string][]spv.GLSL{
	"floats: result": {
		spv.GLSLRound, spv.GLSLRoundEven, spv.GLSLTrunc, spv.GLSLFloor, spv.GLSLCeil, spv.GLSLSqrt, spv.GLSLFAbs,
		spv.GLSLSin, spv.GLSLCos, spv.GLSLTan, spv.GLSLAsin, spv.GLSLAcos, spv.GLSLAtan, spv.GLSLSinh, spv.GLSLCosh,
		spv.GLSLTanh, spv.GLSLAsinh, spv.GLSLAcosh, spv.GLSLAtanh, spv.GLSLExp, spv.GLSLLog, spv.GLSLExp2, spv.GLSLLog2,
		spv.GLSLFSign, spv.GLSLFract, spv.GLSLRadians, spv.GLSLDegrees, spv.GLSLInverseSqrt, spv.GLSLNormalize,
	},
	"floats: result result": {
		spv.GLSLFMin, spv.GLSLNMin, spv.GLSLFMax, spv.GLSLNMax, spv.GLSLAtan2, spv.GLSLPow, spv.GLSLStep, spv.GLSLReflect,
	},
	"floats: result result result": {
		spv.GLSLFClamp, spv.GLSLNClamp, spv.GLSLFMix, spv.GLSLSmoothStep, spv.GLSLFaceForward,
	},
	"numbers: result result result": {spv.GLSLFma}, // see multiplyAdd
	"floats: result result float":   {spv.GLSLRefract},
	"floats: result ints":           {spv.GLSLLdexp},
	"floats: result _":              {spv.GLSLModf, spv.GLSLFrexp},
	"struct: floats":                {spv.GLSLModfStruct, spv.GLSLFrexpStruct},
	"vector3: result result":        {spv.GLSLCross},
	"float: alike":                  {spv.GLSLLength},
	"float: alike first":            {spv.GLSLDistance},
	"float: square":                 {spv.GLSLDeterminant},
	"square: result":                {spv.GLSLMatrixInverse},

	"ints: result":               {spv.GLSLSAbs, spv.GLSLSSign},
	"ints: ints":                 {spv.GLSLFindUMsb, spv.GLSLFindSMsb, spv.GLSLFindILsb},
	"ints: result result":        {spv.GLSLUMin, spv.GLSLSMin, spv.GLSLUMax, spv.GLSLSMax},
	"ints: result result result": {spv.GLSLUClamp, spv.GLSLSClamp},

	"int: floats32": {
		spv.GLSLPackSnorm4x8, spv.GLSLPackUnorm4x8, spv.GLSLPackSnorm2x16, spv.GLSLPackUnorm2x16, spv.GLSLPackHalf2x16,
	},
	"floats32: int": {
		spv.GLSLUnpackSnorm4x8, spv.GLSLUnpackUnorm4x8, spv.GLSLUnpackSnorm2x16, spv.GLSLUnpackUnorm2x16,
		spv.GLSLUnpackHalf2x16,
	},
	"float: ints": {spv.GLSLPackDouble2x32},
	"ints: float": {spv.GLSLUnpackDouble2x32},
})

// bySignature returns the words of each instruction's signature.
func bySignature[Op comparable](table map[string][]Op) map[Op][]string {
	byOp := map[Op][]string{}
	for signature, ops := range table {
		for _, op := range ops {
			byOp[op] = strings.Fields(strings.Replace(signature, ":", "", 1))
		}
	}
	return byOp
}

// checkSignature refuses an instruction whose result or operands do not fit. One without a signature passes.
func (r *reader) checkSignature(signature []string, result *typ, operands []uint32) {
	if signature == nil {
		return
	}
	if fits, wanted := isOfKind(result, signature[0], nil, nil); !fits {
		r.malformed("its result must be %s", wanted)
	}
	kinds := signature[1:]
	if last := len(kinds) - 1; kinds[last] == "..." {
		kinds = kinds[:last]
	} else if len(operands) > len(kinds) {
		r.malformed("it has too many operands")
	}
	r.needOperands(operands, len(kinds))
	var first *typ
	for i, kind := range kinds {
		if kind == "_" {
			continue
		}
		t := r.data(operands[i]).typ
		if first == nil {
			first = t
		}
		if fits, wanted := isOfKind(t, kind, result, first); !fits {
			r.malformed("%%%d must be %s", operands[i], wanted)
		}
	}
}

// isOfKind gives the words of signatures their meaning. first is the type of the first operand.
func isOfKind(t *typ, kind string, result, first *typ) (fits bool, wanted string) {
	switch kind {
	case "bool":
		return t.op == spv.OpTypeBool, "a bool"
	case "int":
		return t.op == spv.OpTypeInt, "an integer"
	case "float":
		return t.isFloat(), "a float"
	case "scalar":
		return t.isScalar(), "a scalar"
	case "bools":
		return t.holds(spv.OpTypeBool), "a bool or a vector of them"
	case "ints":
		return t.holds(spv.OpTypeInt), "an integer or a vector of them"
	case "floats":
		return t.holds(spv.OpTypeFloat), "a float or a vector of them"
	case "floats32":
		return t.holds(spv.OpTypeFloat) && t.component().bits <= 32, "a 32-bit float or a vector of them"
	case "numbers":
		return t.holds(spv.OpTypeInt) || t.holds(spv.OpTypeFloat), "a number or a vector of them"
	case "scalars":
		return t.isScalar() || t.op == spv.OpTypeVector, "a scalar or a vector"
	case "vector3":
		return t.holds(spv.OpTypeFloat) && t.count == 3, "a vector of three floats"
	case "ballot":
		return t.holds(spv.OpTypeInt) && t.count == 4 && t.elem.bits == 32, "a vector of four 32-bit integers"
	case "matrix":
		return t.op == spv.OpTypeMatrix, "a matrix"
	case "square":
		return t.op == spv.OpTypeMatrix && t.count == t.elem.count, "a square matrix"
	case "struct":
		return len(t.members) == 2, "a struct of two members"
	case "pair":
		fits = len(t.members) == 2 && t.members[0].holds(spv.OpTypeInt) && t.members[0].matches(t.members[1].typ)
		return fits, "a struct of two integers of one type"
	case "member":
		return t.matches(result.members[0].typ), "of the type of the result's members"
	case "result":
		return t.matches(result), "of the result's type"
	case "first":
		return t.matches(first), "of the first operand's type"
	case "element":
		return t.matches(result.component()), "of the type of the result's components"
	case "alike":
		fits = t.isScalar() || t.op == spv.OpTypeVector || t.op == spv.OpTypeMatrix
		return fits && t.component().matches(result.component()), "made of the same scalars as the result"
	case "any":
		return true, ""
	}
	panic("spirvreader: a signature has the unknown kind " + kind)
}

// holds reports whether t is a scalar of a type, or a vector of them.
func (t *typ) holds(scalar spv.Op) bool {
	return t.op == scalar || t.op == spv.OpTypeVector && t.elem.op == scalar
}

// matches reports whether two types are the same but for signedness, which instructions ignore.
func (t *typ) matches(u *typ) bool {
	switch {
	case t == u:
		return true
	case t.op != u.op || t.op == spv.OpTypeStruct || t.bits != u.bits || t.count != u.count:
		return false
	}
	return t.elem == nil || t.elem.matches(u.elem)
}
