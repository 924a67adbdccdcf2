//go:build large

package property

import (
	"fmt"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// The matrix has a few more than 2^31 elements. Their period is a prime, so an index that wraps finds another value.
const (
	rows, columns = 65539, 32771
	period        = 251
)

func element(row, column int) int { return (3*row + column) % period }

func ramp(g *graph.Graph, step int64, sizes ...int) graph.Expr {
	return g.Sequence(tensor.Describe(tensor.Int32, sizes...), op.Int(0), op.Int(step))
}

// onDevice runs a graph of one output, and leaves that on the device.
func onDevice(t *testing.T, y graph.Expr, inputs ...*tensor.Tensor) *tensor.Tensor {
	program, err := y.Graph().Compile(y)
	require.NoError(t, err)
	results, err := wefttest.Closing(t, program).RunWith(t.Context(), weft.RunOptions{OnDevice: true}, inputs...)
	require.NoError(t, err)
	return wefttest.Closing(t, results[0])
}

// TestPast31Bits needs about 7 GB of memory: WEFT_TEST_DEVICES=cpu go test -tags large ./internal/test/property -run Past31Bits
func TestPast31Bits(t *testing.T) {
	var total int
	rowSums, columnSums := make([]int, period), make([]int, period)
	for n := range period {
		for column := range columns {
			rowSums[n] += element(n, column)
		}
		for row := range rows {
			columnSums[n] += element(row, n)
		}
	}
	for row := range rows {
		total += rowSums[row%period]
	}
	wide := func(x graph.Expr) graph.Expr { return x.Cast(tensor.Int32) }
	cases := map[string]struct {
		build func(x graph.Expr) graph.Expr
		want  func(position int) int
	}{
		"element-wise": {func(x graph.Expr) graph.Expr { return x.Add(x.Like(1)) }, func(n int) int { return element(n/columns, n%columns) + 1 }},
		"transpose":    {func(x graph.Expr) graph.Expr { return x.Transpose() }, func(n int) int { return element(n%rows, n/rows) }},
		"rows":         {func(x graph.Expr) graph.Expr { return wide(x).Sum(1) }, func(n int) int { return rowSums[n%period] }},
		"columns":      {func(x graph.Expr) graph.Expr { return wide(x).Sum(0) }, func(n int) int { return columnSums[n%period] }},
		"total":        {func(x graph.Expr) graph.Expr { return x.Cast(tensor.Int64).Sum(1).Sum() }, func(int) int { return total }},
		"gather": {func(x graph.Expr) graph.Expr {
			return x.Flatten(0, 1).Gather(0, x.Graph().Constant(tensor.Vector[int64](1<<31+5, -1)))
		}, func(n int) int { at := []int{1<<31 + 5, rows*columns - 1}[n]; return element(at/columns, at%columns) }},
		"product": {func(x graph.Expr) graph.Expr {
			left, right := x.Narrow(1, 0, 2).Cast(tensor.Float16), x.Narrow(0, -2, 2).Cast(tensor.Float16)
			return left.Min(left.Like(7)).MatMul(right.Min(right.Like(9))).Cast(tensor.Uint8)
		}, func(n int) (sum int) {
			for k := range 2 {
				sum += min(element(n/columns, k), 7) * min(element(rows-2+k, n%columns), 9)
			}
			return sum
		}},
	}
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		g := graph.New(dev)
		sums := ramp(g, 3, rows, 1).Add(ramp(g, 1, columns))
		matrix := onDevice(t, sums.Mod(sums.Like(period)).Cast(tensor.Uint8))
		for name, c := range cases {
			for _, height := range []int{rows, tensor.Dynamic} {
				t.Run(fmt.Sprint(name, " of ", height), func(t *testing.T) {
					y := onDevice(t, c.build(graph.New(dev).Input("x", tensor.Describe(tensor.Uint8, height, columns))), matrix)
					checkSamples(t, require.Must(y.Host()), c.want)
				})
			}
		}
	})
}

// checkSamples checks some 100,000 evenly spread elements, from the last backwards.
func checkSamples(t *testing.T, y *tensor.Tensor, want func(position int) int) {
	size := y.DType().Bytes(1)
	for n := y.Len() - 1; n >= 0; n -= 1 + y.Len()/100_003 {
		got := require.Must(require.Must(tensor.FromBytes(y.DType(), nil, y.Bytes()[n*size:][:size])).Float64s())[0]
		if got != float64(want(n)) {
			t.Fatalf("element %d is %v; want %d", n, got, want(n))
		}
	}
}
