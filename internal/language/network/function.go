package network

import (
	"slices"
	"strings"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Function says how a model is to be part of someone else's graph. Package text describes the fields.
type Function struct {
	IDs, Lengths, TypeIDs graph.Expr
	Weight                func(name string, value *tensor.Tensor) graph.Expr
	Linear                func(name string, x, y graph.Expr) graph.Expr
	Dropout               func(x graph.Expr, probability float64) graph.Expr
}

// Apply adds the model to g. Its activations are [texts, tokens, width], with padding, and it has no cache.
func (c *Checkpoint) Apply(g *graph.Graph, f Function) graph.Expr {
	if err := g.Err(); err != nil {
		return g.Fail(err)
	}
	if ids := f.IDs.Desc(); len(ids.Sizes) != 2 || !ids.Type.IsInteger() {
		return g.Fail(fault.Invalidf("the ids are %v; they must be integers of [texts, tokens]", ids))
	}
	build := c.applyEncoder
	if c.Generates() {
		build = c.applyDecoder
	}
	output, err := build(g, &f)
	if err != nil {
		return g.Fail(err)
	}
	return output
}

func (c *Checkpoint) newFunctionBuilder(g *graph.Graph, f *Function, prefix string) *builder {
	b := builderIn(g, c, prefix)
	b.function = f
	b.storedNames = map[*tensor.Tensor]string{}
	for name, x := range c.Weights {
		b.storedNames[x] = name
	}
	return b
}

func (c *Checkpoint) applyDecoder(g *graph.Graph, f *Function) (graph.Expr, error) {
	kind := decoders[c.ModelType]
	b := &decoderBuilder{builder: c.newFunctionBuilder(g, f, kind.prefix), decoder: &Decoder{}, ids: f.IDs}
	b.positions = b.apply(lower.Positions{}, f.IDs)
	logits := kind.logits(b)
	return logits, b.err
}

func (c *Checkpoint) applyEncoder(g *graph.Graph, f *Function) (graph.Expr, error) {
	kind := encoders[c.ModelType]
	b := &encoderBuilder{builder: c.newFunctionBuilder(g, f, kind.prefix), ids: f.IDs, typeIDs: f.TypeIDs}
	b.columns = b.apply(lower.Positions{}, f.IDs)
	b.positions = b.columns
	if kind.countsFromPadding {
		padding := float64(c.firstPosition() - 1)
		isToken := f.IDs.NotEqual(f.IDs.Like(padding)).Cast(tensor.Int32)
		b.positions = isToken.CumulativeSum(op.CumulativeSummation{Axis: 1}).Mul(isToken).Offset(padding)
	}
	if f.TypeIDs.Graph() == nil {
		b.typeIDs = b.columns.Like(0)
	}
	if f.Lengths.Graph() == nil {
		b.lengths = f.IDs.Size(1, tensor.Int32).BroadcastLike(f.IDs.Narrow(1, 0, 1).Squeeze(1))
	} else {
		b.lengths = f.Lengths.Cast(tensor.Int32)
	}
	output := kind.body(b)
	if c.Classifies() {
		output = kind.head(b, output)
	}
	return output, b.err
}

// chosen returns what a function's caller has in place of a weight, or none.
func (b *builder) chosen(x *tensor.Tensor) graph.Expr {
	if b.function == nil || b.function.Weight == nil {
		return graph.None()
	}
	weight := b.function.Weight(b.storedNames[x], x)
	if weight.Graph() != nil && b.g.Err() == nil && !slices.Equal(weight.Desc().Sizes, x.Shape()) {
		return b.fail(fault.Invalidf("%q was replaced by %v; it must keep the sizes %v", b.storedNames[x], weight, x.Shape()))
	}
	return weight
}

// adapted returns what a function's caller makes of y, a linear layer's result on x.
func (b *builder) adapted(layer string, x, y graph.Expr) graph.Expr {
	if b.function == nil || b.function.Linear == nil || b.err != nil {
		return y
	}
	return b.function.Linear(strings.TrimSuffix(b.storedNames[b.weights[layer+".weight"]], ".weight"), x, y)
}

// lookUp returns rows of a table. In a function nothing has checked the ids, so the run does.
func (b *builder) lookUp(table, ids graph.Expr) graph.Expr {
	if b.function == nil {
		return table.Gather(0, ids)
	}
	return b.apply(lower.LookUp(op.Gather{}), table, ids)
}

// TransposesLinears reports whether the weights of linear layers are stored as [inputs, outputs].
func (c *Config) TransposesLinears() bool { return c.ModelType == "gpt2" }
