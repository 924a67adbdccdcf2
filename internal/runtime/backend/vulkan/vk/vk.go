// Package vk binds the part of Vulkan that package vulkan uses, without cgo, on
// 64-bit systems. Names are the specification's without their prefix. To bind
// another, use it as vk.Name, api.Name(...) or loader.Name(...) and run go generate.
package vk

//go:generate go run ./generate $VULKAN_REGISTRY

import (
	"bytes"
	"cmp"
	"fmt"
	"sync"
	"unsafe"
)

// Bool is VkBool32.
type Bool uint32

// Result is VkResult.
type Result int32

var resultNames = map[Result]string{
	-1: "OUT_OF_HOST_MEMORY", -2: "OUT_OF_DEVICE_MEMORY", -3: "INITIALIZATION_FAILED", -4: "DEVICE_LOST",
	-5: "MEMORY_MAP_FAILED", -6: "LAYER_NOT_PRESENT", -7: "EXTENSION_NOT_PRESENT", -8: "FEATURE_NOT_PRESENT",
	-9: "INCOMPATIBLE_DRIVER", -10: "TOO_MANY_OBJECTS", -13: "UNKNOWN",
}

func (r Result) String() string {
	return "VK_ERROR_" + cmp.Or(resultNames[r], fmt.Sprint(int32(r)))
}

// Structure is a struct that starts with sType and pNext.
type Structure interface{ structureType() uint32 }

type header struct {
	sType uint32
	next  unsafe.Pointer
}

// New returns a copy of s with its sType set.
func New[S Structure](s S) *S {
	(*header)(unsafe.Pointer(&s)).sType = s.structureType()
	return &s
}

// Extend adds next to the pNext chain of head, which came from New, and returns the copy that is in the chain.
func Extend[H, S Structure](head *H, next S) *S {
	added := New(next)
	h := (*header)(unsafe.Pointer(head))
	(*header)(unsafe.Pointer(added)).next, h.next = h.next, unsafe.Pointer(added)
	return added
}

// List returns all that a command enumerates. It starts each element as a copy of blank.
func List[T any](blank T, enumerate func(count *uint32, first *T) Result) ([]T, Result) {
	var count uint32
	if result := enumerate(&count, nil); result < 0 || count == 0 {
		return nil, result
	}
	list := make([]T, count)
	for i := range list {
		list[i] = blank
	}
	if result := enumerate(&count, &list[0]); result < 0 { // count is undefined.
		return nil, result
	}
	return list[:count], Success
}

// CString returns s as C wants it.
func CString(s string) *byte { return &append([]byte(s), 0)[0] }

// CStrings returns the count and the array that C wants for a list of strings.
func CStrings(list []string) (uint32, **byte) {
	pointers := make([]*byte, len(list)+1)
	for i, s := range list {
		pointers[i] = CString(s)
	}
	return uint32(len(list)), &pointers[0]
}

// Text returns the string in a character array.
func Text(array []byte) string {
	text, _, _ := bytes.Cut(array, []byte{0})
	return string(text)
}

// GoString returns a copy of a C string.
func GoString(s *byte) string {
	n := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(s), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(s, n))
}

// made clears the handle that a failed command left undefined, so that it is safe to destroy.
func made[H ~uintptr](handle *H, result Result) Result {
	if result < 0 {
		*handle = 0
	}
	return result
}

// Commands calls Vulkan.
type Commands struct {
	entryPoints
	find      uintptr // vkGetInstanceProcAddr
	intercept Interceptor
}

// Interceptor stands between the caller and the driver, which it reaches by proceed.
type Interceptor func(command string, args []uintptr, proceed func() uintptr) uintptr

// Through returns commands that go through intercept. Tests make drivers fail with it.
func (c Commands) Through(intercept Interceptor) *Commands {
	c.intercept = intercept
	return &c
}

//go:uintptrescapes
func (c *Commands) call(command string, function uintptr, args ...uintptr) uintptr {
	const incompatibleDriver = ^uintptr(8) // -9
	switch {
	case function == 0:
		return incompatibleDriver
	case c.intercept != nil:
		return c.intercept(command, args, func() uintptr { return call(function, args...) })
	}
	return call(function, args...)
}

var getInstanceProcAddr = sync.OnceValues(openLoader)

// Load returns the few commands that need no instance.
func Load() (*Commands, error) {
	get, err := getInstanceProcAddr()
	if err != nil {
		return nil, err
	}
	return Commands{find: get}.Of(0), nil
}

// Of returns the commands of an instance. One that the loader lacks gives ErrorIncompatibleDriver.
func (c Commands) Of(instance Instance) *Commands {
	c.entryPoints = findEntryPoints(func(name string) uintptr {
		return call(c.find, uintptr(instance), uintptr(unsafe.Pointer(CString(name))))
	})
	return &c
}
