package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// persistent writes the kernel that planPersistent has planned.
func (j job) persistent(n *loop.Nest) *emit.Launch {
	p := planPersistent(j.caps, n.Repetition)
	k := j.newKernel(n, p.threads)
	for _, c := range p.carried {
		length, _ := c.part.Count().Int()
		k.Place(c.part, k.Local(ir.Shared, c.part.Type.Bytes(length)))
	}
	return k.eachGroup(sym.Count(p.lines), func(group sym.Expr) {
		line := k.Scope().WithFlat(p.lines, group)
		k.copyStates(p, line, true)
		var phases []*runningPhase
		for _, f := range p.phases {
			phases = append(phases, k.startPhase(p, f, line))
		}
		k.Barrier()

		// Each step starts the loads of the next, so that none waits for global memory.
		steps := p.counter.Size
		fetch := func(step sym.Expr) (values []*ir.Value) {
			for _, f := range phases {
				for _, part := range f.prefetched {
					values = append(values, f.scope.With(p.counter, step).Value(part))
				}
			}
			return values
		}
		k.If(k.below(sym.Expr{}, steps), func() {
			k.Repeat(steps, fetch(sym.Expr{}), func(step sym.Expr, values []*ir.Value) []*ir.Value {
				next := fetch(k.nextStep(step, steps, steps))
				for _, f := range phases {
					f.run(f.scope.With(p.counter, step), values)
					values = values[len(f.prefetched):]
					k.Barrier()
				}
				return next
			})
		})
		k.copyStates(p, line, false)
	})
}

// copyStates copies a line's states into shared memory, or back.
func (k *kernelBuilder) copyStates(p *persistentPlan, line *emit.Scope, inwards bool) {
	for _, c := range p.carried {
		if !c.isState {
			continue
		}
		i := sym.NewIndex("i", c.part.Count())
		outside := p.line().Mul(i.Size).Add(i.Expr())
		store := loop.Store{Buffer: c.whole, Offset: outside, Value: c.part.At(i.Expr())}
		if inwards {
			store = loop.Store{Buffer: c.part, Offset: i.Expr(), Value: c.whole.At(outside)}
		}
		k.Loop(i.Size.CeilDivInt(p.threads), func(turn sym.Expr) {
			k.bind(line, []*sym.Var{i}, turn.MulInt(p.threads).Add(k.thread), 1).Store(store)
		})
	}
}

// runningPhase is a phase as a thread has it during the steps.
type runningPhase struct {
	phase
	k          *kernelBuilder
	scope      *emit.Scope
	prefetched []*loop.Expr
	// weights gives a vector of the column's weights.
	weights func(vector int) *ir.Value
}

// startPhase loads the weights of the thread's column.
func (k *kernelBuilder) startPhase(p *persistentPlan, f phase, line *emit.Scope) *runningPhase {
	r := &runningPhase{phase: f, k: k, prefetched: p.prefetched(f)}
	r.scope = k.bind(line, []*sym.Var{f.column}, k.thread, 1)
	if f.nest.Product == nil {
		return r
	}
	b := f.nest.Product.B
	var spilled sharedArray
	if f.held < f.vectors {
		spilled = k.newSharedArray(b.Type, (f.vectors-f.held)*f.lanes*p.threads)
	}
	place := func(vector int) sym.Expr { return k.thread.AddInt((vector - f.held) * p.threads).MulInt(f.lanes) }
	var held []*ir.Value
	for vector := range f.vectors {
		weights := k.Splat(r.alongDepth(r.scope, vector).Value(b), f.lanes)
		if vector < f.held {
			held = append(held, weights)
		} else {
			spilled.store(place(vector), weights)
		}
	}
	r.weights = func(vector int) *ir.Value {
		if vector < f.held {
			return held[vector]
		}
		return spilled.load(place(vector), f.lanes)
	}
	return r
}

func (r *runningPhase) alongDepth(s *emit.Scope, vector int) *emit.Scope {
	return s.With(r.nest.Product.Depth[0], r.k.lane(r.lanes).AddInt(vector*r.lanes))
}

// run does the phase for one step. values starts with those of its prefetched parts.
func (r *runningPhase) run(s *emit.Scope, values []*ir.Value) {
	k := r.k
	for i, part := range r.prefetched {
		s = s.Given(part, values[i])
	}
	k.If(s.Mask(1), func() {
		if product := r.nest.Product; product != nil {
			sums := k.Identity(ir.Add, product.A.Type, r.lanes)
			for vector := range r.vectors {
				state := k.Splat(r.alongDepth(s, vector).Value(product.A), r.lanes)
				sums = k.MultiplyAdd(state, r.weights(vector), sums)
			}
			s = s.Given(product.Result, k.ReduceLanes(ir.Add, sums))
		}
		s.Store(r.nest.Stores...)
	})
}
