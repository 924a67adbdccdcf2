package network

import (
	"cmp"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/op"
)

// gpt2 is the model of Radford et al., 2019.
func gpt2(b *decoderBuilder) graph.Expr {
	if b.ScalesByLayer || !valueOr(b.ScalesScores, true) {
		return b.fail(unsupported("GPT-2 with another scale of attention than the usual"))
	}
	b.epsilon = valueOr(b.GPTEpsilon, 1e-5)
	b.attentionDropout = valueOr(b.GPTAttentionDropout, usualDropout)
	dropout := valueOr(b.ResidualDropout, usualDropout)
	// Its matrices are stored the other way round.
	linear := func(layer string, x graph.Expr) graph.Expr {
		return b.adapted(layer, x, b.product(x, b.matrix(layer), b.bias(layer), op.Gemm{}))
	}
	x := b.embedWords("wte").Add(b.embedPositions("wpe", b.positions, b.positionCount()))
	x = b.dropped(x, valueOr(b.GPTEmbeddingDropout, usualDropout))
	shape := attentionShape{headSize: width(x) / max(b.headCount(), 1)}
	b.eachLayer(b.layerCount(), "h", func(_ int, layer string) {
		qkv := splitEvenly(b.narrowed(linear(layer+"attn.c_attn", b.layerNorm(layer+"ln_1", x))), 3)
		x = x.Add(b.dropped(linear(layer+"attn.c_proj", b.attend(qkv[0], qkv[1], qkv[2], shape)), dropout))
		wide := b.activate(cmp.Or(b.GPTActivation, "gelu_new"), linear(layer+"mlp.c_fc", b.layerNorm(layer+"ln_2", x)))
		x = x.Add(b.dropped(linear(layer+"mlp.c_proj", wide), dropout))
	})
	return b.predict("wte", b.layerNorm("ln_f", b.predicting(x)))
}
