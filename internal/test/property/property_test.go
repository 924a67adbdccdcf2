package property

import (
	"errors"
	"flag"
	"math"
	"os"
	"path"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/tensor"
)

func TestMain(m *testing.M) {
	// The command line is parsed later, and so overrides these.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "60"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// tolerances are relative to the largest element, for the coarsest float type in
// a graph. Fusion skips the rounding of 16-bit floats between operators.
var tolerances = map[tensor.DType]float64{tensor.Float64: 1e-10, tensor.Float32: 1e-4, tensor.Float16: 1e-2, tensor.BFloat16: 8e-2}

// onEveryDevice checks a property of a guarded device and the interpreter.
func onEveryDevice(t *testing.T, property func(t *rapid.T, device, interpreter *exec.Device)) {
	opened, err := reference.Driver{}.Open(0, backend.Options{})
	if err != nil {
		t.Fatal(err)
	}
	interpreter := exec.NewDevice(opened)
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		device := exec.NewDevice(guarded{d.Device})
		// A software Vulkan driver takes seconds to compile one matrix kernel, so it gets a sixteenth of the graphs.
		slow := d.Adapter().Kind == backend.Software && path.Base(t.Name()) != "reference"
		rapid.Check(t, func(t *rapid.T) {
			if !slow || !slices.Contains(rapid.SliceOfN(rapid.Bool(), 4, 4).Draw(t, "share"), true) {
				property(t, device, interpreter)
			}
		})
		if err := device.Close(); err != nil {
			t.Error(err)
		}
	})
	if err := interpreter.Close(); err != nil {
		t.Error(err)
	}
}

// compare requires that two tensors agree at the given positions.
func (b *builder) compare(output int, got, want *tensor.Tensor, positions []int) {
	if !slices.Equal(got.Shape(), want.Shape()) {
		b.t.Fatalf("output %d has sizes %v; want %v\n%v", output, got.Shape(), want.Shape(), b)
	}
	if size := want.DType().Bytes(1); !want.DType().IsFloat() {
		for _, at := range positions {
			if g, w := got.Bytes()[at*size:][:size], want.Bytes()[at*size:][:size]; !slices.Equal(g, w) {
				b.t.Fatalf("element %d of output %d has the bytes %v; want %v\n%v", at, output, g, w, b)
			}
		}
		return
	}
	gots, gotErr := got.Float64s()
	wants, wantErr := want.Float64s()
	b.check(errors.Join(gotErr, wantErr))
	largest := 1.0
	for _, at := range positions {
		if magnitude := math.Abs(wants[at]); magnitude < math.Inf(1) {
			largest = max(largest, magnitude)
		}
	}
	for _, at := range positions {
		g, w := gots[at], wants[at]
		if same := g == w || math.IsNaN(g) && math.IsNaN(w) || math.Abs(g-w) <= tolerances[b.coarsest]*largest; !same {
			b.t.Fatalf("element %d of output %d is %v; want %v\n%v", at, output, g, w, b)
		}
	}
}

// inputs returns random ones, unless an operator refuses the sizes and so leaves one negative.
func (b *builder) inputs(sizes sym.Values) (inputs []*tensor.Tensor, ok bool) {
	for _, in := range b.graph.Inputs {
		shape := sizes.OfAll(in.Shape)
		if len(shape) > 0 && slices.Min(shape) < 0 {
			return nil, false
		}
		inputs = append(inputs, b.elements(in.Elem, b.bounds[in.Value], shape...))
	}
	return inputs, true
}

// One program serves two sets of symbolic sizes, so stale guards show.
func TestScheduledEqualsPlain(t *testing.T) {
	onEveryDevice(t, func(t *rapid.T, device, interpreter *exec.Device) {
		randomGraph(t, true).checkScheduled(device, interpreter)
	})
}

// checkScheduled requires that the graph, fused and scheduled on device, gives what its plain form does on interpreter.
func (b *builder) checkScheduled(device, interpreter *exec.Device) {
	plain, err := exec.Compile(interpreter, &b.graph, exec.Options{Plain: true})
	b.check(err)
	defer plain.Close()
	scheduled, err := exec.Compile(device, &b.graph, exec.Options{})
	b.check(err)
	defer scheduled.Close()
	for _, sizes := range b.runs[:1+min(len(b.runs[0]), 1)] {
		inputs, ok := b.inputs(sizes)
		if !ok {
			return
		}
		want, err := plain.Run(b.t.Context(), inputs, exec.RunOptions{})
		if _, refused := errors.AsType[*exec.SizeError](err); refused {
			continue
		}
		b.check(err)
		got, err := scheduled.Run(b.t.Context(), inputs, exec.RunOptions{})
		b.check(err)
		again, err := scheduled.Run(b.t.Context(), inputs, exec.RunOptions{})
		b.check(err)
		for n := range want {
			b.compare(n, got[n], want[n], loop.RowMajor(want[n].Len()))
			if !slices.Equal(again[n].Bytes(), got[n].Bytes()) {
				b.t.Fatalf("a second run gives other bits in output %d", n)
			}
		}
	}
}

// strides draws a layout in any order of axes, with gaps, and with broadcast axes if stretch is set.
func (b *builder) strides(t node.Type, stretch bool) []sym.Expr {
	if t.Elem.Bits() == 4 || b.oneIn(3) {
		return sym.Strides(t.Shape)
	}
	strides, next := make([]sym.Expr, len(t.Shape)), sym.Const(pick(b, 1, 1, 1, 2))
	for _, axis := range rapid.Permutation(loop.RowMajor(len(t.Shape))).Draw(b.t, "order") {
		if !stretch || !b.oneIn(8) {
			strides[axis], next = next, next.Mul(t.Shape[axis]).AddInt(pick(b, 0, 0, 1, 8))
		}
	}
	return strides
}

// positions lists where the elements of a strided tensor lie.
func positions(shape, strides []sym.Expr) []int {
	var none sym.Values
	all := make([]int, none.Of(sym.Product(shape)))
	sizes, steps := none.OfAll(shape), none.OfAll(strides)
	for n := range all {
		rest := n
		for axis, size := range slices.Backward(sizes) {
			all[n], rest = all[n]+rest%size*steps[axis], rest/size
		}
	}
	return all
}

func TestStridedEqualsPlain(t *testing.T) {
	onEveryDevice(t, func(t *rapid.T, device, interpreter *exec.Device) {
		b := randomGraph(t, false)
		var inputs [][]byte
		for _, in := range b.graph.Inputs {
			in.Strides, in.Fixed = b.strides(in.Type, true), b.oneIn(4)
			inputs = append(inputs, b.elements(in.Elem, b.bounds[in.Value], b.largest(loop.Extent(in.Shape, in.Strides))).Bytes())
		}
		for n, out := range b.graph.Outputs {
			b.graph.Outputs[n].Strides = b.strides(out.Type, false)
		}
		run := func(d *exec.Device, o exec.Options) (outputs []*tensor.Tensor) {
			var images [][]byte
			for _, out := range b.graph.Outputs {
				x, err := tensor.Zeros(out.Elem, b.largest(loop.Extent(out.Shape, out.Strides)))
				b.check(err)
				outputs, images = append(outputs, x), append(images, x.Bytes())
			}
			program, err := exec.CompileFixed(d, &b.graph, o)
			b.check(err)
			defer program.Close()
			b.check(program.RunOnHost(t.Context(), inputs, images))
			return outputs
		}
		want, got := run(interpreter, exec.Options{Plain: true}), run(device, exec.Options{})
		for n, out := range b.graph.Outputs {
			b.compare(n, got[n], want[n], positions(out.Shape, out.Strides))
		}
	})
}
