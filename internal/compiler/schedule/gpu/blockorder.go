package gpu

import (
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// persistentGrid shares out the blocks of so many queries.
func (a *attention) persistentGrid(queries int) persistentGrid {
	grid := newPersistentGrid(a.blockCount(queries), a.caps.Multiprocessors)
	isUneven := a.isTriangular() && !a.guards.AtMost(a.Query.Size, queries)
	if isUneven && !a.guards.AtMost(grid.items, a.caps.Multiprocessors) {
		return grid.inPairs()
	}
	return grid
}

// blockVisitor does a block of queries. round counts the group's
// blocks before it, and start is the position of its first step in the pipelines of K and V.
type blockVisitor func(b *queryBlock, round, start sym.Expr)

// eachBlock visits the group's blocks of so many queries, which take so many keys in a step.
func (a *attention) eachBlock(k *kernelBuilder, grid persistentGrid, queries, keys int, body blockVisitor) {
	const anyPosition = 1 << 30
	block := func(item sym.Expr) *queryBlock {
		if grid.run == 1 {
			return a.queryBlock(k, item, queries, keys)
		}
		order := blockOrder{sym.Count(a.batchAndSplit()), a.Query.Size.CeilDivInt(queries), grid.groups}
		number := order.place(k, item)
		return a.queryBlockAt(k, number.Div(order.blocks), number.Mod(order.blocks), queries, keys)
	}
	visit := func(round, item sym.Expr, carried []*ir.Value) []*ir.Value {
		b := block(item)
		start := k.Wrap(carried[0], sym.Const(anyPosition))
		body(b, round, start)
		// Only a position's stage and the parity of its lap matter.
		return []*ir.Value{k.Index(start.Add(b.steps).ModInt(2 * attentionStages))}
	}
	k.eachRound(grid, sym.Expr{}, 1, []*ir.Value{k.Index(sym.Expr{})}, visit)
}

// blockOrder deals blocks of queries to persistent groups, a pair to each in a lap, so that
// all end together under a causal mask. There a block takes longer the later it lies in its head.
type blockOrder struct {
	heads, blocks sym.Expr // blocks counts those of one head
	groups        sym.Expr
}

// place returns an item's block, numbered through all the heads. One number takes a register less than a head and a block.
func (o blockOrder) place(k *kernelBuilder, item sym.Expr) sym.Expr {
	early := o.earlyHeads()
	late := blockOrder{o.heads.Sub(early), o.blocks, o.groups}
	firstLate := early.Mul(o.blocks)
	number := k.IfElse(k.NonNegative(item.Sub(firstLate)), func() []*ir.Value {
		lateItem := k.Wrap(k.Index(item.Sub(firstLate)), late.items())
		return []*ir.Value{k.Index(firstLate.Add(late.longestFirst(k, lateItem)))}
	}, func() []*ir.Value {
		return []*ir.Value{k.Index(o.headByHead(k, item))}
	})
	return k.Wrap(number[0], o.items())
}

func (o blockOrder) items() sym.Expr { return o.heads.Mul(o.blocks) }

// earlyHeads returns how many heads end before the last whole lap, which leaves at least
// one late head. It is rounded down to an even number, so that they end with a pair.
func (o blockOrder) earlyHeads() sym.Expr {
	perLap := o.groups.MulInt(2)
	laps := sym.Max(o.items().Div(perLap).AddInt(-1), sym.Expr{})
	return laps.Mul(o.groups).Div(o.blocks).MulInt(2)
}

// headByHead takes a head's last block, its first, its last but one and so on. Every pair then takes
// as long as any other, and groups that run together share K and V. But a lap that is nearly empty takes as long as a full one.
func (o blockOrder) headByHead(k *kernelBuilder, item sym.Expr) sym.Expr {
	turn := k.Wrap(k.Index(item.Mod(o.blocks)), o.blocks)
	lastBlock := o.blocks.AddInt(-1)
	block := lastBlock.Sub(k.fromBothEnds(turn, sym.Expr{}, lastBlock, o.blocks))
	return item.Sub(turn).Add(block)
}

// longestFirst takes the last block of every head, then the one before, and so on, which leaves
// the shortest to the last lap. Within a lap, the longest is paired with the shortest.
// Its laps count from its own first item: any such run of items gives each group one pair.
func (o blockOrder) longestFirst(k *kernelBuilder, item sym.Expr) sym.Expr {
	items, perLap := o.items(), o.groups.MulInt(2)
	turn := k.Wrap(k.Index(item.Mod(perLap)), perLap)
	lapStart := item.Sub(turn)
	lapEnd := sym.Min(lapStart.Add(perLap), items)
	rank := k.fromBothEnds(turn, lapStart, lapEnd.AddInt(-1), items)
	head, block := rank.Mod(o.heads), o.blocks.AddInt(-1).Sub(rank.Div(o.heads))
	return head.Mul(o.blocks).Add(block)
}

// fromBothEnds returns the turn-th of first, last, first+1, last-1 and so on, which are below size.
func (k *kernelBuilder) fromBothEnds(turn, first, last, size sym.Expr) sym.Expr {
	half := turn.DivInt(2)
	isEven := k.OpInt(ir.Eq, k.Index(turn.ModInt(2)), 0)
	return k.Wrap(k.Select(isEven, k.Index(first.Add(half)), k.Index(last.Sub(half))), size)
}
