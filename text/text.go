// Package text goes from text to answer with a pretrained model, straight from the Hugging Face hub or from a folder.
//
//	model, err := text.Open(ctx, dev, "hf://sentence-transformers/all-MiniLM-L6-v2")
//	vectors, err := model.Embed(ctx, "Café déjà vu costs $5.", "A coffee is five dollars.")
//
//	model, err = text.Open(ctx, dev, "hf://HuggingFaceTB/SmolLM2-135M-Instruct")
//	question := []text.Message{{Role: "user", Content: "Why is the sky blue?"}}
//	for part, err := range model.Chat(ctx, question, model.Sampling()) { ... }
//
// The model's own files say how its text is tokenized, how long that may be, how its vectors are pooled,
// and where a generation stops.
package text

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/language/network"
	"github.com/weft/weft/internal/language/repository"
	"github.com/weft/weft/tokenizer"
)

// Model is a pretrained model on a device, with its tokenizer. A decoder serves [Model.Generate] and [Model.Chat], an encoder
// with a head for sequence classification [Model.Classify] and [Model.Rerank], and any other encoder [Model.Embed].
//
// A Model is safe for concurrent use, and texts that wait at the same time are computed together.
type Model struct {
	name      string
	tokenizer *tokenizer.Tokenizer
	maxTokens int
	truncates bool
	// dropsTypeIDs is for an encoder that was trained without them.
	dropsTypeIDs bool

	// It has either a generator, or an encoder and one of the other two.
	generator  *generator
	encoder    *batcher
	embedding  *embedding
	classifier *classifier
}

// An Option changes how a model is opened.
type Option func(*settings)

type settings struct {
	truncates  bool
	progress   io.Writer
	cacheBytes int
	observe    func(Batch)

	floatActivations bool
}

// WithTruncation cuts off the end of a text that is too long for an encoder, where that would be a [TooLongError].
// A prompt is never cut.
func WithTruncation() Option { return func(s *settings) { s.truncates = true } }

// WithCacheBytes sets how much of the device's memory a decoder may take for the keys and values of all its generations.
// It is 1 GiB otherwise. Generations wait while it is full, and none can be longer than it holds.
func WithCacheBytes(bytes int) Option { return func(s *settings) { s.cacheBytes = bytes } }

const usualCacheBytes = 1 << 30

// WithFloatActivations has the cpu device multiply a GGUF file's quantised weights by float32 numbers. It is slower and a
// little more exact than rounding those to 8 bits, as is done otherwise. A GPU never rounds them so.
func WithFloatActivations() Option { return func(s *settings) { s.floatActivations = true } }

// WithProgress draws a bar on w during each download.
func WithProgress(w io.Writer) Option { return func(s *settings) { s.progress = w } }

// Open loads a model onto a device. The name is hf://OWNER/REPO, hf://OWNER/REPO@REVISION, a folder, or the GGUF file of
// a decoder in either. Files of the hub are downloaded once, as by package hub.
//
// The weights come from safetensors if the architecture is a known one, and else from an ONNX file. Any other
// model is refused with [errors.ErrUnsupported] and the list of known architectures.
func Open(ctx context.Context, device *weft.Device, name string, options ...Option) (*Model, error) {
	s := settings{cacheBytes: usualCacheBytes}
	for _, option := range options {
		option(&s)
	}
	m := &Model{name: name, truncates: s.truncates}
	if err := m.open(ctx, device, s); err != nil {
		if !strings.Contains(err.Error(), name) {
			err = fmt.Errorf("%s: %w", name, err)
		}
		return nil, err
	}
	return m, nil
}

func (m *Model) open(ctx context.Context, device *weft.Device, s settings) error {
	if repository.IsFile(m.name) {
		return m.openDecoder(ctx, device, nil, nil, s)
	}
	files, err := repository.Open(m.name, s.progress)
	if err != nil {
		return err
	}
	var c config
	if err := files.ReadJSON(ctx, "config.json", &c); err != nil {
		return err
	} else if c.Generates() {
		return m.openDecoder(ctx, device, files, &c.Config, s)
	}
	return m.openEncoder(ctx, device, files, &c, s)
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

// Task is what a model does.
type Task int

// The tasks, which [Model] describes.
const (
	Embedding Task = iota + 1
	Classifying
	Generating
)

// Task returns what the model does, and so which of its methods work.
func (m *Model) Task() Task {
	switch {
	case m.generator != nil:
		return Generating
	case m.classifier != nil:
		return Classifying
	}
	return Embedding
}

// Tokenizer returns the model's, with which a caller can count tokens, or cut a long text into parts.
func (m *Model) Tokenizer() *tokenizer.Tokenizer { return m.tokenizer }

// MaxTokens returns the most tokens that the model reads at once, with the special ones:
// of a text, of a query and a text, or of a prompt and what has been made of it.
func (m *Model) MaxTokens() int { return m.maxTokens }

// Close frees the model. Calls that are waiting, and later ones, fail with [weft.ErrClosed].
func (m *Model) Close() error {
	if m.generator != nil {
		return m.generator.close()
	}
	return m.encoder.close()
}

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

// TooLongError is a text with more tokens than the model takes. For an encoder it is the Err of a [TextError].
type TooLongError struct{ Tokens, Limit int }

// Error gives both numbers.
func (e *TooLongError) Error() string {
	return fmt.Sprintf("it has %d tokens, and the model's limit is %d", e.Tokens, e.Limit)
}
