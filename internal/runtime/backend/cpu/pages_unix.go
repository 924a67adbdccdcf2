//go:build unix

package cpu

import "golang.org/x/sys/unix"

func allocatePages(bytes int) ([]byte, error) {
	return unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

// makeExecutable trades the pages' right to be written for the right to run.
func makeExecutable(pages []byte) error { return unix.Mprotect(pages, unix.PROT_READ|unix.PROT_EXEC) }

func freePages(pages []byte) { _ = unix.Munmap(pages) } // It fails only for what is no mapping.
