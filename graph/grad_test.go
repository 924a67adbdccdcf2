package graph_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func ExampleGrad() {
	dev, err := weft.Open()
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	g := graph.New(dev)
	x := g.Input("x", tensor.Describe(tensor.Float32, tensor.Dynamic))
	slope := graph.Grad(x.Mul(x).Mul(x), x)[0]
	curvature := graph.Grad(slope, x)[0]
	program, err := g.Compile(slope, curvature)
	if err != nil {
		log.Fatal(err)
	}
	defer program.Close()

	results, err := program.Run(context.Background(), tensor.Vector[float32](1, 2, 3))
	if err != nil {
		log.Fatal(err)
	}
	for _, result := range results {
		fmt.Println(tensor.Values[float32](result))
	}
	// Output:
	// [3 12 27] <nil>
	// [6 12 18] <nil>
}

func gradientGraph(t *testing.T, dtype tensor.DType) (*graph.Graph, graph.Expr) {
	dev, err := weft.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dev.Close() })
	g := graph.New(dev)
	return g, g.Input("x", tensor.Describe(dtype, 4))
}

func TestGradAtKinksAndStops(t *testing.T) {
	type expr = graph.Expr
	cases := map[string]struct {
		f    func(x expr) expr
		want []float64
	}{
		"used twice":   {func(x expr) expr { return x.Mul(x).Add(x) }, []float64{-1, 1, 5, 5}},
		"itself":       {func(x expr) expr { return x }, []float64{1, 1, 1, 1}},
		"detached":     {func(x expr) expr { return x.Mul(x.Detach()) }, []float64{-1, 0, 2, 2}},
		"unrelated":    {func(x expr) expr { return x.Like(3) }, []float64{0, 0, 0, 0}},
		"integers":     {func(x expr) expr { return x.Cast(tensor.Int32).Cast(tensor.Float32) }, []float64{0, 0, 0, 0}},
		"rounded":      {func(x expr) expr { return x.Cast(tensor.BFloat16).Cast(tensor.Float16).Scale(3) }, []float64{3, 3, 3, 3}},
		"relu":         {expr.Relu, []float64{0, 0, 1, 1}},
		"clip":         {func(x expr) expr { return x.Clip(-1, 2) }, []float64{0, 1, 0, 0}},
		"inexact clip": {func(x expr) expr { return x.Clip(-0.1, 0.3) }, []float64{0, 1, 0, 0}},
		"threshold":    {func(x expr) expr { return x.ThresholdedRelu(1) }, []float64{0, 0, 1, 1}},
		"equal maxima": {func(x expr) expr { return x.Reduce(op.ReduceMax) }, []float64{0, 0, 0.5, 0.5}},
		"power of 0":   {func(x expr) expr { return x.PowScalar(4) }, []float64{-4, 0, 32, 32}},
		"masked root":  {func(x expr) expr { return x.Relu().Scale(2).Sqrt() }, []float64{0, 0, 0.5, 0.5}},
		"huge elu":     {func(x expr) expr { return x.Abs().Scale(256).Elu(1) }, []float64{-256, 0, 256, 256}},
	}
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16} {
		g, x := gradientGraph(t, dtype)
		var names []string
		var gradients []expr
		for name, c := range cases {
			names, gradients = append(names, name), append(gradients, graph.Grad(c.f(x), x)...)
		}
		program, err := g.Compile(gradients...)
		if err != nil {
			t.Fatal(err)
		}
		input, _ := tensor.Vector[float32](-1, 0, 2, 2).Convert(dtype)
		results, err := program.Run(t.Context(), input)
		if err = errors.Join(err, program.Close()); err != nil {
			t.Fatal(err)
		}
		for i, name := range names {
			got, _ := results[i].Float64s()
			if results[i].DType() != dtype || !slices.EqualFunc(got, cases[name].want, func(a, b float64) bool { return (a-b)*(a-b) < 1e-9 }) {
				t.Errorf("%s: got %v, want %v%v", name, results[i], dtype, cases[name].want)
			}
		}
	}
}

func TestGradRefusals(t *testing.T) {
	_, foreign := gradientGraph(t, tensor.Float32)
	for want, misuse := range map[string]func(x graph.Expr) []graph.Expr{
		"int32[4]; it must have a floating-point type": func(x graph.Expr) []graph.Expr { return graph.Grad(x, x.Cast(tensor.Int32)) },
		"xs[0] is the zero Expr":                       func(x graph.Expr) []graph.Expr { return graph.Grad(x, graph.Expr{}) },
		"the zero Expr":                                func(x graph.Expr) []graph.Expr { return graph.Grad(graph.Expr{}, x) },
		"another graph":                                func(x graph.Expr) []graph.Expr { return graph.Grad(x, foreign) },
	} {
		g, x := gradientGraph(t, tensor.Float32)
		if _, err := g.Compile(misuse(x)...); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "grad_test.go") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
