package weft_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// classify is the program of the README.
func classify(ctx context.Context, image *tensor.Tensor) ([]float32, error) {
	dev, err := weft.Open() // the fastest device: CUDA, Vulkan or the CPU
	if err != nil {
		return nil, err
	}
	defer dev.Close()
	model, err := onnx.Load(dev, "examples/digit/digit.onnx")
	if err != nil {
		return nil, err
	}
	defer model.Close()
	out, err := model.Run(ctx, map[string]*tensor.Tensor{"image": image})
	if err != nil {
		return nil, err
	}
	probabilities := out["probabilities"] // float32[1 10]
	return tensor.Values[float32](probabilities)
}

func Example_model() {
	pixels := make([]float32, 28*28)
	for row := 4; row < 24; row++ { // an upright stroke
		pixels[row*28+13], pixels[row*28+14] = 1, 1
	}
	image, err := tensor.FromSlice(pixels, 1, 1, 28, 28)
	if err != nil {
		log.Fatal(err)
	}
	probabilities, err := classify(context.Background(), image)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("a one:", probabilities[1] > 0.9)
	// Output: a one: true
}
