package nn

import (
	"cmp"
	"slices"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/op"
)

// Linear is a fully connected layer over the last axis.
// Its parameters are NAME.weight, [Outputs, inputs], and NAME.bias.
type Linear struct {
	Outputs int
	NoBias  bool
	// Initialiser fills the weight, and the bias is then 0. With nil, both are uniform within 1/sqrt(inputs).
	Initialiser Initialiser
}

// Apply returns the layer's result on x.
func (l Linear) Apply(n *Network, name string, x graph.Expr) graph.Expr {
	defer n.Scope(name)()
	weight, bias := n.weightAndBias(name, l.Initialiser, l.NoBias, l.Outputs, n.sizeOf(name, x, -1))
	return x.Gemm(weight, bias, op.Gemm{TransB: true})
}

func (n *Network) weightAndBias(name string, given Initialiser, noBias bool, sizes ...int) (weight, bias graph.Expr) {
	ofWeight, ofBias := given, Constant(0)
	if given == nil {
		ofWeight = usualFor(sizes)
		ofBias = ofWeight
	}
	weight = n.Weight(name+".weight", ofWeight, sizes...)
	if noBias {
		return weight, graph.None()
	}
	return weight, n.Weight(name+".bias", ofBias, sizes[0])
}

// Convolution slides a filter over an input of [batch, channels, spatial...], alike along every spatial axis.
// Its parameters are NAME.weight, [Outputs, channels/Groups, Size...], and NAME.bias.
type Convolution struct {
	Outputs, Size int
	// Stride, Dilation and Groups are 1 when 0. Padding is added at both ends.
	Stride, Dilation, Groups, Padding int
	NoBias                            bool
	// Initialiser is as for [Linear].
	Initialiser Initialiser
}

// Apply returns the layer's result on x.
func (c Convolution) Apply(n *Network, name string, x graph.Expr) graph.Expr {
	defer n.Scope(name)()
	channels := n.sizeOf(name, x, 1)
	groups := cmp.Or(c.Groups, 1)
	if groups < 0 || channels%groups != 0 {
		return refuse(n.Graph, "%q has %d groups; that must divide its input's %d channels", name, groups, channels)
	}
	eachAxis := func(value int) []int { return slices.Repeat([]int{value}, max(len(x.Desc().Sizes)-2, 0)) }
	sizes := append([]int{c.Outputs, channels / groups}, eachAxis(c.Size)...)
	filter, bias := n.weightAndBias(name, c.Initialiser, c.NoBias, sizes...)
	return x.Convolution(filter, bias, op.Convolution{
		Strides:      eachAxis(cmp.Or(c.Stride, 1)),
		Dilations:    eachAxis(cmp.Or(c.Dilation, 1)),
		StartPadding: eachAxis(c.Padding),
		EndPadding:   eachAxis(c.Padding),
		GroupCount:   groups,
	})
}

// Embedding is a table with a vector for each id. Its parameter is NAME.weight, [Count, Width].
type Embedding struct {
	Count, Width int
	// Initialiser is Normal(1) when nil.
	Initialiser Initialiser
}

// Apply returns the vector of each of ids, along a new last axis. An id outside the table fails the run.
func (e Embedding) Apply(n *Network, name string, ids graph.Expr) graph.Expr {
	defer n.Scope(name)()
	if e.Initialiser == nil {
		e.Initialiser = Normal(1)
	}
	return lookUp(op.Gather{}, n.Weight(name+".weight", e.Initialiser, e.Count, e.Width), ids)
}

// Attention is multi-head self-attention over an input of [batch, length, width]. Its parameters are those of
// two [Linear] layers: NAME.qkv, which gives the queries, keys and values side by side, and NAME.out.
type Attention struct {
	Heads int
	// KeyValueHeads is Heads when 0. With fewer, groups of query heads share keys and values.
	KeyValueHeads int
	// Causal hides from each position those after it.
	Causal bool
	// Mask, if given, is [batch, length], and 0 or false at the padding, which no position then sees.
	Mask graph.Expr
	// Dropout is the probability of [Network.Dropout] on the weights of the attention.
	// Unless it is 0, training stores those, which takes memory in the square of the length.
	Dropout     float64
	NoBias      bool
	Initialiser Initialiser
}

// Apply returns the layer's result on x, which has x's sizes.
func (a Attention) Apply(n *Network, name string, x graph.Expr) graph.Expr {
	width := n.sizeOf(name, x, -1)
	if a.Heads < 1 || width%a.Heads != 0 || a.KeyValueHeads < 0 {
		return refuse(n.Graph, "%q has %d heads, and %d of keys and values; the first must divide its width, %d",
			name, a.Heads, a.KeyValueHeads, width)
	}
	keyWidth := width / a.Heads * cmp.Or(a.KeyValueHeads, a.Heads)
	projection := Linear{Outputs: width + 2*keyWidth, NoBias: a.NoBias, Initialiser: a.Initialiser}
	parts := projection.Apply(n, name+".qkv", x).Split(-1, width, keyWidth, keyWidth)

	inputs := graph.AttentionInputs{Query: parts[0], Key: parts[1], Value: parts[2]}
	o := op.MultiheadAttention{HeadCount: a.Heads, KeyValueHeadCount: a.KeyValueHeads, Causal: a.Causal}
	if a.Mask.Graph() != nil {
		inputs.Mask = a.Mask.Unsqueeze(1).Unsqueeze(1)
		o.MaskType = op.MaskBoolean
	}
	end := n.Scope(name)
	mixed := a.attend(n, inputs, o)
	end()

	projection.Outputs = width
	return projection.Apply(n, name+".out", mixed)
}

func (a Attention) attend(n *Network, in graph.AttentionInputs, o op.MultiheadAttention) graph.Expr {
	if a.Dropout == 0 || !n.isTraining && isFraction(a.Dropout) { // Network.Dropout refuses a bad probability.
		mixed, _, _ := n.Attention(in, o)
		return mixed
	}
	scores := n.Apply(lower.Internal{Op: lower.AttentionScores{Of: o}}, in.Query, in.Key, in.Value, in.Mask)
	return n.Apply(lower.Internal{Op: lower.MixValues{}}, n.Dropout(scores.Softmax(), a.Dropout), in.Value)
}
