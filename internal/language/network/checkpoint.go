package network

import (
	"context"
	"errors"
	"io"

	"github.com/weft/weft/hub"
	"github.com/weft/weft/internal/language/gguf"
	"github.com/weft/weft/internal/language/repository"
	"github.com/weft/weft/tensor"
)

// Checkpoint is a model on the host, under the names that transformers gives its weights.
type Checkpoint struct {
	Config
	Weights map[string]*tensor.Tensor

	quantised map[string]gguf.Quantised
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
