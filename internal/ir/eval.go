package ir

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/x448/float16"

	"github.com/weft/weft/tensor"
)

// Eval computes one lane of a lane-wise instruction, and so defines it. Values
// are their bits, zero-extended. from is the type of the last operand and to
// the result's.
func Eval(op Op, from, to tensor.DType, a, b, c uint64) uint64 {
	switch op {
	case Select:
		if a != 0 {
			return b
		}
		return c
	case DotS16, DotU8S8, DotS8S8, DotU7S8:
		return evalDot(op, a, b, c)
	case Bitcast:
		return a
	case LowWord:
		return a & math.MaxUint32
	case HighWord:
		return a >> 32
	case JoinWords:
		return b<<32 | a
	case Convert:
		return convert(from, to, a)
	case ToHalf:
		return uint64(float16.Fromfloat32(math.Float32frombits(uint32(a))).Bits())
	case FromHalf:
		return uint64(math.Float32bits(float16.Frombits(uint16(a)).Float32()))
	}
	if from.IsFloat() {
		return evalFloat(op, from, FloatOf(from, a), FloatOf(from, b), FloatOf(from, c))
	}
	return evalInteger(op, from, a, b) & widthMask(to)
}

// FloatOf returns the number that the bits of a float32 or float64 stand for.
func FloatOf(t tensor.DType, v uint64) float64 {
	if t == tensor.Float32 {
		return float64(math.Float32frombits(uint32(v)))
	}
	return math.Float64frombits(v)
}

// FloatBits returns the bits of the float32 or float64 nearest to x.
func FloatBits(t tensor.DType, x float64) uint64 {
	if t == tensor.Float32 {
		return uint64(math.Float32bits(float32(x)))
	}
	return math.Float64bits(x)
}

// IntOf returns the bits of an integer, extended by its type's sign.
func IntOf(t tensor.DType, v uint64) int64 {
	if t == tensor.Int32 {
		return int64(int32(v))
	}
	return int64(v)
}

func widthMask(t tensor.DType) uint64 {
	if t == tensor.Bool {
		return 1
	}
	return math.MaxUint64 >> (64 - t.Bits())
}

func truth(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// Rounding a float64 result again to float32 is exact for all of these but FMA.
func evalFloat(op Op, t tensor.DType, a, b, c float64) uint64 {
	var r float64
	switch op {
	case Eq:
		return truth(a == b)
	case Ne:
		return truth(a != b)
	case Lt:
		return truth(a < b)
	case Le:
		return truth(a <= b)
	case Add:
		r = a + b
	case Sub:
		r = a - b
	case Mul:
		r = a * b
	case Div:
		r = a / b
	case Min:
		r = min(a, b)
	case Max:
		r = max(a, b)
	case MaxNumber:
		r = a
		if b > a || math.IsNaN(a) {
			r = b
		}
	case Neg:
		r = -a
	case Abs:
		r = math.Abs(a)
	case MultiplyAdd:
		r = FloatOf(t, FloatBits(t, float64(a*b))) + c
	case FMA:
		if t == tensor.Float32 {
			r = sumRoundedToOdd(float64(a*b), c)
		} else {
			r = math.FMA(a, b, c)
		}
	case Sqrt:
		r = math.Sqrt(a)
	case Floor:
		r = math.Floor(a)
	case Ceil:
		r = math.Ceil(a)
	case Trunc:
		r = math.Trunc(a)
	case RoundEven:
		r = math.RoundToEven(a)
	case Exp2Estimate:
		r = math.Exp2(a)
	case RecipEstimate:
		r = 1 / a
	case RsqrtEstimate:
		r = 1 / math.Sqrt(a)
	default:
		panic(fmt.Sprintf("ir: %s does not take %v", op, t))
	}
	return FloatBits(t, r)
}

// sumRoundedToOdd returns p+c in a form that a second rounding, to float32, gets right.
func sumRoundedToOdd(p, c float64) float64 {
	sum := p + c
	part := sum - p
	lost := (p - (sum - part)) + (c - part)
	if lost == 0 || math.IsNaN(lost) || math.Float64bits(sum)&1 == 1 {
		return sum
	}
	return math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
}

func evalInteger(op Op, t tensor.DType, a, b uint64) uint64 {
	signed, width := t.IsSigned(), uint64(t.Bits())
	x, y := IntOf(t, a), IntOf(t, b)
	less := signed && x < y || !signed && a < b
	switch op {
	case Add:
		return a + b
	case Sub:
		return a - b
	case Mul:
		return a * b
	case Div, Rem:
		return divide(op, signed, uint64(x), uint64(y))
	case MulHi:
		if width == 32 {
			return uint64(x*y) >> 32
		}
		hi, _ := bits.Mul64(a, b)
		if signed {
			hi -= uint64(x>>63)&b + uint64(y>>63)&a
		}
		return hi
	case Min, Max:
		if less == (op == Min) {
			return a
		}
		return b
	case Neg:
		return -a
	case Abs:
		if signed && x < 0 {
			return -a
		}
		return a
	case And:
		return a & b
	case Or:
		return a | b
	case Xor:
		return a ^ b
	case Not:
		return ^a
	case Shl:
		return a << (b % width)
	case Shr:
		if signed {
			return uint64(x >> (b % width))
		}
		return a >> (b % width)
	case PopCount:
		return uint64(bits.OnesCount64(a))
	case LeadingZeros:
		return width - uint64(bits.Len64(a))
	case Eq:
		return truth(a == b)
	case Ne:
		return truth(a != b)
	case Lt:
		return truth(less)
	case Le:
		return truth(less || a == b)
	}
	panic(fmt.Sprintf("ir: %s does not take %v", op, t))
}

func divide(op Op, signed bool, a, b uint64) uint64 {
	switch {
	case b == 0:
		return 0
	case signed && op == Div:
		return uint64(int64(a) / int64(b))
	case signed:
		return uint64(int64(a) % int64(b))
	case op == Div:
		return a / b
	}
	return a % b
}

func convert(from, to tensor.DType, a uint64) uint64 {
	if from.IsFloat() {
		x := FloatOf(from, a)
		switch {
		case to.IsFloat():
			return FloatBits(to, x)
		case to == tensor.Bool:
			return truth(x != 0)
		}
		return saturate(to, x)
	}
	x := IntOf(from, a)
	switch {
	case to == tensor.Bool:
		return truth(a != 0)
	case to == tensor.Float32 && from.IsSigned():
		return uint64(math.Float32bits(float32(x)))
	case to == tensor.Float32:
		return uint64(math.Float32bits(float32(a)))
	case to == tensor.Float64 && from.IsSigned():
		return math.Float64bits(float64(x))
	case to == tensor.Float64:
		return math.Float64bits(float64(a))
	}
	return uint64(x) & widthMask(to)
}

func saturate(to tensor.DType, x float64) uint64 {
	mask := widthMask(to)
	limit := math.Ldexp(1, to.Bits())
	switch {
	case math.IsNaN(x), to.IsUnsigned() && x <= 0:
		return 0
	case to.IsUnsigned() && x >= limit:
		return mask
	case to.IsUnsigned():
		return uint64(x)
	case x >= limit/2:
		return mask >> 1
	case x <= -limit/2:
		return mask>>1 + 1
	}
	return uint64(int64(x)) & mask
}
