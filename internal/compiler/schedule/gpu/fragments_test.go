package gpu

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/tensor"
)

// bareMMA returns a reference device like an NVIDIA card through Vulkan.
func bareMMA() backend.Device {
	caps := cooperating(32, 16, 16, 16).Adapter().Caps
	caps.CooperativeMatrix = append(caps.CooperativeMatrix,
		ir.MatrixShape{M: 16, N: 16, K: 16, Operand: tensor.BFloat16, Accumulator: f32})
	caps.Matrices = slices.DeleteFunc(ir.MatrixInstructions(ir.WarpMultiply, 1024, 2048), func(in ir.MatrixInstruction) bool {
		return in.A != in.B
	})
	caps.ByteDot = ir.DotS8S8
	return reference.New(caps)
}

func vulkanWithMMA(t testing.TB) backend.Device {
	d := anyVulkanDevice(t)
	if d.Adapter().Vendor != backend.NVIDIA || !hasTensorCores(d.Adapter().Caps, f16) {
		t.Skip("needs a GPU of NVIDIA's with tensor cores")
	}
	if !hasBareMMA(d.Adapter().Caps, f16) {
		t.Fatal("the probe found no fragments")
	}
	return d
}

func eachBareMMA(t *testing.T, test func(*testing.T, backend.Device)) {
	t.Run("reference", func(t *testing.T) { test(t, bareMMA()) })
	t.Run("vulkan", func(t *testing.T) { test(t, vulkanWithMMA(t)) })
}

func contains(k *ir.Kernel, op ir.Op) bool {
	return slices.ContainsFunc(k.Body.Instrs, func(in *ir.Instr) bool { return in.Contains(op) })
}

// checkEach gives each of some tiles a trial with one of the products, which must use op.
func checkEach(t *testing.T, d backend.Device, sizes sym.Values, op ir.Op, tilesOf func(*trial) (*gemm, []tile), nests ...*loop.Nest) {
	for turn, n := range nests {
		r := newTrial(t, d, n, sizes)
		p, tiles := tilesOf(r)
		if len(tiles) == 0 {
			t.Errorf("%s has no such tile", n.Name)
		}
		for i, tile := range tiles {
			if period := min(len(tiles), len(nests)); i%period == turn%period {
				launches := p.launches(tile, 1+(i+turn)%3/2)
				r.check(fmt.Sprint(n.Name, " tile ", i), r.commands(launches))
				if !slices.ContainsFunc(launches, func(l *emit.Launch) bool { return contains(l.Kernel, op) }) {
					t.Errorf("%s has no %s", n.Name, op)
				}
			}
		}
	}
}

func TestFragmentTiles(t *testing.T) {
	s := sym.Values{}
	plain := func(r *trial) (*gemm, []tile) {
		p := r.newGemm(r.nest)
		return p, p.fragmentTiles()
	}
	inParts := func(r *trial) (*gemm, []tile) {
		p := r.newGemm(r.nest).inParts()[0]
		return p, p.fragmentTiles()
	}
	eachBareMMA(t, func(t *testing.T, d backend.Device) {
		checkEach(t, d, s, ir.WarpMultiply, plain,
			matrixProduct(f16, transposedB, 1, 130, 136, 200),
			matrixProduct(f16, residual, 2, 40, 24, 136),
			matrixProduct(f16, computedB|gelu, 1, 33, 50, 76),
			matrixProduct(tensor.BFloat16, 0, 1, 20, 41, 72),
			matrixProduct(tensor.BFloat16, transposedB, 1, 20, 41, 24),
			convolution(f16, 0, 1, 8, 4, 24, 5, 2),
			convolution(f16, residual, 2, 5, 64, 32, 3, 1),
			matrixProduct(f16, transposedB, 1, sized(s, 19), sized(s, 24), sized(s, 264)))
		if d.Adapter().Caps.Matrices[0].Rate >= 1024 {
			checkEach(t, d, s, ir.WarpMultiply, inParts,
				matrixProduct(f32, transposedB, 1, 35, 70, 100), matrixProduct(f32, residual, 2, 20, 33, 64),
				convolution(f32, 0, 1, 5, 8, 12, 3, 1))
		}
	})
}

func TestSlicedTiles(t *testing.T) {
	s := sym.Values{}
	sliced := func(r *trial) (*gemm, []tile) {
		p := r.newGemm(r.nest)
		return p, p.slicedTiles()
	}
	eachBareMMA(t, func(t *testing.T, d backend.Device) {
		checkEach(t, d, s, ir.WarpMultiply, sliced,
			matrixProduct(f16, residual|gelu, 2, 70, 50, 1096),
			matrixProduct(tensor.BFloat16, 0, 1, 20, 41, 72),
			convolution(f16, residual, 2, 5, 64, 32, 3, 1),
			matrixProduct(f16, 0, 1, sized(s, 19), sized(s, 24), sized(s, 264)))
	})
}

func TestThinProductsUseMultiplyAdds(t *testing.T) {
	for _, n := range []*loop.Nest{matrixProduct(f16, transposedB, 3, 7, 197, 7), matrixProduct(f16, transposedB, 2, 70, 7, 101)} {
		eachBareMMA(t, func(t *testing.T, d backend.Device) {
			for _, k := range checkScheduled(t, d, nil, n) {
				if contains(k, ir.WarpMultiply) || contains(k, ir.CooperativeProduct) {
					t.Errorf("%s is on matrices", n.Name)
				}
			}
		})
	}
}

// On an H100 this product took 0.33 ms on the largest fragment tile, and 0.37 or more on any other.
func TestLargeProductTakesTheLargestFragmentTile(t *testing.T) {
	caps := bareMMA().Adapter().Caps
	caps.Multiprocessors = 132
	for _, layout := range []form{0, transposedB} {
		p := job{caps, sym.NewGuards(nil)}.newGemm(matrixProduct(f16, layout, 1, 4096, 4096, 4096))
		if got, _ := p.cheapest(); got.rows != 256 || got.columns != 128 {
			t.Errorf("%s has a tile of %d by %d", p.nest.Name, got.rows, got.columns)
		}
	}
}

func TestFragmentPartsKeepTheAccuracyOfFloat32(t *testing.T) {
	eachBareMMA(t, func(t *testing.T, d backend.Device) {
		if !(job{caps: d.Adapter().Caps}).gainsFromParts(exactParts) {
			t.Skip("needs a data-centre card")
		}
		side, depths := 64, []int{128, 16384} // Only real tensor cores truncate.
		if isSimulated(d) {
			side, depths = 32, []int{64}
		}
		for _, depth := range depths {
			for name, draw := range distributions(depth) {
				if isSimulated(d) || !strings.HasPrefix(name, "subnormal") { // NVIDIA's driver flushes them.
					checkAccuracy(t, d, side, depth, name, draw)
				}
			}
		}
	})
}

func TestFragmentAttention(t *testing.T) {
	s := sym.Values{}
	eachBareMMA(t, func(t *testing.T, d backend.Device) {
		checkScheduled(t, d, s,
			attending(f16, "", 1, 1, 20, 100, 128, 128),
			attending(tensor.BFloat16, "causal", 1, 3, 70, 90, 16, 24),
			attending(f16, "added", 1, 2, sized(s, 7), sized(s, 41), 20, 72),
			attending(f16, "added", 1, 1, sized(s, 1), sized(s, 530), 16, 16),
			attending(f16, "causal", 1, 3, 66, 40, 72, 16),
			attending(f16, "", 1, 1, 9, 40, 256, 200),
			attending(f16, "finite blocks", 1, 1, 192, 192, 8, 8),
			steepAttention(),
			acrossMemory(attending(f16, "causal", 1, 1, 19, sized(s, 44), 33, 7)))
	})
}

// acrossMemory gives an attention operands that are contiguous along the queries and the keys.
func acrossMemory(n *loop.Nest) *loop.Nest {
	a := n.Attention
	a.Q = packed(a.Operand, a.Batch, []*sym.Var{a.Depth, a.Query})
	a.K = packed(a.Operand, a.Batch, []*sym.Var{a.Depth, a.Key})
	a.V = packed(a.Operand, a.Batch, []*sym.Var{a.Feature, a.Key})
	return n
}

// BenchmarkVulkanAttention is BenchmarkAttention on Vulkan.
func BenchmarkVulkanAttention(b *testing.B) {
	d := vulkanDevice(b)
	for _, n := range largeAttentions() {
		r := newTrial(b, d, n, nil)
		fmt.Printf("%s: %.1f µs\n", n.Name, r.microseconds(r.commands(r.scheduled())))
	}
}

// Templates written for CUDA are also chosen where there is only mma.sync, and must then use nothing else of NVIDIA's.
func TestTemplatesSuitBareMMA(t *testing.T) {
	caps := bareMMA().Adapter().Caps
	caps.Multiprocessors = 132 // Groups are larger where there is more to fill.
	more := []*loop.Nest{packedProduct(tensor.BFloat16, 4, 8, 4096, 4096), packedProduct(f16, 4, 32, 4096, 4096)}
	for _, n := range append(templates(), more...) {
		if n.Attention != nil && n.Attention.Gradient != nil && gradientTemplate(caps, n.Attention) == nil {
			continue // The compiler decomposes it.
		}
		for _, l := range New(caps).Schedule(n, sym.NewGuards(nil)) {
			if err := ir.Verify(l.Kernel, caps); err != nil {
				t.Errorf("%s: %v", n.Name, err)
			}
		}
	}
}
