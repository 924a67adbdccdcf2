package texture

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// faces counts a cube's layers: +x, -x, +y, -y, +z and -z.
const faces = 6

// facing says which face a direction points at.
type facing struct {
	*ir.Builder
	alongY, alongZ, negative *ir.Value
}

// facingOf takes floats or int32s. In a tie z goes before y, and y before x.
func facingOf(b *ir.Builder, direction []*ir.Value) facing {
	x := b.Op(ir.Abs, direction[0])
	y := b.Op(ir.Abs, direction[1])
	z := b.Op(ir.Abs, direction[2])
	f := facing{Builder: b, alongZ: b.Op(ir.Le, b.Op(ir.Max, x, y), z)}
	f.alongY = b.Op(ir.And, b.Op(ir.Not, f.alongZ), b.Op(ir.Le, x, y))
	f.negative = b.OpInt(ir.Lt, f.pick(direction[0], direction[1], direction[2]), 0)
	return f
}

// pick returns the value for the axis that the face lies across.
func (f facing) pick(x, y, z *ir.Value) *ir.Value {
	return f.Select(f.alongZ, z, f.Select(f.alongY, y, x))
}

// turned negates a value on the negative faces.
func (f facing) turned(x *ir.Value) *ir.Value { return f.Select(f.negative, f.Op(ir.Neg, x), x) }

func (f facing) face() *ir.Value {
	return f.Add(f.pick(f.Int(ir.U32, 0), f.Int(ir.U32, 2), f.Int(ir.U32, 4)), f.Convert(f.negative, tensor.Uint32))
}

// toFace returns a vector's parts along the face's rows, down its columns and out of the cube.
func (f facing) toFace(v []*ir.Value) (across, down, out *ir.Value) {
	across = f.pick(f.Op(ir.Neg, f.turned(v[2])), v[0], f.turned(v[0]))
	down = f.Select(f.alongY, f.turned(v[2]), f.Op(ir.Neg, v[1]))
	return across, down, f.turned(f.pick(v[0], v[1], v[2]))
}

// fromFace undoes toFace.
func (f facing) fromFace(across, down, out *ir.Value) []*ir.Value {
	return []*ir.Value{
		f.pick(f.turned(out), across, f.turned(across)),
		f.Select(f.alongY, f.turned(out), f.Op(ir.Neg, down)),
		f.pick(f.Op(ir.Neg, f.turned(across)), f.turned(down), f.turned(out)),
	}
}

// aimAtCube turns a direction into a face and a position on it.
func (s *sampling) aimAtCube() {
	f := facingOf(s.Builder, s.Coordinates)
	across, down, out := f.toFace(s.Coordinates)
	s.face = f.face()
	s.position = nil
	for _, x := range []*ir.Value{across, down} {
		s.position = append(s.position, s.Op(ir.FMA, s.Op(ir.Div, x, out), s.float(0.5), s.float(0.5)))
	}
	if s.layer == nil {
		s.layer = s.word(0)
	}
	s.layer = s.OpInt(ir.Mul, s.layer, faces)
}

// changeOnFace returns how far a change of direction moves the position on a face.
func (t *Texture) changeOnFace(direction, change []*ir.Value) []*ir.Value {
	f := facingOf(t.Builder, direction)
	across, down, out := f.toFace(direction)
	moreAcross, moreDown, moreOut := f.toFace(change)
	ofQuotient := func(x, more *ir.Value) *ir.Value {
		return t.Op(ir.Div, t.Sub(t.Mul(more, out), t.Mul(x, moreOut)), t.Mul(t.Add(out, out), out))
	}
	return []*ir.Value{ofQuotient(across, moreAcross), ofQuotient(down, moreDown)}
}

// squareOnCube returns the four texels around the position, by row and column, and the steps across and down between
// them. Past an edge they come from the next face. Past a corner there is none, and the mean of the others stands in.
func (s *sampling) squareOnCube(l level) (square [2][2]Texel, fractions [2]*ir.Value) {
	var first [2]*ir.Value
	for axis := range first {
		first[axis], fractions[axis] = s.snap(s.position[axis], l.sizes[axis], true)
	}
	var missing [2][2]*ir.Value
	for row := range 2 {
		for column := range 2 {
			x := s.OpInt(ir.Add, first[0], column)
			y := s.OpInt(ir.Add, first[1], row)
			square[row][column], missing[row][column] = s.fetchOnCube(l, x, y)
		}
	}
	if s.Format.ChannelType() != ir.F32 {
		return square, fractions
	}
	found := square
	for row := range 2 {
		for column := range 2 {
			for c, x := range found[row][column] {
				sum := s.Add(s.Add(found[1-row][column][c], found[row][1-column][c]), found[1-row][1-column][c])
				square[row][column][c] = s.Select(missing[row][column], s.Mul(sum, s.float(1.0/3)), x)
			}
		}
	}
	return square, fractions
}

// fetchOnCube takes an int32 column and row that may be one past the face's.
func (s *sampling) fetchOnCube(l level, column, row *ir.Value) (texel Texel, pastCorner *ir.Value) {
	// In half texels from the cube's centre, a face lies at size, and its last texel's centre at size-1.
	size := s.Bitcast(l.sizes[0], tensor.Int32)
	last := s.OpInt(ir.Sub, size, 1)
	across := s.Sub(s.Add(column, column), last)
	down := s.Sub(s.Add(row, row), last)
	pastSide := s.Op(ir.Lt, size, s.Op(ir.Abs, across))
	pastEnd := s.Op(ir.Lt, size, s.Op(ir.Abs, down))
	// A texel past an edge folds down onto the next face, which the direction then points at.
	out := s.Select(s.Op(ir.Or, pastSide, pastEnd), last, size)
	direction := facingOf(s.Builder, s.Coordinates).fromFace(across, down, out)
	f := facingOf(s.Builder, direction)
	across, down, _ = f.toFace(direction)
	tapAt := func(x *ir.Value) tap { return s.address(clamp, s.OpInt(ir.Shr, s.Add(x, last), 1), size) }
	return s.fetch(l, s.Add(s.layer, f.face()), tapAt(across), tapAt(down)), s.Op(ir.And, pastSide, pastEnd)
}
