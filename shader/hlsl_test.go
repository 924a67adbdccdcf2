package shader_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/internal/userkernel/spirvreader"
	"github.com/weft/weft/shader"
)

// The right values here are those of the Direct3D 11.3 Functional Specification and
// of shader model 6.6's. Offsets and registers are those that DXC reports for DXIL.

var oneGroup = [3]int{1, 1, 1}

// eachModule runs a test on every device, with the modules that are kept of a source and with a fresh one from each compiler.
func eachModule(t *testing.T, name string, test func(t *testing.T, d *weft.Device, code []byte)) {
	source := "testdata/hlsl/" + name + ".hlsl"
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		for _, compiler := range compilersOf[".hlsl"] {
			t.Run(compiler, func(t *testing.T) { test(t, d, module(t, source, compiler)) })
		}
	})
	eachCompiler(t, func(t *testing.T, _ string, options shader.Options) {
		test(t, wefttest.Open(t, "cpu"), compile(t, source, options))
	})
}

func run(t *testing.T, d *weft.Device, code []byte, args weft.Args) {
	t.Helper()
	require.NoError(t, newKernel(t, d, code, weft.KernelOptions{}).Run(t.Context(), oneGroup, args))
}

func TestDirect3DLayout(t *testing.T) {
	type settings struct {
		words [3]uint32
		place [3]float32
	}
	type tone struct {
		gain  float32
		bias  [2]float32
		level int32
	}
	floats := table(12, func(i int) float32 { return float32(i) })
	eachModule(t, "layout", func(t *testing.T, d *weft.Device, code []byte) {
		got, colour := make([]float32, 8), make([]uint8, 4)
		run(t, d, code, weft.Args{
			"push": settings{[3]uint32{5, 6, 7}, [3]float32{20, 21, 22}}, "b0": tone{2, [2]float32{3, 1e6}, -70000},
			"t0": floats, "t1": floats, "u0": got, "u1": colour,
		})
		equal(t, "results", got, []float32{2, 1e6, -70000, 0.2, 7, 22, 8, 10})
		equal(t, "colour", colour, []uint8{0, 255, 51, 255})
	})
}

func TestDirect3DRegisters(t *testing.T) {
	eachModule(t, "registers", func(t *testing.T, d *weft.Device, code []byte) {
		var got [7]uint32
		args := weft.Args{
			"t0": uint32(7), "t1": words(math.Float32bits(1), 3), "b0": uint32(2),
			"u0": &got[0], "u1": &got[1], "u2": &got[2], "u3": &got[3], "u4": &got[4], "7": &got[5], "list.counter": &got[6],
			"t7,space1": uint32(0), "b2": uint32(0), "forgotten": uint32(0),
		}
		for _, native := range []bool{false, d.Adapter().Backend == "vulkan"} {
			clear(got[:])
			require.NoError(t, newKernel(t, d, code, weft.KernelOptions{Native: native}).Run(t.Context(), oneGroup, args))
			equal(t, "results", got[:], []uint32{1, 7, 5, 4, 14, 6, 1})
		}
		info := require.Must(weft.Reflect(code, weft.KernelOptions{}))
		if b, err := info.Find("u5"); err != nil || b.Name != "numbered" {
			t.Errorf("u5 is %v, %v", b, err)
		}
	})
}

func TestDirect3DArithmetic(t *testing.T) {
	const ones = math.MaxUint32
	eachModule(t, "arithmetic", func(t *testing.T, d *weft.Device, code []byte) {
		got := make([]uint32, 17)
		run(t, d, code, weft.Args{
			"t0": []int32{0, -7, 2, 33},
			"t1": []float32{float32(math.NaN()), 70000, 1.0007, -1e-10, 1 + 0x1p-12, 1 + 0x1p-11},
			"u0": got,
		})
		equal(t, "integers", got[:8], []uint32{ones, ones, ones, 4, ones - 3, 1, 19, 2})
		equal(t, "floats", got[8:], []uint32{0, 0, math.MaxInt32, 0x7bff, 0x3c00, 1, 0x3f7fffff, 0, 0})
	})
}

func TestDirect3DConstants(t *testing.T) {
	const ones = math.MaxUint32
	eachModule(t, "constants", func(t *testing.T, d *weft.Device, code []byte) {
		got := make([]uint32, 17)
		run(t, d, code, weft.Args{"t0": words(1, 0), "t1": words(0, 10), "u0": got})
		equal(t, "shifts", got[:9], []uint32{2, ones, ones - 3, 4, 2, 5, 64, 1, 16})
		equal(t, "complements", got[9:11], []uint32{ones - 1, ones})
		equal(t, "lit", got[11:13], []uint32{9, 0})
		equal(t, "msad4", got[13:], []uint32{153, 6, 92, 113}) // the example in Microsoft's reference
	})
}

// The reference device reports a race unless the kernel orders its accesses across groups.
func TestCoherentBuffersNeedNoBarrier(t *testing.T) {
	eachModule(t, "coherent", func(t *testing.T, d *weft.Device, code []byte) {
		seen := make([]uint32, 2)
		k := newKernel(t, d, code, weft.KernelOptions{})
		require.NoError(t, k.Run(t.Context(), [3]int{2, 1, 1}, weft.Args{"u0": make([]uint32, 2), "u1": seen}))
		if seen[0]+seen[1] == 0 {
			t.Error("neither group saw the other's flag")
		}
	})
}

func TestLayoutsThatACompilerGetsWrongAreRefused(t *testing.T) {
	sources := map[string]string{
		"slangc": "struct M { int2x2 m; };",
		"dxc":    "struct M { row_major float2x2 m; column_major float2x2 n; };",
	}
	const rest = " RWByteAddressBuffer b; [numthreads(1, 1, 1)] void main() { b.Store(0, b.Load<M>(0).m[0][1]); }"
	eachCompiler(t, func(t *testing.T, _ string, options shader.Options) {
		_, err := shader.Compile(t.Context(), "raw.hlsl", []byte(sources[options.Compiler]+rest), options)
		wefttest.Refused(t, err, errors.ErrUnsupported, "2x2")
	})
}

func TestWaveSizeIsHonouredOrRefused(t *testing.T) {
	for _, size := range []int{4, 32, 64} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			want := table(64, func(i int) [4]uint32 {
				first := i / size * size
				odd := uint32(0xaaaaaaaa)>>max(32-size, 0) + uint32(i-first)/2
				return [4]uint32{uint32(size), uint32(size*first + size*(size-1)/2), uint32(first + 1), odd * uint32(i%2)}
			})
			eachModule(t, fmt.Sprint("waves", size), func(t *testing.T, d *weft.Device, code []byte) {
				most := 32
				if backend := d.Adapter().Backend; backend == "vulkan" || backend == "d3d12" {
					most = newKernel(t, d, affine(t), weft.KernelOptions{}).WaveSize
				}
				if size > most {
					_, err := d.NewKernel(code, weft.KernelOptions{})
					wefttest.Refused(t, err, weft.ErrUnsupported, "WaveSize")
					return
				}
				got := make([][4]uint32, 64)
				run(t, d, code, weft.Args{"u0": got})
				equal(t, "results", got, want)
			})
		})
	}
}

func TestQuadsAreSquares(t *testing.T) {
	const width = 6
	want := table(48, func(i int) [3]uint32 {
		x, y := uint32(i%width), uint32(i/width)
		return [3]uint32{y*width + (x ^ 1), (y^1)*width + x, (y&^1)*width + x&^1}
	})
	eachModule(t, "quads", func(t *testing.T, d *weft.Device, code []byte) {
		if d.Adapter().Backend == "d3d12" {
			_, err := d.NewKernel(code, weft.KernelOptions{})
			wefttest.Refused(t, err, weft.ErrUnsupported, "waves of 4 threads")
			return
		}
		got := make([][3]uint32, len(want))
		run(t, d, code, weft.Args{"u0": got})
		equal(t, "results", got, want)
	})
}

// withMode returns a module with one more execution mode.
func withMode(code []byte, mode ...uint32) []byte {
	all := require.Must(spirvreader.Words(code))
	at := spv.HeaderWords
	for _, in := range require.Must(spv.Split(all)) {
		if in.Op == spv.OpExecutionMode {
			var added spv.Section
			added.Add(spv.OpExecutionMode, append([]uint32{in.Operands[0]}, mode...)...)
			return words(slices.Insert(all, at, added...)...)
		}
		at += 1 + len(in.Operands)
	}
	return nil
}

func TestSubnormalModes(t *testing.T) {
	const subnormal, minusZero = 0x80080000, 0x80000000 // The first is -2^-130.
	code := module(t, "testdata/hlsl/subnormals.hlsl", "slang")
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		got := []uint32{subnormal, math.Float32bits(0x1p-65), 1, 1, 1, 1}
		run(t, d, withMode(code, spv.ExecutionModeDenormFlushToZero, 32), weft.Args{"u0": got})
		equal(t, "flushed", got[2:], []uint32{minusZero, minusZero, 0, subnormal})

		k, err := d.NewKernel(withMode(code, spv.ExecutionModeDenormPreserve, 32), weft.KernelOptions{})
		if errors.Is(err, weft.ErrUnsupported) && d.Adapter().Backend == "vulkan" {
			wefttest.Refused(t, err, weft.ErrUnsupported, "DenormPreserve")
			return
		}
		require.NoError(t, err)
		require.NoError(t, wefttest.Closing(t, k).Run(t.Context(), oneGroup, weft.Args{"u0": got}))
		equal(t, "kept", got[4:], []uint32{subnormal - minusZero, subnormal})
	})
}

func TestOtherExecutionModesAreRefusedByName(t *testing.T) {
	modes := map[string][]uint32{
		"RoundingModeRTZ":       {spv.ExecutionModeRoundingModeRTZ, 32},
		"SubgroupsPerWorkgroup": {spv.ExecutionModeSubgroupsPerWorkgroup, 2},
		"OriginUpperLeft":       {spv.ExecutionModeOriginUpperLeft},
	}
	for _, name := range slices.Sorted(maps.Keys(modes)) {
		_, err := weft.Reflect(withMode(affine(t), modes[name]...), weft.KernelOptions{})
		wefttest.Refused(t, err, weft.ErrUnsupported, name)
	}
}

func TestCountersOfStructuredBuffers(t *testing.T) {
	k := newKernel(t, wefttest.Open(t, "cpu"), module(t, "testdata/hlsl/counters.hlsl", "slang"), weft.KernelOptions{})
	queue, count := make([]uint32, 6), []uint32{1}
	require.NoError(t, k.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{"u0": queue, "queue.counter": count}))
	equal(t, "queue", queue, []uint32{0, 10, 11, 12, 3, 1})
	equal(t, "count", count, []uint32{3})
}

func TestBoolsInAStructuredBuffer(t *testing.T) {
	k := newKernel(t, wefttest.Open(t, "cpu"), module(t, "testdata/hlsl/bools.hlsl", "slang"), weft.KernelOptions{})
	flags := [][4]uint32{{0, 7, 7, 1<<32 - 1}, {1, 7, 7, 5}}
	require.NoError(t, k.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{"u0": flags}))
	equal(t, "flags", flags, [][4]uint32{{0, 7, 7, 1<<32 - 1}, {1, 0, 1, 5}})
}

// runSource compiles a shader with Slang, and runs one group of it.
func runSource(t *testing.T, source string, args weft.Args) *weft.Kernel {
	t.Helper()
	path := filepath.Join(t.TempDir(), "shader.hlsl")
	require.NoError(t, os.WriteFile(path, []byte(source), 0o644))
	code := compile(t, path, shader.Options{Compiler: "slangc", Enable16BitTypes: true})
	k := newKernel(t, wefttest.Open(t, "cpu"), code, weft.KernelOptions{})
	require.NoError(t, k.Run(t.Context(), oneGroup, args))
	return k
}

func TestIntrinsicsFollowTheTypesOfTheirArguments(t *testing.T) {
	const source = `
		RWByteAddressBuffer narrow : register(u0), wide : register(u1);
		RWStructuredBuffer<int> results : register(u2);
		void lower(RWByteAddressBuffer b, int x) { b.InterlockedMin(0, x); }
		[numthreads(2, 1, 1)] void main(uint id : SV_GroupIndex) {
			bool2 same = WaveActiveAllEqual(int2(id, 7));
			bool2x2 alike = WaveActiveAllEqual(float2x2(1, id, 2, 3));
			if (id > 0) return;
			int x = results[0], old;
			uint unsignedOld;
			lower(narrow, x);
			narrow.InterlockedMax(4, x, old);
			narrow.InterlockedMin(8, uint(x), old);
			narrow.InterlockedMin(12, x, unsignedOld);
			narrow.InterlockedMin(16, 5);
			wide.InterlockedMin64(0, uint64_t(x));
			wide.InterlockedMax64(8, uint64_t(x));
			wide.InterlockedMin64(16, int64_t(x));
			wide.InterlockedMax64(24, 5);
			results[0] = old + unsignedOld;
			results[1] = countbits(int16_t(x));
			results[2] = countbits(int16_t2(1, x)).y;
			results[3] = countbits(x);
			results[4] = same.x + 10 * same.y;
			results[5] = alike[0][1] + 10 * alike[1][0];
		}`
	narrow := []int32{1, 1, 2, 3, -1}
	wide := []int64{1, 1, 1, -1}
	results := []int32{-6, 0, 0, 0, 0, 0}
	runSource(t, source, weft.Args{"u0": narrow, "u1": wide, "u2": results})
	equal(t, "narrow", narrow, []int32{-6, 1, 2, -6, 5})
	equal(t, "wide", wide, []int64{1, -6, -6, -1})
	equal(t, "results", results, []int32{5, 14, 14, 30, 10, 10})
}

func TestRegistersOfMembersAndOfUnusedResources(t *testing.T) {
	const source = `
		struct Inputs { StructuredBuffer<uint> pair[2]; StructuredBuffer<uint> last; };
		struct Stage { Inputs inputs; RWStructuredBuffer<uint> sum; };
		struct Two { StructuredBuffer<uint> a, b; };
		Inputs first, second;                       // t0 to t2, and then t3 and t4
		Stage stage : register(u5) : register(t10);
		Two both[2] : register(t20);
		RWStructuredBuffer<uint> unused : register(u0);
		RWStructuredBuffer<uint> result;            // u0
		[numthreads(1, 1, 1)] void main() {
			result[0] = first.pair[1][0] + first.last[0] + second.pair[0][0];
			stage.sum[0] = stage.inputs.pair[1][0] + stage.inputs.last[0] + both[1].a[0] + both[0].b[0];
		}`
	var got [2]uint32
	k := runSource(t, source, weft.Args{
		"t1": words(1), "t2": words(2), "t3": words(4), "t11": words(8), "t12": words(16),
		"both.a[1]": words(32), "both.b[0]": words(64), "u0": &got[0], "u5": &got[1], "unused": words(0),
	})
	equal(t, "sums", got[:], []uint32{7, 120})
	if b, err := k.Find("t21"); err == nil && b.Name != "both.b[0]" {
		t.Errorf("t21 is %v, and in Direct3D it is both[0].b", b)
	}
}
