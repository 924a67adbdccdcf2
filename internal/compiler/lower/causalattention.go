package lower

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// CausalAttention is PagedAttention over whole sequences, with no cache and no rotation, as training needs it.
// It takes Query, Key and Value, each [sequences, tokens, heads * HeadSize].
type CausalAttention struct {
	PagedAttention
	HeadSize int
}

// Positions gives, as int32, the numbers below the last size of its input.
type Positions struct{}

func init() {
	defineOne(causalAttention)
	defineOne(func(c *Context, _ Positions) *loop.Tensor {
		shape := c.Input(0, "Input").Shape
		return loop.Map(tensor.Int32, shape[len(shape)-1:], func(i []sym.Expr) *loop.Expr { return loop.Number(tensor.Int32, i[0]) })
	})
}

func causalAttention(c *Context, o CausalAttention) *loop.Tensor {
	query := c.floatInput(0, "Query")
	key := c.checkLike("Key", c.Input(1, "Key"), query)
	value := c.checkLike("Value", c.Input(2, "Value"), query)
	sequences, tokens := query.Shape[0], query.Shape[1]
	size := sym.Const(o.HeadSize)
	shared := key.Shape[2].Div(size)
	group := query.Shape[2].Div(key.Shape[2])
	c.Equal(group.Mul(shared).Mul(size), query.Shape[2],
		"Query has width %v; it must be a multiple of the %v heads of %v that Key has", query.Shape[2], shared, size)
	c.SameShape("Key", key.Shape, []sym.Expr{sequences, tokens, shared.Mul(size)})
	c.SameShape("Value", value.Shape, key.Shape)

	// The query heads that share keys and values get a batch axis of their own.
	byHeads := func(x *loop.Tensor, group sym.Expr) *loop.Tensor {
		return loop.Transpose(loop.Reshape(x, []sym.Expr{sequences, tokens, shared, group, size}), []int{0, 2, 3, 1, 4})
	}
	scoring := loop.Scoring{
		Score: func(dot *loop.Expr, _ []sym.Expr, _, _ sym.Expr) *loop.Expr { return dot.Times(o.Scale) },
		Keys:  func(_ []sym.Expr, query sym.Expr) sym.Expr { return query.AddInt(1) },
	}
	if o.Window > 0 {
		scoring.FirstKey = func(_ []sym.Expr, query sym.Expr) sym.Expr { return sym.Max(query.AddInt(1-o.Window), sym.Expr{}) }
	}
	mixed := loop.Attend(byHeads(query, group), byHeads(key, sym.Const(1)), byHeads(value, sym.Const(1)), scoring)
	merged := loop.Map(query.Type, loop.Pick(mixed.Shape, []int{0, 3, 1, 2, 4}), func(i []sym.Expr) *loop.Expr {
		return mixed.At(i[0], i[2], i[3], i[1], i[4])
	})
	return loop.Reshape(merged, query.Shape)
}
