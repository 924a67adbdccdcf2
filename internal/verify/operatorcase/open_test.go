package operatorcase

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// A rule may refuse a symbolic size, as when it would have to stretch. If it takes one, the result must be the same.
func TestSymbolicSizesAreRefusedOrRight(t *testing.T) {
	cases := slices.DeleteFunc(load(t, "testdata/cases.json"), func(c *Case) bool {
		return slices.ContainsFunc(slices.Concat(c.Inputs, c.Outputs), func(x Tensor) bool { return x.Strides != nil })
	})
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		taken := 0
		for _, c := range cases {
			devicetest.Sampled(t, c.Name, func(t *testing.T) {
				for slot, x := range c.Inputs {
					if x.Type == 0 {
						continue
					}
					results, err := c.computeWithSymbols(t, d, slot)
					_, needsNumber := errors.AsType[*lower.SymbolicError](err)
					if needsNumber || errors.Is(err, fault.ErrInvalid) {
						continue
					} else if taken++; err == nil {
						err = c.compare(results)
					}
					if err != nil {
						t.Errorf("with input %d symbolic: %v", slot, err)
					}
				}
			})
		}
		if t.Log(taken, "were taken"); taken == 0 {
			t.Error("every case was refused")
		}
	})
}

// computeWithSymbols is compute with every size of one input left open until the run.
func (c *Case) computeWithSymbols(t *testing.T, d *exec.Device, open int) ([][]op.Scalar, error) {
	g, operands := &node.Graph{}, make([]*node.Value, len(c.Inputs))
	var inputs []*tensor.Tensor
	for slot, x := range c.Inputs {
		if x.Type == 0 {
			continue
		}
		shape := sym.Consts(x.Sizes...)
		for axis := 0; slot == open && axis < len(shape); axis++ {
			shape[axis] = sym.NewSize(fmt.Sprint("n", axis)).Expr()
		}
		image, err := x.image()
		if err != nil {
			t.Fatal(err)
		}
		input, _ := tensor.FromBytes(x.Type, x.Sizes, image[:x.Type.Bytes(x.extent())])
		operands[slot], inputs = g.AddInput(fmt.Sprint(slot), node.Type{Elem: x.Type, Shape: shape}).Value, append(inputs, input)
	}
	values, err := lower.Add(g, directml.Node(c.Op, "", operands, descs(c.Outputs)))
	if err != nil {
		return nil, err
	}
	for slot, x := range c.Outputs {
		if x.Type != 0 {
			g.AddOutputs(values[slot])
		}
	}
	program, err := exec.Compile(d, g, exec.Options{})
	if err != nil {
		return nil, err
	}
	defer program.Close()
	outputs, err := program.Run(t.Context(), inputs, exec.RunOptions{})
	results := make([][]op.Scalar, len(c.Outputs))
	for slot, x := range c.Outputs {
		if x.Type != 0 && err == nil {
			results[slot], err = x.numbers(outputs[0].Bytes())
			outputs = outputs[1:]
		}
	}
	return results, err
}
