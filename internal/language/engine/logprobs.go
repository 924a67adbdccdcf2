package engine

import (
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
	for other, logit := range logits {
		logProb := float64(logit) - logTotal
		place := len(token.Likeliest)
		for place > 0 && token.Likeliest[place-1].LogProb < logProb {
			place--
		}
		if place < count {
			token.Likeliest = slices.Insert(token.Likeliest, place, Candidate{other, logProb})
			token.Likeliest = token.Likeliest[:min(len(token.Likeliest), count)]
		}
	}
	return token
}
