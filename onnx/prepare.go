package onnx

import (
	"context"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/onnx/importer"
	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/tensor"
)

// Shapes gives the shapes of one run's inputs, by name.
type Shapes map[string][]int

// Prepare compiles the model for runs with the given shapes, so that none of them waits for the compiler.
// It runs nothing. Sizes share kernels, so thousands of shapes take little longer than a few dozen.
// A required input whose declared shape is fixed may be left out.
//
// Kernels that follow a size computed from data, as after NonZero, are still made by the first run that needs them.
// A model whose structure depends on the value of an input is refused with [ErrInput]: run it once for each value.
func (m *Model) Prepare(ctx context.Context, runs ...Shapes) error {
	return m.explain(m.object.Do(func() error { return m.prepare(ctx, runs) }))
}

func (m *Model) prepare(ctx context.Context, runs []Shapes) error {
	var variants []*variant
	sizes := map[*variant][]sym.Values{}
	for _, shapes := range runs {
		inputs, err := m.placeholders(shapes)
		if err != nil {
			return err
		}
		v, err := m.programs.acquire(ctx, importer.Options{Example: inputs})
		if err != nil {
			return err
		}
		defer v.release()
		if sizes[v] == nil {
			variants = append(variants, v)
		}
		if len(variants) > maxVariants {
			return fault.Invalidf("the shapes need more than the %d variants that a model keeps", maxVariants)
		}
		sizes[v] = append(sizes[v], v.SizesOf(inputs))
	}
	for _, v := range variants {
		if err := v.program.Prepare(ctx, sizes[v]); err != nil {
			return err
		}
	}
	return nil
}

// placeholders returns inputs that have the given shapes, and no elements.
func (m *Model) placeholders(shapes Shapes) (map[string]*tensor.Tensor, error) {
	inputs := map[string]*tensor.Tensor{}
	ports := m.inputPorts(shapes)
	for name := range shapes {
		if !slices.ContainsFunc(ports, func(p Port) bool { return p.Name == name }) {
			return nil, fmt.Errorf("%w: the model has no input %q", ErrInput, name)
		}
	}
	for _, port := range ports {
		shape, given := shapes[port.Name]
		if !given {
			if port.Optional || port.AnyShape || slices.Contains(port.Desc.Sizes, tensor.Dynamic) {
				continue
			}
			shape = port.Desc.Sizes
		}
		if slices.ContainsFunc(shape, func(size int) bool { return size < 0 }) {
			return nil, fmt.Errorf("%w: %q has the shape %v; no size may be negative", ErrInput, port.Name, shape)
		}
		if err := tensor.Describe(port.Desc.Type, shape...).Validate(); err != nil {
			return nil, fmt.Errorf("%w: %q: %w", ErrInput, port.Name, err)
		}
		inputs[port.Name] = devicetensor.New(port.Desc.Type, shape, nil)
	}
	return inputs, nil
}
