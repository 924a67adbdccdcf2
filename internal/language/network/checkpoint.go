package network

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/weft/weft/hub"
	"github.com/weft/weft/internal/language/repository"
	"github.com/weft/weft/internal/runtime/devicetensor/hook"
	"github.com/weft/weft/tensor"
)

// Checkpoint is a model on the host, under the names that transformers gives its weights.
type Checkpoint struct {
	Config
	Weights map[string]*tensor.Tensor
	// FloatActivations keeps a decoder from rounding to 8 bits what it multiplies by quantised weights.
	FloatActivations bool

	quantised map[string]quantised
	// snapshots is nil if the weights are on the Go heap.
	snapshots *snapshots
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
		return loadGGUF(local)
	}
	files, err := repository.Open(name, progress)
	if err != nil {
		return nil, err
	}
	var config Config
	if err := files.ReadJSON(ctx, "config.json", &config); err != nil {
		return nil, err
	} else if err := config.CheckDecoder(); err != nil {
		return nil, err
	}
	return LoadSafetensors(ctx, files, config)
}

// LoadSafetensors reads the weights of a repository.
func LoadSafetensors(ctx context.Context, files *repository.Repository, config Config) (*Checkpoint, error) {
	local, err := files.FindWeights(ctx, "")
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{Config: config, snapshots: &snapshots{}}
	weights, err := hook.LoadSafetensors(local, c.snapshots.read)
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.Weights = weights.(map[string]*tensor.Tensor)
	return c, nil
}

// Close frees the weights of a checkpoint that was loaded here. Whatever was compiled from it must be closed first.
func (c *Checkpoint) Close() error { return c.snapshots.close() }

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
