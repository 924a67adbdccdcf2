//go:build unix

package format

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Release lets the pages of a tensor's data leave memory, if they are mapped from a file. They stay readable.
func (m *Model) Release(data []byte) {
	page := uintptr(os.Getpagesize())
	for _, file := range m.files.mapped {
		start := uintptr(unsafe.Pointer(unsafe.SliceData(data))) - uintptr(unsafe.Pointer(unsafe.SliceData(file)))
		if start >= uintptr(len(file)) {
			continue
		}
		if first, end := (start+page-1)/page*page, (start+uintptr(len(data)))/page*page; first < end {
			_ = unix.Madvise(file[first:end], unix.MADV_DONTNEED) // It is only advice.
		}
	}
}
