package text

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/language/network"
	"github.com/weft/weft/internal/language/repository"
	"github.com/weft/weft/tokenizer"
)

// encoder is a [network.Encoder] or a [network.ExportedEncoder].
type encoder interface {
	Check(network.Sequence) error
	Takes(texts, tokens, longest int) bool
	Run(context.Context, []network.Sequence) ([][]float32, error)
	Close() error
}

func (m *Model) openEncoder(
	ctx context.Context, device *weft.Device, files *repository.Repository, c *config, s settings,
) error {
	load, err := findEncoder(ctx, device, files, &c.Config)
	if err != nil {
		return err
	}
	if m.tokenizer, err = tokenizer.Open(ctx, m.name, s.progress); err != nil {
		return err
	}
	var transformer transformerConfig
	if err := readOptional(ctx, files, "sentence_bert_config.json", &transformer); err != nil {
		return err
	}
	var inputs tokenizerConfig
	if err := readOptional(ctx, files, "tokenizer_config.json", &inputs); err != nil {
		return err
	} else if m.truncates && inputs.TruncationSide == "left" {
		return unsupported(`truncation for a model whose truncation_side is "left"`)
	}
	m.maxTokens = inputs.limit(transformer.MaxTokens, c.MaxTokens())
	m.dropsTypeIDs = inputs.Names != nil && !slices.Contains(inputs.Names, "token_type_ids")
	if c.Classifies() {
		m.classifier, err = readClassifier(ctx, files, &c.classifierConfig)
	} else {
		m.embedding, err = readEmbedding(ctx, files, transformer)
	}
	if err != nil {
		return err
	}
	loaded, err := load()
	if err != nil {
		return err
	}
	m.encoder = startBatcher(loaded, s.observeBatch)
	return nil
}

func loadEncoder(ctx context.Context, device *weft.Device, files *repository.Repository, c *network.Config) (encoder, error) {
	checkpoint, err := network.LoadSafetensors(ctx, files, *c)
	if err != nil {
		return nil, err
	}
	loaded, err := network.NewEncoder(device, checkpoint)
	if err != nil {
		return nil, errors.Join(err, checkpoint.Close())
	}
	return loaded, nil
}

// findEncoder fetches the weights, and returns the function that loads them.
func findEncoder(
	ctx context.Context, device *weft.Device, files *repository.Repository, c *network.Config,
) (func() (encoder, error), error) {
	refusal := c.CheckEncoder()
	if refusal == nil {
		_, err := files.FindWeights(ctx, "")
		if !errors.Is(err, fs.ErrNotExist) {
			return func() (encoder, error) { return loadEncoder(ctx, device, files, c) }, err
		}
		refusal = err
	}
	_, local, err := files.First(ctx, "onnx/model.onnx", "model.onnx")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; and it has no onnx/model.onnx or model.onnx", refusal)
	}
	return func() (encoder, error) { return network.LoadExportedEncoder(device, c, local) }, err
}

// tokenizerConfig is what a tokenizer_config.json says of a model's inputs.
type tokenizerConfig struct {
	Limit          float64  `json:"model_max_length"` // 1e30 for none
	TruncationSide string   `json:"truncation_side"`
	Names          []string `json:"model_input_names"`
}

// limit returns the length that sentence-transformers was told, or else the tokenizer's, but no more than the model
// has positions for. Either number is 0 if it is not known.
func (c tokenizerConfig) limit(told, positions int) int {
	limit := math.MaxInt32
	if told > 0 {
		limit = told
	} else if c.Limit >= 1 {
		limit = int(min(c.Limit, math.MaxInt32))
	}
	if positions > 0 {
		limit = min(limit, positions)
	}
	return limit
}

// encode runs the model on each text, after a query if there is one, and returns what finish makes of each output.
// Every text is checked before any is computed.
func (m *Model) encode(ctx context.Context, query *string, texts []string, finish finisher) ([][]float32, error) {
	sequences := make([]network.Sequence, len(texts))
	for i, text := range texts {
		var err error
		if sequences[i], err = m.tokenize(query, text); err != nil {
			return nil, &TextError{i, err}
		} else if err := ctx.Err(); err != nil {
			return nil, err
		}
		addTokens(ctx, len(sequences[i].IDs))
	}
	return m.encoder.run(ctx, sequences, finish)
}

func (m *Model) tokenize(query *string, text string) (network.Sequence, error) {
	var options []tokenizer.Option
	if m.truncates {
		options = append(options, tokenizer.WithTruncation(m.maxTokens))
	}
	var e tokenizer.Encoding
	var err error
	if query != nil {
		e, err = m.tokenizer.EncodePair(*query, text, options...)
	} else {
		e, err = m.tokenizer.Encode(text, options...)
	}
	if m.dropsTypeIDs {
		clear(e.TypeIDs)
	}
	s := network.Sequence{IDs: e.IDs, TypeIDs: e.TypeIDs}
	switch {
	case err != nil:
		return s, err
	case len(s.IDs) == 0:
		return s, errors.New("it has no tokens")
	case len(s.IDs) > m.maxTokens:
		return s, &TooLongError{len(s.IDs), m.maxTokens}
	}
	return s, m.encoder.Check(s)
}
