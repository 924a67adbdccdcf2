package operatorcase

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/op"
)

// description is an operator as a file gives it. Its numbers are json.Numbers.
type description struct {
	Type       string
	Attributes attributes
}

type attributes map[string]any

// redundant are DirectML's fields that a slice's length or a tensor's type already gives, or that have no effect.
var redundant = []string{
	"AxisCount", "DimensionCount", "ScaleCount", "RepeatsCount", "InputCount", "OutputCount", "ChannelCount", "ActivationDescCount",
	"QuantizationTensorCount", "QuantizationType", "ValueDataType", "MinMaxDataType", "PaddingValueDataType", "Spatial", "Type",
}

// members holds DirectML's name for each constant of an enumeration, after a prefix.
var members = map[reflect.Type]struct {
	prefix string
	names  []string
}{
	reflect.TypeFor[op.ReduceFunction]():    {"REDUCE_FUNCTION", directml.ReduceFunctions()},
	reflect.TypeFor[op.ROIReduction]():      {"REDUCE_FUNCTION", []string{"AVERAGE", "MAX"}},
	reflect.TypeFor[op.AxisDirection]():     {"AXIS_DIRECTION", []string{"INCREASING", "DECREASING"}},
	reflect.TypeFor[op.ResampleRounding]():  {"AXIS_DIRECTION", []string{op.ResampleCeil: "INCREASING", op.ResampleFloor: "DECREASING"}},
	reflect.TypeFor[op.ConvolutionMode]():   {"CONVOLUTION_MODE", []string{"CROSS_CORRELATION", "CONVOLUTION"}},
	reflect.TypeFor[op.Direction]():         {"DIRECTION", []string{"FORWARD", "BACKWARD", "BIDIRECTIONAL"}},
	reflect.TypeFor[op.PaddingMode]():       {"PADDING_MODE", []string{"CONSTANT", "EDGE", "REFLECTION", "SYMMETRIC", "WRAP"}},
	reflect.TypeFor[op.InterpolationMode](): {"INTERPOLATION_MODE", []string{"NEAREST_NEIGHBOR", "LINEAR"}},
	reflect.TypeFor[op.RoundingMode]():      {"ROUNDING_MODE", []string{"HALVES_TO_NEAREST_EVEN", "TOWARD_ZERO", "TOWARD_INFINITY"}},
	reflect.TypeFor[op.InfinityMode]():      {"IS_INFINITY_MODE", []string{"EITHER", "POSITIVE", "NEGATIVE"}},
	reflect.TypeFor[op.DepthSpaceOrder]():   {"DEPTH_SPACE_ORDER", []string{"DEPTH_COLUMN_ROW", "COLUMN_ROW_DEPTH"}},
	reflect.TypeFor[op.MaskType](): {"MASK_TYPE", []string{
		"NONE", "KEY_SEQUENCE_LENGTH", "KEY_SEQUENCE_END_START", "KEY_QUERY_SEQUENCE_LENGTH_START_END", "BOOLEAN",
	}},
}

// operator returns the struct that means what the description says.
func (d description) operator() (op.Operator, *directml.Type, error) {
	t := directml.Lookup(d.Type)
	if t == nil {
		return nil, nil, fmt.Errorf("the type is %q; it must be one of DirectML's operator types", d.Type)
	}
	zero := structs[slices.IndexFunc(structs, func(o op.Operator) bool { return reflect.TypeOf(o).String() == t.Go })]
	o, fields := reflect.New(reflect.TypeOf(zero)).Elem(), attributes{}
	maps.Copy(fields, d.Attributes)
	if err := fields.translate(strings.TrimPrefix(t.Name, "DML_OPERATOR_")); err != nil {
		return nil, nil, err
	}
	if err := assign(o, map[string]any(fields)); err != nil {
		return nil, nil, err
	}
	if a, ok := o.Interface().(op.Activation); ok && len(fields) > 0 {
		return lower.Literally(a), t, nil
	}
	return o.Interface().(op.Operator), t, nil
}

// translate turns DirectML's fields into the struct's, where they differ.
func (a attributes) translate(typeName string) error {
	for _, name := range redundant {
		delete(a, name)
	}
	for from, to := range map[string]string{"ActivationDescs": "Activations", "QueryHeadCount": "HeadCount"} {
		if value := a.take(from); value != nil {
			a[to] = value
		}
	}
	for from, to := range map[string]string{"UseMean": "SkipMean", "UseVariance": "SkipVariance", "NormalizeVariance": "SkipVariance"} {
		if value, ok := a[from].(bool); ok {
			a[to] = !value
			delete(a, from)
		}
	}
	if a.take("UseClipThreshold") == false {
		delete(a, "ClipThreshold")
	}
	switch typeName {
	case "GEMM":
		a.toBool("TransA", "TransA", "DML_MATRIX_TRANSFORM_NONE", "DML_MATRIX_TRANSFORM_TRANSPOSE")
		a.toBool("TransB", "TransB", "DML_MATRIX_TRANSFORM_NONE", "DML_MATRIX_TRANSFORM_TRANSPOSE")
	case "TOP_K1":
		a.toBool("AxisDirection", "Smallest", "DML_AXIS_DIRECTION_DECREASING", "DML_AXIS_DIRECTION_INCREASING")
	case "MEAN_VARIANCE_NORMALIZATION":
		if a["Axes"] = []int{2, 3}; a.take("CrossChannel") == true {
			a["Axes"] = []int{1, 2, 3}
		}
	case "DIAGONAL_MATRIX":
		var offset int
		if err := assign(reflect.ValueOf(&offset).Elem(), a.take("Offset")); err != nil {
			return fmt.Errorf("attribute Offset %w", err)
		}
		a["DiagonalFillBegin"], a["DiagonalFillEnd"] = offset, offset+1
	case "SLICE":
		return a.translateSlice()
	}
	return nil
}

func (a attributes) take(name string) any {
	defer delete(a, name)
	return a[name]
}

// toBool replaces an enumeration of two members. Any other value stays, to be refused.
func (a attributes) toBool(from, to, no, yes string) {
	if value := a[from]; value == no || value == yes {
		delete(a, from)
		a[to] = value == yes
	}
}

// translateSlice turns the first slice's count of elements into the window that holds them.
func (a attributes) translateSlice() error {
	var old struct{ Offsets, Sizes, Strides []int }
	if err := assign(reflect.ValueOf(&old).Elem(), map[string]any(a)); err != nil {
		return err
	}
	if len(old.Strides) != len(old.Sizes) {
		return fmt.Errorf("attribute Strides is %v; it must be as long as Sizes, %v", old.Strides, old.Sizes)
	}
	for axis, stride := range old.Strides {
		old.Sizes[axis] = (old.Sizes[axis]-1)*stride + 1
	}
	clear(a)
	a["InputWindowOffsets"], a["InputWindowSizes"], a["InputWindowStrides"] = old.Offsets, old.Sizes, old.Strides
	return nil
}

// assign sets a field from decoded JSON.
func assign(field reflect.Value, value any) error {
	wrong := func(want string) error { return fmt.Errorf("is %v; it must be %s", value, want) }
	enumeration, isEnumeration := members[field.Type()]
	object, isObject := value.(map[string]any)
	switch {
	case value == nil:
		return nil
	case reflect.TypeOf(value) == field.Type():
		field.Set(reflect.ValueOf(value))
	case isEnumeration:
		n := slices.IndexFunc(enumeration.names, func(name string) bool {
			return name != "" && strings.HasSuffix(fmt.Sprint(value), enumeration.prefix+"_"+name)
		})
		if n < 0 {
			return wrong(fmt.Sprintf("DirectML's name for one of %v", enumeration.names))
		}
		field.SetUint(uint64(n))
	case field.Type() == reflect.TypeFor[op.Scalar](), field.CanFloat(), field.CanInt():
		return assignNumber(field, value)
	case field.Kind() == reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
		return assign(field.Elem(), value)
	case field.Kind() == reflect.Slice:
		items, ok := value.([]any)
		if !ok {
			return wrong("a list")
		}
		field.Set(reflect.MakeSlice(field.Type(), len(items), len(items)))
		for i, item := range items {
			if err := assign(field.Index(i), item); err != nil {
				return fmt.Errorf("[%d] %w", i, err)
			}
		}
	case field.Kind() == reflect.Struct && isObject:
		return assignFields(field, object)
	case field.Kind() == reflect.Interface && isObject:
		fields, _ := object["attributes"].(map[string]any)
		o, _, err := description{fmt.Sprint(object["type"]), fields}.operator()
		if err != nil {
			return fmt.Errorf("is no activation: %w", err)
		} else if _, ok := o.(op.Activation); !ok {
			return wrong("an activation")
		}
		field.Set(reflect.ValueOf(o))
	default:
		return wrong("a " + field.Type().String())
	}
	return nil
}

func assignFields(to reflect.Value, object map[string]any) error {
	for _, name := range slices.Sorted(maps.Keys(object)) {
		field := to.FieldByName(name)
		if !field.CanSet() {
			return fmt.Errorf("attribute %q is unknown", name)
		}
		if err := assign(field, object[name]); err != nil {
			return fmt.Errorf("attribute %s %w", name, err)
		}
	}
	return nil
}

func assignNumber(field reflect.Value, value any) error {
	s, err := number(value)
	n, isInt := s.Value().(int64)
	switch {
	case err != nil:
		return err
	case field.CanFloat():
		field.SetFloat(toFloat(s))
	case !field.CanInt():
		field.Set(reflect.ValueOf(s))
	case isInt:
		field.SetInt(n)
	default:
		return fmt.Errorf("is %v; it must be a whole number", value)
	}
	return nil
}

// number reads a JSON number exactly, or one of the strings "nan", "inf" and "-inf".
func number(value any) (op.Scalar, error) {
	switch value {
	case "nan":
		return op.Float(math.NaN()), nil
	case "inf":
		return op.Float(math.Inf(1)), nil
	case "-inf":
		return op.Float(math.Inf(-1)), nil
	}
	text, _ := value.(json.Number)
	if n, err := text.Int64(); err == nil {
		return op.Int(n), nil
	} else if n, err := strconv.ParseUint(string(text), 10, 64); err == nil {
		return op.Uint(n), nil
	} else if x, err := text.Float64(); err == nil {
		return op.Float(x), nil
	}
	return op.Scalar{}, fmt.Errorf("is %v; it must be a number", value)
}

func toFloat(s op.Scalar) float64 {
	return reflect.ValueOf(s.Value()).Convert(reflect.TypeFor[float64]()).Float()
}
