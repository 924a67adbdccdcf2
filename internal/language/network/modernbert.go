package network

import (
	"cmp"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/tensor"
)

// modernbert is the model of Warner et al., 2024: rotary positions, gated layers, and attention that is mostly local.
// The numbers here are transformers' for a config.json that has none.
func modernbert(b *encoderBuilder) graph.Expr {
	b.epsilon = valueOr(b.NormEpsilon, 1e-5)
	x := b.dropped(b.layerNorm("embeddings.norm", b.embedWords("embeddings.tok_embeddings")), b.EmbeddingDropout)

	headSize := width(x) / max(b.Heads, 1)
	rotateGlobal := b.rotation(b.rope(false, cmp.Or(b.GlobalTheta, 160_000)), b.positions, headSize)
	rotateLocal := b.rotation(b.rope(true, valueOr(b.LocalTheta, usualTheta)), b.positions, headSize)
	distances := b.distances().Abs()
	isFar := distances.Greater(distances.Like(float64(cmp.Or(b.LocalAttention, 128) / 2)))
	window := isFar.Cast(tensor.Float32).Scale(hidden)

	b.eachLayer(b.Layers, "layers", func(n int, layer string) {
		rotate, bias := rotateGlobal, graph.None()
		if b.isLocal(n, n%cmp.Or(b.GlobalEvery, 3) != 0) {
			rotate, bias = rotateLocal, window
		}
		normed := x
		if n > 0 {
			normed = b.layerNorm(layer+"attn_norm", x)
		}
		qkv := splitEvenly(b.linear(layer+"attn.Wqkv", normed), 3)
		attended := b.linear(layer+"attn.Wo", b.attend(rotate(qkv[0]), rotate(qkv[1]), qkv[2], bias, b.Heads))
		x = x.Add(b.dropped(attended, b.attentionDropout))
		wide := splitEvenly(b.linear(layer+"mlp.Wi", b.layerNorm(layer+"mlp_norm", x)), 2)
		gated := b.activate(cmp.Or(b.HiddenActivation, "gelu"), wide[0]).Mul(wide[1])
		x = x.Add(b.linear(layer+"mlp.Wo", b.dropped(gated, b.FeedForwardDropout)))
	})
	return b.layerNorm("final_norm", x)
}

// isLocal reports whether a layer attends within a window. Early files have no list of that, but a rule.
func (c *Config) isLocal(layer int, byRule bool) bool {
	if layer < len(c.LayerTypes) {
		return c.LayerTypes[layer] == "sliding_attention"
	}
	return byRule
}

func modernbertHead(b *encoderBuilder, x graph.Expr) graph.Expr {
	switch b.ClassifierPooling {
	case "", "cls":
		x = b.firstTokens(x)
	case "mean":
		lengths := b.lengths.Unsqueeze(1)
		shares := b.columns.Less(lengths).Cast(tensor.Float32).Div(lengths.Cast(tensor.Float32))
		x = shares.Unsqueeze(1).MatMul(b.inRows(x)).Squeeze(1)
	default:
		return b.fail(unsupported("the classifier_pooling %q", b.ClassifierPooling))
	}
	x = b.activate(cmp.Or(b.ClassifierActivation, "gelu"), b.linear("head.dense", x))
	return b.linear("classifier", b.dropped(b.layerNorm("head.norm", x), valueOr(b.ClassifierDropout, 0)))
}
