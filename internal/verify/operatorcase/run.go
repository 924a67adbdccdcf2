package operatorcase

import (
	"context"
	"fmt"
	"math"
	"reflect"

	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Run checks the case against the catalogue, runs it, and returns the first difference from its outputs.
func (c *Case) Run(ctx context.Context, d *exec.Device) error {
	if c.malformed != nil {
		return c.malformed
	}
	if err := directml.Check(c.Op, descs(c.Inputs), descs(c.Outputs), directml.Uncapped); err != nil {
		return err
	}
	results, err := c.compute(ctx, d, exec.Options{})
	if err != nil {
		return err
	}
	return c.compare(results)
}

// compute returns the numbers in the memory of each output.
func (c *Case) compute(ctx context.Context, d *exec.Device, options exec.Options) ([][]op.Scalar, error) {
	g, err := directml.Graph(c.Op, descs(c.Inputs), descs(c.Outputs))
	if err != nil {
		return nil, err
	}
	var inputs, outputs [][]byte
	for _, x := range c.Inputs {
		if x.Type == 0 {
			continue
		}
		image, err := x.image()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", g.Inputs[len(inputs)].Name, err)
		}
		inputs = append(inputs, image)
	}
	for _, x := range c.Outputs {
		if x.Type != 0 {
			outputs = append(outputs, make([]byte, x.Bytes()))
		}
	}
	program, err := exec.CompileFixed(d, g, options)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	if err := program.RunOnHost(ctx, inputs, outputs); err != nil {
		return nil, err
	}
	results := make([][]op.Scalar, len(c.Outputs))
	for i, x := range c.Outputs {
		if x.Type == 0 {
			continue
		}
		if results[i], err = x.numbers(outputs[0]); err != nil {
			return nil, err
		}
		outputs = outputs[1:]
	}
	return results, nil
}

// image returns the memory of an input.
func (x Tensor) image() ([]byte, error) {
	if len(x.Values) != x.extent() {
		return nil, fmt.Errorf("there are %d values; %v needs %d", len(x.Values), x.Desc, x.extent())
	}
	image := make([]byte, x.Bytes())
	if x.Type.IsInteger() && x.Type.Bits() == 64 {
		// float64 cannot hold all of these, so each goes by itself.
		for i, s := range x.Values {
			element, err := scalarTensor(s).Convert(x.Type)
			if err != nil {
				return nil, err
			}
			copy(image[8*i:], element.Bytes())
		}
		return image, nil
	}
	floats := make([]float64, len(x.Values))
	for i, s := range x.Values {
		floats[i] = toFloat(s)
	}
	elements, err := tensor.Vector(floats...).Convert(x.Type)
	if err != nil {
		return nil, err
	}
	copy(image, elements.Bytes())
	return image, nil
}

func scalarTensor(s op.Scalar) *tensor.Tensor {
	switch v := s.Value().(type) {
	case int64:
		return tensor.Scalar(v)
	case uint64:
		return tensor.Scalar(v)
	}
	return tensor.Scalar(toFloat(s))
}

// numbers reads the memory of an output.
func (x Tensor) numbers(image []byte) ([]op.Scalar, error) {
	elements, err := tensor.FromBytes(x.Type, []int{x.extent()}, image[:x.Type.Bytes(x.extent())])
	switch {
	case err != nil:
		return nil, err
	case x.Type.IsFloat():
		return scalars(elements, op.Float)
	case x.Type == tensor.Uint64:
		return scalars(elements, op.Uint)
	}
	return scalars(elements, op.Int)
}

func scalars[T float64 | int64 | uint64](x *tensor.Tensor, wrap func(T) op.Scalar) ([]op.Scalar, error) {
	wide, err := x.Convert(tensor.Scalar(T(0)).DType())
	if err != nil {
		return nil, err
	}
	values, err := tensor.Values[T](wide)
	all := make([]op.Scalar, len(values))
	for i, v := range values {
		all[i] = wrap(v)
	}
	return all, err
}

func (c *Case) compare(results [][]op.Scalar) error {
	_, names := directml.SlotNames(c.Op, 0, len(c.Outputs))
	for slot, x := range c.Outputs {
		first, wrong := 0, 0
		for i, want := range x.Values {
			if !c.agree(x.Type, results[slot][i], want) {
				if wrong++; wrong == 1 {
					first = i
				}
			}
		}
		if wrong > 0 {
			return fmt.Errorf("%s: value %d is %v, not %v (%d of %d differ)", names[slot], first, results[slot][first], x.Values[first], wrong, len(x.Values))
		}
	}
	return nil
}

func (c *Case) agree(t tensor.DType, got, want op.Scalar) bool {
	a, b := toFloat(got), toFloat(want)
	if !t.IsFloat() {
		return a == b && (reflect.ValueOf(want.Value()).CanFloat() || got.String() == want.String())
	}
	relative, absolute := 1e-4, 1e-5
	switch t {
	case tensor.Float16:
		relative, absolute = 1e-2, 1e-3
	case tensor.BFloat16:
		relative, absolute = 4e-2, 4e-3
	}
	if c.Relative != nil {
		relative = *c.Relative
	}
	if c.Absolute != nil {
		absolute = *c.Absolute
	}
	return a == b || math.IsNaN(a) && math.IsNaN(b) || !math.IsInf(b, 0) && math.Abs(a-b) <= absolute+relative*math.Abs(b)
}
