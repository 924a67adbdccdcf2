// Package devicetensor makes tensors whose elements lie on a device, and finds their memory.
// Only weft's runtime needs this, so package tensor does not export it.
package devicetensor

import (
	"github.com/weft/weft/internal/runtime/devicetensor/hook"
	"github.com/weft/weft/tensor"
)

// Storage is the device memory behind a tensor.
type Storage = hook.Storage

// New returns a tensor over storage. With nil it has a type and a shape, but no elements.
func New(t tensor.DType, shape []int, storage Storage) *tensor.Tensor {
	return hook.New(uint8(t), shape, storage).(*tensor.Tensor)
}

// StorageOf returns the memory of a tensor on a device, or nil for one on the host.
func StorageOf(x *tensor.Tensor) Storage { return hook.StorageOf(x) }
