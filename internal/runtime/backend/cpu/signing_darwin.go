package cpu

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"syscall"
	"unsafe"
)

// From XNU's bsd/sys/codesign.h and osfmk/kern/cs_blobs.h.
const (
	csOpsStatus       = 0
	csOpsEntitlements = 7
	csRuntime         = 0x10000 // the hardened runtime
)

// mostEntitlementBytes is far more than any program's list takes.
const mostEntitlementBytes = 1 << 16

// checkCodeSigning asks about the program's signature, since the hardened runtime may
// let a page become executable and then kill the process that runs it.
func checkCodeSigning() error {
	var status [4]byte
	if !csops(csOpsStatus, status[:]) || binary.NativeEndian.Uint32(status[:])&csRuntime == 0 {
		return nil
	}
	entitlements := make([]byte, mostEntitlementBytes)
	if !csops(csOpsEntitlements, entitlements) {
		return nil
	}
	for _, name := range []string{unsignedCodeEntitlement, "com.apple.security.cs.disable-executable-page-protection"} {
		if bytes.Contains(entitlements, []byte(name)) {
			return nil
		}
	}
	return errors.New("the program has the hardened runtime")
}

func csops(operation uintptr, answer []byte) (ok bool) {
	_, _, errno := syscall.Syscall6(syscall.SYS_CSOPS, uintptr(os.Getpid()), operation,
		uintptr(unsafe.Pointer(&answer[0])), uintptr(len(answer)), 0, 0)
	return errno == 0
}
