package weft

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/lifetime"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Operator is an operator and its tensors' descriptors, checked but not compiled.
// It holds nothing on the device, and so needs no Close.
type Operator struct {
	device          *Device
	op              op.Operator
	inputs, outputs []slot
	name            atomic.Value
}

// slot is a place for a binding.
type slot struct {
	tensor.Desc        // the zero Desc if the tensor is absent
	label       string // such as "input 1 (Filter)"
}

func (s slot) absent() bool { return s.Type == 0 }

func newSlots(role string, descs []tensor.Desc, names []string) ([]slot, error) {
	slots := make([]slot, len(descs))
	for i, desc := range descs {
		slots[i] = slot{directml.CloneDesc(desc), fmt.Sprintf("%s %d", role, i)}
		if i < len(names) {
			slots[i].label += " (" + names[i] + ")"
		}
		if reflect.ValueOf(desc).IsZero() {
			continue
		}
		if err := checkFixed(slots[i].label, desc); err != nil {
			return nil, err
		} else if desc.Owned && role == "output" {
			return nil, invalid("%s: Owned is true; only an input can be owned", slots[i].label)
		}
	}
	return slots, nil
}

func descsOf(slots []slot) []tensor.Desc {
	descs := make([]tensor.Desc, len(slots))
	for i, s := range slots {
		descs[i] = directml.CloneDesc(s.Desc)
	}
	return descs
}

// NewOperator checks an operator against descriptors of its inputs and outputs,
// given in the order that its documentation lists them. The zero Desc stands
// for an optional tensor that is absent.
//
// The rules are DirectML's: every output is described, sizes are fixed and not
// 0, and only a stride of 0 broadcasts. Package graph is more lenient.
func (d *Device) NewOperator(o op.Operator, inputs, outputs []tensor.Desc) (*Operator, error) {
	if err := d.core().Object().Check(); err != nil {
		return nil, err
	}
	if kind := reflect.ValueOf(o).Kind(); kind != reflect.Struct {
		return nil, invalid("the operator is %T; it must be a struct of package op, not a pointer to one", o)
	}
	operator := &Operator{device: d, op: directml.CloneOperator(o)}
	_, built := o.(directml.Built)
	var inputNames, outputNames []string
	if !built {
		inputNames, outputNames = directml.SlotNames(o, len(inputs), len(outputs))
	}
	var inputErr, outputErr error
	operator.inputs, inputErr = newSlots("input", inputs, inputNames)
	operator.outputs, outputErr = newSlots("output", outputs, outputNames)
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, about(operator, err)
	}
	err := fault.Guard(func() (err error) {
		if !built {
			return d.core().MaxLevel().CheckOperator(o, inputs, outputs)
		}
		_, err = operator.graph()
		return err
	})
	if err != nil {
		return nil, err
	}
	types := d.Adapter().Types
	for _, s := range slices.Concat(operator.inputs, operator.outputs) {
		if !s.absent() && !slices.Contains(types, s.Type) {
			return nil, fmt.Errorf("%v: %w: %s is %v, which %v lacks", operator, ErrUnsupported, s.label, s.Type, d.Adapter())
		}
	}
	return operator, nil
}

// Name returns what SetName gave.
func (o *Operator) Name() string {
	name, _ := o.name.Load().(string)
	return name
}

// SetName gives the operator a name, which errors use, and which what is compiled from it starts with.
func (o *Operator) SetName(name string) { o.name.Store(name) }

// Inputs returns the descriptor of each input.
func (o *Operator) Inputs() []tensor.Desc { return descsOf(o.inputs) }

// Outputs returns the descriptor of each output.
func (o *Operator) Outputs() []tensor.Desc { return descsOf(o.outputs) }

// String returns the operator's type and name.
func (o *Operator) String() string { return lifetime.Label(o.kind(), o.Name()) }

func (o *Operator) kind() string {
	if _, built := o.op.(directml.Built); built {
		return "graph"
	}
	return lower.OperatorName(o.op)
}

// add appends the operator to g, and returns a value for each output that is not absent.
func (o *Operator) add(g *node.Graph, name string, inputs []*node.Value) ([]*node.Value, error) {
	if built, ok := o.op.(directml.Built); ok {
		return built.Add(g, inputs)
	}
	return lower.Add(g, directml.Node(o.op, name, inputs, o.Outputs()))
}

// graph returns the graph of the operator alone, with an input or output for each slot that is not absent.
func (o *Operator) graph() (*node.Graph, error) {
	g := &node.Graph{}
	inputs := addInputs(g, o.inputs)
	caches := o.addCaches(g, inputs)
	outputs, err := o.add(g, o.Name(), inputs)
	if err != nil {
		return nil, err
	}
	return g, about(o, addOutputs(g, o.outputs, outputs, caches))
}

func addInputs(g *node.Graph, slots []slot) []*node.Value {
	values := make([]*node.Value, len(slots))
	for i, s := range slots {
		if !s.absent() {
			input := g.AddInput(s.label, directml.TypeOf(s.Desc))
			input.Strides, input.Fixed = directml.StridesOf(s.Desc), s.Owned
			values[i] = input.Value
		}
	}
	return values
}

func addOutputs(g *node.Graph, slots []slot, values []*node.Value, caches map[int]*node.Input) error {
	for i, s := range slots {
		if s.absent() {
			continue
		}
		if s.Strides != nil { // Those of a built graph have not been through the catalogue.
			if err := directml.CheckDesc(s.Desc, true); err != nil {
				return invalid("%s: %v", s.label, err)
			}
		}
		g.Outputs = append(g.Outputs, node.Output{Value: values[i], Strides: directml.StridesOf(s.Desc), Replaces: caches[i]})
	}
	return nil
}

// Compile makes the operator ready to be initialised and dispatched.
func (o *Operator) Compile(flags ExecutionFlags) (*CompiledOperator, error) {
	g, err := o.graph()
	if err != nil {
		return nil, err
	}
	compiled, err := o.device.compile("compiled "+o.kind(), g, o.inputs, o.outputs, flags)
	if err != nil {
		return nil, about(o, err)
	}
	compiled.SetName(o.Name())
	compiled.inPlace = directml.InPlace(o.op)
	return compiled, nil
}
