// Package tensor holds element types, descriptors and tensors, and reads and
// writes them as .npy and safetensors files.
//
// A [Tensor] has elements, on the host or on a device. A [Desc] has none: it
// says what an input, an output or a range of a buffer holds, and how.
package tensor

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/edsrzf/mmap-go"

	"github.com/weft/weft/internal/runtime/devicetensor/hook"
)

// Tensor is packed, row-major elements, on the host or on a device.
type Tensor struct {
	dtype   DType
	shape   []int
	data    []byte
	storage hook.Storage // nil on the host
}

func init() {
	hook.New = func(dtype uint8, shape []int, storage hook.Storage) any {
		return &Tensor{dtype: DType(dtype), shape: slices.Clone(shape), storage: storage}
	}
	hook.StorageOf = func(x any) hook.Storage { return x.(*Tensor).storage }
	hook.LoadSafetensors = func(path string, read fileReader) (any, error) {
		tensors, _, err := loadSafetensors(path, read)
		return tensors, err
	}
}

// Element is a Go type that a tensor's elements can have. The 16-bit floats and
// the 4-bit integers have none: reach them through [Tensor.Convert] or [FromBytes].
type Element interface {
	float32 | float64 | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | bool
}

var errNil = errors.New("tensor: the tensor is nil")

func typeFor[T Element]() DType {
	switch any(*new(T)).(type) {
	case float32:
		return Float32
	case float64:
		return Float64
	case int8:
		return Int8
	case int16:
		return Int16
	case int32:
		return Int32
	case int64:
		return Int64
	case uint8:
		return Uint8
	case uint16:
		return Uint16
	case uint32:
		return Uint32
	case uint64:
		return Uint64
	}
	return Bool
}

func bytesOf[T Element](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), typeFor[T]().Bytes(len(values)))
}

// FromSlice returns a host tensor of the given shape over values, which are not copied.
func FromSlice[T Element](values []T, shape ...int) (*Tensor, error) {
	x := &Tensor{dtype: typeFor[T](), shape: slices.Clone(shape), data: bytesOf(values)}
	if _, err := packedBytes(x.dtype, shape); err != nil {
		return nil, err
	}
	if x.Len() != len(values) {
		return nil, fmt.Errorf("tensor: shape %v has %d elements, but %d were given", shape, x.Len(), len(values))
	}
	return x, nil
}

// Vector returns a host tensor of one axis over values, which are not copied.
func Vector[T Element](values ...T) *Tensor {
	return &Tensor{dtype: typeFor[T](), shape: []int{len(values)}, data: bytesOf(values)}
}

// Scalar returns a host tensor of no axes.
func Scalar[T Element](value T) *Tensor {
	return &Tensor{dtype: typeFor[T](), data: bytesOf([]T{value})}
}

// Zeros returns a host tensor whose elements are all zero.
func Zeros(t DType, shape ...int) (*Tensor, error) {
	size, err := packedBytes(t, shape)
	if err != nil {
		return nil, err
	}
	if size >= probedBytes {
		probe, err := mmap.MapRegion(nil, size, mmap.RDWR, mmap.ANON, 0)
		if err == nil {
			err = probe.Unmap()
		}
		if err != nil {
			return nil, fmt.Errorf("tensor: the host has no memory for the %d bytes of %v%v: %w", size, t, shape, err)
		}
	}
	return &Tensor{dtype: t, shape: slices.Clone(shape), data: make([]byte, size)}, nil
}

// probedBytes is the size from which the system is asked first, since a Go program cannot survive being refused memory.
const probedBytes = 1 << 28

// FromBytes returns a host tensor over data, which holds little-endian elements and is not copied.
func FromBytes(t DType, shape []int, data []byte) (*Tensor, error) {
	size, err := packedBytes(t, shape)
	if err != nil {
		return nil, err
	}
	if len(data) != size {
		return nil, fmt.Errorf("tensor: %v%v takes %d bytes, not %d", t, shape, size, len(data))
	}
	return &Tensor{dtype: t, shape: slices.Clone(shape), data: data}, nil
}

// Values returns x's elements in row-major order. T must be x's element type.
// The slice shares a host tensor's memory where that is aligned for T, and is a
// copy otherwise.
func Values[T Element](x *Tensor) ([]T, error) {
	t := typeFor[T]()
	if x != nil && x.dtype != t {
		return nil, fmt.Errorf("tensor: the elements of %v are not %v; Convert changes their type", x.Desc(), t)
	}
	x, err := x.Host()
	if err != nil {
		return nil, err
	}
	if first := unsafe.Pointer(unsafe.SliceData(x.data)); x.Len() > 0 && uintptr(first)%uintptr(t.Bytes(1)) == 0 {
		return unsafe.Slice((*T)(first), x.Len()), nil
	}
	values := make([]T, x.Len())
	copy(bytesOf(values), x.data)
	return values, nil
}

// DType returns the element type.
func (x *Tensor) DType() DType { return x.dtype }

// Shape returns the size of each axis. The caller must not change it.
func (x *Tensor) Shape() []int { return x.shape }

// Desc returns the descriptor of x's type and shape.
func (x *Tensor) Desc() Desc { return Describe(x.dtype, x.shape...) }

// Len returns the number of elements.
func (x *Tensor) Len() int {
	n := 1
	for _, size := range x.shape {
		n *= size
	}
	return n
}

// Bytes returns the memory of a host tensor, or nil for one on a device.
func (x *Tensor) Bytes() []byte { return x.data }

// Host returns x if it is on the host, and otherwise a copy that is.
func (x *Tensor) Host() (*Tensor, error) {
	if x == nil {
		return nil, errNil
	} else if x.storage == nil {
		return x, nil
	}
	host, err := Zeros(x.dtype, x.shape...)
	if err == nil {
		err = x.storage.Read(host.data)
	}
	if err != nil {
		return nil, err
	}
	return host, nil
}

// Reshape returns a tensor of another shape that shares x's memory. Closing either closes both.
func (x *Tensor) Reshape(shape ...int) (*Tensor, error) {
	if _, err := packedBytes(x.dtype, shape); err != nil {
		return nil, err
	}
	y := *x
	if y.shape = slices.Clone(shape); y.Len() != x.Len() {
		return nil, fmt.Errorf("tensor: shape %v has %d elements, but %v has %d", shape, y.Len(), x.Desc(), x.Len())
	}
	return &y, nil
}

// Close frees the memory of a tensor on a device. A host tensor needs no Close.
func (x *Tensor) Close() error {
	if x == nil || x.storage == nil {
		return nil
	}
	return x.storage.Close()
}
