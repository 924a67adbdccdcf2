package reliability

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// The sizes of the large matrix of resize.onnx.
const (
	rows, columns = 256, 2048
	weightBytes   = 4 * rows * columns
)

func filled(value float32, shape ...int) *tensor.Tensor {
	count := require.Must(tensor.Zeros(tensor.Float32, shape...)).Len()
	return require.Must(tensor.FromSlice(slices.Repeat([]float32{value}, count), shape...))
}

// writeResizing puts resize.onnx in a folder, with every large weight 1.
func writeResizing(t *testing.T) (model, weights string) {
	folder := t.TempDir()
	model = filepath.Join(folder, "model.onnx")
	weights = filepath.Join(folder, "weights.bin")
	require.NoError(t, os.WriteFile(model, require.Must(os.ReadFile("testdata/resize.onnx")), 0o600))
	require.NoError(t, os.WriteFile(weights, filled(1, rows, columns).Bytes(), 0o600))
	return model, weights
}

// expectResized runs resize.onnx on an image of ones, so that each output sums two channels over all the rows.
func expectResized(t *testing.T, model *onnx.Model, height, width int) {
	t.Helper()
	outputs := require.Must(model.Run(t.Context(), inputs{"image": filled(1, 1, 2, height, width)}))
	for _, y := range require.Must(outputs["y"].Float64s()) {
		if !(math.Abs(y-2*rows) < 0.01) {
			t.Fatalf("at %dx%d an output is %v, want %d", height, width, y, 2*rows)
		}
	}
}

func TestTwentyImageSizesHoldTheWeightsOnce(t *testing.T) {
	path, _ := writeResizing(t)
	devicetest.Each(t, func(t *testing.T, shared *exec.Device) {
		dev, l := newLedger(t, shared)
		model := require.Must(onnx.Load(wefttest.Closing(t, dev), path))
		for i := range 20 {
			expectResized(t, model, 2+i/5, 2+i%5)
			if held := l.bytes(); held > weightBytes*5/4 {
				t.Fatalf("after %d sizes the device holds %d bytes; the weights take %d", i+1, held, weightBytes)
			}
		}
		require.NoError(t, model.Close())
		if held := l.bytes(); held != 0 {
			t.Errorf("%d bytes are left after Close", held)
		}
	})
}

func TestProgramsOfOneGraphShareItsConstants(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, shared *exec.Device) {
		dev, l := newLedger(t, shared)
		g := graph.New(wefttest.Closing(t, dev))
		x := g.Input("x", tensor.Describe(tensor.Float32, 1, rows))
		w := g.Constant(filled(1, rows, columns))
		// Both programs need this weight, which is computed once.
		product := x.MatMul(w.Add(w))
		first := require.Must(g.Compile(product))
		second := wefttest.Closing(t, require.Must(g.Compile(product.Add(product))))
		if held := l.bytes(); held < weightBytes || held > weightBytes*5/4 {
			t.Errorf("the device holds %d bytes; the weights take %d", held, weightBytes)
		}
		require.NoError(t, first.Close())
		y := require.Must(second.Run(t.Context(), filled(1, 1, rows)))[0]
		wefttest.Holds(t, y, slices.Repeat([]float64{4 * rows}, columns), 1, columns)
	})
}

func TestALoadedModelIsIndependentOfItsFiles(t *testing.T) {
	changes := map[string]func(path string) error{
		"overwritten": func(path string) error {
			file := require.Must(os.OpenFile(path, os.O_WRONLY, 0))
			defer file.Close()
			return errorOf(file.Write(make([]byte, require.Must(file.Stat()).Size())))
		},
		"truncated": func(path string) error { return os.Truncate(path, 0) },
		"deleted":   os.Remove,
	}
	dev := wefttest.Open(t, "cpu")
	for name, change := range changes {
		for _, temporary := range []string{"with a temporary folder", "without one"} {
			t.Run(name+" "+temporary, func(t *testing.T) {
				path, weights := writeResizing(t)
				folder := t.TempDir()
				if temporary == "without one" {
					folder = filepath.Join(folder, "missing")
				}
				t.Setenv("TMPDIR", folder)
				t.Setenv("TMP", folder)
				model := wefttest.Closing(t, require.Must(onnx.Load(dev, path)))
				require.NoError(t, change(path), change(weights))
				expectResized(t, model, 2, 3)
				expectResized(t, model, 3, 2) // another variant
				require.NoError(t, model.Close())
				if left, _ := os.ReadDir(folder); len(left) > 0 {
					t.Errorf("%v is left in the temporary folder", left)
				}
			})
		}
	}
}

func TestALoadedModelIsIndependentOfItsBytes(t *testing.T) {
	dev := wefttest.Open(t, "cpu")
	data := require.Must(os.ReadFile(encoder))
	model := wefttest.Closing(t, require.Must(onnx.LoadBytes(dev, data)))
	clear(data)
	got := require.Must(model.Run(t.Context(), tokens(1, 3)))["y"]
	want := require.Must(load(t, dev, encoder).Run(t.Context(), tokens(1, 3)))["y"]
	wefttest.Holds(t, got, require.Must(want.Float64s()), want.Shape()...)
}
