package lower_test

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/verify/operatorcase"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func TestLayersAgreeWithPyTorch(t *testing.T) {
	cases, err := operatorcase.Load("testdata/layers.json")
	if err != nil {
		t.Fatal(err)
	}
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		for _, c := range cases {
			t.Run(c.Name, func(t *testing.T) {
				if err := c.Run(t.Context(), d); err != nil {
					t.Error(err)
				}
			})
		}
	})
}

func TestGradientsOfLayers(t *testing.T) {
	d := openCPU(t)
	for _, c := range require.Must(operatorcase.Load("testdata/layers.json")) {
		if c.Outputs[0].Type.IsFloat() && c.Inputs[0].Type.IsFloat() && !strings.Contains(c.Name, "_grad") && !strings.Contains(c.Name, "far_from") {
			t.Run(c.Name, func(t *testing.T) { checkGradient(t, d, inFloat64(c), false) })
		}
	}
}

func openCPU(t *testing.T) *exec.Device {
	d := exec.NewDevice(require.Must(cpu.Driver{}.Open(0, backend.Options{})))
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func numbersOf(results []*tensor.Tensor) (numbers []float64) {
	for _, y := range results {
		numbers = append(numbers, require.Must(y.Float64s())...)
	}
	return numbers
}

// Every layer gives the same with every size unknown, unless it says that it needs one.
func TestLayersWithUnknownSizes(t *testing.T) {
	d, layer := openCPU(t), regexp.MustCompile(`CONVOL|GEMM|POOL|FOLD|SAMPLE|ROI_|NORMALIZ|QUANTIZ|MATRIX_MUL|RNN|GRU|LSTM|ATTENTION`)
	for _, c := range slices.Concat(require.Must(operatorcase.Load("../../verify/operatorcase/testdata/cases.json")), require.Must(operatorcase.Load("testdata/layers.json"))) {
		if !layer.MatchString(c.Type.Name) {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			r := inFloat64(c)
			want := numbersOf(require.Must(r.run(t, d)))
			got, err := r.withUnknown(0, 1, 2, 3, 4).run(t, d)
			if _, needsNumber := errors.AsType[*lower.SymbolicError](err); needsNumber && strings.Contains(err.Error(), "antialiased") {
				return
			} else if err != nil {
				t.Fatal(err)
			}
			if !slices.EqualFunc(numbersOf(got), want, func(a, b float64) bool { return a == b || math.Abs(a-b) < 1e-9 }) {
				t.Errorf("got %v; want %v", numbersOf(got), want)
			}
		})
	}
}

// TestLayerEdges holds the choices made where DirectML makes none, and the forms that it lacks.
func TestLayerEdges(t *testing.T) {
	line := func(values ...float32) *tensor.Tensor { return shaped(values, 1, 1, len(values)) }
	pair, halving := line(1, 10), op.Convolution{Strides: []int{2}}
	fitted := func(o op.Operator, fit lower.Fit) lower.Fitted { return lower.Fitted{Op: o, Fit: fit} }
	spreading, window := op.Convolution{Direction: op.Backward, Strides: []int{2}}, op.MaxPooling{WindowSize: []int{2}, Strides: []int{2}}
	padded := op.MaxPooling{WindowSize: []int{1}, StartPadding: []int{1}}
	cell := op.RNN{Activations: []op.Activation{op.Identity{}}}
	cases := map[string]struct {
		trial
		want []float64
	}{
		"two vectors":        {on(op.Gemm{}, f32(1, 2), f32(3, 4)), []float64{11}},
		"no depth":           {on(op.Gemm{}, empty(2, 0), empty(0, 1), f32(5)), []float64{5, 5}},
		"beta 0 ignores NaN": {on(op.Gemm{Beta: new(0.0)}, f32(2), f32(3), shaped([]float32{float32(nan)})), []float64{6}},
		"integer alpha":      {on(op.Gemm{Alpha: new(0.5)}, i32(3), i32(-3)), []float64{-4}},
		"integers wrap":      {on(op.Gemm{}, i8(100, 100), i8(1, 1)), []float64{-56}},
		"empty batch":        {on(op.Convolution{}, empty(0, 1, 3), pair), nil},
		"same, upper":        {on(fitted(halving, lower.Fit{Padding: lower.SameUpper}), line(1, 2, 3), pair).withUnknown(2), []float64{21, 3}},
		"same, lower":        {on(fitted(halving, lower.Fit{Padding: lower.SameLower}), line(1, 2, 3), pair).withUnknown(2), []float64{10, 32}},
		"backward to a size": {on(fitted(spreading, lower.Fit{Sizes: sym.Consts(5)}), line(1, 2), pair), []float64{1, 10, 2, 20, 0}},
		"rounding up":        {on(fitted(window, lower.Fit{Ceil: true}), line(1, 2, 3)).withUnknown(2), []float64{2, 3, 1, 2}},
		"column-major":       {on(fitted(op.MaxPooling{}, lower.Fit{ColumnMajor: true}), shaped([]float32{1, 9, 3, 4}, 1, 1, 2, 2)), []float64{9, 2}},
		"padding alone":      {on(padded, shaped([]int8{-128}, 1, 1, 1)), []float64{-128, -128, 0, 0}},
		"average of nothing": {on(op.AveragePooling{WindowSize: []int{1}, StartPadding: []int{1}}, line(4)), []float64{0, 4}},
		"unpooling astray":   {on(op.MaxUnpooling{}, f32(5, 6, 7), i32(1, 2, -1)).giving(tensor.Float32, 2), []float64{0, 5}},
		"unpooling twice":    {on(op.MaxUnpooling{}, line(5, 6), shaped([]int32{1, 1}, 1, 1, 2)).giving(tensor.Float32, 2), []float64{0, 6}},
		"unpooling a vector": {on(op.MaxUnpooling{}, f32(5, 6, 7), i32(1, 1, 1)).giving(tensor.Float32, 2), []float64{0, 7}},
		"unpooling channels": {on(op.MaxUnpooling{}, shaped([]float32{5, 6}, 1, 2, 1), shaped([]int32{0, 0}, 1, 2, 1)).giving(tensor.Float32, 2), []float64{6, 0}},
		"long overlaps": {
			on(lower.CheckedUnpooling(), line(append(slices.Repeat([]float32{1, 2}, 600), 3)...), require.Must(tensor.Zeros(tensor.Int32, 1, 1, 1201))).giving(tensor.Float32, 2),
			[]float64{3, 0},
		},
		"norm of zeros":  {on(op.LpNormalization{}, f32(0, 0)), []float64{0, 0}},
		"quantised NaN":  {on(op.QuantizeLinear{}, floats(nan), f32(1), u8(7)), []float64{7}},
		"range of zeros": {on(op.DynamicQuantizeLinear{}, f32(0, 0)), []float64{0, 0, 1, 0}},
		"vector parameters": {
			on(op.MatrixMultiplyInteger{}, shaped([]uint8{5, 7}, 2, 1), u8(1, 2), shaped([]int8{3, 4}, 1, 2), i8(1, 1)), []float64{8, 12, 10, 15},
		},
		"wild region": {
			on(op.ROIAlign{OutOfBoundsInputValue: 2, MaximumSamplesPerOutput: 4, PooledSize: op.Size2D{Width: 1, Height: 1}},
				shaped([]float32{9}, 1, 1, 1, 1), floats(nan, -1e30, 1e30, inf), i32(7)), []float64{2},
		},
		"lengths are clamped": {
			on(cell, shaped([]float32{1, 2, 3, 4}, 2, 2, 1), line(1), line(1), nil, shaped([]float32{10, 20}, 1, 2, 1), i32(9, -1)),
			[]float64{11, 0, 14, 0, 14, 20},
		},
		"no steps": {on(cell, empty(0, 1, 1), line(1), line(1), nil, line(5)), []float64{5}},
		"full cache": {
			on(op.MultiheadAttention{}, line(0), line(7), line(50), nil, nil, nil, nil, nil, nil, line(1), line(10), i32(4)), []float64{10, 1, 10},
		},
	}
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		for name, c := range cases {
			t.Run(name, func(t *testing.T) {
				results, err := c.run(t, d)
				if err != nil || !sameNumbers(numbersOf(results), c.want, 1e-6) {
					t.Errorf("got %v, %v; want %v", results, err, c.want)
				}
			})
		}
	})
}

func TestLayerRefusalsNameTheCause(t *testing.T) {
	image, sequence := empty(1, 4, 3, 3), empty(1, 2, 6)
	for want, r := range map[string]trial{
		"A has 3 columns and B has 2 rows":                  on(op.Gemm{}, image, empty(2, 2)),
		"C has sizes [2]; they must broadcast to [1 4 3 3]": on(op.Gemm{}, image, image, empty(2)),
		"Input has 4 channels; with Filter [2 3 1 1]":       on(op.Convolution{}, image, empty(2, 3, 1, 1)),
		"GroupCount is 2; it must divide":                   on(op.Convolution{GroupCount: 2}, image, empty(3, 2, 1, 1)),
		"Strides is [1 0]; each entry must lie in [1,":      on(op.Convolution{Strides: []int{1, 0}}, image, image),
		"the window spans 5 along spatial axis 1":           on(op.Convolution{Dilations: []int{1, 2}}, image, image),
		"Direction is 2": on(op.Convolution{Direction: op.Bidirectional}, image, image),
		"WindowSize is [2]; it must have an entry for each": on(op.MaxPooling{WindowSize: []int{2}}, image),
		"Scale has sizes [4]; they must broadcast":          on(op.MeanVarianceNormalization{}, image, empty(4)),
		"Scales is [1 1 0 1]; each must be above 0":         on(op.Resample{Scales: []float64{1, 1, 0, 1}}, image),
		"ROI has rows of 4 numbers; they must have 5":       on(op.ROIPooling{}, image, empty(1, 4)),
		"Scale has sizes [2]; each must divide Input's":     on(op.Dequantize{}, u8(1, 2, 3), f32(1, 2)),
		"Weight has sizes [1 2 6]; they must be [1 6 6]":    on(op.GRU{}, sequence, sequence, empty(1, 6, 2)),
		"Query has width 6; it must be a multiple of its 4": on(op.MultiheadAttention{HeadCount: 4}, sequence, sequence, sequence),
		"input 7 is given":        on(op.RNN{}, sequence, sequence, empty(1, 2, 2), nil, nil, nil, nil, empty(1, 6)),
		"0 inputs hold the Value": on(op.MultiheadAttention{}, sequence, sequence),
	} {
		if _, _, err := r.build(); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v; want one that says %q", err, want)
		}
	}
}
