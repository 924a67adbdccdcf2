package machine

import (
	"cmp"
	"slices"
)

// prune drops the instructions whose values nothing uses.
func prune(b *block) {
	markUsed(b.yield)
	nextKept := true
	for i, in := range slices.Backward(b.instrs) {
		switch {
		case in.control != nil:
			for _, inner := range in.control.blocks {
				prune(inner)
			}
			markUsed(in.control.inits)
			nextKept = true
		case !in.Flags:
			nextKept = in.Effect || in.Def.used
		}
		if nextKept {
			markUsed(in.Uses)
		} else {
			b.instrs[i] = nil
		}
	}
	b.instrs = slices.DeleteFunc(b.instrs, func(in *Instr) bool { return in == nil })
}

func markUsed(values []*Value) {
	for _, v := range values {
		v.used = true
	}
}

// liveness numbers the instructions in the order that the allocator meets them
// and lists each value's uses. Real uses have even positions. A value that a
// loop needs on its next turn has an odd one too, at that loop's end.
type liveness struct {
	position int
	defined  []*Value
	loops    []*control
	open     []openLoop
}

type openLoop struct {
	*control
	weight map[*Value]int
}

func analyse(body *block) {
	var l liveness
	l.block(body)
	l.measurePressure()
}

func (l *liveness) block(b *block) {
	for _, in := range b.instrs {
		l.position += 2
		switch c := in.control; {
		case c == nil:
			l.use(in.Uses, in.Memory)
			if in.Def != nil {
				l.define(in.Def)
			}
		case c.isLoop():
			l.loop(c)
		default:
			l.block(c.blocks[0])
			l.block(c.blocks[1])
			l.finish(c)
			for i, v := range c.blocks[1].yield {
				v.hint = c.results[i]
			}
		}
	}
	l.position += 2
	l.use(b.yield, 0)
}

func (l *liveness) loop(c *control) {
	l.use(c.inits, 0)
	l.position += 2
	c.start = l.position
	c.innermost = true
	l.define(c.params...)
	weight := map[*Value]int{}
	l.open = append(l.open, openLoop{c, weight})
	l.block(c.blocks[0])
	l.open = l.open[:len(l.open)-1]
	for i, v := range c.blocks[0].yield {
		v.hint = c.params[i]
	}
	for _, v := range c.outer {
		v.uses = append(v.uses, l.position+1)
		l.weigh(v, 1)
	}
	slices.SortStableFunc(c.outer, func(x, y *Value) int { return cmp.Compare(weight[y], weight[x]) })
	if len(l.open) > 0 {
		l.open[len(l.open)-1].innermost = false
	}
	l.loops = append(l.loops, c)
	l.finish(c)
}

func (l *liveness) finish(c *control) {
	l.position += 2
	c.end = l.position
	l.define(c.results...)
}

func (l *liveness) define(values ...*Value) {
	for _, v := range values {
		v.born = l.position
	}
	l.defined = append(l.defined, values...)
}

func (l *liveness) use(values []*Value, mayBeMemory uint8) {
	for i, v := range values {
		v.uses = append(v.uses, l.position)
		l.weigh(v, 3-2*int(mayBeMemory>>i&1))
	}
}

// weigh notes how much the innermost open loop gains from having v in a register.
func (l *liveness) weigh(v *Value, gain int) {
	if len(l.open) == 0 {
		return
	}
	if loop := l.open[len(l.open)-1]; v.born < loop.start {
		if loop.weight[v] == 0 {
			loop.outer = append(loop.outer, v)
		}
		loop.weight[v] += gain
	}
}

func (l *liveness) measurePressure() {
	live := make([][classes]int, l.position+2)
	for _, v := range l.defined {
		if len(v.uses) > 0 {
			live[v.born][v.Class]++
			live[v.uses[len(v.uses)-1]][v.Class]--
		}
	}
	for p := 1; p < len(live); p++ {
		for class := range classes {
			live[p][class] += live[p-1][class]
		}
	}
	for _, c := range l.loops {
		through := live[c.start-1]
		for _, here := range live[c.start:c.end] {
			for class := range here {
				c.pressure[class] = max(c.pressure[class], here[class]-through[class])
			}
		}
	}
}
