package network

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/weft/weft/tensor"
)

// headLayers describes an encoder's head for sequence classification, as transformers names it.
type headLayers struct {
	class  string // without "ForSequenceClassification"
	hidden string // a square layer
	output string
	norm   string // between the two, if there is one. The hidden layer then has no bias.
}

var heads = map[string]headLayers{
	"bert":        {"Bert", "bert.pooler.dense", "classifier", ""},
	"roberta":     {"Roberta", "classifier.dense", "classifier.out_proj", ""},
	"xlm-roberta": {"XLMRoberta", "classifier.dense", "classifier.out_proj", ""},
	"distilbert":  {"DistilBert", "pre_classifier", "classifier", ""},
	"mpnet":       {"MPNet", "classifier.dense", "classifier.out_proj", ""},
	"modernbert":  {"ModernBert", "head.dense", "classifier", "head.norm"},
}

// headDeviation is transformers' for new weights.
const headDeviation = 0.02

// AddClassifier gives an encoder a new output layer for so many labels, and whatever else of its head it lacks. It drops other heads.
func (c *Checkpoint) AddClassifier(labels int, random *rand.Rand) error {
	if c.CheckEncoder() != nil {
		return unsupported("a head for classification on the model_type %q", c.ModelType)
	}
	head := heads[c.ModelType]
	weights := c.bodyAnd(head.hidden, head.norm)
	width := 0
	for name, x := range weights {
		if strings.HasSuffix(name, "word_embeddings.weight") || strings.HasSuffix(name, "tok_embeddings.weight") {
			width = x.Len() / max(x.Shape()[0], 1)
		}
	}
	var errs []error
	add := func(name string, mean, deviation float64, rows int, columns ...int) {
		values := make([]float32, rows*slices.Max(append(columns, 1)))
		for i := range values {
			values[i] = float32(mean + deviation*random.NormFloat64())
		}
		x, err := tensor.FromSlice(values, append([]int{rows}, columns...)...)
		errs = append(errs, err)
		if weights[name] == nil {
			weights[name] = x
		}
	}
	add(head.hidden+".weight", 0, headDeviation, width, width)
	if head.norm == "" {
		add(head.hidden+".bias", 0, 0, width)
	} else {
		add(head.norm+".weight", 1, 0, width)
	}
	add(head.output+".weight", 0, headDeviation, labels, width)
	add(head.output+".bias", 0, 0, labels)
	if err := errors.Join(errs...); err != nil {
		return err
	}
	c.Weights = weights
	c.Architectures = []string{head.class + "ForSequenceClassification"}
	return nil
}

// bodyAnd returns the weights of an encoder's body, under the prefix that a model with a head has, and those of some layers.
func (c *Checkpoint) bodyAnd(layers ...string) map[string]*tensor.Tensor {
	prefix := encoders[c.ModelType].prefix
	isOfBody := func(name string) bool { return strings.HasPrefix(name, prefix) }
	hasHead := slices.ContainsFunc(slices.Collect(maps.Keys(c.Weights)), isOfBody)
	weights := map[string]*tensor.Tensor{}
	for name, x := range c.Weights {
		layer := name[:max(strings.LastIndex(name, "."), 0)]
		if !hasHead {
			weights[prefix+name] = x
		} else if isOfBody(name) || slices.Contains(layers, layer) {
			weights[name] = x
		}
	}
	return weights
}
