// Package nn trains neural networks: named parameters, layers, losses and optimisers, over package graph.
//
//	parameters := nn.NewParameters(dev, 1)
//	n := parameters.Training()
//	x := n.Input("x", tensor.Describe(tensor.Float32, tensor.Dynamic, 64))
//	labels := n.Input("labels", tensor.Describe(tensor.Int32, tensor.Dynamic))
//	scores := nn.Linear{Outputs: 10}.Apply(n, "classifier", x)
//	trainer, err := n.Trainer(nn.CrossEntropy(scores, labels), nn.Options{Optimiser: nn.AdamW{}})
//	loss, err := trainer.Step(ctx, 1e-3, someX, someLabels)
//
// Layers have PyTorch's names, shapes and arithmetic, so weights can move between the two. Parameters are
// float32. For bfloat16, call [graph.Graph.SetPrecision] on the network: they then serve as master weights.
// As in package graph, building returns no errors, and [Network.Trainer] or Compile gives the first.
package nn

import (
	"slices"
	"strings"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Network is a graph whose layers find their weights by name in a set of [Parameters].
type Network struct {
	*graph.Graph
	parameters *Parameters
	isTraining bool
	exprs      map[string]graph.Expr
	weights    []string              // those that an optimiser may move, in order of first use
	next       map[string]graph.Expr // what each batch makes of the other parameters
	draws      int                   // of random numbers
	hasTrainer bool
}

// Training returns an empty network in which dropout is on, and batch normalisation uses each batch's statistics.
func (p *Parameters) Training() *Network {
	n := p.Inference()
	n.isTraining = true
	return n
}

// Inference returns an empty network in which dropout is off, and batch normalisation uses its
// running averages. A program compiled from it sees the parameters as they are at each run.
func (p *Parameters) Inference() *Network {
	p.isInUse = true
	return &Network{
		Graph:      graph.New(p.device),
		parameters: p,
		exprs:      map[string]graph.Expr{},
		next:       map[string]graph.Expr{},
	}
}

// Weight returns the parameter of a name, which training moves. If there is none yet, initialiser fills it.
// Layers that use one name share the weight.
func (n *Network) Weight(name string, initialiser Initialiser, sizes ...int) graph.Expr {
	if initialiser == nil {
		return refuse(n.Graph, "weight %q has no initialiser", name)
	}
	return n.weight(name, sizes, func() (*tensor.Tensor, error) { return n.parameters.draw(name, initialiser, sizes) })
}

// Pretrained is [Network.Weight] for a weight that starts as x, converted to float32.
// It has the form that the functions of packages onnx and text ask for.
func (n *Network) Pretrained(name string, x *tensor.Tensor) graph.Expr {
	if x == nil {
		return refuse(n.Graph, "weight %q has no tensor to start from", name)
	}
	return n.weight(name, x.Shape(), func() (*tensor.Tensor, error) { return x.Convert(tensor.Float32) })
}

func (n *Network) weight(name string, sizes []int, initial func() (*tensor.Tensor, error)) graph.Expr {
	if strings.HasPrefix(name, trainingPrefix) {
		return refuse(n.Graph, "weight %q: names that start with %q are kept for the state of training", name, trainingPrefix)
	}
	if _, isKnown := n.exprs[name]; !isKnown {
		n.weights = append(n.weights, name)
	}
	return n.parameter(name, tensor.Describe(tensor.Float32, sizes...), initial)
}

// state returns a float32 parameter that no gradient moves.
func (n *Network) state(name string, value float64, sizes ...int) graph.Expr {
	return n.parameter(name, tensor.Describe(tensor.Float32, sizes...), func() (*tensor.Tensor, error) {
		return n.parameters.draw(name, Constant(value), sizes)
	})
}

func (n *Network) parameter(name string, desc tensor.Desc, initial func() (*tensor.Tensor, error)) graph.Expr {
	if err := n.Err(); err != nil {
		return n.Fail(err)
	}
	if desc.Validate() != nil || !desc.IsFixed() || slices.Contains(desc.Sizes, 0) {
		return refuse(n.Graph, "parameter %q has the sizes %v; each must be fixed and at least 1", name, desc.Sizes)
	}
	x, err := n.parameters.get(name, desc, initial)
	if err != nil {
		return n.Fail(err)
	}
	if _, isKnown := n.exprs[name]; !isKnown {
		n.exprs[name] = n.Parameter(name, x)
	}
	return n.exprs[name]
}

func refuse(g *graph.Graph, format string, args ...any) graph.Expr {
	return g.Fail(fault.Invalidf(format, args...))
}

// sizeOf returns the size of an axis of a layer's input, or fails the graph if that is not fixed.
// Axis -1 is the last.
func (n *Network) sizeOf(layer string, x graph.Expr, axis int) int {
	sizes := x.Desc().Sizes
	at := axis
	if axis < 0 {
		at += len(sizes)
	}
	if at < 0 || at >= len(sizes) || sizes[at] == tensor.Dynamic {
		refuse(n.Graph, "the input of %q is %v; its axis %d must have a fixed size", layer, x, axis)
		return 1
	}
	return sizes[at]
}

// lookUp is a gather that fails the run on an index out of range, where graph's would take the nearest.
func lookUp(gather op.Operator, x, indices graph.Expr) graph.Expr {
	if x.Graph() == nil {
		return x.Identity() // which makes the error
	}
	return x.Graph().Apply(lower.Internal{Op: lower.LookUp(gather)}, x, indices)
}
