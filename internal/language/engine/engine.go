// Package engine generates tokens with a decoder for many callers at once. It follows vLLM (Kwon et al., 2023):
// continuous batching over a paged key-value cache, with shared prefixes, prompts in chunks, and preemption by recomputing.
package engine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/language/network"
)

// MaxRunning is the most sequences in one step.
const MaxRunning = 64

// Model is a [network.Decoder].
type Model interface {
	Run(ctx context.Context, steps []network.Step) (likeliest []int32, err error)
	Sample(ctx context.Context, draws []network.Draw) ([]int32, error)
	ChunkTokens() int
	Logits() ([][]float32, error)
}

// An Observer hears of each run of the model: its sequences and tokens, and how many sequences wait for room.
type Observer func(sequences, tokens, waiting int)

// Engine is safe for concurrent use.
type Engine struct {
	room     int // the most tokens that the cache holds
	observe  Observer
	arrivals chan *sequence
	stop     context.CancelFunc
	stopped  chan struct{}

	// The rest belongs to the engine's goroutine. Both lists are oldest first, and all that run are older than all that wait.
	model            Model
	cache            *pageCache
	running, waiting []*sequence
}

// Request is what to generate. The prompt and MaxTokens together, less one, must fit in the cache.
type Request struct {
	Prompt    []int
	MaxTokens int
	// StopIDs end the generation, and are its last token.
	StopIDs []int
	// LogProbs asks for each token's log probability, with those of so many of the Likeliest.
	LogProbs  bool
	Likeliest int
	network.Sampling
	Seed uint64
}

type sequence struct {
	Request
	ctx     context.Context
	sampler *sampler
	tokens  []int   // the prompt, and those made so far
	cached  int     // how many of them are in the cache
	pages   []*page // that hold those
	made    *outbox
}

// Start begins to serve a model whose cache has so many pages.
func Start(model Model, pages int, observe Observer) *Engine {
	e, ctx := newEngine(pages * network.PageTokens)
	e.model = model
	e.observe = observe
	e.cache = newPageCache(pages)
	go e.serve(ctx)
	return e
}

// newEngine also returns the context that Stop ends.
func newEngine(room int) (*Engine, context.Context) {
	ctx, stop := context.WithCancel(context.Background())
	return &Engine{room: room, arrivals: make(chan *sequence), stop: stop, stopped: make(chan struct{})}, ctx
}

// Stop ends every generation with [weft.ErrClosed], and returns once the model is idle.
func (e *Engine) Stop() {
	e.stop()
	<-e.stopped
}

// Generate yields tokens as they are made. Leaving the loop, or ending the context, frees the sequence's pages.
func (e *Engine) Generate(ctx context.Context, r Request) iter.Seq2[Token, error] {
	return func(yield func(Token, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		s, err := e.submit(ctx, r)
		for err == nil {
			var token Token
			token, err = s.made.next(ctx)
			if err == nil && !yield(token, nil) {
				return
			}
		}
		if !errors.Is(err, errComplete) {
			yield(Token{}, err)
		}
	}
}

func (e *Engine) submit(ctx context.Context, r Request) (*sequence, error) {
	if len(r.Prompt) == 0 {
		return nil, errors.New("the prompt has no tokens")
	} else if r.MaxTokens < 1 || r.MaxTokens > e.room+1-len(r.Prompt) {
		return nil, fmt.Errorf("cannot add %d tokens to %d in a cache for %d", r.MaxTokens, len(r.Prompt), e.room)
	}
	s := &sequence{Request: r, ctx: ctx, sampler: newSampler(r), tokens: slices.Clone(r.Prompt), made: newOutbox()}
	select {
	case e.arrivals <- s:
		return s, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-e.stopped:
		return nil, weft.ErrClosed
	}
}

func (e *Engine) serve(ctx context.Context) {
	defer close(e.stopped)
	for ctx.Err() == nil {
		e.collect(ctx)
		e.prefill(ctx)
		e.decode(ctx)
		for _, s := range slices.Concat(e.running, e.waiting) {
			if err := s.ctx.Err(); err != nil {
				e.finish(s, err)
			}
		}
	}
	for _, s := range slices.Concat(e.running, e.waiting) {
		e.finish(s, weft.ErrClosed)
	}
}

// collect takes in the sequences that have arrived. With no work, it waits for one.
func (e *Engine) collect(ctx context.Context) {
	if len(e.running)+len(e.waiting) == 0 {
		select {
		case s := <-e.arrivals:
			e.waiting = append(e.waiting, s)
		case <-ctx.Done():
		}
	}
	for {
		select {
		case s := <-e.arrivals:
			e.waiting = append(e.waiting, s)
		default:
			return
		}
	}
}

// prefill reads up to a chunk of the prompts.
// It admits a sequence only when all before it are read, so that it can share their pages.
func (e *Engine) prefill(ctx context.Context) {
	for budget := e.model.ChunkTokens(); budget > 0; {
		if len(e.running) == 0 || e.youngest().unread() == 1 {
			if !e.admit() {
				return
			}
		}
		if s := e.youngest(); s.unread() > 1 {
			count := min(s.unread(), e.model.ChunkTokens())
			e.step(ctx, []*sequence{s}, count)
			budget -= count
		}
	}
}

func (e *Engine) youngest() *sequence { return e.running[len(e.running)-1] }

func (s *sequence) unread() int { return len(s.tokens) - s.cached }

func pagesFor(tokens int) int { return (tokens + network.PageTokens - 1) / network.PageTokens }

// admit starts the oldest waiting sequence, if the cache has room for its tokens, and for another page of each that runs.
func (e *Engine) admit() bool {
	if len(e.waiting) == 0 || len(e.running) == MaxRunning {
		return false
	}
	s := e.waiting[0]
	// The last token is always computed, for its logits.
	shared := e.cache.share(s.tokens[:len(s.tokens)-1])
	if e.cache.free() < pagesFor(len(s.tokens))-len(shared)+len(e.running) {
		e.cache.release(shared)
		return false
	}
	s.pages = shared
	s.cached = len(shared) * network.PageTokens
	for len(s.pages) < pagesFor(len(s.tokens)) {
		s.pages = append(s.pages, e.cache.take())
	}
	e.waiting = slices.Delete(e.waiting, 0, 1)
	e.running = append(e.running, s)
	return true
}

// decode makes a token for each sequence whose prompt is read. If the cache is full, the youngest give up their pages.
// The oldest always goes on, since each sequence fits in the cache alone.
func (e *Engine) decode(ctx context.Context) {
	var batch []*sequence
	for i := 0; i < len(e.running); i++ {
		s := e.running[i]
		if len(s.pages) < pagesFor(len(s.tokens)) {
			for e.cache.free() == 0 && i < len(e.running) {
				e.preempt()
			}
			if i == len(e.running) {
				break
			}
			s.pages = append(s.pages, e.cache.take())
		}
		if s.unread() == 1 {
			batch = append(batch, s)
		}
	}
	if len(batch) > 0 {
		e.step(ctx, batch, 1)
	}
}

// preempt makes the youngest running sequence wait. It will read its tokens again, but for those that are still in the cache.
func (e *Engine) preempt() {
	s := e.youngest()
	e.cache.release(s.pages)
	s.pages = nil
	e.running = slices.Delete(e.running, len(e.running)-1, len(e.running))
	e.waiting = slices.Insert(e.waiting, 0, s)
}

// step runs the model on the next count tokens of each sequence, and adds a token to each that has none left unread.
// That is all of them or none.
func (e *Engine) step(ctx context.Context, batch []*sequence, count int) {
	steps := make([]network.Step, len(batch))
	for i, s := range batch {
		steps[i] = network.Step{IDs: s.tokens[s.cached : s.cached+count], Start: s.cached, Pages: make([]int, len(s.pages))}
		for j, p := range s.pages {
			steps[i].Pages[j] = p.number
		}
	}
	e.observe(len(batch), len(batch)*count, len(e.waiting))
	ids, err := e.model.Run(ctx, steps)
	logits := make([][]float32, len(batch))
	if err == nil && batch[0].unread() == count {
		err = e.sample(ctx, batch, ids)
		if err == nil && slices.ContainsFunc(batch, func(s *sequence) bool { return s.LogProbs }) {
			logits, err = e.model.Logits()
		}
	}
	if err != nil && ctx.Err() != nil {
		err = weft.ErrClosed
	}
	for i, s := range batch {
		if err != nil {
			e.finish(s, err)
			continue
		}
		e.cache.publish(s.pages, s.tokens[:s.cached+count], s.cached)
		if ids[i] == network.NoToken {
			// Attention gives a later token the weight 0, and 0 times NaN is NaN. So pages before the cause are spoilt too.
			e.cache.withdraw(s.pages...)
		}
		s.cached += count
		switch {
		case s.unread() > 0:
		case ids[i] == network.NoToken:
			e.finish(s, ErrNotFinite)
		case s.add(int(ids[i]), logits[i]):
			e.finish(s, nil)
		}
	}
}

// sample replaces the likeliest token with a drawn one, for each sequence that asks for that.
func (e *Engine) sample(ctx context.Context, batch []*sequence, ids []int32) error {
	if !slices.ContainsFunc(batch, func(s *sequence) bool { return s.sampler != nil }) {
		return nil
	}
	draws := make([]network.Draw, len(batch))
	for i, s := range batch {
		if s.sampler != nil {
			draws[i] = s.sampler.nextDraw()
		}
	}
	drawn, err := e.model.Sample(ctx, draws)
	for i, id := range drawn {
		if batch[i].sampler != nil && ids[i] != network.NoToken {
			ids[i] = id
		}
	}
	return err
}

// add hands the next token to the caller, and reports whether it is the last. Only log probabilities need logits.
func (s *sequence) add(id int, logits []float32) (isLast bool) {
	s.tokens = append(s.tokens, id)
	if s.sampler != nil {
		s.sampler.see(id, 1)
	}
	token := Token{ID: id}
	if s.LogProbs {
		token = scored(id, logits, s.Likeliest)
	}
	s.made.add(token)
	return len(s.tokens)-len(s.Prompt) == s.MaxTokens || slices.Contains(s.StopIDs, id)
}

func (e *Engine) finish(s *sequence, err error) {
	isIt := func(other *sequence) bool { return other == s }
	e.running = slices.DeleteFunc(e.running, isIt)
	e.waiting = slices.DeleteFunc(e.waiting, isIt)
	e.cache.release(s.pages)
	s.made.close(err)
}
