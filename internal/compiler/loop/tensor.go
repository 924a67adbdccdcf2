// Package loop says what each element of a tensor is: an expression over its
// indices. There are no threads and no memory yet. Operators are written in
// this form, the compiler fuses them by inlining, and a Nest is what is left
// for one kernel to do.
package loop

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// Tensor is a tensor and its definition.
type Tensor struct {
	Name  string
	Type  tensor.DType
	Shape []sym.Expr
	// Def is an *Input, *Constant, *Mapping, *Product, *Attention, *Update, *Linewise,
	// *Backward, *Part, *State, *Repeated or *Written; in a Nest it is a *Buffer.
	Def any
	// Strides, once set, say that the tensor is kept in memory, and how.
	Strides []sym.Expr
	// Saved is what the rule that gave the tensor has left for the rule of its gradient, or nil.
	Saved any

	key    sym.Key
	copies []*Tensor // the same elements, stored in other orders
}

// Input is memory that the caller binds.
type Input struct {
	Slot int
	// Fixed says that the contents are given once, at initialisation, so that
	// whatever is computed from them alone can be computed then.
	Fixed bool
	// Parameter says that it holds weights, though they may change from run to run.
	Parameter bool
	// Replaced says that an output takes its memory.
	Replaced bool
}

// Constant holds packed little-endian elements.
type Constant struct{ Data []byte }

// Mapping gives each element by an expression over Axes.
type Mapping struct {
	Axes []*sym.Var
	Body *Expr
	// inline says that readers compute the element themselves.
	inline bool
}

// New returns a tensor with the given definition.
func New(t tensor.DType, shape []sym.Expr, def any) *Tensor {
	return &Tensor{Type: t, Shape: shape, Def: def, key: sym.UniqueKey()}
}

// NewInput returns a bound tensor. Nil strides mean packed.
func NewInput(t tensor.DType, shape, strides []sym.Expr, input Input) *Tensor {
	return inMemory(t, shape, strides, &input)
}

// NewConstant returns a tensor of the given packed elements, which must not change afterwards.
func NewConstant(t tensor.DType, shape []int, data []byte) *Tensor {
	return inMemory(t, sym.Consts(shape...), nil, &Constant{data})
}

func inMemory(t tensor.DType, shape, strides []sym.Expr, def any) *Tensor {
	if strides == nil {
		strides = sym.Strides(shape)
	}
	if IsPacked(t) {
		bytes := inMemory(tensor.Uint8, []sym.Expr{Extent(shape, strides).CeilDivInt(8 / t.Bits())}, nil, def)
		return Inline(t, shape, func(i []sym.Expr) *Expr { return unpacked(t, bytes, sym.Dot(i, strides)) })
	}
	x := New(t, shape, def)
	x.Strides = strides
	return x
}

// Extent returns how many elements a strided tensor spans, gaps included.
func Extent(shape, strides []sym.Expr) sym.Expr {
	if slices.ContainsFunc(shape, func(size sym.Expr) bool { return size.Is(0) }) {
		return sym.Expr{}
	}
	extent := sym.Const(1)
	for i, size := range shape {
		extent = extent.Add(size.AddInt(-1).Mul(strides[i]))
	}
	return extent
}

// Map returns the tensor whose element at each index is body's value, which has
// the widened form of t. Narrow integers wrap. A 16-bit float is rounded only if
// it reaches memory; Cast rounds it for certain.
func Map(t tensor.DType, shape []sym.Expr, body func(index []sym.Expr) *Expr) *Tensor {
	axes := sym.NewIndices("i", shape)
	index := sym.Exprs(axes)
	e := body(index)
	if e.Type != Widened(t) {
		panic(fmt.Sprintf("loop: a %v value for a %v tensor", e.Type, t))
	}
	if e.Kind == Element && e.Tensor.Type == t && sym.EqualAll(e.Tensor.Shape, shape) && sym.EqualAll(e.Index, index) {
		return e.Tensor
	}
	if t.IsInteger() && t.Bits() < 32 && (e.Kind != Element || e.Tensor.Type != t) {
		e = e.Cast(t)
	}
	return New(t, shape, &Mapping{Axes: axes, Body: e, inline: isView(e, t)})
}

// MaxIndexAtoms bounds an index that another is substituted into. A chain of
// reshapes and transposes that does not simplify would double it at each link.
const MaxIndexAtoms = 128

// maxIndexOnlyParts is the largest expression of indices alone, such as a causal mask, that is never stored.
const maxIndexOnlyParts = 16

// isView reports whether e is cheaper to compute again than to store: it is one
// plain read, or a little arithmetic on indices.
func isView(e *Expr, t tensor.DType) bool {
	parts := 0
	costly, hugeIndex := false, false
	e.Walk(func(part *Expr) {
		parts++
		costly = costly || part.Kind == Element || part.Kind == Fold || part.Kind == Function
		hugeIndex = hugeIndex || sym.Exceeds(MaxIndexAtoms, part.Index...)
	})
	switch {
	case hugeIndex:
		return false
	case e.Kind == Element:
		return parts == 1 && e.Tensor.Type == t
	}
	return !costly && parts <= maxIndexOnlyParts
}

// Inline is Map for a tensor that is never stored, not even as the operand of a
// product or when it is constant: each reader computes what it needs. That
// keeps quantised weights packed.
func Inline(t tensor.DType, shape []sym.Expr, body func(index []sym.Expr) *Expr) *Tensor {
	axes := sym.NewIndices("i", shape)
	return New(t, shape, &Mapping{Axes: axes, Body: body(sym.Exprs(axes)), inline: true})
}

// Copy returns a distinct tensor with x's elements, for giving them a place of their own.
func Copy(x *Tensor) *Tensor {
	axes := sym.NewIndices("i", x.Shape)
	copied := New(x.Type, x.Shape, &Mapping{Axes: axes, Body: x.At(sym.Exprs(axes)...)})
	copied.Name = x.Name
	return copied
}

// Copied returns the tensor whose elements x repeats, if it does nothing else, or nil.
func (x *Tensor) Copied() *Tensor {
	def, ok := x.Def.(*Mapping)
	if !ok || def.Body.Kind != Element || !sym.EqualAll(def.Body.Index, sym.Exprs(def.Axes)) {
		return nil
	}
	if from := def.Body.Tensor; from.Type == x.Type && sym.EqualAll(from.Shape, x.Shape) {
		return from
	}
	return nil
}

// Rank returns the number of axes.
func (x *Tensor) Rank() int { return len(x.Shape) }

// Count returns the number of elements.
func (x *Tensor) Count() sym.Expr { return sym.Product(x.Shape) }

func (x *Tensor) String() string { return fmt.Sprintf("%v%v", x.Type, x.Shape) }

// At returns the element at index, widened. The index must be in range wherever
// the element is needed; If guards those that may not be.
func (x *Tensor) At(index ...sym.Expr) *Expr {
	if len(index) != len(x.Shape) {
		panic(fmt.Sprintf("loop: %d indices for %v", len(index), x))
	}
	if x.Count().Is(0) {
		return Int(x.Type, 0)
	}
	switch def := x.Def.(type) {
	case *Mapping:
		if def.inline && x.Strides == nil {
			return def.Body.Substitute(sym.Bind(def.Axes, index))
		}
	case *Constant:
		size := x.Type.Bytes(1)
		if len(def.Data) == size {
			return literal(x.Type, def.Data)
		}
		if at, ok := sym.Dot(index, x.Strides).Int(); ok && at >= 0 && at < len(def.Data)/size {
			return literal(x.Type, def.Data[at*size:][:size])
		}
	}
	index = slices.Clone(index)
	for i, size := range x.Shape {
		if size.Is(1) && !IsComputed(index[i]) { // Data may carry an assertion, which must not be lost.
			index[i] = sym.Expr{}
		}
	}
	return build(Expr{Kind: Element, Type: Widened(x.Type), Tensor: x, Index: index})
}

func literal(t tensor.DType, data []byte) *Expr {
	var padded [8]byte
	copy(padded[:], data)
	if t.Bits() == 64 {
		return Bits(t, binary.LittleEndian.Uint64(padded[:]))
	}
	return FromBits(t, Bits(tensor.Uint32, binary.LittleEndian.Uint64(padded[:])))
}

// AtOr returns the element at index, or outside where index is out of range.
func (x *Tensor) AtOr(outside *Expr, index ...sym.Expr) *Expr {
	return If(Inside(index, x.Shape), x.At(index...), outside)
}

// Broadcast returns the element that index picks once x is broadcast as numpy does it.
func (x *Tensor) Broadcast(index []sym.Expr) *Expr {
	index = slices.Clone(index[len(index)-x.Rank():])
	for i, size := range x.Shape {
		if size.Is(1) {
			index[i] = sym.Expr{}
		}
	}
	return x.At(index...)
}
