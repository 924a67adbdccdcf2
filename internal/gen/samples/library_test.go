package samples

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/shader"
	"github.com/weft/weft/tensor"
)

func TestLibraryAgreesWithGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Small whole numbers keep the results the same where Go fuses products with sums.
	number := func() float32 { return float32(random.IntN(7) - 3) }
	points := []shader.Float3{{X: 1, Y: 2, Z: 3}, {X: -4, Z: 2}, {Y: 5}}
	start := make([]body, 16)
	for i := range start {
		start[i] = body{normal: shader.Float3{X: 99}, light: shader.ToFloat16(number())}
		for row := range start[i].turn {
			start[i].turn[row] = shader.Float4{X: number(), Y: number(), Z: number(), W: number()}
		}
	}
	want := slices.Clone(start)
	require.NoError(t, shader.Each([3]int{4, 1, 1}, [3]int{4, 1, 1}, func(th shader.Thread) { library(th, points, want) }))
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		got := slices.Clone(start)
		require.NoError(t, open(t, d, newLibraryKernel).Run(t.Context(), [3]int{4, 1, 1}, points, got))
		for i := range want {
			if got[i] != want[i] {
				t.Fatalf("body %d is %+v, want %+v", i, got[i], want[i])
			}
		}
	})
}

func TestCornersAgreeWithGo(t *testing.T) {
	x := []float32{-3, 3, float32(math.Inf(1)), float32(math.Inf(-1))}
	bytes := []uint8{1, 2, 3, 200}
	want := make([]uint64, 1+len(x))
	corners(shader.Thread{}, x, bytes, want)
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		got := make([]uint64, len(want))
		require.NoError(t, open(t, d, newCornersKernel).Run(t.Context(), [3]int{1, 1, 1}, x, bytes, got))
		if !slices.Equal(got, want) {
			t.Errorf("the results are %x, want %x", got, want)
		}
	})
}

func TestTextures(t *testing.T) {
	picture := require.Must(tensor.FromSlice([]float32{0, 1, 0, 0, 3, 0}, 1, 2, 3))
	sky := require.Must(tensor.FromSlice([]float32{1, 2, 3, 4, 5, 6}, 6, 1, 1, 1))
	layers := require.Must(tensor.FromSlice([]int8{1, 2, 3, 4, 5, -6}, 3, 2, 1, 1))
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		volume := require.Must(tensor.FromSlice([]float32{7, 8, 9, 10, 0, 0, 0, 0}, 2, 1, 1, 4))
		require.NoError(t, open(t, d, newTexturesKernel).Run(t.Context(), [3]int{1, 1, 1}, "linear", picture, sky, layers, volume))
		wefttest.Holds(t, volume, []float64{7, 8, 9, 10, 2 * float64(float32(0.7152)), 4, -6, 8}, 2, 1, 1, 4)
	})
}
