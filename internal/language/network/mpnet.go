package network

import (
	"math"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/tensor"
)

// mpnet is BERT with no type ids, and with T5's bias for the distance between two tokens.
func mpnet(b *encoderBuilder) graph.Expr {
	b.epsilon = valueOr(b.Epsilon, bertEpsilon)
	b.attentionDropout = valueOr(b.BERTAttentionDropout, usualDropout)
	x := b.embedWords("embeddings.word_embeddings")
	x = x.Add(b.embedPositions("embeddings.position_embeddings", b.positions, b.MaxPositions))
	x = b.dropped(b.layerNorm("embeddings.LayerNorm", x), b.hiddenDropout())

	byDistance := b.embed("encoder.relative_attention_bias", b.g.Constant(distanceBuckets())).Transpose()
	distances := b.distances().Clip(-farthest, farthest)
	bias := byDistance.Gather(1, distances.Add(distances.Like(farthest)))
	b.eachLayer(b.Layers, "encoder.layer", func(_ int, layer string) {
		q := b.linear(layer+"attention.attn.q", x)
		k := b.linear(layer+"attention.attn.k", x)
		v := b.linear(layer+"attention.attn.v", x)
		attended := b.linear(layer+"attention.attn.o", b.attend(q, k, v, bias, b.Heads))
		x = b.layerNorm(layer+"attention.LayerNorm", x.Add(b.dropped(attended, b.hiddenDropout())))
		x = bertFeedForward(b, layer, x)
	})
	return x
}

// mpnetHead is RoBERTa's, with no probability of dropout of its own.
func mpnetHead(b *encoderBuilder, x graph.Expr) graph.Expr { return denseHead(b, x, b.hiddenDropout()) }

// transformers has these for every MPNet, whatever config.json says.
const (
	bucketsEachWay = 16
	farthest       = 128
)

// distanceBuckets returns the bucket of each distance from -farthest to farthest.
// Near ones have a bucket each, and the others share buckets that widen geometrically.
func distanceBuckets() *tensor.Tensor {
	const near = bucketsEachWay / 2
	var buckets []int32
	for distance := -farthest; distance <= farthest; distance++ {
		bucket := max(distance, -distance)
		if bucket > near {
			wide := math.Log2(float64(bucket)/near) / math.Log2(farthest/near) * (bucketsEachWay - near)
			bucket = min(near+int(wide), bucketsEachWay-1)
		}
		if distance > 0 {
			bucket += bucketsEachWay
		}
		buckets = append(buckets, int32(bucket))
	}
	return tensor.Vector(buckets...)
}
