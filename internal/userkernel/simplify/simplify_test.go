package simplify

import (
	"testing"

	"github.com/weft/weft/internal/ir"
)

// The store turns out to be dead only in the pass before the one that reshapes
// loops, which then meets a bounds check whose length it has not built.
func TestLoopWhoseLoadIsFoundDeadLate(t *testing.T) {
	b := ir.NewBuilder("", ir.Threads, ir.Capabilities{})
	in, out := ir.Access{Memory: b.Buffer(true), Elem: ir.U32.Elem}, ir.Access{Memory: b.Buffer(false), Elem: ir.U32.Elem}
	first, zero := b.Int(ir.I32, 0), b.Int(ir.U32, 0)
	count, length := b.Load(in, 1, first, nil), b.Load(in, 1, b.Int(ir.I32, 1), nil)
	never := b.While(values{b.Bits(ir.Bool, 0)}, func(flag values) (*ir.Value, values) {
		return b.OpInt(ir.Ne, b.Load(out, 1, first, nil), 0), values{b.Op(ir.And, flag[0], flag[0])}
	})[0]
	sum := b.While(values{zero, zero}, func(carried values) (*ir.Value, values) {
		i, again := carried[0], b.Op(ir.Lt, carried[0], count)
		return again, b.IfElse(again, func() values {
			return values{b.OpInt(ir.Add, i, 1), b.Add(carried[1], b.Load(in, 1, b.Bitcast(i, ir.I32.Elem), b.Op(ir.Lt, i, length)))}
		}, func() values { return carried })
	})[1]
	b.Store(out, first, sum, never)

	k := Kernel(b.Finish(), b.Caps)
	if err := ir.Verify(k, b.Caps); err != nil {
		t.Fatal(err)
	}
	k.Body.Walk(func(in *ir.Instr) {
		if in.Op == ir.Store {
			t.Errorf("the store is still there:\n%v", k)
		}
	})
}
