package main

// #include "bridge.h"
import "C"

import (
	"context"
	"math"
	"unsafe"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/shader"
	"github.com/weft/weft/tensor"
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
	return weft_kernel_create_with_lengths(device, spirv, bytes, entry, nil, 0, kernel)
}

//export weft_kernel_create_with_lengths
func weft_kernel_create_with_lengths(device C.weft_device, spirv *C.const_void, bytes C.size_t, entry *C.const_char,
	lengths *C.const_length, count C.size_t, kernel *C.weft_kernel,
) C.weft_status {
	return createFrom("device", device, kernel, func(d *weft.Device) (*weft.Kernel, error) {
		code, err := array("spirv", (*byte)(unsafe.Pointer(spirv)), bytes)
		if err != nil {
			return nil, err
		}
		return newKernel(d, code, entry, lengths, count)
	})
}

//export weft_kernel_load
func weft_kernel_load(device C.weft_device, path, entry *C.const_char, kernel *C.weft_kernel) C.weft_status {
	return weft_kernel_load_with_flags(device, path, entry, nil, 0, kernel)
}

//export weft_kernel_load_with_flags
func weft_kernel_load_with_flags(device C.weft_device, path, entry *C.const_char, flags *C.const_text, count C.size_t, kernel *C.weft_kernel) C.weft_status {
	return weft_kernel_load_with_lengths(device, path, entry, flags, count, nil, 0, kernel)
}

//export weft_kernel_load_with_lengths
func weft_kernel_load_with_lengths(device C.weft_device, path, entry *C.const_char, flags *C.const_text, flagCount C.size_t,
	lengths *C.const_length, count C.size_t, kernel *C.weft_kernel,
) C.weft_status {
	return createFrom("device", device, kernel, func(d *weft.Device) (*weft.Kernel, error) {
		if path == nil {
			return nil, isNull("path")
		}
		given, err := array("flags", flags, flagCount)
		if err != nil {
			return nil, err
		}
		options := shader.Options{Entry: C.GoString(entry)}
		for _, flag := range given {
			if flag == nil {
				return nil, isNull("a flag")
			}
			options.Flags = append(options.Flags, C.GoString((*C.char)(flag)))
		}
		code, err := shader.Load(context.Background(), C.GoString(path), options)
		if err != nil {
			return nil, err
		}
		return newKernel(d, code, entry, lengths, count)
	})
}

func newKernel(d *weft.Device, code []byte, entry *C.const_char, lengths *C.const_length, count C.size_t) (*weft.Kernel, error) {
	given, err := array("lengths", lengths, count)
	if err != nil {
		return nil, err
	}
	options := weft.KernelOptions{Entry: C.GoString(entry), Lengths: map[string]int{}}
	for _, l := range given {
		if l.name == nil {
			return nil, isNull("the name of a length")
		}
		options.Lengths[C.GoString(l.name)] = int(l.length)
	}
	return d.NewKernel(code, options)
}

//export weft_kernel_dispatch
func weft_kernel_dispatch(kernel C.weft_kernel, x, y, z C.uint32_t, bindings *C.const_binding, count C.size_t) C.weft_status {
	return weft_kernel_dispatch_typed(kernel, x, y, z, bindings, nil, count)
}

//export weft_kernel_dispatch_typed
func weft_kernel_dispatch_typed(kernel C.weft_kernel, x, y, z C.uint32_t, bindings *C.const_binding, types *C.const_type, count C.size_t) C.weft_status {
	return weft_kernel_dispatch_views(kernel, x, y, z, bindings, types, nil, count)
}

//export weft_kernel_dispatch_views
func weft_kernel_dispatch_views(kernel C.weft_kernel, x, y, z C.uint32_t, bindings *C.const_binding, types *C.const_type, views *C.const_view, count C.size_t) C.weft_status {
	return use("kernel", kernel, func(k *weft.Kernel) error {
		given, err := array("bindings", bindings, count)
		args := weft.Args{}
		for i := 0; i < len(given) && err == nil; i++ {
			var t C.weft_type
			if types != nil {
				t = unsafe.Slice(types, len(given))[i]
			}
			err = bind(k, given[i], t, args)
			if views != nil && err == nil {
				err = applyView(k, given[i], unsafe.Slice(views, len(given))[i], args)
			}
		}
		if err != nil {
			return err
		}
		return k.Run(context.Background(), [3]int{int(x), int(y), int(z)}, args)
	})
}

func bind(k *weft.Kernel, b C.weft_binding, t C.weft_type, args weft.Args) error {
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
	data, err := array("the data of "+key, (*byte)(b.data), b.bytes)
	if err != nil || t == 0 {
		args[key] = data
		return err
	}
	dtype := tensor.DType(t)
	if t > math.MaxUint8 || dtype.Bits() == 0 {
		return fault.Invalidf("the type of %q is %d, which is no weft_type", key, t)
	}
	if args[key], err = tensor.FromBytes(dtype, []int{8 * len(data) / dtype.Bits()}, data); err != nil {
		return fault.Invalidf("the data of %q: %v", key, err)
	}
	return nil
}

// applyView makes a texture or a sampler of what bind has put in args.
func applyView(k *weft.Kernel, b C.weft_binding, v C.weft_view, args weft.Args) error {
	key := C.GoString(b.key)
	resource, _ := k.Find(key) // bind has found it.
	switch {
	case v.sampler != nil:
		args[key] = weft.Sampler(C.GoString(v.sampler))
		return nil
	case resource.Kind != weft.ReadOnlyTexture && resource.Kind != weft.WritableTexture:
		if v.format != nil || v.width != 0 {
			return fault.Invalidf("%q is a %v, not a texture", key, resource.Kind)
		}
		return nil
	}
	t := weft.Texture{
		Format: C.GoString(v.format), Width: int(v.width), Height: int(v.height), Depth: int(v.depth), Layers: int(v.layers),
		Levels: int(v.levels), FirstLevel: int(v.first_level), LevelCount: int(v.level_count), Data: args[key],
	}
	if v._type != 0 && b.buffer == 0 {
		x, err := borrow(C.weft_tensor{_type: v._type, rank: v.rank, sizes: v.sizes, data: b.data, bytes: b.bytes})
		if err != nil {
			return fault.Invalidf("the data of %q: %v", key, err)
		}
		t.Data = x
	}
	args[key] = t
	return nil
}
