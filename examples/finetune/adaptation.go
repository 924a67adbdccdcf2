package main

import (
	"context"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/nn"
	"github.com/weft/weft/tensor"
	"github.com/weft/weft/text"
)

// adaptation trains all of a model's weights or, if its LoRA has a rank, only that and any new head.
type adaptation struct {
	model     *text.Pretrained
	lora      nn.LoRA
	noDropout bool
	trained   []string // weights
	adapted   []string // linear layers
}

func isOfHead(name string) bool { return strings.Contains(name, "classifier") }

// newTrainer returns the trainer whose steps take what dataset.inputs gives.
func (a *adaptation) newTrainer(parameters *nn.Parameters, precision weft.Precision) (*nn.Trainer, error) {
	n := parameters.Training()
	n.SetPrecision(precision)
	eachText := tensor.Describe(tensor.Int32, tensor.Dynamic).WithSymbol(0, "texts")
	eachToken := tensor.Describe(tensor.Int32, tensor.Dynamic, tensor.Dynamic).WithSymbol(0, "texts").WithSymbol(1, "tokens")
	call := text.Call{IDs: n.Input("ids", eachToken)}
	if !a.noDropout {
		call.Dropout = n.Dropout
	}
	var targets graph.Expr
	if a.model.Task() == text.Generating {
		targets = n.Input("next", eachToken)
	} else {
		targets = n.Input("labels", eachText)
		call.Lengths = n.Input("lengths", eachText)
	}
	isMatrix := map[string]bool{}
	call.Weight = func(name string, value *tensor.Tensor) graph.Expr {
		if a.lora.Rank > 0 && !isOfHead(name) {
			return graph.None()
		}
		a.trained = append(a.trained, name)
		isMatrix[name] = len(value.Shape()) > 1
		return n.Pretrained(name, value)
	}
	call.Linear = func(name string, x, y graph.Expr) graph.Expr {
		if a.lora.Rank == 0 || isOfHead(name) {
			return y
		}
		a.adapted = append(a.adapted, name)
		return a.lora.Apply(n, name, x, y)
	}
	loss := nn.CrossEntropy(a.model.Apply(n.Graph, call), targets)
	return n.Trainer(loss, nn.Options{
		Optimiser: nn.AdamW{WeightDecay: 0.01},
		ClipNorm:  1,
		NoDecay:   func(name string) bool { return !isMatrix[name] },
	})
}

// merge puts what has been learnt into the model.
func (a *adaptation) merge(ctx context.Context, parameters *nn.Parameters) error {
	weights := parameters.Weights()
	for _, name := range a.trained {
		if err := a.model.SetWeight(name, weights[name]); err != nil {
			return err
		}
	}
	for _, name := range a.adapted {
		change, err := a.lora.Change(ctx, parameters, name)
		if err == nil {
			err = a.model.AddToLinear(name, change)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
