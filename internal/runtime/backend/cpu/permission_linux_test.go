package cpu

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/test/require"
)

// denyWriteExecute does what systemd's MemoryDenyWriteExecute=yes does: it asks the kernel
// or, before Linux 6.3, installs a filter that refuses mprotect with PROT_EXEC. There is no way back.
func denyWriteExecute() error {
	if unix.Prctl(unix.PR_SET_MDWE, unix.PR_MDWE_REFUSE_EXEC_GAIN, 0, 0, 0) == nil {
		return nil
	}
	const numberAt, thirdArgumentAt = 0, 32 // in struct seccomp_data
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: numberAt},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_MPROTECT, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: thirdArgumentAt},
		{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: unix.PROT_EXEC, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC,
		uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}

func TestForbiddenCodeIsExplainedAtOpen(t *testing.T) {
	const isChild = "WEFT_TEST_DENY_WRITE_EXECUTE"
	if os.Getenv(isChild) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
		child.Env = append(os.Environ(), isChild+"=1", "WEFT_CPU_ISA=")
		output, err := child.CombinedOutput()
		if errors.Is(err, unix.ENOEXEC) || strings.Contains(string(output), "--- SKIP") {
			t.Skipf("needs a kernel that can forbid generated code, and no emulator: %s", output)
		} else if err != nil {
			t.Errorf("%v: %s", err, output)
		}
		return
	}
	runtime.LockOSThread() // The two steps of installing a filter must share a thread.
	if err := denyWriteExecute(); err != nil {
		t.Skip(err)
	}
	_, err := Driver{}.Open(0, backend.Options{})
	for _, word := range []string{"MemoryDenyWriteExecute=no", "WEFT_CPU_ISA=interpreter"} {
		if !errors.Is(err, backend.ErrUnsupported) || !strings.Contains(err.Error(), word) {
			t.Fatalf("got %v, want it to mention %s", err, word)
		}
	}
	t.Setenv("WEFT_CPU_ISA", "interpreter")
	counts := []byte{1, 2, 3}
	require.NoError(t, record(t, open(t, Driver{}, 2), increment(), len(counts), 1, counts).Run(t.Context()))
	if string(counts) != "\x02\x03\x04" {
		t.Errorf("the interpreter gave %v", counts)
	}
}
