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
	defineOne(func(c *Context, o CausalAttention) *loop.Tensor { return c.causalHeads(o).attend() })
	defineOne(func(c *Context, _ Positions) *loop.Tensor {
		shape := c.Input(0, "Input").Shape
		return loop.Map(tensor.Int32, shape[len(shape)-1:], func(i []sym.Expr) *loop.Expr { return loop.Number(tensor.Int32, i[0]) })
	})
}

func (c *Context) causalHeads(o CausalAttention) groupedHeads {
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

	scoring := loop.Scoring{
		Score: func(dot *loop.Expr, _ []sym.Expr, _, _ sym.Expr) *loop.Expr { return dot.Times(o.Scale) },
		Keys:  func(_ []sym.Expr, query sym.Expr) sym.Expr { return query.AddInt(1) },
	}
	if o.Window > 0 {
		scoring.FirstKey = func(_ []sym.Expr, query sym.Expr) sym.Expr { return sym.Max(query.AddInt(1-o.Window), sym.Expr{}) }
	}
	one := sym.Const(1)
	return groupedHeads{
		q:       splitHeads(query, shared, group, size),
		k:       splitHeads(key, shared, one, size),
		v:       splitHeads(value, shared, one, size),
		scoring: scoring,
	}
}
