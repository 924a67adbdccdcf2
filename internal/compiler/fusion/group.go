package fusion

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// Where fusion stops paying. These are judgements, and not tuned to any device.
const (
	maxSize       = 400 // operations in one group; more saves little memory traffic and compiles slowly
	maxReads      = 20  // in one group, each of which takes registers for its address
	maxRoots      = 6   // outputs of one group
	maxRecomputed = 6   // operations that may be done again for each use of a broadcast element
	shortFold     = 32  // a reduction this short stays inside its element's expression, in one thread
	shortestRow   = 16  // unless it is a kernel's whole work, and has a few vectors of neighbouring elements
)

// Group is a set of values that one kernel computes.
type Group struct {
	// Roots are the values that it stores, at each point of Axes.
	Roots []*Value
	Axes  []*sym.Var

	// Anchor is its product or attention, or nil. The group reads that at AnchorAt.
	Anchor   *Value
	AnchorAt []sym.Expr

	// With Reductions, Rows and Inner are the indices across and along a row.
	Rows, Inner []*sym.Var
	Reductions  []*Value

	// awaited is the anchor of the epilogue steps taken so far, which leaves no room for another.
	awaited *Value
	// mergedInto is the group that took over this one's work, as in a union-find forest.
	mergedInto  *Group
	size, reads int
	// updatesState says that it computes the next value of a parameter. That can be done in place if it stays element-wise.
	updatesState bool
	bindings     bindings
}

// access is a read of a value, in terms of the group that makes it.
type access struct {
	group *Group // nil if the reader needs the value in memory
	index []sym.Expr
	// count is how often the kernel computes the read.
	count sym.Expr
	// guarded and folded say that it lies in a branch, and in a reduction that one thread does.
	guarded, folded bool
	// recomputed counts the operations that were inlined above it although they are broadcast.
	recomputed int
}

// formGroups decides, from the outputs backwards, which values are stored. Each
// of the others is inlined into the one group that reads it.
func formGroups(graph *Graph, limit bufferLimit, fuse bool) {
	outputAxes := map[sym.Key][]*sym.Var{} // Outputs that may merge must speak of the same indices.
	for _, v := range slices.Backward(graph.Values) {
		if fuse && v.joinReaders() {
			continue
		}
		v.Stored = true
		switch v.Def.(type) {
		case *loop.Input, *loop.Constant, *loop.State, *loop.Repeated, *loop.Written, *loop.Part:
			continue
		}
		g := &Group{Roots: []*Value{v}, Axes: sym.NewIndices("i", v.Shape), bindings: limit.start(v)}
		if v.Output > 0 {
			key := loop.IndexKey(slices.Concat(v.Shape, v.Strides))
			if outputAxes[key] == nil {
				outputAxes[key] = g.Axes
			}
			g.Axes = outputAxes[key]
		}
		whole := access{group: g, index: sym.Exprs(g.Axes), count: v.Count()}
		if !g.take(v, whole) {
			g.add(v, whole, nil)
		}
	}
	for _, v := range graph.Values {
		if v.Group != nil {
			v.Group = v.Group.final()
		}
	}
}

// joinReaders inlines v if it is read at one index, by one group or by several that can merge.
func (v *Value) joinReaders() bool {
	if v.Strides != nil || v.Into != nil || len(v.accesses) == 0 {
		return false
	}
	all := v.accesses[0]
	var groups []*Group
	for _, a := range v.accesses {
		if a.group == nil || !sym.EqualAll(a.index, all.index) {
			return false
		}
		if g := a.group.final(); !slices.Contains(groups, g) {
			groups = append(groups, g)
		}
		all.guarded = all.guarded || a.guarded
		all.folded = all.folded || a.folded
		all.count = sym.Max(all.count, a.count)
		all.recomputed = max(all.recomputed, a.recomputed)
	}
	all.group = groups[0]
	if !v.RunsWith(all.group.Roots[0]) {
		return false
	}
	if len(groups) > 1 && (v.anchor != nil || !v.isElementWise() || !merge(groups)) {
		return false
	}
	return all.group.take(v, all)
}

func (g *Group) final() *Group {
	for g.mergedInto != nil {
		g = g.mergedInto
	}
	return g
}

// merge makes one group of several that each compute outputs, which nothing else waits for.
func merge(groups []*Group) bool {
	first := groups[0]
	bindings := first.bindings
	var roots, size, reads int
	for _, g := range groups {
		if g.Roots[0].Output == 0 || g.awaited != nil || g.Inner != nil || !slices.Equal(g.Axes, first.Axes) {
			return false
		}
		roots += len(g.Roots)
		size += g.size
		reads += g.reads
		bindings = bindings.union(g.bindings)
	}
	if roots > maxRoots || size > maxSize || reads > maxReads || !bindings.fit() {
		return false
	}
	for _, g := range groups[1:] {
		first.Roots = append(first.Roots, g.Roots...)
		first.updatesState = first.updatesState || g.updatesState
		g.mergedInto = first
	}
	first.size = size
	first.reads = reads
	first.bindings = bindings
	return true
}

// take makes v part of the group if that is sound, and cheaper than storing it.
func (g *Group) take(v *Value, a access) bool {
	_, isMapping := v.Def.(*loop.Mapping)
	if !isMapping && !v.IsAnchor() {
		return false
	}
	if !v.Stored && !g.hasRoomFor(v, a) {
		return false
	}
	if g.updatesState && (v.anchor != nil || v.hasFold) {
		return false
	}
	if v.anchor != nil {
		taken := g.takeAnchored(v, a)
		if taken || !v.widensCodes() {
			return taken
		}
	}
	once := g.computesOnce(v, a)
	if reduction := v.reduction(); reduction != nil {
		length := sym.Count(reduction.Vars)
		n, fixed := length.Int()
		isRow := v.Stored && n >= shortestRow && v.foldsAlongMemory(reduction)
		short := fixed && n <= shortFold && !isRow
		if (!short || !once) && g.fitsRows(v, a, length) {
			g.takeReduction(v, a, reduction)
			return true
		}
		if !short {
			return false
		}
	}
	switch {
	case v.hasFold && g.isAlongRows(a): // Each pass along the row would compute it again.
		return false
	case once:
	case v.hasFold || a.folded:
		return false
	case v.rowLength != nil && g.fitsRows(v, a, *v.rowLength): // It is computed once for each row.
	case a.recomputed+v.size <= maxRecomputed:
		a.recomputed += v.size
	default:
		return false
	}
	g.add(v, a, nil)
	return true
}

// foldsAlongMemory reports whether v's reduction has one index, along which all that it reads is consecutive.
func (v *Value) foldsAlongMemory(reduction *loop.Expr) bool {
	return len(reduction.Vars) == 1 && !slices.ContainsFunc(v.sites, func(s site) bool {
		strides := s.of.Strides
		if strides == nil {
			strides = sym.Strides(s.of.Shape)
		}
		return !sym.Dot(s.index, strides).MovesByOne(reduction.Vars[0])
	})
}

// isAlongRows reports whether a read moves along the rows of the group's reductions.
func (g *Group) isAlongRows(a access) bool {
	return slices.ContainsFunc(a.index, func(i sym.Expr) bool { return i.DependsOn(g.Inner...) })
}

func (g *Group) hasRoomFor(v *Value, a access) bool {
	if !g.bindings.with(v).fit() {
		return false
	}
	if v.IsAnchor() {
		return true
	}
	return g.size+v.size <= maxSize && g.reads+len(v.sites) <= maxReads && !sym.Exceeds(loop.MaxIndexAtoms, a.index...)
}

// computesOnce reports whether inlining v would compute none of its elements twice.
func (g *Group) computesOnce(v *Value, a access) bool {
	if sym.AtMost(a.count, v.Count()) {
		return true
	}
	// A piece of a concatenation or a padding has fewer elements than its reader, but a branch skips the rest.
	if !a.guarded || a.folded || slices.ContainsFunc(a.index, func(i sym.Expr) bool { return !i.IsAffine() }) {
		return false
	}
	_, unused := g.splitAxes(a.index)
	return len(unused) == 0
}

// add puts v in the group and passes its reads on. rowVars are the
// indices of its reduction, if that runs along the group's rows.
func (g *Group) add(v *Value, a access, rowVars []*sym.Var) {
	v.Group = g
	g.updatesState = g.updatesState || v.followsState && g.Roots[0].Output > 0
	g.bindings = g.bindings.with(v)
	var axes []*sym.Var
	switch def := v.Def.(type) {
	case *loop.Mapping:
		axes = def.Axes
	case *loop.Linewise: // Like a fold, it leaves no room for a product or a shared reduction.
		axes = def.Axes
		a = access{index: sym.Exprs(axes), count: sym.Count(axes), folded: true}
	default:
		for _, s := range v.sites {
			s.of.accesses = append(s.of.accesses, access{})
		}
		return
	}
	g.size += v.size
	g.reads += len(v.sites) - len(v.accesses)
	vars := slices.Concat(axes, rowVars)
	point := slices.Concat(a.index, g.AlongRow(rowVars))
	r := loop.Rewriter{Bindings: sym.Bind(vars, point)}
	for _, s := range v.sites {
		folds := s.folds[len(rowVars):]
		s.of.accesses = append(s.of.accesses, access{
			group:      g,
			index:      r.Indices(s.index),
			count:      a.count.Mul(sym.Count(folds)),
			guarded:    a.guarded || s.guarded,
			folded:     a.folded || len(folds) > 0,
			recomputed: a.recomputed,
		})
	}
}
