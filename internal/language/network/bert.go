package network

import (
	"cmp"

	"github.com/weft/weft/graph"
)

const bertEpsilon = 1e-12

// bert is the model of Devlin et al., 2018.
func bert(b *encoderBuilder) graph.Expr {
	if cmp.Or(b.PositionType, "absolute") != "absolute" {
		return b.fail(unsupported("the position_embedding_type %q", b.PositionType))
	}
	b.epsilon = valueOr(b.Epsilon, bertEpsilon)
	b.attentionDropout = valueOr(b.BERTAttentionDropout, usualDropout)
	b.types = b.rows("embeddings.token_type_embeddings")
	x := b.embedWords("embeddings.word_embeddings")
	x = x.Add(b.embed("embeddings.token_type_embeddings", b.typeIDs))
	x = x.Add(b.embedPositions("embeddings.position_embeddings", b.positions, b.MaxPositions))
	x = b.dropped(b.layerNorm("embeddings.LayerNorm", x), b.hiddenDropout())
	b.eachLayer(b.Layers, "encoder.layer", func(_ int, layer string) {
		q := b.linear(layer+"attention.self.query", x)
		k := b.linear(layer+"attention.self.key", x)
		v := b.linear(layer+"attention.self.value", x)
		attended := b.linear(layer+"attention.output.dense", b.attend(q, k, v, graph.None(), b.Heads))
		x = b.layerNorm(layer+"attention.output.LayerNorm", x.Add(b.dropped(attended, b.hiddenDropout())))
		x = bertFeedForward(b, layer, x)
	})
	return x
}

func bertFeedForward(b *encoderBuilder, layer string, x graph.Expr) graph.Expr {
	wide := b.activate(cmp.Or(b.Activation, "gelu"), b.linear(layer+"intermediate.dense", x))
	fed := b.dropped(b.linear(layer+"output.dense", wide), b.hiddenDropout())
	return b.layerNorm(layer+"output.LayerNorm", x.Add(fed))
}

func bertHead(b *encoderBuilder, x graph.Expr) graph.Expr {
	pooled := b.linear("pooler.dense", b.firstTokens(x)).Tanh()
	return b.linear("classifier", b.dropped(pooled, valueOr(b.ClassifierDropout, b.hiddenDropout())))
}
