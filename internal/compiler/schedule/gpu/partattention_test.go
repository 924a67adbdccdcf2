package gpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
)

// withKeysLast has K and V lie in memory along the keys.
func withKeysLast(n *loop.Nest) *loop.Nest {
	a := n.Attention
	a.K = packed(f32, a.Batch, []*sym.Var{a.Depth, a.Key})
	a.V = packed(f32, a.Batch, []*sym.Var{a.Feature, a.Key})
	return n
}

func TestPartAttention(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		attending(f32, "causal", 1, 2, 200, 140, 32, 8),
		attending(f32, "added", 1, 3, sized(s, 35), sized(s, 41), 70, 72),
		withKeysLast(attending(f32, "", 1, 1, 40, 72, 32, 80)),
		withKeysLast(attending(f32, "cache", 1, 1, 33, 520, 32, 8)),
		attending(f32, "blocks", 1, 1, 260, 260, 32, 4),
	}
	eachPartDevice(t, func(t *testing.T, d backend.Device) []*ir.Kernel {
		for _, n := range nests {
			if !newTrial(t, d, n, s).newAttention(n).suitsParts() {
				t.Errorf("%s is not computed in parts", n.Name)
			}
		}
		return checkScheduled(t, d, s, nests...)
	})
}

func TestWideFloat32HeadsAreUnfused(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		attending(f32, "causal", 1, 1, 130, 141, 132, 8),
		attending(f32, "added", 1, 2, sized(s, 129), sized(s, 131), 8, 130),
	}
	eachDevice(t, ptx.Hopper, func(t *testing.T, d backend.Device) []*ir.Kernel {
		for _, n := range nests {
			if !newTrial(t, d, n, s).newAttention(n).suitsUnfused() {
				t.Errorf("%s is fused", n.Name)
			}
		}
		return checkScheduled(t, d, s, nests...)
	})
}

// attentionDistributions draw Q (0), K (1) and V (2).
func attentionDistributions(keys, head int) map[string]distribution {
	oddValues := sprinkled(2*keys, math.Inf(1), math.Inf(-1), math.NaN(), math.MaxFloat32/4)
	oddKeys := sprinkled(keys*head/2, math.Inf(-1))
	only := func(operand int, odd distribution) distribution {
		return func(random *rand.Rand, i int) float64 {
			if i == operand {
				return odd(random, i)
			}
			return random.Float64()
		}
	}
	return map[string]distribution{
		"normal":          scaled(0, 0, 0),
		"peaked":          scaled(2, 1, 0),
		"positive":        func(random *rand.Rand, _ int) float64 { return 2 * random.Float64() },
		"tiny q, tiny v":  scaled(-124, 124, -124),
		"huge q, huge v":  scaled(120, -120, 110),
		"wide v":          only(2, distributions(keys)["wide"]),
		"v is not finite": only(2, oddValues),
		"k is not finite": only(1, oddKeys),
	}
}

func checkAttentionAccuracy(t *testing.T, d backend.Device, queries, keys, head int, name string, draw distribution) {
	n := attending(f32, "", 1, 1, queries, keys, head, head)
	r := newTrial(t, d, n, nil)
	values := r.draw(draw, n.Attention.Q, n.Attention.K, n.Attention.V)
	a := r.newAttention(n)
	run := func(l *emit.Launch) []byte { return r.outputs(r.commands([]*emit.Launch{l}))[0] }

	weights := make([][]float64, queries)
	for query := range weights {
		scores := make([]float64, keys)
		for i, k := range values[1][:keys*head] {
			scores[i/head] += float64(float32(0.1)) * float64(values[0][query*head+i%head]) * float64(k)
		}
		peak := slices.Max(scores)
		for _, score := range scores {
			weights[query] = append(weights[query], math.Exp(score-peak))
		}
	}
	exact := func(i int) (value, size float64) {
		var total float64
		for key, weight := range weights[i/head] {
			term := weight * float64(values[2][key*head+i%head])
			value += term
			size += math.Abs(term)
			total += weight
		}
		return value / total, size / total
	}
	name = fmt.Sprintf("%s, %d keys of %d", name, keys, head)
	compareErrors(t, name, queries*head, run(a.withScalars()), run(a.withParts()), exact)
}

func TestPartAttentionKeepsTheAccuracyOfFloat32(t *testing.T) {
	eachPartDevice(t, func(t *testing.T, d backend.Device) []*ir.Kernel {
		sizes := [][2]int{{40, 32}, {64, 64}, {100, 128}, {4096, 64}} // Only real tensor cores truncate.
		if isSimulated(d) {
			sizes = sizes[:1]
		}
		for _, size := range sizes {
			keys, head := size[0], size[1]
			for name, draw := range attentionDistributions(keys, head) {
				checkAttentionAccuracy(t, d, 48, keys, head, name, draw)
			}
		}
		return nil
	})
}
