package spirv

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// A float64's bits cannot pass through a 64-bit integer where there is none.
const (
	wordOfDouble  ir.Op = "double.word"  // (x) gives word Imm of x
	doubleOfWords ir.Op = "double.words" // (low, high)
)

// splitter copies a kernel, and gives each 64-bit integer two uint32 values.
type splitter struct {
	*ir.Builder
	parts [][]*ir.Value // by the original's Value.ID: one value, or the low and high words
}

// splitIntegers returns k without 64-bit integers. An index keeps its low word
// alone, so no buffer may pass 2 GiB.
func splitIntegers(k *ir.Kernel) *ir.Kernel {
	s := splitter{ir.NewBuilder(k.Name, k.Model, ir.Capabilities{}), make([][]*ir.Value, k.NumValues)}
	s.Kernel.GroupSize, s.Kernel.Buffers, s.Kernel.Locals = k.GroupSize, k.Buffers, k.Locals
	s.block(k.Body, nil)
	return s.Finish()
}

func isLong(v *ir.Value) bool { return v.Type.Elem == tensor.Int64 || v.Type.Elem == tensor.Uint64 }

func (s *splitter) flatten(values []*ir.Value) (parts []*ir.Value) {
	for _, v := range values {
		parts = append(parts, s.parts[v.ID]...)
	}
	return parts
}

func (s *splitter) assign(values, parts []*ir.Value) {
	for _, v := range values {
		n := len(splitTypes(v))
		s.parts[v.ID], parts = parts[:n], parts[n:]
	}
}

func splitTypes(values ...*ir.Value) (types []ir.Type) {
	for _, v := range values {
		if isLong(v) {
			types = append(types, v.Type.WithElem(word), v.Type.WithElem(word))
		} else {
			types = append(types, v.Type)
		}
	}
	return types
}

func (s *splitter) pair(v *ir.Value) pair { return pair{s.parts[v.ID][0], s.parts[v.ID][1]} }

func (s *splitter) block(b *ir.Block, params []*ir.Value) []*ir.Value {
	s.Pin()
	s.assign(b.Params, params)
	for _, in := range b.Instrs {
		s.assign(in.Results, s.instruction(in))
	}
	return s.flatten(b.Yield)
}

func (s *splitter) instruction(in *ir.Instr) []*ir.Value {
	switch {
	case in.Op == ir.For && isLong(in.Args[0]):
		return s.longLoop(in)
	case in.Op == ir.Prefetch:
		return nil
	case in.Access.Memory != nil:
		return s.access(in)
	case len(in.Blocks) > 0 || !slices.ContainsFunc(in.Args, isLong) && !slices.ContainsFunc(in.Results, isLong):
		return s.copy(in, s.flatten(in.Args))
	case in.Op.IsLaneWise():
		return s.laneWise(in)
	}
	t := in.Results[0].Type.WithElem(word)
	switch in.Op {
	case ir.Const:
		return []*ir.Value{s.Bits(t, in.Imm), s.Bits(t, in.Imm>>32)}
	case ir.Iota:
		return []*ir.Value{s.Iota(t), s.Bits(t, 0)}
	case ir.ReduceLanes:
		lanes := s.lanes(s.pair(in.Args[0]))
		for n := len(lanes) / 2; n > 0; n /= 2 {
			for i := range n {
				lanes[i] = s.binary(in.Attr.(ir.Op), in.Args[0].Type.Elem.IsSigned(), lanes[i], lanes[i+n])
			}
		}
		return lanes[0].values()
	}
	// What is left only moves lanes, and can do so for each word.
	words := make([]*ir.Value, 2)
	for i := range words {
		moved := &ir.Instr{Op: in.Op, Imm: in.Imm}
		for _, v := range in.Args {
			moved.Args = append(moved.Args, s.parts[v.ID][i%len(s.parts[v.ID])])
		}
		words[i] = s.Append(moved, t)[0]
	}
	return words
}

func (s *splitter) copy(in *ir.Instr, args []*ir.Value) []*ir.Value {
	out := &ir.Instr{Op: in.Op, Args: args, Imm: in.Imm, Access: in.Access, Attr: in.Attr}
	for _, b := range in.Blocks {
		out.Blocks = append(out.Blocks, s.Nested(splitTypes(b.Params...), func(params []*ir.Value) []*ir.Value { return s.block(b, params) }))
	}
	return s.Append(out, splitTypes(in.Results...)...)
}

func (s *splitter) longLoop(in *ir.Instr) []*ir.Value {
	end, step, first := s.pair(in.Args[1]), s.pair(in.Args[2]), s.flatten(in.Args[3:])
	return s.IfElse(s.less(true, s.pair(in.Args[0]), end), func() []*ir.Value {
		return s.While(slices.Concat(s.parts[in.Args[0].ID], first), func(carried []*ir.Value) (*ir.Value, []*ir.Value) {
			next := s.block(in.Blocks[0], carried)
			i := s.add(pair{carried[0], carried[1]}, step)
			return s.less(true, i, end), append(i.values(), next...)
		})[2:]
	}, func() []*ir.Value { return first })
}

func (s *splitter) access(in *ir.Instr) []*ir.Value {
	index := s.Bitcast(s.parts[in.Args[0].ID][0], tensor.Int32)
	if !in.Access.Elem.IsInteger() || in.Access.Elem.Bits() != 64 {
		return s.copy(in, append([]*ir.Value{index}, s.flatten(in.Args[1:])...))
	}
	value, mask := operands(in)
	if mask != nil {
		mask = s.parts[mask.ID][0]
	}
	lanes := value.Type.Lanes
	if index.Type.Lanes == 1 {
		index = s.Add(index, s.Iota(index.Type.WithLanes(lanes)))
	}
	index = s.Add(index, index)
	var loaded []*ir.Value
	for i := range 2 {
		if at := (ir.Access{Memory: in.Access.Memory, Elem: word, Offset: 2*in.Access.Offset + i}); in.Op == ir.Load {
			loaded = append(loaded, s.Load(at, lanes, index, mask))
		} else {
			s.Store(at, index, s.parts[value.ID][i], mask)
		}
	}
	return loaded
}

func (s *splitter) laneWise(in *ir.Instr) []*ir.Value {
	last, to := in.Args[len(in.Args)-1], in.Results[0].Type.Elem
	if !isLong(last) {
		return s.widen(in.Op, s.parts[last.ID][0], to.IsSigned()).values()
	}
	y, signed := s.pair(last), last.Type.Elem.IsSigned()
	switch {
	case in.Op == ir.Select:
		return s.choose(s.parts[in.Args[0].ID][0], s.pair(in.Args[1]), y).values()
	case in.Op.IsComparison():
		return []*ir.Value{s.compare(in.Op, signed, s.pair(in.Args[0]), y)}
	case !isLong(in.Results[0]):
		return []*ir.Value{s.narrow(in.Op, y, signed, to)}
	case len(in.Args) == 1:
		return s.unary(in.Op, signed, y).values()
	}
	return s.binary(in.Op, signed, s.pair(in.Args[0]), y).values()
}
