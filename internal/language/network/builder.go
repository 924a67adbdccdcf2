package network

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// builder makes layers from a checkpoint's weights, by the names that transformers gives them. Like a graph, it keeps its
// first error. Activations are float32, as [tokens, width].
type builder struct {
	*Config
	g       *graph.Graph
	weights map[string]*tensor.Tensor
	epsilon float64
	err     error
}

// newBuilder takes off the prefix, such as "bert.", that a checkpoint with a head gives the model under it.
func newBuilder(device *weft.Device, c *Config, weights map[string]*tensor.Tensor, prefix string) *builder {
	b := &builder{Config: c, g: graph.New(device), weights: map[string]*tensor.Tensor{}}
	earlyNames := strings.NewReplacer("LayerNorm.gamma", "LayerNorm.weight", "LayerNorm.beta", "LayerNorm.bias")
	for name, x := range weights {
		b.weights[earlyNames.Replace(strings.TrimPrefix(name, prefix))] = x
	}
	return b
}

func (b *builder) fail(err error) graph.Expr {
	b.err = cmp.Or(b.err, b.g.Err(), err)
	return graph.None()
}

func (b *builder) compile(outputs ...graph.Expr) (*graph.Program, error) {
	if b.err != nil {
		return nil, b.err
	}
	return b.g.Compile(outputs...)
}

// eachLayer calls layer with each one's number and the start of its weights' names.
func (b *builder) eachLayer(count int, list string, layer func(n int, name string)) {
	if count < 1 {
		b.fail(fmt.Errorf("config.json gives %d layers", count))
	}
	for n := 0; n < count && b.err == nil && b.g.Err() == nil; n++ {
		end := b.g.Scope(fmt.Sprint(list, ".", n))
		layer(n, fmt.Sprint(list, ".", n, "."))
		end()
	}
}

// stored returns a weight with so many axes, in the checkpoint's own type.
func (b *builder) stored(name string, axes int) graph.Expr {
	switch x := b.weights[name]; {
	case x == nil:
		return b.fail(fmt.Errorf("the checkpoint lacks the weight %q", name))
	case x.DType() != tensor.Float32 && x.DType() != tensor.Float16 && x.DType() != tensor.BFloat16:
		return b.fail(unsupported("the type %v of the weight %q", x.DType(), name))
	case len(x.Shape()) != axes || x.Len() == 0:
		return b.fail(fmt.Errorf("the weight %q has the shape %v; it must have %d axes, none empty", name, x.Shape(), axes))
	default:
		return b.g.Constant(x)
	}
}

func (b *builder) weight(name string, axes int) graph.Expr {
	return b.stored(name, axes).Cast(tensor.Float32)
}

// bias returns that of a layer, if it has one.
func (b *builder) bias(layer string) graph.Expr {
	if b.weights[layer+".bias"] == nil {
		return graph.None()
	}
	return b.weight(layer+".bias", 1)
}

// rows returns how many a layer's weight has, or 0.
func (b *builder) rows(layer string) int {
	if x := b.weights[layer+".weight"]; x != nil && len(x.Shape()) > 0 {
		return x.Shape()[0]
	}
	return 0
}

func (b *builder) embed(layer string, ids graph.Expr) graph.Expr {
	return b.stored(layer+".weight", 2).Gather(0, ids).Cast(tensor.Float32)
}

// embedPositions checks that the table has a row for each position, since Gather would take the last for any beyond it.
func (b *builder) embedPositions(layer string, positions graph.Expr, count int) graph.Expr {
	embedded := b.embed(layer, positions)
	if count < 1 || b.rows(layer) < count {
		return b.fail(fmt.Errorf("config.json gives %d positions, and %q has %d", count, layer, b.rows(layer)))
	}
	return embedded
}

func (b *builder) linear(layer string, x graph.Expr) graph.Expr {
	return x.Gemm(b.weight(layer+".weight", 2), b.bias(layer), op.Gemm{TransB: true})
}

func (b *builder) layerNorm(layer string, x graph.Expr) graph.Expr {
	norm := op.MeanVarianceNormalization{Epsilon: b.epsilon}
	return x.MeanVarianceNormalization(b.weight(layer+".weight", 1), b.bias(layer), norm)
}

// activate applies a function by transformers' name for it.
func (b *builder) activate(function string, x graph.Expr) graph.Expr {
	switch function {
	case "gelu":
		return x.Gelu()
	case "gelu_new", "gelu_fast", "gelu_pytorch_tanh":
		const cubic = 0.044715 // from Hendrycks and Gimpel's approximation
		inner := x.Add(x.Mul(x).Mul(x).Scale(cubic)).Scale(math.Sqrt(2 / math.Pi))
		return x.Mul(inner.Tanh().ScaleBias(0.5, 0.5))
	case "relu":
		return x.Relu()
	case "silu", "swish":
		return x.Swish()
	}
	return b.fail(unsupported("the activation %q", function))
}

// width returns the size of x's last axis, or 0 after an error.
func width(x graph.Expr) int {
	if sizes := x.Desc().Sizes; len(sizes) > 0 {
		return sizes[len(sizes)-1]
	}
	return 0
}

// splitEvenly cuts the last axis of x into equal parts.
func splitEvenly(x graph.Expr, count int) []graph.Expr {
	parts := make([]graph.Expr, count)
	for i := range parts {
		parts[i] = x.Unflatten(-1, count, width(x)/count).Narrow(-2, i, 1).Squeeze(-2)
	}
	return parts
}
