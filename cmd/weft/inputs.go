package main

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// inputFlags holds each -i NAME=FILE.
type inputFlags []string

func (f *inputFlags) addTo(command *cobra.Command) {
	command.Flags().StringArrayVarP((*[]string)(f), "input", "i", nil, "an input as `NAME=FILE`, where FILE is .npy or an ONNX .pb tensor; repeat it for each")
}

// read returns the tensors that the flags name, in the types that the model takes.
func (f inputFlags) read(ports []onnx.Port, notes io.Writer) (map[string]*tensor.Tensor, error) {
	inputs := map[string]*tensor.Tensor{}
	for _, flag := range f {
		port, file, err := matchInput(flag, itemPorts(ports, len(f)))
		if err != nil {
			return nil, err
		} else if inputs[port.Name] != nil {
			return nil, usagef("input %q is given twice", port.Name)
		}
		x, err := readTensor(file)
		if want := port.Desc.Type; err == nil && want != 0 && want != x.DType() {
			given := x.DType()
			if x, err = x.Convert(want); err == nil {
				printf(notes, "note: input %q: converted %s from %v to %v\n", port.Name, file, given, want)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", port.Name, err)
		}
		inputs[port.Name] = x
	}
	return inputs, nil
}

// itemPorts returns the ports with each sequence replaced by its first count items.
func itemPorts(ports []onnx.Port, count int) (items []onnx.Port) {
	for _, port := range ports {
		if !port.Sequence {
			items = append(items, port)
			continue
		}
		for i := range count {
			item := port
			item.Name = onnx.ItemName(port.Name, i)
			items = append(items, item)
		}
	}
	return items
}

// matchInput splits NAME=FILE. Both may hold "=", so the longest of the model's names that fits decides.
func matchInput(flag string, ports []onnx.Port) (found onnx.Port, file string, err error) {
	var names []string
	matched := false
	for _, port := range ports {
		if rest, ok := strings.CutPrefix(flag, port.Name+"="); ok && (!matched || len(port.Name) > len(found.Name)) {
			found, file, matched = port, rest, true
		}
		names = append(names, fmt.Sprintf("%q (%v)", port.Name, port.Desc))
	}
	switch name, _, paired := strings.Cut(flag, "="); {
	case !paired || matched && file == "":
		err = usagef("-i %s: expected NAME=FILE; the model's inputs are %s", flag, strings.Join(names, ", "))
	case !matched:
		err = fmt.Errorf("the model has no input %q; its inputs are %s", name, strings.Join(names, ", "))
	}
	return found, file, err
}

// dimFlags holds each --dim NAME=N.
type dimFlags []string

func (f *dimFlags) addTo(command *cobra.Command) {
	command.Flags().StringArrayVar((*[]string)(f), "dim", nil, "a symbolic size as `NAME=N`; repeat it for each")
}

// parse returns the sizes by name. Each name must be a symbol of one of the inputs.
func (f dimFlags) parse(inputs []tensor.Desc) (map[string]int, error) {
	symbols := map[string]bool{}
	for _, desc := range inputs {
		for _, symbol := range desc.Symbols {
			symbols[symbol] = true
		}
	}
	delete(symbols, "")
	sizes := map[string]int{}
	for _, flag := range f {
		cut := strings.LastIndex(flag, "=")
		n, err := strconv.Atoi(flag[cut+1:])
		if cut < 0 || err != nil || n < 0 {
			return nil, usagef("--dim %s: expected NAME=N, with a whole number that is not negative", flag)
		} else if !symbols[flag[:cut]] {
			return nil, fmt.Errorf("--dim %s: the model's inputs have no such size; their symbolic sizes are %q", flag, slices.Sorted(maps.Keys(symbols)))
		}
		sizes[flag[:cut]] = n
	}
	return sizes, nil
}

// fillInputs makes up each input that is required and was not given. A symbolic
// size comes from --dim or from an input that was given, and is otherwise 1.
func fillInputs(inputs map[string]*tensor.Tensor, ports []onnx.Port, dims dimFlags) error {
	ports = itemPorts(ports, 1)
	var descs []tensor.Desc
	for _, port := range ports {
		descs = append(descs, port.Desc)
	}
	sizes, err := dims.parse(descs)
	if err != nil {
		return err
	}
	asked := maps.Clone(sizes)
	for _, port := range ports {
		x := inputs[port.Name]
		for axis := 0; x != nil && axis < len(x.Shape()); axis++ {
			symbol, size := port.Desc.Symbol(axis), x.Shape()[axis]
			if n, ok := asked[symbol]; ok && n != size {
				return fmt.Errorf("--dim %s=%d, but input %q is %v", symbol, n, port.Name, x.Desc())
			} else if symbol != "" {
				sizes[symbol] = size
			}
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, port := range ports {
		if inputs[port.Name] != nil || port.Optional {
			continue
		} else if port.AnyShape || port.Desc.Type == 0 {
			return fmt.Errorf("the model does not say what input %q looks like; give it with -i", port.Name)
		}
		shape := slices.Clone(port.Desc.Sizes)
		for axis, size := range shape {
			if n, known := sizes[port.Desc.Symbol(axis)]; known && size == tensor.Dynamic {
				shape[axis] = n
			} else if size == tensor.Dynamic {
				shape[axis] = 1
			}
		}
		if inputs[port.Name], err = madeUp(port.Desc.Type, shape, random); err != nil {
			return fmt.Errorf("input %q: %w", port.Name, err)
		}
	}
	return nil
}

// maxMadeUpBytes keeps a slip in --dim from exhausting the host's memory.
const maxMadeUpBytes = 16 << 30

// madeUp returns random floats in [0, 1), or ones of any other type.
func madeUp(t tensor.DType, shape []int, random *rand.Rand) (*tensor.Tensor, error) {
	if tensor.Describe(tensor.Float32, shape...).Bytes() > maxMadeUpBytes {
		return nil, fmt.Errorf("%v is too large to make up; give it with -i", tensor.Describe(t, shape...))
	}
	x, err := tensor.Zeros(tensor.Float32, shape...)
	if err != nil {
		return nil, err
	}
	values, err := tensor.Values[float32](x)
	if err != nil {
		return nil, err
	}
	for i := range values {
		if values[i] = 1; t.IsFloat() {
			values[i] = random.Float32()
		}
	}
	return x.Convert(t)
}
