package userkernel

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/draw"
	"reflect"

	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/internal/userkernel/texture"
	"github.com/weft/weft/tensor"
)

// Texture is weft.Texture, to which it converts.
type Texture struct {
	Format                       string
	Width, Height, Depth, Layers int
	Levels                       int
	FirstLevel, LevelCount       int
	Data                         any
}

// AsTexture returns a weft.Texture, or one that is pointed at, as it is.
// Any other value becomes the Data of one that says nothing more.
func AsTexture(value any) Texture {
	if v := reflect.Indirect(reflect.ValueOf(value)); v.Kind() == reflect.Struct && v.CanConvert(reflect.TypeFor[Texture]()) {
		return v.Convert(reflect.TypeFor[Texture]()).Interface().(Texture)
	}
	return Texture{Data: value}
}

// Layout checks a texture that has its format and its width, and fills in the counts that are left out.
func (t Texture) Layout() (texture.Layout, error) {
	if t.Format == "" || t.Width == 0 {
		return texture.Layout{}, errors.New("a texture needs a format and a width, or a picture or a tensor that gives them")
	}
	format, err := texture.ParseFormat(t.Format)
	if err != nil {
		return texture.Layout{}, err
	}
	l := texture.Layout{
		Format: format, Width: t.Width, Height: cmp.Or(t.Height, 1), Depth: cmp.Or(t.Depth, 1),
		Layers: cmp.Or(t.Layers, 1), Levels: cmp.Or(t.Levels, 1), FirstLevel: t.FirstLevel,
	}
	l.LevelCount = cmp.Or(t.LevelCount, l.Levels-t.FirstLevel)
	return l, l.Check()
}

// levels returns the pictures and tensors in Data, one for each level. There are none if Data is only bytes.
func (t Texture) levels() (levels []any, err error) {
	switch v := reflect.ValueOf(t.Data); {
	case !v.IsValid():
	case isLevel(v.Type()):
		levels = []any{t.Data}
	case v.Kind() == reflect.Slice && (v.Type().Elem().Kind() == reflect.Interface || isLevel(v.Type().Elem())):
		if v.Len() == 0 {
			return nil, errors.New("it has no levels")
		}
		for i := range v.Len() {
			levels = append(levels, v.Index(i).Interface())
		}
	}
	for _, level := range levels {
		if v := reflect.ValueOf(level); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
			return nil, errors.New("it is nil")
		}
	}
	if desc, ok := descOf(t.Data); ok && len(desc.Sizes) == 1 && t.Width != 0 {
		return nil, nil
	}
	return levels, nil
}

// described is a tensor, or an expression in a graph.
type described interface{ Desc() tensor.Desc }

func isLevel(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[image.Image]()) || t.Implements(reflect.TypeFor[described]()) ||
		t == reflect.TypeFor[tensor.Desc]()
}

func descOf(value any) (tensor.Desc, bool) {
	if x, ok := value.(described); ok {
		return x.Desc(), true
	}
	desc, ok := value.(tensor.Desc)
	return desc, ok
}

func (b Binding) arrayOf(level any) (texture.Array, error) {
	if picture, ok := level.(image.Image); ok {
		return texture.ArrayOfPicture(picture), nil
	} else if desc, ok := descOf(level); ok {
		return texture.ArrayOf(desc, b.Shape)
	}
	return texture.Array{}, fmt.Errorf("a level is a %T; it must be a picture or a tensor", level)
}

// Texture returns what a value means for texture b, with its format and sizes filled in.
// Pictures, lists of levels and tensors that need converting become a new tensor on the host.
func (b Binding) Texture(value any) (Texture, error) {
	t := AsTexture(value)
	levels, err := t.levels()
	if err != nil {
		return t, err
	}
	t.Format = cmp.Or(t.Format, b.Format)
	if levels != nil {
		first, err := b.arrayOf(levels[0])
		if err != nil {
			return t, err
		}
		b.complete(&t, first, len(levels))
		if t.Format == "" && b.DeclaredFormat == "" {
			return t, fmt.Errorf("no format gives %v as %v; use float32, or uint8 for fractions of 255", first.Type, b.Class)
		}
	}
	t.Format = cmp.Or(t.Format, b.DeclaredFormat)
	layout, err := t.Layout()
	if err != nil || levels == nil {
		return t, err
	}
	t.Data, err = b.pack(levels, layout)
	return t, err
}

// complete fills in what a texture leaves to its first level.
func (b Binding) complete(t *Texture, first texture.Array, levels int) {
	t.Width = cmp.Or(t.Width, first.Width)
	t.Height = cmp.Or(t.Height, first.Height)
	t.Levels = cmp.Or(t.Levels, levels)
	switch {
	case t.Depth != 0 || t.Layers != 0:
	case b.Shape.Axes == 3:
		t.Depth = first.Slices
	default:
		t.Layers = first.Slices
	}
	// numpy and Go make 64-bit numbers unless told otherwise, and few shaders want them.
	if declared, _ := texture.ParseFormat(b.DeclaredFormat); first.Type.Bits() == 64 && !first.Holds(declared) {
		first.Type = narrowed(first.Type, b.Class)
	}
	own, ok := first.Format(b.Class)
	if !ok && b.Shape.Axes == 0 { // No shader has a say yet.
		own, ok = first.Format(texture.Unsigned)
	}
	if ok {
		t.Format = cmp.Or(t.Format, own.String())
	}
}

// narrowed returns the type of 32 bits for numbers of 64. Integers get the sign that the shader reads them with.
func narrowed(t tensor.DType, class texture.Class) tensor.DType {
	switch {
	case t == tensor.Float64:
		return tensor.Float32
	case class == texture.Unsigned, class == texture.Float && t == tensor.Uint64:
		return tensor.Uint32
	}
	return tensor.Int32
}

func (b Binding) pack(levels []any, layout texture.Layout) (any, error) {
	if len(levels) > layout.Levels {
		return nil, fmt.Errorf("it has %d levels, and data for %d", layout.Levels, len(levels))
	}
	var all []byte
	for n, level := range levels {
		a, err := b.arrayOf(level)
		if err != nil {
			return nil, err
		}
		if want := layout.Level(n); a.Width != want.Width || a.Height != want.Height || a.Slices != want.Slices() {
			return nil, fmt.Errorf("level %d is %d by %d by %d; it must be %d by %d by %d",
				n, a.Width, a.Height, a.Slices, want.Width, want.Height, want.Slices())
		}
		var data []byte
		x, isTensor := level.(*tensor.Tensor)
		switch picture, isPicture := level.(image.Image); {
		case isPicture:
			data = texture.PackPicture(picture, layout.Format)
		case layout.Levels == 1 && a.Holds(layout.Format):
			return level, nil
		case isTensor && devicetensor.StorageOf(x) == nil:
			data, err = a.Pack(x, layout.Format)
		default:
			err = fmt.Errorf("%d channels of %v are not %d levels of %v, and only what is on the host is converted",
				a.Channels, a.Type, layout.Levels, layout.Format)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, data...)
	}
	if layout.Levels > 1 {
		return tensor.Vector(append(all, make([]byte, layout.Bytes()-len(all))...)...), nil
	}
	desc := layout.Desc()
	return tensor.FromBytes(desc.Type, desc.Sizes, all)
}

// WriteBack returns the picture or tensor in a value that a kernel's stores belong in, and a function that puts them
// there once they are in packed, which Texture made of that value. Both are nil if packed has the value's own bytes.
func (b Binding) WriteBack(value any, packed Texture) (level any, write func(), err error) {
	levels, _ := AsTexture(value).levels()
	layout, _ := packed.Layout()
	x, isTensor := packed.Data.(*tensor.Tensor)
	if levels == nil || !isTensor {
		return nil, nil, nil
	} else if own, ok := levels[0].(*tensor.Tensor); ok && own == x {
		return nil, nil, nil
	}
	n := layout.FirstLevel
	if n >= len(levels) {
		return nil, nil, fmt.Errorf("the kernel writes level %d, so it needs a picture or a tensor for that level", n)
	}
	data := x.Bytes()[layout.Offset(n):layout.Offset(n+1)]
	switch level := levels[n].(type) {
	case draw.Image:
		return level, func() { texture.UnpackPicture(level, data, layout.Format) }, nil
	case *tensor.Tensor:
		a, err := b.arrayOf(level)
		return level, func() { a.Unpack(level, data, layout.Format) }, err
	}
	return nil, nil, fmt.Errorf("the kernel writes it, and a %T cannot be changed", levels[n])
}
