package onnx_test

import (
	"errors"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/nn"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// The models and the losses of PyTorch come from testdata/trained.py. Its batches differ in their sizes.
func TestAppliedModelsTrainAsInPyTorch(t *testing.T) {
	for _, name := range []string{"encoder", "convolutions"} {
		t.Run(name, func(t *testing.T) {
			saved, _, err := tensor.LoadSafetensors(filepath.Join("testdata", "trained", name+".safetensors"))
			require.NoError(t, err)
			parameters := nn.NewParameters(openCPU(t), 1)
			defer func() { require.NoError(t, parameters.Close()) }()
			n := parameters.Training()
			desc := saved["x0"].Desc().WithSymbol(0, "batch")
			if name == "encoder" {
				desc = desc.WithSymbol(1, "length")
			}
			inputs := map[string]graph.Expr{"x": n.Input("x", desc)}
			labels := n.Input("labels", tensor.Describe(tensor.Int64, tensor.Dynamic))
			allButOne := func(name string, value *tensor.Tensor) graph.Expr {
				if name == "head.bias" {
					return graph.None()
				}
				return n.Pretrained(name, value)
			}
			outputs := onnx.Apply(n.Graph, filepath.Join("testdata", "trained", name+".onnx"), inputs, allButOne)
			trainer := require.Must(n.Trainer(nn.CrossEntropy(outputs["logits"], labels), nn.Options{Optimiser: nn.SGD{}}))
			defer func() { require.NoError(t, trainer.Close()) }()
			for step, want := range require.Must(saved["losses"].Float64s()) {
				batch := string(rune('0' + step%2))
				got := require.Must(trainer.Step(t.Context(), 0.1, saved["x"+batch], saved["labels"+batch]))
				if !(math.Abs(got-want) <= 2e-5) {
					t.Errorf("the loss of step %d is %v; PyTorch has %v", step, got, want)
				}
			}
		})
	}
}

func TestApplyRefuses(t *testing.T) {
	device := openCPU(t)
	encoder := filepath.Join("testdata", "trained", "encoder.onnx")
	ids := tensor.Describe(tensor.Int64, 2, 3)
	for words, c := range map[string]struct {
		path   string
		inputs map[string]tensor.Desc
		kind   error
	}{
		`"x" is missing`:    {encoder, nil, onnx.ErrInput},
		`no input "y"`:      {encoder, map[string]tensor.Desc{"x": ids, "y": ids}, onnx.ErrInput},
		`"x" is int32`:      {encoder, map[string]tensor.Desc{"x": tensor.Describe(tensor.Int32, 2, 3)}, onnx.ErrInput},
		`"head.bias" is`:    {encoder, map[string]tensor.Desc{"x": ids, "head.bias": tensor.Describe(tensor.Float32, 9)}, onnx.ErrInput},
		"safetensors file":  {filepath.Join("testdata", "trained", "encoder.safetensors"), nil, onnx.ErrFormat},
		"a branch, a loop ": {filepath.Join("testdata", "models", "branch_on_data", "model.onnx"), nil, weft.ErrUnsupported},
	} {
		g := graph.New(device)
		inputs := map[string]graph.Expr{}
		for name, desc := range c.inputs {
			inputs[name] = g.Input(name, desc)
		}
		if errors.Is(c.kind, weft.ErrUnsupported) {
			model := require.Must(onnx.Load(device, c.path))
			for _, port := range model.Inputs() {
				inputs[port.Name] = g.Input(port.Name, port.Desc)
			}
			require.NoError(t, model.Close())
		}
		onnx.Apply(g, c.path, inputs, nil)
		if err := g.Err(); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestAppliedModelChecksItsSizesInEachRun(t *testing.T) {
	g := graph.New(openCPU(t))
	x := g.Input("x", tensor.Describe(tensor.Int64, 1, tensor.Dynamic))
	outputs := onnx.Apply(g, filepath.Join("testdata", "trained", "encoder.onnx"), map[string]graph.Expr{"x": x}, nil)
	program := require.Must(g.Compile(outputs["logits"]))
	defer func() { require.NoError(t, program.Close()) }()
	const positions = 12 // in the model's table
	require.Must(program.Run(t.Context(), require.Must(tensor.Zeros(tensor.Int64, 1, positions))))
	if _, err := program.Run(t.Context(), require.Must(tensor.Zeros(tensor.Int64, 1, positions+1))); !errors.Is(err, weft.ErrInvalid) {
		t.Errorf("a text longer than the table gave %v", err)
	}
}
