package graph_test

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func floats(sizes ...int) tensor.Desc { return tensor.Describe(tensor.Float32, sizes...) }

// counting returns 0, 1, 2 and so on as float32.
func counting(sizes ...int) *tensor.Tensor {
	x := must(tensor.Zeros(tensor.Float32, sizes...))
	values := must(tensor.Values[float32](x))
	for i := range values {
		values[i] = float32(i)
	}
	return x
}

func failure[T any](_ T, err error) error { return err }

func compiled(t *testing.T, outputs ...graph.Expr) *graph.Program {
	t.Helper()
	program, err := outputs[0].Graph().Compile(outputs...)
	require.NoError(t, err)
	return wefttest.Closing(t, program)
}

func TestElementWiseFormsMeanWhatTheySay(t *testing.T) {
	g := graph.New(wefttest.Open(t, "cpu"))
	const a, b, m, n = 0.75, -0.5, 13, 6
	x, y, i, j := g.Input("x", floats()), g.Input("y", floats()), g.Scalar(tensor.Uint8, m), g.Scalar(tensor.Uint8, n)
	yes, no := x.Greater(y), x.Less(y)
	wanted := map[graph.Expr]float64{
		x.Add(y): a + b, x.Sub(y): a - b, x.Mul(y): a * b, x.Div(y): a / b, x.Mod(y): 0.25, x.ModFloor(y): -0.25,
		x.Pow(y): math.Pow(a, b), x.Max(y): a, x.Min(y): b, x.Midpoint(y): 0.125, x.DifferenceSquare(y): 1.5625, x.Atan2(y): math.Atan2(a, b),
		yes: 1, no: 0, x.Equal(y): 0, x.NotEqual(y): 1, x.LessOrEqual(x): 1, y.GreaterOrEqual(x): 0,
		yes.And(no): 0, yes.Or(no): 1, yes.Xor(yes): 0, no.Not(): 1, no.Where(x, y): b,
		i.BitAnd(j): m & n, i.BitOr(j): m | n, i.BitXor(j): m ^ n, i.BitNot(): 255 - m, i.BitCount(): 3, i.ShiftLeft(i.Like(2)): m << 2, i.ShiftRight(i.Like(2)): m >> 2,
		x.Identity(): a, x.Neg(): -a, y.Abs(): -b, y.Sign(): -1, x.Ceil(): 1, y.Floor(): -1, y.Round(op.HalvesAwayFromZero): -1, x.Recip(): 1 / a,
		x.Sqrt(): math.Sqrt(a), x.Exp(): math.Exp(a), x.Log(): math.Log(a), x.Erf(): math.Erf(a), x.PowScalar(3): a * a * a,
		x.Sin(): math.Sin(a), x.Cos(): math.Cos(a), x.Tan(): math.Tan(a), x.Asin(): math.Asin(a), x.Acos(): math.Acos(a), x.Atan(): math.Atan(a),
		x.Sinh(): math.Sinh(a), x.Cosh(): math.Cosh(a), x.Tanh(): math.Tanh(a), x.Asinh(): math.Asinh(a), x.Recip().Acosh(): math.Acosh(1 / a), x.Atanh(): math.Atanh(a),
		y.Sqrt().IsNaN(): 1, y.Div(y.Like(0)).IsInfinity(op.NegativeInfinity): 1, x.Clip(0, 0.5): 0.5, y.Threshold(0): 0,
		x.Scale(3): 3 * a, x.Offset(3): a + 3, x.ScaleBias(2, 1): 2.5, x.Like(3).Div(x): 4, i.Scale(2): 2 * m, x.Scale(-10).Cast(tensor.Int32): -7,
		x.Like(0).Neg().Scale(2).Recip().Sign(): -1, // Scale keeps the sign of zero.
	}
	var outputs []graph.Expr
	for output := range wanted {
		outputs = append(outputs, output)
	}
	for k, result := range must(compiled(t, outputs...).Run(t.Context(), tensor.Scalar[float32](a), tensor.Scalar[float32](b))) {
		if got, want := must(result.Float64s())[0], wanted[outputs[k]]; !(math.Abs(got-want) <= 1e-6*math.Abs(want)) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestViewsOfDynamicSizes(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		g := graph.New(dev)
		x := g.Input("x", floats(0, 4).WithSymbol(0, "rows"))
		heads := x.Unflatten(-1, 2, tensor.Dynamic).Transpose(1, 0, -1)
		if got := fmt.Sprint(heads, x.Reshape(-1, 2), x.Unsqueeze(-1).Squeeze(2)); got != "float32[2 rows 2] float32[2*rows 2] float32[rows 4]" {
			t.Errorf("got the shapes %s", got)
		}
		program := compiled(t, heads.Flatten(1, 2), x.Transpose().ReshapeLike(x), x.Narrow(0, -1, 1).Broadcast(2, 1),
			x.Size(0, tensor.Int32).BroadcastLike(x.Narrow(1, 0, 1)))
		results := must(program.Run(t.Context(), counting(2, 4)))
		wefttest.Holds(t, results[0], []float64{0, 1, 4, 5, 2, 3, 6, 7}, 2, 4)
		wefttest.Holds(t, results[1], []float64{0, 4, 1, 5, 2, 6, 3, 7}, 2, 4)
		wefttest.Holds(t, results[2], []float64{4, 5, 6, 7, 4, 5, 6, 7}, 2, 4)
		wefttest.Holds(t, must(program.Run(t.Context(), counting(3, 4)))[3], []float64{3, 3, 3}, 3, 1)
		wefttest.Refused(t, failure(program.Run(t.Context(), counting(0, 4))), nil, "rows is 0")
	})
}

func TestPoliciesBindAtReinterpret(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		g := graph.New(dev)
		x := g.Input("x", floats(1, 2, 3))
		padded := x.WithPolicy(func(d tensor.Desc) tensor.Desc { d.Strides = []int{8, 4, 1}; return d })
		g.SetPolicy(tensor.InterleavedChannel)
		interleaved := x.Identity()
		g.SetPolicy(nil)
		repeated := x.Reinterpret(tensor.Desc{Sizes: []int{2, 2}, Strides: []int{0, 1}})
		results := must(compiled(t, interleaved, interleaved.Reinterpret(floats(6)), padded.Reinterpret(tensor.Desc{Sizes: []int{2}, Strides: []int{5}}),
			repeated, repeated.Reinterpret(floats(6)), x.Reinterpret(tensor.Describe(tensor.Uint16, 4))).Run(t.Context(), counting(1, 2, 3)))
		wefttest.Holds(t, results[0], []float64{0, 1, 2, 3, 4, 5}, 1, 2, 3)
		wefttest.Holds(t, results[1], []float64{0, 3, 1, 4, 2, 5}, 6)
		wefttest.Holds(t, results[2], []float64{0, 4}, 2)
		wefttest.Holds(t, results[3], []float64{0, 1, 0, 1}, 2, 2)
		wefttest.Holds(t, results[4], []float64{0, 1, 2, 3, 4, 5}, 6)
		wefttest.Holds(t, results[5], []float64{0, 0, 0, 0x3f80}, 4)
	})
}

func TestAssignmentsReadTheOldContents(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		first, second := wefttest.Closing(t, must(dev.Upload(counting(2, 2)))), wefttest.Closing(t, must(dev.Upload(must(tensor.Zeros(tensor.Float32, 2, 2)))))
		g := graph.New(dev)
		a, b := g.Parameter("a", first), g.Parameter("b", second)
		step := compiled(t, a.Assign(b.Offset(10)), b.Assign(a.Transpose()), a.Add(b))
		wefttest.Holds(t, must(step.Run(t.Context()))[2], []float64{0, 1, 2, 3}, 2, 2)
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() { must(step.Run(t.Context())) })
		}
		group.Wait()
		wefttest.Holds(t, first, []float64{30, 30, 30, 30}, 2, 2)
		wefttest.Holds(t, second, []float64{20, 22, 21, 23}, 2, 2)
		wefttest.Refused(t, failure(g.Compile(a.Assign(b), a.Assign(a))), weft.ErrInvalid, `"a" again`)
		require.NoError(t, second.Close())
		wefttest.Refused(t, failure(step.Run(t.Context())), weft.ErrClosed)
	})
}

func TestTensorsOnTheDevice(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		g := graph.New(dev)
		end := g.Scope("outer")
		g.Scope("inner")()
		g.Scope("double")
		program := compiled(t, g.Input("x", floats(tensor.Dynamic)).Scale(2))
		end()
		into, names := wefttest.Closing(t, must(dev.NewTensor(tensor.Float32, 3))), ""
		require.NoError(t, dev.Close())
		twice := wefttest.Closing(t, must(program.RunWith(t.Context(), weft.RunOptions{OnDevice: true}, counting(3)))[0])
		must(program.RunWith(t.Context(), weft.RunOptions{Into: []*tensor.Tensor{into}, Profile: func(k weft.KernelRun) {
			names += k.Name
			wefttest.Refused(t, program.Close(), weft.ErrBusy)
			wefttest.Refused(t, twice.Close(), weft.ErrBusy)
		}}, twice))
		if wefttest.Holds(t, into, []float64{0, 4, 8}, 3); twice.Bytes() != nil || !strings.Contains(names, "outer/double") {
			t.Errorf("got %v from the kernels %q", twice, names)
		}
	})
}

func TestProgramsKeepToABudget(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		g := graph.New(dev)
		x := g.Input("x", floats(tensor.Dynamic))
		program := compiled(t, x.Unsqueeze(1).Add(x))
		wefttest.Refused(t, failure(program.RunWith(t.Context(), weft.RunOptions{OnDevice: true}, counting(1000))), weft.ErrOutOfMemory, "budget")
		for range 3 { // Each input is other memory, so that the recording is revised.
			input := wefttest.Closing(t, must(dev.Upload(counting(2))))
			wefttest.Holds(t, must(program.Run(t.Context(), input))[0], []float64{0, 1, 1, 2}, 2, 2)
		}
	}, weft.WithMemoryBudget(1<<20))
}

func TestWrongRuns(t *testing.T) {
	g := graph.New(wefttest.Open(t, "cpu"))
	rows := floats(0, 2).WithSymbol(0, "rows")
	program := compiled(t, g.Input("x", rows).Add(g.Input("y", rows)))
	program.SetName("sum")
	foreign, x := wefttest.Closing(t, must(wefttest.Open(t, "cpu").Upload(counting(3, 2)))), counting(3, 2)
	for want, inputs := range map[string][]*tensor.Tensor{
		`"sum": input 1, "y", is missing; it must be float32[rows 2]`: {x},
		"given 3 inputs; it takes 2":                                  {x, x, x},
		`"y" is float32[4 2]; it must be float32[rows 2] (rows is 3)`: {x, counting(4, 2)},
		`"x" is int64[3 2]; it must be float32[rows 2]`:               {must(x.Convert(tensor.Int64)), x},
		"input 1, float32[3 2], lies on another device":               {x, foreign},
	} {
		wefttest.Refused(t, failure(program.Run(t.Context(), inputs...)), weft.ErrInvalid, want)
	}
	require.NoError(t, program.Close())
	wefttest.Refused(t, failure(program.Run(t.Context(), x, x)), weft.ErrClosed, `"sum"`)
}

func TestFirstErrorIsKeptWithItsPlace(t *testing.T) {
	g := graph.New(wefttest.Open(t, "cpu"))
	x, y := g.Input("x", floats(2, 3)), g.Input("y", floats(4))
	defer g.Scope("layer")()
	_, file, line, _ := runtime.Caller(0)
	sum := x.Add(y)
	later := sum.Reshape(7).Transpose(5).Reinterpret(floats(1)).Mul(sum.Like(2)).Assign(sum).WithPolicy(tensor.Packed).Size(9, 0)
	wefttest.Refused(t, failure(g.Compile(later)), weft.ErrInvalid, fmt.Sprintf("%s:%d", file, line+1), `Add "layer"`, "float32[2 3]", "float32[4]", "broadcast")
}

func TestMisuseIsAnError(t *testing.T) {
	type expr = graph.Expr
	dev := wefttest.Open(t, "cpu")
	onDevice := wefttest.Closing(t, must(dev.Upload(counting(2))))
	for want, build := range map[string]func(x expr) expr{
		"zero Expr":               func(x expr) expr { return x.Add(expr{}.Sqrt()) },
		"to take sizes from":      func(x expr) expr { return x.ReshapeLike(expr{}) },
		"another graph":           func(x expr) expr { return x.Add(graph.New(dev).Scalar(tensor.Float32, 1)) },
		"weft.Open":               func(x expr) expr { return x.Add(graph.New(nil).Scalar(tensor.Float32, 1)) },
		`input "bad": Type`:       func(x expr) expr { return x.Graph().Input("bad", tensor.Desc{}) },
		"tensor is nil":           func(x expr) expr { return x.Graph().Constant(nil) },
		"0.5; it must be a value": func(x expr) expr { return x.Cast(tensor.Int32).Like(0.5) },
		"6 elements":              func(x expr) expr { return x.Reshape(4, -1) },
		"only one may be":         func(x expr) expr { return x.Reshape(-1, -1) },
		"the axis is 2":           func(x expr) expr { return x.Unflatten(2, 1) },
		"must not come after":     func(x expr) expr { return x.Flatten(1, 0) },
		"each of the 2 axes":      func(x expr) expr { return x.Transpose(0) },
		"total of 24":             func(x expr) expr { return x.Reinterpret(floats(7)) },
		"keep Type and Sizes":     func(x expr) expr { return x.WithPolicy(func(tensor.Desc) tensor.Desc { return floats(6) }) },
		"Device.Upload":           func(x expr) expr { return x.Graph().Parameter("w", counting(2)) },
		"no Parameter":            func(x expr) expr { return x.Assign(x) },
		"it must be float32[2]":   func(x expr) expr { return x.Graph().Parameter("w", onDevice).Assign(x) },
		"*op.Abs":                 func(x expr) expr { return x.Graph().Apply(&op.Abs{}, x) },
		"2 outputs were asked":    func(x expr) expr { return x.Graph().ApplyAll(op.Abs{}, make([]tensor.Desc, 2), x)[1] },
		`the symbol "n"`: func(x expr) expr {
			return x.Graph().ApplyAll(op.FillValueConstant{}, []tensor.Desc{floats(0).WithSymbol(0, "n")})[0]
		},
	} {
		g := graph.New(dev)
		wefttest.Refused(t, failure(g.Compile(build(g.Input("x", floats(2, 3))))), weft.ErrInvalid, want, "graph_test.go:")
	}
}

func TestCappedDeviceNamesTheLevel(t *testing.T) {
	dev := wefttest.Open(t, "cpu", weft.WithMaxLevel(weft.Level4_0))
	build := func(operator op.Operator, descs ...tensor.Desc) error {
		g := graph.New(dev)
		var inputs []graph.Expr
		for _, desc := range descs {
			inputs = append(inputs, g.Input("x", desc))
		}
		g.Apply(operator, inputs...)
		return g.Err()
	}
	require.NoError(t, build(op.LogicalLessThan{}, floats(tensor.Dynamic, 3), floats()))
	wefttest.Refused(t, build(op.Gelu{}, floats(2)), weft.ErrUnsupported, "Gelu", "needs level 5_1")
	wefttest.Refused(t, build(op.Add{}, tensor.Describe(tensor.Int8, 2, 3), tensor.Describe(tensor.Int8, 3)), weft.ErrUnsupported, "Add", "needs level")
}

func TestThroughTheExplicitLayer(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		g := graph.New(dev)
		x := g.Input("x", tensor.Desc{Type: tensor.Float32, Sizes: []int{1, 2, 2}, Strides: []int{0, 4, 1}})
		bias := g.Input("bias", tensor.Desc{Type: tensor.Float32, Sizes: []int{2}, Owned: true})
		operator := must(g.Operator(x.Add(bias).WithPolicy(tensor.InterleavedChannel), x.Reinterpret(floats(4)).Neg()))
		built := wefttest.Closing(t, must(operator.Compile(0)))

		buffer := func(data []byte) weft.Range {
			b := wefttest.Closing(t, must(dev.NewBuffer(len(data), weft.DeviceMemory)))
			require.NoError(t, b.Write(0, data))
			return b.All()
		}
		results := counting(8)
		output, persistent := buffer(results.Bytes()).Buffer, buffer(make([]byte, built.BindingProperties().PersistentBytes))
		setup, table := must(dev.NewBindingTable(must(dev.NewInitializer(built)))), must(dev.NewBindingTable(built))
		list := wefttest.Closing(t, must(dev.NewCommandList(weft.OneTime)))
		require.NoError(t, setup.BindOwnedInputs(0, weft.Range{}, buffer(tensor.Vector[float32](10, 20).Bytes())), setup.BindOutputs(persistent),
			table.BindInputs(buffer(counting(6).Bytes()), weft.Range{}), table.BindOutputs(output.Slice(0, 16), output.Slice(16, 16)), table.BindPersistent(persistent),
			list.Begin(), list.Dispatch(setup), list.Barrier(), list.Dispatch(table), list.End(), list.Run(t.Context()), output.Read(0, results.Bytes()))
		wefttest.Holds(t, results, slices.Concat([]float64{10, 14, 21, 25}, []float64{0, -1, -2, -3}), 8)

		wefttest.Refused(t, failure(g.Operator(g.Parameter("w", wefttest.Closing(t, must(dev.Upload(results)))).Neg())), weft.ErrInvalid, `"w" is a Parameter`)
		wefttest.Refused(t, failure(g.Operator(g.Input("free", floats(tensor.Dynamic)))), weft.ErrInvalid, "input 2", "fixed")
	})
}

func TestAnOperatorsSlicesMayBeUsedAgain(t *testing.T) {
	g := graph.New(wefttest.Open(t, "cpu"))
	x, axes := g.Constant(must(tensor.FromSlice([]float32{1, 2, 3, 4}, 2, 2))), []int{0}
	scale := &op.ScaleBias{Scale: 10}
	columns := g.Apply(op.Identity{ScaleBias: scale}, x.Sum(axes...))
	axes[0], scale.Scale = 1, 100
	rows := g.Apply(op.Identity{ScaleBias: scale}, x.Sum(axes...))
	results := must(compiled(t, columns, rows).Run(t.Context()))
	wefttest.Holds(t, results[0], []float64{40, 60}, 1, 2)
	wefttest.Holds(t, results[1], []float64{300, 700}, 2, 1)
}

func TestRoomToGrowYieldsToTheBudget(t *testing.T) {
	g := graph.New(wefttest.Open(t, "cpu", weft.WithMemoryBudget(1<<20)))
	x := g.Input("x", floats(tensor.Dynamic))
	sums := x.Unsqueeze(1).Add(x).CumulativeSum(op.CumulativeSummation{Axis: 1}) // The scan is stored: 4n² bytes.
	program := compiled(t, sums.Reduce(op.ReduceMax))
	for _, n := range []int{440, 470, 480} {
		wefttest.Holds(t, must(program.Run(t.Context(), counting(n)))[0], []float64{float64(3 * n * (n - 1) / 2)}, 1, 1)
	}
}

// NVIDIA's Vulkan driver moved the load after the store while the old contents were bound as read-only.
func TestAKernelReadsWhatItOverwrites(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		g := graph.New(dev)
		x := g.Parameter("x", wefttest.Closing(t, must(dev.Upload(tensor.Vector[int32](-8, 5)))))
		zero := x.Sub(x)
		results := must(compiled(t, x.Assign(zero), x.Sub(zero)).Run(t.Context()))
		wefttest.Holds(t, results[0], []float64{0, 0}, 2)
		wefttest.Holds(t, results[1], []float64{-8, 5}, 2)
	})
}
