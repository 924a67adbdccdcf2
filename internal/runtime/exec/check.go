package exec

import (
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/tensor"
)

// SizeError says that a run's sizes break a rule that was left to be checked then.
type SizeError struct {
	message string
	// Sizes holds all that the run had found by then.
	Sizes sym.Values
}

func (e *SizeError) Error() string { return e.message }
func (e *SizeError) Unwrap() error { return fault.ErrInvalid }

// newSizeError adds to message the values of the sizes that exprs speak of.
func newSizeError(message string, values sym.Values, exprs ...sym.Expr) *SizeError {
	var named []*sym.Var
	var facts []string
	for _, expr := range exprs {
		for a := range expr.Atoms() {
			if a.Var != nil && !slices.Contains(named, a.Var) {
				named = append(named, a.Var)
				facts = append(facts, fmt.Sprintf("%s is %d", a.Var.Name, values[a.Var]))
			}
		}
	}
	if facts != nil {
		message += " (" + strings.Join(facts, ", ") + ")"
	}
	return &SizeError{message, values}
}

func checkRequirements(requirements []lower.Requirement, sizes sym.Values) error {
	for _, r := range requirements {
		if sizes.Of(r.Low) > sizes.Of(r.High) {
			return newSizeError(r.Message, sizes, r.Low, r.High)
		}
	}
	return nil
}

// accept takes the tensors of values, and from them the sizes that are still unknown.
func (r *run) accept(role string, values []*node.Value, tensors []*tensor.Tensor) error {
	for i, v := range values {
		x := tensors[i]
		if x == nil {
			return fault.Invalidf("%s %q is missing; it must be %v", role, v.Name, v.Type)
		}
		for axis, size := range v.Shape[:min(len(v.Shape), len(x.Shape()))] {
			if _, known := r.sizes[size.Var()]; !known && size.Var() != nil {
				if err := r.setSize(size.Var(), x.Shape()[axis]); err != nil {
					return fmt.Errorf("%s %q has sizes %v: %w", role, v.Name, x.Shape(), err)
				}
			}
		}
	}
	for i, v := range values {
		if err := r.check(role, v, tensors[i]); err != nil {
			return err
		}
		r.tensors[v] = tensors[i]
	}
	return nil
}

func (r *run) setSize(v *sym.Var, n int) error {
	r.sizes[v] = n
	if lo, hi := v.Expr().Range(); n < lo || n > hi {
		return newSizeError(fmt.Sprintf("%s must lie in [%d, %d]", v.Name, lo, hi), r.sizes, v.Expr())
	}
	return nil
}

func (r *run) check(role string, v *node.Value, x *tensor.Tensor) error {
	if devicetensor.StorageOf(x) != nil {
		if s, ok := devicetensor.StorageOf(x).(*storage); !ok || s.device != r.device {
			return fault.Invalidf("%s %q lies on another device", role, v.Name)
		} else if s.memory == nil {
			return fmt.Errorf("%s %q: %w", role, v.Name, errClosedTensor)
		}
	}
	mismatch := func() string {
		return fmt.Sprintf("%s %q is %v%v; it must be %v", role, v.Name, x.DType(), x.Shape(), v.Type)
	}
	if x.DType() != v.Elem || len(x.Shape()) != len(v.Shape) {
		return newSizeError(mismatch(), r.sizes)
	}
	for axis, size := range v.Shape {
		if r.sizes.Of(size) != x.Shape()[axis] {
			return newSizeError(mismatch(), r.sizes, size)
		}
	}
	return nil
}

// replacedSlots returns, for each output, the slot of the input that it replaces, or -1.
func replacedSlots(g *node.Graph) []int {
	slots := make([]int, len(g.Outputs))
	for i, out := range g.Outputs {
		slots[i] = -1
		if out.Replaces != nil {
			slots[i] = slices.Index(g.Inputs, out.Replaces)
		}
	}
	return slots
}

// checkReplaced refuses a tensor that the run overwrites as one input and reads as another.
func (p *Program) checkReplaced(inputs []*tensor.Tensor) error {
	if !slices.ContainsFunc(p.replaced, func(slot int) bool { return slot >= 0 }) {
		return nil
	}
	// A training step replaces hundreds of inputs, so only those of one storage are compared. The host's have nil.
	storages := make([]*storage, len(inputs))
	holders := make(map[*storage]int, len(inputs))
	for i, x := range inputs {
		storages[i], _ = devicetensor.StorageOf(x).(*storage)
		holders[storages[i]]++
	}
	for _, at := range p.replaced {
		if at < 0 || holders[storages[at]] == 1 {
			continue
		}
		for i, x := range inputs {
			if storages[i] == storages[at] && i != at && shareMemory(x, inputs[at]) && x.Len() > 0 {
				return fault.Invalidf("input %q shares its memory with %q, which the run overwrites; it needs its own",
					p.graph.Inputs[i].Name, p.graph.Inputs[at].Name)
			}
		}
	}
	return nil
}

func sharesAny(x *tensor.Tensor, others []*tensor.Tensor) bool {
	return slices.ContainsFunc(others, func(other *tensor.Tensor) bool { return other != nil && shareMemory(x, other) })
}

func shareMemory(x, y *tensor.Tensor) bool {
	if devicetensor.StorageOf(x) != nil || devicetensor.StorageOf(y) != nil {
		return devicetensor.StorageOf(x) == devicetensor.StorageOf(y)
	}
	start := func(data []byte) int { return int(uintptr(unsafe.Pointer(unsafe.SliceData(data)))) }
	a, b := x.Bytes(), y.Bytes()
	return x == y || start(a) < start(b)+len(b) && start(b) < start(a)+len(a)
}
