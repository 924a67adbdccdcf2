// Capi is libweft, the C library that weft.h describes. It is the one part of weft that needs cgo.
//
//	go build -buildmode=c-shared -o libweft.so ./capi
package main

// #include "bridge.h"
import "C"

import (
	"errors"
	"io/fs"
	"math"
	"runtime/debug"
	"strings"
	"sync"
	"unsafe"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/shader"
)

func main() {}

var version = sync.OnceValue(func() *C.char {
	if info, ok := debug.ReadBuildInfo(); ok {
		return C.CString(info.Main.Version)
	}
	return C.CString("unknown")
})

//export weft_version
func weft_version() *C.const_char { return version() }

// call does the work of one C function. A call from C stays on its thread, whose error text it sets.
func call(work func() error) C.weft_status {
	err := fault.Guard(work)
	if err != nil {
		C.weft_set_error(C.CString(strings.ToValidUTF8(err.Error(), "?")))
	}
	return statusOf(err)
}

func statusOf(err error) C.weft_status {
	_, refusedSource := errors.AsType[*shader.CompileError](err)
	switch {
	case err == nil:
		return C.WEFT_OK
	case errors.Is(err, weft.ErrInternal):
		return C.WEFT_INTERNAL
	case errors.Is(err, weft.ErrDeviceLost):
		return C.WEFT_DEVICE_LOST
	case errors.Is(err, weft.ErrClosed):
		return C.WEFT_BAD_HANDLE
	case errors.Is(err, weft.ErrBusy):
		return C.WEFT_BUSY
	case errors.Is(err, weft.ErrOutOfMemory):
		return C.WEFT_OUT_OF_MEMORY
	case errors.Is(err, weft.ErrUnsupported):
		return C.WEFT_UNSUPPORTED
	case errors.Is(err, weft.ErrNoAdapter), errors.Is(err, fs.ErrNotExist), errors.Is(err, shader.ErrNoCompiler):
		return C.WEFT_NOT_FOUND
	case errors.Is(err, weft.ErrInvalid), errors.Is(err, onnx.ErrFormat), errors.Is(err, onnx.ErrInput), refusedSource:
		return C.WEFT_INVALID
	}
	return C.WEFT_FAILED
}

// setText stores as many whole characters of text as fit before a terminator.
func setText(space []C.char, text string) {
	text = strings.ToValidUTF8(text[:min(len(text), len(space)-1)], "")
	for i, c := range append([]byte(text), 0) {
		space[i] = C.char(c)
	}
}

func isNull(name string) error { return fault.Invalidf("%s is NULL", name) }

// array returns the caller's array, which may be NULL only if it is empty.
func array[T any](name string, first *T, count C.size_t) ([]T, error) {
	if first == nil && count > 0 {
		return nil, isNull(name)
	} else if count > math.MaxInt>>16 {
		return nil, fault.Invalidf("%s has the length %d, which no memory holds", name, count)
	}
	return unsafe.Slice(first, count), nil
}

// giveArray hands the caller an array in C's memory.
func giveArray[T any](items []T, first **T, count *C.size_t) error {
	if first == nil || count == nil {
		return isNull("the place for the array or its count")
	}
	*first, *count = unsafe.SliceData(items), C.size_t(len(items))
	return nil
}

// arena is C memory that lasts as long as one handle.
type arena []unsafe.Pointer

func allocate[T any](a *arena, count int) []T {
	var item T
	block := C.malloc(C.size_t(max(count, 1)) * C.size_t(unsafe.Sizeof(item)))
	*a = append(*a, block)
	clear(unsafe.Slice((*byte)(block), count*int(unsafe.Sizeof(item))))
	return unsafe.Slice((*T)(block), count)
}

func (a *arena) text(text string) *C.char {
	space := allocate[C.char](a, len(text)+1)
	setText(space, text)
	return &space[0]
}

func (a *arena) sizes(sizes []int) *C.int64_t {
	space := allocate[C.int64_t](a, len(sizes))
	for i, size := range sizes {
		space[i] = C.int64_t(size)
	}
	return unsafe.SliceData(space)
}

func (a *arena) free() {
	for _, block := range *a {
		C.free(block)
	}
}
