package graph_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func Example() {
	dev := must(weft.Open())
	defer dev.Close()

	g := graph.New(dev)
	sides := tensor.Describe(tensor.Float32, tensor.Dynamic)
	a, b := g.Input("a", sides), g.Input("b", sides)
	program := must(g.Compile(a.Mul(a).Add(b.Mul(b)).Sqrt()))
	defer program.Close()

	results := must(program.Run(context.Background(), tensor.Vector[float32](3, 5, 8), tensor.Vector[float32](4, 12, 15)))
	fmt.Println(results[0])
	// Output: float32[3]{5 13 17}
}

// A parameter stays on the device, and each run updates it there.
func ExampleExpr_Assign() {
	dev := must(weft.Open())
	defer dev.Close()
	total := must(dev.Upload(tensor.Vector[int32](0, 0)))
	defer total.Close()

	g := graph.New(dev)
	sum := g.Parameter("total", total)
	step := must(g.Compile(sum.Assign(sum.Add(g.Input("x", total.Desc())))))
	defer step.Close()

	for range 3 {
		must(step.Run(context.Background(), tensor.Vector[int32](1, 10)))
	}
	fmt.Println(must(tensor.Values[int32](total)))
	// Output: [3 30]
}

// Strides of 1 and 3 read a 2 by 3 matrix as its transpose.
func ExampleExpr_Reinterpret() {
	dev := must(weft.Open())
	defer dev.Close()

	g := graph.New(dev)
	x := g.Constant(must(tensor.FromSlice([]int32{1, 2, 3, 4, 5, 6}, 2, 3)))
	program := must(g.Compile(x.Reinterpret(tensor.Desc{Sizes: []int{3, 2}, Strides: []int{1, 3}})))
	defer program.Close()

	fmt.Println(must(program.Run(context.Background()))[0])
	// Output: int32[3 2]{1 4 2 5 3 6}
}
