package loop

import (
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// MaskBlock is the side of the squares of queries and keys that a BlockMask describes.
const MaskBlock = 64

// minMaskSide is the fewest queries and keys for which a mask is summarised: with two
// blocks a side, a causal mask hides one in four, which does not repay looking for it.
const minMaskSide = 3 * MaskBlock

// BlockMask summarises a mask that is added to attention's scores, block by block, as FlexAttention's
// does. It is a hint: Score still holds the mask, and a schedule that ignores the hint gives the same result.
type BlockMask struct {
	// Scale is the factor of the products. Score is Dot*Scale plus the mask.
	Scale float64
	// Gap and Peak are over Batch, Query and Key, and are the same throughout a block. Gap is the
	// most that an entry of the block comes to, less the greatest of its row: far below zero, it says
	// that the block has no weight. Peak is the largest magnitude: where it is 0, the mask changes nothing.
	// Both may be read only if HasBlocks.
	Gap, Peak *Expr
	// Infinite says that each entry is 0 or minus infinity.
	Infinite bool
}

// HasBlocks returns 1 if a mask of these sizes is summarised, and else 0.
func HasBlocks(queries, keys sym.Expr) sym.Expr {
	return sym.Min(sym.Min(queries, keys).DivInt(minMaskSide), sym.Const(1))
}

// SummariseMask returns the tables of a BlockMask for mask [..., queries, keys].
// They are empty, and cost nothing, in a run whose mask is small.
func SummariseMask(mask *Tensor) (gap, peak *Tensor) {
	n := mask.Rank() - 2
	queries, keys := mask.Shape[n], mask.Shape[n+1]
	wanted := HasBlocks(queries, keys)
	rows := slices.Concat(mask.Shape[:n], []sym.Expr{queries.Mul(wanted), keys})
	rowMax := ReduceAxes(ir.Max, rows, []int{n + 1}, func(i []sym.Expr) *Expr { return mask.At(i...) })

	side := sym.Const(MaskBlock)
	down := queries.CeilDiv(side).Mul(wanted)
	across := keys.CeilDiv(side)
	table := func(entry func(index []sym.Expr) *Expr) *Tensor {
		return mapOwnType(slices.Concat(mask.Shape[:n], []sym.Expr{down, across}), func(block []sym.Expr) *Expr {
			return Reduce(ir.Max, []sym.Expr{side, side}, func(within []sym.Expr) *Expr {
				query := block[n].Mul(side).Add(within[0])
				key := block[n+1].Mul(side).Add(within[1])
				value := entry(slices.Concat(block[:n], []sym.Expr{query, key}))
				return If(Below(query, queries).And(Below(key, keys)), value, Lowest(value.Type))
			})
		})
	}
	gap = table(func(i []sym.Expr) *Expr { return mask.At(i...).Sub(rowMax.Broadcast(i)) })
	peak = table(func(i []sym.Expr) *Expr { return mask.At(i...).Abs() })
	return gap, peak
}

// MaskSummary is what Attend makes a BlockMask of. Gap and Peak come from SummariseMask.
type MaskSummary struct {
	Gap, Peak *Tensor
	Scale     float64
	Infinite  bool
}

func (s *MaskSummary) over(a *Attention) *BlockMask {
	block := append(sym.Exprs(a.Batch), a.Query.Expr().DivInt(MaskBlock), a.Key.Expr().DivInt(MaskBlock))
	return &BlockMask{Scale: s.Scale, Infinite: s.Infinite, Gap: s.Gap.Broadcast(block), Peak: s.Peak.Broadcast(block)}
}
