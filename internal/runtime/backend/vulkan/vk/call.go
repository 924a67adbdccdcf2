//go:build !nogpu && (linux || darwin || windows) && (amd64 || arm64)

package vk

import "github.com/ebitengine/purego"

//go:uintptrescapes
func call(function uintptr, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(function, args...)
	return result
}

// NewCallback returns a C function that calls f. It is never freed.
func NewCallback(f any) uintptr { return purego.NewCallback(f) }
