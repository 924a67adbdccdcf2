package property

import (
	"math"
	"slices"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// step adds an operator, and any other operands that it needs, to x.
type step func(b *builder, x value) value

// A step that is listed twice is taken twice as often.
var steps = []step{
	unary, unary, binary, binary, binary, choose, cast,
	transpose, transpose, reshape, reshape, slice, expand, pad, join, gather, scatter,
	reduce, reduce, normalize, scan, rank,
	product, product, product, siblings, packedProduct, convolve, convolve, convolve, pool, resample, attend, recur,
}

var (
	floatTypes   = []tensor.DType{tensor.Float32, tensor.Float16, tensor.Float32, tensor.Float16, tensor.Float32, tensor.BFloat16, tensor.Float64}
	integerTypes = []tensor.DType{tensor.Int32, tensor.Int8, tensor.Uint8, tensor.Int64, tensor.Uint32, tensor.Int16, tensor.Uint16, tensor.Uint64}
	elementTypes = slices.Concat(floatTypes, floatTypes, integerTypes)
)

// floatsOfRank returns x if it suits a layer, and else starts a new chain.
func (b *builder) floatsOfRank(x value, least, most int) value {
	if x.Elem.IsFloat() && len(x.Shape) >= least && len(x.Shape) <= most {
		return x
	}
	return b.source(pick(b, floatTypes...), 1, b.shape(min(4, most))...)
}

func (b *builder) axis(x value) int {
	need(len(x.Shape) > 0)
	return b.below(len(x.Shape))
}

func (b *builder) axes(x value) []int {
	axes := append([]int{b.axis(x)}, b.numbers(b.below(3), 0, len(x.Shape)-1)...)
	return slices.Compact(slices.Sorted(slices.Values(axes)))
}

// spread is by how much a sum of count random terms outgrows one of them.
func (b *builder) spread(count ...sym.Expr) float64 {
	return math.Sqrt(float64(max(b.largest(sym.Product(count)), 1)))
}

func unary(b *builder, x value) value {
	if !x.Elem.IsFloat() {
		return b.apply(1, pick[any](b, op.Abs{}, op.BitNot{}, op.Sign{}, op.Clip{Min: op.Int(2), Max: op.Int(9)}), x)
	}
	return b.apply(x.bound, pick[any](b, op.Relu{}, op.Negate{}, op.Tanh{}, op.Gelu{}, op.Sigmoid{}, op.Sin{}, op.Softplus{}, op.Erf{}), x)
}

func binary(b *builder, x value) value {
	y := b.partner(x)
	if b.oneIn(2) {
		x, y = y, x
	}
	operators := []any{op.Add{}, op.Multiply{}, op.Subtract{}, op.Max{}, op.Min{}}
	if !x.Elem.IsFloat() {
		operators = append(operators, op.Divide{}, op.ModulusFloor{}, op.BitXor{})
	}
	return b.apply(max(x.bound+y.bound, x.bound*y.bound), pick(b, operators...), x, y)
}

func choose(b *builder, x value) value {
	y, condition := b.partner(x), b.partner(value{Value: &node.Value{Type: node.Type{Elem: tensor.Bool, Shape: x.Shape}}})
	if x.exact && y.exact {
		condition = b.apply(1, op.LogicalLessThan{}, x, y)
	}
	return b.apply(max(x.bound, y.bound), op.If{}, condition, x, y)
}

func cast(b *builder, x value) value {
	t := pick(b, elementTypes...)
	need(x.exact || t.IsFloat())
	if !x.Elem.IsFloat() && t.IsFloat() {
		x = b.apply(1, op.Clip{Min: op.Int(-4), Max: op.Int(4)}, x)
		x.bound = 4
	}
	return b.add(x.bound, op.Cast{}, node.Type{Elem: t}, x)
}

func transpose(b *builder, x value) value {
	return b.move(lower.Transpose{Order: rapid.Permutation(loop.RowMajor(len(x.Shape))).Draw(b.t, "order")}, x)
}

// reshape joins some neighbouring axes, and may split the result anew.
func reshape(b *builder, x value) value {
	first := b.axis(x)
	end := first + 1 + b.below(len(x.Shape)-first)
	parts := []sym.Expr{sym.Product(x.Shape[first:end])}
	for range b.below(3) {
		factor := sym.Const(pick(b, 2, 4, 3, 8, 1, 5, 16))
		if rest, ok := parts[0].DivExactly(factor); ok {
			parts[0] = rest
			parts = slices.Insert(parts, b.below(2), factor)
		}
	}
	return b.move(lower.Reshape{Shape: slices.Concat(x.Shape[:first], parts, x.Shape[end:])}, x)
}

func slice(b *builder, x value) value {
	w := lower.Window{Starts: make([]sym.Expr, len(x.Shape)), Shape: slices.Clone(x.Shape), Steps: slices.Repeat([]int{1}, len(x.Shape))}
	for _, axis := range b.axes(x) {
		skipped, stride := b.below(3), pick(b, 1, 2, -1, 3, -2)
		w.Starts[axis], w.Steps[axis] = sym.Const(skipped), stride
		w.Shape[axis] = sym.Max(x.Shape[axis].AddInt(-skipped), sym.Expr{}).CeilDivInt(max(stride, -stride))
		if stride < 0 {
			w.Starts[axis] = x.Shape[axis].AddInt(-1 - skipped)
		}
	}
	return b.move(w, x)
}

func expand(b *builder, x value) value {
	axis := b.below(len(x.Shape) + 1)
	x = b.move(lower.Reshape{Shape: slices.Insert(slices.Clone(x.Shape), axis, sym.Const(1))}, x)
	return b.move(lower.Expand{Shape: loop.Replace(x.Shape, axis, b.size(x.Shape...))}, x)
}

func pad(b *builder, x value) value {
	n := len(x.Shape)
	return b.move(op.Padding{PaddingMode: op.PaddingMode(b.below(5)), PaddingValue: op.Int(1), StartPadding: b.numbers(n, 0, 2), EndPadding: b.numbers(n, 0, 2)}, x)
}

func join(b *builder, x value) value {
	axis, other := b.axis(x), x
	if b.oneIn(2) {
		other = b.source(x.Elem, x.bound, loop.Replace(x.Shape, axis, b.size(loop.Replace(x.Shape, axis, sym.Const(1))...))...)
	}
	return b.move(op.Join{Axis: axis}, x, other)
}

func gather(b *builder, x value) value {
	axis, t := b.axis(x), pick(b, tensor.Int32, tensor.Int64, tensor.Uint32)
	count := b.size(loop.Replace(x.Shape, axis, sym.Const(1))...)
	if b.oneIn(2) {
		return b.move(op.GatherElements{Axis: axis}, x, b.source(t, 1, loop.Replace(x.Shape, axis, count)...))
	}
	return b.move(op.Gather{Axis: axis}, x, b.source(t, 1, count))
}

// scatter writes one slice, so that no two writes meet.
func scatter(b *builder, x value) value {
	axis := b.axis(x)
	need(slices.IndexFunc(b.runs, func(sizes sym.Values) bool { return sizes.Of(x.Shape[axis]) < 1 }) < 0)
	shape := loop.Replace(x.Shape, axis, sym.Const(1))
	updates := b.source(x.Elem, x.bound, shape...)
	if b.oneIn(2) {
		updates = unary(b, b.move(lower.Window{Starts: make([]sym.Expr, len(shape)), Shape: shape, Steps: slices.Repeat([]int{1}, len(shape))}, x))
	}
	return b.apply(x.bound, op.ScatterElements{Axis: axis}, x, b.source(tensor.Int32, 1, shape...), updates)
}

func reduce(b *builder, x value) value {
	functions := []op.ReduceFunction{op.ReduceMax, op.ReduceMin, op.ReduceSum}
	if x.Elem.IsFloat() {
		functions = []op.ReduceFunction{op.ReduceAverage, op.ReduceMax, op.ReduceMin, op.ReduceLogSumExp}
	}
	return b.apply(x.bound, op.Reduce{Function: pick(b, functions...), Axes: b.axes(x)}, x)
}

func normalize(b *builder, x value) value {
	if axes := b.axes(x); b.oneIn(2) {
		like := func() value { return b.partner(x) }
		return b.apply(4, op.MeanVarianceNormalization{Axes: axes, SkipMean: b.oneIn(3), Epsilon: 1}, x, b.optional(like), b.optional(like))
	} else if b.oneIn(4) {
		return b.apply(2*x.bound, op.LogSoftmax{Axes: axes}, x)
	}
	return b.apply(1, op.Softmax{Axes: b.axes(x)}, x)
}

func scan(b *builder, x value) value {
	o := op.CumulativeSummation{Axis: b.axis(x), AxisDirection: op.AxisDirection(b.below(2)), HasExclusiveSum: b.oneIn(2)}
	return b.apply(x.bound*float64(max(b.largest(x.Shape[o.Axis]), 1)), o, x)
}

func rank(b *builder, x value) value {
	if x.exact && b.oneIn(2) {
		return b.apply(1, op.ArgMax{Axes: b.axes(x), AxisDirection: op.AxisDirection(b.below(2))}, x)
	}
	return b.move(op.TopK{Axis: b.axis(x), K: 1 + b.below(4), Smallest: b.oneIn(2)}, x)
}

func (b *builder) activation(x value) op.Activation {
	if !x.Elem.IsFloat() {
		return nil
	}
	return pick[op.Activation](b, nil, op.Relu{}, op.Gelu{})
}

func product(b *builder, x value) value {
	need(len(x.Shape) > 0)
	o, last := op.Gemm{TransA: b.oneIn(4), TransB: b.oneIn(2), FusedActivation: b.activation(x)}, len(x.Shape)-1
	if o.TransA && last > 0 {
		last--
	}
	depth, columns := x.Shape[last], b.size(loop.Replace(x.Shape, last, sym.Const(1))...)
	shape := []sym.Expr{depth, columns}
	if o.TransB {
		slices.Reverse(shape)
	}
	if len(x.Shape) > 2 && b.oneIn(2) {
		shape = slices.Concat(x.Shape[b.below(len(x.Shape)-2):len(x.Shape)-2], shape)
	}
	other := b.source(x.Elem, 1/b.spread(depth), shape...)
	if b.oneIn(4) {
		other = unary(b, other)
		other.bound *= b.spread(depth)
	}
	if b.oneIn(5) { // The chain becomes the right operand.
		o.TransA, o.TransB = !o.TransB, !o.TransA
		return b.apply(2*x.bound, o, other, x)
	}
	return b.apply(2*x.bound, o, x, other, b.optional(func() value { return b.source(x.Elem, 1, columns) }))
}

// siblings has three layers over one input meet in products, as a query, a key and a value do.
func siblings(b *builder, x value) value {
	need(len(x.Shape) > 1 && x.Elem.IsFloat() && x.bound <= 2)
	depth, fixed := x.Shape[len(x.Shape)-1].Int()
	need(fixed)
	o, biased, width := op.Gemm{TransB: b.oneIn(2)}, b.oneIn(2), b.length(48)
	layer := func(width int) value {
		shape := []int{depth, width}
		if o.TransB {
			slices.Reverse(shape)
		}
		y := b.apply(x.bound, o, x, b.constant(x.Elem, 1/b.spread(sym.Const(depth), sym.Const(width)), shape...))
		if biased {
			y = b.apply(x.bound, op.Add{}, y, b.constant(x.Elem, 1/b.spread(sym.Const(width)), width))
		}
		return y
	}
	scores := b.apply(x.bound*x.bound, op.Gemm{TransB: true}, layer(width), layer(width))
	return b.apply(scores.bound*b.spread(x.Shape[len(x.Shape)-2]), op.Gemm{}, scores, layer(b.length(48)))
}

// packedProduct multiplies by quantised weights.
func packedProduct(b *builder, x value) value {
	need(len(x.Shape) > 0)
	last, t := len(x.Shape)-1, pick(b, tensor.Uint4, tensor.Int4, tensor.Int8, tensor.Uint8)
	depth, columns := x.Shape[last], b.size(x.Shape[:last]...)
	if x.Elem.IsInteger() {
		return b.apply(1, op.MatrixMultiplyInteger{}, x, b.optional(func() value { return b.source(x.Elem, 1) }), b.source(t, 1, depth, columns))
	}
	block := pick(b, 32, 16, 4)
	blocks := []sym.Expr{columns, depth.CeilDivInt(block)}
	weights := b.apply(1, op.Dequantize{BlockSizes: []int{1, block}}, b.source(t, 1, columns, depth),
		b.source(x.Elem, 0.125/b.spread(depth), blocks...), b.optional(func() value { return b.source(t, 1, blocks...) }))
	return b.apply(2*x.bound, op.Gemm{TransB: true}, x, weights)
}

func convolve(b *builder, x value) value {
	x = b.floatsOfRank(x, 3, 5)
	n := len(x.Shape) - 2
	o := op.Convolution{GroupCount: 1, FusedActivation: b.activation(x), Strides: b.numbers(n, 1, 2), StartPadding: b.numbers(n, 0, 2), EndPadding: b.numbers(n, 0, 2)}
	taps := b.numbers(n, 1, 3)
	switch b.below(4) {
	case 1: // the shape that Winograd's form takes
		taps, o.Strides, o.StartPadding = slices.Repeat([]int{3}, n), nil, slices.Repeat([]int{1}, n)
		o.EndPadding = o.StartPadding
	case 2:
		o.Dilations = b.numbers(n, 1, 3)
	}
	if channels, fixed := x.Shape[1].Int(); fixed {
		o.GroupCount = pick(b, 1, 1, max(channels, 1), 2)
	}
	in, out := x.Shape[1].DivInt(o.GroupCount), sym.Const(1)
	if !in.Is(1) || b.oneIn(2) {
		out = b.size(loop.Replace(x.Shape, 1, sym.Const(o.GroupCount))...)
	}
	shape := append([]sym.Expr{out.MulInt(o.GroupCount), in}, sym.Consts(taps...)...)
	if b.oneIn(4) {
		o.Direction, shape[0], shape[1] = op.Backward, x.Shape[1], out
	}
	filter := b.source(x.Elem, 1/b.spread(append(sym.Consts(taps...), in)...), shape...)
	return b.apply(2*x.bound, o, x, filter, b.optional(func() value { return b.source(x.Elem, 1, out.MulInt(o.GroupCount)) }))
}

func pool(b *builder, x value) value {
	x = b.floatsOfRank(x, 3, 5)
	n := len(x.Shape) - 2
	o, fit := op.MaxPooling{}, lower.Fit{}
	if !b.oneIn(4) {
		o = op.MaxPooling{WindowSize: b.numbers(n, 2, 3), Strides: b.numbers(n, 1, 2), StartPadding: b.numbers(n, 0, 1), EndPadding: b.numbers(n, 0, 1)}
		fit = pick(b, fit, lower.Fit{Ceil: true}, lower.Fit{Padding: lower.SameUpper})
	}
	average := op.AveragePooling{WindowSize: o.WindowSize, Strides: o.Strides, StartPadding: o.StartPadding, EndPadding: o.EndPadding, IncludePadding: b.oneIn(2)}
	return b.apply(x.bound, lower.Fitted{Op: pick[op.Operator](b, o, average), Fit: fit}, x)
}

func resample(b *builder, x value) value {
	need(x.Elem.IsFloat())
	o := op.Resample{InterpolationMode: op.InterpolationMode(b.below(2)), Scales: slices.Repeat([]float64{1}, len(x.Shape))}
	for _, axis := range b.axes(x) {
		o.Scales[axis] = pick(b, 2, 0.5, 0.25, 4)
	}
	return b.apply(x.bound, o, x)
}

func attend(b *builder, x value) value {
	o := op.MultiheadAttention{HeadCount: pick(b, 1, 2, 4), Causal: b.oneIn(3), MaskType: pick(b, op.MaskNone, op.MaskBoolean)}
	if len(x.Shape) != 3 || !x.Elem.IsFloat() || x.bound > 2 { // Start anew, with a head size that has a template.
		batch, width := sym.Const(pick(b, 1, 2)), sym.Const(o.HeadCount*pick(b, 16, 32, 64, 8, 128))
		x = b.source(pick(b, floatTypes...), 1, batch, b.size(batch, width), width)
	}
	inputs, keys := make([]value, 9), x.Shape[1]
	inputs[0], inputs[1], inputs[2] = x, x, x
	if !b.oneIn(3) {
		o.KeyValueHeadCount = pick(b, o.HeadCount, 1)
		width := x.Shape[2].DivInt(o.HeadCount).MulInt(o.KeyValueHeadCount)
		keys = b.size(x.Shape[0], sym.Max(width, x.Shape[1]))
		inputs[1], inputs[2] = b.source(x.Elem, 1, x.Shape[0], keys, width), b.source(x.Elem, 1, x.Shape[0], keys, width)
	}
	need(b.largest(x.Shape[0].Mul(x.Shape[1]).Mul(keys)) <= 8**mostElements)
	if o.MaskFilterValue = -30; o.MaskType == op.MaskBoolean {
		inputs[7] = b.source(tensor.Int8, 1, x.Shape[0], sym.Const(1), sym.Const(1), keys)
	}
	inputs[8] = b.optional(func() value { return b.source(x.Elem, 1, x.Shape[1], keys) })
	return b.apply(max(x.bound, 1), o, inputs...)
}

func recur(b *builder, x value) value {
	x = b.floatsOfRank(x, 3, 3)
	need(b.largest(x.Shape[0]) <= 9)
	direction, hidden := op.Direction(b.below(3)), sym.Const(b.length(17))
	directions, gates := sym.Const(max(int(direction), 1)), pick(b, 1, 3, 4)
	inputs := []value{
		x, b.source(x.Elem, 1/b.spread(x.Shape[2]), directions, hidden.MulInt(gates), x.Shape[2]),
		b.source(x.Elem, 1/b.spread(hidden), directions, hidden.MulInt(gates), hidden), {}, {}, {},
	}
	operator := map[int]any{1: op.RNN{Direction: direction}, 3: op.GRU{Direction: direction}, 4: op.LSTM{Direction: direction}}[gates]
	if gates < 4 {
		inputs[5] = b.optional(func() value { return b.source(tensor.Uint32, 1, x.Shape[1]) })
	}
	return b.apply(1, operator, inputs...)
}
