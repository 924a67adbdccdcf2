package gpu

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

// quantised returns an int32 product with operands of bytes, and perhaps zero points: one for a, and one for each row of b.
func quantised(n *loop.Nest, a, b tensor.DType, zeroPoints bool) *loop.Nest {
	p := n.Product
	centred := func(e *loop.Expr, t tensor.DType, zeroAxes []*sym.Var) *loop.Expr {
		element, mask, _ := e.Read()
		code := loop.NewBuffer("codes", t, element.Tensor.Count()).At(element.Index...)
		q := loop.Quantisation{Type: t, Code: code.Convert(tensor.Int32), Zero: loop.Int(tensor.Int32, 0)}
		if zeroPoints {
			q.Zero = packed(t, zeroAxes).Convert(tensor.Int32)
		}
		return masked(mask, q.Expr())
	}
	p.A = centred(p.A, a, nil)
	p.B = centred(p.B, b, p.Columns)
	p.Operand = tensor.Int16
	n.Name = fmt.Sprint(a, b, zeroPoints, n.Name)
	return n
}

// requantised has a product store bytes, with a scale for each column and a residual of bytes.
func requantised(n *loop.Nest) *loop.Nest {
	p := n.Product
	steps := p.Result.Convert(f32).Mul(packed(f32, p.Columns)).Times(0.002)
	residual := packed(tensor.Uint8, p.Rows, p.Columns).Convert(f32)
	n.Stores[0] = storing(tensor.Uint8, quantising(tensor.Uint8, steps.Add(residual), 1, 0), p.Rows, p.Columns)
	return n
}

// scramble fills the trial's byte operands with every value.
func (r *trial) scramble() {
	random := rand.NewChaCha8([32]byte{})
	for _, read := range r.nest.Reads() {
		if read.Tensor.Type.Bits() == 8 {
			data := make([]byte, r.span(read.Tensor).Size)
			require.Must(random.Read(data))
			require.Must(0, r.device.Write(r.span(read.Tensor), data))
		}
	}
}

func TestByteTiles(t *testing.T) {
	const s8, u8, i32 = tensor.Int8, tensor.Uint8, tensor.Int32
	s := sym.Values{}
	nests := []*loop.Nest{
		quantised(matrixProduct(i32, transposedB, 1, 130, 72, 144), s8, s8, false),
		quantised(matrixProduct(i32, residual, 1, 40, 96, 400), u8, u8, true),
		quantised(inLoop(s, matrixProduct(i32, transposedA, 2, 24, 41, 77)), s8, s8, true),
		quantised(matrixProduct(i32, 0, 2, sized(s, 19), sized(s, 24), sized(s, 136)), u8, s8, true),
		quantised(convolution(i32, 0, 2, 7, 16, 32, 3, 1), u8, u8, true),
		quantised(convolution(i32, transposedResult, 1, 6, 24, 10, 3, 1), u8, s8, true),
		quantised(convolution(i32, 0, 1, 10, 3, 16, 5, 2), s8, s8, true),
		quantised(matrixProduct(i32, transposedResult, 1, 20, 12, 32), s8, u8, false),
		quantised(matrixProduct(i32, 0, 1, 16, 40, 528), s8, s8, false),
		requantised(quantised(matrixProduct(i32, 0, 1, 70, 128, 96), u8, s8, false)),
		requantised(quantised(convolution(i32, 0, 1, 5, 16, 64, 3, 1), u8, s8, false)),
	}
	check := func(t *testing.T, d backend.Device) (kernels []*ir.Kernel) {
		for turn, n := range nests {
			r := newTrial(t, d, n, s)
			r.scramble()
			before, p := r.byteGemm(r.withQuickRounding(n))
			tiles := p.tiles()
			for i, tile := range tiles {
				if period := min(len(tiles), len(nests)); i%period == turn%period {
					launches := p.launches(tile, 1+(i+turn)%3/2)
					r.check(fmt.Sprint(n.Name, " tile ", i), r.commands(slices.Concat(before, launches)))
					kernels = append(kernels, launches[0].Kernel)
				}
			}
		}
		return kernels
	}
	for _, arch := range []ptx.Arch{ptx.Ampere, ptx.Hopper} {
		t.Run(fmt.Sprint("sm", arch), func(t *testing.T) { eachDevice(t, arch, check) })
	}
	t.Run("fragments", func(t *testing.T) { eachBareMMA(t, func(t *testing.T, d backend.Device) { check(t, d) }) })
	t.Run("dots", func(t *testing.T) {
		caps := modest(8).Adapter().Caps
		caps.ByteDot, caps.MaxGroupThreads = ir.DotS8S8, 256
		t.Run("reference", func(t *testing.T) { check(t, reference.New(caps)) })
		t.Run("vulkan", func(t *testing.T) {
			t.Setenv("WEFT_VULKAN_DISABLE", "matrices")
			d := anyVulkanDevice(t)
			if d.Adapter().Caps.ByteDot == "" {
				t.Skip("needs a GPU with dot products")
			}
			if isSimulated(d) { // It compiles slowly.
				nests = nests[4:6]
			}
			check(t, d)
		})
	})
}
