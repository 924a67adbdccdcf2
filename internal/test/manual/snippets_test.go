package manual

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/op"
	"github.com/weft/weft/shader"
	"github.com/weft/weft/tensor"
)

// run gives a snippet, which returns its errors, a device and a context.
func run(t *testing.T, snippet func(ctx context.Context, dev *weft.Device) error) {
	require.NoError(t, snippet(t.Context(), wefttest.Open(t, "cpu")))
}

func filled[T tensor.Element](value T, shape ...int) *tensor.Tensor {
	count := 1
	for _, size := range shape {
		count *= size
	}
	return require.Must(tensor.FromSlice(slices.Repeat([]T{value}, count), shape...))
}

func TestGraphs(t *testing.T) {
	filter, bias, weights, batch := filled[float32](1, 2, 1, 3, 3), filled[float32](0, 2), filled[float32](0, 2*14*14, 2), filled[float32](1, 1, 1, 28, 28)
	run(t, func(ctx context.Context, dev *weft.Device) error {
		g := graph.New(dev)
		images := g.Input("images", tensor.Describe(tensor.Float32, tensor.Dynamic, 1, 28, 28))
		same := op.Convolution{StartPadding: []int{1, 1}, EndPadding: []int{1, 1}}
		features := images.Convolution(g.Constant(filter), g.Constant(bias), same).Relu().
			MaxPooling(op.MaxPooling{WindowSize: []int{2, 2}, Strides: []int{2, 2}})
		classes := features.Flatten(1, -1).MatMul(g.Constant(weights)).Softmax()

		program, err := g.Compile(classes)
		if err != nil {
			return err
		}
		defer program.Close()
		results, err := program.Run(ctx, batch)
		require.NoError(t, err)
		wefttest.Holds(t, results[0], []float64{0.5, 0.5}, 1, 2)
		return nil
	})
}

func TestQuantisedTensors(t *testing.T) {
	int4s, scales := require.Must(filled[int8](3, 4, 1).Convert(tensor.Int4)), filled[float32](0.5, 2, 1)
	int8s, scale := filled[int8](-4, 4, 1), tensor.Scalar[float32](0.25)
	g := graph.New(wefttest.Open(t, "cpu"))
	x := g.Constant(filled[float32](255, 1, 4))
	weights := graph.Quantized{Values: g.Constant(int4s), Scale: g.Constant(scales)}
	y := x.MatMul(weights.DequantizeBlocks()) // the weights stay packed in memory

	q := x.QuantizeDynamically(tensor.Uint8)
	z := q.MatMulFloat(graph.Quantized{Values: g.Constant(int8s), Scale: g.Constant(scale)}, graph.None())
	results := require.Must(wefttest.Closing(t, require.Must(g.Compile(y, z))).Run(t.Context()))
	wefttest.Holds(t, results[0], []float64{4 * 255 * 1.5}, 1, 1)
	wefttest.Holds(t, results[1], []float64{4 * -255}, 1, 1)
}

func TestTraining(t *testing.T) {
	initial, inputDesc, targetDesc := filled[float32](0, 1, 1), tensor.Describe(tensor.Float32, 1, 1), tensor.Describe(tensor.Float32, 1, 1)
	run(t, func(ctx context.Context, dev *weft.Device) error {
		weights, err := dev.Upload(initial)
		if err != nil {
			return err
		}
		defer weights.Close()
		g := graph.New(dev)
		w := g.Parameter("w", weights)
		x, target := g.Input("x", inputDesc), g.Input("target", targetDesc)

		loss := x.MatMul(w).DifferenceSquare(target).Mean()
		gradient := graph.Grad(loss, w)[0]
		step, err := g.Compile(loss, w.Assign(w.Sub(gradient.Scale(0.1))))
		require.NoError(t, err)
		losses := require.Must(wefttest.Closing(t, step).Run(ctx, filled[float32](1, 1, 1), filled[float32](5, 1, 1)))
		wefttest.Holds(t, losses[0], []float64{25}, 1, 1)
		wefttest.Holds(t, weights, []float64{1}, 1, 1)
		return nil
	})
}

func TestModels(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "model.onnx"), require.Must(os.ReadFile("../reliability/testdata/encoder.onnx")), 0o600))
	t.Chdir(folder)
	ids := filled[int64](1, 2, 3)
	run(t, func(ctx context.Context, dev *weft.Device) error {
		model, err := onnx.Load(dev, "model.onnx")
		if err != nil {
			return err
		}
		defer model.Close()
		outputs, err := model.Run(ctx, map[string]*tensor.Tensor{"ids": ids})
		if err == nil && !slices.Equal(outputs["y"].Shape(), []int{2, 3, 8}) {
			t.Errorf("got %v", outputs)
		}
		return err
	})
}

func TestDecoding(t *testing.T) {
	prompt, nextToken := filled[int64](1, 1, 3), filled[int64](2, 1, 1)
	run(t, func(ctx context.Context, dev *weft.Device) error {
		model := wefttest.Closing(t, require.Must(onnx.Load(dev, "../../../onnx/testdata/models/decoder/model.onnx")))
		var outputs map[string]*tensor.Tensor
		cache, err := model.NewCache(map[string]string{"past_k": "k", "past_v": "v"}, 512) // input: output, and a capacity
		if err != nil {
			return err
		}
		defer cache.Close()
		for _, ids := range []*tensor.Tensor{prompt, nextToken} {
			if outputs, err = cache.Run(ctx, map[string]*tensor.Tensor{"ids": ids}); err != nil {
				return err
			}
		}
		if cache.Len() != 4 || outputs["y"].Shape()[2] != 1 {
			t.Errorf("the cache holds %d positions, and gave %v", cache.Len(), outputs)
		}
		return nil
	})
}

func TestAFirstKernel(t *testing.T) {
	source := snippets("docs/kernels.md", "hlsl")[0]
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("double.hlsl", []byte(source), 0o600))
	if _, err := shader.Load(t.Context(), "double.hlsl", shader.Options{}); errors.Is(err, shader.ErrNoCompiler) {
		t.Skip(err)
	}
	values := []float32{1, 2, 3}
	run(t, func(ctx context.Context, device *weft.Device) error {
		code, err := shader.Load(ctx, "double.hlsl", shader.Options{})
		if err != nil {
			return err
		}
		kernel, err := device.NewKernel(code, weft.KernelOptions{})
		if err != nil {
			return err
		}
		defer kernel.Close()
		return kernel.Run(ctx, kernel.Groups(len(values)), weft.Args{"u0": values})
	})
	wefttest.Holds(t, tensor.Vector(values...), []float64{2, 4, 6}, 3)
}
