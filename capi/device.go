package main

// #include "bridge.h"
import "C"

import "github.com/weft/weft"

func describeAdapter(a weft.Adapter, into *C.weft_adapter) {
	setText(into.id[:], a.ID)
	setText(into.name[:], a.Name)
	into.memory_bytes = C.uint64_t(a.MemoryBytes)
}

//export weft_adapters
func weft_adapters(adapters *C.weft_adapter, capacity C.size_t, count *C.size_t) C.weft_status {
	return call(func() error {
		space, err := array("adapters", adapters, capacity)
		if err != nil {
			return err
		} else if count == nil {
			return isNull("count")
		}
		all, _ := weft.Adapters()
		for i := range min(len(all), len(space)) {
			describeAdapter(all[i], &space[i])
		}
		*count = C.size_t(len(all))
		return nil
	})
}

//export weft_device_open
func weft_device_open(name *C.const_char, threads C.int32_t, device *C.weft_device) C.weft_status {
	return create(device, func() (*weft.Device, error) {
		return weft.Open(weft.WithAdapter(C.GoString(name)), weft.WithThreads(int(threads)))
	})
}

//export weft_device_adapter
func weft_device_adapter(device C.weft_device, adapter *C.weft_adapter) C.weft_status {
	return use("device", device, func(d *weft.Device) error {
		if adapter == nil {
			return isNull("adapter")
		}
		describeAdapter(d.Adapter(), adapter)
		return nil
	})
}
