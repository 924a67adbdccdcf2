package texture

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

// Positions between texels and between levels are snapped to fixed point (section 7.18.16).
const (
	fractionBits = 8
	steps        = 1 << fractionBits
)

// Lookup says where to sample.
type Lookup struct {
	Sampler     Sampler
	Coordinates []*ir.Value // float32s, as many as Shape.Coordinates
	Offsets     []*ir.Value // whole texels along each axis, or none
	Level       *ir.Value   // a float32, before the sampler's bias; nil for level 0
	MinLevel    *ir.Value   // a float32 that the level is raised to, or nil
	Reference   *ir.Value   // a float32 that each texel's red is compared with, or nil
}

// sampling is one lookup in one texture.
type sampling struct {
	Texture
	Lookup
	position []*ir.Value // along each axis, where the texture spans 0 to 1
	layer    *ir.Value   // nil if there are none; the first face of a cube
	face     *ir.Value
}

func (t *Texture) begin(lookup Lookup) (*sampling, error) {
	if lookup.Reference != nil && lookup.Sampler.compare == "" {
		return nil, errors.New("the shader compares, so its sampler needs a setting such as compare=less")
	} else if lookup.Reference != nil && t.Format.ChannelType() != ir.F32 {
		return nil, fmt.Errorf("texels of %v cannot be compared", t.Format)
	}
	s := &sampling{Texture: *t, Lookup: lookup, position: lookup.Coordinates[:t.Axes]}
	if t.Array {
		count := t.Size(nil)[t.Axes]
		nearest := t.Convert(t.Op(ir.RoundEven, lookup.Coordinates[t.Directions()]), tensor.Uint32)
		s.layer = t.Op(ir.Min, nearest, t.OpInt(ir.Sub, count, 1))
	}
	if t.Cube {
		s.aimAtCube()
	}
	if s.Reference != nil && t.Format.Normalised() {
		s.Reference = t.clamp(s.Reference, 0, 1)
	}
	return s, nil
}

// Sample returns a filtered texel. With a reference, its red is the share of texels that pass.
func (t *Texture) Sample(lookup Lookup) (Texel, error) {
	s, err := t.begin(lookup)
	if err != nil {
		return Texel{}, err
	}
	state := s.Sampler
	if (state.linearMin || state.linearMag || state.linearMip) && t.Format.ChannelType() != ir.F32 {
		return Texel{}, fmt.Errorf("texels of %v cannot be filtered; use a point sampler", t.Format)
	}
	s.undivided = t.Format.encoding == unorm && s.Reference == nil
	texel := s.filter()
	for c := range texel {
		if s.undivided && t.Format.Has(c) {
			texel[c] = s.fraction(texel[c], c)
		}
	}
	return texel, nil
}

func (s *sampling) filter() Texel {
	state := s.Sampler
	detail := s.levelOfDetail()
	if state.linearMin == state.linearMag {
		return s.betweenLevels(detail, state.linearMin)
	}
	return Texel(s.IfElse(s.Op(ir.Lt, s.float(0), detail),
		func() []*ir.Value { return s.betweenLevels(detail, state.linearMin).values() },
		func() []*ir.Value { return s.inLevel(s.level(s.word(0)), state.linearMag).values() }))
}

func (x Texel) values() []*ir.Value { return x[:] }

func (s *sampling) levelOfDetail() *ir.Value {
	detail := s.float(0)
	if s.Level != nil {
		detail = s.Select(s.Op(ir.Eq, s.Level, s.Level), s.Level, detail)
	}
	detail = s.Op(ir.Min, s.Add(detail, s.float(s.Sampler.bias)), s.float(s.Sampler.maxLevel))
	if s.MinLevel != nil {
		detail = s.Op(ir.Max, detail, s.MinLevel)
	}
	return s.Op(ir.Max, detail, s.float(s.Sampler.minLevel))
}

// Detail returns the level that a sampler would read for a level of detail, and that level with its bias alone.
func (t *Texture) Detail(sampler Sampler, level *ir.Value) (clamped, unclamped *ir.Value) {
	s := sampling{Texture: *t, Lookup: Lookup{Sampler: sampler, Level: level}}
	last := t.Convert(t.OpInt(ir.Sub, t.Levels(), 1), tensor.Float32)
	clamped = t.Op(ir.Min, t.Op(ir.Max, s.levelOfDetail(), t.float(0)), last)
	return clamped, t.Add(level, t.float(sampler.bias))
}

func (s *sampling) betweenLevels(detail *ir.Value, linear bool) Texel {
	fixed := s.Convert(s.Op(ir.RoundEven, s.Mul(detail, s.float(steps))), tensor.Uint32)
	if s.view.OneLevel || fixed == s.word(0) {
		return s.inLevel(s.level(s.word(0)), linear)
	}
	fixed = s.Op(ir.Min, fixed, s.OpInt(ir.Shl, s.OpInt(ir.Sub, s.Levels(), 1), fractionBits))
	if !s.Sampler.linearMip {
		return s.inLevel(s.level(s.OpInt(ir.Shr, s.OpInt(ir.Add, fixed, steps/2), fractionBits)), linear)
	}
	finer := s.OpInt(ir.Shr, fixed, fractionBits)
	return s.mix(s.OpInt(ir.And, fixed, steps-1), func(side int) Texel {
		return s.inLevel(s.level(s.OpInt(ir.Add, finer, side)), linear)
	})
}

// mix goes a number of steps from side 0 toward side 1. A side of no weight is not
// read: that is the common case along one axis, and an infinity there must not spread.
func (s *sampling) mix(fraction *ir.Value, side func(int) Texel) Texel {
	near := side(0)
	return Texel(s.IfElse(s.OpInt(ir.Eq, fraction, 0), near.values, func() []*ir.Value {
		weight := s.Mul(s.Convert(fraction, tensor.Float32), s.float(1.0/steps))
		rest := s.Sub(s.float(1), weight)
		mixed := side(1)
		for c, far := range mixed {
			if far != near[c] {
				mixed[c] = s.Op(ir.FMA, far, weight, s.Mul(near[c], rest))
			}
		}
		return mixed.values()
	}))
}

// tap is a column, a row or a slice of texels.
type tap struct {
	index  *ir.Value
	inside *ir.Value // false for the border; nil if it cannot be
}

// span is the two taps around a position along one axis, and the steps from the first toward the second.
type span struct {
	taps     [2]tap
	fraction *ir.Value
}

// snap returns the int32 texel at or before a position along an axis, and the steps past it.
// For a linear filter it counts from the texels' centres.
func (s *sampling) snap(position, size *ir.Value, linear bool) (texel, fraction *ir.Value) {
	scale := s.Convert(s.OpInt(ir.Shl, size, fractionBits), tensor.Float32)
	fixed := s.Convert(s.Op(ir.RoundEven, s.Mul(position, scale)), tensor.Int32)
	if linear {
		const farOutside = -1 << 30 // keeps the subtraction from wrapping around
		fixed = s.OpInt(ir.Sub, s.OpInt(ir.Max, fixed, farOutside), steps/2)
	}
	return s.OpInt(ir.Shr, fixed, fractionBits), s.OpInt(ir.And, fixed, steps-1)
}

// span follows sections 7.18.6 to 7.18.9.
func (s *sampling) span(l level, axis int, linear bool) span {
	mode := s.Sampler.address[axis]
	position := s.position[axis]
	switch {
	case s.Cube:
		mode = clamp
	case mode == wrap:
		position = s.Sub(position, s.Op(ir.Floor, position))
	case mode == mirror:
		periods := s.Op(ir.Floor, s.Mul(position, s.float(0.5)))
		position = s.Sub(position, s.Add(periods, periods))
	}
	texel, fraction := s.snap(position, l.sizes[axis], linear)
	if s.Offsets != nil {
		texel = s.Add(texel, s.Bitcast(s.Offsets[axis], tensor.Int32))
	}
	size := s.Bitcast(l.sizes[axis], tensor.Int32)
	taps := [2]tap{s.address(mode, texel, size), s.address(mode, s.OpInt(ir.Add, texel, 1), size)}
	return span{taps, fraction}
}

// filterSpan is span for a filter, which does not read a second tap of no weight. So
// the commonest mode can clamp the position once, in place of each tap.
func (s *sampling) filterSpan(l level, axis int, linear bool) span {
	if s.Sampler.address[axis] != clamp || s.Offsets != nil {
		return s.span(l, axis, linear)
	}
	scale := s.Convert(s.OpInt(ir.Shl, l.sizes[axis], fractionBits), tensor.Float32)
	position := s.Mul(s.position[axis], scale)
	if linear {
		position = s.Op(ir.FMA, s.position[axis], scale, s.float(-steps/2))
	}
	position = s.Op(ir.Min, position, s.Sub(scale, s.float(steps)))
	fixed := s.Convert(s.Op(ir.RoundEven, position), tensor.Uint32) // Below 0, and NaN, give 0.
	first := s.OpInt(ir.Shr, fixed, fractionBits)
	return span{[2]tap{{index: first}, {index: s.OpInt(ir.Add, first, 1)}}, s.OpInt(ir.And, fixed, steps-1)}
}

func (s *sampling) address(mode addressMode, i, size *ir.Value) tap {
	reflected := func(i *ir.Value) *ir.Value { return s.Op(ir.Max, i, s.Op(ir.Not, i)) } // -1 is 0, -2 is 1
	last := s.OpInt(ir.Sub, size, 1)
	switch mode {
	case border:
		index := s.Bitcast(i, tensor.Uint32)
		return tap{index, s.Op(ir.Lt, index, s.Bitcast(size, tensor.Uint32))}
	case wrap:
		i = s.modulo(i, size)
	case mirror:
		i = s.Sub(last, reflected(s.Sub(s.modulo(i, s.Add(size, size)), size)))
	case mirrorOnce:
		i = s.Op(ir.Min, reflected(i), last)
	default:
		i = s.Op(ir.Min, s.OpInt(ir.Max, i, 0), last)
	}
	return tap{index: s.Bitcast(i, tensor.Uint32)}
}

// modulo needs no division without offsets, since i is then from -1 to the period, or one more if it has no use.
func (s *sampling) modulo(i, period *ir.Value) *ir.Value {
	if s.Offsets != nil {
		i = s.Op(ir.Rem, i, period)
	} else {
		i = s.Select(s.Op(ir.Lt, i, period), i, s.Sub(i, period))
	}
	return s.Select(s.OpInt(ir.Lt, i, 0), s.Add(i, period), i)
}

// fetch returns the texel where taps cross, or the border's colour, or the result of comparing either.
func (s *sampling) fetch(l level, layer *ir.Value, taps ...tap) Texel {
	var indices []*ir.Value
	var inside *ir.Value
	for _, t := range taps {
		indices = append(indices, t.index)
		inside = s.Both(inside, t.inside)
	}
	texel := s.Read(s.index(l, append(indices, layer)), inside)
	for c := range texel {
		if inside != nil && s.Format.Has(c) {
			texel[c] = s.Select(inside, texel[c], s.borderChannel(c))
		}
	}
	if s.Reference != nil {
		passed := s.Convert(s.compare(texel[0]), tensor.Float32)
		return Texel{passed, passed, passed, passed}
	}
	return texel
}

// borderChannel keeps to the range of the format.
func (s *sampling) borderChannel(c int) *ir.Value {
	x := s.Sampler.border[c]
	switch s.Format.encoding {
	case snorm:
		x = max(-1, min(x, 1))
	case unorm, srgb:
		x = max(0, min(x, 1))
		if s.undivided {
			x *= float64(s.Format.largest(c))
		}
	case signed:
		return s.Int(s.Format.ChannelType(), int64(x))
	}
	return s.Float(s.Format.ChannelType(), x)
}

func (s *sampling) compare(x *ir.Value) *ir.Value {
	switch s.Sampler.compare {
	case "less":
		return s.Op(ir.Lt, s.Reference, x)
	case "less_equal":
		return s.Op(ir.Le, s.Reference, x)
	case "greater":
		return s.Op(ir.Lt, x, s.Reference)
	case "greater_equal":
		return s.Op(ir.Le, x, s.Reference)
	case "equal":
		return s.Op(ir.Eq, s.Reference, x)
	case "not_equal":
		return s.Op(ir.Ne, s.Reference, x)
	case "always":
		return s.Bits(ir.Bool, 1)
	}
	return s.Bits(ir.Bool, 0)
}

func (s *sampling) inLevel(l level, linear bool) Texel {
	if s.Cube && linear {
		square, fractions := s.squareOnCube(l)
		return s.mix(fractions[1], func(row int) Texel {
			return s.mix(fractions[0], func(column int) Texel { return square[row][column] })
		})
	}
	layer := s.layer
	if s.Cube {
		layer = s.Add(layer, s.face)
	}
	var spans []span
	for axis := range s.Axes {
		spans = append(spans, s.filterSpan(l, axis, linear))
	}
	// filter is given the taps of the last axes, and mixes along the others.
	var filter func(chosen []tap) Texel
	filter = func(chosen []tap) Texel {
		if len(chosen) == len(spans) {
			return s.fetch(l, layer, chosen...)
		}
		next := spans[len(spans)-1-len(chosen)]
		side := func(k int) Texel { return filter(slices.Concat([]tap{next.taps[k]}, chosen)) }
		if !linear {
			return side(0)
		}
		return s.mix(next.fraction, side)
	}
	return filter(nil)
}

// Gather returns one channel of the four texels that a linear filter would mix in the
// first level: bottom left, bottom right, top right and top left. The texture has two axes.
func (t *Texture) Gather(lookup Lookup, channel int) (Texel, error) {
	s, err := t.begin(lookup)
	if err != nil {
		return Texel{}, err
	}
	l := t.level(t.word(0))
	var square [2][2]Texel
	if t.Cube {
		square, _ = s.squareOnCube(l)
	} else {
		columns := s.span(l, 0, true)
		for row, y := range s.span(l, 1, true).taps {
			for column, x := range columns.taps {
				square[row][column] = s.fetch(l, s.layer, x, y)
			}
		}
	}
	return Texel{square[1][0][channel], square[1][1][channel], square[0][1][channel], square[0][0][channel]}, nil
}

// LevelOf returns the level of detail for the changes of the coordinates from
// one pixel to the next, across and down: that of the longer (section 7.18.11).
func (t *Texture) LevelOf(coordinates, across, down []*ir.Value) *ir.Value {
	sizes := t.level(t.word(0)).sizes
	squaredLength := func(change []*ir.Value) *ir.Value {
		if t.Cube {
			change = t.changeOnFace(coordinates, change)
		}
		sum := t.float(0)
		for axis := range t.Axes {
			texels := t.Mul(change[axis], t.Convert(sizes[axis], tensor.Float32))
			sum = t.Op(ir.FMA, texels, texels, sum)
		}
		return sum
	}
	longer := t.Op(ir.Max, squaredLength(across), squaredLength(down))
	return t.Mul(maths.Call(t.Builder, maths.Log2, longer), t.float(0.5))
}
