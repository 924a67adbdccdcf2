package spirvreader

import (
	"maps"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strconv"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// declare takes an instruction from outside the functions.
func (r *reader) declare(in spv.Instruction) {
	switch x := in.Operands; in.Op {
	case spv.OpTypeVoid, spv.OpTypeBool, spv.OpTypeInt, spv.OpTypeFloat, spv.OpTypeVector, spv.OpTypeMatrix, spv.OpTypeArray,
		spv.OpTypeRuntimeArray, spv.OpTypeStruct, spv.OpTypePointer, spv.OpTypeFunction, spv.OpTypeImage, spv.OpTypeSampler,
		spv.OpTypeSampledImage:
		r.declareType(in)
	case spv.OpTypeForwardPointer:
		unsupported("pointers to device addresses (PhysicalStorageBuffer)")
	case spv.OpVariable:
		r.globals[x[1]] = r.declareVariable(x)
	case spv.OpConstantTrue, spv.OpSpecConstantTrue, spv.OpConstantFalse, spv.OpSpecConstantFalse:
		r.declareScalar(r.truth(in.Op == spv.OpConstantTrue || in.Op == spv.OpSpecConstantTrue))
	case spv.OpConstant, spv.OpSpecConstant:
		t, bits := r.typeOf(x[0]), uint64(x[2])
		if t.bits == 64 {
			r.needOperands(x, 4)
			bits |= uint64(x[3]) << 32
		}
		r.declareScalar(r.fromBits(t, r.Bits(bitsType(t), bits)))
	case spv.OpConstantComposite, spv.OpSpecConstantComposite:
		r.execute(spv.Instruction{Op: spv.OpCompositeConstruct, Operands: x})
	case spv.OpConstantNull, spv.OpUndef:
		r.execute(spv.Instruction{Op: spv.OpUndef, Operands: x})
	case spv.OpSpecConstantOp:
		t := r.typeOf(x[0])
		if op := spv.Op(x[2]); op == spv.OpExtInst || op >= spv.OpAtomicLoad || op >= spv.OpSampledImage && op <= spv.OpImageQuerySamples {
			r.malformed("%v is no operation on constants", op)
		}
		r.define(x[1], value{typ: t, parts: r.computeInModes(spv.Op(x[2]), t, x[1], x[3:])})
	default:
		unsupported("%v", in.Op)
	}
}

// specConstant holds the keys of a specialisation constant.
type specConstant struct{ id, name string }

func (c specConstant) answersTo(key string) bool { return key == c.id || key == c.name && key != "" }

func (r *reader) declareScalar(v scalar) {
	t, name := r.typeOf(r.current.Operands[0]), r.current.Operands[1]
	r.check(t, []scalar{v})
	if number, ok := r.decoration(name, whole, spv.DecorationSpecId); ok {
		c := specConstant{strconv.Itoa(number), r.names[name]}
		r.constants = append(r.constants, c)
		keys := slices.DeleteFunc(slices.Sorted(maps.Keys(r.Constants)), func(key string) bool { return !c.answersTo(key) })
		if len(keys) > 1 {
			fail("one specialisation constant is set twice, as %q and as %q", keys[0], keys[1])
		} else if len(keys) == 1 {
			v = r.specialised(t, keys[0], r.Constants[keys[0]])
		}
	}
	r.define(name, value{typ: t, parts: []scalar{v}})
}

func (r *reader) specialised(t *typ, key string, given any) scalar {
	var v scalar
	switch x := reflect.ValueOf(given); {
	case x.Kind() == reflect.Bool:
		v = r.Convert(r.truth(x.Bool()), ir.I64.Elem)
	case x.CanInt():
		v = r.Int(ir.I64, x.Int())
	case x.CanUint():
		v = r.Bits(ir.U64, x.Uint())
	case x.CanFloat():
		v = r.Float(ir.F64, x.Float())
	default:
		fail("the specialisation constant %q needs a number or a bool, not a %T", key, given)
	}
	if t.op == spv.OpTypeInt {
		low, high := int64(0), ^uint64(0)>>(64-t.bits)
		if t.signed {
			low, high = -1<<(t.bits-1), high>>1
		}
		if x := exactly(v); x == nil || !x.IsInt() || x.Cmp(new(big.Float).SetInt64(low)) < 0 || x.Cmp(new(big.Float).SetUint64(high)) > 0 {
			fail("the specialisation constant %q is an integer from %d to %d, and cannot be %v", key, low, high, given)
		} else if x.Sign() < 0 {
			v = r.Convert(v, ir.I64.Elem)
		}
	}
	return r.fit(t, r.Convert(v, t.held().Elem))
}

// exactly returns a 64-bit constant, or nil for a NaN.
func exactly(v scalar) *big.Float {
	switch bits, _ := v.Constant(); {
	case v.Type == ir.I64:
		return new(big.Float).SetInt64(int64(bits))
	case v.Type == ir.U64:
		return new(big.Float).SetUint64(bits)
	case math.IsNaN(math.Float64frombits(bits)):
		return nil
	default:
		return big.NewFloat(math.Float64frombits(bits))
	}
}

func (r *reader) checkConstants() {
	for _, key := range slices.Sorted(maps.Keys(r.Constants)) {
		if !slices.ContainsFunc(r.constants, func(c specConstant) bool { return c.answersTo(key) }) {
			fail("the module has no specialisation constant %q; its IDs and names are %v", key, r.constants)
		}
	}
}

// known returns an integer that must be a constant.
func (r *reader) known(v scalar) int {
	bits, ok := v.Constant()
	if !ok || !v.Type.Elem.IsInteger() {
		r.malformed("it needs a constant integer")
	}
	return int(min(bits, math.MaxInt64))
}

func (r *reader) literal(name id) int { return r.known(r.scalar(name)) }
