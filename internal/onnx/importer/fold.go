package importer

import (
	"maps"
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

// maxFoldSteps bounds the host's work on one node. Past it, the device computes the node.
const maxFoldSteps = 1 << 14

// maxSizeAtoms bounds the formulas that arithmetic on sizes builds on, as each step may square their length.
const maxSizeAtoms = 200

// folder computes elements on the host by interpreting an operator's own loops,
// so that no operator is written twice. What it gives depends on sizes alone.
type folder struct {
	inputs map[*loop.Tensor][]*loop.Expr
	steps  int
	// staysWithin reports whether a size may be taken to lie between -limit and limit.
	staysWithin func(size sym.Expr, limit int) bool
}

// frame holds the values of indices, and what has been computed with them.
type frame struct {
	at   sym.Bindings
	done map[sym.Key]*loop.Expr
}

func newFrame(at sym.Bindings) frame { return frame{at, map[sym.Key]*loop.Expr{}} }

func holdsFor(condition *loop.Expr, sizes sym.Values) bool {
	at := sym.Bindings{}
	for v, size := range sizes {
		at[v] = sym.Const(size)
	}
	return isTrue(new(folder).expr(condition, newFrame(at)))
}

// tensor returns x as a known value, or nil if the host cannot compute it.
func (f *folder) tensor(x *loop.Tensor) *value {
	shape, _ := sym.Ints(x.Shape)
	count, _ := x.Count().Int()
	elements := make([]*loop.Expr, count)
	for i := range elements {
		elements[i] = f.element(x, sym.Unflatten(sym.Const(i), x.Shape))
		if elements[i] == nil {
			return nil
		}
	}
	return known(x.Type, shape, elements...)
}

func (f *folder) element(x *loop.Tensor, index []sym.Expr) *loop.Expr {
	flat, ok := sym.Flatten(index, x.Shape).Int()
	if !ok || !isTrue(loop.Inside(index, x.Shape)) {
		return nil
	}
	switch def := x.Def.(type) {
	case *loop.Constant:
		return x.At(index...)
	case *loop.Input:
		return f.inputs[x][flat]
	case *loop.Mapping:
		return f.expr(def.Body, newFrame(sym.Bind(def.Axes, index)))
	}
	return nil
}

func isTrue(e *loop.Expr) bool { return e != nil && e.Kind == loop.Literal && e.Bits == 1 }

func (f *folder) indices(index []sym.Expr, in frame) (computed []sym.Expr, ok bool) {
	ok = true
	for _, x := range index {
		computed = append(computed, x.Map(func(v *sym.Var) (sym.Expr, bool) {
			if data, isComputed := v.Data.(*loop.Expr); isComputed {
				if e := f.expr(data, in); e != nil {
					if size, isSize := sizeOf(e); isSize {
						return size, true
					}
				}
				ok = false
			}
			size, isBound := in.at[v]
			return size, isBound
		}))
	}
	return computed, ok
}

func (f *folder) expr(e *loop.Expr, in frame) *loop.Expr {
	if e.Kind == loop.Literal {
		return e
	} else if done, ok := in.done[e.Key()]; ok {
		return done
	} else if f.steps++; f.steps > maxFoldSteps {
		return nil
	}
	result := f.compute(e, in)
	in.done[e.Key()] = result
	return result
}

func (f *folder) compute(e *loop.Expr, in frame) *loop.Expr {
	index, ok := f.indices(e.Index, in)
	if !ok {
		return nil
	}
	switch e.Kind {
	case loop.IndexValue:
		return loop.Number(e.Type, index[0])
	case loop.NonNegative:
		return loop.AtMost(sym.Expr{}, index[0])
	case loop.Element:
		return f.element(e.Tensor, index)
	case loop.Fold:
		return f.reduction(e, index, in)
	case loop.Quantised:
		q, _ := e.Quantisation()
		return f.expr(q.Arithmetic(), in)
	case loop.Placeholder:
		return nil
	}
	args := make([]*loop.Expr, len(e.Args))
	for i, arg := range e.Args {
		args[i] = f.expr(arg, in)
		if args[i] == nil {
			return nil
		} else if i == 0 && args[0].Kind == loop.Literal && (e.Kind == loop.Branch || e.Op == ir.Select) {
			return f.expr(e.Args[2-args[0].Bits], in)
		}
	}
	switch {
	case e.Kind == loop.Branch:
		return loop.Select(args[0], args[1], args[2])
	case e.Kind == loop.Function:
		return function(e.Func, args)
	case e.Kind == loop.Arithmetic:
		return f.arithmetic(e.Op, e.Type, args)
	case isTrue(args[0]): // An assertion that fails is left for the run to report.
		return args[1]
	}
	return nil
}

func (f *folder) reduction(e *loop.Expr, counts []sym.Expr, in frame) *loop.Expr {
	count, ok := sym.Product(counts).Int()
	if !ok || count > maxKnown {
		return nil
	}
	total := loop.Identity(e.Op, e.Type)
	for i := range count {
		at := sym.Bind(e.Vars, sym.Unflatten(sym.Const(i), counts))
		maps.Copy(at, in.at)
		term := f.expr(e.Args[0], newFrame(at))
		if term == nil {
			return nil
		}
		total = f.arithmetic(e.Op, e.Type, []*loop.Expr{total, term})
	}
	return total
}

func function(f maths.Func, args []*loop.Expr) *loop.Expr {
	floats := make([]float64, len(args))
	for i, arg := range args {
		if arg.Kind != loop.Literal {
			return loop.Call(f, args...)
		}
		floats[i] = floatOf(arg)
	}
	return loop.Float(args[0].Type, maths.Eval(f, floats...))
}

// arithmetic applies op, and keeps arithmetic on sizes as a size where it can.
func (f *folder) arithmetic(op ir.Op, t tensor.DType, args []*loop.Expr) *loop.Expr {
	first := args[0]
	last := args[len(args)-1]
	a, isSize := sizeOf(first)
	b, alsoSize := sizeOf(last)
	isSymbolic := first.Kind != loop.Literal || last.Kind != loop.Literal
	if isSize && alsoSize && isSymbolic && last.Type.IsSigned() && !sym.Exceeds(maxSizeAtoms, a, b) {
		if e := sizeArithmetic(op, t, a, b); e != nil && !f.mayWrap(e) {
			return e
		}
	}
	switch op {
	case ir.Convert:
		return first.Convert(t)
	case ir.Bitcast:
		return first.Bitcast(t)
	}
	return loop.Apply(op, args...)
}

// mayWrap reports whether e is a size that its type might not hold. Sizes themselves never wrap.
func (f *folder) mayWrap(e *loop.Expr) bool {
	if e.Kind != loop.IndexValue {
		return false
	}
	size := e.Index[0]
	if e.Type == tensor.Int32 {
		return !f.staysWithin(size, math.MaxInt32)
	}
	_, terms := size.Terms()
	hasProduct := slices.ContainsFunc(terms, func(term sym.Term) bool { return len(term.Factors) > 1 })
	return hasProduct && !f.staysWithin(size, maxSizeProduct)
}

// maxSizeProduct bounds an int64 product of sizes. It lies well below where sym's arithmetic saturates.
const maxSizeProduct = 1 << 60

// maxSizeFactor bounds the numbers that a size is multiplied by. Larger ones come from
// hashing, whose products are meant to wrap.
const maxSizeFactor = 1 << 31

// largestFactor returns the largest magnitude among e's constant and coefficients.
func largestFactor(e sym.Expr) float64 {
	constant, terms := e.Terms()
	largest := math.Abs(float64(constant))
	for _, term := range terms {
		largest = max(largest, math.Abs(float64(term.Coefficient)))
	}
	return largest
}

func sizeArithmetic(op ir.Op, t tensor.DType, a, b sym.Expr) *loop.Expr {
	switch op {
	case ir.Eq:
		return loop.Same(a, b)
	case ir.Ne:
		return loop.Same(a, b).Not()
	case ir.Lt:
		return loop.Below(a, b)
	case ir.Le:
		return loop.AtMost(a, b)
	case ir.Min:
		return loop.Number(t, sym.Min(a, b))
	case ir.Max:
		return loop.Number(t, sym.Max(a, b))
	}
	if isHuge(a) || isHuge(b) {
		return nil
	}
	switch canDivide := a.IsNonNegative() && b.IsNonNegative() && !b.Is(0); {
	case op == ir.Add:
		return loop.Number(t, a.Add(b))
	case op == ir.Sub:
		return loop.Number(t, a.Sub(b))
	case op == ir.Mul && largestFactor(a)*largestFactor(b) <= maxSizeFactor:
		return loop.Number(t, a.Mul(b))
	case op == ir.Neg:
		return loop.Number(t, a.MulInt(-1))
	case op == ir.Abs:
		return loop.Number(t, sym.Max(a, a.MulInt(-1)))
	case op == ir.Div && canDivide:
		return loop.Number(t, a.Div(b))
	case op == ir.Rem && canDivide:
		return loop.Number(t, a.Mod(b))
	case op == ir.Convert && t.IsSigned():
		return loop.Number(t, a)
	case op == ir.Convert && t == tensor.Bool:
		return loop.Same(a, sym.Expr{}).Not()
	}
	return nil
}

// isHuge reports whether e is a constant, such as ONNX's "to the end", that sizes could overflow with.
func isHuge(e sym.Expr) bool {
	n, ok := e.Int()
	return ok && (n > sym.MaxSize || n < -sym.MaxSize)
}
