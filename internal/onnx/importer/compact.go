package importer

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Stream compaction, for NonZero and its kin. One pass packs the elements' truth into a bit
// set, and a scan of its words' counts tells where each word's results go.

const (
	wordBits = 32
	// maxCompacted keeps a count within a uint32.
	maxCompacted = 1<<32 - 1
)

// bitSet holds a bit for each element, and for each word the count of set bits up to its end.
type bitSet[T any] struct{ words, counts T }

// nonZeroBits returns the set of x's elements that are not zero, in row-major order.
func (c *call) nonZeroBits(x *value) bitSet[*value] {
	c.atMost(x.count(), sym.Const(maxCompacted), "it can search %d elements at most", maxCompacted)
	words := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		shape := []sym.Expr{in[0].Count().CeilDivInt(wordBits)}
		return loop.Map(tensor.Uint32, shape, func(i []sym.Expr) *loop.Expr {
			return loop.Reduce(ir.Or, sym.Consts(wordBits), func(bit []sym.Expr) *loop.Expr {
				isSet := in[0].AtOr(loop.Truth(false), i[0].MulInt(wordBits).Add(bit[0]))
				return loop.Apply(ir.Shl, isSet.Convert(tensor.Uint32), loop.Number(tensor.Uint32, bit[0]))
			})
		})
	}, c.cast(c.flat(x), boolType))
	ones := c.each(tensor.Uint32, func(x ...*loop.Expr) *loop.Expr { return loop.Apply(ir.PopCount, x[0]) }, words)
	return bitSet[*value]{words, c.apply(op.CumulativeSummation{}, ones)}
}

// members returns the int64 positions of a set's bits. The run reads their number back.
func (c *call) members(set bitSet[*value]) *value {
	total := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Map(sizeType, nil, func([]sym.Expr) *loop.Expr {
			return countBefore(in[0], in[0].Count()).Convert(sizeType)
		})
	}, set.counts)
	var length sym.Expr
	if n, isFixed := total.number(); isFixed {
		length = sym.Const(int(n))
	} else {
		length = c.readBack(total, 0)[0]
	}
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		words, counts := in[0], in[1]
		start := loop.Map(sizeType, []sym.Expr{length}, func([]sym.Expr) *loop.Expr { return loop.Int(sizeType, 0) })
		// Each word writes the positions of its own bits, so a sparse set takes few steps.
		step := func(_ *loop.Tensor, p []sym.Expr, turn sym.Expr) (*loop.Expr, []loop.Write) {
			word := words.At(p...)
			rank := loop.Number(tensor.Uint32, turn)
			place := loop.AsIndex(countBefore(counts, p[0]).Add(rank), length)
			position := loop.Number(sizeType, p[0].MulInt(wordBits)).Add(selectBit(word, rank).Convert(sizeType))
			return rank.Lt(loop.Apply(ir.PopCount, word)), []loop.Write{{Index: []sym.Expr{place}, Value: position}}
		}
		return loop.Searched(start, words.Shape, sym.Const(wordBits), step)
	}, set.words, set.counts)
}

func countBefore(counts *loop.Tensor, word sym.Expr) *loop.Expr {
	return counts.AtOr(loop.Int(counts.Type, 0), word.AddInt(-1))
}

// countBelow returns how many of a word's lowest bits are set.
func countBelow(word, bits *loop.Expr) *loop.Expr {
	one := word.Like(1)
	return loop.Apply(ir.PopCount, word.And(loop.Apply(ir.Shl, one, bits).Sub(one)))
}

// rankOf returns how many bits are set before a position, which may be the end.
func rankOf(set bitSet[*loop.Tensor], position sym.Expr) *loop.Expr {
	word := position.DivInt(wordBits)
	bit := loop.Number(tensor.Uint32, position.ModInt(wordBits))
	return countBefore(set.counts, word).Add(countBelow(set.words.AtOr(bit.Like(0), word), bit))
}

// selectBit returns the place in a word of the set bit that has a given rank, by bisection.
func selectBit(word, rank *loop.Expr) *loop.Expr {
	bit := rank.Like(0)
	for stride := wordBits / 2; stride > 0; stride /= 2 {
		next := bit.Plus(float64(stride))
		bit = loop.Select(countBelow(word, next).Le(rank), next, bit)
	}
	return bit
}
