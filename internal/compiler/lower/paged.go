package lower

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// PagedAttention is causal attention over a key-value cache in pages (Kwon et al., 2023), which it reads where they lie.
// It gives the attended values, and the cache with the new keys and values. Its inputs are:
//
//   - Query, Key and Value of the new tokens, [sequences, tokens, heads * head size];
//   - Cache, [pages, 2, key heads, tokens of a page, head size], with the keys before the values;
//   - Pages, [sequences, any], which lists the pages of each sequence in order;
//   - Starts, [sequences], the count of tokens that each has in the cache already;
//   - optionally Rotation, [sequences, tokens, 2, head size / 2]: the cosines and sines of rotary embeddings.
type PagedAttention struct {
	Scale float64
	// Window is how many tokens each sees, with itself. 0 is all.
	Window int
}

func init() { define(pagedAttention) }

// pagedCache finds the tokens of sequences in their pages.
type pagedCache struct {
	shape         []sym.Expr
	pages, starts *loop.Tensor
}

func (p pagedCache) capacity() sym.Expr { return p.pages.Shape[1].Mul(p.shape[3]) }

// position returns the place in its sequence of a new token.
func (p pagedCache) position(sequence, token sym.Expr) sym.Expr {
	return loop.ClampedIndex(p.starts.At(sequence), p.capacity()).Add(token)
}

// index returns where a feature of a key (part 0) or a value (part 1) lies.
func (p pagedCache) index(sequence, position, part, head, feature sym.Expr) []sym.Expr {
	page := loop.ClampedIndex(p.pages.At(sequence, position.Div(p.shape[3])), p.shape[0])
	return []sym.Expr{page, part, head, position.Mod(p.shape[3]), feature}
}

// headFeature is a feature of one head of a new token.
type headFeature func(sequence, token, head, feature sym.Expr) *loop.Expr

// rotatedHeads reads x head by head, turned by rotation if there is one.
// Each feature in the first half of a head makes a pair with its like in the second.
func rotatedHeads(x, rotation *loop.Tensor, size sym.Expr) headFeature {
	return func(sequence, token, head, feature sym.Expr) *loop.Expr {
		at := func(feature sym.Expr) *loop.Expr { return x.At(sequence, token, head.Mul(size).Add(feature)) }
		if rotation == nil {
			return at(feature)
		}
		half := size.DivInt(2)
		side, pair := feature.Div(half), feature.Mod(half)
		partner := at(sym.Const(1).Sub(side).Mul(half).Add(pair))
		cos := rotation.At(sequence, token, sym.Const(0), pair)
		sin := rotation.At(sequence, token, sym.Const(1), pair)
		sign := loop.Number(sin.Type, side.MulInt(2).AddInt(-1))
		return at(feature).Mul(cos).Add(partner.Mul(sin.Mul(sign)))
	}
}

func pagedAttention(c *Context, o PagedAttention) []*loop.Tensor {
	cache := c.floatInput(3, "Cache")
	query := c.checkLike("Query", c.Input(0, "Query"), cache)
	key := c.checkLike("Key", c.Input(1, "Key"), cache)
	value := c.checkLike("Value", c.Input(2, "Value"), cache)
	paged := pagedCache{cache.Shape, c.integerInput(4, "Pages"), c.integerInput(5, "Starts")}
	rotation := c.Optional(6)
	sequences, tokens := query.Shape[0], query.Shape[1]
	shared, size := cache.Shape[2], cache.Shape[4]
	group := query.Shape[2].Div(shared.Mul(size))
	c.Equal(group.Mul(shared).Mul(size), query.Shape[2],
		"Query has width %v; it must be a multiple of the %v heads of %v that Key has", query.Shape[2], shared, size)
	c.SameShape("Key", key.Shape, []sym.Expr{sequences, tokens, shared.Mul(size)})
	c.SameShape("Value", value.Shape, key.Shape)

	newKey, newValue := rotatedHeads(key, rotation, size), rotatedHeads(value, nil, size)
	each := []sym.Expr{sequences, tokens, shared, size}
	updated := loop.Updated(cache, each, nil, func(_ *loop.Tensor, i, _ []sym.Expr) []loop.Write {
		position := sym.Min(paged.position(i[0], i[1]), paged.capacity().AddInt(-1))
		return []loop.Write{
			{Index: paged.index(i[0], position, sym.Const(0), i[2], i[3]), Value: newKey(i[0], i[1], i[2], i[3])},
			{Index: paged.index(i[0], position, sym.Const(1), i[2], i[3]), Value: newValue(i[0], i[1], i[2], i[3])},
		}
	})

	// The query heads that share keys and values get a batch axis of their own.
	newQuery := rotatedHeads(query, rotation, size)
	q := loop.Inline(cache.Type, []sym.Expr{sequences, shared, group, tokens, size}, func(i []sym.Expr) *loop.Expr {
		return newQuery(i[0], i[3], i[1].Mul(group).Add(i[2]), i[4])
	})
	cached := func(part int) *loop.Tensor {
		shape := []sym.Expr{sequences, shared, sym.Const(1), paged.capacity(), size}
		return loop.Inline(cache.Type, shape, func(i []sym.Expr) *loop.Expr {
			return updated.At(paged.index(i[0], i[3], sym.Const(part), i[1], i[4])...)
		})
	}
	end := func(batch []sym.Expr, query sym.Expr) sym.Expr {
		return sym.Min(paged.position(batch[0], query).AddInt(1), paged.capacity())
	}
	scoring := loop.Scoring{
		Score:   func(dot *loop.Expr, _ []sym.Expr, _, _ sym.Expr) *loop.Expr { return dot.Times(o.Scale) },
		Keys:    end,
		InPlace: true,
	}
	if o.Window > 0 {
		scoring.FirstKey = func(batch []sym.Expr, query sym.Expr) sym.Expr {
			return sym.Max(end(batch, query).AddInt(-o.Window), sym.Expr{})
		}
	}
	mixed := loop.Attend(q, cached(0), cached(1), scoring)
	merged := loop.Map(cache.Type, loop.Pick(mixed.Shape, []int{0, 3, 1, 2, 4}), func(i []sym.Expr) *loop.Expr {
		return mixed.At(i[0], i[2], i[3], i[1], i[4])
	})
	return []*loop.Tensor{loop.Reshape(merged, query.Shape), updated}
}
