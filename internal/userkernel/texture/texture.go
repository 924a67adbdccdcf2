// Package texture writes textures and samplers in kernel IR, over plain buffers, for every reader of shaders.
// Rules and section numbers are those of the Direct3D 11.3 Functional Specification.
//
// A texture's bytes are its mip levels in turn, each as [slice][row][column] with no padding. A kernel is
// compiled for the formats and samplers that are bound, and reads sizes from a descriptor among its parameters.
package texture

import (
	"fmt"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Shape is the kind of texture that a shader declares. The zero Shape is no texture.
type Shape struct {
	Axes  int  `json:"axes,omitempty"` // 1, 2 or 3; 2 for a cube
	Array bool `json:"array,omitempty"`
	Cube  bool `json:"cube,omitempty"`
}

func (s Shape) String() string {
	name := fmt.Sprint(s.Axes, "-D texture")
	if s.Cube {
		name = "cube texture"
	}
	if s.Array {
		return name + " array"
	}
	return name
}

// layered reports whether texels have a layer. Each face of a cube is one.
func (s Shape) layered() bool { return s.Array || s.Cube }

// Indices returns how many integers name a texel: one for each axis, and then the layer.
func (s Shape) Indices() int {
	if s.layered() {
		return s.Axes + 1
	}
	return s.Axes
}

// Directions returns how many of a sample's coordinates are no layer.
func (s Shape) Directions() int {
	if s.Cube {
		return 3
	}
	return s.Axes
}

// Coordinates returns how many floats say where to sample: the directions, and then the layer or the cube.
func (s Shape) Coordinates() int {
	if s.Array {
		return s.Directions() + 1
	}
	return s.Directions()
}

// View is what a kernel is compiled for, of a texture that is bound.
type View struct {
	Format   Format
	OneLevel bool
	standsIn bool // nothing is bound yet
}

// Bound holds what a kernel is compiled for, by each resource's place among the shader's.
// It is empty before the first dispatch, when a reader only has to find what is used.
type Bound struct {
	Views    map[int]View
	Samplers map[int]Sampler
}

// View returns the view of a texture that is declared with a class.
func (b Bound) View(resource int, class Class) View {
	if view, ok := b.Views[resource]; ok {
		return view
	}
	return View{Format: class.Widest(), standsIn: true}
}

// Sampler returns a sampler's state.
func (b Bound) Sampler(resource int) Sampler {
	if s, ok := b.Samplers[resource]; ok {
		return s
	}
	return Sampler{compare: "less", maxLevel: maxLevels}
}

// Texture builds the accesses to one texture. Integers, of either sign, are uint32s.
type Texture struct {
	Texels
	Shape
	view       View
	descriptor ir.Access
}

// New returns a texture whose texels are in memory, and whose descriptor starts at a word of parameters.
func New(b *ir.Builder, shape Shape, view View, memory, parameters *ir.Memory, word int) *Texture {
	t := &Texture{Shape: shape, view: view}
	t.descriptor = ir.Access{Memory: parameters, Elem: tensor.Uint32, Offset: word}
	t.Texels = Texels{Builder: b, Memory: memory, Format: view.Format}
	t.linear = ir.Access{Memory: parameters, Elem: tensor.Float32, Offset: word + linearWord}
	return t
}

func (t *Texture) parameter(word int) *ir.Value {
	at := t.descriptor
	at.Offset += word
	return t.LoadOnce(at)
}

func (t *Texture) word(n int) *ir.Value { return t.Int(ir.U32, int64(n)) }

// Levels returns the count of mip levels.
func (t *Texture) Levels() *ir.Value {
	if t.view.OneLevel {
		return t.word(1)
	}
	return t.parameter(levelsWord)
}

// level is one mip level.
type level struct {
	sizes []*ir.Value // for each of Indices
	start *ir.Value   // the index of its first texel
}

// level takes the number of a level that exists.
func (t *Texture) level(number *ir.Value) (l level) {
	if t.view.OneLevel {
		number = t.word(0)
	}
	for axis := range t.Axes {
		size := t.parameter(sizeWord + axis)
		if number != t.word(0) {
			size = t.OpInt(ir.Max, t.Op(ir.Shr, size, number), 1)
		}
		l.sizes = append(l.sizes, size)
	}
	if t.layered() {
		l.sizes = append(l.sizes, t.parameter(slicesWord))
	}
	if n, isConstant := number.Constant(); isConstant {
		l.start = t.parameter(startsWord + int(n))
		return l
	}
	starts := t.descriptor
	starts.Offset += startsWord
	l.start = t.Builder.Load(starts, 1, t.Bitcast(number, tensor.Int32), nil)
	return l
}

// anyLevel is level for any number, or nil for 0. It gives level 0 in place of one that does not exist.
func (t *Texture) anyLevel(number *ir.Value) (l level, exists *ir.Value) {
	if number == nil || number == t.word(0) {
		return t.level(t.word(0)), t.Bits(ir.Bool, 1)
	}
	exists = t.Op(ir.Lt, number, t.Levels())
	return t.level(t.Select(exists, number, t.word(0))), exists
}

// index returns the place of a texel in memory.
func (t *Texture) index(l level, indices []*ir.Value) *ir.Value {
	row := t.word(0)
	for axis := len(l.sizes) - 1; axis > 0; axis-- {
		row = t.Mul(t.Add(row, indices[axis]), l.sizes[axis-1])
	}
	return t.Add(t.Add(row, l.start), indices[0])
}

func (t *Texture) locate(indices []*ir.Value, number *ir.Value) (index, inRange *ir.Value) {
	l, inRange := t.anyLevel(number)
	for axis, size := range l.sizes {
		inRange = t.Op(ir.And, inRange, t.Op(ir.Lt, indices[axis], size))
	}
	return t.index(l, indices), inRange
}

// Size returns the size of a level along each axis, and then of an array the count of layers or cubes.
// They are 0 if there is no such level. number may be nil for 0.
func (t *Texture) Size(number *ir.Value) (sizes []*ir.Value) {
	l, exists := t.anyLevel(number)
	if t.Cube && t.Array {
		l.sizes[2] = t.OpInt(ir.Div, l.sizes[2], faces)
	} else if t.Cube {
		l.sizes = l.sizes[:2]
	}
	for _, size := range l.sizes {
		sizes = append(sizes, t.Select(exists, size, t.word(0)))
	}
	return sizes
}

// Load returns a texel of a level, which may be nil for 0. Outside the texture its stored channels are 0.
func (t *Texture) Load(indices []*ir.Value, level *ir.Value) Texel {
	return t.Read(t.locate(indices, level))
}

// Store writes a texel of the first level. Outside the texture it does nothing.
func (t *Texture) Store(indices []*ir.Value, texel Texel) {
	index, inRange := t.locate(indices, nil)
	t.Write(index, texel, inRange)
}

// Place returns the uint32 index of a texel of the first level, for an atomic of some bits, and whether it exists.
func (t *Texture) Place(indices []*ir.Value, bits int) (index, inRange *ir.Value, err error) {
	if !t.view.standsIn {
		err = t.Format.CheckAtomics(bits)
	}
	index, inRange = t.locate(indices, nil)
	return index, inRange, err
}
