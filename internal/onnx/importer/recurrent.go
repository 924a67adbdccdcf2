package importer

import (
	"strings"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/op"
)

func init() {
	define("RNN", func(c *call) []*value {
		o := op.RNN{Activations: c.gates(), Direction: c.travel(), ClipThreshold: c.float("clip", 0)}
		if o.Direction != op.Bidirectional && len(o.Activations) == 2 { // The specification's default has two, whatever the direction.
			o.Activations = o.Activations[:1]
		}
		return c.recurrence(o, 0, 1, 2, 3, 5, 4)
	})
	define("GRU", func(c *call) []*value {
		o := op.GRU{Activations: c.gates(), Direction: c.travel(), ClipThreshold: c.float("clip", 0), LinearBeforeReset: c.flag("linear_before_reset")}
		return c.recurrence(o, 0, 1, 2, 3, 5, 4)
	})
	define("LSTM", func(c *call) []*value {
		o := op.LSTM{Activations: c.gates(), Direction: c.travel(), ClipThreshold: c.float("clip", 0), CoupleInputForget: c.flag("input_forget")}
		return c.recurrence(o, 0, 1, 2, 3, 5, 6, 4, 7)
	})
}

func (c *call) travel() op.Direction {
	directions := map[string]op.Direction{"reverse": op.Backward, "bidirectional": op.Bidirectional}
	return directions[c.choice("direction", "forward", "reverse", "bidirectional")]
}

// recurrence applies an operator that takes the node's inputs in the given order.
func (c *call) recurrence(operator op.Operator, order ...int) []*value {
	isBatchFirst := c.flag("layout")
	for _, slot := range []int{0, 5, 6} { // the input and the initial states
		if isBatchFirst && c.optional(slot) != nil {
			c.inputs[slot] = c.transpose(c.in(slot), 1, 0, 2)
		}
	}
	results := c.add(operator, nil, c.slots(order...)...)
	for i, y := range results {
		if isBatchFirst {
			results[i] = c.moveAxis(y, y.rank()-2, 0)
		}
	}
	return results
}

// gates returns the activations, each of which takes the next alpha and beta that it has a use for.
func (c *call) gates() (activations []op.Activation) {
	if !c.has("activations") {
		return nil
	}
	next := func(name string) func(usual float64) float64 {
		list, taken := c.floats(name), 0
		return func(usual float64) float64 {
			taken++
			return entry(list, taken-1, usual)
		}
	}
	alpha := next("activation_alpha")
	beta := next("activation_beta")
	for _, name := range c.required("activations").Texts {
		var a op.Activation
		switch strings.ToLower(name) {
		case "relu":
			a = op.Relu{}
		case "tanh":
			a = op.Tanh{}
		case "sigmoid":
			a = op.Sigmoid{}
		case "softsign":
			a = op.Softsign{}
		case "softplus":
			a = op.Softplus{}
		case "affine":
			a = op.Linear{Alpha: alpha(1), Beta: beta(0)}
		case "leakyrelu":
			a = op.LeakyRelu{Alpha: alpha(0.01)}
		case "thresholdedrelu":
			a = op.ThresholdedRelu{Alpha: alpha(1)}
		case "scaledtanh":
			a = op.ScaledTanh{Alpha: alpha(1), Beta: beta(1)}
		case "hardsigmoid":
			a = op.HardSigmoid{Alpha: alpha(0.2), Beta: beta(0.5)}
		case "elu":
			a = op.Elu{Alpha: alpha(1)}
		default:
			c.refuse(ErrUnsupported, "activation %q", name)
		}
		activations = append(activations, lower.Literally(a))
	}
	return activations
}
