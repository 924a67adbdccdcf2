package text

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/atomicfile"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/language/network"
	"github.com/weft/weft/internal/language/repository"
	"github.com/weft/weft/tensor"
	"github.com/weft/weft/tokenizer"
)

// Pretrained is a model on the host, to be made part of a graph, trained, and saved again. It needs no Close.
type Pretrained struct {
	checkpoint network.Checkpoint
	config     map[string]json.RawMessage
	companions map[string][]byte // by the names of their files
	modules    map[string][]byte // likewise, those of sentence-transformers
	tokenizer  *tokenizer.Tokenizer
	maxTokens  int
}

// companionFiles are those that a saved model needs beside its config.json and its weights, if it has them.
var companionFiles = []string{
	"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "vocab.txt", "vocab.json",
	"merges.txt", "chat_template.jinja", "generation_config.json",
}

// embeddingFiles tell sentence-transformers how to make one vector of a text.
var embeddingFiles = []string{"modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"}

// moduleFiles are those that the folder of a module in modules.json may have.
var moduleFiles = []string{"config.json", "model.safetensors", "pytorch_model.bin"}

// LoadPretrained reads a model of a known architecture from safetensors. The name is a folder or a repository of the hub,
// as for [Open]. progress may be nil, or is where a bar is drawn during each download.
func LoadPretrained(ctx context.Context, name string, progress io.Writer) (*Pretrained, error) {
	files, err := repository.Open(name, progress)
	if err != nil {
		return nil, err
	}
	p := &Pretrained{}
	c := &p.checkpoint
	for _, target := range []any{&c.Config, &p.config} {
		if err := files.ReadJSON(ctx, "config.json", target); err != nil {
			return nil, err
		}
	}
	if c.CheckDecoder() != nil && c.CheckEncoder() != nil {
		return nil, fmt.Errorf("%s: %w", name, c.CheckEncoder())
	}
	p.tokenizer, err = tokenizer.Open(ctx, name, progress)
	if err != nil {
		return nil, err
	}
	var inputs tokenizerConfig
	if err := readOptional(ctx, files, "tokenizer_config.json", &inputs); err != nil {
		return nil, err
	}
	p.maxTokens = inputs.limit(0, c.MaxTokens())
	p.companions, err = readPresent(ctx, files, companionFiles)
	if err != nil {
		return nil, err
	}
	p.modules, err = readModules(ctx, files)
	if err != nil {
		return nil, err
	}
	c.Weights, err = files.Weights(ctx, "")
	if err != nil {
		return nil, err
	}
	p.dropTiedCopy()
	return p, nil
}

// readPresent returns those of some files that exist.
func readPresent(ctx context.Context, files *repository.Repository, names []string) (map[string][]byte, error) {
	present := map[string][]byte{}
	for _, name := range names {
		_, data, err := files.ReadFirst(ctx, name)
		if err == nil {
			present[name] = data
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return present, nil
}

// readModules returns the embeddingFiles, and the files of each module after the model itself.
func readModules(ctx context.Context, files *repository.Repository) (map[string][]byte, error) {
	var modules []struct{ Path string }
	if err := readOptional(ctx, files, "modules.json", &modules); err != nil {
		return nil, err
	}
	names := slices.Clone(embeddingFiles)
	for _, module := range modules {
		if path.Clean(module.Path) == "." {
			continue
		}
		for _, file := range moduleFiles {
			names = append(names, path.Join(module.Path, file))
		}
	}
	return readPresent(ctx, files, names)
}

// dropTiedCopy removes an output layer that only repeats the embeddings. Training would move the two apart.
func (p *Pretrained) dropTiedCopy() {
	const output = "lm_head.weight"
	c := &p.checkpoint
	if c.Weights[output] == nil || c.TiesEmbeddings != nil && !*c.TiesEmbeddings {
		return
	}
	for name, x := range c.Weights {
		if name != output && bytes.Equal(x.Bytes(), c.Weights[output].Bytes()) {
			delete(c.Weights, output)
			return
		}
	}
}

// Tokenizer returns the model's.
func (p *Pretrained) Tokenizer() *tokenizer.Tokenizer { return p.tokenizer }

// MaxTokens returns the most tokens that the model reads at once, with the special ones.
func (p *Pretrained) MaxTokens() int { return p.maxTokens }

// Task returns what the model does, and so what [Pretrained.Apply] gives.
func (p *Pretrained) Task() Task {
	switch {
	case p.checkpoint.Generates():
		return Generating
	case p.checkpoint.Classifies():
		return Classifying
	}
	return Embedding
}

// AddClassifier gives an encoder a head for sequence classification with the given labels, in place of any head that it has.
// Its new weights are drawn from seed, as transformers draws them.
func (p *Pretrained) AddClassifier(labels []string, seed uint64) error {
	names := map[int]string{}
	ids := map[string]int{}
	for id, label := range labels {
		names[id] = label
		ids[label] = id
	}
	if len(ids) == 0 || len(ids) < len(labels) {
		return fault.Invalidf("the labels are %q; there must be some, and no two alike", labels)
	}
	if err := p.checkpoint.AddClassifier(len(labels), rand.New(rand.NewPCG(seed, 0))); err != nil {
		return err
	}
	p.modules = nil
	for _, key := range []string{"problem_type", "num_labels", "_num_labels"} {
		delete(p.config, key)
	}
	return errors.Join(p.set("architectures", p.checkpoint.Architectures), p.set("id2label", names), p.set("label2id", ids))
}

func (p *Pretrained) set(key string, value any) (err error) {
	p.config[key], err = json.Marshal(value)
	return err
}

// Call is what [Pretrained.Apply] takes. Only IDs is required.
type Call struct {
	// IDs are integers of [texts, tokens], with any padding at the end of each text. An id outside the vocabulary fails the run.
	IDs graph.Expr
	// Lengths, [texts], tell an encoder where the padding starts. TypeIDs are like IDs, and are 0 if absent.
	Lengths, TypeIDs graph.Expr
	// Weight is called once with each weight that the model uses, under its name in the checkpoint. It returns the
	// expression to use in its place, such as a parameter, or [graph.None] to keep it a constant.
	Weight func(name string, value *tensor.Tensor) graph.Expr
	// Linear is called with each linear layer's name, input and result. It returns the result to go on with, such as one
	// with LoRA added. An output layer that shares its weight with the embeddings is left out.
	Linear func(name string, x, y graph.Expr) graph.Expr
	// Dropout is called wherever transformers has dropout in training, with the probability that config.json gives, unless
	// that is 0. Give nn.Network's method of that name. With nil there is no dropout.
	Dropout func(x graph.Expr, probability float64) graph.Expr
}

// Apply adds the model to g, in float32. [graph.Grad] reaches through it. The result follows the task:
//
//   - Generating: the logits of each position's next token, [texts, tokens, vocabulary];
//   - Classifying: logits, [texts, labels];
//   - Embedding: each token's state, [texts, tokens, width].
func (p *Pretrained) Apply(g *graph.Graph, call Call) graph.Expr {
	return p.checkpoint.Apply(g, network.Function(call))
}

// SetWeight replaces a weight with a copy of x, which has its sizes and may lie on a device.
func (p *Pretrained) SetWeight(name string, x *tensor.Tensor) error {
	old := p.checkpoint.Weights[name]
	if old == nil || x == nil || !slices.Equal(x.Shape(), old.Shape()) {
		return fault.Invalidf("the model has no weight %q of the sizes of the one given", name)
	}
	values, err := float32s(x)
	if err != nil {
		return err
	}
	p.checkpoint.Weights[name], err = tensor.FromSlice(slices.Clone(values), x.Shape()...)
	return err
}

// AddToLinear adds change, [outputs, inputs], to the weight of a linear layer. That merges LoRA into the model.
func (p *Pretrained) AddToLinear(name string, change *tensor.Tensor) error {
	weight := p.checkpoint.Weights[name+".weight"]
	if weight == nil || len(weight.Shape()) != 2 {
		return fault.Invalidf("the model has no linear layer %q", name)
	}
	outputs, inputs := weight.Shape()[0], weight.Shape()[1]
	if p.checkpoint.TransposesLinears() {
		outputs, inputs = inputs, outputs
	}
	if change == nil || !slices.Equal(change.Shape(), []int{outputs, inputs}) {
		return fault.Invalidf("the change to %q must have the sizes [%d %d]", name, outputs, inputs)
	}
	sums, weightErr := float32s(weight)
	changes, changeErr := float32s(change)
	if err := errors.Join(weightErr, changeErr); err != nil {
		return err
	}
	sums = slices.Clone(sums) // A graph may hold the old weight as a constant.
	for i, value := range changes {
		if p.checkpoint.TransposesLinears() {
			i = i%inputs*outputs + i/inputs
		}
		sums[i] += value
	}
	merged, err := tensor.FromSlice(sums, weight.Shape()...)
	p.checkpoint.Weights[name+".weight"] = merged
	return err
}

// Save writes the model to a folder, which [Open] and transformers both load. The weights
// are float32, since 16 bits would round away much of what fine-tuning has changed.
//
// It replaces any model in the folder, and removes those of its settings and tokenizer files that this one lacks.
func (p *Pretrained) Save(folder string) error {
	weights := maps.Clone(p.checkpoint.Weights)
	for name, x := range weights {
		if x.DType().IsFloat() {
			converted, err := x.Convert(tensor.Float32)
			if err != nil {
				return err
			}
			weights[name] = converted
		}
	}
	delete(p.config, "torch_dtype")
	if err := p.set("dtype", "float32"); err != nil {
		return err
	}
	config, err := json.MarshalIndent(p.config, "", "  ")
	if err != nil {
		return err
	}
	files := maps.Clone(p.companions)
	maps.Copy(files, p.modules)
	files["config.json"] = config
	for file, data := range files {
		if err := writeFile(filepath.Join(folder, file), data); err != nil {
			return err
		}
	}
	err = tensor.SaveSafetensors(filepath.Join(folder, "model.safetensors"), weights, map[string]string{"format": "pt"})
	if err != nil {
		return err
	}
	// Those of another model would be read as this one's.
	for _, file := range slices.Concat(companionFiles, embeddingFiles) {
		if _, isOwn := files[file]; isOwn {
			continue
		}
		if err := os.Remove(filepath.Join(folder, file)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
