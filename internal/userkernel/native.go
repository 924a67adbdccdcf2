package userkernel

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/userkernel/spirvreader"
)

func (s Source) loadNative(device backend.Device) (*Loaded, error) {
	loader, ok := backend.Unwrap(device).(backend.ModuleLoader)
	if !ok {
		return nil, fmt.Errorf("a Native kernel is %w except on vulkan", backend.ErrUnsupported)
	} else if len(s.Constants) > 0 {
		return nil, fmt.Errorf("setting the constants of a Native kernel is %w", backend.ErrUnsupported)
	}
	c, shader, err := s.read(Target{})
	if err != nil {
		return nil, err
	}
	if shader.FixesWaveSize && shader.UsesWaves {
		return nil, fmt.Errorf("WaveSize is %w in a Native kernel", backend.ErrUnsupported)
	}
	c.IR, c.WaveSize = shader.Kernel, 0
	module := backend.Module{Entry: c.IR.Name, GroupSize: c.GroupSize, SharedBytes: c.IR.SharedBytes()}
	if module.Words, err = spirvreader.Words(s.Code); err != nil {
		return nil, err
	}
	l := &Loaded{Compiled: c, native: []int{}}
	for i, b := range c.Bindings {
		switch binding := moduleBinding(b.Resource); {
		case !b.Used():
		case b.Kind == spirvreader.PushConstants:
		case !isPlainBuffer(b.Resource):
			return nil, fmt.Errorf("%v is %w in a Native kernel, which takes only plain buffers and push constants", b, backend.ErrUnsupported)
		case !slices.Contains(module.Bindings, binding):
			module.Bindings, l.native = append(module.Bindings, binding), append(l.native, i)
		}
	}
	// Vulkan wants a buffer for every resource that the code names, even in a branch that is never taken.
	for _, r := range shader.Resources {
		if r.Kind == spirvreader.PushConstants {
			module.PushBytes = max(module.PushBytes, (r.MinBytes+3)&^3)
		}
		if binding := moduleBinding(r); isPlainBuffer(r) && !r.Dropped && !slices.ContainsFunc(module.Bindings, binding.SamePlace) {
			module.Bindings, l.native = append(module.Bindings, binding), append(l.native, unused)
		}
	}
	l.pushBytes = module.PushBytes
	if l.Kernel, err = loader.LoadModule(module); err != nil {
		return nil, err
	}
	return l, nil
}

// Push returns the data of push constants as a native module takes them.
func (l *Loaded) Push(data []byte) []byte {
	push := make([]byte, l.pushBytes)
	copy(push, data)
	return push
}

// unused stands, in Loaded.native, for a resource that the kernel never touches.
const unused = -1

// nativeBuffers returns the buffers for the module's bindings. Any will do for those that are unused.
func (l *Loaded) nativeBuffers(bound []backend.Span, spare backend.Span) []backend.Span {
	buffers := slices.Repeat([]backend.Span{spare}, len(l.native))
	for slot, i := range l.native {
		if i != unused {
			buffers[slot] = bound[i]
		}
	}
	return buffers
}

func isPlainBuffer(r spirvreader.Resource) bool {
	return r.Kind < spirvreader.PushConstants && !r.Typed && r.Array == ""
}

func moduleBinding(r spirvreader.Resource) backend.ModuleBinding {
	return backend.ModuleBinding{Set: r.Set, Binding: r.Binding, Uniform: r.Kind == spirvreader.ConstantBuffer}
}
