//go:build !nogpu

package com

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/ebitengine/purego"
)

// vkd3dVariable names libvkd3d-utils, Wine's Direct3D 12 over Vulkan, built for Linux.
const vkd3dVariable = "WEFT_VKD3D"

func openLibrary() (*Library, error) {
	name := os.Getenv(vkd3dVariable)
	if name == "" {
		return nil, errors.New("it needs Windows")
	}
	library, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", vkd3dVariable, err)
	}
	l := &Library{OverVulkan: true}
	if l.createDevice, err = purego.Dlsym(library, "D3D12CreateDevice"); err != nil {
		return nil, fmt.Errorf("%s: %w", vkd3dVariable, err)
	}
	if l.serializeRootSignature, err = purego.Dlsym(library, "D3D12SerializeRootSignature"); err != nil {
		return nil, fmt.Errorf("%s: %w", vkd3dVariable, err)
	}
	return l, nil
}

// thunk is the address of a C function (function, arguments) that makes the call by Microsoft's convention.
var thunk uintptr

//go:uintptrescapes
func call(function uintptr, args ...uintptr) uintptr {
	var arguments [8]uintptr
	copy(arguments[:len(args)], args)
	result, _, _ := purego.SyscallN(thunk, function, uintptr(unsafe.Pointer(&arguments)))
	return result
}
