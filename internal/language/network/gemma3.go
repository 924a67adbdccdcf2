package network

import (
	"cmp"
	"math"

	"github.com/weft/weft/graph"
)

// gemma3 is Gemma 3's model of text: a norm on both sides of each block, and attention that is mostly local.
// The numbers here are transformers' for a config.json that has none.
func gemma3(b *decoderBuilder) graph.Expr {
	if b.IsBidirectional {
		return b.fail(unsupported("use_bidirectional_attention"))
	}
	b.epsilon = valueOr(b.RMSEpsilon, 1e-6)
	b.normOffset = 1
	headSize := b.headSize()
	global := b.rotary(b.rope(false, cmp.Or(b.Theta, 1e6)), b.positions, headSize)
	// In an early file, rope_scaling is only for the global layers.
	localRope := ropeConfig{Type: "default", RotatedShare: 1, Theta: cmp.Or(b.GemmaLocalTheta, usualTheta)}
	if b.RopeParameters != nil {
		localRope = b.rope(true, localRope.Theta)
	}
	local := b.rotary(localRope, b.positions, headSize)

	x := b.embedWords("embed_tokens")
	x = x.Scale(math.Sqrt(float64(width(x))))
	b.eachLayer(b.Layers, "layers", func(n int, layer string) {
		shape := attentionShape{headSize: headSize, rotation: global, scale: 1 / math.Sqrt(cmp.Or(b.QueryScalar, 256))}
		if b.isLocal(n, (n+1)%cmp.Or(b.WindowPattern, 6) != 0) {
			shape.rotation = local
			shape.window = cmp.Or(b.SlidingWindow, 4096)
		}
		normed := b.rmsNorm(layer+"input_layernorm", x)
		q, k, v := b.queriesKeysValues(layer, normed)
		q = b.normHeads(layer+"self_attn.q_norm", q, headSize)
		k = b.normHeads(layer+"self_attn.k_norm", k, headSize)
		attended := b.linear(layer+"self_attn.o_proj", b.attend(q, k, v, shape))
		x = x.Add(b.rmsNorm(layer+"post_attention_layernorm", attended))
		fed := b.gated(layer, cmp.Or(b.HiddenActivation, "gelu_pytorch_tanh"), b.rmsNorm(layer+"pre_feedforward_layernorm", x))
		x = x.Add(b.rmsNorm(layer+"post_feedforward_layernorm", fed))
	})
	logits := b.predict("embed_tokens", b.rmsNorm("norm", b.predicting(x)))
	if b.LogitCap != 0 {
		logits = logits.ScaledTanh(b.LogitCap, 1/b.LogitCap)
	}
	return logits
}
