package samples

import (
	"cmp"
	"errors"
	"io"
	"math"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/internal/verify/shadercase"
	"github.com/weft/weft/shader"
)

// view returns a binding's bytes, not a copy, as the kernel's type.
func view[T any](c *shadercase.Case, key string) []T {
	data := c.Bind[key].Bytes()
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(*new(T))))
}

func load(t *testing.T, name string) *shadercase.Case {
	return require.Must(shadercase.Load(filepath.Join("../../../shader/testdata/cases", name)))
}

func open[K io.Closer](t *testing.T, d *weft.Device, create func(*weft.Device) (K, error)) K {
	k, err := create(d)
	require.NoError(t, err)
	return wefttest.Closing(t, k)
}

func TestPortedCases(t *testing.T) {
	type call = func(t *testing.T, d *weft.Device, c *shadercase.Case, groups [3]int) error
	words, floats := view[uint32], view[float32]
	for name, run := range map[string]call{
		"thread_ids_3d": func(t *testing.T, d *weft.Device, c *shadercase.Case, groups [3]int) error {
			return open(t, d, newThreadIDsKernel).Run(t.Context(), groups, [3]uint32(words(c, "0")), words(c, "1"))
		},
		"tree_reduce": func(t *testing.T, d *weft.Device, c *shadercase.Case, groups [3]int) error {
			return open(t, d, newTreeReduceKernel).Run(t.Context(), groups, floats(c, "0"), floats(c, "1"), words(c, "2"))
		},
		"matmul_tiled": func(t *testing.T, d *weft.Device, c *shadercase.Case, groups [3]int) error {
			return open(t, d, newMatmulTiledKernel).Run(t.Context(), groups, view[shape](c, "0")[0], floats(c, "1"), floats(c, "2"), floats(c, "3"))
		},
		"histogram_atomics": func(t *testing.T, d *weft.Device, c *shadercase.Case, groups [3]int) error {
			return open(t, d, newHistogramAtomicsKernel).Run(t.Context(), groups, words(c, "0"), words(c, "1"), view[int32](c, "2"))
		},
		"collatz_loops": func(t *testing.T, d *weft.Device, c *shadercase.Case, groups [3]int) error {
			return open(t, d, newCollatzLoopsKernel).Run(t.Context(), groups, words(c, "0")[0], words(c, "0")[1], words(c, "1"), view[[4]uint32](c, "2"))
		},
		"cbuffer_packing": func(t *testing.T, d *weft.Device, c *shadercase.Case, groups [3]int) error {
			return open(t, d, newCbufferPackingKernel).Run(t.Context(), groups, view[scene](c, "0")[0], view[vertex](c, "3"), view[litVertex](c, "7"))
		},
		"stack_machine": func(t *testing.T, d *weft.Device, c *shadercase.Case, groups [3]int) error {
			return open(t, d, newStackMachineKernel).Run(t.Context(), groups, view[uint8](c, "0"), words(c, "1"))
		},
		"subgroup_divergent": func(t *testing.T, d *weft.Device, c *shadercase.Case, groups [3]int) error {
			return open(t, d, newSubgroupDivergentKernel).Run(t.Context(), groups, view[int32](c, "0"), view[totals](c, "1"), words(c, "2"), words(c, "3"))
		},
		"integer_div_bits": func(t *testing.T, d *weft.Device, c *shadercase.Case, groups [3]int) error {
			return open(t, d, newIntegerDivBitsKernel).Run(t.Context(), groups, view[[2]uint32](c, "0"), view[[20]uint32](c, "1"))
		},
		"int64_double": func(t *testing.T, d *weft.Device, c *shadercase.Case, groups [3]int) error {
			return open(t, d, newInt64DoubleKernel).Run(t.Context(), groups, view[uint64](c, "0"), view[[4]uint64](c, "1"), view[[4]float64](c, "2"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			wefttest.Each(t, func(t *testing.T, d *weft.Device) {
				c := load(t, name)
				require.NoError(t, run(t, d, c, [3]int(c.Groups)), c.Check())
			})
		})
	}
}

func TestCasesAsOrdinaryGo(t *testing.T) {
	words, floats := view[uint32], view[float32]
	each := func(name string, size [3]int, kernel func(*shadercase.Case, shader.Thread)) error {
		c := load(t, name)
		return errors.Join(shader.Each([3]int(c.Groups), size, func(t shader.Thread) { kernel(c, t) }), c.Check())
	}
	type (
		data   = *shadercase.Case
		thread = shader.Thread
	)
	require.NoError(t,
		each("thread_ids_3d", [3]int{5, 3, 2}, func(c data, t thread) { threadIDs(t, [3]uint32(words(c, "0")), words(c, "1")) }),
		each("collatz_loops", [3]int{37, 1, 1}, func(c data, t thread) {
			collatzLoops(t, words(c, "0")[0], words(c, "0")[1], words(c, "1"), view[[4]uint32](c, "2"))
		}),
		each("cbuffer_packing", [3]int{32, 1, 1}, func(c data, t thread) {
			cbufferPacking(t, view[scene](c, "0")[0], view[vertex](c, "3"), view[litVertex](c, "7"))
		}),
		each("stack_machine", [3]int{20, 1, 1}, func(c data, t thread) { stackMachine(t, view[uint8](c, "0"), words(c, "1")) }),
		each("integer_div_bits", [3]int{12, 1, 1}, func(c data, t thread) { integerDivBits(t, view[[2]uint32](c, "0"), view[[20]uint32](c, "1")) }),
		each("int64_double", [3]int{32, 1, 1}, func(c data, t thread) {
			int64Double(t, view[uint64](c, "0"), view[[4]uint64](c, "1"), view[[4]float64](c, "2"))
		}),
	)
	for name, kernel := range map[string]func(data, thread){
		"tree_reduce":        func(c data, t thread) { treeReduce(t, floats(c, "0"), nil, nil) },
		"matmul_tiled":       func(_ data, t thread) { matmulTiled(t, shape{}, nil, nil, nil) },
		"histogram_atomics":  func(_ data, t thread) { histogramAtomics(t, nil, nil, nil) },
		"subgroup_divergent": func(_ data, t thread) { subgroupDivergent(t, []int32{-1}, make([]totals, 1), []uint32{0}, nil) },
	} {
		wefttest.Refused(t, each(name, [3]int{1, 1, 1}, kernel), shader.ErrNeedsDevice)
	}
}

func TestLanguageAgreesWithGo(t *testing.T) {
	start, numbers := make([]record, 48), make(run, 16)
	for i := range start {
		start[i] = record{flag: i%3 == 0, partial: partial{float32(i % 2), float32(i % 2 * 20), 0}, count: i*i - 300, small: int8(i * 37)}
		numbers[i/3] = int16(i * 1500)
	}
	want, groups := slices.Clone(start), [3]int{3, 1, 1}
	require.NoError(t, shader.Each(groups, [3]int{8, 2, 1}, func(t shader.Thread) { language(t, want, numbers, -7, true, [2]uint8{200, 9}) }))
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		got := slices.Clone(start)
		require.NoError(t, open(t, d, newLanguageKernel).Run(t.Context(), groups, got, numbers, -7, true, [2]uint8{200, 9}))
		for i := range got {
			for k, x := range want[i].wide {
				if math.Abs(got[i].wide[k]-x) <= 1e-13*max(1, math.Abs(x)) {
					got[i].wide[k] = x
				}
			}
			if got[i] != want[i] {
				t.Fatalf("record %d is %v, want %v", i, got[i], want[i])
			}
		}
	})
}

func TestIntsBeyond32BitsAreRefused(t *testing.T) {
	k := open(t, wefttest.Open(t, "cpu"), newLanguageKernel)
	run := func(count, offset int) error {
		records := make([]record, 16)
		records[15].count = count
		return k.Run(t.Context(), [3]int{1, 1, 1}, records, make(run, 16), offset, false, [2]uint8{})
	}
	wefttest.Refused(t, run(0, math.MaxInt32+1), weft.ErrInvalid, "offset: 2147483648 overflows int")
	wefttest.Refused(t, run(math.MinInt32-1, 0), weft.ErrInvalid, "count: -2147483649 overflows int")
	require.NoError(t, run(math.MinInt32, math.MaxInt32))
}

func TestHypotAtTheEdges(t *testing.T) {
	sides := [][2]float64{{3e200, -4e200}, {3e-200, 4e-200}, {0, 0}, {math.NaN(), math.Inf(-1)}, {1, math.NaN()}, {0, -2}}
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		got := make([]float64, len(sides))
		require.NoError(t, open(t, d, newHypotenusesKernel).Run(t.Context(), [3]int{len(sides), 1, 1}, partial{}, sides, got))
		for i, pair := range sides {
			if want := math.Hypot(pair[0], pair[1]); cmp.Compare(got[i], want) != 0 && !(math.Abs(got[i]/want-1) < 1e-15) {
				t.Errorf("the hypotenuse of %v is %v, want %v", pair, got[i], want)
			}
		}
	})
}
