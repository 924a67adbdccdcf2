package spirvreader

import (
	"strings"

	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

// Contents say what a resource holds, so that data can be checked against it.
type Contents struct {
	// MinBytes is where the last member of a block of constants ends. It is 0 for any other resource.
	MinBytes int
	// Scalars lists the types of its numbers, each once. A byte-address buffer has none.
	Scalars []tensor.DType
	// Normalised says that its integers stand for fractions.
	Normalised bool
	// InGo says that it is a parameter of a kernel in Go, where int and uint have 32 bits.
	InGo bool
}

// GoValuesName names the buffer that holds those parameters of a Go kernel that are no slices.
const GoValuesName = "weft.values"

// isGo reports whether the module is as `weft gen` writes them. Other compilers name themselves or their language.
func (r *reader) isGo() bool { return r.generator == 0 && r.language == unknownLanguage }

// describeContents fills in the Contents of a resource that the entry point uses.
func (r *reader) describeContents(v *variable) {
	resource := &r.shader.Resources[v.resource]
	switch {
	case resource.Typed:
		f := r.format(v)
		stored, _ := f.Stored()
		resource.Scalars = []tensor.DType{stored}
		resource.Normalised = f.Normalised()
	case resource.Kind.IsTexture():
	case !r.noteOn(v.name).Raw && !strings.HasSuffix(r.names[v.typ.name], "ByteAddressBuffer"):
		resource.Scalars = r.scalarTypes(v.typ)
	}
	resource.InGo = r.isGo()
	holdsGoValues := resource.InGo && resource.Name == GoValuesName && resource.Kind == Buffer
	if resource.Kind == ConstantBuffer || resource.Kind == PushConstants || holdsGoValues {
		resource.MinBytes = r.end(&pointer{variable: v, to: v.typ})
	}
}

// declared returns the type of a scalar with its sign.
func (t *typ) declared() tensor.DType {
	if t.signed {
		return map[int]tensor.DType{8: tensor.Int8, 16: tensor.Int16, 32: tensor.Int32, 64: tensor.Int64}[t.bits]
	}
	return t.stored()
}

func (r *reader) scalarTypes(t *typ) (types []tensor.DType) {
	seen := map[tensor.DType]bool{}
	var visit func(*typ)
	visit = func(t *typ) {
		r.spend(1)
		if t.isScalar() && !seen[t.declared()] {
			seen[t.declared()] = true
			types = append(types, t.declared())
		}
		if t.elem != nil {
			visit(t.elem)
		}
		for _, m := range t.members {
			visit(m.typ)
		}
	}
	visit(t)
	return types
}

// end returns the offset after the last scalar that p points at, leaving out any runtime array.
func (r *reader) end(p *pointer) (end int) {
	r.spend(1)
	switch t := p.to; {
	case t.isScalar():
		return p.offset + t.size[natural]
	case t.op == spv.OpTypeStruct:
		for i := range t.members {
			end = max(end, r.end(r.member(p, i)))
		}
	case t.count > 0:
		end = r.end(r.member(p, t.count-1))
	}
	return end
}
