package network

import (
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/compiler/lower"
)

// dropoutConfig is the probabilities of dropout in a config.json. Only a function that is being trained uses them.
type dropoutConfig struct {
	AttentionDropout  *float64 `json:"attention_dropout"`
	ClassifierDropout *float64 `json:"classifier_dropout"`

	// BERT's, and its relatives'
	HiddenDropout        *float64 `json:"hidden_dropout_prob"`
	BERTAttentionDropout *float64 `json:"attention_probs_dropout_prob"`

	// DistilBERT's
	DistilDropout           *float64 `json:"dropout"`
	DistilClassifierDropout *float64 `json:"seq_classif_dropout"`

	// ModernBERT's
	EmbeddingDropout   float64 `json:"embedding_dropout"`
	FeedForwardDropout float64 `json:"mlp_dropout"`

	// GPT-2's. Phi-3 has the first.
	ResidualDropout     *float64 `json:"resid_pdrop"`
	GPTEmbeddingDropout *float64 `json:"embd_pdrop"`
	GPTAttentionDropout *float64 `json:"attn_pdrop"`
}

// usualDropout is transformers' probability for the BERTs and GPT-2, where config.json has none.
const usualDropout = 0.1

// hiddenDropout is the probability in the layers of BERT and its relatives.
func (c *dropoutConfig) hiddenDropout() float64 { return valueOr(c.HiddenDropout, usualDropout) }

func (b *builder) drops(probability float64) bool {
	return b.function != nil && b.function.Dropout != nil && probability != 0 && b.err == nil
}

// dropped returns x after the dropout of a function's caller, if there is one.
func (b *builder) dropped(x graph.Expr, probability float64) graph.Expr {
	if !b.drops(probability) {
		return x
	}
	return b.function.Dropout(x, probability)
}

// droppedAttention returns an attention with dropout on its weights. The inputs are as for lower.AttentionScores.
// It returns false if nothing is dropped: the operator itself then stores no scores.
func (b *builder) droppedAttention(attention any, inputs ...graph.Expr) (graph.Expr, bool) {
	if !b.drops(b.attentionDropout) {
		return graph.None(), false
	}
	weights := b.apply(lower.AttentionScores{Of: attention}, inputs...).Softmax()
	kept := b.dropped(weights, b.attentionDropout)
	return b.apply(lower.MixValues{}, kept, inputs[2]), kept != weights
}
