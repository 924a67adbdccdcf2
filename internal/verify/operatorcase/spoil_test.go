package operatorcase

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/op"
)

// TestOddDescriptionsAreRefusedOrSafe spoils each whole-number field and each size of the first case
// of every type. The check must refuse that for a reason, or else the kernels must stay in bounds.
func TestOddDescriptionsAreRefusedOrSafe(t *testing.T) {
	d := open(t, reference.Driver{})
	for _, c := range slices.CompactFunc(load(t, "testdata/cases.json"), func(a, b *Case) bool { return a.Type == b.Type }) {
		for spoiled := range c.spoiled() {
			err := spoiled.check()
			if err == nil {
				_, err = spoiled.compute(t.Context(), d, exec.Options{})
			} else if errors.Is(err, fault.ErrInvalid) {
				continue
			}
			if err != nil {
				t.Errorf("%s with %s: %v", c.Name, spoiled.Name, err)
			}
		}
	}
}

func (c *Case) spoiled() iter.Seq[*Case] {
	return func(yield func(*Case) bool) {
		for description, field := range reflect.ValueOf(c.Op).Fields() {
			for _, value := range oddValues(field) {
				changed, o := *c, reflect.New(reflect.TypeOf(c.Op)).Elem()
				o.Set(reflect.ValueOf(c.Op))
				o.FieldByIndex(description.Index).Set(reflect.ValueOf(value).Convert(field.Type()))
				changed.Op, changed.Name = o.Interface().(op.Operator), fmt.Sprint(description.Name, " ", value)
				if !yield(&changed) {
					return
				}
			}
		}
		for n, x := range c.tensors() {
			if x.Type == 0 || x.Strides != nil {
				continue
			}
			last := len(x.Sizes) - 1
			for _, sizes := range [][]int{x.Sizes[:last], append(x.Sizes[:last:last], 1), append([]int{1}, x.Sizes...), append([]int{x.Sizes[0] + 1}, x.Sizes[1:]...)} {
				changed, all := *c, c.tensors()
				all[n].Sizes = sizes
				all[n].Values = slices.Repeat([]op.Scalar{op.Int(1)}, all[n].extent())
				changed.Inputs, changed.Outputs, changed.Name = all[:len(c.Inputs)], all[len(c.Inputs):], fmt.Sprint(c.slot(n), " ", sizes)
				if !slices.Equal(sizes, x.Sizes) && !yield(&changed) {
					return
				}
			}
		}
	}
}

func oddValues(field reflect.Value) (values []any) {
	odd := []int{0, -9, math.MaxInt32, math.MaxInt, math.MinInt}
	switch list, isList := field.Interface().([]int); {
	case field.Kind() == reflect.Uint8:
		return []any{200}
	case field.CanInt():
		for _, n := range odd {
			values = append(values, n)
		}
	case isList && len(list) > 0:
		values = append(values, list[1:], append([]int{1}, list...))
		for _, n := range odd {
			values = append(values, append([]int{n}, list[1:]...))
		}
	}
	return values
}
