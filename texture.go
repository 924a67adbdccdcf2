package weft

import (
	"errors"
	"image"

	"github.com/weft/weft/internal/userkernel"
	"github.com/weft/weft/internal/userkernel/texture"
	"github.com/weft/weft/tensor"
)

// Texture says how a kernel is to see some data as texels. The shader's declaration gives its kind, such as 2-D or cube.
// The bytes are each mip level in turn, as [depth or layers][height][width] with no padding, so a level is also a tensor.
//
// A picture or a tensor can be bound without a Texture, which is the same as one that has only Data.
type Texture struct {
	// Format is in GLSL's spelling, such as "rgba8", "rgba8_srgb" or "r11f_g11f_b10f", or in DXGI's, such as
	// "R16G16_FLOAT". If it is empty, [KernelOptions] gives it, or else the data does, or else the module.
	Format string
	// A count that is 0 is taken from Data if that has sizes, and is otherwise 1. A cube has six layers.
	Width, Height, Depth, Layers int
	Levels                       int
	// The shader sees LevelCount levels from FirstLevel on; with 0, all of those. It writes only the first.
	FirstLevel, LevelCount int
	// Data is one of:
	//
	//   - an image.Image, which is "rgba8", or "rgba16" if it has 16 bits;
	//   - a tensor of [height, width, channels], after an axis for depth or layers if there are any;
	//   - a slice of those, one for each level;
	//   - bytes, in any form that [Args] takes;
	//   - in a graph an expression, and in a job a buffer's use.
	//
	// Pictures and tensors on the host are converted to Format, and [Kernel.Run] converts what the kernel writes back.
	Data any
}

// Sampler is a sampler's settings, with commas between, such as "linear,wrap". Later ones override earlier ones.
//
//	point, linear                             all the filters; point is the default
//	min=, mag=, mip=                          one of them
//	clamp, wrap, mirror, mirror_once, border  all the address modes; clamp is the default
//	u=, v=, w=                                one of them
//	color=R:G:B:A                             the border's; zeros by default
//	compare=                                  never, less, equal, less_equal, greater, not_equal, greater_equal or always
//	bias=, min_lod=, max_lod=                 what is added to the level of detail, and its limits
//
// A kernel is compiled again for each set of formats and samplers that it is dispatched with.
type Sampler string

// Level returns the view of one mip level of t.
func (t Texture) Level(n int) Texture {
	t.FirstLevel = n
	t.LevelCount = 1
	return t
}

func (t Texture) layout() (texture.Layout, error) {
	layout, err := userkernel.Texture(t).Layout()
	return layout, classify(err)
}

// Bytes returns the size of all of t's levels, or 0 if its format or its counts are wrong, which binding it reports.
func (t Texture) Bytes() int {
	layout, err := t.layout()
	if err != nil {
		return 0
	}
	return layout.Bytes()
}

// Desc returns t's first level as a tensor: [height, width, channels], after an axis for depth or layers if there are
// several. Channels that are packed into a word are one. It is the zero Desc if t's format or its counts are wrong.
func (t Texture) Desc() tensor.Desc {
	layout, err := t.layout()
	if err != nil {
		return tensor.Desc{}
	}
	return layout.Level(t.FirstLevel).Desc()
}

// NewTexture returns t with its format and counts filled in, and with a new *[Buffer] as its Data. That
// holds what t.Data has on the host, or zeros if it is nil. Close the texture when it is no longer needed.
func (d *Device) NewTexture(t Texture) (Texture, error) {
	t, data, err := t.onHost()
	if err != nil {
		return Texture{}, about("the texture", err)
	}
	buffer, err := d.NewBuffer(len(data), DeviceMemory)
	if err != nil {
		return Texture{}, err
	}
	if err := buffer.Write(0, data); err != nil {
		return Texture{}, errors.Join(err, buffer.Close())
	}
	t.Data = buffer
	return t, nil
}

// onHost fills t in, and returns the bytes of all its levels.
func (t Texture) onHost() (_ Texture, data []byte, err error) {
	filled, err := userkernel.Binding{}.Texture(t)
	if err != nil {
		return t, nil, classify(err)
	}
	t = Texture(filled)
	if t.Data == nil {
		return t, make([]byte, t.Bytes()), nil
	}
	data, _, err = userkernel.HostBytes(t.Data)
	if err == nil && len(data) != t.Bytes() {
		return t, nil, t.wrongSize(len(data))
	}
	return t, data, classify(err)
}

func (t Texture) wrongSize(bytes int) error {
	return invalid("it has %d bytes, and its format, sizes and levels call for %d", bytes, t.Bytes())
}

// Close closes the buffer of a texture that [Device.NewTexture] made.
func (t Texture) Close() error {
	buffer, ok := t.Data.(*Buffer)
	if !ok || buffer == nil {
		return invalid("the texture's Data is a %T; only a buffer can be closed", t.Data)
	}
	return buffer.Close()
}

// firstLevel returns a copy of the bytes of t's first level.
func (t Texture) firstLevel() (level texture.Layout, data []byte, err error) {
	var all []byte
	r, onDevice := asRange(t.Data)
	if !onDevice {
		if t, all, err = t.onHost(); err != nil {
			return level, nil, err
		}
	}
	layout, err := t.layout()
	if err != nil {
		return level, nil, err
	}
	level = layout.Level(t.FirstLevel)
	data = make([]byte, level.Bytes())
	switch start := layout.Offset(t.FirstLevel); {
	case !onDevice:
		copy(data, all[start:])
	case r.Buffer == nil || r.size() < layout.Bytes():
		err = invalid("it is %v, and its format, sizes and levels call for %d bytes", r, layout.Bytes())
	default:
		err = r.Buffer.Read(r.Offset+start, data)
	}
	return level, data, err
}

// Tensor returns a copy of t's first level on the host, as [Texture.Desc] describes it.
func (t Texture) Tensor() (*tensor.Tensor, error) {
	level, data, err := t.firstLevel()
	if err != nil {
		return nil, about("the texture", err)
	}
	return tensor.FromBytes(level.Desc().Type, level.Desc().Sizes, data)
}

// Image returns a copy of t's first level, with its depth or layers one below another. It is grey if the
// format has one channel, and has 16 bits if the format has more than 8. Floats are clamped to between 0 and 1.
func (t Texture) Image() (image.Image, error) {
	level, data, err := t.firstLevel()
	if err != nil {
		return nil, about("the texture", err)
	}
	picture := level.NewPicture()
	texture.UnpackPicture(picture, data, level.Format)
	return picture, nil
}
