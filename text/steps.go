package text

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/weft/weft/internal/language/engine"
	"github.com/weft/weft/tokenizer"
)

// Request is a generation for [Model.Steps].
type Request struct {
	// Prompt comes from the Encode or EncodeChat of [Model.Tokenizer].
	Prompt   []int
	Sampling Sampling
	// ContinuesText keeps a space before the first word, which some tokenizers drop at the start of a text.
	ContinuesText bool
	// LogProbs asks for each token's log probability, and Likeliest for those of so many of the likeliest tokens too.
	LogProbs  bool
	Likeliest int
}

// Step is one token of a generation.
type Step struct {
	ID int
	// Text is what has become certain with this token. It is whole UTF-8, and may be empty.
	Text string
	// LogProb is the natural logarithm of the probability that the model gave the token, before any penalty or
	// temperature. Likeliest has the best first. Both are set only if the request asks.
	LogProb   float64
	Likeliest []Candidate
	// End says why this is the last step, or is zero.
	End End
}

// Candidate is a token that a step might have taken.
type Candidate struct {
	ID      int
	LogProb float64
}

// End is the reason why a generation has ended.
type End int

// A generation ends at a stop token or a stop string, after [Sampling.MaxTokens], or when the context is full.
const (
	EndStopToken End = iota + 1
	EndStopString
	EndMaxTokens
	EndContextFull
)

// Steps is [Model.Generate] for a caller that needs the tokens, their probabilities, or why the text has ended.
// A fault of the request is returned at once, so an error in the loop is the device's or the context's.
func (m *Model) Steps(ctx context.Context, r Request) (iter.Seq2[Step, error], error) {
	if m.generator == nil {
		return nil, m.errCannotGenerate()
	}
	request, err := m.request(r)
	if err != nil {
		return nil, err
	}
	return func(yield func(Step, error) bool) {
		writer := m.newWriter(r)
		made := 0
		for token, err := range m.generator.engine.Generate(ctx, request) {
			if err != nil {
				yield(Step{}, err)
				return
			}
			made++
			step := Step{ID: token.ID, LogProb: token.LogProb}
			for _, c := range token.Likeliest {
				step.Likeliest = append(step.Likeliest, Candidate(c))
			}
			step.Text, step.End = writer.add(token.ID, endAt(token.ID, made, request, r.Sampling))
			if !yield(step, nil) || step.End != 0 {
				return
			}
		}
	}, nil
}

func (m *Model) errCannotGenerate() error {
	return fmt.Errorf("%s is an encoder, and cannot generate", m.name)
}

// endAt says whether the engine ends a generation with a token, which is the last of so many made.
func endAt(id, made int, r engine.Request, s Sampling) End {
	switch {
	case slices.Contains(r.StopIDs, id):
		return EndStopToken
	case made == s.MaxTokens:
		return EndMaxTokens
	case made == r.MaxTokens:
		return EndContextFull
	}
	return 0
}

// writer turns a generation's tokens into text, up to a stop string.
type writer struct {
	stream *tokenizer.Stream
	primed int // bytes that the stream has yet to give out, and that are no part of the text
	stops  stopper
}

func (m *Model) newWriter(r Request) *writer {
	w := &writer{stream: m.tokenizer.NewStream(), stops: stopper{stops: r.Sampling.Stop}}
	if r.ContinuesText {
		w.primed = m.prime(w.stream)
	}
	return w
}

// add returns the text that a token makes certain, and its end, unless a stop string comes first.
func (w *writer) add(id int, end End) (string, End) {
	text := ""
	if end != EndStopToken {
		text = w.stream.Add(id)
	}
	if end != 0 {
		text += w.stream.Flush()
	}
	skipped := min(w.primed, len(text))
	w.primed -= skipped
	text, isStopped := w.stops.add(text[skipped:], end != 0)
	if isStopped {
		return text, EndStopString
	}
	return text, end
}
