package weft_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func f32(sizes ...int) tensor.Desc { return tensor.Describe(tensor.Float32, sizes...) }

func descs(all ...tensor.Desc) []tensor.Desc { return all }

func owned(desc tensor.Desc) tensor.Desc { desc.Owned = true; return desc }

func errorOf[T any](_ T, err error) error { return err }

// rig shortens the explicit layer's steps, and ends the test if one fails.
type rig struct {
	*testing.T
	dev *weft.Device
}

func eachRig(t *testing.T, test func(rig), options ...weft.Option) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) { test(rig{t, dev}) }, options...)
}

func cpuRig(t *testing.T, options ...weft.Option) rig {
	return rig{t, wefttest.Open(t, "cpu", options...)}
}

func (r rig) buffer(size int) *weft.Buffer {
	return wefttest.Closing(r.T, must(r.dev.NewBuffer(size, weft.DeviceMemory)))
}

func (r rig) upload(values ...float32) weft.Range {
	buffer := r.buffer(4 * len(values))
	require.NoError(r.T, buffer.Write(0, tensor.Vector(values...).Bytes()))
	return buffer.All()
}

func (r rig) expect(got weft.Range, want ...float32) {
	r.Helper()
	values := make([]float32, len(want))
	if err := got.Buffer.Read(got.Offset, tensor.Vector(values...).Bytes()); err != nil || !slices.Equal(values, want) {
		r.Errorf("got %v, %v; want %v", values, err, want)
	}
}

func (r rig) compile(o op.Operator, inputs []tensor.Desc, output tensor.Desc, flags weft.ExecutionFlags) *weft.CompiledOperator {
	return wefttest.Closing(r.T, must(must(r.dev.NewOperator(o, inputs, descs(output))).Compile(flags)))
}

func (r rig) recording(usage weft.ListUsage) *weft.CommandList {
	list := wefttest.Closing(r.T, must(r.dev.NewCommandList(usage)))
	require.NoError(r.T, list.Begin())
	return list
}

// list returns an Executable list of dispatches, with barriers between them.
func (r rig) list(tables ...*weft.BindingTable) *weft.CommandList {
	r.Helper()
	list := r.recording(weft.Reusable)
	for _, table := range tables {
		require.NoError(r.T, list.Dispatch(table), list.Barrier())
	}
	require.NoError(r.T, list.End())
	return list
}

// tables returns the tables of an operator's initialisation, and of its execution with all but tensors bound.
func (r rig) tables(c *weft.CompiledOperator, ownedInputs ...weft.Range) (setup, run *weft.BindingTable) {
	r.Helper()
	initializer := must(r.dev.NewInitializer(c))
	persistent := r.buffer(c.BindingProperties().PersistentBytes).All()
	temporary := r.buffer(max(c.BindingProperties().TemporaryBytes, initializer.BindingProperties().TemporaryBytes)).All()
	setup, run = must(r.dev.NewBindingTable(initializer)), must(r.dev.NewBindingTable(c))
	require.NoError(r.T, setup.BindOwnedInputs(0, ownedInputs...), setup.BindOutputs(persistent), setup.BindTemporary(temporary),
		run.BindPersistent(persistent), run.BindTemporary(temporary))
	return setup, run
}

// ready initialises an operator and returns the table of its execution.
func (r rig) ready(c *weft.CompiledOperator, inputs []weft.Range, outputs ...weft.Range) *weft.BindingTable {
	r.Helper()
	setup, run := r.tables(c)
	require.NoError(r.T, r.list(setup).Run(r.Context()), run.BindInputs(inputs...), run.BindOutputs(outputs...))
	return run
}

// once runs an operator on some inputs, and returns its first output.
func (r rig) once(c *weft.CompiledOperator, inputs ...weft.Range) weft.Range {
	r.Helper()
	output := r.buffer(c.Outputs()[0].Bytes()).All()
	require.NoError(r.T, r.list(r.ready(c, inputs, output)).Run(r.Context()))
	return output
}

func TestStridesOffsetsAndFlags(t *testing.T) {
	eachRig(t, func(r rig) {
		row := tensor.Desc{Type: tensor.Float32, Sizes: []int{2, 3}, Strides: []int{0, 1}}
		transposed := tensor.Desc{Type: tensor.Float32, Sizes: []int{2, 3}, Strides: []int{1, 2}}
		for _, flags := range []weft.ExecutionFlags{0, weft.AllowHalfPrecision | weft.DisableMetaCommands} {
			add := r.compile(op.Add{FusedActivation: op.Relu{}}, descs(f32(2, 3), row), transposed, flags)
			both := r.upload(10, 20, -30, 0, 1, 2, 3, 4, 5, 6).Buffer
			output := r.upload(-1, -1, -1, -1, 0, 0, 0, 0, 0, 0, -1).Buffer
			require.NoError(r.T, r.list(r.ready(add, []weft.Range{both.Slice(16, 24), both.Slice(0, 12)}, output.Slice(16, 24))).Run(r.Context()))
			r.expect(output.All(), -1, -1, -1, -1, 11, 14, 22, 25, 0, 0, -1)
		}
	})
}

func TestAllowHalfPrecisionRoundsOperandsButNotSums(t *testing.T) {
	const depth = 16
	eachRig(t, func(r rig) {
		// float16 holds only even numbers from 2048, and nothing past 65504.
		a := r.upload(slices.Repeat([]float32{2049}, 2*depth)...)
		b := r.upload(slices.Repeat([]float32{3}, depth*2)...)
		for flags, operand := range map[weft.ExecutionFlags]float32{0: 2049, weft.AllowHalfPrecision: 2048} {
			gemm := r.compile(op.Gemm{}, descs(f32(1, 1, 2, depth), f32(1, 1, depth, 2), tensor.Desc{}), f32(1, 1, 2, 2), flags)
			sum := operand * 3 * depth
			r.expect(r.once(gemm, a, b, weft.Range{}), sum, sum, sum, sum)
		}
	})
}

func TestOwnedInputsAreCopiedAtInitialisation(t *testing.T) {
	eachRig(t, func(r rig) {
		gemm := r.compile(op.Gemm{}, descs(f32(1, 1, 2, 2), owned(f32(1, 1, 2, 3)), tensor.Desc{}), f32(1, 1, 2, 3), 0)
		weights, output := r.upload(1, 2, 3, 4, 5, 6), r.buffer(24).All()
		setup, run := r.tables(gemm, weft.Range{}, weights, weft.Range{})
		wefttest.Refused(r.T, run.BindInputs(weights, weights, weft.Range{}), weft.ErrInvalid, "Gemm", "input 1 (B)", "only to the initializer")
		require.NoError(r.T, r.list(setup).Run(r.Context()), weights.Buffer.Write(0, make([]byte, 24)), weights.Buffer.Close())

		require.NoError(r.T, run.BindInputs(r.upload(1, 0, 1, 1), weft.Range{}, weft.Range{}), run.BindOutputs(output))
		list := r.list(run)
		require.NoError(r.T, list.Run(r.Context()), gemm.Evict(), gemm.MakeResident(), output.Buffer.Write(0, make([]byte, 24)), list.Run(r.Context()))
		r.expect(output, 1, 2, 3, 5, 7, 9)

		require.NoError(r.T, run.BindPersistent(r.buffer(gemm.BindingProperties().PersistentBytes).All()))
		wefttest.Refused(r.T, r.list(run).Run(r.Context()), weft.ErrInvalid, "must not be moved")
	})
}

func TestOneInitializerServesSeveralOperators(t *testing.T) {
	eachRig(t, func(r rig) {
		add, mul := r.compile(op.Add{}, descs(f32(2), owned(f32(2))), f32(2), 0), r.compile(op.Multiply{}, descs(owned(f32(2)), f32(2)), f32(2), 0)
		initializer := must(r.dev.NewInitializer())
		require.NoError(r.T, r.list(must(r.dev.NewBindingTable(initializer))).Run(r.Context()), initializer.Reset(add, mul))
		persistent, x := r.buffer(4096), r.upload(1, 2)
		setup, table := must(r.dev.NewBindingTable(initializer)), must(r.dev.NewBindingTable(nil))
		list := r.recording(weft.OneTime)
		require.NoError(r.T, setup.BindOwnedInputs(0, weft.Range{}, r.upload(10, 20)), setup.BindOwnedInputs(1, r.upload(2, 3), weft.Range{}),
			setup.BindOutputs(persistent.Slice(0, 2048), persistent.Slice(2048, 2048)), setup.BindTemporary(r.buffer(4096).All()),
			list.Dispatch(setup), list.Barrier(persistent.All()),
			table.Reset(add), table.BindInputs(x, weft.Range{}), table.BindOutputs(x), table.BindPersistent(persistent.All()),
			list.Dispatch(table), list.Barrier(x),
			table.Reset(mul), table.BindInputs(weft.Range{}, x), table.BindOutputs(x), table.BindPersistent(weft.Range{Buffer: persistent, Offset: 2048}),
			list.Dispatch(table), list.End(), list.Run(r.Context()))
		r.expect(x, 22, 66)
	})
}

func TestInPlace(t *testing.T) {
	eachRig(t, func(r rig) {
		x := r.upload(1, 2, 3, 4, 5, 6)
		transpose := r.compile(op.Identity{}, descs(tensor.Desc{Type: tensor.Float32, Sizes: []int{3, 2}, Strides: []int{1, 3}}), f32(3, 2), 0)
		sum := r.compile(op.CumulativeSummation{Axis: 0}, descs(f32(6)), f32(6), 0)
		require.NoError(r.T, r.list(r.ready(transpose, []weft.Range{x}, x), r.ready(sum, []weft.Range{x}, x)).Run(r.Context()))
		r.expect(x, 1, 5, 7, 12, 15, 21)
	})
}

func TestInitialisedExactlyOnce(t *testing.T) {
	r := cpuRig(t)
	abs := r.compile(op.Abs{}, descs(f32(1)), f32(1), 0)
	abs.SetName("magnitude")
	setup, run := r.tables(abs)
	x := r.upload(-3)
	require.NoError(t, run.BindInputs(x), run.BindOutputs(x))
	recordedOnly := r.list(setup)
	wefttest.Refused(t, r.list(run).Run(t.Context()), weft.ErrInvalid, `compiled Abs "magnitude" is not initialised`)
	require.NoError(t, r.list(setup, run).Run(t.Context()))
	wefttest.Refused(t, recordedOnly.Run(t.Context()), weft.ErrInvalid, "exactly once")
	wefttest.Refused(t, errorOf(r.dev.NewInitializer(abs, abs)), weft.ErrInvalid, "exactly once")
	r.expect(x, 3)
}

func TestVolatileBindingsAreReadAtSubmit(t *testing.T) {
	eachRig(t, func(r rig) {
		for flags, want := range map[weft.ExecutionFlags]float32{0: 1, weft.DescriptorsVolatile: 2} {
			output := r.buffer(4).All()
			table := r.ready(r.compile(op.Abs{}, descs(f32(1)), f32(1), flags), []weft.Range{r.upload(-1)}, output)
			list := r.list(table)
			require.NoError(r.T, list.Run(r.Context()), table.BindInputs())
			if flags != 0 {
				wefttest.Refused(r.T, list.Run(r.Context()), weft.ErrInvalid, "input 0", "nothing is bound")
			}
			require.NoError(r.T, table.BindInputs(r.upload(-2)), list.Run(r.Context()))
			r.expect(output, want)
		}
	})
}

func TestInvalidDescriptors(t *testing.T) {
	r := cpuRig(t)
	with := func(change func(*tensor.Desc)) tensor.Desc { desc := f32(2, 2); change(&desc); return desc }
	for _, c := range []struct {
		input, output tensor.Desc
		words         []string
	}{
		{with(func(d *tensor.Desc) { d.TotalBytes = 8 }), f32(2, 2), []string{"input 1 (B)", "TotalBytes is 8", "at least 16"}},
		{with(func(d *tensor.Desc) { d.Alignment = 48 }), f32(2, 2), []string{"Alignment is 48", "power of two"}},
		{f32(2, tensor.Dynamic), f32(2, 2), []string{"Sizes is [2 -1]", "fixed"}},
		{f32(1, 2), f32(2, 2), []string{"B has sizes [1 2]", "[2 2]"}},
		{tensor.Desc{}, f32(2, 2), []string{"B", "required"}},
		{f32(2, 2), owned(f32(2, 2)), []string{"output 0", "Owned", "only an input"}},
		{f32(2, 2), with(func(d *tensor.Desc) { d.Strides = []int{1, 1} }), []string{"Strides", "[1 1]", "place of its own"}},
	} {
		wefttest.Refused(t, errorOf(r.dev.NewOperator(op.Add{}, descs(f32(2, 2), c.input), descs(c.output))), weft.ErrInvalid, append(c.words, "Add")...)
	}
	wefttest.Refused(t, errorOf(r.dev.NewOperator(op.Softmax{Axes: []int{5}}, descs(f32(2)), descs(f32(2)))), weft.ErrInvalid, "Softmax", "Axes", "5")
	wefttest.Refused(t, errorOf(r.dev.NewOperator(&op.Abs{}, nil, nil)), weft.ErrInvalid, "*op.Abs")
	wefttest.Refused(t, errorOf(r.dev.NewOperator(nil, nil, nil)), weft.ErrInvalid, "nil")
	wefttest.Refused(t, errorOf(must(r.dev.NewOperator(op.Abs{}, descs(f32(1)), descs(f32(1)))).Compile(0x80)), weft.ErrInvalid, "flags are 0x80")
	r.expect(r.once(r.compile(op.Abs{}, descs(f32(1)), f32(1), 0), r.upload(-1)), 1)
}

func TestInvalidBindings(t *testing.T) {
	r := cpuRig(t)
	aligned := f32(8)
	aligned.Alignment = 64
	add := r.compile(op.Add{}, descs(f32(8), aligned), f32(8), 0)
	split := wefttest.Closing(t, must(must(r.dev.NewOperator(op.Split{}, descs(f32(8)), descs(f32(4), f32(4)))).Compile(0)))
	memory := wefttest.Closing(t, must(r.dev.NewMemory(1024, weft.DeviceMemory)))
	b, alias, closed := wefttest.Closing(t, must(memory.NewBuffer(0, 1024))), wefttest.Closing(t, must(memory.NewBuffer(256, 256))), r.buffer(64)
	b.SetName("arena")
	require.NoError(t, closed.Close())
	at := func(offsets ...int) (ranges []weft.Range) {
		for _, offset := range offsets {
			ranges = append(ranges, weft.Range{Buffer: b, Offset: offset})
		}
		return ranges
	}
	for _, c := range []struct {
		operator        *weft.CompiledOperator
		inputs, outputs []weft.Range
		words           []string
	}{
		{add, at(0), at(128), []string{"1 inputs", "2 slots"}},
		{add, at(8, 64), at(128), []string{"input 0 (A)", "Offset is 8", `"arena"`, "multiple of 16"}},
		{add, at(0, 32), at(128), []string{"input 1 (B)", "multiple of 64"}},
		{add, at(0, 64), at(1008), []string{"output 0", "Size is 16", "at least 32"}},
		{add, at(0, 64), []weft.Range{b.Slice(1008, 32)}, []string{"outside"}},
		{add, at(0, 64), at(-16), []string{"outside"}},
		{add, at(0, 64), nil, []string{"output 0", "nothing is bound"}},
		{add, at(0, 64), at(16), []string{"exactly the same bytes"}},
		{add, at(240, 64), []weft.Range{alias.All()}, []string{"exactly the same bytes"}},
		{add, at(0, 64), []weft.Range{cpuRig(t).buffer(32).All()}, []string{"another device"}},
		{split, at(0), at(0, 64), []string{"cannot run in place"}},
		{split, at(0), at(64, 64), []string{"output 0", "output 1", "must not overlap"}},
	} {
		table := must(r.dev.NewBindingTable(c.operator))
		err := cmp.Or(table.BindInputs(c.inputs...), table.BindOutputs(c.outputs...), r.recording(weft.OneTime).Dispatch(table))
		wefttest.Refused(t, err, weft.ErrInvalid, append(c.words, c.operator.String())...)
	}
	table := must(r.dev.NewBindingTable(add))
	wefttest.Refused(t, table.BindOutputs(closed.All()), weft.ErrClosed, "output 0")
	wefttest.Refused(t, table.BindTemporary(at(16)[0]), weft.ErrInvalid, "temporary", "multiple of 256")
	wefttest.Refused(t, must(r.dev.NewBindingTable(nil)).BindInputs(), weft.ErrInvalid, "Reset")

	weighted := r.compile(op.Add{}, descs(f32(8), owned(f32(8))), f32(8), 0)
	setup, run := r.tables(weighted, weft.Range{}, b.All())
	require.NoError(t, setup.BindOutputs(at(512)...), run.BindInputs(b.All(), weft.Range{}), run.BindOutputs(alias.All()), run.BindPersistent(alias.All()))
	wefttest.Refused(t, r.recording(weft.OneTime).Dispatch(setup), weft.ErrInvalid, "different buffers")
	wefttest.Refused(t, r.recording(weft.OneTime).Dispatch(run), weft.ErrInvalid, "persistent", "must not overlap")
	r.expect(r.once(add, r.upload(1, 2, 3, 4, 5, 6, 7, 8), r.upload(1, 1, 1, 1, 1, 1, 1, 1)), 2, 3, 4, 5, 6, 7, 8, 9)
}
