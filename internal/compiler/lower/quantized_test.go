package lower_test

import (
	"slices"
	"testing"

	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// A window this large is summed in two passes, one for each axis.
func TestQuantizedPoolingOfWideWindows(t *testing.T) {
	const side, window, zero = 12, 9, 50
	// Each code is 3 times its row plus its column, so a window's mean is the code at its centre.
	var codes, want []float64
	for y := range side {
		for x := range side {
			codes = append(codes, float64(3*y+x))
			if min(y, x) >= window/2 && max(y, x) < side-window/2 {
				want = append(want, float64(3*y+x))
			}
		}
	}
	pooling := op.QuantizedLinearAveragePooling{WindowSize: []int{window, window}}
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		for _, elem := range []tensor.DType{tensor.Uint8, tensor.Int8, tensor.Int16} {
			x := as(elem, shaped(codes, 1, 1, side, side))
			zeroPoint := as(elem, u8(zero))
			r := on(pooling, x, f32(0.5), zeroPoint, f32(0.5), zeroPoint)
			if got := numbersOf(require.Must(r.run(t, d))); !slices.Equal(got, want) {
				t.Errorf("%v: got %v; want %v", elem, got, want)
			}
		}
	})
}

// The codes of this image add up to more than an int32 holds.
func TestQuantizedPoolingOfAHugeImage(t *testing.T) {
	const side, code = 3000, 250
	x := shaped(slices.Repeat([]uint8{code}, side*side), 1, 1, side, side)
	r := on(op.QuantizedLinearAveragePooling{}, x, f32(0.5), u8(0), f32(0.5), u8(0))
	d := openCPU(t)
	for _, r := range []trial{r, r.withUnknown(2, 3)} {
		if got := numbersOf(require.Must(r.run(t, d))); !slices.Equal(got, []float64{code}) {
			t.Errorf("got %v; want %d", got, code)
		}
	}
}
