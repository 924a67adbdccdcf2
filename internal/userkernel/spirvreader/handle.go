package spirvreader

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// Kernel IR binds single buffers, and names one in each access. But a shader may keep a resource in a variable, or
// take it from an array by a computed index. As data a resource is therefore a number, its handle, and an instruction
// that touches a resource whose handle is not constant is repeated under a branch for each that it may be.

// noHandle is that of a variable which was never set, and of an index past an array's end. It reads zeros and stores nothing.
const noHandle = 0

// choice is what a pointer knows of a resource that is chosen as the kernel runs.
// The parts of such a value are the handle, and then the indices that are pending.
type choice struct {
	among   []*variable
	span    int    // how many resources the pointer covers; more than one until the last index of an array
	pending []*typ // the types of the indices into the chosen resource
	texel   bool   // the one that is pending is the coordinate of an OpImageTexelPointer
}

// isHandle reports whether a value of a type stands for a resource, or may.
func (t *typ) isHandle() bool {
	return t.op == spv.OpTypeImage || t.op == spv.OpTypeSampledImage || t.op == spv.OpTypeSampler || t.op == spv.OpTypePointer
}

// holdsHandles is isHandle for arrays of them too.
func (t *typ) holdsHandles() bool { return t.isHandle() || t.isArray() && t.elem.holdsHandles() }

// resourceType returns the type of the variable that a handle stands for.
func (t *typ) resourceType() *typ {
	if t.op == spv.OpTypePointer {
		return t.elem
	}
	return t
}

func (r *reader) giveHandle(v *variable) {
	r.handles = append(r.handles, v)
	v.handle = len(r.handles)
}

// whole returns a pointer to all of a variable.
func (r *reader) whole(v *variable, t *typ) value {
	return value{typ: t, parts: []scalar{r.truth(true)}, pointer: &pointer{variable: v, to: v.typ}}
}

// isResource reports whether a pointer is to all of a resource, or of an array of them.
func (p *pointer) isResource() bool {
	if p.choice != nil {
		return len(p.choice.pending) == 0
	}
	return p.handle != noHandle && p.to == p.typ
}

// asHandles returns the data for a pointer that isResource.
func (r *reader) asHandles(p value) value {
	if p.pointer.choice == nil {
		r.kept[uint64(p.pointer.handle)] = true
		return value{typ: p.typ, parts: []scalar{r.word(p.pointer.handle)}}
	}
	for _, v := range p.pointer.choice.among {
		r.kept[uint64(v.handle)] = true
	}
	first := p.parts[0]
	handles := value{typ: p.typ}
	for i := range p.pointer.choice.span {
		handles.parts = append(handles.parts, r.Select(r.OpInt(ir.Eq, first, noHandle), first, r.OpInt(ir.Add, first, i)))
	}
	if len(handles.parts) != p.scalars() {
		unsupported("%v on a pointer to the array of resources %q", r.current.Op, r.describe(p.pointer.variable))
	}
	return handles
}

// fromHandle undoes asHandles.
func (r *reader) fromHandle(v value) value {
	t := v.resourceType()
	possible := map[uint64]bool{}
	if !r.trace(v.parts[0], possible, map[scalar]bool{}) {
		// It may be any that is kept as data. If a loop goes on to keep more, Read starts again.
		possible = r.kept
		r.keptWhenAssumed = cmp.Or(r.keptWhenAssumed, len(r.kept))
	}
	c := &choice{span: 1}
	for _, other := range r.handles {
		r.spend(1)
		if other.typ == t && possible[uint64(other.handle)] {
			c.among = append(c.among, other)
		}
	}
	if len(c.among) == 0 {
		unsupported("%v on a resource that a variable may not hold yet; give the variable one first", r.current.Op)
	} else if _, isConstant := v.parts[0].Constant(); isConstant {
		return r.whole(c.among[0], v.typ)
	}
	return value{typ: v.typ, parts: v.parts, pointer: &pointer{variable: c.among[0], to: t, choice: c}}
}

// trace collects the constants that x may be, and reports whether it can be nothing else.
func (r *reader) trace(x scalar, constants map[uint64]bool, seen map[scalar]bool) bool {
	if seen[x] {
		return true
	}
	seen[x] = true
	r.spend(1)
	switch {
	case x.Is(ir.Const):
		constants[x.Def.Imm] = true
		return true
	case x.Is(ir.Select):
		return r.trace(x.Def.Args[1], constants, seen) && r.trace(x.Def.Args[2], constants, seen)
	case x.Is(ir.If):
		sides := x.Def.Blocks
		return r.trace(sides[0].Yield[x.Place()], constants, seen) && r.trace(sides[1].Yield[x.Place()], constants, seen)
	}
	return false
}

// candidate returns what a pointer with a choice is if it is candidate i.
func (r *reader) candidate(p value, i int) value {
	chosen := r.whole(p.pointer.choice.among[i], p.typ)
	if c := p.pointer.choice; c.texel {
		return r.texelPointer(p.typ, chosen, value{typ: c.pending[0], parts: p.parts[1:]})
	}
	for k, t := range p.pointer.choice.pending {
		chosen = r.indexed(chosen, value{typ: t, parts: p.parts[1+k:][:1]})
	}
	return chosen
}

// touched returns the operands of an instruction through which it may touch a resource.
func (r *reader) touched(in spv.Instruction) []id {
	switch op, x := in.Op, in.Operands; {
	case op == spv.OpStore, op == spv.OpAtomicStore, op == spv.OpImageWrite:
		return x[:1]
	case op == spv.OpCopyMemory:
		return x[:2]
	case len(x) < 3 || r.frame == nil:
		return nil
	case op == spv.OpLoad && r.typeOf(x[0]).holdsHandles():
		return nil
	case op >= spv.OpImageSampleImplicitLod && op <= spv.OpImageQuerySamples && op != spv.OpImage:
		if pair, ok := r.frame.sampled[x[2]]; ok {
			return []id{pair.image, pair.sampler}
		}
		return x[2:3]
	case op == spv.OpLoad, op == spv.OpArrayLength, isAtomic(op):
		return x[2:3]
	}
	return nil
}

// executeForEachChoice reports false, and does nothing, if the instruction touches no resource that is yet to be chosen.
func (r *reader) executeForEachChoice(in spv.Instruction) bool {
	operands := r.touched(in)
	k := slices.IndexFunc(operands, func(name id) bool {
		p := r.pointerTo(name).pointer
		return p.choice != nil
	})
	if k < 0 {
		return false
	}
	name := operands[k]
	p := r.pointerTo(name)
	if p.pointer.to.isArray() {
		unsupported("%v on all of the array of resources %q", in.Op, r.describe(p.pointer.variable))
	}
	among := p.pointer.choice.among
	if in.Op.HasType() {
		t := r.typeOf(in.Operands[0])
		r.frame.escapes[in.Operands[1]] = true // so that the branches yield it
		r.define(in.Operands[1], value{typ: t, parts: r.zeros(t)})
	}
	if r.Remarks {
		remark := ir.Remark{Text: fmt.Sprintf("choice among %q", r.describe(p.pointer.variable))}
		r.Append(&ir.Instr{Op: ir.InRange, Args: []scalar{r.OpInt(ir.Ne, p.parts[0], noHandle), r.word(len(among))}, Attr: remark})
	}
	defer delete(r.chosen, name)
	for i, v := range among {
		r.branch(r.OpInt(ir.Eq, p.parts[0], v.handle), func() {
			r.chosen[name] = r.candidate(p, i)
			r.execute(in)
		}, func() {})
	}
	return true
}
