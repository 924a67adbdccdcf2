package text

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/language/repository"
	"github.com/weft/weft/tensor"
)

// Embed returns a vector for each text, as sentence-transformers would: pooled, and of length 1 if the model says so.
// A model that says nothing gives the mean of its tokens' states.
//
// Some models expect each text to start with a word such as "query: ". Add that yourself, unless it is their default prompt.
func (m *Model) Embed(ctx context.Context, texts ...string) ([][]float32, error) {
	e := m.embedding
	if m.generator != nil {
		return nil, fmt.Errorf("%s generates text, and gives no embeddings", m.name)
	} else if e == nil {
		return nil, fmt.Errorf("%s has a head for classifying or reranking, and gives no embeddings", m.name)
	}
	prepared := make([]string, len(texts))
	for i, text := range texts {
		prepared[i] = e.prompt + text
		if e.lowercases {
			prepared[i] = lowercase(prepared[i])
		}
	}
	return m.encode(ctx, nil, prepared, e.finish)
}

// lowercase leaves a text that is not UTF-8 as it is, for the tokenizer to refuse.
func lowercase(text string) string {
	if strings.ToValidUTF8(text, "") != text {
		return text
	}
	return strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307"))
}

// embedding is the modules of sentence-transformers that lie around the transformer.
type embedding struct {
	prompt     string
	lowercases bool
	pools      []pool // their results are joined
	steps      []func(vector []float32) ([]float32, error)
}

// transformerConfig is a sentence_bert_config.json.
type transformerConfig struct {
	MaxTokens  int  `json:"max_seq_length"`
	Lowercases bool `json:"do_lower_case"`
}

func (e *embedding) finish(states []float32, tokens int) (vector []float32, err error) {
	rows := slices.Collect(slices.Chunk(states, len(states)/tokens))
	for _, pool := range e.pools {
		vector = append(vector, pool(rows)...)
	}
	for _, step := range e.steps {
		if vector, err = step(vector); err != nil {
			return nil, err
		}
	}
	return vector, nil
}

func unsupported(format string, args ...any) error {
	return fault.Errorf(errors.ErrUnsupported, "%s is not supported", fmt.Sprintf(format, args...))
}

func readEmbedding(ctx context.Context, files *repository.Repository, transformer transformerConfig) (*embedding, error) {
	var modules []struct{ Path, Type string }
	if err := readOptional(ctx, files, "modules.json", &modules); err != nil {
		return nil, err
	}
	e := &embedding{lowercases: transformer.Lowercases}
	if modules == nil {
		e.pools = []pool{poolMean}
		return e, nil
	}
	var settings struct {
		ByName   map[string]string `json:"prompts"`
		Default  string            `json:"default_prompt_name"`
		MaxWidth int               `json:"truncate_dim"`
	}
	if err := readOptional(ctx, files, "config_sentence_transformers.json", &settings); err != nil {
		return nil, err
	}
	e.prompt = settings.ByName[settings.Default]
	for i, module := range modules {
		var err error
		switch kind := className(module.Type, "sentence_transformers."); {
		case i == 0 && kind == "Transformer" && path.Clean(module.Path) == ".":
		case i == 1 && kind == "Pooling":
			e.pools, err = readPools(ctx, files, module.Path, e.prompt != "")
		case i > 1 && kind == "Dense":
			err = e.addDense(ctx, files, module.Path)
		case i > 1 && kind == "Normalize":
			e.steps = append(e.steps, normalize)
		default:
			err = unsupported("%s in %q, as module %d of modules.json,", module.Type, module.Path, i)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(e.pools) == 0 {
		return nil, unsupported("a modules.json with no Pooling")
	}
	if settings.MaxWidth > 0 {
		// As in sentence-transformers, the vector is not normalised again.
		e.steps = append(e.steps, func(vector []float32) ([]float32, error) {
			return slices.Clone(vector[:min(len(vector), settings.MaxWidth)]), nil
		})
	}
	return e, nil
}

// className returns the last part of a Python name if that is within a package, and else all of it.
func className(name, within string) string {
	if !strings.HasPrefix(name, within) {
		return name
	}
	return name[strings.LastIndex(name, ".")+1:]
}

func normalize(vector []float32) ([]float32, error) {
	const leastLength = 1e-12 // as in PyTorch
	length := max(math.Sqrt(dot(vector, vector)), leastLength)
	for i, v := range vector {
		vector[i] = float32(float64(v) / length)
	}
	return vector, nil
}

func dot(a, b []float32) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

// activation returns one of PyTorch's by the name of its class.
func activation(name string) (func(float64) float64, error) {
	switch className(name, "torch.") {
	case "Identity":
		return func(x float64) float64 { return x }, nil
	case "Tanh":
		return math.Tanh, nil
	case "Sigmoid":
		return sigmoid, nil
	}
	return nil, unsupported("the activation %s", name)
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// addDense adds a linear layer. It takes one vector for each text, which is too little work for the device.
func (e *embedding) addDense(ctx context.Context, files *repository.Repository, folder string) error {
	c := struct {
		Activation  string `json:"activation_function"`
		HasResidual bool   `json:"use_residual"`
	}{Activation: "torch.nn.Tanh"}
	if err := files.ReadJSON(ctx, path.Join(folder, "config.json"), &c); err != nil {
		return err
	} else if c.HasResidual {
		return unsupported("a Dense module with use_residual")
	}
	activate, err := activation(c.Activation)
	if err != nil {
		return err
	}
	weights, err := files.Weights(ctx, path.Clean(folder)+"/")
	if err != nil {
		return err
	}
	matrix := weights["linear.weight"]
	if matrix == nil || len(matrix.Shape()) != 2 {
		return fmt.Errorf("%s has no matrix linear.weight", folder)
	}
	outputs, inputs := matrix.Shape()[0], matrix.Shape()[1]
	weight, err := float32s(matrix)
	bias := make([]float32, outputs)
	if x := weights["linear.bias"]; x != nil && err == nil {
		bias, err = float32s(x)
	}
	e.steps = append(e.steps, func(vector []float32) ([]float32, error) {
		if len(vector) != inputs || len(bias) != outputs {
			return nil, fmt.Errorf("%s has %v weights and %d biases, for vectors of %d",
				folder, matrix.Shape(), len(bias), len(vector))
		}
		result := make([]float32, outputs)
		for i := range result {
			result[i] = float32(activate(dot(vector, weight[i*inputs:]) + float64(bias[i])))
		}
		return result, nil
	})
	return err
}

func float32s(x *tensor.Tensor) ([]float32, error) {
	x, err := x.Convert(tensor.Float32)
	if err != nil {
		return nil, err
	}
	return tensor.Values[float32](x)
}
