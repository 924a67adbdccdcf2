package lifetime

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// CheckOperator holds an operator to DirectML's rules at the device's level.
func (d *Device) CheckOperator(o op.Operator, inputs, outputs []tensor.Desc) error {
	err := directml.Check(o, inputs, outputs, d.maxLevel)
	if _, capped := errors.AsType[*directml.LevelError](err); capped {
		return Errorf(backend.ErrUnsupported, "%v", err)
	}
	return err
}

// CheckLevel refuses a built node whose operator, types or ranks are newer than
// the device's cap. It allows the builder's broadcasting, bools and Dynamic sizes.
func (d *Device) CheckLevel(n *node.Node) error {
	o, public := n.Op.(op.Operator)
	if !public || d.maxLevel == directml.Uncapped {
		return nil
	}
	inputs, outputs := directMLDescs(n.Inputs), directMLDescs(n.Outputs[:min(len(n.Declared), len(n.Outputs))])
	if err := d.CheckOperator(o, inputs, outputs); err == nil || errors.Is(err, backend.ErrUnsupported) {
		return err
	}
	needed := "a device with no cap"
	for _, level := range slices.Backward(directml.Levels()) {
		if !slices.ContainsFunc(directml.Variants(o), func(t *directml.Type) bool {
			return level.Reaches(t.Level) && fits(t, o, level, t.Inputs, inputs) && fits(t, o, level, t.Outputs, outputs)
		}) {
			continue
		} else if d.maxLevel.Reaches(level) {
			return nil
		}
		needed = fmt.Sprint("level ", level)
	}
	return Errorf(backend.ErrUnsupported, "%s of %v: the device is capped at level %v; this needs %s", lower.OperatorName(o), inputs, d.maxLevel, needed)
}

// directMLDescs returns the nearest descriptors that DirectML could have.
func directMLDescs(values []*node.Value) []tensor.Desc {
	descs := make([]tensor.Desc, len(values))
	for i, v := range values {
		if v == nil || v.Elem == 0 {
			continue
		}
		if descs[i] = tensor.Describe(v.Elem, DescOf(v.Type).Sizes...); v.Elem == tensor.Bool {
			descs[i].Type = tensor.Uint8
		}
		for axis, size := range descs[i].Sizes {
			descs[i].Sizes[axis] = max(size, 1)
		}
	}
	return descs
}

func fits(t *directml.Type, o op.Operator, level directml.Level, slots []directml.Slot, descs []tensor.Desc) bool {
	for i, desc := range descs {
		slot, exists := directml.SlotAt(slots, i)
		allowed := t.Supported(o, slot.Name, level)
		if desc.Type != 0 && (!exists || !slices.Contains(allowed.Types, desc.Type) || len(desc.Sizes) > allowed.Ranks[1]) {
			return false
		}
	}
	return true
}
