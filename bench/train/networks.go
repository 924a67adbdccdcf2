package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/nn"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// workload is a network with its sizes. train.py has the same ones in PyTorch.
type workload interface {
	// batch returns a tensor for each input.
	batch(random *rand.Rand) ([]*tensor.Tensor, error)
	loss(n *nn.Network, inputs []graph.Expr) graph.Expr
	optimiser() (o nn.Optimiser, rate float64)
}

// The small workloads are for processors.
var workloads = map[string]workload{
	"gpt":          gpt{transformer{items: 4, length: 1024, words: 50257, width: 768, layers: 12}},
	"bert":         bert{transformer{items: 32, length: 128, words: 30522, width: 768, layers: 12}},
	"resnet":       resnet{items: 64, side: 224, blocks: [4]int{3, 4, 6, 3}},
	"gpt-small":    gpt{transformer{items: 4, length: 256, words: 8192, width: 256, layers: 4}},
	"bert-small":   bert{transformer{items: 8, length: 128, words: 8192, width: 384, layers: 4}},
	"resnet-small": resnet{items: 16, side: 96, blocks: [4]int{1, 1, 1, 1}},
}

const headSize = 64

type transformer struct{ items, length, words, width, layers int }

var small = nn.Normal(0.02)

func (transformer) optimiser() (nn.Optimiser, float64) { return nn.AdamW{WeightDecay: 0.01}, 1e-4 }

func integers(random *rand.Rand, limit, rows, columns int) (*tensor.Tensor, error) {
	values := make([]int32, rows*columns)
	for i := range values {
		values[i] = int32(random.IntN(limit))
	}
	return tensor.FromSlice(values, rows, columns)
}

func (t transformer) embed(n *nn.Network, ids graph.Expr) graph.Expr {
	words := nn.Embedding{Count: t.words, Width: t.width, Initialiser: small}.Apply(n, "words", ids)
	return words.Add(n.Weight("positions", small, t.length, t.width))
}

func (t transformer) feedForward(n *nn.Network, layer string, x graph.Expr) graph.Expr {
	wide := nn.Linear{Outputs: 4 * t.width, Initialiser: small}.Apply(n, layer+"up", x).Gelu()
	return nn.Linear{Outputs: t.width, Initialiser: small}.Apply(n, layer+"down", wide)
}

// gpt is GPT-2, which predicts each next token with the table that embeds them.
type gpt struct{ transformer }

func (t gpt) batch(random *rand.Rand) ([]*tensor.Tensor, error) {
	ids, err := integers(random, t.words, t.items, t.length)
	if err != nil {
		return nil, err
	}
	next, err := integers(random, t.words, t.items, t.length)
	return []*tensor.Tensor{ids, next}, err
}

func (t gpt) loss(n *nn.Network, inputs []graph.Expr) graph.Expr {
	x := t.embed(n, inputs[0])
	attention := nn.Attention{Heads: t.width / headSize, Causal: true, Initialiser: small}
	for i := range t.layers {
		layer := fmt.Sprint("layers.", i, ".")
		x = x.Add(attention.Apply(n, layer+"attention", nn.LayerNorm{}.Apply(n, layer+"norm1", x)))
		x = x.Add(t.feedForward(n, layer, nn.LayerNorm{}.Apply(n, layer+"norm2", x)))
	}
	logits := nn.Linear{Outputs: t.words, NoBias: true}.Apply(n, "words", nn.LayerNorm{}.Apply(n, "norm", x))
	return nn.CrossEntropy(logits, inputs[1])
}

// bert sorts padded texts into two classes.
type bert struct{ transformer }

func (t bert) batch(random *rand.Rand) ([]*tensor.Tensor, error) {
	ids, err := integers(random, t.words, t.items, t.length)
	if err != nil {
		return nil, err
	}
	isToken := make([]bool, t.items*t.length)
	labels := make([]int32, t.items)
	for item := range t.items {
		labels[item] = int32(random.IntN(2))
		for i := range t.length - random.IntN(t.length/2) {
			isToken[item*t.length+i] = true
		}
	}
	mask, err := tensor.FromSlice(isToken, t.items, t.length)
	return []*tensor.Tensor{ids, mask, tensor.Vector(labels...)}, err
}

func (t bert) loss(n *nn.Network, inputs []graph.Expr) graph.Expr {
	x := nn.LayerNorm{}.Apply(n, "norm", t.embed(n, inputs[0]))
	attention := nn.Attention{Heads: t.width / headSize, Mask: inputs[1], Initialiser: small}
	for i := range t.layers {
		layer := fmt.Sprint("layers.", i, ".")
		x = nn.LayerNorm{}.Apply(n, layer+"norm1", x.Add(attention.Apply(n, layer+"attention", x)))
		x = nn.LayerNorm{}.Apply(n, layer+"norm2", x.Add(t.feedForward(n, layer, x)))
	}
	pooled := nn.Linear{Outputs: t.width, Initialiser: small}.Apply(n, "pooler", x.Narrow(1, 0, 1).Squeeze(1)).Tanh()
	return nn.CrossEntropy(nn.Linear{Outputs: 2, Initialiser: small}.Apply(n, "classifier", pooled), inputs[2])
}

// resnet is torchvision's, with bottleneck blocks.
type resnet struct {
	items, side int
	blocks      [4]int
}

const imageClasses = 1000

func (resnet) optimiser() (nn.Optimiser, float64) {
	return nn.SGD{Momentum: 0.9, WeightDecay: 1e-4}, 1e-3
}

func (r resnet) batch(random *rand.Rand) ([]*tensor.Tensor, error) {
	pixels := make([]float32, r.items*3*r.side*r.side)
	nn.Normal(1)(pixels, nil, random)
	labels := make([]int32, r.items)
	for i := range labels {
		labels[i] = int32(random.IntN(imageClasses))
	}
	images, err := tensor.FromSlice(pixels, r.items, 3, r.side, r.side)
	return []*tensor.Tensor{images, tensor.Vector(labels...)}, err
}

func (r resnet) loss(n *nn.Network, inputs []graph.Expr) graph.Expr {
	x := normalised(n, "conv1", "bn1", inputs[0], 64, 7, 2).Relu()
	twice := func(size int) []int { return []int{size, size} }
	x = x.MaxPooling(op.MaxPooling{WindowSize: twice(3), Strides: twice(2), StartPadding: twice(1), EndPadding: twice(1)})
	for stage, blocks := range r.blocks {
		for block := range blocks {
			x = bottleneck(n, x, stage, block)
		}
	}
	logits := nn.Linear{Outputs: imageClasses}.Apply(n, "fc", x.Mean(2, 3).Flatten(1, 3))
	return nn.CrossEntropy(logits, inputs[1])
}

func bottleneck(n *nn.Network, x graph.Expr, stage, block int) graph.Expr {
	name := fmt.Sprint("layer", stage+1, ".", block, ".")
	narrow := 64 << stage
	stride := 1
	if stage > 0 && block == 0 {
		stride = 2
	}
	y := normalised(n, name+"conv1", name+"bn1", x, narrow, 1, 1).Relu()
	y = normalised(n, name+"conv2", name+"bn2", y, narrow, 3, stride).Relu()
	y = normalised(n, name+"conv3", name+"bn3", y, 4*narrow, 1, 1)
	if block == 0 {
		x = normalised(n, name+"downsample.0", name+"downsample.1", x, 4*narrow, 1, stride)
	}
	return y.Add(x).Relu()
}

// normalised is a convolution and a batch normalisation.
func normalised(n *nn.Network, convolution, norm string, x graph.Expr, outputs, size, stride int) graph.Expr {
	layer := nn.Convolution{Outputs: outputs, Size: size, Stride: stride, Padding: size / 2, NoBias: true, Initialiser: nn.Kaiming()}
	return nn.BatchNorm{}.Apply(n, norm, layer.Apply(n, convolution, x))
}
