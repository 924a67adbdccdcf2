package text

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Sampling says how a text's tokens are chosen, and where it ends. A field that is zero has no effect, so the zero value
// takes the likeliest token each time, until the model stops. [Model.Sampling] gives what the model's authors chose.
type Sampling struct {
	// MaxTokens is the most tokens to make.
	MaxTokens int
	// Stop holds strings before which the text ends. One may be a special token, such as "<|im_start|>", but none
	// may hold such a token among other text.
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

	// lacking names the settings of a generation_config.json that no field stands for.
	lacking string
}

// Sampling returns the settings of the model's generation_config.json, or the zero value if it has none.
// If that file asks for what a Sampling cannot do, such as beam search, a generation with the result fails
// with [errors.ErrUnsupported]. A Sampling of your own then still works.
func (m *Model) Sampling() Sampling {
	if m.generator == nil {
		return Sampling{}
	}
	s := m.generator.sampling
	s.Stop = slices.Clone(s.Stop)
	return s
}

func (s Sampling) check() error {
	if s.lacking != "" {
		return unsupported("the %s of the model's generation_config.json", s.lacking)
	}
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
