package text

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/language/network"
)

const (
	// batchTokens bounds a batch, and so the memory of a run, unless one text alone is longer.
	batchTokens = 4096
	// turnTexts is how many texts a call hands in at once, so that a long call lets others in.
	turnTexts = 1024
)

// A finisher makes a text's result from the model's output for it, and keeps none of that.
type finisher func(output []float32, tokens int) ([]float32, error)

// batcher runs an encoder for all goroutines. Whatever arrives during one round makes up the batches of the next.
type batcher struct {
	encoder
	observe func(sequences, tokens, waiting int)
	turns   chan *turn
	stop    context.CancelFunc
	stopped chan struct{}
}

// turn is texts of one call. The batcher writes its results and error until done is closed.
type turn struct {
	ctx       context.Context
	sequences []network.Sequence
	finish    finisher
	results   [][]float32
	err       error
	left      int // texts with no answer yet
	done      chan struct{}
}

// job is one text of a turn.
type job struct {
	*turn
	index int
}

func (j job) tokens() int { return len(j.sequences[j.index].IDs) }

func (j job) answer(result []float32, err error) {
	j.results[j.index] = result
	j.err = cmp.Or(j.err, err)
	if j.left--; j.left == 0 {
		close(j.done)
	}
}

func startBatcher(e encoder, observe func(sequences, tokens, waiting int)) *batcher {
	ctx, stop := context.WithCancel(context.Background())
	b := &batcher{e, observe, make(chan *turn), stop, make(chan struct{})}
	go b.serve(ctx)
	return b
}

func (b *batcher) close() error {
	b.stop()
	<-b.stopped
	return b.Close()
}

func (b *batcher) run(ctx context.Context, sequences []network.Sequence, finish finisher) ([][]float32, error) {
	results := make([][]float32, 0, len(sequences))
	for part := range slices.Chunk(sequences, turnTexts) {
		t := &turn{ctx, part, finish, make([][]float32, len(part)), nil, len(part), make(chan struct{})}
		select {
		case b.turns <- t:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-b.stopped:
			return nil, weft.ErrClosed
		}
		select {
		case <-t.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if t.err != nil {
			return nil, t.err
		}
		results = append(results, t.results...)
	}
	return results, nil
}

func (b *batcher) serve(ctx context.Context) {
	defer close(b.stopped)
	for ctx.Err() == nil {
		jobs := b.collect(ctx)
		slices.SortStableFunc(jobs, func(a, b job) int { return a.tokens() - b.tokens() })
		for len(jobs) > 0 {
			var batch []job
			batch, jobs = b.nextBatch(jobs)
			b.runBatch(ctx, batch, len(jobs))
		}
	}
}

// collect waits for a turn, and returns its texts with those of the others that are waiting.
func (b *batcher) collect(ctx context.Context) (jobs []job) {
	add := func(t *turn) {
		for i := range t.sequences {
			jobs = append(jobs, job{t, i})
		}
	}
	select {
	case t := <-b.turns:
		add(t)
	case <-ctx.Done():
		return nil
	}
	for len(jobs) < 2*turnTexts {
		select {
		case t := <-b.turns:
			add(t)
		default:
			return jobs
		}
	}
	return jobs
}

// nextBatch takes from jobs, which are in order of length. It passes over those that nobody waits for.
func (b *batcher) nextBatch(jobs []job) (batch, rest []job) {
	tokens := 0
	for i, j := range jobs {
		if err := cmp.Or(j.ctx.Err(), j.err); err != nil {
			j.answer(nil, err)
			continue
		}
		tokens += j.tokens()
		if len(batch) > 0 && (tokens > batchTokens || !b.Takes(len(batch)+1, tokens, j.tokens())) {
			return batch, jobs[i:]
		}
		batch = append(batch, j)
	}
	return batch, nil
}

func (b *batcher) runBatch(ctx context.Context, batch []job, waiting int) {
	if len(batch) == 0 {
		return
	}
	var sequences []network.Sequence
	tokens := 0
	for _, j := range batch {
		sequences = append(sequences, j.sequences[j.index])
		tokens += j.tokens()
	}
	b.observe(len(batch), tokens, waiting)
	outputs, err := b.Run(ctx, sequences)
	if err != nil && ctx.Err() != nil {
		err = weft.ErrClosed
	}
	for i, j := range batch {
		switch {
		case err != nil:
			j.answer(nil, err)
		case slices.ContainsFunc(outputs[i], isNotFinite):
			j.answer(nil, errNotFinite)
		default:
			j.answer(j.finish(outputs[i], j.tokens()))
		}
	}
}

var errNotFinite = errors.New("the model's output is NaN or infinite: its weights are damaged, or a number has outgrown its type")

func isNotFinite(x float32) bool { return math.IsNaN(float64(x)) || math.IsInf(float64(x), 0) }
