// Package tensor holds element types, descriptors and tensors.
package tensor

import (
	"fmt"
	"slices"
)

// Tensor is packed, row-major elements, on the host or on a device.
type Tensor struct {
	dtype   DType
	shape   []int
	data    []byte
	storage Storage
}

// Storage is the device memory behind a tensor. Devices implement it.
type Storage interface {
	// Read copies the elements to the host.
	Read(to []byte) error
	// Close frees the memory.
	Close() error
}

// FromBytes returns a host tensor over data, which holds little-endian elements and is not copied.
func FromBytes(t DType, shape []int, data []byte) (*Tensor, error) {
	x := &Tensor{dtype: t, shape: slices.Clone(shape), data: data}
	if want := t.Bytes(x.Len()); len(data) != want {
		return nil, fmt.Errorf("tensor: %v%v takes %d bytes, not %d", t, shape, want, len(data))
	}
	return x, nil
}

// FromStorage returns a tensor whose elements lie on a device.
func FromStorage(t DType, shape []int, storage Storage) *Tensor {
	return &Tensor{dtype: t, shape: slices.Clone(shape), storage: storage}
}

// DType returns the element type.
func (x *Tensor) DType() DType { return x.dtype }

// Shape returns the size of each axis. The caller must not change it.
func (x *Tensor) Shape() []int { return x.shape }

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

// Storage returns the memory of a tensor on a device, or nil for one on the host.
func (x *Tensor) Storage() Storage { return x.storage }
