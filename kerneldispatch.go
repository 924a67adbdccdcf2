package weft

import (
	"bytes"
	"errors"
	"slices"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/lifetime"
	"github.com/weft/weft/internal/userkernel"
)

// Args binds a kernel's resources, each by one of its keys; see [Binding]. A value is one of:
//
//   - a [Range] that starts at a multiple of [TensorAlignment], or a *[Buffer];
//   - a *tensor.Tensor on the host;
//   - a slice, a pointer or a plain value, made of numbers, arrays and structs. Its
//     bytes are taken as Go lays them out, so pad structs to match the shader's;
//   - for a texture, a [Texture], an image.Image, or a tensor of [height, width, channels];
//   - for a sampler, a [Sampler].
//
// Host data of float64, int64 or int is converted if the shader declares numbers of one other type, and float16 if
// it declares float32. It is an error if a number does not fit, if the kernel writes the resource, or if that mixes
// narrower types. A constant buffer, or push constants, must reach to the end of the last member.
type Args map[string]any

// DispatchKernel records a run of k for the given counts of groups along x, y
// and z. Data from the host is copied now, so it suits only what k does not write.
func (l *CommandList) DispatchKernel(k *Kernel, groups [3]int, args Args) error {
	return l.record(func() (step, error) { return k.step(l.Device(), groups, nil, args) })
}

// DispatchIndirect is DispatchKernel with counts of groups that are read when the
// command runs, as three uint32s. Each may be up to 2³¹-1.
func (l *CommandList) DispatchIndirect(k *Kernel, counts Range, args Args) error {
	return l.record(func() (step, error) { return k.step(l.Device(), [3]int{}, &counts, args) })
}

// argument is a range, or else data to upload.
type argument struct {
	Range
	data []byte
}

func (a argument) bytes() int {
	if a.Buffer == nil {
		return len(a.data)
	}
	return a.size()
}

func asRange(value any) (r Range, ok bool) {
	if buffer, ok := value.(*Buffer); ok {
		return buffer.All(), true
	}
	r, ok = value.(Range)
	return r, ok
}

func (k *Kernel) step(d *Device, groups [3]int, counts *Range, args Args) (s step, err error) {
	if k == nil {
		return s, invalid("the kernel is nil")
	} else if err := k.checkOn(d); err != nil {
		return s, err
	}
	err = k.life.Do(func() error {
		s, err = k.describe(groups, counts, args)
		return err
	})
	return s, about(k, err)
}

func (k *Kernel) describe(groups [3]int, counts *Range, args Args) (s step, err error) {
	s, loaded := step{name: k.String(), objects: []*lifetime.Object{k.life}}, userkernel.Of(k)
	var countsSpan backend.Span
	if counts != nil {
		if err := counts.check(k.Device(), 12, 4); err != nil {
			return s, about("the counts of groups", err)
		}
		counts.Size = 12
		s.uses, countsSpan = append(s.uses, use{"the counts of groups", *counts, false}), counts.span()
	}
	keys, err := userkernel.Match(loaded.Bindings, args)
	if err != nil {
		return s, classify(err)
	}
	arguments, sizes, ranges := make([]argument, len(keys)), make([]int, len(keys)), make([]backend.Span, len(keys))
	var views userkernel.Views
	var push []byte
	for i, b := range loaded.Bindings {
		if !b.Used() {
			continue
		}
		value, err := views.Take(b, args[keys[i]])
		if err != nil {
			return s, about(b, classify(err))
		} else if BindingKind(b.Kind) == SamplerState {
			continue
		}
		if arguments[i], err = k.argument(keys[i], value); err != nil {
			return s, about(b, err)
		} else if arguments[i].Buffer != nil {
			s.uses = append(s.uses, use{b.String(), arguments[i].Range, b.Written})
		}
		sizes[i], ranges[i] = arguments[i].bytes(), arguments[i].span()
		if BindingKind(b.Kind) == PushConstants && loaded.IsNative() {
			if arguments[i].Buffer != nil {
				return s, about(b, invalid("a Native kernel takes push constants from the host, not from a buffer"))
			}
			push = loaded.Push(arguments[i].data)
		}
	}
	variant := userkernel.Variant{Indirect: counts != nil, Aliased: loaded.NeedsAliased(ranges)}
	if loaded, err = k.variants.Get(variant, views); err != nil {
		return s, classify(err)
	}
	parameters, err := loaded.Parameters(groups, sizes)
	if err == nil {
		parameters, err = views.Describe(loaded.Compiled, parameters, sizes)
	}
	if err != nil {
		return s, classify(err)
	}
	s.commands = func(r *recorded) (commands []backend.Command, err error) {
		all := append(slices.Clone(arguments), argument{data: parameters}, argument{data: make([]byte, countsSpan.Size)})
		spans, err := upload(r, all)
		if err != nil {
			return nil, err
		}
		n := len(arguments)
		if counts != nil { // The kernel may overwrite its own counts, and they need not be aligned.
			commands = append(commands, backend.Copy{To: spans[n+1], From: countsSpan})
		}
		dispatch := loaded.Dispatch(groups, spans[n], spans[n+1], spans[:n])
		dispatch.Push = push
		return append(commands, dispatch), nil
	}
	return s, nil
}

func (k *Kernel) argument(key string, value any) (argument, error) {
	if r, ok := asRange(value); ok {
		return argument{Range: r}, r.check(k.Device(), 0, TensorAlignment)
	}
	b, err := userkernel.Resolve(userkernel.Of(k).Bindings, key)
	if err != nil {
		return argument{}, classify(err)
	}
	data, _, err := b.Data(value)
	if err == nil && b.Written {
		err = errors.New("the kernel writes it, so in a command list it needs a buffer")
	}
	return argument{data: bytes.Clone(data)}, classify(err)
}

// upload returns the span of each argument. Those from the host share one allocation.
func upload(r *recorded, arguments []argument) ([]backend.Span, error) {
	var data []byte
	spans := make([]backend.Span, len(arguments))
	for i, a := range arguments {
		spans[i] = backend.Span{Offset: len(data), Size: len(a.data)}
		data = append(append(data, a.data...), make([]byte, -len(a.data)&(ResourceAlignment-1))...)
	}
	scratch, err := r.scratch(len(data))
	if err != nil {
		return nil, err
	}
	for i, a := range arguments {
		if spans[i].Memory = scratch.Memory; a.Buffer != nil {
			spans[i] = a.span()
		}
	}
	return spans, r.device.Write(scratch, data)
}
