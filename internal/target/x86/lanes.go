package x86

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
	"github.com/weft/weft/tensor"
)

func (s *selector) toVector(size opcode, x *value) *value { return s.unary(vmovd|size, x) }

func (s *selector) toGeneral(size opcode, x *value) *value {
	return s.general(instr{}, func(d place, u []place) { s.asm.vex(vmovdStore|size, number(u[0]), 0, at(d)) }, x)
}

// reversed adds an instruction whose result is its second operand.
func (s *selector) reversed(op opcode, x *value, immediate byte) *value {
	return s.vector(0, func(d place, u []place) { s.asm.vex(op, number(u[0]), 0, at(d), immediate) }, x)
}

// laneBits returns a scalar as a lane holds it.
func (s *selector) laneBits(v *ir.Value) *value {
	if v.Type.Elem == tensor.Bool {
		return s.negate(s.Of(v))
	}
	return s.Of(v)
}

func (s *selector) inLaneZero(v *ir.Value) *value {
	if v.Type.Elem.IsFloat() {
		return s.Of(v)
	}
	return s.toVector(0, s.laneBits(v))
}

func (s *selector) arrange(in *ir.Instr) *value {
	switch in.Op {
	case ir.Splat:
		if v := s.spread[in.Args[0]]; v != nil {
			return v
		}
		return s.unary(vbroadcastss|ymm, s.inLaneZero(in.Args[0]))
	case ir.Pack:
		return s.binary(vinsertf128, s.packHalf(in.Args[:4]), s.packHalf(in.Args[4:]), 1)
	case ir.Extract:
		return s.extract(s.Of(in.Args[0]), byte(in.Imm), in.Results[0].Type)
	}
	x := s.Of(in.Args[0])
	switch in.Imm {
	case 1:
		return s.unary(vpshufd|ymm, x, 0xb1)
	case 2:
		return s.unary(vpshufd|ymm, x, 0x4e)
	}
	return s.binary(vperm2f128, x, x, 1)
}

func (s *selector) packHalf(scalars []*ir.Value) *value {
	v := s.inLaneZero(scalars[0])
	for i, x := range scalars[1:] {
		if lane := byte(i + 1); x.Type.Elem.IsFloat() {
			v = s.binary(vinsertps, v, s.Of(x), lane<<4)
		} else {
			v = s.binary(vpinsrd, v, s.laneBits(x), lane)
		}
	}
	return v
}

func (s *selector) extract(x *value, lane byte, t ir.Type) *value {
	if lane >= 4 {
		x, lane = s.reversed(vextractf128, x, 1), lane-4
	}
	switch {
	case t.Elem.IsFloat() && lane == 0:
		return x
	case t.Elem.IsFloat():
		return s.unary(vpshufd, x, lane)
	}
	v := s.general(instr{}, func(d place, u []place) { s.asm.vex(vpextrd, number(u[0]), 0, at(d), lane) }, x)
	if t.Elem == tensor.Bool {
		return s.withImmediate(and, v, 1)
	}
	return v
}

// narrowTo16 puts the low half of each lane in the low half of a register.
func (s *selector) narrowTo16(x *value) *value {
	const first, second = 0x05040100, 0x0d0c0908
	return s.unary(vpermq, s.binary(vpshufb|ymm, x, s.Lanes(first, second, 0, 0)), 0x08)
}

// narrowTo8 puts the low byte of each lane in the low quarter of a register.
func (s *selector) narrowTo8(x *value) *value {
	const lowBytes = 0x0c080400
	x = s.binary(vpshufb|ymm, x, s.Lanes(lowBytes))
	return s.binary(vpunpckldq, x, s.reversed(vextractf128, x, 1))
}

const nearestEven = 0

func (s *selector) convert(in *ir.Instr) *value {
	x, from, to := s.Of(in.Args[0]), in.Args[0].Type, in.Results[0].Type
	if to.Lanes > 1 {
		switch {
		case in.Op == ir.ToHalf:
			return s.unary(vpmovzxwd|ymm, s.reversed(vcvtps2ph|ymm, x, nearestEven))
		case in.Op == ir.FromHalf:
			return s.unary(vcvtph2ps|ymm, s.narrowTo16(x))
		case in.Op == truncate:
			return s.unary(vcvttps2dq|ymm, x)
		case in.Op == ir.Convert && to.Elem.IsFloat():
			return s.unary(vcvtdq2ps|ymm, x)
		}
		return x
	}
	switch {
	case in.Op == ir.ToHalf:
		return s.fromOne(movzxWord, s.toGeneral(0, s.reversed(vcvtps2ph, x, nearestEven)))
	case in.Op == ir.FromHalf:
		return s.unary(vcvtph2ps, s.toVector(0, x))
	case in.Op == truncate:
		return s.general(instr{Memory: 1}, func(d place, u []place) {
			s.asm.vex(vcvtts2si|formOf(from)|sizeOf(to), number(d), 0, at(u[0]))
		}, x)
	case in.Op == ir.Bitcast && machine.ClassOf(to) == x.Class:
		return x
	case in.Op == ir.Bitcast && to.Elem.IsFloat():
		return s.toVector(sizeOf(to), x)
	case in.Op == ir.Bitcast:
		return s.toGeneral(sizeOf(to), x)
	case from.Elem.IsFloat():
		return s.binary(vcvtps2pd|formOf(from), x, x)
	case to.Elem.IsFloat():
		return s.binary(vcvtsi2s|formOf(to)|sizeOf(from), s.Lanes(0), x)
	case from.Elem == tensor.Int32 && sizeOf(to) == wide:
		return s.Widen(x)
	case sizeOf(from) > sizeOf(to):
		return s.fromOne(mov, x)
	}
	return x
}
