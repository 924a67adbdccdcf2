package text

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/internal/language/network"
)

// Sampling says how a text's tokens are chosen, and where it ends. A field that is zero has no effect, so the zero value
// takes the likeliest token each time, until the model stops. [Model.Sampling] gives what the model's authors chose.
type Sampling struct {
	// MaxTokens is the most tokens to make.
	MaxTokens int
	// Stop holds strings before which the text ends.
	Stop []string

	// Temperature divides the logits before a token is drawn. With 0, the likeliest is taken.
	Temperature float64
	// TopK keeps so many of the likeliest tokens. Of those, TopP keeps the fewest that have such a share
	// of the probability, and MinP those with at least such a share of the likeliest one's.
	TopK       int
	TopP, MinP float64
	// Seed makes the draws repeatable. With nil, each generation has others.
	Seed *uint64

	// RepetitionPenalty above 1 makes the tokens of the prompt and of the text so far less likely, as in transformers.
	RepetitionPenalty float64
	// PresencePenalty is taken off the logit of each token that has been made, and FrequencyPenalty for each time that it has.
	PresencePenalty, FrequencyPenalty float64
}

// Sampling returns the settings of the model's generation_config.json, or the zero value if it has none.
func (m *Model) Sampling() Sampling {
	if m.generator == nil {
		return Sampling{}
	}
	return m.generator.sampling
}

func (s Sampling) check() error {
	for _, field := range []struct {
		name               string
		value, least, most float64
	}{
		{"MaxTokens", float64(s.MaxTokens), 0, math.Inf(1)},
		{"TopK", float64(s.TopK), 0, math.Inf(1)},
		{"Temperature", s.Temperature, 0, math.MaxFloat32},
		{"TopP", s.TopP, 0, 1},
		{"MinP", s.MinP, 0, 1},
		{"RepetitionPenalty", s.RepetitionPenalty, 0, math.MaxFloat32},
		{"PresencePenalty", s.PresencePenalty, -math.MaxFloat32, math.MaxFloat32},
		{"FrequencyPenalty", s.FrequencyPenalty, -math.MaxFloat32, math.MaxFloat32},
	} {
		if isWithin := field.value >= field.least && field.value <= field.most; !isWithin {
			return fmt.Errorf("the sampling's %s is %v; it must be from %.2g to %.2g",
				field.name, field.value, field.least, field.most)
		}
	}
	if slices.Contains(s.Stop, "") {
		return errors.New("a stop string is empty")
	}
	return nil
}

// transformersTopK is what that library samples from where a model does not say.
const transformersTopK = 50

// generationConfig is a generation_config.json.
type generationConfig struct {
	StopIDs           network.IDs `json:"eos_token_id"`
	Samples           bool        `json:"do_sample"`
	Temperature       float64     `json:"temperature"`
	TopK              int         `json:"top_k"`
	TopP              float64     `json:"top_p"`
	MinP              float64     `json:"min_p"`
	RepetitionPenalty float64     `json:"repetition_penalty"`
}

func (c generationConfig) sampling() Sampling {
	if !c.Samples {
		return Sampling{RepetitionPenalty: c.RepetitionPenalty}
	}
	return Sampling{
		Temperature: c.Temperature, TopK: max(c.TopK, 0), TopP: c.TopP, MinP: c.MinP,
		RepetitionPenalty: c.RepetitionPenalty,
	}
}
