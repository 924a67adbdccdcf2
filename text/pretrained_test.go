package text_test

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/nn"
	"github.com/weft/weft/tensor"
	"github.com/weft/weft/text"
)

func pretrained(t *testing.T, name string) *text.Pretrained {
	return require.Must(text.LoadPretrained(t.Context(), filepath.Join("testdata", name), nil))
}

// trainingCase holds the losses of transformers, from testdata/write_training.py. The maps are by model.
type trainingCase struct {
	Rate                      float64
	IDs, Lengths              []int32
	Losses, LossesWithDropout map[string][]float64
	Probabilities             map[string]map[string]any // of dropout, by the key in config.json
}

func readTrainingCase(t *testing.T) (c trainingCase) {
	require.NoError(t, json.Unmarshal(require.Must(os.ReadFile("testdata/training.json")), &c))
	return c
}

func (c trainingCase) check(t *testing.T, device *weft.Device, model *text.Pretrained, call text.Call, losses []float64) {
	n := wefttest.Closing(t, nn.NewParameters(device, 1)).Training()
	ids := n.Input("ids", tensor.Describe(tensor.Int32, tensor.Dynamic, tensor.Dynamic).WithSymbol(0, "texts"))
	call.IDs = ids
	call.Lengths = n.Input("lengths", tensor.Describe(tensor.Int32, tensor.Dynamic).WithSymbol(0, "texts"))
	call.Weight = n.Pretrained
	var loss graph.Expr
	switch model.Task() {
	case text.Generating:
		call.IDs = ids.Narrow(1, 0, -2)
		loss = nn.CrossEntropy(model.Apply(n.Graph, call), ids.Narrow(1, 1, -1))
	case text.Classifying:
		loss = model.Apply(n.Graph, call).Sin().Mean()
	default:
		loss = model.Apply(n.Graph, call).Narrow(1, 0, int(c.Lengths[1])).Sin().Mean()
	}
	trainer := wefttest.Closing(t, require.Must(n.Trainer(loss, nn.Options{Optimiser: nn.SGD{}})))
	batch := require.Must(tensor.FromSlice(c.IDs, len(c.Lengths), int(c.Lengths[0])))
	for step, wanted := range losses {
		got := require.Must(trainer.Step(t.Context(), c.Rate, batch, tensor.Vector(c.Lengths...)))
		if !(math.Abs(got-wanted) <= 1e-4*(1+math.Abs(wanted))) {
			t.Errorf("the loss of step %d is %v; transformers has %v", step, got, wanted)
		}
	}
}

func TestPretrainedModelsTrainAsInTransformers(t *testing.T) {
	c := readTrainingCase(t)
	device := wefttest.Open(t, "cpu")
	for name, losses := range c.Losses {
		t.Run(name, func(t *testing.T) { c.check(t, device, pretrained(t, name), text.Call{}, losses) })
	}
}

// A function with no chance in it stands for dropout on both sides, so the losses tell each place and its probability.
func TestPretrainedModelsDropWhereTransformersDoes(t *testing.T) {
	c := readTrainingCase(t)
	device := wefttest.Open(t, "cpu")
	call := text.Call{Dropout: func(x graph.Expr, probability float64) graph.Expr { return x.Add(x.Sin().Scale(probability)) }}
	for name, losses := range c.LossesWithDropout {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			require.NoError(t, os.CopyFS(folder, os.DirFS(filepath.Join("testdata", name))))
			path := filepath.Join(folder, "config.json")
			var config map[string]any
			require.NoError(t, json.Unmarshal(require.Must(os.ReadFile(path)), &config))
			maps.Copy(config, c.Probabilities[name])
			require.NoError(t, os.WriteFile(path, require.Must(json.Marshal(config)), 0o600))
			c.check(t, device, require.Must(text.LoadPretrained(t.Context(), folder, nil)), call, losses)
		})
	}
}

// resultOf returns what a model gives for one text.
func resultOf(t *testing.T, n *nn.Network, model *text.Pretrained, call text.Call, ids ...int32) ([]float64, error) {
	call.IDs = n.Input("ids", tensor.Describe(tensor.Int32, 1, len(ids)))
	program := wefttest.Closing(t, require.Must(n.Compile(model.Apply(n.Graph, call))))
	results, err := program.Run(t.Context(), require.Must(tensor.FromSlice(ids, 1, len(ids))))
	if err != nil {
		return nil, err
	}
	return results[0].Float64s()
}

// GPT-2 stores its layers transposed, and this one is square.
func TestSavedModelHoldsItsLoRA(t *testing.T) {
	parameters := wefttest.Closing(t, nn.NewParameters(wefttest.Open(t, "cpu"), 1))
	model, lora, n := pretrained(t, "gpt2"), nn.LoRA{Rank: 2}, parameters.Inference()
	var adapted []string
	adapt := func(name string, x, y graph.Expr) graph.Expr {
		if !strings.HasSuffix(name, "attn.c_proj") {
			return y
		}
		adapted = append(adapted, name)
		n.Weight(name+".lora_B.weight", nn.Normal(1), y.Desc().Sizes[2], lora.Rank)
		return lora.Apply(n, name, x, y)
	}
	want := require.Must(resultOf(t, n, model, text.Call{Linear: adapt}, 5, 6, 7))
	for _, name := range adapted {
		require.NoError(t, model.AddToLinear(name, require.Must(lora.Change(t.Context(), parameters, name))))
	}
	folder := t.TempDir()
	require.NoError(t, model.Save(folder))
	saved := require.Must(text.LoadPretrained(t.Context(), folder, nil))
	got := require.Must(resultOf(t, parameters.Inference(), saved, text.Call{}, 5, 6, 7))
	if len(adapted) == 0 || !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-3 }) {
		t.Errorf("with %q merged, the logits start %v; want %v", adapted, got[:4], want[:4])
	}
}

func TestAddedClassifierIsSavedForOpen(t *testing.T) {
	device := wefttest.Open(t, "cpu")
	for _, name := range []string{"bert", "mpnet", "modernbert", "distilbert-classifier"} {
		model, folder := pretrained(t, name), t.TempDir()
		require.NoError(t, model.AddClassifier([]string{"no", "yes"}, 1), model.Save(folder))
		var ids []int32
		for _, id := range require.Must(model.Tokenizer().Encode("a cat")).IDs {
			ids = append(ids, int32(id))
		}
		logits := require.Must(resultOf(t, wefttest.Closing(t, nn.NewParameters(device, 1)).Inference(), model, text.Call{}, ids...))
		opened := wefttest.Closing(t, require.Must(text.Open(t.Context(), device, folder)))
		got := require.Must(opened.Classify(t.Context(), "a cat"))[0].Scores["yes"]
		if want := 1 / (1 + math.Exp(logits[0]-logits[1])); !(math.Abs(float64(got)-want) < 1e-5) {
			t.Errorf("%s: the saved model gives %v, and the function %v", name, got, want)
		}
	}
}

func TestSavedModelEmbedsAsBefore(t *testing.T) {
	device := wefttest.Open(t, "cpu")
	embed := func(folder string) []float32 {
		model := wefttest.Closing(t, require.Must(text.Open(t.Context(), device, folder)))
		return require.Must(model.Embed(t.Context(), "a cat"))[0]
	}
	original, saved := t.TempDir(), t.TempDir()
	require.NoError(t, os.CopyFS(original, os.DirFS("testdata/bert")))
	width := len(embed(original))
	for file, content := range map[string]string{
		"modules.json": `[{"path": "", "type": "sentence_transformers.models.Transformer"},
			{"path": "pool", "type": "sentence_transformers.models.Pooling"},
			{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}]`,
		"config_sentence_transformers.json": `{"prompts": {"query": "the "}, "default_prompt_name": "query"}`,
		"pool/config.json":                  `{"pooling_mode_cls_token": true}`,
		"2_Dense/config.json":               `{"activation_function": "torch.nn.Identity"}`,
	} {
		path := filepath.Join(original, file)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	}
	firstFeature := make([]float32, width)
	firstFeature[0] = 1
	dense := map[string]*tensor.Tensor{"linear.weight": require.Must(tensor.FromSlice(firstFeature, 1, width))}
	require.NoError(t, tensor.SaveSafetensors(filepath.Join(original, "2_Dense/model.safetensors"), dense, nil))

	// The second takes the place of the first, and has none of its modules.
	for _, folder := range []string{original, "testdata/bert"} {
		require.NoError(t, require.Must(text.LoadPretrained(t.Context(), folder, nil)).Save(saved))
		if got, want := embed(saved), embed(folder); !slices.Equal(got, want) {
			t.Errorf("%s gives %v, and its saved copy %v", folder, want, got)
		}
	}
}

func TestPretrainedRefuses(t *testing.T) {
	model := pretrained(t, "gpt2")
	wefttest.Refused(t, model.AddClassifier([]string{"a", "b"}, 1), errors.ErrUnsupported, "gpt2")
	wefttest.Refused(t, model.AddClassifier([]string{"a", "a"}, 1), weft.ErrInvalid, "no two alike")
	wefttest.Refused(t, model.SetWeight("missing", tensor.Vector[float32](1)), weft.ErrInvalid, "missing")
	wefttest.Refused(t, model.AddToLinear("transformer.h.0.mlp.c_fc", tensor.Vector[float32](1)), weft.ErrInvalid, "sizes")
	parameters := wefttest.Closing(t, nn.NewParameters(wefttest.Open(t, "cpu"), 1))
	if _, err := resultOf(t, parameters.Inference(), model, text.Call{}, 1<<30); err == nil || !strings.Contains(err.Error(), "out of range") {
		t.Errorf("an id past the vocabulary gave %v", err)
	}
}
