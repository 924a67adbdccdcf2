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

var flushInstructionCache = windows.NewLazySystemDLL("kernel32.dll").NewProc("FlushInstructionCache")

// makeExecutable trades the pages' right to be written for the right to run.
// Windows leaves it to the caller to make the instruction cache see them.
func makeExecutable(pages []byte) error {
	var old uint32
	if err := windows.VirtualProtect(address(pages), uintptr(len(pages)), windows.PAGE_EXECUTE_READ, &old); err != nil {
		return err
	}
	if done, _, err := flushInstructionCache.Call(uintptr(windows.CurrentProcess()), address(pages), uintptr(len(pages))); done == 0 {
		return err
	}
	return nil
}

func freePages(pages []byte) { _ = windows.VirtualFree(address(pages), 0, windows.MEM_RELEASE) } // It fails only for what is no mapping.
