// Package operatorcase reads and runs operator case files: JSON lists of operators
// in DirectML's terms, each with its inputs and the outputs that it should give.
package operatorcase

import (
	"bytes"
	_ "embed" // for the cases
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Case is an operator with its tensors, slot by slot. The zero Tensor is an absent one.
type Case struct {
	Name            string
	Type            *directml.Type
	Op              op.Operator
	Inputs, Outputs []Tensor
	// Relative and Absolute, if set, replace the usual tolerances of floats.
	Relative, Absolute *float64

	// malformed says why the case could not be read. It fails that case, and not its file.
	malformed error
}

// Tensor is a descriptor and the numbers in its memory, in order.
type Tensor struct {
	tensor.Desc
	// Values may be fewer than an output has, or none, when the rest are not to be compared.
	Values []op.Scalar
}

type caseJSON struct {
	description
	Name, Note      string
	Inputs, Outputs map[string]json.RawMessage
	Rtol, Atol      *float64
}

type tensorJSON struct {
	DType          string
	Sizes, Strides []int
	Values         []any
	Defined        *int
}

// Load reads a list of cases, or a single one.
func Load(path string) ([]*Case, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseFile(path, data)
}

//go:embed testdata/cases.json
var embedded []byte

// Embedded returns weft's own cases, which have every operator.
func Embedded() ([]*Case, error) { return parseFile("cases.json", embedded) }

// NeedsOtherThan reports whether a tensor of the case has a type that is not among the given ones.
func (c *Case) NeedsOtherThan(types []tensor.DType) bool {
	isOther := func(x Tensor) bool { return x.Type != 0 && !slices.Contains(types, x.Type) }
	return slices.ContainsFunc(c.Inputs, isOther) || slices.ContainsFunc(c.Outputs, isOther)
}

func parseFile(path string, data []byte) ([]*Case, error) {
	items, err := listOf[json.RawMessage](bytes.TrimPrefix(data, []byte("\uFEFF")))
	if err != nil {
		return nil, fmt.Errorf("%s is no operator case file: %w", path, err)
	}
	cases := make([]*Case, len(items))
	for i, item := range items {
		cases[i] = &Case{Name: fmt.Sprintf("case %d", i)}
		cases[i].malformed = cases[i].parse(item)
	}
	return cases, nil
}

func decode(data []byte, into any) error {
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return err // A decoder alone would not notice what follows the first value.
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	decoder.DisallowUnknownFields() // A misspelt "values" would compare nothing, and pass.
	return decoder.Decode(into)
}

// listOf decodes a list, or one object as a list of one.
func listOf[T any](data []byte) (items []T, err error) {
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		items = make([]T, 1)
		return items, decode(data, &items[0])
	}
	err = decode(data, &items)
	return items, err
}

func (c *Case) parse(data []byte) error {
	var given caseJSON
	err := decode(data, &given)
	if given.Name != "" {
		c.Name = given.Name
	}
	if err != nil {
		return err
	}
	c.Relative, c.Absolute = given.Rtol, given.Atol
	if c.Op, c.Type, err = given.operator(); err != nil {
		return err
	}
	if c.Inputs, err = inSlots(c.Type.Inputs, given.Inputs); err != nil {
		return err
	}
	c.Outputs, err = inSlots(c.Type.Outputs, given.Outputs)
	return err
}

// inSlots puts tensors that are given by field name in the order of slots.
func inSlots(slots []directml.Slot, given map[string]json.RawMessage) ([]Tensor, error) {
	var tensors []Tensor
	var fields []string
	for _, slot := range slots {
		field := slot.Name + "Tensor"
		if slot.List {
			field = strings.TrimSuffix(slot.Name, "s") + "Tensors"
		}
		fields = append(fields, field)
		items, err := []tensorJSON(nil), error(nil)
		if data, ok := given[field]; ok {
			items, err = listOf[tensorJSON](data)
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", field, err)
		case len(items) > 1 && !slot.List:
			return nil, fmt.Errorf("%s is a list; it must be one tensor", field)
		case len(items) == 0:
			tensors = append(tensors, Tensor{})
		}
		for _, item := range items {
			x, err := item.tensor()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", field, err)
			}
			tensors = append(tensors, x)
		}
	}
	for _, field := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(fields, field) {
			return nil, fmt.Errorf("tensor %q is unknown; it must be one of %v", field, fields)
		}
	}
	return tensors, nil
}

func (j tensorJSON) tensor() (Tensor, error) {
	x := Tensor{Desc: tensor.Desc{Sizes: j.Sizes, Strides: j.Strides}}
	for t := tensor.Float32; t.Bits() > 0; t++ {
		if strings.EqualFold(t.String(), strings.TrimPrefix(j.DType, "DML_TENSOR_DATA_TYPE_")) {
			x.Type = t
		}
	}
	if x.Type == 0 {
		return x, fmt.Errorf("dtype is %q; it must be an element type such as FLOAT32", j.DType)
	}
	if err := directml.CheckDesc(x.Desc, false); err != nil {
		return x, err
	}
	if j.Values != nil && len(j.Values) < x.extent() || j.Strides == nil && len(j.Values) > x.extent() {
		return x, fmt.Errorf("there are %d values; %v needs %d", len(j.Values), x.Desc, x.extent())
	}
	if j.Defined != nil {
		if *j.Defined < 0 || *j.Defined > len(j.Values) {
			return x, errors.New("defined must lie between 0 and the number of values")
		}
		j.Values = j.Values[:*j.Defined]
	}
	for i, value := range j.Values[:min(len(j.Values), x.extent())] {
		s, err := number(value)
		if err != nil {
			return x, fmt.Errorf("value %d %w", i, err)
		}
		x.Values = append(x.Values, s)
	}
	return x, nil
}

// extent returns how many elements the tensor's memory spans.
func (x Tensor) extent() int {
	packed, strided := 1, 1
	for axis, size := range x.Sizes {
		if packed *= size; x.Strides != nil {
			strided += (size - 1) * x.Strides[axis]
		}
	}
	if x.Strides == nil {
		return packed
	}
	return strided
}

func descs(tensors []Tensor) []tensor.Desc {
	all := make([]tensor.Desc, len(tensors))
	for i, x := range tensors {
		all[i] = x.Desc
	}
	return all
}

// Elements returns all the values in row-major order, whatever the strides.
func (x Tensor) Elements() []float64 {
	offsets := []int{0}
	for axis, size := range x.Sizes {
		var inner []int
		for _, offset := range offsets {
			for i := range size {
				if x.Strides == nil {
					inner = append(inner, offset*size+i)
				} else {
					inner = append(inner, offset+i*x.Strides[axis])
				}
			}
		}
		offsets = inner
	}
	elements := make([]float64, len(offsets))
	for i, offset := range offsets {
		elements[i] = toFloat(x.Values[offset])
	}
	return elements
}
