package network

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// builder makes layers from a checkpoint's weights, by the names that transformers gives them. Like a graph, it keeps its
// first error. Activations are float32 unless narrowed, with their features along the last axis.
type builder struct {
	*Config
	g         *graph.Graph
	weights   map[string]*tensor.Tensor
	quantised map[string]quantised
	constants map[*tensor.Tensor]graph.Expr
	sizes     map[axis]axisSize
	// spent, unless it is nil, is told of each weight that has been packed.
	spent func(data []byte)
	err   error

	epsilon         float64 // of every norm
	normOffset      float64 // is added to the weights of RMS norms, unless normsHoldOffset
	normsHoldOffset bool
	// attentionDropout is the probability of dropout on the weights of every attention.
	attentionDropout float64
	// narrow is the type of what passes from one product to the next: float32, or the 16 bits that a GPU's matrix units need.
	narrow tensor.DType
	// roundsActivations lets a processor round what it multiplies by quantised weights to 8 bits, as llama.cpp does.
	roundsActivations bool

	// function is set if the model is part of someone else's graph. storedNames are then the checkpoint's own.
	function    *Function
	storedNames map[*tensor.Tensor]string
}

// newBuilder takes off the prefix, such as "bert.", that a checkpoint with a head gives the model under it.
func newBuilder(device *weft.Device, c *Checkpoint, prefix string) *builder {
	return builderIn(graph.New(device), c, prefix)
}

func builderIn(g *graph.Graph, c *Checkpoint, prefix string) *builder {
	b := &builder{
		Config: &c.Config, g: g, quantised: c.quantised, normsHoldOffset: c.normsHoldOffset,
		weights: map[string]*tensor.Tensor{}, constants: map[*tensor.Tensor]graph.Expr{}, narrow: tensor.Float32,
	}
	b.sizes = c.axisSizes()
	b.attentionDropout = valueOr(c.AttentionDropout, 0)
	if c.snapshots != nil {
		b.spent = c.snapshots.release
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
		b.constants[x] = b.chosen(x)
	}
	if b.constants[x].Graph() == nil {
		b.constants[x] = b.g.Apply(lower.Internal{Op: x, Spent: b.spent}) // which, unlike Graph.Constant, does not copy it
	}
	return b.constants[x]
}

func (b *builder) fail(err error) graph.Expr {
	b.err = cmp.Or(b.err, b.g.Err(), err)
	if b.function != nil {
		return b.g.Fail(b.err) // The caller's graph would otherwise keep the error of the next step.
	}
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
	default:
		return b.checked(name, x, x.Shape(), axes)
	}
}

func (b *builder) weight(name string, axes int) graph.Expr {
	return b.stored(name, axes).Cast(tensor.Float32)
}

// bias returns those of some layers that are alike, if they have any.
func (b *builder) bias(layers ...string) graph.Expr {
	if b.weights[layers[0]+".bias"] == nil {
		return graph.None()
	}
	return joined(layers, func(layer string) graph.Expr { return b.weight(layer+".bias", 1) })
}

// rows returns how many a layer's weight has, or 0.
func (b *builder) rows(layer string) int {
	if q, ok := b.quantised[layer+".weight"]; ok {
		return q.blocks.Shape()[0]
	}
	if x := b.weights[layer+".weight"]; x != nil && len(x.Shape()) > 0 {
		return x.Shape()[0]
	}
	return 0
}

func (b *builder) embed(layer string, ids graph.Expr) graph.Expr {
	if q, ok := b.quantised[layer+".weight"]; ok {
		return b.dequantise(q.kind, b.blocks(layer).Gather(0, ids), tensor.Float32)
	}
	return b.lookUp(b.stored(layer+".weight", 2), ids).Cast(tensor.Float32)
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
	return b.adapted(layer, x, b.product(x, b.matrix(layer), b.bias(layer), op.Gemm{TransB: true}))
}

// linears returns the narrowed results of some layers over one input. Neighbours whose weights are alike make one product.
func (b *builder) linears(x graph.Expr, layers ...string) []graph.Expr {
	var results []graph.Expr
	if b.function != nil {
		for _, layer := range layers {
			results = append(results, b.linear(layer, x))
		}
		return results
	}
	for len(layers) > 0 {
		widths := []int{b.rows(layers[0])}
		for len(widths) < len(layers) && b.areAlike(layers[0], layers[len(widths)]) {
			widths = append(widths, b.rows(layers[len(widths)]))
		}
		joined := layers[:len(widths)]
		y := b.product(x, b.matrix(joined...), b.bias(joined...), op.Gemm{TransB: true})
		results = append(results, b.narrowed(y).Split(-1, widths...)...)
		layers = layers[len(widths):]
	}
	return results
}

// areAlike reports whether two layers have weights of one type, and both or neither a bias.
func (b *builder) areAlike(first, second string) bool {
	if (b.weights[first+".bias"] == nil) != (b.weights[second+".bias"] == nil) {
		return false
	}
	p, q := b.quantised[first+".weight"], b.quantised[second+".weight"]
	if p.blocks != nil && q.blocks != nil {
		return p.kind == q.kind
	}
	x, y := b.weights[first+".weight"], b.weights[second+".weight"]
	return x != nil && y != nil && x.DType() == y.DType()
}

// matrix returns the weights of some layers that are alike, one under another, in the narrow type.
func (b *builder) matrix(layers ...string) graph.Expr {
	if q, ok := b.quantised[layers[0]+".weight"]; ok {
		return b.dequantise(q.kind, joined(layers, b.blocks), b.narrow)
	}
	return b.narrowed(joined(layers, func(layer string) graph.Expr { return b.stored(layer+".weight", 2) }))
}

// joined returns a part of each layer, joined along the first axis.
func joined(layers []string, part func(layer string) graph.Expr) graph.Expr {
	first := part(layers[0])
	var others []graph.Expr
	for _, layer := range layers[1:] {
		others = append(others, part(layer))
	}
	if len(others) == 0 {
		return first
	}
	return first.Join(0, others...)
}

func (b *builder) narrowed(x graph.Expr) graph.Expr {
	if x.Desc().Type == b.narrow {
		return x
	}
	return x.Cast(b.narrow)
}

// product gives float32 even from narrow operands, since some models add more than float16 holds to their residuals.
func (b *builder) product(x, weight, bias graph.Expr, o op.Gemm) graph.Expr {
	if b.narrow == tensor.Float32 && b.roundsActivations {
		return b.apply(lower.WithInt8Activations{Gemm: o}, x, weight, bias)
	}
	if b.narrow == tensor.Float32 {
		return x.Gemm(weight, bias, o)
	}
	y := b.apply(lower.WideGemm{Gemm: o}, b.narrowed(x), weight)
	if bias != graph.None() {
		y = y.Add(bias)
	}
	return y
}

// apply returns the result of an operator of package lower.
func (b *builder) apply(operator any, inputs ...graph.Expr) graph.Expr {
	return b.g.Apply(lower.Internal{Op: operator}, inputs...)
}

func (b *builder) layerNorm(layer string, x graph.Expr) graph.Expr {
	norm := op.MeanVarianceNormalization{Epsilon: b.epsilon}
	return x.MeanVarianceNormalization(b.weight(layer+".weight", 1), b.bias(layer), norm)
}

func (b *builder) rmsNorm(layer string, x graph.Expr) graph.Expr {
	x = x.Cast(tensor.Float32)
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
