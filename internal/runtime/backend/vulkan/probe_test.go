package vulkan

import (
	"errors"
	"strings"
	"testing"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/internal/test/backendtest"
	"github.com/weft/weft/internal/test/require"
)

func TestArithmeticWhereEveryFmaIsSplit(t *testing.T) {
	for _, disable := range []string{"fma", "fma,float64"} {
		t.Run(disable, func(t *testing.T) {
			d := open(t, disable)
			if !d.target.SplitsFMA32 || d.target.SplitsFMA64 != d.target.Float64 || !d.adapter.Caps.SplitsFMA {
				t.Fatalf("the probe missed it: %+v", d.target)
			}
			backendtest.Options{Lanes: []int{1}, FlushesSubnormals: true}.RunArithmetic(t, d)
			checkDivisionAndRoot(t, d)
		})
	}
}

func TestProbeFindsTheSubgroup(t *testing.T) {
	d := open(t, "")
	size := d.target.SubgroupSize
	if size != require.Must(Driver{}.Adapters())[0].Caps.SubgroupSize {
		t.Errorf("the probe has left subgroups of %d", size)
	}
	if size > 32 {
		return
	}
	d.target.SubgroupSize *= 4
	d.halveSubgroups()
	require.NoError(t, d.adapt())
	if got := d.adapter.Caps.SubgroupSize; got != size && d.sizeLimits.MaxSubgroupSize <= uint32(size) {
		t.Errorf("subgroups of %d were taken for ones of %d", size, got)
	}
}

// careless is a driver that gets sums wrong, as one that reorders them does.
// If it minds NoContraction, it spares the modules that have any.
func careless(mindsNoContraction bool) vk.Interceptor {
	return func(command string, args []uintptr, proceed func() uintptr) uintptr {
		if command != "CreateShaderModule" {
			return proceed()
		}
		info := argument[vk.ShaderModuleCreateInfo](args, 1)
		words := unsafe.Slice(info.PCode, info.CodeSize/4)
		for at := 5; at < len(words); at += int(words[at] >> 16) {
			if mindsNoContraction && spv.Op(words[at]) == spv.OpDecorate && words[at+2] == spv.DecorationNoContraction {
				break
			}
			if spv.Op(words[at]) == spv.OpFAdd {
				words[at] += uint32(spv.OpFSub - spv.OpFAdd)
			}
		}
		return proceed()
	}
}

func TestDriverThatGetsSumsWrong(t *testing.T) {
	d := open(t, "")
	api := d.api
	d.target.TrustsOrder = true
	d.api = api.Through(careless(true))
	require.NoError(t, d.adapt())
	if d.target.TrustsOrder {
		t.Error("the driver is still trusted without NoContraction")
	}
	d.api = api.Through(careless(false))
	if err := d.adapt(); !errors.Is(err, backend.ErrUnsupported) || !strings.Contains(err.Error(), "reorders") {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestOtherMakersAreDescribed(t *testing.T) {
	healthy := open(t, "")
	for name, c := range map[string]struct {
		vendor, driver       uint32
		kind                 backend.Kind
		usual, least         uint32
		fixable              vk.Bool
		subgroup             int
		hasMatrices, isMetal bool
	}{
		"Iris Xe":    {vendorIntel, vk.DriverIDIntelOpenSourceMesa, backend.Integrated, 32, 8, 1, 8, false, false},
		"Arc A770":   {vendorIntel, vk.DriverIDIntelOpenSourceMesa, backend.Discrete, 32, 8, 1, 8, true, false},
		"Lunar Lake": {vendorIntel, vk.DriverIDIntelOpenSourceMesa, backend.Integrated, 32, 16, 1, 16, true, false},
		"Apple M1":   {vendorApple, vk.DriverIDMoltenvk, backend.Integrated, 32, 4, 0, 32, false, true},
	} {
		p := *healthy.physical
		p.adapter.Vendor, p.adapter.Kind = c.vendor, c.kind
		p.limits11, p.limits12, p.features12 = new(*p.limits11), new(*p.limits12), new(*p.features12)
		p.limits11.SubgroupSize = c.usual
		p.limits12.DriverID = c.driver
		p.features12.VulkanMemoryModel, p.features12.ShaderFloat16 = 1, 1
		p.sizeControl = &vk.PhysicalDeviceSubgroupSizeControlFeatures{SubgroupSizeControl: c.fixable, ComputeFullSubgroups: 1}
		p.sizeLimits = &vk.PhysicalDeviceSubgroupSizeControlProperties{
			MinSubgroupSize: c.least, MaxSubgroupSize: c.usual, RequiredSubgroupSizeStages: vk.ShaderStageComputeBit,
		}
		p.matrices = []vk.CooperativeMatrixPropertiesKHR{{
			MSize: 8, NSize: c.least, KSize: 16, Scope: vk.ScopeSubgroupKHR,
			CType: vk.ComponentTypeFloat32KHR, ResultType: vk.ComponentTypeFloat32KHR,
		}}
		p.describeTarget()
		p.describeCapabilities()
		caps := p.adapter.Caps
		if caps.SubgroupSize != c.subgroup || (caps.CooperativeMatrix != nil) != c.hasMatrices || p.target.TrustsOrder != c.isMetal {
			t.Errorf("%s is taken for %+v", name, caps)
		}
		if size := caps.Widened().SubgroupSize; size != int(c.usual) {
			t.Errorf("shaders on %s get subgroups of %d", name, size)
		}
	}
}
