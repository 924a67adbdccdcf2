package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// vectorAttention builds attention for one query in each group, as in decoding, where the work is
// to read K and V once. A set of neighbouring threads takes a key, with a vector of the head
// in each thread. Every set has its own online softmax, and they are merged at the end.
type vectorAttention struct {
	*queryBlock
	vectorAttentionShape
	set, member sym.Expr
}

type vectorAttentionShape struct {
	lanes      int
	setThreads int
	sets       int // in a group
	setKeys    int // that a set takes in a step
}

func (a *attention) vectorShape() vectorAttentionShape {
	const vectorsInFlight = 4 // of K, and as many of V, for each thread
	s := vectorAttentionShape{lanes: vectorBits / a.Operand.Bits()}
	vectors := ceilDiv(max(a.depth, a.features), s.lanes)
	threads := a.groupThreads(usualGroupThreads)
	s.setThreads = min(ceilPower(vectors), a.caps.SubgroupSize, threads)
	s.sets = threads / s.setThreads
	s.setKeys = max(vectorsInFlight/ceilDiv(vectors, s.setThreads), 1)
	return s
}

// suitsVectors reports whether there are too few queries for a tile, and K and V lie head by head.
func (a *attention) suitsVectors() bool {
	const fewQueries = 4
	return a.guards.AtMost(a.Query.Size, fewQueries) && !a.k.transposed && a.v.transposed
}

func (a *attention) withVectors() *emit.Launch {
	s := a.vectorShape()
	k := a.newKernel(a.nest, s.sets*s.setThreads)
	w := &vectorAttention{vectorAttentionShape: s}
	w.set = k.thread.DivInt(s.setThreads)
	w.member = k.thread.ModInt(s.setThreads)
	return k.eachGroup(a.blockCount(1), func(group sym.Expr) {
		w.queryBlock = a.queryBlock(k, group, 1, s.sets*s.setKeys)
		var query []*ir.Value
		for _, depth := range w.columns(a.depth) {
			query = append(query, w.load(a.Q, w.bindQuery(sym.Expr{}), a.Depth, depth))
		}
		// The loop carries the set's maximum, its sum, and the thread's outputs.
		carried := []*ir.Value{k.minusInfinity(), k.Float(ir.F32, 0)}
		carried = append(carried, k.zeros(len(w.columns(a.features)), s.lanes)...)
		carried = k.Repeat(w.steps, carried, func(step sym.Expr, carried []*ir.Value) []*ir.Value {
			return w.attend(step, query, carried)
		})
		w.mergeSets(carried[0], carried[1], carried[2:])
	})
}

// columns returns where each of the thread's vectors starts in a head of the given size.
func (w *vectorAttention) columns(size int) []sym.Expr {
	var starts []sym.Expr
	for first := 0; first < size; first += w.setThreads * w.lanes {
		starts = append(starts, w.member.MulInt(w.lanes).AddInt(first))
	}
	return starts
}

// load returns a vector of Q, K or V along a head, with zeros past its end.
func (w *vectorAttention) load(e *loop.Expr, row *emit.Scope, along *sym.Var, first sym.Expr) *ir.Value {
	k := w.builder
	s := k.bind(row, []*sym.Var{along}, first, w.lanes)
	value := k.Splat(s.Value(e), w.lanes)
	if mask := s.Mask(w.lanes); mask != nil && (e.Kind != loop.Element || !e.DependsOn(along)) {
		return k.Select(mask, value, k.Bits(value.Type, 0))
	}
	return value
}

// attend takes in the set's keys of one step, and returns the new maximum, sum and outputs.
func (w *vectorAttention) attend(step sym.Expr, query, carried []*ir.Value) []*ir.Value {
	k := w.builder
	rowMax, rowSum, outputs := carried[0], carried[1], carried[2:]
	column := func(i int) sym.Expr { return w.set.AddInt(i * w.sets) }
	keys := make([][]*ir.Value, w.setKeys)
	values := make([][]*ir.Value, w.setKeys)
	for i := range w.setKeys {
		key := w.firstKey(step).Add(column(i))
		row := w.scope.With(w.Key, key).Masked(w.isSeen(w.firstQuery, key))
		for _, depth := range w.columns(w.depth) {
			keys[i] = append(keys[i], w.load(w.K, row, w.Depth, depth))
		}
		for _, feature := range w.columns(w.features) {
			values[i] = append(values[i], w.load(w.V, row, w.Feature, feature))
		}
	}
	dots := make([]*ir.Value, w.setKeys)
	for i := range dots {
		sum := k.zeros(1, w.lanes)[0]
		for j, x := range query {
			sum = k.MultiplyAdd(x, keys[i][j], sum)
		}
		dots[i] = k.butterfly(ir.Add, k.ReduceLanes(ir.Add, sum), w.setThreads)
	}
	scores := w.scores(step, dots, func(i int) (sym.Expr, sym.Expr) { return sym.Expr{}, column(i) })

	newMax := k.Op(ir.Max, rowMax, k.combine(ir.Max, scores))
	correction := w.weight(rowMax, newMax)
	rowSum = k.Mul(rowSum, correction)
	for j := range outputs {
		outputs[j] = k.Mul(outputs[j], correction)
	}
	for i, score := range scores {
		weight := w.weight(score, newMax)
		rowSum = k.Add(rowSum, weight)
		for j := range outputs {
			outputs[j] = k.MultiplyAdd(weight, values[i][j], outputs[j])
		}
	}
	return append([]*ir.Value{newMax, rowSum}, outputs...)
}

// mergeSets adds up the sets' results through shared memory, and stores them, a feature for each thread.
func (w *vectorAttention) mergeSets(setMax, setSum *ir.Value, outputs []*ir.Value) {
	k := w.builder
	width := len(outputs) * w.setThreads * w.lanes
	maxima := k.newSharedArray(tensor.Float32, w.sets)
	sums := k.newSharedArray(tensor.Float32, w.sets)
	partials := k.newSharedArray(tensor.Float32, w.sets*width)
	overSets := func(op ir.Op, from sharedArray, first sym.Expr, stride int) *ir.Value {
		values := make([]*ir.Value, w.sets)
		for set := range values {
			values[set] = from.load(first.AddInt(set*stride), 1)
		}
		return k.combine(op, values)
	}
	k.If(k.isZero(w.member), func() { maxima.store(w.set, setMax) })
	k.Barrier()
	rowMax := overSets(ir.Max, maxima, sym.Expr{}, 1)
	correction := w.weight(setMax, rowMax)
	k.If(k.isZero(w.member), func() { sums.store(w.set, k.Mul(setSum, correction)) })
	for j, feature := range w.columns(w.features) {
		partials.store(w.set.MulInt(width).Add(feature), k.Mul(outputs[j], correction))
	}
	k.Barrier()
	rowSum := overSets(ir.Add, sums, sym.Expr{}, 1)
	if w.split != nil {
		w.storeSplitState(w.bindQuery(sym.Expr{}).Masked(k.isZero(k.thread)), rowMax, rowSum)
		rowSum = k.Float(ir.F32, 1)
	}
	finish := w.epilogue(sym.Expr{}, 0)
	for first := 0; first < w.features; first += w.sets * w.setThreads {
		feature := k.thread.AddInt(first)
		output := overSets(ir.Add, partials, sym.Min(feature, sym.Const(width-1)), width)
		k.Commit(finish(sym.Expr{}, feature, k.Op(ir.Div, output, rowSum)))
	}
}
