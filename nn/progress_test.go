package nn_test

import (
	"errors"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/nn"
	"github.com/weft/weft/tensor"
)

// lowering returns a trainer whose loss is the sum of some weights. Every gradient is 1, and
// so with a rate of 1 an update by plain SGD or by Adam takes 1 from each.
func lowering(t *testing.T, p *nn.Parameters, o nn.Options, names ...string) *nn.Trainer {
	n := p.Training()
	loss := n.Constant(tensor.Vector[float32](0))
	for _, name := range names {
		loss = loss.Add(n.Weight(name, nn.Constant(0), 1))
	}
	return wefttest.Closing(t, require.Must(n.Trainer(loss, o)))
}

func takeTurns(t *testing.T, p *nn.Parameters, want map[string]float64, trainers ...*nn.Trainer) {
	t.Helper()
	for _, trainer := range trainers {
		require.Must(trainer.Step(t.Context(), 1))
	}
	for name, value := range want {
		checkNear(t, name, require.Must(p.Weights()[name].Float64s()), tensor.Scalar(value), 1e-5)
	}
}

func TestTrainersOfOtherWeightsKeepTheirOwnCounts(t *testing.T) {
	p := newParameters(t, wefttest.Open(t, "cpu"), 1)
	o := nn.Options{Optimiser: nn.AdamW{}, Accumulate: 2}
	a, b := lowering(t, p, o, "a"), lowering(t, p, o, "b")
	takeTurns(t, p, map[string]float64{"a": -2, "b": -2}, a, b, a, b, a, b, a, b, a)
	both := lowering(t, p, o, "b", "c")
	require.Must(b.Step(t.Context(), 1))
	if _, err := both.Step(t.Context(), 1); !errors.Is(err, weft.ErrInvalid) {
		t.Errorf("a step in the middle of another trainer's update gave %v", err)
	}
}

func TestAdamCorrectsEachWeightByItsOwnUpdates(t *testing.T) {
	p := newParameters(t, wefttest.Open(t, "cpu"), 1)
	adam := nn.Options{Optimiser: nn.AdamW{}}
	plain := lowering(t, p, nn.Options{Optimiser: nn.SGD{}}, "head")
	head := lowering(t, p, adam, "head")
	all := lowering(t, p, adam, "body", "head")
	takeTurns(t, p, map[string]float64{"head": -7, "body": -3}, plain, all, head, head, all, head, all)
}
