package exec_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/drivers"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// stalling says when it starts to load kernels, and then waits to be told to proceed.
type stalling struct {
	backend.Device
	started, proceed chan struct{}
}

func (s stalling) Load(kernels []*ir.Kernel) ([]backend.Kernel, error) {
	s.started <- struct{}{}
	<-s.proceed
	return s.Device.Load(kernels)
}

func TestCancelledRunLeavesTheCompilationToLaterOnes(t *testing.T) {
	slow := stalling{require.Must(cpu.Driver{}.Open(0, backend.Options{})), make(chan struct{}), make(chan struct{})}
	d := exec.NewDevice(slow)
	defer d.Close()
	g := &node.Graph{}
	weights := apply(g, op.Negate{}, g.AddConstant("w", tensor.Float32, []int{2}, tensor.Vector[float32](1, 2).Bytes()))
	g.AddOutputs(apply(g, op.Add{}, g.AddInput("x", floats(sym.Const(2))).Value, weights))
	p := exec.Deferred(d, g, exec.Options{})
	defer p.Close()
	inputs := []*tensor.Tensor{tensor.Vector[float32](10, 20)}
	for _, kernels := range []string{"the initialisation's", "the run's"} {
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-slow.started; cancel() }()
		if _, err := p.Run(ctx, inputs, exec.RunOptions{}); !errors.Is(err, context.Canceled) {
			t.Errorf("while %s kernels load, got %v", kernels, err)
		}
		waiting, stop := context.WithCancel(t.Context())
		go stop()
		if _, err := p.Run(waiting, inputs, exec.RunOptions{}); !errors.Is(err, context.Canceled) {
			t.Errorf("while another run loads %s kernels, got %v", kernels, err)
		}
		slow.proceed <- struct{}{}
	}
	want(t, require.Must(p.Run(t.Context(), inputs, exec.RunOptions{}))[0], 9, 18) // A third load would stall for ever.
}

func TestEarlierRunsTensorsAreNotKeptAlive(t *testing.T) {
	const count = 1 << 16 // enough to be used where it lies
	d := exec.NewDevice(require.Must(cpu.Driver{}.Open(0, backend.Options{})))
	t.Cleanup(func() { _ = d.Close() })
	g := &node.Graph{}
	g.AddOutputs(apply(g, op.Negate{}, g.AddInput("x", floats(sym.Const(count))).Value))
	run := compile(t, d, g)
	var tensors []weak.Pointer[byte]
	for range 4 {
		x := require.Must(tensor.Zeros(tensor.Float32, count))
		tensors = append(tensors, weak.Make(&x.Bytes()[0]), weak.Make(&run(x)[0].Bytes()[0]))
	}
	runtime.GC()
	for i, x := range tensors[:len(tensors)-2] {
		if x.Value() != nil {
			t.Errorf("a tensor of run %d is still alive", i/2)
		}
	}
}

func TestHostResultsAreHeldToTheBudget(t *testing.T) {
	const budget = 1 << 20
	d := exec.NewDevice(drivers.WithBudget(require.Must(cpu.Driver{}.Open(0, backend.Options{})), budget))
	defer d.Close()
	integer, truth := node.Type{Elem: tensor.Int64}, node.Type{Elem: tensor.Bool}
	filled := func(g *node.Graph, count sym.Expr) *node.Value {
		return apply(g, lower.Expand{Shape: []sym.Expr{count}}, g.AddConstant("one", tensor.Uint8, []int{1}, []byte{1}))
	}
	// Each graph gives n times 2 KiB.
	halves, n := &node.Graph{}, sym.NewSize("n")
	halves.Append(&node.Node{Op: node.Measure{Sizes: []*sym.Var{n}}, Inputs: []*node.Value{halves.AddInput("n", integer).Value}})
	halves.AddOutputs(filled(halves, n.Expr().MulInt(1<<10)), filled(halves, n.Expr().MulInt(1<<10)))

	body, stacked := &node.Graph{}, &node.Graph{}
	body.AddInput("turn", integer)
	body.AddOutputs(body.AddInput("again", truth).Value, filled(body, sym.Const(2<<10)))
	loop := &node.Node{Op: node.Loop{}, Inputs: []*node.Value{stacked.AddInput("n", integer).Value, nil}, Regions: []*node.Graph{body}}
	stack := stacked.Append(loop, node.Type{Elem: tensor.Uint8, Shape: []sym.Expr{n.Expr(), sym.Const(2 << 10)}})[0]
	stacked.AddOutputs(apply(stacked, op.Reduce{Function: op.ReduceMax}, stack))

	for name, g := range map[string]*node.Graph{"outputs": halves, "a loop's stack": stacked} {
		p := require.Must(exec.Compile(d, g, exec.Options{}))
		for _, n := range []int64{500, 513, 1 << 23, 500} {
			_, err := p.Run(t.Context(), []*tensor.Tensor{tensor.Scalar(n)}, exec.RunOptions{})
			if fits := n*(2<<10) <= budget; fits && err != nil || !fits && !errors.Is(err, backend.ErrOutOfMemory) {
				t.Errorf("%s of %d KiB: got the error %v", name, 2*n, err)
			}
		}
		p.Close()
	}
}

// panicking panics in its first few loads.
type panicking struct {
	backend.Device
	left int
}

func (p *panicking) Load(kernels []*ir.Kernel) ([]backend.Kernel, error) {
	if p.left--; p.left >= 0 {
		panic("a fault of the target")
	}
	return p.Device.Load(kernels)
}

func TestPanicWhileCompilingIsAnError(t *testing.T) {
	d := exec.NewDevice(&panicking{require.Must(cpu.Driver{}.Open(0, backend.Options{})), 1})
	defer d.Close()
	g := &node.Graph{}
	g.AddOutputs(apply(g, op.Negate{}, g.AddInput("x", floats(sym.Const(2))).Value))
	p := exec.Deferred(d, g, exec.Options{})
	defer p.Close()
	inputs := []*tensor.Tensor{tensor.Vector[float32](1, 2)}
	if _, err := p.Run(t.Context(), inputs, exec.RunOptions{}); err == nil || !strings.Contains(err.Error(), "a fault of the target") {
		t.Errorf("got %v, want the panic's text", err)
	}
	want(t, require.Must(p.Run(t.Context(), inputs, exec.RunOptions{}))[0], -1, -2)
}

// A leak would use the budget up.
func TestPanicInARunLeavesNoMemoryBehind(t *testing.T) {
	const count = 1 << 16
	opaque := struct{ backend.Device }{require.Must(cpu.Driver{}.Open(0, backend.Options{}))} // It borrows no memory.
	d := exec.NewDevice(drivers.WithBudget(opaque, 4*4*count))
	defer d.Close()
	g := &node.Graph{}
	weights := g.AddConstant("w", tensor.Float32, []int{count}, make([]byte, 4*count))
	g.AddOutputs(apply(g, op.Add{}, g.AddInput("x", floats(sym.Const(count))).Value, weights))
	inputs := []*tensor.Tensor{require.Must(tensor.Zeros(tensor.Float32, count))}
	for range 4 {
		p := require.Must(exec.Compile(d, g, exec.Options{}))
		_, err := p.Run(t.Context(), inputs, exec.RunOptions{Profile: func(exec.KernelRun) { panic("in a run") }})
		if err == nil || !strings.Contains(err.Error(), "in a run") {
			t.Fatalf("got %v, want the panic's text", err)
		}
		p.Close()
	}
}

func TestMemoryRegrowsToTheLastOfTheBudget(t *testing.T) {
	const count = 1<<16 + 256 // just past a size class
	opaque := struct{ backend.Device }{require.Must(cpu.Driver{}.Open(0, backend.Options{}))}
	d := exec.NewDevice(drivers.WithBudget(opaque, 4*count+32<<10))
	defer d.Close()
	g := &node.Graph{}
	g.AddOutputs(apply(g, op.Reduce{Function: op.ReduceMax}, g.AddInput("x", floats(sym.NewSize("n").Expr())).Value))
	p := require.Must(exec.Compile(d, g, exec.Options{}))
	defer p.Close()
	for _, n := range []int{16, count} {
		_, err := p.Run(t.Context(), []*tensor.Tensor{require.Must(tensor.Zeros(tensor.Float32, n))}, exec.RunOptions{})
		require.NoError(t, err)
	}
}
