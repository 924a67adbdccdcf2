package exec_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/internal/test/ptxtest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// update computes the next value of its first input.
type update struct {
	inputs []*tensor.Tensor
	next   func(g *node.Graph, x []*node.Value) *node.Value
}

// cycle returns a tensor that counts from 0 to period-1 again and again. Such numbers add up exactly, in any order.
func cycle(elem tensor.DType, period int, shape ...int) *tensor.Tensor {
	x := require.Must(tensor.Zeros(tensor.Int32, shape...))
	values := require.Must(tensor.Values[int32](x))
	for i := range values {
		values[i] = int32(i % period)
	}
	return require.Must(x.Convert(elem))
}

// updateBy applies an operator to the inputs from first on.
func updateBy(operator any, first int, inputs ...*tensor.Tensor) update {
	return update{inputs, func(g *node.Graph, x []*node.Value) *node.Value { return apply(g, operator, x[first:]...) }}
}

// scatterOfRows has no check of its own, so it is written in place. With no operator to combine by, it replaces.
func scatterOfRows(elem tensor.DType, combine ir.Op, rows, steps, width int) update {
	rule := func(c *lower.Context) []*loop.Tensor {
		table, targets, values := c.Inputs[0], c.Inputs[1], c.Inputs[2]
		step := func(self *loop.Tensor, column, step []sym.Expr) []loop.Write {
			at := []sym.Expr{loop.ClampedIndex(targets.At(step[0]), table.Shape[0]), column[0]}
			value := values.At(step[0], column[0])
			if combine != "" {
				value = loop.Apply(combine, self.At(at...), value)
			}
			return []loop.Write{{Index: at, Value: value}}
		}
		return []*loop.Tensor{loop.Updated(table, table.Shape[1:], targets.Shape, step)}
	}
	table := cycle(elem, 3, rows, width)
	targets := cycle(tensor.Int32, rows, steps)
	return updateBy(lower.Formula{Name: "scatter", Rule: rule}, 0, table, targets, cycle(elem, 5, steps, width))
}

// updates has one for each schedule that a store may get while it waits for the verdict.
func updates() map[string]update {
	const f32 = tensor.Float32
	overwrite := func(elem tensor.DType, size int) update {
		return updateBy(op.Identity{}, 1, cycle(elem, 2, size), cycle(elem, 5, size))
	}
	transpose := lower.Transpose{Order: []int{1, 0}}
	squares := []*tensor.Tensor{cycle(f32, 3, 70, 70), cycle(f32, 11, 70, 70)}
	addTransposed := func(g *node.Graph, x []*node.Value) *node.Value {
		return apply(g, op.Add{}, x[0], apply(g, transpose, x[1]))
	}
	pool := op.MaxPooling{WindowSize: []int{3, 3}}
	return map[string]update{
		"one element":         updateBy(op.Identity{}, 1, tensor.Vector[float32](1), tensor.Vector[float32](2)),
		"vectors and a tail":  overwrite(f32, 1<<16+3),
		"halves":              overwrite(tensor.Float16, 37),
		"bytes":               overwrite(tensor.Uint8, 37),
		"bools":               updateBy(op.LogicalNot{}, 1, cycle(tensor.Bool, 2, 64), cycle(tensor.Bool, 2, 64)),
		"long words":          overwrite(tensor.Int64, 37),
		"old halves":          updateBy(op.Add{}, 0, cycle(tensor.BFloat16, 3, 40), cycle(tensor.BFloat16, 5, 40)),
		"old bytes":           updateBy(op.Add{}, 0, cycle(tensor.Int8, 3, 37), cycle(tensor.Int8, 5, 37)),
		"transposed":          updateBy(transpose, 1, squares...),
		"old and transposed":  {squares, addTransposed},
		"aside":               updateBy(transpose, 0, squares[1]),
		"pieces":              updateBy(op.Join{}, 1, cycle(f32, 3, 30), cycle(f32, 5, 13), cycle(f32, 7, 17)),
		"window":              updateBy(pool, 1, cycle(f32, 3, 1, 2, 32, 32), cycle(f32, 101, 1, 2, 34, 34)),
		"short sums":          updateBy(op.Reduce{Function: op.ReduceSum, Axes: []int{1}}, 1, cycle(f32, 2, 40, 1), cycle(f32, 5, 40, 3)),
		"scatter in order":    scatterOfRows(f32, ir.Add, 5, 7, 70),
		"sorted scatter":      scatterOfRows(f32, "", 50, 100, 3),
		"sorted sums":         scatterOfRows(f32, ir.Add, 50, 100, 3),
		"elected scatter":     scatterOfRows(f32, "", 50, 1100, 1),
		"atomic sums":         scatterOfRows(tensor.Int32, ir.Add, 50, 1100, 1),
		"exact sums":          scatterOfRows(f32, ir.Add, 50, 1100, 1),
		"sums in shared rows": scatterOfRows(f32, ir.Add, 4, 100, 40),
	}
}

// check runs the update beside a look-up that fails twice, then works, and then fails again.
func (u update) check(t *testing.T, d *exec.Device) {
	g := &node.Graph{}
	var values []*node.Value
	for _, x := range u.inputs {
		values = append(values, g.AddInput("x", node.Type{Elem: x.DType(), Shape: sym.Consts(x.Shape()...)}).Value)
	}
	g.AddOutputs(u.next(g, values))
	updated := compile(t, d, g)(u.inputs...)[0]
	if bytes.Equal(updated.Bytes(), u.inputs[0].Bytes()) {
		t.Fatal("the update changes nothing")
	}

	g.Outputs[0].Replaces = g.Inputs[0]
	g.AddOutputs(checkedLookUp(g))
	p := require.Must(exec.Compile(d, g, exec.Options{}))
	defer p.Close()
	state := require.Must(d.Upload(u.inputs[0]))
	defer state.Close()
	expected := u.inputs[0]
	for _, id := range []int32{1, -1, 0, 1} {
		inputs := slices.Concat([]*tensor.Tensor{state}, u.inputs[1:], []*tensor.Tensor{tensor.Vector(id)})
		_, err := p.Run(t.Context(), inputs, exec.RunOptions{})
		if id == 0 {
			require.NoError(t, err)
			expected = updated
		} else if !errors.As(err, new(*exec.FaultError)) {
			t.Fatalf("the id %d gave %v", id, err)
		}
		if !bytes.Equal(require.Must(state.Host()).Bytes(), expected.Bytes()) {
			t.Fatalf("the state is wrong after the id %d", id)
		}
	}
}

// checkedLookUp adds an input of one id, and returns a value that fails the run unless that is 0.
func checkedLookUp(g *node.Graph) *node.Value {
	id := g.AddInput("id", node.Type{Elem: tensor.Int32, Shape: sym.Consts(1)}).Value
	return apply(g, lower.LookUp(op.Gather{}), id, id)
}

func TestEveryScheduleWaitsForTheVerdict(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		for name, u := range updates() {
			devicetest.Sampled(t, name, func(t *testing.T) { u.check(t, d) })
		}
	})
}

// collector keeps the kernels that its device is given.
type collector struct {
	backend.Device
	kernels []*ir.Kernel
}

func (c *collector) Load(sources []*ir.Kernel) ([]backend.Kernel, error) {
	c.kernels = append(c.kernels, sources...)
	return c.Device.Load(sources)
}

func TestHoppersSchedulesWaitForTheVerdict(t *testing.T) {
	caps := ptxtest.Capabilities(ptx.Hopper)
	caps.Multiprocessors = 2 // so that short scatters already use atomics
	hopper := &collector{Device: reference.New(caps)}
	d := exec.NewDevice(hopper)
	for name, u := range updates() {
		t.Run(name, func(t *testing.T) { u.check(t, d) })
	}
	t.Run("ptxas", func(t *testing.T) { ptxtest.Assemble(t, ptx.Hopper, hopper.kernels...) })
}

func TestAFaultInAnySegmentReplacesNothing(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		g := &node.Graph{}
		input := g.AddInput("state", floats(sym.Const(2)))
		doubled := apply(g, op.Add{}, input.Value, input.Value)
		early := checkedLookUp(g)
		g.Append(&node.Node{Op: node.Measure{Sizes: []*sym.Var{sym.NewSize("unused")}}, Inputs: []*node.Value{early}})
		g.Outputs = []node.Output{{Value: doubled, Replaces: input}, {Value: checkedLookUp(g)}}
		p := require.Must(exec.Compile(d, g, exec.Options{}))
		defer p.Close()
		state := require.Must(d.Upload(tensor.Vector[float32](1, 2)))
		defer state.Close()
		for _, ids := range [][2]int32{{1, 0}, {0, 1}, {0, 0}, {0, 1}} {
			inputs := []*tensor.Tensor{state, tensor.Vector(ids[0]), tensor.Vector(ids[1])}
			_, err := p.Run(t.Context(), inputs, exec.RunOptions{})
			if isGood := ids == [2]int32{}; isGood != (err == nil) {
				t.Fatalf("the ids %v gave %v", ids, err)
			}
		}
		want(t, require.Must(state.Host()), 2, 4)
	})
}

func TestProfileCountsOnlyTheErrorWordsThatThereAre(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		g := &node.Graph{}
		input := g.AddInput("state", floats(sym.Const(2)))
		g.Outputs = []node.Output{{Value: apply(g, op.Negate{}, input.Value), Replaces: input}, {Value: checkedLookUp(g)}}
		p := require.Must(exec.Compile(d, g, exec.Options{}))
		defer p.Close()
		total := 0
		o := exec.RunOptions{Profile: func(k exec.KernelRun) { total += k.Bytes }}
		require.Must(p.Run(t.Context(), []*tensor.Tensor{tensor.Vector[float32](1, 2), tensor.Vector[int32](0)}, o))
		if total == 0 || total > 100 {
			t.Errorf("three tiny kernels are said to touch %d bytes", total)
		}
	})
}
