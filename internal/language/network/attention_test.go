package network

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/tensor"
)

// pagedCase is attention of two query heads to one of keys and values, over pages that are shuffled and hold NaN.
type pagedCase struct {
	operand           tensor.DType
	sequences, window int
	steps             []int // the count of new tokens in each
}

const testHeadSize, testHeads, testScale = 32, 2, 0.2

func TestPagedAttentionSeesOnlyItsOwnTokens(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		for _, c := range []pagedCase{
			{tensor.Float32, 2, 0, []int{37, 1, 3, 70, 1}},
			{tensor.Float32, 2, 21, []int{37, 1, 3, 70, 1}},
			{tensor.Float16, 2, 0, []int{37, 1, 3, 70, 1}},
			{tensor.Float16, 1, 21, []int{37, 1, 3, 70, 1}},
		} {
			devicetest.Sampled(t, fmt.Sprint(c), func(t *testing.T) { c.check(t, dev) })
		}
	})
}

func (c pagedCase) compile(t *testing.T, dev *weft.Device, pages int) *graph.Program {
	stale, _ := drawn(c.operand, pages*2*PageTokens, testHeadSize, math.NaN)
	stale = require.Must(stale.Reshape(pages, 2, 1, PageTokens, testHeadSize))
	b := newBuilder(dev, &Checkpoint{}, "")
	cache := b.g.Parameter("cache", wefttest.Closing(t, require.Must(dev.Upload(stale))))
	input := func(name string, heads int) graph.Expr {
		desc := tensor.Describe(c.operand, tensor.Dynamic, tensor.Dynamic, heads*testHeadSize)
		return b.g.Input(name, desc.WithSymbol(0, "sequences").WithSymbol(1, "tokens"))
	}
	attention := lower.Internal{Op: lower.PagedAttention{Scale: testScale, Window: c.window}}
	results := b.g.ApplyAll(attention, make([]tensor.Desc, 2), input("q", testHeads), input("k", 1), input("v", 1),
		cache, b.input("pages", "sequences", "pages"), b.input("starts", "sequences"))
	return wefttest.Closing(t, require.Must(b.compile(results[0], cache.Assign(results[1]))))
}

func (c pagedCase) check(t *testing.T, dev *weft.Device) {
	const tableWidth = 8
	random := rand.New(rand.NewPCG(1, 2))
	var table []int32
	for _, page := range random.Perm(c.sequences * tableWidth) {
		table = append(table, int32(page))
	}
	program := c.compile(t, dev, len(table))
	tolerance := map[tensor.DType]float64{tensor.Float32: 1e-4, tensor.Float16: 1e-2}[c.operand]
	keys, values := make([][][]float64, c.sequences), make([][][]float64, c.sequences)
	for _, count := range c.steps {
		draw := func(heads int) (*tensor.Tensor, [][]float64) {
			x, all := drawn(c.operand, c.sequences*count, heads*testHeadSize, random.NormFloat64)
			return require.Must(x.Reshape(c.sequences, count, heads*testHeadSize)), slices.Collect(slices.Chunk(all, testHeadSize))
		}
		q, queries := draw(testHeads)
		k, newKeys := draw(1)
		v, newValues := draw(1)
		starts := tensor.Vector(slices.Repeat([]int32{int32(len(keys[0]))}, c.sequences)...)
		results := require.Must(program.Run(t.Context(), q, k, v, require.Must(tensor.FromSlice(table, c.sequences, tableWidth)), starts))
		var want []float64
		for token := range newKeys {
			s := token / count
			keys[s] = append(keys[s], newKeys[token])
			values[s] = append(values[s], newValues[token])
			first := 0
			if c.window > 0 {
				first = max(len(keys[s])-c.window, 0)
			}
			for _, query := range queries[token*testHeads:][:testHeads] {
				want = append(want, attended(query, keys[s][first:], values[s][first:])...)
			}
		}
		for i, got := range require.Must(results[0].Float64s()) {
			if !(math.Abs(got-want[i]) <= tolerance) {
				t.Fatalf("in the step of %d up to %d tokens, element %d is %v; want %v", count, len(keys[0]), i, got, want[i])
			}
		}
	}
}

func attended(query []float64, keys, values [][]float64) []float64 {
	result := make([]float64, len(query))
	total := 0.0
	for n, key := range keys {
		dot := 0.0
		for i := range key {
			dot += query[i] * key[i]
		}
		weight := math.Exp(testScale * dot)
		total += weight
		for i := range result {
			result[i] += weight * values[n][i]
		}
	}
	for i := range result {
		result[i] /= total
	}
	return result
}
