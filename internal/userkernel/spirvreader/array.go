package spirvreader

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// MaxElements limits an array of resources, each element of which is a resource by itself.
const MaxElements = 1024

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
	t = t.resourceType() // Slang makes arrays of pointers of those that have several dimensions.
	suffixes := ElementNames(sizes)
	if v.typ.op == spv.OpTypeRuntimeArray {
		r.unbounded = append(r.unbounded, ownerOf(name))
	}
	c := &choice{span: len(suffixes)}
	first := r.word(len(r.handles) + 1)
	for i, suffix := range suffixes {
		r.spend(1)
		element := &variable{name: v.name, class: v.class, layout: explicit, typ: t, resource: -1}
		r.giveHandle(element)
		r.declareResource(element, suffix, i)
		c.among = append(c.among, element)
	}
	return value{typ: pointerType, parts: []scalar{first}, pointer: &pointer{variable: v, to: v.typ, choice: c}}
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
	first, i := base.parts[0], by.parts[0]
	inRange := r.and(r.OpInt(ir.Lt, i, count), r.OpInt(ir.Ne, first, noHandle))
	handle := r.Select(inRange, r.Add(first, r.OpInt(ir.Mul, r.toWord(i), c.span)), r.word(noHandle))
	base.parts = []scalar{handle}
	if n, isConstant := handle.Constant(); isConstant && n != noHandle {
		c.among = r.handles[n-1:][:c.span]
		if !p.to.isArray() {
			return r.whole(c.among[0], base.typ)
		}
	}
	return base
}

func elementsOf(t *typ) int {
	if t.isArray() {
		return t.count * elementsOf(t.elem)
	}
	return 1
}
