package network

import (
	"cmp"

	"github.com/weft/weft/graph"
)

// llama has no sliding window, even if its config.json has one left over from the model that it was made of.
func llama(b *decoderBuilder) graph.Expr {
	return llamaLayers(b, func(int) int { return 0 })
}

// mistral is Llama with a sliding window, in all layers or in those that layer_types names.
func mistral(b *decoderBuilder) graph.Expr {
	return llamaLayers(b, func(layer int) int {
		if b.isLocal(layer, true) {
			return b.SlidingWindow
		}
		return 0
	})
}

// llamaLayers serves the architectures that differ from Llama in their windows, and in having biases or norms of each head.
func llamaLayers(b *decoderBuilder, windowOf func(layer int) int) graph.Expr {
	b.epsilon = valueOr(b.RMSEpsilon, 1e-6)
	headSize := b.headSize()
	rotation := b.rotary(b.rope(false, cmp.Or(b.Theta, usualTheta)), b.positions, headSize)
	x := b.embedWords("embed_tokens")
	b.eachLayer(b.Layers, "layers", func(n int, layer string) {
		normed := b.rmsNorm(layer+"input_layernorm", x)
		q, k, v := b.queriesKeysValues(layer, normed)
		if b.ModelType == "qwen3" {
			q = b.normHeads(layer+"self_attn.q_norm", q, headSize)
			k = b.normHeads(layer+"self_attn.k_norm", k, headSize)
		}
		attended := b.attend(q, k, v, attentionShape{headSize: headSize, rotation: rotation, window: windowOf(n)})
		x = x.Add(b.linear(layer+"self_attn.o_proj", attended))
		x = x.Add(b.gated(layer, cmp.Or(b.Activation, "silu"), b.rmsNorm(layer+"post_attention_layernorm", x)))
	})
	return b.predict("embed_tokens", b.rmsNorm("norm", b.predicting(x)))
}

// headSize returns what the first layer's queries show. The configuration may lack it.
func (b *builder) headSize() int {
	const queries = "layers.0.self_attn.q_proj"
	b.matrix(queries) // That checks its shape.
	return b.rows(queries) / max(b.Heads, 1)
}

func (b *builder) queriesKeysValues(layer string, x graph.Expr) (q, k, v graph.Expr) {
	all := b.linears(b.narrowed(x), layer+"self_attn.q_proj", layer+"self_attn.k_proj", layer+"self_attn.v_proj")
	return all[0], all[1], all[2]
}

// gated is a feed-forward layer with a gated linear unit.
func (b *builder) gated(layer, activation string, x graph.Expr) graph.Expr {
	x = b.narrowed(x)
	gate := b.activate(activation, b.linear(layer+"mlp.gate_proj", x))
	return b.linear(layer+"mlp.down_proj", b.narrowed(gate).Mul(b.narrowed(b.linear(layer+"mlp.up_proj", x))))
}

func (b *builder) normHeads(layer string, x graph.Expr, headSize int) graph.Expr {
	return b.rmsNorm(layer, x.Unflatten(-1, width(x)/max(headSize, 1), headSize)).Flatten(-2, -1)
}
