package loop

import (
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// View returns the tensor whose element at each index is x's at source(index). It moves no data.
func View(x *Tensor, shape []sym.Expr, source func(index []sym.Expr) []sym.Expr) *Tensor {
	body := func(i []sym.Expr) *Expr { return x.At(source(i)...) }
	if def, ok := x.Def.(*Mapping); ok && def.inline && x.Strides == nil && def.Body.Kind != Element {
		return Inline(x.Type, shape, body)
	}
	return Map(x.Type, shape, body)
}

// Reshape returns x's elements, in row-major order, in another shape of the same count.
func Reshape(x *Tensor, shape []sym.Expr) *Tensor {
	// Axes that both shapes begin or end with pass straight through, so that they stay affine.
	from := x.Shape
	head, tail := 0, 0
	for head < min(len(from), len(shape)) && from[head].Equal(shape[head]) {
		head++
	}
	for head+tail < min(len(from), len(shape)) && from[len(from)-1-tail].Equal(shape[len(shape)-1-tail]) {
		tail++
	}
	return View(x, shape, func(i []sym.Expr) []sym.Expr {
		flat := sym.Flatten(i[head:len(i)-tail], shape[head:len(i)-tail])
		return slices.Concat(i[:head], sym.Unflatten(flat, from[head:len(from)-tail]), i[len(i)-tail:])
	})
}

// Transpose returns x with axis order[i] as its axis i.
func Transpose(x *Tensor, order []int) *Tensor {
	return View(x, Pick(x.Shape, order), func(i []sym.Expr) []sym.Expr {
		source := make([]sym.Expr, len(i))
		for to, from := range order {
			source[from] = i[to]
		}
		return source
	})
}

// Expand returns x broadcast to shape.
func Expand(x *Tensor, shape []sym.Expr) *Tensor { return Map(x.Type, shape, x.Broadcast) }

// Pick returns the items at the given positions.
func Pick[T any](items []T, positions []int) []T {
	picked := make([]T, len(positions))
	for i, p := range positions {
		picked[i] = items[p]
	}
	return picked
}

// Replace returns a copy of index with position axis set to with.
func Replace(index []sym.Expr, axis int, with sym.Expr) []sym.Expr {
	index = slices.Clone(index)
	index[axis] = with
	return index
}

// RowMajor returns the order 0, 1, ... rank-1.
func RowMajor(rank int) []int {
	order := make([]int, rank)
	for i := range order {
		order[i] = i
	}
	return order
}

// ChannelsLast returns the order that keeps axis 1 innermost.
func ChannelsLast(rank int) []int { return append(slices.Delete(RowMajor(rank), 1, 2), 1) }

// OrderedStrides returns packed strides with the axes in order, outermost first.
func OrderedStrides(shape []sym.Expr, order []int) []sym.Expr {
	strides := make([]sym.Expr, len(shape))
	for i, stride := range sym.Strides(Pick(shape, order)) {
		strides[order[i]] = stride
	}
	return strides
}

// Stored returns x, or a copy of it, kept in memory with its axes in order, outermost first.
func Stored(x *Tensor, order []int) *Tensor {
	strides := OrderedStrides(x.Shape, order)
	for _, candidate := range append([]*Tensor{x}, x.copies...) {
		if candidate.hasStrides(strides) {
			return candidate
		}
	}
	if _, ok := x.Def.(*Mapping); !ok || x.Strides != nil {
		x.copies = append(x.copies, Copy(x))
		x = x.copies[len(x.copies)-1]
	}
	x.Strides = strides
	return x
}

func (x *Tensor) hasStrides(strides []sym.Expr) bool {
	for i := range x.Strides {
		if !x.Shape[i].Is(1) && !x.Strides[i].Equal(strides[i]) {
			return false
		}
	}
	return x.Strides != nil
}

// Strided returns x, or a copy of it, such that its elements lie at evenly
// spaced places of something in memory. Matrix templates stream such operands.
func Strided(x *Tensor) *Tensor {
	def, ok := x.Def.(*Mapping)
	if !ok || !def.inline || x.Strides != nil || def.Body.Kind != Element {
		return x
	}
	base, index := def.Body.Tensor, def.Body.Index
	if !slices.ContainsFunc(index, func(i sym.Expr) bool { return !i.IsAffine() }) {
		return x
	}
	if base.Strides != nil && sym.Dot(index, base.Strides).IsAffine() {
		return x
	}
	if _, ok := base.Def.(*Mapping); ok && base.Strides == nil && sym.Flatten(index, base.Shape).IsAffine() {
		Stored(base, RowMajor(base.Rank()))
		return x
	}
	return Stored(x, RowMajor(x.Rank()))
}

// IsPacked reports whether kernels know memory of type t only as bytes.
func IsPacked(t tensor.DType) bool { return t.Bits() < 8 || t.IsMinifloat() }

// unpacked returns the element at a position among the bytes of a packed type, in which the low bits come first.
func unpacked(t tensor.DType, bytes *Tensor, at sym.Expr) *Expr {
	perByte := 8 / t.Bits()
	shift := Number(tensor.Uint32, at.ModInt(perByte).MulInt(t.Bits()))
	return FromBits(t, Apply(ir.Shr, bytes.At(at.DivInt(perByte)), shift))
}

// Image returns the memory that holds x with the given strides, as a vector of
// extent elements. Gaps are zero. The strides must be constant, or packed.
func Image(x *Tensor, strides []sym.Expr, extent sym.Expr) *Tensor {
	if sym.EqualAll(strides, sym.Strides(x.Shape)) {
		flat := Reshape(x, []sym.Expr{x.Count()})
		return Map(x.Type, []sym.Expr{extent}, func(i []sym.Expr) *Expr { return flat.AtOr(Int(x.Type, 0), i...) })
	}
	zeros := Map(x.Type, []sym.Expr{extent}, func([]sym.Expr) *Expr { return Int(x.Type, 0) })
	written := slices.Clone(x.Shape)
	for i, stride := range strides {
		if stride.Is(0) {
			written[i] = sym.Const(1)
		}
	}
	return Updated(zeros, written, nil, func(_ *Tensor, i, _ []sym.Expr) []Write {
		return []Write{{Index: []sym.Expr{sym.Dot(i, strides)}, Value: x.At(i...)}}
	})
}

// Pack returns the bytes that hold a tensor of a packed type with the given strides.
func Pack(x *Tensor, strides []sym.Expr) *Tensor {
	perByte := 8 / x.Type.Bits()
	bytes := Extent(x.Shape, strides).CeilDivInt(perByte)
	image := Image(x, strides, bytes.MulInt(perByte))
	return Map(tensor.Uint8, []sym.Expr{bytes}, func(i []sym.Expr) *Expr {
		packed := Int(tensor.Uint8, 0)
		for n := range perByte {
			field := image.At(i[0].MulInt(perByte).AddInt(n)).ToBits(x.Type)
			packed = packed.Or(field.Times(float64(int(1) << (n * x.Type.Bits()))))
		}
		return packed
	})
}
