package shader_test

import (
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/internal/verify/shadercase"
	"github.com/weft/weft/shader"
	"github.com/weft/weft/tensor"
)

func fault(t *testing.T, entry string) []byte {
	path := filepath.Join("testdata/faults", entry+".spv")
	if *update {
		require.NoError(t, os.WriteFile(path, compile(t, "testdata/faults/faults.hlsl", shader.Options{Compiler: "slangc", Entry: entry}), 0o644))
	}
	return require.Must(os.ReadFile(path))
}

func affine(t *testing.T) []byte { return module(t, "testdata/features/affine.comp", "glslang") }

func words(values ...uint32) []byte {
	return require.Must(binary.Append(nil, binary.LittleEndian, values))
}

func counting(n int) []uint32 { return table(n, func(i int) uint32 { return uint32(i) }) }

func TestReferenceReportsMistakes(t *testing.T) {
	d := wefttest.Open(t, "reference")
	for entry, want := range map[string]string{
		"race":       `kernel "race", thread [0 0 0] of group [0 0 0]: read at byte 252 of "tile": race: thread [63 0 0] writes it`,
		"divergence": `kernel "divergence", thread [0 0 0] of group [0 0 0]: divergent barrier: thread [40 0 0] does not reach it`,
		"overrun":    `kernel "overrun", thread [55 0 0] of group [0 0 0]: out of range: write of "data" at index 64`,
	} {
		k := newKernel(t, d, fault(t, entry), weft.KernelOptions{})
		wefttest.Refused(t, k.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{"u0": make([]uint32, 64)}), nil, want)
	}
}

func TestModulesAreRefusedByName(t *testing.T) {
	d, good, views := wefttest.Open(t, "cpu"), affine(t), module(t, "testdata/features/views.hlsl", "slang")
	for _, c := range []struct {
		code    []byte
		options weft.KernelOptions
		kind    error
		want    string
	}{
		{code: fault(t, "texture"), kind: weft.ErrUnsupported, want: `the texture "picture"`},
		{code: fault(t, "arrayed"), kind: weft.ErrInvalid, want: `the array of resources "many" has no length`},
		{code: []byte("#version 450"), kind: weft.ErrInvalid, want: "magic number"},
		{code: good[:len(good)-8], kind: weft.ErrInvalid, want: "ends inside"},
		{good, weft.KernelOptions{Entry: "other"}, weft.ErrInvalid, `no entry point "other", only ["main"]`},
		{good, weft.KernelOptions{Constants: map[string]any{"n": 1}}, weft.ErrInvalid, `no specialisation constant "n"`},
		{good, weft.KernelOptions{Native: true}, weft.ErrUnsupported, "except on vulkan"},
		{good, weft.KernelOptions{Layout: []weft.Binding{{Kind: weft.ConstantBuffer}}}, weft.ErrInvalid, "as a constant buffer, and the module as a read-only"},
		{good, weft.KernelOptions{Layout: []weft.Binding{{Kind: weft.PushConstants}}}, weft.ErrInvalid, "the layout lacks"},
		{views, weft.KernelOptions{Constants: map[string]any{"offset": 0.5}}, weft.ErrInvalid, "cannot be 0.5"},
		{views, weft.KernelOptions{Constants: map[string]any{"offset": int64(1 << 31)}}, weft.ErrInvalid, "from -2147483648 to 2147483647"},
		{views, weft.KernelOptions{Constants: map[string]any{"offset": math.NaN()}}, weft.ErrInvalid, "cannot be NaN"},
		{views, weft.KernelOptions{Constants: map[string]any{"offset": 1, "3": 2}}, weft.ErrInvalid, `set twice, as "3" and as "offset"`},
		{good, weft.KernelOptions{Formats: map[string]string{"to": "rgba8"}}, weft.ErrInvalid, "is no typed buffer"},
	} {
		_, err := d.NewKernel(c.code, c.options)
		wefttest.Refused(t, err, c.kind, c.want)
	}
}

func TestArgumentsAreChecked(t *testing.T) {
	d := wefttest.Open(t, "cpu")
	k, data, buffer := newKernel(t, d, affine(t), weft.KernelOptions{}), counting(4), newBuffer(t, d, make([]byte, 32))
	for want, change := range map[string]weft.Args{
		`"u7" is no binding`:          {"u7": data},
		`is bound twice, as "1"`:      {"1": data},
		"so it needs a slice":         {"to": uint32(1)},
		"a []string cannot be bound":  {"from": []string{"x"}},
		"it is nil":                   {"from": nil},
		"it must be a multiple of 16": {"to": buffer.Slice(4, 16)},
		"belongs to another device":   {"to": newBuffer(t, wefttest.Open(t, "cpu"), make([]byte, 16))},
	} {
		args := weft.Args{"from": data, "to": data, "push": uint32(0)}
		maps.Copy(args, change)
		wefttest.Refused(t, k.Run(t.Context(), [3]int{1, 1, 1}, args), weft.ErrInvalid, want)
	}
	wefttest.Refused(t, k.Run(t.Context(), [3]int{1, 1 << 16, 1}, weft.Args{"from": data, "to": data, "push": uint32(0)}), weft.ErrInvalid, "65535")
	equal(t, "data", data, counting(4))
}

func TestLayoutNamesTheBindings(t *testing.T) {
	k := newKernel(t, wefttest.Open(t, "cpu"), affine(t), weft.KernelOptions{Layout: []weft.Binding{
		{Name: "y", Kind: weft.WritableBuffer, Register: "u1"}, {Name: "x", Kind: weft.ReadOnlyBuffer, Number: 0},
		{Name: "add", Kind: weft.PushConstants}, {Name: "spare", Kind: weft.ConstantBuffer, Number: 5},
	}})
	got := make([]uint32, 4)
	require.NoError(t, k.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{"x": counting(4), "y": got, "add": uint32(1), "spare": 0}))
	equal(t, "y", got, []uint32{1, 4, 7, 10})
}

func TestIndirectDispatch(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		const size = 4 * 7 * 50 * 3
		counts, to := newBuffer(t, d, make([]byte, 16)), newBuffer(t, d, make([]byte, 4*size))
		list := newList(t, d)
		require.NoError(t, errors.Join(list.DispatchIndirect(newKernel(t, d, affine(t), weft.KernelOptions{}), counts.Slice(4, 12),
			weft.Args{"from": counting(size), "to": to, "push": uint32(1)}), list.End()))
		for _, c := range []struct{ x, y, z, threads uint32 }{{9, 0, 9, 0}, {1 << 31, 1, 1, 0}, {2, 1, 1, 8}, {7, 50, 3, size}} {
			got := make([]byte, 4*size)
			require.NoError(t, errors.Join(counts.Write(4, words(c.x, c.y, c.z)), list.Run(t.Context()), to.Read(0, got)))
			want := table(int(c.threads), func(i int) uint32 { return uint32(3*i + 1) })
			equal(t, "to", got, words(append(want, make([]uint32, size-c.threads)...)...))
		}

		// A group that takes several shares must not let one's shared memory spoil the next's.
		c := require.Must(shadercase.Load("testdata/cases/matmul_tiled"))
		product := newBuffer(t, d, c.Bind["3"].Bytes())
		require.NoError(t, errors.Join(counts.Write(0, words(4, 3, 1)), list.Reset(), list.Begin(),
			list.DispatchIndirect(newKernel(t, d, require.Must(os.ReadFile(c.Shader)), weft.KernelOptions{}), counts.All(),
				weft.Args{"0": c.Bind["0"], "1": c.Bind["1"], "2": c.Bind["2"], "3": product}),
			list.End(), list.Run(t.Context()), product.Read(0, c.Bind["3"].Bytes()), c.Check()))
	})
}

func TestKernelAmongOperators(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		g, k := graph.New(d), newKernel(t, d, affine(t), weft.KernelOptions{})
		x := g.Input("x", tensor.Describe(tensor.Uint32, 2, 3))
		doubled := x.Add(x).Transpose(1, 0)
		fresh := g.Dispatch(k, [3]int{1, 1, 1}, weft.Args{"from": doubled, "to": doubled.Desc(), "push": uint32(1)})["to"]
		changed := g.Dispatch(k, [3]int{1, 1, 1}, weft.Args{"from": fresh, "u1": x, "push": uint32(0)})["u1"]
		program, err := g.Compile(fresh.Add(doubled), changed, x.Add(x))
		require.NoError(t, err)
		results, err := wefttest.Closing(t, program).Run(t.Context(), require.Must(tensor.FromSlice(counting(6), 2, 3)))
		require.NoError(t, err)
		wefttest.Holds(t, results[0], []float64{1, 25, 9, 33, 4, 10}, 3, 2)
		wefttest.Holds(t, results[1], []float64{3, 57, 21, 75, 4, 5}, 2, 3)
		wefttest.Holds(t, results[2], []float64{0, 2, 4, 6, 8, 10}, 2, 3)

		_, err = g.Compile(g.Dispatch(k, [3]int{1, 1, 1}, weft.Args{"to": x})["to"].Add(x))
		wefttest.Refused(t, err, weft.ErrInvalid, "nothing is bound to", "kernel_test.go")
	})
}

func TestDriverTakesTheModuleItself(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		c := require.Must(shadercase.Load("testdata/cases/cbuffer_packing"))
		k, err := d.NewKernel(require.Must(os.ReadFile(c.Shader)), weft.KernelOptions{Native: true})
		if d.Adapter().Backend != "vulkan" {
			wefttest.Refused(t, err, weft.ErrUnsupported, "Native")
			return
		}
		require.NoError(t, err)
		require.NoError(t, errors.Join(k.Run(t.Context(), [3]int(c.Groups), weft.Args{"0": c.Bind["0"], "3": c.Bind["3"], "7": c.Bind["7"]}), c.Check(), k.Close()))
	}, weft.WithMemoryBudget(1<<30))
}

func TestNativeModuleNamesABufferThatItNeverTouches(t *testing.T) {
	const source = `#version 450
layout(constant_id = 0) const bool tracing = false;
layout(binding = 0) buffer Result { uint result; };
layout(binding = 1) buffer Trace { uint trace; };
void main() { if (tracing) trace = 1; result = 7; }`
	path := filepath.Join(t.TempDir(), "trace.comp")
	require.NoError(t, os.WriteFile(path, []byte(source), 0o644))
	code := compile(t, path, compilers["glslang"])
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		got := []uint32{0}
		require.NoError(t, newKernel(t, d, code, weft.KernelOptions{Native: d.Adapter().Backend == "vulkan"}).Run(t.Context(), [3]int{1, 1, 1}, weft.Args{"0": got}))
		equal(t, "result", got, []uint32{7})
	}, weft.WithDebug(nil))
}

func TestEachRefusesImpossibleCounts(t *testing.T) {
	for _, c := range [][2][3]int{{{-1, -1, 1}, {1, 1, 1}}, {{1, 1, 1}, {64}}} {
		wefttest.Refused(t, shader.Each(c[0], c[1], func(shader.Thread) { t.Error("it ran") }), nil, "groups of")
	}
}

func TestModuleInTheOtherByteOrder(t *testing.T) {
	code := affine(t)
	for word := range slices.Chunk(code, 4) {
		slices.Reverse(word)
	}
	if info, err := weft.Reflect(code, weft.KernelOptions{}); err != nil || info.GroupSize != [3]int{4, 1, 1} {
		t.Errorf("it reads as %v, %v", info, err)
	}
}

func TestPushConstantsOfANativeModule(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		k := newKernel(t, d, affine(t), weft.KernelOptions{Native: d.Adapter().Backend == "vulkan"})
		got := make([]uint32, 4)
		require.NoError(t, k.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{"from": counting(4), "to": got, "push": uint32(5)}))
		equal(t, "to", got, []uint32{5, 8, 11, 14})
	}, weft.WithDebug(nil))
}
