// Package network builds the graph of a transformer from a Hugging Face checkpoint. Each architecture has a file.
package network

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/fault"
)

// Config is a checkpoint's config.json. Sizes that the weights show are not read from it.
type Config struct {
	ModelType     string   `json:"model_type"`
	Architectures []string `json:"architectures"`
	IsDecoder     bool     `json:"is_decoder"`

	Layers       int      `json:"num_hidden_layers"`
	Heads        int      `json:"num_attention_heads"`
	MaxPositions int      `json:"max_position_embeddings"`
	Activation   string   `json:"hidden_act"`
	Epsilon      *float64 `json:"layer_norm_eps"`
	PadID        *int     `json:"pad_token_id"`
	PositionType string   `json:"position_embedding_type"`

	// DistilBERT's names
	DistilLayers     int    `json:"n_layers"`
	DistilHeads      int    `json:"n_heads"`
	DistilActivation string `json:"activation"`

	// ModernBERT's
	HiddenActivation     string   `json:"hidden_activation"`
	NormEpsilon          *float64 `json:"norm_eps"`
	LocalAttention       int      `json:"local_attention"`
	GlobalEvery          int      `json:"global_attn_every_n_layers"`
	LayerTypes           []string `json:"layer_types"`
	GlobalTheta          float64  `json:"global_rope_theta"`
	LocalTheta           *float64 `json:"local_rope_theta"`
	ClassifierPooling    string   `json:"classifier_pooling"`
	ClassifierActivation string   `json:"classifier_activation"`

	RopeParameters *ropeConfig `json:"rope_parameters"`
	RopeScaling    *ropeConfig `json:"rope_scaling"`
}

// Classifies reports whether the checkpoint has a head that scores whole texts.
func (c *Config) Classifies() bool { return c.hasHead("ForSequenceClassification") }

// Generates reports whether the checkpoint is of a model that continues a text.
func (c *Config) Generates() bool {
	return c.hasHead("ForCausalLM") || c.hasHead("LMHeadModel") || c.hasHead("ForConditionalGeneration")
}

func (c *Config) hasHead(suffix string) bool {
	return slices.ContainsFunc(c.Architectures, func(name string) bool { return strings.HasSuffix(name, suffix) })
}

// CheckEncoder returns an error that lists the known encoders, unless the model is one.
func (c *Config) CheckEncoder() error {
	if _, isKnown := encoders[c.ModelType]; isKnown && !c.IsDecoder && !c.Generates() {
		return nil
	}
	name := cmp.Or(strings.Join(c.Architectures, ", "), "with no name")
	known := strings.Join(slices.Sorted(maps.Keys(encoders)), ", ")
	return fault.Errorf(errors.ErrUnsupported,
		"the architecture %s, of model_type %q, is not supported; the known encoders are %s", name, c.ModelType, known)
}

// MaxTokens returns the longest text that the model has positions for, or 0 if it does not say.
func (c *Config) MaxTokens() int { return max(c.MaxPositions-c.firstPosition(), 0) }

// firstPosition is 0, but for the models from fairseq, which count from after the id of padding.
func (c *Config) firstPosition() int {
	if encoders[c.ModelType].countsFromPadding {
		return valueOr(c.PadID, 1) + 1
	}
	return 0
}

func valueOr[T any](value *T, usual T) T {
	if value == nil {
		return usual
	}
	return *value
}

func unsupported(format string, args ...any) error {
	return fault.Errorf(errors.ErrUnsupported, "%s is not supported", fmt.Sprintf(format, args...))
}
