package spirvreader

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// pointer is what is known of a pointer before the kernel runs. It points at
// offset plus each computed index times its stride, in the variable's layout.
type pointer struct {
	*variable
	choice  *choice // nil once the resource is known
	to      *typ
	offset  int
	indices []index
	// inElement says that it lies in an element of the runtime array, so that its indices' check covers the buffer's size.
	inElement bool
	end       int // of that element, counted as offset is

	// For the explicit layout of a matrix.
	matrixStride int
	rowMajor     bool
	elemStride   int // of a vector, where its type does not say
}

type index struct{ stride, count int }

func (r *reader) pointerTo(name id) value {
	v := r.value(name)
	if v.pointer == nil && v.isHandle() {
		v = r.fromHandle(v)
	} else if v.pointer == nil {
		r.malformed("%%%d is no pointer", name)
	}
	if v.pointer.choice == nil {
		r.refuseUnknown(v.pointer.variable)
	}
	return v
}

func (r *reader) required(target id, member int, decoration uint32) int {
	n, ok := r.decoration(target, member, decoration)
	if !ok || n > maxTypeBytes || n == 0 && decoration != spv.DecorationOffset {
		r.malformed("%%%d needs a usable %s", target, spv.DecorationName(decoration))
	}
	return n
}

// element returns a pointer to the first element of a vector, matrix or array, and the elements' stride.
func (r *reader) element(p *pointer) (*pointer, int) {
	t, first := p.to, *p
	first.to, first.elemStride = t.elem, 0
	switch {
	case !slices.Contains([]spv.Op{spv.OpTypeVector, spv.OpTypeMatrix, spv.OpTypeArray, spv.OpTypeRuntimeArray}, t.op),
		t.op == spv.OpTypeRuntimeArray && (p.layout != explicit || p.inElement || len(p.indices) > 0):
		r.malformed("%%%d cannot be indexed here", t.name)
	case p.layout != explicit:
		return &first, t.elem.size[p.layout]
	case p.elemStride > 0:
		return &first, p.elemStride
	case t.op == spv.OpTypeVector:
		return &first, t.elem.size[natural]
	case t.op == spv.OpTypeMatrix && p.rowMajor:
		first.elemStride = p.matrixStride
		return &first, t.component().size[natural]
	case t.op == spv.OpTypeMatrix:
		return &first, p.matrixStride
	}
	return &first, r.required(t.name, whole, spv.DecorationArrayStride)
}

// member returns a pointer to a part that is known to exist.
func (r *reader) member(p *pointer, i int) *pointer {
	t, part := p.to, *p
	switch {
	case i < 0 || i >= t.count:
		r.malformed("%%%d has no part %d", t.name, i)
	case t.op != spv.OpTypeStruct:
		first, stride := r.element(p)
		part = *first
		part.offset += i * stride
	case p.layout != explicit:
		part.to, part.offset = t.members[i].typ, p.offset+t.members[i].offset[p.layout]
	default:
		part.to, part.offset = t.members[i].typ, p.offset+r.required(t.name, i, spv.DecorationOffset)
		part.rowMajor, part.matrixStride = r.has(t.name, i, spv.DecorationRowMajor), 0
		if r.has(t.name, i, spv.DecorationMatrixStride) {
			part.matrixStride = r.required(t.name, i, spv.DecorationMatrixStride)
		}
	}
	r.checkReach(&part)
	return &part
}

// checkReach keeps address arithmetic from overflowing.
func (r *reader) checkReach(p *pointer) {
	if p.reach() > maxTypeBytes {
		unsupported("a part of %q that lies more than %d bytes into it", r.describe(p.variable), maxTypeBytes)
	}
}

// reach returns the largest offset that p can have, in the first element of a runtime array.
func (p *pointer) reach() int {
	reach := p.offset
	for _, i := range p.indices {
		reach += i.stride * max(i.count-1, 0)
	}
	return reach
}

// bytes returns the size of the buffer that p points into, which is loaded once, at the kernel's start.
func (r *reader) bytes(p *pointer) scalar {
	r.OnlyOutOfLoops = false
	defer func() { r.OnlyOutOfLoops = true }()
	at := ir.Access{Memory: r.Kernel.Buffers[ParameterSlot], Elem: ir.U32.Elem}
	return r.LoadAnywhere(at, 1, r.Int(ir.I32, int64(FirstSizeWord+r.memory(p.variable).Index)), nil)
}

// length returns how many whole elements of a runtime array its buffer holds.
func (r *reader) length(p *pointer) scalar {
	if p.to.op != spv.OpTypeRuntimeArray {
		r.malformed("%%%d is no runtime array", p.to.name)
	}
	_, stride := r.element(p)
	return r.OpInt(ir.Div, r.OpInt(ir.Sub, r.OpInt(ir.Max, r.bytes(p), p.offset), p.offset), stride)
}

func (r *reader) accessChain(base value, indices []id) value {
	for _, name := range indices {
		base = r.indexed(base, r.data(name))
	}
	return base
}

func (r *reader) indexed(base, by value) value {
	if by.op != spv.OpTypeInt {
		r.malformed("an index is no integer")
	} else if base.pointer.choice != nil {
		return r.indexChoice(base, by)
	}
	r.refuseUnknown(base.pointer.variable)
	p, i := base.pointer, by.parts[0]
	if by.signed {
		i = r.Bitcast(r.signed(by.typ, i), i.Type.Elem)
	}
	if bits, ok := i.Constant(); p.to.op == spv.OpTypeStruct || ok && bits < uint64(p.to.count) {
		base.pointer = r.member(p, r.known(i))
		return base
	}
	first, stride := r.element(p)
	count := r.word(p.to.count)
	if p.to.op == spv.OpTypeRuntimeArray {
		count, first.inElement, first.end = r.length(p), true, p.offset+stride
	}
	first.indices = append(slices.Clone(p.indices), index{stride, p.to.count})
	r.checkReach(first)
	inRange := r.and(base.parts[0], r.less(i, r.Convert(count, i.Type.Elem)))
	return value{typ: base.typ, pointer: first, parts: slices.Concat([]scalar{inRange}, base.parts[1:], []scalar{r.toWord(i)})}
}

// displacement returns what the computed indices add to a pointer's offset, in units.
func (r *reader) displacement(p value, unit int) scalar {
	sum := r.word(0)
	for k, i := range p.pointer.indices {
		if i.stride%unit != 0 {
			r.malformed("a stride of %d does not suit scalars of %d bytes", i.stride, unit)
		}
		sum = r.Add(sum, r.OpInt(ir.Mul, p.parts[1+k], i.stride/unit))
	}
	return sum
}

// scalarsAt returns a pointer to each scalar that p points at.
func (r *reader) scalarsAt(p *pointer) (all []*pointer) {
	r.spend(1)
	if p.to.isScalar() {
		return []*pointer{p}
	}
	for i := range p.to.count {
		all = append(all, r.scalarsAt(r.member(p, i))...)
	}
	return all
}
