package gpu

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/ptxtest"
	"github.com/weft/weft/internal/test/require"
)

// eachPartDevice is eachDevice for the cards that gain from parts: with mma.sync, and with wgmma.
func eachPartDevice(t *testing.T, test func(*testing.T, backend.Device) []*ir.Kernel) {
	for _, arch := range []ptx.Arch{ptx.Ampere, ptx.Hopper} {
		t.Run(fmt.Sprint("sm", arch), func(t *testing.T) { eachDevice(t, arch, test) })
	}
}

func TestPartTiles(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		matrixProduct(f32, transposedB, 1, 260, 136, 72),
		inLoop(s, matrixProduct(f32, residual, 1, 40, 96, 328)),
		matrixProduct(f32, transposedA|transposedB, 3, 24, 41, 68),
		matrixProduct(f32, computedB|gelu, 1, 33, 50, 80),
		convolution(f32, residual, 2, 9, 8, 32, 3, 1),
		convolution(f32, transposedResult, 1, 4, 64, 6, 3, 1),
		matrixProduct(f32, 0, 2, sized(s, 19), sized(s, 24), sized(s, 136)),
	}
	eachPartDevice(t, func(t *testing.T, d backend.Device) (kernels []*ir.Kernel) {
		for turn, n := range nests {
			r := newTrial(t, d, n, s)
			ways := r.newGemm(n).inParts()
			if len(ways) == 0 {
				t.Errorf("%s cannot be computed in parts", n.Name)
			}
			for way, p := range ways {
				for i, tile := range p.tiles() {
					if isSimulated(d) && i != (turn+way)%len(p.tiles()) {
						continue // Simulation is slow.
					}
					launches := p.launches(tile, 1+(turn+i)%3/2)
					r.check(fmt.Sprint(n.Name, " way ", way, " tile ", i), r.commands(launches))
					kernels = append(kernels, launches[1].Kernel)
				}
			}
		}
		return kernels
	})
}

func TestTF32AttentionTakesTwoParts(t *testing.T) {
	n := attending(f32, "", 1, 1, 40, 70, 32, 32)
	eachDevice(t, ptx.Hopper, func(t *testing.T, d backend.Device) (kernels []*ir.Kernel) {
		for _, allow := range []bool{false, true} {
			n.Attention.AllowTF32 = allow
			kernels = append(kernels, checkScheduled(t, d, nil, n)...)
		}
		if exact, fewer := len(kernels[0].Locals), len(kernels[1].Locals); fewer != exact-3 {
			t.Errorf("it has %d shared arrays, and %d without TF32; Q, K and V should each lose one", fewer, exact)
		}
		return kernels
	})
}

func TestTF32TakesTwoParts(t *testing.T) {
	n := matrixProduct(f32, transposedB, 1, 40, 40, 72)
	n.Product.AllowTF32 = true
	eachDevice(t, ptx.Hopper, func(t *testing.T, d backend.Device) []*ir.Kernel {
		r := newTrial(t, d, n, nil)
		r.slack = 4
		p := r.newGemm(n).inParts()[0]
		if parts := len(p.parts.operands); parts != 2 {
			t.Errorf("it takes %d parts", parts)
		}
		launches := p.launches(p.cheapest())
		r.check(n.Name, r.commands(launches))
		return kernelsOf(launches)
	})
}

// distribution draws an element of the first (0) or the second (1) operand.
type distribution func(random *rand.Rand, operand int) float64

func scaled(exponents ...int) distribution {
	return func(random *rand.Rand, operand int) float64 {
		return math.Ldexp(random.NormFloat64(), exponents[operand])
	}
}

// sprinkled puts one of values in about every so many places.
func sprinkled(every int, values ...float64) distribution {
	return func(random *rand.Rand, _ int) float64 {
		if random.IntN(every) == 0 {
			return values[random.IntN(len(values))]
		}
		return random.NormFloat64() / 8
	}
}

func distributions(depth int) map[string]distribution {
	return map[string]distribution{
		"normal":   scaled(0, 0),
		"positive": func(random *rand.Rand, _ int) float64 { return random.Float64() },
		"wide": func(random *rand.Rand, _ int) float64 {
			return math.Ldexp(random.NormFloat64(), random.IntN(60)-30)
		},
		"subnormal a":    scaled(-135, 100),
		"subnormal b":    scaled(100, -135),
		"subnormal sums": scaled(-70, -70),
		"huge a":         scaled(125, -100),
		"huge sums":      scaled(48, 48),
		"not finite":     sprinkled(2*depth, math.Inf(1), math.Inf(-1), math.NaN(), math.MaxFloat32),
	}
}

// checkAccuracy holds a product in parts to twice the error of the multiply-add kernel, both against float64.
func checkAccuracy(t *testing.T, d backend.Device, side, depth int, name string, draw distribution) {
	n := matrixProduct(f32, 0, 1, side, side, depth)
	n.Stores[0].Value = n.Product.Result
	r := newTrial(t, d, n, nil)
	values := r.draw(draw, n.Product.A, n.Product.B)
	run := func(p *gemm) []byte { return r.outputs(r.commands(p.launches(last(p.tiles()), 1)))[0] }
	plain := run(r.newGemm(n))
	inParts := run(r.newGemm(n).inParts()[0])

	exact := func(i int) (sum, size float64) {
		for k := range depth {
			term := float64(values[0][i/side*depth+k]) * float64(values[1][i%side*depth+k])
			sum += term
			size += math.Abs(term)
		}
		return sum, size
	}
	compareErrors(t, fmt.Sprintf("%s, depth %d", name, depth), side*side, plain, inParts, exact)
}

// draw fills the buffers of some operands, and returns their values.
func (r *trial) draw(draw distribution, operands ...*loop.Expr) [][]float32 {
	random := rand.New(rand.NewPCG(3, 4))
	values := make([][]float32, len(operands))
	for i, read := range operands {
		for range r.span(read.Tensor).Size / 4 {
			values[i] = append(values[i], float32(draw(random, i)))
		}
		require.Must(0, r.device.Write(r.span(read.Tensor), require.Must(binary.Append(nil, binary.LittleEndian, values[i]))))
	}
	return values
}

// compareErrors holds results from parts to twice the error of plain ones, and to the same infinities and NaNs.
// exact gives a result in float64, and the size that its error is relative to.
func compareErrors(t *testing.T, name string, count int, plain, inParts []byte, exact func(i int) (value, size float64)) {
	var plainError, partsError float64
	for i := range count {
		want, got := numberAt(f32, plain[4*i:]), numberAt(f32, inParts[4*i:])
		if math.IsNaN(want) || math.IsInf(want, 0) {
			if fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("%s: element %d is %v, want %v", name, i, got, want)
			}
			continue
		}
		value, size := exact(i)
		plainError = math.Hypot(plainError, (want-value)/size)
		partsError = math.Hypot(partsError, (got-value)/size)
	}
	t.Logf("%s: %.2f times the error of multiply-adds", name, partsError/plainError)
	if !(partsError <= 2*plainError) {
		t.Errorf("%s: the error is %g, and with multiply-adds %g", name, partsError, plainError)
	}
}

func TestPartsKeepTheAccuracyOfFloat32(t *testing.T) {
	eachPartDevice(t, func(t *testing.T, d backend.Device) []*ir.Kernel {
		side, depths := 64, []int{64, 128, 1000, 16384} // Only real tensor cores truncate.
		if isSimulated(d) {
			side, depths = 32, depths[:1]
		}
		for _, depth := range depths {
			for name, draw := range distributions(depth) {
				checkAccuracy(t, d, side, depth, name, draw)
			}
		}
		return nil
	})
}

// PTX orders a thread's loads before what TMA later writes only across a proxy fence.
func TestPartTileFencesItsLoadsBeforeItReleasesAStage(t *testing.T) {
	caps := ptxtest.Capabilities(ptx.Hopper)
	launches := New(caps).Schedule(matrixProduct(f32, 0, 1, 4096, 768, 3072), sym.NewGuards(nil))
	hasLoaded, releases := false, 0
	last(launches).Kernel.Body.Walk(func(in *ir.Instr) {
		switch {
		case in.Op == ir.Load && in.Access.Memory.Space == ir.Shared:
			hasLoaded = true
		case in.Op == ir.AsyncFence && hasLoaded:
			hasLoaded = false
			releases++
		case in.Op == ir.PhaseArrive && hasLoaded:
			t.Error("an arrival follows loads of shared memory with no fence")
		}
	})
	if releases == 0 {
		t.Error("no fence follows loads of shared memory")
	}
}

// A stage that is released too soon shows only while other processes use the card too.
func TestPartTileGivesTheSameBitsEveryRun(t *testing.T) {
	const runs = 40
	d := card(t, 0)
	for _, n := range []*loop.Nest{matrixProduct(f32, 0, 1, 4096, 768, 3072), matrixProduct(f32, transposedB, 1, 4096, 3072, 768)} {
		r := newTrial(t, d, n, nil)
		commands := r.commands(r.scheduled())
		first := r.outputs(commands)[0]
		for run := range runs {
			if !bytes.Equal(r.outputs(commands)[0], first) {
				t.Fatalf("%s: run %d differs from the first", n.Name, run+2)
			}
		}
	}
}
