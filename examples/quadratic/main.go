// Quadratic solves many equations ax² + bx + c = 0 at once, with the graph builder.
// The whole formula, both roots included, becomes one kernel.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/tensor"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	dev, err := weft.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()

	g := graph.New(dev)
	desc := tensor.Describe(tensor.Float32, tensor.Dynamic).WithSymbol(0, "equations")
	a, b, c := g.Input("a", desc), g.Input("b", desc), g.Input("c", desc)
	root := b.Mul(b).Sub(a.Mul(c).Scale(4)).Sqrt()
	program, err := g.Compile(root.Sub(b).Div(a.Scale(2)), root.Add(b).Div(a.Scale(-2)))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, program.Close()) }()

	as, bs, cs := []float32{1, 2, 1, 1}, []float32{-3, 5, -4, 0}, []float32{2, -3, 4, 1}
	kernels := 0
	options := weft.RunOptions{Profile: func(weft.KernelRun) { kernels++ }}
	roots, err := program.RunWith(ctx, options, tensor.Vector(as...), tensor.Vector(bs...), tensor.Vector(cs...))
	if err != nil {
		return err
	}
	first, firstErr := tensor.Values[float32](roots[0])
	second, secondErr := tensor.Values[float32](roots[1])
	if err := errors.Join(firstErr, secondErr); err != nil {
		return err
	}
	for i := range as {
		fmt.Printf("%gx² %+gx %+g = 0: x is %g or %g\n", as[i], bs[i], cs[i], first[i], second[i])
	}
	fmt.Println("kernels:", kernels)
	return nil
}
