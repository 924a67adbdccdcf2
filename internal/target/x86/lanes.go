package x86

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
	"github.com/weft/weft/tensor"
)

const xmmBytes = 16

// ofGeneral returns the bits for an instruction that takes an integer of a size from a general register or memory.
func ofGeneral(size opcode) opcode {
	if size == wide {
		return wide | memory8
	}
	return memory4
}

func (s *selector) toVector(size opcode, x *value) *value { return s.unary(vmovd|ofGeneral(size), x) }

func (s *selector) toGeneral(size opcode, x *value) *value {
	return s.general(instr{}, func(d place, u []place) { s.asm.simd(vmovdStore|size, number(u[0]), 0, at(d)) }, x)
}

// asLane returns a scalar as a lane holds it.
func (s *selector) asLane(v *ir.Value) *value {
	if v.Type.Elem == tensor.Bool {
		return s.negate(s.Of(v))
	}
	return s.Of(v)
}

func (s *selector) inLaneZero(v *ir.Value) *value {
	if v.Type.Elem.IsFloat() {
		return s.Of(v)
	}
	return s.toVector(sizeOf(v.Type), s.asLane(v))
}

func (s *selector) arrange(in *ir.Instr) *value {
	x := s.Of(in.Args[0])
	from := in.Args[0].Type
	to := in.Results[0].Type
	switch in.Op {
	case ir.Splat:
		return s.splat(in.Args[0], lengthOf(to))
	case ir.Pack:
		return s.pack(in.Args, lengthOf(to))
	case ir.Extract:
		// AVX2 converts 64-bit integers a lane at a time, and loading one is quicker than extracting it.
		if address, ok := s.foldable[in.Args[0]]; ok && !s.AVX512 && isLong(to.Elem) && s.IsLocal(in.Args[0]) {
			address.Offset += int64(to.Elem.Bytes(int(in.Imm)))
			return s.loadIntoGeneral(mov|wide, address)
		}
		return s.extract(x, from, int(in.Imm))
	case machine.Half:
		return s.half(x, lengthOf(from), in.Imm)
	case machine.Join:
		return s.join(x, s.Of(in.Args[1]), lengthOf(to))
	}
	return s.swap(x, lengthOf(from), from.Elem.Bytes(int(in.Imm)))
}

// broadcastOf returns the instruction that spreads a scalar from memory or from lane 0.
func broadcastOf(t ir.Type) opcode {
	if t.Elem.Bits() == 64 {
		return vbroadcastsd
	}
	return vbroadcastss
}

func (s *selector) splat(x *ir.Value, length opcode) *value {
	if v := s.spread[x]; v != nil {
		return v
	}
	if s.AVX512 && x.Type.Elem.IsInteger() {
		op := vpbroadcastdFromGeneral | length | sizeOf(x.Type)
		return s.vector(0, func(d place, u []place) { s.asm.simd(op, number(d), 0, at(u[0])) }, s.Of(x))
	}
	return s.unary(broadcastOf(x.Type)|length, s.inLaneZero(x))
}

// half returns the lower half of a register of some length, or the upper if which is 1.
func (s *selector) half(x *value, length opcode, which uint64) *value {
	switch {
	case which == 0:
		return x
	case length == zmm:
		return s.reversed(vextractf32x8, x, 1)
	}
	return s.reversed(vextractf128|ymm, x, 1)
}

func (s *selector) join(lower, upper *value, length opcode) *value {
	if length == zmm {
		return s.binary(vinsertf32x8, lower, upper, 1)
	}
	return s.binary(vinsertf128, lower, upper, 1)
}

// swap exchanges neighbouring runs of some bytes.
func (s *selector) swap(x *value, length opcode, bytes int) *value {
	const neighbours, pairs = 0xb1, 0x4e // of the four parts that a shuffle sees
	switch {
	case bytes == 4:
		return s.unary(vpshufd|length, x, neighbours)
	case bytes == 8:
		return s.unary(vpshufd|length, x, pairs)
	case !s.AVX512:
		return s.binary(vperm2f128, x, x, 1)
	case length == ymm:
		return s.binary(vshuff32x4|ymm, x, x, 1)
	case bytes == xmmBytes:
		return s.binary(vshuff32x4|zmm, x, x, neighbours)
	}
	return s.binary(vshuff32x4|zmm, x, x, pairs)
}

func (s *selector) pack(scalars []*ir.Value, length opcode) *value {
	if length > xmm {
		half := len(scalars) / 2
		shorter := length - ymm
		return s.join(s.pack(scalars[:half], shorter), s.pack(scalars[half:], shorter), length)
	}
	v := s.inLaneZero(scalars[0])
	for i, x := range scalars[1:] {
		switch lane := byte(i + 1); x.Type.Elem {
		case tensor.Float32:
			v = s.binary(vinsertps, v, s.Of(x), lane<<4)
		case tensor.Float64:
			v = s.binary(vunpcklpd, v, s.Of(x))
		default:
			v = s.binary(vpinsrd|ofGeneral(sizeOf(x.Type)), v, s.asLane(x), lane)
		}
	}
	return v
}

func (s *selector) extract(x *value, t ir.Type, lane int) *value {
	perXMM := xmmBytes / t.Elem.Bytes(1)
	if lane >= perXMM {
		x = s.reversed(vextractf128|lengthOf(t), x, byte(lane/perXMM))
		lane %= perXMM
	}
	const upperPair = 0xee
	switch {
	case t.Elem.IsInteger():
		return s.general(instr{}, func(d place, u []place) {
			s.asm.simd(vpextrd|sizeOf(t), number(u[0]), 0, at(d), byte(lane))
		}, x)
	case lane == 0:
		return x
	case t.Elem == tensor.Float64:
		return s.unary(vpshufd, x, upperPair)
	}
	return s.unary(vpshufd, x, byte(lane))
}
