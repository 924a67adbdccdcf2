package vulkan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/pacing"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
	"github.com/weft/weft/internal/target/spirv"
	"github.com/weft/weft/internal/target/spirv/spv"
)

func descriptorType(b backend.ModuleBinding) uint32 {
	if b.Uniform {
		return vk.DescriptorTypeUniformBuffer
	}
	return vk.DescriptorTypeStorageBuffer
}

func (d *device) checkModule(m backend.Module) error {
	if _, err := spv.Split(m.Words); err != nil {
		return err
	}
	newest := uint32(5)
	if d.properties.ApiVersion >= version13 {
		newest = 6
	}
	if version := m.Words[1] >> 8; version > 1<<8|newest {
		return fmt.Errorf("SPIR-V %d.%d is %w: %s takes up to 1.%d", version>>8, version&0xff, backend.ErrUnsupported, d.adapter.Name, newest)
	} else if most := d.adapter.Caps.MaxSharedBytes; m.SharedBytes > most {
		return fmt.Errorf("%d bytes of shared memory are %w: %s allows %d", m.SharedBytes, backend.ErrUnsupported, d.adapter.Name, most)
	}
	return d.checkGroupSize(m.GroupSize)
}

func (d *device) HasFloatControl(mode uint32, bits int) bool {
	return slices.Contains(d.target.Controls, spirv.FloatControl{Mode: mode, Bits: uint32(bits)})
}

func (d *device) LoadModule(m backend.Module) (backend.Kernel, error) {
	if err := cmp.Or(d.Lost(), d.checkModule(m)); err != nil {
		return nil, err
	}
	k := &computePipeline{device: d, name: m.Entry, words: slices.Clone(m.Words), foreign: true, descriptors: slices.Clone(m.Bindings)}
	k.pace = pacing.Uncut(d.adapter)
	for _, b := range m.Bindings {
		k.writes = append(k.writes, !b.Uniform)
	}
	return k.checked(k.build(vk.New(vk.PipelineShaderStageCreateInfo{PName: vk.CString(m.Entry)}), m.PushBytes))
}

// moduleWindows returns buffers exactly as they are, for a module cannot be told of an offset.
func (d *device) moduleWindows(k *computePipeline, c backend.Dispatch) ([]window, error) {
	limits := d.limits
	var windows []window
	for i, span := range c.Buffers {
		w, alignment, most := windowOf(span), limits.MinStorageBufferOffsetAlignment, limits.MaxStorageBufferRange
		if k.descriptors[i].Uniform {
			alignment, most = limits.MinUniformBufferOffsetAlignment, limits.MaxUniformBufferRange
		}
		if w.start%int(alignment) != 0 || span.Size == 0 || span.Size > int(most) {
			return nil, fmt.Errorf("buffer %d is %w: the driver binds 1 to %d bytes from a multiple of %d", i, backend.ErrUnsupported, most, alignment)
		}
		windows = append(windows, w)
	}
	for axis, most := range limits.MaxComputeWorkGroupCount {
		if c.Groups[axis] > int(most) {
			return nil, fmt.Errorf("%v groups are %w: the driver allows %v", c.Groups, backend.ErrUnsupported, limits.MaxComputeWorkGroupCount)
		}
	}
	return windows, nil
}
