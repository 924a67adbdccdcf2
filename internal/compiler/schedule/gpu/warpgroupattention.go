package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// attentionKernel is attention on warpgroups, being built. Q, K and V each have a ring.
type attentionKernel struct {
	*kernel
	attention                 *attention
	queries, keys             int // in a block
	q, k, v                   *stage
	qRing, keyRing, valueRing *ring
}

// withWarpgroups gives each of one or two warpgroups 64 queries, and has a further one feed them.
func (a *attention) withWarpgroups() *emit.Launch {
	const buffers = 2
	consumers, keys := 2, 128
	if a.guards.AtMost(a.Query.Size, groupRows) || a.guards.AtMost(a.blocks(groupRows), a.caps.Multiprocessors) {
		consumers = 1
	}
	if a.guards.AtMost(a.Key.Size, 64) {
		keys = 64
	}
	w := &attentionKernel{kernel: a.startSpecialised(a.nest, consumers), attention: a, queries: consumers * groupRows, keys: keys}
	w.q, w.k, w.v = a.newStages(w.kernel, w.queries, keys, buffers, buffers)
	w.qRing, w.keyRing, w.valueRing = w.newRing(buffers, consumers, w.q), w.newRing(buffers, consumers, w.k), w.newRing(buffers, consumers, w.v)
	work := newRota(a.blocks(w.queries), a.caps.Multiprocessors)
	// eachSweep also counts the steps of the sweeps before, which are the turns of K's and V's rings.
	eachSweep := func(body func(s *sweep, round, turn sym.Expr)) {
		w.eachRound(work, sym.Expr{}, 1, []*ir.Value{w.Index(sym.Expr{})}, func(round, item sym.Expr, carried []*ir.Value) []*ir.Value {
			s, turn := a.sweep(w.kernel, item, w.queries, keys), w.Wrap(carried[0], sym.Const(1<<30))
			body(s, round, turn)
			return []*ir.Value{w.Index(turn.Add(s.steps).ModInt(2 * buffers))}
		})
	}
	w.specialise(consumers, []*ring{w.qRing, w.keyRing, w.valueRing}, func(member sym.Expr) {
		eachSweep(func(s *sweep, round, turn sym.Expr) {
			w.qRing.fill(s.scope, member, round, sym.Expr{}, s.first)
			w.Loop(s.steps, func(step sym.Expr) {
				w.keyRing.fill(s.scope, member, turn.Add(step), sym.Expr{}, s.firstKey(step))
				w.valueRing.fill(s.scope, member, turn.Add(step), s.firstKey(step), sym.Expr{})
			})
		})
	}, func(consumer sym.Expr) {
		eachSweep(func(s *sweep, round, turn sym.Expr) { w.consume(s, consumer.MulInt(groupRows), round, turn) })
	})
	return w.Launch(work.groups)
}

// startDots starts the products of the warpgroup's queries with a turn's keys.
func (w *attentionKernel) startDots(row, round, turn sym.Expr) *ir.Value {
	buffer := w.keyRing.take(turn)
	dots := w.Through(ir.GroupFence, 0, w.zeros(1, w.keys/2)...)[0]
	for depth := 0; depth < w.attention.depth; depth += 16 {
		a, x := w.q.matrix(w.qRing.buffer(round), row, depth)
		b, y := w.k.matrix(buffer, sym.Expr{}, depth)
		dots = w.GroupMultiply(ir.GroupProduct{Elem: w.q.elem, A: a, B: b}, dots, w.Int(ir.Bool, int64(depth)), x, y)
	}
	w.Signal(ir.GroupCommit, 0)
	return dots
}

// startSums starts to add a turn's weighted values, which have been taken, to sums.
func (w *attentionKernel) startSums(turn sym.Expr, sums *ir.Value, weights []*ir.Value) *ir.Value {
	buffer := w.valueRing.buffer(turn)
	fenced := w.Through(ir.GroupFence, 0, append([]*ir.Value{sums}, weights...)...)
	sums = fenced[0]
	for i, x := range fenced[1:] {
		b, y := w.v.matrix(buffer, sym.Expr{}, 16*i)
		sums = w.GroupMultiply(ir.GroupProduct{Elem: w.v.elem, B: b}, sums, w.Int(ir.Bool, 1), x, y)
	}
	w.Signal(ir.GroupCommit, 0)
	return sums
}

// consume weighs each step's scores while the tensor cores apply the weights of the step before.
func (w *attentionKernel) consume(s *sweep, first, round, turn sym.Expr) {
	row := first.Add(w.thread.DivInt(32).ModInt(4).MulInt(stripRows))
	weigh := func(dots *ir.Value, running int, step sym.Expr, before tally) (strip, tally, [2]*ir.Value) {
		dots = w.Through(ir.GroupWait, running, dots)[0]
		w.keyRing.giveBack(turn.Add(step), nil)
		// Waiting for the values here also keeps ptxas from moving the wait for the sums ahead of the weighing.
		defer w.valueRing.take(turn.Add(step))
		return s.weigh(w.stripOf(dots), row, step, before)
	}
	finishSums := func(step sym.Expr, sums *ir.Value) *ir.Value {
		sums = w.Through(ir.GroupWait, 0, sums)[0]
		w.valueRing.giveBack(turn.Add(step), nil)
		return sums
	}
	w.qRing.take(round)
	weights, counted, _ := weigh(w.startDots(first, round, turn), 0, sym.Expr{}, w.newTally())
	carried := slices.Concat(counted, w.zeros(1, roundUp(w.attention.features, lineLength)/2), s.asOperands(weights))
	final := s.steps.AddInt(-1)
	carried = w.Repeat(final, carried, func(step sym.Expr, carried []*ir.Value) []*ir.Value {
		dots := w.startDots(first, round, turn.Add(step).AddInt(1))
		sums := w.startSums(turn.Add(step), carried[tallySize], carried[tallySize+1:])
		weights, counted, shrink := weigh(dots, 1, step.AddInt(1), carried[:tallySize])
		sums = w.scaleRows(finishSums(step, sums), shrink)
		return slices.Concat(counted, []*ir.Value{sums}, s.asOperands(weights))
	})
	w.qRing.giveBack(round, nil)
	s.store(row, carried[:tallySize], finishSums(final, w.startSums(turn.Add(final), carried[tallySize], carried[tallySize+1:])))
}
