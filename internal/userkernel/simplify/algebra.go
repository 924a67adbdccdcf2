package simplify

import (
	"math"
	"math/bits"

	"github.com/weft/weft/internal/ir"
)

func (s *simplifier) laneWise(in *ir.Instr, args values) *ir.Value {
	x := args[0]
	switch {
	case in.Op == ir.Select:
		return s.choose(x, args[1], args[2])
	case x.Type == ir.Bool && in.Op == ir.Not:
		return s.not(x)
	case x.Type == ir.Bool && (in.Op == ir.And || in.Op == ir.Or):
		return s.logical(in.Op, x, args[1])
	case x.Type == ir.U32 && in.Op == ir.Max && args[1] == s.Bits(ir.U32, 0):
		return x
	case x.Type == ir.U32 && in.Op == ir.Lt:
		if limit, ok := args[1].Constant(); ok && s.bound(x) < limit {
			return s.truth(true)
		}
	case x.Type == ir.U32 && (in.Op == ir.Div || in.Op == ir.Rem):
		if d, ok := args[1].Constant(); ok && bits.OnesCount64(d) == 1 && in.Op == ir.Div {
			return s.OpInt(ir.Shr, x, bits.TrailingZeros64(d))
		} else if ok && bits.OnesCount64(d) == 1 {
			return s.OpInt(ir.And, x, int(d-1))
		}
	}
	return s.LaneWise(in, args...)
}

func (s *simplifier) not(x *ir.Value) *ir.Value {
	if x.Is(ir.Not) {
		return x.Def.Args[0]
	}
	return s.Op(ir.Not, x)
}

func opposite(x, y *ir.Value) bool {
	return x.Is(ir.Not) && x.Def.Args[0] == y || y.Is(ir.Not) && y.Def.Args[0] == x
}

func (s *simplifier) logical(op ir.Op, x, y *ir.Value) *ir.Value {
	switch {
	case x == y:
		return x
	case opposite(x, y):
		return s.truth(op == ir.Or)
	}
	return s.Op(op, x, y)
}

func (s *simplifier) choose(cond, x, y *ir.Value) *ir.Value {
	switch {
	case cond.Is(ir.Not):
		return s.choose(cond.Def.Args[0], y, x)
	case x.Is(ir.Select) && x.Def.Args[0] == cond:
		return s.choose(cond, x.Def.Args[1], y)
	case y.Is(ir.Select) && y.Def.Args[0] == cond:
		return s.choose(cond, x, y.Def.Args[2])
	case x.Is(ir.Select) && x.Def.Args[1] == y:
		return s.choose(s.logical(ir.And, cond, s.not(x.Def.Args[0])), x.Def.Args[2], y)
	case x.Is(ir.Select) && x.Def.Args[2] == y:
		return s.choose(s.logical(ir.And, cond, x.Def.Args[0]), x.Def.Args[1], y)
	case x.Type != ir.Bool || x == y:
	case x == s.truth(true):
		return s.logical(ir.Or, cond, y)
	case x == s.truth(false):
		return s.logical(ir.And, s.not(cond), y)
	case y == s.truth(true):
		return s.logical(ir.Or, s.not(cond), x)
	case y == s.truth(false):
		return s.logical(ir.And, cond, x)
	}
	return s.Select(cond, x, y)
}

// decided looks through the selects whose conditions are known.
func (s *simplifier) decided(v *ir.Value) *ir.Value {
	for v.Is(ir.Select) {
		holds, known := s.facts[v.Def.Args[0]]
		if !known {
			break
		}
		if holds {
			v = v.Def.Args[1]
		} else {
			v = v.Def.Args[2]
		}
	}
	return v
}

// bound returns a number that a 32-bit integer, read as unsigned, never exceeds.
func (s *simplifier) bound(v *ir.Value) uint64 {
	if _, ok := s.bounds[v]; !ok {
		s.bounds[v] = min(s.deriveBound(v), math.MaxUint32)
	}
	return s.bounds[v]
}

func (s *simplifier) deriveBound(v *ir.Value) uint64 {
	in := v.Def
	if in == nil || v.Type != ir.U32 && v.Type != ir.I32 {
		return math.MaxUint32
	}
	arg := func(i int) uint64 { return s.bound(in.Args[i]) }
	switch unsigned := v.Type == ir.U32; {
	case in.Op == ir.Const:
		return in.Imm
	case in.Op == ir.ThreadID:
		return uint64(s.Kernel.GroupSize[in.Imm] - 1)
	case in.Op == ir.Bitcast:
		return arg(0)
	case in.Op == ir.Add:
		return arg(0) + arg(1)
	case in.Op == ir.Mul:
		return arg(0) * arg(1)
	case in.Op == ir.And, in.Op == ir.Min && unsigned:
		return min(arg(0), arg(1))
	case in.Op == ir.Or, in.Op == ir.Xor:
		return 1<<bits.Len64(arg(0)|arg(1)) - 1
	case in.Op == ir.Select:
		return max(arg(1), arg(2))
	case in.Op == ir.Rem && unsigned:
		return min(arg(0), max(arg(1), 1)-1)
	case in.Op == ir.Shl && arg(1) < 32:
		return arg(0) << arg(1)
	case in.Op == ir.Shr && unsigned && in.Args[1].Is(ir.Const):
		return arg(0) >> (arg(1) % 32)
	case in.Op == ir.Div && unsigned && in.Args[1].Is(ir.Const):
		return arg(0) / max(arg(1), 1)
	}
	return math.MaxUint32
}
