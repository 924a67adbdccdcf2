package userkernel

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/weft/weft/internal/runtime/devicetensor"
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
	if !isPlain(v.Type().Elem()) {
		return nil, false, fmt.Errorf("a %T cannot be bound; data must be made of numbers, arrays and structs", value)
	}
	return unsafe.Slice((*byte)(v.UnsafePointer()), count*int(v.Type().Elem().Size())), shared, nil
}

func isPlain(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return isPlain(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !isPlain(field.Type) {
				return false
			}
		}
		return true
	}
	return t.Kind() <= reflect.Complex128
}
