package kernel

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/backend"
	"github.com/weft/weft/internal/backend/vulkan"
	"github.com/weft/weft/internal/target/spirv/reader"
)

func (s Source) loadNative(device backend.Device) (*Loaded, error) {
	loader, ok := device.(vulkan.ModuleLoader)
	if !ok {
		return nil, fmt.Errorf("a Native kernel is %w except on vulkan", backend.ErrUnsupported)
	} else if len(s.Constants) > 0 {
		return nil, fmt.Errorf("setting the constants of a Native kernel is %w", backend.ErrUnsupported)
	}
	c, shader, err := s.read(Target{})
	if err != nil {
		return nil, err
	}
	c.IR, c.WaveSize = shader.Kernel, 0
	l := &Loaded{Compiled: c, native: []int{}}
	var bindings []vulkan.ModuleBinding
	for i, b := range c.Bindings {
		binding := vulkan.ModuleBinding{Set: b.Set, Binding: b.Binding, Uniform: b.Kind == reader.ConstantBuffer}
		switch {
		case !b.Used() || slices.Contains(bindings, binding):
		case b.Kind == reader.PushConstants || b.Typed:
			return nil, fmt.Errorf("%v is %w in a Native kernel, which takes only plain buffers", b, backend.ErrUnsupported)
		default:
			bindings, l.native = append(bindings, binding), append(l.native, i)
		}
	}
	words, err := reader.Words(s.Code)
	if err == nil {
		l.Kernel, err = loader.LoadModule(words, c.IR.Name, bindings)
	}
	return l, err
}
