//go:build !nogpu && (amd64 || arm64)

package com

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/windows"
)

func openLibrary() (*Library, error) {
	d3d12 := windows.NewLazySystemDLL("d3d12.dll")
	createDevice := d3d12.NewProc("D3D12CreateDevice")
	serialize := d3d12.NewProc("D3D12SerializeRootSignature")
	createFactory := windows.NewLazySystemDLL("dxgi.dll").NewProc("CreateDXGIFactory1")
	if err := errors.Join(createDevice.Find(), serialize.Find(), createFactory.Find()); err != nil {
		return nil, fmt.Errorf("no Direct3D 12 (it comes with Windows 10): %w", err)
	}
	return &Library{
		createDevice:           createDevice.Addr(),
		serializeRootSignature: serialize.Addr(),
		createFactory:          createFactory.Addr(),
		OverVulkan:             windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version").Find() == nil,
	}, nil
}

//go:uintptrescapes
func call(function uintptr, args ...uintptr) uintptr {
	result, _, _ := syscall.SyscallN(function, args...)
	return result
}
