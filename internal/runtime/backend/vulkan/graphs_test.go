package vulkan_test

import (
	"math"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// NVIDIA's driver 580 failed to compile a sign of 64 bits, took one 64-bit quotient for another, and lost a negation.

// digits returns the numbers from -8 to 7 that digit place, in base 16, of each position stands for.
func digits(count, place int) []int64 {
	all := make([]int64, count)
	for i := range all {
		all[i] = int64(i>>(4*place)&15 - 8)
	}
	return all
}

func results(t *testing.T, g *graph.Graph, y graph.Expr, inputs ...*tensor.Tensor) []float64 {
	program, err := g.Compile(y)
	require.NoError(t, err)
	outputs, err := wefttest.Closing(t, program).Run(t.Context(), inputs...)
	require.NoError(t, err)
	return require.Must(outputs[0].Float64s())
}

func TestAbsOfASignCompiles(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		g, numbers := graph.New(d), digits(15*65, 0)
		x := g.Input("x", tensor.Describe(tensor.Int64, 1, 15, 65))
		y := x.Abs().Sign().Abs().Reduce(op.ReduceMax, 0).Abs().Abs().Clip(-4, 4).Cast(tensor.Float32).Tanh()
		for i, got := range results(t, g, y, require.Must(tensor.FromSlice(numbers, 1, 15, 65))) {
			if want := math.Tanh(min(math.Abs(float64(numbers[i])), 1)); !(math.Abs(got-want) < 1e-6) {
				t.Fatalf("%d gives %v, want %v", numbers[i], got, want)
			}
		}
	})
}

func TestFlooredRemainderOfAnAbs(t *testing.T) {
	const count = 1 << 16
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		for _, divisor := range []int64{-8, -7, 3} {
			g := graph.New(d)
			var x []graph.Expr
			var numbers [][]int64
			var inputs []*tensor.Tensor
			for place, name := range []string{"a", "b", "c", "d"} {
				x = append(x, g.Input(name, tensor.Describe(tensor.Int64, tensor.Dynamic, 2, 1).WithSymbol(0, "n")))
				numbers = append(numbers, digits(count, place))
				inputs = append(inputs, require.Must(tensor.FromSlice(numbers[place], count/2, 2, 1)))
			}
			sum := x[0].Add(x[1])
			y := sum.Less(x[2]).Where(sum, x[2]).Abs().Add(x[3]).ModFloor(g.Constant(tensor.Vector(divisor)))
			for i, got := range results(t, g, y, inputs...) {
				least := min(numbers[0][i]+numbers[1][i], numbers[2][i])
				dividend := max(least, -least) + numbers[3][i]
				if want := (dividend%divisor + divisor) % divisor; got != float64(want) {
					t.Fatalf("|%d| + %d modulo %d is %v, want %d", least, numbers[3][i], divisor, got, want)
				}
			}
		}
	})
}

func TestMaxOfANegatedInteger(t *testing.T) {
	const count = 1 << 12
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		g, a, b, c := graph.New(d), digits(count, 0), digits(count, 1), digits(count, 2)
		x := g.Input("x", tensor.Describe(tensor.Int64, 3, count)).Cast(tensor.Int32)
		y := x.Narrow(0, 0, 1).Max(x.Narrow(0, 1, 1).Neg()).Max(x.Narrow(0, 2, 1))
		for i, got := range results(t, g, y, require.Must(tensor.FromSlice(slices.Concat(a, b, c), 3, count))) {
			if got != float64(max(a[i], -b[i], c[i])) {
				t.Fatalf("the greatest of %d, %d and %d is %v", a[i], -b[i], c[i], got)
			}
		}
	})
}
