package gpu

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

// microseconds returns the least time that commands take, when they run several times in a row.
func (r *trial) microseconds(commands []backend.Command) float64 {
	const repeats = 8
	stamp := []backend.Command{backend.Timestamp{}}
	recording := require.Must(r.device.Record(slices.Concat(commands, stamp, slices.Repeat(commands, repeats), stamp)))
	defer recording.Release()
	least := math.Inf(1)
	for range 3 {
		require.Must(0, recording.Run(r.Context()))
		least = min(least, require.Must(recording.Timestamps())[1].Seconds()*1e6/repeats)
	}
	return least
}

func largeProducts() []*loop.Nest {
	return []*loop.Nest{
		matrixProduct(f16, transposedB, 1, 4096, 4096, 4096), matrixProduct(f16, 0, 1, 4096, 4096, 4096),
		matrixProduct(f16, transposedB, 1, 8192, 768, 768), matrixProduct(f16, 0, 1, 8192, 768, 768),
		matrixProduct(f16, gelu, 1, 8192, 3072, 768), matrixProduct(f16, residual, 1, 8192, 768, 3072),
		matrixProduct(f16, residual, 1, 200704, 256, 64), matrixProduct(f16, 0, 1, 200704, 64, 256),
		matrixProduct(f16, residual, 1, 12544, 1024, 256),
		convolution(f16, 0, 64, 224, 4, 64, 7, 2), convolution(f16, 0, 64, 56, 64, 64, 3, 1),
		convolution(f16, 0, 64, 28, 128, 128, 3, 1),
		convolution(f16, 0, 64, 14, 256, 256, 3, 1), convolution(f16, 0, 64, 7, 512, 512, 3, 1),
	}
}

func smallProducts() []*loop.Nest {
	return []*loop.Nest{
		matrixProduct(f16, 0, 1, 128, 768, 768), matrixProduct(f16, gelu, 1, 128, 3072, 768),
		matrixProduct(f16, residual, 1, 128, 768, 3072),
		matrixProduct(f16, transposedB, 1, 16, 4096, 4096), matrixProduct(f16, transposedB, 1, 8192, 64, 8192),
		convolution(f16, 0, 1, 56, 64, 64, 3, 1), convolution(f16, 0, 1, 14, 256, 256, 3, 1),
		convolution(f16, 0, 1, 7, 512, 512, 3, 1),
	}
}

func (r *trial) timeTiles() {
	p := r.newGemm(withQuickActivations(r.nest, r.caps))
	fmt.Println(r.nest.Name)
	r.timeTilesOf(p)
	for _, way := range p.inParts() {
		fmt.Println(r.nest.Name, "in parts")
		r.timeTilesOf(way)
	}
}

func (r *trial) timeTilesOf(p *gemm) {
	for i, t := range p.tiles() {
		for _, splits := range p.splitKCandidates(t) {
			if cycles := p.cycles(t, splits); cycles < 1.6*p.cycles(p.cheapest()) {
				commands := r.commands(p.launches(t, splits))
				r.check(fmt.Sprint(r.nest.Name, " tile ", i), commands)
				time := r.microseconds(commands)
				fmt.Printf("  tile %2d %3dx%-3d in %d: %.1f µs, %.0f cycles\n", i, t.rows, t.columns, splits, time, cycles)
			}
		}
	}
}

// BenchmarkTiles prints each tile's time beside the cost model's cycles, for fitting that. Run it with -benchtime 1x.
func BenchmarkTiles(b *testing.B) {
	timeAll := func(name string, arch ptx.Arch, nests []*loop.Nest) {
		b.Run(name, func(b *testing.B) {
			for i, n := range nests {
				b.Run(fmt.Sprint(i), func(b *testing.B) { newTrial(b, card(b, arch), n, nil).timeTiles() })
			}
		})
	}
	timeAll("large", 0, largeProducts())
	timeAll("small", 0, smallProducts())
	timeAll("ampere", ptx.Ampere, slices.Concat(largeProducts()[:1], largeProducts()[11:12]))
	timeAll("float32", 0, []*loop.Nest{
		matrixProduct(f32, transposedB, 1, 4096, 4096, 4096), matrixProduct(f32, 0, 1, 128, 1536, 384),
	})
}

func BenchmarkStreams(b *testing.B) {
	d := card(b, 0)
	for _, n := range []*loop.Nest{
		sum(f32, false, 1<<13, 1<<12), sum(f16, true, 8192, 4096), softmax(f16, 16384, 4096, 1),
		softmax(f16, 8192, 768, 1), softmax(f16, 64, 49, 2048),
		matrixProduct(f16, 0, 1, 1, 14336, 8192), matrixProduct(f16, transposedB, 1, 1, 14336, 8192),
		matrixProduct(f16, transposedB, 1, 1, 4096, 4096),
		matrixProduct(f16, computedB, 1, 1, 14336, 8192), matrixProduct(f16, 0, 1, 1, 2048, 2048),
		matrixProduct(f16, 0, 1, 1, 2048, 8192),
	} {
		r := newTrial(b, d, n, nil)
		commands, bytes := r.commands(r.scheduled()), 0
		r.check(n.Name, commands)
		for _, span := range r.spans {
			bytes += span.Size
		}
		time := r.microseconds(commands)
		fmt.Printf("%s: %.1f µs, %.0f GB/s\n", n.Name, time, float64(bytes)/time/1e3)
	}
}

func largeAttentions() []*loop.Nest {
	return []*loop.Nest{
		attending(f16, "", 4, 8, 4096, 4096, 128, 128), attending(f16, "causal", 4, 8, 4096, 4096, 128, 128),
		attending(f16, "added", 64, 12, 128, 128, 64, 64), attending(f16, "added", 1, 12, 128, 128, 64, 64),
		attending(f16, "", 16, 12, 197, 197, 64, 64),
	}
}

func BenchmarkAttention(b *testing.B) {
	for _, arch := range []ptx.Arch{0, ptx.Ampere} {
		d := card(b, arch)
		for _, n := range largeAttentions() {
			r := newTrial(b, d, n, nil)
			fmt.Printf("arch %d, %s: %.1f µs\n", arch, n.Name, r.microseconds(r.commands(r.scheduled())))
		}
	}
}

// operations returns twice the multiply-adds of a product, or of an attention without its mask.
func (r *trial) operations() float64 {
	if a := r.nest.Attention; a != nil {
		scores := sym.Count(a.Batch).Mul(a.Query.Size).Mul(a.Key.Size)
		return 2 * float64(r.sizes.Of(scores.Mul(a.Depth.Size.Add(a.Feature.Size))))
	}
	return 2 * float64(r.sizes.Of(sym.Count(r.nest.Points()).Mul(sym.Count(r.nest.Product.Depth))))
}

func formNests() []*loop.Nest {
	const s8, i32 = tensor.Int8, tensor.Int32
	return []*loop.Nest{
		matrixProduct(f16, 0, 1, 4096, 4096, 4096), matrixProduct(f16, gelu, 1, 8192, 3072, 768),
		matrixProduct(f16, 0, 1, 128, 768, 768),
		convolution(f16, 0, 64, 56, 64, 64, 3, 1), convolution(f16, 0, 64, 14, 256, 256, 3, 1),
		matrixProduct(f32, 0, 1, 4096, 4096, 4096), convolution(f32, 0, 32, 14, 256, 256, 3, 1),
		quantised(matrixProduct(i32, 0, 1, 4096, 4096, 4096), s8, s8, false),
		quantised(convolution(i32, 0, 64, 14, 256, 256, 3, 1), s8, s8, false),
		attending(f16, "", 4, 8, 4096, 4096, 128, 128), attending(f16, "", 4, 16, 2048, 2048, 64, 64),
		attending(f32, "", 4, 16, 1024, 1024, 64, 64),
	}
}

// BenchmarkForms times the templates on mma.sync beside those on the card's own instructions. Run it with -benchtime 1x.
func BenchmarkForms(b *testing.B) {
	devices := []backend.Device{card(b, ptx.Ampere), card(b, 0)}
	for _, n := range formNests() {
		fmt.Print(n.Name)
		for i, form := range []string{"mma.sync", "own"} {
			r := newTrial(b, devices[i], n, nil)
			time := r.microseconds(r.commands(r.scheduled()))
			fmt.Printf("; %s: %.1f µs, %.0f TFLOP/s", form, time, r.operations()/time/1e6)
		}
		fmt.Println()
	}
}

// BenchmarkLoad compiles kernels in the driver. Set CUDA_CACHE_DISABLE=1, and compare counts of threads with -cpu.
func BenchmarkLoad(b *testing.B) {
	d := card(b, 0)
	var kernels []*ir.Kernel
	for _, n := range largeProducts() {
		kernels = append(kernels, New(d.Adapter().Caps).Schedule(n, sym.NewGuards(nil))[0].Kernel)
	}
	for b.Loop() {
		for _, k := range require.Must(d.Load(kernels)) {
			k.Release()
		}
	}
}
