package loop

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// Rewriter rebuilds expressions, each shared part once.
type Rewriter struct {
	// Bindings replace indices.
	Bindings sym.Bindings
	// Leaf, if set, replaces each Element (at its rewritten index) and Placeholder. Nil keeps it.
	Leaf func(e *Expr, index []sym.Expr) *Expr
	done map[sym.Key]*Expr
}

// Substitute returns e with the bindings put in.
func (e *Expr) Substitute(b sym.Bindings) *Expr { return (&Rewriter{Bindings: b}).Expr(e) }

// Replacing returns a rewriter that puts with in the place of old, which is no Literal.
func Replacing(old, with *Expr) *Rewriter {
	keep := func(*Expr, []sym.Expr) *Expr { return nil } // With a Leaf, every part is visited.
	return &Rewriter{Leaf: keep, done: map[sym.Key]*Expr{old.key: with}}
}

// Index rewrites an index, and the values that it is computed from.
func (r *Rewriter) Index(index sym.Expr) sym.Expr {
	return index.Map(func(v *sym.Var) (sym.Expr, bool) {
		if value, ok := v.Data.(*Expr); ok {
			rewritten := r.Expr(value)
			return AsIndex(rewritten, v.Size), rewritten.key != value.key
		}
		x, ok := r.Bindings[v]
		return x, ok
	})
}

// Indices rewrites each index.
func (r *Rewriter) Indices(index []sym.Expr) []sym.Expr {
	rewritten := make([]sym.Expr, len(index))
	for i, x := range index {
		rewritten[i] = r.Index(x)
	}
	return rewritten
}

// Expr rewrites e, which may be nil.
func (r *Rewriter) Expr(e *Expr) *Expr {
	if e == nil || e.Kind == Literal || r.Leaf == nil && !slices.ContainsFunc(e.free, r.binds) {
		return e
	}
	if r.done == nil {
		r.done = map[sym.Key]*Expr{}
	}
	rewritten := r.done[e.key]
	if rewritten == nil {
		rewritten = r.rebuild(e)
		r.done[e.key] = rewritten
	}
	return rewritten
}

func (r *Rewriter) binds(v *sym.Var) bool {
	_, ok := r.Bindings[v]
	return ok
}

func (r *Rewriter) rebuild(e *Expr) *Expr {
	index := r.Indices(e.Index)
	args := make([]*Expr, len(e.Args))
	for i, arg := range e.Args {
		args[i] = r.Expr(arg)
		if i == 0 && e.Kind == Branch && args[0].Kind == Literal {
			return r.Expr(chosen(e.Args, args[0].Bits))
		}
	}
	switch e.Kind {
	case IndexValue:
		return Number(e.Type, index[0])
	case NonNegative:
		return AtMost(sym.Expr{}, index[0])
	case Arithmetic:
		return arithmetic(e.Op, e.Type, args...)
	case Function:
		return Call(e.Func, args...)
	case Branch:
		return If(args[0], args[1], args[2])
	case Fold:
		return fold(e.Op, e.Vars, index, args[0])
	case Assertion:
		return Assert(args[0], args[1], e.Fault)
	case Quantised:
		return quantisationOf(e.Bits, args).Expr()
	}
	if r.Leaf != nil {
		if leaf := r.Leaf(e, index); leaf != nil {
			return leaf
		}
	}
	if e.Kind == Element {
		return e.Tensor.At(index...)
	}
	// A placeholder keeps its identity, and now depends on what replaced its indices.
	moved := &Expr{Kind: Placeholder, Type: e.Type, key: e.key}
	for _, v := range e.free {
		if x, ok := r.Bindings[v]; ok {
			moved.free = x.AppendIndices(moved.free)
		} else {
			moved.free = sym.Union(moved.free, v)
		}
	}
	return moved
}

// Walker visits each distinct part of some expressions once, operands first,
// including the values that indices are computed from.
type Walker struct {
	Visit func(*Expr)
	seen  map[sym.Key]bool
}

// Walk calls visit for each distinct part of e.
func (e *Expr) Walk(visit func(*Expr)) { (&Walker{Visit: visit}).Expr(e) }

// Contains reports whether some part of e is of the given kind.
func (e *Expr) Contains(kind Kind) (found bool) {
	e.Walk(func(part *Expr) { found = found || part.Kind == kind })
	return found
}

// Expr walks e, which may be nil.
func (w *Walker) Expr(e *Expr) {
	if e == nil || w.seen[e.key] {
		return
	}
	if w.seen == nil {
		w.seen = map[sym.Key]bool{}
	}
	w.seen[e.key] = true
	for _, arg := range e.Args {
		w.Expr(arg)
	}
	for _, index := range e.Index {
		w.Index(index)
	}
	w.Visit(e)
}

// Index walks the values that an index is computed from.
func (w *Walker) Index(index sym.Expr) {
	for value := range Sources(index) {
		w.Expr(value)
	}
}

// Sources yields the values that an index is computed from.
func Sources(index sym.Expr) iter.Seq[*Expr] {
	return func(yield func(*Expr) bool) {
		for a := range index.Atoms() {
			if a.Kind == sym.Unknown && a.Var.Data != nil && !yield(a.Var.Data.(*Expr)) {
				return
			}
		}
	}
}

// IsComputed reports whether index comes from data.
func IsComputed(index sym.Expr) bool {
	for range Sources(index) {
		return true
	}
	return false
}

// Read returns the element that e is and the condition under which it is read,
// if e is nothing but an element that may be masked to zero. when is nil for "always".
func (e *Expr) Read() (element, when *Expr, ok bool) {
	for e.Kind == Branch && e.Args[2].Kind == Literal && e.Args[2].Bits == 0 {
		if when == nil {
			when = e.Args[0]
		} else {
			when = when.And(e.Args[0])
		}
		e = e.Args[1]
	}
	return e, when, e.Kind == Element
}

// printedDepth is how deep String goes: shared parts are printed at each use, which grows exponentially.
const printedDepth = 8

// String prints e as a formula, cut short where it nests deeply.
func (e *Expr) String() string { return e.format(printedDepth) }

func (e *Expr) format(depth int) string {
	if depth == 0 {
		return "..."
	}
	args := make([]string, len(e.Args))
	for i, arg := range e.Args {
		args[i] = arg.format(depth - 1)
	}
	name := string(e.Op) + string(e.Func)
	switch e.Kind {
	case Literal:
		if e.Type.IsFloat() {
			return fmt.Sprint(ir.FloatOf(e.Type, e.Bits))
		}
		return fmt.Sprint(ir.IntOf(e.Type, e.Bits))
	case IndexValue:
		return fmt.Sprintf("%v(%v)", e.Type, e.Index[0])
	case NonNegative:
		return fmt.Sprintf("%v >= 0", e.Index[0])
	case Element:
		return fmt.Sprintf("%q%v", e.Tensor.Name, e.Index)
	case Placeholder:
		return "_"
	case Branch:
		name = "if"
	case Assertion:
		name = "assert"
	case Quantised:
		name = "dequantise"
	case Fold:
		name = fmt.Sprintf("%s{%v < %v}", e.Op, sym.Exprs(e.Vars), e.Index)
	}
	return name + "(" + strings.Join(args, ", ") + ")"
}
