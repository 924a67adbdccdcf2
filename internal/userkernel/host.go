package userkernel

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/internal/userkernel/spirvreader"
	"github.com/weft/weft/tensor"
)

// HostBytes returns the bytes of a host tensor, a slice, what a pointer points
// at, or a plain value. shared says that they are the caller's own, not a copy.
func HostBytes(value any) (data []byte, shared bool, err error) {
	v := reflect.ValueOf(value)
	if !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, false, errors.New("it is nil")
	}
	if x, ok := value.(*tensor.Tensor); ok && devicetensor.StorageOf(x) != nil {
		return nil, false, errors.New("a tensor on a device reaches a kernel through a graph; here it must be on the host, or a buffer")
	} else if ok {
		return x.Bytes(), true, nil
	}
	count := 1
	if shared = v.Kind() == reflect.Slice || v.Kind() == reflect.Pointer; !shared {
		v = reflect.New(v.Type())
		v.Elem().Set(reflect.ValueOf(value))
	} else if v.Kind() == reflect.Slice {
		count = v.Len()
	}
	if !IsPlain(v.Type().Elem()) {
		return nil, false, fmt.Errorf("a %T cannot be bound; data must be made of numbers, arrays and structs", value)
	}
	return unsafe.Slice((*byte)(v.UnsafePointer()), count*int(v.Type().Elem().Size())), shared, nil
}

// Data is HostBytes for a value that is bound to b. It converts numbers as Takes says.
func (b Binding) Data(value any) (data []byte, shared bool, err error) {
	if b.Kind == spirvreader.Sampler {
		return nil, false, errors.New("a sampler has no data")
	}
	data, shared, err = HostBytes(value)
	if err != nil {
		return nil, false, err
	}
	if b.InGo {
		if err := checkInts(reflect.TypeOf(value), data); err != nil {
			return nil, false, err
		}
	}
	given := numberType(value)
	wanted, err := b.Takes(given)
	if err != nil || wanted == given {
		return data, shared, err
	}
	if b.Written {
		return nil, false, fmt.Errorf("the kernel writes %v numbers to it, so it cannot be %v", wanted, given)
	}
	x, err := tensor.FromBytes(given, []int{len(data) / given.Bytes(1)}, data)
	if err != nil {
		return nil, false, err
	}
	if x, err = x.Convert(wanted); err != nil {
		return nil, false, err
	}
	return x.Bytes(), false, nil
}

// Takes returns the type that numbers of the given type must have before their bytes are bound to b.
//
// That is mostly their own, since bytes, words and floats are often packed into one another on purpose. But numpy
// and Go make 64-bit numbers unless told otherwise, and HLSL's half is a float32.
func (b Binding) Takes(given tensor.DType) (tensor.DType, error) {
	only := func(t tensor.DType) bool { return len(b.Scalars) == 1 && b.Scalars[0] == t }
	isWide := func(t tensor.DType) bool { return t.Bits() == 64 }
	isAlike := func(t tensor.DType) bool { return isWide(t) && t.IsFloat() == given.IsFloat() }
	switch {
	case given.IsFloat() && only(tensor.Float32):
		return tensor.Float32, nil
	case !isWide(given), len(b.Scalars) == 0, slices.ContainsFunc(b.Scalars, isAlike):
		return given, nil
	case given == tensor.Uint64 && only(tensor.Uint32): // A uint2 is the usual way to hold one.
		return given, nil
	case b.Normalised:
		return 0, fmt.Errorf("it holds fractions as %v numbers, so it cannot be %v", b.Scalars[0], given)
	case len(b.Scalars) == 1:
		return b.Scalars[0], nil
	case slices.ContainsFunc(b.Scalars, isWide):
		return given, nil
	}
	return 0, fmt.Errorf("it holds a mixture of %v, so it cannot be %v; lay the data out as the shader does", b.Scalars, given)
}

// numberType returns the type of a tensor's elements or of Go's 64-bit numbers, and 0 for any other value.
func numberType(value any) tensor.DType {
	if x, ok := value.(*tensor.Tensor); ok {
		return x.DType()
	}
	t := reflect.TypeOf(value)
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Array {
		t = t.Elem()
	}
	switch {
	case t.Size() != 8:
		return 0
	case t.Kind() == reflect.Float64:
		return tensor.Float64
	case t.Kind() == reflect.Int64, t.Kind() == reflect.Int:
		return tensor.Int64
	case t.Kind() == reflect.Uint64, t.Kind() == reflect.Uint:
		return tensor.Uint64
	}
	return 0
}

// Resolve returns the binding that a key names. Of several views of one buffer it is one that is
// written, if any is, and it holds the numbers of them all.
func Resolve(bindings []Binding, key string) (Binding, error) {
	found, err := Find(bindings, key)
	if err != nil {
		return Binding{}, err
	}
	b := bindings[found[0]]
	var scalars []tensor.DType
	isRaw := false
	for _, i := range found {
		view := bindings[i]
		if view.Written || view.Used() && !b.Used() {
			b = view
		}
		scalars = append(scalars, view.Scalars...)
		isRaw = isRaw || view.Used() && len(view.Scalars) == 0
	}
	slices.Sort(scalars)
	b.Scalars = slices.Compact(scalars)
	if isRaw {
		b.Scalars = nil
	}
	return b, nil
}

// IsPlain reports whether a type is made of numbers, arrays and structs.
func IsPlain(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return IsPlain(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !IsPlain(field.Type) {
				return false
			}
		}
		return true
	}
	return t.Kind() <= reflect.Complex128
}
