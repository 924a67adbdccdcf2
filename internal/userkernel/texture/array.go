package texture

import (
	"fmt"
	"slices"

	"github.com/weft/weft/tensor"
)

// Array is a tensor, seen as one level of a texture.
type Array struct {
	Type                            tensor.DType
	Slices, Height, Width, Channels int
}

// ArrayOf takes [height, width, channels], after an axis for depth or layers if there are any.
// It also takes [height, width] and [width], and for a 1-D texture [width, channels] and [layers, width, channels].
func ArrayOf(desc tensor.Desc, shape Shape) (Array, error) {
	a := Array{Type: desc.Type, Slices: 1, Height: 1, Width: 1, Channels: 1}
	axes := map[int][]*int{
		1: {&a.Width},
		2: {&a.Height, &a.Width},
		3: {&a.Height, &a.Width, &a.Channels},
		4: {&a.Slices, &a.Height, &a.Width, &a.Channels},
	}
	if shape.Axes == 1 {
		axes[2] = []*int{&a.Width, &a.Channels}
	}
	if shape.Axes == 1 && shape.Array {
		axes[3] = []*int{&a.Slices, &a.Width, &a.Channels}
	}
	for i, axis := range axes[len(desc.Sizes)] {
		*axis = desc.Sizes[i]
	}
	if axes[len(desc.Sizes)] == nil || slices.Contains(desc.Sizes, 0) || a.Channels < 1 || a.Channels > len(Texel{}) || !desc.IsFixed() {
		return a, fmt.Errorf("it is %v; a texture is [height, width, channels], with some texels of 1 to 4 channels, "+
			"after an axis for depth or layers if it has any", desc)
	}
	return a, nil
}

// Format returns the one that stores the array's elements as they are, for a shader that declares a class, if any does.
func (a Array) Format(class Class) (f Format, ok bool) {
	suffix := ""
	switch {
	case a.Type == tensor.Float16, a.Type == tensor.Float32, a.Type == tensor.Float64:
		suffix = "f"
	case !a.Type.IsInteger():
		return f, false
	case class != Float && a.Type.IsSigned():
		suffix = "i"
	case class != Float:
		suffix = "ui"
	case a.Type.IsSigned():
		suffix = "_snorm"
	}
	f = plainFormat(a.Channels, a.Type.Bits(), suffix)
	return f, f != Format{}
}

// Holds reports whether the array's bytes are texels of a format. A shader that reads
// integers unpacks them as it likes, so there any integers of a texel's size will do.
func (a Array) Holds(f Format) bool {
	stored, count := f.Stored()
	isWord := a.Channels == 1 && f.Has(1) // one integer for several channels
	if (f.Class() != Float || isWord) && a.Type.IsInteger() && a.Type.Bits() >= 8 && a.Type.Bits() < 64 {
		return a.Type.Bytes(a.Channels) == f.bytes
	}
	return a.Type == stored && a.Channels == count
}

// Desc returns a texture of one level as a tensor.
func (l Layout) Desc() tensor.Desc {
	stored, count := l.Format.Stored()
	if l.Slices() == 1 {
		return tensor.Describe(stored, l.Height, l.Width, count)
	}
	return tensor.Describe(stored, l.Slices(), l.Height, l.Width, count)
}

// Pack returns the bytes of a host tensor, which a describes, as texels of a format. They may be the tensor's own.
func (a Array) Pack(x *tensor.Tensor, to Format) ([]byte, error) {
	if a.Holds(to) {
		return x.Bytes(), nil
	}
	from, ok := a.Format(to.Class())
	if !ok || !from.Suits(to.Class()) {
		return nil, fmt.Errorf("%d channels of %v cannot be converted to %v", a.Channels, a.Type, to)
	}
	if stored, _ := to.Stored(); to.Class() != Float {
		if _, err := x.Convert(stored); err != nil { // A number does not fit.
			return nil, err
		}
	}
	return convert(x.Bytes(), from, to), nil
}

// Unpack undoes Pack.
func (a Array) Unpack(x *tensor.Tensor, data []byte, from Format) {
	if to, ok := a.Format(from.Class()); ok && !a.Holds(from) {
		data = convert(data, from, to)
	}
	copy(x.Bytes(), data)
}
