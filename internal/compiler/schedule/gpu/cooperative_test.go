package gpu

import (
	"fmt"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/runtime/backend/vulkan"
	"github.com/weft/weft/internal/test/require"
)

// cooperating returns a reference device with the matrices of a Vulkan driver.
func cooperating(subgroup, m, n, k int) backend.Device {
	return reference.New(ir.Capabilities{
		Model: ir.Threads, Estimates: true, SubgroupSize: subgroup, MaxGroupThreads: 1024, MaxSharedBytes: 48 << 10,
		MaxGroups: [3]int{65535, 65535, 65535}, Multiprocessors: 2,
		CooperativeMatrix: []ir.MatrixShape{{M: m, N: n, K: k, Operand: f16, Accumulator: f32}},
	})
}

func anyVulkanDevice(t testing.TB) backend.Device {
	d, err := vulkan.Driver{}.Open(0, backend.Options{})
	if err != nil {
		t.Skipf("needs a GPU, or a Vulkan driver: %v", err)
	}
	t.Cleanup(func() { require.Must(0, d.Close()) })
	return d
}

func vulkanDevice(t testing.TB) backend.Device {
	d := anyVulkanDevice(t)
	if len(d.Adapter().Caps.CooperativeMatrix) == 0 {
		t.Skip("needs a GPU with cooperative matrices, or lavapipe 26")
	}
	return d
}

func eachCooperating(t *testing.T, test func(*testing.T, backend.Device)) {
	t.Run("nvidia", func(t *testing.T) { test(t, cooperating(32, 16, 16, 16)) })
	t.Run("amd", func(t *testing.T) { test(t, cooperating(64, 16, 16, 16)) })
	t.Run("intel", func(t *testing.T) { test(t, cooperating(16, 8, 16, 16)) })
	t.Run("vulkan", func(t *testing.T) { test(t, vulkanDevice(t)) })
}

func TestCooperativeTiles(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		matrixProduct(f16, transposedB, 1, 130, 72, 72),
		matrixProduct(f16, residual|transposedA, 2, 40, 24, 136),
		matrixProduct(f16, computedB|gelu, 1, 33, 50, 77),
		convolution(f16, transposedResult, 1, 8, 4, 24, 5, 2),
		matrixProduct(f16, transposedB, 1, sized(s, 19), sized(s, 24), sized(s, 40)),
	}
	eachCooperating(t, func(t *testing.T, d backend.Device) {
		for _, k := range checkTiles(t, d, s, nests...) {
			products := 0
			k.Body.Walk(func(in *ir.Instr) {
				if in.Op == ir.CooperativeProduct || in.Op == ir.WarpMultiply {
					products++
				}
			})
			if products == 0 {
				t.Errorf("%s uses no cooperative matrix", k.Name)
			}
		}
	})
}

// BenchmarkCooperativeTiles is BenchmarkTiles on Vulkan.
func BenchmarkCooperativeTiles(b *testing.B) {
	d := vulkanDevice(b)
	for i, n := range append(largeProducts(), smallProducts()...) {
		b.Run(fmt.Sprint(i), func(b *testing.B) { newTrial(b, d, n, nil).timeTiles() })
	}
}

func TestCooperativeAttention(t *testing.T) {
	s := sym.Values{}
	eachCooperating(t, func(t *testing.T, d backend.Device) {
		for _, n := range []*loop.Nest{
			attending(f16, "", 1, 1, 20, 100, 128, 128),
			attending(f16, "causal", 1, 2, 70, 90, 16, 24),
			attending(f16, "added", 1, 2, sized(s, 7), sized(s, 41), 20, 72),
			attending(f16, "causal", 1, 1, sized(s, 40), sized(s, 50), 8, 12),
			attending(f16, "added", 1, 1, sized(s, 1), sized(s, 530), 16, 16),
			attending(f16, "causal", 1, 3, 66, 40, 72, 16),
			attending(f16, "window", 1, 1, 150, 150, 8, 8),
			attending(f16, "finite blocks", 1, 1, 192, 192, 8, 8),
			steepAttention(),
		} {
			if caps := d.Adapter().Caps; New(caps).KeepsWhole(n.Attention) {
				checkScheduled(t, d, s, n)
			} else if m, _ := matrixShape(caps, f16); !isEmulated(m) {
				t.Errorf("%s is not kept whole", n.Name)
			}
		}
	})
}

// steepAttention has scores that climb, so that the sums are scaled down again and again.
func steepAttention() *loop.Nest {
	n := attending(f16, "", 1, 1, 20, 200, 16, 16)
	n.Attention.Score = n.Attention.Score.Add(loop.Number(f32, n.Attention.Key.Expr()).Times(0.15))
	return n
}
