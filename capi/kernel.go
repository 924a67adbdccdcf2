package main

// #include "bridge.h"
import "C"

import (
	"context"
	"unsafe"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/shader"
)

//export weft_buffer_create
func weft_buffer_create(device C.weft_device, bytes C.size_t, buffer *C.weft_buffer) C.weft_status {
	return createFrom("device", device, buffer, func(d *weft.Device) (*weft.Buffer, error) { return d.NewBuffer(int(bytes), weft.DeviceMemory) })
}

func transfer(buffer C.weft_buffer, offset C.size_t, data *byte, bytes C.size_t, move func(*weft.Buffer, int, []byte) error) C.weft_status {
	return use("buffer", buffer, func(b *weft.Buffer) error {
		memory, err := array("data", data, bytes)
		if err != nil {
			return err
		}
		return move(b, int(offset), memory)
	})
}

//export weft_buffer_write
func weft_buffer_write(buffer C.weft_buffer, offset C.size_t, data *C.const_void, bytes C.size_t) C.weft_status {
	return transfer(buffer, offset, (*byte)(unsafe.Pointer(data)), bytes, (*weft.Buffer).Write)
}

//export weft_buffer_read
func weft_buffer_read(buffer C.weft_buffer, offset C.size_t, data unsafe.Pointer, bytes C.size_t) C.weft_status {
	return transfer(buffer, offset, (*byte)(data), bytes, (*weft.Buffer).Read)
}

//export weft_kernel_create
func weft_kernel_create(device C.weft_device, spirv *C.const_void, bytes C.size_t, entry *C.const_char, kernel *C.weft_kernel) C.weft_status {
	return createFrom("device", device, kernel, func(d *weft.Device) (*weft.Kernel, error) {
		code, err := array("spirv", (*byte)(unsafe.Pointer(spirv)), bytes)
		if err != nil {
			return nil, err
		}
		return d.NewKernel(code, weft.KernelOptions{Entry: C.GoString(entry)})
	})
}

//export weft_kernel_load
func weft_kernel_load(device C.weft_device, path, entry *C.const_char, kernel *C.weft_kernel) C.weft_status {
	return createFrom("device", device, kernel, func(d *weft.Device) (*weft.Kernel, error) {
		if path == nil {
			return nil, isNull("path")
		}
		code, err := shader.Load(context.Background(), C.GoString(path), shader.Options{Entry: C.GoString(entry)})
		if err != nil {
			return nil, err
		}
		return d.NewKernel(code, weft.KernelOptions{Entry: C.GoString(entry)})
	})
}

//export weft_kernel_dispatch
func weft_kernel_dispatch(kernel C.weft_kernel, x, y, z C.uint32_t, bindings *C.const_binding, count C.size_t) C.weft_status {
	return use("kernel", kernel, func(k *weft.Kernel) error {
		given, err := array("bindings", bindings, count)
		args := weft.Args{}
		for i := 0; i < len(given) && err == nil; i++ {
			err = bind(k, given[i], args)
		}
		if err != nil {
			return err
		}
		return k.Run(context.Background(), [3]int{int(x), int(y), int(z)}, args)
	})
}

func bind(k *weft.Kernel, b C.weft_binding, args weft.Args) error {
	key := C.GoString(b.key)
	resource, err := k.Find(key)
	switch {
	case err != nil:
		return err
	case args[key] != nil:
		return fault.Invalidf("%q is bound twice", key)
	case b.buffer != 0:
		return with("buffer", b.buffer, func(buffer *weft.Buffer) error {
			args[key] = buffer
			return nil
		})
	case resource.Written && b.writable == 0:
		return fault.Invalidf("the kernel writes %q, so it needs a buffer or writable memory", key)
	}
	args[key], err = array("the data of "+key, (*byte)(b.data), b.bytes)
	return err
}
