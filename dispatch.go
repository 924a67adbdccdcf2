package weft

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/exec"
)

// Dispatch records the operator or initialiser that table serves, with the
// table's present bindings. The table may then be changed, or reset, at once.
// For an operator compiled with [DescriptorsVolatile], the table is read again
// at each Submit instead, and need not be complete until then.
func (l *CommandList) Dispatch(table *BindingTable) error {
	return l.record(func() (step, error) {
		if table == nil {
			return step{}, invalid("the binding table is nil")
		} else if table.device != l.Device() {
			return step{}, invalid("the binding table belongs to another device; objects of two devices must not be mixed")
		}
		table.mu.Lock()
		defer table.mu.Unlock()
		shape, err := table.shape()
		if err != nil {
			return step{}, err
		}
		if !shape.initializes && shape.operators[0].volatile {
			return step{name: shape.name, volatile: &volatileBinding{table: table, operator: shape.operators[0], version: -1}}, nil
		}
		return shape.step(table.device, table.bound)
	})
}

// volatileBinding is a table that a step reads at each Submit.
type volatileBinding struct {
	table    *BindingTable
	operator *CompiledOperator
	version  int
}

// refresh brings a volatile step up to date, and reports whether it changed.
func (s *step) refresh() (changed bool, err error) {
	v := s.volatile
	if v == nil {
		return false, nil
	}
	v.table.mu.Lock()
	defer v.table.mu.Unlock()
	if v.version == v.table.version {
		return false, nil
	} else if v.table.target != Dispatchable(v.operator) {
		return false, invalid("%v: its binding table was reset to serve something else; with DescriptorsVolatile it is read at Submit", v.operator)
	}
	shape, err := v.table.shape()
	if err != nil {
		return false, err
	}
	fresh, err := shape.step(v.table.device, v.table.bound)
	if err != nil {
		return false, err
	}
	*s, v.version = fresh, v.table.version
	s.volatile = v
	return true, nil
}

// role is what a binding is to its dispatch.
type role uint8

const (
	inputRole role = iota
	persistentRole
	outputRole
	temporaryRole
)

// binding is a need that has been met.
type binding struct {
	use
	role role
}

// step checks that the bindings are complete and free of hazards, and returns the dispatch.
func (s *dispatchShape) step(d *Device, bound bindings) (step, error) {
	var all []binding
	var err error
	take := func(what string, role role, needs []need, ranges ...Range) []backend.Span {
		spans := make([]backend.Span, len(needs))
		if err = cmp.Or(err, checkAll(d, what, needs, ranges)); err != nil {
			return spans
		}
		for i, n := range needs {
			if r := rangeAt(ranges, i); r.Buffer != nil && n.bytes > 0 {
				r.Size = n.bytes // Hazards are measured by the tensor, however much was bound.
				all, spans[i] = append(all, binding{use{n.label, r, role >= outputRole}, role}), r.span()
			}
		}
		return spans
	}
	outputs := take("outputs", outputRole, s.outputNeeds(), bound.outputs...)
	temporary := take("", temporaryRole, []need{s.temporaryNeed()}, bound.temporary)[0]
	result := step{name: s.name}
	for i, operator := range s.operators {
		call := operatorCall{operator: operator, initializes: s.initializes}
		if call.Temporary = temporary; s.initializes {
			call.Inputs = present(operator.inputs, take("inputs", inputRole, inputNeeds(operator, true), bound.owned[i]...))
			call.Persistent = outputs[i]
		} else {
			call.Inputs = present(operator.inputs, take("inputs", inputRole, inputNeeds(operator, false), bound.inputs...))
			call.Outputs = present(operator.outputs, outputs)
			call.Persistent = take("", persistentRole, []need{s.persistentNeed()}, bound.persistent)[0]
		}
		result.calls = append(result.calls, call)
	}
	if err = cmp.Or(err, s.checkHazards(all)); err != nil {
		return step{}, about(s.name, err)
	}
	for _, b := range all {
		result.uses = append(result.uses, b.use)
	}
	calls := result.calls
	result.commands = func(r *recorded) (commands []backend.Command, err error) {
		for _, call := range calls {
			more, err := call.commands(r)
			if err != nil {
				return nil, err
			}
			commands = append(commands, more...)
		}
		return commands, nil
	}
	return result, nil
}

// present returns the spans of the slots that are not absent, as the executor counts them.
func present(slots []slot, spans []backend.Span) (kept []backend.Span) {
	for i, s := range slots {
		if !s.absent() {
			kept = append(kept, spans[i])
		}
	}
	return kept
}

func (s *dispatchShape) checkHazards(all []binding) error {
	for i, written := range all {
		if !written.writes {
			continue
		}
		for j, other := range all {
			if rule := s.brokenRule(written, other); i != j && rule != "" {
				return invalid("%s is %v, and %s is %v; %s", written.label, written.Range, other.label, other.Range, rule)
			}
		}
	}
	return nil
}

// brokenRule returns the rule that two bindings of one dispatch break, or "".
func (s *dispatchShape) brokenRule(written, other binding) string {
	shared := written.span().Overlaps(other.span())
	inputAndOutput := written.role == outputRole && other.role == inputRole
	switch {
	case inputAndOutput && s.initializes && written.Buffer == other.Buffer:
		return "an initializer's inputs and outputs must be in different buffers"
	case !shared:
		return ""
	case !inputAndOutput || s.initializes:
		return "they must not overlap"
	case !s.operators[0].inPlace:
		return "they must not overlap, as this operator cannot run in place"
	case written.span() != other.span():
		return "to run in place they must be exactly the same bytes, and otherwise they must not overlap"
	}
	return ""
}

// operatorCall is one initialisation or execution of a compiled operator.
type operatorCall struct {
	exec.Bindings
	operator    *CompiledOperator
	initializes bool
}

func (c operatorCall) commands(r *recorded) ([]backend.Command, error) {
	if c.initializes {
		return c.operator.fixed.Initialize(c.Bindings)
	}
	// Kernels may read an input after they have begun to write, so one that is overwritten is read from a copy.
	var copies []backend.Command
	c.Inputs = slices.Clone(c.Inputs)
	for i, input := range c.Inputs {
		if input.Memory == nil || !slices.Contains(c.Outputs, input) {
			continue
		}
		scratch, err := r.scratch(input.Size)
		if err != nil {
			return nil, err
		}
		copies, c.Inputs[i] = append(copies, backend.Copy{To: scratch, From: input}), scratch
	}
	for _, output := range c.operator.caches {
		c.Inputs = append(c.Inputs, c.Outputs[output])
	}
	commands, err := c.operator.fixed.Execute(c.Bindings)
	return append(copies, commands...), err
}
