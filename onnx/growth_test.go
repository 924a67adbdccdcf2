package onnx_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// growing is a model whose time and memory should grow no faster than n log n.
type growing struct {
	name, file string
	inputs     func(n int) named
	length     int // the first n that BenchmarkGrowth tries
}

var growingModels = []growing{
	{"OnePass", "maximum", keyInputs, 100_000}, // which shows what the caches alone do to the growth
	{"DFT", "fourier", signalInputs, 4800},
	{"DFTOfLargePrimes", "fourier", signalInputs, 10_007},
	{"Top50", "top_50", keyInputs, 100_000},
	{"Sort", "sort", keyInputs, 100_000},
	{"ScatterElements", "scatter_add", func(n int) named { return scatterInputs(n, 1) }, 100_000},
	{"ScatterRows", "scatter_add", func(n int) named { return scatterInputs(n, 16) }, 10_000},
}

func signalInputs(n int) named { return named{"x": normals(1, n, 2)} }

func keyInputs(n int) named { return named{"x": normals(n)} }

func scatterInputs(n, width int) named {
	const slots = 1000
	random := rand.New(rand.NewPCG(3, 4))
	at := make([]int64, n)
	for i := range at {
		at[i] = random.Int64N(slots)
	}
	return named{"table": normals(slots, width), "at": require.Must(tensor.FromSlice(at, n, 1)), "x": normals(n, width)}
}

func normals(shape ...int) *tensor.Tensor {
	random := rand.New(rand.NewPCG(1, 2))
	x := require.Must(tensor.Zeros(tensor.Float32, shape...))
	values := require.Must(tensor.Values[float32](x))
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return x
}

// start runs the model once on a device of its own. It returns what runs it again, and the memory that it all takes.
func (g growing) start(tb testing.TB, n int, options ...weft.Option) (run func(), bytes int64) {
	const budget = 2 << 30 // with which the device counts its memory
	dev := require.Must(weft.Open(append(options, weft.WithMemoryBudget(budget))...))
	model := require.Must(onnx.Load(dev, "testdata/corners/"+g.file+".onnx"))
	inputs := named{}
	for name, x := range g.inputs(n) {
		inputs[name] = require.Must(dev.Upload(x))
	}
	outputs := require.Must(model.RunWith(tb.Context(), inputs, weft.RunOptions{OnDevice: true}))
	tb.Cleanup(func() { require.NoError(tb, dev.Close()) })
	run = func() { require.Must(model.RunWith(tb.Context(), inputs, weft.RunOptions{Into: outputs})) }
	return run, budget - require.Must(dev.FreeBytes())
}

func TestMemoryGrowsNoFasterThanNLogN(t *testing.T) {
	for _, g := range growingModels {
		n := min(g.length, 20_000)
		_, few := g.start(t, n, weft.WithAdapter("cpu"))
		_, many := g.start(t, 10*n, weft.WithAdapter("cpu"))
		allowed := 10 * math.Log(float64(10*n)) / math.Log(float64(n))
		if float64(many) > allowed*float64(few) {
			t.Errorf("%s takes %d bytes for %d elements, and %d for ten times as many", g.name, few, n, many)
		}
	}
}

// BenchmarkGrowth gives each model's shortest time and its memory at three sizes, on the device that WEFT_DEVICE names.
func BenchmarkGrowth(b *testing.B) {
	for _, g := range growingModels {
		for _, n := range []int{g.length, 10 * g.length, 100 * g.length} {
			b.Run(fmt.Sprintf("%s/%d", g.name, n), func(b *testing.B) {
				run, bytes := g.start(b, n)
				shortest := time.Hour
				for b.Loop() {
					start := time.Now()
					run()
					shortest = min(shortest, time.Since(start))
				}
				b.ReportMetric(float64(shortest.Nanoseconds())/1e3, "least-µs")
				b.ReportMetric(float64(bytes)/(1<<20), "MiB")
			})
		}
	}
}
