package models

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weft/weft/text"
)

// Text is a model of package text.
type Text struct {
	*text.Model
	// Truncates says that it cuts off a text that is too long.
	Truncates bool
	// Width is the length of its embeddings, or the number of its labels.
	Width int
}

// warmSize is a run of so many texts, of about so many tokens each.
type warmSize struct {
	texts, tokens int
	sampling      text.Sampling
}

// warm runs the model once, and then on more sizes while there is time, since kernels are compiled for classes of sizes.
func (t *Text) warm(ctx context.Context, limit time.Duration) error {
	run := t.encode
	// Odd sizes and round ones get kernels of their own.
	counts := []int{1, 2, 3, 4, 7, 8, 13, 16, 27, 32, 51, 64}
	lengths := []int{11, 16, 27, 50, 110, 250, 500}
	if t.Task() == text.Generating {
		run = t.generate
		counts = []int{1, 8, 64} // The generations end one by one, and so pass through the counts in between.
	}
	if err := run(ctx, warmSize{texts: 1, tokens: 1}); err != nil {
		return err
	}
	// Each way of choosing a token has its own too.
	own := t.Sampling()
	samplings := []text.Sampling{
		{},
		{Temperature: 1, TopK: own.TopK, TopP: own.TopP, MinP: own.MinP, RepetitionPenalty: own.RepetitionPenalty},
		{Temperature: 1, TopK: own.TopK, TopP: 0.9},
	}
	var sizes []warmSize
	for _, texts := range counts {
		for i, tokens := range lengths {
			sizes = append(sizes, warmSize{texts, tokens, samplings[i%len(samplings)]})
		}
	}
	slices.SortStableFunc(sizes, func(a, b warmSize) int { return a.texts*a.tokens - b.texts*b.tokens })

	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	const mostTokens = 8192 // Past this, a call is cut into runs of sizes that have been seen.
	for _, size := range sizes {
		if size.texts*size.tokens > mostTokens || size.tokens > t.MaxTokens() {
			continue
		}
		err := run(limited, size)
		if limited.Err() != nil {
			break
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (t *Text) encode(ctx context.Context, size warmSize) error {
	sample, err := t.sampleText(size.tokens)
	if err != nil {
		return err
	}
	texts := slices.Repeat([]string{sample}, size.texts)
	if t.Task() == text.Classifying {
		results, err := t.Classify(ctx, texts...)
		if err == nil {
			t.Width = len(results[0].Scores)
		}
		return err
	}
	vectors, err := t.Embed(ctx, texts...)
	if err == nil {
		t.Width = len(vectors[0])
	}
	return err
}

// sampleText returns a text of about so many tokens. It leaves room for a prompt that the model may put before it.
func (t *Text) sampleText(tokens int) (string, error) {
	tokens = min(tokens, t.MaxTokens()/2)
	for words := tokens; words > 1; words-- {
		sample := strings.TrimSpace(strings.Repeat("a ", words))
		encoding, err := t.Tokenizer().Encode(sample)
		if err != nil || len(encoding.IDs) <= tokens {
			return sample, err
		}
	}
	return "a", nil
}

// generate runs generations of different lengths at once.
func (t *Text) generate(ctx context.Context, size warmSize) error {
	group, ctx := errgroup.WithContext(ctx)
	for i := range size.texts {
		id := (i + size.tokens) % t.Tokenizer().Size() // Prompts that differ share no pages, and so are read whole.
		r := text.Request{Prompt: slices.Repeat([]int{id}, size.tokens), Sampling: size.sampling}
		r.Sampling.MaxTokens = 2 + i/2
		group.Go(func() error {
			steps, err := t.Steps(ctx, r)
			if err != nil {
				return err
			}
			for _, err := range steps {
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
