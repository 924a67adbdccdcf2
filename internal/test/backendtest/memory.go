package backendtest

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// form is one way to address memory.
type form struct {
	lanes     int
	scattered bool // a vector index
	aligned   bool
	maskLanes int // 0 for no mask
	index     tensor.DType
}

func (s suite) forms() (forms []form) {
	for _, lanes := range s.Lanes {
		for _, maskLanes := range slices.Compact([]int{0, 1, lanes}) {
			forms = append(forms, form{lanes: lanes, maskLanes: maskLanes})
			if lanes > 1 {
				forms = append(forms, form{lanes: lanes, maskLanes: maskLanes, aligned: true}, form{lanes: lanes, maskLanes: maskLanes, scattered: true})
			}
		}
	}
	for i := range forms {
		forms[i].index = tensor.Int32
		if f := forms[i]; !s.caps.NoInt64 && f.maskLanes != 1 && !f.aligned {
			f.index = tensor.Int64
			forms = append(forms, f)
		}
	}
	return forms
}

const (
	memoryItems = 24
	farAway     = 1 << 26 // where accesses that are turned off point
)

func (f form) span() int { return (memoryItems*(f.lanes+1) + 16 + f.lanes) / f.lanes * f.lanes }

// element returns where a lane of an item lies, and whether the mask lets it through.
func (f form) element(item, lane int) (int, bool) {
	on := f.maskLanes == 0 || (item+lane%f.maskLanes*(item+1))%3 != 0
	switch {
	case f.scattered:
		return (f.lanes-1-lane)*memoryItems + item + 1, on
	case f.aligned:
		return item*f.lanes + lane, on
	}
	return item*(f.lanes+1) + 1 + lane, on
}

// address is element in kernel IR, from the element base onwards. The index alone is negative.
func (f form) address(b *ir.Builder, m *ir.Memory, elem tensor.DType, base int, item *ir.Value) (access ir.Access, index, mask *ir.Value) {
	access = ir.Access{Memory: m, Elem: elem, Offset: base + 2*f.span()}
	if f.maskLanes > 0 {
		key := b.Add(item, b.Mul(b.Iota(ir.I32.WithLanes(f.maskLanes)), b.OpInt(ir.Add, item, 1)))
		mask = b.OpInt(ir.Ne, b.OpInt(ir.Rem, key, 3), 0)
	}
	switch {
	case f.scattered:
		index = b.Add(b.OpInt(ir.Mul, b.Iota(ir.I32.WithLanes(f.lanes)), -memoryItems), b.OpInt(ir.Add, item, (f.lanes-1)*memoryItems+1))
	case f.aligned:
		index, access.Align = b.OpInt(ir.Mul, item, f.lanes), f.lanes
	default:
		index = b.OpInt(ir.Add, b.OpInt(ir.Mul, item, f.lanes+1), 1)
	}
	if mask != nil && mask.Type.Lanes <= index.Type.Lanes {
		index = b.Select(mask, index, b.Int(index.Type, farAway))
	}
	return access, b.Convert(b.OpInt(ir.Sub, index, 2*f.span()), f.index), mask
}

func (s suite) memory() {
	for elem := tensor.Float32; elem <= tensor.Bool; elem++ {
		if elem.Bits() >= 8 && slices.Contains(s.types(), ir.Scalar(elem)) {
			s.part(elem.String(), func(s suite) { s.memoryOf(elem) })
		}
	}
}

func (s suite) memoryOf(elem tensor.DType) {
	t, size, widest := ir.Scalar(elem), elem.Bytes(1), slices.Max(s.Lanes)
	random := rand.New(rand.NewPCG(1, uint64(elem)))
	stored := make([]uint64, form{lanes: widest}.span())
	for i := range stored {
		stored[i] = random.Uint64() >> (64 - elem.Bits()) * uint64(min(i%5, 1))
	}
	values, _ := edges(t.Elem)
	if t == ir.F32 {
		values = append(values, 0x3f808000, 0x3f818000, 0x3f808001, 0x7fffffff) // ties of bfloat16, and a NaN that rounding could carry out of
	}
	values = slices.Repeat(values, memoryItems*widest)[:memoryItems*widest]

	b := s.builder()
	out, source, wide, target := newTable(b, memoryItems), b.Buffer(true), b.Buffer(true), b.Buffer(false)
	const untouched = 0x5a5a5a5a5a5a5a5a
	var want []uint64
	var writers []form
	l := forItems(b, memoryItems, func(item *ir.Value) {
		b.Prefetch(at(source, t), b.OpInt(ir.Mul, item, farAway/memoryItems))
		for _, f := range s.forms() {
			access, index, mask := f.address(b, source, elem, 0, item)
			out.add(fmt.Sprintf("load %+v", f), item, b.Load(access, f.lanes, index, mask), func(row int) uint64 {
				if e, on := f.element(row/f.lanes, row%f.lanes); on {
					return ir.Widen(elem, stored[e])
				}
				return 0
			})
			for len(want)%f.lanes != 0 {
				want, writers = append(want, untouched>>(64-elem.Bits())), append(writers, f)
			}
			base := len(want)
			want = append(want, slices.Repeat([]uint64{untouched >> (64 - elem.Bits())}, f.span())...)
			writers = append(writers, slices.Repeat([]form{f}, f.span())...)
			access, index, mask = f.address(b, target, elem, base, item)
			b.Store(access, index, b.Load(at(wide, t), f.lanes, b.OpInt(ir.Mul, item, f.lanes), nil), mask)
			for row := range memoryItems * f.lanes {
				if e, on := f.element(row/f.lanes, row%f.lanes); on {
					want[base+e] = ir.Narrow(elem, values[row])
				}
			}
		}
	})
	after := s.check(out, l, pack(size, stored), pack(sizeOf(t), values), pack(size, slices.Repeat([]uint64{untouched}, len(want))))
	failed := map[form]bool{}
	for i, w := range want {
		got := word(after[2], size, i)
		same := got == w || elem.IsFloat() && distance(t.Elem, ir.Widen(elem, got), ir.Widen(elem, w)) == 0
		if !same && !failed[writers[i]] {
			failed[writers[i]] = true
			s.Errorf("store %+v: element %d is %#x, want %#x", writers[i], i, got, w)
		}
	}
}

// locals fills Shared and Private memory in one type, and reads it back in others.
func (s suite) locals() {
	const items, words = 64, 8
	lanes := slices.Max(s.Lanes)
	b := s.builder()
	out := newTable(b, items)
	value := func(item, i int) uint64 { return uint64(uint32((item*words*lanes + i) * 0x01020409)) }
	l := forItems(b, items, func(item *ir.Value) {
		for _, space := range []ir.Space{ir.Shared, ir.Private} {
			count, base := words*lanes, b.Int(ir.I32, 0)
			if space == ir.Shared && s.caps.Model == ir.Threads {
				count, base = count*items, b.OpInt(ir.Mul, item, count)
			}
			b.Local(space, 12) // so that the next has an offset
			m := b.Local(space, 4*count)
			b.Each(b.Int(ir.I32, 0), b.Int(ir.I32, int64(words*lanes)), lanes, func(i *ir.Value) {
				v := b.Add(b.Add(b.OpInt(ir.Mul, item, words*lanes), i), b.Iota(ir.I32.WithLanes(lanes)))
				b.Store(ir.Access{Memory: m, Elem: tensor.Int32, Align: lanes}, b.Add(base, i), b.OpInt(ir.Mul, v, 0x01020409), nil)
			})
			pick := b.Add(base, b.OpInt(ir.And, item, 3))
			out.add(space.String()+" vector", item, b.Load(at(m, ir.U32), lanes, pick, nil), func(row int) uint64 {
				return value(row/lanes, row/lanes&3+row%lanes)
			})
			gather := b.Add(base, b.OpInt(ir.Mul, b.Iota(ir.I32.WithLanes(lanes)), 5))
			out.add(space.String()+" gather", item, b.Load(at(m, ir.U32), lanes, gather, nil), func(row int) uint64 {
				return value(row/lanes, row%lanes*5)
			})
			b.Store(ir.Access{Memory: m, Elem: tensor.Uint8, Offset: 1}, b.OpInt(ir.Mul, pick, 4), b.Int(ir.U32, 0x1c3), nil)
			half := b.Load(ir.Access{Memory: m, Elem: tensor.Int16}, 1, b.OpInt(ir.Mul, pick, 2), nil)
			out.addInt(space.String()+" narrow", item, half, func(row int) int { return int(int16(value(row, row&3)&0xff | 0xc300)) })
		}
	})
	s.check(out, l)
}

func (s suite) atomics() {
	for _, t := range s.types() {
		if t.Elem.IsInteger() && (t.Elem.Bits() == 32 || !s.NoLongAtomics) {
			s.part(t.String(), func(s suite) { s.atomicsOf(t) })
		}
	}
}

func (s suite) atomicsOf(t ir.Type) {
	const items, bins = 300, 3
	combines := []ir.Op{ir.Add, ir.Min, ir.Max, ir.And, ir.Or, ir.Xor}
	random := rand.New(rand.NewPCG(2, 2))
	values, cells := make([]uint64, items), make([]uint64, len(combines)*bins+1+2*items)
	for _, words := range [][]uint64{values, cells} {
		for i := range words {
			words[i] = (random.Uint64() | random.Uint64()&^0xff) >> (64 - t.Elem.Bits())
		}
	}
	counter := len(combines) * bins
	cells[counter] = 0
	b := s.builder()
	out, in, memory := newTable(b, items), b.Buffer(true), b.Buffer(false)
	cell := func(first int) ir.Access { return ir.Access{Memory: memory, Elem: t.Elem, Offset: first} }
	want, tickets := slices.Clone(cells), map[uint64]bool{}
	l := forItems(b, items, func(item *ir.Value) {
		v := b.Load(at(in, t), 1, item, nil)
		for k, combine := range combines {
			b.Atomic(combine, cell(k*bins), b.OpInt(ir.Rem, item, bins), v)
			for i, x := range values {
				want[k*bins+i%bins] = ir.Eval(combine, t.Elem, t.Elem, want[k*bins+i%bins], x, 0)
			}
		}
		out.addChecked("add", item, b.Atomic(ir.Add, cell(counter), b.Int(ir.I32, 0), b.Int(t, 1)), func(_ int, got uint64) string {
			if got >= items || tickets[got] {
				return "a ticket of its own"
			}
			tickets[got] = true
			return ""
		})
		out.add("exchange", item, b.Atomic(ir.Exchange, cell(counter+1), item, v), func(row int) uint64 { return cells[counter+1+row] })
		expected := b.Add(b.Load(cell(counter+1+items), 1, item, nil), b.Convert(b.OpInt(ir.And, item, 1), t.Elem))
		old := b.Atomic(ir.CompareExchange, cell(counter+1+items), item, v, expected)
		out.add("compare and exchange", item, old, func(row int) uint64 { return cells[counter+1+items+row] })
	})
	want[counter] = items
	copy(want[counter+1:], values)
	for i := 0; i < items; i += 2 {
		want[counter+1+items+i] = values[i]
	}
	after := s.check(out, l, pack(sizeOf(t), values), pack(sizeOf(t), cells))
	for i, w := range want {
		if got := word(after[1], sizeOf(t), i); got != w {
			s.Fatalf("cell %d is %#x, want %#x (there are %d cells for each of %v, then a counter, then exchanges)", i, got, w, bins, combines)
		}
	}
}
