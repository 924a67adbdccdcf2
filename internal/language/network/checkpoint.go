package network

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/weft/weft/hub"
	"github.com/weft/weft/internal/language/gguf"
	"github.com/weft/weft/internal/language/repository"
	"github.com/weft/weft/tensor"
)

// Checkpoint is a model on the host, under the names that transformers gives its weights.
type Checkpoint struct {
	Config
	Weights map[string]*tensor.Tensor
	// FloatActivations keeps a decoder from rounding to 8 bits what it multiplies by quantised weights.
	FloatActivations bool

	quantised map[string]quantised
	// normsHoldOffset says that what Gemma adds to the weights of its norms has been added.
	normsHoldOffset bool
}

// LoadDecoder reads a decoder from a GGUF file, a folder or a repository of the hub.
func LoadDecoder(ctx context.Context, name string, progress io.Writer) (*Checkpoint, error) {
	if repository.IsFile(name) {
		local, err := hub.Fetch(ctx, name, progress)
		if err != nil {
			return nil, err
		}
		file, err := gguf.Open(local)
		if err != nil {
			return nil, err
		}
		c, err := fromGGUF(file)
		return c, errors.Join(err, file.Close())
	}
	files, err := repository.Open(name, progress)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{}
	if err := files.ReadJSON(ctx, "config.json", &c.Config); err != nil {
		return nil, err
	} else if err := c.CheckDecoder(); err != nil {
		return nil, err
	}
	c.Weights, err = files.Weights(ctx, "")
	return c, err
}

// narrowType returns the type that most of the weights have. Quantised ones count as float16.
func (c *Checkpoint) narrowType() tensor.DType {
	counts := map[tensor.DType]int{}
	for _, x := range c.Weights {
		counts[x.DType()] += x.Len()
	}
	for _, q := range c.quantised {
		counts[tensor.Float16] += q.blocks.Len()
	}
	types := []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16}
	return slices.MaxFunc(types, func(a, b tensor.DType) int { return counts[a] - counts[b] })
}
