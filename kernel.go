package weft

import (
	"bytes"
	"errors"
	"maps"
	"strings"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/userkernel"
	"github.com/weft/weft/internal/userkernel/spirvreader"
)

// ErrOutOfRange is how the reference device reports the first access that a
// kernel made outside a resource. As on every device the read gave zero or the
// write was dropped, so the work has run to its end and its results stand.
var ErrOutOfRange = reference.ErrOutOfRange

// BindingKind is a class of resource.
type BindingKind uint8

// The kinds of resource.
const (
	ConstantBuffer  = BindingKind(spirvreader.ConstantBuffer) // cbuffer, or a uniform block
	ReadOnlyBuffer  = BindingKind(spirvreader.Buffer)         // structured, byte-address or typed
	WritableBuffer  = BindingKind(spirvreader.RWBuffer)       // the same, or an append or consume buffer
	CounterBuffer   = BindingKind(spirvreader.Counter)        // the uint32 count of the append or consume buffer x, named "x.counter"
	PushConstants   = BindingKind(spirvreader.PushConstants)  // also has the key "push"
	ReadOnlyTexture = BindingKind(spirvreader.Texture)
	WritableTexture = BindingKind(spirvreader.RWTexture)
	SamplerState    = BindingKind(spirvreader.Sampler) // that of GLSL's sampler2D x, and its like, is named "x.sampler"
)

// String returns the kind in words.
func (k BindingKind) String() string { return spirvreader.Kind(k).String() }

// Binding is a resource of a kernel. Its keys are its Name, its Register, and
// its Number in decimal, which outside set 0 is written "SET.NUMBER". Each
// element of an array of resources is one, with a name such as "x[2]", its own register, and the key "NUMBER[2]".
type Binding struct {
	Name        string
	Kind        BindingKind
	Set, Number int
	Register    string // as in HLSL: "b0", "t1", "u2,space1"
	// Used and Written say what the entry point does with it. One that is not used need not be bound.
	Used, Written bool
}

// KernelOptions say which kernel to make of a module.
type KernelOptions struct {
	Entry string // may be empty if the module has one compute entry point
	// Constants sets specialisation constants, by name or by ID in decimal, to numbers or bools.
	Constants map[string]any
	// Formats says, by key, how typed buffers and textures are stored, as in [Texture]. An array's name stands for all of it.
	Formats map[string]string
	// Lengths gives the length of each array of resources that is declared with none, by name.
	Lengths map[string]int
	// Layout, like a root signature, lists the bindings in place of the module's
	// reflection. An entry is found by its Register or else its Set and Number, and
	// gives the resource its Name. It is an error if the module needs more, or other kinds.
	Layout []Binding
	// Native hands the module unchanged to a Vulkan driver, or DXBC to Direct3D, so it must be trusted:
	// what it does out of range is undefined. It allows no Constants, typed buffers,
	// textures, arrays of resources or indirect dispatch, and push constants only from the host.
	Native bool
}

// KernelInfo is what a module says of itself.
type KernelInfo struct {
	GroupSize [3]int
	Bindings  []Binding
}

// Groups returns the counts of groups that cover the given threads along up to three axes.
func (info KernelInfo) Groups(threads ...int) [3]int {
	groups := [3]int{1, 1, 1}
	for axis, n := range threads[:min(len(threads), 3)] {
		size := max(info.GroupSize[axis], 1)
		groups[axis] = (n + size - 1) / size
	}
	return groups
}

// Find returns the binding that a key names.
func (info KernelInfo) Find(key string) (Binding, error) {
	found, err := userkernel.Find(innerBindings(info.Bindings), key)
	if err != nil {
		return Binding{}, invalid("%v", err)
	}
	b := info.Bindings[found[0]]
	for _, i := range found[1:] {
		if view := info.Bindings[i]; view.Written || view.Kind == WritableBuffer && !b.Written {
			b = view
		}
	}
	return b, nil
}

func innerBindings(bindings []Binding) (inner []userkernel.Binding) {
	type place struct {
		array string
		kind  BindingKind
	}
	elements := map[place]int{} // They are listed in order.
	for _, b := range bindings {
		resource := spirvreader.Resource{Name: b.Name, Kind: spirvreader.Kind(b.Kind), Set: b.Set, Binding: b.Number}
		if array, _, isElement := strings.Cut(b.Name, "["); isElement {
			resource.Array = array
			resource.Element = elements[place{array, b.Kind}]
			elements[place{array, b.Kind}]++
		}
		inner = append(inner, userkernel.Binding{Resource: resource, Register: b.Register})
	}
	return inner
}

func (o KernelOptions) source(code []byte) userkernel.Source {
	return userkernel.Source{
		Code: bytes.Clone(code), Entry: o.Entry, Constants: maps.Clone(o.Constants), Formats: maps.Clone(o.Formats),
		Lengths: maps.Clone(o.Lengths), Layout: innerBindings(o.Layout),
	}
}

func describeKernel(c *userkernel.Compiled) KernelInfo {
	info := KernelInfo{GroupSize: c.GroupSize}
	for _, b := range c.Bindings {
		info.Bindings = append(info.Bindings, Binding{b.Name, BindingKind(b.Kind), b.Set, b.Binding, b.Register, b.Used(), b.Written})
	}
	return info
}

// classify gives an error from package kernel its kind, unless it is the device that failed.
func classify(err error) error {
	switch {
	case err == nil, errors.Is(err, ErrOutOfMemory), errors.Is(err, ErrDeviceLost):
		return err
	case errors.Is(err, errors.ErrUnsupported), errors.Is(err, ErrUnsupported):
		return fault.Errorf(ErrUnsupported, "%v", err)
	}
	return invalid("%v", err)
}

// Reflect checks a module of SPIR-V, DXBC or DXIL and describes it, with no device.
func Reflect(code []byte, options KernelOptions) (KernelInfo, error) {
	c, err := options.source(code).Reflect()
	if err != nil {
		return KernelInfo{}, classify(err)
	}
	return describeKernel(c), nil
}

// Kernel is a user's compute shader, compiled for a device. It is safe for concurrent use.
//
// A read outside a buffer gives zero and a write there is dropped. The same
// holds for arrays, in shared memory or a thread's own.
type Kernel struct {
	object
	KernelInfo
	// WaveSize is the threads in a wave: what the shader's attribute says, or else 8 on
	// the CPU and up to 32 on a GPU. It is 0 if the kernel is Native.
	WaveSize int

	direct
	variants *userkernel.Variants
}

type direct = userkernel.Handle

// NewKernel compiles a compute shader from SPIR-V, which package shader makes of HLSL, GLSL and Go,
// or from DXBC. DXIL runs only on d3d12, and is always Native.
// A malformed module gives [ErrInvalid], and one that needs what weft lacks, such as buffer addresses, [ErrUnsupported].
func (d *Device) NewKernel(code []byte, options KernelOptions) (*Kernel, error) {
	k, source := &Kernel{}, options.source(code)
	life, err := d.core().NewObject("kernel", func(device *exec.Device) (free func() error, err error) {
		variants := source.On(device.Device, options.Native)
		first, err := variants.Get(userkernel.Variant{}, userkernel.Views{})
		k.direct, k.variants = userkernel.NewHandle(first), variants
		return func() error { variants.Release(); return nil }, classify(err)
	})
	if err != nil {
		return nil, err
	}
	loaded := userkernel.Of(k)
	k.life, k.KernelInfo, k.WaveSize = life, describeKernel(loaded.Compiled), loaded.WaveSize
	k.SetName(loaded.IR.Name)
	return k, nil
}

// Code returns what the device made of the kernel, as text for people.
func (k *Kernel) Code() (code string, err error) {
	err = k.life.Do(func() error { code = userkernel.Of(k).Kernel.Code(); return nil })
	return code, err
}
