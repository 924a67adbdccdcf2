package spirvreader

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// place is a checked run of scalars in memory.
type place struct {
	ir.Access
	lanes          int
	index, inRange scalar
}

// locate returns the longest run at the start of scalars that one access can move.
func (r *reader) locate(p value, scalars []*pointer, verb string) place {
	first := scalars[0]
	size := first.to.size[natural]
	if first.offset%size != 0 || first.inElement && first.reach()+size > first.end {
		r.malformed("a scalar of %q is misaligned or outside its element", r.describe(first.variable))
	}
	memory := r.memory(first.variable)
	at := place{Access: ir.Access{Memory: memory, Elem: first.to.stored(), Offset: (first.start + first.offset) / size}, lanes: 1}
	at.index, at.inRange = r.displacement(p, size), p.parts[0]
	if first.layout == explicit && !first.inElement {
		at.inRange = r.and(at.inRange, r.less(r.OpInt(ir.Add, at.index, at.Offset), r.OpInt(ir.Div, r.bytes(first), size)))
	} else if at.Memory.Space != ir.Private {
		at.lanes = runLength(scalars)
		at.Align = at.lanes
	}
	r.remark(p, at.inRange, verb)
	at.index = r.Bitcast(at.index, ir.I32.Elem)
	return at
}

func runLength(scalars []*pointer) int {
	first := scalars[0]
	size, n := first.to.size[natural], 1
	for n < min(len(scalars), 4) && scalars[n].to.stored() == first.to.stored() && scalars[n].offset == first.offset+n*size {
		n++
	}
	for _, lanes := range []int{4, 2} {
		bytes := lanes * size
		if lanes <= n && bytes <= 16 && first.offset%bytes == 0 && (!first.inElement || first.reach()+bytes <= first.end) &&
			!slices.ContainsFunc(first.indices, func(i index) bool { return i.stride%bytes != 0 }) {
			return lanes
		}
	}
	return 1
}

func (r *reader) remark(p value, inRange scalar, verb string) {
	if !r.Remarks || inRange == r.truth(true) {
		return
	}
	// Name the innermost index that is too large, or else the first.
	index := r.word(0)
	for k, i := range p.pointer.indices {
		index = r.Select(r.and(r.truth(k > 0), r.OpInt(ir.Lt, p.parts[1+k], i.count)), index, p.parts[1+k])
	}
	text := fmt.Sprintf("%s of %q", verb, r.describe(p.pointer.variable))
	r.Append(&ir.Instr{Op: ir.InRange, Args: []scalar{inRange, index}, Attr: ir.Remark{Text: text}})
}

// candidates visits each offset that a pointer into values may have, with the condition that it has it.
func (r *reader) candidates(p value, verb string, visit func(offset int, cond scalar)) {
	r.remark(p, p.parts[0], verb)
	var descend func(k, offset int, cond scalar)
	descend = func(k, offset int, cond scalar) {
		if r.spend(1); k == len(p.pointer.indices) {
			visit(offset, cond)
			return
		}
		for i := range p.pointer.indices[k].count {
			descend(k+1, offset+i*p.pointer.indices[k].stride, r.and(cond, r.OpInt(ir.Eq, p.parts[1+k], i)))
		}
	}
	descend(0, p.pointer.offset, r.truth(true))
}

func (r *reader) load(p value) value {
	v, t := p.pointer.variable, p.pointer.to
	switch {
	case t.holdsHandles() && v.layout == explicit:
		unsupported("%v of the resource %q", r.current.Op, r.describe(v))
	case v.layout == inValues:
		from := r.state.slots[v.slot:][:v.typ.scalars()]
		if v.class == spv.StorageClassInput {
			from = r.builtIn(v)
			r.check(v.typ, from)
		}
		parts := r.zeros(t)
		r.candidates(p, "read", func(offset int, cond scalar) {
			for i := range parts {
				parts[i] = r.Select(cond, from[offset+i], parts[i])
			}
		})
		return value{typ: t, parts: parts}
	}
	if v.coherent {
		r.Fence() // Another group may have written it, so no cache or earlier load will do.
	}
	var parts []scalar
	for scalars := r.scalarsAt(p.pointer); len(parts) < len(scalars); {
		rest := scalars[len(parts):]
		at := r.locate(p, rest, "read")
		loaded := r.Load(at.Access, at.lanes, at.index, at.inRange)
		for i := range at.lanes {
			parts = append(parts, r.Convert(r.Extract(loaded, i), rest[i].to.held().Elem))
		}
	}
	return value{typ: t, parts: parts}
}

func (r *reader) checkWritable(v *variable) {
	if v.class == spv.StorageClassInput || r.isTable(v) || v.resource >= 0 && !r.shader.Resources[v.resource].Kind.IsWritable() {
		r.malformed("%q is read-only", r.describe(v))
	}
}

func (r *reader) store(p, from value) {
	v := p.pointer.variable
	r.checkWritable(v)
	if from.pointer != nil {
		from = r.dataOf(from)
	}
	r.check(p.pointer.to, from.parts)
	if v.layout == inValues {
		r.candidates(p, "write", func(offset int, cond scalar) {
			for i, part := range from.parts {
				slot := &r.state.slots[v.slot+offset+i]
				*slot = r.Select(cond, part, *slot)
			}
		})
		return
	}
	for scalars, parts := r.scalarsAt(p.pointer), from.parts; len(parts) > 0; {
		at := r.locate(p, scalars, "write")
		stored := mapped(parts[:at.lanes], func(part scalar) scalar { return r.Convert(part, ir.Scalar(at.Elem).Elem) })
		r.Store(at.Access, at.index, r.Pack(stored...), at.inRange)
		scalars, parts = scalars[at.lanes:], parts[at.lanes:]
	}
}

var atomics = map[spv.Op]ir.Op{
	spv.OpAtomicLoad: ir.Or, spv.OpAtomicExchange: ir.Exchange, spv.OpAtomicCompareExchange: ir.CompareExchange,
	spv.OpAtomicCompareExchangeWeak: ir.CompareExchange, spv.OpAtomicIIncrement: ir.Add, spv.OpAtomicIDecrement: ir.Add,
	spv.OpAtomicIAdd: ir.Add, spv.OpAtomicISub: ir.Add, spv.OpAtomicSMin: ir.Min, spv.OpAtomicUMin: ir.Min,
	spv.OpAtomicSMax: ir.Max, spv.OpAtomicUMax: ir.Max, spv.OpAtomicAnd: ir.And, spv.OpAtomicOr: ir.Or, spv.OpAtomicXor: ir.Xor,
	spv.OpAtomicFAddEXT: ir.Add, spv.OpAtomicFMinEXT: ir.Min, spv.OpAtomicFMaxEXT: ir.Max,
}

func isAtomic(op spv.Op) bool { return op != spv.OpAtomicStore && atomics[op] != "" }

// atomic takes the operands pointer, scope, semantics and values.
func (r *reader) atomic(op spv.Op, x []uint32) scalar {
	p, combine := r.pointerTo(x[0]), atomics[op]
	v, t := p.pointer.variable, p.pointer.to
	switch {
	case t.bits < 32 || t.op == spv.OpTypeBool || v.class != spv.StorageClassWorkgroup && v.layout != explicit:
		unsupported("%v on %q: atomics take 32 and 64-bit numbers in buffers or shared memory", op, r.describe(v))
	case op == spv.OpAtomicLoad && v.resource >= 0 && !r.shader.Resources[v.resource].Kind.IsWritable():
		return r.load(p).parts[0]
	}
	r.checkWritable(v)
	r.checkAtomicValues(op, t, x)
	at := r.locate(p, []*pointer{p.pointer}, "atomic")
	at.Elem = bitsType(t).Elem
	var operands []scalar
	switch op {
	case spv.OpAtomicLoad, spv.OpAtomicIIncrement, spv.OpAtomicIDecrement:
		operands = []scalar{r.Int(bitsType(t), map[spv.Op]int64{spv.OpAtomicIIncrement: 1, spv.OpAtomicIDecrement: -1}[op])}
	case spv.OpAtomicCompareExchange, spv.OpAtomicCompareExchangeWeak:
		operands = []scalar{r.scalar(x[4]), r.scalar(x[5])}
	case spv.OpAtomicISub:
		operands = []scalar{r.Op(ir.Neg, r.scalar(x[3]))}
	case spv.OpAtomicSMin, spv.OpAtomicSMax:
		operands = []scalar{r.signed(t, r.scalar(x[3]))}
		at.Elem = operands[0].Type.Elem
	default:
		operands = []scalar{r.toBits(t, r.scalar(x[3]))}
	}
	ordered := r.literal(x[2])&(spv.MemorySemanticsAcquire|spv.MemorySemanticsRelease|spv.MemorySemanticsAcquireRelease|spv.MemorySemanticsSequentiallyConsistent) != 0
	if ordered {
		r.Fence()
		defer r.Fence()
	}
	return r.fromBits(t, r.when(at.inRange, func() scalar {
		if op == spv.OpAtomicFAddEXT || op == spv.OpAtomicFMinEXT || op == spv.OpAtomicFMaxEXT {
			return r.floatAtomic(combine, t, at, r.scalar(x[3]))
		}
		return r.Atomic(combine, at.Access, at.index, operands...)
	}, ir.Scalar(at.Elem)))
}

// checkAtomicValues requires that an atomic's values have the type t that it points at.
func (r *reader) checkAtomicValues(op spv.Op, t *typ, x []uint32) {
	values := x[3:]
	if op == spv.OpAtomicCompareExchange || op == spv.OpAtomicCompareExchangeWeak {
		values = x[4:] // It has a second memory semantics.
	}
	for _, name := range values {
		if !r.data(name).matches(t) {
			r.malformed("%%%d must be of the type that the pointer points at", name)
		}
	}
}

func (r *reader) floatAtomic(combine ir.Op, t *typ, at place, operand scalar) scalar {
	return r.While([]scalar{r.Load(at.Access, 1, at.index, nil)}, func(guess []scalar) (scalar, []scalar) {
		next := r.toBits(t, r.combine(combine, r.fromBits(t, guess[0]), operand))
		found := r.Atomic(ir.CompareExchange, at.Access, at.index, next, guess[0])
		return r.Op(ir.Ne, found, guess[0]), []scalar{found}
	})[0]
}

func (r *reader) barrier(execution, memoryScope, semantics int) {
	const buffers = spv.MemorySemanticsUniformMemory | spv.MemorySemanticsImageMemory
	if execution != spv.ScopeWorkgroup || memoryScope != spv.ScopeWorkgroup && semantics&buffers != 0 {
		r.Fence()
	}
	if execution == spv.ScopeWorkgroup {
		r.Barrier()
		return
	}
	r.members()
	r.ballot(r.truth(true))
	if r.Remarks {
		r.Append(&ir.Instr{Op: ir.Ordered, Attr: ir.Remark{}})
	}
}
