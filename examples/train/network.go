package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/examples/internal/digits"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

const (
	classes  = 10
	epsilon  = 1e-5
	momentum = 0.1 // of batch normalisation's running averages
)

var adam = op.AdamOptimizer{LearningRate: 1e-3}

// state is every tensor that training changes. They stay on the device from step to step.
type state struct {
	device  *weft.Device
	tensors map[string]*tensor.Tensor
	saved   map[string]*tensor.Tensor // a checkpoint's, or nil for a fresh start
	random  *rand.Rand
	err     error
}

// get returns a tensor of the state. At first it holds what was saved, or else mean plus noise.
func (s *state) get(name string, mean, deviation float64, shape ...int) *tensor.Tensor {
	if s.tensors[name] != nil || s.err != nil {
		return s.tensors[name]
	}
	host := s.saved[name]
	if s.saved == nil {
		values := make([]float32, product(shape))
		for i := range values {
			values[i] = float32(mean + deviation*s.random.NormFloat64())
		}
		host, s.err = tensor.FromSlice(values, shape...)
	} else if host == nil || host.DType() != tensor.Float32 || !slices.Equal(host.Shape(), shape) {
		s.err = fmt.Errorf("the checkpoint is of another network: it lacks %q as float32%v", name, shape)
	}
	if s.err == nil {
		s.tensors[name], s.err = s.device.Upload(host)
	}
	return s.tensors[name]
}

func product(sizes []int) int {
	n := 1
	for _, size := range sizes {
		n *= size
	}
	return n
}

// network builds two convolutions with batch normalisation, a pooling and a linear layer.
type network struct {
	*state
	graph    *graph.Graph
	training bool
	names    []string
	weights  []graph.Expr
	updates  []graph.Expr
}

func (n *network) variable(name string, mean, deviation float64, shape ...int) graph.Expr {
	return n.graph.Parameter(name, n.get(name, mean, deviation, shape...))
}

// weight returns a variable that the optimiser moves.
func (n *network) weight(name string, mean, deviation float64, shape ...int) graph.Expr {
	w := n.variable(name, mean, deviation, shape...)
	n.names, n.weights = append(n.names, name), append(n.weights, w)
	return w
}

func (n *network) scores() graph.Expr {
	x := n.graph.Input("images", tensor.Describe(tensor.Float32, tensor.Dynamic, 1, digits.Side, digits.Side))
	x = n.layer("first", x, 1, 16)
	x = n.layer("second", x, 16, 32)
	x = x.MaxPooling(op.MaxPooling{WindowSize: []int{2, 2}, Strides: []int{2, 2}}).Flatten(1, 3)

	const features = 32 * digits.Side / 2 * digits.Side / 2
	weights := n.weight("linear.weight", 0, 0.01, features, classes)
	return x.MatMul(weights).Add(n.weight("linear.bias", 0, 0, classes))
}

func (n *network) layer(name string, x graph.Expr, in, out int) graph.Expr {
	defer n.graph.Scope(name)()
	filter := n.weight(name+".filter", 0, math.Sqrt(2/float64(9*in)), out, in, 3, 3)
	x = x.Convolution(filter, graph.None(), op.Convolution{StartPadding: []int{1, 1}, EndPadding: []int{1, 1}})

	scale, bias := n.weight(name+".scale", 1, 0, 1, out, 1, 1), n.weight(name+".bias", 0, 0, 1, out, 1, 1)
	mean, variance := n.variable(name+".mean", 0, 0, 1, out, 1, 1), n.variable(name+".variance", 1, 0, 1, out, 1, 1)
	if !n.training {
		return x.BatchNormalization(mean, variance, scale, bias, op.BatchNormalization{Epsilon: epsilon}).Relu()
	}
	x, batchMean, batchVariance := x.BatchNormalizationTraining(scale, bias, graph.None(), op.BatchNormalizationTraining{Epsilon: epsilon})
	follow := func(average, latest graph.Expr) graph.Expr {
		return average.Assign(average.Add(latest.Sub(average).Scale(momentum)))
	}
	n.updates = append(n.updates, follow(mean, batchMean), follow(variance, batchVariance))
	return x.Relu()
}

// compileStep returns the program that takes images and labels, moves the state one step, and gives the loss.
func (s *state) compileStep() (*graph.Program, error) {
	n := &network{state: s, graph: graph.New(s.device), training: true}
	scores := n.scores()
	labels := n.graph.Input("labels", tensor.Describe(tensor.Int32, tensor.Dynamic))
	loss := scores.LogSoftmax(1).Mul(labels.OneHot(classes, tensor.Float32)).Sum(1).Mean().Neg()

	steps := n.variable("steps", 0, 0, 1)
	step := steps.Offset(1)
	for i, gradient := range graph.Grad(loss, n.weights...) {
		w, shape := n.weights[i], gradient.Desc().Sizes
		m, v := n.variable(n.names[i]+".adam.m", 0, 0, shape...), n.variable(n.names[i]+".adam.v", 0, 0, shape...)
		nextW, nextM, nextV := w.Adam(m, v, gradient, step, adam)
		n.updates = append(n.updates, w.Assign(nextW), m.Assign(nextM), v.Assign(nextV))
	}
	return n.compile(append([]graph.Expr{loss, steps.Assign(step)}, n.updates...)...)
}

// compileGuess returns the program that takes images and gives the likeliest digit of each.
func (s *state) compileGuess() (*graph.Program, error) {
	n := &network{state: s, graph: graph.New(s.device)}
	return n.compile(n.scores().ArgMax(1))
}

func (n *network) compile(outputs ...graph.Expr) (*graph.Program, error) {
	if n.err != nil {
		return nil, n.err
	}
	return n.graph.Compile(outputs...)
}

func (s *state) close() (err error) {
	for _, x := range s.tensors {
		err = errors.Join(err, x.Close())
	}
	return err
}
