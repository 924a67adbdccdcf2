// Package hook lets package devicetensor reach the private fields of a tensor.
// Package tensor imports it, so it cannot name that package's types.
package hook

// Storage is the device memory behind a tensor.
type Storage interface {
	// Read copies the elements to the host.
	Read(to []byte) error
	// Close frees the memory.
	Close() error
}

// Package tensor sets these when the program starts. Each any is a *tensor.Tensor.
var (
	New       func(dtype uint8, shape []int, storage Storage) any
	StorageOf func(x any) Storage
)
