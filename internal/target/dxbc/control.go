package dxbc

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/tensor"
)

// nested writes body between two instructions.
func (e *emitter) nested(end bytecode.Opcode, body func()) {
	e.depth++
	if e.depth > bytecode.MaxNesting {
		e.refuse("control flow that is nested more than %d deep", bytecode.MaxNesting)
	}
	body()
	e.depth--
	e.add(end, 0)
}

func (e *emitter) when(cond operand, body func()) {
	e.add(bytecode.If, bytecode.NonZero, cond)
	e.nested(bytecode.EndIf, body)
}

// repeat runs body while test holds. A loop always leaves from its top: lavapipe 22 lets
// a thread that left from the bottom see what the body computes while others go on.
func (e *emitter) repeat(test func() operand, body func()) {
	e.hasLoops = true
	e.add(bytecode.Loop, 0)
	e.nested(bytecode.EndLoop, func() {
		e.add(bytecode.BreakC, 0, test())
		body()
	})
}

// variables gives values registers that can be written more than once, and returns their lanes.
func (e *emitter) variables(values []*ir.Value) []operand {
	for _, v := range values {
		lanes := make([]operand, v.Type.Lanes)
		for i := range lanes {
			lanes[i] = e.newLane(v.Type.Elem)
		}
		e.values[v.ID] = lanes
	}
	return e.flatten(values)
}

// assign moves all lanes as if at once, so some of from may be among to.
func (e *emitter) assign(to, from []operand) {
	if e.err != nil {
		return
	}
	written := map[uint32]bool{}
	for _, lane := range to {
		written[lane.Indices[0].Offset] = true
	}
	from = slices.Clone(from)
	for i, lane := range from {
		if lane.File == bytecode.Temp && written[lane.Indices[0].Offset] {
			aside := e.newRegister()
			aside.Selection, aside.Swizzle = lane.Selection, lane.Swizzle
			e.move(aside, lane)
			from[i] = aside
		}
	}
	for i, lane := range from {
		e.move(to[i], lane)
	}
}

func (e *emitter) conditional(in *ir.Instr) {
	results := e.variables(in.Results)
	arm := func(b *ir.Block) {
		e.block(b)
		e.assign(results, e.flatten(b.Yield))
	}
	e.when(e.scalar(in.Args[0]), func() {
		arm(in.Blocks[0])
		if otherwise := in.Blocks[1]; len(otherwise.Instrs)+len(otherwise.Yield) > 0 {
			e.add(bytecode.Else, 0)
			arm(otherwise)
		}
	})
}

func (e *emitter) loop(in *ir.Instr) {
	block := in.Blocks[0]
	block.Walk(e.noteWrite) // A later store precedes the barriers of the next turn.
	carried := e.variables(block.Params)
	args := e.flatten(in.Args)
	if in.Op == ir.While {
		again := e.newLane(tensor.Bool)
		carried = slices.Insert(carried, 0, again)
		e.assign(carried, slices.Insert(args, 0, number(-1)))
		e.repeat(func() operand { return again }, func() {
			e.block(block)
			e.assign(carried, e.flatten(block.Yield))
		})
	} else {
		i, end, step := carried[0], args[1], args[2]
		e.assign(carried, slices.Delete(args, 1, 3))
		e.repeat(func() operand { return e.op(bytecode.ILt, i, end) }, func() {
			e.block(block)
			e.assign(carried, slices.Insert(e.flatten(block.Yield), 0, e.op(bytecode.IAdd, i, step)))
		})
	}
	last := block.Params[len(block.Params)-len(in.Results):]
	for i, v := range in.Results {
		e.values[v.ID] = e.values[last[i].ID]
	}
}

// reportCut tries one last loop, which is cut if an earlier one was.
func (e *emitter) reportCut() {
	flag := &ir.Memory{Index: len(e.shader.Buffers)}
	e.shader.Buffers = append(slices.Clip(e.shader.Buffers), flag)
	e.shader.ReportsCut = true

	end := e.op(bytecode.IAdd, gridWord(zeroWord), number(2))
	i := e.op(bytecode.Mov, number(0))
	last := e.op(bytecode.Mov, number(0))
	e.repeat(func() operand { return e.op(bytecode.ULt, i, end) }, func() {
		e.move(last, i)
		e.move(i, e.op(bytecode.IAdd, i, number(1)))
	})
	e.when(e.op(bytecode.IEq, last, number(0)), func() { e.write(flag, number(0), []operand{number(1)}) })
}
