package gpu

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/ptxtest"
	"github.com/weft/weft/tensor"
)

// sized returns a symbolic size that has the given value in sizes.
func sized(sizes sym.Values, value int) sym.Expr {
	size := sym.NewSize(fmt.Sprint("n", value))
	sizes[size] = value
	return size.Expr()
}

// eachDevice runs test on a simulated card, whose kernels it also assembles, and on a real one.
func eachDevice(t *testing.T, arch ptx.Arch, test func(*testing.T, backend.Device) []*ir.Kernel) {
	var kernels []*ir.Kernel
	t.Run("reference", func(t *testing.T) { kernels = test(t, simulated(arch)) })
	t.Run("ptxas", func(t *testing.T) { ptxtest.Assemble(t, arch, kernels...) })
	t.Run("cuda", func(t *testing.T) { test(t, card(t, arch)) })
}

func checkScheduled(t *testing.T, d backend.Device, sizes sym.Values, nests ...*loop.Nest) (kernels []*ir.Kernel) {
	for _, n := range nests {
		r := newTrial(t, d, n, sizes)
		launches := r.scheduled()
		r.check(n.Name, r.commands(launches))
		for _, l := range launches {
			kernels = append(kernels, l.Kernel)
		}
	}
	return kernels
}

func TestPortableSchedules(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		sum(f16, false, 5, 264), sum(f32, false, 1<<16+3), sum(tensor.Int8, false, sized(s, 700), 7),
		sum(f32, false, sized(s, 1)), sum(f16, false, 3, sized(s, 5468)),
		sum(f16, true, 2, 72, 80), sum(f32, true, 33, sized(s, 9)), sum(tensor.Float64, true, 40, 41),
		softmax(f16, 5, 768, 1), softmax(f32, 70, 3, 1), softmax(f32, 1, 20001, 1),
		softmax(f32, sized(s, 3), sized(s, 100), 1),
		softmax(f16, 2, 49, 24), softmax(f32, 1, 700, 3), softmax(f32, 3, 4, sized(s, 8)),
		matrixProduct(f16, 0, 1, 1, 9, 520), matrixProduct(f32, transposedB, 2, sized(s, 1), 36, 70),
		matrixProduct(f32, 0, 1, 9, 1, 33), matrixProduct(f16, 0, 3, 40, 1, 7),
		matrixProduct(f16, transposedB, 9, 7, 5, 141), matrixProduct(tensor.Int32, 0, 8, 2, 3, sized(s, 70)),
		matrixProduct(f32, transposedB, 20, 1, 61, 11), matrixProduct(f32, 0, 1, 5, 6, 2), matrixProduct(f32, 0, 1, 5, 6, sized(s, 0)),
		matrixProduct(f32, 0, 1, 4, 6, 900),
		matrixProduct(tensor.Int32, transposedA, 2, 9, 7, 21),
		matrixProduct(tensor.Float64, transposedResult, 1, 20, 9, 8),
		convolution(f32, residual, 2, 6, 3, 5, 3, 2), depthwise(f16, 24, 32), depthwise(f32, 5, 6),
		matrixProduct(f32, computedB, 1, 1, 5, 64),
	}
	eachDevice(t, ptx.Turing, func(t *testing.T, d backend.Device) []*ir.Kernel { return checkScheduled(t, d, s, nests...) })
	for _, subgroup := range []int{1, 4, 64} {
		t.Run(fmt.Sprint("subgroup", subgroup), func(t *testing.T) { checkScheduled(t, modest(subgroup), s, nests...) })
	}
}

func TestStreamedWeights(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		withWeights(matrixProduct(f16, residual, 1, sized(s, 1), 301, 520)),
		withWeights(matrixProduct(f32, residual, 1, 1, 9, 333)),
		withWeights(matrixProduct(f16, gelu, 1, 1, 3, 40000)),
	}
	for _, arch := range []ptx.Arch{ptx.Turing, ptx.Hopper} {
		t.Run(fmt.Sprint("sm", arch), func(t *testing.T) {
			eachDevice(t, arch, func(t *testing.T, d backend.Device) []*ir.Kernel { return checkScheduled(t, d, s, nests...) })
		})
	}
	t.Run("vulkan", func(t *testing.T) { checkScheduled(t, anyVulkanDevice(t), s, nests...) })
}

func TestCoarsenedThreads(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		windowed(f16, false, false, 19, 32, 7, 1, 1),
		windowed(f32, true, true, 19, 12, 5, 1, 2),
		windowed(f16, true, true, sized(s, 37), 9, 3, 2, 1),
		windowed(f32, false, true, 26, 32, 3, 2, 2),
		windowed(f16, true, false, 12, 24, 3, 1, 1),
		asRows(windowed(f16, true, true, 7, 50, 7, 1, 1)),
		gathering(f16, 43, 201),
		reversal(f32, 40, 2, 13, 3),
		paddedTransposition(f16, 35, 21, 24),
	}
	eachDevice(t, ptx.Turing, func(t *testing.T, d backend.Device) []*ir.Kernel { return checkScheduled(t, d, s, nests...) })
	t.Run("vulkan", func(t *testing.T) { checkScheduled(t, anyVulkanDevice(t), s, nests...) })
}

// checkTiles gives every nest and every tile a trial.
func checkTiles(t *testing.T, d backend.Device, sizes sym.Values, nests ...*loop.Nest) (kernels []*ir.Kernel) {
	for turn, n := range nests {
		r := newTrial(t, d, n, sizes)
		p := r.newGemm(n)
		tiles := p.tiles()
		for i, tile := range tiles {
			if period := min(len(tiles), len(nests)); i%period == turn%period {
				launches := p.launches(tile, 1+(i+turn)%3/2)
				r.check(fmt.Sprint(n.Name, " tile ", i), r.commands(launches))
				kernels = append(kernels, launches[0].Kernel)
			}
		}
	}
	return kernels
}

func TestScalarTiles(t *testing.T) {
	s := sym.Values{}
	eachDevice(t, ptx.Turing, func(t *testing.T, d backend.Device) []*ir.Kernel {
		return checkTiles(t, d, s,
			matrixProduct(f32, transposedB, 1, 130, 132, 20),
			matrixProduct(f16, computedB, 1, sized(s, 35), 67, 37),
			convolution(f32, 0, 1, 9, 4, 8, 3, 1),
			convolution(f32, transposedResult, 1, 5, 4, 24, 3, 1),
			matrixProduct(f32, 0, 2, 30, 41, 7))
	})
}

func TestTensorCoreTiles(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		matrixProduct(f16, transposedB, 1, 130, 264, 72),
		matrixProduct(f16, residual, 1, 40, 224, 136),
		matrixProduct(tensor.BFloat16, transposedA|transposedB, 3, 24, 40, 40),
		matrixProduct(f16, computedB|gelu, 1, 33, 50, 77),
		matrixProduct(f16, 0, 1, 520, 8, 48),
		convolution(f16, residual, 3, 14, 8, 32, 3, 1),
		convolution(f16, 0, 1, 3, 128, 8, 3, 1),
		convolution(f16, transposedResult, 1, 16, 4, 24, 5, 2),
		matrixProduct(f16, transposedB, 5, sized(s, 19), sized(s, 24), sized(s, 40)),
		matrixProduct(f16, 0, 1, 16, 40, 712),
		matrixProduct(f16, transposedA, 1, 72, 65, sized(s, 43)),
		matrixProduct(f16, 0, 2, sized(s, 70), 32, 64),
		matrixProduct(f16, residual, 1, 300, 96, 56),
	}
	for _, arch := range []ptx.Arch{ptx.Ampere, ptx.Hopper} {
		t.Run(fmt.Sprint("sm", arch), func(t *testing.T) {
			eachDevice(t, arch, func(t *testing.T, d backend.Device) []*ir.Kernel { return checkTiles(t, d, s, nests...) })
		})
	}
}

// Under split-K a share may start amid the taps of a block of channels, and the last may end past the depth.
func TestStridedConvolutionOnTilesOf96Columns(t *testing.T) {
	for _, arch := range []ptx.Arch{ptx.Ampere, ptx.Hopper} {
		t.Run(fmt.Sprint("sm", arch), func(t *testing.T) {
			eachDevice(t, arch, func(t *testing.T, d backend.Device) (kernels []*ir.Kernel) {
				r := newTrial(t, d, convolution(f16, residual, 1, 12, 128, 72, 3, 2), nil)
				p := r.newGemm(r.nest)
				at := slices.IndexFunc(p.tiles(), func(t tile) bool { return t.columns == 96 })
				if at < 0 || !p.a.strided {
					t.Fatalf("%s is not strided, or has no such tile", r.nest.Name)
				}
				launches := p.launches(p.tiles()[at], 4)
				r.check(r.nest.Name, r.commands(launches))
				return kernelsOf(launches)
			})
		})
	}
}

func TestFloat64Tiles(t *testing.T) {
	const f64 = tensor.Float64
	s := sym.Values{}
	nests := []*loop.Nest{
		matrixProduct(f64, transposedB, 1, 130, 72, 40),
		matrixProduct(f64, transposedA|residual, 2, sized(s, 35), 41, sized(s, 77)),
		convolution(f64, transposedResult, 1, 6, 3, 10, 3, 1),
	}
	for _, arch := range []ptx.Arch{ptx.Ampere, ptx.Hopper} {
		t.Run(fmt.Sprint("sm", arch), func(t *testing.T) {
			eachDevice(t, arch, func(t *testing.T, d backend.Device) []*ir.Kernel { return checkTiles(t, d, s, nests...) })
		})
	}
}

func TestAttention(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		attending(f16, "", 1, 1, 20, 384, 128, 128),
		attending(f16, "causal", 1, 2, 260, 270, 16, 24),
		attending(f16, "added", 2, 2, 128, 128, 64, 8),
		attending(tensor.BFloat16, "added", 1, 3, sized(s, 7), sized(s, 41), 20, 72),
		attending(f16, "causal", 1, 1, sized(s, 70), sized(s, 140), 32, 32),
		attending(f16, "added", 1, 1, sized(s, 1), sized(s, 530), 16, 16),
		attending(f16, "causal", 1, 1, 3, 520, 16, 16),
		attending(f16, "", 1, 1, 70, 197, 16, 16),
		attending(f16, "causal", 1, 2, 300, 70, 16, 40),
		attending(f16, "window", 1, 1, 200, 200, 8, 8),
		attending(f16, "paged", 2, 1, sized(s, 70), sized(s, 256), 16, 16),
		attending(f16, "paged", 1, 2, sized(s, 1), sized(s, 256), 64, 64),
		attending(f16, "paged", 3, 4, sized(s, 1), sized(s, 640), 16, 16),
		attending(f16, "blocks", 1, 1, 390, 390, 8, 8),
		attending(f16, "finite blocks", 1, 1, 256, 192, 8, 8),
	}
	for _, arch := range []ptx.Arch{ptx.Ampere, ptx.Hopper} {
		t.Run(fmt.Sprint("sm", arch), func(t *testing.T) {
			eachDevice(t, arch, func(t *testing.T, d backend.Device) []*ir.Kernel { return checkScheduled(t, d, s, nests...) })
		})
	}
}

func TestWideHeads(t *testing.T) {
	eachDevice(t, ptx.Hopper, func(t *testing.T, d backend.Device) []*ir.Kernel {
		return checkScheduled(t, d, nil,
			attending(f16, "causal", 1, 3, 66, 70, 256, 200),
			attending(f16, "", 1, 1, 9, 70, 80, 80))
	})
}

func TestAttentionWithoutTensorCores(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		attending(f32, "causal", 1, 2, 70, 90, 40, 40),
		attending(f16, "added", 1, 1, sized(s, 7), sized(s, 41), 20, 136),
		attending(f32, "finite blocks", 1, 1, 200, 200, 4, 6),
		attending(f32, "window", 1, 1, 150, 150, 4, 4),
		attending(f32, "added", 1, 1, sized(s, 1), sized(s, 530), 16, 24),
		attending(f16, "causal", 2, 1, 3, 50, 256, 80),
		attending(f32, "cache", 1, 3, 2, 600, 8, 8),
		attending(f32, "cache", 1, 2, 6, 300, 8, 8),
		attending(f32, "", 1, 2, 2, 9, 256, 250),
	}
	eachDevice(t, ptx.Turing, func(t *testing.T, d backend.Device) []*ir.Kernel { return checkScheduled(t, d, s, nests...) })
	t.Run("vulkan", func(t *testing.T) {
		d := anyVulkanDevice(t)
		for _, n := range nests {
			if New(d.Adapter().Caps).KeepsWhole(n.Attention) {
				checkScheduled(t, d, s, n)
			}
		}
	})
}

func TestOnePlusErf(t *testing.T) {
	axis := indices(2001)
	x := loop.Number(f32, axis[0].Expr()).Plus(-1000).Times(0.007)
	x = loop.Select(loop.Below(axis[0].Expr(), sym.Const(1)), x.Like(-65504), x)
	n := &loop.Nest{Axes: axis, Stores: []loop.Store{storing(f32, x, axis), storing(f32, onePlusErf(x, ir.Capabilities{}), axis)}}
	r := newTrial(t, simulated(ptx.Ampere), n, nil)
	outputs := r.outputs(r.commands(r.scheduled()))
	for at := 0; at < 4*2001; at += 4 {
		x, got := numberAt(f32, outputs[0][at:]), numberAt(f32, outputs[1][at:])
		if want := math.Erfc(-x); !(math.Abs(got-want) <= min(3e-6, 2.5e-5*want+3e-9)) || x < -100 && got != 0 {
			t.Errorf("1+erf(%v) is %v, want %v", x, got, want)
		}
	}
	if text := withQuickActivations(matrixProduct(f16, gelu, 1, 2, 2, 2), ir.Capabilities{}).String(); strings.Contains(text, "erf") {
		t.Errorf("a float16 GELU keeps its erf: %s", text)
	}
}

func TestQuickMish(t *testing.T) {
	axis := indices(2001)
	x := loop.Number(f32, axis[0].Expr()).Plus(-1000).Times(0.08)
	quick := replaceActivations(loop.Call(maths.Tanh, softplus(x)), ir.Capabilities{}, map[sym.Key]*loop.Expr{})
	n := &loop.Nest{Axes: axis, Stores: []loop.Store{storing(f32, x, axis), storing(f32, quick, axis)}}
	if strings.Contains(n.String(), "tanh") {
		t.Errorf("Mish keeps its tanh: %s", n)
	}
	r := newTrial(t, simulated(ptx.Ampere), n, nil)
	outputs := r.outputs(r.commands(r.scheduled()))
	for at := 0; at < 4*2001; at += 4 {
		x, got := numberAt(f32, outputs[0][at:]), numberAt(f32, outputs[1][at:])
		if want := math.Tanh(math.Log1p(math.Exp(x))); !(math.Abs(got-want) <= 1e-5*want) {
			t.Errorf("tanh(softplus(%v)) is %v, want %v", x, got, want)
		}
	}
}

func TestLongRowsAreSharedAmongGroups(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		softmax(f32, 1, sized(s, 33001), 1), softmax(f32, 1, 8200, 4), matrixProduct(f16, 0, 1, 1, 1, sized(s, 140008)),
	}
	for _, n := range nests {
		if launches := newTrial(t, simulated(ptx.Turing), n, s).scheduled(); len(launches) < 3 {
			t.Errorf("%s has %d kernels", n.Name, len(launches))
		}
	}
	eachDevice(t, ptx.Turing, func(t *testing.T, d backend.Device) []*ir.Kernel { return checkScheduled(t, d, s, nests...) })
}

func TestRecurrentProducts(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		inLoop(s, withWeights(matrixProduct(f16, 0, 1, 19, 40, 584))),
		inLoop(s, withWeights(matrixProduct(f16, residual, 1, sized(s, 3), 16, 1096))),
	}
	eachDevice(t, ptx.Hopper, func(t *testing.T, d backend.Device) []*ir.Kernel { return checkScheduled(t, d, s, nests...) })
}
