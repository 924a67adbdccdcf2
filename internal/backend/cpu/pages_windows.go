package cpu

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

func allocatePages(bytes int) ([]byte, error) {
	start, err := windows.VirtualAlloc(0, uintptr(bytes), windows.MEM_COMMIT|windows.MEM_RESERVE, windows.PAGE_READWRITE)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&start)), bytes), nil
}

// makeExecutable trades the pages' right to be written for the right to run.
func makeExecutable(pages []byte) error {
	var old uint32
	return windows.VirtualProtect(address(pages), uintptr(len(pages)), windows.PAGE_EXECUTE_READ, &old)
}

func freePages(pages []byte) { _ = windows.VirtualFree(address(pages), 0, windows.MEM_RELEASE) } // It fails only for what is no mapping.
