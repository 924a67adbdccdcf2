package vulkan

import (
	"testing"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/internal/test/require"
)

// copyModule copies a word from a uniform buffer at set 0, binding 3 to a storage buffer at set 2, binding 1.
func copyModule() backend.Module {
	var a spv.Assembler
	word, void, main := a.Type(spv.OpTypeInt, 32, 0), a.Type(spv.OpTypeVoid), a.NewID()
	a.Require(spv.CapabilityShader)
	a.Entry.Add(spv.OpMemoryModel, spv.AddressingModelLogical, spv.MemoryModelGLSL450)
	a.Entry.Add(spv.OpEntryPoint, append([]uint32{spv.ExecutionModelGLCompute, main}, spv.EncodeString("copy")...)...)
	a.Entry.Add(spv.OpExecutionMode, main, spv.ExecutionModeLocalSize, 1, 1, 1)
	a.Code.Add(spv.OpFunction, void, main, 0, a.Type(spv.OpTypeFunction, void))
	a.Code.Add(spv.OpLabel, a.NewID())
	pointer := func(class, set, binding uint32) spv.ID {
		block := a.NewType(spv.OpTypeStruct, word)
		a.Decorate(block, spv.DecorationBlock)
		a.DecorateMember(block, 0, spv.DecorationOffset, 0)
		variable := a.Variable(class, block)
		a.Decorate(variable, spv.DecorationDescriptorSet, set)
		a.Decorate(variable, spv.DecorationBinding, binding)
		return a.Emit(spv.OpAccessChain, a.Type(spv.OpTypePointer, class, word), variable, a.Constant(spv.OpConstant, word, 0))
	}
	a.Code.Add(spv.OpStore, pointer(spv.StorageClassStorageBuffer, 2, 1), a.Emit(spv.OpLoad, word, pointer(spv.StorageClassUniform, 0, 3)))
	a.Code.Add(spv.OpReturn)
	a.Code.Add(spv.OpFunctionEnd)
	return backend.Module{Words: a.Module(3), Entry: "copy", GroupSize: once, Bindings: []backend.ModuleBinding{{Set: 2, Binding: 1}, {Binding: 3, Uniform: true}}}
}

func TestForeignModule(t *testing.T) {
	d := open(t, "")
	k, err := backend.ModuleLoader(d).LoadModule(copyModule())
	require.NoError(t, err)
	defer k.Release()
	spans := []backend.Span{allocate(t, d, 4, 0), allocate(t, d, 16, 77)}
	r, err := d.Record([]backend.Command{backend.Dispatch{Kernel: k, Buffers: spans, Groups: once}})
	require.NoError(t, err)
	defer r.Release()
	require.NoError(t, r.Run(t.Context()))
	if got := readWords(t, d, spans[0])[0]; got != 77 {
		t.Errorf("got %d, want 77", got)
	}
}

func TestModulePastTheDriversLimits(t *testing.T) {
	d := open(t, "")
	d.properties.ApiVersion = version12
	for want, change := range map[string]func(*backend.Module){
		"SPIR-V 1.6":                 func(m *backend.Module) { m.Words[1] = 0x10600 },
		"groups of":                  func(m *backend.Module) { m.GroupSize[2] = int(d.limits.MaxComputeWorkGroupSize[2]) + 1 },
		"shared memory":              func(m *backend.Module) { m.SharedBytes = d.adapter.Caps.MaxSharedBytes + 1 },
		"of set":                     func(m *backend.Module) { m.Bindings[0].Set = int(d.limits.MaxBoundDescriptorSets) },
		"two resources at binding 3": func(m *backend.Module) { m.Bindings[0] = backend.ModuleBinding{Binding: 3} },
		"1 uniform buffers":          func(*backend.Module) { d.limits.MaxPerStageDescriptorUniformBuffers = 0 },
		"1 storage buffers":          func(*backend.Module) { d.limits.MaxDescriptorSetStorageBuffers = 0 },
		"2 buffers":                  func(*backend.Module) { d.limits.MaxPerStageResources = 1 },
	} {
		m, limits := copyModule(), *d.limits
		change(&m)
		_, err := d.LoadModule(m)
		wantRefusal(t, err, want)
		*d.limits = limits
	}
}
