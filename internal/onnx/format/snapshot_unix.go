//go:build unix

package format

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// createNameless makes a file that no other program can open, and that goes when this one no longer uses it.
func createNameless(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := os.Remove(path); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Release lets the pages of a tensor's data leave memory, if they are mapped from a file. They stay readable.
func (m *Model) Release(data []byte) {
	page := uintptr(os.Getpagesize())
	for _, c := range m.files.contents {
		file := c.data
		start := uintptr(unsafe.Pointer(unsafe.SliceData(data))) - uintptr(unsafe.Pointer(unsafe.SliceData(file)))
		if !c.backed || start >= uintptr(len(file)) {
			continue
		}
		first := (start + page - 1) / page * page
		end := (start + uintptr(len(data))) / page * page
		if first < end {
			_ = unix.Madvise(file[first:end], unix.MADV_DONTNEED) // It is only advice.
		}
	}
}
