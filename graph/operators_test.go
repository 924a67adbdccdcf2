package graph

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// fixture makes small constants in a graph of its own.
type fixture struct {
	*Graph
	t *testing.T
}

func openProcessor(t *testing.T) *weft.Device {
	t.Setenv("WEFT_DEVICE", "cpu")
	dev, err := weft.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dev.Close() })
	return dev
}

func (f fixture) typed(t tensor.DType, values ...float64) Expr {
	x, err := tensor.Vector(values...).Convert(t)
	if err != nil {
		f.t.Fatal(err)
	}
	return f.Constant(x)
}

func (f fixture) floats(values ...float64) Expr { return f.typed(tensor.Float32, values...) }
func (f fixture) ints(values ...float64) Expr   { return f.typed(tensor.Int32, values...) }

// count returns 1, 2, 3... with the given sizes.
func (f fixture) count(sizes ...int) Expr {
	return f.Sequence(tensor.Describe(tensor.Float32, sizes...), op.Int(1), op.Int(1))
}

// packed returns 2, 4, 6... as bytes with the scale 2 and the zero point 10.
func (f fixture) packed(sizes ...int) Quantized {
	return f.count(sizes...).Scale(2).Quantize(f.steps(2))
}

func (f fixture) steps(scale float64) Quantization {
	return Quantization{Scale: f.Scalar(tensor.Float32, scale), ZeroPoint: f.Scalar(tensor.Uint8, 10)}
}

func (f fixture) unitCell(gates int) RecurrentInputs {
	weights := f.Fill(tensor.Describe(tensor.Float32, 1, gates, 1), op.Int(1))
	return RecurrentInputs{Weight: weights, Recurrence: weights, HiddenInit: f.floats(1)}
}

// flat joins the elements of several results, as floats.
func flat(results ...Expr) Expr {
	for i, x := range results {
		results[i] = x.Cast(tensor.Float32).Reshape(tensor.Dynamic)
	}
	return results[0].Join(0, results[1:]...)
}

type builderCase struct {
	build func(f fixture) Expr
	want  []float64
}

// builderCases check that each method hands its operands to the right slots. The
// operators themselves are checked against outside values in internal/verify/operatorcase.
func builderCases() map[string]builderCase {
	type values = []float64
	pair, same := op.MaxPooling{WindowSize: []int{2}}, []op.Activation{op.Identity{}, op.Identity{}, op.Identity{}}
	mean, doubled := op.AveragePooling{WindowSize: []int{2}}, op.Resample{Scales: []float64{2}}
	local := op.LocalResponseNormalization{CrossChannel: true, LocalSize: 1, Alpha: 1, Beta: 1, Bias: 1}
	align := op.ROIAlign{InterpolationMode: op.InterpolateLinear, MaximumSamplesPerOutput: 1, PooledSize: op.Size2D{Width: 1, Height: 1}}
	return map[string]builderCase{
		"activations": {func(f fixture) Expr {
			x := f.floats(-1)
			return flat(x.Relu(), x.LeakyRelu(0.25), x.ThresholdedRelu(-2), x.Elu(2), x.Celu(2), x.Selu(), x.Gelu(), x.Linear(2, 3), x.Sigmoid(),
				x.HardSigmoid(0.2, 0.5), x.Swish(), x.HardSwish(), x.ScaledTanh(2, 0.5), x.Softplus(), x.ParametricSoftplus(2, 3), x.Softsign(),
				x.Shrink(0.5, 0.25), x.ParameterizedRelu(f.floats(3)), x.Activate(op.Linear{Alpha: 5}), x.Activate(nil))
		}, values{0, -0.25, -1, -1.26424, -0.78694, -1.11133, -0.15866, 1, 0.26894, 0.3, -0.26894, -0.33333, -0.92423, 0.31326, 0.09717, -0.5, -0.75, -3, -5, -1}},
		"softmax": {func(f fixture) Expr {
			return flat(f.count(2, 1).Softmax(0), f.count(2).LogSoftmax(), f.count(2).Hardmax())
		}, values{0.26894, 0.73106, -1.31326, -0.31326, 0, 1}},
		"reductions": {func(f fixture) Expr {
			x := f.count(2, 2)
			return flat(x.Sum(0), x.Mean(), x.Reduce(op.ReduceMultiply, -1), x.ArgMax(), x.ArgMin(1))
		}, values{4, 6, 2.5, 2, 12, 3, 0, 0}},
		"scans": {func(f fixture) Expr {
			return flat(f.count(3).CumulativeSum(op.CumulativeSummation{}), f.count(3).CumulativeProduct(op.CumulativeProduct{}))
		}, values{1, 3, 6, 1, 2, 6}},
		"TopK":    {func(f fixture) Expr { return flat(f.floats(5, 9, 7).TopK(op.TopK{K: 2})) }, values{9, 7, 1, 2}},
		"NonZero": {func(f fixture) Expr { return flat(f.floats(0, 9, 7).NonZeroCoordinates()) }, values{2, 1, 2, 0}},
		"diagonals": {func(f fixture) Expr {
			band := op.DiagonalMatrix{Value: op.Int(7), DiagonalFillEnd: 1}
			return flat(f.Diagonal(tensor.Describe(tensor.Int8, 2, 2), band), f.count(2, 2).FillDiagonal(band), f.Fill(tensor.Describe(tensor.Int8), op.Int(5)))
		}, values{7, 0, 0, 7, 7, 2, 3, 7, 5}},
		"Random": {func(f fixture) Expr { // Random123's vector for a counter and key of 0 begins with 0x6627e8d5.
			bits, next := f.typed(tensor.Uint32, 0, 0, 0, 0, 0, 0).Random(1)
			return flat(bits.BitAnd(bits.Like(0xFFF)), next)
		}, values{0x8d5, 1, 0, 0, 0, 0, 0}},
		"pieces": {func(f fixture) Expr {
			x := f.count(3)
			return flat(x.Slice(op.Slice{InputWindowStrides: []int{-2}}), x.Split(0, 1, 2)[1].Tile(2),
				x.Pad(op.Padding{PaddingMode: op.PadEdge, StartPadding: []int{1}}), x.ReverseSubsequences(0, f.ints(2)))
		}, values{3, 1, 2, 3, 2, 3, 1, 1, 2, 3, 2, 1, 3}},
		"depth and space": {func(f fixture) Expr {
			return flat(f.count(1, 4, 1, 2).DepthToSpace(2, op.DepthColumnRow), f.count(1, 1, 2, 4).SpaceToDepth(2, op.DepthColumnRow))
		}, values{1, 3, 2, 4, 5, 7, 6, 8, 1, 3, 2, 4, 5, 7, 6, 8}},
		"gathers": {func(f fixture) Expr {
			x, at := f.count(2, 2), f.ints(1, 0)
			return flat(x.Gather(1, at), x.GatherElements(1, at.Reshape(2, 1)), x.GatherND(at, 0), at.OneHot(3, tensor.Float32))
		}, values{2, 1, 4, 3, 2, 3, 3, 0, 1, 0, 1, 0, 0}},
		"scatters": {func(f fixture) Expr {
			return flat(f.count(2).ScatterElements(0, f.ints(1), f.floats(9)), f.count(2).ScatterND(f.ints(0).Reshape(1, 1), f.floats(8)))
		}, values{1, 9, 8, 2}},
		"products": {func(f fixture) Expr {
			return flat(f.count(2, 2).MatMul(f.count(2)), f.count(2, 2).Gemm(f.count(2, 1), f.floats(10), op.Gemm{TransA: true, Beta: new(2.0)}))
		}, values{5, 11, 27, 30}},
		"convolutions": {func(f fixture) Expr {
			x, filter := f.count(1, 1, 3), f.count(1, 1, 2)
			return flat(x.Convolution(filter, f.floats(10), op.Convolution{}), x.Convolution(filter, None(), op.Convolution{Direction: op.Backward}))
		}, values{15, 18, 1, 4, 7, 6}},
		"folds": {func(f fixture) Expr {
			columns := f.count(1, 1, 3).Unfold(op.Unfold{WindowSizes: []int{2}})
			return flat(columns, columns.Fold(op.Fold{WindowSizes: []int{2}}, 3))
		}, values{1, 2, 2, 3, 1, 4, 3}},
		"pooling": {func(f fixture) Expr {
			x := f.count(1, 1, 3)
			maxima, indices := x.MaxPoolingWithIndices(pair)
			return flat(x.AveragePooling(op.AveragePooling{WindowSize: []int{2}, Dilations: []int{2}}), x.LpPooling(op.LpPooling{P: 1}),
				x.MaxPooling(pair), maxima.MaxUnpooling(indices, x))
		}, values{2, 6, 2, 3, 0, 2, 3}},
		"normalisation": {func(f fixture) Expr {
			x := f.floats(3, 7)
			return flat(x.BatchNormalization(f.floats(1), f.floats(4), f.floats(10), f.floats(5), op.BatchNormalization{}),
				flat(x.BatchNormalizationTraining(f.floats(10), f.floats(5), x, op.BatchNormalizationTraining{})),
				x.MeanVarianceNormalization(f.floats(10), f.floats(5), op.MeanVarianceNormalization{}),
				x.Reshape(1, 2).LocalResponseNormalization(local), x.LpNormalization(op.LpNormalization{P: 1}))
		}, values{15, 35, -2, 22, 5, 4, -5, 15, 0.3, 0.14, 0.3, 0.7}},
		"resampling": {func(f fixture) Expr {
			return flat(f.count(2).Resample(doubled), f.count(1, 2).Resample(op.Resample{InterpolationMode: op.InterpolateLinear}, tensor.Dynamic, 4),
				f.count(1, 1).Upsample2D(op.Upsample2D{ScaleSize: op.Size2D{Width: 2, Height: 1}}), f.count(1, 2, 1, 1).ValueScale2D(2, 10, 20))
		}, values{1, 1, 2, 2, 1, 1.25, 1.75, 2, 1, 1, 12, 24}},
		"regions": {func(f fixture) Expr {
			x, region := f.count(1, 1, 2, 2), f.floats(0, 0, 2, 2)
			return flat(x.ROIPooling(f.floats(0, 0, 0, 1, 0), op.ROIPooling{PooledSize: align.PooledSize}), x.ROIAlign(region, f.ints(0), align),
				flat(x.ROIAlignGrad(f.count(1, 1, 1, 1), region, f.ints(0), align)))
		}, values{2, 2.5, 0.25, 0.25, 0.25, 0.25, 0.5, 1, 0.5, 1}},
		"recurrent": {func(f fixture) Expr {
			x := f.count(1, 1, 1)
			return flat(flat(f.count(2, 1, 1).RNN(f.unitCell(1), op.RNN{Activations: same[:1]})),
				flat(x.GRU(f.unitCell(3), op.GRU{Activations: same[:2]})), flat(x.LSTM(f.unitCell(4), op.LSTM{Activations: same})))
		}, values{2, 4, 4, -1, -1, 8, 8, 4}},
		"Attention": {func(f fixture) Expr {
			return flat(f.Attention(AttentionInputs{
				Query: f.floats(1), Key: f.floats(2), Value: f.floats(10), PastKey: f.floats(1), PastValue: f.floats(20),
			}, op.MultiheadAttention{}))
		}, values{12.68941, 1, 2, 20, 10}},
		"quantisation": {func(f fixture) Expr {
			blocks := f.count(3).QuantizeBlocks(Quantization{Scale: f.floats(0.5, 3), Type: tensor.Int4}, 2)
			dynamic := f.floats(-10, 500).QuantizeDynamically(tensor.Uint8)
			return flat(f.packed(2).Values, f.packed(2).Dequantize(), blocks.Values, blocks.DequantizeBlocks(2), dynamic.Scale, dynamic.ZeroPoint)
		}, values{11, 12, 2, 4, 2, 4, 1, 1, 2, 3, 2, 5}},
		"quantised layers": {func(f fixture) Expr {
			row, column, image, to := f.packed(1, 2), f.packed(2, 1), f.packed(1, 1, 2), f.steps(1)
			return flat(row.Add(row, to).Values, row.MatMul(column, to).Values, row.MatMulFloat(column, f.floats(1)), row.MatMulInteger(column),
				image.Convolution(image, f.ints(1), to, op.QuantizedLinearConvolution{}).Values, image.ConvolutionInteger(image, op.ConvolutionInteger{}),
				image.AveragePooling(to, op.QuantizedLinearAveragePooling{}).Values)
		}, values{14, 18, 30, 21, 5, 34, 5, 13}},
		"gradient operators": {func(f fixture) Expr {
			x, g, image := f.floats(-1, 2), f.floats(3, 4), f.count(1, 1, 3)
			return flat(x.ReluGrad(g), x.ClipGrad(g, -2, 1), x.SliceGrad(g, op.Slice{InputWindowStrides: []int{-1}}), x.ResampleGrad(f.count(4), doubled),
				image.AveragePoolingGrad(g.Reshape(1, 1, 2), mean), image.MaxPoolingGrad(g.Reshape(1, 1, 2), pair),
				x.Reshape(1, 2).LocalResponseNormalizationGrad(g.Reshape(1, 2), local))
		}, values{0, 4, 3, 0, 4, 3, 3, 7, 1.5, 3.5, 2, 0, 3, 4, 0, -0.48}},
		"batch normalisation's gradients": {func(f fixture) Expr {
			x, g, mean, variance, scale := f.floats(3, 7), f.floats(1, 3), f.floats(5), f.floats(4), f.floats(10)
			return flat(flat(x.BatchNormalizationGrad(g, mean, variance, scale, 0)), flat(x.BatchNormalizationTrainingGrad(g, mean, variance, scale, 0)))
		}, values{5, 15, 2, 4, 0, 0, 2, 4}},
		"Adam": {func(f fixture) Expr {
			return flat(f.floats(10).Adam(f.floats(2), f.floats(16), f.floats(4), f.floats(1), op.AdamOptimizer{LearningRate: 1, Beta1: 0.5, Beta2: 0.75}))
		}, values{9.25, 3, 16}},
	}
}

func TestBuilderMethods(t *testing.T) {
	dev := openProcessor(t)
	for name, c := range builderCases() {
		t.Run(name, func(t *testing.T) {
			f := fixture{New(dev), t}
			program, err := f.Compile(c.build(f))
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = program.Close() }()
			results, err := program.Run(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			got, err := results[0].Float64s()
			if err != nil || !slices.EqualFunc(got, c.want, func(a, b float64) bool { return math.Abs(a-b) < 1e-4 }) {
				t.Errorf("got %v, %v; want %v", got, err, c.want)
			}
		})
	}
}

// callEveryMethod calls each method of x, with x for every Expr and a zero value for anything else.
func callEveryMethod(x func() Expr) (graphs []*Graph) {
	for method := range reflect.TypeFor[Expr]().Methods() {
		receiver := x()
		var args []reflect.Value
		for t := range method.Type.Ins() {
			if args = append(args, reflect.Zero(t)); t == reflect.TypeFor[Expr]() {
				args[len(args)-1] = reflect.ValueOf(receiver)
			}
		}
		if method.Type.IsVariadic() {
			args = args[:len(args)-1]
		}
		method.Func.Call(args)
		graphs = append(graphs, receiver.graph)
	}
	return graphs
}

func TestEveryOperatorHasAMethod(t *testing.T) {
	dev := openProcessor(t)
	var graphs []*Graph
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Uint8} {
		graphs = append(graphs, callEveryMethod(func() Expr { return New(dev).Input("x", tensor.Describe(dtype, 2, 2)) })...)
	}
	for _, c := range builderCases() {
		graphs = append(graphs, c.build(fixture{New(dev), t}).graph)
	}
	built := map[string]bool{}
	for _, g := range graphs {
		for _, n := range g.nodes.Nodes {
			built[reflect.TypeOf(n.Op).String()] = true
		}
	}
	for _, listed := range directml.Types() {
		if !built[listed.Go] {
			t.Errorf("no method builds %s, which is %s", listed.Go, listed.Name)
		}
	}
}

func TestMethodsKeepTheFirstError(t *testing.T) {
	dev := openProcessor(t)
	callEveryMethod(None) // Nothing may panic.
	for _, g := range callEveryMethod(func() Expr { return New(dev).Input("x", tensor.Describe(tensor.Float32, 2, 3)).Reshape(5) }) {
		if err := g.Err(); err == nil || !strings.Contains(err.Error(), "Reshape") {
			t.Errorf("the error is %v; want that of Reshape", err)
		}
	}
}
