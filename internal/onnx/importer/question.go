package importer

import (
	"maps"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// A graph's structure may depend on what the run computes: a Squeeze drops a size if it is 1. The importer then
// speculates, as a tracing compiler does. It assumes an answer, and adds a requirement that holds the run to
// it. A run that fails there has found the true answer, and starts again with a variant that assumes that.

// Findings hold what the failed attempts at one run have found.
type Findings struct {
	// general says that the usual cases, such as equal sizes where they might broadcast, did not all hold.
	general bool
	answers map[question][]int
}

// A question is the nth that a node asks.
type question struct {
	node *format.Node
	nth  int
}

// An assumption says that sizes have certain values.
type assumption struct {
	question
	sizes  []sym.Expr
	values []int // nil if the graph ends here, to find them
}

// Agrees reports whether r is worth trying in a run with the given findings.
func (r *Result) Agrees(f Findings) bool {
	return r.general == f.general && !slices.ContainsFunc(r.assumptions, func(a assumption) bool {
		answer, isFound := f.answers[a.question]
		return isFound && !slices.Equal(answer, a.values)
	})
}

// IsProbe reports whether Graph has no outputs, and serves only to find something out. A run of it always fails.
func (r *Result) IsProbe() bool {
	return len(r.assumptions) > 0 && r.assumptions[len(r.assumptions)-1].values == nil
}

// Revise adds to f what a run of Graph has found, which failed a requirement at the given sizes.
// It reports whether another variant may succeed.
func (r *Result) Revise(f Findings, sizes sym.Values) (Findings, bool) {
	answers := map[question][]int{}
	maps.Copy(answers, f.answers)
	for _, a := range r.assumptions {
		if !holdsAll(sizes, unknownsOf(a.sizes...)) {
			break
		}
		answers[a.question] = sizes.OfAll(a.sizes)
		if !slices.Equal(answers[a.question], a.values) {
			return Findings{general: f.general, answers: answers}, true
		}
	}
	return Findings{general: true}, r.takesUsualCases
}

func holdsAll(sizes sym.Values, vars []*sym.Var) bool {
	return !slices.ContainsFunc(vars, func(v *sym.Var) bool {
		_, isKnown := sizes[v]
		return !isKnown
	})
}

// caution says what an import must do without, since an earlier one has failed with it.
type caution struct {
	general        bool // it takes no usual case
	guessesNothing bool
}

// takesUsualCase reports whether a node may serve only the usual values of a size that the run has yet to check.
// That keeps its indices simple. A run in which any such node meets another value uses a variant in which none does.
func (b *builder) takesUsualCase() bool {
	b.result.takesUsualCases = !b.general
	return b.result.takesUsualCases
}

// probe is raised as a panic to end the graph at a question.
type probe struct{}

// ask returns the values of sizes that the run computes. Until a run has found them it assumes guess, if there is one.
func (r *region) ask(sizes []sym.Expr, guess []int) []int {
	if !r.top.defines(unknownsOf(sizes...)) {
		r.inline()
	}
	key := sym.Key{}
	for _, size := range sizes {
		key = key.WithKey(size.Key())
	}
	if values, isTold := r.told[key]; isTold {
		return values
	}
	q := question{r.current.node, r.asked[r.current.node]}
	r.asked[q.node]++
	values, isFound := r.options.Findings.answers[q]
	if !isFound || len(values) != len(sizes) {
		values = r.guess(guess, len(sizes))
	}
	r.result.assumptions = append(r.result.assumptions, assumption{q, sizes, values})
	top := r.current.inRegion(r.top)
	if values == nil {
		top.atMost(sym.Const(1), sym.NewSize("the rest").Expr(), "the graph ends here") // No step gives this size.
		panic(probe{})
	}
	for i, size := range sizes {
		top.agree(size, sym.Const(values[i]), "it was compiled for %v to be %d", size, values[i])
	}
	r.told[key] = values
	return values
}

// guess returns what to assume of count sizes that no run has found yet, or nil.
func (b *builder) guess(likely []int, count int) []int {
	switch {
	case b.survey != nil && likely == nil:
		likely = slices.Repeat([]int{1}, count)
	case b.options.Example == nil && likely == nil:
		panic(refinement{})
	case b.guessesNothing:
		return nil
	}
	b.guessed = true
	b.speculated = b.speculated || likely != nil
	return likely
}

// static returns sizes as numbers.
func (r *region) static(sizes ...sym.Expr) []int {
	if ints, ok := sym.Ints(sizes); ok {
		return ints
	}
	if _, fromInputs := r.unknowns(sizes...); fromInputs {
		r.fix(sizes...)
	}
	return r.ask(sizes, nil)
}

// staticValue returns as a constant a small tensor that the run computes.
func (r *region) staticValue(v *value) *value {
	if r.outer != nil && v.home == r.top && r.top.defines(unknownsOf(v.Shape...)) {
		return r.top.staticValue(v)
	}
	c := r.current.inRegion(r)
	shape := r.static(v.Shape...)
	count, _ := sym.Product(sym.Consts(shape...)).Int()
	if count > maxKnown {
		r.refuse(ErrUnsupported, "it needs %q before the run, but the run computes its %d elements", v.name, count)
	}
	if count == 0 {
		return known(v.Elem, shape)
	}
	integers := c.each(sizeType, func(x ...*loop.Expr) *loop.Expr {
		if v.Elem.IsFloat() {
			return x[0].Cast(tensor.Float32).Bitcast(tensor.Int32).Convert(sizeType)
		}
		n := x[0].Convert(sizeType)
		return n.Min(n.Like(sym.MaxSize)).Max(n.Like(-sym.MaxSize))
	}, c.reshape(v, sym.Const(count)))
	var elements []*loop.Expr
	for _, n := range r.ask(r.readBack(integers, -sym.MaxSize), nil) {
		e := loop.Int(sizeType, int64(n))
		if v.Elem.IsFloat() && r.survey == nil {
			e = e.Convert(tensor.Int32).Bitcast(tensor.Float32)
		}
		elements = append(elements, e.Convert(v.Elem))
	}
	return known(v.Elem, shape, elements...)
}

// withStatic returns the inputs of an operator with the unknowns of size as numbers in their shapes.
func (r *region) withStatic(size sym.Expr, inputs []*value) []*value {
	vars, fromInputs := r.unknowns(size)
	if fromInputs {
		r.fix(size)
	}
	numbers := sym.Bind(vars, sym.Consts(r.ask(sym.Exprs(vars), nil)...))
	fixed := slices.Clone(inputs)
	for i, v := range inputs {
		if v == nil {
			continue
		}
		shape := make([]sym.Expr, v.rank())
		for axis := range shape {
			shape[axis] = numbers.Apply(v.Shape[axis])
		}
		fixed[i] = r.current.inRegion(r).view(v, shape, func(i []sym.Expr) []sym.Expr { return i })
	}
	if slices.EqualFunc(fixed, inputs, func(a, b *value) bool { return a == nil || sym.EqualAll(a.Shape, b.Shape) }) {
		r.refuse(ErrUnsupported, "it needs %v before the run, but the run computes that", size)
	}
	return fixed
}

// settle returns the value of a one-element bool on which the graph's structure depends. It is likely to be usual.
func (c *call) settle(condition *value, usual bool) bool {
	c.fixInputs(condition)
	if truth, decided := c.decide(condition); decided {
		return truth
	}
	if c.outer != nil {
		return c.pathAt(condition)
	}
	if condition.symbolic != nil {
		typical := sym.Values{}
		for _, v := range unknownsOf(indicesOf(condition.symbolic...)...) {
			typical[v] = typicalSize
		}
		usual = holdsFor(condition.symbolic[0], typical)
	}
	guess := 0
	if usual {
		guess = 1
	}
	return c.ask(c.readBack(c.cast(condition, sizeType), 0), []int{guess})[0] == 1
}

// isOne reports whether a size is 1, where the graph's structure depends on that.
func (c *call) isOne(size sym.Expr) bool {
	vars, fromInputs := c.unknowns(size)
	condition := c.apply(op.LogicalEquals{}, numbers(nil, size), scalar(sizeType, 1))
	if fromInputs || condition.data != nil || !c.top.defines(vars) {
		return c.settle(condition, false)
	}
	return c.ask([]sym.Expr{differs(size, sym.Const(1))}, []int{1})[0] == 0
}

// differs returns 0 if two sizes are equal, and else 1.
func differs(a, b sym.Expr) sym.Expr { return sym.Min(sym.Max(a.Sub(b), b.Sub(a)), sym.Const(1)) }
