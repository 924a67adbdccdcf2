package legalise

import (
	"errors"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// ErrLongAtomic is SplitInt64's refusal of an atomic operation on 64 bits, which two on words cannot replace.
var ErrLongAtomic = errors.New("atomics on 64-bit integers")

// SplitInt64 returns k with two uint32 values for each 64-bit integer. An index keeps its low
// word alone, so no buffer may pass 2 GiB. A Bitcast of a float64 becomes LowWord and HighWord,
// or JoinWords. k is a Threads kernel, since the bounds of a Range are 64-bit integers.
func SplitInt64(k *ir.Kernel) (*ir.Kernel, error) {
	if uses(k, func(in *ir.Instr) bool { return in.Op == ir.Atomic && isLong(in.Results[0]) }) {
		return nil, ErrLongAtomic
	}
	if !uses(k, func(in *ir.Instr) bool { return touches(in, isLong) }) {
		return k, nil
	}
	s := &splitter{newRewriter(k)}
	s.typesFor = func(t ir.Type) []ir.Type {
		if isLongType(t.Elem) {
			return []ir.Type{t.WithElem(word), t.WithElem(word)}
		}
		return []ir.Type{t}
	}
	return s.run(k, s.instruction), nil
}

// splitter stands the low and the high word for each 64-bit integer.
type splitter struct{ *rewriter }

func isLongType(t tensor.DType) bool { return t == tensor.Int64 || t == tensor.Uint64 }

func isLong(v *ir.Value) bool { return isLongType(v.Type.Elem) }

func (s *splitter) pair(v *ir.Value) pair { return pair{s.parts[v.ID][0], s.parts[v.ID][1]} }

func (s *splitter) instruction(in *ir.Instr) []*ir.Value {
	switch {
	case in.Op == ir.For && isLong(in.Args[0]):
		return s.longLoop(in)
	case len(in.Blocks) > 0:
		return s.copy(in)
	case isLoadOrStore(in) && isLongType(in.Access.Elem):
		return s.longAccess(in)
	case !touches(in, isLong):
		return s.copy(in)
	case in.Access.Memory != nil:
		args := append([]*ir.Value{s.index(in)}, s.flatten(in.Args[1:])...)
		return s.copyWith(in, args, in.Access)
	case in.Op.IsLaneWise():
		return s.laneWise(in)
	}
	t := in.Results[0].Type.WithElem(word)
	switch in.Op {
	case ir.Const:
		return []*ir.Value{s.Bits(t, in.Imm), s.Bits(t, in.Imm>>wordBits)}
	case ir.Iota:
		return s.extend(s.Iota(t)).values()
	case ir.ReduceLanes:
		return s.reduceLanes(in).values()
	}
	// What is left only moves lanes, and can do so for each word.
	return []*ir.Value{s.moveWord(in, 0), s.moveWord(in, 1)}
}

func (s *splitter) moveWord(in *ir.Instr, which int) *ir.Value {
	moved := &ir.Instr{Op: in.Op, Imm: in.Imm}
	for _, v := range in.Args {
		if isLong(v) {
			moved.Args = append(moved.Args, s.parts[v.ID][which])
		} else {
			moved.Args = append(moved.Args, s.first(v))
		}
	}
	return s.Append(moved, in.Results[0].Type.WithElem(word))[0]
}

func (s *splitter) reduceLanes(in *ir.Instr) pair {
	signed := in.Args[0].Type.Elem.IsSigned()
	lanes := s.lanes(s.pair(in.Args[0]))
	for n := len(lanes) / 2; n > 0; n /= 2 {
		for i := range n {
			lanes[i] = s.binary(in.Attr.(ir.Op), signed, lanes[i], lanes[i+n])
		}
	}
	return lanes[0]
}

// longLoop turns a For into a While, which tests at the bottom, inside an If for the first test.
func (s *splitter) longLoop(in *ir.Instr) []*ir.Value {
	begin, end, step := s.pair(in.Args[0]), s.pair(in.Args[1]), s.pair(in.Args[2])
	initial := s.flatten(in.Args[3:])
	turn := func(carried []*ir.Value) (*ir.Value, []*ir.Value) {
		next := s.block(in.Blocks[0], carried)
		i := s.add(pair{carried[0], carried[1]}, step)
		return s.less(true, i, end), append(i.values(), next...)
	}
	loop := func() []*ir.Value { return s.While(slices.Concat(begin.values(), initial), turn)[2:] }
	skip := func() []*ir.Value { return initial }
	return s.IfElse(s.less(true, begin, end), loop, skip)
}

func (s *splitter) index(access *ir.Instr) *ir.Value {
	return s.Bitcast(s.first(access.Args[0]), tensor.Int32)
}

// longAccess gathers or scatters the low words, and then the high ones.
func (s *splitter) longAccess(in *ir.Instr) (loaded []*ir.Value) {
	value, mask := in.Moved()
	lanes := value.Type.Lanes
	index := s.index(in)
	if index.Type.Lanes == 1 {
		index = s.Add(index, s.Iota(index.Type.WithLanes(lanes)))
	}
	index = s.Add(index, index)
	for which := range 2 {
		at := ir.Access{Memory: in.Access.Memory, Elem: word, Offset: 2*in.Access.Offset + which}
		if in.Op == ir.Load {
			loaded = append(loaded, s.Load(at, lanes, index, s.first(mask)))
		} else {
			s.Store(at, index, s.parts[value.ID][which], s.first(mask))
		}
	}
	return loaded
}

func (s *splitter) laneWise(in *ir.Instr) []*ir.Value {
	last := in.Args[len(in.Args)-1]
	to := in.Results[0].Type.Elem
	if !isLong(last) {
		return s.widen(in.Op, s.first(last), to.IsSigned()).values()
	}
	y := s.pair(last)
	signed := last.Type.Elem.IsSigned()
	switch {
	case in.Op == ir.Select:
		return s.choose(s.first(in.Args[0]), s.pair(in.Args[1]), y).values()
	case in.Op.IsComparison():
		return []*ir.Value{s.compare(in.Op, signed, s.pair(in.Args[0]), y)}
	case !isLongType(to):
		return []*ir.Value{s.narrow(in.Op, y, signed, to)}
	case len(in.Args) == 1:
		return s.unary(in.Op, signed, y).values()
	}
	return s.binary(in.Op, signed, s.pair(in.Args[0]), y).values()
}
