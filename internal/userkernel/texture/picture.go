package texture

import (
	"encoding/binary"
	"image"
	"image/color"
	"image/draw"

	"github.com/weft/weft/tensor"
)

// A picture has four channels, and alpha is not multiplied in. Its numbers are
// already on whatever curve it has, so they go to and from an sRGB format unchanged.

// ArrayOfPicture returns the array that holds a picture.
func ArrayOfPicture(picture image.Image) Array {
	size := picture.Bounds().Size()
	a := Array{Type: tensor.Uint8, Slices: 1, Height: size.Y, Width: size.X, Channels: len(Texel{})}
	if _, isPalette := picture.ColorModel().(color.Palette); isPalette {
		return a
	}
	switch picture.ColorModel() {
	case color.Gray16Model, color.Alpha16Model, color.RGBA64Model, color.NRGBA64Model:
		a.Type = tensor.Uint16
	}
	return a
}

// converted converts between a picture's own format and another.
func converted(data []byte, from, to Format) []byte {
	for _, f := range []*Format{&from, &to} {
		if f.encoding == srgb {
			f.encoding = unorm
		}
		f.name = ""
	}
	if from == to {
		return data
	}
	return convert(data, from, to)
}

// PackPicture returns a picture as texels of a format.
func PackPicture(picture image.Image, to Format) []byte {
	a := ArrayOfPicture(picture)
	from, _ := a.Format(to.Class())
	bounds := picture.Bounds()
	if opaque, ok := picture.(interface{ Opaque() bool }); ok && a.Type == tensor.Uint8 && opaque.Opaque() {
		plain := image.NewRGBA(bounds) // Package draw is quickest for these.
		draw.Draw(plain, bounds, picture, bounds.Min, draw.Src)
		return converted(plain.Pix, from, to)
	}
	data := make([]byte, 0, a.Width*a.Height*from.bytes)
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		for x := bounds.Min.X; x < bounds.Max.X; x++ {
			if a.Type == tensor.Uint8 {
				c := color.NRGBAModel.Convert(picture.At(x, y)).(color.NRGBA)
				data = append(data, c.R, c.G, c.B, c.A)
				continue
			}
			c := color.NRGBA64Model.Convert(picture.At(x, y)).(color.NRGBA64)
			for _, channel := range []uint16{c.R, c.G, c.B, c.A} {
				data = binary.LittleEndian.AppendUint16(data, channel)
			}
		}
	}
	return converted(data, from, to)
}

// UnpackPicture undoes PackPicture. A grey picture takes the red channel.
func UnpackPicture(picture draw.Image, data []byte, from Format) {
	a := ArrayOfPicture(picture)
	to, _ := a.Format(from.Class())
	data = converted(data, from, to)
	bounds := picture.Bounds()
	if plain, ok := picture.(*image.NRGBA); ok {
		for y := range a.Height {
			copy(plain.Pix[y*plain.Stride:], data[y*a.Width*to.bytes:][:a.Width*to.bytes])
		}
		return
	}
	for i := range a.Width * a.Height {
		texel := data[i*to.bytes:]
		channel := func(c int) uint16 { return uint16(to.fields[c].bitsAt(texel) * 0xffff / to.largest(c)) }
		c := color.NRGBA64{R: channel(0), G: channel(1), B: channel(2), A: channel(alpha)}
		switch picture.(type) {
		case *image.Gray, *image.Gray16:
			c = color.NRGBA64{R: c.R, G: c.R, B: c.R, A: 0xffff}
		}
		picture.Set(bounds.Min.X+i%a.Width, bounds.Min.Y+i/a.Width, c)
	}
}

// NewPicture returns the simplest kind of picture that holds a level, with its slices one below another.
func (l Layout) NewPicture() draw.Image {
	bounds := image.Rect(0, 0, l.Width, l.Height*l.Slices())
	isGrey := l.Format.Has(0) && !l.Format.Has(1)
	switch isDeep := l.Format.fields[0].bits > 8; {
	case isGrey && isDeep:
		return image.NewGray16(bounds)
	case isGrey:
		return image.NewGray(bounds)
	case isDeep:
		return image.NewNRGBA64(bounds)
	}
	return image.NewNRGBA(bounds)
}
