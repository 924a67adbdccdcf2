package nn

import (
	"math"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/tensor"
)

// The words of the generator's state. Each draw of each batch has a range of counters to itself, so none waits for another.
const (
	wordOfDraw  = 2 // The two words below count within a draw.
	wordOfBatch = 3
	stateWords  = 6 // The last two are the key.
)

// Dropout zeroes each element of x with the given probability, and scales the others so that the mean stays.
// Every call and every batch has a mask of its own. In a network for inference it returns x.
func (n *Network) Dropout(x graph.Expr, probability float64) graph.Expr {
	if !(probability >= 0 && probability < 1) {
		return refuse(n.Graph, "the probability of dropout is %v; it must lie in [0, 1)", probability)
	}
	if !n.isTraining || probability == 0 {
		return x
	}
	bits := n.randomLike(x)
	keeps := bits.GreaterOrEqual(bits.Like(math.Floor(probability * (1 << 32))))
	return keeps.Where(x.Scale(1/(1-probability)), x.Like(0))
}

// randomLike returns fresh uint32 bits with x's sizes.
func (n *Network) randomLike(x graph.Expr) graph.Expr {
	state := n.parameter(randomName, tensor.Describe(tensor.Uint32, stateWords), func() (*tensor.Tensor, error) {
		seed := n.parameters.seed
		return tensor.Vector(0, 0, 0, 0, uint32(seed), uint32(seed>>32)), nil
	})
	advanced := func(word, by int) graph.Expr {
		steps := make([]uint32, stateWords)
		steps[word] = uint32(by)
		return state.Add(n.Constant(tensor.Vector(steps...)))
	}
	if n.draws == 0 {
		n.next[randomName] = advanced(wordOfBatch, 1)
	}
	bits, _ := advanced(wordOfDraw, n.draws).RandomLike(x)
	n.draws++
	return bits
}
