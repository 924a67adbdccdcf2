package userkernel

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"

	"github.com/weft/weft/tensor"
)

// checkInts refuses an int or a uint that a kernel in Go would cut to 32 bits. data is the HostBytes of a value of type t.
func checkInts(t reflect.Type, data []byte) error {
	if t == reflect.TypeFor[*tensor.Tensor]() {
		return nil
	}
	if t.Kind() == reflect.Slice || t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	check := intChecker(t)
	if check == nil {
		return nil
	}
	return eachElement(check, t.Size())(data)
}

// checker looks at the bytes of one value.
type checker func(data []byte) error

// intChecker returns nil if a t holds no int or uint.
func intChecker(t reflect.Type) checker {
	switch {
	case t.Size() == 0:
	case t.Kind() == reflect.Int:
		return checkInt
	case t.Kind() == reflect.Uint:
		return checkUint
	case t.Kind() == reflect.Array:
		if check := intChecker(t.Elem()); check != nil {
			return eachElement(check, t.Elem().Size())
		}
	case t.Kind() == reflect.Struct:
		return fieldChecker(t)
	}
	return nil
}

func checkInt(data []byte) error {
	if n := int64(binary.NativeEndian.Uint64(data)); n < math.MinInt32 || n > math.MaxInt32 {
		return fmt.Errorf("%d overflows int, which has 32 bits in a kernel; use int64", n)
	}
	return nil
}

func checkUint(data []byte) error {
	if n := binary.NativeEndian.Uint64(data); n > math.MaxUint32 {
		return fmt.Errorf("%d overflows uint, which has 32 bits in a kernel; use uint64", n)
	}
	return nil
}

func eachElement(check checker, size uintptr) checker {
	return func(data []byte) error {
		for ; len(data) > 0; data = data[size:] {
			if err := check(data[:size]); err != nil {
				return err
			}
		}
		return nil
	}
}

func fieldChecker(t reflect.Type) checker {
	var fields []reflect.StructField
	var checks []checker
	for field := range t.Fields() {
		if check := intChecker(field.Type); check != nil {
			fields = append(fields, field)
			checks = append(checks, check)
		}
	}
	if checks == nil {
		return nil
	}
	return func(data []byte) error {
		for i, field := range fields {
			if err := checks[i](data[field.Offset:][:field.Type.Size()]); err != nil {
				return fmt.Errorf("%s: %w", field.Name, err)
			}
		}
		return nil
	}
}
