package shader_test

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

// BenchmarkBlur blurs a 4K texture across and then down. bench/blur.py runs the same module on a Vulkan driver's own textures.
func BenchmarkBlur(b *testing.B) {
	const width, height = 3840, 2160
	const band = 16 // rows, which repeat
	random := rand.New(rand.NewPCG(1, 1))
	texels := require.Must(tensor.FromSlice(table(4*width*band, func(int) float32 { return random.Float32() }), band, width, 4))
	for _, adapter := range []string{"cuda", "vulkan", "cpu"} {
		b.Run(adapter, func(b *testing.B) {
			d, err := weft.Open(weft.WithAdapter(adapter))
			if err != nil {
				b.Skip(err)
			}
			b.Cleanup(func() { require.NoError(b, d.Close()) })
			k := newKernel(b, d, module(b, "testdata/bench/blur.hlsl", "slang"), weft.KernelOptions{})
			for _, format := range []string{"rgba8", "rgba16f", "rgba32f"} {
				b.Run(format, func(b *testing.B) {
					data := bytes.Repeat(require.Must(weft.Texture{Format: format, Data: texels}.Tensor()).Bytes(), height/band)
					timeBlur(b, k, weft.Texture{Format: format, Width: width, Height: height, Data: data})
				})
			}
		})
	}
}

func timeBlur(b *testing.B, k *weft.Kernel, picture weft.Texture) {
	d := k.Device()
	var chain [3]weft.Texture // the picture, the first pass's result and the second's
	for i := range chain {
		chain[i] = require.Must(d.NewTexture(picture))
		b.Cleanup(func() { require.NoError(b, chain[i].Close()) })
	}
	blurs := 1 // in one submission, so that on a GPU its cost is lost among them
	if d.Adapter().Kind == weft.Discrete {
		blurs = 10
	}
	list := newList(b, d)
	for pass := range 2 * blurs {
		down := pass % 2
		settings := [4]float32{1 / float32(picture.Width), 1 / float32(picture.Height), float32(1 - down), float32(down)}
		args := weft.Args{"b0": settings, "t0": chain[down], "s0": weft.Sampler("linear,clamp"), "u0": chain[down+1]}
		require.NoError(b, errors.Join(list.DispatchKernel(k, k.Groups(picture.Width, picture.Height), args), list.Barrier()))
	}
	require.NoError(b, list.End())
	best := math.Inf(1)
	for b.Loop() {
		start := time.Now()
		require.NoError(b, list.Run(b.Context()))
		best = min(best, time.Since(start).Seconds()/float64(blurs))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1e3*best, "ms/blur")
	b.ReportMetric(4*float64(picture.Bytes())/best/1e9, "GB/s") // Each pass reads one texture and writes one.
	checkBlur(b, chain[0], chain[2])
}

// checkBlur compares the red of one row with the nine binomial weights.
func checkBlur(b *testing.B, picture, blurred weft.Texture) {
	const row, radius = 1000, 4
	rows := func(t weft.Texture) []float64 {
		stride := t.Bytes() / t.Height
		t.Height = 2*radius + 1
		t.Data = t.Data.(*weft.Buffer).Slice((row-radius)*stride, t.Bytes())
		return require.Must(require.Must(t.Tensor()).Float64s())
	}
	weights := []float64{66, 220, 495, 792, 924, 792, 495, 220, 66}
	from, to := rows(picture), rows(blurred)
	for x := radius; x < picture.Width-radius; x++ {
		want := 0.0
		for i := range len(weights) * len(weights) {
			dy, dx := i/len(weights), i%len(weights)
			want += weights[dy] * weights[dx] * from[4*(dy*picture.Width+x+dx-radius)] / (4070 * 4070)
		}
		if got := to[4*(radius*picture.Width+x)]; !(math.Abs(got-want) < 0.02*want) {
			b.Fatalf("column %d is %v, want %v", x, got, want)
		}
	}
}
