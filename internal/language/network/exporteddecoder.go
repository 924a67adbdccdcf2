package network

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// ExportedDecoder is a decoder of any architecture in an ONNX file, with the names that Hugging Face's exporters give.
// Its cache holds one sequence, and it is for one goroutine at a time.
type ExportedDecoder struct {
	// MaxTokens is the longest sequence that it has both positions and room for.
	MaxTokens int

	model   *onnx.Model
	cache   *onnx.Cache
	sampler sampler
}

// stepInputs gives each input of a step, from its tokens and the count of those before.
var stepInputs = map[string]func(ids []int, before int) []int64{
	"input_ids": func(ids []int, _ int) (values []int64) {
		for _, id := range ids {
			values = append(values, int64(id))
		}
		return values
	},
	"position_ids": func(ids []int, before int) (values []int64) {
		for i := range ids {
			values = append(values, int64(before+i))
		}
		return values
	},
	"attention_mask": func(ids []int, before int) []int64 { return slices.Repeat([]int64{1}, before+len(ids)) },
}

// hasPastInput tells a merged export whether the cache holds anything.
const hasPastInput = "use_cache_branch"

// LoadExportedDecoder loads the file at path, with a cache of at most cacheBytes.
func LoadExportedDecoder(device *weft.Device, c *Config, path string, cacheBytes int) (*ExportedDecoder, error) {
	model, err := onnx.Load(device, path)
	if err != nil {
		return nil, err
	}
	d := &ExportedDecoder{model: model, sampler: sampler{device: device}}
	if err := d.makeCache(c, cacheBytes); err != nil {
		return nil, errors.Join(err, model.Close())
	}
	return d, nil
}

func (d *ExportedDecoder) makeCache(c *Config, cacheBytes int) (err error) {
	links := map[string]string{}
	tokenBytes := 0
	for _, port := range d.model.Inputs() {
		if part, isCached := strings.CutPrefix(port.Name, "past_key_values"); isCached {
			links[port.Name] = "present" + part
			elements := 1
			for _, size := range port.Desc.Sizes {
				elements *= max(size, 1)
			}
			tokenBytes += port.Desc.Type.Bytes(elements)
		} else if stepInputs[port.Name] == nil && port.Name != hasPastInput && !port.Optional {
			return unsupported("an ONNX decoder with the input %q", port.Name)
		}
	}
	if tokenBytes < 1 {
		return unsupported("an ONNX decoder with no past_key_values")
	}
	if d.MaxTokens = min(cacheBytes/tokenBytes, math.MaxInt32); d.MaxTokens < 1 {
		return fmt.Errorf("a cache of %d bytes is too small: a token takes %d", cacheBytes, tokenBytes)
	} else if c.MaxTokens() > 0 {
		d.MaxTokens = min(d.MaxTokens, c.MaxTokens())
	}
	d.cache, err = d.model.NewCache(links, d.MaxTokens)
	return err
}

// Read returns the logits after some tokens, which follow the first start of those that it has read.
func (d *ExportedDecoder) Read(ctx context.Context, ids []int, start int) ([]float32, error) {
	d.cache.Truncate(start)
	inputs := map[string]*tensor.Tensor{}
	for _, port := range d.model.Inputs() {
		if port.Name == hasPastInput {
			inputs[port.Name] = tensor.Vector(start > 0)
		} else if valuesOf := stepInputs[port.Name]; valuesOf != nil {
			values := valuesOf(ids, start)
			x, err := tensor.FromSlice(values, 1, len(values))
			if err == nil {
				inputs[port.Name], err = x.Convert(port.Desc.Type)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	outputs, err := d.cache.Run(ctx, inputs)
	if err != nil {
		return nil, err
	}
	logits := outputs["logits"]
	if logits == nil || logits.Len() == 0 || len(logits.Shape()) == 0 {
		return nil, errors.New(`the model gives no "logits"`)
	}
	if logits, err = logits.Convert(tensor.Float32); err != nil {
		return nil, err
	}
	values, err := tensor.Values[float32](logits)
	if err != nil {
		return nil, err
	}
	vocabulary := logits.Shape()[len(logits.Shape())-1]
	return values[len(values)-vocabulary:], nil
}

// Sample draws a token from logits that Read has given.
func (d *ExportedDecoder) Sample(ctx context.Context, logits []float32, draw Draw) (int32, error) {
	row, err := tensor.FromSlice(logits, 1, len(logits))
	if err != nil {
		return 0, err
	}
	chosen, err := d.sampler.choose(ctx, row, []Draw{draw})
	if err != nil {
		return 0, err
	}
	return chosen[0], nil
}

// Close frees the model and its cache.
func (d *ExportedDecoder) Close() error {
	return errors.Join(d.sampler.close(), d.cache.Close(), d.model.Close())
}
