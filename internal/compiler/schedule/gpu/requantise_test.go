package gpu

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

// quantising returns the code of x as lowering writes it.
func quantising(t tensor.DType, x *loop.Expr, scale float32, zero int) *loop.Expr {
	steps := zeroForNaN(x.Div(x.Like(float64(scale))))
	return loop.Rounding{Type: t, Steps: steps, Zero: loop.Int(tensor.Int32, int64(zero))}.Expr().Cast(t)
}

// nearTies draws numbers whose quotient by scale is within a few last places of a half, and some that are not finite.
func nearTies(scale float32) distribution {
	odd := []float64{math.NaN(), math.Inf(1), math.Inf(-1), math.MaxFloat32, -1e30, 1e-42, 0}
	return func(random *rand.Rand, _ int) float64 {
		if random.IntN(10) == 0 {
			return odd[random.IntN(len(odd))]
		}
		tie := (float32(random.IntN(600)) - 299.5) * scale
		return float64(math.Float32frombits(math.Float32bits(tie) + random.Uint32N(5) - 2))
	}
}

func TestQuickRoundingIsExact(t *testing.T) {
	eachDevice(t, ptx.Hopper, func(t *testing.T, d backend.Device) (kernels []*ir.Kernel) {
		for i, scale := range []float32{1, 0.1, 1.9999999, 3e-17, 0.0234567, 7e16} {
			elem := []tensor.DType{tensor.Uint8, tensor.Int8}[i%2]
			zero := []int{0, 0, 101}[i%3]
			axes := indices(7, []int{584, 586, 587}[i/2]) // for vectors of 8, 2 and 1
			x := packed(f32, axes)
			n := &loop.Nest{Axes: axes, Stores: []loop.Store{storing(elem, quantising(elem, x, scale, zero), axes)}}
			r := newTrial(t, d, n, nil)
			values := r.draw(nearTies(scale), x)[0][:7*584]
			var want []byte
			low, high := ir.IntOf(loop.Widened(elem), loop.Lowest(elem).Bits), loop.Highest(elem).Bits
			for _, value := range values {
				steps := math.RoundToEven(float64(value / scale))
				if math.IsNaN(steps) {
					steps = 0
				}
				want = append(want, byte(int(min(max(steps+float64(zero), float64(low)), float64(high)))))
			}
			launches := r.scheduled()
			name := fmt.Sprint(elem, " with scale ", scale, " and zero point ", zero)
			if got := r.outputs(r.commands(launches))[0]; !bytes.HasPrefix(got, want) {
				t.Errorf("%s is rounded wrongly", name)
			}
			text := require.Must(ptx.Compile(launches[0].Kernel, ptx.Hopper)).Text
			if strings.Contains(text, "div.rn") || zero == 0 && !strings.Contains(text, "cvt.pack.sat") {
				t.Errorf("%s is not rounded quickly", name)
			}
			kernels = append(kernels, launches[0].Kernel)
		}
		return kernels
	})
}

func TestQuickRoundingLeavesWiderCodesAlone(t *testing.T) {
	axes := indices(64)
	x := packed(f32, axes)
	n := &loop.Nest{Axes: axes}
	for _, elem := range []tensor.DType{tensor.Uint8, tensor.Uint16} {
		n.Stores = append(n.Stores, storing(elem, quantising(elem, x, 0.0003, 0), axes))
	}
	eachDevice(t, ptx.Hopper, func(t *testing.T, d backend.Device) []*ir.Kernel { return checkScheduled(t, d, nil, n) })
}
