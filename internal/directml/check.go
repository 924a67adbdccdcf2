package directml

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// use is an operator with its tensors. The zero Desc is an absent one.
type use struct {
	op              op.Operator
	inputs, outputs []tensor.Desc
}

// placed is a tensor that is present, and where.
type placed struct {
	tensor.Desc
	slot, name string
	isOutput   bool
}

// Check holds o and its tensors to DirectML's rules at a level; the zero Desc is an absent tensor.
// Its errors wrap fault.ErrInvalid, and are a *LevelError if a higher level would do.
func Check(o op.Operator, inputs, outputs []tensor.Desc, level Level) error {
	needed, err := neededLevel(o, inputs, outputs)
	if err != nil || level.Reaches(needed) {
		return err
	}
	return &LevelError{Level: level, Needed: needed, reason: use{o, inputs, outputs}.checkAt(level)}
}

// neededLevel returns the lowest level at which Check passes, which may be Uncapped.
func neededLevel(o op.Operator, inputs, outputs []tensor.Desc) (Level, error) {
	u := use{o, inputs, outputs}
	if len(Variants(o)) == 0 {
		return 0, fmt.Errorf("%w: it is %T; it must be a struct of package op, and no pointer", fault.ErrInvalid, o)
	}
	if err := u.checkAt(Uncapped); err != nil {
		return 0, err
	}
	if _, err := Graph(o, inputs, outputs); err != nil {
		return 0, err
	}
	for _, level := range Levels() {
		if u.checkAt(level) == nil {
			return level, nil
		}
	}
	return Uncapped, nil
}

// Node returns the node that applies o and declares the outputs that are present.
func Node(o op.Operator, name string, inputs []*node.Value, outputs []tensor.Desc) *node.Node {
	n := &node.Node{Op: o, Name: name, Inputs: inputs, Declared: make([]node.Type, len(outputs))}
	for i, d := range outputs {
		if d.Type != 0 {
			n.Declared[i] = node.Type{Elem: d.Type, Shape: sym.Consts(d.Sizes...)}
		}
	}
	return n
}

// Graph returns the graph of o alone. Its inputs and outputs are those that are present, in order.
// It applies the rules of package lower only.
func Graph(o op.Operator, inputs, outputs []tensor.Desc) (*node.Graph, error) {
	g, values := &node.Graph{}, make([]*node.Value, len(inputs))
	inputNames, outputNames := SlotNames(o, len(inputs), len(outputs))
	for i, d := range inputs {
		if d.Type != 0 {
			in := g.AddInput(inputNames[i], node.Type{Elem: d.Type, Shape: sym.Consts(d.Sizes...)})
			in.Strides, in.Fixed, values[i] = strides(d), d.Owned, in.Value
		}
	}
	results, err := lower.Add(g, Node(o, "", values, outputs))
	if err != nil {
		return nil, err
	}
	for i, d := range outputs {
		if d.Type == 0 {
			continue
		}
		if i >= len(results) || results[i].Elem == 0 {
			return nil, refusal(o, fmt.Errorf("%s is %v; with these fields and inputs it must be absent", outputNames[i], d))
		}
		g.Outputs = append(g.Outputs, node.Output{Value: results[i], Strides: strides(d)})
	}
	return g, nil
}

func strides(d tensor.Desc) []sym.Expr {
	if d.Strides == nil {
		return nil
	}
	return sym.Consts(d.Strides...)
}

func refusal(o op.Operator, reason error) error {
	return fmt.Errorf("%w: %s: %w", fault.ErrInvalid, lower.OperatorName(o), reason)
}

// checkAt passes if any of the struct's types takes the use. Otherwise it gives the objection of the
// newest one that has the fields and slots for it.
func (u use) checkAt(level Level) error {
	variants := Variants(u.op)
	unable := fmt.Errorf("%s came with level %v", variants[0].Name, variants[0].Level)
	var objection error
	for _, t := range variants {
		if !level.Reaches(t.Level) {
			break
		}
		tensors, err := u.place(t)
		if err = cmp.Or(err, u.expressedBy(t, level)); err != nil {
			unable = err
			continue
		}
		if objection = u.checkTensors(t, tensors, level); objection == nil {
			objection = cmp.Or(u.checkFields(tensors, level), u.checkActivations(t, level))
		}
		if objection == nil {
			return nil
		}
	}
	return refusal(u.op, cmp.Or(objection, unable))
}

// place puts the tensors into t's slots.
func (u use) place(t *Type) ([]placed, error) {
	var tensors []placed
	for _, side := range []struct {
		name  string
		slots []Slot
		descs []tensor.Desc
	}{{"input", t.Inputs, u.inputs}, {"output", t.Outputs, u.outputs}} {
		for n := range max(len(side.slots), len(side.descs)) {
			slot, exists := SlotAt(side.slots, n)
			name, d := slotName(side.slots, side.name, n), descAt(side.descs, n)
			switch present := d.Type != 0 || d.Sizes != nil; {
			case present && !exists:
				return nil, fmt.Errorf("%s is %v; %s has only %d", name, d, t.Name, len(side.slots))
			case present:
				tensors = append(tensors, placed{d, slot.Name, name, side.name == "output"})
			case exists && !slot.Optional:
				return nil, fmt.Errorf("%s (%s %d) is missing; it is required", name, side.name, n)
			}
		}
	}
	if len(tensors) == 0 || !tensors[len(tensors)-1].isOutput {
		return nil, errors.New("there is no output; at least one is required")
	}
	return tensors, nil
}

func descAt(descs []tensor.Desc, n int) tensor.Desc {
	if n < len(descs) {
		return descs[n]
	}
	return tensor.Desc{}
}

func (u use) checkTensors(t *Type, tensors []placed, level Level) error {
	for _, x := range tensors {
		if err := CheckDesc(x.Desc, x.isOutput); err != nil {
			return fmt.Errorf("%s: %w", x.name, err)
		}
		switch allowed := t.Supported(u.op, x.slot, level); {
		case !slices.Contains(allowed.Types, x.Type):
			return fmt.Errorf("%s has type %v; it must be one of %v", x.name, x.Type, allowed.Types)
		case allowed.Ranks[0] == allowed.Ranks[1] && len(x.Sizes) != allowed.Ranks[0]:
			return fmt.Errorf("%s has sizes %v; its rank must be %d", x.name, x.Sizes, allowed.Ranks[0])
		case len(x.Sizes) < allowed.Ranks[0] || len(x.Sizes) > allowed.Ranks[1]:
			return fmt.Errorf("%s has sizes %v; its rank must be %d to %d", x.name, x.Sizes, allowed.Ranks[0], allowed.Ranks[1])
		}
	}
	for _, same := range t.Same {
		group := slices.DeleteFunc(slices.Clone(tensors), func(x placed) bool { return !slices.Contains(same.Slots, x.slot) })
		for _, x := range group {
			if got, want := x.property(same.Property), group[0].property(same.Property); got != want {
				return fmt.Errorf("%s has %s %s; it must have the %s of %s, %s", x.name, same.Property, got, same.Property, group[0].name, want)
			}
		}
	}
	return nil
}

func (x placed) property(name string) string {
	switch name {
	case "type":
		return x.Type.String()
	case "rank":
		return fmt.Sprint(len(x.Sizes))
	}
	return fmt.Sprint(x.Sizes)
}

// CheckDesc holds a tensor to the rules that DirectML has for all of them.
func CheckDesc(d tensor.Desc, isOutput bool) error {
	if err := d.Validate(); err != nil {
		return err
	}
	count := 1
	for _, size := range d.Sizes {
		count *= size
	}
	switch {
	case slices.ContainsFunc(d.Sizes, func(size int) bool { return size < 1 }):
		return fmt.Errorf("its Sizes are %v; each must be a fixed number above 0", d.Sizes)
	case count > math.MaxUint32:
		return fmt.Errorf("its Sizes are %v; a tensor may have at most 2^32-1 elements", d.Sizes)
	case isOutput && d.Owned:
		return errors.New("it is Owned; only an input can be")
	case isOutput && mayCollide(d, count):
		return fmt.Errorf("its Strides are %v; with Sizes %v, each element of an output must have a place of its own", d.Strides, d.Sizes)
	}
	return nil
}

// mayCollide reports whether two elements of d share a place. Axes that interleave are tried
// element by element, or refused if there are too many for that.
func mayCollide(d tensor.Desc, count int) bool {
	var axes [][2]int
	for axis, stride := range d.Strides {
		if d.Sizes[axis] > 1 {
			axes = append(axes, [2]int{stride, d.Sizes[axis]})
		}
	}
	slices.SortFunc(axes, func(a, b [2]int) int { return cmp.Compare(a[0], b[0]) })
	reach, nested := 0, true
	for _, axis := range axes {
		nested, reach = nested && axis[0] > reach, reach+axis[0]*(axis[1]-1)
	}
	if nested || count > 1<<20 {
		return !nested
	}
	places := []int{0}
	for _, axis := range axes {
		inner := places
		for step := 1; step < axis[1]; step++ {
			for _, place := range inner {
				places = append(places, place+step*axis[0])
			}
		}
	}
	slices.Sort(places)
	return len(slices.Compact(places)) < count
}
