//go:build nogpu || !((linux || darwin || windows) && (amd64 || arm64))

package vk

import "errors"

func openLoader() (uintptr, error) {
	return 0, errors.New("this program was built without GPU support (with the tag nogpu, or for a system that has none)")
}

// Nothing gets past openLoader to reach these.
func call(uintptr, ...uintptr) uintptr { return 0 }

// NewCallback returns no function.
func NewCallback(any) uintptr { return 0 }
