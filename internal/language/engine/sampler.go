package engine

import (
	"errors"
	"math/rand/v2"

	"github.com/weft/weft/internal/language/network"
)

// ErrNotFinite ends a generation whose logits name no token.
var ErrNotFinite = errors.New("the model's logits are NaN or infinite: its weights are damaged, or a number has outgrown its type")

// sampler is what the draws of a sequence depend on. It takes one random number for each, so other sequences change nothing.
type sampler struct {
	sampling network.Sampling
	random   *rand.Rand
	seen     []network.Seen
	places   map[int]int // of each token in seen; nil if there are no penalties
}

// newSampler returns nil if the likeliest token is always the one.
func newSampler(r Request) *sampler {
	if r.Temperature == 0 && !r.Penalises() {
		return nil
	}
	s := &sampler{sampling: r.Sampling, random: rand.New(rand.NewPCG(r.Seed, 0))}
	if r.Penalises() {
		s.places = map[int]int{}
	}
	for _, id := range r.Prompt {
		s.see(id, 0)
	}
	return s
}

// see notes a token, and how often the answer has gained it.
func (s *sampler) see(id int, count int32) {
	if s.places == nil {
		return
	}
	if _, isSeen := s.places[id]; !isSeen {
		s.places[id] = len(s.seen)
		s.seen = append(s.seen, network.Seen{ID: int32(id)})
	}
	s.seen[s.places[id]].Count += count
}

func (s *sampler) nextDraw() network.Draw {
	return network.Draw{Sampling: s.sampling, Random: s.random.Uint64(), Seen: s.seen}
}
