package ir

import (
	"math/bits"
	"slices"

	"github.com/weft/weft/tensor"
)

// Bits returns the constant with the given bits in every lane.
func (b *Builder) Bits(t Type, bits uint64) *Value {
	key := constantKey{t.Elem, t.Lanes, bits & widthMask(t.Elem)}
	if t.Matrix != (Matrix{}) {
		return b.pure(&Instr{Op: Const, Imm: key.bits}, t)
	}
	v := b.constants[key]
	if v == nil {
		v = b.place(0, &Instr{Op: Const, Imm: key.bits}, t)[0]
		b.constants[key] = v
	}
	return v
}

// Int returns x as a constant of any type.
func (b *Builder) Int(t Type, x int64) *Value {
	return b.Bits(t, convert(tensor.Int64, t.Elem, uint64(x)))
}

// Float returns x as a constant of any type.
func (b *Builder) Float(t Type, x float64) *Value {
	return b.Bits(t, convert(tensor.Float64, t.Elem, FloatBits(tensor.Float64, x)))
}

// Op applies a lane-wise instruction other than Convert and Bitcast. Scalar
// operands are spread over the lanes of the others.
func (b *Builder) Op(op Op, args ...*Value) *Value {
	t := args[len(args)-1].Type
	for _, v := range args {
		t.Lanes = max(t.Lanes, v.Type.Lanes)
	}
	return b.laneWise(op, t.WithElem(op.gives(t.Elem)), args)
}

// MultiplyAdd returns sum + x*y in the device's quickest way. For floats that is FMA, unless the device splits it.
func (b *Builder) MultiplyAdd(x, y, sum *Value) *Value {
	switch {
	case !sum.Type.Elem.IsFloat():
		return b.Add(sum, b.Mul(x, y))
	case b.Caps.SplitsFMA:
		return b.Op(MultiplyAdd, x, y, sum)
	}
	return b.Op(FMA, x, y, sum)
}

// Convert returns v's value in another type.
func (b *Builder) Convert(v *Value, to tensor.DType) *Value {
	if v.Type.Elem == to {
		return v
	}
	if v.Type.Elem.IsInteger() && to.IsInteger() && v.Type.Elem.Bits() == to.Bits() {
		return b.Bitcast(v, to)
	}
	return b.laneWise(Convert, v.Type.WithElem(to), []*Value{v})
}

// Bitcast returns v's bits as another type of the same width.
func (b *Builder) Bitcast(v *Value, to tensor.DType) *Value {
	if v.Is(Bitcast) {
		v = v.Def.Args[0]
	}
	if v.Type.Elem == to {
		return v
	}
	return b.laneWise(Bitcast, v.Type.WithElem(to), []*Value{v})
}

func (b *Builder) laneWise(op Op, t Type, args []*Value) *Value {
	var bits [3]uint64
	constant := true
	for i, v := range args {
		var ok bool
		bits[i], ok = v.Constant()
		constant = constant && ok
	}
	if constant {
		return b.Bits(t, Eval(op, args[len(args)-1].Type.Elem, t.Elem, bits[0], bits[1], bits[2]))
	}
	args = slices.Clone(args)
	for i, v := range args {
		args[i] = b.Splat(v, t.Lanes)
	}
	if op.commutes() {
		if _, ok := args[0].Constant(); ok {
			args[0], args[1] = args[1], args[0] // Targets look for a constant on the right.
		}
	}
	if v := identity(op, args); v != nil {
		return v
	}
	return b.pure(&Instr{Op: op, Args: args}, t)
}

func (op Op) commutes() bool {
	switch op {
	case Add, Mul, MulHi, Min, Max, And, Or, Xor, Eq, Ne:
		return true
	}
	return false
}

// identity returns the operand that op leaves unchanged, if there is one.
func identity(op Op, args []*Value) *Value {
	if op == Select {
		if cond, ok := args[0].Constant(); ok {
			return args[2-cond]
		} else if args[1] == args[2] {
			return args[1]
		}
	}
	if len(args) != 2 {
		return nil
	}
	x, t := args[0], args[0].Type.Elem
	c, ok := args[1].Constant()
	switch {
	case !ok:
	case t.IsFloat():
		if (op == Mul || op == Div) && FloatOf(t, c) == 1 {
			return x
		}
	case c == 0 && (op == Add || op == Sub || op == Or || op == Xor || op == Shl || op == Shr),
		c == 1 && (op == Mul || op == Div),
		c == widthMask(t) && op == And:
		return x
	case c == 0 && (op == Mul || op == And), c == widthMask(t) && op == Or:
		return args[1]
	}
	return nil
}

// Splat spreads a scalar over lanes. A value that has them already is returned as it is.
func (b *Builder) Splat(v *Value, lanes int) *Value {
	if v.Type.Lanes == lanes {
		return v
	}
	if bits, ok := v.Constant(); ok {
		return b.Bits(v.Type.WithLanes(lanes), bits)
	}
	return b.pure(&Instr{Op: Splat, Args: []*Value{v}}, v.Type.WithLanes(lanes))
}

// Iota returns each lane's number.
func (b *Builder) Iota(t Type) *Value {
	if t.Lanes == 1 {
		return b.Bits(t, 0)
	}
	return b.pure(&Instr{Op: Iota}, t)
}

// Extract returns one lane. Every lane of a scalar is the scalar.
func (b *Builder) Extract(v *Value, lane int) *Value {
	t := v.Type.WithLanes(1)
	if v.Type.Lanes == 1 {
		return v
	}
	if v.Def != nil {
		switch v.Def.Op {
		case Const:
			return b.Bits(t, v.Def.Imm)
		case Iota:
			return b.Int(t, int64(lane))
		case Splat:
			return v.Def.Args[0]
		case Pack:
			return v.Def.Args[lane]
		}
	}
	return b.pure(&Instr{Op: Extract, Args: []*Value{v}, Imm: uint64(lane)}, t)
}

// Pack makes a vector of scalars.
func (b *Builder) Pack(lanes ...*Value) *Value {
	if len(lanes) == 1 {
		return lanes[0]
	}
	return b.pure(&Instr{Op: Pack, Args: slices.Clone(lanes)}, lanes[0].Type.WithLanes(len(lanes)))
}

// ReduceLanes combines a vector's lanes into a scalar.
func (b *Builder) ReduceLanes(combine Op, v *Value) *Value {
	if v.Type.Lanes == 1 {
		return v
	}
	return b.pure(&Instr{Op: ReduceLanes, Args: []*Value{v}, Attr: combine}, v.Type.WithLanes(1))
}

// SwapLanes exchanges the lanes whose numbers differ by a bit.
func (b *Builder) SwapLanes(v *Value, bit int) *Value {
	return b.pure(&Instr{Op: SwapLanes, Args: []*Value{v}, Imm: uint64(bit)}, v.Type)
}

// Add returns x+y.
func (b *Builder) Add(x, y *Value) *Value { return b.Op(Add, x, y) }

// Sub returns x-y.
func (b *Builder) Sub(x, y *Value) *Value { return b.Op(Sub, x, y) }

// Mul returns x*y.
func (b *Builder) Mul(x, y *Value) *Value { return b.Op(Mul, x, y) }

// Select returns x where cond holds and y elsewhere.
func (b *Builder) Select(cond, x, y *Value) *Value { return b.Op(Select, cond, x, y) }

// OpInt applies op to x and a constant of x's type.
func (b *Builder) OpInt(op Op, x *Value, c int) *Value { return b.Op(op, x, b.Int(x.Type, int64(c))) }

// Quotient divides unsigned integers whose top bit is clear. A 32-bit one is
// divided by a constant with one multiplication and a shift, which GPU drivers
// do not all find by themselves.
func (b *Builder) Quotient(x, divisor *Value) *Value {
	d, constant := divisor.Constant()
	if !constant || d < 2 || x.Type.Elem != tensor.Uint32 || d >= 1<<31 {
		return b.Op(Div, x, divisor)
	}
	shift := bits.Len64(d-1) - 1
	return b.OpInt(Shr, b.Op(MulHi, x, b.Bits(x.Type, (1<<(32+shift)+d-1)/d)), shift)
}

// Both returns the conjunction of two masks, either of which may be nil for "all lanes".
func (b *Builder) Both(x, y *Value) *Value {
	switch {
	case x == nil:
		return y
	case y == nil:
		return x
	}
	return b.Op(And, x, y)
}
