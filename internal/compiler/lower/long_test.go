package lower_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/schedule/gpu"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend/reference"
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
			{64, 8, tensor.Uint8, false, false}, {1000, 50, tensor.Float32, true, false}, {300, 290, tensor.Int64, false, false},
			{14000, 1000, tensor.Int32, false, false}, {9300, 9300, tensor.Float32, true, true}, {70, 60, tensor.Float32, true, true},
		} {
			devicetest.Sampled(t, fmt.Sprint(c), func(t *testing.T) {
				values := smallNumbers(2, c.length)
				for i, v := range values {
					if c.dtype.IsUnsigned() {
						values[i] = math.Abs(v)
					}
				}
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

func TestScansAlongEachAxis(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		for _, shape := range [][]int{{3, 70, 1}, {40, 5, 1}, {2, 2500, 1}, {2, 9, 37}, {1, 700, 3}, {1, 16400, 2}} {
			values := smallNumbers(shape...)
			want := slices.Clone(values)
			for i := range want {
				if i/shape[2]%shape[1] > 0 {
					want[i] += want[i-shape[2]]
				}
			}
			r := on(op.CumulativeSummation{Axis: 1}, as(tensor.Float32, shaped(values, shape...)))
			t.Run(fmt.Sprint(shape), func(t *testing.T) { expect(t, d, r, want) })
			t.Run(fmt.Sprint(shape, " symbolic"), func(t *testing.T) { expect(t, d, r.withUnknown(1, 2), want) })
		}
	})
}

// The numbers are whole, so that every order of adding them gives the loop's result.
func TestScattersAgainstALoop(t *testing.T) {
	combiners := map[ir.Op]func(old, update float64) float64{
		"":     func(_, update float64) float64 { return update },
		ir.Add: func(old, update float64) float64 { return old + update },
		ir.Mul: func(old, update float64) float64 { return old * update },
		ir.Max: math.Max,
	}
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		for _, c := range []struct {
			combine            ir.Op
			dtype              tensor.DType
			slots, rows, width int
			ownIndices, unsure bool // an index for each element, not each row; a symbolic count of rows
		}{
			{"", tensor.Float32, 7, 300, 8, false, false}, {"", tensor.Int8, 900, 1500, 1, false, true},
			{"", tensor.Float16, 9, 100, 3, true, false}, {ir.Add, tensor.Float32, 3, 1100, 8, false, false},
			{ir.Add, tensor.Float32, 40, 3000, 1, false, true}, {ir.Add, tensor.Float64, 2, 5000, 1, false, true},
			{ir.Add, tensor.Float32, 50, 90, 5, true, false}, {ir.Add, tensor.Int32, 5, 1200, 2, true, false},
			{ir.Mul, tensor.Float32, 30, 64, 4, false, false}, {ir.Max, tensor.Float32, 11, 400, 1, false, false},
			{ir.Add, tensor.Float32, 5, 203, 133, false, true}, {ir.Max, tensor.Int32, 3, 77, 40, false, false},
			{ir.Add, tensor.Float16, 2, 50, 34, false, false},
		} {
			t.Run(fmt.Sprint(c), func(t *testing.T) {
				start := smallNumbers(c.slots, c.width)
				updates := smallNumbers(c.rows, c.width, 1)
				columns := 1
				var scatter op.Operator = op.ScatterND{}
				if c.ownIndices {
					columns, scatter = c.width, op.ScatterElements{}
				}
				random := rand.New(rand.NewPCG(1, 2))
				indices := make([]int32, c.rows*columns)
				for i := range indices {
					indices[i] = random.Int32N(int32(c.slots))
				}
				want := slices.Clone(start)
				for i := range updates {
					if c.combine == ir.Mul {
						updates[i] = math.Mod(updates[i], 4)
					}
					target := int(indices[i/c.width*columns+i%columns])*c.width + i%c.width
					want[target] = combiners[c.combine](want[target], updates[i])
				}
				r := on(lower.Checked(scatter, c.combine), as(c.dtype, shaped(start, c.slots, c.width)),
					shaped(indices, c.rows, columns), as(c.dtype, shaped(updates, c.rows, c.width)))
				if c.unsure {
					r = r.withUnknown(0)
				}
				expect(t, d, r, want)
			})
		}
	})
}

func TestScatterAddsExtremeNumbers(t *testing.T) {
	const rows = 70_000 // enough for a large GPU to sum them in fixed point
	inf := math.Inf(1)
	pairs := [][2]float64{{inf, 1}, {-inf, -inf}, {inf, -inf}, {math.NaN(), 1}, {3e38, -1e38}, {1e-30, 2e-30}, {1.5, -1.5}}
	indices := make([]int32, rows)
	updates := make([]float32, rows)
	var want []float64
	for slot, pair := range pairs {
		for i, x := range pair {
			indices[1000*i+slot] = int32(slot)
			updates[1000*i+slot] = float32(x)
		}
		want = append(want, float64(float32(pair[0])+float32(pair[1])))
	}
	start := tensor.Vector(make([]float32, len(pairs))...)
	r := on(lower.Checked(op.ScatterElements{}, ir.Add), start, tensor.Vector(indices...), tensor.Vector(updates...))
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		if got := require.Must(require.Must(r.run(t, d))[0].Float64s()); !sameNumbers(got, want, 0) {
			t.Errorf("the sums are %v, not %v", got, want)
		}
	})
}

// On a GPU a recurrent layer's time is that of its launches.
func TestAnLSTMTakesFewKernelsForEachStep(t *testing.T) {
	for hidden, want := range map[int]int{16: 0, 300: 2} {
		zeros := func(shape ...int) *tensor.Tensor { return require.Must(tensor.Zeros(tensor.Float32, shape...)) }
		layer := on(op.LSTM{Direction: op.Bidirectional}, zeros(5, 3, 4), zeros(2, 4*hidden, 4), zeros(2, 4*hidden, hidden))
		g, results, err := layer.build()
		require.NoError(t, err)
		g.AddOutputs(results...)
		repeated := 0
		for _, step := range require.Must(compiler.Compile(g, gpu.New(reference.GPU()), compiler.Options{})).Run {
			repeated += len(step.Body)
		}
		if repeated != want {
			t.Errorf("with %d cells, each step launches %d kernels, not %d", hidden, repeated, want)
		}
	}
}
