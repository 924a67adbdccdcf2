package importer

import (
	"math/bits"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Stream compaction, for NonZero and its kin. One pass packs the elements' truth into a bit set, which
// then answers rank ("how many lie before this one?") and select ("where is the n-th?") for each result.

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
		return loop.Map(sizeType, nil, func([]sym.Expr) *loop.Expr { return countBefore(in[0], in[0].Count()).Convert(sizeType) })
	}, set.counts)
	var length sym.Expr
	if n, isFixed := total.number(); isFixed {
		length = sym.Const(int(n))
	} else {
		length = c.readBack(total, 0)[0]
	}
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Map(sizeType, []sym.Expr{length}, func(i []sym.Expr) *loop.Expr {
			return selectBit(bitSet[*loop.Tensor]{in[0], in[1]}, loop.Number(tensor.Uint32, i[0])).Convert(sizeType)
		})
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

// selectBit returns the position of the set bit that has a given rank, by bisecting the words and then the bits.
func selectBit(set bitSet[*loop.Tensor], rank *loop.Expr) *loop.Expr {
	words := set.words.Count()
	_, mostWords := words.Range()
	mostWords = min(mostWords, maxCompacted/wordBits+1)
	word := rank.Like(0)
	for stride := 1 << bits.Len(uint(mostWords)) / 2; stride > 0; stride /= 2 {
		// The last word's count exceeds every rank, so no step goes past it.
		reached := set.counts.At(loop.ClampedIndex(word.Plus(float64(stride-1)), words))
		further := loop.Select(reached.Le(rank), word.Plus(float64(stride)), word)
		word = loop.If(loop.Below(sym.Const(stride), words), further, word)
	}
	index := loop.AsIndex(word, words)
	rank = rank.Sub(countBefore(set.counts, index))
	bit := rank.Like(0)
	for stride := wordBits / 2; stride > 0; stride /= 2 {
		next := bit.Plus(float64(stride))
		bit = loop.Select(countBelow(set.words.At(index), next).Le(rank), next, bit)
	}
	return word.Times(wordBits).Add(bit)
}
