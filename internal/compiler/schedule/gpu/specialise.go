package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// This file has the parts of Hopper's warp-specialised, persistent kernels: one
// warpgroup (the producer) only copies, and the others (the consumers) only compute.

// pipeline passes the stages of some operands from the producer to the consumers, and back.
// A position counts the blocks that have passed since the kernel started.
type pipeline struct {
	k           *kernelBuilder
	operands    []*stagedOperand
	stages      int
	full, empty *ir.Memory // an mbarrier for each stage
	methods     map[copyMethod]bool
	isLoaded    bool // the consumers' threads read it, and not their tensor cores
}

// newBarriers makes mbarriers, which can be used inside specialise.
func (k *kernelBuilder) newBarriers(count, arrivals int) *ir.Memory {
	barriers := k.Local(ir.Shared, tensor.Uint64.Bytes(count))
	k.If(k.isZero(k.thread), func() {
		for i := range count {
			k.Phase(ir.PhaseInit, barriers, arrivals, k.int32(sym.Const(i)))
		}
	})
	return barriers
}

// newPipeline makes a pipeline in which each block is read by the wgmma of so many consumers.
// Those act for a whole warp, so one of its threads releases a stage.
func (k *kernelBuilder) newPipeline(stages, consumers int, operands ...*stagedOperand) *pipeline {
	return k.pipelineWith(stages, consumers*warpgroupWarps, operands)
}

// newLoadedPipeline is newPipeline for blocks that the consumers load into registers.
// An arrival orders only its own thread's loads before the next copy, so every thread releases a stage.
func (k *kernelBuilder) newLoadedPipeline(stages, consumers int, operands ...*stagedOperand) *pipeline {
	p := k.pipelineWith(stages, consumers*ir.WarpgroupThreads, operands)
	p.isLoaded = true
	return p
}

// pipelineWith makes a pipeline whose stages are empty after so many releases.
func (k *kernelBuilder) pipelineWith(stages, releases int, operands []*stagedOperand) *pipeline {
	p := &pipeline{k: k, operands: operands, stages: stages, methods: map[copyMethod]bool{}}
	for _, o := range operands {
		p.methods[o.method] = true
	}
	arrivals := 0
	for method := range p.methods {
		if method == viaTMA {
			arrivals++
		} else {
			arrivals += ir.WarpgroupThreads
		}
	}
	p.full = k.newBarriers(stages, arrivals)
	p.empty = k.newBarriers(stages, releases)
	return p
}

// needsAllProducers reports whether copying takes the whole warpgroup, and not one thread.
func (p *pipeline) needsAllProducers() bool {
	return p.methods[viaCopyAsync] || p.methods[viaRegisters]
}

func (p *pipeline) stage(position sym.Expr) sym.Expr { return position.ModInt(p.stages) }

// wait waits for the barrier of a position's stage: in this pass over the stages (lap 0) or the one before (-1).
func (p *pipeline) wait(barriers *ir.Memory, position sym.Expr, lap int) {
	parity := position.DivInt(p.stages).AddInt(lap).ModInt(2)
	p.k.Phase(ir.PhaseWait, barriers, 0, p.k.int32(p.stage(position)), p.k.int32(parity))
}

// produce waits until a position's stage is empty, and fills it with the blocks
// that start at depth and at each operand's outer.
func (p *pipeline) produce(scope *emit.Scope, thread, position, depth sym.Expr, outers ...sym.Expr) {
	k := p.k
	stage := p.stage(position)
	p.wait(p.empty, position, -1)
	if p.methods[viaTMA] {
		k.If(k.isZero(thread), func() { p.issueTMA(scope, stage, depth, outers) })
	}
	for i, o := range p.operands {
		if o.method != viaTMA {
			o.fill(scope, loaders{thread, ir.WarpgroupThreads}, stage, outers[i], depth)
		}
	}
	if p.methods[viaCopyAsync] {
		k.Phase(ir.PhaseArriveCopies, p.full, 0, k.int32(stage))
	}
	if p.methods[viaRegisters] {
		k.Signal(ir.AsyncFence, 0)
		k.Phase(ir.PhaseArrive, p.full, 0, k.int32(stage))
	}
}

// issueTMA tells a stage's barrier how many bytes to expect, and starts the copies.
func (p *pipeline) issueTMA(scope *emit.Scope, stage, depth sym.Expr, outers []sym.Expr) {
	bytes := 0
	for _, o := range p.operands {
		if o.method == viaTMA {
			bytes += o.blockBytes()
		}
	}
	p.k.Phase(ir.PhaseArrive, p.full, bytes, p.k.int32(stage))
	for i, o := range p.operands {
		if o.method == viaTMA {
			o.issueTMA(scope, p.full, stage, outers[i], depth)
		}
	}
}

// acquire has a consumer wait until a position's stage is full.
func (p *pipeline) acquire(position sym.Expr) (stage sym.Expr) {
	p.wait(p.full, position, 0)
	return p.stage(position)
}

// release says, where when holds, that a consumer has read a position's stage.
func (p *pipeline) release(position sym.Expr, when *ir.Value) {
	k := p.k
	if p.isLoaded {
		if p.methods[viaTMA] { // An arrival alone does not order a thread's loads before what TMA writes.
			k.Signal(ir.AsyncFence, 0)
		}
		k.If(when, func() { k.Phase(ir.PhaseArrive, p.empty, 0, k.int32(p.stage(position))) })
		return
	}
	k.arrive(p.empty, p.stage(position), when)
}

// arrive has each warp arrive once at a barrier.
func (k *kernelBuilder) arrive(barriers *ir.Memory, index sym.Expr, when *ir.Value) {
	isLeader := k.isZero(k.thread.ModInt(warpThreads))
	k.If(k.Both(when, isLeader), func() { k.Phase(ir.PhaseArrive, barriers, 0, k.int32(index)) })
}

// The registers of a thread after setmaxnreg, which takes multiples of 8.
const (
	// registerBudget is for one thread of each of three warpgroups. Each starts
	// with 168, the most that a multiprocessor's 65,536 allow 384 threads.
	registerBudget       = 3 * 168
	tmaProducerRegisters = 40
	// A producer that computes the address of every chunk needs more.
	copyProducerRegisters = 104
)

// newSpecialisedKernel starts a kernel for specialise.
func (j job) newSpecialisedKernel(n *loop.Nest, consumers int) *kernelBuilder {
	k := j.newKernel(n, (consumers+1)*ir.WarpgroupThreads)
	k.Builder.Kernel.Attr = ir.Launch{Resident: 1}
	return k
}

// specialise has the last warpgroup produce and the others consume. With two
// consumers, the producer hands over the registers that it does not need.
// produce gets the index of its thread, which is the constant 0 if one thread does it all.
func (k *kernelBuilder) specialise(consumers int, pipelines []*pipeline, produce, consume func(index sym.Expr)) {
	allProduce := slices.ContainsFunc(pipelines, (*pipeline).needsAllProducers)
	producerRegisters := tmaProducerRegisters
	if allProduce {
		producerRegisters = copyProducerRegisters
	}
	setRegisters := func(op ir.Op, count int) {
		k.Pin()
		if consumers > 1 {
			k.Signal(op, count)
		}
	}
	k.If(k.isZero(k.thread), func() { k.Signal(ir.AsyncFence, 0) }) // for the barriers that it made
	k.Barrier()
	warpgroup := k.Uniform(k.int32(k.thread.DivInt(ir.WarpgroupThreads)))
	k.Branch(k.OpInt(ir.Eq, warpgroup, consumers), func() {
		setRegisters(ir.KeepRegisters, producerRegisters)
		thread := k.thread.ModInt(ir.WarpgroupThreads)
		if !allProduce {
			k.If(k.isZero(thread), func() { produce(sym.Expr{}) })
			return
		}
		produce(thread)
		k.Signal(ir.CopyCommit, 0) // A thread must outlive its copies.
		k.Signal(ir.CopyWait, 0)
	}, func() {
		setRegisters(ir.TakeRegisters, (registerBudget-producerRegisters)/2)
		consume(k.Wrap(warpgroup, sym.Const(consumers)))
	})
}

// persistentGrid shares items among groups that stay on their multiprocessors. Each takes one item in a round.
type persistentGrid struct {
	items, groups sym.Expr
	run           int // neighbouring items that a group takes one after another
}

func newPersistentGrid(items sym.Expr, maxGroups int) persistentGrid {
	return persistentGrid{items, sym.Min(items, sym.Const(maxGroups)), 1}
}

// inPairs returns the grid with runs of two.
func (g persistentGrid) inPairs() persistentGrid {
	return persistentGrid{g.items, sym.Min(g.groups, g.items.CeilDivInt(2)), 2}
}

// roundVisitor does a group's item of one round, and returns the new carried values.
type roundVisitor func(round, item sym.Expr, carried []*ir.Value) []*ir.Value

// eachRound visits the group's item in every stride-th round from first, and carries values through.
func (k *kernelBuilder) eachRound(g persistentGrid, first sym.Expr, stride int, carried []*ir.Value, body roundVisitor) {
	group := k.Wrap(k.Position(ir.GroupID, 0), g.groups)
	perLap := g.groups.MulInt(g.run)
	maxRounds := g.items.CeilDiv(perLap).MulInt(g.run)
	var rounds sym.Expr
	for i := range g.run {
		rounds = rounds.Add(g.items.Sub(group.MulInt(g.run)).AddInt(-i).CeilDiv(perLap))
	}
	if maxRounds.Is(1) {
		rounds = maxRounds
	}
	visit := func(i *ir.Value, carried []*ir.Value) []*ir.Value {
		k.Pin()
		round := k.Wrap(i, maxRounds)
		item := round.DivInt(g.run).Mul(perLap).Add(group.MulInt(g.run)).Add(round.ModInt(g.run))
		return body(round, k.Wrap(k.Index(item), g.items), carried)
	}
	k.For(k.Index(first), k.Index(rounds), k.Index(sym.Const(stride)), carried, visit)
}
