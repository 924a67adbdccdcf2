package gpu

import (
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

const (
	f16 = tensor.Float16
	f32 = tensor.Float32
)

// indices returns an index for each size but 1. A size is an int or a sym.Expr.
func indices(sizes ...any) (vars []*sym.Var) {
	for _, size := range sizes {
		if n, fixed := size.(int); !fixed {
			vars = append(vars, sym.NewIndex("i", size.(sym.Expr)))
		} else if n != 1 {
			vars = append(vars, sym.NewIndex("i", sym.Const(n)))
		}
	}
	return vars
}

// packed returns the element of a new buffer whose axes are the given indices.
func packed(t tensor.DType, axes ...[]*sym.Var) *loop.Expr {
	vars := slices.Concat(axes...)
	return loop.NewBuffer("x", t, sym.Count(vars).AddInt(8)).At(sym.Flatten(sym.Exprs(vars), sym.Sizes(vars)))
}

func storing(t tensor.DType, value *loop.Expr, axes ...[]*sym.Var) loop.Store {
	element := packed(t, axes...)
	return loop.Store{Buffer: element.Tensor, Offset: element.Index[0], Value: value}
}

// form says how a product's operands lie in memory and what follows it.
type form int

const (
	transposedA form = 1 << iota
	transposedB
	transposedResult
	computedB
	residual
	gelu
)

func productNest(name string, t tensor.DType, f form, p *loop.Product) *loop.Nest {
	axes := slices.Concat(p.Batch, p.Rows, p.Columns)
	p.Operand, p.Result = t, loop.NewPlaceholder(p.A.Type, axes)
	value := p.Result.Add(packed(t, p.Columns))
	if f&residual != 0 {
		value = value.Add(packed(t, axes)).Max(value.Like(0))
	}
	if f&gelu != 0 {
		value = loop.Call(maths.Erf, value.Div(value.Like(1.4140625))).Plus(1).Mul(value).Times(0.5)
	}
	if f&transposedResult != 0 {
		axes = slices.Concat(p.Batch, p.Columns, p.Rows)
	}
	return &loop.Nest{Name: name, Product: p, Stores: []loop.Store{storing(t, value, axes)}}
}

func matrixProduct(t tensor.DType, f form, batch, m, n, k any) *loop.Nest {
	p := &loop.Product{Batch: indices(batch), Rows: indices(m), Columns: indices(n), Depth: indices(k)}
	p.A, p.B = packed(t, p.Batch, p.Rows, p.Depth), packed(t, p.Batch, p.Columns, p.Depth)
	if f&transposedA != 0 {
		p.A = packed(t, p.Batch, p.Depth, p.Rows)
	}
	if f&transposedB != 0 {
		p.B = packed(t, p.Batch, p.Depth, p.Columns)
	}
	if f&computedB != 0 {
		element := packed(tensor.Uint8, p.Columns, p.Depth)
		half := loop.Number(tensor.Uint32, element.Index[0].ModInt(2))
		p.B = loop.Apply(ir.Shr, element.Tensor.At(element.Index[0].DivInt(2)), half).Convert(p.A.Type).Plus(-2)
	}
	return productNest(fmt.Sprintf("%v %vx%vx%vx%v form %d", t, batch, m, n, k, f), t, f, p)
}

// withWeights says that a product's second operand is a constant.
func withWeights(n *loop.Nest) *loop.Nest {
	n.Product.B.Tensor.Def.(*loop.Buffer).Settled = true
	return n
}

// packedProduct has weights of so many bits, with a scale and an offset for each 32. The plain schedule does not take it.
func packedProduct(t tensor.DType, bits, m, n, k int) *loop.Nest {
	nest := matrixProduct(t, 0, 1, m, n, k)
	q := packing{bits: bits, blockSize: 32, steps: k / packedDepth, factors: t, hasOffsets: true}
	var parts []*loop.Expr
	for _, p := range q.planes() {
		parts = append(parts, loop.NewBuffer("codes", tensor.Uint32, sym.Const(n*k*p.bits/32)).Touch())
	}
	for range 2 {
		parts = append(parts, loop.NewBuffer("factors", t, sym.Const(n*k/q.blockSize)).Touch())
	}
	nest.Product.B, nest.Product.Auxiliary, nest.Product.Attr = parts[0], parts[1:], q
	return nest
}

// inLoop returns a product whose second operand moves with the step of an enclosing loop.
func inLoop(sizes sym.Values, n *loop.Nest) *loop.Nest {
	n.Step = sym.NewIndex("step", sym.Const(2))
	sizes[n.Step] = 1
	b := n.Product.B
	n.Product.B = b.Tensor.At(b.Index[0].Add(n.Step.Expr().MulInt(8)))
	return n
}

func convolution(t tensor.DType, f form, images, side, in, out, window, stride int) *loop.Nest {
	i := sym.NewIndices("i", sym.Consts(images, side/stride, side/stride, window, window, in))
	p := &loop.Product{Rows: sym.Varying(i[:3]), Columns: indices(out), Depth: sym.Varying(i[3:])}
	at, shape := sym.Exprs(i), sym.Consts(images, side, side, in)
	shifted := func(position, tap sym.Expr) sym.Expr { return position.MulInt(stride).Add(tap).AddInt(-window / 2) }
	index := []sym.Expr{at[0], shifted(at[1], at[3]), shifted(at[2], at[4]), at[5]}
	pixel := loop.NewBuffer("image", t, sym.Product(shape)).At(sym.Flatten(index, shape))
	p.A, p.B = loop.If(loop.Inside(index, shape), pixel, pixel.Like(0)), packed(t, p.Columns, p.Depth)
	return productNest(fmt.Sprintf("%v convolution %dx%d %d to %d by %d/%d", t, images, side, in, out, window, stride), t, f, p)
}

// depthwise is a 3 by 3 convolution of each channel by itself.
func depthwise(t tensor.DType, side, channels int) *loop.Nest {
	axes, shape := indices(side, side, channels), sym.Consts(side, side, channels)
	image, filter := loop.NewBuffer("image", t, sym.Product(shape)), loop.NewBuffer("filter", t, sym.Const(9*channels))
	value := loop.Sum(sym.Consts(3, 3), func(tap []sym.Expr) *loop.Expr {
		index := []sym.Expr{axes[0].Expr().Add(tap[0]).AddInt(-1), axes[1].Expr().Add(tap[1]).AddInt(-1), axes[2].Expr()}
		pixel := loop.If(loop.Inside(index, shape), image.At(sym.Flatten(index, shape)), loop.Int(t, 0))
		return pixel.Mul(filter.At(sym.Flatten(append(tap, index[2]), sym.Consts(3, 3, channels))))
	})
	return &loop.Nest{Name: fmt.Sprint(t, " depthwise ", side, channels), Axes: axes, Stores: []loop.Store{storing(t, value, axes)}}
}

// windowed is a depthwise convolution with a bias, in which the image and the result may have their channels first.
func windowed(t tensor.DType, planarImage, planarResult bool, side any, channels, window, stride, dilation int) *loop.Nest {
	size, isSymbolic := side.(sym.Expr)
	if !isSymbolic {
		size = sym.Const(side.(int))
	}
	c, plane := indices(channels), indices(size.CeilDivInt(stride), size.CeilDivInt(stride))
	image := loop.NewBuffer("image", t, size.Mul(size).MulInt(channels))
	filter := loop.NewBuffer("filter", t, sym.Const(window*window*channels))
	value := loop.Sum(sym.Consts(window, window), func(tap []sym.Expr) *loop.Expr {
		var position []sym.Expr
		for axis, i := range plane {
			position = append(position, i.Expr().MulInt(stride).Add(tap[axis].AddInt(-window/2).MulInt(dilation)))
		}
		shape := []sym.Expr{size, size}
		offset := sym.Flatten(position, shape).MulInt(channels).Add(c[0].Expr())
		if planarImage {
			offset = c[0].Expr().Mul(size).Mul(size).Add(sym.Flatten(position, shape))
		}
		pixel := loop.If(loop.Inside(position, shape), image.At(offset), loop.Int(t, 0))
		return pixel.Mul(filter.At(sym.Flatten(append(tap, c[0].Expr()), sym.Consts(window, window, channels))))
	})
	axes := slices.Concat(plane, c)
	if planarResult {
		axes = slices.Concat(c, plane)
	}
	name := fmt.Sprint(t, " windows ", planarImage, planarResult, side, channels, window, stride, dilation)
	return &loop.Nest{Name: name, Axes: axes, Stores: []loop.Store{storing(t, value.Add(packed(t, c)), axes)}}
}

// asRows returns a nest of windows as fusion gives one that has no bias: as a reduction.
func asRows(n *loop.Nest) *loop.Nest {
	window := onlyWindow(n)
	result := loop.NewPlaceholder(window.Type, n.Axes)
	rows := *n
	rows.Inner = window.Vars
	rows.Reductions = []loop.Reduction{{Op: window.Op, Body: window.Args[0], Result: result}}
	rows.Stores = []loop.Store{storing(n.Stores[0].Buffer.Type, result, n.Axes)}
	return &rows
}

// gathering picks each row's elements by one list of positions.
func gathering(t tensor.DType, rows, columns int) *loop.Nest {
	axes := indices(rows, columns)
	position := loop.ClampedIndex(packed(tensor.Int32, axes[1:]), sym.Const(7))
	value := loop.NewBuffer("table", t, sym.Const(7*rows)).At(axes[0].Expr().MulInt(7).Add(position))
	return &loop.Nest{Name: fmt.Sprint(t, " gather ", rows, columns), Axes: axes, Stores: []loop.Store{storing(t, value, axes)}}
}

// reversal reverses the order of a tensor's axes.
func reversal(t tensor.DType, sizes ...any) *loop.Nest {
	axes := indices(sizes...)
	other := slices.Clone(axes)
	slices.Reverse(other)
	return &loop.Nest{Name: fmt.Sprint(t, " reversal ", sizes), Axes: axes, Stores: []loop.Store{storing(t, packed(t, other), axes)}}
}

// paddedTransposition transposes a matrix, and lengthens the result's rows with zeros.
func paddedTransposition(t tensor.DType, rows, columns, padded int) *loop.Nest {
	axes := indices(rows, padded)
	row, column := axes[0].Expr(), axes[1].Expr()
	element := loop.NewBuffer("x", t, sym.Const(rows*columns)).At(column.MulInt(rows).Add(row))
	value := loop.If(loop.Below(column, sym.Const(columns)), element, element.Like(0))
	return &loop.Nest{Name: "padded transposition", Axes: axes, Stores: []loop.Store{storing(t, value, axes)}}
}

// softmax normalises the middle axis, and stores each row's total too.
func softmax(t tensor.DType, outer, length, inner any) *loop.Nest {
	before, after := indices(outer), indices(inner)
	name := fmt.Sprintf("%v softmax %vx%vx%v", t, outer, length, inner)
	n := &loop.Nest{Name: name, Axes: slices.Concat(before, after), Inner: indices(length)}
	x := packed(t, before, n.Inner, after)
	peak, total := loop.NewPlaceholder(x.Type, n.Axes), loop.NewPlaceholder(x.Type, n.Axes)
	raised := loop.Call(maths.Exp, x.Sub(peak))
	n.Reductions = []loop.Reduction{{Op: ir.Max, Body: x, Result: peak}, {Op: ir.Add, Body: raised, Result: total}}
	n.Stores = []loop.Store{storing(t, raised.Mul(x.Like(1).Div(total)), before, n.Inner, after), storing(t, total, n.Axes)}
	return n
}

// sum adds a tensor, one with its last two axes exchanged if asked, and a row.
func sum(t tensor.DType, transposed bool, sizes ...any) *loop.Nest {
	axes := indices(sizes...)
	other := slices.Clone(axes)
	if transposed {
		slices.Reverse(other[len(other)-2:])
	}
	value := packed(t, axes).Add(packed(t, other)).Add(packed(t, axes[len(axes)-1:]))
	return &loop.Nest{Name: fmt.Sprint(t, " sum ", transposed, sizes), Axes: axes, Stores: []loop.Store{storing(t, value, axes)}}
}

// attending is attention whose heads lie side by side in memory. mask is "", "causal",
// "window", "cache", "added", or "blocks" or "finite blocks" for an added band with a summary.
func attending(t tensor.DType, mask string, batch, heads, queries, keys any, depth, features int) *loop.Nest {
	b, h, q, k, d, f := indices(batch), indices(heads), indices(queries), indices(keys), indices(depth), indices(features)
	a := &loop.Attention{
		Batch: slices.Concat(b, h), Query: q[0], Key: k[0], Depth: d[0], Feature: f[0], Keys: k[0].Size, Operand: t,
		Q: packed(t, b, q, h, d), K: packed(t, b, k, h, d), V: packed(t, b, k, f),
	}
	a.Dot, a.Result = loop.NewPlaceholder(f32, slices.Concat(b, h, q, k)), loop.NewPlaceholder(f32, a.Axes())
	a.Score = a.Dot.Times(0.1)
	switch mask {
	case "window":
		a.FirstKey = sym.Clamp(a.Query.Expr().AddInt(-70), sym.Expr{}, a.Key.Size.AddInt(-1))
		a.Keys = sym.Min(a.Query.Expr().AddInt(3), a.Key.Size)
	case "cache":
		length := loop.ClampedIndex(packed(tensor.Int32, h), sym.Const(7)).MulInt(40)
		a.Keys = sym.Min(length.Add(a.Query.Expr()).AddInt(1), a.Key.Size)
	case "paged":
		const pages, pageKeys = 7, 16
		table := loop.NewBuffer("table", tensor.Int32, sym.Count(b).Mul(a.Key.Size))
		entry := sym.Flatten(sym.Exprs(b), sym.Sizes(b)).Mul(a.Key.Size).Add(a.Key.Expr().DivInt(pageKeys))
		slot := loop.ClampedIndex(table.At(entry), sym.Const(pages)).MulInt(pageKeys).Add(a.Key.Expr().ModInt(pageKeys))
		cache := loop.NewBuffer("cache", t, sym.Const(pages*pageKeys*(depth+features)))
		a.K = cache.At(slot.MulInt(depth + features).Add(a.Depth.Expr()))
		a.V = cache.At(slot.MulInt(depth + features).Add(a.Feature.Expr()).AddInt(depth))
		a.Q = a.Q.Times(0.5)
		start := loop.ClampedIndex(packed(tensor.Int32, b), sym.Const(7)).MulInt(90)
		a.Keys = sym.Min(start.Add(a.Query.Expr()).AddInt(1), a.Key.Size)
	case "blocks":
		addBand(a, math.Inf(-1))
	case "finite blocks":
		addBand(a, -65504)
	case "causal":
		a.Keys = sym.Min(a.Query.Expr().AddInt(3), a.Key.Size)
	case "added":
		a.Score = a.Score.Add(packed(t, b, k))
	}
	name := fmt.Sprintf("%v attention %s %vx%v %vx%v %dx%d", t, mask, batch, heads, queries, keys, depth, features)
	return &loop.Nest{Name: name, Attention: a, Stores: []loop.Store{storing(t, a.Result, b, q, h, f)}}
}

// addBand adds a mask that hides all but the 200 keys up to a query's own.
func addBand(a *loop.Attention, hidden float64) {
	const width = 200
	zero := a.Dot.Like(0)
	distance := a.Query.Expr().Sub(a.Key.Expr())
	within := func(d sym.Expr, low, high int) *loop.Expr {
		inside := loop.AtMost(sym.Const(low), d).And(loop.Below(d, sym.Const(high)))
		return loop.Select(inside, zero, zero.Like(hidden))
	}
	a.Score = a.Score.Add(within(distance, 0, width))
	corners := a.Query.Expr().DivInt(loop.MaskBlock).Sub(a.Key.Expr().DivInt(loop.MaskBlock)).MulInt(loop.MaskBlock)
	const slack = loop.MaskBlock - 1
	a.Blocks = &loop.BlockMask{Scale: 0.1, Infinite: math.IsInf(hidden, -1)}
	a.Blocks.Gap = within(corners, -slack, width+slack)
	a.Blocks.Peak = within(corners, slack, width-slack).Abs()
}

// plainNests returns nests that the plain schedule takes, and that do what n does.
func plainNests(n *loop.Nest) []*loop.Nest {
	if n.Bundle != nil {
		return n.Bundle
	}
	a := n.Attention
	if a == nil {
		return []*loop.Nest{n}
	}
	over := func(v *sym.Var, e *loop.Expr) *loop.Expr {
		return loop.Reduction{Op: ir.Add, Body: e}.Fold([]*sym.Var{v})
	}
	grid := slices.Concat(a.Batch, []*sym.Var{a.Query, a.Key})
	raised := loop.Select(a.Sees(), loop.Call(maths.Exp, a.Score), a.Score.Like(0))
	store := storing(f32, raised, grid)
	weight := store.Buffer.At(store.Offset)
	raising := (&loop.Nest{Stores: []loop.Store{store}}).StoresWith(grid, a.Dot, over(a.Depth, a.Q.Mul(a.K)))
	if a.Gradient != nil {
		return append([]*loop.Nest{raising}, plainGradient(n, weight, over)...)
	}
	return []*loop.Nest{raising, n.StoresWith(a.Axes(), a.Result, over(a.Key, weight.Mul(a.V)).Div(over(a.Key, weight)))}
}
