package userkernel

import (
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/weft/weft/internal/userkernel/spirvreader"
	"github.com/weft/weft/internal/userkernel/texture"
)

// Views collects the textures and samplers of one dispatch. The zero value has none.
type Views struct {
	bound   texture.Bound
	layouts map[int]texture.Layout // by Binding.Index
	exact   map[int]bool           // the data is the host's, so that any more of it is a mistake
}

// Take returns the data of a value that is bound to b, and notes the rest of a texture. A sampler has no data.
func (v *Views) Take(b Binding, value any) (data any, err error) {
	if v.layouts == nil {
		v.bound = texture.Bound{Views: map[int]texture.View{}, Samplers: map[int]texture.Sampler{}}
		v.layouts = map[int]texture.Layout{}
		v.exact = map[int]bool{}
	}
	text := reflect.ValueOf(value)
	switch {
	case b.Kind == spirvreader.Sampler && text.Kind() != reflect.String:
		return nil, fmt.Errorf(`it is a sampler, so it needs settings such as "linear,wrap", not a %T`, value)
	case b.Kind == spirvreader.Sampler:
		v.bound.Samplers[b.Index], err = texture.ParseSampler(text.String())
		return nil, err
	case !b.Kind.IsTexture() && text.Kind() == reflect.String:
		return nil, fmt.Errorf("it is a %v, not a sampler", b.Kind)
	case !b.Kind.IsTexture():
		return value, nil
	}
	t, err := b.Texture(value)
	if err != nil {
		return nil, err
	}
	layout, _ := t.Layout() // Texture has checked it.
	if err := layout.Fits(b.Shape); err != nil {
		return nil, err
	} else if !layout.Format.Suits(b.Class) {
		return nil, fmt.Errorf("the shader reads it as %v, so its format cannot be %v", b.Class, layout.Format)
	}
	v.layouts[b.Index] = layout
	v.bound.Views[b.Index] = layout.View()
	_, _, notOnHost := HostBytes(t.Data)
	v.exact[b.Index] = notOnHost == nil
	return t.Data, nil
}

// key is the same for dispatches that can share a kernel, and "" if there is no texture or sampler.
func (v Views) key() string {
	if len(v.bound.Views)+len(v.bound.Samplers) == 0 {
		return ""
	}
	return fmt.Sprint(v.bound)
}

// For returns the kernel that suits the views of a dispatch.
func (c *Compiled) For(views Views) (*Compiled, error) {
	if views.key() == "" {
		return c, nil
	}
	source := c.source
	source.bound = views.bound
	return source.Compile(c.target)
}

// Describe adds the textures' descriptors to what c.Parameters has made of sizes.
func (v Views) Describe(c *Compiled, parameters []byte, sizes []int) ([]byte, error) {
	for i, b := range c.Bindings {
		layout, isTexture := v.layouts[b.Index]
		if !isTexture || !b.Used() {
			continue
		}
		if sizes[i] < layout.Bytes() || v.exact[b.Index] && sizes[i] > layout.Bytes() {
			return nil, fmt.Errorf("%v has %d bytes, and its format, sizes and levels call for %d", b, sizes[i], layout.Bytes())
		}
		descriptor, err := binary.Append(nil, binary.LittleEndian, layout.Descriptor())
		if err != nil {
			return nil, err
		}
		parameters = withWords(parameters, b.Descriptor, descriptor)
	}
	return parameters, nil
}
