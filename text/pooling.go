package text

import (
	"context"
	"fmt"
	"math"
	"path"
	"slices"

	"github.com/weft/weft/internal/language/repository"
)

// A pool makes one vector of the states of a text's tokens.
type pool func(states [][]float32) []float32

// poolingMode is one of sentence-transformers', by its name, and by the switch that earlier files have for it.
type poolingMode struct {
	name, flag string
	pool       pool
}

// poolingModes is in the order in which the switches' results are joined.
var poolingModes = []poolingMode{
	{"cls", "pooling_mode_cls_token", func(states [][]float32) []float32 { return states[0] }},
	{"max", "pooling_mode_max_tokens", poolMax},
	{"mean", "pooling_mode_mean_tokens", poolMean},
	{"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", poolBySquareRoot},
	{"weightedmean", "pooling_mode_weightedmean_tokens", poolByPosition},
	{"lasttoken", "pooling_mode_lasttoken", func(states [][]float32) []float32 { return states[len(states)-1] }},
}

func readPools(ctx context.Context, files *repository.Repository, folder string, hasPrompt bool) (pools []pool, err error) {
	var c map[string]any
	if err := files.ReadJSON(ctx, path.Join(folder, "config.json"), &c); err != nil {
		return nil, err
	} else if hasPrompt && c["include_prompt"] == false {
		return nil, unsupported("pooling that leaves out the default prompt")
	}
	names, isList := c["pooling_mode"].([]any)
	if !isList && c["pooling_mode"] != nil {
		names = []any{c["pooling_mode"]}
	}
	for _, mode := range poolingModes {
		if c["pooling_mode"] == nil && c[mode.flag] == true {
			names = append(names, mode.name)
		}
	}
	for _, name := range names {
		found := slices.IndexFunc(poolingModes, func(mode poolingMode) bool { return mode.name == name })
		if found < 0 {
			return nil, unsupported("the pooling_mode %v", name)
		}
		pools = append(pools, poolingModes[found].pool)
	}
	if pools == nil {
		return nil, fmt.Errorf("%s names no pooling mode", path.Join(folder, "config.json"))
	}
	return pools, nil
}

func poolMax(states [][]float32) []float32 {
	greatest := slices.Clone(states[0])
	for _, state := range states {
		for i, v := range state {
			greatest[i] = max(greatest[i], v)
		}
	}
	return greatest
}

func poolMean(states [][]float32) []float32 {
	return weightedSum(states, func(int) float64 { return 1 / float64(len(states)) })
}

func poolBySquareRoot(states [][]float32) []float32 {
	return weightedSum(states, func(int) float64 { return 1 / math.Sqrt(float64(len(states))) })
}

// poolByPosition weighs the tokens as 1, 2, 3...
func poolByPosition(states [][]float32) []float32 {
	total := float64(len(states)) * float64(len(states)+1) / 2
	return weightedSum(states, func(token int) float64 { return float64(token+1) / total })
}

func weightedSum(states [][]float32, weightOf func(token int) float64) []float32 {
	sum := make([]float32, len(states[0]))
	for token, state := range states {
		weight := float32(weightOf(token))
		for i, v := range state {
			sum[i] += weight * v
		}
	}
	return sum
}
