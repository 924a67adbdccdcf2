package lower

import (
	"math"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
)

// QuantizedLSTM is an LSTM that rounds each direction's hidden state to 8 bits before each product with Recurrence.
type QuantizedLSTM op.LSTM

func init() {
	define(func(c *Context, o QuantizedLSTM) []*loop.Tensor {
		kind := lstmCell(op.LSTM(o))
		advance := kind.advance
		kind.advance = func(s cellStep) []*loop.Tensor {
			s.state = []*loop.Tensor{FakeQuantized(s.state[0], []int{1, 2}), s.state[1]}
			return advance(s)
		}
		return c.recurrent(kind).outputs()
	})
}

// FakeQuantized returns the numbers that x stands for after op.DynamicQuantizeLinear to uint8, which finds its range over the given axes.
func FakeQuantized(x *loop.Tensor, axes []int) *loop.Tensor {
	const steps = math.MaxUint8
	lows := loop.ReduceAxes(ir.Min, x.Shape, axes, elements(x))
	highs := loop.ReduceAxes(ir.Max, x.Shape, axes, elements(x))
	return loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		zero := loop.Int(x.Type, 0)
		low := lows.Broadcast(i).Min(zero)
		width := highs.Broadcast(i).Max(zero).Sub(low)
		scale := loop.Select(width.Eq(zero), zero.Like(1), width.Div(zero.Like(steps)))
		lowest := loop.Apply(ir.RoundEven, low.Div(scale))
		return loop.Apply(ir.RoundEven, x.At(i...).Div(scale)).Max(lowest).Min(lowest.Plus(steps)).Mul(scale)
	})
}
