package network

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/language/gguf"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// drawn returns a matrix of a type, and its values once they are rounded to that.
func drawn(t tensor.DType, rows, columns int, draw func() float64) (*tensor.Tensor, []float64) {
	values := make([]float32, rows*columns)
	for i := range values {
		values[i] = float32(draw())
	}
	x := require.Must(require.Must(tensor.FromSlice(values, rows, columns)).Convert(t))
	return x, require.Must(x.Float64s())
}

// checkProduct multiplies counts of rows by a matrix whose weights are given, and compares with sums in float64.
func checkProduct(t *testing.T, b *builder, matrix graph.Expr, weights []float64, counts ...int) {
	depth := width(matrix)
	x := b.g.Input("x", tensor.Describe(b.narrow, tensor.Dynamic, depth))
	program := wefttest.Closing(t, require.Must(b.compile(b.product(x, matrix, graph.None(), op.Gemm{TransB: true}))))
	// Each weight may be rounded to the narrow type, once as a scale and once as a whole.
	lastPlace := map[tensor.DType]float64{tensor.Float32: 0x1p-20, tensor.Float16: 0x1p-10, tensor.BFloat16: 0x1p-7}[b.narrow]
	random := rand.New(rand.NewPCG(1, 2))
	for _, count := range counts {
		input, values := drawn(b.narrow, count, depth, random.NormFloat64)
		got := require.Must(require.Must(program.Run(t.Context(), input))[0].Float64s())
		for i := range got {
			row, column := i/(len(got)/count), i%(len(got)/count)
			var want, squares float64
			for k := range depth {
				term := values[row*depth+k] * weights[column*depth+k]
				want += term
				squares += term * term
			}
			if !(math.Abs(got[i]-want) <= 4*lastPlace*math.Sqrt(squares)) {
				t.Fatalf("of %d rows, element [%d, %d] is %v; want %v", count, row, column, got[i], want)
			}
		}
	}
}

func TestProductsWithGGUFTypes(t *testing.T) {
	file := require.Must(gguf.Parse(require.Must(os.ReadFile("../gguf/testdata/values.gguf"))))
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		for name, x := range file.Tensors {
			if x.CheckQuantised() != nil {
				continue
			}
			// The file's few rows make one long row, and that is turned by a block for each row of the matrix.
			const rows = 19
			values := file.Metadata[name].([]float32)
			var data []byte
			var weights []float64
			for row := range rows {
				turn := row % x.Shape[0]
				data = append(data, bytes.Repeat(x.Data, 2)[turn*len(x.Data)/x.Shape[0]:][:len(x.Data)]...)
				for _, value := range slices.Repeat(values, 2)[turn*x.Shape[1]:][:len(values)] {
					weights = append(weights, float64(value))
				}
			}
			q := require.Must(newQuantised(gguf.Tensor{Type: x.Type, Shape: []int{rows, len(values)}, Data: data}))
			types := []tensor.DType{tensor.Float32}
			if max(slices.Max(weights), -slices.Min(weights)) < 1<<15 { // The file's scales are any bits.
				types = append(types, tensor.Float16)
			}
			for _, narrow := range types {
				devicetest.Sampled(t, fmt.Sprint(name, narrow), func(t *testing.T) {
					b := newBuilder(dev, &Checkpoint{}, "")
					b.narrow = narrow
					checkProduct(t, b, b.dequantise(q.kind, b.constant(q.blocks), narrow), weights, 1, 11, 30)
				})
			}
		}
	})
}

func TestProductsWithZeroPoints(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		for _, c := range []struct {
			codes, narrow         tensor.DType
			columns, depth, block int
			counts                []int
		}{
			{tensor.Uint4, tensor.Float16, 40, 320, 64, []int{1, 33, 130}},
			{tensor.Int4, tensor.BFloat16, 16, 2304, 256, []int{2}},
			{tensor.Int8, tensor.BFloat16, 17, 96, 96, []int{3}},
			{tensor.Uint8, tensor.Float16, 33, 144, 16, []int{8}},
			{tensor.Uint2, tensor.Float32, 16, 128, 128, []int{5, 70}},
		} {
			devicetest.Sampled(t, fmt.Sprint(c.codes, c.narrow), func(t *testing.T) {
				random := rand.New(rand.NewPCG(1, 2))
				code := func() float64 {
					if c.codes.IsSigned() {
						return float64(random.IntN(1<<c.codes.Bits()) - 1<<(c.codes.Bits()-1))
					}
					return float64(random.IntN(1 << c.codes.Bits()))
				}
				codes, weights := drawn(c.codes, c.columns, c.depth, code)
				zeros, zeroValues := drawn(c.codes, c.columns, c.depth/c.block, code)
				scales, scaleValues := drawn(c.narrow, c.columns, c.depth/c.block, random.NormFloat64)
				for i := range weights {
					weights[i] = (weights[i] - zeroValues[i/c.block]) * scaleValues[i/c.block]
				}
				b := newBuilder(dev, &Checkpoint{}, "")
				b.narrow = c.narrow
				q := graph.Quantized{Values: b.constant(codes), Scale: b.constant(scales), ZeroPoint: b.constant(zeros)}
				checkProduct(t, b, q.DequantizeBlocks(), weights, c.counts...)
			})
		}
	})
}

func TestProductsOfFewRowsWithHalves(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		b := newBuilder(dev, &Checkpoint{}, "")
		b.narrow = tensor.Float16
		matrix, weights := drawn(b.narrow, 250, 1064, rand.New(rand.NewPCG(3, 4)).NormFloat64)
		checkProduct(t, b, b.constant(matrix), weights, 1, 10)
	})
}
