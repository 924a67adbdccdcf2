package text

import (
	"context"
	"sync/atomic"
)

// Batch is one run of a model on its device.
type Batch struct {
	// Sequences counts the texts or generations in the run, and Tokens the tokens that it read.
	Sequences, Tokens int
	// Waiting counts the texts or generations that are left for a later run.
	Waiting int
}

// WithObserver has observe called before each run of the model, from one goroutine, which it should not hold up.
func WithObserver(observe func(Batch)) Option { return func(s *settings) { s.observe = observe } }

func (s settings) observeBatch(sequences, tokens, waiting int) {
	if s.observe != nil {
		s.observe(Batch{sequences, tokens, waiting})
	}
}

type tokenCountKey struct{}

// CountTokens returns a context with which [Model.Embed], [Model.Rerank] and [Model.Classify] add to count
// the tokens that they give the model.
func CountTokens(ctx context.Context, count *atomic.Int64) context.Context {
	return context.WithValue(ctx, tokenCountKey{}, count)
}

func addTokens(ctx context.Context, tokens int) {
	if count, ok := ctx.Value(tokenCountKey{}).(*atomic.Int64); ok {
		count.Add(int64(tokens))
	}
}
