package gpu

import (
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/tensor"
)

func TestShortLines(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		sum(f16, true, sized(s, 2), 49, 96), sum(tensor.BFloat16, true, 3, 10, 8),
		sum(f16, true, 9, sized(s, 24)), sum(f16, true, 383, 72),
	}
	eachDevice(t, ptx.Ampere, func(t *testing.T, d backend.Device) []*ir.Kernel {
		for _, n := range nests {
			r := newTrial(t, d, n, s)
			if down, across, reads := r.transposedReads(n); r.asShortLines(n, down, across, reads) == nil {
				t.Errorf("%s has no short lines", n.Name)
			}
		}
		return checkScheduled(t, d, s, nests...)
	})
}
