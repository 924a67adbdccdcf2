package vectorise

import (
	"slices"

	"github.com/weft/weft/internal/ir"
)

// shape says how a value differs between the threads of a wave. Unless it is
// varying, lane i holds a scalar plus i times stride, and only that scalar is computed.
type shape struct {
	known, varying bool
	stride         int32 // 0 for a uniform value; only 32-bit integers have another
}

var (
	uniform = shape{known: true}
	varying = shape{known: true, varying: true}
)

func (s shape) join(other shape) shape {
	switch {
	case !s.known || s == other:
		return other
	case !other.known:
		return s
	}
	return varying
}

// analysis finds shapes, by starting from the best and making them worse until nothing changes.
type analysis struct {
	shapes    []shape
	threadIDs [3]shape
	changed   bool
}

func analyse(k *ir.Kernel, lanes int) []shape {
	a := analysis{shapes: make([]shape, k.NumValues), threadIDs: threadShapes(k.GroupSize, lanes)}
	for a.changed = true; a.changed; {
		a.changed = false
		a.block(k.Body)
	}
	return a.shapes
}

func threadShapes(size [3]int, lanes int) [3]shape {
	switch {
	case size[0]%lanes == 0 || size[1]*size[2] == 1:
		return [3]shape{{known: true, stride: 1}, uniform, uniform}
	case size[0]*size[1]%lanes == 0 || size[2] == 1:
		return [3]shape{varying, varying, uniform}
	}
	return [3]shape{varying, varying, varying}
}

func (a *analysis) of(v *ir.Value) shape { return a.shapes[v.ID] }

func (a *analysis) widen(v *ir.Value, s shape) {
	if s = a.of(v).join(s); s != a.of(v) {
		a.shapes[v.ID], a.changed = s, true
	}
}

func (a *analysis) block(b *ir.Block) {
	for _, in := range b.Instrs {
		switch in.Op {
		case ir.If:
			a.block(in.Blocks[0])
			a.block(in.Blocks[1])
			for i, v := range in.Results {
				a.widen(v, a.after(in.Args[0], a.of(in.Blocks[0].Yield[i]).join(a.of(in.Blocks[1].Yield[i]))))
			}
		case ir.While:
			body := in.Blocks[0]
			for i, param := range body.Params {
				a.widen(param, a.of(in.Args[i]))
			}
			a.block(body)
			// The threads still in a loop have made the same turns, so its counter stays uniform.
			for i, param := range body.Params {
				a.widen(param, a.of(body.Yield[1+i]))
				a.widen(in.Results[i], a.after(body.Yield[0], a.of(param)))
			}
		default:
			for _, v := range in.Results {
				a.widen(v, a.result(in))
			}
		}
	}
}

// after returns the shape of a result of control flow that cond steers.
func (a *analysis) after(cond *ir.Value, s shape) shape {
	if a.of(cond).varying {
		return varying
	}
	return s
}

func (a *analysis) result(in *ir.Instr) shape {
	switch in.Op {
	case ir.ThreadID:
		return a.threadIDs[in.Imm]
	case ir.Atomic:
		return varying
	case ir.Load:
		if in.Access.Memory.Space == ir.Private || slices.ContainsFunc(in.Args, func(v *ir.Value) bool { return a.of(v) != uniform }) {
			return varying
		}
	case ir.Ballot, ir.Members:
		return uniform
	case ir.Shuffle:
		return shape{known: true, varying: a.of(in.Args[1]) != uniform}
	}
	allUniform := true
	for _, arg := range in.Args {
		if a.of(arg).varying {
			return varying
		}
		allUniform = allUniform && a.of(arg) == uniform
	}
	if allUniform {
		return uniform
	}
	if t := in.Results[0].Type; t != ir.I32 && t != ir.U32 {
		return varying
	}
	x, y := a.of(in.Args[0]).stride, a.of(in.Args[len(in.Args)-1]).stride
	factor, constant := in.Args[len(in.Args)-1].Constant()
	switch {
	case in.Op == ir.Bitcast:
	case in.Op == ir.Add:
		x += y
	case in.Op == ir.Sub:
		x -= y
	case in.Op == ir.Mul && constant:
		x *= int32(factor)
	case in.Op == ir.Shl && constant:
		x <<= factor % 32
	default:
		return varying
	}
	return shape{known: true, stride: x}
}
