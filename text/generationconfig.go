package text

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/language/network"
	"github.com/weft/weft/internal/language/repository"
)

// transformersTopK is what that library samples from where a model does not say.
const transformersTopK = 50

// generationConfig is a generation_config.json.
type generationConfig struct {
	StopIDs           network.IDs `json:"eos_token_id"`
	Stop              stringList  `json:"stop_strings"`
	MaxTokens         int         `json:"max_new_tokens"`
	Samples           bool        `json:"do_sample"`
	Temperature       float64     `json:"temperature"`
	TopK              int         `json:"top_k"`
	TopP              float64     `json:"top_p"`
	MinP              float64     `json:"min_p"`
	RepetitionPenalty float64     `json:"repetition_penalty"`

	lacking []string
}

// stringList is written as one string, or as a list.
type stringList []string

func (l *stringList) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]string)(l))
}

// lackingSettings are those of transformers that change the tokens and that the engine lacks.
// Each has the value, as printed, with which it does nothing. So does null.
var lackingSettings = map[string]string{
	"num_beams": "1", "penalty_alpha": "0", "guidance_scale": "1", "dola_layers": "",
	"typical_p": "1", "epsilon_cutoff": "0", "eta_cutoff": "0", "top_h": "",
	"no_repeat_ngram_size": "0", "encoder_no_repeat_ngram_size": "0", "encoder_repetition_penalty": "1",
	"min_length": "0", "min_new_tokens": "0", "exponential_decay_length_penalty": "",
	"bad_words_ids": "[]", "force_words_ids": "[]", "suppress_tokens": "[]", "begin_suppress_tokens": "[]",
	"sequence_bias": "[]", "forced_bos_token_id": "", "forced_eos_token_id": "",
	"token_healing": "false", "watermarking_config": "",
}

// read leaves c as it is where the model says nothing.
func (c *generationConfig) read(ctx context.Context, files *repository.Repository) error {
	const file = "generation_config.json"
	if err := readOptional(ctx, files, file, c); err != nil {
		return err
	}
	var all map[string]any
	if err := readOptional(ctx, files, file, &all); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(lackingSettings)) {
		if all[name] != nil && fmt.Sprint(all[name]) != lackingSettings[name] {
			c.lacking = append(c.lacking, name)
		}
	}
	return nil
}

func (c *generationConfig) sampling() Sampling {
	s := Sampling{
		MaxTokens: c.MaxTokens, Stop: c.Stop, RepetitionPenalty: c.RepetitionPenalty,
		lacking: strings.Join(c.lacking, " and "),
	}
	if c.Samples {
		s.Temperature = c.Temperature
		s.TopK = max(c.TopK, 0)
		s.TopP = c.TopP
		s.MinP = c.MinP
	}
	return s
}
