package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// ring passes the buffers of some stages from a warpgroup that fills them to
// those that use them, and back. Turns count the fillings from the kernel's start.
type ring struct {
	k           *kernel
	stages      []*stage
	buffers     int
	full, empty *ir.Memory // a phase barrier for each buffer
	routes      map[route]bool
}

// newBarriers makes phase barriers. They can be used inside specialise.
func (k *kernel) newBarriers(count, arrivals int) *ir.Memory {
	barriers := k.Local(ir.Shared, tensor.Uint64.Bytes(count))
	k.If(k.isZero(k.thread), func() {
		for i := range count {
			k.Phase(ir.PhaseInit, barriers, arrivals, k.int32(sym.Const(i)))
		}
	})
	return barriers
}

// newRing makes a ring in which each turn is used by so many warpgroups.
func (k *kernel) newRing(buffers, users int, stages ...*stage) *ring {
	r := &ring{k: k, stages: stages, buffers: buffers, routes: map[route]bool{}}
	arrivals := 0
	for _, s := range stages {
		if !r.routes[s.route] && s.route == byTensorMap {
			arrivals++
		} else if !r.routes[s.route] {
			arrivals += ir.WarpgroupThreads
		}
		r.routes[s.route] = true
	}
	r.full, r.empty = k.newBarriers(buffers, arrivals), k.newBarriers(buffers, users*ir.WarpgroupThreads/32)
	return r
}

// needsCrew reports whether filling takes the whole warpgroup, and not one thread.
func (r *ring) needsCrew() bool { return r.routes[byAsyncCopy] || r.routes[throughRegisters] }

func (r *ring) buffer(turn sym.Expr) sym.Expr { return turn.ModInt(r.buffers) }

func (r *ring) wait(barriers *ir.Memory, turn sym.Expr, lap int) {
	r.k.Phase(ir.PhaseWait, barriers, 0, r.k.int32(r.buffer(turn)), r.k.int32(turn.DivInt(r.buffers).AddInt(lap).ModInt(2)))
}

// fill fills a turn's buffers with the blocks that start at depth and at each stage's outer.
func (r *ring) fill(scope *emit.Scope, member, turn, depth sym.Expr, outers ...sym.Expr) {
	k, buffer := r.k, r.buffer(turn)
	r.wait(r.empty, turn, -1)
	if r.routes[byTensorMap] {
		k.If(k.isZero(member), func() {
			bytes := 0
			for _, s := range r.stages {
				if s.route == byTensorMap {
					bytes += s.bytes()
				}
			}
			k.Phase(ir.PhaseArrive, r.full, bytes, k.int32(buffer))
			for i, s := range r.stages {
				if s.route == byTensorMap {
					s.request(scope, r.full, buffer, outers[i], depth)
				}
			}
		})
	}
	for i, s := range r.stages {
		if s.route != byTensorMap {
			s.fill(scope, crew{member, ir.WarpgroupThreads}, buffer, outers[i], depth)
		}
	}
	if r.routes[byAsyncCopy] {
		k.Phase(ir.PhaseArriveCopies, r.full, 0, k.int32(buffer))
	}
	if r.routes[throughRegisters] {
		k.Signal(ir.AsyncFence, 0)
		k.Phase(ir.PhaseArrive, r.full, 0, k.int32(buffer))
	}
}

// take waits until a turn's buffers are full.
func (r *ring) take(turn sym.Expr) (buffer sym.Expr) {
	r.wait(r.full, turn, 0)
	return r.buffer(turn)
}

// giveBack says, where when holds, that the warpgroup's products have read a turn's buffers.
func (r *ring) giveBack(turn sym.Expr, when *ir.Value) { r.k.arrive(r.empty, r.buffer(turn), when) }

// arrive has each subgroup arrive once at a phase barrier.
func (k *kernel) arrive(barriers *ir.Memory, index sym.Expr, when *ir.Value) {
	k.If(k.Both(when, k.isZero(k.thread.ModInt(32))), func() { k.Phase(ir.PhaseArrive, barriers, 0, k.int32(index)) })
}

// specialise has the last warpgroup produce and the others consume. With two
// consumers, the producer hands over the registers that it does not need.
func (k *kernel) specialise(consumers int, rings []*ring, produce func(member sym.Expr), consume func(consumer sym.Expr)) {
	const registers = 504 // for a thread of each of three warpgroups, together
	kept, member := 40, sym.Expr{}
	for _, r := range rings {
		if r.needsCrew() {
			kept, member = 104, k.thread.ModInt(ir.WarpgroupThreads)
		}
	}
	resize := func(op ir.Op, count int) {
		if k.Pin(); consumers > 1 {
			k.Signal(op, count)
		}
	}
	k.If(k.isZero(k.thread), func() { k.Signal(ir.AsyncFence, 0) }) // for the barriers that it made
	k.Barrier()
	warpgroup := k.Uniform(k.int32(k.thread.DivInt(ir.WarpgroupThreads)))
	k.IfElse(k.OpInt(ir.Eq, warpgroup, consumers), func() []*ir.Value {
		resize(ir.KeepRegisters, kept)
		if member.Is(0) {
			k.If(k.isZero(k.thread.ModInt(ir.WarpgroupThreads)), func() { produce(member) })
			return nil
		}
		produce(member)
		k.Signal(ir.CopyCommit, 0) // A thread must outlive its copies.
		k.Signal(ir.CopyWait, 0)
		return nil
	}, func() []*ir.Value {
		resize(ir.TakeRegisters, (registers-kept)/2)
		consume(k.Wrap(warpgroup, sym.Const(consumers)))
		return nil
	})
}

// startSpecialised starts a kernel for specialise.
func (j job) startSpecialised(n *loop.Nest, consumers int) *kernel {
	k := j.start(n, (consumers+1)*ir.WarpgroupThreads)
	k.Builder.Kernel.Attr = ir.Launch{Resident: 1}
	return k
}

// rota shares items among groups that stay on their multiprocessors, round by round.
type rota struct{ items, groups sym.Expr }

func newRota(items sym.Expr, mostGroups int) rota {
	return rota{items, sym.Min(items, sym.Const(mostGroups))}
}

// eachRound visits the group's item in every stride-th round from first, and carries values through.
func (k *kernel) eachRound(r rota, first sym.Expr, stride int, carried []*ir.Value, body func(round, item sym.Expr, carried []*ir.Value) []*ir.Value) {
	group := k.Wrap(k.Position(ir.GroupID, 0), r.groups)
	rounds, most := r.items.Sub(group).CeilDiv(r.groups), r.items.CeilDiv(r.groups)
	if most.Is(1) {
		rounds = most
	}
	k.For(k.Index(first), k.Index(rounds), k.Index(sym.Const(stride)), carried, func(i *ir.Value, carried []*ir.Value) []*ir.Value {
		k.Pin()
		round := k.Wrap(i, most)
		return body(round, k.Wrap(k.Index(round.Mul(r.groups).Add(group)), r.items), carried)
	})
}
