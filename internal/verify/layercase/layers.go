package layercase

import (
	"github.com/weft/weft/graph"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// All returns the layers. They are large enough for the tuned kernels, and small enough for a laptop.
func All() []Layer {
	layers := []Layer{{Name: "floor of exact quotients", Work: 12 * elements, Unit: "GB/s", build: quotients}}
	for _, t := range []tensor.DType{tensor.Float32, tensor.Float16} {
		tolerance := map[tensor.DType]float64{tensor.Float32: 1e-5, tensor.Float16: 2e-3}[t]
		add := func(name string, work int, unit string, build func(maker) graph.Expr) {
			layers = append(layers, Layer{name + ", " + t.String(), work, unit, t, tolerance, build})
		}
		add("product", 2*side*side*side, "GFLOP/s", product)
		add("convolution", 2*images*pixels*pixels*channels*channels*9, "GFLOP/s", convolution)
		add("causal attention", 2*tokens*tokens*heads*head, "GFLOP/s", attention)
		add("softmax", t.Bytes(2*elements), "GB/s", softmax)
	}
	return append(layers,
		Layer{"product, int8", 2 * side * side * side, "GOP/s", tensor.Int8, 0, byteProduct},
		Layer{"exp and sin, float32", 8 * elements, "GB/s", tensor.Float32, 1e-6, functions},
		Layer{"top 50, float32", 4 * elements, "GB/s", tensor.Float32, 0, topK},
	)
}

const (
	side     = 1024 // of a matrix
	elements = 4 * side * side

	images, pixels, channels = 4, 56, 64
	tokens, heads, head      = 1024, 8, 64
)

// quotients goes wrong where division is a last place off, as 287/41 was on GPUs that split Fma.
func quotients(m maker) graph.Expr {
	whole := func() graph.Expr { return m.inputOf(tensor.Float32, elements).Scale(500).Abs().Floor().Offset(1) }
	x, y := whole(), whole()
	return x.Mul(y).Div(y).Floor()
}

func product(m maker) graph.Expr { return m.input(side, side).MatMul(m.input(side, side)) }

func byteProduct(m maker) graph.Expr {
	return graph.Quantized{Values: m.inputOf(tensor.Uint8, side, side)}.MatMulInteger(graph.Quantized{Values: m.input(side, side)})
}

func convolution(m maker) graph.Expr {
	padded := op.Convolution{StartPadding: []int{1, 1}, EndPadding: []int{1, 1}}
	return m.input(images, channels, pixels, pixels).Convolution(m.input(channels, channels, 3, 3), m.input(channels), padded).Relu()
}

func attention(m maker) graph.Expr {
	sequence := func() graph.Expr { return m.input(1, tokens, heads*head) }
	inputs := graph.AttentionInputs{Query: sequence(), Key: sequence(), Value: sequence()}
	output, _, _ := m.Attention(inputs, op.MultiheadAttention{HeadCount: heads, Causal: true})
	return output
}

func softmax(m maker) graph.Expr { return m.input(elements/side, side).Softmax(1) }

func functions(m maker) graph.Expr {
	x := m.input(elements)
	return x.Exp().Add(x.Scale(1024).Sin())
}

func topK(m maker) graph.Expr {
	_, indices := m.input(32, elements/32).TopK(op.TopK{Axis: 1, K: 50})
	return indices
}
