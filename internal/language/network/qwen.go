package network

import "github.com/weft/weft/graph"

// qwen is Qwen 2, which gives Llama's queries, keys and values biases, and Qwen 3, which normalises each head instead.
// Their later layers may have a sliding window.
func qwen(b *decoderBuilder) graph.Expr {
	return llamaLayers(b, func(layer int) int {
		if b.UsesWindow && b.isLocal(layer, layer >= b.GlobalLayers) {
			return b.SlidingWindow
		}
		return 0
	})
}
