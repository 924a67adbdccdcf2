package graph_test

import (
	"context"
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// The strongest rise between neighbours, in each of any number of signals of any length.
func ExampleExpr_Convolution() {
	dev := must(weft.Open())
	defer dev.Close()

	g := graph.New(dev)
	signals := g.Input("signals", tensor.Describe(tensor.Float32, tensor.Dynamic, 1, tensor.Dynamic))
	difference := g.Constant(must(tensor.FromSlice([]float32{-1, 1}, 1, 1, 2)))
	rises := signals.Convolution(difference, graph.None(), op.Convolution{}).Relu()
	program := must(g.Compile(rises.MaxPooling(op.MaxPooling{}).Flatten(0, -1)))
	defer program.Close()

	input := must(tensor.FromSlice([]float32{1, 2, 7, 3, 9, 8, 6, 0}, 2, 1, 4))
	fmt.Println(must(program.Run(context.Background(), input))[0])
	// Output: float32[2]{5 0}
}

func ExampleQuantized() {
	dev := must(weft.Open())
	defer dev.Close()

	g := graph.New(dev)
	x := g.Constant(tensor.Vector[float32](-1.3, 0.2, 2.6, 9))
	q := x.Quantize(graph.Quantization{Scale: x.Like(0.5), Type: tensor.Int4})
	program := must(g.Compile(q.Values, q.Dequantize()))
	defer program.Close()

	fmt.Println(must(program.Run(context.Background())))
	// Output: [int4[4]{-3 0 5 7} float32[4]{-1.5 0 2.5 3.5}]
}
