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

// randomRun holds the random state of one run, which all its attempts share.
type randomRun struct {
	source *randomSource
	state  *tensor.Tensor
}

func (s *randomSource) forRun() *randomRun { return &randomRun{source: s} }

// supply returns the inputs of a run, with its random state if the graph takes one.
func (r *randomRun) supply(graph *importer.Result, inputs map[string]*tensor.Tensor) map[string]*tensor.Tensor {
	if !graph.Draws() {
		return inputs
	}
	if r.state == nil {
		r.state = importer.RandomState(r.source.seed, r.source.runs.Add(1)-1)
	}
	inputs = maps.Clone(inputs)
	inputs[importer.RandomInput] = r.state
	return inputs
}
