package onnx_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/internal/verify/onnxcase"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

var links = map[string]string{"past_k": "k", "past_v": "v"}

// TestCases holds plain runs of these decoders to ONNX Runtime's; this holds the cache to plain runs.
func TestCacheMatchesFeedingBack(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		for _, name := range []string{"decoder", "decoder_group_query", "../corners/decoder_open_head", "../corners/decoder_all_open"} {
			model := load(t, dev, name)
			cache := wefttest.Closing(t, require.Must(model.NewCache(links, 8)))
			for _, batch := range []int{2, 1} {
				cache.Truncate(0)
				empty := require.Must(tensor.Zeros(tensor.Float32, batch, 2, 0, 16))
				want := named{"k": empty, "v": empty}
				for step, length := range []int{2, 1, 1, 1, 2, 1} {
					ids := filled(int64(step+batch), batch, length)
					want = require.Must(model.Run(t.Context(), named{"ids": ids, "past_k": want["k"], "past_v": want["v"]}))
					got := require.Must(cache.Run(t.Context(), named{"ids": ids}))
					if err := (onnxcase.Tolerance{Absolute: 1e-5}).Compare(got["y"], want["y"]); err != nil || len(got) != 1 || cache.Len() != want["k"].Shape()[2] {
						t.Fatalf("%s, step %d: %d outputs, length %d: %v", name, step, len(got), cache.Len(), err)
					}
				}
			}
		}
	})
}

func waves(phase float64, shape ...int) *tensor.Tensor {
	x := require.Must(tensor.Zeros(tensor.Float32, shape...))
	values := require.Must(tensor.Values[float32](x))
	for i := range values {
		values[i] = float32(math.Sin(phase + float64(i)))
	}
	return x
}

// The shorter sequence of a batch leaves places in the cache that no step writes.
func TestARaggedBatchDoesNotSeeOldMemory(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		const capacity = 8
		model := wefttest.Closing(t, require.Must(onnx.Load(dev, "testdata/corners/ragged_batch.onnx")))
		spoilt := tensor.Vector(slices.Repeat([]float32{float32(math.NaN())}, 2*2*capacity*16)...)
		first, second := require.Must(dev.Upload(spoilt)), require.Must(dev.Upload(spoilt))
		require.NoError(t, first.Close(), second.Close()) // The cache gets this memory.

		cache := wefttest.Closing(t, require.Must(model.NewCache(links, capacity)))
		want := named{"k": waves(0, 2, 2, 0, 16), "v": waves(0, 2, 2, 0, 16)}
		for step, length := range []int{3, 1, 1} {
			inputs := named{
				"x":    waves(float64(step), 2, length, 128),
				"last": tensor.Vector(int32(2+step), int32(step)),
			}
			got := require.Must(cache.Run(t.Context(), inputs))
			inputs["past_k"], inputs["past_v"] = want["k"], want["v"]
			want = require.Must(model.Run(t.Context(), inputs))
			require.NoError(t, onnxcase.Tolerance{Absolute: 1e-5}.Compare(got["y"], want["y"]))
		}
	})
}

// The drawn cases hold plain runs of these attentions to outside values. On the reference device, a step
// that copied a float8 cache whole would fail, for reading the places that no step has written.
func TestEachKindOfCacheMatchesFeedingBack(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		loadKind := func(kind string) *onnx.Model {
			return wefttest.Closing(t, require.Must(onnx.Load(dev, "testdata/corners/cache_"+kind+".onnx")))
		}
		for _, kind := range []struct {
			cached, plain string
			elem          tensor.DType
		}{
			{"sliding", "whole", tensor.Float32},
			{"float8", "float8", tensor.Float8E4M3FN},
			{"appended", "appended", tensor.Float8E4M3FN},
		} {
			t.Run(kind.cached, func(t *testing.T) {
				plain := loadKind(kind.plain)
				cache := wefttest.Closing(t, require.Must(loadKind(kind.cached).NewCache(links, 32)))
				empty := require.Must(tensor.Zeros(kind.elem, 1, 2, 0, 16))
				want := named{"k": empty, "v": empty}
				total := 0
				for step, length := range []int{4, 1, 1} {
					total += length
					inputs := named{"x": waves(float64(step), 1, length, 128), "last": tensor.Vector(int32(total - 1))}
					got := require.Must(cache.Run(t.Context(), inputs))
					inputs["past_k"], inputs["past_v"] = want["k"], want["v"]
					want = require.Must(plain.Run(t.Context(), inputs))
					require.NoError(t, onnxcase.Tolerance{Absolute: 1e-5}.Compare(got["y"], want["y"]))
				}
			})
		}
	})
}

func TestACacheWhoseFirstAxisIsNoBatch(t *testing.T) {
	model := wefttest.Closing(t, require.Must(onnx.Load(openCPU(t), "testdata/corners/joined_heads.onnx")))
	cache := wefttest.Closing(t, require.Must(model.NewCache(links, 8)))
	for _, batch := range []int{2, 1, 3} {
		cache.Truncate(0)
		want := named{"k": waves(0, 2*batch, 3, 0), "v": waves(0, 0, batch, 6)}
		for step, length := range []int{3, 1, 1} {
			x := waves(float64(step), batch, length, 6)
			got := require.Must(cache.Run(t.Context(), named{"x": x}))
			want = require.Must(model.Run(t.Context(), named{"x": x, "past_k": want["k"], "past_v": want["v"]}))
			for _, name := range []string{"keys", "values"} {
				require.NoError(t, onnxcase.Tolerance{}.Compare(got[name], want[name]))
			}
		}
	}
}

// afterAFailedStep takes a good step, a bad one and a good one with a model of corners, and returns the last result.
func afterAFailedStep(t *testing.T, dev *weft.Device, name string) *tensor.Tensor {
	model := wefttest.Closing(t, require.Must(onnx.Load(dev, "testdata/corners/"+name+".onnx")))
	cache := wefttest.Closing(t, require.Must(model.NewCache(links, 4)))
	require.Must(cache.Run(t.Context(), named{"ids": filled(0, 1, 1)}))
	if _, err := cache.Run(t.Context(), named{"ids": filled(3, 1, 1)}); err == nil {
		t.Fatal("an id past the table was taken")
	}
	return require.Must(cache.Run(t.Context(), named{"ids": filled(2, 1, 1)}))["y"]
}

func TestAFailedStepLeavesTheCacheAsItWas(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		wefttest.Holds(t, afterAFailedStep(t, dev, "cache_fading"), []float64{1.5, 3, 10, 12}, 1, 2, 2)
	})
}

// Such buffers are copied whole, and the reference device would report the part that nothing has written yet.
func TestAFailedStepDoesNotSwapCaches(t *testing.T) {
	wefttest.Holds(t, afterAFailedStep(t, openCPU(t), "cache_swapping"), []float64{-2, -4, 10, 12}, 1, 2, 2)
}

func TestCacheMisuse(t *testing.T) {
	model := load(t, openCPU(t), "decoder")
	for word, wrong := range map[string]map[string]string{`"past"`: {"past": "k"}, `"present"`: {"past_k": "present"}, "0 links": nil} {
		_, err := model.NewCache(wrong, 4)
		wefttest.Refused(t, err, weft.ErrInvalid, word)
	}
	cache := require.Must(model.NewCache(links, 4))
	first := require.Must(cache.Run(t.Context(), named{"ids": filled(1, 1, 3)}))
	for word, inputs := range map[string]named{
		"needs 5 positions": {"ids": filled(1, 1, 2)},
		"batch size":        {"ids": filled(1, 2, 1)},
		"leave it out":      {"ids": filled(1, 1, 1), "past_k": first["y"]},
	} {
		_, err := cache.Run(t.Context(), inputs)
		wefttest.Refused(t, err, onnx.ErrInput, word)
	}
	next := require.Must(cache.Run(t.Context(), named{"ids": filled(2, 1, 1)}))
	cache.Truncate(3)
	again := require.Must(cache.Run(t.Context(), named{"ids": filled(2, 1, 1)}))
	require.NoError(t, onnxcase.Tolerance{}.Compare(again["y"], next["y"]), cache.Close())
	_, err := cache.Run(t.Context(), named{"ids": filled(2, 1, 1)})
	wefttest.Refused(t, err, weft.ErrClosed)
}

func ExampleCache() {
	dev, err := weft.Open()
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	model, err := onnx.Load(dev, "testdata/models/decoder/model.onnx")
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	cache, err := model.NewCache(map[string]string{"past_k": "k", "past_v": "v"}, 512)
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()
	for _, tokens := range [][]int64{{3, 1, 4}, {1}, {5}} {
		ids, _ := tensor.FromSlice(tokens, 1, len(tokens))
		if _, err := cache.Run(context.Background(), map[string]*tensor.Tensor{"ids": ids}); err != nil {
			log.Fatal(err)
		}
		fmt.Print(cache.Len(), " ")
	}
	// Output: 3 4 5
}
