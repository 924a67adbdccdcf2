package op_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func Example() {
	dev, err := weft.Open()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = dev.Close() }()

	g := graph.New(dev)
	a, b := g.Input("a", tensor.Describe(tensor.Float32, 2, 2)), g.Constant(tensor.Vector[float32](1, -1))
	program, err := g.Compile(g.Apply(op.Gemm{Alpha: new(0.5), FusedActivation: op.Relu{}}, a, b))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = program.Close() }()

	x, _ := tensor.FromSlice([]float32{5, 1, 2, 3}, 2, 2)
	y, err := program.Run(context.Background(), x)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(y[0].Float64s())
	// Output: [2 0] <nil>
}
