package onnx_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/internal/verify/onnxcase"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

type named = map[string]*tensor.Tensor

func Example() {
	dev, err := weft.Open()
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	model, err := onnx.Load(dev, "testdata/models/bert_dynamo/model.onnx")
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	ids, _ := tensor.FromSlice([]int64{7, 3, 12}, 1, 3)
	mask, _ := tensor.FromSlice([]int64{1, 1, 1}, 1, 3)
	outputs, err := model.Run(context.Background(), map[string]*tensor.Tensor{"ids": ids, "mask": mask})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(outputs[model.Outputs()[0].Name].Shape())
	// Output: [1 3 8]
}

func TestCases(t *testing.T) {
	folders := require.Must(filepath.Glob("testdata/*/*/model.onnx"))
	if len(folders) < 50 {
		t.Fatalf("found only %d cases", len(folders))
	}
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		// A software Vulkan driver takes a second to compile each of the drawn cases, so it gets a sample.
		const sampled = 6
		isSlow := dev.Adapter().Kind == weft.Software && dev.Adapter().Backend != "reference"
		for i, model := range folders {
			folder := filepath.Dir(model)
			if isSlow && filepath.Base(filepath.Dir(folder)) == "drawn" && i%sampled != 0 {
				continue
			}
			t.Run(filepath.Base(folder), func(t *testing.T) { require.NoError(t, onnxcase.Run(t.Context(), dev, folder)) })
		}
	})
}

func load(t *testing.T, dev *weft.Device, name string, options ...onnx.Option) *onnx.Model {
	model, err := onnx.Load(dev, filepath.Join("testdata/models", name, "model.onnx"), options...)
	require.NoError(t, err)
	return wefttest.Closing(t, model)
}

func openCPU(t *testing.T) *weft.Device {
	return wefttest.Closing(t, require.Must(weft.Open(weft.WithAdapter("cpu"))))
}

func filled(n int64, shape ...int) *tensor.Tensor {
	return require.Must(tensor.FromSlice(slices.Repeat([]int64{n}, shape[0]*shape[1]), shape...))
}

func sentences(id int64, shape ...int) named {
	return named{"ids": filled(id, shape...), "mask": filled(1, shape...)}
}

func TestRefusedModels(t *testing.T) {
	dev := openCPU(t)
	for name, want := range map[string]struct {
		kind  error
		words []string
	}{
		"unsupported":   {weft.ErrUnsupported, []string{"local.Mystery", "and 1 more", "ImageDecoder", "complex64", "string", `"words"`}},
		"float8_sum":    {nil, []string{"float8e4m3fn is a type for storage"}},
		"after_variant": {weft.ErrUnsupported, []string{"RoiAlign", "mode max", "Novel"}},
		"cycle":         {onnx.ErrFormat, []string{"its own result"}},
		"undefined":     {onnx.ErrFormat, []string{`"ghost"`, "Add"}},
		"misshapen":     {nil, []string{`"y"`, "float32[2 3]"}},
		"recursive":     {weft.ErrUnsupported, []string{"nested"}},
	} {
		_, err := onnx.Load(dev, "testdata/refused/"+name+".onnx")
		wefttest.Refused(t, err, want.kind, append(want.words, name+".onnx")...)
	}
	_, err := onnx.Load(dev, "testdata/models/bert_dynamo/model.onnx", onnx.WithSize("lenght", 3))
	wefttest.Refused(t, err, onnx.ErrInput, `"lenght"`, `"length"`)
}

func TestRefusedInputs(t *testing.T) {
	model := load(t, openCPU(t), "bert_torchscript", onnx.WithMaxSize("batch", 4))
	ids := filled(1, 2, 3)
	for _, c := range []struct {
		inputs named
		kind   error
		words  []string
	}{
		{nil, onnx.ErrInput, []string{`"ids" is missing`, "int64[batch length]"}},
		{named{"ids": ids, "mask": nil}, onnx.ErrInput, []string{`"mask" is missing`}},
		{named{"ids": ids, "mask": ids, "types": ids}, onnx.ErrInput, []string{`"types"`, `"ids", "mask"`}},
		{named{"ids": ids, "mask": tensor.Vector[int64](1)}, onnx.ErrInput, []string{`"mask" is int64[1]`, "int64[batch length]"}},
		{named{"ids": require.Must(ids.Convert(tensor.Int32)), "mask": ids}, onnx.ErrInput, []string{"int32[2 3]", "int64"}},
		{sentences(1, 5, 3), onnx.ErrInput, []string{"batch at most 4"}},
		{sentences(1, 1, 13), nil, []string{`"ids" int64[1 13]`, "12"}},
	} {
		_, err := model.Run(t.Context(), c.inputs)
		wefttest.Refused(t, err, c.kind, c.words...)
	}
	require.NoError(t, model.Close())
	_, err := model.Run(t.Context(), sentences(1, 1, 1))
	wefttest.Refused(t, err, weft.ErrClosed)
}

func TestFixedSize(t *testing.T) {
	model := load(t, openCPU(t), "bert_dynamo", onnx.WithSize("length", 4))
	if desc := model.Inputs()[0].Desc; !slices.Equal(desc.Sizes, []int{tensor.Dynamic, 4}) || desc.Symbol(0) != "batch" {
		t.Errorf("the input is %v", desc)
	}
	require.Must(model.Run(t.Context(), sentences(1, 3, 4)))
	_, err := model.Run(t.Context(), sentences(1, 3, 5))
	wefttest.Refused(t, err, onnx.ErrInput, "length fixed at 4")
}

func TestTokenPastTheVocabulary(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		model := load(t, dev, "bert_torchscript")
		_, err := model.Run(t.Context(), sentences(20, 1, 3))
		wefttest.Refused(t, err, nil, "word_embeddings/Gather", "out of range")
		require.Must(model.Run(t.Context(), sentences(19, 1, 3)))
	})
}

func TestDeviceTensors(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		model := load(t, dev, "sizes_of_one_name_differ")
		a := wefttest.Closing(t, require.Must(dev.Upload(tensor.Vector[float32](1, 2))))
		y := require.Must(model.RunWith(t.Context(), named{"a": a, "b": tensor.Vector[float32](3)}, weft.RunOptions{OnDevice: true}))[0]
		if devicetensor.StorageOf(wefttest.Closing(t, y)) == nil {
			t.Error("the output left the device")
		}
		into := require.Must(tensor.Zeros(tensor.Float32, 5))
		require.Must(model.RunWith(t.Context(), named{"a": y, "b": a}, weft.RunOptions{Into: []*tensor.Tensor{into}}))
		wefttest.Holds(t, into, []float64{1, 2, 3, 1, 2}, 5)
	})
}

// Each size needs a program of its own here, and there are more sizes than a model keeps programs.
func TestConcurrentVariants(t *testing.T) {
	model := load(t, openCPU(t), "float_arithmetic_on_sizes")
	run := func(n int) []byte {
		values := make([]float32, n)
		for i := range values {
			values[i] = float32(i * 7 % n)
		}
		return require.Must(model.Run(t.Context(), named{"x": tensor.Vector(values...)}))["y"].Bytes()
	}
	serial := map[int][]byte{}
	for n := 2; n < 14; n++ {
		serial[n] = run(n)
	}
	var group sync.WaitGroup
	for i := range 36 {
		group.Go(func() {
			if n := 2 + i%12; !bytes.Equal(run(n), serial[n]) {
				t.Errorf("size %d differs from its serial run", n)
			}
		})
	}
	group.Wait()
}

func TestOutputsOutliveTheFile(t *testing.T) {
	const folder = "testdata/regressions/outputs_aliased/"
	model, inputs := require.Must(onnx.Load(openCPU(t), folder+"model.onnx")), named{}
	for i, port := range model.Inputs() {
		inputs[port.Name] = require.Must(format.ReadTensorFile(fmt.Sprintf("%stest_data_set_0/input_%d.pb", folder, i)))
	}
	outputs := require.Must(model.RunWith(t.Context(), inputs, weft.RunOptions{}))
	require.NoError(t, model.Close())
	for i, y := range outputs { // One of them is a constant of the file, which is now unmapped.
		want := require.Must(format.ReadTensorFile(fmt.Sprintf("%stest_data_set_0/output_%d.pb", folder, i)))
		require.NoError(t, onnxcase.Tolerance{Absolute: 1e-5}.Compare(y, want))
	}
}

func TestNoDevice(t *testing.T) {
	_, err := onnx.Load(nil, "testdata/models/decoder/model.onnx")
	wefttest.Refused(t, err, nil, "device")
}

func TestLoadBytesRefusesWhatIsNoWholeModel(t *testing.T) {
	dev, split := openCPU(t), require.Must(os.ReadFile("testdata/regressions/external_data/model.onnx"))
	for word, data := range map[string][]byte{"external": split, "truncated": split[:len(split)/2], "empty": nil} {
		_, err := onnx.LoadBytes(dev, data)
		wefttest.Refused(t, err, nil, word)
	}
}
