package com

import (
	"sync"
	"unsafe"
)

// Library is the functions from which all objects come.
type Library struct {
	createDevice, serializeRootSignature uintptr
	createFactory                        uintptr // 0 where there is no DXGI
	// OverVulkan says that it is a translation to Vulkan, and not Microsoft's.
	OverVulkan bool
}

// Load returns the process's library.
var Load = sync.OnceValues(openLibrary)

// HasDXGI reports whether adapters can be listed. Without it there is only the default one.
func (l *Library) HasDXGI() bool { return l.createFactory != 0 }

// CreateDevice returns the device of an adapter, or for nil of the default one.
func (l *Library) CreateDevice(adapter *Adapter) (*Device, Result) {
	const featureLevel11 = 0xb000
	var d *Device
	result := call(l.createDevice, uintptr(unsafe.Pointer(adapter)), featureLevel11,
		uintptr(unsafe.Pointer(idDevice)), uintptr(unsafe.Pointer(&d)))
	return d, Result(result)
}

// SerializeRootSignature returns the bytes that Device.CreateRootSignature takes.
func (l *Library) SerializeRootSignature(parameters []RootParameter) ([]byte, Result) {
	const version1 = 1
	desc := rootSignatureDesc{count: uint32(len(parameters)), parameters: unsafe.SliceData(parameters)}
	var blob *Unknown
	result := Result(call(l.serializeRootSignature, uintptr(unsafe.Pointer(&desc)), version1, uintptr(unsafe.Pointer(&blob)), 0))
	if result.Failed() {
		return nil, result
	}
	defer Release(blob)
	start := blob.call(3)
	size := blob.call(4)
	return append([]byte(nil), unsafe.Slice(*(**byte)(unsafe.Pointer(&start)), size)...), result
}
