package cpu_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/op"
)

func TestPoolingWithChannelsFirst(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(options ...int) int { return options[random.IntN(len(options))] }
	cases := map[string]func(*model) value{}
	for i := range 24 {
		rank := pick(1, 2, 2, 2, 3)
		shape := []int{1, pick(1, 5)}
		var window, strides, before, after []int
		for range rank {
			taps := pick(2, 3, 3, 5, 9)
			shape = append(shape, 9+random.IntN(4))
			window = append(window, taps)
			strides = append(strides, pick(1, 2, 2, 3))
			before = append(before, random.IntN(taps))
			after = append(after, random.IntN(taps))
		}
		if rank < 3 {
			shape[rank+1] = pick(14, 33, -33, 530, -530)
		}
		var pool any = op.MaxPooling{WindowSize: window, Strides: strides, StartPadding: before, EndPadding: after}
		if i%3 > 0 {
			pool = op.AveragePooling{
				WindowSize: window, Strides: strides, StartPadding: before, EndPadding: after, IncludePadding: i%3 == 1,
			}
		}
		cases[fmt.Sprintf("%T%v of %v", pool, pool, shape)] = func(m *model) value {
			return m.apply(pool, m.input(f32, slices.Clone(shape)...))
		}
	}
	agree(t, cases)
}

// A term that depends on the tap itself is no pooling, whichever factor comes first.
func TestWeightedWindowsAreNotSeparable(t *testing.T) {
	cases := map[string]func(*model) value{}
	for _, taps := range []int{2, 3, 5} {
		for _, weightsFirst := range []bool{true, false} {
			cases[fmt.Sprint(taps, " taps, weights first: ", weightsFirst)] = func(m *model) value {
				factors := []value{m.apply(op.Unfold{WindowSizes: []int{taps}}, m.input(f32, 2, 1, 70)), m.input(f32, 1, taps, 1)}
				if weightsFirst {
					slices.Reverse(factors)
				}
				return m.apply(op.Reduce{Function: op.ReduceSum, Axes: []int{1}}, m.apply(op.Multiply{}, factors...))
			}
		}
	}
	agree(t, cases)
}
