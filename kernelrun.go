package weft

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/weft/weft/internal/userkernel"
)

// Run dispatches k once and waits for it. What k writes is copied back into the slices, pointers, tensors and
// pictures that it was given. To run a kernel often, keep its data in buffers and record [CommandList.DispatchKernel].
func (k *Kernel) Run(ctx context.Context, groups [3]int, args Args) (err error) {
	if k == nil {
		return invalid("the kernel is nil")
	} else if err := k.life.Check(); err != nil {
		return err
	}
	list, err := k.Device().NewCommandList(OneTime)
	if err != nil {
		return err
	}
	results := hostResults{device: k.Device(), data: map[*Buffer][]byte{}, converted: map[any]func(){}}
	defer func() { err = errors.Join(err, list.Close(), results.close()) }()
	args = maps.Clone(args)
	for _, key := range slices.Sorted(maps.Keys(args)) {
		b, err := userkernel.Resolve(userkernel.Of(k).Bindings, key)
		switch {
		case err != nil || !b.Written: // DispatchKernel says what is wrong with it.
			continue
		case b.Kind.IsTexture():
			args[key], err = results.addTexture(b, args[key])
		default:
			args[key], err = results.add(b, args[key])
		}
		if err != nil {
			return about(k, about(key, err))
		}
	}
	if err := errors.Join(list.Begin(), list.DispatchKernel(k, groups, args), list.End()); err != nil {
		return err
	}
	if err = list.Run(ctx); err != nil && !errors.Is(err, ErrOutOfRange) {
		return err
	}
	if err := results.copyBack(); err != nil {
		return err
	}
	return err
}

// hostResults holds the buffers that stand for the host's data while a kernel writes it.
type hostResults struct {
	device    *Device
	data      map[*Buffer][]byte
	converted map[any]func() // what converts each picture or tensor back from its texture's format
}

// add returns what to bind in place of a value.
func (h hostResults) add(b userkernel.Binding, value any) (any, error) {
	if _, onDevice := asRange(value); onDevice {
		return value, nil
	}
	data, shared, err := b.Data(value)
	if err == nil && !shared {
		err = errors.New("the kernel writes it, so it needs a slice, a pointer, a tensor or a buffer")
	}
	if err != nil {
		return nil, classify(err)
	}
	if buffer, err := holderOf(h.data, data); err != nil || buffer != nil {
		return buffer, err
	}
	buffer, err := h.device.NewBuffer(len(data), DeviceMemory)
	if err != nil {
		return nil, err
	}
	h.data[buffer] = data
	return buffer, buffer.Write(0, data)
}

func (h hostResults) addTexture(b userkernel.Binding, value any) (any, error) {
	t, err := b.Texture(value)
	if err != nil {
		return nil, classify(err)
	}
	if _, onDevice := asRange(t.Data); onDevice {
		return t, nil
	}
	level, convertBack, err := b.WriteBack(value, t)
	switch {
	case err != nil:
		return nil, classify(err)
	case level != nil && !reflect.ValueOf(level).Comparable():
		return nil, invalid("the kernel writes it, so it needs a pointer, not a %T", level)
	case h.converted[level] != nil:
		return nil, invalid("the kernel writes it through two bindings, so it needs a texture on the device")
	case level != nil:
		h.converted[level] = convertBack
	}
	if data, _, err := userkernel.HostBytes(t.Data); err == nil && len(data) != Texture(t).Bytes() {
		return nil, Texture(t).wrongSize(len(data))
	}
	t.Data, err = h.add(b, t.Data)
	return t, err
}

func (h hostResults) copyBack() error {
	for buffer, data := range h.data {
		if err := buffer.Read(0, data); err != nil {
			return err
		}
	}
	for _, convertBack := range h.converted {
		convertBack()
	}
	return nil
}

func (h hostResults) close() (err error) {
	for buffer := range h.data {
		err = errors.Join(err, buffer.Close())
	}
	return err
}

// holderOf returns the buffer that stands for data already, if any does. With a second
// buffer, copying one back would undo what the kernel wrote to the other.
func holderOf(results map[*Buffer][]byte, data []byte) (*Buffer, error) {
	address := func(data []byte) uintptr { return reflect.ValueOf(data).Pointer() }
	for buffer, other := range results {
		start := max(address(data), address(other))
		end := min(address(data)+uintptr(len(data)), address(other)+uintptr(len(other)))
		if start >= end {
			continue
		} else if len(data) != len(other) || address(data) != address(other) {
			return nil, invalid("it partly overlaps other data that the kernel writes; bind ranges of one buffer instead")
		}
		return buffer, nil
	}
	return nil, nil
}
