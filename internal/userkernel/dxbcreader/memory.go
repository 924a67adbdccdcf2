package dxbcreader

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/internal/userkernel/spirvreader"
	"github.com/weft/weft/tensor"
)

// place is a word in an element of a memory. Each word of a raw buffer counts as an element.
type place struct {
	memory  *ir.Memory
	words   int    // in an element
	element scalar // its index
	within  scalar // the word in it; nil if it is raw
	verb    string // for the reference device's reports
}

// after returns the place so many words on. A raw index has 30 bits, so it cannot wrap.
func (r *reader) after(p place, words int) place {
	if p.within == nil {
		p.element = r.OpInt(ir.Add, p.element, words)
	} else {
		p.within = r.OpInt(ir.Add, p.within, words)
	}
	return p
}

// locate returns the longest run of at most n words that one access can move, under one condition.
func (r *reader) locate(p place, n int) (at ir.Access, index, inRange scalar) {
	at = ir.Access{Memory: p.memory, Elem: word, Align: 1}
	index = r.OpInt(ir.Mul, p.element, p.words)
	inRange = r.Op(ir.Lt, p.element, r.OpInt(ir.Div, r.bytes(p.memory), 4*p.words))
	if p.within != nil {
		inRange = r.Op(ir.And, inRange, r.OpInt(ir.Lt, p.within, p.words))
		if offset, known := p.within.Constant(); known && offset < uint64(p.words) {
			at.Offset = int(offset)
			at.Align = 1 << min(bits.TrailingZeros(uint(at.Offset|p.words)), bits.Len(uint(n))-1)
		} else {
			index = r.Add(index, p.within)
		}
	}
	r.remark(p.memory, p.verb, inRange, p.element)
	return at, r.Bitcast(index, tensor.Int32), inRange
}

func (r *reader) remark(m *ir.Memory, verb string, inRange, index scalar) {
	if r.Remarks && inRange != r.truth(true) {
		text := fmt.Sprintf("%s of %q", verb, m.Name)
		r.Append(&ir.Instr{Op: ir.InRange, Args: []scalar{inRange, index}, Attr: ir.Remark{Text: text}})
	}
}

func (r *reader) load(p place, n int) (words []scalar) {
	for len(words) < n {
		at, index, inRange := r.locate(r.after(p, len(words)), n-len(words))
		loaded := r.Load(at, at.Align, index, inRange)
		for lane := range at.Align {
			words = append(words, r.Extract(loaded, lane))
		}
	}
	return words
}

func (r *reader) store(p place, words []scalar) {
	for done := 0; done < len(words); {
		at, index, inRange := r.locate(r.after(p, done), len(words)-done)
		r.Store(at, index, r.Pack(words[done:][:at.Align]...), inRange)
		done += at.Align
	}
}

func (r *reader) localOf(o operand) *local {
	at := r.registerOf(o)
	if r.locals[at] == nil {
		r.malformed("%v%d is not declared", at.file, at.number)
	}
	return r.locals[at]
}

func (r *reader) arrayPlace(o operand, c int, verb string) place {
	l := r.localOf(o)
	return place{l.memory, l.stride / 4, r.lastIndex(o, 2), r.word(uint32(c)), verb}
}

// constant reads a word of a constant buffer, whose last row need not be whole.
func (r *reader) constant(o operand, c int) scalar {
	row := r.OpInt(ir.Min, r.lastIndex(o, 2+r.program.Minor), 1<<28) // past any buffer, and short of wrapping
	index := r.OpInt(ir.Add, r.OpInt(ir.Mul, row, 4), c)
	read := func(res *resource) []scalar {
		return r.load(place{memory: r.memory(res), words: 1, element: index, verb: "read"}, 1)
	}
	if !r.isComputed(o) {
		return read(r.resourceOf(o))[0]
	}
	elements := r.rangeOf(o)
	position := r.Sub(r.index(o.Indices[1]), r.word(elements.first))
	found := []scalar{r.word(0)}
	for i, res := range elements.elements {
		r.spend(1)
		found = r.IfElse(r.OpInt(ir.Eq, position, i), func() []scalar { return read(res) }, func() []scalar { return found })
	}
	return found[0]
}

// buffer is a raw or a structured one, or shared memory.
type buffer struct {
	local
	isCoherent bool
}

func (r *reader) bufferOf(o operand) buffer {
	if o.File == bytecode.Shared {
		return buffer{local: *r.localOf(o)}
	}
	res := r.resourceOf(o)
	if described := r.described(res); described.Typed || described.Kind != spirvreader.Buffer && described.Kind != spirvreader.RWBuffer {
		r.malformed("%q is no raw or structured buffer", described.Name)
	}
	return buffer{local{r.memory(res), res.stride}, res.isCoherent}
}

// placeIn takes an offset in bytes, after an index if the buffer is structured.
func (r *reader) placeIn(b buffer, address []scalar, verb string) place {
	if isStructured := len(address) == 2; isStructured != (b.stride > 0) {
		r.malformed("%q is declared as another kind of buffer", b.memory.Name)
	}
	offset := r.OpInt(ir.Shr, address[len(address)-1], 2)
	if b.stride == 0 {
		return place{memory: b.memory, words: 1, element: offset, verb: verb}
	}
	return place{b.memory, b.stride / 4, address[0], offset, verb}
}

func (r *reader) checkWritable(o operand) {
	if o.File != bytecode.UAV && o.File != bytecode.Shared {
		r.malformed("%v cannot be written", o.File)
	}
}

func (r *reader) access(in *instruction) {
	output, last := in.Operands[0], in.Operands[len(in.Operands)-1]
	var address []scalar
	for _, o := range in.Operands[1:max(len(in.Operands)-1, 1)] {
		address = append(address, r.read(o, 0))
	}
	switch in.Opcode {
	case bytecode.LdRaw, bytecode.LdStructured:
		b := r.bufferOf(last)
		if b.isCoherent {
			r.Fence() // Another group may have written it, so no cache or earlier load will do.
		}
		r.loadSwizzled(output, r.placeIn(b, address, "read"), last.Swizzle)
	case bytecode.StoreRaw, bytecode.StoreStructured:
		r.checkWritable(output)
		r.store(r.placeIn(r.bufferOf(output), address, "write"), r.readSome(word, last, bits.Len8(output.Mask)))
	case bytecode.BufInfo:
		r.writeAll(output, r.length(last))
	case bytecode.ImmAtomicAlloc:
		r.writeAll(output, r.count(last, 1))
	case bytecode.ImmAtomicConsume:
		r.writeAll(output, r.OpInt(ir.Sub, r.count(last, -1), 1))
	}
}

func (r *reader) writeAll(output operand, x scalar) { r.write(output, [4]scalar{x, x, x, x}) }

// loadSwizzled touches only the words that reach the output.
func (r *reader) loadSwizzled(output operand, p place, swizzle [4]uint8) {
	var isNeeded [5]bool
	for c := range components(output) {
		isNeeded[swizzle[c]] = true
	}
	var loaded, words [4]scalar
	for first := 0; first < len(loaded); first++ {
		n := slices.Index(isNeeded[first:], false)
		first += copy(loaded[first:], r.load(r.after(p, first), n))
	}
	for c := range components(output) {
		words[c] = loaded[swizzle[c]]
	}
	r.write(output, words)
}

// length counts the elements of a buffer, or the bytes of a raw one.
func (r *reader) length(o operand) scalar {
	if res := r.resourceOf(o); r.described(res).Typed {
		return r.typedLength(res)
	}
	b := r.bufferOf(o)
	return r.OpInt(ir.Div, r.bytes(b.memory), max(b.stride, 1))
}

// count adds to a buffer's counter, and returns what that was.
func (r *reader) count(o operand, step int64) scalar {
	res := r.resourceOf(o)
	if res.counter == 0 {
		r.malformed("%q has no counter", r.described(res).Name)
	}
	m, _ := r.slot(res.counter)
	at, index, inRange := r.locate(place{memory: m, words: 1, element: r.word(0), verb: "atomic"}, 1)
	return r.atomicIf(inRange, ir.Add, at, index, []scalar{r.Int(ir.U32, step)})
}

func (r *reader) atomic(in *instruction, form bytecode.Form) {
	target := in.Operands[form.Outputs-1]
	address := in.Operands[form.Outputs]
	r.checkWritable(target)
	at, index, inRange := r.atomicPlace(target, address)
	at.Elem = form.Takes
	var values []scalar
	for _, o := range slices.Backward(in.Operands[form.Outputs+1:]) { // What is expected comes last in kernel IR.
		values = append(values, r.readAs(form.Takes, o, 0))
	}
	old := r.atomicIf(inRange, form.Op, at, index, values)
	if form.Outputs > 1 {
		r.writeAll(in.Operands[0], r.Bitcast(old, word))
	}
}

func (r *reader) atomicPlace(target, address operand) (at ir.Access, index, inRange scalar) {
	if target.File == bytecode.UAV {
		if res := r.resourceOf(target); res.returns != 0 {
			index, inRange = r.texelPlace(res, address)
			return ir.Access{Memory: r.memory(res)}, r.Bitcast(index, tensor.Int32), inRange
		}
	}
	b := r.bufferOf(target)
	return r.locate(r.placeIn(b, r.readSome(word, address, 1+min(b.stride, 1)), "atomic"), 1)
}

func (r *reader) atomicIf(inRange scalar, combine ir.Op, at ir.Access, index scalar, values []scalar) scalar {
	inside := func() []scalar { return []scalar{r.Atomic(combine, at, index, values...)} }
	outside := func() []scalar { return []scalar{r.Bits(values[0].Type, 0)} }
	return r.IfElse(inRange, inside, outside)[0]
}
