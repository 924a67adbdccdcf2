package network

import (
	"cmp"

	"github.com/weft/weft/graph"
)

// distilbert is BERT with no type ids, under other names.
func distilbert(b *encoderBuilder) graph.Expr {
	b.epsilon = bertEpsilon
	b.attentionDropout = valueOr(b.AttentionDropout, usualDropout)
	dropout := valueOr(b.DistilDropout, usualDropout)
	x := b.embedWords("embeddings.word_embeddings")
	x = x.Add(b.embedPositions("embeddings.position_embeddings", b.positions, b.MaxPositions))
	x = b.dropped(b.layerNorm("embeddings.LayerNorm", x), dropout)
	b.eachLayer(b.DistilLayers, "transformer.layer", func(_ int, layer string) {
		q := b.linear(layer+"attention.q_lin", x)
		k := b.linear(layer+"attention.k_lin", x)
		v := b.linear(layer+"attention.v_lin", x)
		attended := b.linear(layer+"attention.out_lin", b.attend(q, k, v, graph.None(), b.DistilHeads))
		x = b.layerNorm(layer+"sa_layer_norm", x.Add(attended))
		wide := b.activate(cmp.Or(b.DistilActivation, "gelu"), b.linear(layer+"ffn.lin1", x))
		x = b.layerNorm(layer+"output_layer_norm", x.Add(b.dropped(b.linear(layer+"ffn.lin2", wide), dropout)))
	})
	return x
}

func distilbertHead(b *encoderBuilder, x graph.Expr) graph.Expr {
	const usual = 0.2 // in transformers
	pooled := b.linear("pre_classifier", b.firstTokens(x)).Relu()
	return b.linear("classifier", b.dropped(pooled, valueOr(b.DistilClassifierDropout, usual)))
}
