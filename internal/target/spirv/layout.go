package spirv

import (
	"math/bits"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

// A memory is untyped and SPIR-V's variables are not. So a memory is reached
// through views: arrays of one unit each, laid over the same bytes. Where
// variables cannot overlap, a memory has one view that serves all its accesses.

// unit is what one SPIR-V load or store moves.
type unit struct {
	bytes int
	long  bool // a 64-bit integer and not two words, for atomics
}

// region is where a memory lies and how it is used.
type region struct {
	base      id   // Global: its address, or its offset in its descriptor's range
	offset    int  // Shared, with views: its place among the others
	alignment int  // the most that an access counts on
	only      unit // the one unit of a memory without views
	coherent  bool // Global: threads may pass values through it
}

type viewKey struct {
	memory *ir.Memory // nil for the shared memories together
	unit   unit
}

// survey decides the regions before any code is written.
func (e *emitter) survey() {
	k := e.kernel
	e.regions = map[*ir.Memory]*region{}
	for _, m := range k.Buffers {
		e.regions[m] = &region{}
	}
	for _, m := range k.Locals {
		e.regions[m] = &region{only: unit{bytes: 16}}
		if m.Space == ir.Shared && e.target.SharedViews {
			e.regions[m] = &region{}
		}
	}
	barriers, fences, loaded := false, false, map[*ir.Memory]bool{}
	k.Body.Walk(func(in *ir.Instr) {
		_, cooperative := in.Attr.(ir.Cooperative)
		e.usesMatrices = e.usesMatrices || cooperative || in.Op == ir.WarpMultiply
		barriers, fences = barriers || in.Op == ir.Barrier, fences || in.Op == ir.Fence
		loaded[in.Access.Memory] = loaded[in.Access.Memory] || in.Op == ir.Load
		r := e.regions[in.Access.Memory]
		if r != nil {
			r.alignment = max(r.alignment, alignment(in.Access), 4)
		}
		switch {
		case r == nil || r.only.bytes == 0 || r.only.long:
		case in.Op == ir.Atomic:
			r.only = unit{in.Access.Elem.Bytes(1), in.Access.Elem.Bits() == 64}
		case in.Op == ir.Load || in.Op == ir.Store:
			r.only.bytes = max(4, min(r.only.bytes, alignment(in.Access), lowestBit(in.Access.Elem.Bytes(runLength(in)))))
		}
	})
	for _, m := range k.Buffers {
		e.regions[m].coherent = !m.ReadOnly && (fences || barriers && loaded[m])
	}
	for _, m := range k.Locals { // Packed as closely as can be, for a kernel may take all the room that there is.
		if r := e.regions[m]; r.only.bytes == 0 && r.alignment > 0 {
			r.offset = roundUp(e.arena, r.alignment)
			e.arena = r.offset + roundUp(m.Bytes, 4)
		}
	}
}

func roundUp(n, power int) int { return (n + power - 1) & -power }

func lowestBit(n int) int { return n & -n }

func log2(n int) int { return bits.TrailingZeros(uint(n)) }

// alignment returns the bytes, up to 16, that an access starts at a multiple of.
func alignment(at ir.Access) int { return min(16, at.Elem.Bytes(lowestBit(max(at.Align, 1)))) }

// bindBuffers declares the push constants and finds each buffer's base.
func (e *emitter) bindBuffers() {
	buffers := e.kernel.Buffers
	words := GridWords + len(buffers)
	if e.target.Addresses {
		e.binding, words = ByAddress, words+len(buffers)
		if 4*words > max(e.target.PushConstantMax, 128) {
			e.binding, words = ByTable, GridWords+2
		}
	}
	e.pushBytes = 4 * words
	members := make([]id, words)
	for i := range members {
		members[i] = e.typeOf(word)
	}
	block := e.NewType(spv.OpTypeStruct, members...)
	e.Decorate(block, spv.DecorationBlock)
	for i := range members {
		e.DecorateMember(block, i, spv.DecorationOffset, uint32(4*i))
	}
	e.push = e.variable(spv.StorageClassPushConstant, block)

	pushedAddress := func(i int) id {
		return e.Emit(spv.OpCompositeConstruct, e.words(2), e.pushed(GridWords+2*i), e.pushed(GridWords+2*i+1))
	}
	table := &ir.Memory{ReadOnly: true}
	e.regions[table] = &region{}
	for i, m := range buffers {
		switch r := e.regions[m]; e.binding {
		case ByDescriptor:
			r.base = e.pushed(GridWords + i)
		case ByAddress:
			r.base = e.address(pushedAddress(i))
		case ByTable:
			entry := e.pointerTo(e.advance(e.address(pushedAddress(0)), 8*i), viewKey{table, unit{bytes: 8}})
			r.base = e.address(e.Emit(spv.OpLoad, e.words(2), entry, spv.MemoryAccessAligned, 8))
		}
	}
}

func (e *emitter) pushed(i int) id {
	pointer := e.Type(spv.OpTypePointer, spv.StorageClassPushConstant, e.typeOf(word))
	return e.op(spv.OpLoad, word, e.Emit(spv.OpAccessChain, pointer, e.push, e.number(i)))
}

// address returns two words in the form that addresses are computed in: a
// 64-bit integer where the target has them.
func (e *emitter) address(words id) id {
	if e.target.Int64 {
		return e.op(spv.OpBitcast, long, words)
	}
	return words
}

func (e *emitter) advance(address id, bytes int) id {
	switch {
	case !e.target.Int64:
		return e.advanceWords(address, e.number(bytes))
	case bytes == 0:
		return address
	}
	return e.op(spv.OpIAdd, long, address, e.constant(long, uint64(bytes)))
}

// advanceWords adds an unsigned word to an address of two.
func (e *emitter) advanceWords(address, bytes id) id {
	parts := e.components(address, 2)
	sum := e.withCarry(spv.OpIAddCarry, parts[0], bytes)
	return e.Emit(spv.OpCompositeConstruct, e.words(2), sum[0], e.op(spv.OpIAdd, word, parts[1], sum[1]))
}

func (e *emitter) unitType(u unit) id {
	switch {
	case u.long:
		return e.typeOf(long)
	case u.bytes == 1:
		return e.typeOf(tensor.Uint8)
	case u.bytes == 2:
		return e.typeOf(tensor.Uint16)
	case u.bytes == 4:
		return e.typeOf(word)
	}
	return e.words(u.bytes / 4)
}

// blockOf wraps a type in the struct that Vulkan wants around memory with an explicit layout.
func (e *emitter) blockOf(member id, key viewKey) id {
	block := e.NewType(spv.OpTypeStruct, member)
	e.Decorate(block, spv.DecorationBlock)
	e.DecorateMember(block, 0, spv.DecorationOffset, 0)
	narrow := map[int]uint32{1: spv.CapabilityStorageBuffer8BitAccess, 2: spv.CapabilityStorageBuffer16BitAccess}
	switch {
	case key.memory == nil:
		narrow = map[int]uint32{1: spv.CapabilityWorkgroupMemoryExplicitLayout8BitAccessKHR, 2: spv.CapabilityWorkgroupMemoryExplicitLayout16BitAccessKHR}
	case key.memory.ReadOnly:
		e.DecorateMember(block, 0, spv.DecorationNonWritable)
	case e.regions[key.memory].coherent && !e.usesMatrices:
		e.DecorateMember(block, 0, spv.DecorationCoherent)
	}
	if capability, ok := narrow[key.unit.bytes]; ok {
		e.Require(capability)
	}
	return block
}

func (e *emitter) pointerTo(address id, key viewKey) id {
	const class = spv.StorageClassPhysicalStorageBuffer
	if e.pointers[key] == 0 {
		e.pointers[key] = e.Type(spv.OpTypePointer, class, e.blockOf(e.unitType(key.unit), key))
	}
	cast := spv.OpBitcast
	if e.target.Int64 {
		cast = spv.OpConvertUToPtr
	}
	return e.Emit(spv.OpAccessChain, e.Type(spv.OpTypePointer, class, e.unitType(key.unit)), e.Emit(cast, e.pointers[key], address), e.number(0))
}

// element returns a pointer to one unit of a view.
func (e *emitter) element(m *ir.Memory, u unit, index id) id {
	key, typ := viewKey{m, u}, e.unitType(u)
	class := [...]uint32{ir.Global: spv.StorageClassStorageBuffer, ir.Shared: spv.StorageClassWorkgroup, ir.Private: spv.StorageClassPrivate}[m.Space]
	pointer := e.Type(spv.OpTypePointer, class, typ)
	if e.regions[m].only.bytes != 0 {
		if e.views[key] == 0 {
			e.views[key] = e.variable(class, e.Type(spv.OpTypeArray, typ, e.number(max(roundUp(m.Bytes, u.bytes)/u.bytes, 1))))
		}
		return e.Emit(spv.OpAccessChain, pointer, e.views[key], index)
	}
	if m.Space == ir.Shared {
		key.memory = nil
	}
	if e.views[key] == 0 {
		e.views[key] = e.overlappingView(class, key)
	}
	return e.Emit(spv.OpAccessChain, pointer, e.views[key], e.number(0), index)
}

func (e *emitter) overlappingView(class uint32, key viewKey) id {
	var array id
	if typ := e.unitType(key.unit); key.memory == nil {
		e.Extension("SPV_KHR_workgroup_memory_explicit_layout")
		e.Require(spv.CapabilityWorkgroupMemoryExplicitLayoutKHR)
		array = e.NewType(spv.OpTypeArray, typ, e.number(max(e.arena/key.unit.bytes, 1)))
	} else {
		array = e.NewType(spv.OpTypeRuntimeArray, typ)
	}
	e.Decorate(array, spv.DecorationArrayStride, uint32(key.unit.bytes))
	view := e.variable(class, e.blockOf(array, key))
	e.Decorate(view, spv.DecorationAliased) // Views share a buffer, and writable buffers may share bytes.
	if key.memory != nil {
		e.Decorate(view, spv.DecorationDescriptorSet, 0)
		e.Decorate(view, spv.DecorationBinding, uint32(key.memory.Index))
	}
	return view
}

// place is the start of a run of elements.
type place struct {
	ir.Access
	index     id
	indexType tensor.DType
}

// pointer returns a pointer to the unit that lies skip bytes after p.
func (e *emitter) pointer(p place, skip int, u unit) id {
	r, size := e.regions[p.Memory], p.Elem.Bytes(1)
	skip += p.Offset*size + r.offset
	if p.Memory.Space == ir.Global && e.target.Addresses && e.target.Int64 {
		bytes := e.op(spv.OpIMul, long, e.convert(p.indexType, long, p.index), e.constant(long, uint64(size)))
		return e.pointerTo(e.advance(e.op(spv.OpIAdd, long, r.base, bytes), skip), viewKey{p.Memory, u})
	}
	// Whole units are added last, where they can become an instruction's immediate offset.
	index, rest := e.convert(p.indexType, word, p.index), skip&(u.bytes-1)
	if size >= u.bytes {
		index = e.opNumber(spv.OpShiftLeftLogical, index, log2(size/u.bytes))
	} else {
		index = e.opNumber(spv.OpShiftRightArithmetic, e.opNumber(spv.OpIAdd, index, rest/size), log2(u.bytes/size))
	}
	return e.unitAt(p.Memory, u, e.opNumber(spv.OpIAdd, index, skip>>log2(u.bytes)))
}

// unitAt returns a pointer to a unit by its 32-bit number.
func (e *emitter) unitAt(m *ir.Memory, u unit, index id) id {
	switch base := e.regions[m].base; {
	case m.Space != ir.Global:
	case !e.target.Addresses:
		index = e.op(spv.OpIAdd, word, index, e.opNumber(spv.OpShiftRightLogical, base, log2(u.bytes)))
	default:
		return e.pointerTo(e.advanceWords(base, e.opNumber(spv.OpShiftLeftLogical, index, log2(u.bytes))), viewKey{m, u})
	}
	return e.element(m, u, index)
}

// enclosingWord returns a pointer to the word that holds the byte skip bytes
// after p, and the number of that byte's first bit in it.
func (e *emitter) enclosingWord(p place, skip int) (pointer, shift id) {
	size := p.Elem.Bytes(1)
	bytes := e.op(spv.OpIMul, p.indexType, p.index, e.constant(p.indexType, uint64(size)))
	bytes = e.op(spv.OpIAdd, p.indexType, bytes, e.constant(p.indexType, uint64(skip+p.Offset*size)))
	shift = e.opNumber(spv.OpShiftLeftLogical, e.opNumber(spv.OpBitwiseAnd, e.convert(p.indexType, word, bytes), 3), 3)
	words := place{ir.Access{Memory: p.Memory, Elem: word}, e.op(spv.OpShiftRightLogical, p.indexType, bytes, e.number(2)), p.indexType}
	return e.pointer(words, 0, unit{bytes: 4}), shift
}
