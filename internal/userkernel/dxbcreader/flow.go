package dxbcreader

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
)

// Kernel IR has no jumps. So each construct that can be left has a flag that says whether the thread is
// still in it. A jump clears the flags of all that it leaves, and what follows runs under the innermost.

type construct uint8

const (
	function construct = iota // left by ret
	loop                      // left by break
	turn                      // of a loop, left by continue
	cases                     // of a switch, left by break
)

// maxConstructs allows for 32 nested calls beside the nesting within a subroutine.
const maxConstructs = 4 * bytecode.MaxNesting

// statement is an instruction, with the blocks that it opens.
type statement struct {
	*instruction
	body, otherwise []statement
}

// parser makes a tree of instructions.
type parser struct {
	*reader
	rest []*instruction
}

// parse returns the main function, and notes the subroutines.
func (r *reader) parse(code []*instruction) []statement {
	p := parser{r, code}
	main := p.block(0)
	r.subroutines = map[uint32][]statement{}
	for len(p.rest) > 0 {
		label := p.expect(bytecode.Label)
		r.subroutines[r.registerOf(label.Operands[0]).number] = p.block(0)
	}
	return main
}

func (p *parser) isAt(opcodes ...bytecode.Opcode) bool {
	return len(p.rest) > 0 && slices.Contains(opcodes, p.rest[0].Opcode)
}

func (p *parser) expect(opcode bytecode.Opcode) *instruction {
	if !p.isAt(opcode) {
		p.malformed("its blocks do not nest; %v should come next", opcode)
	}
	p.current = p.rest[0]
	p.rest = p.rest[1:]
	return p.current
}

// block takes statements up to the instruction that ends it.
func (p *parser) block(depth int) (block []statement) {
	if depth > bytecode.MaxNesting {
		p.malformed("it is nested more than %d deep", bytecode.MaxNesting)
	}
	for len(p.rest) > 0 && !p.isAt(bytecode.Else, bytecode.EndIf, bytecode.EndLoop, bytecode.Case, bytecode.Default, bytecode.EndSwitch, bytecode.Label) {
		s := statement{instruction: p.expect(p.rest[0].Opcode)}
		switch s.Opcode {
		case bytecode.If:
			s.body = p.block(depth + 1)
			if p.isAt(bytecode.Else) {
				p.expect(bytecode.Else)
				s.otherwise = p.block(depth + 1)
			}
			p.expect(bytecode.EndIf)
		case bytecode.Loop:
			s.body = p.block(depth + 1)
			p.expect(bytecode.EndLoop)
		case bytecode.Switch:
			for p.isAt(bytecode.Case, bytecode.Default) {
				label := p.expect(p.rest[0].Opcode)
				s.body = append(s.body, statement{instruction: label, body: p.block(depth + 1)})
			}
			p.expect(bytecode.EndSwitch)
		}
		block = append(block, s)
	}
	return block
}

// within runs body in a new construct.
func (r *reader) within(c construct, body func()) {
	if len(r.constructs) > maxConstructs {
		unsupported("recursion, or calls and loops that are nested more than %d deep", maxConstructs)
	}
	r.constructs = append(r.constructs, c)
	r.slots = append(r.slots, r.truth(true))
	body()
	r.constructs = r.constructs[:len(r.constructs)-1]
	r.slots = r.slots[:len(r.slots)-1]
}

// flags returns the slots of the open constructs, outermost first.
func (r *reader) flags() []scalar { return r.slots[4*r.temps:] }

func (r *reader) isRunning() scalar { return r.slots[len(r.slots)-1] }

// run translates a block for threads that are all running at its start.
func (r *reader) run(block []statement) {
	straight := func() {
		for len(block) > 0 && r.isRunning() == r.truth(true) {
			next := block[0]
			block = block[1:]
			r.statement(next)
		}
	}
	for straight(); len(block) > 0 && r.isRunning() != r.truth(false); {
		r.whereRunning(r.isRunning(), straight)
	}
}

// whereRunning runs body under a condition that holds only for running threads.
func (r *reader) whereRunning(cond scalar, body func()) {
	before := slices.Clone(r.flags())
	r.when(cond, func() {
		for i := range before {
			r.flags()[i] = r.truth(true)
		}
		body()
		for i, flag := range r.flags() {
			if flag == r.truth(true) {
				r.flags()[i] = before[i] // It is the same here, and the branch then need not yield it.
			}
		}
	})
}

func (r *reader) statement(s statement) {
	r.current = s.instruction
	r.spend(1)
	switch s.Opcode {
	case bytecode.Nop:
	case bytecode.If:
		r.branch(r.test(s.instruction), func() { r.run(s.body) }, func() { r.run(s.otherwise) })
	case bytecode.Loop:
		r.loop(s.body)
	case bytecode.Switch:
		r.choose(s)
	case bytecode.Break, bytecode.BreakC:
		r.leave(r.test(s.instruction), loop, cases)
	case bytecode.Continue, bytecode.ContinueC:
		r.leave(r.test(s.instruction), turn)
	case bytecode.Ret, bytecode.RetC:
		r.leave(r.test(s.instruction), function)
	case bytecode.Call:
		r.call(s.Operands[0])
	case bytecode.CallC:
		r.when(r.test(s.instruction), func() { r.call(s.Operands[1]) })
	case bytecode.Sync:
		r.synchronise(s.Controls)
	default:
		r.execute(s.instruction)
	}
}

// test returns the condition of an instruction. Without an operand it always holds.
func (r *reader) test(in *instruction) scalar {
	if len(in.Operands) == 0 {
		return r.truth(true)
	}
	cond := r.isSet(r.read(in.Operands[0], 0))
	if in.Controls&bytecode.NonZero == 0 {
		return r.not(cond)
	}
	return cond
}

// leave takes the threads for which cond holds out of the innermost construct of some kinds.
func (r *reader) leave(cond scalar, kinds ...construct) {
	for i, c := range slices.Backward(r.constructs) {
		r.flags()[i] = r.not(cond)
		if slices.Contains(kinds, c) {
			return
		} else if c == function {
			r.malformed("it is in no loop")
		}
	}
}

func (r *reader) call(label operand) {
	body, ok := r.subroutines[r.registerOf(label).number]
	if !ok {
		r.malformed("there is no such subroutine")
	}
	r.within(function, func() { r.run(body) })
}

// choose enters the cases from the one that matches, and a break leaves the rest.
func (r *reader) choose(s statement) {
	selector := r.read(s.Operands[0], 0)
	matches := make([]scalar, len(s.body))
	matchesAny := r.truth(false)
	for i, c := range s.body {
		if c.Opcode == bytecode.Case {
			matches[i] = r.Op(ir.Eq, selector, r.read(c.Operands[0], 0))
			matchesAny = r.Op(ir.Or, matchesAny, matches[i])
		}
	}
	r.within(cases, func() {
		entered := r.truth(false)
		for i, c := range s.body {
			if c.Opcode == bytecode.Default {
				matches[i] = r.not(matchesAny)
			}
			entered = r.Op(ir.Or, entered, matches[i])
			if len(c.body) > 0 {
				r.whereRunning(r.Op(ir.And, entered, r.isRunning()), func() { r.run(c.body) })
			}
		}
	})
}

func (r *reader) synchronise(controls uint32) {
	waits := controls&bytecode.SyncThreads != 0
	if !waits || controls&bytecode.SyncDeviceMemory != 0 {
		r.Fence()
	}
	if waits {
		r.Barrier()
	}
}
