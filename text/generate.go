package text

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/language/engine"
	"github.com/weft/weft/internal/language/network"
	"github.com/weft/weft/internal/language/repository"
	"github.com/weft/weft/tokenizer"
)

// Message is one turn of a conversation.
type Message = tokenizer.Message

// generator is a decoder, and the engine that runs it for all goroutines.
type generator struct {
	decoder    io.Closer
	vocabulary int // how many ids the decoder takes
	engine     *engine.Engine
	stopIDs    []int
	sampling   Sampling
}

// exportedDecoders are the places where exporters put a decoder that takes a cache.
var exportedDecoders = []string{"onnx/model.onnx", "model.onnx", "onnx/decoder_model_merged.onnx", "decoder_model_merged.onnx"}

// openDecoder takes nil for the files and the configuration of a GGUF file.
func (m *Model) openDecoder(
	ctx context.Context, device *weft.Device, files *repository.Repository, c *network.Config, s settings,
) (err error) {
	checkpoint, err := network.LoadDecoder(ctx, m.name, s.progress)
	defer func() {
		if err != nil && checkpoint != nil {
			err = errors.Join(err, checkpoint.Close())
		}
	}()
	exported := ""
	if err == nil {
		c = &checkpoint.Config
	} else if files != nil && (errors.Is(err, fs.ErrNotExist) || c.CheckDecoder() != nil) && !c.IsEncoderDecoder {
		refusal := err
		if _, exported, err = files.First(ctx, exportedDecoders...); errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%w; and it has no onnx/model.onnx or model.onnx", refusal)
		}
	}
	if err != nil {
		return err
	}
	if m.tokenizer, err = tokenizer.Open(ctx, m.name, s.progress); err != nil {
		return err
	}
	generation := generationConfig{StopIDs: c.StopIDs, Temperature: 1, TopK: transformersTopK}
	if files != nil {
		if err := generation.read(ctx, files); err != nil {
			return err
		}
	}
	m.generator = &generator{stopIDs: generation.StopIDs, sampling: generation.sampling()}
	if exported != "" {
		return m.startExported(device, c, exported, s)
	}
	return m.startDecoder(device, checkpoint, s)
}

func (m *Model) startDecoder(device *weft.Device, checkpoint *network.Checkpoint, s settings) error {
	checkpoint.FloatActivations = s.floatActivations
	decoder, err := network.NewDecoder(device, checkpoint, network.CacheSize{Bytes: s.cacheBytes})
	if err != nil {
		return err
	}
	m.maxTokens = decoder.MaxTokens
	m.generator.decoder = decoder
	m.generator.vocabulary = decoder.Vocabulary
	m.generator.engine = engine.Start(decoder, decoder.Pages, s.observeBatch)
	return nil
}

func (m *Model) startExported(device *weft.Device, c *network.Config, path string, s settings) error {
	decoder, err := network.LoadExportedDecoder(device, c, path, s.cacheBytes)
	if err != nil {
		return err
	}
	m.maxTokens = decoder.MaxTokens
	m.generator.decoder = decoder
	m.generator.vocabulary = math.MaxInt // The model checks its own indices as it runs.
	m.generator.engine = engine.StartExported(decoder, s.observeBatch)
	return nil
}

func (g *generator) close() error {
	g.engine.Stop()
	return g.decoder.Close()
}

// Chat yields the assistant's answer to a conversation, in parts as they are made. The model's chat template writes the
// conversation, and a message stays text even if a special token is typed in it. Otherwise it is as [Model.Generate].
//
// A model with no template gives [tokenizer.ErrNoChatTemplate].
func (m *Model) Chat(ctx context.Context, messages []Message, s Sampling) iter.Seq2[string, error] {
	return m.generate(ctx, s, false, func() ([]int, error) { return m.tokenizer.EncodeChat(ctx, messages) })
}

// Generate yields the text that follows a prompt, in parts as they are made. Each is whole UTF-8, and an error is the
// last thing yielded. Leaving the loop, or ending the context, ends the generation and frees its memory.
//
// The text ends at one of the model's stop tokens, or as s says. A prompt that is longer than [Model.MaxTokens],
// or a text that grows so long, gives a [TooLongError].
func (m *Model) Generate(ctx context.Context, prompt string, s Sampling) iter.Seq2[string, error] {
	return m.generate(ctx, s, prompt != "", func() ([]int, error) {
		encoding, err := m.tokenizer.Encode(prompt)
		return encoding.IDs, err
	})
}

// prime gives a stream a word, since some tokenizers drop the space that starts a text.
// It returns how many bytes of that word the stream has yet to give out.
func (m *Model) prime(stream *tokenizer.Stream) int {
	word, err := m.tokenizer.Encode("a", tokenizer.WithoutSpecialTokens())
	if err != nil {
		return 0
	}
	held := len(m.tokenizer.Decode(word.IDs))
	for _, id := range word.IDs {
		held -= len(stream.Add(id))
	}
	return held
}

func (m *Model) generate(
	ctx context.Context, s Sampling, continuesText bool, encode func() ([]int, error),
) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if m.generator == nil {
			yield("", m.errCannotGenerate())
			return
		}
		prompt, err := encode()
		if err != nil {
			yield("", err)
			return
		}
		steps, err := m.Steps(ctx, Request{Prompt: prompt, Sampling: s, ContinuesText: continuesText})
		if err != nil {
			yield("", err)
			return
		}
		tokens := len(prompt)
		for step, err := range steps {
			tokens++
			if step.Text != "" && !yield(step.Text, nil) {
				return
			}
			if step.End == EndContextFull {
				err = fmt.Errorf("the text has not ended: %w", &TooLongError{tokens, m.maxTokens})
			}
			if err != nil {
				yield("", err)
				return
			}
		}
	}
}

func (m *Model) request(asked Request) (r engine.Request, err error) {
	g := m.generator
	prompt := asked.Prompt
	s := asked.Sampling
	switch {
	case len(prompt) == 0:
		return r, errors.New("the prompt has no tokens")
	case slices.Min(prompt) < 0:
		return r, fmt.Errorf("the prompt has the id %d", slices.Min(prompt))
	case asked.Likeliest < 0:
		return r, fmt.Errorf("the request's Likeliest is %d; it must not be negative", asked.Likeliest)
	case len(prompt) > m.maxTokens:
		return r, fmt.Errorf("the prompt: %w", &TooLongError{len(prompt), m.maxTokens})
	case slices.Max(prompt) >= g.vocabulary:
		return r, fmt.Errorf("the prompt has the id %d, but the model has %d tokens", slices.Max(prompt), g.vocabulary)
	}
	// The last token is never read, and so needs no position.
	r = engine.Request{Prompt: prompt, MaxTokens: m.maxTokens + 1 - len(prompt), StopIDs: g.stopIDs}
	r.LogProbs = asked.LogProbs || asked.Likeliest > 0
	r.Likeliest = asked.Likeliest
	if s.MaxTokens > 0 {
		r.MaxTokens = min(r.MaxTokens, s.MaxTokens)
	}
	r.Sampling = network.Sampling{
		Temperature: s.Temperature, TopK: s.TopK, TopP: s.TopP, MinP: s.MinP,
		RepetitionPenalty: s.RepetitionPenalty, PresencePenalty: s.PresencePenalty, FrequencyPenalty: s.FrequencyPenalty,
	}
	r.Seed = rand.Uint64()
	if s.Seed != nil {
		r.Seed = *s.Seed
	}
	if err := s.check(); err != nil {
		return r, err
	}
	specials, err := m.specialStops(s.Stop)
	r.StopIDs = slices.Concat(r.StopIDs, specials)
	return r, err
}

// specialStops returns the ids of the stop strings that are special tokens, as those never reach the text.
func (m *Model) specialStops(stops []string) (ids []int, err error) {
	for _, stop := range stops {
		if id, ok := m.tokenizer.ID(stop); ok && m.tokenizer.IsSpecial(id) {
			ids = append(ids, id)
			continue
		}
		encoding, err := m.tokenizer.Encode(stop, tokenizer.WithoutSpecialTokens())
		if err != nil {
			return nil, fmt.Errorf("the stop string %q: %w", stop, err)
		}
		for _, id := range encoding.IDs {
			if token, _ := m.tokenizer.Token(id); m.tokenizer.IsSpecial(id) && strings.Contains(stop, token) {
				return nil, fmt.Errorf("the stop string %q holds the special token %s, which can be one only by itself", stop, token)
			}
		}
	}
	return ids, nil
}

// stopper ends a text before the first of some strings. It holds back what may be the start of one.
type stopper struct {
	stops []string
	held  string
}

// add returns the text that is now certain, and whether that is the end.
func (s *stopper) add(part string, isLast bool) (text string, isStopped bool) {
	text = s.held + part
	for at := range text {
		for _, stop := range s.stops {
			if strings.HasPrefix(text[at:], stop) {
				return text[:at], true
			}
		}
	}
	for at := range text {
		mayStart := func(stop string) bool { return strings.HasPrefix(stop, text[at:]) }
		if !isLast && slices.ContainsFunc(s.stops, mayStart) {
			s.held = text[at:]
			return text[:at], false
		}
	}
	s.held = ""
	return text, false
}
