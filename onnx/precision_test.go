package onnx_test

import (
	"fmt"
	"math"
	"path/filepath"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// errorInFloat16 runs a case, and returns the largest error of an output as a share of that output's largest right value.
func errorInFloat16(t *testing.T, dev *weft.Device, folder string) (worst float64) {
	folder = filepath.Join("testdata", folder)
	read := func(kind string, i int) *tensor.Tensor {
		path := filepath.Join(folder, "test_data_set_0", fmt.Sprintf("%s_%d.pb", kind, i))
		return require.Must(format.ReadPortFile(path, format.Port{}))[0]
	}
	model := require.Must(onnx.Load(dev, filepath.Join(folder, "model.onnx"), onnx.WithPrecision(weft.Float16Precision)))
	wefttest.Closing(t, model)
	inputs := named{}
	for i, port := range model.Inputs() {
		if !port.Optional {
			inputs[port.Name] = read("input", i)
		}
	}
	for i, output := range require.Must(model.RunWith(t.Context(), inputs, weft.RunOptions{})) {
		right := read("output", i)
		if output.DType() != right.DType() {
			t.Errorf("%s: output %d is %v; it must be %v", folder, i, output.DType(), right.DType())
		}
		got := require.Must(output.Float64s())
		largest, difference := math.SmallestNonzeroFloat64, 0.0
		for n, want := range require.Must(right.Float64s()) {
			largest = max(largest, math.Abs(want))
			difference = max(difference, math.Abs(got[n]-want))
		}
		worst = max(worst, difference/largest)
	}
	return worst
}

func TestLessPrecision(t *testing.T) {
	const float32Noise, float16Noise = 5e-6, 4e-3
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		for _, folder := range []string{"models/bert_torchscript", "models/projected_attention", "models/concatenation_in_place"} {
			if e := errorInFloat16(t, dev, folder); !(e > float32Noise && e < float16Noise) {
				t.Errorf("%s: the error is %g; it must be that of float16", folder, e)
			}
		}
		for _, folder := range []string{"corners/fourier_360", "models/resize_any_size", "models/float_arithmetic_on_sizes"} {
			if e := errorInFloat16(t, dev, folder); !(e < float32Noise) {
				t.Errorf("%s has no layers, but its error is %g", folder, e)
			}
		}
	})
}

func TestAnUnknownPrecisionIsRefused(t *testing.T) {
	_, err := onnx.Load(openCPU(t), "testdata/corners/noise.onnx", onnx.WithPrecision("half"))
	wefttest.Refused(t, err, weft.ErrInvalid, `"half"`, "float16")
}
