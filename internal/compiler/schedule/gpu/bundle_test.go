package gpu

import (
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/target/ptx"
)

// The nests differ in the size of their groups, in their shared memory, in their parameters and in their launches.
func TestBundles(t *testing.T) {
	s := sym.Values{}
	members := []*loop.Nest{
		reversal(f32, 3, 5),
		columnStatistics(f16, 700, 136),
		reversal(f16, sized(s, 37), 40),
		reversal(f32, sized(s, 0), 4),
		columnStatistics(f32, sized(s, 1100), 3),
		softmax(f32, 5, sized(s, 300), 1),
		paddedTransposition(f16, 35, 21, 24),
		reversal(f32, 700, sized(s, 3)),
	}
	bundle := loop.NewBundle(members)
	eachDevice(t, ptx.Hopper, func(t *testing.T, d backend.Device) []*ir.Kernel {
		kernels := checkScheduled(t, d, s, bundle)
		if len(kernels) > 4 {
			t.Errorf("%d nests take %d launches, want at most 4", len(members), len(kernels))
		}
		return kernels
	})
	t.Run("vulkan", func(t *testing.T) { checkScheduled(t, anyVulkanDevice(t), s, bundle) })
	t.Run("few groups", func(t *testing.T) { checkScheduled(t, modest(8), s, bundle) })
	t.Run("few buffers", func(t *testing.T) {
		caps := reference.GPU()
		caps.MaxBuffers = 8
		checkScheduled(t, reference.New(caps), s, bundle)
	})
}
