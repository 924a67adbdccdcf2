package main

import (
	"bytes"
	"fmt"
	"image"
	_ "image/jpeg" // for image.Decode
	"image/png"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/atomicfile"
)

// levelKey matches the key of one mip level of a texture, such as t0@2.
var levelKey = regexp.MustCompile(`^(.+)@(\d{1,2})$`)

func splitLevel(key string) (resource string, level int) {
	match := levelKey.FindStringSubmatch(key)
	if match == nil {
		return key, 0
	}
	level, _ = strconv.Atoi(match[2])
	return match[1], level
}

func isTexture(k *weft.Kernel, key string) bool {
	resource, _ := splitLevel(key)
	b, err := k.Find(resource)
	return err == nil && (b.Kind == weft.ReadOnlyTexture || b.Kind == weft.WritableTexture)
}

// kernelArgs puts the levels of each texture together, and adds the samplers.
func kernelArgs(k *weft.Kernel, bound map[string]any, samplers map[string]string) (weft.Args, error) {
	args := weft.Args{}
	for _, key := range slices.Sorted(maps.Keys(bound)) {
		if !isTexture(k, key) {
			args[key] = bound[key]
			continue
		}
		resource, level := splitLevel(key)
		levels, _ := args[resource].([]any)
		levels = append(levels, make([]any, max(level+1-len(levels), 0))...)
		if levels[level] != nil {
			return nil, fmt.Errorf("level %d of %q is bound twice", level, resource)
		}
		levels[level] = bound[key]
		args[resource] = levels
	}
	for key, value := range args {
		if levels, ok := value.([]any); ok && slices.Contains(levels, nil) {
			return nil, fmt.Errorf("%q has a level %d, and lacks level %d", key, len(levels)-1, slices.Index(levels, nil))
		}
	}
	for key, settings := range samplers {
		if b, err := k.Find(key); err != nil {
			return nil, err
		} else if b.Kind != weft.SamplerState {
			return nil, fmt.Errorf("%q is a %v, not a sampler", key, b.Kind)
		} else if args[key] != nil {
			return nil, fmt.Errorf("%q is a sampler, so it takes no file", key)
		}
		args[key] = weft.Sampler(settings)
	}
	return args, nil
}

func isPictureFile(file string) bool {
	return slices.Contains([]string{".png", ".jpg", ".jpeg"}, strings.ToLower(filepath.Ext(file)))
}

// picture is an image file's pixels, in a form that can hold whatever a kernel writes.
type picture struct {
	image.Image
	hasAlpha bool // in the file
}

// maxPixels fills the largest texture of four bytes a texel.
const maxPixels = 1 << 29

func readPicture(file string) (picture, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return picture{}, err
	}
	if size, _, err := image.DecodeConfig(bytes.NewReader(data)); err == nil && size.Width*size.Height >= maxPixels {
		return picture{}, fmt.Errorf("%s: it has %d by %d pixels, which is more than a texture holds", file, size.Width, size.Height)
	}
	decoded, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return picture{}, fmt.Errorf("%s: %w", file, err)
	}
	switch decoded.(type) {
	case *image.NRGBA, *image.NRGBA64:
		return picture{decoded, true}, nil
	case *image.Gray, *image.Gray16:
		return picture{decoded, false}, nil
	}
	palette, isPaletted := decoded.(*image.Paletted)
	plain, err := weft.Texture{Data: decoded}.Image()
	return picture{plain, isPaletted && !palette.Opaque()}, err
}

// Opaque tells package png whether to leave alpha out.
func (p picture) Opaque() bool { return !p.hasAlpha }

// save writes a PNG file with the channels and the bits of the one that was read.
func (p picture) save(file string) error {
	if !p.hasAlpha {
		switch plain := p.Image.(type) {
		case *image.NRGBA: // The colours must not be multiplied by an alpha that is dropped.
			p.Image = &image.RGBA{Pix: plain.Pix, Stride: plain.Stride, Rect: plain.Rect}
		case *image.NRGBA64:
			p.Image = &image.RGBA64{Pix: plain.Pix, Stride: plain.Stride, Rect: plain.Rect}
		}
	}
	return atomicfile.Write(file, func(w io.Writer) error { return png.Encode(w, p) })
}
