package main

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"unsafe"

	"github.com/weft/weft"
	"github.com/weft/weft/hub"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// weft_type has the numbers of tensor.DType; this does not compile otherwise.
var _ = [1]struct{}{}[C.WEFT_UINT2-tensor.Uint2]

type model struct {
	*onnx.Model
	inputs, outputs []C.weft_port
	memory          arena
}

func (m *model) describe(ports []onnx.Port) []C.weft_port {
	described := allocate[C.weft_port](&m.memory, len(ports))
	for i, p := range ports {
		into := &described[i]
		into.name, into._type = m.memory.text(p.Name), C.weft_type(p.Desc.Type)
		into.rank, into.sizes = C.int32_t(len(p.Desc.Sizes)), m.memory.sizes(p.Desc.Sizes)
		if p.AnyShape {
			into.rank = -1
		}
		if p.Optional {
			into.optional = 1
		}
	}
	return described
}

func (m *model) Close() error {
	err := m.Model.Close()
	if !errors.Is(err, weft.ErrBusy) {
		m.memory.free()
	}
	return err
}

//export weft_model_load
func weft_model_load(device C.weft_device, path *C.const_char, handle *C.weft_model) C.weft_status {
	return loadModel(device, path, handle)
}

//export weft_model_load_seeded
func weft_model_load_seeded(device C.weft_device, path *C.const_char, seed C.uint64_t, handle *C.weft_model) C.weft_status {
	return loadModel(device, path, handle, onnx.WithSeed(uint64(seed)))
}

//export weft_model_load_with_precision
func weft_model_load_with_precision(
	device C.weft_device, path, precision *C.const_char, seed *C.const_uint64, handle *C.weft_model,
) C.weft_status {
	options := []onnx.Option{onnx.WithPrecision(weft.Precision(C.GoString(precision)))}
	if seed != nil {
		options = append(options, onnx.WithSeed(uint64(*seed)))
	}
	return loadModel(device, path, handle, options...)
}

func loadModel(device C.weft_device, path *C.const_char, handle *C.weft_model, options ...onnx.Option) C.weft_status {
	return createFrom("device", device, handle, func(d *weft.Device) (*model, error) {
		if path == nil {
			return nil, isNull("path")
		}
		file, err := hub.Fetch(context.Background(), C.GoString(path), nil)
		if err != nil {
			return nil, err
		}
		loaded, err := onnx.Load(d, file, options...)
		if err != nil {
			return nil, err
		}
		m := &model{Model: loaded}
		m.inputs, m.outputs = m.describe(loaded.Inputs()), m.describe(loaded.Outputs())
		return m, nil
	})
}

//export weft_model_inputs
func weft_model_inputs(handle C.weft_model, ports **C.const_port, count *C.size_t) C.weft_status {
	return use("model", handle, func(m *model) error { return giveArray(m.inputs, ports, count) })
}

//export weft_model_outputs
func weft_model_outputs(handle C.weft_model, ports **C.const_port, count *C.size_t) C.weft_status {
	return use("model", handle, func(m *model) error { return giveArray(m.outputs, ports, count) })
}

// result is the outputs of a run. Their elements stay on Go's heap, pinned.
type result struct {
	outputs []C.weft_tensor
	memory  arena
	pinned  runtime.Pinner
}

func newResult(names []string, outputs map[string]*tensor.Tensor) *result {
	r := &result{}
	r.outputs = allocate[C.weft_tensor](&r.memory, len(names))
	for i, name := range names {
		x := outputs[name]
		into := &r.outputs[i]
		into.name, into._type = r.memory.text(name), C.weft_type(x.DType())
		into.rank, into.sizes = C.int32_t(len(x.Shape())), r.memory.sizes(x.Shape())
		if data := x.Bytes(); len(data) > 0 {
			r.pinned.Pin(&data[0])
			into.data, into.bytes = unsafe.Pointer(&data[0]), C.size_t(len(data))
		}
	}
	return r
}

func (r *result) Close() error {
	r.memory.free()
	r.pinned.Unpin()
	return nil
}

// borrow returns a tensor over the caller's memory.
func borrow(x C.weft_tensor) (*tensor.Tensor, error) {
	if x.rank < 0 || x._type > math.MaxUint8 {
		return nil, fmt.Errorf("its rank is %d and its type %d; they must be a count and a weft_type", x.rank, x._type)
	}
	sizes, err := array("sizes", x.sizes, C.size_t(x.rank))
	data, dataErr := array("data", (*byte)(x.data), x.bytes)
	if err = errors.Join(err, dataErr); err != nil {
		return nil, err
	}
	shape := make([]int, len(sizes))
	for i, size := range sizes {
		shape[i] = int(size)
	}
	return tensor.FromBytes(tensor.DType(x._type), shape, data)
}

//export weft_model_run
func weft_model_run(handle C.weft_model, inputs *C.const_tensor, count C.size_t, made *C.weft_result) C.weft_status {
	return createFrom("model", handle, made, func(m *model) (*result, error) {
		given, err := array("inputs", inputs, count)
		if err != nil {
			return nil, err
		}
		byName := map[string]*tensor.Tensor{}
		for _, x := range given {
			name := C.GoString(x.name)
			if byName[name] != nil {
				return nil, fault.Invalidf("input %q is given twice", name)
			} else if byName[name], err = borrow(x); err != nil {
				return nil, fault.Invalidf("input %q: %v", name, err)
			}
		}
		outputs, err := m.Run(context.Background(), byName)
		if err != nil {
			return nil, err
		}
		return newResult(m.OutputNames(outputs), outputs), nil
	})
}

//export weft_result_outputs
func weft_result_outputs(handle C.weft_result, outputs **C.const_tensor, count *C.size_t) C.weft_status {
	return use("result", handle, func(r *result) error { return giveArray(r.outputs, outputs, count) })
}
