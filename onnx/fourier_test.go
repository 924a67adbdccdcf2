package onnx_test

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// binOf returns one bin of the transform of interleaved complex numbers, by its definition.
func binOf(signal []float32, bin int) (sum complex128) {
	n := len(signal) / 2
	for i := range n {
		sample := complex(float64(signal[2*i]), float64(signal[2*i+1]))
		sum += sample * cmplx.Rect(1, -2*math.Pi*float64(i*bin%n)/float64(n))
	}
	return sum
}

func checkTransform(t *testing.T, model *onnx.Model, items, length int) {
	const binsChecked, tolerance = 24, 1e-5 // of a typical bin's magnitude
	random := rand.New(rand.NewPCG(1, 2))
	x := require.Must(tensor.Zeros(tensor.Float32, items, length, 2))
	signals := require.Must(tensor.Values[float32](x))
	for i := range signals {
		signals[i] = float32(random.NormFloat64())
	}
	spectra := require.Must(require.Must(model.Run(t.Context(), named{"x": x}))["y"].Float64s())
	for range binsChecked {
		item, bin := random.IntN(items), random.IntN(length)
		at := 2 * (item*length + bin)
		got := complex(spectra[at], spectra[at+1])
		want := binOf(signals[2*item*length:][:2*length], bin)
		if !(cmplx.Abs(got-want) < tolerance*math.Sqrt(float64(length))) {
			t.Fatalf("%d signals of %d: bin %d of signal %d is %v, want %v", items, length, bin, item, got, want)
		}
	}
}

func TestLongFourierTransforms(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		load := func(options ...onnx.Option) *onnx.Model {
			return wefttest.Closing(t, require.Must(onnx.Load(dev, "testdata/corners/fourier.onnx", options...)))
		}
		anyBatch := load()
		for _, items := range []int{1, 2, 1} {
			checkTransform(t, anyBatch, items, 9600) // in four steps, with stages of both kinds
		}
		checkTransform(t, anyBatch, 2, 1009)                         // a prime, whose convolution has 2025 points
		checkTransform(t, load(onnx.WithSize("items", 81)), 81, 280) // whose rows are long from the start
	})
}
