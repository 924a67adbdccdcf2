package compiler

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

const (
	indexType = tensor.Int64

	functionParts = 8   // what a mathematical function counts for, in parts of an expression
	maxParts      = 400 // of one kernel; more gains nothing and compiles slowly
	maxReads      = 20  // of one kernel, which keeps within every driver's bindings
	maxRoots      = 6
	repeatedParts = 6  // how much may be computed again for each use of a broadcast element
	shortFold     = 32 // a reduction this short stays inside its element's expression
)

// kernel is a set of values that one nest computes.
type kernel struct {
	roots []*value // the values that it stores
	axes  []*sym.Var
	// merged is the kernel that took over this one's work.
	merged       *kernel
	parts, reads int

	// anchor is the product or attention that the kernel has promised to take, and
	// anchorAt where it reads that, once it has.
	anchor   *value
	anchorAt []sym.Expr

	// With reductions, rows and inner are the indices across and along a row.
	rows, inner []*sym.Var
	reductions  []*value
}

// access is a read of a value, in terms of the kernel that makes it.
type access struct {
	kernel *kernel // nil if the reader needs the value in memory
	index  []sym.Expr
	// count is how often the kernel computes the read.
	count           sym.Expr
	guarded, folded bool
	repeated        int // parts that were inlined above it although they are broadcast
}

// formKernels decides, from the outputs backwards, which values are stored. Each
// of the others is inlined into the one kernel that reads it.
func (c *compilation) formKernels() {
	outputAxes := map[sym.Key][]*sym.Var{} // Outputs that may merge must speak of the same indices.
	for _, v := range slices.Backward(c.order) {
		if a, ok := c.onlyAccess(v); ok && a.kernel.take(v, a) {
			continue
		}
		v.stored = true
		switch v.Def.(type) {
		case *loop.Input, *loop.Constant, *loop.State, *loop.Repeated, *loop.Written:
			continue
		}
		k := &kernel{roots: []*value{v}, axes: sym.NewIndices("i", v.Shape)}
		if v.output > 0 {
			key := keyOf(slices.Concat(v.Shape, v.Strides))
			if outputAxes[key] == nil {
				outputAxes[key] = k.axes
			}
			k.axes = outputAxes[key]
		}
		whole := access{kernel: k, index: sym.Exprs(k.axes), count: v.Count()}
		if !k.take(v, whole) {
			k.add(v, whole, nil)
		}
	}
}

func keyOf(exprs []sym.Expr) sym.Key {
	var key sym.Key
	for _, e := range exprs {
		key = key.WithKey(e.Key())
	}
	return key
}

// onlyAccess returns how v is read, if one kernel reads it and at one index.
func (c *compilation) onlyAccess(v *value) (only access, ok bool) {
	if !c.fuse || v.Strides != nil || v.into != nil || len(v.accesses) == 0 {
		return only, false
	}
	only = v.accesses[0]
	var kernels []*kernel
	for _, a := range v.accesses {
		if a.kernel == nil || !sym.EqualAll(a.index, only.index) {
			return only, false
		}
		if k := a.kernel.final(); !slices.Contains(kernels, k) {
			kernels = append(kernels, k)
		}
		only.guarded, only.folded = only.guarded || a.guarded, only.folded || a.folded
		only.count, only.repeated = sym.Max(only.count, a.count), max(only.repeated, a.repeated)
	}
	only.kernel = kernels[0]
	return only, v.runsWith(only.kernel.roots[0]) && (len(kernels) == 1 || v.anchor == nil && v.isElementWise() && merge(kernels))
}

func (k *kernel) final() *kernel {
	for k.merged != nil {
		k = k.merged
	}
	return k
}

// merge makes one kernel of several that each compute outputs, which nothing else waits for.
func merge(kernels []*kernel) bool {
	first, roots, parts, reads := kernels[0], 0, 0, 0
	for _, k := range kernels {
		roots, parts, reads = roots+len(k.roots), parts+k.parts, reads+k.reads
		if k.roots[0].output == 0 || k.anchor != nil || k.inner != nil || !slices.Equal(k.axes, first.axes) {
			return false
		}
	}
	if roots > maxRoots || parts > maxParts || reads > maxReads {
		return false
	}
	for _, k := range kernels[1:] {
		first.roots, k.merged = append(first.roots, k.roots...), first
	}
	first.parts, first.reads = parts, reads
	return true
}

// take makes v part of the kernel if that is sound, and cheaper than storing it.
func (k *kernel) take(v *value, a access) bool {
	_, isMapping := v.Def.(*loop.Mapping)
	if !isMapping && v.anchor != v {
		return false
	}
	if !v.stored && v.anchor != v && (k.parts+v.parts > maxParts || k.reads+len(v.sites) > maxReads || sym.Exceeds(loop.MaxIndexAtoms, a.index...)) {
		return false
	}
	if v.anchor != nil {
		return k.takeAnchored(v, a)
	}
	once := sym.AtMost(a.count, v.Count()) || a.guarded && !a.folded && k.usesEveryAxis(a.index)
	if reduction := v.reduction(); reduction != nil {
		length := sym.Count(reduction.Vars)
		if n, ok := length.Int(); (!ok || n > shortFold || !once) && k.fitsRows(v, a, length) {
			k.takeReduction(v, a, reduction)
			return true
		} else if !ok || n > shortFold {
			return false
		}
	}
	switch {
	case once:
	case v.folds || a.folded:
		return false
	case v.rowLength != nil && k.fitsRows(v, a, *v.rowLength):
	case a.repeated+v.parts <= repeatedParts:
		a.repeated += v.parts
	default:
		return false
	}
	k.add(v, a, nil)
	return true
}

func (k *kernel) usesEveryAxis(index []sym.Expr) bool {
	return !slices.ContainsFunc(index, func(i sym.Expr) bool { return !i.IsAffine() }) && len(k.split(index).unused) == 0
}

// takeAnchored takes a product or a step of its epilogue, if the kernel can
// follow the product's order. If not, the step is stored, and not the product,
// whose type may be wider.
func (k *kernel) takeAnchored(v *value, a access) bool {
	if k.inner != nil || k.anchor != nil && k.anchor != v.anchor || a.guarded || a.folded {
		return false
	}
	if _, ok := invert(k.axes, a.index, v.Shape, sym.Exprs(sym.NewIndices("i", v.Shape))); !ok && !v.stored {
		return false
	}
	if k.anchor = v.anchor; v.anchor == v {
		k.anchorAt = a.index
	}
	k.add(v, a, nil)
	return true
}

type axisSplit struct{ used, unused []*sym.Var }

func (k *kernel) split(index []sym.Expr) (s axisSplit) {
	for _, axis := range k.axes {
		if slices.ContainsFunc(index, func(i sym.Expr) bool { return i.DependsOn(axis) }) {
			s.used = append(s.used, axis)
		} else if !axis.Size.Is(1) {
			s.unused = append(s.unused, axis)
		}
	}
	return s
}

// fitsRows reports whether v has one element for each row of the kernel, were its rows that long.
func (k *kernel) fitsRows(v *value, a access, length sym.Expr) bool {
	s := k.split(a.index)
	switch {
	case k.anchor != nil || a.guarded || a.folded || !sym.Count(s.used).Equal(v.Count()):
		return false
	case k.inner != nil:
		inRow := func(i sym.Expr) bool { return i.DependsOn(k.inner...) }
		return slices.Equal(s.used, k.rows) && sym.Count(k.inner).Equal(length) && !slices.ContainsFunc(a.index, inRow)
	}
	return len(s.unused) == 0 || sym.Count(s.unused).Equal(length)
}

func (k *kernel) takeReduction(v *value, a access, reduction *loop.Expr) {
	if k.inner == nil {
		s := k.split(a.index)
		if k.rows, k.inner = s.used, s.unused; len(k.inner) == 0 {
			k.inner = sym.NewIndices("r", reduction.Index)
		}
	}
	k.reductions = append(k.reductions, v)
	a.count, a.repeated = v.Count().Mul(sym.Count(k.inner)), 0
	k.add(v, a, reduction.Vars)
}

// alongRow returns the point of a reduction's indices that the kernel's inner indices stand for.
func (k *kernel) alongRow(vars []*sym.Var) []sym.Expr {
	if sym.EqualAll(sym.Sizes(vars), sym.Sizes(k.inner)) {
		return sym.Exprs(k.inner)
	}
	return sym.Unflatten(sym.Flatten(sym.Exprs(k.inner), sym.Sizes(k.inner)), sym.Sizes(vars))
}

// add puts v in the kernel and passes its reads on. shared are the indices of its reduction, if that runs along the kernel's rows.
func (k *kernel) add(v *value, a access, shared []*sym.Var) {
	v.kernel = k
	def, ok := v.Def.(*loop.Mapping)
	if !ok {
		for _, s := range v.sites {
			s.of.accesses = append(s.of.accesses, access{})
		}
		return
	}
	k.parts, k.reads = k.parts+v.parts, k.reads+len(v.sites)-len(v.accesses)
	r := loop.Rewriter{Bindings: sym.Bind(slices.Concat(def.Axes, shared), slices.Concat(a.index, k.alongRow(shared)))}
	for _, s := range v.sites {
		folds := s.folds[len(shared):]
		s.of.accesses = append(s.of.accesses, access{
			kernel: k, index: r.Indices(s.index), count: a.count.Mul(sym.Count(folds)),
			guarded: a.guarded || s.guarded, folded: a.folded || len(folds) > 0, repeated: a.repeated,
		})
	}
}
