package directml

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// usual holds what a field means when it is left empty, where that is not 0.
var usual = map[string]float64{
	"Dilations": 1, "InputPixelOffset": 0.5, "InputPixelOffsets": 0.5, "OutputPixelOffset": -0.5, "OutputPixelOffsets": -0.5,
}

// expressedBy says why t has no way to state the use, if it has none.
func (u use) expressedBy(t *Type, level Level) error {
	for _, name := range t.Lacks {
		field := reflect.ValueOf(u.op).FieldByName(name)
		if attention, ok := u.op.(op.MultiheadAttention); ok && name == "KeyValueHeadCount" && attention.KeyValueHeadCount == attention.HeadCount {
			continue
		}
		if !isExtension(t, name, level) && !isUsual(field, usual[name]) {
			return fmt.Errorf("%s is %+v; %s has no such field", name, reflect.Indirect(field), t.Name)
		}
	}
	if variants := Variants(u.op); t != variants[0] || len(variants) == 1 {
		return nil
	}
	if rule := u.limitOfFirstType(); rule != "" {
		return fmt.Errorf("the fields are %+v; in %s %s", u.op, t.Name, rule)
	}
	return nil
}

// isExtension reports whether a field is one that weft adds to DirectML, and the device has it.
func isExtension(t *Type, field string, level Level) bool {
	return level == Uncapped && !slices.ContainsFunc(types(), func(other *Type) bool { return other.Go == t.Go && !slices.Contains(other.Lacks, field) })
}

func isUsual(field reflect.Value, want float64) bool {
	switch field.Kind() {
	case reflect.Pointer:
		return field.IsNil() || field.Elem().CanFloat() && field.Elem().Float() == want
	case reflect.Slice:
		for _, item := range field.Seq2() {
			if item.Convert(reflect.TypeFor[float64]()).Float() != want {
				return false
			}
		}
		return true
	}
	return field.IsZero()
}

// limitOfFirstType returns the limit that the use goes past in the oldest of its struct's several types, or "".
func (u use) limitOfFirstType() string {
	for _, field := range reflect.ValueOf(u.op).Fields() {
		if s, ok := field.Interface().(op.Scalar); ok && !fitsFloat32(s) {
			return "a whole number must be one that float32 holds"
		}
	}
	sizes := descAt(u.inputs, 0).Sizes
	switch o := u.op.(type) {
	case op.Softmax, op.LogSoftmax, op.Hardmax:
		axes := reflect.ValueOf(o).FieldByName("Axes").Interface().([]int)
		if len(axes) > 0 && !areAxes(axes, len(sizes), len(sizes)-1) || slices.ContainsFunc(sizes[:max(len(sizes)-2, 0)], isNotOne) {
			return "Axes must be the last one, and all but the last two sizes must be 1"
		}
	case op.MeanVarianceNormalization:
		if !areAxes(o.Axes, len(sizes), 2, 3) && !areAxes(o.Axes, len(sizes), 1, 2, 3) {
			return "Axes must be [2 3] or [1 2 3]"
		}
	case op.Slice:
		if slices.ContainsFunc(o.InputWindowStrides, isNegative) {
			return "no stride may be negative"
		}
	case op.DiagonalMatrix:
		if o.DiagonalFillEnd != o.DiagonalFillBegin+1 {
			return "the band must be one diagonal"
		}
	}
	return ""
}

func isNotOne(n int) bool   { return n != 1 }
func isNegative(n int) bool { return n < 0 }

func fitsFloat32(s op.Scalar) bool {
	switch v := s.Value().(type) {
	case int64:
		return int64(float32(v)) == v
	case uint64:
		return uint64(float32(v)) == v
	}
	return true
}

func areAxes(axes []int, rank int, want ...int) bool {
	return len(axes) == len(want) && !slices.ContainsFunc(want, func(axis int) bool {
		return !slices.Contains(axes, axis) && !slices.Contains(axes, axis-rank)
	})
}

// checkFields applies the rules that are too particular for the table, and stricter than package lower's.
func (u use) checkFields(tensors []placed, level Level) error {
	first, second := descAt(u.inputs, 0), descAt(u.inputs, 1)
	switch o := u.op.(type) {
	case op.Softplus:
		return unless(cmp.Or(o.Steepness, 1) >= 1 || level.Reaches(0x6400), "Steepness is %v; it must be at least 1", o.Steepness)
	case op.Padding:
		since := map[op.PaddingMode]Level{op.PadSymmetric: 0x3000, op.PadWrap: 0x6400}[o.PaddingMode]
		return cmp.Or(
			unless(level.Reaches(cmp.Or(since, 0x1000)), "PaddingMode is %d; that mode came with level %v", o.PaddingMode, since),
			unless(!slices.ContainsFunc(o.StartPadding, isNegative), "StartPadding is %v; no padding may be negative", o.StartPadding),
			unless(!slices.ContainsFunc(o.EndPadding, isNegative), "EndPadding is %v; no padding may be negative", o.EndPadding))
	case op.QuantizeLinear, op.DequantizeLinear:
		return unless(descAt(u.inputs, 2).Type != 0 || level.Reaches(0x6200), "ZeroPoint (input 2) is missing; it is required")
	case op.MeanVarianceNormalization:
		return unless((second.Type == 0) == (descAt(u.inputs, 2).Type == 0) || level.Reaches(0x5200), "only one of Scale and Bias is given; it must be both or neither")
	case op.GatherElements:
		return sameBesideAxis("Indices", second, first, o.Axis)
	case op.ScatterElements:
		return sameBesideAxis("Indices", second, first, o.Axis)
	case op.ReverseSubsequences:
		return sameBesideAxis("SequenceLengths", second, first, o.Axis)
	case op.RNN, op.GRU, op.LSTM:
		if i := slices.IndexFunc(tensors, func(x placed) bool { return x.Owned }); i >= 0 {
			return fmt.Errorf("%s is Owned; no input of a recurrent operator may be", tensors[i].name)
		}
	}
	return nil
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func sameBesideAxis(name string, d, input tensor.Desc, axis int) error {
	rank := len(input.Sizes)
	for other, size := range d.Sizes {
		if axis >= -rank && axis < rank && other != (axis+rank)%rank && size != input.Sizes[other] {
			return fmt.Errorf("%s has sizes %v; but for Axis %d they must be those of Input, %v", name, d.Sizes, axis, input.Sizes)
		}
	}
	return nil
}

// checkActivations requires that the activations in the use's fields can fuse into host.
func (u use) checkActivations(host *Type, level Level) error {
	for description, field := range reflect.ValueOf(u.op).Fields() {
		activations, _ := field.Interface().([]op.Activation)
		if a, ok := field.Interface().(op.Activation); ok {
			activations = append(activations, a)
		}
		for _, a := range activations {
			if err := fuses(a, host, u.outputs, level); err != nil {
				return fmt.Errorf("%s is %T%+v; %w", description.Name, a, a, err)
			}
		}
	}
	return nil
}

func fuses(a op.Activation, host *Type, outputs []tensor.Desc, level Level) error {
	variants, u := Variants(a), use{a, outputs, outputs}
	if len(variants) > 0 && level == Uncapped {
		return nil
	}
	if !slices.ContainsFunc(variants, func(t *Type) bool {
		return t.Fusable && level.Reaches(max(t.Level, t.FusableFrom)) && (t.FusableInto == nil || slices.Contains(t.FusableInto, host.Name)) &&
			u.expressedBy(t, level) == nil && u.checkFields(nil, level) == nil
	}) {
		return fmt.Errorf("it must be an activation that fuses into %s", host.Name)
	}
	return nil
}
