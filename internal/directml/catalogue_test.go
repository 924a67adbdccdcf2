package directml

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

type descs = []tensor.Desc

func f32(sizes ...int) tensor.Desc { return tensor.Describe(tensor.Float32, sizes...) }

func repeated(n int, t tensor.DType, sizes ...int) descs {
	return slices.Repeat(descs{tensor.Describe(t, sizes...)}, n)
}

func TestCounts(t *testing.T) {
	all := Types()
	if early := slices.IndexFunc(all, func(t *Type) bool { return t.Level > 0x6200 }); len(all) != 177 || early != 170 {
		t.Errorf("%d types, %d through 6_2; want 177 and 170", len(all), early)
	}
	if got := Lookup("DML_OPERATOR_SCATTER"); got == nil || got != Lookup("DML_OPERATOR_SCATTER_ELEMENTS") {
		t.Errorf("SCATTER is %v", got)
	}
}

func TestLevelNames(t *testing.T) {
	for _, text := range []string{"6_2", "6.2", "DML_FEATURE_LEVEL_6_2"} {
		if level, err := ParseLevel(text); level != 0x6200 || err != nil {
			t.Errorf("%s is %v, %v", text, level, err)
		}
	}
	if _, err := ParseLevel("6_5"); err == nil || !strings.Contains(err.Error(), "6_4") {
		t.Errorf("6_5 gives %v", err)
	}
}

func TestNeededLevel(t *testing.T) {
	image, small, matrix := descs{f32(1, 1, 4, 4)}, descs{f32(1, 1, 2, 2)}, f32(1, 1, 4, 4)
	u8 := tensor.Describe(tensor.Uint8, 1, 1, 4, 4)
	for name, c := range map[string]struct {
		op              op.Operator
		inputs, outputs descs
		want            Level
	}{
		"first add":            {op.Add{}, descs{matrix, matrix}, image, 0x1000},
		"fused add":            {op.Add{FusedActivation: op.Relu{}}, descs{matrix, matrix}, image, 0x2000},
		"newer activation":     {op.Add{FusedActivation: op.Gelu{}}, descs{matrix, matrix}, image, 0x5100},
		"rank":                 {op.Add{}, descs{f32(3), f32(3)}, descs{f32(3)}, 0x3000},
		"type":                 {op.Abs{}, repeated(1, tensor.Int64, 3), repeated(1, tensor.Int64, 3), 0x4100},
		"float64 copy":         {op.Identity{}, repeated(1, tensor.Float64, 3), repeated(1, tensor.Float64, 3), 0x4100},
		"float64 sine":         {op.Sin{}, repeated(1, tensor.Float64, 3), repeated(1, tensor.Float64, 3), Uncapped},
		"bfloat16":             {op.Relu{}, repeated(1, tensor.BFloat16, 3), repeated(1, tensor.BFloat16, 3), Uncapped},
		"bool":                 {op.LogicalEquals{}, descs{f32(3), f32(3)}, repeated(1, tensor.Bool, 3), Uncapped},
		"tanh activation":      {op.Tanh{}, image, image, 0x1000},
		"scaled tanh":          {op.Tanh{ScaleBias: &op.ScaleBias{Scale: 2}}, image, image, 0x2000},
		"softmax of rows":      {op.Softmax{}, image, image, 0x1000},
		"softmax of columns":   {op.Softmax{Axes: []int{2}}, image, image, 0x5100},
		"unit dilations":       {op.MaxPooling{WindowSize: []int{3, 3}, Dilations: []int{1, 1}}, image, small, 0x1000},
		"pooling indices":      {op.MaxPooling{WindowSize: []int{3, 3}}, image, append(small, tensor.Describe(tensor.Uint32, 1, 1, 2, 2)), 0x2000},
		"dilations":            {op.AveragePooling{WindowSize: []int{2, 2}, Dilations: []int{2, 2}}, image, small, 0x6200},
		"wrapping":             {op.Padding{PaddingMode: op.PadWrap, EndPadding: []int{0, 0, 2, 2}}, small, image, 0x6400},
		"backward slice":       {op.Slice{InputWindowStrides: []int{1, 1, 2, -2}}, image, small, 0x2100},
		"gentle softplus":      {op.Softplus{Steepness: 0.5}, image, image, 0x6400},
		"clip in a product":    {op.Gemm{FusedActivation: op.Clip{}}, descs{matrix, matrix}, image, 0x6000},
		"softmax in a product": {op.Gemm{FusedActivation: op.Softmax{}}, descs{matrix, matrix}, image, 0x6100},
		"clip in a sum":        {op.Add{FusedActivation: op.Clip{}}, descs{matrix, matrix}, image, Uncapped},
		"no zero point":        {op.QuantizeLinear{}, descs{matrix, matrix}, descs{u8}, 0x6200},
		"integer maximum":      {op.Reduce{Function: op.ReduceMax}, descs{u8}, repeated(1, tensor.Uint8, 1, 1, 1, 1), 0x3000},
		"exact bound":          {op.Clip{Max: op.Int(1<<40 + 1)}, repeated(1, tensor.Int64, 3), repeated(1, tensor.Int64, 3), 0x5000},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := neededLevel(c.op, c.inputs, c.outputs); got != c.want || err != nil {
				t.Fatalf("needs %v, %v; want %v", got, err, c.want)
			}
			for _, level := range append(Levels(), Uncapped) {
				err := Check(c.op, c.inputs, c.outputs, level)
				capped, _ := errors.AsType[*LevelError](err)
				if level.Reaches(c.want) != (err == nil) || err != nil &&
					(capped == nil || capped.Needed != c.want || !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), c.want.String())) {
					t.Errorf("at %v: %v", level, err)
				}
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	x, ints := f32(2, 3), tensor.Describe(tensor.Int32, 2, 3)
	strided := func(strides ...int) descs { return descs{{Type: tensor.Float32, Sizes: x.Sizes, Strides: strides}} }
	for want, c := range map[string]struct {
		op              op.Operator
		inputs, outputs descs
	}{
		"it is <nil>":                                      {nil, nil, nil},
		"it is *op.Add":                                    {&op.Add{}, nil, nil},
		"Add: B (input 1) is missing":                      {op.Add{}, descs{x}, descs{x}},
		"Abs: input 1 is float32[2 3]":                     {op.Abs{}, descs{x, x}, descs{x}},
		"B has type int32; it must have the type of A":     {op.Subtract{}, descs{x, ints}, descs{x}},
		"B has sizes [1 3]; it must have the sizes of A":   {op.Add{}, descs{x, f32(1, 3)}, descs{x}},
		"Input has type int32; it must be one of float32":  {op.Sin{}, descs{ints}, descs{ints}},
		"Input has sizes []; its rank must be 1 to 8":      {op.Sin{}, descs{f32()}, descs{f32()}},
		"Input: its Sizes are [2 0]":                       {op.Sin{}, descs{f32(2, 0)}, descs{f32(2, 0)}},
		"at most 2^32-1 elements":                          {op.Sin{}, descs{f32(1<<16, 1<<16)}, descs{f32(1<<16, 1<<16)}},
		"Output: its Strides are [0 1]":                    {op.Sin{}, descs{x}, strided(0, 1)},
		"Output: its Strides are [2 1]":                    {op.Sin{}, descs{x}, strided(2, 1)},
		"Output: it is Owned":                              {op.Sin{}, descs{x}, descs{{Type: x.Type, Sizes: x.Sizes, Owned: true}}},
		"Inputs[1] has type int32":                         {op.Join{}, descs{x, ints}, descs{f32(4, 3)}},
		"Axis is 2; it must lie in [-2, 2)":                {op.Join{Axis: 2}, descs{x, x}, descs{f32(4, 3)}},
		"output 0 has sizes [5 3]; they must be [4 3]":     {op.Join{}, descs{x, x}, descs{f32(5, 3)}},
		"Outputs[1] is float32[2 3]":                       {op.Split{Sizes: []int{2}}, descs{x}, descs{x, x}},
		"K is 4; it must be at most 3":                     {op.TopK{Axis: 1, K: 4}, descs{x}, descs{f32(2, 4), tensor.Describe(tensor.Uint32, 2, 4)}},
		"StartPadding is [-1 0]":                           {op.Padding{StartPadding: []int{-1, 0}}, descs{x}, descs{f32(1, 3)}},
		"RoundingMode is 9":                                {op.Round{RoundingMode: 9}, descs{x}, descs{x}},
		"Function is 99":                                   {op.Reduce{Function: 99}, descs{x}, descs{f32(1, 1)}},
		"Add: A has type int32; it must be one of float32": {op.Add{FusedActivation: op.Relu{}}, descs{ints, ints}, descs{ints}},
		"FusedActivation is *op.Relu":                      {op.Add{FusedActivation: &op.Relu{}}, descs{x, x}, descs{x}},
		"Indices has sizes [1 3]; but for Axis 1":          {op.GatherElements{Axis: 1}, descs{x, tensor.Describe(tensor.Int32, 1, 3)}, descs{f32(1, 3)}},
	} {
		if err := Check(c.op, c.inputs, c.outputs, Uncapped); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v\nwant %s", err, want)
		}
	}
	if err := Check(op.Sin{}, descs{x}, strided(3, 2), Uncapped); err != nil {
		t.Errorf("axes that interleave without colliding: %v", err)
	}
}
