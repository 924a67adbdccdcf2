package nn

import (
	"cmp"
	"context"
	"errors"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/tensor"
)

// LoRA is low-rank adaptation: it trains a small change to a linear layer whose own weight stays as it is.
// The change is Alpha/Rank times the product of NAME.lora_B.weight, [outputs, Rank], which starts at 0,
// and NAME.lora_A.weight, [Rank, inputs].
type LoRA struct {
	Rank int
	// Alpha is Rank when 0.
	Alpha float64
	// Dropout is the probability of [Network.Dropout] on the input of the change.
	Dropout float64
}

func (l LoRA) scale() float64 { return cmp.Or(l.Alpha, float64(l.Rank)) / float64(l.Rank) }

// Apply returns y, which is the linear layer's result on x, with the change added.
func (l LoRA) Apply(n *Network, name string, x, y graph.Expr) graph.Expr {
	down := Linear{Outputs: l.Rank, NoBias: true}
	up := Linear{Outputs: n.sizeOf(name, y, -1), NoBias: true, Initialiser: Constant(0)}
	narrow := down.Apply(n, name+".lora_A", n.Dropout(x, l.Dropout))
	return y.Add(up.Apply(n, name+".lora_B", narrow).Scale(l.scale()))
}

// Change returns what training has added to the linear layer's weight, [outputs, inputs], as a host tensor.
func (l LoRA) Change(ctx context.Context, p *Parameters, name string) (*tensor.Tensor, error) {
	down := p.tensors[name+".lora_A.weight"]
	up := p.tensors[name+".lora_B.weight"]
	if down == nil || up == nil {
		return nil, fault.Invalidf("%q has no LoRA parameters", name)
	}
	if sizes := down.Shape(); len(sizes) != 2 || sizes[0] != l.Rank {
		return nil, fault.Invalidf("the LoRA's Rank is %d, but %q has a matrix A of %v", l.Rank, name, sizes)
	}
	g := graph.New(p.device)
	program, err := g.Compile(g.Parameter("up", up).MatMul(g.Parameter("down", down)).Scale(l.scale()))
	if err != nil {
		return nil, err
	}
	change, err := program.Run(ctx)
	if err := errors.Join(err, program.Close()); err != nil {
		return nil, err
	}
	return change[0], nil
}
