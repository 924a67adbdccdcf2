package importer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/tensor"
)

// Detach returns the options with an example that shares nothing with the caller's tensors, so that an import
// may outlast the run that asked for it. Only settings keep their elements: an import reads no others.
func (o Options) Detach() (Options, error) {
	example := make(map[string]*tensor.Tensor, len(o.Example))
	for name, x := range o.Example {
		switch {
		case x == nil:
			example[name] = nil
		case isPlaceholder(x) || len(x.Shape()) > 1 || x.Len() > maxKnown:
			example[name] = devicetensor.New(x.DType(), x.Shape(), nil)
		default:
			host, err := x.Host()
			if err == nil {
				example[name], err = tensor.FromBytes(host.DType(), host.Shape(), slices.Clone(host.Bytes()))
			}
			if err != nil {
				return o, fmt.Errorf("%w: %q: %w", ErrInput, name, err)
			}
		}
	}
	o.Example = example
	return o, nil
}

// isPlaceholder reports whether x has a type and a shape, but lacks its elements.
func isPlaceholder(x *tensor.Tensor) bool {
	return devicetensor.StorageOf(x) == nil && x.Len() > 0 && x.Bytes() == nil
}

// checkOptions holds the sizes and the example to what the model declares.
func checkOptions(m *format.Model, o Options) error {
	ports, _ := m.Graph.Ports()
	var symbols []string
	for _, port := range ports {
		for _, dim := range port.Dims {
			if dim.Size < 0 && dim.Name != "" && !slices.Contains(symbols, dim.Name) {
				symbols = append(symbols, dim.Name)
			}
		}
	}
	for _, sizes := range []map[string]int{o.Sizes, o.MaxSizes} {
		for _, name := range slices.Sorted(maps.Keys(sizes)) {
			if !slices.Contains(symbols, name) {
				return fmt.Errorf("%w: the model has no symbolic size %q; it has %q", ErrInput, name, symbols)
			} else if sizes[name] < 0 {
				return fmt.Errorf("%w: size %q is %d; it must not be negative", ErrInput, name, sizes[name])
			}
		}
	}
	if o.Example == nil {
		return nil
	}
	given := itemized(ports, o.Example)
	for _, name := range slices.Sorted(maps.Keys(o.Example)) {
		if slices.ContainsFunc(given, func(p format.Port) bool { return p.Name == name }) {
			continue
		}
		for _, port := range ports {
			if port.Sequence && (name == port.Name || strings.HasPrefix(name, port.Name+"[")) {
				return fmt.Errorf("%w: %q is a sequence: give its items as %q, %q and so on, with no gap",
					ErrInput, port.Name, ItemName(port.Name, 0), ItemName(port.Name, 1))
			}
		}
		return fmt.Errorf("%w: the model has no input %q; it has %s", ErrInput, name, format.Names(ports))
	}
	for _, port := range given {
		if err := checkInput(port, o.Example[port.Name], o); err != nil {
			return fmt.Errorf("%w: %q %w", ErrInput, port.Name, err)
		}
	}
	return nil
}

func checkInput(port format.Port, x *tensor.Tensor, o Options) error {
	if x == nil && port.Optional {
		return nil
	} else if x == nil {
		return fmt.Errorf("is missing; the model expects %v", port)
	}
	mismatch := fmt.Errorf("is %v%v; the model expects %v", x.DType(), x.Shape(), port)
	if port.Elem != 0 && port.Elem != x.DType() || port.Dims != nil && len(port.Dims) != len(x.Shape()) {
		return mismatch
	}
	for axis, dim := range port.Dims {
		size := x.Shape()[axis]
		if dim.Size >= 0 && dim.Size != size {
			return mismatch
		} else if fixed, ok := o.Sizes[dim.Name]; ok && size != fixed {
			return fmt.Errorf("%w with %s fixed at %d", mismatch, dim.Name, fixed)
		} else if limit, ok := o.MaxSizes[dim.Name]; ok && size > limit {
			return fmt.Errorf("%w with %s at most %d", mismatch, dim.Name, limit)
		}
	}
	return nil
}

// describeInputs lists the first few of the example's inputs that the caller gave.
func describeInputs(o Options) string {
	const mostListed = 6
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(o.Example)) {
		if x := o.Example[name]; x != nil && o.Cached[name] == "" {
			parts = append(parts, fmt.Sprintf("%q %v%v", name, x.DType(), x.Shape()))
		}
	}
	if len(parts) > mostListed {
		parts = append(parts[:mostListed], fmt.Sprintf("and %d more", len(parts)-mostListed))
	}
	return strings.Join(parts, ", ")
}
