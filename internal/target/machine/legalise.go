package machine

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Instructions that only legal IR has.
const (
	// Tick counts down Header.Budget, and pauses the kernel at zero.
	Tick ir.Op = "tick"
	// Half gives the lower half of a vector's lanes, or the upper if Imm is 1, and Join
	// puts two halves together. They stand between 64-bit lanes and narrower ones.
	Half ir.Op = "half"
	Join ir.Op = "join"
	// LaneBits gives a uint32 whose bit i is lane i of a vector of bools. Its other bits are undefined.
	LaneBits ir.Op = "lanebits"
)

// counted is the Attr of a While that was a For. Its first parameter only grows.
type counted struct{}

// Rules says what a target can do.
type Rules struct {
	Lanes       int // 32-bit lanes in a vector register
	FewestLanes int // in a vector: Lanes, or a smaller power of two if a part of a register will do
	// Vectors64 says that vectors can have 64-bit lanes, and that the target selects Half and Join.
	Vectors64 bool
	// Masks says that vectors of 32 and 64-bit elements can be loaded and stored under
	// a mask, and that the target selects LaneBits.
	Masks bool
	// Gathers says that 32-bit elements can be loaded from int32 indices.
	Gathers bool
	// MaskRegisters says that vectors of bools have the class Mask, that any element can be masked,
	// and that 32 and 64-bit elements can be gathered and scattered by any index.
	MaskRegisters bool
	// IsScalar reports whether the target does a conversion only one lane at a time. It may be nil.
	IsScalar func(from, to tensor.DType) bool
	// Expand returns a lane-wise instruction in terms of those that the target
	// selects, or nil if it is one of them.
	Expand func(b *ir.Builder, op ir.Op, to ir.Type, args []*ir.Value) *ir.Value
}

// legalise returns a Range kernel with less variety. In it,
//   - a vector fits a register, and its lanes are a power of two;
//   - the only loop is While, and long ones start with a Tick;
//   - ReduceLanes is gone, and so are integer Div and Rem by constants;
//   - integer Div, Rem, PopCount and LeadingZeros are scalar, and dot products are not;
//   - integers have no Neg, and only signed vectors of them have Abs;
//   - a bool converts only to a scalar integer, and nothing converts to one;
//   - no bool or bfloat16 is in memory, and float16 only in vectors;
//   - masks and vector indices remain only as the Rules allow;
//   - Atomic only adds, or compares and exchanges.
func legalise(k *ir.Kernel, rules Rules) *ir.Kernel {
	l := legaliser{Rules: rules, b: ir.NewBuilder(k.Name, ir.Range, ir.Capabilities{}), parts: make([][]*ir.Value, k.NumValues)}
	l.b.Kernel.Buffers = k.Buffers
	l.b.Kernel.Locals = k.Locals
	l.block(k.Body, nil)
	return l.b.Kernel
}

type legaliser struct {
	Rules
	b     *ir.Builder
	parts [][]*ir.Value // by the old value's ID: its lanes in order, as vectors or as scalars
}

// width returns the lanes in each part of a value.
func (l *legaliser) width(t ir.Type) int {
	lanes := min(t.Lanes&-t.Lanes, l.Lanes)
	switch {
	case lanes < l.FewestLanes:
		return 1
	case t.Elem.Bits() < 64:
		return lanes
	case l.Vectors64:
		return min(lanes, l.Lanes/2)
	}
	return 1
}

// lanes returns n lanes of an old value, from first. n is 1, or all or half of a part's lanes.
func (l *legaliser) lanes(v *ir.Value, first, n int) *ir.Value {
	if v.Type.Lanes == 1 {
		return l.scalar(v)
	}
	width := l.width(v.Type)
	part := l.parts[v.ID][first/width]
	switch n {
	case width:
		return part
	case 1:
		return l.b.Extract(part, first%width)
	}
	return l.half(part, first%width/n)
}

func (l *legaliser) half(v *ir.Value, which int) *ir.Value {
	t := v.Type.WithLanes(v.Type.Lanes / 2)
	if bits, ok := v.Constant(); ok {
		return l.b.Bits(t, bits)
	}
	if v.Is(Join) {
		return v.Def.Args[which]
	}
	return l.b.Append(&ir.Instr{Op: Half, Args: []*ir.Value{v}, Imm: uint64(which)}, t)[0]
}

func (l *legaliser) scalar(v *ir.Value) *ir.Value { return l.parts[v.ID][0] }

// fill makes an old value's parts, n lanes at a time.
func (l *legaliser) fill(v *ir.Value, n int, part func(first int) *ir.Value) {
	parts := make([]*ir.Value, v.Type.Lanes/n)
	for i := range parts {
		parts[i] = part(i * n)
	}
	if width := l.width(v.Type); n < width {
		var whole []*ir.Value
		for pieces := range slices.Chunk(parts, width/n) {
			if n == 1 {
				whole = append(whole, l.b.Pack(pieces...))
			} else {
				whole = append(whole, l.b.Append(&ir.Instr{Op: Join, Args: pieces}, v.Type.WithLanes(width))[0])
			}
		}
		parts = whole
	}
	l.parts[v.ID] = parts
}

func (l *legaliser) flatten(values []*ir.Value) (parts []*ir.Value) {
	for _, v := range values {
		parts = append(parts, l.parts[v.ID]...)
	}
	return parts
}

func (l *legaliser) bind(values, parts []*ir.Value) {
	for _, v := range values {
		n := v.Type.Lanes / l.width(v.Type)
		l.parts[v.ID] = parts[:n:n]
		parts = parts[n:]
	}
}

func (l *legaliser) block(from *ir.Block, params []*ir.Value) (yield []*ir.Value) {
	l.bind(from.Params, params)
	for _, in := range from.Instrs {
		l.instr(in)
	}
	return l.flatten(from.Yield)
}

func (l *legaliser) instr(in *ir.Instr) {
	b := l.b
	switch in.Op {
	case ir.If:
		l.bind(in.Results, b.IfElse(l.scalar(in.Args[0]),
			func() []*ir.Value { return l.block(in.Blocks[0], nil) },
			func() []*ir.Value { return l.block(in.Blocks[1], nil) }))
	case ir.For:
		l.bind(in.Results, l.countedLoop(in))
	case ir.While:
		l.bind(in.Results, b.While(l.flatten(in.Args), func(params []*ir.Value) (*ir.Value, []*ir.Value) {
			b.Append(&ir.Instr{Op: Tick})
			yield := l.block(in.Blocks[0], params)
			return yield[0], yield[1:]
		}))
	case ir.Load:
		l.load(in)
	case ir.Store:
		l.store(in)
	case ir.Atomic:
		l.parts[in.Results[0].ID] = []*ir.Value{l.atomic(in)}
	case ir.Prefetch:
		b.PrefetchTo(int(in.Imm)+1, in.Access, l.lanes(in.Args[0], 0, 1))
	case ir.Const, ir.Splat, ir.Iota, ir.Extract, ir.Pack, ir.ReduceLanes, ir.SwapLanes:
		n := l.width(in.Results[0].Type)
		l.fill(in.Results[0], n, func(first int) *ir.Value { return l.arrange(in, first, n) })
	default:
		if in.Op.IsLaneWise() {
			l.laneWise(in)
			return
		}
		var types []ir.Type
		for _, v := range in.Results {
			n := l.width(v.Type)
			types = append(types, slices.Repeat([]ir.Type{v.Type.WithLanes(n)}, v.Type.Lanes/n)...)
		}
		same := &ir.Instr{Op: in.Op, Args: l.flatten(in.Args), Imm: in.Imm, Access: in.Access, Attr: in.Attr}
		l.bind(in.Results, b.Append(same, types...))
	}
}

// countedLoop turns a For into a test and a loop that tests at its end.
func (l *legaliser) countedLoop(in *ir.Instr) []*ir.Value {
	b := l.b
	body := in.Blocks[0]
	begin := l.scalar(in.Args[0])
	end := l.scalar(in.Args[1])
	step := l.scalar(in.Args[2])
	carried := l.flatten(in.Args[3:])
	return b.IfElse(b.Op(ir.Lt, begin, end), func() []*ir.Value {
		results := b.While(append([]*ir.Value{begin}, carried...), func(params []*ir.Value) (*ir.Value, []*ir.Value) {
			if hasLoop(body) {
				b.Append(&ir.Instr{Op: Tick})
			}
			yield := l.block(body, params)
			// Appended, because an equal sum from earlier in the body would need a register of its own.
			next := b.Append(&ir.Instr{Op: ir.Add, Args: []*ir.Value{params[0], step}}, begin.Type)[0]
			return b.Op(ir.Lt, next, end), append([]*ir.Value{next}, yield...)
		})
		results[0].Def.Attr = counted{}
		return results[1:]
	}, func() []*ir.Value { return carried })
}

func hasLoop(b *ir.Block) bool {
	return slices.ContainsFunc(b.Instrs, func(in *ir.Instr) bool {
		return in.Op == ir.For || slices.ContainsFunc(in.Blocks, hasLoop)
	})
}

// arrange returns n lanes of an instruction that makes or takes apart a vector.
func (l *legaliser) arrange(in *ir.Instr, first, n int) *ir.Value {
	b := l.b
	t := in.Results[0].Type.WithLanes(n)
	switch in.Op {
	case ir.Const:
		return b.Bits(t, in.Imm)
	case ir.Splat:
		if n == 1 {
			return l.scalar(in.Args[0])
		}
		return b.Append(&ir.Instr{Op: ir.Splat, Args: l.parts[in.Args[0].ID]}, t)[0]
	case ir.Iota:
		if first == 0 {
			return b.Iota(t)
		}
		return b.OpInt(ir.Add, b.Iota(t), first)
	case ir.Extract:
		return l.lanes(in.Args[0], int(in.Imm), 1)
	case ir.SwapLanes:
		if bit := int(in.Imm); bit >= n {
			return l.lanes(in.Args[0], first^bit, n)
		}
		return b.Append(&ir.Instr{Op: ir.SwapLanes, Args: []*ir.Value{l.lanes(in.Args[0], first, n)}, Imm: in.Imm}, t)[0]
	case ir.Pack:
		return b.Pack(l.flatten(in.Args[first : first+n])...)
	}
	return l.reduce(in.Attr.(ir.Op), l.parts[in.Args[0].ID]...)
}

func (l *legaliser) reduce(combine ir.Op, parts ...*ir.Value) *ir.Value {
	parts = slices.Clone(parts)
	t := parts[0].Type
	for len(parts) > 1 {
		half := (len(parts) + 1) / 2
		for i, upper := range parts[half:] {
			parts[i] = l.apply(combine, t, parts[i], upper)
		}
		parts = parts[:half]
	}
	v := parts[0]
	if l.Masks && t.Elem == tensor.Bool && t.Lanes > 1 {
		return l.reduceBools(combine, v)
	}
	for bit := t.Lanes / 2; bit > 0; bit /= 2 {
		v = l.apply(combine, t, v, l.b.Append(&ir.Instr{Op: ir.SwapLanes, Args: []*ir.Value{v}, Imm: uint64(bit)}, t)[0])
	}
	return l.b.Extract(v, 0)
}

func (l *legaliser) reduceBools(combine ir.Op, v *ir.Value) *ir.Value {
	all := 1<<v.Type.Lanes - 1
	bits := l.b.Append(&ir.Instr{Op: LaneBits, Args: []*ir.Value{v}}, ir.U32)[0]
	bits = l.b.OpInt(ir.And, bits, all)
	if combine == ir.And {
		return l.b.OpInt(ir.Eq, bits, all)
	}
	return l.b.OpInt(ir.Ne, bits, 0)
}

// isScalar reports whether a lane-wise instruction must be done one lane at a time.
func (l *legaliser) isScalar(in *ir.Instr) bool {
	last := in.Args[len(in.Args)-1]
	to := in.Results[0].Type.Elem
	switch {
	case isDivision(in.Op, to):
		return !last.Is(ir.Const)
	case in.Op == ir.Convert:
		return l.IsScalar != nil && l.IsScalar(last.Type.Elem, to)
	}
	return in.Op == ir.PopCount || in.Op == ir.LeadingZeros
}

func (l *legaliser) laneWise(in *ir.Instr) {
	result := in.Results[0]
	n := l.width(result.Type)
	for _, v := range in.Args {
		n = min(n, l.width(v.Type))
	}
	if l.isScalar(in) {
		n = 1
	}
	l.fill(result, n, func(first int) *ir.Value {
		args := make([]*ir.Value, len(in.Args))
		for i, v := range in.Args {
			args[i] = l.lanes(v, first, n)
		}
		return l.apply(in.Op, result.Type.WithLanes(n), args...)
	})
}

func isDivision(op ir.Op, t tensor.DType) bool { return op == ir.Rem || op == ir.Div && t.IsInteger() }

// apply adds a lane-wise instruction. One that needs no expanding stays in the block that its author chose.
func (l *legaliser) apply(op ir.Op, t ir.Type, args ...*ir.Value) *ir.Value {
	b := l.b
	x := args[0]
	last, constant := args[len(args)-1].Constant()
	switch from := x.Type.Elem; {
	case isDivision(op, from) && constant:
		return divideByConstant(b, op, x, last)
	case op == ir.Convert && from == t.Elem, op == ir.Abs && from.IsUnsigned():
		return x
	case op == ir.Convert && from == tensor.Bool && ClassOf(t) == Vector:
		return b.Select(x, b.Int(t, 1), b.Bits(t, 0))
	case op == ir.Convert && t.Elem == tensor.Bool:
		return b.OpInt(ir.Ne, x, 0)
	case op.IsDot() && t.Lanes == 1:
		return dotByFields(b, op, x, args[1], args[2])
	case op == ir.Neg && from.IsInteger():
		return b.Sub(b.Bits(t, 0), x)
	case op == ir.Abs && ClassOf(t) == General:
		return b.Op(ir.Max, x, b.Sub(b.Bits(t, 0), x))
	}
	if v := l.Expand(l.b, op, t, args); v != nil {
		return v
	}
	return l.b.Append(&ir.Instr{Op: op, Args: args}, t)[0]
}
