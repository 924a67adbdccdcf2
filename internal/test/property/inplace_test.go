package property

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// randomUpdate draws a graph over some square matrices, whose first outputs could replace them.
func randomUpdate(t *rapid.T) (b *builder, states []*node.Input) {
	b = newBuilder(t, false)
	side := sym.Const(b.length(33))
	square := node.Type{Elem: pick(b, tensor.Float32, tensor.Float16, tensor.Int32), Shape: []sym.Expr{side, side}}
	for range 1 + b.below(3) {
		in := b.graph.AddInput(b.newName(), square)
		states, b.values, b.bounds[in.Value] = append(states, in), append(b.values, value{in.Value, 1, true}), 1
	}
	mix := func(b *builder, x value) value {
		y := pick(b, b.values...)
		if b.oneIn(4) {
			return b.apply(x.bound*y.bound*b.spread(side), op.Gemm{}, x, y)
		}
		return b.apply(x.bound+y.bound, op.Subtract{}, x, y)
	}
	for range b.below(8) {
		b.try(pick[step](b, mix, mix, mix, unary, transpose, scatter, scatter, reduce, normalize, scan), pick(b, b.values...))
	}
	fitting := slices.DeleteFunc(slices.Clone(b.values), func(x value) bool { return x.Elem != square.Elem || !sym.EqualAll(x.Shape, square.Shape) })
	for range states {
		b.graph.AddOutputs(pick(b, fitting...).Value)
	}
	for range b.below(3) {
		b.graph.AddOutputs(pick(b, b.values...).Value)
	}
	return b.watched(), states
}

func TestInPlaceEqualsAside(t *testing.T) {
	onEveryDevice(t, func(t *rapid.T, device, interpreter *exec.Device) {
		b, states := randomUpdate(t)
		inputs, _ := b.inputs(nil)
		run := func(d *exec.Device, o exec.Options) []*tensor.Tensor {
			p, err := exec.Compile(d, &b.graph, o)
			b.check(err)
			defer p.Close()
			outputs, err := p.Run(t.Context(), inputs, exec.RunOptions{})
			b.check(err)
			return outputs
		}
		want := run(interpreter, exec.Options{Plain: true})
		for n, state := range states {
			b.graph.Outputs[n].Replaces = state
		}
		for n, got := range run(device, exec.Options{}) {
			b.compare(n, got, want[n], loop.RowMajor(got.Len()))
		}
	})
}

// Any value may feed the gather that fails, so the check comes before some updates and after others.
func TestAFailedRunReplacesNothing(t *testing.T) {
	onEveryDevice(t, func(t *rapid.T, device, interpreter *exec.Device) {
		b, states := randomUpdate(t)
		inputs, _ := b.inputs(nil)
		at := b.graph.AddInput("at", node.Type{Elem: tensor.Int32, Shape: sym.Consts(1)})
		source := pick(b, b.graph.Outputs[:len(states)]...).Value
		if b.oneIn(2) {
			source = pick(b, states...).Value
		}
		picked, err := lower.Add(&b.graph, &node.Node{Op: lower.LookUp(op.Gather{}), Inputs: []*node.Value{source, at.Value}})
		b.check(err)
		compile := func(d *exec.Device, o exec.Options) *exec.Program {
			p, err := exec.Compile(d, &b.graph, o)
			b.check(err)
			t.Cleanup(p.Close)
			return p
		}
		run := func(p *exec.Program, index int32) ([]*tensor.Tensor, error) {
			return p.Run(t.Context(), append(slices.Clip(inputs), tensor.Vector(index)), exec.RunOptions{})
		}
		want, err := run(compile(interpreter, exec.Options{Plain: true}), 0)
		b.check(err)

		b.graph.AddOutputs(picked...)
		for n, state := range states {
			b.graph.Outputs[n].Replaces = state
			slot := slices.Index(b.graph.Inputs, state)
			inputs[slot], err = device.Upload(inputs[slot])
			b.check(err)
			t.Cleanup(func() { b.check(inputs[slot].Close()) })
		}
		p := compile(device, exec.Options{})
		if _, err := run(p, -1); !errors.As(err, new(*exec.FaultError)) {
			t.Fatalf("a bad index gave %v", err)
		}
		got, err := run(p, 0)
		b.check(err)
		for n := range want {
			host, err := got[n].Host()
			b.check(err)
			b.compare(n, host, want[n], loop.RowMajor(host.Len()))
		}
	})
}
