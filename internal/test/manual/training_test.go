package manual

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/nn"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
	"github.com/weft/weft/text"
)

func TestPackageNN(t *testing.T) {
	someFeatures, someLabels := filled[float32](0, 2, 64), filled[int32](3, 2)
	run(t, func(ctx context.Context, dev *weft.Device) error {
		parameters := nn.NewParameters(dev, 1)
		defer parameters.Close()

		n := parameters.Training()
		x := n.Input("x", tensor.Describe(tensor.Float32, tensor.Dynamic, 64))
		labels := n.Input("labels", tensor.Describe(tensor.Int32, tensor.Dynamic))
		hidden := n.Dropout(nn.Linear{Outputs: 128}.Apply(n, "hidden", x).Gelu(), 0.1)
		loss := nn.CrossEntropy(nn.Linear{Outputs: 10}.Apply(n, "classifier", hidden), labels)

		trainer, err := n.Trainer(loss, nn.Options{Optimiser: nn.AdamW{WeightDecay: 0.01}, ClipNorm: 1})
		if err != nil {
			return err
		}
		defer trainer.Close()
		value, err := trainer.Step(ctx, 1e-3, someFeatures, someLabels)
		if math.Abs(value-math.Log(10)) > 0.2 {
			t.Errorf("the first loss is %v, far from that of guessing", value)
		}
		return err
	})
}

func TestApplyingAMissingModel(t *testing.T) {
	parameters := wefttest.Closing(t, nn.NewParameters(wefttest.Open(t, "cpu"), 1))
	n := parameters.Training()
	images := n.Input("images", tensor.Describe(tensor.Float32, tensor.Dynamic, 3, 224, 224))
	outputs := onnx.Apply(n.Graph, "model.onnx", map[string]graph.Expr{"input": images}, n.Pretrained)
	logits := nn.Linear{Outputs: 5}.Apply(n, "head", outputs["features"])
	if _, err := n.Compile(logits); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestLoRAOnADecoder(t *testing.T) {
	const name = "../../../text/testdata/llama"
	run(t, func(ctx context.Context, dev *weft.Device) error {
		parameters := nn.NewParameters(dev, 1)
		defer parameters.Close()
		model, err := text.LoadPretrained(ctx, name, nil)
		if err != nil {
			return err
		}
		n := parameters.Training()
		ids := n.Input("ids", tensor.Describe(tensor.Int32, tensor.Dynamic, tensor.Dynamic))
		lora := nn.LoRA{Rank: 8}
		logits := model.Apply(n.Graph, text.Call{
			IDs:    ids.Narrow(1, 0, -2),
			Linear: func(name string, x, y graph.Expr) graph.Expr { return lora.Apply(n, name, x, y) },
		})
		loss := nn.CrossEntropy(logits, ids.Narrow(1, 1, -1))
		if parameters.Weights()["model.layers.0.mlp.up_proj.lora_A.weight"] == nil {
			t.Errorf("%v has no LoRA", loss)
		}
		return n.Err()
	})
}
