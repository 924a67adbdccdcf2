package network

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/language/gguf"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// builder makes layers from a checkpoint's weights, by the names that transformers gives them. Like a graph, it keeps its
// first error. Activations are float32, with their features along the last axis.
type builder struct {
	*Config
	g         *graph.Graph
	weights   map[string]*tensor.Tensor
	quantised map[string]gguf.Quantised
	constants map[*tensor.Tensor]graph.Expr
	err       error

	epsilon         float64 // of every norm
	normOffset      float64 // is added to the weights of RMS norms, unless normsHoldOffset
	normsHoldOffset bool
	// narrowsProducts rounds the input of a linear layer to the 16 bits of its weights, as a GPU's matrix units need.
	narrowsProducts bool
}

// newBuilder takes off the prefix, such as "bert.", that a checkpoint with a head gives the model under it.
func newBuilder(device *weft.Device, c *Checkpoint, prefix string) *builder {
	b := &builder{
		Config: &c.Config, g: graph.New(device), quantised: c.quantised, normsHoldOffset: c.normsHoldOffset,
		weights: map[string]*tensor.Tensor{}, constants: map[*tensor.Tensor]graph.Expr{},
	}
	earlyNames := strings.NewReplacer("LayerNorm.gamma", "LayerNorm.weight", "LayerNorm.beta", "LayerNorm.bias")
	for name, x := range c.Weights {
		b.weights[earlyNames.Replace(strings.TrimPrefix(name, prefix))] = x
	}
	return b
}

// input adds one of int32, with a symbol for the size of each axis.
func (b *builder) input(name string, axes ...string) graph.Expr {
	desc := tensor.Describe(tensor.Int32, slices.Repeat([]int{tensor.Dynamic}, len(axes))...)
	desc.Symbols = axes
	return b.g.Input(name, desc)
}

// constant adds a weight to the graph once, however many layers share it.
func (b *builder) constant(x *tensor.Tensor) graph.Expr {
	if _, isAdded := b.constants[x]; !isAdded {
		b.constants[x] = b.g.Constant(x)
	}
	return b.constants[x]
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
		return b.constant(x)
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
	if q, ok := b.quantised[layer+".weight"]; ok {
		return q.Codes.Shape()[0]
	}
	if x := b.weights[layer+".weight"]; x != nil && len(x.Shape()) > 0 {
		return x.Shape()[0]
	}
	return 0
}

func (b *builder) embed(layer string, ids graph.Expr) graph.Expr {
	if q, ok := b.quantised[layer+".weight"]; ok {
		return b.embedQuantised(q, ids)
	}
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
	if q, ok := b.quantised[layer+".weight"]; ok {
		return b.linearQuantised(q, x, b.bias(layer))
	}
	return b.product(layer, x, op.Gemm{TransB: true})
}

func (b *builder) product(layer string, x graph.Expr, o op.Gemm) graph.Expr {
	weight := b.stored(layer+".weight", 2)
	stored := weight.Desc().Type
	if !b.narrowsProducts || stored == tensor.Float32 {
		return x.Gemm(weight.Cast(tensor.Float32), b.bias(layer), o)
	}
	y := x.Cast(stored).Gemm(weight, graph.None(), o).Cast(tensor.Float32)
	if b.weights[layer+".bias"] != nil {
		y = y.Add(b.bias(layer))
	}
	return y
}

func (b *builder) layerNorm(layer string, x graph.Expr) graph.Expr {
	norm := op.MeanVarianceNormalization{Epsilon: b.epsilon}
	return x.MeanVarianceNormalization(b.weight(layer+".weight", 1), b.bias(layer), norm)
}

func (b *builder) rmsNorm(layer string, x graph.Expr) graph.Expr {
	scale := b.weight(layer+".weight", 1)
	if b.normOffset != 0 && !b.normsHoldOffset {
		scale = scale.Offset(b.normOffset)
	}
	return x.MeanVarianceNormalization(scale, graph.None(), op.MeanVarianceNormalization{SkipMean: true, Epsilon: b.epsilon})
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
