package ptx

import (
	"maps"
	"slices"
	"strconv"

	"github.com/weft/weft/internal/ir"
)

func (w *writer) control(in *ir.Instr) bool {
	switch in.Op {
	case ir.If:
		w.branch(in)
	case ir.For:
		w.countedLoop(in)
	case ir.While:
		w.openLoop(in)
	default:
		return false
	}
	return true
}

func (w *writer) newLabel() string {
	w.labels++
	return "$L" + strconv.Itoa(w.labels)
}

func (w *writer) mark(label string) { w.text = append(append(w.text, label...), ":\n"...) }

func (w *writer) nested(block *ir.Block) {
	outer, addresses := w.block, w.addresses
	w.block, w.addresses = block, maps.Clone(addresses)
	for _, in := range block.Instrs {
		w.instruction(in)
	}
	w.block, w.addresses = outer, addresses
}

// assign moves values into the registers of variables, all at the same moment.
func (w *writer) assign(variables, values []*ir.Value) {
	if w.err != nil {
		return
	}
	written := map[string]bool{}
	for _, v := range variables {
		for _, register := range w.lanes(v) {
			written[register] = true
		}
	}
	var moves [][3]string
	for i, v := range variables {
		mov := "mov." + bitsOf(v.Type.Elem)
		for lane, to := range w.lanes(v) {
			from := w.lane(values[i], lane)
			if from == to {
				continue
			}
			if written[from] {
				from = w.compute(classOf(v.Type.Elem), mov, from)
			}
			moves = append(moves, [3]string{mov, to, from})
		}
	}
	for _, move := range moves {
		w.line(move[0], move[1], move[2])
	}
}

func (w *writer) branch(in *ir.Instr) {
	for _, v := range in.Results {
		w.define(v)
	}
	otherwise, end := w.newLabel(), w.newLabel()
	w.line("@!"+w.scalar(in.Args[0])+" bra", otherwise)
	w.nested(in.Blocks[0])
	w.assign(in.Results, in.Blocks[0].Yield)
	w.line("bra", end)
	w.mark(otherwise)
	w.nested(in.Blocks[1])
	w.assign(in.Results, in.Blocks[1].Yield)
	w.mark(end)
}

// carry gives a loop's parameters their first values. Its results share their registers.
func (w *writer) carry(params, first, results []*ir.Value) {
	for i, v := range params {
		w.values[results[i].ID] = w.define(v)
	}
	w.assign(params, first)
}

func (w *writer) countedLoop(in *ir.Instr) {
	body := in.Blocks[0]
	t := typeOf(in.Args[0].Type.Elem)
	counter, end := w.define(body.Params[0])[0], w.scalar(in.Args[1])
	w.line("mov."+t, counter, w.scalar(in.Args[0]))
	w.carry(body.Params[1:], in.Args[3:], in.Results)
	top, exit := w.newLabel(), w.newLabel()
	w.line("@"+w.compute(predicate, "setp.ge."+t, counter, end)+" bra", exit)
	w.mark(top)
	if !gainsByUnrolling(body) {
		w.line(`.pragma "nounroll"`)
	}
	w.nested(body)
	w.assign(body.Params[1:], body.Yield)
	w.line("add."+t, counter, counter, w.scalar(in.Args[2]))
	w.line("@"+w.compute(predicate, "setp.lt."+t, counter, end)+" bra", top)
	w.mark(exit)
}

// gainsByUnrolling picks short loops of plain code. Unrolling others only slows the compiler.
func gainsByUnrolling(body *ir.Block) bool {
	return len(body.Instrs) < 64 && !slices.ContainsFunc(body.Instrs, func(in *ir.Instr) bool {
		return len(in.Results) != 1 && in.Op != ir.Store || len(in.Blocks) > 0
	})
}

func (w *writer) openLoop(in *ir.Instr) {
	body := in.Blocks[0]
	w.carry(body.Params, in.Args, in.Results)
	top := w.newLabel()
	w.mark(top)
	w.nested(body)
	if w.err != nil {
		return
	}
	again := w.compute(predicate, "mov.pred", w.scalar(body.Yield[0])) // It may be a parameter, which changes next.
	w.assign(body.Params, body.Yield[1:])
	w.line("@"+again+" bra", top)
}
