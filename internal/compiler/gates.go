package compiler

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
)

// joinGates makes one nest of the two products of each gated linear unit, for a schedule that asks for that.
func (p *Plan) joinGates(scheduler schedule.Scheduler) {
	joiner, ok := scheduler.(schedule.GateJoiner)
	if !ok {
		return
	}
	uses := usesOf(p.Run)
	limit := scheduler.BufferLimit()
	for i := 1; i < len(p.Run); i++ {
		gate, gated := p.Run[i-1].Nest, p.Run[i].Nest
		if !isPlainProduct(gate) || !isPlainProduct(gated) || len(gate.Stores) != 1 {
			continue
		}
		if !p.onlyFeeds(gate.Stores[0].Buffer, i, uses) {
			continue
		}
		if joined := withGate(gated, gate); joined != nil && canBind(joined, limit) && joiner.JoinsGate(joined.Product) {
			p.Run[i-1] = Step{}
			p.Run[i].Nest = joined
		}
	}
	p.dropEmptySteps()
}

// onlyFeeds reports whether a buffer is a temporary with one store and one read, which is in the step at reader.
func (p *Plan) onlyFeeds(buffer *loop.Tensor, reader int, uses uses) bool {
	return p.isPlainTemporary(buffer, uses) && slices.Equal(uses.reads[buffer], []int{reader})
}

func isPlainProduct(n *loop.Nest) bool {
	return n != nil && n.Product != nil && n.Product.Attr == nil && n.Product.Gate == nil && len(n.Product.Batch) == 0
}

// withGate returns n with gate as its product's Gate. It returns nil unless the two have
// the same rows and sizes, and n reads what gate stores point by point.
func withGate(n, gate *loop.Nest) *loop.Nest {
	p, g := *n.Product, gate.Product
	own := slices.Concat(p.Rows, p.Columns, p.Depth)
	others := slices.Concat(g.Rows, g.Columns, g.Depth)
	isAlike := len(p.Rows) == len(g.Rows) && len(p.Depth) == len(g.Depth) && p.Operand == g.Operand && p.AllowTF32 == g.AllowTF32
	if !isAlike || !sym.EqualAll(sym.Sizes(own), sym.Sizes(others)) {
		return nil
	}
	sum := loop.NewPlaceholder(g.Result.Type, n.Points())
	r := loop.Replacing(g.Result, sum)
	r.Bindings = sym.Bind(others, sym.Exprs(own))
	store := gate.Stores[0]
	element := store.Buffer.At(r.Index(store.Offset))
	stored := loop.NewPlaceholder(element.Type, n.Points())
	joined := n.Epilogue().Rewrite(loop.Replacing(element, stored))
	p.Gate = &loop.Gate{B: r.Expr(g.B), Sum: sum, Value: r.Expr(store.Value), Stored: stored, Type: store.Buffer.Type}
	whole := *n
	whole.Product = &p
	whole.Stores = joined.Stores
	if r.Expr(g.A).Key() != p.A.Key() || slices.Contains(whole.Buffers(), store.Buffer) {
		return nil
	}
	return &whole
}
