package machine

import (
	"cmp"
	"slices"
)

// transfer is one of the moves that happen together on an edge.
type transfer struct{ to, from Place }

// workingRegisters is how many of each class stay clear of a loop's parameters.
const workingRegisters = 2

func (a *allocator) do(f func()) { a.steps = append(a.steps, step{other: f}) }

// become makes holder the contents of the registers.
func (a *allocator) become(holder [64]*Value) {
	for r := range a.taken.all() {
		a.release(r)
	}
	for r, v := range holder {
		if v != nil {
			a.hold(v, r)
		}
	}
}

// cross writes the moves that fill the registers as holder says and put each of
// values where its receiver arrives.
func (a *allocator) cross(holder [64]*Value, receivers, values []*Value) {
	var moves []transfer
	for r, v := range holder {
		if v != nil {
			moves = append(moves, transfer{a.file.place(r), a.locate(v)})
		}
	}
	for i, v := range values {
		moves = append(moves, transfer{receivers[i].arrival, a.locate(v)})
	}
	a.moveTogether(moves)
}

// moveTogether writes a parallel move as a sequence of plain ones.
func (a *allocator) moveTogether(moves []transfer) {
	var busy Registers
	for _, m := range moves {
		busy |= m.to.set() | m.from.set()
	}
	moves = slices.DeleteFunc(moves, func(m transfer) bool { return m.to == m.from })
	for len(moves) > 0 {
		ready := slices.IndexFunc(moves, func(m transfer) bool {
			return !slices.ContainsFunc(moves, func(other transfer) bool { return other.from == m.to })
		})
		if ready >= 0 {
			a.moveAnywhere(moves[ready], busy)
			moves = slices.Delete(moves, ready, ready+1)
			continue
		}
		// Only cycles are left. Setting one value aside opens its cycle.
		from := moves[0].from
		aside := Place{InFrame, from.Class, a.spare[0].At}
		a.moveAnywhere(transfer{aside, from}, busy)
		for i := range moves {
			if moves[i].from == from {
				moves[i].from = aside
			}
		}
	}
}

// moveAnywhere is move for places that may both be memory.
func (a *allocator) moveAnywhere(m transfer, busy Registers) {
	if m.to.Storage == InRegister || m.from.Storage == InRegister {
		a.move(m.to, m.from)
		return
	}
	class := m.to.Class
	idle := a.ofClass(class) &^ (busy | a.taken)
	through := a.file.place(cmp.Or(idle, a.ofClass(class)).first())
	if idle == 0 {
		saved := Place{InFrame, class, a.spare[1].At}
		a.move(saved, through)
		defer a.move(through, saved)
	}
	a.move(through, m.from)
	a.move(m.to, through)
}

func (a *allocator) loop(c *control) {
	holder := a.planLoop(c)
	a.cross(holder, c.params, c.inits)
	a.become(holder)
	a.position += 2
	top := a.asm.NewLabel()
	a.do(func() { a.asm.Bind(top, c.innermost) })
	enclosing := a.carried
	a.carried = 0
	for _, p := range c.params {
		a.define(p, p.arrival)
		a.carried |= p.arrival.set()
	}
	a.block(c.blocks[0])
	a.cross(holder, c.params, c.blocks[0].yield)
	a.do(func() { a.asm.JumpIf(c.condition, true, top) })
	a.carried = enclosing
	for i, v := range c.results {
		v.arrival = c.params[i].arrival
	}
	a.arrive(c, holder)
}

// arrive starts the code after a loop or branch.
func (a *allocator) arrive(c *control, holder [64]*Value) {
	a.position += 2
	a.become(holder)
	a.releaseDead()
	for _, v := range c.results {
		a.define(v, v.arrival)
	}
}

// planLoop decides where a loop's parameters arrive, and returns which earlier
// values are in registers at its top: first those that it uses, then, if there
// is room still, those that only pass through.
func (a *allocator) planLoop(c *control) (holder [64]*Value) {
	var room, wanted, params [classes]int
	for _, v := range c.outer {
		wanted[v.Class]++
	}
	for _, p := range c.params {
		params[p.Class]++
	}
	for class := range Class(classes) {
		room[class] = a.ofClass(class).count() - max(c.pressure[class], params[class])
		if wanted[class] > room[class] {
			room[class]-- // The others pass through one.
		}
		params[class] = a.ofClass(class).count() - workingRegisters
	}
	var assigned Registers
	var toLoad []*Value
	keep := func(v *Value) {
		room[v.Class]--
		if room[v.Class] < 0 {
			return
		}
		if v.register < 0 {
			toLoad = append(toLoad, v)
			return
		}
		holder[v.register] = v
		assigned |= 1 << v.register
	}
	for _, v := range c.outer {
		keep(v)
	}
	for r := range (a.taken &^ assigned).all() {
		if v := a.holder[r]; a.nextUse(v) > c.end && !slices.Contains(c.inits, v) {
			keep(v)
		}
	}
	var unplaced []*Value
	for i, p := range c.params {
		r := c.inits[i].register
		params[p.Class]--
		if params[p.Class] < 0 {
			p.arrival = a.newSlot(p.Class)
		} else if r >= 0 && assigned>>r&1 == 0 {
			p.arrival = a.file.place(r)
			assigned |= 1 << r
		} else {
			unplaced = append(unplaced, p)
		}
	}
	pick := func(class Class) int {
		r := (a.ofClass(class) &^ assigned).first()
		assigned |= 1 << r
		return r
	}
	for _, p := range unplaced {
		p.arrival = a.file.place(pick(p.Class))
	}
	for _, v := range toLoad {
		holder[pick(v.Class)] = v
	}
	return holder
}

// branch lets the first block choose the registers at the join, and makes the second agree.
func (a *allocator) branch(c *control) {
	otherwise, join := a.asm.NewLabel(), a.asm.NewLabel()
	a.do(func() { a.asm.JumpIf(c.condition, false, otherwise) })
	before := a.holder
	a.block(c.blocks[0])
	holder := a.planJoin(c)
	a.cross(holder, c.results, c.blocks[0].yield)

	start := len(a.steps)
	a.do(func() { a.asm.Jump(join) })
	a.do(func() { a.asm.Bind(otherwise, false) })
	a.become(before)
	a.releaseDead()
	a.block(c.blocks[1])
	for r, v := range holder {
		if v != nil && v.register < 0 {
			holder[r] = nil
		}
	}
	a.cross(holder, c.results, c.blocks[1].yield)
	if len(c.blocks[1].instrs) == 0 { // It is seldom taken, and out of line the first block needs no jump.
		a.aside = append(append(a.aside, a.steps[start+1:]...), a.steps[start])
		a.steps = a.steps[:start]
	}
	a.do(func() { a.asm.Bind(join, false) })
	a.arrive(c, holder)
}

// planJoin decides where a branch's results arrive, and returns the values that outlive it in registers.
func (a *allocator) planJoin(c *control) (holder [64]*Value) {
	var assigned Registers
	for r := range a.taken.all() {
		if v := a.holder[r]; len(v.uses) > 0 && v.uses[len(v.uses)-1] > c.end {
			holder[r] = v
			assigned |= 1 << r
		}
	}
	for i, v := range c.blocks[0].yield {
		if r := v.register; r >= 0 && assigned>>r&1 == 0 {
			c.results[i].arrival = a.file.place(r)
			assigned |= 1 << r
		}
	}
	for _, v := range c.results {
		if v.arrival.Storage != nowhere {
			continue
		}
		if free := a.ofClass(v.Class) &^ assigned; free != 0 {
			v.arrival = a.file.place(free.first())
			assigned |= v.arrival.set()
		} else {
			v.arrival = a.newSlot(v.Class)
		}
	}
	return holder
}
