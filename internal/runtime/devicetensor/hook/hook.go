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

// ReadTogether reads several storages as they are at one moment, or says which of them failed.
// The runtime replaces it with a function that holds back the runs which write them.
var ReadTogether = func(storages []Storage, to [][]byte) (failed int, err error) {
	for i, s := range storages {
		if err := s.Read(to[i]); err != nil {
			return i, err
		}
	}
	return 0, nil
}

// Package tensor sets these when the program starts. Each any is a *tensor.Tensor.
var (
	New       func(dtype uint8, shape []int, storage Storage) any
	StorageOf func(x any) Storage
)

// LoadSafetensors, which package tensor sets too, gives a map[string]*tensor.Tensor over the bytes that read returns for
// each file. Those must be writable.
var LoadSafetensors func(path string, read func(path string) ([]byte, error)) (any, error)
