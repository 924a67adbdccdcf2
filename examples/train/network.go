package main

import (
	"github.com/weft/weft/examples/internal/digits"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/nn"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

const classes = 10

// scores builds two convolutions with batch normalisation, a pooling and a linear layer.
func scores(n *nn.Network) graph.Expr {
	x := n.Input("images", tensor.Describe(tensor.Float32, tensor.Dynamic, 1, digits.Side, digits.Side))
	x = layer(n, "first", x, 16)
	x = layer(n, "second", x, 32)
	x = x.MaxPooling(op.MaxPooling{WindowSize: []int{2, 2}, Strides: []int{2, 2}})
	return nn.Linear{Outputs: classes, Initialiser: nn.Normal(0.01)}.Apply(n, "linear", x.Flatten(1, 3))
}

func layer(n *nn.Network, name string, x graph.Expr, channels int) graph.Expr {
	x = nn.Convolution{Outputs: channels, Size: 3, Padding: 1, NoBias: true, Initialiser: nn.Kaiming()}.Apply(n, name, x)
	return nn.BatchNorm{}.Apply(n, name+".norm", x).Relu()
}

// newTrainer returns the trainer whose steps take images and labels.
func newTrainer(parameters *nn.Parameters) (*nn.Trainer, error) {
	n := parameters.Training()
	logits := scores(n)
	labels := n.Input("labels", tensor.Describe(tensor.Int32, tensor.Dynamic))
	return n.Trainer(nn.CrossEntropy(logits, labels), nn.Options{Optimiser: nn.AdamW{}})
}

// newGuesser returns the program that takes images and gives the likeliest digit of each.
func newGuesser(parameters *nn.Parameters) (*graph.Program, error) {
	n := parameters.Inference()
	return n.Compile(scores(n).ArgMax(1))
}
