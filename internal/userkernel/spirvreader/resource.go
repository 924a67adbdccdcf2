package spirvreader

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/internal/userkernel/texture"
)

// Kind is a class of resource.
type Kind uint8

// The kinds of resource. A Counter belongs to an append or consume buffer.
const (
	ConstantBuffer Kind = iota
	Buffer
	RWBuffer
	Counter
	PushConstants
	Texture
	RWTexture
	Sampler
)

func (k Kind) String() string {
	if k > Sampler {
		return fmt.Sprintf("Kind(%d)", uint8(k))
	}
	return [...]string{
		"constant buffer", "read-only buffer", "writable buffer", "counter", "block of push constants",
		"read-only texture", "writable texture", "sampler",
	}[k]
}

// IsTexture reports whether k is Texture or RWTexture.
func (k Kind) IsTexture() bool { return k == Texture || k == RWTexture }

// IsWritable reports whether a shader may store to such a resource.
func (k Kind) IsWritable() bool { return k == RWBuffer || k == Counter || k == RWTexture }

// Resource is a buffer, a texture or a sampler that a module declares.
type Resource struct {
	Name         string
	Kind         Kind
	Set, Binding int
	// Array names the array of resources that it is in, if any, and Element is its place there, row by row.
	Array   string
	Element int
	Typed   bool // a buffer whose elements have a format
	Stride  int  // the bytes of a structured buffer's element, for Direct3D's bytecode alone
	// Slot is its place among the kernel's buffers, or 0 if the entry point never touches it.
	Slot    int
	Written bool // the entry point stores through it
	Dropped bool // the source declares it, and the module does not
	// NotedRegister is ResourceNote.Register.
	NotedRegister string
	Consulted     bool // a sampler that the entry point uses; it has no Slot
	// Shape and Class are what the shader declares of a texture.
	Shape texture.Shape
	Class texture.Class
	// Descriptor is the word of the parameters at which that of a texture with a Slot starts.
	Descriptor int
	// DeclaredFormat is the one that the module gives a texture, if any.
	DeclaredFormat string
	// Contents are known only if it has a Slot.
	Contents
}

// variable is the target of pointers.
type variable struct {
	name        id
	class       uint32
	layout      layout
	typ         *typ
	initialiser id
	slot        int        // inValues
	memory      *ir.Memory // natural and explicit, once it is used
	resource    int        // in Shader.Resources, or -1
	start       int        // the byte of the parameters at which a table lies
	handle      int        // of a resource
	coherent    bool       // globallycoherent in HLSL; coherent or volatile in GLSL
	sampler     *variable  // of a combined image and sampler
}

// maxPromotedParts is the size up to which a thread's variable is kept in values.
// A computed index into one costs a Select for each element.
const maxPromotedParts = 32

func (r *reader) declareVariable(x []uint32) value {
	t := r.typeOf(x[0])
	if t.op != spv.OpTypePointer || (x[2] == spv.StorageClassFunction) != (r.frame != nil) {
		r.malformed("it has the wrong type or storage class")
	}
	v := &variable{name: x[1], class: x[2], typ: t.elem, layout: natural, resource: -1}
	if len(x) > 3 {
		v.initialiser = x[3]
	}
	switch v.class {
	case spv.StorageClassFunction, spv.StorageClassPrivate, spv.StorageClassInput:
		if v.typ.scalars() <= maxPromotedParts {
			v.layout, v.slot = inValues, r.state.allocate(v.typ.scalars(), v.class != spv.StorageClassInput)
		}
	case spv.StorageClassUniform, spv.StorageClassStorageBuffer, spv.StorageClassPushConstant, spv.StorageClassUniformConstant:
		v.layout = explicit
		if v.typ.isArray() {
			return r.declareArray(v, t)
		}
		r.giveHandle(v)
		r.declareResource(v, "", 0)
	}
	return r.whole(v, t)
}

// declareResource takes, for an element of an array, its indices as text and its place.
func (r *reader) declareResource(v *variable, indices string, element int) {
	t, resource := v.typ, Resource{Name: cmp.Or(r.names[v.name], r.names[v.typ.name]), Kind: RWBuffer, Element: element}
	readOnly := r.has(v.name, whole, spv.DecorationNonWritable)
	switch {
	case t.op == spv.OpTypeSampler:
		resource.Kind = Sampler
	case v.imageType().op == spv.OpTypeImage:
		image := v.imageType()
		readOnly = readOnly || image.operands[imageSampled] == 1
		resource.Typed = image.operands[imageDim] == spv.DimBuffer
		if resource.Typed {
			break
		}
		resource.Kind = RWTexture
		resource.Shape = shapeOf(image)
		resource.Class = classOf(image)
		resource.DeclaredFormat = r.declaredFormat(v)
		if resource.Shape.Axes == 0 {
			return
		}
	case t.op != spv.OpTypeStruct:
		return
	case v.class == spv.StorageClassPushConstant:
		resource.Kind = PushConstants
	case v.class == spv.StorageClassUniform && !r.has(t.name, whole, spv.DecorationBufferBlock):
		resource.Kind = ConstantBuffer
	default:
		writable := false
		for i := range t.members {
			writable = writable || !r.has(t.name, i, spv.DecorationNonWritable)
		}
		readOnly = readOnly || !writable
	}
	if readOnly && resource.Kind == RWBuffer {
		resource.Kind = Buffer
	} else if readOnly && resource.Kind == RWTexture {
		resource.Kind = Texture
	}
	v.coherent = r.isCoherent(v)
	resource.Set, _ = r.decoration(v.name, whole, spv.DecorationDescriptorSet)
	resource.Binding, _ = r.decoration(v.name, whole, spv.DecorationBinding)
	resource.NotedRegister = r.noteOn(v.name).Register
	name, isCounter := ResourceName(resource.Name)
	resource.Name = name + indices
	if indices != "" {
		resource.Array = name
	}
	if isCounter {
		resource.Kind = Counter
		resource.Name = ownerOf(name) + indices + counterSuffix
	}
	v.resource = r.addResource(resource)
	if t.op == spv.OpTypeSampledImage && !resource.Typed {
		v.sampler = &variable{resource: r.addResource(Resource{
			Name: resource.Name + samplerSuffix, Kind: Sampler, Set: resource.Set, Binding: resource.Binding,
			Array: resource.Array, Element: element, NotedRegister: NoRegister,
		})}
	}
}

func (r *reader) addResource(resource Resource) int {
	r.shader.Resources = append(r.shader.Resources, resource)
	return len(r.shader.Resources) - 1
}

// The names of an append buffer's counter, and of the sampler in a combined image and sampler, end in these.
const (
	counterSuffix = ".counter"
	samplerSuffix = ".sampler"
)

func ownerOf(counter string) string { return strings.TrimSuffix(counter, counterSuffix) }

func (r *reader) isCoherent(v *variable) bool {
	isMarked := func(target id, member int) bool {
		return r.has(target, member, spv.DecorationCoherent) || r.has(target, member, spv.DecorationVolatile)
	}
	for i := range v.typ.members {
		if isMarked(v.typ.name, i) {
			return true
		}
	}
	return isMarked(v.name, whole)
}

// CounterMark ends the name of a counter that weft declares for a compiler which has none.
const CounterMark = "_weft_counter"

// ResourceName returns the key of a resource whose variable has the given name.
// Slang, DXC and glslang each name the two halves of an append buffer in their own way.
func ResourceName(variable string) (name string, isCounter bool) {
	name = strings.TrimSuffix(variable, ".elements")
	owner := strings.TrimPrefix(name, "counter.var.")
	owner = ownerOf(owner)
	owner = strings.TrimSuffix(owner, "@count")
	owner = strings.TrimSuffix(owner, CounterMark)
	if owner == name {
		return name, false
	}
	return owner + counterSuffix, true
}

// image returns the image of a sampled image, and nil for any other type.
func (t *typ) image() *typ {
	if t.op == spv.OpTypeSampledImage {
		return t.elem
	}
	return nil
}

func (r *reader) describe(v *variable) string {
	if v.resource >= 0 && r.shader.Resources[v.resource].Name != "" {
		return r.shader.Resources[v.resource].Name
	}
	if binding, ok := r.decoration(v.name, whole, spv.DecorationBinding); ok {
		return cmp.Or(r.names[v.name], fmt.Sprint("binding ", binding))
	}
	return cmp.Or(r.names[v.name], fmt.Sprint("%", v.name))
}

// refuseUnknown names a variable that is neither data nor a resource that can be bound.
func (r *reader) refuseUnknown(v *variable) {
	switch name := r.describe(v); {
	case v.layout != explicit || v.resource >= 0:
	case v.imageType().op == spv.OpTypeImage:
		unsupported("the texture %q, which is multisampled, a rectangle or an attachment", name)
	default:
		unsupported("the resource %q, which is no buffer, texture or sampler", name)
	}
}

func (r *reader) memory(v *variable) *ir.Memory {
	switch {
	case v.memory != nil:
		return v.memory
	case v.layout == explicit && (v.resource < 0 || r.shader.Resources[v.resource].Kind == Sampler):
		r.malformed("%q holds no data", r.describe(v))
	case v.layout == explicit:
		v.memory = r.Buffer(false) // until markAliases knows better
		r.shader.Resources[v.resource].Slot = v.memory.Index
		r.describeContents(v)
	case r.isTable(v):
		r.placeTable(v)
		v.memory = r.Kernel.Buffers[ParameterSlot]
		return v.memory
	case v.class == spv.StorageClassWorkgroup:
		v.memory = r.local(ir.Shared, v)
	case v.class == spv.StorageClassFunction, v.class == spv.StorageClassPrivate:
		v.memory = r.local(ir.Private, v)
	default:
		unsupported("the variable %q in the storage class %s", r.describe(v), spv.StorageClassName(v.class))
	}
	v.memory.Name = r.describe(v)
	return v.memory
}

func (r *reader) local(space ir.Space, v *variable) *ir.Memory {
	if r.has(v.typ.name, whole, spv.DecorationBlock) && space == ir.Shared {
		unsupported("shared memory with an explicit layout, %q", r.describe(v))
	}
	if r.localUse[space] += v.typ.size[natural]; r.localUse[space] > maxLocalBytes {
		unsupported("more than %d bytes of %v memory", maxLocalBytes, space)
	}
	return r.Local(space, v.typ.size[natural])
}

// markAliases makes a buffer read-only if nothing is stored through it, or through another with its binding.
func (r *reader) markAliases() {
	written := map[*ir.Memory]bool{}
	r.Kernel.Body.Walk(func(in *ir.Instr) {
		written[in.Access.Memory] = written[in.Access.Memory] || in.Op == ir.Store || in.Op == ir.Atomic
	})
	for i, resource := range r.shader.Resources {
		r.shader.Resources[i].Written = written[r.Kernel.Buffers[resource.Slot]]
		r.Kernel.Buffers[resource.Slot].ReadOnly = resource.Slot == 0 || !slices.ContainsFunc(r.shader.Resources, func(other Resource) bool {
			return other.Set == resource.Set && other.Binding == resource.Binding && other.Element == resource.Element && written[r.Kernel.Buffers[other.Slot]] &&
				(other.Slot == resource.Slot || resource.Kind == Buffer || resource.Kind == RWBuffer || resource.Kind.IsTexture())
		})
	}
}

func (r *reader) initialiseGlobals() {
	for _, name := range slices.Sorted(maps.Keys(r.globals)) {
		if v := r.globals[name]; v.pointer != nil && v.pointer.class != spv.StorageClassInput {
			r.initialise(v)
		}
	}
}

func (r *reader) initialise(p value) {
	v := p.pointer.variable
	if v.layout == inValues {
		copy(r.state.slots[v.slot:], r.zeros(v.typ))
	}
	switch {
	case v.initialiser != 0 && v.class != spv.StorageClassFunction && v.class != spv.StorageClassPrivate:
		unsupported("an initialiser for %q, in the storage class %s", r.describe(v), spv.StorageClassName(v.class))
	case v.initialiser != 0 && !r.isTable(v):
		r.store(p, r.value(v.initialiser))
	}
}

func (r *reader) builtIn(v *variable) []scalar {
	which, ok := r.decoration(v.name, whole, spv.DecorationBuiltIn)
	if !ok {
		unsupported("the input %q, which is no built-in", r.describe(v))
	}
	size := r.Kernel.GroupSize
	axes := func(f func(axis int) scalar) []scalar { return []scalar{f(0), f(1), f(2)} }
	thread := func(axis int) scalar {
		if size[axis] == 1 {
			return r.word(0)
		} else if r.squareQuads {
			return r.threadInSquareQuads()[axis]
		}
		return r.position(ir.ThreadID, axis)
	}
	switch which {
	case spv.BuiltInLocalInvocationId:
		return axes(thread)
	case spv.BuiltInGlobalInvocationId:
		return axes(func(axis int) scalar { return r.Add(r.OpInt(ir.Mul, r.group[axis], size[axis]), thread(axis)) })
	case spv.BuiltInWorkgroupSize:
		return axes(func(axis int) scalar { return r.word(size[axis]) })
	case spv.BuiltInWorkgroupId:
		return r.group[:]
	case spv.BuiltInNumWorkgroups:
		return r.groups[:]
	case spv.BuiltInLocalInvocationIndex:
		if r.squareQuads {
			row := r.Add(r.OpInt(ir.Mul, thread(2), size[1]), thread(1))
			return []scalar{r.Add(r.OpInt(ir.Mul, row, size[0]), thread(0))}
		}
		return []scalar{r.ThreadIndex()}
	}
	return r.waveBuiltIn(uint32(which))
}
