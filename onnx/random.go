package onnx

import (
	"maps"
	"math/rand/v2"
	"sync/atomic"

	"github.com/weft/weft/internal/onnx/importer"
	"github.com/weft/weft/tensor"
)

// WithSeed makes the model's random operators repeatable: two models loaded with one seed draw the
// same numbers in their first runs, in their second runs, and so on, on any device. Without it each
// load takes a seed of its own. A node that has a seed in the file uses that one in either case.
func WithSeed(seed uint64) Option { return func(s *settings) { s.seed = &seed } }

// randomSource numbers the runs of a model, for all its variants and caches.
type randomSource struct {
	seed uint64
	runs atomic.Uint64
}

func newRandomSource(seed *uint64) *randomSource {
	if seed == nil {
		return &randomSource{seed: rand.Uint64()}
	}
	return &randomSource{seed: *seed}
}

// supply returns the inputs of a run, with the next random state if the graph takes one.
func (s *randomSource) supply(graph *importer.Result, inputs map[string]*tensor.Tensor) map[string]*tensor.Tensor {
	if !graph.Draws() {
		return inputs
	}
	inputs = maps.Clone(inputs)
	inputs[importer.RandomInput] = importer.RandomState(s.seed, s.runs.Add(1)-1)
	return inputs
}
