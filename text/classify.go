package text

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/internal/language/repository"
)

// Classification is what a model makes of one text.
type Classification struct {
	// Label is the one with the highest score, and Score is that.
	Label string  `json:"label"`
	Score float32 `json:"score"`
	// Scores has every label's.
	Scores map[string]float32 `json:"scores"`
}

// Classify returns each text's labels with their probabilities, as transformers' pipeline would. They add up to 1,
// unless the model has one label or may give a text several. A model for regression gives its raw outputs.
func (m *Model) Classify(ctx context.Context, texts ...string) ([]Classification, error) {
	c := m.classifier
	if c == nil {
		return nil, fmt.Errorf("%s has no head for sequence classification, so it cannot classify", m.name)
	}
	all, err := m.encode(ctx, nil, texts, c.probabilities)
	if err != nil {
		return nil, err
	}
	results := make([]Classification, len(all))
	for i, scores := range all {
		results[i].Scores = map[string]float32{}
		for id, score := range scores {
			label := cmp.Or(c.Labels[id], fmt.Sprint("LABEL_", id))
			results[i].Scores[label] = score
			if id == 0 || score > results[i].Score {
				results[i].Label = label
				results[i].Score = score
			}
		}
	}
	return results, nil
}

// Rerank returns how well each text answers a query, in the order of the texts; higher is better. The model is a
// cross-encoder with one output. As in sentence-transformers, a sigmoid follows that unless the model names another function.
func (m *Model) Rerank(ctx context.Context, query string, texts ...string) ([]float32, error) {
	c := m.classifier
	if c == nil {
		return nil, fmt.Errorf("%s is no cross-encoder, so it cannot rerank", m.name)
	}
	activate, err := activation(c.rerankActivation)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", m.name, err)
	}
	scores, err := m.encode(ctx, &query, texts, func(logits []float32, _ int) ([]float32, error) {
		if len(logits) != 1 {
			return nil, fmt.Errorf("%s has %d labels, and reranking needs a model with one", m.name, len(logits))
		}
		return []float32{float32(activate(float64(logits[0])))}, nil
	})
	return slices.Concat(scores...), err
}

// classifierConfig is what config.json says of the head.
type classifierConfig struct {
	Labels      map[int]string `json:"id2label"`
	ProblemType string         `json:"problem_type"`
	// These are two of the three places where sentence-transformers has kept a cross-encoder's activation.
	CrossEncoder    crossEncoderConfig `json:"sentence_transformers"`
	EarlyActivation string             `json:"sbert_ce_default_activation_function"`
}

type crossEncoderConfig struct {
	Activation string `json:"activation_fn"`
}

type classifier struct {
	classifierConfig
	rerankActivation string
}

func readClassifier(ctx context.Context, files *repository.Repository, c *classifierConfig) (*classifier, error) {
	var own crossEncoderConfig
	err := readOptional(ctx, files, "config_sentence_transformers.json", &own)
	return &classifier{*c, cmp.Or(own.Activation, c.CrossEncoder.Activation, c.EarlyActivation, "torch.nn.Sigmoid")}, err
}

func (c *classifier) probabilities(logits []float32, _ int) ([]float32, error) {
	scores := slices.Clone(logits)
	switch {
	case c.ProblemType == "regression":
	case c.ProblemType == "multi_label_classification" || len(logits) == 1:
		for i, logit := range logits {
			scores[i] = float32(sigmoid(float64(logit)))
		}
	default:
		peak := slices.Max(logits)
		total := 0.0
		for _, logit := range logits {
			total += math.Exp(float64(logit - peak))
		}
		for i, logit := range logits {
			scores[i] = float32(math.Exp(float64(logit-peak)) / total)
		}
	}
	return scores, nil
}
