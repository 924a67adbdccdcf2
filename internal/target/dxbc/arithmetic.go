package dxbc

import (
	"math"
	"math/bits"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/tensor"
)

// arithmetic computes one lane of an instruction whose last operand has type from.
func (e *emitter) arithmetic(op ir.Op, from, to tensor.DType, args ...operand) operand {
	x, y := args[0], args[len(args)-1]
	switch op {
	case ir.Bitcast:
		return x
	case ir.LowWord:
		return low(x)
	case ir.HighWord:
		return high(x)
	case ir.JoinWords:
		return e.join(x, y)
	case ir.Select:
		return e.choose(x, args[1], y)
	case ir.Convert:
		return e.convert(from, to, x)
	case ir.Le:
		return e.op(greaterOrEqual[from], y, x)
	}
	switch {
	case from.IsFloat():
		return e.floating(op, from, to, args)
	case from == tensor.Bool && op.IsComparison():
		return e.direct(op, tensor.Uint32, to, args...)
	case from == tensor.Bool:
		return e.direct(op, tensor.Uint32, tensor.Uint32, args...)
	}
	return e.integer(op, from, to, args)
}

var greaterOrEqual = map[tensor.DType]bytecode.Opcode{
	tensor.Float32: bytecode.Ge, tensor.Float64: bytecode.DGe, tensor.Int32: bytecode.IGe, tensor.Uint32: bytecode.UGe,
}

// direct adds the one instruction that the table has for op.
func (e *emitter) direct(op ir.Op, from, to tensor.DType, args ...operand) operand {
	opcode, ok := bytecode.Find(bytecode.Arithmetic, op, from, to)
	if !ok {
		e.refuse("the instruction %s on %v", op, from)
		return e.newLane(to)
	}
	return e.op(opcode, args...)
}

func (e *emitter) floating(op ir.Op, t, to tensor.DType, args []operand) operand {
	x, y := args[0], args[len(args)-1]
	switch op {
	case ir.Neg:
		return e.onSign(bytecode.Xor, x, math.MinInt32)
	case ir.Abs:
		return e.onSign(bytecode.And, x, math.MaxInt32)
	case ir.Sub:
		if word, known := literal(y); known {
			y = bytecode.Literal(word ^ 1<<31)
		} else {
			y.Modifier = bytecode.Negate
		}
		return e.direct(ir.Add, t, t, x, y)
	case ir.MultiplyAdd:
		return e.direct(ir.FMA, t, t, args...)
	case ir.Min, ir.Max:
		return e.extreme(op, t, x, y)
	}
	return e.direct(op, t, to, args...)
}

// onSign changes the word of a float that holds its sign. A modifier might flush a subnormal number.
func (e *emitter) onSign(opcode bytecode.Opcode, x operand, bits int) operand {
	if isDouble(x) {
		return e.join(low(x), e.op(opcode, high(x), number(bits)))
	}
	return e.op(opcode, x, number(bits))
}

var extremes = map[tensor.DType]map[ir.Op]bytecode.Opcode{
	tensor.Float32: {ir.Min: bytecode.Min, ir.Max: bytecode.Max},
	tensor.Float64: {ir.Min: bytecode.DMin, ir.Max: bytecode.DMax},
}

// extreme puts back the NaN that Direct3D's min and max drop. A comparison and a choice would not do: drivers make those of them.
func (e *emitter) extreme(op ir.Op, t tensor.DType, x, y operand) operand {
	result := e.op(extremes[t][op], x, y)
	for _, lane := range []operand{x, y} {
		if word, known := literal(lane); !known || isNaN(word) {
			result = e.choose(e.direct(ir.Ne, t, tensor.Bool, lane, lane), lane, result)
		}
	}
	return result
}

func (e *emitter) integer(op ir.Op, t, to tensor.DType, args []operand) operand {
	x, y := args[0], args[len(args)-1]
	switch op {
	case ir.Sub:
		return e.op(bytecode.IAdd, x, e.negate(y))
	case ir.Mul:
		return e.multiply(x, y)
	case ir.MulHi:
		return e.multiplyHigh(t, x, y)
	case ir.Div, ir.Rem:
		return e.divide(op, t, x, y)
	case ir.Abs:
		if !t.IsSigned() {
			return x
		}
		return e.negateWhere(e.signOf(x), x)
	case ir.LeadingZeros: // firstbit_hi gives ones for zero, or in vkd3d 1.6 the width.
		return e.op(bytecode.UMin, e.op(bytecode.FirstBitHi, x), number(32))
	case ir.FromHalf:
		// A driver that saw where the bits came from might take two conversions to cancel.
		return e.op(bytecode.F16ToF32, e.op(bytecode.Xor, x, gridWord(zeroWord)))
	}
	return e.direct(op, t, to, args...)
}

func (e *emitter) negate(x operand) operand {
	if word, known := literal(x); known {
		return bytecode.Literal(-word)
	}
	return e.op(bytecode.INeg, x)
}

func (e *emitter) multiply(x, y operand) operand { return e.second(bytecode.IMul, x, y) }

// signOf returns copies of x's top bit.
func (e *emitter) signOf(x operand) operand { return e.op(bytecode.IShr, x, number(31)) }

func (e *emitter) negateWhere(sign, x operand) operand {
	return e.op(bytecode.IAdd, e.op(bytecode.Xor, x, sign), e.negate(sign))
}

func (e *emitter) multiplyHigh(t tensor.DType, x, y operand) operand {
	switch {
	case e.target.NoMulHi:
	case t.IsSigned():
		return e.first(bytecode.IMul, x, y)
	default:
		return e.first(bytecode.UMul, x, y)
	}
	top := func(x operand) operand { return e.op(bytecode.UShr, x, number(16)) }
	bottom := func(x operand) operand { return e.op(bytecode.And, x, number(math.MaxUint16)) }
	first := e.op(bytecode.IMad, top(x), bottom(y), top(e.multiply(bottom(x), bottom(y))))
	second := e.op(bytecode.IMad, bottom(x), top(y), bottom(first))
	result := e.op(bytecode.IMad, top(x), top(y), e.op(bytecode.IAdd, top(first), top(second)))
	if t.IsSigned() {
		excess := e.op(bytecode.IAdd, e.op(bytecode.And, e.signOf(x), y), e.op(bytecode.And, e.signOf(y), x))
		result = e.op(bytecode.IAdd, result, e.negate(excess))
	}
	return result
}

// divide goes by magnitudes, as there is no signed division.
func (e *emitter) divide(op ir.Op, t tensor.DType, x, y operand) operand {
	divisor, known := literal(y)
	isPositive := known && ir.IntOf(t, uint64(divisor)) > 0
	var result operand
	if t.IsSigned() {
		sign := e.signOf(x)
		x = e.negateWhere(sign, x)
		size := y
		if !isPositive {
			other := e.signOf(y)
			size = e.negateWhere(other, y)
			if op == ir.Div {
				sign = e.op(bytecode.Xor, sign, other)
			}
		}
		result = e.negateWhere(sign, e.divideWords(op, x, size))
	} else {
		result = e.divideWords(op, x, y)
	}
	if isPositive {
		return result
	}
	return e.choose(y, result, number(0))
}

func (e *emitter) divideWords(op ir.Op, x, y operand) operand {
	divisor, known := literal(y)
	isPowerOfTwo := known && bits.OnesCount32(divisor) == 1
	switch {
	case isPowerOfTwo && op == ir.Div:
		return e.op(bytecode.UShr, x, number(bits.TrailingZeros32(divisor)))
	case isPowerOfTwo:
		return e.op(bytecode.And, x, bytecode.Literal(divisor-1))
	case op == ir.Div:
		return e.first(bytecode.UDiv, x, y)
	}
	return e.second(bytecode.UDiv, x, y)
}

func (e *emitter) convert(from, to tensor.DType, x operand) operand {
	switch {
	case to == tensor.Bool && from.IsFloat():
		return e.direct(ir.Ne, from, to, x, e.float(from, 0))
	case to == tensor.Bool:
		return e.op(bytecode.INe, x, number(0))
	case from == tensor.Bool && to.IsFloat():
		return e.choose(x, e.float(to, 1), e.float(to, 0))
	case from == tensor.Bool:
		return e.op(bytecode.And, x, number(1))
	case from.IsInteger() && to.IsInteger():
		return x
	case to.IsInteger():
		return e.saturate(from, to, x)
	case from == tensor.Float32: // as for FromHalf
		x = e.op(bytecode.Xor, x, gridWord(zeroWord))
	}
	return e.direct(ir.Convert, from, to, x)
}

// saturate converts a float to an integer. Direct3D's instructions saturate by themselves, but not vkd3d 1.6's.
func (e *emitter) saturate(from, to tensor.DType, x operand) operand {
	least, greatest := int64(0), int64(math.MaxUint32)
	if to.IsSigned() {
		least, greatest = math.MinInt32, math.MaxInt32
	}
	over := e.op(greaterOrEqual[from], x, e.float(from, float64(greatest)+1))
	under := e.op(greaterOrEqual[from], e.float(from, float64(least)), x)
	result := e.choose(e.direct(ir.Ne, from, tensor.Bool, x, x), number(0), e.direct(ir.Convert, from, to, x))
	return e.choose(over, number(int(greatest)), e.choose(under, number(int(least)), result))
}
