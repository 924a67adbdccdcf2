package d3d12

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/d3d12/com"
	"github.com/weft/weft/internal/test/require"
)

// The numbers of ID3D12Device's methods, and of ID3D12Resource's.
const (
	makeResident, evict, removedReason, deviceMethods = 34, 35, 37, 44
	mapMethod, unmapMethod, resourceMethods           = 8, 9, 15
)

// replaceMethods gives an object other methods until the test ends. No program can make a device fail or page at will.
func replaceMethods(t *testing.T, object *com.Unknown, count int, replacements map[int]any) {
	table := (**uintptr)(unsafe.Pointer(object))
	original := *table
	replaced := slices.Clone(unsafe.Slice(original, count))
	for method, f := range replacements {
		replaced[method] = syscall.NewCallback(f)
	}
	*table = &replaced[0]
	t.Cleanup(func() {
		*table = original
		clear(replaced) // It must live until now.
	})
}

func TestRemovalIsReportedWithItsReason(t *testing.T) {
	d := open(t)
	span := allocate(t, d, 16)
	r := require.Must(d.Record([]backend.Command{backend.Dispatch{Kernel: churn(t, d, 1), Buffers: []backend.Span{span}, Groups: once}}))
	defer r.Release()
	replaceMethods(t, &d.api.Unknown, deviceMethods, map[int]any{removedReason: func(uintptr) uintptr { return uintptr(com.DeviceHung) }})

	_, allocating := d.Allocate(16, backend.OnDevice)
	_, loading := d.Load(nil)
	for _, err := range []error{r.Run(t.Context()), d.Lost(), d.Read(make([]byte, 4), span), allocating, loading} {
		if !errors.Is(err, backend.ErrDeviceLost) || !strings.Contains(err.Error(), "DXGI_ERROR_DEVICE_HUNG") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAHeapLeavesWithItsLastMemoryAndReturnsForAnyUse(t *testing.T) {
	d := open(t)
	first, second := allocate(t, d, 16), allocate(t, d, 16)
	require.NoError(t, d.Write(first, []byte{7, 0, 0, 0}))
	var calls []string
	var result com.Result
	note := func(name string) any {
		return func(_, _, _ uintptr) uintptr {
			calls = append(calls, name)
			return uintptr(result)
		}
	}
	replaceMethods(t, &d.api.Unknown, deviceMethods, map[int]any{evict: note("out"), makeResident: note("in")})
	expect := func(want ...string) {
		t.Helper()
		if !slices.Equal(calls, want) {
			t.Fatalf("the calls were %q, want %q", calls, want)
		}
	}

	require.NoError(t, first.Memory.(backend.Pageable).Evict())
	require.NoError(t, first.Memory.(backend.Pageable).Evict())
	expect()
	require.NoError(t, second.Memory.(backend.Pageable).Evict())
	expect("out")
	result = com.OutOfMemory
	if err := second.Memory.(backend.Pageable).MakeResident(); !errors.Is(err, backend.ErrOutOfMemory) {
		t.Errorf("with no room MakeResident gave %v", err)
	}
	result = 0
	if got := wordsOf(t, d, first)[0]; got != 7 {
		t.Errorf("the memory holds %d", got)
	}
	require.NoError(t, second.Memory.(backend.Pageable).MakeResident())
	expect("out", "in", "in")
}

// Without these calls a system whose GPU does not see the processor's cache would compute with stale bytes.
func TestHostMemoryIsFlushedBeforeARunAndInvalidatedAfterIt(t *testing.T) {
	d := open(t)
	m := require.Must(d.Allocate(64, backend.OnHost)).(*memory)
	t.Cleanup(m.Release)
	clear(m.Bytes())
	count := backend.Whole(m).Slice(16, 32)
	r := require.Must(d.Record([]backend.Command{backend.Dispatch{Kernel: churn(t, d, 1), Buffers: []backend.Span{count}, Groups: once}}))
	defer r.Release()
	var calls []string
	note := func(name string) any {
		return func(_, _ uintptr, bytes *[2]int) uintptr {
			begin, end := bytes[0]-m.start, bytes[1]-m.start
			if begin < end && begin >= 0 && end <= m.size { // The recording's own flag may share the resource.
				calls = append(calls, fmt.Sprintf("%s %d to %d, holding %d", name, begin, end, m.Bytes()[16]))
			}
			return 0
		}
	}
	replaceMethods(t, &m.block.resource.Unknown, resourceMethods, map[int]any{mapMethod: note("invalidate"), unmapMethod: note("flush")})

	require.NoError(t, r.Run(t.Context()))
	if want := []string{"flush 16 to 48, holding 0", "invalidate 16 to 48, holding 1"}; !slices.Equal(calls, want) {
		t.Errorf("the calls were %q, want %q", calls, want)
	}
}

var kernels = flag.String("kernels", "", "a folder that "+dumpVariable+" has filled, for TestDisassemblerTakesEveryKernel")

// The disassembler is Microsoft's, or under Wine vkd3d's.
func TestDisassemblerTakesEveryKernel(t *testing.T) {
	folder := *kernels
	if folder == "" {
		folder = require.Must(os.MkdirTemp("", "weft"))
		t.Cleanup(func() { // t.TempDir's way to remove files is one that Wine 8 lacks.
			for _, path := range append(require.Must(filepath.Glob(filepath.Join(folder, "*"))), folder) {
				require.NoError(t, os.Remove(path))
			}
		})
		t.Setenv(dumpVariable, folder)
		churn(t, open(t), 5)
	}
	paths := require.Must(filepath.Glob(filepath.Join(folder, "*.cso")))
	if len(paths) == 0 {
		t.Fatal("there are no kernels in", folder)
	}
	for _, path := range paths {
		text := strings.ToLower(disassemble(t, path))
		if !strings.HasSuffix(strings.TrimSpace(strings.Split(text, "// approximately")[0]), "ret") ||
			strings.Contains(text, "unrecognized") || strings.Contains(text, "unhandled") {
			t.Errorf("%s is disassembled as\n%s", path, text)
		}
	}
	t.Log(len(paths), "kernels")
}

func disassemble(t *testing.T, path string) string {
	code := require.Must(os.ReadFile(path))
	var blob *struct{ methods *[5]uintptr }
	result, _, _ := windows.NewLazySystemDLL("d3dcompiler_47.dll").NewProc("D3DDisassemble").Call(
		uintptr(unsafe.Pointer(&code[0])), uintptr(len(code)), 0, 0, uintptr(unsafe.Pointer(&blob)))
	if com.Result(result).Failed() {
		t.Fatalf("%s: %v", path, com.Result(result))
	}
	defer com.Release(blob)
	start, _, _ := syscall.SyscallN(blob.methods[3], uintptr(unsafe.Pointer(blob)))
	size, _, _ := syscall.SyscallN(blob.methods[4], uintptr(unsafe.Pointer(blob)))
	return strings.TrimRight(string(unsafe.Slice(*(**byte)(unsafe.Pointer(&start)), size)), "\x00")
}
