package graph

import (
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/op"
)

// RecurrentInputs holds the operands of a recurrent layer, with the sizes that
// [op.RNN] gives. All but Weight and Recurrence are optional.
type RecurrentInputs struct {
	Weight, Recurrence, Bias    Expr
	HiddenInit, SequenceLengths Expr
	// CellInit and Peephole are for LSTM only.
	CellInit, Peephole Expr
}

// RNN runs a simple recurrent layer over x [steps, batch, width]. It returns the
// hidden state of every step, [steps, directions, batch, hidden], and of the last.
func (x Expr) RNN(in RecurrentInputs, o op.RNN) (sequence, last Expr) {
	return x.withoutCell("RNN", in, o)
}

// GRU is [Expr.RNN] for gated recurrent units.
func (x Expr) GRU(in RecurrentInputs, o op.GRU) (sequence, last Expr) {
	return x.withoutCell("GRU", in, o)
}

func (x Expr) withoutCell(call string, in RecurrentInputs, o op.Operator) (sequence, last Expr) {
	if g, _ := graphOf(x); in.CellInit.graph != nil || in.Peephole.graph != nil {
		g.failf("%s of %v: CellInit or Peephole is given; only LSTM takes them", call, x)
	}
	return x.applyTwo(o, in.Weight, in.Recurrence, in.Bias, in.HiddenInit, in.SequenceLengths)
}

// LSTM is [Expr.RNN] for long short-term memory. It also returns the last cell state.
func (x Expr) LSTM(in RecurrentInputs, o op.LSTM) (sequence, last, cell Expr) {
	return x.applyThree(o, in.Weight, in.Recurrence, in.Bias, in.HiddenInit, in.CellInit, in.SequenceLengths, in.Peephole)
}

// AttentionInputs holds the operands of [op.MultiheadAttention], which gives their sizes. Leave out those that are absent.
type AttentionInputs struct {
	Query, Key, Value                                      Expr
	StackedQueryKey, StackedKeyValue, StackedQueryKeyValue Expr
	Bias, Mask, RelativePositionBias                       Expr
	PastKey, PastValue, PastSequenceLengths                Expr
}

// Attention returns multi-head attention, and the keys and values so far, which are the next call's past.
func (g *Graph) Attention(in AttentionInputs, o op.MultiheadAttention) (output, keys, values Expr) {
	results := g.add(make([]node.Type, 3), o, in.Query, in.Key, in.Value, in.StackedQueryKey, in.StackedKeyValue, in.StackedQueryKeyValue,
		in.Bias, in.Mask, in.RelativePositionBias, in.PastKey, in.PastValue, in.PastSequenceLengths)
	return results[0], results[1], results[2]
}
