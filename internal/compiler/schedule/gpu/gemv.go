package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// A product with one row is a reduction along each row of its weights, which rows.go builds. This file has what keeps
// memory busy through a decoder's many such kernels: each has its first loads on their way at once.

// streamingThreads is how many of a kernel that streams weights a multiprocessor should hold. It leaves each 64 registers.
const streamingThreads = 1024

// oneRow returns a product that has a single row as a reduction. Its kernel then need not wait for any size.
func oneRow(n *loop.Nest) *loop.Nest {
	p := n.Product
	sums := n.ProductAsRows(slices.Concat(p.Batch, p.Columns))
	if gate := p.Gate; gate != nil {
		sums.Reductions = append(sums.Reductions, loop.Reduction{Op: ir.Add, Body: p.A.Mul(gate.B), Result: gate.Sum})
		sums = sums.Rewrite(loop.Replacing(gate.Stored, gate.Value.Cast(gate.Type)))
	}
	sums = atFirst(sums, p.Rows)
	if n.Prologue != nil {
		sums.Prologue = atFirst(n.Prologue, n.Prologue.Axes)
		sums.Prologue.Axes = nil
	}
	return sums
}

// atFirst returns n with 0 for some indices.
func atFirst(n *loop.Nest, indices []*sym.Var) *loop.Nest {
	return n.Rewrite(&loop.Rewriter{Bindings: sym.Bind(indices, make([]sym.Expr, len(indices)))})
}

// streamedWeights returns, for each of a nest's sums, the matrix of weights that it reads just once.
// If one has none, it returns nil.
func (j job) streamedWeights(n *loop.Nest) (matrices []*loop.Expr) {
	liesAlongRow := func(e *loop.Expr) bool { return e.Kind == loop.Element && isContiguous(e.Index[0], n.Inner...) }
	isStreamed := func(e *loop.Expr) bool {
		if !liesAlongRow(e) || !isWeight(e.Tensor) || loop.IsComputed(e.Index[0]) {
			return false
		}
		repeats := slices.DeleteFunc(slices.Clone(n.Axes), func(v *sym.Var) bool { return e.DependsOn(v) })
		return len(repeats) < len(n.Axes) && j.guards.AtMost(sym.Count(repeats), 1)
	}
	for _, r := range n.Reductions {
		isDot := r.Op == ir.Add && r.Body.Kind == loop.Arithmetic && r.Body.Op == ir.Mul
		if !isDot || r.Body.Type != tensor.Float32 || !liesAlongRow(r.Body.Args[0]) || !isStreamed(r.Body.Args[1]) {
			return nil
		}
		matrices = append(matrices, r.Body.Args[1])
	}
	return matrices
}

// streamedRowThreads returns how many threads should share a row of so many vectors, if it is of streamed weights, or else 0.
// The more of its registers a thread fills with them, the more are on their way between two kernels.
func (j job) streamedRowThreads(n *loop.Nest, vectors int) int {
	matrices := len(j.streamedWeights(n))
	if matrices == 0 {
		return 0
	}
	threads := ceilPower(ceilDiv(vectors*matrices, maxCachedVectors))
	if !j.fillsDevice(sym.Count(n.Axes), 2*threads) {
		return 0
	}
	return threads
}

// streamWeights loads the weights first, so that a group which starts early has them by the time that its wait is over.
// It returns the row with its sums.
func (r *rowKernel) streamWeights(row *emit.Scope, matrices []*loop.Expr) *emit.Scope {
	if r.cachedVectors*len(matrices) <= maxCachedVectors {
		r.keepResident(streamingThreads)
	}
	if r.nest.Step == nil { // A recurrence reads them again at each step.
		for _, weights := range matrices {
			r.markStreamed(weights.Tensor)
		}
	}
	for i := range r.cachedVectors {
		for _, weights := range matrices {
			r.vector(row, sym.Const(i)).Value(weights)
		}
	}
	// What the epilogue reads, such as a residual, would otherwise be waited for after the sums.
	if epilogue := r.nest.Epilogue(); !epilogue.Contains(loop.Branch) && !epilogue.Contains(loop.Fold) {
		for _, read := range epilogue.Reads() {
			if !read.DependsOn(r.nest.Inner...) && !loop.IsComputed(read.Index[0]) {
				row.Masked(r.isZero(r.member)).Value(read)
			}
		}
	}
	if r.nest.Prologue != nil {
		r.runPrologue()
	}
	// With one running sum for each matrix, and not one for each lane, more registers are left for the weights.
	sums := r.zeros(len(matrices), 1)
	sums = r.pass(row, sums, func(vectors []*emit.Scope, sums []*ir.Value) []*ir.Value {
		sums = slices.Clone(sums)
		for _, s := range vectors {
			for i, reduction := range r.nest.Reductions {
				x := r.fragmentOf(r.Splat(s.Value(reduction.Body.Args[0]), r.innerLanes))
				for lane, weight := range r.fragmentOf(s.Value(matrices[i])) {
					sums[i] = r.MultiplyAdd(x[lane], weight, sums[i])
				}
			}
		}
		return sums
	})
	for i, reduction := range r.nest.Reductions {
		row = row.Given(reduction.Result, r.allReduceRow(ir.Add, sums[i]))
	}
	return row
}
