package onnx_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// This model appends x to the sequence parts.
const sequenceModel = "testdata/drawn/sequence_ports/model.onnx"

func ExampleItems() {
	dev, err := weft.Open()
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	model, err := onnx.Load(dev, sequenceModel)
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	outputs, err := model.Run(context.Background(), map[string]*tensor.Tensor{
		onnx.ItemName("parts", 0): tensor.Vector[float32](1),
		"x":                       tensor.Vector[float32](2, 3),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.OutputNames(outputs))
	fmt.Println(onnx.Items(outputs, "longer"))
	// Output:
	// [longer[0] longer[1] joined]
	// [float32[1]{1} float32[2]{2 3}]
}

func TestSequenceInputs(t *testing.T) {
	model := wefttest.Closing(t, require.Must(onnx.Load(openCPU(t), sequenceModel)))
	if port := model.Inputs()[0]; !port.Sequence || port.Desc.Type != tensor.Float32 {
		t.Errorf("the input is %+v", port)
	}
	x := tensor.Vector[float32](1, 2)
	for _, name := range []string{"parts", "parts[1]"} {
		_, err := model.Run(t.Context(), named{name: x, "x": x})
		wefttest.Refused(t, err, onnx.ErrInput, "is a sequence", `"parts[0]"`)
	}
	_, err := model.Run(t.Context(), named{"parts[0]": tensor.Vector[int32](1), "x": x})
	wefttest.Refused(t, err, onnx.ErrInput, `"parts[0]" is int32[1]`)
	require.NoError(t, model.Prepare(t.Context(), onnx.Shapes{"parts[0]": {4}, "parts[1]": {1}}))
}

func TestZipMapsLabelsAreOnThePort(t *testing.T) {
	model := wefttest.Closing(t, require.Must(onnx.Load(openCPU(t), "testdata/drawn/zip_map/model.onnx")))
	port := model.Outputs()[0]
	if port.Sequence || !slices.Equal(port.Labels, []int64{7, -3}) || !slices.Equal(port.Desc.Sizes, []int{tensor.Dynamic, 2}) {
		t.Errorf("the output is %+v", port)
	}
}
