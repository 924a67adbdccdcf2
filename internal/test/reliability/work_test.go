package reliability

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

var long = flag.Bool("long", false, "run 100,000 times and load 1,000 times")

const encoder, counter = "testdata/encoder.onnx", "testdata/loop.onnx"

type inputs = map[string]*tensor.Tensor

func tokens(batch, length int) inputs {
	ids := make([]int64, batch*length)
	for i := range ids {
		ids[i] = int64(i * 7 % 16)
	}
	return inputs{"ids": require.Must(tensor.FromSlice(ids, batch, length))}
}

func turns(n int64) inputs { return inputs{"turns": tensor.Scalar(n)} }

// task is a piece of work that goes as far as its first error, and closes what it made.
type task struct {
	err     error
	closers []io.Closer
}

// do runs step unless an earlier one failed.
func (t *task) do(steps ...func() error) {
	for _, step := range steps {
		if t.err == nil {
			t.err = step()
		}
	}
}

// get is do for a step with a result, which is closed at the end if it can be.
func get[T any](t *task, step func() (T, error)) (value T) {
	t.do(func() (err error) {
		value, err = step()
		if closer, ok := any(value).(io.Closer); ok && err == nil {
			t.closers = append(t.closers, closer)
		}
		return err
	})
	return value
}

func (t *task) expect(x *tensor.Tensor, want ...float64) {
	if got := get(t, x.Float64s); t.err == nil && !slices.Equal(got, want) {
		t.err = fmt.Errorf("wrong answer: got %v, want %v", got, want)
	}
}

func (t *task) end() error {
	for _, closer := range t.closers {
		t.err = errors.Join(t.err, closer.Close())
	}
	return t.err
}

func runOnDevice(ctx context.Context, t *task, model *onnx.Model, in inputs) *tensor.Tensor {
	return get(t, func() (*tensor.Tensor, error) {
		outputs, err := model.RunWith(ctx, in, weft.RunOptions{OnDevice: true})
		if err != nil {
			return nil, err
		}
		return outputs[0], nil
	})
}

// useModel loads a model, runs it with growing shapes and a profile, and closes it.
func useModel(ctx context.Context, dev *weft.Device) error {
	t := &task{}
	model := get(t, func() (*onnx.Model, error) { return onnx.Load(dev, encoder) })
	get(t, func() (inputs, error) { return model.Run(ctx, tokens(1, 3)) })
	ids := get(t, func() (*tensor.Tensor, error) { return dev.Upload(tokens(1, 4)["ids"]) })
	get(t, runOnDevice(ctx, t, model, inputs{"ids": ids}).Host)
	get(t, func() ([]*tensor.Tensor, error) {
		return model.RunWith(ctx, tokens(1, 4), weft.RunOptions{Profile: func(weft.KernelRun) {}})
	})
	return t.end()
}

// useLoop does the same for a model with host steps.
func useLoop(ctx context.Context, dev *weft.Device) error {
	t := &task{}
	model := get(t, func() (*onnx.Model, error) { return onnx.Load(dev, counter) })
	t.expect(runOnDevice(ctx, t, model, turns(3)), 3)
	return t.end()
}

// useKernel runs a shader on data from the host.
func useKernel(ctx context.Context, dev *weft.Device) error {
	t, to := &task{}, tensor.Vector[uint32](0, 0)
	code := require.Must(os.ReadFile("../../../shader/testdata/features/affine.glslang.spv"))
	kernel := get(t, func() (*weft.Kernel, error) { return dev.NewKernel(code, weft.KernelOptions{}) })
	args := weft.Args{"from": []uint32{1, 2}, "to": to, "push": uint32(100)}
	t.do(func() error { return kernel.Run(ctx, kernel.Groups(2), args) })
	t.expect(to, 103, 106)
	return t.end()
}

// useOperator takes a graph through the explicit layer, and evicts it on the way.
func useOperator(ctx context.Context, dev *weft.Device) error {
	t, g := &task{}, graph.New(dev)
	x := g.Input("x", tensor.Describe(tensor.Float32, 2))
	y := x.Add(g.Constant(tensor.Vector[float32](10, 20))).CumulativeSum(op.CumulativeSummation{})
	operator := get(t, func() (*weft.Operator, error) { return g.Operator(y) })
	compiled := get(t, func() (*weft.CompiledOperator, error) { return operator.Compile(0) })
	buffer := get(t, func() (*weft.Buffer, error) { return dev.NewBuffer(1<<14, weft.DeviceMemory) })
	list := get(t, func() (*weft.CommandList, error) { return dev.NewCommandList(weft.Reusable) })
	again := get(t, func() (*weft.CommandList, error) { return dev.NewCommandList(weft.Reusable) })
	values := tensor.Vector[float32](1, 2)
	t.do(func() error {
		setup, table := require.Must(dev.NewBindingTable(require.Must(dev.NewInitializer(compiled)))), require.Must(dev.NewBindingTable(compiled))
		persistent, temporary := buffer.Slice(4096, 4096), buffer.Slice(8192, 8192)
		t.do(func() error {
			return errors.Join(setup.BindOutputs(persistent), setup.BindTemporary(temporary), table.BindPersistent(persistent), table.BindTemporary(temporary),
				table.BindInputs(buffer.Slice(0, 8)), table.BindOutputs(buffer.Slice(16, 8)),
				list.Begin(), list.Dispatch(setup), list.End(), again.Begin(), again.Dispatch(table), again.End())
		},
			func() error { return buffer.Write(0, values.Bytes()) },
			func() error { return list.Run(ctx) }, func() error { return again.Run(ctx) },
			compiled.Evict, compiled.MakeResident,
			func() error { return again.Run(ctx) },
			func() error { return buffer.Read(16, values.Bytes()) })
		return t.err
	})
	t.expect(values, 11, 33)
	return t.end()
}
