package schedule

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// KeyRanges says which keys matter to each block of loop.MaskBlock queries. Each bound is
// a multiple of loop.MaskBlock, and an index over the attention's Batch and Query.
type KeyRanges struct {
	First, End           sym.Expr // keys outside these have a weight of exactly zero
	ClearFirst, ClearEnd sym.Expr // between these the mask is zero
}

// underflowExponent is where exp gives zero in float32: the least subnormal number is e^-103.3.
const underflowExponent = -104

// FindKeyRanges returns the nests that turn an attention's BlockMask into ranges, and
// those ranges, which read scratch memory. It returns no nests if there is no BlockMask.
//
// An added mask does not make a key vanish. A NaN or an infinity in a hidden key or value still
// spoils the row, and a large product can outweigh a finite mask. So the first nests
// measure the operands, and a block is left out only where the result cannot tell.
func FindKeyRanges(n *loop.Nest, guards *sym.Guards) ([]*loop.Nest, *KeyRanges) {
	a := n.Attention
	if a.Blocks == nil || guards.AtMost(loop.HasBlocks(a.Query.Size, a.Key.Size), 0) {
		return nil, nil
	}
	f := &rangeFinder{
		Attention:  a,
		nest:       n,
		queryBlock: sym.NewIndex("queries", a.Query.Size.CeilDivInt(loop.MaskBlock)),
		keyBlock:   sym.NewIndex("keys", a.Key.Size.CeilDivInt(loop.MaskBlock)),
	}
	ranges := f.find()
	return f.steps, ranges
}

type rangeFinder struct {
	*loop.Attention
	nest                 *loop.Nest
	queryBlock, keyBlock *sym.Var
	steps                []*loop.Nest
}

// newStep adds a nest of reductions.
func (f *rangeFinder) newStep(axes []*sym.Var, inner ...*sym.Var) *loop.Nest {
	step := &loop.Nest{Name: f.nest.Name, Step: f.nest.Step, Axes: sym.Varying(axes), Inner: sym.Varying(inner)}
	f.steps = append(f.steps, step)
	return step
}

// reduce adds a reduction to a step, and returns its result.
func reduce(step *loop.Nest, op ir.Op, body *loop.Expr) *loop.Expr {
	result := loop.NewPlaceholder(body.Type, step.Axes)
	step.Reductions = append(step.Reductions, loop.Reduction{Op: op, Body: body, Result: result})
	return result
}

// keep has a step store a value for each row, and returns the element that holds it.
func keep(step *loop.Nest, name string, value *loop.Expr) *loop.Expr {
	buffer := loop.NewBuffer(name, value.Type, sym.Count(step.Axes))
	offset := sym.Flatten(sym.Exprs(step.Axes), sym.Sizes(step.Axes))
	step.Stores = append(step.Stores, loop.Store{Buffer: buffer, Offset: offset, Value: value})
	return buffer.At(offset)
}

// blockMax returns the greatest of e, which is not negative, in each block of rows. A NaN wins.
func (f *rangeFinder) blockMax(e *loop.Expr, block, row, column *sym.Var) *loop.Expr {
	batch := slices.DeleteFunc(slices.Clone(f.Batch), func(v *sym.Var) bool { return !e.DependsOn(v) })
	within := sym.NewIndex(row.Name, sym.Const(loop.MaskBlock))
	position := block.Expr().MulInt(loop.MaskBlock).Add(within.Expr())
	body := loop.If(loop.Below(position, row.Size), e.Substitute(sym.Bindings{row: position}), e.Like(0))
	step := f.newStep(append(batch, block), within, column)
	return keep(step, "magnitudes", reduce(step, ir.Max, body))
}

// keyMagnitude returns the largest magnitude in each block of K, or NaN if the block of V is not finite.
func (f *rangeFinder) keyMagnitude() *loop.Expr {
	keys := f.K.Abs()
	values := f.V.Times(0).Abs()
	if f.Depth.Size.Equal(f.Feature.Size) {
		both := keys.Max(values.Substitute(sym.Bindings{f.Feature: f.Depth.Expr()}))
		return f.blockMax(both, f.keyBlock, f.Key, f.Depth)
	}
	return f.blockMax(keys, f.keyBlock, f.Key, f.Depth).Max(f.blockMax(values, f.keyBlock, f.Key, f.Feature))
}

func (f *rangeFinder) find() *KeyRanges {
	keyMagnitude := f.keyMagnitude()
	queryMagnitude := f.Q.Like(1) // No finite product outweighs an infinite mask.
	if !f.Blocks.Infinite {
		queryMagnitude = f.blockMax(f.Q.Abs(), f.queryBlock, f.Query, f.Depth)
	}
	step := f.newStep(append(slices.Clone(f.Batch), f.queryBlock), f.keyBlock)
	corner := sym.Bindings{
		f.Query: f.queryBlock.Expr().MulInt(loop.MaskBlock),
		f.Key:   f.keyBlock.Expr().MulInt(loop.MaskBlock),
	}
	// No two scores of a row differ by more than spread, but for the mask.
	largestDot := reduce(step, ir.Max, keyMagnitude).Mul(queryMagnitude).Mul(loop.Number(f.Q.Type, f.Depth.Size))
	spread := largestDot.Times(2 * math.Abs(f.Blocks.Scale))
	isHidden := f.Blocks.Gap.Substitute(corner).Add(spread).Lt(spread.Like(underflowExponent))
	isClear := f.Blocks.Peak.Substitute(corner).Eq(spread.Like(0))

	block := loop.Number(tensor.Int32, f.keyBlock.Expr())
	blocks := loop.Number(tensor.Int32, f.keyBlock.Size)
	firstWhere := func(cond *loop.Expr) *loop.Expr { return reduce(step, ir.Min, loop.Select(cond, block, blocks)) }
	// A row's greatest entry has a gap of zero or NaN, so no range is empty.
	first := firstWhere(isHidden.Not())
	end := reduce(step, ir.Max, loop.Select(isHidden, block.Like(0), block.Plus(1)))
	clearFirst := firstWhere(isClear)
	clearEnd := firstWhere(isClear.Not().And(block.Gt(clearFirst)))
	bounds := f.keepBounds(step, first, end, clearFirst, clearEnd)
	return &KeyRanges{First: bounds[0], End: bounds[1], ClearFirst: bounds[2], ClearEnd: bounds[3]}
}

// keepBounds has a step store numbers of key blocks side by side, and returns them as keys.
func (f *rangeFinder) keepBounds(step *loop.Nest, blocks ...*loop.Expr) []sym.Expr {
	buffer := loop.NewBuffer("key ranges", tensor.Int32, sym.Count(step.Axes).MulInt(len(blocks)))
	row := sym.Flatten(sym.Exprs(step.Axes), sym.Sizes(step.Axes))
	ofQuery := sym.Bindings{f.queryBlock: f.Query.Expr().DivInt(loop.MaskBlock)}
	var keys []sym.Expr
	for i, block := range blocks {
		offset := row.MulInt(len(blocks)).AddInt(i)
		step.Stores = append(step.Stores, loop.Store{Buffer: buffer, Offset: offset, Value: block})
		stored := buffer.At(ofQuery.Apply(offset))
		keys = append(keys, loop.AsIndex(stored, f.keyBlock.Size.AddInt(1)).MulInt(loop.MaskBlock))
	}
	return keys
}

// ForQueries returns the ranges that hold for all the queries from first to last, which are at
// most count, from a multiple of count. resolve gives the value of a bound for one query.
func (r *KeyRanges) ForQueries(first, last sym.Expr, count int, resolve func(bound, query sym.Expr) sym.Expr) KeyRanges {
	at := func(query sym.Expr) KeyRanges {
		return KeyRanges{
			First: resolve(r.First, query), End: resolve(r.End, query),
			ClearFirst: resolve(r.ClearFirst, query), ClearEnd: resolve(r.ClearEnd, query),
		}
	}
	all := at(first)
	if loop.MaskBlock%count != 0 && count%loop.MaskBlock != 0 {
		count += loop.MaskBlock // They may straddle one more block.
	}
	for covered := loop.MaskBlock; covered < count; covered += loop.MaskBlock {
		next := at(sym.Min(first.AddInt(covered), last))
		all.First = sym.Min(all.First, next.First)
		all.End = sym.Max(all.End, next.End)
		all.ClearFirst = sym.Max(all.ClearFirst, next.ClearFirst)
		all.ClearEnd = sym.Min(all.ClearEnd, next.ClearEnd)
	}
	return all
}
