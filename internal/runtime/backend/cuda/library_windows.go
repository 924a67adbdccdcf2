//go:build !nogpu

package cuda

import (
	"syscall"

	"golang.org/x/sys/windows"
)

const libraryName = "nvcuda.dll"

func openSharedObject(name string) (find func(symbol string) (uintptr, error), err error) {
	handle, err := windows.LoadLibraryEx(name, 0, windows.LOAD_LIBRARY_SEARCH_SYSTEM32)
	return func(symbol string) (uintptr, error) { return windows.GetProcAddress(handle, symbol) }, err
}

func invoke(address uintptr, args []uintptr) uintptr {
	result, _, _ := syscall.SyscallN(address, args...)
	return result
}
