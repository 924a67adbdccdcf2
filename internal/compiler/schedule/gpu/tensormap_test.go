package gpu

import (
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
)

func TestSymbolicSizesHaveTensorMaps(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		matrixProduct(f16, 0, 1, sized(s, 150), 64, 72),
		matrixProduct(f16, transposedA|transposedB, sized(s, 2), 72, 64, sized(s, 77)),
		attending(f16, "added", sized(s, 3), 2, sized(s, 70), sized(s, 131), 16, 16),
	}
	operands := []int{2, 2, 3}
	eachDevice(t, ptx.Hopper, func(t *testing.T, d backend.Device) (kernels []*ir.Kernel) {
		for i, n := range nests {
			first := checkScheduled(t, d, s, n)[0]
			if maps := len(ir.LaunchOf(first).TensorMaps); maps != operands[i] {
				t.Errorf("%s has %d tensor maps, want %d", n.Name, maps, operands[i])
			}
			kernels = append(kernels, first)
		}
		return kernels
	})
}
