package importer

import (
	"bytes"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// Result is a model's graph, for the runs that meet what the importer assumed.
type Result struct {
	// Graph has the model's outputs, and those of its inputs that did not become constants.
	Graph *node.Graph
	// OutputNames names those outputs. Each item of a sequence is one.
	OutputNames []string
	// Sizes holds the graph's symbolic sizes in the example, or else typical ones.
	Sizes sym.Values

	draws        bool
	expected     []expectation
	margins      map[sym.Key]sym.Expr // none may be negative
	cachedLength sym.Expr             // after a run
	conditions   []*loop.Expr         // all must hold

	// The run checks these.
	assumptions     []assumption
	general         bool
	takesUsualCases bool
}

type expectation struct {
	node.Type
	name string
	data []byte // nil for any elements
}

func newResult() *Result { return &Result{Sizes: sym.Values{}, margins: map[sym.Key]sym.Expr{}} }

// Serves reports whether Graph is the model for these inputs.
func (r *Result) Serves(inputs map[string]*tensor.Tensor) bool {
	given := 0
	for _, x := range inputs {
		if x != nil {
			given++
		}
	}
	if given != len(r.expected) {
		return false
	}
	sizes := sym.Values{}
	for _, e := range r.expected {
		if !e.isMet(inputs[e.name], sizes) {
			return false
		}
	}
	for _, margin := range r.margins {
		if sizes.Of(margin) < 0 {
			return false
		}
	}
	for _, condition := range r.conditions {
		if !holdsFor(condition, sizes) {
			return false
		}
	}
	return true
}

func (e expectation) isMet(x *tensor.Tensor, sizes sym.Values) bool {
	if x == nil || x.DType() != e.Elem || len(x.Shape()) != len(e.Shape) {
		return false
	}
	for axis, size := range x.Shape() {
		if size == OpenSize {
			continue
		}
		if lo, hi := e.Shape[axis].Range(); size < lo || size > hi {
			return false
		}
		if v := e.Shape[axis].Var(); v != nil {
			if earlier, ok := sizes[v]; ok && earlier != size {
				return false
			}
			sizes[v] = size
		}
	}
	if e.data == nil {
		return true
	}
	host, err := x.Host()
	return err == nil && bytes.Equal(host.Bytes(), e.data)
}

// Arguments returns the inputs in the order that Graph takes them.
func (r *Result) Arguments(inputs map[string]*tensor.Tensor) []*tensor.Tensor {
	ordered := make([]*tensor.Tensor, len(r.Graph.Inputs))
	for i, in := range r.Graph.Inputs {
		ordered[i] = inputs[in.Name]
	}
	return ordered
}

// CachedLength returns how long the cached inputs are after a run that r serves.
func (r *Result) CachedLength(inputs map[string]*tensor.Tensor) int {
	return r.SizesOf(inputs).Of(r.cachedLength)
}

// SizesOf returns the graph's symbolic sizes in a run that r serves.
func (r *Result) SizesOf(inputs map[string]*tensor.Tensor) sym.Values {
	sizes := sym.Values{}
	for _, e := range r.expected {
		e.isMet(inputs[e.name], sizes)
	}
	return sizes
}

// CloseSizes replaces each OpenSize in the shape of a cached input by what the graph has told.
func (r *Result) CloseSizes(input string, shape []int) {
	e := r.expected[slices.IndexFunc(r.expected, func(e expectation) bool { return e.name == input })]
	for axis, size := range shape {
		if size == OpenSize {
			shape[axis], _ = e.Shape[axis].Int()
		}
	}
}
