package gpu

import (
	"testing"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/tensor"
)

func TestGatheringTiles(t *testing.T) {
	s := sym.Values{}
	eachDevice(t, ptx.Ampere, func(t *testing.T, d backend.Device) []*ir.Kernel {
		return checkTiles(t, d, s,
			matrixProduct(f16, transposedB, 2, 70, 7, 133),
			matrixProduct(tensor.BFloat16, transposedB|residual, 1, 5, 136, sized(s, 67)),
			matrixProduct(f16, transposedA|transposedResult, 1, sized(s, 131), 24, 72),
			convolution(f16, 0, 1, 10, 9, 8, 3, 2))
	})
}
