package arm64

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// signOf returns the bit that makes an instruction take t's lanes as unsigned.
func signOf(t ir.Type) opcode { return bySign(t, 0, unsigned) }

var laneOps = map[ir.Op]opcode{
	ir.Add: addV, ir.Sub: subV, ir.Mul: mulV, ir.Abs: absV, ir.And: andV, ir.Or: orrV, ir.Xor: eorV, ir.Not: notV,
}

func (s *selector) laneWise(in *ir.Instr, t ir.Type) *value {
	args := s.All(in.Args)
	sign := signOf(t)
	eq, gt, ge := cmeqV, cmgtV|sign, cmgeV|sign
	if t.Elem.IsFloat() {
		if ops, ok := floatOps[in.Op]; ok {
			return s.vector(ops[1], args...)
		}
		eq, gt, ge = fcmeqV, fcmgtV, fcmgeV
	} else if op, ok := laneOps[in.Op]; ok {
		return s.vector(op, args...)
	}
	switch in.Op {
	case ir.Eq:
		return s.vector(eq, args...)
	case ir.Ne:
		return s.vector(notV, s.vector(eq, args...))
	case ir.Lt:
		return s.vector(gt, args[1], args[0])
	case ir.Le:
		return s.vector(ge, args[1], args[0])
	case ir.Select:
		return s.updated(bsl, args[0], args[1:]...)
	case ir.FMA:
		for i, factor := range in.Args[:2] {
			if factor.Is(ir.Splat) {
				return s.updated(fmlaByLane, args[2], args[1-i], s.Of(factor.Def.Args[0]))
			}
		}
		return s.updated(fmlaV, args[2], args[:2]...)
	case ir.DotS16:
		return s.vector(addV, args[2], s.vector(addpV, s.vector(smullH, args[:2]...), s.vector(smull2H, args[:2]...)))
	case ir.DotS8S8, ir.DotU7S8:
		return s.byteDot(args[0], args[1], args[2])
	case ir.Min:
		return s.vector(sminV|sign, args...)
	case ir.Max:
		return s.vector(smaxV|sign, args...)
	case ir.MulHi:
		return s.vector(uzp2V, s.vector(smullV|sign, args...), s.vector(smull2V|sign, args...))
	case ir.Shl, ir.Shr:
		return s.shiftLanes(in.Op, sign, args[0], in.Args[1])
	}
	return s.Refuse(in)
}

func (s *selector) byteDot(x, y, sum *value) *value {
	if s.DotProduct {
		return s.updated(sdot, sum, x, y)
	}
	lower := s.vector(saddlpH, s.vector(smullB, x, y))
	upper := s.vector(saddlpH, s.vector(smull2B, x, y))
	return s.vector(addV, sum, s.vector(addpV, lower, upper))
}

func (s *selector) shiftLanes(op ir.Op, sign opcode, x *value, count *ir.Value) *value {
	switch c, ok := count.Constant(); {
	case ok && c%32 == 0:
		return x
	case ok && op == ir.Shl:
		return s.vector(shlByV|opcode(c%32)<<16, x)
	case ok:
		return s.vector(sshrByV|sign|opcode(64-c%32)<<16, x)
	}
	by := s.vector(andV, s.Of(count), s.Lanes(31))
	if op == ir.Shr {
		by = s.vector(negV, by)
	}
	return s.vector(sshlV|sign, x, by)
}

func (s *selector) convertLanes(op ir.Op, x *value, from, to ir.Type) *value {
	switch {
	case op == ir.ToHalf:
		return s.vector(sxtlFromH|unsigned, s.vector(fcvtn, x))
	case op == ir.FromHalf:
		return s.vector(fcvtl, s.vector(xtnToH, x))
	case op == ir.Convert && from.Elem.IsFloat():
		return s.vector(fcvtzsV|signOf(to), x)
	case op == ir.Convert && to.Elem.IsFloat():
		return s.vector(scvtfV|signOf(from), x)
	}
	return x
}

// laneBits returns a scalar as a lane holds it.
func (s *selector) laneBits(v *ir.Value) *value {
	if v.Type.Elem == tensor.Bool {
		return s.general(sub, s.Constant(ir.U32, 0), s.Of(v))
	}
	return s.Of(v)
}

func (s *selector) arrange(in *ir.Instr) *value {
	t := in.Results[0].Type
	x := in.Args[0]
	dup, ins := dupGeneral, insGeneral
	if t.Elem.IsFloat() {
		dup, ins = dupLane, insLane
	}
	switch lane := opcode(in.Imm) << 19; {
	case in.Op == ir.Splat:
		return s.vector(dup, s.laneBits(x))
	case in.Op == ir.Pack:
		v := s.vector(dup, s.laneBits(x))
		for i, x := range in.Args[1:] {
			v = s.updated(ins|opcode(i+1)<<19, v, s.laneBits(x))
		}
		return v
	case in.Op == ir.Extract && t.Elem.IsFloat():
		return s.vector(dupLane|lane, s.Of(x))
	case in.Op == ir.Extract && t.Elem == tensor.Bool:
		return s.general(and, s.general(umov|lane, s.Of(x)), s.Constant(ir.U32, 1))
	case in.Op == ir.Extract:
		return s.general(umov|lane, s.Of(x))
	case in.Imm == 1:
		return s.vector(rev64V, s.Of(x))
	}
	return s.vector(swapHalves, s.Of(x), s.Of(x))
}
