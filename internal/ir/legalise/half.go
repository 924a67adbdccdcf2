package legalise

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// The layout of a float16, and its landmarks among the bits of a float32.
const (
	halfFractionBits = 10
	halfExponentBias = 15
	halfInfinity     = 0x7C00
	halfQuietNaN     = 0x7E00
	halfSign         = 0x8000

	rebias         = (exponentBias - halfExponentBias) << fractionBits
	smallestNormal = rebias + 1<<fractionBits
)

// SoftenToHalf returns k with arithmetic in place of each rounding to float16: ToHalf, and
// the Store of a float16, which becomes that of a uint16. FromHalf stays. Every GPU has an
// instruction for each direction, but many make the one that narrows truncate.
func SoftenToHalf(k *ir.Kernel) *ir.Kernel {
	if !uses(k, func(in *ir.Instr) bool { return in.Op == ir.ToHalf || movesHalves(in, ir.Store) }) {
		return k
	}
	s := &softener{rewriter: newRewriter(k), copied: map[*ir.Value]*ir.Value{}}
	k.Body.Walk(func(in *ir.Instr) {
		if movesHalves(in, ir.Store) {
			s.copied[in.Args[1]] = nil
		}
	})
	return s.run(k, s.instruction)
}

type softener struct {
	*rewriter
	// copied has a key for each original value that is stored as float16. If
	// that was loaded as one, the key gives its bits, which need no rounding.
	copied map[*ir.Value]*ir.Value
}

func movesHalves(in *ir.Instr, op ir.Op) bool {
	return in != nil && in.Op == op && in.Access.Elem == tensor.Float16
}

func (s *softener) instruction(in *ir.Instr) []*ir.Value {
	asBits := in.Access
	asBits.Elem = tensor.Uint16
	switch {
	case in.Op == ir.ToHalf:
		return []*ir.Value{s.toHalf(s.first(in.Args[0]))}
	case movesHalves(in, ir.Store):
		value, mask := in.Moved()
		bits := s.copied[value]
		if bits == nil {
			bits = s.toHalf(s.first(value))
		}
		s.Store(asBits, s.first(in.Args[0]), bits, s.first(mask))
		return nil
	case movesHalves(in, ir.Load):
		value, mask := in.Moved()
		if _, stored := s.copied[value]; stored {
			s.copied[value] = s.Load(asBits, value.Type.Lanes, s.first(in.Args[0]), s.first(mask))
			return []*ir.Value{s.Op(ir.FromHalf, s.copied[value])}
		}
	}
	return s.copy(in)
}

func (r *rewriter) toHalf(x *ir.Value) *ir.Value {
	bits := r.Bitcast(x, word)
	size := r.OpInt(ir.And, bits, math.MaxInt32)

	normal := r.roundOff(r.OpInt(ir.Sub, size, rebias), fractionBits-halfFractionBits)
	normal = r.OpInt(ir.Min, normal, halfInfinity)
	// Beside 0.5, a float32's last bit is worth a subnormal float16's, so the addition does the rounding.
	oneHalf := r.Float(x.Type, 0.5)
	sum := r.Add(r.Bitcast(size, tensor.Float32), oneHalf)
	subnormal := r.Sub(r.Bitcast(sum, word), r.Bitcast(oneHalf, word))

	result := r.Select(r.OpInt(ir.Lt, size, smallestNormal), subnormal, normal)
	result = r.Select(r.Op(ir.Ne, x, x), r.Int(bits.Type, halfQuietNaN), result)
	sign := r.OpInt(ir.And, r.OpInt(ir.Shr, bits, 16), halfSign)
	return r.Op(ir.Or, result, sign)
}

// toBFloat16 rounds as ir.Narrow does.
func (r *rewriter) toBFloat16(x *ir.Value) *ir.Value {
	const quietBit = 0x40 // keeps a NaN from becoming infinity when its low bits go
	bits := r.Bitcast(x, word)
	nan := r.OpInt(ir.Or, r.OpInt(ir.Shr, bits, 16), quietBit)
	return r.Select(r.Op(ir.Ne, x, x), nan, r.roundOff(bits, 16))
}

// roundOff drops the low n bits of a word, to nearest even.
func (r *rewriter) roundOff(x *ir.Value, n int) *ir.Value {
	odd := r.OpInt(ir.And, r.OpInt(ir.Shr, x, n), 1)
	belowHalf := 1<<(n-1) - 1
	return r.OpInt(ir.Shr, r.Add(r.OpInt(ir.Add, x, belowHalf), odd), n)
}
