package texture

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"sync"
)

// Limits. A position along an axis, with its fraction and twice over for mirroring, must fit an int32.
const (
	maxSize   = 1 << 20
	maxLevels = 21
	maxBytes  = math.MaxInt32
)

// The words of a descriptor.
const (
	sizeWord   = 0 // the width and the height of the view's first level
	slicesWord = 2 // its depth, or its layers
	levelsWord = 3
	startsWord = 4                      // the index of each level's first texel
	linearWord = startsWord + maxLevels // for sRGB, what each byte stands for
)

// DescriptorWords returns how many uint32s a texture takes among a kernel's parameters.
func (v View) DescriptorWords() int {
	if v.Format.encoding == srgb {
		return linearWord + len(linearTable())
	}
	return linearWord
}

var linearTable = sync.OnceValue(func() (table []uint32) {
	for i := range 256 {
		table = append(table, math.Float32bits(float32(fromSRGB(float64(i)/255))))
	}
	return table
})

// Layout says where a texture's texels lie, and which of its levels a shader sees. Every count is at least 1.
type Layout struct {
	Format                       Format
	Width, Height, Depth, Layers int
	Levels                       int
	FirstLevel, LevelCount       int
}

// Check returns an error unless there can be such a texture.
func (l Layout) Check() error {
	longest := max(l.Width, l.Height, l.Depth)
	switch sizes := []int{l.Width, l.Height, l.Depth, l.Layers}; {
	case min(l.Width, l.Height, l.Depth, l.Layers) < 1 || max(longest, l.Layers) > maxSize:
		return fmt.Errorf("its width, height, depth and layers are %v; each must be from 1 to %d", sizes, maxSize)
	case l.Depth > 1 && l.Layers > 1:
		return errors.New("it has both depth and layers")
	case l.Levels < 1 || l.Levels > bits.Len(uint(longest)):
		return fmt.Errorf("it has %d levels; with a side of %d it can have from 1 to %d", l.Levels, longest, bits.Len(uint(longest)))
	case l.FirstLevel < 0 || l.LevelCount < 1 || l.LevelCount > l.Levels-l.FirstLevel:
		return fmt.Errorf("it has %d levels, so not %d from level %d on", l.Levels, l.LevelCount, l.FirstLevel)
	case l.Level(0).texels() > maxBytes || l.Bytes() > maxBytes:
		return fmt.Errorf("%w: a texture of %v texels of %v; the most is %d bytes", errors.ErrUnsupported, sizes, l.Format, maxBytes)
	}
	return nil
}

// Fits returns an error unless a shader can see the texture as one of a shape.
// With one level, depth and layers are laid out alike, so either stands for the other.
func (l Layout) Fits(s Shape) error {
	fits := true
	switch {
	case s.Axes == 1 && l.Height > 1:
		fits = false
	case s.Axes == 3:
		fits = l.Layers == 1 || l.Levels == 1
	case s.Cube:
		fits = l.Width == l.Height && (l.Slices() == faces || s.Array && l.Slices()%faces == 0)
	case !s.Array:
		fits = l.Slices() == 1
	}
	if !fits || s.layered() && l.Depth > 1 && l.Levels > 1 {
		return fmt.Errorf("it is a %v, so it cannot have a width of %d, a height of %d, a depth of %d and %d layers",
			s, l.Width, l.Height, l.Depth, l.Layers)
	}
	return nil
}

// Slices returns the depth, or the layers.
func (l Layout) Slices() int { return l.Depth * l.Layers }

func (l Layout) texels() int { return l.Width * l.Height * l.Slices() }

// Level returns one level as a texture by itself.
func (l Layout) Level(n int) Layout {
	return Layout{
		Format: l.Format, Width: max(l.Width>>n, 1), Height: max(l.Height>>n, 1), Depth: max(l.Depth>>n, 1),
		Layers: l.Layers, Levels: 1, LevelCount: 1,
	}
}

// Offset returns the byte at which a level starts.
func (l Layout) Offset(level int) (offset int) {
	for n := range level {
		offset += l.Level(n).texels() * l.Format.bytes
	}
	return offset
}

// Bytes returns the size of all the levels.
func (l Layout) Bytes() int { return l.Offset(l.Levels) }

// View returns what a kernel must be compiled for.
func (l Layout) View() View { return View{Format: l.Format, OneLevel: l.LevelCount == 1} }

// Descriptor returns the words that a kernel reads.
func (l Layout) Descriptor() []uint32 {
	first := l.Level(l.FirstLevel)
	words := make([]uint32, linearWord)
	words[sizeWord] = uint32(first.Width)
	words[sizeWord+1] = uint32(first.Height)
	words[slicesWord] = uint32(first.Slices())
	words[levelsWord] = uint32(l.LevelCount)
	for n := range l.LevelCount {
		words[startsWord+n] = uint32(l.Offset(l.FirstLevel+n) / l.Format.bytes)
	}
	if l.Format.encoding == srgb {
		words = append(words, linearTable()...)
	}
	return words
}
