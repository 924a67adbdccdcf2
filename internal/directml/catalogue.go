// Package directml knows DirectML's operator types: their tensors, and the
// element types and ranks that each feature level gives them. Package lower
// takes whatever makes sense; this one holds a use to DirectML's rules.
package directml

//go:generate go run ./generate ../../op ../../docs/operators.md

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Type is one of DirectML's operator types. Several may share a struct.
type Type struct {
	Name    string `json:"type"`
	Level   Level  `json:"level"`
	Go      string `json:"go"` // the struct, such as "op.Add"
	InPlace bool   `json:"in_place"`
	Fusable bool   `json:"fusable"`
	// FusableFrom and FusableInto, if set, limit fusion to a level and to some hosts.
	FusableFrom Level    `json:"fusable_from,omitempty"`
	FusableInto []string `json:"fusable_into,omitempty"`
	// Lacks names the struct's fields that this type cannot set.
	Lacks   []string  `json:"lacks,omitempty"`
	Inputs  []Slot    `json:"inputs"`
	Outputs []Slot    `json:"outputs"`
	Same    []Same    `json:"same,omitempty"`
	Support []Support `json:"support"`
}

// Slot is a place for a tensor. Its name is DirectML's, without the word Tensor.
type Slot struct {
	Name     string `json:"name"`
	Optional bool   `json:"optional,omitempty"`
	// List says that the slot takes all the tensors that remain.
	List bool `json:"list,omitempty"`
}

// Same says that the tensors in some slots agree in "type", "rank" or "sizes".
type Same struct {
	Property string   `json:"property"`
	Slots    []string `json:"tensors"`
}

// Support says what the tensors in some slots may be, from a level until one with rows of its own.
type Support struct {
	Level Level    `json:"level"`
	Slots []string `json:"tensors"`
	Ranks [2]int   `json:"rank"`
	Types DTypes   `json:"types"`
	// Functions, if set, limits the row to some functions of op.Reduce, by DirectML's names.
	Functions []string `json:"functions,omitempty"`
}

// DTypes is a list of element types.
type DTypes []tensor.DType

func (types DTypes) String() string { return strings.Join(types.names(), ", ") }

// MarshalJSON writes the types by name.
func (types DTypes) MarshalJSON() ([]byte, error) { return json.Marshal(types.names()) }

func (types DTypes) names() []string {
	names := make([]string, len(types))
	for i, t := range types {
		names[i] = t.String()
	}
	return names
}

const prefix = "DML_OPERATOR_"

//go:embed operators.txt
var table string

var types = sync.OnceValue(func() []*Type {
	var all []*Type
	for _, paragraph := range strings.Split(strings.ReplaceAll(table, "\r", ""), "\n\n")[1:] {
		all = append(all, parseParagraph(paragraph)...)
	}
	slices.SortFunc(all, func(a, b *Type) int { return cmp.Or(cmp.Compare(a.Level, b.Level), cmp.Compare(a.Name, b.Name)) })
	return all
})

// Types returns every operator type, by level and then by name. The caller must not change them.
func Types() []*Type { return slices.Clone(types()) }

// Lookup returns the type that DirectML calls name, or nil.
func Lookup(name string) *Type {
	if name == prefix+"SCATTER" {
		name += "_ELEMENTS"
	}
	if i := slices.IndexFunc(types(), func(t *Type) bool { return t.Name == name }); i >= 0 {
		return types()[i]
	}
	return nil
}

// Variants returns the types that o's struct stands for, oldest first.
func Variants(o op.Operator) []*Type {
	name := fmt.Sprint(reflect.TypeOf(o))
	return slices.DeleteFunc(Types(), func(t *Type) bool { return t.Go != name })
}

// InPlace reports whether an output of o may be bound to exactly the bytes of an input.
func InPlace(o op.Operator) bool {
	return slices.ContainsFunc(Variants(o), func(t *Type) bool { return t.InPlace })
}

// SlotNames returns what errors call the given numbers of o's inputs and outputs.
func SlotNames(o op.Operator, inputs, outputs int) (in, out []string) {
	newest := &Type{}
	if variants := Variants(o); len(variants) > 0 {
		newest = variants[len(variants)-1]
	}
	for n := range inputs {
		in = append(in, slotName(newest.Inputs, "input", n))
	}
	for n := range outputs {
		out = append(out, slotName(newest.Outputs, "output", n))
	}
	return in, out
}

// SlotAt returns the slot that takes tensor n, if there is one.
func SlotAt(slots []Slot, n int) (Slot, bool) {
	switch last := len(slots) - 1; {
	case n <= last:
		return slots[n], true
	case last >= 0 && slots[last].List:
		return slots[last], true
	}
	return Slot{}, false
}

func slotName(slots []Slot, side string, n int) string {
	switch slot, ok := SlotAt(slots, n); {
	case !ok:
		return fmt.Sprintf("%s %d", side, n)
	case slot.List:
		return fmt.Sprintf("%s[%d]", slot.Name, n-len(slots)+1)
	default:
		return slot.Name
	}
}

// ReduceFunctions returns DirectML's name for each op.ReduceFunction.
func ReduceFunctions() []string {
	return []string{
		op.ReduceSum: "SUM", op.ReduceAverage: "AVERAGE", op.ReduceMax: "MAX", op.ReduceMin: "MIN", op.ReduceMultiply: "MULTIPLY",
		op.ReduceL1: "L1", op.ReduceL2: "L2", op.ReduceSumSquare: "SUM_SQUARE", op.ReduceLogSum: "LOG_SUM",
		op.ReduceLogSumExp: "LOG_SUM_EXP", op.ReduceArgMax: "ARGMAX", op.ReduceArgMin: "ARGMIN",
	}
}

// Supported returns what the tensor in a slot of o may be at a level that has t. An uncapped
// device adds float64 and bfloat16 to float32, and bool to a uint8 that is no quantised number.
func (t *Type) Supported(o op.Operator, slot string, level Level) Support {
	var found Support
	for _, row := range t.Support {
		if r, ok := o.(op.Reduce); ok && int(r.Function) < len(ReduceFunctions()) && !slices.Contains(row.Functions, ReduceFunctions()[r.Function]) {
			continue
		}
		if level.Reaches(row.Level) && slices.Contains(row.Slots, slot) {
			found = row
		}
	}
	if level != Uncapped {
		return found
	}
	has := func(t tensor.DType) bool { return slices.Contains(found.Types, t) }
	add := func(t tensor.DType, when bool) {
		if when && !has(t) {
			found.Types = append(slices.Clip(found.Types), t)
		}
	}
	add(tensor.Float64, has(tensor.Float32))
	add(tensor.BFloat16, has(tensor.Float32))
	add(tensor.Bool, has(tensor.Uint8) && (!has(tensor.Int8) || has(tensor.Uint16)))
	return found
}
