package gpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// This file coarsens threads: each takes a run of results along one axis, and so loads
// what they share only once. That is most of the image under overlapping windows, as in
// depthwise convolution and pooling, and the coordinates of a gather, as in resampling.

// run is the results that a thread takes: length of them, spacing apart along an axis.
type run struct {
	axis            *sym.Var
	length, spacing int
}

const (
	maxRunLength = 8
	maxRunSums   = 32 // a run's length times its lanes
	// maxUnrolledTaps is the longest side of a window whose loads are kept in registers for a whole run.
	maxUnrolledTaps = 32
	// maxUnrolledWork is the most multiply-adds of a run that are written out in full.
	maxUnrolledWork = 400
)

// PrepareWindows has windows read an input where it lies, and not from a copy with its channels last.
func (scheduler) PrepareWindows(m *loop.Mapping) {
	inPlace := loop.Rewriter{Leaf: func(e *loop.Expr, index []sym.Expr) *loop.Expr {
		if e.Kind != loop.Element || slices.ContainsFunc(index, loop.IsComputed) || !e.DependsOn(m.Axes[len(m.Axes)-2]) {
			return nil
		}
		if input := schedule.CopiedInput(e.Tensor); input != nil {
			return input.At(index...)
		}
		return nil
	}}
	if len(m.Axes) > 2 {
		m.Body = inPlace.Expr(m.Body)
	}
}

// canCoarsen reports whether n stores each point once, without reading what it overwrites.
func canCoarsen(n *loop.Nest) bool {
	reads := n.Reads()
	for _, store := range n.Stores {
		isRead := slices.ContainsFunc(reads, func(read *loop.Expr) bool { return read.Tensor == store.Buffer })
		if isRead || store.When != nil || loop.IsComputed(store.Offset) {
			return false
		}
	}
	return len(n.Axes) > 1
}

// onlyWindow returns the nest's fold if it has just one, of a fixed size, that every point computes.
func onlyWindow(n *loop.Nest) *loop.Expr {
	var folds []*loop.Expr
	conditional := false
	n.Walk(func(e *loop.Expr) {
		if e.Kind == loop.Fold {
			folds = append(folds, e)
		}
		conditional = conditional || e.Kind == loop.Branch && len(folds) > 0 && e.Contains(loop.Fold)
	})
	if len(folds) != 1 || conditional {
		return nil
	}
	if _, fixed := sym.Ints(folds[0].Index); !fixed {
		return nil
	}
	return folds[0]
}

// sliding says how a window moves along an axis: tap t of result i reads position i*stride + t*dilation.
type sliding struct {
	tap              *sym.Var
	taps             int
	stride, dilation int
}

// slidingAlong finds the index of a window that moves a read the same way as an axis does.
func slidingAlong(window *loop.Expr, offset sym.Expr, axis *sym.Var) (s sliding, ok bool) {
	const maxStride = 4
	axisStep, _, linear := offset.Linear(axis)
	if !linear || axisStep.Is(0) {
		return s, false
	}
	for i, tap := range slices.Backward(window.Vars) {
		tapStep, _, linear := offset.Linear(tap)
		taps, _ := window.Index[i].Int()
		for stride := 1; linear && stride <= maxStride; stride++ {
			quotient, exact := tapStep.MulInt(stride).DivExactly(axisStep)
			dilation, fixed := quotient.Int()
			if exact && fixed && dilation > 0 && !sym.AtMost(axis.Size, sym.Const(dilation)) {
				return sliding{tap, taps, stride, dilation}, true
			}
		}
	}
	return s, false
}

// imageOf returns the offset of the read that a window slides over.
func imageOf(window *loop.Expr, axes []*sym.Var) (offset sym.Expr, ok bool) {
	window.Walk(func(e *loop.Expr) {
		if ok || e.Kind != loop.Element || loop.IsComputed(e.Index[0]) {
			return
		}
		offset = e.Index[0]
		ok = slices.ContainsFunc(axes, func(axis *sym.Var) bool {
			_, slides := slidingAlong(window, offset, axis)
			return slides
		})
	})
	return offset, ok
}

// slidingWindow schedules a nest that computes a window at each point. It returns nil for any other.
func (j job) slidingWindow(n *loop.Nest) []*emit.Launch {
	window := onlyWindow(n)
	if window == nil || !canCoarsen(n) {
		return nil
	}
	image, ok := imageOf(window, n.Axes)
	if !ok {
		return nil
	}
	if compute, rearrange := inImageOrder(n, image); compute != nil {
		return slices.Concat(j.schedule(compute), j.schedule(rearrange))
	}
	w := windowKernel{nest: n, window: window, lanes: 1}
	// Neighbouring threads are neighbours in memory. With channels last they take vectors of channels.
	if _, isPlanar := slidingAlong(window, image, last(n.Axes)); !isPlanar {
		w.lanes = j.alignedLanes(n, n.Axes)
	}
	// If no other axis slides, the run still shares the weights and the arithmetic on indices.
	w.axis = n.Axes[0]
	w.sliding = sliding{taps: 1, stride: 1, dilation: 1}
	for _, axis := range n.Axes[:len(n.Axes)-1] {
		if s, ok := slidingAlong(window, image, axis); ok && s.taps <= maxUnrolledTaps {
			w.axis, w.sliding = axis, s
		}
	}
	w.spacing = w.dilation
	if w.taps > 3 {
		w.lanes = min(w.lanes, maxRunSums/maxRunLength) // A longer run shares more.
	}
	w.length = j.runLength(&w)
	if w.length == 1 {
		return nil
	}
	return []*emit.Launch{w.build(j)}
}

// rowsAsWindows schedules a reduction whose rows are overlapping windows, such as
// a large depthwise filter with no bias. It returns nil for any other.
func (j job) rowsAsWindows(n *loop.Nest) []*emit.Launch {
	_, perElement := emit.SplitStores(n)
	_, fixed := sym.Ints(sym.Sizes(n.Inner))
	if len(n.Reductions) != 1 || len(perElement) > 0 || !fixed || len(n.Axes) < 2 {
		return nil
	}
	window := n.Reductions[0].Fold(n.Inner)
	image, ok := imageOf(window, n.Axes)
	if !ok {
		return nil
	}
	overlapping := map[*sym.Var]bool{}
	for _, axis := range n.Axes {
		if s, ok := slidingAlong(window, image, axis); ok && s.taps > s.stride {
			overlapping[s.tap] = true
		}
	}
	if len(overlapping) < len(n.Inner) || !j.fillsDevice(sym.Count(n.Axes), 1) {
		return nil
	}
	return j.slidingWindow(n.StoresWith(n.Axes, n.Reductions[0].Result, window))
}

// runLength returns the length of run that makes the least work, of those that leave the device enough threads.
func (j job) runLength(w *windowKernel) int {
	const loadCost = 3 // in multiply-adds, with its mask and its conversion
	size := j.guards.Class(w.axis.Size)
	best, leastWork := 1, math.MaxInt
	for length := 1; length <= min(maxRunLength, maxRunSums/w.lanes); length++ {
		span := length * w.spacing
		threads := sym.Count(w.nest.Axes).DivInt(w.lanes * length)
		if length > 1 && (j.guards.AtMost(w.axis.Size, span-1) || !j.fillsDevice(threads, 2)) {
			break
		}
		imageLoads := min((length-1)*w.stride+w.taps, length*w.taps)
		work := ceilDiv(size, span) * (loadCost*(imageLoads+w.taps) + length*w.taps)
		if work < leastWork {
			best, leastWork = length, work
		}
	}
	return best
}

// inImageOrder parts a nest whose results lie in another order than its image in two: one that follows
// the image into scratch memory, and a transposition. It returns nil if the orders agree.
func inImageOrder(n *loop.Nest, image sym.Expr) (compute, rearrange *loop.Nest) {
	const nominalSize = 60 // stands for every symbolic size
	strides := map[*sym.Var]int{}
	for _, axis := range n.Axes {
		step, _, linear := image.Linear(axis)
		strides[axis] = step.Eval(func(*sym.Var) int { return nominalSize })
		if !linear || strides[axis] <= 0 {
			return nil, nil
		}
	}
	axes := slices.Clone(n.Axes)
	slices.SortStableFunc(axes, func(v, w *sym.Var) int { return strides[w] - strides[v] })
	if last(axes) == last(n.Axes) || len(n.Stores) > 1 {
		return nil, nil
	}
	store := n.Stores[0]
	scratch := scratchStore("windows", axes, store.Value)
	scratch.Buffer = loop.NewBuffer("windows", store.Buffer.Type, sym.Count(axes))
	store.Value = storedElement(scratch)
	compute = &loop.Nest{Name: n.Name, Step: n.Step, Axes: axes, Stores: []loop.Store{scratch}}
	return compute, &loop.Nest{Name: n.Name, Step: n.Step, Axes: n.Axes, Stores: []loop.Store{store}}
}

// windowKernel builds the kernel of a run of windows.
type windowKernel struct {
	*kernelBuilder
	run
	sliding
	nest   *loop.Nest
	window *loop.Expr
	lanes  int
}

func (w *windowKernel) build(j job) *emit.Launch {
	threads := j.groupThreads(usualGroupThreads)
	return j.eachRun(w.nest, w.run, w.lanes, threads, func(k *kernelBuilder, points []*emit.Scope) []*emit.Scope {
		w.kernelBuilder = k
		// The taps along the run go innermost, where the builder finds the loads that are the same.
		taps := slices.DeleteFunc(slices.Clone(w.window.Vars), func(v *sym.Var) bool { return v == w.tap })
		if w.tap != nil {
			taps = append(taps, w.tap)
		}
		identity := k.Identity(w.window.Op, w.window.Type, w.lanes)
		totals := w.accumulate(points, taps, slices.Repeat([]*ir.Value{identity}, len(points)))
		finished := make([]*emit.Scope, len(points))
		for i, point := range points {
			finished[i] = point.Given(w.window, totals[i])
		}
		return finished
	})
}

// count returns how many values an index of the window takes.
func (w *windowKernel) count(tap *sym.Var) int {
	count, _ := w.window.Index[slices.Index(w.window.Vars, tap)].Int()
	return count
}

// accumulate combines into totals, for each point, the window's terms at all values of the given indices.
func (w *windowKernel) accumulate(points []*emit.Scope, taps []*sym.Var, totals []*ir.Value) []*ir.Value {
	if len(taps) == 0 {
		next := make([]*ir.Value, len(totals))
		for i, point := range points {
			next[i] = point.Accumulate(w.window.Op, totals[i], w.window.Args[0])
		}
		return next
	}
	step := func(value sym.Expr, totals []*ir.Value) []*ir.Value {
		bound := make([]*emit.Scope, len(points))
		for i, point := range points {
			bound[i] = point.With(taps[0], value)
		}
		return w.accumulate(bound, taps[1:], totals)
	}
	work := w.length * w.lanes
	for _, tap := range taps {
		work *= w.count(tap)
	}
	if taps[0] != w.tap && work > maxUnrolledWork {
		return w.Repeat(sym.Const(w.count(taps[0])), totals, step)
	}
	for value := range w.count(taps[0]) {
		totals = step(sym.Const(value), totals)
	}
	return totals
}

// runWork may add to the scopes of a run's points what it has computed for them together.
type runWork func(k *kernelBuilder, points []*emit.Scope) []*emit.Scope

// eachRun returns the kernel in which each thread does n's stores for a run of vectors.
func (j job) eachRun(n *loop.Nest, r run, lanes, threads int, compute runWork) *emit.Launch {
	// A span of the axis holds spacing runs, interleaved.
	span := r.length * r.spacing
	runs := sym.NewIndex("run", r.axis.Size.CeilDivInt(span).MulInt(r.spacing))
	axes := slices.Clone(n.Axes)
	axes[slices.Index(axes, r.axis)] = runs
	k := j.newKernel(n, threads)
	return k.eachGroup(sym.Count(axes).CeilDivInt(threads*lanes), func(group sym.Expr) {
		first := group.MulInt(threads).Add(k.thread).MulInt(lanes)
		k.If(k.below(first, sym.Count(axes)), func() {
			k.Pin()
			vector := k.Wrap(k.Index(first.DivInt(lanes)), sym.Count(axes).DivInt(lanes))
			scope := k.bind(k.Scope(), axes, vector.MulInt(lanes), lanes)
			// The last span is moved back to end with the axis. It stores only what the one before has not.
			index := scope.Resolve(runs.Expr())
			spanStart := index.DivInt(r.spacing).MulInt(span)
			start := sym.Min(spanStart, r.axis.Size.AddInt(-span)).Add(index.ModInt(r.spacing))
			start = k.Wrap(k.Index(start), r.axis.Size.AddInt(r.spacing-span))
			points := make([]*emit.Scope, r.length)
			for i := range points {
				points[i] = scope.With(r.axis, start.AddInt(i*r.spacing))
			}
			var pending []emit.Pending
			for i, point := range compute(k, points) {
				prepared := point.Prepare(n.Stores...)
				if !j.guards.Divides(span, r.axis.Size) {
					isOwn := k.NonNegative(start.AddInt(i * r.spacing).Sub(spanStart))
					for s := range prepared {
						prepared[s].Mask = k.Both(prepared[s].Mask, isOwn)
					}
				}
				pending = append(pending, prepared...)
			}
			k.Commit(pending)
		})
	})
}

// sharedGather schedules a nest whose reads take positions along its last axis from data, where some
// other axis has the same positions throughout, as an image's channels do. It returns nil for any other.
func (j job) sharedGather(n *loop.Nest) *emit.Launch {
	if n.Contains(loop.Fold) || !canCoarsen(n) {
		return nil
	}
	// Large groups keep a multiprocessor to few images, which then stay in its cache. Fewer large images do.
	const largeImage = 1 << 14
	maxGathers, gatherThreads := 32, 512 // of a run, and of a group
	if !j.guards.AtMost(last(n.Axes).Size, largeImage) {
		maxGathers, gatherThreads = 8, 1024
	}
	var positions []*loop.Expr
	gathers := 0
	for _, read := range n.Reads() {
		sources := slices.Collect(loop.Sources(read.Index[0]))
		if slices.ContainsFunc(sources, func(e *loop.Expr) bool { return e.DependsOn(last(n.Axes)) }) {
			positions = append(positions, sources...)
			gathers++
		}
	}
	if gathers == 0 {
		return nil
	}
	for _, axis := range slices.Backward(n.Axes[:len(n.Axes)-1]) {
		if slices.ContainsFunc(positions, func(e *loop.Expr) bool { return e.DependsOn(axis) }) {
			continue
		}
		for length := min(maxRunLength, max(maxGathers/gathers, 2)); length > 1; length-- {
			if !j.guards.AtMost(axis.Size, length-1) && j.fillsDevice(sym.Count(n.Axes).DivInt(length), 1) {
				asTheyAre := func(_ *kernelBuilder, points []*emit.Scope) []*emit.Scope { return points }
				return j.eachRun(n, run{axis, length, 1}, 1, j.groupThreads(gatherThreads), asTheyAre)
			}
		}
	}
	return nil
}
