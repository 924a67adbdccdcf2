package spirvreader

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

// value is what an ID stands for. A pointer's parts are whether its indices are
// in range, then the indices. An image is a pointer to its variable.
type value struct {
	*typ
	parts   []scalar
	pointer *pointer
}

func (r *reader) value(name id) value {
	if v, ok := r.chosen[name]; ok {
		return v
	}
	if f := r.frame; f != nil {
		if v, ok := f.values[name]; ok {
			if home, escapes := f.homes[name]; escapes {
				v.parts = slices.Clone(r.state.slots[home:][:len(v.parts)])
			}
			if slices.Contains(v.parts, nil) {
				r.malformed("the definition of %%%d does not come before it", name)
			}
			return v
		}
	}
	v, ok := r.globals[name]
	if !ok {
		r.malformed("%%%d is not defined", name)
	}
	return v
}

// data returns a value that is no pointer. For a resource that is its handle.
func (r *reader) data(name id) value { return r.dataOf(r.value(name)) }

func (r *reader) dataOf(v value) value {
	if v.pointer != nil && v.pointer.isResource() {
		return r.asHandles(v)
	} else if v.pointer != nil {
		unsupported("%v on a pointer (VariablePointers); let the compiler optimise the shader", r.current.Op)
	}
	v.parts = r.flush(v.typ, v.parts)
	return v
}

func (r *reader) scalar(name id) scalar {
	v := r.data(name)
	if !v.isScalar() {
		r.malformed("%%%d is no scalar", name)
	}
	return v.parts[0]
}

func (r *reader) check(t *typ, parts []scalar) {
	if !slices.EqualFunc(r.leaves(t), parts, func(t *typ, v scalar) bool { return t.held() == v.Type }) {
		r.malformed("a value does not have the type %%%d", t.name)
	}
}

func (r *reader) define(name id, v value) {
	if v.pointer == nil {
		r.check(v.typ, v.parts)
	}
	f := r.frame
	if f == nil {
		r.globals[name] = v
		return
	}
	if f.escapes[name] {
		if old, ok := f.values[name]; !ok || len(old.parts) != len(v.parts) {
			f.homes[name] = r.state.allocate(len(v.parts), false)
		}
		copy(r.state.slots[f.homes[name]:], v.parts)
	}
	f.values[name] = v
}

func (r *reader) zeros(t *typ) []scalar {
	return mapped(r.leaves(t), func(leaf *typ) scalar { return r.zero(leaf.held()) })
}

func mapped[From, To any](from []From, f func(From) To) []To {
	to := make([]To, len(from))
	for i, x := range from {
		to[i] = f(x)
	}
	return to
}

// execute translates an instruction from the body of a block.
func (r *reader) execute(in spv.Instruction) {
	r.current = in
	r.spend(1)
	if r.executeForEachChoice(in) {
		return
	}
	x := in.Operands
	switch in.Op {
	case spv.OpStore:
		r.store(r.pointerTo(x[0]), r.value(x[1]))
	case spv.OpCopyMemory:
		r.store(r.pointerTo(x[0]), r.load(r.pointerTo(x[1])))
	case spv.OpImageWrite:
		r.writeImage(x)
	case spv.OpAtomicStore:
		r.atomic(spv.OpAtomicExchange, x)
	case spv.OpControlBarrier:
		r.barrier(r.literal(x[0]), r.literal(x[1]), r.literal(x[2]))
	case spv.OpMemoryBarrier:
		r.Fence()
	case spv.OpLifetimeStart, spv.OpLifetimeStop, spv.OpAssumeTrueKHR:
	case spv.OpVariable:
		v := r.declareVariable(x)
		r.initialise(v)
		r.define(x[1], v)
	case spv.OpLoad:
		r.define(x[1], r.loadAs(r.typeOf(x[0]), r.pointerTo(x[2])))
	case spv.OpAccessChain, spv.OpInBoundsAccessChain:
		r.define(x[1], r.typed(r.typeOf(x[0]), r.accessChain(r.pointerTo(x[2]), x[3:])))
	case spv.OpImageTexelPointer:
		r.define(x[1], r.texelPointer(r.typeOf(x[0]), r.imageAt(r.pointerTo(x[2])), r.data(x[3])))
	case spv.OpSampledImage:
		r.frame.sampled[x[1]] = sampledImage{x[2], x[3]}
		r.define(x[1], r.pointerTo(x[2]))
	case spv.OpCopyObject, spv.OpCopyLogical, spv.OpImage, spv.OpExpectKHR:
		if pair, ok := r.frame.sampled[x[2]]; ok && in.Op != spv.OpImage {
			r.frame.sampled[x[1]] = pair
		}
		r.define(x[1], r.typed(r.typeOf(x[0]), r.value(x[2])))
	case spv.OpFunctionCall:
		t, result := r.typeOf(x[0]), r.call(x[2], mapped(x[3:], r.value))
		if r.current = in; result.typ == nil {
			result.parts = r.zeros(t)
		}
		r.define(x[1], r.typed(t, result))
	default:
		if !in.Op.HasType() {
			unsupported("%v", in.Op)
		}
		t := r.typeOf(x[0])
		r.define(x[1], value{typ: t, parts: r.computeInModes(in.Op, t, x[1], x[2:])})
	}
}

// typed gives a value the type that its instruction declares, which for data define then checks.
func (r *reader) typed(t *typ, v value) value {
	v.typ = t
	return v
}

func (r *reader) loadAs(t *typ, p value) value {
	switch isResource := t.holdsHandles() && p.pointer.isResource(); {
	case isResource && t.isArray():
		return r.asHandles(r.typed(t, p))
	case isResource:
		return r.typed(t, p)
	case p.pointer.choice != nil:
		unsupported("a resource inside %q", r.describe(p.pointer.variable))
	}
	return r.typed(t, r.load(p))
}

// compute returns the scalars of an instruction's result.
func (r *reader) compute(op spv.Op, t *typ, x []uint32) []scalar {
	r.checkSignature(signatures[op], t, x)
	switch {
	case op == spv.OpUndef:
		return r.zeros(t)
	case op == spv.OpExtInst && r.imports[x[0]] == "GLSL.std.450":
		r.checkSignature(glslSignatures[spv.GLSL(x[1])], t, x[2:])
		return r.extended(spv.GLSL(x[1]), t, x[2:])
	case op == spv.OpExtInst:
		unsupported("the instruction set %q", r.imports[x[0]])
	case op == spv.OpArrayLength:
		return []scalar{r.fit(t, r.Convert(r.length(r.member(r.pointerTo(x[0]).pointer, int(x[1]))), t.held().Elem))}
	case op == spv.OpImageFetch, op == spv.OpImageRead:
		return r.readImage(t, x)
	case op == spv.OpImageQuerySize, op == spv.OpImageQuerySizeLod, op == spv.OpImageQueryLevels:
		return r.queryImage(op, t, x)
	case op == spv.OpImageQueryLod:
		return r.queryLevel(x)
	case isSample(op), op == spv.OpImageGather, op == spv.OpImageDrefGather:
		return r.sample(op, t, x)
	case isAtomic(op):
		return []scalar{r.atomic(op, x)}
	case op >= spv.OpGroupNonUniformElect && op <= spv.OpGroupNonUniformQuadSwap:
		return r.wave(op, t, x)
	}
	if parts := r.composite(op, t, x); parts != nil {
		return parts
	}
	return r.arithmetic(op, t, x)
}

// Small builders that the rest of the package shares.

func (r *reader) truth(b bool) scalar {
	if b {
		return r.Bits(ir.Bool, 1)
	}
	return r.zero(ir.Bool)
}

func (r *reader) word(n int) scalar                  { return r.Int(ir.U32, int64(n)) }
func (r *reader) like(x scalar, n float64) scalar    { return r.Float(x.Type, n) }
func (r *reader) and(x, y scalar) scalar             { return r.Op(ir.And, x, y) }
func (r *reader) or(x, y scalar) scalar              { return r.Op(ir.Or, x, y) }
func (r *reader) not(x scalar) scalar                { return r.Op(ir.Not, x) }
func (r *reader) less(x, y scalar) scalar            { return r.Op(ir.Lt, x, y) }
func (r *reader) toWord(x scalar) scalar             { return r.Convert(x, tensor.Uint32) }
func (r *reader) position(op ir.Op, axis int) scalar { return r.toWord(r.Position(op, axis)) }
func (r *reader) scaled(x scalar, by float64) scalar { return r.Mul(x, r.like(x, by)) }
func (r *reader) when(cond scalar, f func() scalar, t ir.Type) scalar {
	return r.IfElse(cond, func() []scalar { return []scalar{f()} }, func() []scalar { return []scalar{r.zero(t)} })[0]
}

// bitsType returns the unsigned type that holds a scalar's bits.
func bitsType(t *typ) ir.Type {
	if t.bits == 64 {
		return ir.U64
	}
	return ir.U32
}

// signed returns an integer of type t as a signed value.
func (r *reader) signed(t *typ, x scalar) scalar {
	if t.bits == 64 {
		return r.Bitcast(x, tensor.Int64)
	}
	return r.OpInt(ir.Shr, r.OpInt(ir.Shl, r.Bitcast(x, tensor.Int32), 32-t.bits), 32-t.bits)
}

// fit brings the result of arithmetic back to how t is held.
func (r *reader) fit(t *typ, x scalar) scalar {
	if t.op == spv.OpTypeInt && x.Type.Elem.IsInteger() {
		return r.and(r.Convert(x, t.held().Elem), r.Bits(t.held(), 1<<t.bits-1))
	} else if t.isFloat() && t.bits == 16 {
		return r.Op(ir.FromHalf, r.Op(ir.ToHalf, x))
	}
	return x
}

func (r *reader) toBits(t *typ, x scalar) scalar {
	if t.isFloat() && t.bits == 16 {
		return r.Op(ir.ToHalf, x)
	}
	return r.Bitcast(x, bitsType(t).Elem)
}

// fromBits returns the scalar that the low bits of x stand for.
func (r *reader) fromBits(t *typ, x scalar) scalar {
	switch x = r.Convert(x, bitsType(t).Elem); {
	case t.op == spv.OpTypeInt:
		return r.fit(t, x)
	case !t.isFloat():
		r.malformed("%%%d is no number", t.name)
	case t.bits == 16:
		return r.Op(ir.FromHalf, x)
	}
	return r.Bitcast(x, t.held().Elem)
}
