// Package cpu holds the schedules for processors. Each cuts a nest into work
// items, which threads share, and vectorises the index along which memory is consecutive.
//
//   - elementwise.go: element-wise work; peeling.go spares it gathers, and hoisting.go repeated work
//   - transpose.go: element-wise work that reads along another axis than it stores
//   - reduction.go: softmax, normalisation and other reductions along rows
//   - columns.go: reductions down the columns of a large matrix
//   - shortaxis.go: any of those, where a symbolic size turns out too short for a vector
//   - window.go: pooling and depthwise convolution
//   - separable.go: pooling of images whose channels come first
//   - serial.go, scatter.go: scans, searches and scatters
//   - sort.go, radixsort.go and samplesort.go: sorts of short, longer and very long lines
//   - gemm.go, elementgemm.go and rowblock.go: matrix products, and convolutions as implicit GEMM
//   - groups.go: convolutions in groups of a few channels
//   - integer.go, wordgemm.go and amx.go: products of bytes and of bfloat16
//   - blockquant.go: products with weights that are quantised in blocks
//   - winograd.go: 3x3 convolutions by Winograd's F(m,3)
//   - attention.go: attention with an online softmax; decode.go has it for single queries, and attentiongradient.go its gradient
//
// The products share the register-tiled microkernel of microkernel.go.
package cpu

import (
	"cmp"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

type scheduler struct{ caps ir.Capabilities }

// New returns the scheduler for a device whose model is ir.Range.
func New(caps ir.Capabilities) schedule.Scheduler { return scheduler{caps} }

// FlushesWeights implements schedule.Flusher.
func (scheduler) FlushesWeights() {}

func (s scheduler) BufferLimit() int { return s.caps.MaxBuffers }

func (s scheduler) Schedule(n *loop.Nest, guards *sym.Guards) []*emit.Launch {
	lanes := s.caps.VectorLanes
	if n.Attention != nil {
		return s.scheduleAttention(n, guards)
	}
	if n.Product != nil {
		return s.scheduleProduct(n, guards)
	}
	if len(n.Serial) > 0 {
		return s.scheduleSerial(n, guards)
	}
	if !s.caps.Vectors64 && callsFunctionOf64Bits(n) {
		return schedule.Plain(s.caps).Schedule(n, guards)
	}
	if fixed := withShortAxisFixed(n, guards); fixed != nil {
		return s.Schedule(fixed, guards)
	}
	n = cmp.Or(rowsAsFold(n), withoutLoneItem(n, guards), n)
	if w, ok := poolingOf(n); ok {
		return []*emit.Launch{s.newBuilder(n, guards).separablePooling(w)}
	}
	if parts := splitWindow(n, lanes); parts != nil {
		return s.scheduleEach(parts, guards)
	}
	if t, ok := transpositionOf(n, lanes); ok {
		return []*emit.Launch{s.newBuilder(n, guards).transpose(t)}
	}
	window := windowOf(n, lanes)
	if window != nil && isStackOfPlanes(n, window, guards) {
		return []*emit.Launch{s.newBuilder(n, guards).elementwise()}
	}
	if window == nil {
		n = cmp.Or(foldAsRows(n, lanes), n)
	}
	switch {
	case window != nil:
		return []*emit.Launch{s.newBuilder(n, guards).slidingWindow(window)}
	case len(n.Inner) > 0 && vectorisesAlongRows(n) && hasShortRows(n, lanes):
		return []*emit.Launch{s.newBuilder(n, guards).shortRowReduction()}
	case len(n.Inner) > 0 && vectorisesAlongRows(n):
		return []*emit.Launch{s.newBuilder(n, guards).rowReduction()}
	case len(n.Axes) > 0:
		return []*emit.Launch{s.newBuilder(n, guards).elementwise()}
	}
	return schedule.Plain(s.caps).Schedule(n, guards)
}

// scheduleProduct follows the plan that Prepare has left.
func (s scheduler) scheduleProduct(n *loop.Nest, guards *sym.Guards) []*emit.Launch {
	if plan, ok := n.Product.Attr.(panelLayout); ok {
		if alongRows := s.withRowsConsecutive(n, plan); alongRows != nil {
			return []*emit.Launch{s.newBuilder(alongRows, guards).elementGemm(plan, true)}
		}
	}
	if parts := splitProduct(n, s.caps.VectorLanes); parts != nil {
		return s.scheduleEach(parts, guards)
	}
	switch plan := n.Product.Attr.(type) {
	case panelLayout:
		return []*emit.Launch{s.newBuilder(n, guards).elementGemm(plan, false)}
	case groupPlan:
		return []*emit.Launch{s.newBuilder(n, guards).smallGroupGemm(plan)}
	case wordPlan:
		return []*emit.Launch{s.scheduleWordGemm(n, guards, plan)}
	case blockPlan:
		return s.scheduleBlockGemm(n, guards, plan)
	case winogradPlan:
		return s.scheduleWinograd(n, guards, plan)
	}
	return s.Schedule(n.ProductAsRows(n.Points()), guards)
}

func (s scheduler) scheduleEach(nests []*loop.Nest, guards *sym.Guards) []*emit.Launch {
	var launches []*emit.Launch
	for _, n := range nests {
		launches = append(launches, s.Schedule(n, guards)...)
	}
	return launches
}

// callsFunctionOf64Bits reports whether n calls functions of 64-bit values, which
// some targets do one lane at a time, so that vectors would only multiply the code.
func callsFunctionOf64Bits(n *loop.Nest) bool {
	return anyPart(n, func(e *loop.Expr) bool { return e.Kind == loop.Function && e.Type.Bits() == 64 })
}

func storesConsecutively(n *loop.Nest) bool {
	for _, store := range n.Stores {
		if !store.Offset.MovesByOne(last(n.Axes)) {
			return false
		}
	}
	return true
}

// anyPart reports whether some part of a nest's or an expression's formulas passes the test.
func anyPart(whole interface{ Walk(func(*loop.Expr)) }, test func(*loop.Expr) bool) bool {
	found := false
	whole.Walk(func(e *loop.Expr) { found = found || test(e) })
	return found
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }

func last[T any](items []T) T { return items[len(items)-1] }
