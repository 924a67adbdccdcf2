package emit

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// maxDisplacement is the largest constant left in an access, where it costs no instruction.
const maxDisplacement = 1 << 24

// widestAccessBits is the most that a GPU thread loads or stores with one instruction.
const widestAccessBits = 128

// SpecialiseOnOnes finds which of the nest's points have a symbolic extent of 1, and takes the sizes in those
// for constants. The kernel then neither waits for them nor divides by them.
func (k *Kernel) SpecialiseOnOnes(n *loop.Nest) {
	k.ones = sym.Bindings{}
	for _, point := range n.Points() {
		constant, terms := point.Size.Terms()
		if constant != 0 || len(terms) != 1 || terms[0].Coefficient != 1 || !k.Guards.AtMost(point.Size, 1) {
			continue
		}
		for _, factor := range terms[0].Factors { // None is 0, since the nest has a point.
			if factor.Kind == sym.Unknown {
				k.ones[factor.Var] = sym.Const(1)
			}
		}
	}
}

// Index computes an expression of sizes, lanes and wrapped values.
func (k *Kernel) Index(e sym.Expr) *ir.Value {
	if len(k.ones) > 0 && k.lanesOf(e) == 1 { // A vector has to stay one, however simple it becomes.
		e = k.ones.Apply(e)
	}
	constant, terms := e.Terms()
	var known sym.Expr
	var parts []*ir.Value
	for _, t := range terms {
		if t.Expr().HasIndex() {
			parts = append(parts, k.term(t))
		} else {
			known = known.Add(t.Expr())
		}
	}
	sum := k.Int(k.IndexType, 0)
	if !known.Is(0) {
		sum = k.param(known)
	}
	// What changes least is added first, so that it leaves the inner loops.
	slices.SortStableFunc(parts, func(a, b *ir.Value) int {
		return cmp.Or(cmp.Compare(a.Depth(), b.Depth()), cmp.Compare(a.Type.Lanes, b.Type.Lanes))
	})
	for _, part := range parts {
		sum = k.Add(sum, part)
	}
	return k.OpInt(ir.Add, sum, constant)
}

func (k *Kernel) term(t sym.Term) *ir.Value {
	scale := sym.Term{Coefficient: t.Coefficient}
	product := k.Int(k.IndexType, 1)
	for _, a := range t.Factors {
		if a.HasIndex() {
			product = k.Mul(product, k.atom(a))
		} else {
			scale.Factors = append(scale.Factors, a)
		}
	}
	return k.Mul(product, k.Index(scale.Expr()))
}

func (k *Kernel) atom(a *sym.Atom) *ir.Value {
	switch a.Kind {
	case sym.Unknown:
		if a.Var == k.step {
			return k.param(a.Expr())
		}
		if k.wrapped[a.Var] == nil {
			panic(fmt.Sprintf("emit: index %v is not bound", a))
		}
		return k.wrapped[a.Var]
	case sym.Minimum:
		return k.Op(ir.Min, k.Index(a.A), k.Index(a.B))
	case sym.Maximum:
		return k.Op(ir.Max, k.Index(a.A), k.Index(a.B))
	}
	return k.floorDivision(a)
}

// floorDivision computes a Quotient or a Remainder, which round down where the IR's instructions truncate.
func (k *Kernel) floorDivision(a *sym.Atom) *ir.Value {
	x := k.Index(a.A)
	if n, ok := a.B.Int(); ok && n&(n-1) == 0 {
		if a.Kind == sym.Remainder {
			return k.OpInt(ir.And, x, n-1)
		}
		return k.OpInt(ir.Shr, x, bits.TrailingZeros(uint(n)))
	}
	d := k.Index(a.B)
	// x ^ sign is -x-1 for a negative x, whose quotient mirrors the one rounded down.
	sign := k.Int(k.IndexType, 0)
	if !a.A.IsNonNegative() {
		sign = k.OpInt(ir.Shr, x, k.IndexType.Elem.Bits()-1)
	}
	unsigned := tensor.Uint64
	if k.IndexType == ir.I32 {
		unsigned = tensor.Uint32
	}
	quotient := k.Quotient(k.Bitcast(k.Op(ir.Xor, x, sign), unsigned), k.Bitcast(d, unsigned))
	quotient = k.Op(ir.Xor, k.Bitcast(quotient, k.IndexType.Elem), sign)
	if a.Kind == sym.Remainder {
		return k.Sub(x, k.Mul(quotient, d))
	}
	return quotient
}

// lanesOf returns how many lanes an expression of lanes and wrapped values has.
func (k *Kernel) lanesOf(e sym.Expr) int {
	lanes := 1
	for a := range e.Atoms() {
		if v := k.wrapped[a.Var]; v != nil {
			lanes = max(lanes, v.Type.Lanes)
		}
	}
	return lanes
}

// Consecutive returns the offset of lane 0, if each later lane's is one more.
func (k *Kernel) Consecutive(offset sym.Expr) (first sym.Expr, ok bool) {
	lanes := k.lanesOf(offset)
	if lanes == 1 {
		return offset, true
	}
	if k.lanes[lanes] == nil {
		return offset, false
	}
	step, first, ok := offset.Linear(k.lanes[lanes])
	return first, ok && step.Is(1) && k.lanesOf(first) == 1
}

// Address returns what a load or store of memory at offset takes, and the lanes that it moves.
func (k *Kernel) Address(
	memory *ir.Memory, elem tensor.DType, offset sym.Expr,
) (at ir.Access, index *ir.Value, lanes int) {
	at = ir.Access{Memory: memory, Elem: elem}
	lanes = k.lanesOf(offset)
	if first, ok := k.Consecutive(offset); ok {
		offset = first
		if lanes > 1 && k.Caps.Model == ir.Threads {
			at.Align = k.Guards.Alignment(first, min(lanes, widestAccessBits/elem.Bits()))
		}
	}
	if constant, _ := offset.Terms(); max(constant, -constant) <= maxDisplacement {
		at.Offset = constant
		offset = offset.AddInt(-constant)
	}
	return at, k.Index(offset), lanes
}

// NonNegative returns whether e >= 0, as a scalar if all lanes must agree.
func (k *Kernel) NonNegative(e sym.Expr) *ir.Value {
	if lanes := k.lanesOf(e); lanes > 1 {
		if whole := e.DivInt(lanes); k.lanesOf(whole) == 1 {
			e = whole
		}
	}
	if e.IsNonNegative() {
		return k.Int(ir.Bool, 1)
	}
	if sym.AtMost(e, sym.Const(-1)) {
		return k.Int(ir.Bool, 0)
	}
	// Both ends of a range then compare one value, and tests that differ by a constant share it.
	constant, terms := e.Terms()
	rest := e.AddInt(-constant)
	if terms[len(terms)-1].Coefficient > 0 {
		return k.Op(ir.Le, k.Int(k.IndexType, int64(-constant)), k.Index(rest))
	}
	return k.Op(ir.Le, k.Index(rest.MulInt(-1)), k.Int(k.IndexType, int64(constant)))
}
