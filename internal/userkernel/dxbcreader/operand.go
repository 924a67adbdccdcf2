package dxbcreader

import (
	"iter"
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/tensor"
)

const word = tensor.Uint32

func (r *reader) word(bits uint32) scalar { return r.Bits(ir.U32, uint64(bits)) }

func (r *reader) truth(holds bool) scalar {
	if holds {
		return r.Bits(ir.Bool, 1)
	}
	return r.Bits(ir.Bool, 0)
}

func (r *reader) not(cond scalar) scalar {
	if cond.Is(ir.Not) {
		return cond.Def.Args[0]
	}
	return r.Op(ir.Not, cond)
}

// maskOf returns a word of ones where cond holds, and else of zeros.
func (r *reader) maskOf(cond scalar) scalar { return r.Select(cond, r.word(math.MaxUint32), r.word(0)) }

// conditionOf undoes maskOf, or else returns nil.
func (r *reader) conditionOf(x scalar) scalar {
	if x.Is(ir.Select) && x.Def.Args[1] == r.word(math.MaxUint32) && x.Def.Args[2] == r.word(0) {
		return x.Def.Args[0]
	}
	return nil
}

// isSet reports whether any bit of a word is.
func (r *reader) isSet(x scalar) scalar {
	if cond := r.conditionOf(x); cond != nil {
		return cond
	}
	return r.OpInt(ir.Ne, x, 0)
}

// components yields those that an output writes.
func components(o operand) iter.Seq[int] {
	return func(yield func(int) bool) {
		for c := range 4 {
			if o.Mask>>c&1 != 0 && !yield(c) {
				return
			}
		}
	}
}

func (r *reader) tempSlot(o operand, c int) int {
	number := int(r.registerOf(o).number)
	if number >= r.temps {
		r.malformed("r%d is not declared", number)
	}
	return 4*number + c
}

func (r *reader) index(i bytecode.Index) scalar {
	if i.Relative == nil {
		return r.word(i.Offset)
	}
	return r.Add(r.read(*i.Relative, 0), r.word(i.Offset))
}

// lastIndex returns the index that finds a register in its array, of an operand that must have so many.
func (r *reader) lastIndex(o operand, count int) scalar {
	if len(o.Indices) != count {
		r.malformed("an operand in %v has %d indices, and needs %d", o.File, len(o.Indices), count)
	}
	return r.index(o.Indices[count-1])
}

// read returns a component of an input that is an integer, after its swizzle and its modifier.
func (r *reader) read(o operand, c int) scalar { return r.readAs(word, o, c) }

// readAs is read for any type. A float64 is made of the components 2c and 2c+1.
func (r *reader) readAs(t tensor.DType, o operand, c int) scalar {
	var x scalar
	if t == tensor.Float64 {
		x = r.join(r.bits(o, 2*c), r.bits(o, 2*c+1))
	} else {
		x = r.Bitcast(r.bits(o, c), t)
	}
	if o.Modifier&bytecode.Absolute != 0 {
		x = r.Op(ir.Abs, x)
	}
	if o.Modifier&bytecode.Negate != 0 {
		x = r.Op(ir.Neg, x)
	}
	return x
}

// readSome returns the first n components of an input.
func (r *reader) readSome(t tensor.DType, o operand, n int) []scalar {
	values := make([]scalar, n)
	for c := range values {
		values[c] = r.readAs(t, o, c)
	}
	return values
}

// bits returns the word of an input's component c, after its swizzle.
func (r *reader) bits(o operand, c int) scalar {
	r.spend(1)
	chosen := int(o.Swizzle[c])
	switch o.File {
	case bytecode.Temp:
		return r.slots[r.tempSlot(o, chosen)]
	case bytecode.Immediate32, bytecode.Immediate64:
		return r.word(o.Literal(c))
	case bytecode.IndexableTemp:
		return r.load(r.arrayPlace(o, chosen, "read"), 1)[0]
	case bytecode.ConstantBuffer:
		return r.constant(o, chosen)
	case bytecode.ImmediateConstantBuffer:
		return r.lookUp(r.lastIndex(o, 1), chosen)
	case bytecode.ThreadIndexInGroup:
		return r.ThreadIndex()
	case bytecode.ThreadID, bytecode.GroupID, bytecode.ThreadIDInGroup:
		return r.systemValue(o.File, chosen)
	}
	r.malformed("%v is no value in a compute shader", o.File)
	return nil
}

func (r *reader) systemValue(file bytecode.File, axis int) scalar {
	if axis == 3 {
		return r.word(0)
	}
	size := r.Kernel.GroupSize[axis]
	thread := r.word(0)
	if size > 1 {
		thread = r.position(ir.ThreadID, axis)
	}
	switch file {
	case bytecode.GroupID:
		return r.group[axis]
	case bytecode.ThreadIDInGroup:
		return thread
	}
	return r.Add(r.OpInt(ir.Mul, r.group[axis], size), thread)
}

// write puts words in the components of an output. Only those that it has need be given.
func (r *reader) write(o operand, words [4]scalar) {
	for c := range components(o) {
		switch {
		case o.File == bytecode.Null:
		case words[c] == nil:
			r.malformed("it gives no component %d", c)
		case o.File == bytecode.Temp:
			r.slots[r.tempSlot(o, c)] = words[c]
		case o.File == bytecode.IndexableTemp:
			r.store(r.arrayPlace(o, c, "write"), words[c:c+1])
		default:
			r.malformed("%v cannot be written", o.File)
		}
	}
}

// join returns the float64 with these words.
func (r *reader) join(low, high scalar) scalar {
	if x := r.doubles[[2]scalar{low, high}]; x != nil {
		return x
	}
	long := r.Op(ir.Or, r.Convert(low, tensor.Uint64), r.OpInt(ir.Shl, r.Convert(high, tensor.Uint64), 32))
	return r.Bitcast(long, tensor.Float64)
}

// split undoes join. Wherever the words can be seen, so can x.
func (r *reader) split(x scalar) (low, high scalar) {
	long := r.Bitcast(x, tensor.Uint64)
	low = r.Convert(long, word)
	high = r.Convert(r.OpInt(ir.Shr, long, 32), word)
	r.doubles[[2]scalar{low, high}] = x
	return low, high
}
