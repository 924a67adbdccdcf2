package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// inPrivateTables combines many wide rows into a few, or returns nil. It is privatisation: each group takes a share
// of the steps in order, into its own table in shared memory, with a thread for each column. A second
// kernel combines the tables.
func (p *scatterPlan) inPrivateTables() []*emit.Launch {
	const (
		maxTableBytes = 48 << 10 // which lets a multiprocessor hold several groups
		stepsPerSlot  = 2        // at least, so that the tables are smaller than the updates
		minShares     = 8
	)
	width := sym.Count(p.columns)
	column := sym.Flatten(sym.Exprs(p.columns), sym.Sizes(p.columns))
	if p.combine == "" || len(p.lines) > 0 || p.update.Type.Bits() != 32 || !p.store.Offset.Equal(p.slot.Add(column)) {
		return nil
	}
	slot, isRow := p.slot.DivExactly(width)
	rows, isWhole := p.store.Buffer.Count().DivExactly(width)
	if !isRow || !isWhole || p.guards.AtMost(width, maxAtomicColumns) {
		return nil
	}
	threads := p.groupThreads(usualGroupThreads)
	maxSlots := min(maxTableBytes, p.caps.MaxSharedBytes) / p.update.Type.Bytes(threads)
	if !p.guards.AtMost(rows, maxSlots) {
		return nil
	}
	slots := min(max(p.guards.Class(rows), 1), maxSlots)
	shares := min(p.guards.Class(p.steps)/(stepsPerSlot*slots), max(2*p.caps.Multiprocessors, minShares))
	if shares < minShares {
		return nil
	}
	tables := loop.NewBuffer("private tables", p.update.Type, p.store.Buffer.Count().MulInt(shares))
	t := privateTables{p, tables, slot, rows, slots, shares, threads}
	return []*emit.Launch{t.fill(), t.combineAll()}
}

// privateTables is the plan of inPrivateTables.
type privateTables struct {
	*scatterPlan
	tables                 *loop.Tensor // one like the target for each share
	row, rows              sym.Expr     // of the target: the one that a step aims at, and how many there are
	slots, shares, threads int          // slots is the rows that shared memory has room for
}

func (t privateTables) fill() *emit.Launch {
	const unroll = 16 // steps whose loads are in flight at once
	width := sym.Count(t.columns)
	grid := []sym.Expr{sym.Const(t.shares), width.CeilDivInt(t.threads)}
	rounds := t.steps.CeilDivInt(t.shares * unroll)
	reads := loop.Store{Buffer: t.tables, Offset: t.store.Offset, Value: t.update, When: t.store.When}
	n := &loop.Nest{Name: t.nest.Name, Step: t.nest.Step, Axes: t.updateAxes(), Stores: []loop.Store{reads}}
	k := t.newKernel(n, t.threads)
	table := k.newSharedArray(t.update.Type, t.slots*t.threads)
	place := func(row sym.Expr) sym.Expr { return row.MulInt(t.threads).Add(k.thread) }

	return k.eachGroup(sym.Product(grid), func(group sym.Expr) {
		at := sym.Unflatten(group, grid)
		column := at[1].MulInt(t.threads).Add(k.thread)
		scope := k.bind(k.Scope(), t.columns, column, 1)
		k.Loop(t.rows, func(row sym.Expr) { table.store(place(row), k.Identity(t.combine, t.update.Type, 1)) })
		k.Loop(rounds, func(round sym.Expr) {
			var updates []func()
			for i := range unroll {
				step := k.bind(scope, t.nest.Serial, at[0].Mul(rounds).Add(round).MulInt(unroll).AddInt(i), 1)
				step = step.Masked(step.Value(t.store.Condition()))
				offset := place(step.Resolve(t.row))
				value := step.Value(t.update)
				update := func() { table.store(offset, k.Op(t.combine, table.load(offset, 1), value)) }
				updates = append(updates, func() { k.If(step.Mask(1), update) })
			}
			for _, update := range updates {
				update()
			}
		})
		result := loop.NewPlaceholder(t.update.Type, nil)
		k.Loop(t.rows, func(row sym.Expr) {
			offset := at[0].Mul(t.rows).Add(row).Mul(width).Add(column)
			scope.Given(result, table.load(place(row), 1)).Store(loop.Store{Buffer: t.tables, Offset: offset, Value: result})
		})
	})
}

func (t privateTables) combineAll() *emit.Launch {
	target := sym.NewIndex("i", t.store.Buffer.Count())
	share := sym.NewIndex("share", sym.Const(t.shares))
	total := loop.NewPlaceholder(t.update.Type, []*sym.Var{target})
	old := t.store.Buffer.At(target.Expr())
	isUntouched := total.Eq(loop.Identity(t.combine, total.Type)) // Adding zero would change the sign of -0.
	value := loop.Select(isUntouched, old, loop.Apply(t.combine, old, total))
	partial := t.tables.At(share.Expr().Mul(target.Size).Add(target.Expr()))
	n := &loop.Nest{
		Name: t.nest.Name, Step: t.nest.Step, Axes: []*sym.Var{target}, Inner: []*sym.Var{share},
		Reductions: []loop.Reduction{{Op: t.combine, Body: partial, Result: total}},
		Stores:     []loop.Store{{Buffer: t.store.Buffer, Offset: target.Expr(), Value: value}},
	}
	return t.rowsInOneKernel(n, t.layOutRows(n))
}
