// Package text goes from text to answer with a pretrained model, straight from the Hugging Face hub or from a folder.
//
//	model, err := text.Open(ctx, dev, "hf://sentence-transformers/all-MiniLM-L6-v2")
//	vectors, err := model.Embed(ctx, "Café déjà vu costs $5.", "A coffee is five dollars.")
//
// The model's own files say how its text is tokenized, how long that may be, and how its vectors are pooled.
package text

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/language/network"
	"github.com/weft/weft/internal/language/repository"
	"github.com/weft/weft/tensor"
	"github.com/weft/weft/tokenizer"
)

// Model is a pretrained model on a device, with its tokenizer. What it can do depends on its head: one for sequence
// classification serves [Model.Classify] and [Model.Rerank], and any other encoder [Model.Embed].
//
// A Model is safe for concurrent use, and texts that wait at the same time are computed together.
type Model struct {
	name      string
	tokenizer *tokenizer.Tokenizer
	maxTokens int
	truncates bool

	encoder    *batcher
	embedding  *embedding  // nil if the model classifies
	classifier *classifier // nil if it does not
}

// An Option changes how a model is opened.
type Option func(*settings)

type settings struct {
	truncates bool
	progress  io.Writer
}

// WithTruncation cuts off the end of a text that is too long for the model, where that would be a [TooLongError].
func WithTruncation() Option { return func(s *settings) { s.truncates = true } }

// WithProgress draws a bar on w during each download.
func WithProgress(w io.Writer) Option { return func(s *settings) { s.progress = w } }

// Open loads a model onto a device. The name is hf://OWNER/REPO, hf://OWNER/REPO@REVISION, or a folder. Files of the
// hub are downloaded once, as by package hub.
//
// The weights come from safetensors if the architecture is a known one, and else from an ONNX file. A model with neither
// is refused with [errors.ErrUnsupported] and the list of known architectures.
func Open(ctx context.Context, device *weft.Device, name string, options ...Option) (*Model, error) {
	var s settings
	for _, option := range options {
		option(&s)
	}
	files, err := repository.Open(name, s.progress)
	if err != nil {
		return nil, err
	}
	m := &Model{name: name, truncates: s.truncates}
	var c config
	if err := files.ReadJSON(ctx, "config.json", &c); err != nil {
		return nil, err
	}
	if err := m.openEncoder(ctx, device, files, &c, s); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return m, nil
}

// config is a config.json.
type config struct {
	network.Config
	classifierConfig
}

// readOptional leaves target as it is if there is no such file.
func readOptional(ctx context.Context, files *repository.Repository, file string, target any) error {
	if err := files.ReadJSON(ctx, file, target); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func loadWeights(ctx context.Context, files *repository.Repository, folder string) (map[string]*tensor.Tensor, error) {
	_, local, err := files.First(ctx, folder+"model.safetensors", folder+"model.safetensors.index.json")
	if err != nil {
		return nil, err
	}
	weights, _, err := tensor.LoadSafetensors(local)
	return weights, err
}

// Tokenizer returns the model's, with which a caller can count tokens, or cut a long text into parts.
func (m *Model) Tokenizer() *tokenizer.Tokenizer { return m.tokenizer }

// MaxTokens returns the most tokens that a text, or a query and a text, may have, with the special ones.
func (m *Model) MaxTokens() int { return m.maxTokens }

// Close frees the model. Calls that are waiting, and later ones, fail with [weft.ErrClosed].
func (m *Model) Close() error { return m.encoder.close() }

// TextError is a fault in one of the texts of a call. No text of that call has a result.
type TextError struct {
	// Index counts the texts from 0.
	Index int
	Err   error
}

// Error names the text and its fault.
func (e *TextError) Error() string { return fmt.Sprintf("text %d: %v", e.Index, e.Err) }

// Unwrap returns Err.
func (e *TextError) Unwrap() error { return e.Err }

// TooLongError is the Err of a [TextError] for a text with more tokens than the model takes. See [WithTruncation].
type TooLongError struct{ Tokens, Limit int }

// Error gives both numbers.
func (e *TooLongError) Error() string {
	return fmt.Sprintf("it has %d tokens, and the model's limit is %d", e.Tokens, e.Limit)
}
