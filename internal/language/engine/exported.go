package engine

import (
	"context"
	"math"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/language/network"
)

// exportedChunkTokens is small, since most exports give the logits of every token.
const exportedChunkTokens = 128

// StartExported begins to serve an ONNX decoder. Its cache has no pages, so the sequences take turns.
func StartExported(model *network.ExportedDecoder, observe Observer) *Engine {
	e, ctx := newEngine(model.MaxTokens)
	go func() {
		defer close(e.stopped)
		for {
			select {
			case s := <-e.arrivals:
				err := generateAlone(ctx, model, s, observe)
				if err != nil && ctx.Err() != nil {
					err = weft.ErrClosed
				}
				s.made.close(err)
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
		s.cached += count
		if s.unread() > 0 {
			continue
		}
		id := likeliestOf(logits)
		if id != network.NoToken && s.sampler != nil {
			id, err = model.Sample(ctx, logits, s.sampler.nextDraw())
		}
		if err == nil && id == network.NoToken {
			err = ErrNotFinite
		}
		if err != nil || s.add(int(id), logits) {
			return err
		}
	}
	return s.ctx.Err()
}

func likeliestOf(logits []float32) int32 {
	peak := float64(slices.Max(logits))
	if math.IsNaN(peak) || math.IsInf(peak, 0) {
		return network.NoToken
	}
	return int32(slices.Index(logits, float32(peak)))
}
