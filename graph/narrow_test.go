package graph_test

import (
	"testing"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/tensor"
)

func TestNarrowAndSplitTakeTheRest(t *testing.T) {
	g := graph.New(wefttest.Open(t, "cpu"))
	x := g.Input("x", tensor.Describe(tensor.Float32, tensor.Dynamic))
	steps := x.Narrow(0, 1, tensor.Dynamic).Sub(x.Narrow(0, 0, -2))
	program := wefttest.Closing(t, require.Must(g.Compile(append(x.Split(0, 1, tensor.Dynamic, 2, 1), steps)...)))

	results := require.Must(program.Run(t.Context(), tensor.Vector[float32](0, 1, 4, 9, 16, 25)))
	for i, want := range [][]float64{{0}, {1, 4}, {9, 16}, {25}, {1, 3, 5, 7, 9}} {
		wefttest.Holds(t, results[i], want, len(want))
	}
	if _, err := program.Run(t.Context(), tensor.Vector[float32](0, 1, 4)); err == nil {
		t.Error("three elements were split into pieces of four in all")
	}
}
