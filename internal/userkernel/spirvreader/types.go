package spirvreader

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

// layout is a way to place the parts of a type.
type layout uint8

const (
	inValues layout = iota // counts scalars
	natural                // bytes, for memory that only the shader sees
	explicit               // bytes, as decorations say
)

type typ struct {
	op      spv.Op
	name    id
	bits    int  // of a scalar
	signed  bool // of an integer; most instructions ignore it
	elem    *typ // of a vector, matrix, array, pointer or image
	count   int
	members []member
	size    [2]int // inValues and natural
	align   int    // natural
	// operands are those of an image, after its sampled type, or the storage class of a pointer.
	operands []uint32
}

type member struct {
	*typ
	offset [2]int // inValues and natural
}

func (t *typ) isScalar() bool { return t.bits > 0 }
func (t *typ) isFloat() bool  { return t.op == spv.OpTypeFloat }
func (t *typ) scalars() int   { return t.size[inValues] }

// component returns the scalar type of a scalar, vector or matrix.
func (t *typ) component() *typ {
	for !t.isScalar() {
		t = t.elem
	}
	return t
}

// stored returns how a scalar lies in memory.
func (t *typ) stored() tensor.DType {
	if t.isFloat() {
		return map[int]tensor.DType{16: tensor.Float16, 32: tensor.Float32, 64: tensor.Float64}[t.bits]
	}
	return map[int]tensor.DType{8: tensor.Uint8, 16: tensor.Uint16, 32: tensor.Uint32, 64: tensor.Uint64}[t.bits]
}

// held returns the type of a scalar's value. Integers are unsigned and
// zero-extended, and a float16 is a float32 that it can represent.
func (t *typ) held() ir.Type {
	if t.op == spv.OpTypeBool {
		return ir.Bool
	}
	return ir.Scalar(t.stored())
}

// child returns the type of part i of a composite, and its offset in a layout other than explicit.
func (t *typ) child(i int, l layout) (*typ, int) {
	if t.op == spv.OpTypeStruct {
		return t.members[i].typ, t.members[i].offset[l]
	}
	return t.elem, i * t.elem.size[l]
}

// leaves returns the type of each scalar of a value.
func (r *reader) leaves(t *typ) (leaves []*typ) {
	if t.scalars() > maxValueParts {
		unsupported("a value of %d scalars; the most is %d", t.scalars(), maxValueParts)
	}
	var visit func(*typ)
	visit = func(t *typ) {
		r.spend(1)
		if t.isScalar() {
			leaves = append(leaves, t)
		}
		for i := range t.count {
			child, _ := t.child(i, inValues)
			visit(child)
		}
	}
	visit(t)
	return leaves
}

func (r *reader) typeOf(name id) *typ {
	t := r.types[name]
	if t == nil {
		r.malformed("%%%d is no type", name)
	}
	return t
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func (r *reader) declareType(in spv.Instruction) {
	x := in.Operands
	t := &typ{op: in.Op, name: x[0], align: 1}
	switch in.Op {
	case spv.OpTypeBool:
		t.bits = 32
	case spv.OpTypeInt, spv.OpTypeFloat:
		t.bits, t.signed = int(x[1]), in.Op == spv.OpTypeInt && x[2] != 0
		if t.stored() == 0 || t.isFloat() && len(x) > 2 {
			unsupported("the type %v", in)
		}
	case spv.OpTypeVector, spv.OpTypeMatrix:
		t.elem, t.count = r.typeOf(x[1]), int(x[2])
		if t.count < 2 || t.count > 4 || t.elem.isScalar() != (in.Op == spv.OpTypeVector) || in.Op == spv.OpTypeMatrix && t.elem.op != spv.OpTypeVector {
			r.malformed("a vector has 2 to 4 scalars, and a matrix 2 to 4 vectors")
		}
	case spv.OpTypeArray:
		if t.elem, t.count = r.typeOf(x[1]), r.literal(x[2]); t.count < 1 || t.count > maxTypeBytes {
			r.malformed("its length is %d", t.count)
		}
	case spv.OpTypeRuntimeArray, spv.OpTypeImage, spv.OpTypeSampledImage:
		t.elem, t.operands = r.typeOf(x[1]), x[2:]
	case spv.OpTypePointer:
		t.elem, t.operands = r.typeOf(x[2]), x[1:2]
	case spv.OpTypeStruct:
		for _, name := range x[1:] {
			m := r.typeOf(name)
			offset := [2]int{t.scalars(), roundUp(t.size[natural], m.align)}
			t.members = append(t.members, member{m, offset})
			t.size, t.align = [2]int{offset[inValues] + m.scalars(), offset[natural] + m.size[natural]}, max(t.align, m.align)
		}
		t.count, t.size[natural] = len(t.members), roundUp(t.size[natural], t.align)
	}
	if t.op == spv.OpTypePointer && x[1] == spv.StorageClassPhysicalStorageBuffer {
		unsupported("pointers to device addresses (PhysicalStorageBuffer)")
	} else if t.isHandle() {
		t.bits = 32
	}
	switch {
	case t.isScalar():
		t.size, t.align = [2]int{1, t.bits / 8}, t.bits/8
	case t.elem != nil && t.count > 0:
		t.size, t.align = [2]int{t.count * t.elem.scalars(), t.count * t.elem.size[natural]}, t.elem.align
	}
	if t.size[natural] > maxTypeBytes {
		unsupported("a type of %d bytes", t.size[natural])
	}
	r.types[t.name] = t
}
