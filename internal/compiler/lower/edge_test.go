package lower_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

var (
	inf, nan = math.Inf(1), math.NaN()
	f32, i32 = tensor.Vector[float32], tensor.Vector[int32]
	i8, u8   = tensor.Vector[int8], tensor.Vector[uint8]
)

func floats(values ...float64) *tensor.Tensor { return as(tensor.Float32, tensor.Vector(values...)) }

func empty(shape ...int) *tensor.Tensor { return require.Must(tensor.Zeros(tensor.Float32, shape...)) }

// TestEdges holds the choices made where DirectML makes none, and the forms that it lacks.
// Each lists the numbers of all its results, one after another.
func TestEdges(t *testing.T) {
	grid, abc := shaped([]float32{1, 2, 3, 4, 5, 6}, 2, 3), f32(1, 2, 3)
	reduce := func(f op.ReduceFunction) op.Reduce { return op.Reduce{Function: f} }
	cases := map[string]struct {
		trial
		want []float64
	}{
		"integer division": {on(op.Divide{}, i32(7, -7, 5, math.MinInt32), i32(2, 2, 0, -1)), []float64{3, -3, 0, math.MinInt32}},
		"floored modulus":  {on(op.ModulusFloor{}, i8(-7, 7, 5, -128), i8(3, -3, 0, -1)), []float64{2, -2, 0, 0}},
		"integer mean":     {on(op.Mean{}, i32(4, -4, math.MaxInt32, -3), i32(-1, 1, math.MaxInt32, -4)), []float64{1, -1, math.MaxInt32, -3}},
		"wide shifts left": {on(op.BitShiftLeft{}, u8(3, 3, 3), u8(7, 8, 33)), []float64{128, 0, 0}},
		"wide shifts right": {
			on(op.BitShiftRight{}, i32(-8, -8, 8, 8), i32(1, 32, 32, -1)), []float64{-4, -1, 0, 0},
		},
		"integer powers":     {on(op.Pow{}, i32(3, -1, 2, 0, 2), i32(19, -3, -1, 0, 32)), []float64{1162261467, -1, 0, 1, 0}},
		"float exponents":    {on(op.Pow{}, tensor.Vector[int16](3, 10), f32(9, 0.5)), []float64{19683, 3}},
		"whole scale wraps":  {on(op.Identity{ScaleBias: &op.ScaleBias{Scale: 2, Bias: 1}}, u8(3, 200)), []float64{7, 145}},
		"other scales clamp": {on(op.Identity{ScaleBias: &op.ScaleBias{Scale: 1.5, Bias: -2}}, u8(0, 3, 200)), []float64{0, 2, 255}},
		"bounds saturate":    {on(op.Clip{Min: op.Int(-1000), Max: op.Uint(1 << 40)}, i8(-128, 127)), []float64{-128, 127}},
		"casts saturate":     {on(op.Cast{}, floats(-1e10, 300.7, nan, -1.9)).giving(tensor.Int8), []float64{-128, 127, 0, -1}},
		"just below a half":  {on(op.Round{RoundingMode: op.HalvesAwayFromZero}, f32(0.49999997, -2.5, 8388609)), []float64{0, -3, 8388609}},
		"NaN in max":         {on(op.Max{}, floats(nan, 1), floats(1, nan)), []float64{nan, nan}},
		"NaN in relu":        {on(op.Relu{}, floats(nan, -inf)), []float64{nan, 0}},
		"NaN in argmin":      {on(op.ArgMin{}, floats(1, nan, -inf, nan)), []float64{1}},
		"NaN in top-k":       {on(op.TopK{K: 4}, floats(1, math.Copysign(0, -1), nan, 0, inf)), []float64{nan, inf, 1, 0, 2, 4, 0, 1}},
		"huge softmax":       {on(op.Softmax{}, floats(1e30, 1e30, -inf, -1e30)), []float64{0.5, 0.5, 0, 0}},
		"huge log-softmax":   {on(op.LogSoftmax{}, f32(1000, 0)), []float64{0, -1000}},
		"huge softplus":      {on(op.Softplus{}, f32(1000, -1000, -30)), []float64{1000, 0, math.Exp(-30)}},
		"zero swish":         {on(op.Swish{}, f32(1)), []float64{0.7310586}},
		"zero hard swish":    {on(op.HardSwish{}, f32(1.5)), []float64{1.125}},
		"zero hard sigmoid":  {on(op.HardSigmoid{}, f32(1)), []float64{0.7}},
		"zero selu":          {on(op.ScaledElu{}, f32(1, -1)), []float64{1.050701, -1.1113307}},
		"zero adam":          {on(op.AdamOptimizer{LearningRate: 0.5}, f32(1, 1), f32(0, 0), f32(0, 0), f32(2, 0), f32(1)), []float64{0.5, 1, 0.2, 0, 0.004, 0}},
		"huge gelu":          {on(op.Gelu{}, f32(3e38, -3e38)), []float64{3e38, 0}},
		"huge log-sum-exp":   {on(reduce(op.ReduceLogSumExp), f32(1000, 1000)), []float64{1000 + math.Ln2}},
		"log-sum-exp of none": {
			on(reduce(op.ReduceLogSumExp), floats(-inf, -inf)), []float64{-inf},
		},
		"half sums in single": {on(op.Reduce{}, as(tensor.Float16, f32(2048, 1, 1, 1, 1))), []float64{2052}},
		"empty sum":           {on(op.Reduce{Axes: []int{1}}, empty(2, 0)), []float64{0, 0}},
		"empty maximum":       {on(reduce(op.ReduceMax), i8()), []float64{-128}},
		"all true":            {on(reduce(op.ReduceMin), tensor.Vector(true, false)), []float64{0}},
		"rank 0":              {on(op.NonZeroCoordinates{}, tensor.Scalar[float32](2)), []float64{1}},
		"nothing to find":     {on(op.NonZeroCoordinates{}, empty(0, 2)).withUnknown(0), []float64{0}},
		"rest of the rows":    {on(op.NonZeroCoordinates{}, i8(0, 0, 5)).withUnknown(0), []float64{1, 2, 0, 0}},
		"empty scan":          {on(op.CumulativeSummation{}, empty(0)).withUnknown(0), nil},
		"empty pieces":        {on(op.Join{}, empty(0), abc, empty(0)), []float64{1, 2, 3}},
		"lone reflection":     {on(op.Padding{PaddingMode: op.PadReflection, StartPadding: []int{2}}, f32(7)), []float64{7, 7, 7}},
		"crop, then reflect": {
			on(lower.Pad{Mode: op.PadReflection, Start: sym.Consts(-1), End: sym.Consts(3)}, abc).withUnknown(0), []float64{2, 3, 2, 3, 2},
		},
		"falling unsigned": {
			on(op.FillValueSequence{ValueStart: op.Int(1), ValueDelta: op.Int(-1)}).giving(tensor.Uint8, 3), []float64{1, 0, 255},
		},
		"widest band":     {on(op.DiagonalMatrix{DiagonalFillBegin: 1, DiagonalFillEnd: math.MaxInt}, grid), []float64{1, 0, 0, 4, 5, 0}},
		"gathers clamp":   {on(op.Gather{}, abc, tensor.Vector[int64](-1, 3, -4, 1<<40)), []float64{3, 3, 1, 3}},
		"huge unsigned":   {on(op.Gather{}, abc, tensor.Vector[uint32](math.MaxUint32)), []float64{3}},
		"scatters skip":   {on(op.ScatterElements{}, abc, i32(3, -1, -4), f32(7, 8, 9)), []float64{1, 2, 8}},
		"last one wins":   {on(op.ScatterND{}, abc, shaped([]int32{1, 1, 1}, 3, 1), f32(7, 8, 9)), []float64{1, 9, 3}},
		"scatters reduce": {on(lower.Checked(op.ScatterElements{}, ir.Mul), abc, i32(1, -2, 0), f32(7, 8, 9)), []float64{9, 112, 3}},
		"one-hot range":   {on(op.OneHot{Axis: 1, Depth: 2}, shaped([]int32{-1, 2, -3}, 3, 1), f32(5, 6)), []float64{5, 6, 5, 5, 5, 5}},
		"long reversal":   {on(op.ReverseSubsequences{Axis: 1}, grid, shaped([]int64{9, -1}, 2, 1)), []float64{3, 2, 1, 4, 5, 6}},
		"bytes of a float": {
			on(lower.Reinterpret{Type: tensor.Uint8, Shape: sym.Consts(4)}, f32(-1.5)), []float64{0, 0, 0xC0, 0xBF},
		},
		"floats of bytes": {on(lower.Reinterpret{Type: tensor.Float16, Shape: sym.Consts(2)}, u8(0, 0x3C, 0, 0xC1)), []float64{1, -2.5}},
		"words of nibbles": {
			on(lower.Reinterpret{Type: tensor.Int64, Shape: sym.Consts(1)}, as(tensor.Int4, i8(1, -1, 2))), []float64{0x2F1},
		},
		"nibbles of a word": {on(lower.Reinterpret{Type: tensor.Int4, Shape: sym.Consts(3)}, tensor.Vector[int64](0x2F1)), []float64{1, -1, 2}},
		"gaps read zero": {
			on(lower.Reinterpret{From: sym.Consts(1, 3), Type: tensor.Float32, Shape: sym.Consts(9)}, grid), []float64{1, 4, 0, 2, 5, 0, 3, 6, 0},
		},
		"interleaved axes": {
			on(lower.Reinterpret{From: sym.Consts(3, 2), Type: tensor.Float32, Shape: sym.Consts(8)}, grid), []float64{1, 0, 2, 4, 3, 5, 0, 6},
		},
	}
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		for name, c := range cases {
			t.Run(name, func(t *testing.T) {
				results, err := c.run(t, d)
				got, tolerance := numbersOf(results), 0.0
				for _, x := range results {
					if x.DType().IsFloat() {
						tolerance = 1e-5
					}
				}
				if err != nil || !sameNumbers(got, c.want, tolerance) {
					t.Errorf("got %v, %v; want %v", got, err, c.want)
				}
			})
		}
	})
}

func TestCheckedIndicesFailTheRun(t *testing.T) {
	abc := f32(1, 2, 3)
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		for _, r := range []trial{
			on(lower.Checked(op.Gather{}, ""), abc, i32(0, 3)),
			on(lower.Checked(op.Gather{}, ""), f32(1), i32(0, 1)),
			on(lower.Checked(op.GatherElements{}, ""), abc, i32(-4, 0)),
			on(lower.Checked(op.GatherND{}, ""), abc, tensor.Vector[int64](1<<32)),
			on(lower.Checked(op.ScatterElements{}, ""), abc, i32(3), f32(0)),
			on(lower.CheckedUnpooling(), abc, i32(0, 1, 3)).giving(tensor.Float32, 3),
			on(lower.Checked(op.ScatterND{}, ir.Add), abc, shaped([]int32{0, -4}, 2, 1), f32(0, 0)),
		} {
			name := lower.OperatorName(r.op)
			if _, err := r.run(t, d); err == nil || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "out of range") {
				t.Errorf("%s: got %v", name, err)
			}
		}
	})
}

func TestRefusalsNameTheCause(t *testing.T) {
	x := empty(2, 3)
	for want, r := range map[string]trial{
		"B has type int32; it must be float32":      on(op.Add{}, x, i32(1)),
		"sizes 3 and 2 do not broadcast":            on(op.Add{}, x, f32(1, 2)),
		"input 1 is given; the operator takes no":   on(op.Relu{}, x, x),
		"Antialiased is set; it needs":              on(op.Resample{Antialiased: true, Scales: []float64{1, 0.4}}, x),
		"A has type bool":                           on(op.Add{}, tensor.Vector(true), tensor.Vector(true)),
		"Input has type int32; it must be a float":  on(op.Softmax{}, i32(1)),
		"Axes is [1 -1]; no axis may appear twice":  on(op.Reduce{Axes: []int{1, -1}}, x),
		"axis 0 has size 0":                         on(op.ArgMax{}, empty(0)),
		"the type of output 0 is missing":           on(op.Cast{}, x),
		"InputWindowStrides is [1 0]":               on(op.Slice{InputWindowStrides: []int{1, 0}}, x),
		"InputWindowOffsets is [0 4]":               on(op.Slice{InputWindowOffsets: []int{0, 4}}, x),
		"they must add up to the input's 2":         on(op.Split{Sizes: []int{1, 2}}, x),
		"Repeats is [2]":                            on(op.Tile{Repeats: []int{2}}, x),
		"axis 0 has no element to pad with":         on(op.Padding{PaddingMode: op.PadEdge, EndPadding: []int{1}}, empty(0)),
		"BlockSize is 2; size 3 on axis 1":          on(op.DepthToSpace{BlockSize: 2}, empty(1, 3, 1, 1)),
		"Indices has type float32":                  on(op.Gather{}, x, x),
		"an element for the indices to pick":        on(op.Gather{}, empty(0), i32(0)),
		"Indices has sizes [3]; the last must be":   on(op.GatherND{}, x, i32(0, 0, 0)),
		"Updates has sizes [2]; they must be [3]":   on(op.ScatterND{}, x, i32(0), f32(1, 2)),
		"InputState is float32[2 3]":                on(op.RandomGenerator{}, x).giving(tensor.Uint32, 4),
		"Beta1 is 1 and Beta2 is 0; each must lie ": on(op.AdamOptimizer{Beta1: 1}, x, x, x, x, f32(1)),
	} {
		if _, _, err := r.build(); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v\nwant %s", err, want)
		}
	}
}
