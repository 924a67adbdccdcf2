package spirv

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

// runLength returns how many lanes of a Load or Store can be moved together.
func runLength(in *ir.Instr) int {
	value, mask := in.Moved()
	if in.Args[0].Type.Lanes > 1 || mask != nil && mask.Type.Lanes > 1 {
		return 1
	}
	return value.Type.Lanes
}

// eachRun calls move for each run of lanes that a Load or Store moves together,
// under its mask, and returns what it gives, or zeros where the mask is off.
func (e *emitter) eachRun(in *ir.Instr, move func(p place, first, n int) []id) (results []id) {
	value, mask := in.Moved()
	index, n := in.Args[0], runLength(in)
	for first := 0; first < value.Type.Lanes; first += n {
		p := place{in.Access, e.values[index.ID][first%index.Type.Lanes], index.Type.Elem}
		if index.Type.Lanes == 1 {
			p.Offset += first
		}
		if n == 1 {
			p.Align = 1
		}
		if mask == nil {
			results = append(results, move(p, first, n)...)
			continue
		}
		var types, zeros []id
		if in.Op == ir.Load {
			count := (p.Elem.Bytes(n) + 3) / 4
			types, zeros = slices.Repeat([]id{e.typeOf(word)}, count), slices.Repeat([]id{e.number(0)}, count)
		}
		on := e.values[mask.ID][first%mask.Type.Lanes]
		results = append(results, e.branch(on, types, func() []id { return move(p, first, n) }, func() []id { return zeros })...)
	}
	return results
}

// eachUnit cuts a run of n elements into the widest units that its alignment and its memory allow.
func (e *emitter) eachUnit(p place, n int, visit func(skip int, u unit)) {
	only := e.regions[p.Memory].only
	for skip, total := 0, p.Elem.Bytes(n); skip < total; {
		u := unit{bytes: alignment(p.Access)}
		for u.bytes > total-skip {
			u.bytes /= 2
		}
		if only.bytes != 0 && u.bytes >= only.bytes {
			u = only
		} else if only.long {
			e.refuse("64-bit atomics beside narrower accesses to shared memory (the driver lacks VK_KHR_workgroup_memory_explicit_layout)")
		}
		visit(skip, u)
		skip += u.bytes
	}
}

// isPartOfWord reports whether a unit must be reached through the word around it. That is so
// even on a driver with narrow types where a variable has no views, since it is an array of words.
func (e *emitter) isPartOfWord(m *ir.Memory, u unit) bool {
	return u.bytes < 4 && e.regions[m].only.bytes != 0
}

// memoryOperands returns what follows the other operands of a load or store.
func (e *emitter) memoryOperands(m *ir.Memory, bytes int) []uint32 {
	var flags uint32
	if e.usesMatrices && (m.Space == ir.Shared || e.regions[m].coherent) {
		flags = spv.MemoryAccessNonPrivatePointer
	}
	if m.Space == ir.Global && e.target.Addresses {
		return []uint32{flags | spv.MemoryAccessAligned, uint32(bytes)}
	}
	return []uint32{flags}
}

func (e *emitter) loadUnit(m *ir.Memory, u unit, pointer id) id {
	return e.Emit(spv.OpLoad, e.unitType(u), append([]id{pointer}, e.memoryOperands(m, u.bytes)...)...)
}

func (e *emitter) storeUnit(m *ir.Memory, u unit, pointer, value id) {
	e.Code.Add(spv.OpStore, append([]id{pointer, value}, e.memoryOperands(m, u.bytes)...)...)
}

// load decodes outside the mask's branch, so that a thread need not wait there for the data.
func (e *emitter) load(in *ir.Instr) (lanes []id) {
	words, n := e.eachRun(in, e.read), runLength(in)
	if e.err != nil {
		return nil
	}
	if in.Access.Elem == tensor.Float16 && !in.Access.Memory.ReadOnly { // The driver may know what was stored.
		for i := range words {
			words[i] = e.hide(words[i])
		}
	}
	if _, mask := in.Moved(); mask != nil {
		for i := range words {
			e.masked[words[i]] = true
		}
	}
	for run := range slices.Chunk(words, (in.Access.Elem.Bytes(n)+3)/4) {
		lanes = append(lanes, e.decode(in.Access.Elem, run, n)...)
	}
	return lanes
}

// read returns the words of a run of n elements.
func (e *emitter) read(p place, _, n int) (words []id) {
	e.eachUnit(p, n, func(skip int, u unit) {
		var x id
		if e.isPartOfWord(p.Memory, u) {
			pointer, shift := e.enclosingWord(p, skip)
			x = e.op(spv.OpBitFieldUExtract, word, e.loadUnit(p.Memory, unit{bytes: 4}, pointer), shift, e.number(8*u.bytes))
		} else if x = e.loadUnit(p.Memory, u, e.pointer(p, skip, u)); u.bytes < 4 {
			x = e.op(spv.OpUConvert, word, x)
		}
		switch {
		case u.long:
			words = append(words, e.split(x)...)
		case u.bytes > 4:
			words = append(words, e.components(x, u.bytes/4)...)
		case skip%4 == 0:
			words = append(words, x)
		default:
			words[skip/4] = e.op(spv.OpBitwiseOr, word, words[skip/4], e.opNumber(spv.OpShiftLeftLogical, x, skip%4*8))
		}
	})
	return words
}

func (e *emitter) store(in *ir.Instr) {
	e.noteWrite(in)
	e.eachRun(in, func(p place, first, n int) []id {
		e.write(p, n, e.encode(p.Elem, e.values[in.Args[1].ID][first:first+n]))
		return nil
	})
}

func (e *emitter) write(p place, n int, words []id) {
	e.eachUnit(p, n, func(skip int, u unit) {
		x := e.opNumber(spv.OpShiftRightLogical, words[skip/4], skip%4*8)
		switch {
		case e.isPartOfWord(p.Memory, u):
			e.writePartOfWord(p, skip, u.bytes, x)
			return
		case u.long:
			x = e.join(long, x, words[skip/4+1])
		case u.bytes > 4:
			x = e.Emit(spv.OpCompositeConstruct, e.unitType(u), words[skip/4:][:u.bytes/4]...)
		case u.bytes < 4:
			x = e.Emit(spv.OpUConvert, e.unitType(u), x)
		}
		e.storeUnit(p.Memory, u, e.pointer(p, skip, u), x)
	})
}

// writePartOfWord leaves the rest of the word to the other threads that may be writing it.
func (e *emitter) writePartOfWord(p place, skip, bytes int, x id) {
	pointer, shift := e.enclosingWord(p, skip)
	merge := func(old id) id { return e.op(spv.OpBitFieldInsert, word, old, x, shift, e.number(8*bytes)) }
	old := e.loadUnit(p.Memory, unit{bytes: 4}, pointer)
	if p.Memory.Space == ir.Private {
		e.storeUnit(p.Memory, unit{bytes: 4}, pointer, merge(old))
		return
	}
	e.repeatWhile([]id{e.typeOf(word)}, []id{old}, func(expected []id) []id {
		found := e.op(spv.OpAtomicCompareExchange, word, pointer, e.scope(p.Memory.Space), e.number(0), e.number(0), merge(expected[0]), expected[0])
		return []id{e.compare(spv.OpINotEqual, found, expected[0]), found}
	})
}

func (e *emitter) scope(space ir.Space) id {
	switch {
	case space == ir.Shared:
		return e.number(spv.ScopeWorkgroup)
	case e.usesMatrices:
		return e.number(spv.ScopeQueueFamily)
	}
	return e.number(spv.ScopeDevice)
}

func (e *emitter) atomic(in *ir.Instr) id {
	e.noteWrite(in)
	m, t, combine := in.Access.Memory, in.Access.Elem, in.Attr.(ir.Op)
	u := unit{t.Bytes(1), t.Bits() == 64}
	if only := e.regions[m].only; only.bytes != 0 && only != u {
		e.refuse("atomics of two widths on one shared memory (the driver lacks VK_KHR_workgroup_memory_explicit_layout)")
	}
	pointer := e.pointer(place{in.Access, e.scalar(in.Args[0]), in.Args[0].Type.Elem}, 0, u)
	values := e.flatten(in.Args[1:])
	if m.Space == ir.Private {
		return e.privateAtomic(in, u, pointer, values)
	}
	if u.long {
		e.Require(spv.CapabilityInt64Atomics)
	}
	args := []id{pointer, e.scope(m.Space), e.number(0)}
	if combine == ir.CompareExchange {
		args = append(args, e.number(0))
	}
	return e.op(atomicOpcode(combine, t), t, append(args, values...)...)
}

func atomicOpcode(combine ir.Op, t tensor.DType) spv.Op {
	return map[ir.Op]spv.Op{
		ir.Add: spv.OpAtomicIAdd, ir.And: spv.OpAtomicAnd, ir.Or: spv.OpAtomicOr, ir.Xor: spv.OpAtomicXor,
		ir.Min: bySign(t, spv.OpAtomicSMin, spv.OpAtomicUMin), ir.Max: bySign(t, spv.OpAtomicSMax, spv.OpAtomicUMax),
		ir.Exchange: spv.OpAtomicExchange, ir.CompareExchange: spv.OpAtomicCompareExchange,
	}[combine]
}

func (e *emitter) privateAtomic(in *ir.Instr, u unit, pointer id, values []id) id {
	m, t := in.Access.Memory, in.Access.Elem
	old, next := e.loadUnit(m, u, pointer), values[0]
	if combine := in.Attr.(ir.Op); combine == ir.CompareExchange {
		next = e.choose(t, e.compare(spv.OpIEqual, old, values[1]), next, old)
	} else if combine != ir.Exchange {
		next = e.integer(combine, t, operand{id: old}, operand{id: next})
	}
	e.storeUnit(m, u, pointer, next)
	return old
}
