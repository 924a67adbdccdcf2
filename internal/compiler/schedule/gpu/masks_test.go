package gpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

// extremeMask returns what a mask adds to a score. Each row changes at one key, or never, and in one of several ways.
func extremeMask(query, key, keys int) float64 {
	const lowest = -math.MaxFloat32
	hidden := math.Inf(-1)
	rows := []struct{ before, at, after float64 }{
		{hidden, 0, 0},
		{lowest, 0, 0},
		{lowest, hidden, hidden},
		{0, math.NaN(), 0},
		{hidden, math.NaN(), 0},
		{0, 100, 0},
		{0, math.Inf(1), 0},
	}
	row := rows[query%len(rows)]
	edge := query / len(rows) * keys / 3 % (2 * keys)
	switch {
	case key < edge:
		return row.before
	case key == edge:
		return row.at
	}
	return row.after
}

// valuesOf returns the elements of the buffer that read is from.
func (r *trial) valuesOf(read *loop.Expr) (values []float64) {
	data := make([]byte, r.span(read.Tensor).Size)
	require.Must(0, r.device.Read(data, r.span(read.Tensor)))
	for element := range slices.Chunk(data, read.Tensor.Type.Bytes(1)) {
		values = append(values, numberAt(read.Tensor.Type, element))
	}
	return values
}

// checkExtremeMask compares the first feature of each query with a softmax in float64.
func checkExtremeMask(t *testing.T, d backend.Device, elem tensor.DType, queries, keys, depth int) []*ir.Kernel {
	const features = 8
	n := attending(elem, "", 1, 1, queries, keys, depth, features)
	a := n.Attention
	mask := packed(f32, []*sym.Var{a.Query, a.Key})
	a.Score = a.Score.Add(mask)
	r := newTrial(t, d, n, nil)
	drawn := -1
	r.draw(func(*rand.Rand, int) float64 {
		drawn++
		return extremeMask(drawn/keys, drawn%keys, keys)
	}, mask)
	q, k, v := r.valuesOf(a.Q), r.valuesOf(a.K), r.valuesOf(a.V)
	launches := r.scheduled()
	output := r.outputs(r.commands(launches))[0]

	for query := range queries {
		scores := make([]float64, keys)
		for key := range scores {
			for i := range depth {
				scores[key] += 0.1 * q[query*depth+i] * k[key*depth+i]
			}
			scores[key] += extremeMask(query, key, keys)
		}
		peak := slices.Max(scores)
		var sum, total float64
		for key, score := range scores {
			sum += math.Exp(score-peak) * v[key*features]
			total += math.Exp(score - peak)
		}
		want := sum / total
		got := numberAt(elem, output[elem.Bytes(query*features):])
		if math.IsNaN(got) != math.IsNaN(want) || math.Abs(got-want) > tolerances[elem]*(1+math.Abs(want)) {
			t.Fatalf("%s: query %d gives %v, want %v", n.Name, query, got, want)
		}
	}
	return kernelsOf(launches)
}

func TestExtremeMasks(t *testing.T) {
	t.Run("lazy rescaling", func(t *testing.T) {
		eachBareMMA(t, func(t *testing.T, d backend.Device) {
			checkExtremeMask(t, d, f16, 42, 600, 8)
			checkExtremeMask(t, d, tensor.BFloat16, 300, 140, 8)
		})
	})
	eachDevice(t, ptx.Ampere, func(t *testing.T, d backend.Device) []*ir.Kernel {
		twoStrips := checkExtremeMask(t, d, f16, 520, 70, 8)
		unfused := checkExtremeMask(t, d, f32, 66, 70, 132)
		return slices.Concat(twoStrips, unfused)
	})
}
