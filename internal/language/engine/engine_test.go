package engine

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/language/network"
	"github.com/weft/weft/internal/test/require"
)

// hashingModel keeps the tokens themselves in its cache, and predicts a hash of all that it finds there.
// A page that is wrongly shared, lost or overwritten thus changes every later token.
type hashingModel struct {
	cache                 [][network.PageTokens]int
	read, widest, longest int // tokens in all; sequences in a step; tokens of one in a step
}

func predict(tokens []int) (hash int) {
	for _, id := range tokens {
		hash = (hash*31 + id + 1) % 9973
	}
	return hash
}

func (m *hashingModel) Run(_ context.Context, steps []network.Step) (likeliest []int32, _ error) {
	at := func(s network.Step, position int) *int {
		return &m.cache[s.Pages[position/network.PageTokens]][position%network.PageTokens]
	}
	for _, s := range steps {
		for i, id := range s.IDs {
			*at(s, s.Start+i) = id
		}
		m.read += len(s.IDs)
		m.longest = max(m.longest, len(s.IDs))
	}
	for _, s := range steps {
		var tokens []int
		for position := range s.Start + len(s.IDs) {
			tokens = append(tokens, *at(s, position))
		}
		likeliest = append(likeliest, int32(predict(tokens)))
	}
	m.widest = max(m.widest, len(steps))
	return likeliest, nil
}

const chunkTokens = 512

func (m *hashingModel) ChunkTokens() int { return chunkTokens }

func (m *hashingModel) Sample(context.Context, []network.Draw) ([]int32, error) {
	return nil, errors.ErrUnsupported
}

func (m *hashingModel) Logits() ([][]float32, error) { return nil, errors.ErrUnsupported }

func start(t *testing.T, pages int) (*Engine, *hashingModel) {
	model := &hashingModel{cache: make([][network.PageTokens]int, pages)}
	e := Start(model, pages, func(_, _, _ int) {})
	t.Cleanup(e.Stop)
	return e, model
}

// expect checks the first tokens of a generation, and leaves it after those.
func expect(t *testing.T, e *Engine, r Request, count int) {
	tokens := slices.Clone(r.Prompt)
	for token, err := range e.Generate(t.Context(), r) {
		id := token.ID
		if err != nil || id != predict(tokens) {
			t.Errorf("after %d tokens: got %d and %v; want %d", len(tokens), id, err, predict(tokens))
			return
		}
		if tokens = append(tokens, id); len(tokens) == len(r.Prompt)+count {
			return
		}
	}
	t.Errorf("got %d tokens; want %d", len(tokens)-len(r.Prompt), count)
}

func TestAFullCacheLosesNothing(t *testing.T) {
	for _, pages := range []int{10, 13, 40, 1000} {
		synctest.Test(t, func(t *testing.T) {
			e, model := start(t, pages)
			random := rand.New(rand.NewPCG(1, uint64(pages)))
			var callers sync.WaitGroup
			for range 200 {
				prompt := append(make([]int, random.IntN(60)), random.IntN(5))
				r := Request{Prompt: prompt, MaxTokens: 1 + random.IntN(100)}
				count := min(r.MaxTokens, 1+random.IntN(200))
				callers.Go(func() { expect(t, e, r, count) })
			}
			callers.Wait()
			synctest.Wait()
			if e.cache.free() != pages || model.widest > MaxRunning {
				t.Errorf("%d of %d pages are free, and the widest step had %d sequences", e.cache.free(), pages, model.widest)
			}
		})
	}
}

func TestPromptsAreReadInChunksAndOnce(t *testing.T) {
	e, model := start(t, 100)
	prompt := rand.New(rand.NewPCG(1, 2)).Perm(70 * network.PageTokens)
	for last := range 3 {
		expect(t, e, Request{Prompt: append(prompt[:len(prompt):len(prompt)], last), MaxTokens: 1}, 1)
	}
	if model.read != len(prompt)+3 || model.longest != chunkTokens {
		t.Errorf("read %d tokens, at most %d at once; want %d and %d", model.read, model.longest, len(prompt)+3, chunkTokens)
	}
}

// gatedModel runs a step each time that it is let.
type gatedModel struct {
	hashingModel
	gate chan struct{}
}

func (m *gatedModel) Run(ctx context.Context, steps []network.Step) ([]int32, error) {
	select {
	case <-m.gate:
		return m.hashingModel.Run(ctx, steps)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestSequencesJoinAndLeaveABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := &gatedModel{hashingModel{cache: make([][network.PageTokens]int, 9)}, make(chan struct{})}
		e := Start(model, 9, func(_, _, _ int) {})
		ctx, cancel := context.WithCancel(t.Context())
		var ends [3]error
		for i, ctx := range []context.Context{t.Context(), ctx, t.Context()} {
			go func() {
				for _, ends[i] = range e.Generate(ctx, Request{Prompt: []int{i}, MaxTokens: 100}) {
				}
			}()
			synctest.Wait()
			model.gate <- struct{}{}
		}
		model.gate <- struct{}{}
		synctest.Wait()
		cancel()
		model.gate <- struct{}{}
		synctest.Wait()
		if model.widest != 3 || e.cache.free() != 9-2 {
			t.Errorf("the widest step had %d sequences, and %d pages are free; want 3 and 7", model.widest, e.cache.free())
		}
		e.Stop()
		synctest.Wait()
		if !errors.Is(ends[0], weft.ErrClosed) || !errors.Is(ends[1], context.Canceled) {
			t.Errorf("the generations ended with %v", ends)
		}
	})
}

// drawingModel notes its draws, and gives token 7 for each.
type drawingModel struct {
	hashingModel
	draws []network.Draw
}

func (m *drawingModel) Sample(_ context.Context, draws []network.Draw) ([]int32, error) {
	draw := draws[0]
	draw.Seen = slices.Clone(draw.Seen)
	m.draws = append(m.draws, draw)
	return []int32{7}, nil
}

func TestPenaltiesCountTheAnswer(t *testing.T) {
	model := &drawingModel{hashingModel: hashingModel{cache: make([][network.PageTokens]int, 99)}}
	e := Start(model, 99, func(_, _, _ int) {})
	defer e.Stop()
	prompt := append(slices.Repeat([]int{5}, chunkTokens), 7, 2)
	for _, err := range e.Generate(t.Context(), Request{Prompt: prompt, MaxTokens: 3, Sampling: network.Sampling{PresencePenalty: 1}}) {
		require.NoError(t, err)
	}
	want := []network.Seen{{ID: 5}, {ID: 7, Count: 2}, {ID: 2}}
	if len(model.draws) != 3 || !slices.Equal(model.draws[2].Seen, want) || model.draws[1].Random == model.draws[2].Random {
		t.Errorf("the draws were %v; want three, the last with %v", model.draws, want)
	}
}

func TestALongLimitTakesNoMemory(t *testing.T) {
	e, _ := start(t, 1)
	e.room = math.MaxInt - 1 // Nothing of this size can be allocated.
	prompt := []int{1}
	for _, err := range e.Generate(t.Context(), Request{Prompt: prompt, MaxTokens: e.room, StopIDs: []int{predict(prompt)}}) {
		require.NoError(t, err)
	}
}

func TestASlowCallerHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, _ := start(t, 20)
		tokens := []int{1}
		for token, err := range e.Generate(t.Context(), Request{Prompt: []int{1}, MaxTokens: 300}) {
			synctest.Wait()
			if err != nil || token.ID != predict(tokens) || e.cache.free() != 20 {
				t.Fatalf("after %d tokens: got %d and %v, with %d pages free", len(tokens), token.ID, err, e.cache.free())
			}
			tokens = append(tokens, token.ID)
		}
		if len(tokens) != 301 {
			t.Errorf("got %d tokens; want 300", len(tokens)-1)
		}
	})
}

// overflowingModel has a token that spoils all that is read in one step with it, as NaN does.
type overflowingModel struct{ hashingModel }

const overflowing = 9000

func (m *overflowingModel) Run(ctx context.Context, steps []network.Step) ([]int32, error) {
	if !slices.Contains(steps[0].IDs, overflowing) {
		return m.hashingModel.Run(ctx, steps)
	}
	steps[0].IDs = slices.Repeat([]int{overflowing}, len(steps[0].IDs))
	_, err := m.hashingModel.Run(ctx, steps)
	return []int32{network.NoToken}, err
}

func TestSpoiltPagesAreNotShared(t *testing.T) {
	e := Start(&overflowingModel{hashingModel{cache: make([][network.PageTokens]int, 9)}}, 9, func(_, _, _ int) {})
	defer e.Stop()
	prefix := make([]int, 2*network.PageTokens)
	for _, err := range e.Generate(t.Context(), Request{Prompt: append(prefix, overflowing), MaxTokens: 1}) {
		if !errors.Is(err, ErrNotFinite) {
			t.Errorf("got %v", err)
		}
	}
	expect(t, e, Request{Prompt: append(prefix, 1), MaxTokens: 3}, 3)
}

func TestLikeliestOfAnyCount(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	logits := make([]float32, 1000)
	want := make([]int, len(logits))
	for id := range logits {
		logits[id] = float32(math.Log(float64(random.IntN(300)))) // with ties, and minus infinity
		want[id] = id
	}
	slices.SortStableFunc(want, func(a, b int) int { return cmp.Compare(logits[b], logits[a]) })
	for _, count := range []int{0, 1, 2, 20, 500, 999, 1000, math.MaxInt} {
		if got := largest(logits, count); !slices.Equal(got, want[:min(count, len(want))]) {
			t.Errorf("the %d likeliest are %v", count, got)
		}
	}
}
