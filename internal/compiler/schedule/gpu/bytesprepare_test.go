package gpu_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/backend/cuda"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/ptxtest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

const u8, s8 = tensor.Uint8, tensor.Int8

// layer is a graph of one quantised operator, with random bytes for its input and weights.
type layer struct {
	name    string
	graph   node.Graph
	input   *tensor.Tensor
	kernels int // that a run should take on Hopper, or 0 for any number
}

// newLayer applies an operator whose inputs are X, its zero point, weights and theirs. A size of -n is symbolic.
func newLayer(operator any, t tensor.DType, shape, weights []int, zeroPoints, kernels int) *layer {
	l := &layer{name: fmt.Sprint(t, shape, weights), kernels: kernels}
	random := rand.NewChaCha8([32]byte{})
	draw := func(shape ...int) []byte {
		count, _ := sym.Product(sym.Consts(shape...)).Int()
		data := make([]byte, count)
		require.Must(random.Read(data))
		return data
	}
	sizes := sym.Consts(shape...)
	for axis, size := range shape {
		if size < 0 {
			sizes[axis] = sym.NewSize("n").Expr()
			shape[axis] = -size
		}
	}
	l.input = require.Must(tensor.FromBytes(t, shape, draw(shape...)))
	inputs := []*node.Value{
		l.graph.AddInput("x", node.Type{Elem: t, Shape: sizes}).Value,
		l.graph.AddConstant("x zero", t, nil, draw()),
		l.graph.AddConstant("weights", s8, weights, draw(weights...)),
	}
	if zeroPoints > 0 {
		inputs = append(inputs, l.graph.AddConstant("weights' zeros", s8, []int{zeroPoints}, draw(zeroPoints)))
	}
	l.graph.AddOutputs(require.Must(lower.Add(&l.graph, &node.Node{Op: operator, Inputs: inputs}))...)
	return l
}

func (l *layer) run(t *testing.T, device *exec.Device, options exec.Options) (result []byte, kernels int) {
	program := require.Must(exec.Compile(device, &l.graph, options))
	defer program.Close()
	count := exec.RunOptions{Profile: func(exec.KernelRun) { kernels++ }}
	return require.Must(program.Run(t.Context(), []*tensor.Tensor{l.input}, count))[0].Bytes(), kernels
}

func open(t *testing.T, driver backend.Driver) *exec.Device {
	opened, err := driver.Open(0, backend.Options{})
	if err != nil {
		t.Skipf("needs a GPU: %v", err)
	}
	device := exec.NewDevice(opened)
	t.Cleanup(func() { require.Must(0, device.Close()) })
	return device
}

func TestQuantisedLayersWithConstantWeights(t *testing.T) {
	convolve := func(stride, dilation, padding, groups int) op.ConvolutionInteger {
		return op.ConvolutionInteger{
			Strides: []int{stride, stride}, Dilations: []int{dilation, 1}, GroupCount: groups,
			StartPadding: []int{padding, padding}, EndPadding: []int{padding, 1},
		}
	}
	multiply := op.MatrixMultiplyInteger{}
	layers := []*layer{
		// These are large enough for tensor cores. A run only copies the image and multiplies.
		newLayer(convolve(2, 1, 3, 1), u8, []int{1, 3, 37, 32}, []int{64, 3, 7, 7}, 0, 2),
		newLayer(convolve(1, 1, 1, 1), s8, []int{2, 32, 11, 11}, []int{64, 32, 3, 3}, 0, 2),
		newLayer(multiply, u8, []int{-260, 128}, []int{128, 128}, 0, 1),
		newLayer(multiply, s8, []int{2, 130, 125}, []int{125, 136}, 136, 0),

		newLayer(convolve(2, 1, 2, 1), s8, []int{-2, 3, -9, -12}, []int{5, 3, 5, 5}, 5, 0),
		newLayer(convolve(4, 1, 0, 1), u8, []int{1, 1, 13, 17}, []int{6, 1, 4, 4}, 0, 0),
		newLayer(convolve(3, 1, 1, 2), u8, []int{2, 6, 8, 9}, []int{6, 3, 2, 2}, 6, 0),
		newLayer(convolve(2, 1, 1, 1), u8, []int{1, 12, -7, 6}, []int{4, 12, 3, 3}, 0, 0),
		newLayer(convolve(2, 1, 2, 1), u8, []int{1, 5, 6, 7}, []int{4, 5, 1, 3}, 0, 0),
		newLayer(convolve(2, 2, 1, 1), u8, []int{1, 3, 9, 7}, []int{4, 3, 3, 3}, 0, 0),
		newLayer(convolve(2, 1, 1, 1), s8, []int{3, 3, 2, 9}, []int{4, 3, 4, 4}, 0, 0),
		newLayer(convolve(1, 1, 1, 1), u8, []int{1, 16, -5, -4}, []int{4, 16, 3, 3}, 4, 0),
		newLayer(multiply, u8, []int{-1, 21}, []int{21, 9}, 9, 0),
	}
	hopper := ptxtest.Capabilities(ptx.Hopper)
	hopper.Multiprocessors = 2
	flipping := hopper // It mixes no signs, as through Vulkan.
	flipping.AsyncCopy, flipping.GroupMatrix, flipping.WarpMatrix = false, false, false
	flipping.Matrices = slices.DeleteFunc(slices.Clone(hopper.Matrices), func(in ir.MatrixInstruction) bool {
		return in.A != in.B || in.Op != ir.WarpMultiply
	})
	drivers := map[string]backend.Driver{
		"reference": reference.Driver{Caps: &hopper}, "flipping": reference.Driver{Caps: &flipping}, "cuda": cuda.Driver{},
	}
	for name, driver := range drivers {
		t.Run(name, func(t *testing.T) {
			device, processor := open(t, driver), open(t, cpu.Driver{})
			for _, l := range layers {
				want, _ := l.run(t, processor, exec.Options{Plain: true})
				got, kernels := l.run(t, device, exec.Options{})
				if !bytes.Equal(got, want) {
					t.Errorf("%s differs from the plain schedule", l.name)
				}
				if name != "cuda" && l.kernels > 0 && kernels != l.kernels {
					t.Errorf("%s takes %d kernels, want %d", l.name, kernels, l.kernels)
				}
			}
		})
	}
}
