package network

import (
	"cmp"

	"github.com/weft/weft/graph"
)

// distilbert is BERT with no type ids, under other names.
func distilbert(b *encoderBuilder) graph.Expr {
	b.epsilon = bertEpsilon
	x := b.embedWords("embeddings.word_embeddings")
	x = x.Add(b.embedPositions("embeddings.position_embeddings", b.positions, b.MaxPositions))
	x = b.layerNorm("embeddings.LayerNorm", x)
	b.eachLayer(b.DistilLayers, "transformer.layer", func(_ int, layer string) {
		q := b.linear(layer+"attention.q_lin", x)
		k := b.linear(layer+"attention.k_lin", x)
		v := b.linear(layer+"attention.v_lin", x)
		attended := b.linear(layer+"attention.out_lin", b.attend(q, k, v, graph.None(), b.DistilHeads))
		x = b.layerNorm(layer+"sa_layer_norm", x.Add(attended))
		wide := b.activate(cmp.Or(b.DistilActivation, "gelu"), b.linear(layer+"ffn.lin1", x))
		x = b.layerNorm(layer+"output_layer_norm", x.Add(b.linear(layer+"ffn.lin2", wide)))
	})
	return x
}

func distilbertHead(b *encoderBuilder, x graph.Expr) graph.Expr {
	return b.linear("classifier", b.linear("pre_classifier", b.firstTokens(x)).Relu())
}
