package gpu

import (
	"fmt"
	"testing"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/ptxtest"
	"github.com/weft/weft/tensor"
)

// templates returns a large nest for each template that holds much in registers.
func templates() []*loop.Nest {
	return []*loop.Nest{
		matrixProduct(tensor.Float64, transposedB, 1, 2048, 2048, 2048),
		matrixProduct(f32, transposedB, 1, 4096, 4096, 4096),
		convolution(f32, residual, 64, 28, 128, 128, 3, 1),
		matrixProduct(f16, gelu, 1, 8192, 3072, 768),
		convolution(f16, residual, 64, 28, 128, 128, 3, 1),
		quantised(matrixProduct(tensor.Int32, 0, 1, 4096, 4096, 4096), tensor.Int8, tensor.Int8, false),
		quantised(convolution(tensor.Int32, 0, 64, 28, 128, 128, 3, 1), tensor.Uint8, tensor.Int8, true),
		requantised(quantised(matrixProduct(tensor.Int32, 0, 1, 50176, 512, 128), tensor.Uint8, tensor.Int8, false)),
		matrixProduct(f16, 0, 700, 7, 7, 3072),
		matrixProduct(f16, transposedB, 900, 197, 48, 197),
		matrixProduct(f16, 0, 1, 1, 14336, 8192),
		withWeights(matrixProduct(f16, gelu, 1, 1, 8192, 2048)),
		withWeights(matrixProduct(f16, 0, 1, 8, 2048, 8192)),
		packedProduct(f16, 5, 1, 4096, 14336),
		packedProduct(f16, 2, 1, 28672, 4096),
		packedProduct(f16, 5, 32, 4096, 14336),
		packedProduct(f32, 4, 4, 4096, 4096),
		attending(f16, "causal", 4, 8, 4096, 4096, 128, 128),
		attending(f16, "added", 16, 12, 512, 512, 64, 64),
		attending(f32, "added", 16, 12, 512, 512, 64, 64),
		attending(f32, "causal", 4, 8, 2048, 2048, 128, 128),
		attending(f32, "", 16, 12, 2, 2048, 128, 128),
		backward(attending(tensor.BFloat16, "causal", 4, 8, 4096, 4096, 128, 128), 0, 1, 2),
		backward(attending(tensor.BFloat16, "added", 16, 12, 512, 512, 64, 64), 0, 1, 2),
		backward(attending(f32, "added", 16, 12, 512, 512, 64, 64), 0, 1, 2),
		softmax(f16, 16384, 4096, 1),
		windowed(f16, false, false, 224, 96, 7, 1, 1),
		sum(f16, true, 8192, 4096),
	}
}

// TestSpills finds kernels that ptxas cannot keep in registers.
func TestSpills(t *testing.T) {
	for _, arch := range []ptx.Arch{ptx.Turing, ptx.Ampere, 86, 89, ptx.Hopper, 120} {
		t.Run(fmt.Sprint("sm", arch), func(t *testing.T) {
			t.Parallel()
			scheduler := New(ptxtest.Capabilities(arch))
			for _, n := range templates() {
				launches := scheduler.Schedule(n, sym.NewGuards(nil))
				for kernel, bytes := range ptxtest.Spills(t, arch, kernelsOf(launches)...) {
					if bytes > 0 {
						t.Errorf("kernel %d of %s spills %d bytes", kernel, n.Name, bytes)
					}
				}
			}
		})
	}
}

func kernelsOf(launches []*emit.Launch) (kernels []*ir.Kernel) {
	for _, l := range launches {
		kernels = append(kernels, l.Kernel)
	}
	return kernels
}
