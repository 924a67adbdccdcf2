package engine

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"slices"
)

// Sampling says how each token is chosen. The zero value takes the likeliest. Package text describes the fields.
type Sampling struct {
	Temperature, TopP, MinP float64
	TopK                    int
	RepetitionPenalty       float64
	PresencePenalty         float64
	FrequencyPenalty        float64
	Seed                    uint64
}

// sampler chooses a sequence's tokens on the host. It draws one number for each, so other sequences change nothing.
type sampler struct {
	Sampling
	random *rand.Rand
}

// newSampler returns nil if the likeliest token, which the device finds, is always the one.
func newSampler(s Sampling) *sampler {
	if s.RepetitionPenalty == 0 {
		s.RepetitionPenalty = 1
	}
	if s.Temperature == 0 && s.RepetitionPenalty == 1 && s.PresencePenalty == 0 && s.FrequencyPenalty == 0 {
		return nil
	}
	return &sampler{s, rand.New(rand.NewPCG(s.Seed, 0))}
}

// choose returns the token after tokens, of which the first are the prompt. It changes logits.
func (s *sampler) choose(logits []float32, tokens []int, promptTokens int) int {
	s.penalise(logits, tokens, promptTokens)
	best := likeliestOf(logits)
	if s.Temperature == 0 {
		return best
	}
	choices := s.choices(logits)
	left := s.random.Float64() * choices.total()
	for _, c := range choices {
		if left -= c.weight; left < 0 {
			return c.id
		}
	}
	return best
}

func (s *sampler) penalise(logits []float32, tokens []int, promptTokens int) {
	counts := map[int]int{} // in the answer
	for i, id := range tokens {
		counts[id] += min(max(i+1-promptTokens, 0), 1)
	}
	for id, count := range counts {
		if id >= len(logits) {
			continue
		}
		if logits[id] > 0 {
			logits[id] /= float32(s.RepetitionPenalty)
		} else {
			logits[id] *= float32(s.RepetitionPenalty)
		}
		if count > 0 {
			logits[id] -= float32(s.PresencePenalty + s.FrequencyPenalty*float64(count))
		}
	}
}

// choice is a token, and its probability as a share of the likeliest token's.
type choice struct {
	id     int
	weight float64
}

// choices returns the tokens that pass top-k, then top-p, then min-p, which is transformers' order.
func (s *sampler) choices(logits []float32) choices {
	peak := slices.Max(logits)
	kept := make(choices, len(logits))
	for id, logit := range logits {
		kept[id] = choice{id, math.Exp(float64(logit-peak) / s.Temperature)}
	}
	if s.TopK > 0 {
		kept = kept.likeliest(s.TopK, math.Inf(1))
	}
	if s.TopP > 0 && s.TopP < 1 {
		kept = kept.likeliest(len(kept), s.TopP*kept.total())
	}
	return slices.DeleteFunc(kept, func(c choice) bool { return c.weight < s.MinP })
}

// choices is a heap when it has to be, since only a few of the whole vocabulary need sorting.
type choices []choice

func (c choices) total() (sum float64) {
	for _, one := range c {
		sum += one.weight
	}
	return sum
}

// likeliest returns choices in order, until there are count of them or they reach a total weight.
func (c choices) likeliest(count int, weight float64) (taken choices) {
	heap.Init(&c)
	for len(c) > 0 && len(taken) < count && weight > 0 {
		taken = append(taken, c[0])
		weight -= c[0].weight
		heap.Pop(&c)
	}
	return taken
}

func (c choices) Len() int           { return len(c) }
func (c choices) Less(i, j int) bool { return c[i].weight > c[j].weight }
func (c choices) Swap(i, j int)      { c[i], c[j] = c[j], c[i] }
func (c *choices) Push(one any)      { *c = append(*c, one.(choice)) }

func (c *choices) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}
