package shader_test

import (
	"errors"
	"flag"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/internal/verify/shadercase"
	"github.com/weft/weft/shader"
	"github.com/weft/weft/tensor"
)

var update = flag.Bool("update", false, "compile the modules in testdata again, with dxc, slangc and glslangValidator")

// compilers holds the tool and the optimisation level for each of a source's modules.
var compilers = map[string]shader.Options{
	"slang":     {Compiler: "slangc"},
	"dxc":       {Compiler: "dxc"},
	"dxc3":      {Compiler: "dxc", Optimization: 3},
	"glslang":   {Compiler: "glslangValidator"},
	"optimised": {Compiler: "glslangValidator", Optimization: 1},
}

// compilersOf lists, by extension, the modules that are kept of a source.
var compilersOf = map[string][]string{".hlsl": {"slang", "dxc", "dxc3"}, ".comp": {"slang", "glslang", "optimised"}}

func isReference(d *weft.Device) bool { return d.Adapter().Backend == "reference" }

func compile(t testing.TB, path string, options shader.Options) []byte {
	if _, err := exec.LookPath(options.Compiler); err != nil {
		t.Skipf("needs %s", options.Compiler)
	}
	options.Warn = func(string) {}
	code, err := shader.Load(t.Context(), path, options)
	require.NoError(t, err)
	return code
}

func newKernel(t testing.TB, d *weft.Device, code []byte, options weft.KernelOptions) *weft.Kernel {
	t.Helper()
	k, err := d.NewKernel(code, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, k.Close()) })
	return k
}

func runCase(t *testing.T, d *weft.Device, dir string, code []byte) {
	c, err := shadercase.Load(dir)
	require.NoError(t, err)
	if code == nil {
		code, err = os.ReadFile(c.Shader)
		require.NoError(t, err)
	}
	args := weft.Args{}
	for key, x := range c.Bind {
		args[key] = x
	}
	require.NoError(t, newKernel(t, d, code, weft.KernelOptions{}).Run(t.Context(), [3]int(c.Groups), args))
	require.NoError(t, c.Check())
}

func caseFolders(t testing.TB) []string {
	dirs, err := filepath.Glob("testdata/cases/*_*")
	require.NoError(t, err)
	if len(dirs) != 10 {
		t.Fatalf("there are %d cases, want 10", len(dirs))
	}
	return dirs
}

func TestCases(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		for _, dir := range caseFolders(t) {
			t.Run(filepath.Base(dir), func(t *testing.T) { runCase(t, d, dir, nil) })
			if source, _ := filepath.Glob(filepath.Join(dir, "*.hlsl")); source != nil {
				t.Run(filepath.Base(dir)+"/slang", func(t *testing.T) { runCase(t, d, dir, module(t, source[0], "slang")) })
			}
		}
	})
}

// updated holds the modules that -update has compiled.
var updated = map[string]bool{}

// module returns what a compiler made of a source. The modules are kept, so that the tests need no compiler.
func module(t testing.TB, source, compiler string) []byte {
	path := strings.TrimSuffix(source, filepath.Ext(source)) + "." + compiler + ".spv"
	if *update && !updated[path] {
		updated[path] = true
		require.NoError(t, os.WriteFile(path, compile(t, source, compilers[compiler]), 0o644))
	}
	code, err := os.ReadFile(path)
	require.NoError(t, err)
	return code
}

func feature(t *testing.T, source string, options weft.KernelOptions, test func(*testing.T, *weft.Kernel)) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		for _, compiler := range compilersOf[filepath.Ext(source)] {
			if source == "waves.comp" && d.Adapter().Backend == "d3d12" { // It needs waves of four.
				continue
			}
			t.Run(compiler, func(t *testing.T) {
				test(t, newKernel(t, d, module(t, "testdata/features/"+source, compiler), options))
			})
		}
	})
}

func equal[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	for i := range want {
		if got[i] != want[i] {
			t.Fatalf("%s[%d] is %v, want %v", what, i, got[i], want[i])
		}
	}
}

func table[T any](n int, f func(i int) T) []T {
	all := make([]T, n)
	for i := range all {
		all[i] = f(i)
	}
	return all
}

func searchFlow(n int) (found, steps int) {
	for i := 1; i < 9; i++ {
		for j := 0; j < i; j++ {
			if steps++; (n+i)%5 == j {
				continue
			} else if i*j == n%37 && j > 1 {
				return i*100 + j, steps
			} else if j > n%4+1 {
				break
			}
		}
	}
	return 7, steps
}

func TestControlFlow(t *testing.T) {
	want := table(128, func(n int) uint32 {
		sum, steps := searchFlow(n)
		counted := func(answer bool) bool { steps += 3; return answer }
		for k := n % 7; k >= -2; k-- {
			switch k {
			case -1:
				sum *= 3
				fallthrough
			case 2, 4:
				sum += (n + k + 2) % 40 * n
			default:
				if n&1 == 1 {
					continue
				}
				sum ^= 0x55
				fallthrough
			case 5:
				sum += 11
			}
			if counted(k == 3) || n > 40 && counted(sum%3 == 0) {
				break
			}
			sum++
		}
		return uint32(sum*1000 + steps)
	})
	feature(t, "flow.comp", weft.KernelOptions{}, func(t *testing.T, k *weft.Kernel) {
		got := make([]uint32, len(want))
		require.NoError(t, k.Run(t.Context(), k.Groups(len(got)), weft.Args{"0": got}))
		equal(t, "results", got, want)
	})
}

func TestOutOfRangeReadsZeroAndWritesNothing(t *testing.T) {
	feature(t, "robust.hlsl", weft.KernelOptions{}, func(t *testing.T, k *weft.Kernel) {
		seen, target, bytes := make([]uint32, 27), make([]uint32, 8), make([]uint32, 4)
		err := k.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{
			"b0": append(slices.Repeat([]uint32{100}, 8), make([]uint32, 24)...), "t1": table(20, func(i int) uint32 { return uint32(i + 1) }),
			"t0": []uint32{50, 1000, 1 << 28, 1 << 30, 1 << 31, 1<<31 + 1, 1<<32 - 1, 1<<30 + 1},
			"u0": seen, "u1": target, "u2": bytes,
		})
		if isReference(k.Device()) != errors.Is(err, weft.ErrOutOfRange) || !isReference(k.Device()) && err != nil {
			t.Errorf("the error is %v; only reference should report the accesses", err)
		}
		equal(t, "seen", seen, []uint32{0, 0, 0, 0, 0, 0, 0, 0, 110, 111, 112, 110, 111, 112, 110, 111, 0, 1, 5, 9, 13, 17, 0, 0, 6, 6, 6})
		equal(t, "written", append(target, bytes...), make([]uint32, 12))
	})
}

func TestViewsAndConstants(t *testing.T) {
	options := weft.KernelOptions{Constants: map[string]any{"3": -1000}, Formats: map[string]string{"packed": "rgba8"}}
	feature(t, "views.hlsl", options, func(t *testing.T, k *weft.Kernel) {
		pairs, bins, packed := make([]float32, 8), make([]uint32, 2), make([]uint8, 12)
		odd, appended, left := make([]int32, 3), uint32(1), uint32(4)
		require.NoError(t, k.Run(t.Context(), [3]int{2, 1, 1}, weft.Args{
			"push": float32(10), "b0": uint32(3), "t0": table(12, func(i int) float32 { return float32(i) / 16 }),
			"u0": pairs, "u1,space1": bins, "u1": packed,
			"odd": odd, "odd.counter": &appended, "u8": []int32{1, 3, 4, 7}, "stock.counter": &left,
		}))
		slices.Sort(odd)
		equal(t, "pairs", pairs, []float32{0.625, 4, 3.125, 4, 5.625, 4, 0, 0})
		equal(t, "packed", packed, []uint8{96, 64, 32, 0, 223, 191, 159, 128, 255, 255, 255, 255})
		equal(t, "odd", odd, []int32{-997, -993, 0})
		equal(t, "bins and counters", append(bins, appended, left), []uint32{2, 1, 3, 1})
	})
}

func TestNarrowAndWideTypes(t *testing.T) {
	type item struct {
		big  int64
		s    int16
		u, h uint16
		byte uint8
		tiny int8
	}
	start := table(12, func(i int) item {
		return item{1<<40 + int64(i), int16(i*3001 - 20000), uint16(i * 5900), 0x4280, uint8(i * 23), int8(i*23 - 128)} // h is 3.25
	})
	want := table(12, func(i int) item {
		x := start[i]
		return item{x.big*int64(x.s) + int64(x.u) + int64(x.tiny), max(x.s*300/7, x.s>>2), (x.u + 60000) / 3, 0x4400, x.byte << 3 >> 1, -x.tiny}
	})
	feature(t, "widths.comp", weft.KernelOptions{}, func(t *testing.T, k *weft.Kernel) {
		got := slices.Clone(start)
		require.NoError(t, k.Run(t.Context(), k.Groups(len(got)), weft.Args{"0": got}))
		equal(t, "items", got, want)
	})
}

func TestLibraryAndMatrices(t *testing.T) {
	const x, y, z = 0.25, -2.5, 3.0
	given := struct {
		u, v    [4]float32
		columns [3][4]float32
		column  int32
	}{[4]float32{x, y, z, 0.8}, [4]float32{1, 2, 2}, [3][4]float32{{2, 0, 1}, {1, 1, 0}, {0, 3, 1}}, 2}
	want := []float64{
		math.Sin(y), math.Cos(y), math.Tan(y), math.Asin(x), math.Acos(x), math.Atan(y), math.Sinh(y), math.Cosh(y), math.Tanh(y),
		math.Asinh(y), math.Acosh(z), math.Atanh(x), math.Atan2(y, -x), math.Pow(z, y), math.Exp(y), math.Log(z), math.Exp2(y), math.Log2(z),
		math.Sqrt(z), 1 / math.Sqrt(z), x*y + z, -3, -2, -2, -2, 0.5, -1, z * math.Pi / 180, x * 180 / math.Pi, 0.5,
		-1, -1.125, 1, 0.125 * 0.125 * 2.75, -10, 2.5, -0.5, -2, 0.75, 2, math.Sqrt(x*x + y*y + z*z), math.Hypot(x-1, y-2), 5,
		-11, 2.5, 3, 1.0 / 3, 2.0 / 3, 2.0 / 3, x, -y, z, 0.3, -math.Sqrt(0.91), 0, -1, -2, -2,
		0, 3, 1, 4, 8, 3, 4, 3, 8, 1.6, -3.2, 1.4, y, 2 * y, 2 * y, 0x35 / 255.0, 1, 0x80 / 255.0, 0x4002 / 32767.0, -1, -2.5,
	}
	feature(t, "library.comp", weft.KernelOptions{}, func(t *testing.T, k *weft.Kernel) {
		got, words := make([]float32, len(want)), make([]uint32, 5)
		require.NoError(t, k.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{"0": given, "1": got, "2": words}))
		for i := range want {
			if !(math.Abs(float64(got[i])-want[i]) <= 2e-6*max(1, math.Abs(want[i]))) {
				t.Errorf("result %d is %v, want %v", i, got[i], want[i])
			}
		}
		equal(t, "words", words, []uint32{0xccff0040, 0x667f8120, 0xc1003400, 0xffff4000, 1<<32 - 17})
	})
}

func TestWaves(t *testing.T) {
	v := func(t int) int32 { return int32(t*t%23 - 9) }
	feature(t, "waves.comp", weft.KernelOptions{}, func(t *testing.T, k *weft.Kernel) {
		got, size := make([]int32, 64*8), k.WaveSize
		require.NoError(t, k.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{"0": got}))
		equal(t, "results", got, slices.Concat(table(64, func(t int) []int32 {
			first := t / size * size
			r := []int32{v(t^3) + 100*v(first+2), int32(size + 100*(t/size) + 10000*(t-first)), 0, math.MinInt32, 0, 99, 0, 2}
			for other := first; other < first+size; other++ {
				x := v(other)
				if other%3 == 1 {
					continue
				}
				if other < t {
					r[2], r[3], r[6] = r[2]+x, max(r[3], x), r[6]-x>>31
				}
				if other/4 == t/4 {
					r[4] += x
				}
				switch r[5] = min(r[5], x); x {
				case 0:
					r[7] |= 1
				case -9:
					r[7] &^= 2
				}
			}
			if r[2] += v(t); t%3 == 1 {
				clear(r[2:])
			}
			return r
		})...))
	})
}

func TestBarriers(t *testing.T) {
	want := func(limit int) []uint32 {
		return slices.Concat(table(3, func(group int) []uint32 {
			mine, history := table(limit, func(t int) int { return t + group }), [][]int{}
			for turn := range group + 2 {
				history = append(history, table(limit, func(t int) int { return mine[(t+7)%limit] }))
				if (turn+group)%2 == 0 {
					mine = table(limit, func(t int) int { return mine[t] + 3*mine[limit-1-t] })
				}
			}
			return append(table(limit, func(t int) uint32 { return uint32(mine[t]*1000 + history[t%len(history)][t]) }), make([]uint32, 30-limit)...)
		})...)
	}
	feature(t, "barriers.hlsl", weft.KernelOptions{}, func(t *testing.T, k *weft.Kernel) {
		limits := []int{30}
		if k.Device().Adapter().Backend == "cpu" {
			limits = append(limits, 13) // Threads that return before a barrier are undefined elsewhere.
		}
		for _, limit := range limits {
			got := make([]uint32, 90)
			require.NoError(t, k.Run(t.Context(), [3]int{3, 1, 1}, weft.Args{"b0": int32(limit), "results": got}))
			equal(t, "results", got, want(limit))
		}
	})
}

func TestAtomics(t *testing.T) {
	type cells struct {
		ones, zeros, parity, product, swapped, displaced uint32
		least                                            int32
		sum                                              float32
	}
	want := cells{1<<20 - 1, 0xfff00000, 0, 1, 2, 2*143 + 7, 50 - 143, 143 * 144 / 4}
	for i := range uint32(144) {
		want.parity, want.product = want.parity^(i*i), want.product*3
	}
	feature(t, "atomics.comp", weft.KernelOptions{}, func(t *testing.T, k *weft.Kernel) {
		got := []cells{{zeros: math.MaxUint32, product: 1, swapped: 7}}
		require.NoError(t, k.Run(t.Context(), [3]int{3, 1, 1}, weft.Args{"0": got}))
		equal(t, "cells", got, []cells{want})
	})
}

func TestOneBufferAsInputAndOutput(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		k := newKernel(t, d, module(t, "testdata/features/alias.comp", "glslang"), weft.KernelOptions{})
		buffer, seen := wefttest.Closing(t, require.Must(d.NewBuffer(16, weft.DeviceMemory))), make([]uint32, 4)
		require.NoError(t, buffer.Write(0, tensor.Vector[uint32](1, 2, 3, 4).Bytes()))
		require.NoError(t, k.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{"from": buffer, "to": buffer, "seen": seen}))
		equal(t, "seen", seen, []uint32{17, 27, 37, 47})
	})
}
