package lower

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	defineOne(func(c *Context, o op.FillValueConstant) *loop.Tensor {
		t := c.OutputType(0, 0)
		return filled(t, c.OutputShape(0, nil), scalar(t, o.Value))
	})
	defineOne(fillValueSequence)
	defineOne(diagonalMatrix)
	define(randomGenerator)
}

func fillValueSequence(c *Context, o op.FillValueSequence) *loop.Tensor {
	t, shape := c.OutputType(0, 0), c.OutputShape(0, nil)
	c.Check(t != tensor.Bool, "the output has type bool; it must be a numeric type")
	delta := scalar(t, o.ValueDelta)
	if signed := scalar(tensor.Int64, o.ValueDelta); t.IsInteger() && int64(signed.Bits) < 0 {
		delta = signed.Convert(t) // An unsigned sequence may fall.
	}
	return loop.Map(t, shape, func(i []sym.Expr) *loop.Expr {
		return loop.Number(t, sym.Flatten(i, shape)).Mul(delta).Add(scalar(t, o.ValueStart))
	})
}

func diagonalMatrix(c *Context, o op.DiagonalMatrix) *loop.Tensor {
	x := c.Optional(0)
	if x == nil {
		x = zeros(c.OutputType(0, 0), c.OutputShape(0, nil))
	}
	c.Check(x.Rank() >= 2, "the sizes are %v; there must be at least 2 axes", x.Shape)
	return loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		diagonal := i[len(i)-1].Sub(i[len(i)-2])
		reaches := func(limit int) *loop.Expr {
			return loop.AtMost(sym.Const(min(max(limit, -sym.MaxSize), sym.MaxSize)), diagonal)
		}
		band := ir.And
		if o.DiagonalFillBegin > o.DiagonalFillEnd {
			band = ir.Or
		}
		return loop.Select(loop.Apply(band, reaches(o.DiagonalFillBegin), reaches(o.DiagonalFillEnd).Not()), scalar(x.Type, o.Value), x.At(i...))
	})
}

// philoxState is a counter of four words, lowest first, and a key of two.
type philoxState [6]*loop.Expr

// advanced returns the state with its counter moved on.
func (s philoxState) advanced(blocks sym.Expr) philoxState {
	carry := loop.Number(tensor.Uint32, blocks)
	for n := range 4 {
		s[n] = s[n].Add(carry)
		carry = s[n].Lt(carry).Convert(tensor.Uint32)
	}
	return s
}

// word returns one of the four words that Philox4x32-10 makes of the state.
func (s philoxState) word(which sym.Expr) *loop.Expr {
	first := s[0].Like(0xD2511F53)
	second := s[0].Like(0xCD9E8D57)
	mix := func(x, factor, other, key *loop.Expr) *loop.Expr {
		return loop.Apply(ir.Xor, loop.Apply(ir.MulHi, x, factor), loop.Apply(ir.Xor, other, key))
	}
	for range 10 {
		s = philoxState{
			mix(s[2], second, s[1], s[4]), s[2].Mul(second), mix(s[0], first, s[3], s[5]), s[0].Mul(first),
			s[4].Plus(0x9E3779B9), s[5].Plus(0xBB67AE85),
		}
	}
	return nth(s[:4], which)
}

func nth(values []*loop.Expr, n sym.Expr) *loop.Expr {
	chosen := values[0]
	for i := 1; i < len(values); i++ {
		chosen = loop.Select(loop.AtMost(sym.Const(i), n), values[i], chosen)
	}
	return chosen
}

func randomGenerator(c *Context, _ op.RandomGenerator) []*loop.Tensor {
	input := c.Input(0, "InputState")
	shape := c.OutputShape(0, nil)
	c.Check(input.Type == tensor.Uint32 && input.Count().Is(6), "InputState is %v; it must be 6 elements of uint32", input)
	var state philoxState
	for n := range state {
		state[n] = flattened(input).At(sym.Const(n))
	}
	bits := loop.Map(tensor.Uint32, shape, func(i []sym.Expr) *loop.Expr {
		position := sym.Flatten(i, shape)
		return state.advanced(position.DivInt(4)).word(position.ModInt(4))
	})
	next := state.advanced(sym.Product(shape).CeilDivInt(4))
	return []*loop.Tensor{bits, loop.Map(tensor.Uint32, input.Shape, func(i []sym.Expr) *loop.Expr {
		return nth(next[:], sym.Flatten(i, input.Shape))
	})}
}
