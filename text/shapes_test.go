package text

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/tensor"
)

func TestWeightsOfTheWrongShapeAreNamed(t *testing.T) {
	dev := wefttest.Open(t, "cpu")
	for _, model := range strings.Fields(`bert-reranker distilbert-classifier roberta-classifier mpnet modernbert-reranker
		gpt2 llama qwen2 qwen3 gemma3_text phi3`) {
		p := require.Must(LoadPretrained(t.Context(), filepath.Join("testdata", model), nil))
		used := map[string]*tensor.Tensor{}
		build := func() error {
			g := graph.New(dev)
			note := func(name string, x *tensor.Tensor) graph.Expr {
				if !strings.Contains(name, ".1.") { // The second block is like the first.
					used[name] = x
				}
				return graph.None()
			}
			p.Apply(g, Call{IDs: g.Input("ids", tensor.Describe(tensor.Int32, 1, 2)), Weight: note})
			return g.Err()
		}
		require.NoError(t, build())
		for name, whole := range maps.Clone(used) {
			for axis, size := range whole.Shape() {
				if size == 1 {
					continue
				}
				shape := slices.Clone(whole.Shape())
				shape[axis] = 1
				p.checkpoint.Weights[name] = require.Must(tensor.Zeros(tensor.Float32, shape...))
				_, unprefixed, _ := strings.Cut(name, ".")
				if err := build(); err == nil || !strings.Contains(err.Error(), unprefixed+`"`) {
					t.Errorf("%s with %s of %v: got %v", model, name, shape, err)
				}
			}
			p.checkpoint.Weights[name] = whole
		}
	}
}

func TestQuantisedWeightsOfTheWrongShapeAreNamed(t *testing.T) {
	data := require.Must(os.ReadFile("testdata/llama.gguf"))
	// After its name, a tensor has a count of axes in 4 bytes, and then its columns and its rows in 8 each.
	const tensorName, bytesToRows = "blk.0.ffn_down.weight", 4 + 8
	data[strings.Index(string(data), tensorName)+len(tensorName)+bytesToRows] = 1
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, os.WriteFile(path, data, 0o666))
	_, err := Open(t.Context(), wefttest.Open(t, "cpu"), path)
	if want := `"layers.0.mlp.down_proj.weight" has the shape [1 32]`; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v; want %q in it", err, want)
	}
}
