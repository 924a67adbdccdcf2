//go:build !nogpu

package cuda

import "github.com/ebitengine/purego"

const libraryName = "libcuda.so.1"

func openSharedObject(name string) (find func(symbol string) (uintptr, error), err error) {
	handle, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
	return func(symbol string) (uintptr, error) { return purego.Dlsym(handle, symbol) }, err
}

func invoke(address uintptr, args []uintptr) uintptr {
	result, _, _ := purego.SyscallN(address, args...)
	return result
}
