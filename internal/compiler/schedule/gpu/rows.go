package gpu

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

const (
	usualRowVectors  = 4   // of a row for each thread, when there are rows enough
	maxCachedVectors = 8   // of a row that a thread keeps in registers from one pass to the next
	maxRowThreads    = 512 // that share one row
	minRowThreads    = 8   // that share a contiguous row: their 16-byte vectors make one cache line
	minColumnRun     = 16  // neighbouring rows that a column reduction reads together; fewer waste cache lines
)

// rowLayout says how a group's threads cover the rows of a reduction.
type rowLayout struct {
	rowThreads int // threads that share a row
	rowSets    int // such sets of threads in a group
	// columnwise says that neighbouring rows, and not the elements of one, are neighbours
	// in memory. Neighbouring threads then take neighbouring rows: a column reduction.
	columnwise bool
	// Vectors run along a row (innerLanes) or, if columnwise, across rows (rowLanes). The other count is 1.
	innerLanes, rowLanes int
	cachedVectors        int // for each thread, or 0 if there are too many and it loops over them
}

// rows schedules reductions, and what is computed from them along the same rows: softmax and the normalisations.
func (j job) rows(n *loop.Nest) []*emit.Launch {
	if launches := j.rowsAsWindows(n); launches != nil {
		return launches
	}
	n = inReadingOrder(n)
	if launches := j.columnSums(n); launches != nil {
		return launches
	}
	layout := j.layOutRows(n)
	if splits := j.rowSplits(n, layout); splits > 1 {
		return j.splitRows(n, layout, splits)
	}
	return []*emit.Launch{j.rowsInOneKernel(n, layout)}
}

// rowsInOneKernel has threads of one group share each row. A row that fits their registers is read once.
func (j job) rowsInOneKernel(n *loop.Nest, layout rowLayout) *emit.Launch {
	isLongAndScalar := layout.rowLanes == 1 && layout.cachedVectors == 0 // Such a loop needs unrolling.
	if layout.rowThreads == 1 && layout.columnwise && !isLongAndScalar {
		return j.elementWise(n)
	}
	k := j.newKernel(n, layout.rowThreads*layout.rowSets)
	r := &rowKernel{kernelBuilder: k, rowLayout: layout, nest: n}
	if r.columnwise {
		r.member = r.thread.DivInt(r.rowSets)
		r.set = r.thread.ModInt(r.rowSets)
	} else {
		r.member = r.thread.ModInt(r.rowThreads)
		r.set = r.thread.DivInt(r.rowThreads)
	}
	groups := sym.Count(n.Axes).CeilDivInt(r.rowSets * r.rowLanes)
	return r.eachGroup(groups, func(group sym.Expr) {
		firstRow := group.MulInt(r.rowSets).Add(r.set).MulInt(r.rowLanes)
		r.build(r.bind(r.Scope(), n.Axes, firstRow, r.rowLanes), j.streamedWeights(n))
	})
}

// inReadingOrder returns a reduction that gives only its results with the axis last that its data is contiguous along.
// Layout has ordered the axes by the results, which are far fewer.
func inReadingOrder(n *loop.Nest) *loop.Nest {
	if _, perElement := emit.SplitStores(n); len(perElement) > 0 || len(n.Axes) < 2 {
		return n
	}
	data := slices.DeleteFunc(n.Reads(), func(read *loop.Expr) bool { return !read.DependsOn(n.Inner...) })
	isAlong := func(vars ...*sym.Var) func(*loop.Expr) bool {
		return func(read *loop.Expr) bool {
			return read.DependsOn(last(n.Axes)) && isContiguous(read.Index[0], vars...)
		}
	}
	for i, axis := range n.Axes[:len(n.Axes)-1] {
		ofAxis := slices.DeleteFunc(slices.Clone(data), func(read *loop.Expr) bool { return !read.DependsOn(axis) })
		isCoalesced := slices.ContainsFunc(ofAxis, isAlong(n.Inner...)) || slices.ContainsFunc(ofAxis, isAlong(n.Axes...))
		if !isCoalesced && slices.ContainsFunc(ofAxis, isAlong(axis)) {
			reordered := *n
			reordered.Axes = slices.Concat(n.Axes[:i], n.Axes[i+1:], n.Axes[i:i+1])
			return &reordered
		}
	}
	return n
}

// isColumnwise reports whether most of what changes both along and between rows is contiguous between them.
func isColumnwise(n *loop.Nest) bool {
	if len(n.Axes) == 0 {
		return false
	}
	votes := 0
	for _, a := range accessesOf(n) {
		if !a.offset.DependsOn(n.Inner...) || !a.offset.DependsOn(last(n.Axes)) {
			continue
		}
		if isContiguous(a.offset, n.Inner...) {
			votes--
		} else if isContiguous(a.offset, n.Axes...) {
			votes++
		}
	}
	return votes > 0
}

func (j job) layOutRows(n *loop.Nest) rowLayout {
	length := j.sizeClass(n.Inner)
	var l rowLayout
	if isColumnwise(n) {
		l = j.layOutColumnwise(n, length)
	} else {
		l = j.layOutContiguous(n, length)
	}
	l.cacheRow(length)
	return l
}

// cacheRow keeps a row of the given length in registers, if it fits.
func (l *rowLayout) cacheRow(length int) {
	if vectors := ceilDiv(length, l.rowThreads*l.innerLanes); vectors <= maxCachedVectors {
		l.cachedVectors = max(vectors, 1)
	}
}

// layOutColumnwise shares a row among threads only as far as the device needs them.
func (j job) layOutColumnwise(n *loop.Nest, length int) rowLayout {
	const minSets = 4
	l := rowLayout{columnwise: true, rowThreads: 1, innerLanes: 1, rowLanes: j.alignedLanes(n, n.Axes)}
	vectors := sym.Count(n.Axes).DivInt(l.rowLanes)
	maxThreads := j.groupThreads(min(maxRowThreads, j.caps.MaxSharedBytes/partialBytes(n, l.rowLanes)))
	l.rowSets = min(max(minColumnRun/l.rowLanes, minSets), maxThreads)
	for l.rowThreads*l.rowSets < maxThreads {
		if 2*l.rowThreads*usualRowVectors > length || j.fillsDevice(vectors, l.rowThreads) {
			break
		}
		l.rowThreads *= 2
	}
	// Where there are several passes, more threads may keep the whole row in their registers.
	_, perElement := emit.SplitStores(n)
	toCache := ceilPower(ceilDiv(length, maxCachedVectors))
	if len(n.Reductions)+len(perElement) > 1 && toCache*l.rowSets <= maxThreads {
		l.rowThreads = max(l.rowThreads, toCache)
	}
	l.rowSets = max(l.rowSets, min(usualGroupThreads, maxThreads)/l.rowThreads)
	return l
}

// layOutContiguous gives each thread a few vectors of a row, or one if there are few rows.
func (j job) layOutContiguous(n *loop.Nest, length int) rowLayout {
	const maxSubgroups = 32  // whose results one subgroup combines
	const lightElements = 16 // for each thread, below which small groups end faster than they can be started
	l := rowLayout{innerLanes: j.alignedLanes(n, n.Inner), rowLanes: 1}
	vectors := ceilDiv(length, l.innerLanes)
	threads := ceilPower(ceilDiv(vectors, usualRowVectors))
	if l.innerLanes == 1 {
		threads = ceilPower(ceilDiv(vectors, maxCachedVectors)) // Scalar loads need more of them in flight.
	}
	if !j.fillsDevice(sym.Count(n.Axes), threads) {
		threads = ceilPower(vectors)
	}
	threads = cmp.Or(j.streamedRowThreads(n, vectors), threads)
	threads = max(threads, min(ceilPower(vectors), minRowThreads))
	l.rowThreads = j.groupThreads(min(threads, maxRowThreads, maxSubgroups*j.caps.SubgroupSize))
	groupThreads := j.groupThreads(usualGroupThreads)
	if length < lightElements*l.rowThreads {
		groupThreads = j.lightGroupThreads(sym.Count(n.Axes).MulInt(l.rowThreads))
	}
	l.rowSets = max(groupThreads/l.rowThreads, 1)
	return l
}

// partialBytes returns the shared memory that a thread needs for its partial results.
func partialBytes(n *loop.Nest, lanes int) int {
	bytes := 0
	seen := map[tensor.DType]bool{}
	for _, r := range n.Reductions {
		if !seen[r.Body.Type] {
			bytes += r.Body.Type.Bytes(lanes)
		}
		seen[r.Body.Type] = true
	}
	return max(bytes, 1)
}

// rowKernel builds a kernel of reductions.
type rowKernel struct {
	*kernelBuilder
	rowLayout
	nest      *loop.Nest
	set       sym.Expr                // which of the group's rowSets the thread is in
	member    sym.Expr                // which of that set's rowThreads it is
	partials  map[ir.Type]sharedArray // the latest for each type
	usedBytes int                     // by all the partials so far
}

// vector returns the scope of the thread's i-th vector of the row.
func (r *rowKernel) vector(row *emit.Scope, i sym.Expr) *emit.Scope {
	first := i.MulInt(r.rowThreads).Add(r.member).MulInt(r.innerLanes)
	return r.bind(row, r.nest.Inner, first, r.innerLanes)
}

// vectorVisitor does some vectors of a row, and returns the new carried values.
type vectorVisitor func(vectors []*emit.Scope, carried []*ir.Value) []*ir.Value

// pass visits the thread's part of the row, a few vectors at a time.
func (r *rowKernel) pass(row *emit.Scope, carried []*ir.Value, visit vectorVisitor) []*ir.Value {
	vectors := func(first sym.Expr, count int) []*emit.Scope {
		scopes := make([]*emit.Scope, count)
		for i := range scopes {
			scopes[i] = r.vector(row, first.AddInt(i))
		}
		return scopes
	}
	if r.cachedVectors > 0 {
		return visit(vectors(sym.Expr{}, r.cachedVectors), carried)
	}
	unroll := usualRowVectors
	if r.innerLanes*r.rowLanes == 1 {
		unroll = maxCachedVectors // Scalar loads need more of them in flight.
	}
	rounds := sym.Count(r.nest.Inner).CeilDivInt(r.rowThreads * r.innerLanes * unroll)
	return r.Repeat(rounds, carried, func(round sym.Expr, carried []*ir.Value) []*ir.Value {
		return visit(vectors(round.MulInt(unroll), unroll), carried)
	})
}

func (r *rowKernel) build(row *emit.Scope, streamed []*loop.Expr) {
	if streamed != nil && !r.columnwise {
		row = r.streamWeights(row, streamed)
	} else {
		if r.nest.Prologue != nil {
			r.runPrologue()
		}
		row = r.reduceInTurn(row)
	}
	perRow, perElement := emit.SplitStores(r.nest)
	pending := row.Masked(r.isZero(r.member)).Prepare(perRow...)
	if len(perElement) > 0 {
		r.pass(row, nil, func(vectors []*emit.Scope, _ []*ir.Value) []*ir.Value {
			var pending []emit.Pending
			for _, s := range vectors {
				pending = append(pending, s.Prepare(perElement...)...)
			}
			r.Commit(pending)
			return nil
		})
	}
	r.Commit(pending)
}

// reduceInTurn returns the row with the results of its reductions.
func (r *rowKernel) reduceInTurn(row *emit.Scope) *emit.Scope {
	if r.cachedVectors == 1 {
		r.readAhead(r.vector(row, sym.Expr{}))
	}
	for _, reduction := range r.nest.Reductions {
		row = row.Given(reduction.Result, r.reduce(row, reduction))
	}
	return row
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

// reduce returns the result of a reduction, in every thread that shares the row.
func (r *rowKernel) reduce(row *emit.Scope, reduction loop.Reduction) *ir.Value {
	op := reduction.Op
	lanes := r.innerLanes * r.rowLanes
	accumulate := func(vectors []*emit.Scope, carried []*ir.Value) []*ir.Value {
		total := carried[0]
		for _, s := range vectors {
			next := s.Accumulate(op, total, reduction.Body)
			if mask := s.Mask(lanes); mask != nil && mask != row.Mask(lanes) {
				next = r.Select(mask, next, total) // The vector may lie past the row's end.
			}
			total = next
		}
		return []*ir.Value{total}
	}
	identity := r.Identity(op, reduction.Body.Type, lanes)
	total := r.pass(row, []*ir.Value{identity}, accumulate)[0]
	if r.columnwise {
		return r.allReduceColumns(op, total)
	}
	return r.allReduceRow(op, r.ReduceLanes(op, total))
}

// allReduceRow combines the scalars of neighbouring threads: by shuffles within
// a subgroup, and through shared memory between subgroups.
func (r *rowKernel) allReduceRow(op ir.Op, v *ir.Value) *ir.Value {
	const partialsPerLoad = 4
	width := min(r.rowThreads, r.Caps.SubgroupSize)
	v = r.butterfly(op, v, width)
	subgroups := r.rowThreads / width
	if subgroups == 1 {
		return v
	}
	partials := r.subgroupPartials(v.Type, r.rowSets*subgroups)
	first := r.set.MulInt(subgroups)
	r.If(r.isZero(r.member.ModInt(width)), func() {
		partials.store(first.Add(r.member.DivInt(width)), v)
	})
	r.Barrier()
	readers := min(width, max(subgroups/partialsPerLoad, 1))
	each := subgroups / readers
	share := partials.load(first.Add(r.member.ModInt(readers).MulInt(each)), each)
	return r.butterfly(op, r.ReduceLanes(op, share), readers)
}

// subgroupPartials returns room for one result of each subgroup. New room spares a barrier, but a nest may have
// any number of reductions, and on a device without shuffles every thread is a subgroup.
func (r *rowKernel) subgroupPartials(t ir.Type, count int) sharedArray {
	const share = 8 // With an eighth of the shared memory each, a product and its prologue leave room for their row.
	if earlier, exists := r.partials[t]; exists && r.usedBytes >= r.Caps.MaxSharedBytes/share {
		r.Barrier()
		return earlier
	}
	return r.newPartials(t, count)
}

func (r *rowKernel) newPartials(t ir.Type, count int) sharedArray {
	if r.partials == nil {
		r.partials = map[ir.Type]sharedArray{}
	}
	r.partials[t] = r.newSharedArray(t.Elem, count)
	r.usedBytes += t.Elem.Bytes(count)
	return r.partials[t]
}

// allReduceColumns combines the vectors of threads that are not neighbours, as a tree in shared memory.
func (r *rowKernel) allReduceColumns(op ir.Op, v *ir.Value) *ir.Value {
	const fanIn = 8
	partials, inUse := r.partials[v.Type]
	if !inUse {
		partials = r.newPartials(v.Type, r.rowThreads*r.rowSets*r.rowLanes)
	}
	slot := func(member sym.Expr) sym.Expr { return member.MulInt(r.rowSets).Add(r.set).MulInt(r.rowLanes) }
	for left := r.rowThreads; left > 1; left = ceilDiv(left, fanIn) {
		if inUse {
			r.Barrier()
		}
		inUse = true
		partials.store(slot(r.member), v)
		r.Barrier()
		next := ceilDiv(left, fanIn)
		values := make([]*ir.Value, left/next)
		for i := range values {
			values[i] = partials.load(slot(r.member.ModInt(next).AddInt(i*next)), r.rowLanes)
		}
		v = r.combine(op, values)
	}
	return v
}
