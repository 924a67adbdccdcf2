package nn_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft"
	"github.com/weft/weft/nn"
	"github.com/weft/weft/tensor"
)

// A linear layer learns y = 2x + 1.
func Example() {
	dev, err := weft.Open(weft.WithAdapter("cpu"))
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	parameters := nn.NewParameters(dev, 1)
	defer parameters.Close()

	n := parameters.Training()
	x := n.Input("x", tensor.Describe(tensor.Float32, tensor.Dynamic))
	y := n.Input("y", tensor.Describe(tensor.Float32, tensor.Dynamic))
	guess := nn.Linear{Outputs: 1}.Apply(n, "line", x.Unsqueeze(1)).Squeeze(1)
	trainer, err := n.Trainer(nn.MeanSquaredError(guess, y), nn.Options{Optimiser: nn.SGD{Momentum: 0.5}})
	if err != nil {
		log.Print(err)
		return
	}
	defer trainer.Close()

	for range 100 {
		_, err := trainer.Step(context.Background(), 0.1, tensor.Vector[float32](0, 1, 2), tensor.Vector[float32](1, 3, 5))
		if err != nil {
			log.Print(err)
			return
		}
	}
	slope, _ := parameters.Weights()["line.weight"].Float64s()
	offset, _ := parameters.Weights()["line.bias"].Float64s()
	fmt.Printf("%.2f %.2f\n", slope, offset)
	// Output: [2.00] [1.00]
}
