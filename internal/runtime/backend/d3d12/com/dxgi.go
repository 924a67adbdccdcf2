package com

import (
	"slices"
	"unicode/utf16"
	"unsafe"
)

// Adapter is IDXGIAdapter1.
type Adapter struct{ Unknown }

// Adapter3 is IDXGIAdapter3.
type Adapter3 struct{ Unknown }

// LUID names an adapter until the system restarts.
type LUID [2]uint32

// AdapterDesc is DXGI_ADAPTER_DESC1.
type AdapterDesc struct {
	description                  [128]uint16
	VendorID, DeviceID           uint32
	_, _                         uint32
	VideoMemory, _, SharedMemory uintptr
	LUID                         LUID
	flags                        uint32
}

// Name returns the adapter's name.
func (d *AdapterDesc) Name() string {
	length := slices.Index(append(d.description[:], 0), 0)
	return string(utf16.Decode(d.description[:length]))
}

// IsSoftware reports whether it is WARP, which runs on the processor.
func (d *AdapterDesc) IsSoftware() bool {
	// Without a display driver WARP is also listed without the flag, under these IDs.
	const softwareFlag, microsoft, basicRenderDriver = 2, 0x1414, 0x8c
	return d.flags&softwareFlag != 0 || d.VendorID == microsoft && d.DeviceID == basicRenderDriver
}

// Adapters returns a reference to each adapter, in DXGI's order.
func (l *Library) Adapters() (adapters []*Adapter, result Result) {
	var factory *Unknown
	result = Result(call(l.createFactory, uintptr(unsafe.Pointer(idFactory1)), uintptr(unsafe.Pointer(&factory))))
	if result.Failed() {
		return nil, result
	}
	defer Release(factory)
	for {
		var a *Adapter
		result = Result(factory.call(12, uintptr(len(adapters)), uintptr(unsafe.Pointer(&a)))) // EnumAdapters1
		if result == NotFound {
			return adapters, 0
		} else if result.Failed() {
			return adapters, result
		}
		adapters = append(adapters, a)
	}
}

// Desc is GetDesc1.
func (a *Adapter) Desc() (desc AdapterDesc, result Result) {
	result = Result(a.call(10, uintptr(unsafe.Pointer(&desc))))
	return desc, result
}

// VideoMemory is QueryVideoMemoryInfo, for the memory that is local to the adapter.
func (a *Adapter3) VideoMemory() (budget, usage uint64, result Result) {
	var info struct{ budget, usage, _, _ uint64 }
	result = Result(a.call(14, 0, 0, uintptr(unsafe.Pointer(&info))))
	return info.budget, info.usage, result
}
