package text

import (
	"math"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
)

// The differences between log probabilities are those between transformers' logits, whatever the sampling.
func TestStepsGiveTheModelsLogProbabilities(t *testing.T) {
	cases := readCases[decoderCase](t, "testdata", "decoders.json")
	c := cases[slices.IndexFunc(cases, func(c decoderCase) bool { return c.Model == "testdata/llama" })]
	model := open(t, wefttest.Open(t, "cpu"), c.Model, WithCacheBytes(64<<10))
	r := Request{
		Prompt:    require.Must(model.Tokenizer().Encode(c.LogitsOf)).IDs,
		Sampling:  Sampling{MaxTokens: 1, Temperature: 2, RepetitionPenalty: 3},
		Likeliest: 1 << 20,
	}
	var steps []Step
	for step, err := range require.Must(model.Steps(t.Context(), r)) {
		require.NoError(t, err)
		steps = append(steps, step)
	}
	if len(steps) != 1 || steps[0].End == 0 {
		t.Fatalf("got %d steps; want one, which ends the text", len(steps))
	}
	logProbs := map[int]float64{}
	total := 0.0
	for i, candidate := range steps[0].Likeliest {
		logProbs[candidate.ID] = candidate.LogProb
		total += math.Exp(candidate.LogProb)
		if i > 0 && candidate.LogProb > steps[0].Likeliest[i-1].LogProb {
			t.Errorf("candidate %d is likelier than the one before", i)
		}
	}
	if math.Abs(total-1) > 1e-4 || math.Abs(logProbs[steps[0].ID]-steps[0].LogProb) > 1e-5 {
		t.Errorf("the probabilities add up to %v, and the token's log is %v", total, steps[0].LogProb)
	}
	for id, logit := range c.Logits {
		if got, want := logProbs[id]-logProbs[0], float64(logit-c.Logits[0]); math.Abs(got-want) > 1e-3 {
			t.Errorf("token %d is %v above token 0; want %v", id, got, want)
		}
	}
}

func TestTokensAreCountedAndBatchesObserved(t *testing.T) {
	var batches []Batch
	observer := WithObserver(func(b Batch) { batches = append(batches, b) })
	model := open(t, wefttest.Open(t, "cpu"), "testdata/bert", observer)
	var count atomic.Int64
	require.Must(model.Embed(CountTokens(t.Context(), &count), "the cat", "the cat"))
	want := 2 * len(require.Must(model.Tokenizer().Encode("the cat")).IDs)
	if int(count.Load()) != want || !slices.Equal(batches, []Batch{{Sequences: 2, Tokens: want}}) {
		t.Errorf("counted %d tokens, in %v; want %d in one batch", count.Load(), batches, want)
	}
}
