// Package network builds the graph of a transformer from a Hugging Face checkpoint. Each architecture has a file.
package network

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft/internal/fault"
)

// Config is a checkpoint's config.json. Layers take their sizes from the weights, which must agree with it.
type Config struct {
	ModelType        string   `json:"model_type"`
	Architectures    []string `json:"architectures"`
	IsEncoderDecoder bool     `json:"is_encoder_decoder"`
	IsDecoder        bool     `json:"is_decoder"`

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

	// The decoders'
	StopIDs        IDs      `json:"eos_token_id"`
	KeyHeads       int      `json:"num_key_value_heads"`
	RMSEpsilon     *float64 `json:"rms_norm_eps"`
	TiesEmbeddings *bool    `json:"tie_word_embeddings"`
	SlidingWindow  int      `json:"sliding_window"`

	// Qwen's
	UsesWindow   bool `json:"use_sliding_window"`
	GlobalLayers int  `json:"max_window_layers"`

	// Gemma's
	WindowPattern   int     `json:"sliding_window_pattern"`
	GemmaLocalTheta float64 `json:"rope_local_base_freq"`
	QueryScalar     float64 `json:"query_pre_attn_scalar"`
	LogitCap        float64 `json:"final_logit_softcapping"`
	IsBidirectional bool    `json:"use_bidirectional_attention"`

	// GPT-2's
	GPTLayers     int      `json:"n_layer"`
	GPTHeads      int      `json:"n_head"`
	GPTPositions  int      `json:"n_positions"`
	GPTActivation string   `json:"activation_function"`
	GPTEpsilon    *float64 `json:"layer_norm_epsilon"`
	ScalesScores  *bool    `json:"scale_attn_weights"`
	ScalesByLayer bool     `json:"scale_attn_by_inverse_layer_idx"`

	Theta          float64     `json:"rope_theta"`
	RotatedShare   float64     `json:"partial_rotary_factor"`
	RopeParameters *ropeConfig `json:"rope_parameters"`
	RopeScaling    *ropeConfig `json:"rope_scaling"`

	dropoutConfig
	sizeConfig
}

// IDs is written as one id, or as a list.
type IDs []int

// UnmarshalJSON leaves ids as they are for null.
func (ids *IDs) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	} else if data[0] != '[' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	*ids = nil
	return json.Unmarshal(data, (*[]int)(ids))
}

func (c *Config) layerCount() int { return cmp.Or(c.GPTLayers, c.Layers) }
func (c *Config) headCount() int  { return cmp.Or(c.GPTHeads, c.Heads) }
func (c *Config) positionCount() int {
	return min(cmp.Or(c.GPTPositions, c.MaxPositions), math.MaxInt32/2)
}

// Classifies reports whether the checkpoint has a head that scores whole texts.
func (c *Config) Classifies() bool { return c.hasHead("ForSequenceClassification") }

// Generates reports whether the checkpoint is of a model that continues a text.
func (c *Config) Generates() bool {
	if _, isDecoder := decoders[c.ModelType]; isDecoder && len(c.Architectures) == 0 {
		return true
	}
	return c.hasHead("ForCausalLM") || c.hasHead("LMHeadModel") || c.hasHead("ForConditionalGeneration")
}

func (c *Config) hasHead(suffix string) bool {
	return slices.ContainsFunc(c.Architectures, func(name string) bool { return strings.HasSuffix(name, suffix) })
}

// CheckEncoder returns an error that lists the known architectures, unless the model is one of the encoders.
func (c *Config) CheckEncoder() error {
	if _, isKnown := encoders[c.ModelType]; isKnown && !c.IsDecoder && !c.Generates() {
		return nil
	}
	return c.refusal()
}

// CheckDecoder is the same for the decoders.
func (c *Config) CheckDecoder() error {
	if _, isKnown := decoders[c.ModelType]; isKnown && c.Generates() {
		return nil
	}
	return c.refusal()
}

func (c *Config) refusal() error {
	return fault.Errorf(errors.ErrUnsupported,
		"the architecture %s, of model_type %q, is not supported; the known ones are the encoders %s, and for generating %s",
		cmp.Or(strings.Join(c.Architectures, ", "), "with no name"), c.ModelType,
		strings.Join(slices.Sorted(maps.Keys(encoders)), ", "), strings.Join(slices.Sorted(maps.Keys(decoders)), ", "))
}

// MaxTokens returns the longest text that the model has positions for, or 0 if it does not say.
func (c *Config) MaxTokens() int { return max(c.positionCount()-c.firstPosition(), 0) }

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
