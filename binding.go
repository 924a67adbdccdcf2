package weft

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// BindingTable says which ranges of which buffers one [Dispatchable] works on.
// Each method checks its bindings at once, and changes nothing if it fails.
// A table holds nothing on the device, and so needs no Close.
type BindingTable struct {
	device *Device

	mu      sync.Mutex
	target  Dispatchable
	bound   bindings
	version int // counts changes, for dispatches with DescriptorsVolatile
}

// bindings is a table's contents. Its slices and its map are replaced, never changed.
type bindings struct {
	inputs, outputs       []Range
	owned                 map[int][]Range // by an initialiser's operator
	temporary, persistent Range
}

// NewBindingTable returns a table for target, with nothing bound. With a nil target it waits for Reset.
func (d *Device) NewBindingTable(target Dispatchable) (*BindingTable, error) {
	table := &BindingTable{device: d}
	if err := d.core().Object().Check(); err != nil {
		return nil, err
	} else if err := table.Reset(target); err != nil {
		return nil, err
	}
	return table, nil
}

// Reset unbinds everything and makes the table serve target, which may be nil.
func (t *BindingTable) Reset(target Dispatchable) error {
	if target != nil {
		if _, err := target.shape(t.device); err != nil {
			return err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.target, t.bound, t.version = target, bindings{}, t.version+1
	return nil
}

// shape must be called with mu held.
func (t *BindingTable) shape() (*dispatchShape, error) {
	if t.target == nil {
		return nil, invalid("the binding table serves nothing; Reset must give it an operator or an initializer")
	}
	return t.target.shape(t.device)
}

// update applies change to a copy of the bindings, and keeps the copy unless it fails.
func (t *BindingTable) update(change func(*dispatchShape, *bindings) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	shape, err := t.shape()
	if err != nil {
		return err
	}
	bound := t.bound
	if err := change(shape, &bound); err != nil {
		return about(shape.name, err)
	}
	t.bound, t.version = bound, t.version+1
	return nil
}

// BindInputs binds an operator's inputs: one range for each slot, with the zero
// Range for those that are absent or owned. With no ranges it unbinds them all.
func (t *BindingTable) BindInputs(ranges ...Range) error {
	return t.update(func(shape *dispatchShape, bound *bindings) error {
		if shape.initializes {
			return invalid("BindInputs is for operators; an initializer takes BindOwnedInputs")
		}
		bound.inputs = slices.Clone(ranges)
		return checkSome(t.device, "inputs", inputNeeds(shape.operators[0], false), ranges)
	})
}

// BindOwnedInputs binds the inputs of an initialiser's operator number index:
// one range for each slot, with the zero Range for those that are not owned.
// With no ranges it unbinds them all.
func (t *BindingTable) BindOwnedInputs(index int, ranges ...Range) error {
	return t.update(func(shape *dispatchShape, bound *bindings) error {
		if !shape.initializes {
			return invalid("BindOwnedInputs is for initializers; an operator takes BindInputs")
		} else if index < 0 || index >= len(shape.operators) {
			return invalid("the operator's index is %d; there are %d operators", index, len(shape.operators))
		}
		owned := map[int][]Range{}
		maps.Copy(owned, bound.owned)
		owned[index], bound.owned = slices.Clone(ranges), owned
		return checkSome(t.device, "inputs", inputNeeds(shape.operators[index], true), ranges)
	})
}

// BindOutputs binds an operator's outputs as BindInputs does. An initialiser's
// output i is the persistent resource of its operator i.
func (t *BindingTable) BindOutputs(ranges ...Range) error {
	return t.update(func(shape *dispatchShape, bound *bindings) error {
		bound.outputs = slices.Clone(ranges)
		return checkSome(t.device, "outputs", shape.outputNeeds(), ranges)
	})
}

// BindTemporary binds the scratch that [BindingProperties] asks for. The zero Range unbinds it.
func (t *BindingTable) BindTemporary(r Range) error {
	return t.update(func(shape *dispatchShape, bound *bindings) error {
		bound.temporary = r
		return shape.temporaryNeed().checkIfBound(t.device, r)
	})
}

// BindPersistent binds the range that the operator was initialised with. The zero Range unbinds it.
func (t *BindingTable) BindPersistent(r Range) error {
	return t.update(func(shape *dispatchShape, bound *bindings) error {
		if shape.initializes && r.Buffer != nil {
			return invalid("BindPersistent is for operators; an initializer takes persistent resources through BindOutputs")
		}
		bound.persistent = r
		return shape.persistentNeed().checkIfBound(t.device, r)
	})
}

// dispatchShape is what a dispatchable needs bound.
type dispatchShape struct {
	name        string
	operators   []*CompiledOperator
	initializes bool
	properties  BindingProperties
}

// need is what one binding must be.
type need struct {
	label            string
	bytes, alignment int
	unwanted         string // if set, why nothing may be bound
}

func slotNeed(s slot) need {
	n := need{label: s.label, bytes: s.Bytes(), alignment: max(TensorAlignment, s.Alignment)}
	if s.absent() {
		n.unwanted = "the tensor is absent or unused"
	}
	return n
}

func inputNeeds(operator *CompiledOperator, initializing bool) []need {
	needs := make([]need, len(operator.inputs))
	for i, s := range operator.inputs {
		needs[i] = slotNeed(s)
		if initializing {
			needs[i].label += " of " + operator.String()
		}
		if s.Owned && !initializing {
			needs[i].unwanted = "an owned input is bound only to the initializer"
		} else if !s.Owned && initializing {
			needs[i].unwanted = "only owned inputs are bound to an initializer"
		}
	}
	return needs
}

func (s *dispatchShape) outputNeeds() (needs []need) {
	if !s.initializes {
		for _, output := range s.operators[0].outputs {
			needs = append(needs, slotNeed(output))
		}
		return needs
	}
	for i, operator := range s.operators {
		label := fmt.Sprintf("output %d (the persistent resource of %v)", i, operator)
		needs = append(needs, need{label: label, bytes: operator.fixed.PersistentBytes(), alignment: ResourceAlignment})
	}
	return needs
}

func (s *dispatchShape) temporaryNeed() need {
	return need{label: "the temporary resource", bytes: s.properties.TemporaryBytes, alignment: ResourceAlignment}
}

func (s *dispatchShape) persistentNeed() need {
	return need{label: "the persistent resource", bytes: s.properties.PersistentBytes, alignment: ResourceAlignment}
}

func (n need) check(d *Device, r Range) error {
	switch {
	case r.Buffer == nil && (n.unwanted != "" || n.bytes == 0):
		return nil
	case n.unwanted != "":
		return invalid("%s is bound to %v; %s, so its Range must be zero", n.label, r, n.unwanted)
	}
	return about(n.label, r.check(d, n.bytes, n.alignment))
}

func (n need) checkIfBound(d *Device, r Range) error {
	if r.Buffer == nil {
		return nil
	}
	return n.check(d, r)
}

// checkSome is checkAll for a call that unbinds if it has no ranges.
func checkSome(d *Device, what string, needs []need, ranges []Range) error {
	if len(ranges) == 0 {
		return nil
	}
	return checkAll(d, what, needs, ranges)
}

func checkAll(d *Device, what string, needs []need, ranges []Range) (err error) {
	if len(ranges) != 0 && len(ranges) != len(needs) {
		return invalid("%d %s are bound; there must be one Range for each of the %d slots", len(ranges), what, len(needs))
	}
	for i, n := range needs {
		err = cmp.Or(err, n.check(d, rangeAt(ranges, i)))
	}
	return err
}

func rangeAt(ranges []Range, i int) Range {
	if i >= len(ranges) {
		return Range{}
	}
	return ranges[i]
}
