package machine

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// access is n lanes of a load or store, with legal operands.
type access struct {
	at          ir.Access
	n           int
	index, mask *ir.Value
}

// accessWidth returns how many lanes of a value an access moves at once.
func (l *legaliser) accessWidth(in *ir.Instr, value *ir.Value) int {
	index := in.Args[0].Type
	bits := in.Access.Elem.Bits()
	switch {
	case index.Lanes == 1:
		return l.width(value.Type)
	case l.MaskRegisters && bits >= 32, l.Gathers && in.Op == ir.Load && bits == 32 && index.Elem == tensor.Int32:
		return min(l.width(value.Type), l.width(index))
	}
	return 1
}

// part returns n lanes of an access, from first. masks holds its mask, if it has one.
func (l *legaliser) part(in *ir.Instr, masks []*ir.Value, first, n int) access {
	a := access{at: in.Access, n: n, index: l.lanes(in.Args[0], first, n)}
	if in.Args[0].Type.Lanes == 1 {
		a.at.Offset += first
	}
	if len(masks) > 0 {
		a.mask = l.lanes(masks[0], first, n)
	}
	return a
}

func (l *legaliser) lane(a access, i int) access {
	a.at.Offset += i
	return access{a.at, 1, a.index, l.b.Extract(a.mask, i)}
}

func (a access) unmasked() access { a.mask = nil; return a }

func (l *legaliser) takesMask(a access) bool {
	return a.n > 1 && (l.MaskRegisters || l.Masks && a.at.Elem.Bits() >= 32)
}

func (l *legaliser) load(in *ir.Instr) {
	result := in.Results[0]
	masks := in.Args[1:]
	n := l.accessWidth(in, result)
	read := func(masks []*ir.Value) []*ir.Value {
		l.fill(result, n, func(first int) *ir.Value { return l.read(l.part(in, masks, first, n)) })
		return l.parts[result.ID]
	}
	if len(masks) == 0 || masks[0].Type.Lanes > 1 {
		read(masks)
		return
	}
	// A branch is quicker than a load with all its lanes off, which is very slow where nothing is mapped.
	width := l.width(result.Type)
	l.parts[result.ID] = l.b.IfElse(l.scalar(masks[0]), func() []*ir.Value { return read(nil) }, func() []*ir.Value {
		return slices.Repeat([]*ir.Value{l.b.Bits(result.Type.WithLanes(width), 0)}, result.Type.Lanes/width)
	})
}

func (l *legaliser) read(a access) *ir.Value {
	b := l.b
	t := ir.Scalar(a.at.Elem).WithLanes(a.n)
	either := func(cond *ir.Value, otherwise func() *ir.Value) *ir.Value {
		return b.IfElse(cond,
			func() []*ir.Value { return []*ir.Value{l.read(a.unmasked())} },
			func() []*ir.Value { return []*ir.Value{otherwise()} })[0]
	}
	as := func(stored tensor.DType) *ir.Value { a.at.Elem = stored; return l.read(a) }
	switch {
	case a.mask != nil && a.mask.Type.Lanes == 1:
		return either(a.mask, func() *ir.Value { return b.Bits(t, 0) })
	case a.mask != nil && !l.takesMask(a):
		return either(l.reduce(ir.And, a.mask), func() *ir.Value {
			lanes := make([]*ir.Value, a.n)
			for i := range lanes {
				lanes[i] = l.read(l.lane(a, i))
			}
			return b.Pack(lanes...)
		})
	case a.at.Elem == tensor.Bool:
		return b.OpInt(ir.Ne, as(tensor.Uint8), 0)
	case a.at.Elem == tensor.BFloat16:
		return b.Bitcast(b.OpInt(ir.Shl, as(tensor.Uint16), 16), tensor.Float32)
	case a.at.Elem == tensor.Float16 && a.n == 1:
		return b.Op(ir.FromHalf, as(tensor.Uint16))
	}
	return b.Append(&ir.Instr{Op: ir.Load, Args: a.withMask(a.index), Access: a.at}, t)[0]
}

func (a access) withMask(args ...*ir.Value) []*ir.Value {
	if a.mask == nil {
		return args
	}
	return append(args, a.mask)
}

func (l *legaliser) store(in *ir.Instr) {
	value := in.Args[1]
	n := l.accessWidth(in, value)
	for first := 0; first < value.Type.Lanes; first += n {
		l.write(l.part(in, in.Args[2:], first, n), l.lanes(value, first, n))
	}
}

func (l *legaliser) write(a access, v *ir.Value) {
	b := l.b
	switch count, known := leadingLanes(a.mask); {
	case a.mask == nil:
	case known && !l.MaskRegisters: // A masked store takes longer than several plain ones.
		for i := range min(count, a.n) {
			l.write(l.lane(a, i).unmasked(), b.Extract(v, i))
		}
		return
	case a.mask.Type.Lanes == 1:
		b.If(a.mask, func() { l.write(a.unmasked(), v) })
		return
	case !l.takesMask(a):
		b.IfElse(l.reduce(ir.And, a.mask), func() []*ir.Value {
			l.write(a.unmasked(), v)
			return nil
		}, func() []*ir.Value {
			b.Pin()
			for i := range a.n {
				l.write(l.lane(a, i), b.Extract(v, i))
			}
			return nil
		})
		return
	}
	switch {
	case a.at.Elem == tensor.Bool:
		a.at.Elem = tensor.Uint8
		v = l.apply(ir.Convert, ir.U32.WithLanes(a.n), v)
	case a.at.Elem == tensor.BFloat16:
		a.at.Elem = tensor.Uint16
		v = roundToBFloat16(b, v)
	case a.at.Elem == tensor.Float16 && a.n == 1:
		a.at.Elem = tensor.Uint16
		v = b.Op(ir.ToHalf, v)
	}
	b.Append(&ir.Instr{Op: ir.Store, Args: a.withMask(a.index, v), Access: a.at})
}

func roundToBFloat16(b *ir.Builder, x *ir.Value) *ir.Value {
	const quiet = 0x40
	bits := b.Bitcast(x, tensor.Uint32)
	upper := b.OpInt(ir.Shr, bits, 16)
	rounded := b.OpInt(ir.Shr, b.Add(b.OpInt(ir.Add, bits, 0x7fff), b.OpInt(ir.And, upper, 1)), 16)
	return b.Select(b.Op(ir.Ne, x, x), b.OpInt(ir.Or, upper, quiet), rounded)
}

func (l *legaliser) atomic(in *ir.Instr) *ir.Value {
	b := l.b
	combine := in.Attr.(ir.Op)
	args := l.flatten(in.Args)
	if combine == ir.Add || combine == ir.CompareExchange {
		return b.Atomic(combine, in.Access, args[0], args[1:]...)
	}
	guess := l.read(access{at: in.Access, n: 1, index: args[0]})
	return b.While([]*ir.Value{guess}, func(guess []*ir.Value) (*ir.Value, []*ir.Value) {
		next := args[1]
		if combine != ir.Exchange {
			next = l.apply(combine, next.Type, guess[0], next)
		}
		found := b.Atomic(ir.CompareExchange, in.Access, args[0], next, guess[0])
		return b.Op(ir.Ne, found, guess[0]), []*ir.Value{found}
	})[0]
}
