package compiler

import (
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

type builder struct {
	*testing.T
	node.Graph
}

func (b *builder) input(shape ...sym.Expr) *node.Value {
	return b.AddInput("x", node.Type{Elem: tensor.Float16, Shape: shape}).Value
}

func (b *builder) weight(shape ...int) *node.Value {
	count, _ := sym.Product(sym.Consts(shape...)).Int()
	return b.AddConstant("w", tensor.Float16, shape, slices.Repeat([]byte{1, 0x3D}, count))
}

func (b *builder) apply(operator any, inputs ...*node.Value) *node.Value {
	b.Helper()
	results, err := lower.Add(&b.Graph, &node.Node{Op: operator, Inputs: inputs})
	if err != nil {
		b.Fatal(err)
	}
	return results[0]
}

func (b *builder) linear(x *node.Value, from, to int) *node.Value {
	return b.apply(op.Add{}, b.apply(op.Gemm{}, x, b.weight(from, to)), b.weight(to))
}

// compile checks how many kernels a run takes.
func (b *builder) compile(kernels int, outputs ...*node.Value) *Plan {
	b.Helper()
	b.AddOutputs(outputs...)
	plan, err := Compile(&b.Graph, schedule.Plain{}, Options{})
	if err != nil {
		b.Fatal(err)
	}
	if nests := Nests(plan.Run); len(nests) != kernels {
		b.Fatalf("%d kernels, want %d:\n%v", len(nests), kernels, nests)
	}
	return plan
}

func (b *builder) wantNoDivisions(plan *Plan) {
	b.Helper()
	for _, n := range Nests(plan.Run) {
		if slices.ContainsFunc(n.IndexExprs(), func(e sym.Expr) bool { return loop.Divisions(e) > 0 }) {
			b.Errorf("an index needs a division in\n%v", n)
		}
	}
}

var (
	batch, length = sym.NewSize("batch").Expr(), sym.NewSize("length").Expr()
	size          = sym.Const
)

func TestOutputsThatShareWorkShareAKernel(t *testing.T) {
	b := &builder{T: t}
	x, y := b.input(batch, length), b.input(batch, length)
	root := b.apply(op.Sqrt{}, b.apply(op.Multiply{}, x, y))
	plan := b.compile(1, b.apply(op.Add{}, root, y), b.apply(op.Subtract{}, root, y))
	if axes := plan.Run[0].Nest.Axes; len(axes) != 1 {
		t.Errorf("%d axes, want them merged into 1", len(axes))
	}
}

func TestSoftmaxAndWhatFeedsItAreOneRowKernel(t *testing.T) {
	b := &builder{T: t}
	scores := b.apply(op.Add{}, b.input(batch, size(12), length, length), b.input(batch, size(1), size(1), length))
	if n := b.compile(1, b.apply(op.Softmax{}, scores)).Run[0].Nest; len(n.Reductions) != 2 {
		t.Errorf("want two reductions in\n%v", n)
	}
}

func TestSpelledOutLayerNormalisationIsOneKernel(t *testing.T) {
	b := &builder{T: t}
	mean := op.Reduce{Function: op.ReduceAverage, Axes: []int{-1}}
	x := b.input(batch, length, size(384))
	centred := b.apply(op.Subtract{}, x, b.apply(mean, x))
	spread := b.apply(op.Sqrt{}, b.apply(op.Add{}, b.apply(mean, b.apply(op.Multiply{}, centred, centred)), b.weight()))
	b.compile(1, b.apply(op.Multiply{}, b.apply(op.Divide{}, centred, spread), b.weight(384)))
}

func TestNormalisationAfterAProductIsOneKernel(t *testing.T) {
	b := &builder{T: t}
	x := b.input(length, size(64))
	x = b.apply(op.Add{}, b.linear(x, 64, 64), x)
	squares := b.apply(op.Reduce{Function: op.ReduceAverage, Axes: []int{-1}}, b.apply(op.Multiply{}, x, x))
	normal := b.apply(op.Divide{}, x, b.apply(op.Sqrt{}, squares))
	hidden := b.linear(normal, 64, 64)
	b.compile(3, b.apply(op.Add{}, x, b.apply(op.Multiply{}, hidden, b.apply(op.Sigmoid{}, hidden))))
}

func TestTransformerLayerHasNoCopies(t *testing.T) {
	b := &builder{T: t}
	x := b.input(batch, length, size(64))
	heads := func(order ...int) *node.Value {
		split := b.apply(lower.Reshape{Shape: []sym.Expr{batch, length, size(4), size(16)}}, b.linear(x, 64, 64))
		return b.apply(op.Multiply{}, b.apply(lower.Transpose{Order: order}, split), b.weight())
	}
	weights := b.apply(op.Softmax{}, b.apply(op.Gemm{}, heads(0, 2, 1, 3), heads(0, 2, 3, 1)))
	context := b.apply(lower.Transpose{Order: []int{0, 2, 1, 3}}, b.apply(op.Gemm{}, weights, heads(0, 2, 1, 3)))
	context = b.apply(lower.Reshape{Shape: x.Shape}, context)
	normal := b.apply(op.MeanVarianceNormalization{Axes: []int{2}}, b.apply(op.Add{}, b.linear(context, 64, 64), x))
	// Three projections, two products and a softmax, a projection, the normalisation, and a layer with its activation.
	plan := b.compile(9, b.apply(op.Gelu{}, b.linear(normal, 64, 256)))
	b.wantNoDivisions(plan)
	for _, n := range Nests(plan.Run) {
		if stored := n.Stores[0].Buffer.Type; stored != tensor.Float16 {
			t.Errorf("a %v tensor reaches memory in\n%v", stored, n)
		}
	}
}

func TestLayersOverOneInputAreOneProduct(t *testing.T) {
	b := &builder{T: t}
	x := b.input(length, size(64))
	q, k, v := b.linear(x, 64, 32), b.linear(x, 64, 32), b.linear(x, 64, 16)
	b.wantNoDivisions(b.compile(3, b.apply(op.Gemm{}, b.apply(op.Gemm{TransB: true}, q, k), v)))
}

func TestResidualBlockStaysChannelsLast(t *testing.T) {
	b := &builder{T: t}
	convolve := func(x *node.Value, kernel int) *node.Value {
		pad := []int{kernel / 2, kernel / 2}
		return b.apply(op.Convolution{StartPadding: pad, EndPadding: pad}, x, b.weight(16, 16, kernel, kernel), b.weight(16))
	}
	x := b.apply(op.MaxPooling{WindowSize: []int{2, 2}}, b.apply(op.Relu{}, convolve(b.input(batch, size(16), size(9), size(9)), 3)))
	y := b.apply(op.Relu{}, b.apply(op.Add{}, convolve(b.apply(op.Relu{}, convolve(x, 3)), 1), x))
	// The input's change of layout, three convolutions and two poolings.
	plan := b.compile(6, b.apply(op.AveragePooling{}, y))
	if packed := len(Nests(plan.Init)); packed != 2 {
		t.Errorf("%d filters are reordered at initialisation, want the 2 that are not 1x1", packed)
	}
}

func TestTemporariesReuseMemory(t *testing.T) {
	b := &builder{T: t}
	x := b.input(size(16), size(64))
	for range 10 {
		x = b.linear(x, 64, 64)
	}
	plan := b.compile(10, x)
	lifetimes := plan.Temporaries(plan.Run)
	if _, total := Place(lifetimes, slices.Repeat([]int{2048}, len(lifetimes)), 1<<30); total != 2*2048 {
		t.Errorf("a chain of %d temporaries takes %d bytes, want room for two", len(lifetimes), total)
	}
}

func TestWideConcatenationIsCutIntoPiecesOfItsOwnSize(t *testing.T) {
	const inputs, limit = 200, 8
	b := &builder{T: t}
	var pieces []*node.Value
	for range inputs {
		pieces = append(pieces, b.input(size(4), size(10)))
	}
	b.AddOutputs(b.apply(op.Join{Axis: 1}, pieces...))
	plan, err := Compile(&b.Graph, schedule.Plain{MaxBuffers: limit}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	written := 0
	for _, n := range Nests(plan.Run) {
		if bound := len(n.Buffers()); bound >= limit {
			t.Errorf("%d buffers leave none for the parameters in\n%v", bound, n)
		}
		count, _ := sym.Count(n.Points()).Int()
		written += count
	}
	// A tree of kernels that each join three or more pieces has at most five levels.
	if whole := inputs * 4 * 10; written > 5*whole {
		t.Errorf("the kernels write %d elements for a result of %d", written, whole)
	}
}

func TestACheckedUpdateTakesOneKernelMoreAndNoCopy(t *testing.T) {
	b := &builder{T: t}
	table := b.input(size(100), size(8))
	ids := b.AddInput("ids", node.Type{Elem: tensor.Int32, Shape: []sym.Expr{batch}}).Value
	b.Outputs = []node.Output{{Value: b.apply(op.Sqrt{}, table), Replaces: b.Inputs[0]}}
	plan := b.compile(3, b.apply(lower.LookUp(op.Gather{}), table, ids))
	if temporaries := plan.Temporaries(plan.Run); len(temporaries) != 1 || !temporaries[0].Buffer.Count().Is(1) {
		t.Errorf("want no temporary but the verdict in\n%v", Nests(plan.Run))
	}
}

func TestLongChainsAreCut(t *testing.T) {
	b := &builder{T: t}
	x := b.input(length)
	for range 2000 {
		x = b.apply(op.Multiply{}, b.apply(op.Add{}, x, x), x)
	}
	b.AddOutputs(x)
	plan, err := Compile(&b.Graph, schedule.Plain{}, Options{})
	if n := len(Nests(plan.Run)); err != nil || n < 10 || n > 100 {
		t.Errorf("%d kernels and error %v, want some tens", n, err)
	}
}

func TestConcatenationBeforeAConvolutionIsWrittenInPlace(t *testing.T) {
	b := &builder{T: t}
	x := b.input(batch, size(4), length, size(8))
	branch := func(channels int) *node.Value {
		return b.apply(op.Relu{}, b.apply(op.Convolution{}, x, b.weight(channels, 4, 1, 1)))
	}
	joined := b.apply(op.Join{Axis: 1}, branch(8), branch(6), branch(2))
	// One kernel puts the input's channels last, and the others are the convolutions.
	b.wantNoDivisions(b.compile(5, b.apply(op.Convolution{}, joined, b.weight(4, 16, 1, 1))))
}

func TestWindowBeforeANormalisationIsComputedOnce(t *testing.T) {
	b := &builder{T: t}
	x := b.input(batch, size(16), size(8), size(8))
	y := b.apply(op.Convolution{GroupCount: 16}, x, b.weight(16, 1, 3, 3), b.weight(16))
	plan := b.compile(3, b.apply(op.MeanVarianceNormalization{Axes: []int{1}}, y))
	if rows := plan.Run[2].Nest; rows.Contains(loop.Fold) {
		t.Errorf("each pass computes the window again in\n%v", rows)
	}
}
