package compiler

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/precision"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/schedule/gpu"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// network builds layers of one float type, between a float32 input and output.
type network struct {
	*builder
	elem tensor.DType
}

// cast stands for the conversion that the caller of an export does. It may fuse with any copy.
func (n network) cast(x *node.Value, t tensor.DType) *node.Value {
	if x.Elem == t {
		return x
	}
	convert := func(c *lower.Context) []*loop.Tensor {
		return []*loop.Tensor{loop.Map(t, x.Shape, func(i []sym.Expr) *loop.Expr { return c.Inputs[0].At(i...) })}
	}
	return n.apply(lower.Formula{Rule: convert}, x)
}

func (n network) input(shape ...sym.Expr) *node.Value {
	return n.cast(n.AddInput("x", node.Type{Elem: tensor.Float32, Shape: shape}).Value, n.elem)
}

func (n network) weight(shape ...int) *node.Value {
	return n.AddConstant("w", n.elem, shape, require.Must(tensor.Zeros(n.elem, shape...)).Bytes())
}

func (n network) linear(x *node.Value, from, to int) *node.Value {
	return n.apply(op.Add{}, n.apply(op.Gemm{}, x, n.weight(from, to)), n.weight(to))
}

func (n network) convolve(x *node.Value, from, to, side int) *node.Value {
	padding := []int{side / 2, side / 2}
	o := op.Convolution{StartPadding: padding, EndPadding: padding}
	return n.apply(o, x, n.weight(to, from, side, side), n.weight(to))
}

func (n network) residualBlock() *node.Value {
	relu := func(x *node.Value) *node.Value { return n.apply(op.Relu{}, x) }
	x := relu(n.convolve(n.input(batch, size(3), size(32), size(32)), 3, 64, 7))
	x = n.apply(op.MaxPooling{WindowSize: []int{2, 2}, Strides: []int{2, 2}}, x)
	y := relu(n.convolve(relu(n.convolve(x, 64, 64, 1)), 64, 64, 3))
	y = relu(n.apply(op.Add{}, n.convolve(y, 64, 256, 1), n.convolve(x, 64, 256, 1)))
	return n.convolve(y, 256, 64, 1)
}

func (n network) encoderLayer() *node.Value {
	const width = 128
	normalise := func(x *node.Value) *node.Value {
		o := op.MeanVarianceNormalization{Axes: []int{2}, Epsilon: 1e-5}
		return n.apply(o, x, n.weight(width), n.weight(width))
	}
	x := n.linear(n.input(batch, length, size(width)), width, width)
	y := n.apply(op.MultiheadAttention{HeadCount: 2}, n.linear(x, width, width), n.linear(x, width, width), n.linear(x, width, width))
	x = normalise(n.apply(op.Add{}, x, n.linear(y, width, width)))
	y = n.linear(n.apply(op.Gelu{}, n.linear(x, width, 4*width)), 4*width, width)
	return n.linear(normalise(n.apply(op.Add{}, x, y)), width, width)
}

// kernels describes each kernel of a run by its operands and its buffers, less the biases.
func (n network) kernels(y *node.Value, level precision.Level) []string {
	const longestBias = 512
	n.AddOutputs(n.cast(y, tensor.Float32))
	plan := require.Must(Compile(&n.Graph, gpu.New(reference.GPU()), Options{Precision: level}))
	var kernels []string
	for _, nest := range Nests(plan.Run) {
		text := fmt.Sprint(len(nest.Reductions), " reductions")
		if nest.Product != nil {
			text = fmt.Sprint("product of ", nest.Product.Operand)
		} else if nest.Attention != nil {
			text = fmt.Sprint("attention of ", nest.Attention.Operand)
		}
		for _, buffer := range nest.Buffers() {
			if !sym.AtMost(buffer.Count(), size(longestBias)) {
				text += " " + buffer.String()
			}
		}
		kernels = append(kernels, text+"\n")
	}
	return kernels
}

func TestLessPrecisionGivesTheKernelsOfAnExport(t *testing.T) {
	exported := map[precision.Level]tensor.DType{precision.Float16: tensor.Float16, precision.BFloat16: tensor.BFloat16}
	for _, layers := range []func(network) *node.Value{network.residualBlock, network.encoderLayer} {
		for level, elem := range exported {
			single := network{&builder{T: t}, tensor.Float32}
			export := network{&builder{T: t}, elem}
			got := single.kernels(layers(single), level)
			want := export.kernels(layers(export), precision.Float32)
			if !slices.Equal(got, want) {
				t.Errorf("the kernels are\n%v\nand those of the export\n%v", got, want)
			}
		}
	}
}

func TestTF32IsAllowedOnlyInLayers(t *testing.T) {
	n := network{&builder{T: t}, tensor.Float32}
	x := n.input(batch, size(64))
	n.AddOutputs(n.linear(x, 64, 64), n.apply(lower.ExactGemm{}, x, n.weight(64, 64)))
	var allowed []bool
	for _, nest := range Nests(require.Must(Compile(&n.Graph, schedule.Plain{}, Options{Precision: precision.TF32})).Run) {
		allowed = append(allowed, nest.Product.AllowTF32)
	}
	if !slices.Equal(allowed, []bool{true, false}) {
		t.Errorf("TF32 is allowed in %v; it must be in only the first product", allowed)
	}
}

func TestTF32TakesFewerPartsOnHopper(t *testing.T) {
	const side = 1024
	scheduler := gpu.New(ptx.Hopper.Capabilities(132, 227<<10)) // an H100's
	buffers := func(level precision.Level) int {
		n := network{&builder{T: t}, tensor.Float32}
		n.AddOutputs(n.linear(n.input(size(side), size(side)), side, side))
		plan := require.Must(Compile(&n.Graph, scheduler, Options{Precision: level}))
		count := 0
		for _, launch := range scheduler.Schedule(plan.Run[0].Nest, sym.NewGuards(nil)) {
			count += len(launch.Kernel.Buffers)
		}
		return count
	}
	if fewer, exact := buffers(precision.TF32), buffers(precision.Float32); fewer >= exact {
		t.Errorf("the kernels bind %d buffers with TF32, and %d without", fewer, exact)
	}
}
