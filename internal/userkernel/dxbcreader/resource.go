package dxbcreader

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/internal/userkernel/spirvreader"
	"github.com/weft/weft/internal/userkernel/texture"
)

// resourceRange is what one declaration gives: a resource, or in shader model 5.1 an array of them.
type resourceRange struct {
	name      string
	first     uint32 // register
	elements  []*resource
	unbounded bool
}

// resource is an element of a range.
type resource struct {
	*form
	index, counter int // in Shader.Resources; counter is 0 if it has none
}

// form is what the elements of a range have in common.
type form struct {
	reflected
	stride     int // of a structured buffer
	returns    bytecode.ReturnType
	isCoherent bool
}

var declaredFiles = map[bytecode.Opcode]bytecode.File{
	bytecode.DclConstantBuffer: bytecode.ConstantBuffer, bytecode.DclSampler: bytecode.Sampler,
	bytecode.DclResource: bytecode.Resource, bytecode.DclResourceRaw: bytecode.Resource, bytecode.DclResourceStructured: bytecode.Resource,
	bytecode.DclUAVTyped: bytecode.UAV, bytecode.DclUAVRaw: bytecode.UAV, bytecode.DclUAVStructured: bytecode.UAV,
}

var shapes = map[bytecode.Dimension]texture.Shape{
	bytecode.Texture1D: {Axes: 1}, bytecode.Texture1DArray: {Axes: 1, Array: true},
	bytecode.Texture2D: {Axes: 2}, bytecode.Texture2DArray: {Axes: 2, Array: true},
	bytecode.TextureCube: {Axes: 2, Cube: true}, bytecode.TextureCubeArray: {Axes: 2, Cube: true, Array: true},
	bytecode.Texture3D: {Axes: 3},
}

var classes = map[bytecode.ReturnType]texture.Class{
	bytecode.UNorm: texture.Float, bytecode.SNorm: texture.Float, bytecode.Float: texture.Float,
	bytecode.SInt: texture.Signed, bytecode.UInt: texture.Unsigned,
	bytecode.Mixed: texture.Unsigned, // a tbuffer
}

func (r *reader) declareRange(in *instruction, counted map[register]bool) {
	at := r.declared(in, declaredFiles[in.Opcode])
	first, last, space := at.number, at.number, uint32(0)
	if indices := in.Operands[0].Indices; r.program.Minor > 0 {
		if len(indices) != 3 || len(in.Words) == 0 || indices[1].Offset > indices[2].Offset {
			r.malformed("it needs a range of registers and a space")
		}
		first = indices[1].Offset
		last = indices[2].Offset
		space = in.Words[len(in.Words)-1]
	}
	r.spend(len(r.reflection) / slotsPerStep) // for the search
	f := &form{reflected: r.reflection.find(at.file, space, first)}
	f.isCoherent = at.file == bytecode.UAV && in.Controls&bytecode.GloballyCoherent != 0
	f.hasCounter = in.Opcode == bytecode.DclUAVStructured && (f.hasCounter || counted[at])

	shared := spirvreader.Resource{Set: int(space), Binding: int(first)}
	shared.NotedRegister = bytecode.RegisterName(at.file, int(first), int(space))
	shared.Name = cmp.Or(f.name, shared.NotedRegister)
	r.describe(in, f, &shared)

	elements := &resourceRange{name: shared.Name, first: first, unbounded: last == math.MaxUint32}
	r.ranges[at] = elements
	length := int(last-first) + 1
	if elements.unbounded {
		length = r.Lengths[shared.Name]
	}
	if length < 0 || length > spirvreader.MaxElements {
		unsupported("%q, an array of resources whose length is not from 1 to %d", shared.Name, spirvreader.MaxElements)
	}
	isArray := first != last || f.count > 1
	if isArray && r.program.Minor == 0 { // Each element that is used has a declaration of its own.
		shared.Binding = int(f.first)
		shared.NotedRegister = bytecode.RegisterName(at.file, int(f.first), 0)
	}
	for i := range length {
		element := shared
		if isArray {
			element.Array = shared.Name
			element.Element = int(first) + i - shared.Binding
			element.Name = fmt.Sprintf("%s[%d]", shared.Name, element.Element)
		}
		elements.elements = append(elements.elements, r.addResource(f, element))
	}
}

// describe takes in what is particular to each kind of declaration.
func (r *reader) describe(in *instruction, f *form, resource *spirvreader.Resource) {
	isWritable := in.Operands[0].File == bytecode.UAV
	resource.Kind = spirvreader.Buffer
	if isWritable {
		resource.Kind = spirvreader.RWBuffer
	}
	switch in.Opcode {
	case bytecode.DclConstantBuffer:
		resource.Kind = spirvreader.ConstantBuffer
	case bytecode.DclSampler:
		resource.Kind = spirvreader.Sampler
	case bytecode.DclResourceStructured, bytecode.DclUAVStructured:
		f.stride = r.stride(r.numbers(in, 1)[0])
		resource.Stride = f.stride
	case bytecode.DclResource, bytecode.DclUAVTyped:
		const dimensionShift = 11
		dimension := bytecode.Dimension(in.Controls >> dimensionShift & 31)
		f.returns = bytecode.ReturnType(r.numbers(in, 1)[0] & 15)
		class, isKnown := classes[f.returns]
		resource.Class = class
		resource.Shape = shapes[dimension]
		resource.Typed = dimension == bytecode.Buffer
		switch {
		case !isKnown:
			unsupported("%q, whose texels are not 32-bit numbers", resource.Name)
		case resource.Typed:
		case resource.Shape.Axes == 0:
			unsupported("the texture %q, which is multisampled", resource.Name)
		case isWritable:
			resource.Kind = spirvreader.RWTexture
		default:
			resource.Kind = spirvreader.Texture
		}
	}
}

func (r *reader) addResource(f *form, described spirvreader.Resource) *resource {
	const work = 64 // Later steps compare each resource with every other.
	r.spend(work)
	added := &resource{form: f, index: len(r.shader.Resources)}
	r.shader.Resources = append(r.shader.Resources, described)
	if f.hasCounter {
		added.counter = len(r.shader.Resources)
		described.Name += ".counter"
		described.Kind = spirvreader.Counter
		described.NotedRegister = spirvreader.NoRegister
		r.shader.Resources = append(r.shader.Resources, described)
	}
	return added
}

func (r *reader) checkLengths() {
	var unbounded []string
	for _, elements := range r.ranges {
		if elements.unbounded {
			unbounded = append(unbounded, elements.name)
		}
	}
	slices.Sort(unbounded)
	for name := range r.Lengths {
		if !slices.Contains(unbounded, name) {
			fail("%q is given a length, and the shader's arrays of resources with none are %q", name, unbounded)
		}
	}
}

func (r *reader) rangeOf(o operand) *resourceRange {
	at := r.registerOf(o)
	elements := r.ranges[at]
	switch {
	case elements == nil:
		r.malformed("%v%d is no resource that was declared", at.file, at.number)
	case len(elements.elements) == 0:
		fail("the array of resources %q has no length; give it one", elements.name)
	case r.program.Minor > 0 && len(o.Indices) < 2:
		r.malformed("it names no register of %q", elements.name)
	}
	return elements
}

// resourceOf returns the resource that an operand names.
func (r *reader) resourceOf(o operand) *resource {
	elements := r.rangeOf(o)
	if r.program.Minor == 0 {
		return elements.elements[0]
	}
	number, isChosen := r.chosen[&o.Indices[1]]
	if !isChosen && r.isComputed(o) {
		r.malformed("%q is used as what it is not", elements.name)
	} else if !isChosen {
		number = o.Indices[1].Offset
	}
	if number-elements.first >= uint32(len(elements.elements)) {
		fail("the array of resources %q has no element %d", elements.name, int(number)-int(elements.first))
	}
	return elements.elements[number-elements.first]
}

// executeForEachChoice repeats an instruction under a branch for each element of an array of
// resources, if it computes its index into one. With an index outside the array it gives zeros.
func (r *reader) executeForEachChoice(in *instruction) bool {
	o := r.openChoice(in.Operands)
	if o == nil {
		return false
	}
	elements := r.rangeOf(*o)
	choice := &o.Indices[1]
	position := r.Sub(r.index(*choice), r.word(elements.first))
	for i := range uint32(len(elements.elements)) {
		r.chosen[choice] = elements.first + i
		r.when(r.Op(ir.Eq, position, r.word(i)), func() { r.execute(in) })
	}
	delete(r.chosen, choice)
	r.when(r.Op(ir.Le, r.word(uint32(len(elements.elements))), position), func() {
		for _, output := range in.Operands[:in.Opcode.Form().Outputs] {
			if output.File == bytecode.Temp || output.File == bytecode.IndexableTemp {
				r.write(output, [4]scalar{r.word(0), r.word(0), r.word(0), r.word(0)})
			}
		}
	})
	return true
}

// isComputed reports whether a resource's operand finds its element of an array as the shader runs.
func (r *reader) isComputed(o operand) bool {
	return r.program.Minor > 0 && len(o.Indices) > 1 && o.Indices[1].Relative != nil
}

// openChoice returns a view or a sampler whose element is computed and not yet chosen, or nil.
func (r *reader) openChoice(operands []operand) *operand {
	for i, o := range operands {
		if (o.File == bytecode.Resource || o.File == bytecode.UAV || o.File == bytecode.Sampler) && r.isComputed(o) {
			if _, isChosen := r.chosen[&o.Indices[1]]; !isChosen {
				return &operands[i]
			}
		}
	}
	return nil
}

func (r *reader) described(res *resource) *spirvreader.Resource {
	return &r.shader.Resources[res.index]
}

// slot returns the memory of the resource at an index, which gets one when it is first used.
func (r *reader) slot(index int) (m *ir.Memory, isNew bool) {
	described := &r.shader.Resources[index]
	if described.Slot != 0 {
		return r.Kernel.Buffers[described.Slot], false
	}
	m = r.Buffer(false) // until markWritten knows better
	m.Name = described.Name
	described.Slot = m.Index
	return m, true
}

func (r *reader) memory(res *resource) *ir.Memory {
	m, isNew := r.slot(res.index)
	switch described := r.described(res); {
	case !isNew, described.Kind.IsTexture():
	case described.Typed:
		f := r.format(res)
		stored, _ := f.Stored()
		described.Scalars = append(described.Scalars, stored)
		described.Normalised = f.Normalised()
	case described.Kind == spirvreader.ConstantBuffer:
		described.MinBytes = res.end
		described.Scalars = res.scalars
	default:
		described.Scalars = res.scalars
	}
	return m
}

// bytes returns the size of a buffer, which is loaded once, at the kernel's start.
func (r *reader) bytes(m *ir.Memory) scalar {
	if m.Space != ir.Global {
		return r.word(uint32(m.Bytes))
	}
	return r.LoadOnce(ir.Access{Memory: r.Kernel.Buffers[spirvreader.ParameterSlot], Elem: word, Offset: spirvreader.FirstSizeWord + m.Index})
}
