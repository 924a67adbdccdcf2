package x86

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
	"github.com/weft/weft/tensor"
)

const nearestEven = 0

// laneConversions holds the instruction from one type to another. Those to
// integers truncate. Each takes the length of the longer of its two vectors.
var laneConversions = map[[2]tensor.DType]opcode{
	{tensor.Float32, tensor.Float64}: vcvtps2pd | memoryHalf,
	{tensor.Float64, tensor.Float32}: vcvtpd2ps,
	{tensor.Float32, tensor.Int32}:   vcvttps2dq,
	{tensor.Float32, tensor.Int64}:   vcvttps2qq,
	{tensor.Float64, tensor.Int32}:   vcvttpd2dq,
	{tensor.Float64, tensor.Int64}:   vcvttpd2qq,
	{tensor.Int32, tensor.Float32}:   vcvtdq2ps,
	{tensor.Int32, tensor.Float64}:   vcvtdq2pd,
	{tensor.Uint32, tensor.Float32}:  vcvtudq2ps,
	{tensor.Uint32, tensor.Float64}:  vcvtudq2pd,
	{tensor.Int64, tensor.Float32}:   vcvtqq2ps,
	{tensor.Int64, tensor.Float64}:   vcvtqq2pd,
	{tensor.Uint64, tensor.Float32}:  vcvtuqq2ps,
	{tensor.Uint64, tensor.Float64}:  vcvtuqq2pd,
	{tensor.Int32, tensor.Int64}:     vpmovsxdq,
	{tensor.Int32, tensor.Uint64}:    vpmovsxdq,
	{tensor.Uint32, tensor.Int64}:    vpmovzxdq,
	{tensor.Uint32, tensor.Uint64}:   vpmovzxdq,
}

func isLong(t tensor.DType) bool { return t == tensor.Int64 || t == tensor.Uint64 }

// lacksConversion implements machine.Rules.IsScalar for AVX2.
func lacksConversion(from, to tensor.DType) bool {
	return isLong(from) && to.IsFloat() || from.IsFloat() && isLong(to) || from == tensor.Float64 && to == tensor.Uint32
}

func (s *selector) convertLanes(op ir.Op, x *value, from, to ir.Type) *value {
	const evenLanes = 0x08
	length := max(lengthOf(from), lengthOf(to))
	conversion, converts := laneConversions[[2]tensor.DType{from.Elem, to.Elem}]
	switch {
	case op == ir.Bitcast:
		return x
	case op == ir.ToHalf:
		return s.unary(vpmovzxwd|length, s.reversed(vcvtps2ph|length, x, nearestEven))
	case op == ir.FromHalf:
		return s.unary(vcvtph2ps|length, s.narrowTo16(x, length))
	case converts:
		return s.unary(conversion|length, x)
	case from.Elem.Bits() == to.Elem.Bits():
		return x
	case s.AVX512:
		return s.reversed(vpmovqd|length, x)
	}
	return s.unary(vpermq, s.unary(vpshufd|ymm, x, evenLanes), evenLanes)
}

// narrowTo16 puts the low half of each lane in the low half of a register.
func (s *selector) narrowTo16(x *value, length opcode) *value {
	if s.AVX512 {
		return s.reversed(vpmovdw|length, x)
	}
	const first, second = 0x05040100, 0x0d0c0908
	return s.unary(vpermq, s.binary(vpshufb|ymm, x, s.Lanes(first, second, 0, 0)), 0x08)
}

// narrowTo8 puts the low byte of each lane in the low quarter of a register, with AVX2.
func (s *selector) narrowTo8(x *value) *value {
	const lowBytes = 0x0c080400
	x = s.binary(vpshufb|ymm, x, s.Lanes(lowBytes))
	return s.binary(vpunpckldq, x, s.half(x, ymm, 1))
}

func (s *selector) convert(in *ir.Instr) *value {
	x := s.Of(in.Args[0])
	from := in.Args[0].Type
	to := in.Results[0].Type
	switch {
	case to.Lanes > 1:
		return s.convertLanes(in.Op, x, from, to)
	case in.Op == ir.ToHalf:
		return s.fromOne(movzxWord, s.toGeneral(0, s.reversed(vcvtps2ph, x, nearestEven)))
	case in.Op == ir.FromHalf:
		return s.unary(vcvtph2ps, s.toVector(0, x))
	case in.Op == truncate:
		op := vcvtts2si | formOf(from)&^evexWide | sizeOf(to)
		return s.general(instr{Memory: 1}, func(d place, u []place) { s.asm.simd(op, number(d), 0, at(u[0])) }, x)
	case in.Op == ir.Bitcast && machine.ClassOf(to) == x.Class:
		return x
	case in.Op == ir.Bitcast && to.Elem.IsFloat():
		return s.toVector(sizeOf(to), x)
	case in.Op == ir.Bitcast:
		return s.toGeneral(sizeOf(to), x)
	case from.Elem.IsFloat():
		return s.binary(vcvtps2pd|formOf(from), x, x)
	case to.Elem.IsFloat():
		return s.binary(vcvtsi2s|formOf(to)&prefixBits|ofGeneral(sizeOf(from)), s.Lanes(0), x)
	case from.Elem == tensor.Int32 && sizeOf(to) == wide:
		return s.Widen(x)
	case sizeOf(from) > sizeOf(to):
		return s.fromOne(mov, x)
	}
	return x
}
