package graph

import (
	"slices"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Fill returns a tensor of the type, sizes and layout of desc with value everywhere.
func (g *Graph) Fill(desc tensor.Desc, value op.Scalar) Expr {
	return g.generate(op.FillValueConstant{Value: value}, desc)
}

// Sequence returns a tensor like desc with start + i*delta at row-major position i.
func (g *Graph) Sequence(desc tensor.Desc, start, delta op.Scalar) Expr {
	return g.generate(op.FillValueSequence{ValueStart: start, ValueDelta: delta}, desc)
}

// Diagonal returns matrices like desc that are 0 but for a band of diagonals.
// Value 1 on the band from 0 to 1 makes the identity matrix.
func (g *Graph) Diagonal(desc tensor.Desc, band op.DiagonalMatrix) Expr {
	return g.generate(band, desc)
}

// generate returns the result of an operator without inputs. Here no Sizes means a scalar.
func (g *Graph) generate(operator op.Operator, desc tensor.Desc) Expr {
	desc.Sizes = append([]int{}, desc.Sizes...)
	return g.ApplyAll(operator, []tensor.Desc{desc})[0]
}

// FillDiagonal returns x with a band of diagonals of its last two axes overwritten.
func (x Expr) FillDiagonal(band op.DiagonalMatrix) Expr { return x.apply(band) }

// Random returns random uint32 bits of the given sizes, and the state to draw the
// next from. x is a state of six uint32 words; see [op.RandomGenerator].
func (x Expr) Random(sizes ...int) (bits, next Expr) {
	g, _ := graphOf(x)
	results := g.ApplyAll(op.RandomGenerator{}, []tensor.Desc{{Type: tensor.Uint32, Sizes: append([]int{}, sizes...)}, {}}, x)
	return results[0], results[1]
}

// RandomLike is [Expr.Random] with y's sizes, Dynamic ones included.
func (x Expr) RandomLike(y Expr) (bits, next Expr) {
	g, _ := graphOf(x, y)
	shape := append([]sym.Expr{}, g.shapeLike(y)...)
	results := x.applyAll([]node.Type{{Elem: tensor.Uint32, Shape: shape}, {}}, op.RandomGenerator{})
	return results[0], results[1]
}

// Slice returns a strided window of x. [Expr.Narrow] is the short form for one axis.
func (x Expr) Slice(window op.Slice) Expr { return x.apply(window) }

// Split cuts x along an axis into pieces of the given sizes. One may be tensor.Dynamic, and is then what the others leave.
func (x Expr) Split(axis int, sizes ...int) []Expr {
	rest := slices.Index(sizes, tensor.Dynamic)
	isNegative := func(size int) bool { return size < 0 }
	if rest < 0 || slices.ContainsFunc(sizes[:rest], isNegative) || slices.ContainsFunc(sizes[rest+1:], isNegative) {
		return x.applyAll(make([]node.Type, len(sizes)), op.Split{Axis: axis, Sizes: sizes})
	}
	pieces := make([]Expr, len(sizes))
	before, after := 0, 0
	for i, size := range sizes[:rest] {
		pieces[i] = x.Narrow(axis, before, size)
		before += size
	}
	for i := len(sizes) - 1; i > rest; i-- {
		after += sizes[i]
		pieces[i] = x.Narrow(axis, -after, sizes[i])
	}
	pieces[rest] = x.Narrow(axis, before, -after-1)
	return pieces
}

// Join returns x followed by the others along an axis.
func (x Expr) Join(axis int, others ...Expr) Expr { return x.apply(op.Join{Axis: axis}, others...) }

// Tile repeats x along each axis.
func (x Expr) Tile(repeats ...int) Expr { return x.apply(op.Tile{Repeats: repeats}) }

// Pad lengthens each axis of x at both ends.
func (x Expr) Pad(padding op.Padding) Expr { return x.apply(padding) }

// DepthToSpace moves channels of the image x into blocks of pixels.
func (x Expr) DepthToSpace(blockSize int, order op.DepthSpaceOrder) Expr {
	return x.apply(op.DepthToSpace{BlockSize: blockSize, Order: order})
}

// SpaceToDepth undoes [Expr.DepthToSpace].
func (x Expr) SpaceToDepth(blockSize int, order op.DepthSpaceOrder) Expr {
	return x.apply(op.SpaceToDepth{BlockSize: blockSize, Order: order})
}

// ReverseSubsequences reverses the first elements of each line of x along an axis. lengths has size 1 on that axis.
func (x Expr) ReverseSubsequences(axis int, lengths Expr) Expr {
	return x.apply(op.ReverseSubsequences{Axis: axis}, lengths)
}

// Gather picks whole slices of x along an axis, as numpy's take does. A negative
// index counts from the end, and one out of range reads the nearest end.
func (x Expr) Gather(axis int, indices Expr) Expr { return x.apply(op.Gather{Axis: axis}, indices) }

// GatherElements picks an element along an axis for each index, as numpy's take_along_axis does.
func (x Expr) GatherElements(axis int, indices Expr) Expr {
	return x.apply(op.GatherElements{Axis: axis}, indices)
}

// GatherND picks the slice of x at each list of coordinates along the last axis
// of indices. The two share their first batchAxes axes.
func (x Expr) GatherND(indices Expr, batchAxes int) Expr {
	return x.apply(op.GatherND{BatchDimensionCount: batchAxes}, indices)
}

// ScatterElements returns x with updates written where [Expr.GatherElements] would read them.
func (x Expr) ScatterElements(axis int, indices, updates Expr) Expr {
	return x.apply(op.ScatterElements{Axis: axis}, indices, updates)
}

// ScatterND returns x with updates written where [Expr.GatherND] would read them.
func (x Expr) ScatterND(indices, updates Expr) Expr { return x.apply(op.ScatterND{}, indices, updates) }

// OneHot returns, in type t, a new last axis of the given depth that is 1 at each index of x and 0 elsewhere.
func (x Expr) OneHot(depth int, t tensor.DType) Expr {
	g, _ := graphOf(x)
	offOn := g.Sequence(tensor.Describe(t, 2), op.Int(0), op.Int(1))
	return x.Unsqueeze(-1).apply(op.OneHot{Axis: -1, Depth: depth}, offOn)
}
