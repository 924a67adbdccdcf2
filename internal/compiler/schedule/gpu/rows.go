package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

const (
	usualTurns = 4 // vectors of a row for each thread, when there are rows enough
	heldTurns  = 8 // the most that stay in registers from one pass to the next
)

// rowLayout says how a group's threads cover rows.
type rowLayout struct {
	along, across int // threads that share a row, and sets of them in the group
	// Memory runs along a row, and so do vectors, unless rowLanes is more than 1 or sideBySide is set.
	innerLanes, rowLanes int
	sideBySide           bool // neighbouring threads take neighbouring rows
	turns                int  // vectors for each thread, or 0 if it loops over them
}

func (j job) rows(n *loop.Nest) []*emit.Launch {
	layout := j.layOutRows(n)
	if parts := j.rowParts(n, layout); parts > 1 {
		return j.rowsInParts(n, layout, parts)
	}
	return []*emit.Launch{j.sharedRows(n, layout)}
}

// sharedRows has threads share each row. A row that fits their registers is read once.
func (j job) sharedRows(n *loop.Nest, layout rowLayout) *emit.Launch {
	if layout.along == 1 && layout.sideBySide {
		return j.elementWise(n)
	}
	r := &rowKernel{kernel: j.start(n, layout.along*layout.across), rowLayout: layout, nest: n}
	r.member, r.set = r.thread.ModInt(r.along), r.thread.DivInt(r.along)
	if r.sideBySide {
		r.member, r.set = r.thread.DivInt(r.across), r.thread.ModInt(r.across)
	}
	return r.eachGroup(sym.Count(n.Axes).CeilDivInt(r.across*r.rowLanes), func(group sym.Expr) {
		r.build(r.bind(r.Scope(), n.Axes, group.MulInt(r.across).Add(r.set).MulInt(r.rowLanes), r.rowLanes))
	})
}

// runsAcrossRows reports whether what changes both along and between rows lies side by side in memory.
func runsAcrossRows(n *loop.Nest) bool {
	votes := 0
	for _, a := range accessesOf(n) {
		switch {
		case len(n.Axes) == 0 || !a.offset.DependsOn(n.Inner...) || !a.offset.DependsOn(last(n.Axes)):
		case runsAlong(a.offset, n.Inner...):
			votes--
		case runsAlong(a.offset, n.Axes...):
			votes++
		}
	}
	return votes > 0
}

func (j job) layOutRows(n *loop.Nest) rowLayout {
	l := rowLayout{innerLanes: 1, rowLanes: 1, sideBySide: runsAcrossRows(n)}
	rows, length := sym.Count(n.Axes), j.class(n.Inner)
	if l.sideBySide {
		l.rowLanes = j.wholeLanes(n, n.Axes)
		vectors := rows.DivInt(l.rowLanes)
		most := j.groupThreads(min(512, j.caps.MaxSharedBytes/partialBytes(n, l.rowLanes)))
		l.across = min(max(16/l.rowLanes, 4), most) // Fewer would waste parts of cache lines.
		for l.along = 1; l.along*l.across < most && 2*l.along*usualTurns <= length && !j.isCrowded(vectors, l.along); {
			l.along *= 2
		}
		l.across = max(l.across, min(128, most)/l.along)
	} else {
		l.innerLanes = j.wholeLanes(n, n.Inner)
		vectors := ceilDiv(length, l.innerLanes)
		l.along = ceilPower(ceilDiv(vectors, usualTurns))
		if !j.isCrowded(rows, l.along) {
			l.along = ceilPower(vectors)
		}
		l.along = j.groupThreads(min(max(l.along, min(ceilPower(vectors), 8)), 512, 32*j.caps.SubgroupSize))
		l.across = max(j.groupThreads(128)/l.along, 1)
	}
	if turns := ceilDiv(length, l.along*l.innerLanes); turns <= heldTurns {
		l.turns = max(turns, 1)
	}
	return l
}

// partialBytes returns the shared memory that a thread needs for its partial results.
func partialBytes(n *loop.Nest, lanes int) int {
	bytes, seen := 0, map[tensor.DType]bool{}
	for _, r := range n.Reductions {
		if !seen[r.Body.Type] {
			bytes += r.Body.Type.Bytes(lanes)
		}
		seen[r.Body.Type] = true
	}
	return max(bytes, 1)
}

type rowKernel struct {
	*kernel
	rowLayout
	nest        *loop.Nest
	member, set sym.Expr
	partials    map[ir.Type]array
}

// at returns the scope of the thread's vector in one turn along the row.
func (r *rowKernel) at(row *emit.Scope, turn sym.Expr) *emit.Scope {
	return r.bind(row, r.nest.Inner, turn.MulInt(r.along).Add(r.member).MulInt(r.innerLanes), r.innerLanes)
}

// pass visits the thread's part of the row, a few vectors at a time.
func (r *rowKernel) pass(row *emit.Scope, carried []*ir.Value, visit func(vectors []*emit.Scope, carried []*ir.Value) []*ir.Value) []*ir.Value {
	some := func(first sym.Expr, count int) (vectors []*emit.Scope) {
		for turn := range count {
			vectors = append(vectors, r.at(row, first.AddInt(turn)))
		}
		return vectors
	}
	if r.turns > 0 {
		return visit(some(sym.Expr{}, r.turns), carried)
	}
	rounds := sym.Count(r.nest.Inner).CeilDivInt(r.along * r.innerLanes * usualTurns)
	return r.Repeat(rounds, carried, func(round sym.Expr, carried []*ir.Value) []*ir.Value {
		return visit(some(round.MulInt(usualTurns), usualTurns), carried)
	})
}

func (r *rowKernel) build(row *emit.Scope) {
	if r.turns == 1 {
		r.readAhead(r.at(row, sym.Expr{}))
	}
	for _, reduction := range r.nest.Reductions {
		row = row.Given(reduction.Result, r.reduce(row, reduction))
	}
	once, along := emit.SplitStores(r.nest)
	pending := row.Masked(r.isZero(r.member)).Prepare(once...)
	if len(along) > 0 {
		r.pass(row, nil, func(vectors []*emit.Scope, _ []*ir.Value) []*ir.Value {
			var pending []emit.Pending
			for _, s := range vectors {
				pending = append(pending, s.Prepare(along...)...)
			}
			r.Commit(pending)
			return nil
		})
	}
	r.Commit(pending)
}

// readAhead starts at once the reads that would otherwise wait behind the reductions.
func (r *rowKernel) readAhead(s *emit.Scope) {
	if r.nest.Contains(loop.Branch) || r.nest.Contains(loop.Fold) {
		return
	}
	for _, read := range r.nest.Reads() {
		if read.DependsOn(r.nest.Inner...) && !loop.IsComputed(read.Index[0]) {
			s.Value(read)
		}
	}
}

func (r *rowKernel) reduce(row *emit.Scope, reduction loop.Reduction) *ir.Value {
	op, lanes := reduction.Op, r.innerLanes*r.rowLanes
	total := r.pass(row, []*ir.Value{r.Identity(op, reduction.Body.Type, lanes)}, func(vectors []*emit.Scope, carried []*ir.Value) []*ir.Value {
		total := carried[0]
		for _, s := range vectors {
			next := s.Accumulate(op, total, reduction.Body)
			if mask := s.Mask(lanes); mask != nil && mask != row.Mask(lanes) {
				next = r.Select(mask, next, total)
			}
			total = next
		}
		return []*ir.Value{total}
	})[0]
	if r.sideBySide {
		return r.combineSideBySide(op, total)
	}
	return r.combineNeighbours(op, r.ReduceLanes(op, total))
}

// butterfly gives each of width neighbours in a subgroup the combination of their scalars.
func (k *kernel) butterfly(op ir.Op, v *ir.Value, width int) *ir.Value {
	for distance := width / 2; distance > 0; distance /= 2 {
		v = k.Op(op, v, k.ShuffleXor(v, distance))
	}
	return v
}

func (r *rowKernel) combineNeighbours(op ir.Op, v *ir.Value) *ir.Value {
	width := min(r.along, r.Caps.SubgroupSize)
	v = r.butterfly(op, v, width)
	parts := r.along / width
	if parts == 1 {
		return v
	}
	partials, first := r.shared(v.Type.Elem, r.across*parts), r.set.MulInt(parts)
	r.If(r.isZero(r.member.ModInt(width)), func() { partials.store(first.Add(r.member.DivInt(width)), v) })
	r.Barrier()
	width = min(width, max(parts/4, 1))
	each := parts / width
	return r.butterfly(op, r.ReduceLanes(op, partials.load(first.Add(r.member.ModInt(width).MulInt(each)), each)), width)
}

// combineSideBySide combines through shared memory, in rounds that each leave an eighth.
func (r *rowKernel) combineSideBySide(op ir.Op, v *ir.Value) *ir.Value {
	const fanIn = 8
	if r.partials == nil {
		r.partials = map[ir.Type]array{}
	}
	partials, used := r.partials[v.Type]
	if !used {
		partials = r.shared(v.Type.Elem, r.along*r.across*r.rowLanes)
		r.partials[v.Type] = partials
	}
	slot := func(member sym.Expr) sym.Expr { return member.MulInt(r.across).Add(r.set).MulInt(r.rowLanes) }
	for left := r.along; left > 1; left, used = ceilDiv(left, fanIn), true {
		if used {
			r.Barrier()
		}
		partials.store(slot(r.member), v)
		r.Barrier()
		next := ceilDiv(left, fanIn)
		values := make([]*ir.Value, left/next)
		for i := range values {
			values[i] = partials.load(slot(r.member.ModInt(next).AddInt(i*next)), r.rowLanes)
		}
		v = values[0]
		for _, value := range values[1:] {
			v = r.Op(op, v, value)
		}
	}
	return v
}
