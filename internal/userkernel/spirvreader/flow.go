package spirvreader

import (
	"maps"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// Kernel IR has no jumps. So a branch to a block where paths join (a merge, a
// continue target, a loop's header, the function's end) only sets that block's
// flag, and the construct that owns the block later runs it if the flag is set.
// Any other branch is followed at once.

// frame is one inlined call.
type frame struct {
	*function
	values  map[id]value
	homes   map[id]int // the first slot of a result that escapes its block
	phis    map[id]int
	flags   map[id]int // by label, for the joins that are open
	sampled map[id]sampledImage
	onPath  map[id]bool // the blocks that lead to the one being translated
}

// returned is the label of a function's end.
const returned id = 0

func (r *reader) call(name id, args []value) value {
	fn := r.functions[name]
	switch {
	case fn == nil || fn.first == 0 || len(args) != len(fn.parameters):
		r.malformed("%%%d is no function of %d parameters", name, len(args))
	case fn.running:
		unsupported("recursion, in the function %q", r.names[name])
	}
	defer r.enter()()
	caller, firstSlot := r.frame, len(r.state.slots)
	f := &frame{function: fn, values: map[id]value{}, homes: map[id]int{}, phis: map[id]int{}, flags: map[id]int{}}
	f.onPath = map[id]bool{}
	f.sampled = map[id]sampledImage{}
	for i, parameter := range fn.parameters {
		f.values[parameter] = args[i]
	}
	r.frame, fn.running = f, true
	r.open(returned)
	r.run(fn.first)
	var result value
	if _, ok := f.values[returned]; ok {
		result = r.value(returned)
	}
	r.frame, fn.running = caller, false
	r.state.release(firstSlot)
	return result
}

// open makes a block a join, unless it is one already.
func (r *reader) open(label id) (opened bool) {
	if _, ok := r.frame.flags[label]; ok {
		return false
	}
	flag := r.state.allocate(1, false)
	r.frame.flags[label], r.state.slots[flag] = flag, r.truth(false)
	return true
}

// close ends a join, and returns whether the thread is waiting at it.
func (r *reader) close(label id) (waiting scalar) {
	flag := r.frame.flags[label]
	delete(r.frame.flags, label)
	waiting, r.state.slots[flag] = r.state.slots[flag], nil
	return waiting
}

// resume closes a join and runs it for the threads that wait there. If no thread
// can be anywhere else, it leaves that to its caller and returns true.
func (r *reader) resume(label id) (always bool) {
	waiting, no := r.close(label), r.truth(false)
	flags := slices.Collect(maps.Values(r.frame.flags))
	if waiting == no {
		return false
	} else if !slices.ContainsFunc(flags, func(flag int) bool { return r.state.slots[flag] != no }) {
		return true
	}
	r.branch(waiting, func() {
		for _, flag := range flags {
			r.state.slots[flag] = no
		}
		r.run(label)
	}, func() {})
	return false
}

func (r *reader) block(label id) *block {
	b := r.frame.blocks[label]
	if b == nil {
		r.malformed("%%%d is no block of this function", label)
	}
	return b
}

// run translates from a block onwards, until every path has reached a join.
func (r *reader) run(label id) {
	onPath := r.frame.onPath
	for more := true; more; {
		// A structured loop's back edge leads to a join, so it never comes here.
		if onPath[label] {
			r.malformed("it leads back to %%%d, which is no loop's header", label)
		}
		onPath[label] = true
		defer delete(onPath, label)
		if b := r.block(label); b.merge.Op == spv.OpLoopMerge {
			label, more = r.loop(label, b)
		} else {
			label, more = r.straight(label, b)
		}
	}
}

func (r *reader) loop(header id, b *block) (next id, more bool) {
	r.current = b.merge
	merge, continuing := b.merge.Operands[0], b.merge.Operands[1]
	ownsMerge := r.open(merge)
	r.repeat(func() scalar {
		if !r.open(header) {
			r.malformed("the loop is its own merge")
		}
		joins := r.frame.edgesTo[continuing] > 1 && r.open(continuing)
		if next, more := r.straight(header, b); more {
			r.run(next)
		}
		if joins && r.resume(continuing) {
			r.run(continuing)
		}
		return r.close(header)
	})
	return merge, ownsMerge && r.resume(merge)
}

// straight translates one block, and returns the block that every thread runs next, if there is one.
func (r *reader) straight(label id, b *block) (next id, more bool) {
	r.spend(1)
	for _, r.current = range b.phis {
		t, name := r.typeOf(r.current.Operands[0]), r.current.Operands[1]
		first, ok := r.frame.phis[name]
		if !ok {
			r.malformed("no branch leads here")
		}
		r.define(name, value{typ: t, parts: slices.Clone(r.state.slots[first:][:t.scalars()])})
	}
	for _, in := range b.body {
		r.execute(in)
	}
	r.current = b.end
	switch x := b.end.Operands; b.end.Op {
	case spv.OpBranch:
		return x[0], r.jump(label, x[0])
	case spv.OpBranchConditional, spv.OpSwitch:
		// A merge that one branch leads to is best written inside that branch.
		joins := b.merge.Op == spv.OpSelectionMerge && r.frame.edgesTo[b.merge.Operands[0]] > 1 && r.open(b.merge.Operands[0])
		conds, targets := r.choices(b.end)
		r.choose(label, conds, targets)
		if joins {
			return b.merge.Operands[0], r.resume(b.merge.Operands[0])
		}
		return 0, false
	case spv.OpReturnValue:
		r.frame.escapes[returned] = true
		result := r.value(x[0])
		if result.pointer != nil && result.pointer.isResource() {
			result = r.asHandles(result) // Another path may return another.
		}
		if earlier, ok := r.frame.values[returned]; ok && !earlier.matches(result.typ) {
			r.malformed("the function returns values of two types")
		}
		if result.pointer != nil && result.pointer.class == spv.StorageClassFunction {
			r.malformed("it returns a pointer to a function's variable")
		}
		r.define(returned, result)
	case spv.OpKill, spv.OpTerminateInvocation:
		unsupported("%v", b.end.Op)
	}
	r.state.slots[r.frame.flags[returned]] = r.truth(true)
	return 0, false
}

// choices returns where a branch may lead. The last target has no condition.
func (r *reader) choices(end spv.Instruction) (conds []scalar, targets []id) {
	x := end.Operands
	if end.Op == spv.OpBranchConditional {
		return []scalar{r.scalar(x[0])}, x[1:3]
	}
	selector, t := r.scalar(x[0]), r.value(x[0]).typ
	if t.op != spv.OpTypeInt {
		r.malformed("its selector is no integer")
	}
	for words := range slices.Chunk(x[2:], 2+t.bits/64) {
		r.needOperands(words, 2+t.bits/64)
		bits, target := uint64(words[0])|uint64(words[t.bits/64])<<32, words[1+t.bits/64]
		cond := r.Op(ir.Eq, selector, r.fromBits(t, r.Bits(selector.Type, bits)))
		if i := slices.Index(targets, target); i >= 0 {
			conds[i] = r.or(conds[i], cond)
		} else if target != x[1] {
			conds, targets = append(conds, cond), append(targets, target)
		}
	}
	return conds, append(targets, x[1])
}

// choose repeats the code of a case that another falls through to.
func (r *reader) choose(from id, conds []scalar, targets []id) {
	defer r.enter()()
	take := func() {
		if r.jump(from, targets[0]) {
			r.run(targets[0])
		}
	}
	if len(conds) == 0 {
		take()
		return
	}
	r.branch(conds[0], take, func() { r.choose(from, conds[1:], targets[1:]) })
}

// jump passes values to a block's phis, and reports whether the block is to run now.
func (r *reader) jump(from, to id) (now bool) {
	if to == r.frame.first {
		r.malformed("it leads to the function's first block")
	}
	for _, r.current = range r.block(to).phis {
		x := r.current.Operands
		i := 2
		for i+1 < len(x) && x[i+1] != from {
			i += 2
		}
		if i+1 >= len(x) {
			r.malformed("it has no value for the branch from %%%d", from)
		}
		v := r.data(x[i])
		r.check(r.typeOf(x[0]), v.parts)
		if _, ok := r.frame.phis[x[1]]; !ok {
			r.frame.phis[x[1]] = r.state.allocate(len(v.parts), true)
		}
		copy(r.state.slots[r.frame.phis[x[1]]:], v.parts)
	}
	flag, joins := r.frame.flags[to]
	if joins {
		r.state.slots[flag] = r.truth(true)
	}
	return !joins
}
