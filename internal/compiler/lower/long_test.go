package lower_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// smallNumbers returns whole numbers with many repeats.
func smallNumbers(shape ...int) []float64 {
	values := require.Must(noise(shape...).Float64s())
	for i, v := range values {
		values[i] = math.Round(20 * v)
	}
	return values
}

func TestTopKAgainstStableSort(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		for _, c := range []struct {
			length, k        int
			dtype            tensor.DType
			smallest, unsure bool
		}{
			{1, 1, tensor.Float32, false, false}, {2, 2, tensor.Int8, true, false}, {37, 37, tensor.Float16, false, false},
			{100, 1, tensor.Int64, true, false}, {129, 7, tensor.Float64, true, false}, {5003, 50, tensor.Float32, false, false},
			{2, 2, tensor.Float32, false, true}, {1100, 3, tensor.Int32, true, true}, {4200, 4100, tensor.Float32, false, true},
		} {
			devicetest.Sampled(t, fmt.Sprint(c), func(t *testing.T) {
				values := smallNumbers(2, c.length)
				r := on(op.TopK{Axis: -1, K: c.k, Smallest: c.smallest}, as(c.dtype, shaped(values, 2, c.length)))
				if c.unsure {
					r = r.withUnknown(1)
				}
				var best, places []float64
				for line := range slices.Chunk(values, c.length) {
					order := make([]int, c.length)
					for i := range order {
						order[i] = i
					}
					slices.SortStableFunc(order, func(a, b int) int {
						if c.smallest {
							return cmp.Compare(line[a], line[b])
						}
						return cmp.Compare(line[b], line[a])
					})
					for _, i := range order[:c.k] {
						best, places = append(best, line[i]), append(places, float64(i))
					}
				}
				expect(t, d, r, best, places)
			})
		}
	})
}

func expect(t *testing.T, d *exec.Device, r trial, want ...[]float64) {
	t.Helper()
	results, err := r.run(t, d)
	if err != nil {
		t.Fatal(err)
	}
	for i, numbers := range want {
		if !slices.Equal(require.Must(results[i].Float64s()), numbers) {
			t.Errorf("%T: result %d is %v, not %v", r.op, i, results[i], tensor.Vector(numbers...))
		}
	}
}

func TestLongLines(t *testing.T) {
	const length = 40_003
	values := smallNumbers(length)
	x := as(tensor.Int32, tensor.Vector(values...))
	after, found, reversed, places := make([]float64, length), []float64{}, slices.Clone(values), make([]int32, length)
	slices.Reverse(reversed)
	for i := length - 2; i >= 0; i-- {
		after[i] = after[i+1] + values[i+1]
	}
	for i, v := range values {
		if places[i] = int32(-1 - i); v != 0 {
			found = append(found, float64(i))
		}
	}
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		expect(t, d, on(op.CumulativeSummation{AxisDirection: op.Decreasing, HasExclusiveSum: true}, x), after)
		expect(t, d, on(op.NonZeroCoordinates{}, x), []float64{float64(len(found))}, append(found, make([]float64, length-len(found))...))
		expect(t, d, on(op.ArgMax{}, x), []float64{float64(slices.Index(values, slices.Max(values)))})
		expect(t, d, on(op.ScatterElements{}, x, i32(places...), x), reversed)
	})
}
