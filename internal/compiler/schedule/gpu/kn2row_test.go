package gpu

import (
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
)

func TestKn2row(t *testing.T) {
	nests := []*loop.Nest{
		convolution(f16, residual, 2, 7, 16, 6, 5, 1),
		convolution(f32, transposedResult, 1, 6, 24, 3, 3, 1),
		convolution(f32, 0, 3, 2, 8, 5, 7, 1),
	}
	eachDevice(t, ptx.Hopper, func(t *testing.T, d backend.Device) (kernels []*ir.Kernel) {
		for _, n := range nests {
			r := newTrial(t, d, n, nil)
			launches := r.asKn2row(n).launches()
			r.check(n.Name, r.commands(launches))
			kernels = append(kernels, launches[1].Kernel)
		}
		return kernels
	})
}

func TestKn2rowLeavesOutThePadding(t *testing.T) {
	j := job{simulated(ptx.Hopper).Adapter().Caps, sym.NewGuards(nil)}
	s, _ := j.outerShift(convolution(f16, 0, 2, 7, 16, 6, 5, 1).Product)
	if !s.position.Size.Is(7) || s.skipped != 2 {
		t.Errorf("%v positions from %d on, want the image's 7 from 2 on", s.position.Size, s.skipped)
	}
}

func TestKn2rowNeedsAStrideOfOne(t *testing.T) {
	j := job{simulated(ptx.Hopper).Adapter().Caps, sym.NewGuards(nil)}
	if j.asKn2row(convolution(f16, 0, 2, 8, 16, 6, 5, 2)) != nil {
		t.Error("a convolution of stride 2 is done as kn2row")
	}
}
