package engine

import (
	"cmp"
	"math"
	"slices"
)

// Token is one that a generation has made.
type Token struct {
	ID int
	// LogProb and Likeliest are set if the request asks. They come from the model's own logits, before any
	// penalty or temperature, as in vLLM.
	LogProb   float64
	Likeliest []Candidate
}

// Candidate is a token that might have been made, and the natural logarithm of its probability.
type Candidate struct {
	ID      int
	LogProb float64
}

// scored returns a token with its log probability, and with the count likeliest tokens, best first.
func scored(id int, logits []float32, count int) Token {
	peak := slices.Max(logits)
	total := 0.0
	for _, logit := range logits {
		total += math.Exp(float64(logit - peak))
	}
	logTotal := float64(peak) + math.Log(total)
	token := Token{ID: id, LogProb: float64(logits[id]) - logTotal}
	for _, other := range largest(logits, count) {
		token.Likeliest = append(token.Likeliest, Candidate{other, float64(logits[other]) - logTotal})
	}
	return token
}

// largest returns the ids of the count largest logits, best first. It sorts whenever it has twice as many
// as it needs, which is quick for any count.
func largest(logits []float32, count int) (ids []int) {
	count = min(count, len(logits))
	if count < 1 {
		return nil
	}
	trim := func() {
		slices.SortFunc(ids, func(a, b int) int { return cmp.Or(cmp.Compare(logits[b], logits[a]), a-b) })
		ids = ids[:count]
	}
	for id, logit := range logits {
		if id >= 2*count && logit <= logits[ids[count-1]] {
			continue
		}
		ids = append(ids, id)
		if len(ids) == 2*count {
			trim()
		}
	}
	trim()
	return ids
}
