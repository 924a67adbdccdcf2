package openinference

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weft/weft/tensor"
)

// fromJSON takes an array that is flat, or nested as the shape says.
func (l layout) fromJSON(data jsontext.Value) (*tensor.Tensor, error) {
	switch {
	case l.dtype == tensor.Bool:
		return readArray(l, data, parseBool)
	case l.dtype == tensor.Float32:
		return readArray(l, data, parseFloat32)
	case l.dtype.IsFloat():
		return readArray(l, data, func(text string) (float64, error) { return strconv.ParseFloat(text, 64) })
	case l.dtype.IsSigned():
		return readArray(l, data, func(text string) (int64, error) { return strconv.ParseInt(whole(text), 10, 64) })
	}
	return readArray(l, data, func(text string) (uint64, error) { return strconv.ParseUint(whole(text), 10, 64) })
}

func parseBool(text string) (bool, error) {
	if text != "true" && text != "false" {
		return false, strconv.ErrSyntax
	}
	return text == "true", nil
}

func parseFloat32(text string) (float32, error) {
	value, err := strconv.ParseFloat(text, 32)
	return float32(value), err
}

// whole turns 3.0 into 3, as some clients have only floats.
func whole(number string) string {
	digits, fraction, _ := strings.Cut(number, ".")
	if strings.Trim(fraction, "0") == "" {
		return digits
	}
	return number
}

type arrayReader[T tensor.Element] struct {
	layout
	decoder *jsontext.Decoder
	parse   func(string) (T, error)
	values  []T
}

func readArray[T tensor.Element](l layout, data jsontext.Value, parse func(string) (T, error)) (*tensor.Tensor, error) {
	if data.Kind() != '[' {
		return nil, errors.New("the data must be an array")
	}
	r := arrayReader[T]{layout: l, decoder: jsontext.NewDecoder(bytes.NewBuffer(data)), parse: parse}
	const leastBytesEach = len("0,")
	r.values = make([]T, 0, min(l.elements, len(data)/leastBytesEach))
	isNested := len(l.shape) > 1 && bytes.HasPrefix(bytes.TrimSpace(data[1:]), []byte("["))
	var err error
	if isNested {
		err = r.readNested(0)
	} else {
		_, err = r.readItems(r.readElement)
	}
	if err != nil {
		return nil, err
	}
	return fromValues(l, r.values)
}

// readItems reads an array, and returns its length.
func (r *arrayReader[T]) readItems(readItem func() error) (count int, err error) {
	if token, err := r.decoder.ReadToken(); err != nil || token.Kind() != '[' {
		return 0, r.wrongNesting()
	}
	for ; r.decoder.PeekKind() != ']'; count++ {
		if err := readItem(); err != nil {
			return 0, err
		}
	}
	_, err = r.decoder.ReadToken()
	return count, err
}

func (r *arrayReader[T]) readNested(axis int) error {
	if axis == len(r.shape) {
		return r.readElement()
	}
	count, err := r.readItems(func() error { return r.readNested(axis + 1) })
	if err == nil && count != r.shape[axis] {
		return fmt.Errorf("the shape is %v, but the data has %d along axis %d", r.shape, count, axis)
	}
	return err
}

func (r *arrayReader[T]) readElement() error {
	text, err := r.decoder.ReadValue()
	if err != nil {
		return err
	}
	if text.Kind() == '[' {
		return r.wrongNesting()
	}
	value, err := r.parse(string(text))
	if err != nil {
		return fmt.Errorf("element %d is %.40s, which is no %s", len(r.values), string(text), datatypeOf(r.dtype))
	}
	r.values = append(r.values, value)
	return nil
}

func (r *arrayReader[T]) wrongNesting() error {
	return fmt.Errorf("the data must be flat, or nested as the shape %v", r.shape)
}

// toJSON returns a tensor's elements as a slice that JSON can hold.
func toJSON(x *tensor.Tensor) (any, error) {
	switch t := x.DType(); {
	case t == tensor.Bool:
		return tensor.Values[bool](x)
	case t.IsSigned():
		return valuesAs[int64](x, tensor.Int64)
	case t.IsUnsigned():
		return valuesAs[uint64](x, tensor.Uint64)
	case t == tensor.Float64:
		return finite(tensor.Values[float64](x))
	}
	return finite(valuesAs[float32](x, tensor.Float32))
}

func valuesAs[T tensor.Element](x *tensor.Tensor, t tensor.DType) ([]T, error) {
	x, err := x.Convert(t)
	if err != nil {
		return nil, err
	}
	return tensor.Values[T](x)
}

func finite[T float32 | float64](values []T, err error) ([]T, error) {
	at := slices.IndexFunc(values, func(v T) bool { return math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) })
	if at >= 0 {
		return nil, fmt.Errorf("element %d is %v, which JSON cannot hold; ask for binary_data", at, values[at])
	}
	return values, err
}
