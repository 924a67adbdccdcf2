package cpu_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// fill replaces the elements of an input.
func (m *model) fill(input int, element func(i int) float64) {
	x := m.inputs[input]
	values := require.Must(x.Float64s())
	for i := range values {
		values[i] = element(i)
	}
	m.inputs[input] = require.Must(require.Must(tensor.FromSlice(values, x.Shape()...)).Convert(x.DType()))
}

func TestLongSorts(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	normal := func(int) float64 { return random.NormFloat64() }
	for name, c := range map[string]struct {
		elem             tensor.DType
		lines, length, k int // A negative length is symbolic.
		element          func(i int) float64
	}{
		"short, few wanted": {f32, 2, -16_385, 1100, normal},
		"selection":         {f32, 2, -600_000, 50, normal},
		"selection of ties": {tensor.Int32, 1, -700_000, 100, func(i int) float64 { return float64(i / 690_000) }},
		"bisection":         {f32, 3, -1001, 70, normal},
		"bisection of ties": {tensor.Int64, 2, 999, 200, func(int) float64 { return float64(random.IntN(3)-1) * 9e18 }},
		"short, bytes":      {tensor.Uint8, 1, 16_400, 16_400, func(int) float64 { return float64(random.IntN(256)) }},
		"normal":            {f32, 2, 270_001, 270_001, normal},
		"float64":           {tensor.Float64, 1, -140_000, 139_999, normal},
		"all equal":         {f32, 1, 40_000, 40_000, func(int) float64 { return 7 }},
		"falling":           {tensor.Int32, 1, -50_257, 50_257, func(i int) float64 { return float64(-i) }},
		"periodic":          {tensor.Int64, 1, 65_536, 65_536, func(i int) float64 { return float64(i%128) * 1e15 }},
		"extremes": {tensor.Int32, 1, 33_333, 33_333, func(int) float64 {
			return []float64{math.MinInt32, -1, 0, math.MaxInt32}[random.IntN(4)]
		}},
	} {
		t.Run(name, func(t *testing.T) {
			positions := lower.Formula{Name: "positions", Rule: func(rule *lower.Context) []*loop.Tensor {
				return rule.Apply(op.TopK{Axis: 1, K: c.k, Smallest: true}, rule.Inputs)[1:]
			}}
			m := newModel(t, func(m *model) value { return m.apply(positions, m.input(c.elem, c.lines, c.length)) })
			m.fill(0, c.element)

			var want []float64
			for line := range slices.Chunk(require.Must(m.inputs[0].Float64s()), abs(c.length)) {
				order := make([]float64, len(line))
				for i := range order {
					order[i] = float64(i)
				}
				slices.SortFunc(order, func(a, b float64) int { return cmp.Or(cmp.Compare(line[int(a)], line[int(b)]), int(a-b)) })
				want = append(want, order[:c.k]...)
			}
			devices := []string{"cpu"}
			if abs(c.length) < 70_000 { // The interpreter is slow.
				devices = append(devices, "NEON", "AMX")
			}
			for _, device := range devices {
				if !slices.Equal(m.run(processors[device], exec.Options{}), want) {
					t.Errorf("%s: the order is not that of a stable sort", device)
				}
			}
		})
	}
}

func TestScattersOfRows(t *testing.T) {
	const slots, steps = 5, 23
	for _, width := range []int{2, 16, 67, 200, -1, -131} {
		for name, scatter := range map[string]op.Operator{"whole": op.ScatterND{}, "by element": op.ScatterElements{}} {
			t.Run(fmt.Sprint(name, width), func(t *testing.T) {
				indexWidth := 1
				if name == "by element" {
					indexWidth = width
				}
				m := newModel(t, func(m *model) value {
					table := m.input(f32, slots, width)
					at := m.input(tensor.Int64, -steps, indexWidth)
					return m.apply(lower.Checked(scatter, ir.Add), table, at, m.input(f32, -steps, width))
				})
				m.fill(1, func(int) float64 { return float64(m.random.IntN(slots)) })

				want := require.Must(m.inputs[0].Float64s())
				at := require.Must(m.inputs[1].Float64s())
				columns := abs(width)
				for i, update := range require.Must(m.inputs[2].Float64s()) {
					target := int(at[i*abs(indexWidth)/columns])*columns + i%columns
					want[target] = float64(float32(want[target]) + float32(update))
				}
				for device, driver := range processors {
					if got := m.run(driver, exec.Options{}); !slices.Equal(got, want) {
						t.Errorf("%s: got %v, want %v", device, got, want)
					}
				}

				m.fill(1, func(int) float64 { return slots })
				if _, err := m.compile(cpu.Driver{}, exec.Options{}).Run(t.Context(), m.inputs, exec.RunOptions{}); err == nil {
					t.Error("an index out of range did not fail the run")
				}
			})
		}
	}
}
