package compiler

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
)

// joinPrologues makes a normalisation the prologue of the product that alone reads it, for a schedule that asks for that.
func (p *Plan) joinPrologues(scheduler schedule.Scheduler) {
	joiner, ok := scheduler.(schedule.PrologueJoiner)
	if !ok {
		return
	}
	uses := usesOf(p.Run)
	for i := 1; i < len(p.Run); i++ {
		rows, product := p.Run[i-1].Nest, p.Run[i].Nest
		if rows == nil || product == nil || !makesRowsOf(rows, product) {
			continue
		}
		if !p.onlyFeeds(rows.Stores[0].Buffer, i, uses) {
			continue
		}
		joined := *product
		joined.Prologue = rows
		if canBind(&joined, scheduler.BufferLimit()) && joiner.JoinsPrologue(&joined) {
			p.Run[i-1] = Step{}
			p.Run[i].Nest = &joined
		}
	}
	p.dropEmptySteps()
}

// makesRowsOf reports whether n is a nest of reductions that stores a product's first operand, a row at each of its points.
func makesRowsOf(n, product *loop.Nest) bool {
	p := product.Product
	if p == nil || len(p.Batch) > 0 || len(n.Reductions) == 0 || len(n.Stores) != 1 {
		return false
	}
	if n.Contains(loop.Assertion) || n.Contains(loop.Fold) {
		return false
	}
	buffer := n.Stores[0].Buffer
	rows, depth := sym.Count(p.Rows), sym.Count(p.Depth)
	hasSizes := sym.Count(n.Axes).Equal(rows) && sym.Count(n.Inner).Equal(depth) && buffer.Count().Equal(rows.Mul(depth))
	return hasSizes && p.A.Kind == loop.Element && p.A.Tensor == buffer
}
