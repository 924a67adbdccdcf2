package cpu

import (
	"sync"

	"golang.org/x/sys/unix"
)

// mayUseTiles asks Linux to let all of the process's threads use AMX, as the kernel's
// Documentation/arch/x86/xstate.rst describes. Linux refuses if some thread's signal
// stack is too small for the 11 KiB that a signal then saves. Go's have 32 KiB.
var mayUseTiles = sync.OnceValue(func() bool {
	const requestPermission, tileData = 0x1023, 18 // ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA
	_, _, errno := unix.RawSyscall(unix.SYS_ARCH_PRCTL, requestPermission, tileData, 0)
	return errno == 0
})
