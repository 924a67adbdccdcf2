package machine

import (
	"iter"
	"math/bits"
)

// allocator gives out registers in one walk over the code. When none is free it
// takes the one whose value is needed last: Belady's rule, as in Braun and Hack, "Register
// spilling and live-range splitting for SSA-form programs". A value that is ever read from memory
// is stored once, where it is defined, so losing a register costs nothing on the spot.
type allocator struct {
	asm         Assembler
	file        RegisterFile
	vectorBytes int
	frameBytes  int
	spare       [2]Place // frame slots for moves that need a temporary

	position int
	holder   [64]*Value
	taken    Registers
	carried  Registers // where the innermost loop wants its parameters
	steps    []step
	aside    []step // written after the end of the kernel
}

// step is one piece of output. Steps are written once the walk is over, when it
// is known which definitions must be stored.
type step struct {
	instr    *Instr
	uses     []Place
	to, from Place
	ifSpilt  *Value // store from in this value's home, if that is ever read
	other    func()
}

func (a *allocator) write(steps []step) {
	for _, s := range steps {
		switch {
		case s.instr != nil:
			s.instr.Emit(s.to, s.uses)
		case s.other != nil:
			s.other()
		case s.ifSpilt == nil:
			a.asm.Move(s.to, s.from)
		case s.ifSpilt.spilled:
			a.asm.Move(s.ifSpilt.home, s.from)
		}
	}
}

func (r Registers) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for ; r != 0 && yield(r.first()); r &= r - 1 {
		}
	}
}

func (r Registers) first() int { return bits.TrailingZeros64(uint64(r)) }
func (r Registers) count() int { return bits.OnesCount64(uint64(r)) }

// set returns the register that p is, or the empty set.
func (p Place) set() Registers {
	if p.Storage != InRegister {
		return 0
	}
	return Register(p.Class, int(p.At))
}

func (a *allocator) ofClass(c Class) Registers { return a.file[c] }
func (a *allocator) free(c Class) Registers    { return a.ofClass(c) &^ a.taken }

func (a *allocator) newSlot(c Class) Place {
	size := 8
	if c == Vector {
		size = a.vectorBytes
	}
	at := alignUp(a.frameBytes, size)
	a.frameBytes = at + size
	return Place{InFrame, c, int64(at)}
}

func alignUp(n, to int) int { return (n + to - 1) / to * to }

// locate returns a place to read v from.
func (a *allocator) locate(v *Value) Place {
	if v.register >= 0 {
		return a.file.place(v.register)
	}
	if v.home.Storage == nowhere {
		v.home = a.newSlot(v.Class)
		v.spilled = true
	}
	return v.home
}

func (a *allocator) hold(v *Value, r int) {
	a.holder[r] = v
	v.register = r
	a.taken |= 1 << r
}

func (a *allocator) release(r int) {
	if v := a.holder[r]; v != nil {
		v.register = -1
		a.holder[r] = nil
		a.taken &^= 1 << r
	}
}

// nextUse returns the position of v's first use after the current one, or 0.
func (a *allocator) nextUse(v *Value) int {
	for len(v.uses) > 0 && v.uses[0] <= a.position {
		v.uses = v.uses[1:]
	}
	if len(v.uses) == 0 {
		return 0
	}
	return v.uses[0]
}

func (a *allocator) releaseDead() {
	for r := range a.taken.all() {
		if a.nextUse(a.holder[r]) == 0 {
			a.release(r)
		}
	}
}

// take returns an empty register that is not in avoid.
func (a *allocator) take(c Class, avoid Registers) int {
	if free := a.free(c) &^ avoid; free&^a.carried != 0 {
		return (free &^ a.carried).first()
	} else if free != 0 {
		return free.first()
	}
	victim := -1
	furthest := 0
	for r := range (a.ofClass(c) &^ avoid).all() {
		v := a.holder[r]
		distance := a.nextUse(v) - a.position
		if v.home.Storage != nowhere {
			distance *= 4 // It needs no store.
		}
		if victim < 0 || distance > furthest {
			victim = r
			furthest = distance
		}
	}
	a.release(victim)
	return victim
}

func (a *allocator) move(to, from Place) { a.steps = append(a.steps, step{to: to, from: from}) }

// define notes that v has just been put in p.
func (a *allocator) define(v *Value, p Place) {
	switch {
	case p.Storage != InRegister:
		v.home = p
	case a.nextUse(v) != 0:
		a.hold(v, p.set().first())
		a.steps = append(a.steps, step{ifSpilt: v, from: p})
	}
}

func (a *allocator) block(b *block) {
	for _, in := range b.instrs {
		a.position += 2
		switch c := in.control; {
		case c == nil:
			a.instr(in)
		case c.isLoop():
			a.loop(c)
		default:
			a.branch(c)
		}
	}
	a.position += 2
}

func (a *allocator) instr(in *Instr) {
	for r := range (in.Clobbers & a.taken).all() {
		v := a.holder[r]
		a.release(r)
		if free := a.free(v.Class) &^ in.Clobbers; free != 0 {
			a.hold(v, free.first())
			a.move(a.file.place(v.register), a.file.place(r))
		}
	}
	uses := a.placeUses(in)
	for _, v := range in.Uses {
		if v.register >= 0 && a.nextUse(v) == 0 {
			a.release(v.register)
		}
	}
	if in.Def == nil {
		a.steps = append(a.steps, step{instr: in, uses: uses})
		return
	}
	def := a.file.place(a.placeDef(in, uses))
	a.steps = append(a.steps, step{instr: in, uses: uses, to: def})
	a.define(in.Def, def)
}

func (a *allocator) placeUses(in *Instr) []Place {
	locked := in.Clobbers
	for _, v := range in.Uses {
		if v.register >= 0 {
			locked |= 1 << v.register
		}
	}
	places := make([]Place, len(in.Uses))
	memory := in.Memory
	for i, v := range in.Uses {
		places[i] = a.locate(v)
		if v.register >= 0 {
			continue
		}
		addressable := v.Class == Vector || v.home.Storage == InFrame
		next := a.nextUse(v)
		worthLoading := next != 0 && next%2 == 0 && a.free(v.Class).count() > 2
		if memory>>i&1 != 0 && addressable && !worthLoading {
			memory = 0
			continue
		}
		a.hold(v, a.take(v.Class, locked))
		locked |= 1 << v.register
		a.move(a.file.place(v.register), places[i])
		places[i] = a.file.place(v.register)
	}
	return places
}

func (a *allocator) placeDef(in *Instr, uses []Place) int {
	avoid := in.Clobbers
	for i, p := range uses {
		if in.Apart>>i&1 != 0 {
			avoid |= p.set()
		}
	}
	free := a.free(in.Def.Class) &^ avoid
	if hint := in.Def.hint; hint != nil && hint.arrival.set()&free != 0 {
		return hint.arrival.set().first()
	}
	for _, p := range uses {
		if p.set()&free != 0 {
			return p.set().first()
		}
	}
	return a.take(in.Def.Class, avoid)
}
