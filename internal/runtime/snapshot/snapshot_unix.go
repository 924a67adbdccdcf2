//go:build unix

package snapshot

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

// Release lets the pages of some data leave memory, if it is part of c and they are mapped from a file. They stay readable.
func (c Contents) Release(data []byte) {
	page := uintptr(os.Getpagesize())
	start := uintptr(unsafe.Pointer(unsafe.SliceData(data))) - uintptr(unsafe.Pointer(unsafe.SliceData(c.Data)))
	if !c.backed || start >= uintptr(len(c.Data)) {
		return
	}
	first := (start + page - 1) / page * page
	end := (start + uintptr(len(data))) / page * page
	if first < end {
		_ = unix.Madvise(c.Data[first:end], unix.MADV_DONTNEED) // It is only advice.
	}
}
