package userkernel

import (
	"fmt"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
)

// Loaded is a kernel on a device.
type Loaded struct {
	*Compiled
	Kernel    backend.Kernel
	native    []int // the bindings of a module that the driver took as it is; nil for any other
	pushBytes int   // that such a module takes
}

// Handle is embedded in weft.Kernel, so that the other public packages can reach what users cannot.
type Handle struct{ loaded *Loaded }

// NewHandle returns the handle for l.
func NewHandle(l *Loaded) Handle { return Handle{l} }

func (h Handle) handle() Handle { return h }

// Of returns what is behind a weft.Kernel.
func Of(k interface{ handle() Handle }) *Loaded { return k.handle().loaded }

// IsNative reports whether the driver took the module as it is.
func (l *Loaded) IsNative() bool { return l.native != nil }

func targetOf(device backend.Device, variant Variant) Target {
	caps := device.Adapter().Caps
	target := Target{Caps: caps, Variant: variant, Remarks: backend.IsChecking(device) && caps.Model == ir.Threads}
	if loader, ok := backend.Unwrap(device).(backend.ModuleLoader); ok {
		target.HasFloatControl = loader.HasFloatControl
	}
	return target
}

// Load compiles the kernel for a device. If native, the driver takes the module as it is.
func (s Source) Load(device backend.Device, variant Variant, native bool) (*Loaded, error) {
	native = native || s.isDXIL()
	if native && variant.Indirect {
		return nil, fmt.Errorf("indirect dispatch of a Native kernel is %w", backend.ErrUnsupported)
	} else if native && bytecode.IsContainer(s.Code) {
		return s.loadContainer(device)
	} else if native {
		return s.loadNative(device)
	}
	c, err := s.Compile(targetOf(device, variant))
	if err != nil {
		return nil, err
	}
	kernels, err := device.Load([]*ir.Kernel{c.IR})
	if err != nil {
		return nil, err
	}
	return &Loaded{Compiled: c, Kernel: kernels[0]}, nil
}

// Dispatch returns the command for groups that Parameters has accepted.
func (l *Loaded) Dispatch(groups [3]int, parameters, counts backend.Span, bound []backend.Span) backend.Dispatch {
	d := backend.Dispatch{Kernel: l.Kernel, Buffers: Buffers(l.Compiled, parameters, counts, bound)}
	d.Groups, d.ItemCost = l.Launch(groups)
	if l.IsNative() {
		d.Buffers = l.nativeBuffers(bound, parameters)
	}
	return d
}
