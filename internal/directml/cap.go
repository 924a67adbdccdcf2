package directml

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// CheckOperator holds an operator to DirectML's rules at a level.
func (maxLevel Level) CheckOperator(o op.Operator, inputs, outputs []tensor.Desc) error {
	err := Check(o, inputs, outputs, maxLevel)
	if _, capped := errors.AsType[*LevelError](err); capped {
		return fault.Errorf(backend.ErrUnsupported, "%v", err)
	}
	return err
}

// CheckNode refuses a built node whose operator, types or ranks are newer than
// a device's cap. It allows the builder's broadcasting, bools and Dynamic sizes.
func (maxLevel Level) CheckNode(n *node.Node) error {
	o, public := n.Op.(op.Operator)
	if !public || maxLevel == Uncapped {
		return nil
	}
	inputs, outputs := directMLDescs(n.Inputs), directMLDescs(n.Outputs[:min(len(n.Declared), len(n.Outputs))])
	if err := maxLevel.CheckOperator(o, inputs, outputs); err == nil || errors.Is(err, backend.ErrUnsupported) {
		return err
	}
	needed := "a device with no cap"
	for _, level := range slices.Backward(Levels()) {
		if !slices.ContainsFunc(Variants(o), func(t *Type) bool {
			return level.Reaches(t.Level) && fits(t, o, level, t.Inputs, inputs) && fits(t, o, level, t.Outputs, outputs)
		}) {
			continue
		} else if maxLevel.Reaches(level) {
			return nil
		}
		needed = fmt.Sprint("level ", level)
	}
	return fault.Errorf(backend.ErrUnsupported, "%s of %v: the device is capped at level %v; this needs %s", lower.OperatorName(o), inputs, maxLevel, needed)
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

func fits(t *Type, o op.Operator, level Level, slots []Slot, descs []tensor.Desc) bool {
	for i, desc := range descs {
		slot, exists := SlotAt(slots, i)
		allowed := t.Supported(o, slot.Name, level)
		if desc.Type != 0 && (!exists || !slices.Contains(allowed.Types, desc.Type) || len(desc.Sizes) > allowed.Ranks[1]) {
			return false
		}
	}
	return true
}
