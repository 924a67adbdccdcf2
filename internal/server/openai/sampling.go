package openai

import (
	"cmp"
	"math"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weft/weft/internal/server/refusal"
	"github.com/weft/weft/text"
)

const (
	maxChoices   = 128 // in one request, over all its prompts
	maxLikeliest = 20  // as at OpenAI
	maxStops     = 16
	maxStopBytes = 256
)

// generationFields are those that completions and chat share. The last three numbers are vLLM's additions.
type generationFields struct {
	Model             string         `json:"model"`
	MaxTokens         *int           `json:"max_tokens"`
	Choices           *int           `json:"n"`
	Stop              jsontext.Value `json:"stop"`
	Seed              *int64         `json:"seed"`
	Temperature       *float64       `json:"temperature"`
	TopP              *float64       `json:"top_p"`
	PresencePenalty   *float64       `json:"presence_penalty"`
	FrequencyPenalty  *float64       `json:"frequency_penalty"`
	TopK              *int           `json:"top_k"`
	MinP              *float64       `json:"min_p"`
	RepetitionPenalty *float64       `json:"repetition_penalty"`
	Stream            bool           `json:"stream"`
	StreamOptions     *streamOptions `json:"stream_options"`
}

type streamOptions struct {
	IncludeUsage bool        `json:"include_usage"`
	Others       otherFields `json:",embed"`
}

func (f *generationFields) check() error {
	if f.StreamOptions != nil {
		if !f.Stream {
			return refusal.Field("stream_options", "needs stream to be true")
		}
		if err := f.StreamOptions.Others.check("stream_options."); err != nil {
			return err
		}
	}
	return cmp.Or(
		checkRange("max_tokens", f.MaxTokens, 1, math.MaxInt32),
		checkRange("n", f.Choices, 1, maxChoices),
		checkRange("temperature", f.Temperature, 0, 2),
		checkRange("top_p", f.TopP, 0, 1),
		checkRange("presence_penalty", f.PresencePenalty, -2, 2),
		checkRange("frequency_penalty", f.FrequencyPenalty, -2, 2),
		checkRange("top_k", f.TopK, -1, math.MaxInt32),
		checkRange("min_p", f.MinP, 0, 1),
		checkRange("repetition_penalty", f.RepetitionPenalty, 0.01, 100))
}

func valueOr[T any](given *T, otherwise T) T {
	if given == nil {
		return otherwise
	}
	return *given
}

// sampling returns a model's own settings, as the request changes them.
func (f *generationFields) sampling(s text.Sampling) (text.Sampling, error) {
	if f.Temperature != nil {
		// A Sampling made anew leaves behind those of the model's settings that weft lacks.
		s = text.Sampling{
			MaxTokens: s.MaxTokens, Stop: s.Stop, RepetitionPenalty: s.RepetitionPenalty,
			Temperature: *f.Temperature, TopK: s.TopK, TopP: s.TopP, MinP: s.MinP,
		}
	} else if s.Temperature == 0 && (f.TopP != nil || f.TopK != nil || f.MinP != nil) {
		s.Temperature = 1 // They would have no effect.
	}
	s.MaxTokens = valueOr(f.MaxTokens, s.MaxTokens)
	s.TopK = max(valueOr(f.TopK, s.TopK), 0)
	s.TopP = valueOr(f.TopP, s.TopP)
	if f.TopP != nil && *f.TopP == 0 {
		s.TopK = 1 // A TopP of 0 would keep all.
	}
	s.MinP = valueOr(f.MinP, s.MinP)
	s.RepetitionPenalty = valueOr(f.RepetitionPenalty, s.RepetitionPenalty)
	s.PresencePenalty = valueOr(f.PresencePenalty, 0)
	s.FrequencyPenalty = valueOr(f.FrequencyPenalty, 0)
	stops, err := f.stops()
	s.Stop = append(s.Stop, stops...)
	return s, err
}

func (f *generationFields) stops() ([]string, error) {
	if isAbsent(f.Stop) {
		return nil, nil
	}
	stops, err := readStrings(f.Stop, "stop")
	if len(stops) > maxStops {
		return nil, refusal.Field("stop", "has %d strings, and the limit is %d", len(stops), maxStops)
	}
	for i, stop := range stops {
		if err == nil && (stop == "" || len(stop) > maxStopBytes) {
			return nil, refusal.Field(itemOf("stop", i), "must have from 1 to %d bytes", maxStopBytes)
		}
	}
	return stops, err
}
