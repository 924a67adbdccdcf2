package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// unknowns returns the unknowns of es, and whether a run's inputs give them all.
func (b *builder) unknowns(es ...sym.Expr) (vars []*sym.Var, fromInputs bool) {
	vars = unknownsOf(es...)
	return vars, !slices.ContainsFunc(vars, func(v *sym.Var) bool { return b.names[v] == "" })
}

func unknownsOf(es ...sym.Expr) (vars []*sym.Var) {
	for _, e := range es {
		for a := range e.Atoms() {
			if a.Kind == sym.Unknown {
				vars = sym.Union(vars, a.Var)
			}
		}
	}
	return vars
}

func indicesOf(elements ...*loop.Expr) (sizes []sym.Expr) {
	for _, e := range elements {
		e.Walk(func(part *loop.Expr) { sizes = append(sizes, part.Index...) })
	}
	return sizes
}

// fix starts the import again with the unknowns of es, which the inputs give, as numbers.
func (b *builder) fix(es ...sym.Expr) {
	vars, fromInputs := b.unknowns(es...)
	if !fromInputs || len(vars) == 0 {
		b.refuse(ErrUnsupported, "it needs %v before the run, but the run computes that", es)
	}
	more := refinement{sizes: map[string]bool{}}
	for _, v := range vars {
		more.sizes[b.names[v]] = true
	}
	panic(more)
}

// require makes a rule's requirement a condition of the result, unless only the run can check it.
func (r *region) require(need lower.Requirement) bool {
	vars, fromInputs := r.unknowns(need.Low, need.High)
	if !fromInputs {
		return false
	}
	margin := need.High.Sub(need.Low)
	isMet := r.options.Example == nil || r.result.Sizes.Of(margin) >= 0
	// A size of 1 may be meant to broadcast.
	single := slices.DeleteFunc(slices.Clone(vars), func(v *sym.Var) bool { return r.result.Sizes[v] != 1 })
	if !isMet && len(single) > 0 {
		r.fix(sym.Exprs(single)...)
	}
	if r.outer != nil {
		return false
	} else if !isMet {
		r.fix(margin)
	}
	r.result.margins[margin.Key()] = margin
	return true
}

// largeComputedSize stands for a size that the run computes. Its square just fits an int32.
const largeComputedSize = 1 << 15

// staysWithin reports whether a size may be taken to lie between -limit and limit, and if so makes
// sure that it does. "No" is always safe: the device then computes the number, and wraps it.
func (r *region) staysWithin(size sym.Expr, limit int) bool {
	likely := size.Eval(func(v *sym.Var) int {
		if n, ok := r.result.Sizes[v]; ok {
			return n
		}
		return largeComputedSize
	})
	if likely < -limit || likely > limit {
		return false
	}
	_, fromInputs := r.unknowns(size)
	for _, margin := range []sym.Expr{size.AddInt(limit), sym.Const(limit).Sub(size)} {
		switch {
		case margin.IsNonNegative():
		case fromInputs:
			r.result.margins[margin.Key()] = margin
		default:
			r.add(lower.Formula{Name: "Sizes", Rule: func(l *lower.Context) []*loop.Tensor {
				l.AtMost(sym.Expr{}, margin, "the size %v does not fit its integer type", size)
				return nil
			}}, nil)
		}
	}
	return true
}

// compare reports whether a <= b, and whether that is decided. Where the inputs'
// sizes decide it, the answer becomes a condition of the result, which keeps
// later expressions simple.
func (b *builder) compare(low, high sym.Expr) (atMost, decided bool) {
	if sym.AtMost(low, high) {
		return true, true
	} else if sym.AtMost(high, low) && isHuge(low) || sym.AtMost(high.AddInt(1), low) {
		return false, true
	} else if _, fromInputs := b.unknowns(low, high); !fromInputs {
		return false, false
	}
	margin := high.Sub(low)
	atMost = b.result.Sizes.Of(margin) >= 0
	if !atMost {
		margin = low.Sub(high).AddInt(-1)
	}
	b.result.margins[margin.Key()], b.guessed = margin, true
	return atMost, true
}

func (b *builder) min(x, y sym.Expr) sym.Expr {
	if sym.AtMost(y, x) {
		return y
	} else if atMost, decided := b.compare(x, y); !decided {
		return sym.Min(x, y)
	} else if atMost {
		return x
	}
	return y
}

func (b *builder) max(x, y sym.Expr) sym.Expr {
	if sym.AtMost(x, y) {
		return y
	} else if atMost, decided := b.compare(y, x); !decided {
		return sym.Max(x, y)
	} else if atMost {
		return x
	}
	return y
}

// decide returns the value of a one-element bool, and whether the host can tell it.
func (r *region) decide(v *value) (truth, decided bool) {
	if !v.isKnown() || !v.count().Is(1) {
		return false, false
	}
	condition := v.elements()[0]
	if condition.Kind == loop.Literal {
		return condition.Bits != 0, true
	} else if _, fromInputs := r.unknowns(indicesOf(condition)...); !fromInputs {
		return false, false
	}
	truth = holdsFor(condition, r.result.Sizes)
	if !truth {
		condition = condition.Not()
	}
	r.result.conditions = append(r.result.conditions, condition)
	r.guessed = true
	return truth, true
}

// fixInputs starts the import again with the inputs behind v as constants, if they
// are settings (scalars and short lists, of one of the types if any are given)
// and nothing large lies between.
func (b *builder) fixInputs(v *value, types ...tensor.DType) {
	more := refinement{inputs: map[string]bool{}}
	seen := map[*value]bool{}
	var visit func(*value) bool
	visit = func(x *value) bool {
		if x == nil || x.isKnown() || seen[x] {
			return true
		}
		seen[x] = true
		if x.isInput {
			more.inputs[x.name] = true
			return x.rank() <= 1 && (types == nil || slices.Contains(types, x.Elem)) &&
				(x.isSmall() || x == v && b.result.Sizes.Of(x.count()) <= maxKnown)
		}
		return x.isSmall() && x.step != nil && x.step.Regions == nil &&
			!slices.ContainsFunc(x.step.inputs, func(in *value) bool { return !visit(in) })
	}
	if visit(v) && len(more.inputs) > 0 {
		panic(more)
	}
}

// literals returns v's elements, which decide the graph's structure.
func (r *region) literals(v *value) []*loop.Expr {
	r.fixInputs(v)
	if v.data != nil {
		return v.elements()
	}
	if _, fromInputs := r.unknowns(indicesOf(v.symbolic...)...); v.isKnown() && fromInputs {
		r.fix(indicesOf(v.symbolic...)...)
	}
	return r.staticValue(v).elements()
}

func (r *region) intsOf(v *value) []int {
	r.check(!v.Elem.IsFloat(), "%q is %v; it must hold integers", v.name, v.Type)
	ints := []int{}
	for _, e := range r.literals(v) {
		size, _ := sizeOf(e.Convert(sizeType))
		n, _ := size.Int()
		ints = append(ints, n)
	}
	return ints
}

func (r *region) floatsOf(v *value) (floats []float64) {
	for _, e := range r.literals(v) {
		floats = append(floats, floatOf(e))
	}
	return floats
}

// sizesOf returns the elements of an integer tensor. If the device computes them, the run reads them back.
func (r *region) sizesOf(v *value) []sym.Expr {
	r.check(v.Elem.IsInteger(), "%q is %v; it must hold integers", v.name, v.Type)
	r.fixInputs(v)
	sizes := []sym.Expr{}
	for _, e := range r.measure(v).elements() {
		size, ok := sizeOf(e)
		if !ok {
			if _, fromInputs := r.unknowns(indicesOf(e)...); fromInputs {
				r.fix(indicesOf(e)...)
			}
			return r.readBack(v, -sym.MaxSize)
		}
		sizes = append(sizes, size)
	}
	return sizes
}

// measure returns v as a known value. It reads back the earliest integers that v
// is computed from, so that sizes with one source are seen to agree.
func (r *region) measure(v *value) *value {
	if v == nil || v.isKnown() {
		return v
	}
	for at := r; at != nil; at = at.outer {
		if m := at.measured[v]; m != nil {
			return m
		}
	}
	shape := r.static(v.Shape...)
	m := v
	if s := v.step; s != nil && s.Regions == nil && v.isSmall() && !slices.ContainsFunc(s.inputs, func(in *value) bool {
		return in != nil && !in.isKnown() && (!in.isSmall() || !in.Elem.IsSigned())
	}) {
		inputs := make([]*value, len(s.inputs))
		for i, in := range s.inputs {
			inputs[i] = r.measure(in)
		}
		m = r.add(s.Op, s.Declared, inputs...)[slices.Index(s.outputs, v)]
	}
	if !m.isKnown() {
		elements := []*loop.Expr{}
		for _, size := range r.readBack(v, -sym.MaxSize) {
			elements = append(elements, loop.Number(v.Elem, size))
		}
		m = known(v.Elem, shape, elements...)
	}
	if r.measured == nil {
		r.measured = map[*value]*value{}
	}
	r.measured[v] = m
	return m
}

// readBack returns sizes, none below least, that take v's elements during the run.
func (r *region) readBack(v *value, least int) []sym.Expr {
	count := r.static(v.count())[0]
	r.check(count <= maxKnown, "%q is %v; a list of sizes has at most %d elements", v.name, v.Type, maxKnown)
	vars := make([]*sym.Var, count)
	for i := range vars {
		vars[i] = sym.NewBounded(v.name, least, sym.MaxSize)
	}
	r.sizes = append(r.sizes, vars...)
	r.record(&step{Node: node.Node{Op: node.Measure{Sizes: vars}, Name: v.name}, inputs: []*value{v}, needed: true})
	return sym.Exprs(vars)
}
