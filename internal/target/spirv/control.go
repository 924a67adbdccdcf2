package spirv

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
)

func (e *emitter) begin(label id) {
	e.Code.Add(spv.OpLabel, label)
	e.label = label
}

// branch gives the values, of the given types, of the arm that cond chooses.
func (e *emitter) branch(cond id, types []id, then, otherwise func() []id) []id {
	merge, labels := e.NewID(), [2]id{e.NewID(), e.NewID()}
	e.Code.Add(spv.OpSelectionMerge, merge, 0)
	e.Code.Add(spv.OpBranchConditional, cond, labels[0], labels[1])
	var yields [2][]id
	for i, arm := range []func() []id{then, otherwise} {
		e.begin(labels[i])
		yields[i] = arm()
		labels[i] = e.label
		e.Code.Add(spv.OpBranch, merge)
	}
	e.begin(merge)
	if e.err != nil {
		return nil
	}
	results := make([]id, len(types))
	for i, typ := range types {
		results[i] = e.Emit(spv.OpPhi, typ, yields[0][i], labels[0], yields[1][i], labels[1])
	}
	return results
}

func (e *emitter) conditional(in *ir.Instr) {
	arm := func(b *ir.Block) func() []id {
		return func() []id { e.block(b); return e.flatten(b.Yield) }
	}
	results := e.branch(e.scalar(in.Args[0]), e.laneTypes(in.Results), arm(in.Blocks[0]), arm(in.Blocks[1]))
	if e.err == nil {
		e.assign(in.Results, results)
	}
}

// repeat writes a loop and returns the last values carried. Of its two tests,
// before (which may be nil) comes ahead of the body, and the body's own (which
// may be 0) after it.
func (e *emitter) repeat(types, first []id, before func(carried []id) id, body func(carried []id) (again id, next []id)) []id {
	entry, header, start, latch, merge := e.label, e.NewID(), e.NewID(), e.NewID(), e.NewID()
	e.Code.Add(spv.OpBranch, header)
	e.begin(header)
	carried, holes := make([]id, len(types)), make([]int, len(types))
	for i, typ := range types {
		carried[i] = e.Emit(spv.OpPhi, typ, first[i], entry, 0, latch)
		holes[i] = len(e.Code) - 2
	}
	if before != nil {
		proceed := before(carried)
		e.Code.Add(spv.OpLoopMerge, merge, latch, 0)
		e.Code.Add(spv.OpBranchConditional, proceed, start, merge)
	} else {
		e.Code.Add(spv.OpLoopMerge, merge, latch, 0)
		e.Code.Add(spv.OpBranch, start)
	}
	e.begin(start)
	again, next := body(carried)
	for i, value := range next {
		e.Code[holes[i]] = value
	}
	e.Code.Add(spv.OpBranch, latch)
	e.begin(latch)
	if again != 0 {
		e.Code.Add(spv.OpBranchConditional, again, header, merge)
		carried = next
	} else {
		e.Code.Add(spv.OpBranch, header)
	}
	e.begin(merge)
	return carried
}

func (e *emitter) loop(in *ir.Instr) {
	block := in.Blocks[0]
	block.Walk(e.noteWrite) // A later store precedes the barriers of the next turn.
	first := e.flatten(in.Args)
	var before func([]id) id
	if in.Op == ir.For {
		first = append(first[:1], first[3:]...)
		before = func(carried []id) id { return e.compare(spv.OpSLessThan, carried[0], e.scalar(in.Args[1])) }
	}
	last := e.repeat(e.laneTypes(block.Params), first, before, func(carried []id) (id, []id) {
		e.assign(block.Params, carried)
		if e.block(block); e.err != nil {
			return 0, nil
		}
		next := e.flatten(block.Yield)
		if in.Op == ir.While {
			return next[0], next[1:]
		}
		return 0, append([]id{e.op(spv.OpIAdd, in.Args[0].Type.Elem, carried[0], e.scalar(in.Args[2]))}, next...)
	})
	if in.Op == ir.For {
		last = last[1:]
	}
	e.assign(in.Results, last)
}

func (e *emitter) noteWrite(in *ir.Instr) {
	if (in.Op == ir.Store || in.Op == ir.Atomic) && in.Access.Memory.Space == ir.Global {
		e.wroteGlobal = true
	}
}
