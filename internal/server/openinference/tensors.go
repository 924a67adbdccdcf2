package openinference

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/tensor"
)

const (
	maxAxes = 64
	// maxEmptyExtent bounds the other sizes of a tensor with no elements. No data pays for them, and outputs may follow them.
	maxEmptyExtent = 1 << 24
)

var datatypes = map[tensor.DType]string{
	tensor.Bool: "BOOL",
	tensor.Int8: "INT8", tensor.Int16: "INT16", tensor.Int32: "INT32", tensor.Int64: "INT64",
	tensor.Uint8: "UINT8", tensor.Uint16: "UINT16", tensor.Uint32: "UINT32", tensor.Uint64: "UINT64",
	tensor.Float16: "FP16", tensor.BFloat16: "BF16", tensor.Float32: "FP32", tensor.Float64: "FP64",
}

// datatypeOf gives weft's own name for a type that the protocol lacks.
func datatypeOf(t tensor.DType) string {
	if name, ok := datatypes[t]; ok {
		return name
	}
	return strings.ToUpper(t.String())
}

// layout is what a request says of an input. Nothing is allocated on its word.
type layout struct {
	dtype    tensor.DType
	shape    []int
	elements int
}

func newLayout(datatype string, shape []int) (layout, error) {
	l := layout{shape: shape, elements: 1}
	for t, name := range datatypes {
		if name == datatype {
			l.dtype = t
		}
	}
	switch {
	case l.dtype == 0:
		return l, fmt.Errorf("the datatype %.20q is not one of %v", datatype, slices.Sorted(maps.Values(datatypes)))
	case len(shape) > maxAxes:
		return l, fmt.Errorf("the shape has %d axes, and the limit is %d", len(shape), maxAxes)
	case slices.ContainsFunc(shape, func(size int) bool { return size < 0 }):
		return l, fmt.Errorf("the shape %v has a negative size", shape)
	case tensor.Describe(l.dtype, shape...).Validate() != nil:
		return l, fmt.Errorf("the shape %v is too large", shape)
	}
	extent := 1
	for _, size := range shape {
		l.elements *= size
		extent *= max(size, 1)
	}
	if l.elements == 0 && extent > maxEmptyExtent {
		return l, fmt.Errorf("the shape %v is too large for an empty tensor", shape)
	}
	return l, nil
}

func (l layout) checkCount(count int) error {
	if count != l.elements {
		return fmt.Errorf("the shape %v has %d elements, but the data has %d", l.shape, l.elements, count)
	}
	return nil
}

// fromRaw takes little-endian elements. It copies them, as they may lie at any address.
func (l layout) fromRaw(data []byte) (*tensor.Tensor, error) {
	if size := l.dtype.Bytes(l.elements); len(data) != size {
		return nil, fmt.Errorf("the shape %v of %s takes %d bytes, but the data has %d",
			l.shape, datatypeOf(l.dtype), size, len(data))
	}
	if l.dtype == tensor.Bool && slices.ContainsFunc(data, func(b byte) bool { return b > 1 }) {
		return nil, errors.New("a BOOL must be the byte 0 or 1")
	}
	return tensor.FromBytes(l.dtype, l.shape, bytes.Clone(data))
}

// fromValues takes elements of a type that may be wider than the layout's.
func fromValues[T tensor.Element](l layout, values []T) (*tensor.Tensor, error) {
	if err := l.checkCount(len(values)); err != nil {
		return nil, err
	}
	x, err := tensor.FromSlice(values, l.shape...)
	if err != nil {
		return nil, err
	}
	return x.Convert(l.dtype)
}
