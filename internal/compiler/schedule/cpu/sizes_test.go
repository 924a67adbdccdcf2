package cpu_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

// smallestPositions returns the positions of the k smallest keys of each line, by a stable sort.
func smallestPositions(keys []float64, length, k int) []float64 {
	var positions []float64
	for line := range slices.Chunk(keys, max(length, 1)) {
		order := make([]float64, length)
		for i := range order {
			order[i] = float64(i)
		}
		slices.SortStableFunc(order, func(a, b float64) int { return cmp.Compare(line[int(a)], line[int(b)]) })
		positions = append(positions, order[:k]...)
	}
	return positions
}

// keysWithExtremes returns two lines. One is random but for a few of the lowest key, and the other is nearly all the highest.
func (m *model) keysWithExtremes(elem tensor.DType, length int) *tensor.Tensor {
	const period = 300
	shape := []int{2, length}
	data := m.data(elem, shape)
	set := func(at int, key *loop.Expr) {
		copy(data[elem.Bytes(at):elem.Bytes(at+1)], binary.LittleEndian.AppendUint64(nil, key.Bits))
	}
	for i := range length {
		if i%period == period-1 {
			set(i, loop.Lowest(elem))
		} else {
			set(length+i, loop.Highest(elem))
		}
	}
	return require.Must(tensor.FromBytes(elem, shape, data))
}

// The sort is called directly, since TopK would first shorten the lines of which few keys are wanted.
func TestOneSortAsLengthAndKChange(t *testing.T) {
	smallest := lower.Formula{Name: "smallest", Rule: func(c *lower.Context) []*loop.Tensor {
		x := c.Inputs[0]
		k := c.Inputs[1].Shape[0]
		return []*loop.Tensor{loop.SortedOrder(x.Shape, 1, k, func(i []sym.Expr) *loop.Expr { return x.At(i...) })}
	}}
	sizes := []struct{ length, k int }{
		{1001, 0}, {1001, 70}, {1001, 1001}, {1000, 250}, {0, 0}, {1, 1}, {401, 2}, {4099, 3},
		{16_401, 128}, {16_401, 0}, {16_402, 129}, {16_390, 1},
	}
	for _, elem := range []tensor.DType{tensor.Int8, tensor.Uint16, tensor.Int32, tensor.Uint32, tensor.Int64, tensor.Uint64} {
		for _, device := range []string{"cpu", "NEON", "AMX"} {
			t.Run(elem.String()+" on "+device, func(t *testing.T) {
				m := newModel(t, func(m *model) value { return m.apply(smallest, m.input(elem, 2, -2), m.input(f32, -1)) })
				program := m.compile(processors[device], exec.Options{})
				for _, size := range sizes {
					if device != "cpu" && size.length > 2000 && elem != tensor.Int32 { // The interpreter is slow.
						continue
					}
					keys := m.keysWithExtremes(elem, size.length)
					inputs := []*tensor.Tensor{keys, require.Must(tensor.Zeros(f32, size.k))}
					outputs, err := program.Run(t.Context(), inputs, exec.RunOptions{})
					if err != nil {
						t.Fatalf("%+v: %v", size, err)
					}
					want := smallestPositions(require.Must(keys.Float64s()), size.length, size.k)
					if !slices.Equal(require.Must(outputs[0].Float64s()), want) {
						t.Errorf("%+v: the order is not that of a stable sort", size)
					}
				}
			})
		}
	}
}

func TestOnePaddingAsARowChanges(t *testing.T) {
	const rows, margin = 2, 3
	wrapped := reading(
		func(n sym.Expr) sym.Expr { return n.AddInt(2 * margin) },
		func(i, n sym.Expr) sym.Expr { return i.Add(n).AddInt(-margin).Mod(n) },
	)
	m := newModel(t, func(m *model) value { return m.apply(wrapped, m.input(f32, rows, -5)) })
	for device, driver := range processors {
		program := m.compile(driver, exec.Options{})
		for _, columns := range []int{77, 3, 10, 26, 11, 42, 27, 58} {
			x := require.Must(tensor.FromBytes(f32, []int{rows, columns}, m.data(f32, []int{rows, columns})))
			var want []float64
			for row := range slices.Chunk(require.Must(x.Float64s()), columns) {
				want = slices.Concat(want, row[columns-margin:], row, row[:margin])
			}
			outputs := require.Must(program.Run(t.Context(), []*tensor.Tensor{x}, exec.RunOptions{}))
			if !slices.Equal(require.Must(outputs[0].Float64s()), want) {
				t.Errorf("%s: the padding of %d columns is wrong", device, columns)
			}
		}
	}
}

// The rows end at every place in a vector, with margins around a vector's length.
func TestPeeledPaddings(t *testing.T) {
	cases := map[string]func(*model) value{}
	for _, margin := range []int{1, 4, 9, 17} {
		padded := func(n sym.Expr) sym.Expr { return n.AddInt(2 * margin) }
		for name, source := range map[string]func(i, n sym.Expr) sym.Expr{
			"wrap": func(i, n sym.Expr) sym.Expr { return i.Add(n).AddInt(-margin).Mod(n) },
			"edge": func(i, n sym.Expr) sym.Expr { return sym.Clamp(i.AddInt(-margin), sym.Expr{}, n.AddInt(-1)) },
		} {
			for columns := 48; columns < 64; columns++ {
				cases[fmt.Sprint(name, margin, "+", columns)] = func(m *model) value {
					return m.apply(reading(padded, source), m.input(f32, 2, columns))
				}
			}
		}
	}
	agree(t, cases)
}
