package importer

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// These are the operators of com.microsoft that converters write where the standard has, or had, none.
func init() {
	for _, name := range []string{"GatherND", "Trilu"} {
		defineOne(microsoft+name, func(c *call) *value { return c.as(name, c.inputs...) })
	}
	defineOne(microsoft+"Pad", func(c *call) *value { return c.as("Pad", c.in(0), c.flat(c.in(1)), c.optional(2)) })
	defineOne(microsoft+"Range", func(c *call) *value {
		return c.as("Range", c.in(0), c.in(1), c.setting(2, scalar(c.in(0).Elem, 1)))
	})
	defineOne(microsoft+"ExpandDims", func(c *call) *value { return c.unsqueeze(c.in(0), only(c, 1, c.intsOf(c.in(1)))) })
	define(microsoft+"Unique", func(c *call) []*value {
		results := converters["Unique"](c.withAttribute(&format.Attribute{Name: "sorted", Ints: []int{0}}))
		return []*value{results[0], results[2], results[3]}
	})
	defineOne(microsoft+"ConvTransposeWithDynamicPads", func(c *call) *value {
		pads := &format.Attribute{Name: "pads", Ints: c.listed("pads", 2)}
		return c.withAttribute(pads).as("ConvTranspose", c.slots(0, 1, 3)...)
	})
	defineOne(microsoft+"TorchEmbedding", func(c *call) *value { return c.gather(c.ranked(0, 2), c.in(1), 0) })
	defineOne(microsoft+"UnfoldTensor", unfoldTensor)
	defineOne(microsoft+"CDist", pairwiseDistances)
	defineOne(microsoft+"CropAndResize", cropAndResize)
	defineOne(microsoft+"Inverse", invertMatrices)
	defineOne(microsoft+"RelativePositionBias", relativePositionBias)
	defineOne(microsoft+"MRotaryEmbedding", multimodalRotation)
	define(microsoft+"GemmaRotaryEmbedding", func(c *call) []*value {
		angles := c.unsqueeze(c.in(0), 1)
		cos := c.cast(c.apply(op.Cos{}, angles), c.in(1).Elem)
		sin := c.cast(c.apply(op.Sin{}, angles), c.in(1).Elem)
		rotated := func(slot int) *value { return c.plus(c.mul(c.in(slot), cos), c.mul(c.in(slot+1), sin)) }
		return []*value{rotated(1), rotated(3)}
	})
}

// withAttribute returns the same node with one attribute set.
func (c *call) withAttribute(a *format.Attribute) *call {
	n := *c.node
	n.Attributes = append([]*format.Attribute{a}, n.Attributes...)
	other := c.with(c.inputs...)
	other.node = &n
	return other
}

func unfoldTensor(c *call) *value {
	x := c.in(0)
	axis := c.axis(c.int("dim", -1), x.rank())
	size := sym.Const(c.extent("size"))
	step := 1
	if c.has("step") {
		step = c.extent("step")
	}
	c.atMost(size, x.Shape[axis], "size is %v, more than axis %d of %v", size, axis, x.Type)
	windows := x.Shape[axis].Sub(size).DivInt(step).AddInt(1)
	last := x.rank()
	return c.view(x, append(loop.Replace(x.Shape, axis, windows), size), func(i []sym.Expr) []sym.Expr {
		return loop.Replace(i[:last], axis, i[axis].MulInt(step).Add(i[last]))
	})
}

func pairwiseDistances(c *call) *value {
	squares := c.squaredDistances(c.floating(0), c.floating(1))
	if c.choice("metric", "sqeuclidean", "euclidean") == "euclidean" {
		return c.apply(op.Sqrt{}, squares)
	}
	return squares
}

// squaredDistances returns how far each row of a lies from each row of b. It subtracts
// first: expanding the square would lose the distances of near rows to cancellation.
func (c *call) squaredDistances(a, b *value) *value {
	c.check(a.rank() == 2 && b.rank() == 2 && a.Elem == b.Elem, "%v and %v must be matrices of one type", a.Type, b.Type)
	c.agree(a.Shape[1], b.Shape[1], "the rows of %v and %v differ in length", a.Type, b.Type)
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		a, b := in[0], loop.Stored(in[1], []int{1, 0})
		return loop.Map(a.Type, []sym.Expr{a.Shape[0], b.Shape[0]}, func(i []sym.Expr) *loop.Expr {
			return loop.Sum(a.Shape[1:], func(k []sym.Expr) *loop.Expr {
				difference := a.At(i[0], k[0]).Sub(b.At(i[1], k[0]))
				return difference.Mul(difference)
			})
		})
	}, a, b)
}

// cropAndResize is TensorFlow's operator, with channels first.
func cropAndResize(c *call) *value {
	x, boxes := c.floating(0), c.floating(1)
	size := c.intsOf(c.in(3))
	const misfit = "it takes images, boxes [count 4], an index for each box and two positive sizes"
	c.check(x.rank() == 4 && boxes.rank() == 2 && boxes.Elem == x.Elem && c.in(2).Elem.IsInteger(), misfit)
	c.check(len(size) == 2 && min(size[0], size[1]) > 0, misfit)
	c.agree(boxes.Shape[1], sym.Const(4), misfit)
	isNearest := c.choice("mode", "bilinear", "nearest") == "nearest"
	outside := loop.Float(x.Elem, c.float("extrapolation_value", 0))
	items := c.gather(c.positions(x.Shape[0]), c.reshape(c.in(2), boxes.Shape[0]), 0)
	shape := append([]sym.Expr{boxes.Shape[0], x.Shape[1]}, sym.Consts(size...)...)
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		x, boxes, items := in[0], in[1], in[2]
		return loop.Map(x.Type, shape, func(i []sym.Expr) *loop.Expr {
			var at [2]*loop.Expr
			inside := loop.Truth(true)
			for axis := range at {
				end := loop.Number(x.Type, x.Shape[2+axis].AddInt(-1))
				low := boxes.At(i[0], sym.Const(axis))
				high := boxes.At(i[0], sym.Const(axis+2))
				at[axis] = cropPosition(low, high, end, i[2+axis], size[axis])
				inside = inside.And(at[axis].Ge(end.Like(0))).And(at[axis].Le(end))
			}
			pixel := func(row, column *loop.Expr) *loop.Expr {
				return x.At(loop.ClampedIndex(items.At(i[0]), x.Shape[0]), i[1],
					loop.ClampedIndex(row.Convert(tensor.Int32), x.Shape[2]),
					loop.ClampedIndex(column.Convert(tensor.Int32), x.Shape[3]))
			}
			if isNearest {
				return loop.Select(inside, pixel(at[0].Plus(0.5).Floor(), at[1].Plus(0.5).Floor()), outside)
			}
			blended := interpolateAt(at[0], func(row *loop.Expr) *loop.Expr {
				return interpolateAt(at[1], func(column *loop.Expr) *loop.Expr { return pixel(row, column) })
			})
			return loop.Select(inside, blended, outside)
		})
	}, x, boxes, items)
}

// cropPosition returns where sample i of count lies, between two shares of the last pixel's position.
func cropPosition(low, high, end *loop.Expr, i sym.Expr, count int) *loop.Expr {
	if count == 1 {
		return low.Add(high).Times(0.5).Mul(end)
	}
	step := high.Sub(low).Mul(end).Div(end.Like(float64(count - 1)))
	at := low.Mul(end).Add(loop.Number(end.Type, i).Mul(step))
	return loop.Select(loop.Below(i, sym.Const(count-1)), at, high.Mul(end))
}

// interpolateAt blends the samples at the whole positions round at.
func interpolateAt(at *loop.Expr, sample func(whole *loop.Expr) *loop.Expr) *loop.Expr {
	below := sample(at.Floor())
	above := sample(loop.Apply(ir.Ceil, at))
	return below.Add(above.Sub(below).Mul(at.Sub(at.Floor())))
}

// invertMatrices is Gauss-Jordan elimination with partial pivoting, of each matrix beside the identity.
func invertMatrices(c *call) *value {
	x := c.floating(0)
	c.check(x.rank() >= 2, "its input is %v; it must hold matrices", x.Type)
	size := x.Shape[x.rank()-1]
	c.agree(x.Shape[x.rank()-2], size, "the matrices must be square")
	t := loop.Widened(x.Elem)
	matrices := c.reshape(c.cast(x, t), sym.Product(x.Shape[:x.rank()-2]), size, size)
	identity := c.generate(t, matrices.Shape, func(i []sym.Expr) *loop.Expr { return loop.Same(i[1], i[2]).Convert(t) })
	reduced := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		last, _ := loop.Repeat(size, in, func(column sym.Expr, state []*loop.Tensor) (next, each []*loop.Tensor) {
			return []*loop.Tensor{clearColumn(state[0], column)}, nil
		})
		return last[0]
	}, c.concat(2, matrices, identity))
	return c.reshape(c.cast(c.narrow(reduced, 2, size, size), x.Elem), x.Shape...)
}

// clearColumn leaves one 1 in a column of each matrix, on the diagonal, by operations on rows.
func clearColumn(m *loop.Tensor, column sym.Expr) *loop.Tensor {
	size := m.Shape[1]
	pivots := loop.Map(tensor.Int32, m.Shape[:1], func(i []sym.Expr) *loop.Expr {
		magnitude := func(r []sym.Expr) *loop.Expr {
			return loop.Select(loop.Below(r[0], column), loop.Int(m.Type, -1), m.At(i[0], r[0], column).Abs())
		}
		largest := loop.Reduce(ir.Max, []sym.Expr{size}, magnitude)
		return loop.Reduce(ir.Min, []sym.Expr{size}, func(r []sym.Expr) *loop.Expr {
			return loop.Select(magnitude(r).Eq(largest), loop.Number(tensor.Int32, r[0]), loop.Highest(tensor.Int32))
		})
	})
	pivots = loop.Stored(pivots, []int{0})
	return loop.Map(m.Type, m.Shape, func(i []sym.Expr) *loop.Expr {
		pivot := loop.ClampedIndex(pivots.At(i[0]), size)
		scaled := m.At(i[0], pivot, i[2]).Div(m.At(i[0], pivot, column))
		swapped := func(at sym.Expr) *loop.Expr {
			return loop.Select(loop.Same(i[1], pivot), m.At(i[0], column, at), m.At(i[0], i[1], at))
		}
		return loop.Select(loop.Same(i[1], column), scaled, swapped(i[2]).Sub(swapped(column).Mul(scaled)))
	})
}

// relativePositionBias is T5's: near distances have a bucket each, and far ones share buckets on a log scale.
func relativePositionBias(c *call) *value {
	// The table is declared as [buckets, heads], but holds one head after another.
	table := c.ranked(0, 2)
	table = c.reshape(table, table.Shape[1], table.Shape[0])
	buckets := c.static(table.Shape[1])[0]
	isBidirectional := c.flag("is_bidirectional")
	if isBidirectional {
		buckets /= 2
	}
	exact := float64(buckets / 2)
	farthest := float64(c.extent("max_distance"))
	bucketOf := c.generate(tensor.Int32, []sym.Expr{c.size(1), c.size(2)}, func(i []sym.Expr) *loop.Expr {
		ahead := loop.Number(tensor.Float32, i[1].Sub(i[0]))
		distance := ahead.Neg().Max(ahead.Like(0))
		first := ahead.Like(0)
		if isBidirectional {
			distance = ahead.Abs()
			first = loop.Select(ahead.Gt(first), ahead.Like(float64(buckets)), first)
		}
		// A distance on the edge of two buckets must not fall into the lower by a rounding error.
		const slack = 1e-5
		share := loop.Call(maths.Log, distance.Div(distance.Like(exact))).Times(1 / math.Log(farthest/exact))
		far := share.Times(float64(buckets) - exact).Plus(exact + slack).Min(share.Like(float64(buckets - 1)))
		return first.Add(loop.Select(distance.Lt(distance.Like(exact)), distance, far).Floor()).Convert(tensor.Int32)
	})
	return c.unsqueeze(c.gather(table, bucketOf, 1), 0)
}

// multimodalRotation is Qwen-VL's M-RoPE: each pair of features turns by one of a token's three positions.
func multimodalRotation(c *call) *value {
	c.without("is_packed_batching")
	x := c.ranked(0, 3)
	sections := c.ints("mrope_section")
	c.check(len(sections) == 3 && slices.Min(sections) >= 0 && slices.Max(sections) <= math.MaxInt16,
		"mrope_section is %v; it must hold three counts", sections)
	pairs := sections[0] + sections[1] + sections[2]
	var streams []sym.Expr
	for stream, count := range sections {
		streams = append(streams, slices.Repeat(sym.Consts(stream), count)...)
	}
	if c.flag("mrope_layout") {
		clear(streams)
		for pair := range streams {
			if stream := pair % 3; pair < 3*sections[stream] {
				streams[pair] = sym.Const(stream)
			}
		}
	}
	positions := c.transpose(c.gather(c.ranked(1, 3), numbers([]int{pairs}, streams...), 0), 1, 2, 0)
	angles := func(slot int) *value {
		rows := c.apply(lower.Checked(op.GatherElements{}, ""), c.ranked(slot, 2), c.flatten(positions, 2))
		return c.mul(c.reshape(rows, positions.Shape...), scalar(rows.Elem, c.float("scale", 1)))
	}
	heads := c.int("num_heads", 0)
	if heads == 0 && x.rank() == 3 {
		heads = c.static(x.Shape[2].Div(c.ranked(2, 2).Shape[1].MulInt(2)))[0]
	}
	return c.embedRotations(x, angles(2), angles(3), nil, heads)
}
