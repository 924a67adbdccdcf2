// Package language decodes greedily with a language model whose inputs are named
// as Hugging Face's exporters name them.
package language

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// Generate yields the count most likely tokens after the prompt, each as soon as it is known.
func Generate(ctx context.Context, model *onnx.Model, prompt []int64, count int) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		links := map[string]string{}
		for _, port := range model.Inputs() {
			if part, ok := strings.CutPrefix(port.Name, "past_key_values"); ok {
				links[port.Name] = "present" + part
			}
		}
		cache, err := model.NewCache(links, len(prompt)+count)
		if err != nil {
			yield(0, err)
			return
		}
		for ids := prompt; count > 0 && err == nil; count-- {
			var token int64
			if token, err = next(ctx, model, cache, ids); err == nil && !yield(token, nil) {
				_ = cache.Close() // Nobody is left to tell of an error.
				return
			}
			ids = []int64{token}
		}
		if err = errors.Join(err, cache.Close()); err != nil {
			yield(0, err)
		}
	}
}

func next(ctx context.Context, model *onnx.Model, cache *onnx.Cache, ids []int64) (int64, error) {
	if len(ids) == 0 {
		return 0, errors.New("the prompt is empty")
	}
	positions := make([]int64, len(ids))
	for i := range positions {
		positions[i] = int64(cache.Len() + i)
	}
	rows := map[string][]int64{"input_ids": ids, "position_ids": positions, "attention_mask": slices.Repeat([]int64{1}, cache.Len()+len(ids))}
	inputs := map[string]*tensor.Tensor{}
	for _, port := range model.Inputs() {
		var err error
		if row, ok := rows[port.Name]; ok {
			inputs[port.Name], err = tensor.FromSlice(row, 1, len(row))
		} else if port.Name == "use_cache_branch" {
			inputs[port.Name] = tensor.Vector(cache.Len() > 0)
		}
		if err != nil {
			return 0, err
		}
	}
	outputs, err := cache.Run(ctx, inputs)
	if err != nil {
		return 0, err
	}
	logits := outputs["logits"]
	if logits == nil || len(logits.Shape()) == 0 || logits.Len() == 0 {
		return 0, errors.New(`the model gives no "logits"`)
	}
	logits, err = logits.Convert(tensor.Float32)
	if err != nil {
		return 0, err
	}
	scores, err := tensor.Values[float32](logits)
	if err != nil {
		return 0, err
	}
	best, last := 0, scores[len(scores)-logits.Shape()[len(logits.Shape())-1]:]
	for token, score := range last {
		if score > last[best] {
			best = token
		}
	}
	return int64(best), nil
}
