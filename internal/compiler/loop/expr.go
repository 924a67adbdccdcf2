package loop

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

// Kind says what an expression is, and so which of its fields are used.
type Kind uint8

// The kinds of expression.
const (
	Literal     Kind = iota // Bits
	IndexValue              // the number Index[0]
	NonNegative             // whether Index[0] >= 0
	Element                 // Tensor at Index
	Arithmetic              // Op on Args
	Function                // Func on Args
	Branch                  // Args[1] if Args[0], else Args[2]; only the chosen one reads memory
	Fold                    // a reduction: Op over Args[0], with each of Vars counting up to its Index
	Assertion               // Args[1]; the run fails with Fault unless Args[0]
	Quantised               // (Args[0] - Args[1]) * Args[2], for codes of type Bits: see Quantisation
	Placeholder             // a value that a schedule supplies
)

// Expr is an immutable expression for one element. Its type is one that
// arithmetic happens in: see Widened.
type Expr struct {
	Kind   Kind
	Type   tensor.DType
	Op     ir.Op
	Func   maths.Func
	Args   []*Expr
	Bits   uint64
	Tensor *Tensor
	Index  []sym.Expr
	Vars   []*sym.Var
	Fault  *Fault

	key  sym.Key    // a hash of the structure, which stands for identity
	free []*sym.Var // the indices that it depends on, less those that its own reductions bind
}

// Fault is an error that a kernel can raise.
type Fault struct{ Message string }

// Widened returns the type that elements of type t are computed in: float32
// for the 16-bit floats, and a 32-bit integer for the narrower integers.
func Widened(t tensor.DType) tensor.DType { return ir.Scalar(t).Elem }

// build completes e with its structural hash and its free indices.
func build(e Expr) *Expr {
	e.key = e.key.With(uint64(e.Kind)).With(uint64(e.Type)).With(e.Bits).WithText(string(e.Op) + string(e.Func))
	if e.Tensor != nil {
		e.key = e.key.WithKey(e.Tensor.key)
	}
	for _, arg := range e.Args {
		e.key = e.key.WithKey(arg.key)
		e.free = union(e.free, arg.free)
	}
	if len(e.Vars) > 0 {
		e.free = slices.DeleteFunc(slices.Clone(e.free), func(v *sym.Var) bool { return slices.Contains(e.Vars, v) })
		for _, v := range e.Vars {
			e.key = e.key.WithKey(v.Expr().Key())
		}
	}
	for _, index := range e.Index {
		e.key = e.key.WithKey(index.Key())
		e.free = index.AppendIndices(e.free)
	}
	return &e
}

func union(a, b []*sym.Var) []*sym.Var {
	if len(a) == 0 {
		return b
	}
	return sym.Union(a, b...)
}

// Key identifies the expression by its structure.
func (e *Expr) Key() sym.Key { return e.key }

// Indices returns the indices that e depends on.
func (e *Expr) Indices() []*sym.Var { return e.free }

// DependsOn reports whether e changes with any of vars.
func (e *Expr) DependsOn(vars ...*sym.Var) bool {
	return slices.ContainsFunc(vars, func(v *sym.Var) bool { return slices.Contains(e.free, v) })
}

// Bits returns the constant with the given bits, of a type that is already widened.
func Bits(t tensor.DType, bits uint64) *Expr { return build(Expr{Kind: Literal, Type: t, Bits: bits}) }

// Float returns x in the widened form of t. For an integer type it truncates and saturates.
func Float(t tensor.DType, x float64) *Expr {
	return Bits(tensor.Float64, ir.FloatBits(tensor.Float64, x)).Convert(t)
}

// Int returns n in the widened form of t.
func Int(t tensor.DType, n int64) *Expr { return Bits(tensor.Int64, uint64(n)).Convert(t) }

// Truth returns a constant bool.
func Truth(b bool) *Expr {
	if b {
		return Bits(tensor.Bool, 1)
	}
	return Bits(tensor.Bool, 0)
}

// Number returns a size or an index as a value in the widened form of t.
func Number(t tensor.DType, index sym.Expr) *Expr {
	if n, ok := index.Int(); ok {
		return Int(t, int64(n))
	}
	return build(Expr{Kind: IndexValue, Type: Widened(t), Index: []sym.Expr{index}})
}

// AtMost returns whether a <= b. Unlike a comparison of values, it folds away where ranges decide it.
func AtMost(a, b sym.Expr) *Expr {
	if sym.AtMost(a, b) {
		return Truth(true)
	}
	if sym.AtMost(b.AddInt(1), a) {
		return Truth(false)
	}
	return build(Expr{Kind: NonNegative, Type: tensor.Bool, Index: []sym.Expr{b.Sub(a)}})
}

// Below returns whether a < b.
func Below(a, b sym.Expr) *Expr { return AtMost(a.AddInt(1), b) }

// Same returns whether a == b.
func Same(a, b sym.Expr) *Expr { return AtMost(a, b).And(AtMost(b, a)) }

// Inside returns whether index lies within shape.
func Inside(index, shape []sym.Expr) *Expr {
	inside := Truth(true)
	for i, x := range index {
		inside = inside.And(AtMost(sym.Expr{}, x)).And(Below(x, shape[i]))
	}
	return inside
}

// Apply returns a lane-wise instruction of the kernel IR, other than a conversion, on args.
func Apply(op ir.Op, args ...*Expr) *Expr {
	t := args[len(args)-1].Type
	for i, arg := range args {
		isCondition := op == ir.Select && i == 0 && arg.Type == tensor.Bool
		if arg.Type != t && !isCondition {
			panic(fmt.Sprintf("loop: %s of %v and %v", op, arg.Type, t))
		}
	}
	switch {
	case op.IsComparison():
		t = tensor.Bool
	case op == ir.ToHalf:
		t = tensor.Uint32
	case op == ir.FromHalf:
		t = tensor.Float32
	}
	return arithmetic(op, t, args...)
}

// arithmetic builds op on args, with constant folding and the identities x*1, x/1, x&&c and x||c.
func arithmetic(op ir.Op, t tensor.DType, args ...*Expr) *Expr {
	var bits [3]uint64
	literals := 0
	for i, arg := range args {
		if arg.Kind == Literal {
			bits[i] = arg.Bits
			literals++
		}
	}
	switch {
	case literals == len(args):
		return Bits(t, ir.Eval(op, args[len(args)-1].Type, t, bits[0], bits[1], bits[2]))
	case op == ir.Select && args[0].Kind == Literal:
		return chosen(args, bits[0])
	case literals == 1 && len(args) == 2:
		literal, other := args[1], args[0]
		if other.Kind == Literal {
			literal, other = other, literal
		}
		switch {
		case op.IsComparison():
			if simpler := compareWithLiteral(op, args, other); simpler != nil {
				return simpler
			}
		case t == tensor.Bool && (op == ir.And || op == ir.Or):
			if (literal.Bits == 1) == (op == ir.And) {
				return other
			}
			return literal
		case (op == ir.Mul || op == ir.Div && literal == args[1]) && literal.Bits == Int(t, 1).Bits:
			return other
		}
	}
	return build(Expr{Kind: Arithmetic, Type: t, Op: op, Args: args})
}

// compareWithLiteral simplifies a comparison of a constant with other, which is one of args, or returns nil.
// Masks that exporters build from triangles of ones so become conditions on indices.
func compareWithLiteral(op ir.Op, args []*Expr, other *Expr) *Expr {
	if other.Op == ir.Select && other.Args[1].Kind == Literal && other.Args[2].Kind == Literal {
		outcome := func(choice *Expr) bool {
			literals := slices.Clone(args)
			literals[slices.Index(args, other)] = choice
			return arithmetic(op, tensor.Bool, literals...).Bits == 1
		}
		ifTrue := outcome(other.Args[1])
		ifFalse := outcome(other.Args[2])
		if ifTrue && !ifFalse {
			return other.Args[0]
		} else if ifFalse && !ifTrue {
			return other.Args[0].Not()
		}
	}
	if op == ir.Le {
		low, isLow := smallIndexOf(args[0])
		high, isHigh := smallIndexOf(args[1])
		if isLow && isHigh {
			return AtMost(low, high)
		}
	}
	return nil
}

// smallIndexOf returns an int64 as an index, if it is made of indices or is a constant that could be one.
func smallIndexOf(e *Expr) (index sym.Expr, ok bool) {
	switch {
	case e.Type != tensor.Int64:
		return index, false
	case e.Kind == Literal:
		return sym.Const(int(int32(e.Bits))), int64(e.Bits) == int64(int32(e.Bits))
	case e.Kind == IndexValue:
		return e.Index[0], e.Index[0].HasIndex()
	}
	return index, false
}

// chosen returns the operand of a Select or a Branch that a constant condition picks.
func chosen(args []*Expr, condition uint64) *Expr {
	if condition == 1 {
		return args[1]
	}
	return args[2]
}

// Call returns a mathematical function of floats.
func Call(f maths.Func, args ...*Expr) *Expr {
	return build(Expr{Kind: Function, Type: args[0].Type, Func: f, Args: args})
}

// Select returns a where cond holds and b elsewhere. Both may be computed.
func Select(cond, a, b *Expr) *Expr { return Apply(ir.Select, cond, a, b) }

// If is Select for branches that may read out of range where they are not chosen.
func If(cond, then, otherwise *Expr) *Expr {
	if cond.Kind == Literal {
		return Select(cond, then, otherwise)
	}
	if then.Type != otherwise.Type || cond.Type != tensor.Bool {
		panic(fmt.Sprintf("loop: if %v then %v else %v", cond.Type, then.Type, otherwise.Type))
	}
	return build(Expr{Kind: Branch, Type: then.Type, Args: []*Expr{cond, then, otherwise}})
}

// Assert returns value, and makes the run fail with fault wherever value is needed and ok is false.
func Assert(ok, value *Expr, fault *Fault) *Expr {
	if ok.Kind == Literal && ok.Bits == 1 {
		return value
	}
	key := sym.Key{}.WithText(fault.Message)
	return build(Expr{Kind: Assertion, Type: value.Type, Args: []*Expr{ok, value}, Fault: fault, key: key})
}

// NewPlaceholder returns a value that depends on the given indices and that a schedule supplies.
func NewPlaceholder(t tensor.DType, indices []*sym.Var) *Expr {
	return &Expr{Kind: Placeholder, Type: t, key: sym.UniqueKey(), free: indices}
}

// AsIndex turns an integer value into an index. The caller promises that it
// lies in [0, size) wherever the index is used.
func AsIndex(value *Expr, size sym.Expr) sym.Expr {
	switch {
	case value.Kind == Literal:
		return sym.Const(int(value.Convert(tensor.Int64).Bits))
	case value.Kind == IndexValue && value.Type.IsInteger():
		return value.Index[0]
	}
	return sym.Defined(value, value.key, value.free, size).Expr()
}

// ClampedIndex turns any integer value into the nearest index in [0, size).
func ClampedIndex(value *Expr, size sym.Expr) sym.Expr {
	end := size
	if value.Type.Bits() == 32 { // The last index must not wrap in the value's type.
		end = sym.Min(size, sym.Const(int(Highest(value.Type).Bits)+1))
	}
	return AsIndex(value.Min(Number(value.Type, end.AddInt(-1))).Max(value.Like(0)), size)
}

// Reduce combines body over every index below counts, in row-major order unless
// a schedule shares the work. op is Add, Mul, Min, Max, And or Or. A count may
// depend on other indices, and on data.
func Reduce(op ir.Op, counts []sym.Expr, body func(index []sym.Expr) *Expr) *Expr {
	vars := sym.NewIndices("r", counts)
	return fold(op, vars, counts, body(sym.Exprs(vars)))
}

// Sum is Reduce with Add.
func Sum(counts []sym.Expr, body func(index []sym.Expr) *Expr) *Expr {
	return Reduce(ir.Add, counts, body)
}

func fold(op ir.Op, vars []*sym.Var, counts []sym.Expr, body *Expr) *Expr {
	e := Expr{Kind: Fold, Type: body.Type, Op: op, Args: []*Expr{body}}
	for i, count := range counts {
		if count.Is(0) {
			return Identity(op, body.Type)
		}
		if !count.Is(1) || !vars[i].Size.Is(1) {
			e.Vars = append(e.Vars, vars[i])
			e.Index = append(e.Index, count)
		}
	}
	if len(e.Vars) == 0 {
		return body
	}
	return build(e)
}
