package spirv

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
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

// repeat runs body while test holds, and returns the last values carried.
func (e *emitter) repeat(control uint32, types, first []id, test func(carried []id) id, body func(carried []id) []id) []id {
	entry, header, start, latch, merge := e.label, e.NewID(), e.NewID(), e.NewID(), e.NewID()
	e.Code.Add(spv.OpBranch, header)
	e.begin(header)
	carried, holes := make([]id, len(types)), make([]int, len(types))
	for i, typ := range types {
		carried[i] = e.Emit(spv.OpPhi, typ, first[i], entry, 0, latch)
		holes[i] = len(e.Code) - 2
	}
	proceed := test(carried)
	e.Code.Add(spv.OpLoopMerge, merge, latch, control)
	e.Code.Add(spv.OpBranchConditional, proceed, start, merge)
	e.begin(start)
	for i, next := range body(carried) {
		if slices.Contains(carried, next) { // NVIDIA's compiler crashes on bools that go from phi to phi.
			next = e.Emit(spv.OpCopyObject, types[i], next)
		}
		e.Code[holes[i]] = next
	}
	e.Code.Add(spv.OpBranch, latch)
	e.begin(latch)
	e.Code.Add(spv.OpBranch, header)
	e.begin(merge)
	return carried
}

// repeatWhile runs body, which gives a bool and then the next values, until that bool is false.
// It leaves from the top like any loop: lavapipe 22 lets a thread that left
// from the bottom see what the body computes while others go on.
func (e *emitter) repeatWhile(types, first []id, body func(carried []id) []id) []id {
	types, first = append([]id{e.typeOf(tensor.Bool)}, types...), append([]id{e.constant(tensor.Bool, 1)}, first...)
	return e.repeat(spv.LoopControlNone, types, first, func(carried []id) id { return carried[0] }, func(carried []id) []id { return body(carried[1:]) })[1:]
}

func (e *emitter) loop(in *ir.Instr) {
	block := in.Blocks[0]
	block.Walk(e.noteWrite) // A later store precedes the barriers of the next turn.
	types, args := e.laneTypes(block.Params), e.flatten(in.Args)
	turn := func(carried []id) []id {
		e.assign(block.Params, carried)
		e.block(block)
		return e.flatten(block.Yield)
	}
	if in.Op == ir.While {
		e.assign(in.Results, e.repeatWhile(types, args, turn))
		return
	}
	control := uint32(spv.LoopControlNone)
	block.Walk(func(inner *ir.Instr) {
		if inner.Op == ir.Barrier { // Unrolling a template's steps gains nothing, and takes three times as long to compile.
			control = spv.LoopControlDontUnroll
		}
	})
	_, fixed := in.Args[1].Constant()
	end, step := e.hideLong(in.Args[1].Type.Elem, args[1], fixed), args[2]
	test := func(carried []id) id { return e.compare(spv.OpSLessThan, carried[0], end) }
	e.assign(in.Results, e.repeat(control, types, slices.Delete(args, 1, 3), test, func(carried []id) []id {
		next := turn(carried)
		return append([]id{e.op(spv.OpIAdd, in.Args[0].Type.Elem, carried[0], step)}, next...)
	})[1:])
}

func (e *emitter) noteWrite(in *ir.Instr) {
	if (in.Op == ir.Store || in.Op == ir.Atomic) && in.Access.Memory.Space == ir.Global {
		e.wroteGlobal = true
	}
}

// addCutFlag gives a kernel with loops one more buffer.
func (e *emitter) addCutFlag() {
	k := *e.kernel
	k.Body.Walk(func(in *ir.Instr) {
		if e.cutFlag == nil && (in.Op == ir.For || in.Op == ir.While) {
			e.cutFlag = &ir.Memory{Index: len(k.Buffers)}
			k.Buffers, e.kernel = append(slices.Clip(k.Buffers), e.cutFlag), &k
		}
	})
}

// reportCut tries one last loop, which is cut if an earlier one was.
func (e *emitter) reportCut() {
	end, typ := e.opNumber(spv.OpIAdd, e.hiddenZero(), 2), e.typeOf(word)
	last := e.repeat(spv.LoopControlNone, []id{typ, typ}, []id{e.number(0), e.number(0)},
		func(carried []id) id { return e.compare(spv.OpULessThan, carried[0], end) },
		func(carried []id) []id { return []id{e.opNumber(spv.OpIAdd, carried[0], 1), carried[0]} })
	e.branch(e.compare(spv.OpIEqual, last[1], e.number(0)), nil, func() []id {
		e.write(place{ir.Access{Memory: e.cutFlag, Elem: word}, e.number(0), word}, 1, []id{e.number(1)})
		return nil
	}, func() []id { return nil })
}
