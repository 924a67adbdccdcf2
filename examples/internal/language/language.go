// Package language decodes greedily with a language model whose inputs are named
// as Hugging Face's exporters name them.
package language

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// Generate yields the count most likely tokens after the prompt, each as soon as it is known.
func Generate(ctx context.Context, device *weft.Device, model *onnx.Model, prompt []int64, count int) iter.Seq2[int64, error] {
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
		choice := &chooser{device: device}
		for ids := prompt; count > 0 && err == nil; count-- {
			var token int64
			if token, err = next(ctx, model, cache, choice, ids); err == nil && !yield(token, nil) {
				_ = errors.Join(cache.Close(), choice.close()) // Nobody is left to tell of an error.
				return
			}
			ids = []int64{token}
		}
		if err = errors.Join(err, cache.Close(), choice.close()); err != nil {
			yield(0, err)
		}
	}
}

func next(ctx context.Context, model *onnx.Model, cache *onnx.Cache, choice *chooser, ids []int64) (int64, error) {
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
	outputs, err := cache.RunOnDevice(ctx, inputs)
	if err != nil {
		return 0, err
	}
	token, err := choice.likeliest(ctx, outputs["logits"])
	for _, x := range outputs {
		err = errors.Join(err, x.Close())
	}
	return token, err
}

// chooser picks a token on the device, so that one number comes to the host in place of every score.
type chooser struct {
	device  *weft.Device
	program *graph.Program
	shape   []int // of the scores that the program takes
}

func (c *chooser) likeliest(ctx context.Context, logits *tensor.Tensor) (int64, error) {
	if logits == nil || len(logits.Shape()) == 0 || logits.Len() == 0 {
		return 0, errors.New(`the model gives no "logits"`)
	}
	if !slices.Equal(c.shape, logits.Shape()) {
		g := graph.New(c.device)
		program, err := g.Compile(g.Input("logits", logits.Desc()).ArgMax(-1))
		if err := errors.Join(err, c.close()); err != nil {
			return 0, err
		}
		c.program, c.shape = program, logits.Shape()
	}
	results, err := c.program.Run(ctx, logits)
	if err != nil {
		return 0, err
	}
	tokens, err := tensor.Values[uint32](results[0])
	if err != nil {
		return 0, err
	}
	return int64(tokens[len(tokens)-1]), nil
}

func (c *chooser) close() error {
	program := c.program
	if c.program, c.shape = nil, nil; program == nil {
		return nil
	}
	return program.Close()
}
