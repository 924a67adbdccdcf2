package exec_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func apply(g *node.Graph, operator any, inputs ...*node.Value) *node.Value {
	return require.Must(lower.Add(g, &node.Node{Op: operator, Name: "step", Inputs: inputs}))[0]
}

func floats(shape ...sym.Expr) node.Type { return node.Type{Elem: tensor.Float32, Shape: shape} }

func compile(t *testing.T, d *exec.Device, g *node.Graph) func(inputs ...*tensor.Tensor) []*tensor.Tensor {
	p := require.Must(exec.Compile(d, g, exec.Options{}))
	t.Cleanup(p.Close)
	return func(inputs ...*tensor.Tensor) []*tensor.Tensor {
		return require.Must(p.Run(t.Context(), inputs, exec.RunOptions{}))
	}
}

func want(t *testing.T, x *tensor.Tensor, values ...float64) {
	t.Helper()
	if got := require.Must(x.Float64s()); !slices.Equal(got, values) {
		t.Errorf("got %v, want %v", got, values)
	}
}

func TestReplacedInputsAreReadBeforeTheyAreWritten(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		g, three := &node.Graph{}, sym.Const(3)
		a, b, c := g.AddInput("a", floats(three)), g.AddInput("b", floats(three)), g.AddInput("c", floats(three))
		reversed := apply(g, lower.Window{Starts: sym.Consts(2), Shape: sym.Consts(3), Steps: []int{-1}}, c.Value)
		g.Outputs = []node.Output{{Value: apply(g, op.Add{}, a.Value, b.Value), Replaces: a}, {Value: a.Value, Replaces: b}, {Value: reversed, Replaces: c}}
		run := compile(t, d, g)
		x, y, z := require.Must(d.Upload(tensor.Vector[float32](1, 2, 3))), tensor.Vector[float32](10, 20, 30), tensor.Vector[float32](7, 8, 9)
		for range 3 {
			run(x, y, z)
		}
		want(t, x, 23, 46, 69)
		want(t, y, 12, 24, 36)
		want(t, z, 9, 8, 7)
	})
}

func TestCacheIsUpdatedWithoutACopy(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		g := &node.Graph{}
		cache := g.AddInput("cache", floats(sym.Const(4)))
		at, entry := g.AddInput("at", node.Type{Elem: tensor.Int64, Shape: sym.Consts(1)}), g.AddInput("entry", floats(sym.Const(1)))
		updated := apply(g, op.ScatterElements{}, cache.Value, at.Value, entry.Value)
		g.Outputs = []node.Output{{Value: apply(g, op.Reduce{Function: op.ReduceSum}, updated)}, {Value: updated, Replaces: cache}}
		p := require.Must(exec.Compile(d, g, exec.Options{}))
		defer p.Close()
		if kernels := require.Must(p.Kernels(nil)); len(kernels) != 2 {
			t.Errorf("%d kernels, want the write and the sum: %v", len(kernels), kernels)
		}
		state := tensor.Vector[float32](1, 2, 3, 4)
		outputs := require.Must(p.Run(t.Context(), []*tensor.Tensor{state, tensor.Vector[int64](2), tensor.Vector[float32](30)}, exec.RunOptions{}))
		want(t, outputs[0], 37)
		want(t, state, 1, 2, 30, 4)
	})
}

func TestLoopCarriesAGrowingValueThroughABranch(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		branch := func(operator any) *node.Graph {
			g := &node.Graph{}
			g.AddOutputs(apply(g, operator, g.AddInput("x", floats(sym.NewSize("n").Expr())).Value))
			return g
		}
		integer, truth := node.Type{Elem: tensor.Int64}, node.Type{Elem: tensor.Bool}
		body := &node.Graph{}
		turn, again, x := body.AddInput("turn", integer), body.AddInput("again", truth), body.AddInput("x", floats(sym.NewSize("m").Expr()))
		first := apply(body, op.LogicalEquals{}, turn.Value, apply(body, lower.Number{Type: tensor.Int64, Value: sym.Const(0)}))
		choice := &node.Node{Op: node.If{}, Inputs: []*node.Value{first, x.Value}, Regions: []*node.Graph{branch(op.Negate{}), branch(op.Abs{})}}
		grown := apply(body, op.Join{}, x.Value, body.Append(choice, x.Type)[0])
		body.AddOutputs(again.Value, grown, turn.Value)

		g := &node.Graph{}
		inputs := []*node.Value{g.AddInput("turns", integer).Value, nil, g.AddInput("start", floats(sym.Const(1))).Value}
		g.AddOutputs(g.Append(&node.Node{Op: node.Loop{Carried: 1}, Inputs: inputs, Regions: []*node.Graph{body}},
			floats(sym.NewSize("final").Expr()), node.Type{Elem: tensor.Int64, Shape: []sym.Expr{sym.NewSize("count").Expr()}})...)
		run := compile(t, d, g)
		outputs := run(tensor.Scalar[int64](3), tensor.Vector[float32](5))
		want(t, outputs[0], 5, -5, 5, 5, 5, 5, 5, 5)
		want(t, outputs[1], 0, 1, 2)
		outputs = run(tensor.Scalar[int64](0), tensor.Vector[float32](5))
		want(t, outputs[0], 5)
		want(t, outputs[1])
	})
}

func TestMeasuredSizeShapesLaterNodes(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		g, kept := &node.Graph{}, sym.NewSize("kept")
		x, count := g.AddInput("x", floats(sym.Const(3))), g.AddInput("count", node.Type{Elem: tensor.Int32})
		negated := apply(g, op.Negate{}, x.Value)
		g.Append(&node.Node{Op: node.Measure{Sizes: []*sym.Var{kept}}, Inputs: []*node.Value{apply(g, op.Abs{}, count.Value)}})
		g.AddOutputs(apply(g, lower.Window{Starts: sym.Consts(0), Shape: []sym.Expr{kept.Expr()}, Steps: []int{1}}, negated))
		p := require.Must(exec.Compile(d, g, exec.Options{}))
		defer p.Close()
		run := func(n int32) ([]*tensor.Tensor, error) {
			return p.Run(t.Context(), []*tensor.Tensor{tensor.Vector[float32](1, 2, 3), tensor.Scalar(n)}, exec.RunOptions{})
		}
		want(t, require.Must(run(-2))[0], -1, -2)
		want(t, require.Must(run(0))[0])
		if _, err := run(4); !errors.As(err, new(*exec.SizeError)) || !strings.Contains(err.Error(), "kept is 4") {
			t.Errorf("got %v, want a size error that gives the size", err)
		}
	})
}

func TestBadIndexIsAnErrorAndTheProgramStaysUsable(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		g := &node.Graph{}
		table, ids := g.AddInput("table", floats(sym.Const(3))), g.AddInput("ids", node.Type{Elem: tensor.Int64, Shape: sym.Consts(2)})
		g.AddOutputs(apply(g, lower.Checked(op.Gather{}, ""), table.Value, ids.Value))
		p := require.Must(exec.Compile(d, g, exec.Options{}))
		defer p.Close()
		run := func(ids ...int64) ([]*tensor.Tensor, error) {
			return p.Run(t.Context(), []*tensor.Tensor{tensor.Vector[float32](1, 2, 3), tensor.Vector(ids...)}, exec.RunOptions{})
		}
		if _, err := run(0, 1<<32); !errors.As(err, new(*exec.FaultError)) || !strings.Contains(err.Error(), `"step"`) {
			t.Errorf("got %v, want a fault that names the node", err)
		}
		want(t, require.Must(run(2, -3))[0], 3, 1)
	})
}

func TestConcurrentRunsWithMixedSizes(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		g := &node.Graph{}
		x := g.AddInput("x", floats(sym.NewSize("n").Expr()))
		g.AddOutputs(apply(g, op.Reduce{Function: op.ReduceSum}, apply(g, op.CumulativeSummation{}, x.Value)))
		run := compile(t, d, g)
		var group sync.WaitGroup
		for worker := range 8 {
			group.Go(func() {
				for i := range 5 {
					n := (worker*7 + i*13) % 40
					want(t, run(tensor.Vector(slices.Repeat([]float32{1}, n)...))[0], float64(n*(n+1)/2))
				}
			})
		}
		group.Wait()
	})
}

// counting counts what a device is asked to make.
type counting struct {
	backend.Device
	kernels, allocations int
}

func (c *counting) Load(kernels []*ir.Kernel) ([]backend.Kernel, error) {
	c.kernels += len(kernels)
	return c.Device.Load(kernels)
}

func (c *counting) Allocate(bytes int, place backend.Place) (backend.Memory, error) {
	c.allocations++
	return c.Device.Allocate(bytes, place)
}

func TestLengthsShareKernelsAndMemory(t *testing.T) {
	counts := &counting{Device: require.Must(cpu.Driver{}.Open(0, backend.Options{}))}
	d := exec.NewDevice(counts)
	t.Cleanup(func() { _ = d.Close() })
	g := &node.Graph{}
	x := g.AddInput("x", floats(sym.NewSize("n").Expr(), sym.Const(8)))
	g.AddOutputs(apply(g, op.Softmax{}, apply(g, op.Gemm{TransB: true}, x.Value, x.Value)))
	run := compile(t, d, g)
	for _, n := range []int{128, 127} {
		run(require.Must(tensor.Zeros(tensor.Float32, n, 8)))
	}
	before := *counts
	for n := 65; n < 127; n++ {
		run(require.Must(tensor.Zeros(tensor.Float32, n, 8)))
	}
	if counts.kernels > before.kernels+4 || counts.allocations > before.allocations {
		t.Errorf("62 shorter lengths took %d more kernels and %d more allocations", counts.kernels-before.kernels, counts.allocations-before.allocations)
	}
}

func TestForeseenStepsMakeNothing(t *testing.T) {
	counts := &counting{Device: require.Must(cpu.Driver{}.Open(0, backend.Options{}))} // To exec this is no host device, so it works ahead as on a GPU.
	d := exec.NewDevice(counts)
	defer d.Close()
	g := &node.Graph{}
	x := g.AddInput("x", floats(sym.NewSize("n").Expr(), sym.Const(8)))
	g.AddOutputs(apply(g, op.Reduce{Function: op.ReduceSum}, apply(g, op.Gemm{TransB: true}, x.Value, x.Value)))
	p := require.Must(exec.Compile(d, g, exec.Options{}))
	defer p.Close()
	var early counting
	for n := 9; n <= 200; n++ {
		ones := require.Must(tensor.FromSlice(slices.Repeat([]float32{1}, n*8), n, 8))
		want(t, require.Must(p.Run(t.Context(), []*tensor.Tensor{ones}, exec.RunOptions{StepsAhead: 200 - n}))[0], float64(8*n*n))
		if n == 10 {
			early = *counts
		}
	}
	if counts.kernels != early.kernels || counts.allocations != early.allocations {
		t.Errorf("after two steps, %d more kernels and %d more allocations", counts.kernels-early.kernels, counts.allocations-early.allocations)
	}
}

func TestOverwrittenTensorCannotBeAnotherInput(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		g, three := &node.Graph{}, sym.Const(3)
		state, x := g.AddInput("state", floats(three)), g.AddInput("x", floats(three))
		g.Outputs = []node.Output{{Value: apply(g, lower.Window{Starts: sym.Consts(2), Shape: sym.Consts(3), Steps: []int{-1}}, x.Value), Replaces: state}}
		p := require.Must(exec.Compile(d, g, exec.Options{}))
		defer p.Close()
		both := require.Must(d.Upload(tensor.Vector[float32](1, 2, 3)))
		defer both.Close()
		if _, err := p.Run(t.Context(), []*tensor.Tensor{both, both}, exec.RunOptions{}); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), `"x" shares`) {
			t.Errorf("got %v, want a refusal that names the input", err)
		}
		want(t, both, 1, 2, 3)
	})
}

func TestUnreadNodesStillGiveAndCheckSizes(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		g, n, chosen := &node.Graph{}, sym.NewSize("n").Expr(), sym.NewSize("chosen").Expr()
		cond, x := g.AddInput("cond", node.Type{Elem: tensor.Bool}), g.AddInput("x", floats(n))
		apply(g, op.Add{}, x.Value, g.AddInput("y", floats(sym.Const(3))).Value)
		branch := func(copies int) *node.Graph {
			g := &node.Graph{}
			g.AddOutputs(apply(g, op.Join{}, slices.Repeat([]*node.Value{g.AddInput("x", x.Type).Value}, copies)...))
			return g
		}
		g.Append(&node.Node{Op: node.If{}, Inputs: []*node.Value{cond.Value, x.Value}, Regions: []*node.Graph{branch(2), branch(1)}}, floats(chosen))
		g.AddOutputs(apply(g, lower.Number{Type: tensor.Int64, Value: chosen}))
		p := require.Must(exec.Compile(d, g, exec.Options{}))
		defer p.Close()
		run := func(x ...float32) ([]*tensor.Tensor, error) {
			return p.Run(t.Context(), []*tensor.Tensor{tensor.Scalar(true), tensor.Vector(x...), tensor.Vector[float32](1, 2, 3)}, exec.RunOptions{})
		}
		want(t, require.Must(run(1, 2, 3))[0], 6)
		if _, err := run(1, 2); !errors.As(err, new(*exec.SizeError)) {
			t.Errorf("sizes 2 and 3 were added, with the error %v", err)
		}
	})
}

// The processor's schedule scales a copy of A in each run, which it must make from the initialised A.
func TestFixedInputIsNotReadByRuns(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		g := &node.Graph{}
		a := g.AddInput("a", node.Type{Elem: tensor.Uint8, Shape: sym.Consts(3, 2)})
		scale, b := g.AddInput("scale", floats(sym.Consts(1, 1)...)), g.AddInput("b", floats(sym.Consts(2, 3)...))
		a.Fixed = true
		g.AddOutputs(apply(g, op.Gemm{}, apply(g, op.Dequantize{}, a.Value, scale.Value), b.Value))
		f := require.Must(exec.CompileFixed(d, g, exec.Options{}))
		defer f.Close()
		inputs := [][]byte{{1, 2, 3, 4, 5, 6}, tensor.Vector[float32](10).Bytes(), tensor.Vector[float32](1, 0, 1, 0, 1, 1).Bytes()}
		y := require.Must(tensor.Zeros(tensor.Float32, 3, 3))
		if err := f.RunOnHost(t.Context(), inputs, [][]byte{y.Bytes()}); err != nil {
			t.Fatal(err)
		}
		want(t, y, 10, 20, 30, 30, 40, 70, 50, 60, 110)
	})
}

// Schedules read past the copies that give operands their layout, but a run must never reach a Fixed input.
func TestFixedOperandsOfLayers(t *testing.T) {
	type operand struct {
		elem  tensor.DType
		shape []int
		fixed bool
	}
	const u8, f32, f64 = tensor.Uint8, tensor.Float32, tensor.Float64
	for name, c := range map[string]struct {
		operator any
		operands []operand // Every element is 1.
		want     float64
	}{
		"weights whose zero point is given to each run": {op.MatrixMultiplyInteger{},
			[]operand{{u8, []int{3, 4}, false}, {}, {u8, []int{4, 5}, true}, {u8, nil, false}}, 0},
		"a pointwise filter": {op.Convolution{},
			[]operand{{f64, []int{1, 4, 6, 6}, false}, {f64, []int{5, 4, 1, 1}, true}}, 4},
		"an image under a depthwise filter": {op.Convolution{GroupCount: 2},
			[]operand{{f32, []int{1, 2, 4, 40}, true}, {f32, []int{2, 1, 3, 3}, false}}, 9},
		"an image under a pointwise filter": {op.Convolution{},
			[]operand{{f32, []int{1, 4, 6, 6}, true}, {f32, []int{5, 4, 1, 1}, false}}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			devicetest.Each(t, func(t *testing.T, d *exec.Device) {
				g := &node.Graph{}
				values := make([]*node.Value, len(c.operands))
				var inputs [][]byte
				for i, o := range c.operands {
					if o.elem == 0 {
						continue
					}
					in := g.AddInput("x", node.Type{Elem: o.elem, Shape: sym.Consts(o.shape...)})
					in.Fixed = o.fixed
					values[i] = in.Value
					count, _ := sym.Product(in.Shape).Int()
					inputs = append(inputs, slices.Repeat(require.Must(tensor.Scalar(1.0).Convert(o.elem)).Bytes(), count))
				}
				g.AddOutputs(apply(g, c.operator, values...))
				f := require.Must(exec.CompileFixed(d, g, exec.Options{}))
				defer f.Close()
				shape, _ := sym.Ints(g.Outputs[0].Shape)
				y := require.Must(tensor.Zeros(g.Outputs[0].Elem, shape...))
				require.NoError(t, f.RunOnHost(t.Context(), inputs, [][]byte{y.Bytes()}))
				if got := require.Must(y.Float64s()); slices.Min(got) != c.want || slices.Max(got) != c.want {
					t.Errorf("got %v, want %v in each", got, c.want)
				}
			})
		})
	}
}

// Only huge tensors need 64-bit indices, so one huge number asks for them here.
func TestRowSumWithWideIndices(t *testing.T) {
	const outer, middle, inner, huge = 112, 6, 31, 1 << 40
	x, sums := make([]float32, outer*middle*inner), make([]float64, 2)
	for at := range x {
		x[at] = float32(at % 251)
		if row := at / inner % middle; row < len(sums) {
			sums[row] += float64(x[at])
		}
	}
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		g := &node.Graph{}
		g.AddOutputs(apply(g, lower.Formula{Name: "sum", Rule: func(c *lower.Context) []*loop.Tensor {
			return []*loop.Tensor{loop.Map(tensor.Float32, sym.Consts(len(sums)), func(i []sym.Expr) *loop.Expr {
				row := loop.AsIndex(loop.Number(tensor.Int64, i[0].AddInt(huge)).Plus(-huge), sym.Const(len(sums)))
				return loop.Sum(sym.Consts(outer, inner), func(r []sym.Expr) *loop.Expr { return c.Inputs[0].At(r[0], row, r[1]) })
			})}
		}}, g.AddInput("x", floats(sym.Const(outer), sym.NewSize("n").Expr(), sym.Const(inner))).Value))
		want(t, compile(t, d, g)(require.Must(tensor.FromSlice(x, outer, middle, inner)))[0], sums...)
	})
}
