package gpu

import (
	"math"
	"math/bits"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// A scatter's updates are defined to happen in order. To do them side by side and still get the
// same bits in every run, they are sorted by target, and each target's run of updates is reduced
// by a fixed tree. scatter_atomic.go has quicker ways for many single elements, and scatter_private.go for few targets.

const (
	// fewUpdates is how many steps one thread takes in about the time of the two kernels of a short sorted scatter.
	fewUpdates = 24
	// treeWidth is how many neighbours in the sorted order make one partial result. emit unrolls that many.
	treeWidth = 16
	// shortRange is the most nodes that are combined without their parents, which would save next to nothing.
	shortRange = treeWidth + 4
	// scatterBindings counts what a kernel here binds beside the nest's buffers: four of scratch,
	// the parameters and the error word.
	scatterBindings = 6
)

// scatterPlan is a serial nest whose steps each replace one element, or combine a value with it.
type scatterPlan struct {
	job
	nest    *loop.Nest
	store   loop.Store
	combine ir.Op      // "" if it replaces
	update  *loop.Expr // what it replaces or combines with
	// slot is the part of the offset that changes from step to step. The nest's axes are lines
	// if they change the slot or the condition, and columns if all their points go the same way.
	slot           sym.Expr
	lines, columns []*sym.Var
	steps          sym.Expr
}

// scatter returns the launches that do n in parallel, or nil if it is no scatter or its threads do well enough.
func (j job) scatter(n *loop.Nest) []*emit.Launch {
	p := j.planScatter(n)
	if p == nil || j.caps.MaxBuffers > 0 && len(n.Buffers())+scatterBindings > j.caps.MaxBuffers {
		return nil
	}
	if j.guards.AtMost(p.steps, fewUpdates) || j.fillsDevice(sym.Count(n.Axes), 1) {
		return nil
	}
	if !j.guards.AtMost(p.steps, loop.MaxSorted) {
		return nil
	}
	if launches := p.withAtomics(); launches != nil {
		return launches
	}
	if launches := p.inPrivateTables(); launches != nil {
		return launches
	}
	return p.bySorting()
}

func (j job) planScatter(n *loop.Nest) *scatterPlan {
	if len(n.Stores) != 1 || n.While != nil {
		return nil
	}
	store := n.Stores[0]
	p := &scatterPlan{job: j, nest: n, store: store, update: store.Value, steps: sym.Count(n.Serial)}
	v := store.Value
	isAssociative := slices.Contains([]ir.Op{ir.Add, ir.Mul, ir.Min, ir.Max}, v.Op)
	if v.Kind == loop.Arithmetic && isAssociative && v.Args[0].Key() == store.Buffer.At(store.Offset).Key() {
		p.combine = v.Op
		p.update = v.Args[1]
	}
	rest := loop.Nest{Stores: []loop.Store{{Offset: store.Offset, Value: p.update, When: store.When}}}
	if slices.ContainsFunc(rest.Reads(), func(read *loop.Expr) bool { return read.Tensor == store.Buffer }) {
		return nil
	}
	_, terms := store.Offset.Terms()
	for _, term := range terms {
		if term.Expr().DependsOn(n.Serial...) {
			p.slot = p.slot.Add(term.Expr())
		}
	}
	for _, axis := range n.Axes {
		if p.slot.DependsOn(axis) || store.Condition().DependsOn(axis) {
			p.lines = append(p.lines, axis)
		} else {
			p.columns = append(p.columns, axis)
		}
	}
	return p
}

// elementWiseStore returns the launch of one store at each point of the lists.
func (p *scatterPlan) elementWiseStore(store loop.Store, axes ...[]*sym.Var) *emit.Launch {
	all := sym.Varying(slices.Concat(axes...))
	return p.elementWise(&loop.Nest{Name: p.nest.Name, Step: p.nest.Step, Axes: all, Stores: []loop.Store{store}})
}

// atStep returns what rewrites the nest's expressions for one step, counted in row-major order.
func (p *scatterPlan) atStep(step sym.Expr) *loop.Rewriter {
	serial := p.nest.Serial
	return &loop.Rewriter{Bindings: sym.Bind(serial, sym.Unflatten(step, sym.Sizes(serial)))}
}

// sortedScatter is a scatter whose steps have been sorted by slot, line by line.
type sortedScatter struct {
	*scatterPlan
	rank        *sym.Var
	line        sym.Expr
	slots       *loop.Tensor // in rising order; the highest number stands for a step that writes nothing
	order       *loop.Tensor // the steps
	partials    *loop.Tensor
	levelStarts []sym.Expr // of the tree's levels from 1 up, in partials
}

func (p *scatterPlan) bySorting() []*emit.Launch {
	keyType := tensor.Int32
	if !p.guards.AtMost(p.store.Buffer.Count(), math.MaxInt32) {
		keyType = tensor.Int64
	}
	step := sym.NewIndex("step", p.steps)
	key := loop.If(p.store.Condition(), loop.Number(keyType, p.slot), loop.Highest(keyType))
	sort := loop.NewSort(p.lines, p.atStep(step.Expr()).Expr(key), p.steps)

	s := &sortedScatter{scatterPlan: p, rank: sort.Rank, line: sym.Flatten(sym.Exprs(p.lines), sym.Sizes(p.lines))}
	entries := sym.Count(p.lines).Mul(p.steps)
	s.slots = loop.NewBuffer("sorted slots", keyType, entries)
	s.order = loop.NewBuffer("sorted steps", tensor.Int32, entries)
	here := s.offsetOf(s.rank.Expr())
	launches := p.sort(&loop.Nest{
		Name: p.nest.Name, Step: p.nest.Step, Axes: p.lines, Serial: []*sym.Var{step}, Sort: sort,
		Stores: []loop.Store{
			{Buffer: s.slots, Offset: here, Value: sort.SortedKey},
			{Buffer: s.order, Offset: here, Value: sort.Position},
		},
	})
	if p.combine == "" {
		return append(launches, s.storeLastOfRuns())
	}
	return append(launches, s.reduceRuns()...)
}

func (s *sortedScatter) offsetOf(rank sym.Expr) sym.Expr { return s.line.Mul(s.steps).Add(rank) }

func (s *sortedScatter) slotAt(rank sym.Expr) *loop.Expr { return s.slots.At(s.offsetOf(rank)) }

func (s *sortedScatter) writes(rank sym.Expr) *loop.Expr {
	return s.slotAt(rank).Ne(loop.Highest(s.slots.Type))
}

// atRank returns what rewrites the nest's expressions for the step that has a rank.
func (s *sortedScatter) atRank(rank sym.Expr) *loop.Rewriter {
	return s.atStep(loop.AsIndex(s.order.At(s.offsetOf(rank)), s.steps))
}

// isEdgeOfRun returns whether the entry at the nest's rank writes, and its neighbour on one side has another slot.
func (s *sortedScatter) isEdgeOfRun(side int) *loop.Expr {
	rank := s.rank.Expr()
	neighbour := rank.AddInt(side)
	exists := loop.Inside([]sym.Expr{neighbour}, []sym.Expr{s.steps})
	return s.writes(rank).And(loop.If(exists, s.slotAt(neighbour).Ne(s.slotAt(rank)), loop.Truth(true)))
}

func (s *sortedScatter) storeLastOfRuns() *emit.Launch {
	at := s.atRank(s.rank.Expr())
	store := loop.Store{Buffer: s.store.Buffer, Offset: at.Index(s.store.Offset), Value: at.Expr(s.update)}
	store.When = s.isEdgeOfRun(1)
	return s.elementWiseStore(store, s.lines, []*sym.Var{s.rank}, s.columns)
}

// reduceRuns lets the first entry of each run combine all of it with the target.
func (s *sortedScatter) reduceRuns() []*emit.Launch {
	rank := s.rank.Expr()
	none := loop.Int(tensor.Int32, 0)
	ends := loop.NewBuffer("ends of runs", tensor.Int32, s.order.Count())
	findEnds := loop.Store{Buffer: ends, Offset: s.offsetOf(rank), Value: loop.If(s.isEdgeOfRun(-1), s.endOfRun(), none)}
	launches := append(s.buildTree(), s.elementWiseStore(findEnds, s.lines, []*sym.Var{s.rank}))

	end := ends.At(s.offsetOf(rank))
	isFirst := end.Gt(none)
	total := s.reduceRange(0, loop.Number(tensor.Int32, rank), end)
	store := loop.Store{Buffer: s.store.Buffer, Offset: s.atRank(rank).Index(s.store.Offset), When: isFirst}
	store.Value = loop.Apply(s.combine, store.Buffer.At(store.Offset), s.orIdentity(isFirst, total))
	return append(launches, s.elementWiseStore(store, s.lines, []*sym.Var{s.rank}, s.columns))
}

func (s *sortedScatter) orIdentity(needed, value *loop.Expr) *loop.Expr {
	return loop.If(needed, value, loop.Identity(s.combine, value.Type))
}

// endOfRun returns the first rank with another slot than the nest's rank has, by bisection.
func (s *sortedScatter) endOfRun() *loop.Expr {
	own := s.slotAt(s.rank.Expr())
	steps := loop.Number(tensor.Int32, s.steps)
	reached := loop.Number(tensor.Int32, s.rank.Expr())
	for stride := 1 << (bits.Len(uint(s.guards.Class(s.steps)-1)) - 1); stride > 0; stride /= 2 {
		next := reached.Plus(float64(stride))
		isAlike := s.slotAt(loop.ClampedIndex(next, s.steps)).Eq(own)
		reached = loop.Select(next.Lt(steps).And(isAlike), next, reached)
	}
	return reached.Plus(1)
}

// nodeSpan returns how many entries a node at some level of the tree covers.
func nodeSpan(level int) int { return int(math.Pow(treeWidth, float64(level))) }

// nodeOffset returns where a node above level 0 is kept.
func (s *sortedScatter) nodeOffset(level int, node sym.Expr) sym.Expr {
	inLevel := s.line.Mul(s.steps.DivInt(nodeSpan(level))).Add(node)
	column := sym.Flatten(sym.Exprs(s.columns), sym.Sizes(s.columns))
	return s.levelStarts[level-1].Add(inLevel).Mul(sym.Count(s.columns)).Add(column)
}

// node returns a node of the tree. Those of level 0 are the updates, in sorted order.
func (s *sortedScatter) node(level int, node sym.Expr) *loop.Expr {
	if level == 0 {
		return s.atRank(node).Expr(s.update)
	}
	return s.partials.At(s.nodeOffset(level, node))
}

// buildTree computes, level by level, the nodes that lie within one run. No others are read.
func (s *sortedScatter) buildTree() []*emit.Launch {
	var nodes sym.Expr
	for level := 1; !s.guards.AtMost(s.steps, shortRange*nodeSpan(level-1)); level++ {
		s.levelStarts = append(s.levelStarts, nodes)
		nodes = nodes.Add(sym.Count(s.lines).Mul(s.steps.DivInt(nodeSpan(level))))
	}
	s.partials = loop.NewBuffer("partial results", s.update.Type, nodes.Mul(sym.Count(s.columns)))
	var launches []*emit.Launch
	for level := 1; level <= len(s.levelStarts); level++ {
		node := sym.NewIndex("node", s.steps.DivInt(nodeSpan(level)))
		first := node.Expr().MulInt(nodeSpan(level))
		inOneRun := s.writes(first).And(s.slotAt(first).Eq(s.slotAt(first.AddInt(nodeSpan(level) - 1))))
		total := loop.Reduce(s.combine, sym.Consts(treeWidth), func(child []sym.Expr) *loop.Expr {
			return s.node(level-1, node.Expr().MulInt(treeWidth).Add(child[0]))
		})
		store := loop.Store{Buffer: s.partials, Offset: s.nodeOffset(level, node.Expr()), When: inOneRun}
		store.Value = s.orIdentity(inOneRun, total)
		launches = append(launches, s.elementWiseStore(store, s.lines, []*sym.Var{node}, s.columns))
	}
	return launches
}

// reduceRange combines the nodes from first up to end of a level, as a segment tree does:
// those at either edge by themselves, and the rest through their parents.
func (s *sortedScatter) reduceRange(level int, first, end *loop.Expr) *loop.Expr {
	if level == len(s.levelStarts) {
		return s.reduceFew(level, first, end)
	}
	width := first.Like(treeWidth)
	roundDown := func(x *loop.Expr) *loop.Expr { return x.And(width.Neg()) }
	isShort := end.Sub(first).Le(first.Like(shortRange))
	innerFirst := loop.Select(isShort, end, roundDown(first.Plus(treeWidth-1)))
	innerEnd := roundDown(end).Max(innerFirst)
	inner := s.orIdentity(innerFirst.Lt(innerEnd), s.reduceRange(level+1, innerFirst.Div(width), innerEnd.Div(width)))
	total := loop.Apply(s.combine, s.reduceFew(level, first, innerFirst), inner)
	return loop.Apply(s.combine, total, s.reduceFew(level, innerEnd, end))
}

// reduceFew combines nodes by themselves, a few at a time so that their loads overlap.
func (s *sortedScatter) reduceFew(level int, first, end *loop.Expr) *loop.Expr {
	turns := end.Sub(first).Plus(minInFlight - 1).Div(first.Like(minInFlight))
	counts := []sym.Expr{loop.AsIndex(turns, sym.Const(shortRange+1)), sym.Const(minInFlight)}
	return loop.Reduce(s.combine, counts, func(i []sym.Expr) *loop.Expr {
		node := first.Add(loop.Number(tensor.Int32, i[0].MulInt(minInFlight).Add(i[1])))
		return s.orIdentity(node.Lt(end), s.node(level, loop.AsIndex(node, s.steps.DivInt(nodeSpan(level)))))
	})
}
