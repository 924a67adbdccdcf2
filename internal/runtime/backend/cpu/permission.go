package cpu

import (
	"fmt"
	"runtime"

	"github.com/weft/weft/internal/runtime/backend"
)

// checkMayGenerateCode says how to go on if the system will not run generated code.
func checkMayGenerateCode() error {
	pages, err := allocatePages(1)
	if err != nil {
		return fmt.Errorf("%w: a page for code: %w", backend.ErrOutOfMemory, err)
	}
	defer freePages(pages)
	if err = makeExecutable(pages); err == nil {
		err = checkCodeSigning()
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: this system forbids generated code (%w). %s. Or set %s=interpreter, which is much slower",
		backend.ErrUnsupported, err, howToAllow(runtime.GOOS), isaVariable)
}

// unsignedCodeEntitlement lets a hardened program on macOS run pages that it has written.
const unsignedCodeEntitlement = "com.apple.security.cs.allow-unsigned-executable-memory"

func howToAllow(system string) string {
	switch system {
	case "darwin":
		return "Sign the program with the entitlement " + unsignedCodeEntitlement
	case "windows":
		return "Turn off Arbitrary Code Guard for the program, under Exploit protection"
	case "linux":
		return "Set MemoryDenyWriteExecute=no in its systemd unit, or under SELinux allow it execmem"
	}
	return "Let the program make memory executable"
}
