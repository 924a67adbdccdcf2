package engine

import (
	"context"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/language/network"
)

// exportedChunkTokens is less than ChunkTokens, since most exports give the logits of every token.
const exportedChunkTokens = 128

// StartExported begins to serve an ONNX decoder. Its cache has no pages, so the sequences take turns.
func StartExported(model *network.ExportedDecoder, observe Observer) *Engine {
	e, ctx := newEngine(model.MaxTokens)
	go func() {
		defer close(e.stopped)
		for {
			select {
			case s := <-e.arrivals:
				if s.err = generateAlone(ctx, model, s, observe); s.err != nil && ctx.Err() != nil {
					s.err = weft.ErrClosed
				}
				close(s.made)
			case <-ctx.Done():
				return
			}
		}
	}()
	return e
}

func generateAlone(ctx context.Context, model *network.ExportedDecoder, s *sequence, observe Observer) error {
	for s.ctx.Err() == nil {
		count := min(s.unread(), exportedChunkTokens)
		observe(1, count, 0)
		logits, err := model.Read(ctx, s.tokens[s.cached:][:count], s.cached)
		if err != nil {
			return err
		}
		if s.cached += count; s.unread() == 0 && s.add(likeliestOf(logits), logits) {
			return nil
		}
	}
	return s.ctx.Err()
}

func likeliestOf(logits []float32) int { return max(slices.Index(logits, slices.Max(logits)), 0) }
