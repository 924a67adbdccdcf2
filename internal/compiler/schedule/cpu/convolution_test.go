package cpu_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/op"
)

type convolution struct{ batch, in, out, height, width, taps, stride, padding, groups int }

func (c convolution) operator() op.Convolution {
	padding := []int{c.padding, c.padding}
	return op.Convolution{Strides: []int{c.stride, c.stride}, StartPadding: padding, EndPadding: padding, GroupCount: c.groups}
}

func (c convolution) inputShape() []int  { return []int{c.batch, c.in, c.height, c.width} }
func (c convolution) filterShape() []int { return []int{c.out, c.in / c.groups, c.taps, c.taps} }

func TestConvolutions(t *testing.T) {
	cases := map[string]func(*model) value{}
	for _, c := range []convolution{
		{1, 3, 16, 12, 11, 7, 2, 3, 1}, {2, 8, 24, 5, 6, 1, 1, 0, 1}, {1, 8, 20, -7, -6, 3, 2, 1, 2},
		{1, 16, 32, 6, 6, 1, 2, 0, 1}, {1, 16, 16, 7, 7, 3, 1, 1, 1}, {2, 12, 12, 5, 7, 3, 1, 1, 3},
		{-1, 32, 48, -9, -13, 3, 1, 1, 1}, {2, 32, 32, 11, 12, 3, 1, 0, 1}, {1, 16, 32, 5, 390, 3, 1, 1, 1},
		{2, 12, 20, 7, 7, 1, 1, 0, 2}, {-2, 8, 8, -5, -9, 1, 1, 0, 1}, {1, 6, 12, 5, 5, 1, 2, 1, 6},
		{1, 32, 32, 6, 7, 3, 1, 1, 8}, {-2, 16, 16, -5, -9, 3, 2, 1, 2}, {2, 3, 20, 11, 13, 3, 1, 1, 1},
		{1, 70, 20, 5, 5, 3, 1, 1, 1}, {1, 6, 6, 5, 29, 3, 1, 1, 6},
	} {
		cases[fmt.Sprint(c)] = func(m *model) value {
			conv := c.operator()
			conv.FusedActivation = op.Relu{}
			return m.apply(conv, m.input(f32, c.inputShape()...), m.constant(f32, c.filterShape()...), m.constant(f32, c.out))
		}
	}
	agree(t, cases)
}

// byDefinition convolves one image in float64, and also sums the magnitudes of each output's terms.
func (c convolution) byDefinition(x, filter []float64) (y, magnitudes []float64) {
	height, width := c.height+2*c.padding-c.taps+1, c.width+2*c.padding-c.taps+1
	y = make([]float64, c.out*height*width)
	magnitudes = make([]float64, len(y))
	for i := range y {
		out, row, column := i/width/height, i/width%height, i%width
		for j := range c.in * c.taps * c.taps {
			in := j / c.taps / c.taps
			down, across := row+j/c.taps%c.taps-c.padding, column+j%c.taps-c.padding
			if down >= 0 && down < c.height && across >= 0 && across < c.width {
				term := x[(in*c.height+down)*c.width+across] * filter[out*c.in*c.taps*c.taps+j]
				y[i] += term
				magnitudes[i] += math.Abs(term)
			}
		}
	}
	return y, magnitudes
}

// The two sizes take Winograd's F(2,3) and F(4,3).
func TestAnOutlierReachesOnlyItsOwnWindows(t *testing.T) {
	for _, c := range []convolution{{1, 16, 16, 9, 10, 3, 1, 1, 1}, {1, 16, 32, 19, 18, 3, 1, 1, 1}} {
		var filter []float64
		m := newModel(t, func(m *model) value {
			weights := m.constant(f32, c.filterShape()...)
			filter = m.valuesOf(weights)
			return m.apply(c.operator(), m.input(f32, c.inputShape()...), weights)
		})
		for _, outliers := range [][2]float64{{math.NaN(), 1e4}, {math.Inf(-1), 1e12}, {5e37, 1e3}} {
			m.set(0, c.width+2, outliers[0])
			m.set(0, 4*c.height*c.width-2*c.width-2, outliers[1])
			x, _ := m.inputs[0].Float64s()
			want, magnitudes := c.byDefinition(x, filter)
			for name, driver := range processors {
				for i, got := range m.run(driver, exec.Options{}) {
					isClose := math.Abs(got-want[i]) <= 2e-5*magnitudes[i] && !math.IsInf(want[i], 0)
					if !isClose && got != want[i] && !(math.IsNaN(got) && math.IsNaN(want[i])) {
						t.Fatalf("%s, %v with %v: output %d is %v, want %v", name, c, outliers, i, got, want[i])
					}
				}
			}
		}
	}
}
