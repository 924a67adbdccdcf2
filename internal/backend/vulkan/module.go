package vulkan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/backend"
	"github.com/weft/weft/internal/backend/vulkan/vk"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// ModuleLoader is a device that can hand a SPIR-V module to its driver.
type ModuleLoader interface {
	// LoadModule compiles a compute shader that has no push constants. A dispatch
	// of it gives a buffer for each of bindings, at the driver's alignment.
	// Nothing checks the module or its accesses, so it must be trusted.
	LoadModule(words []uint32, entry string, bindings []ModuleBinding) (backend.Kernel, error)
}

// ModuleBinding is where a module expects a buffer.
type ModuleBinding struct {
	Set, Binding int
	Uniform      bool // a uniform buffer, not a storage buffer
}

func (b ModuleBinding) descriptorType() uint32 {
	if b.Uniform {
		return vk.DescriptorTypeUniformBuffer
	}
	return vk.DescriptorTypeStorageBuffer
}

func (d *device) LoadModule(words []uint32, entry string, bindings []ModuleBinding) (backend.Kernel, error) {
	if _, err := spv.Split(words); err != nil {
		return nil, err
	} else if err := d.Lost(); err != nil {
		return nil, err
	}
	k := &kernel{device: d, name: entry, words: slices.Clone(words), foreign: true, descriptors: slices.Clone(bindings)}
	for _, b := range bindings {
		if b.Set < 0 || b.Binding < 0 || b.Set >= int(d.limits.MaxBoundDescriptorSets) {
			return nil, fmt.Errorf("binding %d of set %d is %w by %s", b.Binding, b.Set, backend.ErrUnsupported, d.adapter.Name)
		}
		k.writes = append(k.writes, !b.Uniform)
	}
	err := k.build(vk.New(vk.PipelineShaderStageCreateInfo{PName: vk.CString(entry)}), 0)
	if err = errors.Join(err, d.instance.validation.take()); err != nil {
		k.Release()
		return nil, err
	}
	return k, nil
}

// dispatchModule binds buffers exactly as they are, for a module cannot be told of an offset.
func (r *recording) dispatchModule(k *kernel, c backend.Dispatch) error {
	limits := r.device.limits
	var windows []window
	for i, span := range c.Buffers {
		w, alignment, most := windowOf(span), limits.MinStorageBufferOffsetAlignment, limits.MaxStorageBufferRange
		if k.descriptors[i].Uniform {
			alignment, most = limits.MinUniformBufferOffsetAlignment, limits.MaxUniformBufferRange
		}
		if w.start%int(alignment) != 0 || span.Size == 0 || span.Size > int(most) {
			return fmt.Errorf("buffer %d is %w: the driver binds 1 to %d bytes from a multiple of %d", i, backend.ErrUnsupported, most, alignment)
		}
		windows = append(windows, w)
	}
	for axis, most := range limits.MaxComputeWorkGroupCount {
		if c.Groups[axis] > int(most) {
			return fmt.Errorf("%v groups are %w: the driver allows %v", c.Groups, backend.ErrUnsupported, limits.MaxComputeWorkGroupCount)
		}
	}
	if err := r.bind(k, windows); err != nil {
		return err
	}
	r.api.CmdDispatch(r.handle, uint32(c.Groups[0]), uint32(c.Groups[1]), uint32(c.Groups[2]))
	return nil
}
