package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() { defineOne("TfIdfVectorizer", vectorizeNGrams) }

// vectorizeNGrams counts how often each n-gram of a pool occurs in each row of integer tokens.
func vectorizeNGrams(c *call) *value {
	c.withoutStrings("pool_strings")
	tokens := c.cast(c.asRows(c.in(0)), sizeType)
	pool := c.ints("pool_int64s")
	starts := c.ints("ngram_counts")
	columns := c.ints("ngram_indexes")
	c.check(len(columns) > 0 && slices.Min(columns) >= 0 && slices.Max(columns) < sym.MaxSize, "ngram_indexes must list columns")
	bounds := append(starts, len(pool))
	c.check(slices.IsSorted(bounds) && bounds[0] >= 0, "ngram_counts is %v; it must list where each length starts in the pool", starts)

	var counts []*value
	for i, start := range starts {
		length := i + 1
		grams := (bounds[i+1] - start) / length
		table := tableOf(sizeType, pool[start:][:grams*length], grams, length)
		counts = append(counts, c.countNGrams(tokens, table, length))
	}
	found := c.concat(1, counts...)
	c.agree(found.Shape[1], sym.Const(len(columns)), "ngram_indexes must have a column for each n-gram")
	mode := c.choice(c.required("mode").Name, "TF", "IDF", "TFIDF")
	if mode == "IDF" {
		found = c.apply(op.Min{}, found, scalar(found.Elem, 1))
	}
	if mode != "TF" && len(c.floats("weights")) > 0 {
		found = c.mul(found, c.perFeature(c.floatAttribute(found.Elem, "weights"), found))
	}
	zeros := c.fill([]sym.Expr{tokens.Shape[0], sym.Const(slices.Max(columns) + 1)}, scalar(tensor.Float32, 0))
	y := c.apply(lower.Checked(op.ScatterElements{Axis: 1}, ir.Add), zeros, c.fill(found.Shape, vectorOf(sizeType, columns)), found)
	if c.in(0).rank() == 1 {
		return c.flat(y)
	}
	return y
}

// countNGrams returns [rows, grams] for a table of grams that have one length. A gram's tokens may lie evenly apart.
func (c *call) countNGrams(tokens, table *value, length int) *value {
	shape := []sym.Expr{tokens.Shape[0], table.Shape[0]}
	if length < c.positive("min_gram_length") || length > c.positive("max_gram_length") {
		return c.fill(shape, scalar(tensor.Float32, 0))
	}
	gaps := sym.Const(1)
	if skips := c.requiredInt("max_skip_count"); length > 1 && skips > 0 {
		gaps = sym.Min(sym.Const(min(skips, sym.MaxSize-1)+1), tokens.Shape[1])
	}
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		tokens, table := in[0], in[1]
		return loop.Map(tensor.Float32, shape, func(i []sym.Expr) *loop.Expr {
			return loop.Sum([]sym.Expr{gaps, tokens.Shape[1]}, func(r []sym.Expr) *loop.Expr {
				matches := loop.Truth(true)
				for n := range length {
					at := r[1].Add(r[0].AddInt(1).MulInt(n))
					isSame := tokens.At(i[0], at).Eq(table.At(i[1], sym.Const(n)))
					matches = matches.And(loop.If(loop.Below(at, tokens.Shape[1]), isSame, loop.Truth(false)))
				}
				return matches.Convert(tensor.Float32)
			})
		})
	}, tokens, table)
}
