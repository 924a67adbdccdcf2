package machine

import (
	"encoding/binary"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// ZeroVector is the place of the Vector constant whose bits are all clear.
var ZeroVector = Place{Constant, Vector, 0}

// Constant returns the value with the given bits in every lane. A true lane has all its bits set.
func (f *Function) Constant(t ir.Type, bits uint64) *Value {
	switch {
	case ClassOf(t) == General:
		return f.Fixed(Place{Constant, General, int64(bits)})
	case f.classOf(t) == Mask:
		return f.Fixed(Place{Constant, Mask, f.Lanes(uint32(-bits)).home.At})
	case t.Elem.Bits() == 64:
		return f.Lanes(uint32(bits), uint32(bits>>32))
	case t.Elem == tensor.Bool:
		bits = -bits
	}
	return f.Lanes(uint32(bits))
}

func (f *Function) iota(t ir.Type) *Value {
	wordsInALane := t.Elem.Bits() / 32
	words := make([]uint32, f.rules.Lanes)
	for lane := range t.Lanes {
		words[lane*wordsInALane] = uint32(lane)
	}
	return f.Lanes(words...)
}

// Lanes returns the vector constant that repeats a pattern.
func (f *Function) Lanes(pattern ...uint32) *Value {
	data := make([]byte, 0, 64)
	for i := range f.rules.Lanes {
		data = binary.LittleEndian.AppendUint32(data, pattern[i%len(pattern)])
	}
	return f.Fixed(f.Bytes(data))
}

// Bytes returns the place of a constant that has the size of a vector.
func (f *Function) Bytes(data []byte) Place {
	at, ok := f.vectors[string(data)]
	if !ok {
		at = int64(len(f.constants))
		f.vectors[string(data)] = at
		f.constants = append(f.constants, data...)
	}
	return Place{Constant, Vector, at}
}

// Address is Base + Index*Scale + Offset, in bytes.
type Address struct {
	Base   *Value // nil for the frame
	Index  *Value // 64 bits, or nil
	Scale  int
	Offset int64
}

// Address returns where an access starts. index is nil for element 0. What
// does not change in the current block is added to the base outside it.
func (f *Function) Address(at ir.Access, index *ir.Value) Address {
	a := Address{Scale: at.Elem.Bytes(1)}
	if m := at.Memory; m.Space == ir.Global {
		a.Base = f.Fixed(Place{InFrame, General, int64(BuffersOffset + 8*m.Index)})
	} else {
		a.Offset = int64(f.locals[m.Index])
	}
	elements := int64(at.Offset)
	for index != nil {
		if bits, ok := index.Constant(); ok {
			elements += ir.IntOf(index.Type.Elem, bits)
			break
		}
		outer, inner := f.addends(index)
		if outer == nil {
			a.Index = f.Wide(index)
			break
		}
		if bits, ok := outer.Constant(); ok {
			elements += ir.IntOf(outer.Type.Elem, bits)
		} else {
			a.Base = f.derive(derivation{a.Base, f.Wide(outer), a.Scale})
		}
		index = inner
	}
	a.Offset += elements * int64(a.Scale)
	return a
}

// WithoutIndex returns a with its index added to its base.
func (f *Function) WithoutIndex(a Address) Address {
	if a.Index != nil {
		a.Base = f.derive(derivation{a.Base, a.Index, a.Scale})
		a.Index = nil
	}
	return a
}

// addends splits an index into a term that is constant or from an outer block, and the rest.
func (f *Function) addends(index *ir.Value) (outer, inner *ir.Value) {
	if !index.Is(ir.Add) {
		return nil, nil
	}
	inner, outer = index.Def.Args[0], index.Def.Args[1]
	// A 32-bit sum could wrap to a valid index only if both its terms were negative.
	if index.Type.Elem != tensor.Int64 && !f.natural[inner.ID] && !f.natural[outer.ID] {
		return nil, nil
	}
	if _, ok := outer.Constant(); ok {
		return outer, inner
	}
	switch x, y := f.Of(outer).level, f.Of(inner).level; {
	case x == y || max(x, y) < f.level:
		return nil, nil
	case x > y:
		return inner, outer
	}
	return outer, inner
}

// Wide returns an index as 64 bits.
func (f *Function) Wide(index *ir.Value) *Value {
	if index.Type.Elem == tensor.Int64 || f.natural[index.ID] {
		return f.Of(index) // Targets keep the upper half of a 32-bit value zero.
	}
	return f.derive(derivation{index: f.Of(index)})
}

// derive computes a widened index (scale 0) or a pointer once, in the outermost block that can.
func (f *Function) derive(d derivation) *Value {
	if v := f.derived[d]; v != nil {
		return v
	}
	defer func(level int) { f.level = level }(f.level)
	f.level = d.index.level
	if d.pointer != nil {
		f.level = max(f.level, d.pointer.level)
	}
	if d.scale == 0 {
		f.derived[d] = f.target.Widen(d.index)
	} else {
		f.derived[d] = f.target.Advance(d.pointer, d.index, d.scale)
	}
	return f.derived[d]
}
