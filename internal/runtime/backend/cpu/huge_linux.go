package cpu

import "golang.org/x/sys/unix"

// preferHugePages saves page faults and TLB misses. It is advice, which the system may refuse.
func preferHugePages(pages []byte) { _ = unix.Madvise(pages, unix.MADV_HUGEPAGE) }
