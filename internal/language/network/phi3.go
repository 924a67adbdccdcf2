package network

import (
	"cmp"

	"github.com/weft/weft/graph"
)

// phi3 is Llama with the projections of a layer's input stored as one.
func phi3(b *decoderBuilder) graph.Expr {
	b.epsilon = valueOr(b.RMSEpsilon, 1e-5)
	dropout := valueOr(b.ResidualDropout, 0)
	x := b.embedWords("embed_tokens")
	queries := width(x)
	keys := (b.rows("layers.0.self_attn.qkv_proj") - queries) / 2
	shape := attentionShape{headSize: queries / max(b.Heads, 1), window: b.SlidingWindow}
	shape.rotation = b.rotary(b.rope(false, cmp.Or(b.Theta, usualTheta)), b.positions, shape.headSize)
	b.eachLayer(b.Layers, "layers", func(_ int, layer string) {
		normed := b.rmsNorm(layer+"input_layernorm", x)
		qkv := b.narrowed(b.linear(layer+"self_attn.qkv_proj", normed)).Split(-1, queries, keys, keys)
		x = x.Add(b.dropped(b.linear(layer+"self_attn.o_proj", b.attend(qkv[0], qkv[1], qkv[2], shape)), dropout))
		wide := splitEvenly(b.linear(layer+"mlp.gate_up_proj", b.rmsNorm(layer+"post_attention_layernorm", x)), 2)
		fed := b.linear(layer+"mlp.down_proj", b.activate(cmp.Or(b.Activation, "silu"), wide[0]).Mul(wide[1]))
		x = x.Add(b.dropped(fed, dropout))
	})
	return b.predict("embed_tokens", b.rmsNorm("norm", b.predicting(x)))
}
