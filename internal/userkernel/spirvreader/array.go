package spirvreader

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// Each element of an array of resources is a resource by itself, since kernel IR binds single buffers.
// Where the index is computed, an instruction that touches the element is repeated under a branch for each.

// MaxElements keeps those branches, and the kernel's buffers, within reason.
const MaxElements = 1024

// choice is what a pointer knows of a resource that is chosen as the kernel runs. The parts of
// such a value are the position among the candidates, and then the indices that are pending.
type choice struct {
	among   []*variable
	span    int    // how many candidates the pointer covers; more than one until the last index of the array
	pending []*typ // the types of the indices into the chosen resource
	texel   bool   // the one that is pending is the coordinate of an OpImageTexelPointer
}

func (t *typ) isArray() bool { return t.op == spv.OpTypeArray || t.op == spv.OpTypeRuntimeArray }

// ElementNames returns the indices of each element of an array, such as "[1][0]". One that is too large has none.
func ElementNames(sizes []int) []string {
	names := []string{""}
	for _, size := range sizes {
		if size*len(names) > MaxElements {
			return nil
		}
		var longer []string
		for _, name := range names {
			for i := range size {
				longer = append(longer, fmt.Sprintf("%s[%d]", name, i))
			}
		}
		names = longer
	}
	return names
}

// declareArray declares the elements of an array of resources, and returns a pointer to it.
func (r *reader) declareArray(v *variable, pointerType *typ) value {
	name, _ := ResourceName(r.names[v.name])
	var sizes []int
	t := v.typ
	for total := 1; t.isArray(); t = t.elem {
		count := t.count
		if t.op == spv.OpTypeRuntimeArray {
			count = r.Lengths[ownerOf(name)]
		}
		sizes = append(sizes, count)
		if total *= min(count, MaxElements+1); total < 0 || total > MaxElements {
			unsupported("%q, an array of resources whose length is not from 1 to %d", name, MaxElements)
		}
	}
	suffixes := ElementNames(sizes)
	if v.typ.op == spv.OpTypeRuntimeArray {
		r.unbounded = append(r.unbounded, ownerOf(name))
	}
	c := &choice{span: len(suffixes)}
	for i, suffix := range suffixes {
		r.spend(1)
		element := &variable{name: v.name, class: v.class, layout: explicit, typ: t, resource: -1}
		r.declareResource(element, suffix, i)
		c.among = append(c.among, element)
	}
	return value{typ: pointerType, parts: []scalar{r.word(0)}, pointer: &pointer{variable: v, to: v.typ, choice: c}}
}

func (r *reader) checkLengths() {
	for name := range r.Lengths {
		if !slices.Contains(r.unbounded, name) {
			fail("%q is given a length, and the module's arrays of resources with none are %q", name, r.unbounded)
		}
	}
}

// indexChoice is indexed for a pointer with a choice.
func (r *reader) indexChoice(base, by value) value {
	p := *base.pointer
	c := *p.choice
	p.choice = &c
	base.pointer = &p
	if c.texel {
		r.malformed("a texel has no parts")
	} else if !p.to.isArray() || len(c.pending) > 0 {
		c.pending = append(slices.Clone(c.pending), by.typ)
		base.parts = append(slices.Clone(base.parts), by.parts[0])
		return base
	}
	if c.span == 0 {
		fail("the array of resources %q has no length; give it one", r.describe(p.variable))
	}
	count := p.to.count
	if p.to.op == spv.OpTypeRuntimeArray {
		count = c.span / max(elementsOf(p.to.elem), 1)
	}
	p.to = p.to.elem
	c.span /= max(count, 1)
	i := by.parts[0]
	if n, isConstant := i.Constant(); isConstant && n < uint64(count) && len(c.among) == count*c.span {
		c.among = c.among[int(n)*c.span:][:c.span]
		if !p.to.isArray() && base.parts[0] == r.word(0) {
			return r.whole(c.among[0], base.typ)
		}
		return base
	}
	inRange := r.and(r.OpInt(ir.Lt, i, count), r.OpInt(ir.Lt, base.parts[0], len(c.among)))
	position := r.Add(base.parts[0], r.OpInt(ir.Mul, r.toWord(i), c.span))
	base.parts = []scalar{r.Select(inRange, position, r.word(len(c.among)))}
	return base
}

func elementsOf(t *typ) int {
	if t.isArray() {
		return t.count * elementsOf(t.elem)
	}
	return 1
}

// whole returns a pointer to all of a variable.
func (r *reader) whole(v *variable, t *typ) value {
	return value{typ: t, parts: []scalar{r.truth(true)}, pointer: &pointer{variable: v, to: v.typ}}
}

// candidate returns what a pointer with a choice is if its position is i.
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
// An index past the array's end gives zero and stores nothing.
func (r *reader) executeForEachChoice(in spv.Instruction) bool {
	operands := r.touched(in)
	k := slices.IndexFunc(operands, func(name id) bool {
		p := r.value(name).pointer
		return p != nil && p.choice != nil
	})
	if k < 0 {
		return false
	}
	name := operands[k]
	p := r.value(name)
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
		r.Append(&ir.Instr{Op: ir.InRange, Args: []scalar{r.OpInt(ir.Lt, p.parts[0], len(among)), p.parts[0]}, Attr: remark})
	}
	defer delete(r.chosen, name)
	for i := range among {
		r.branch(r.OpInt(ir.Eq, p.parts[0], i), func() {
			r.chosen[name] = r.candidate(p, i)
			r.execute(in)
		}, func() {})
	}
	return true
}
