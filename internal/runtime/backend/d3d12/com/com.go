// Package com calls the few interfaces of Direct3D 12 and DXGI that the back end needs, without cgo.
// Names, layouts and the numbers of methods are those of d3d12.h and dxgi1_4.h.
package com

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unsafe"
)

// Unknown is the start of every COM object, which lies outside Go's heap.
type Unknown struct{ methods *[64]uintptr }

//go:uintptrescapes
func (u *Unknown) call(method int, args ...uintptr) uintptr {
	return call(u.methods[method], append([]uintptr{uintptr(unsafe.Pointer(u))}, args...)...)
}

// Handle returns the object's address, as C has it.
func (u *Unknown) Handle() uintptr { return uintptr(unsafe.Pointer(u)) }

// Release gives up one reference to an object, unless that is nil.
func Release[T any](object *T) {
	if object != nil {
		(*Unknown)(unsafe.Pointer(object)).call(2)
	}
}

// Interface is a type of object that can be asked for.
type Interface interface {
	Unknown | Device | Queue | Resource | Adapter3
}

// Query returns a new reference to an interface of the object at an address.
func Query[T Interface](handle uintptr) (*T, Result) {
	var id *guid
	switch any((*T)(nil)).(type) {
	case *Unknown:
		id = idUnknown
	case *Device:
		id = idDevice
	case *Queue:
		id = idQueue
	case *Resource:
		id = idResource
	case *Adapter3:
		id = idAdapter3
	}
	object := *(**Unknown)(unsafe.Pointer(&handle))
	var found *T
	result := Result(object.call(0, uintptr(unsafe.Pointer(id)), uintptr(unsafe.Pointer(&found))))
	return found, result
}

// IsSame reports whether two interfaces are of one object.
func IsSame(a, b *Unknown) bool {
	first, _ := Query[Unknown](a.Handle())
	defer Release(first)
	second, _ := Query[Unknown](b.Handle())
	defer Release(second)
	return first == second
}

// create calls a method whose last two arguments are an interface's ID and a place for the object.
//
//go:uintptrescapes
func create[T any](u *Unknown, method int, id *guid, args ...uintptr) (*T, Result) {
	var made *T
	result := Result(u.callWithEnd(method, args, uintptr(unsafe.Pointer(id)), uintptr(unsafe.Pointer(&made))))
	if result.Failed() {
		return nil, result
	}
	return made, result
}

//go:uintptrescapes
func (u *Unknown) callWithEnd(method int, args []uintptr, end ...uintptr) uintptr {
	return u.call(method, slices.Concat(args, end)...)
}

type guid struct {
	data1        uint32
	data2, data3 uint16
	data4        [8]byte
}

func parseGUID(text string) *guid {
	data, _ := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	big := binary.BigEndian
	return &guid{big.Uint32(data), big.Uint16(data[4:]), big.Uint16(data[6:]), [8]byte(data[8:])}
}

var (
	idUnknown        = parseGUID("00000000-0000-0000-c000-000000000046")
	idFactory1       = parseGUID("770aae78-f26f-4dba-a829-253c83d1b387")
	idAdapter3       = parseGUID("645967a4-1392-4310-a798-8053ce3e93fd")
	idDevice         = parseGUID("189819f1-1db6-4b57-be54-1821339b85f7")
	idQueue          = parseGUID("0ec870a6-5d7e-4c22-8cfc-5baae07616ed")
	idAllocator      = parseGUID("6102dee4-af59-4b09-b999-b44d73f09b24")
	idList           = parseGUID("5b160d0f-ac1b-4185-8ba8-b3ae42a5a455")
	idFence          = parseGUID("0a753dcf-c4d8-4b91-adf6-be5a60d95a76")
	idHeap           = parseGUID("6b3b2502-6e51-45b3-90ee-9884265e8df3")
	idResource       = parseGUID("696442be-a72e-4059-bc79-5b5c98040fad")
	idRootSignature  = parseGUID("c54a6b66-72df-4ee8-8be5-a946a1429214")
	idPipeline       = parseGUID("765a30f3-f624-4c6f-a828-ace948622445")
	idQueryHeap      = parseGUID("0d9658ae-ed45-469e-a61d-970ec583cab4")
	idDescriptorHeap = parseGUID("8efb471d-616c-4f49-90f7-127bb763fa51")
)

// Result is an HRESULT.
type Result uint32

// The results that are told apart.
const (
	NotImplemented  Result = 0x80004001
	NoInterface     Result = 0x80004002
	Fail            Result = 0x80004005
	OutOfMemory     Result = 0x8007000e
	InvalidArgument Result = 0x80070057
	InvalidCall     Result = 0x887a0001
	NotFound        Result = 0x887a0002
	Unsupported     Result = 0x887a0004
	DeviceRemoved   Result = 0x887a0005
	DeviceHung      Result = 0x887a0006
	DeviceReset     Result = 0x887a0007
	DriverError     Result = 0x887a0020
)

var resultNames = map[Result]string{
	NotImplemented: "E_NOTIMPL", NoInterface: "E_NOINTERFACE", Fail: "E_FAIL",
	OutOfMemory: "E_OUTOFMEMORY", InvalidArgument: "E_INVALIDARG",
	InvalidCall: "DXGI_ERROR_INVALID_CALL", NotFound: "DXGI_ERROR_NOT_FOUND", Unsupported: "DXGI_ERROR_UNSUPPORTED",
	DeviceRemoved: "DXGI_ERROR_DEVICE_REMOVED", DeviceHung: "DXGI_ERROR_DEVICE_HUNG",
	DeviceReset: "DXGI_ERROR_DEVICE_RESET", DriverError: "DXGI_ERROR_DRIVER_INTERNAL_ERROR",
}

// Failed reports whether r is an error.
func (r Result) Failed() bool { return int32(r) < 0 }

func (r Result) String() string {
	if name, ok := resultNames[r]; ok {
		return name
	}
	return fmt.Sprintf("HRESULT %#08x", uint32(r))
}
