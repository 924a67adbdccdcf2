package weft_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/weft/weft"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func ExampleOpen() {
	dev, err := weft.Open(weft.WithAdapter("cpu"), weft.WithMaxLevel(weft.Level5_0))
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	fmt.Println(dev.Adapter().ID, dev.FeatureLevel(), dev.Supports(tensor.Int4))
	// Output: cpu:0 5_0 false
}

// The explicit layer from end to end: square four numbers.
func Example() {
	dev := must(weft.Open())
	defer dev.Close()

	desc := tensor.Describe(tensor.Float32, 4)
	multiply := must(dev.NewOperator(op.Multiply{}, []tensor.Desc{desc, desc}, []tensor.Desc{desc}))
	compiled := must(multiply.Compile(0))
	defer compiled.Close()

	// This operator's BindingProperties are 0, so only its tensors need binding.
	buffer := must(dev.NewBuffer(2*desc.Bytes(), weft.DeviceMemory))
	defer buffer.Close()
	input, output := buffer.Slice(0, desc.Bytes()), buffer.Slice(desc.Bytes(), desc.Bytes())
	setup, table := must(dev.NewBindingTable(must(dev.NewInitializer(compiled)))), must(dev.NewBindingTable(compiled))
	list := must(dev.NewCommandList(weft.OneTime))
	defer list.Close()

	values := tensor.Vector[float32](1, 2, 3, 4)
	err := errors.Join(
		buffer.Write(input.Offset, values.Bytes()),
		table.BindInputs(input, input), table.BindOutputs(output),
		list.Begin(), list.Dispatch(setup), list.Barrier(), list.Dispatch(table), list.End(),
	)
	fence := must(list.Submit(context.Background()))
	err = errors.Join(err, fence.Wait(context.Background()), buffer.Read(output.Offset, values.Bytes()))
	fmt.Println(values, err)
	// Output: float32[4]{1 4 9 16} <nil>
}

func ExampleWithD3D12Device() {
	var device, queue, resource uintptr // an ID3D12Device, and an ID3D12CommandQueue and an ID3D12Resource of it

	dev, err := weft.Open(weft.WithD3D12Device(device, queue))
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	buffer, err := dev.ImportD3D12Resource(resource)
	if err != nil {
		log.Print(err)
		return
	}
	defer buffer.Close()
	fmt.Println(buffer.Size())
}
