package vectorise

import "github.com/weft/weft/internal/ir"

// privateBytes returns what a wave needs for a Private memory, whose elements are interleaved by lane.
func (v *vectoriser) privateBytes(m *ir.Memory) int { return (m.Bytes + 7) &^ 7 * v.lanes }

// address is where the threads of a wave access memory.
type address struct {
	ir.Access
	shape
	index *ir.Value // in the form of shape
	mask  *ir.Value // the access's own, or nil
}

// locate returns the address of lane i of an access.
func (v *vectoriser) locate(in *ir.Instr, masks values, i int) address {
	a := address{Access: in.Access, shape: v.shapes[in.Args[0].ID], index: v.compact(in.Args[0])}
	a.Offset, a.Align = a.Offset+i, 0
	if len(masks) > 0 {
		a.mask = v.compact(masks[0])
	}
	old := a.Memory
	if old.Space != ir.Global {
		a.Memory = v.locals[old]
	}
	if old.Space == ir.Private {
		first := v.OpInt(ir.Mul, v.wave, v.privateBytes(old)/a.Elem.Bytes(1))
		a.index, a.Offset = v.Add(v.OpInt(ir.Mul, a.index, v.lanes), first), a.Offset*v.lanes
		if a.varying {
			a.index = v.Add(a.index, v.iota())
		} else {
			a.stride = a.stride*int32(v.lanes) + 1
		}
	}
	return a
}

func (v *vectoriser) indices(a address) *ir.Value {
	return v.Add(a.index, v.OpInt(ir.Mul, v.iota(), int(a.stride)))
}

// access moves a wave's elements at once if they are neighbours, which it may
// have to find out as it runs, and otherwise one by one.
func (v *vectoriser) access(a address, move func(index, mask *ir.Value) values) values {
	mask := v.Both(v.mask, a.mask)
	adjacent := func(first *ir.Value) values {
		if mask == nil {
			return move(first, nil)
		}
		// The index of a lane that is turned off may have wrapped around, so it is not left to a target to split.
		return move(v.Convert(first, ir.I64.Elem), mask)
	}
	switch {
	case a.stride == 1:
		return adjacent(a.index)
	case !a.varying:
		return move(v.indices(a), mask)
	}
	first := v.Extract(a.index, 0)
	return v.IfElse(v.anyLane(v.Op(ir.Ne, a.index, v.Add(first, v.iota()))),
		func() values { return move(a.index, mask) }, func() values { return adjacent(first) })
}

func (v *vectoriser) load(in *ir.Instr) (parts values) {
	result := in.Results[0]
	each := func(read func(a address) *ir.Value) func() values {
		return func() (parts values) {
			for i := range result.Type.Lanes {
				parts = append(parts, read(v.locate(in, in.Args[1:], i)))
			}
			return parts
		}
	}
	if !v.isUniform(result) {
		return each(func(a address) *ir.Value {
			return v.access(a, func(index, mask *ir.Value) values { return values{v.Load(a.Access, v.lanes, index, mask)} })[0]
		})()
	}
	read := each(func(a address) *ir.Value { return v.Load(a.Access, 1, a.index, nil) })
	if len(in.Args) == 1 {
		return read()
	}
	return v.IfElse(v.compact(in.Args[1]), read, each(func(address) *ir.Value { return v.Bits(result.Type.WithLanes(1), 0) }))
}

func (v *vectoriser) store(in *ir.Instr) {
	value := in.Args[1]
	for i := range value.Type.Lanes {
		a := v.locate(in, in.Args[2:], i)
		if a.shape == uniform && v.isUniform(value) && (a.mask == nil || a.mask.Type.Lanes == 1) {
			v.Store(a.Access, a.index, v.mapping[value.ID][i], a.mask)
			continue
		}
		x := v.spread(value, i)
		v.access(a, func(index, mask *ir.Value) values {
			if mask == nil || mask.Type.Lanes == 1 {
				v.Store(a.Access, index, x, mask)
				return nil
			}
			// A store under a mask is slow, and the mask is nearly always full.
			store := func(mask *ir.Value) func() values {
				return func() values { v.Store(a.Access, index, x, mask); return nil }
			}
			return v.IfElse(v.ReduceLanes(ir.And, mask), store(nil), store(mask))
		})
	}
}

func (v *vectoriser) atomic(in *ir.Instr) *ir.Value {
	a, combine := v.locate(in, nil, 0), in.Attr.(ir.Op)
	olds := make(values, v.lanes)
	for lane := range olds {
		olds[lane] = v.IfElse(v.Extract(v.allLanes(), lane), func() values {
			index := v.Extract(v.indices(a), lane)
			var operands values
			for _, operand := range in.Args[1:] {
				operands = append(operands, v.Extract(v.spread(operand, 0), lane))
			}
			if a.Memory.Space == ir.Global {
				return values{v.Atomic(combine, a.Access, index, operands...)}
			}
			// One processor runs the whole group, so its shared memory needs no lock.
			old, next := v.Load(a.Access, 1, index, nil), operands[0]
			if combine == ir.CompareExchange {
				next = v.Select(v.Op(ir.Eq, old, operands[1]), next, old)
			} else if combine != ir.Exchange {
				next = v.Op(combine, old, next)
			}
			v.Store(a.Access, index, next, nil)
			return values{old}
		}, func() values { return values{v.Bits(in.Results[0].Type, 0)} })[0]
	}
	return v.Pack(olds...)
}
