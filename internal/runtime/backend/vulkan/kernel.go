package vulkan

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/pacing"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
	"github.com/weft/weft/internal/target/spirv"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// computePipeline is a loaded kernel, with the layout of its bindings.
type computePipeline struct {
	device      *device
	name        string
	words       []uint32
	binding     spirv.Binding
	writes      []bool                  // for each buffer
	descriptors []backend.ModuleBinding // for each buffer, unless they go by address
	foreign     bool                    // from LoadModule
	reportsCut  bool                    // as spirv.Module has it
	pace        *pacing.Pace

	sets     []vk.DescriptorSetLayout
	layout   vk.PipelineLayout
	pipeline vk.Pipeline
}

func (k *computePipeline) Code() string { return spv.Disassemble(k.words) }

func (k *computePipeline) Release() {
	d := k.device
	d.release(func() {
		d.api.DestroyPipeline(d.handle, k.pipeline)
		d.api.DestroyPipelineLayout(d.handle, k.layout)
		for _, set := range k.sets {
			d.api.DestroyDescriptorSetLayout(d.handle, set)
		}
	})
}

func (d *device) Load(sources []*ir.Kernel) ([]backend.Kernel, error) {
	if err := d.Lost(); err != nil {
		return nil, err
	}
	return backend.LoadEach(sources, runtime.GOMAXPROCS(0), func(source *ir.Kernel) (backend.Kernel, error) {
		k := &computePipeline{device: d, name: source.Name, pace: pacing.NewPace(source, d.adapter)}
		return k.checked(k.compile(source))
	})
}

// checked returns k, unless making it failed or the validation layers object.
func (k *computePipeline) checked(err error) (backend.Kernel, error) {
	if err = errors.Join(err, k.device.instance.validation.take()); err != nil {
		k.Release()
		return nil, err
	}
	return k, nil
}

func (k *computePipeline) compile(source *ir.Kernel) error {
	d := k.device
	target := d.target
	if _, isWide := source.Attr.(ir.WideSubgroups); isWide {
		target.SubgroupSize = d.adapter.Caps.WideSubgroupSize
	}
	module, err := spirv.Compile(source, target)
	if errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("%w on %s: %w", backend.ErrUnsupported, d.adapter.Name, err)
	} else if err != nil {
		return err
	}
	if err := cmp.Or(d.checkGroupSize(module.GroupSize), d.checkSharedMemory(source)); err != nil {
		return err
	}
	k.words, k.binding, k.reportsCut = module.Words, module.Binding, module.ReportsCut
	for i, m := range module.Buffers {
		k.writes = append(k.writes, !m.ReadOnly)
		if module.Binding == spirv.ByDescriptor {
			k.descriptors = append(k.descriptors, backend.ModuleBinding{Binding: i})
		}
	}
	stage := vk.New(vk.PipelineShaderStageCreateInfo{PName: vk.CString("main")})
	if size := target.SubgroupSize; module.UsesSubgroups && d.target.ExactSubgroups {
		vk.Extend(stage, vk.PipelineShaderStageRequiredSubgroupSizeCreateInfo{RequiredSubgroupSize: uint32(size)})
		if module.GroupSize[0]%size == 0 {
			stage.Flags = vk.PipelineShaderStageCreateRequireFullSubgroupsBit
		}
	}
	return k.build(stage, module.PushBytes)
}

func (d *device) checkGroupSize(size [3]int) error {
	most, threads := d.limits.MaxComputeWorkGroupSize, d.limits.MaxComputeWorkGroupInvocations
	if size[0] > int(most[0]) || size[1] > int(most[1]) || size[2] > int(most[2]) || size[0]*size[1]*size[2] > int(threads) {
		return fmt.Errorf("groups of %v threads are %w: %s allows %v, and %d in all", size, backend.ErrUnsupported, d.adapter.Name, most, threads)
	}
	return nil
}

// checkSharedMemory stops a kernel that NVIDIA's driver would accept, and then run wrongly.
func (d *device) checkSharedMemory(source *ir.Kernel) error {
	bytes := source.SharedBytes()
	if most := d.adapter.Caps.MaxSharedBytes; bytes > most {
		return fmt.Errorf("%d bytes of shared memory are %w: %s allows %d", bytes, backend.ErrUnsupported, d.adapter.Name, most)
	}
	return nil
}

// build makes the pipeline of k.words. Release cleans up after a failure too.
func (k *computePipeline) build(stage *vk.PipelineShaderStageCreateInfo, pushBytes int) error {
	d := k.device
	if err := d.checkLayout(k.descriptors, pushBytes); err != nil {
		return err
	}
	if err := k.buildLayout(pushBytes); err != nil {
		return err
	}
	code := vk.New(vk.ShaderModuleCreateInfo{CodeSize: uintptr(4 * len(k.words)), PCode: &k.words[0]})
	if err := d.check(d.api.CreateShaderModule(d.handle, code, &stage.Module), "loading SPIR-V"); err != nil {
		return err
	}
	defer d.api.DestroyShaderModule(d.handle, stage.Module)
	if err := d.instance.validation.take(); err != nil { // A driver may crash on what the layers refuse.
		return err
	}
	stage.Stage = vk.ShaderStageComputeBit
	info := vk.New(vk.ComputePipelineCreateInfo{Stage: *stage, Layout: k.layout})
	cache, folder := d.cacheToUse(), dumpFolder()
	if folder != "" {
		cache = 0 // It would hide the time.
	}
	if d.executables.PipelineExecutableInfo != 0 {
		info.Flags = vk.PipelineCreateCaptureStatisticsBitKHR
	}
	start := time.Now()
	err := d.check(d.api.CreateComputePipelines(d.handle, cache, 1, info, &k.pipeline), "compiling SPIR-V")
	if err != nil || folder == "" {
		return err
	}
	return k.dump(folder, time.Since(start))
}

// checkLayout stops what a driver may crash on, for none has to check its own limits.
func (d *device) checkLayout(bindings []backend.ModuleBinding, pushBytes int) error {
	uniform := 0
	for i, b := range bindings {
		if b.Set < 0 || b.Binding < 0 || b.Set >= int(d.limits.MaxBoundDescriptorSets) {
			return fmt.Errorf("binding %d of set %d is %w by %s", b.Binding, b.Set, backend.ErrUnsupported, d.adapter.Name)
		} else if slices.ContainsFunc(bindings[:i], b.SamePlace) {
			return fmt.Errorf("two resources at binding %d of set %d are %w by Vulkan", b.Binding, b.Set, backend.ErrUnsupported)
		} else if b.Uniform {
			uniform++
		}
	}
	l := d.limits
	for _, c := range []struct {
		what  string
		count int
		most  uint32
	}{
		{"uniform buffers", uniform, min(l.MaxPerStageDescriptorUniformBuffers, l.MaxDescriptorSetUniformBuffers)},
		{"storage buffers", len(bindings) - uniform, min(l.MaxPerStageDescriptorStorageBuffers, l.MaxDescriptorSetStorageBuffers)},
		{"buffers", len(bindings), l.MaxPerStageResources},
		{"bytes of push constants", pushBytes, l.MaxPushConstantsSize},
	} {
		if uint64(c.count) > uint64(c.most) {
			return fmt.Errorf("%d %s are %w: %s allows %d", c.count, c.what, backend.ErrUnsupported, d.adapter.Name, c.most)
		}
	}
	return nil
}

func (k *computePipeline) buildLayout(pushBytes int) error {
	d := k.device
	var sets [][]vk.DescriptorSetLayoutBinding
	for _, slot := range k.descriptors {
		for len(sets) <= slot.Set {
			sets = append(sets, nil)
		}
		sets[slot.Set] = append(sets[slot.Set], vk.DescriptorSetLayoutBinding{
			Binding: uint32(slot.Binding), DescriptorType: descriptorType(slot), DescriptorCount: 1, StageFlags: vk.ShaderStageComputeBit,
		})
	}
	k.sets = make([]vk.DescriptorSetLayout, len(sets))
	for i, bindings := range sets {
		info := vk.New(vk.DescriptorSetLayoutCreateInfo{BindingCount: uint32(len(bindings)), PBindings: unsafe.SliceData(bindings)})
		if err := d.check(d.api.CreateDescriptorSetLayout(d.handle, info, &k.sets[i]), "laying out bindings"); err != nil {
			return err
		}
	}
	return d.check(d.api.CreatePipelineLayout(d.handle, vk.New(vk.PipelineLayoutCreateInfo{
		SetLayoutCount: uint32(len(sets)), PSetLayouts: unsafe.SliceData(k.sets),
		PushConstantRangeCount: uint32(min(pushBytes, 1)),
		PPushConstantRanges:    &vk.PushConstantRange{StageFlags: vk.ShaderStageComputeBit, Size: uint32(pushBytes)},
	}), &k.layout), "laying out bindings")
}
