package legalise

import (
	"math/bits"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// WidenAccesses returns k with every Load and Store of 8 or 16-bit elements made through 32-bit
// words. A store of less than a word is a compare-and-swap loop, since other threads may be
// writing the rest. Each buffer must start at a word, and its last word must be there to read and write.
func WidenAccesses(k *ir.Kernel) *ir.Kernel {
	if !uses(k, isNarrowAccess) {
		return k
	}
	w := &widener{rewriter: newRewriter(k), origins: map[*ir.Value]origin{}}
	for i, m := range k.Locals {
		padded := *m
		padded.Bytes = (m.Bytes + wordBytes - 1) / wordBytes * wordBytes
		w.Kernel.Locals[i] = &padded
	}
	return w.run(k, w.instruction)
}

const wordBytes = wordBits / 8

func isNarrowAccess(in *ir.Instr) bool {
	return (isLoadOrStore(in) || in.Op == ir.Prefetch) && in.Access.Elem.Bits() < wordBits
}

type widener struct {
	*rewriter
	origins map[*ir.Value]origin // of the scalars that were loaded as narrow elements
}

// origin is where in a word an element was found.
type origin struct {
	elem     tensor.DType
	word     *ir.Value
	position int
}

// run is consecutive elements that are moved under one scalar mask, which may be nil.
type run struct {
	ir.Access
	index, mask *ir.Value
	count       int
}

func (w *widener) instruction(in *ir.Instr) []*ir.Value {
	at := in.Access
	if at.Memory != nil && at.Memory.Space != ir.Global {
		at.Memory = w.Kernel.Locals[at.Memory.Index]
	}
	switch {
	case in.Op == ir.Extract: // The builder sees through a Pack, and so keeps a lane's origin.
		return []*ir.Value{w.Extract(w.first(in.Args[0]), int(in.Imm))}
	case !isNarrowAccess(in):
		return w.copyWith(in, w.flatten(in.Args), at)
	case in.Op == ir.Prefetch:
		return nil
	case in.Op == ir.Load:
		var lanes []*ir.Value
		for _, r := range w.runs(in, at) {
			lanes = append(lanes, w.load(r)...)
		}
		return []*ir.Value{w.Pack(lanes...)}
	}
	lanes := w.scalars(w.first(in.Args[1]))
	for _, r := range w.runs(in, at) {
		w.store(r, lanes[:r.count])
		lanes = lanes[r.count:]
	}
	return nil
}

func (w *widener) scalars(vector *ir.Value) []*ir.Value {
	lanes := make([]*ir.Value, vector.Type.Lanes)
	for i := range lanes {
		lanes[i] = w.Extract(vector, i)
	}
	return lanes
}

// runs returns an access whole, or lane by lane if its index or its mask is a vector.
func (w *widener) runs(in *ir.Instr, at ir.Access) []run {
	value, mask := in.Moved()
	whole := run{Access: at, index: w.first(in.Args[0]), mask: w.first(mask), count: value.Type.Lanes}
	if whole.index.Type.Lanes == 1 && (mask == nil || mask.Type.Lanes == 1) {
		return []run{whole}
	}
	runs := make([]run, whole.count)
	for lane := range runs {
		r := run{Access: at, index: w.Extract(whole.index, lane), count: 1}
		r.Align = 1
		if whole.index.Type.Lanes == 1 {
			r.Offset += lane
		}
		if mask != nil {
			r.mask = w.Extract(whole.mask, lane)
		}
		runs[lane] = r
	}
	return runs
}

func (r run) perWord() int { return wordBits / r.Elem.Bits() }

// alignment returns the greatest power of two that the run's position is known to be a multiple of.
func (r run) alignment() int { return 1 << bits.TrailingZeros(uint(max(r.Align, 1))) }

// together returns how many elements at a time are sure to lie in one word.
func (r run) together() int { return min(r.alignment(), r.perWord()) }

// wordAt returns the word that holds the element skip places into a run, and the number of that element's first bit.
func (w *widener) wordAt(r run, skip int) (at ir.Access, index, shift *ir.Value) {
	log := bits.TrailingZeros(uint(r.perWord()))
	offset := r.Offset + skip
	// Whole words stay in the offset, where they cost no instruction.
	at = ir.Access{Memory: r.Memory, Elem: word, Offset: offset >> log}
	position := w.OpInt(ir.Add, r.index, offset&(r.perWord()-1))
	index = w.OpInt(ir.Shr, position, log)
	if r.together() == r.perWord() {
		return at, index, w.Int(ir.U32, 0)
	}
	place := w.OpInt(ir.And, w.Convert(position, word), r.perWord()-1)
	return at, index, w.OpInt(ir.Mul, place, r.Elem.Bits())
}

// wordsAt is wordAt for the start of a run that is aligned to words, and so can move several at once.
func (w *widener) wordsAt(r run) (ir.Access, *ir.Value) {
	at, index, _ := w.wordAt(r, 0)
	at.Align = r.alignment() / r.perWord()
	return at, index
}

func (w *widener) load(r run) []*ir.Value {
	together := r.together()
	fields := make([]*ir.Value, (r.count+together-1)/together)
	if together == r.perWord() {
		at, index := w.wordsAt(r)
		fields = w.scalars(w.Load(at, len(fields), index, r.mask))
	} else {
		for i := range fields {
			at, index, shift := w.wordAt(r, i*together)
			fields[i] = w.Op(ir.Shr, w.Load(at, 1, index, r.mask), shift)
		}
	}
	lanes := make([]*ir.Value, r.count)
	for i := range lanes {
		from := origin{r.Elem, fields[i/together], i % together}
		lanes[i] = w.decode(from)
		w.origins[lanes[i]] = from
	}
	return lanes
}

// decode returns an element as Load gives it.
func (w *widener) decode(from origin) *ir.Value {
	width := from.elem.Bits()
	low := w.OpInt(ir.Shr, from.word, from.position*width)
	switch {
	case from.elem == tensor.Float16:
		return w.Op(ir.FromHalf, low)
	case from.elem == tensor.BFloat16:
		return w.Bitcast(w.OpInt(ir.Shl, low, 16), tensor.Float32)
	case from.elem.IsSigned():
		high := w.OpInt(ir.Shl, from.word, wordBits-(from.position+1)*width)
		return w.OpInt(ir.Shr, w.Bitcast(high, tensor.Int32), wordBits-width)
	}
	return w.Convert(w.OpInt(ir.And, low, 1<<width-1), ir.Scalar(from.elem).Elem)
}

func (w *widener) store(r run, lanes []*ir.Value) {
	fields := slices.Collect(slices.Chunk(lanes, r.together()))
	var words []*ir.Value
	for _, field := range fields {
		if len(field) == r.perWord() {
			words = append(words, w.encode(r.Elem, field))
		}
	}
	if len(words) > 0 {
		at, index := w.wordsAt(r)
		w.Store(at, index, w.Pack(words...), r.mask)
	}
	for i := len(words); i < len(fields); i++ {
		w.If(r.mask, func() { w.storeField(r, i*r.together(), fields[i]) })
	}
}

// storeField stores lanes that fill part of a word, skip places into a run.
func (w *widener) storeField(r run, skip int, lanes []*ir.Value) {
	at, index, shift := w.wordAt(r, skip)
	ones := w.Bits(ir.U32, 1<<(len(lanes)*r.Elem.Bits())-1)
	field := w.Op(ir.Shl, w.Op(ir.And, w.encode(r.Elem, lanes), ones), shift)
	others := w.Op(ir.Not, w.Op(ir.Shl, ones, shift))
	merge := func(old *ir.Value) *ir.Value { return w.Op(ir.Or, w.Op(ir.And, old, others), field) }

	old := w.Load(at, 1, index, nil)
	if at.Memory.Space == ir.Private {
		w.Store(at, index, merge(old), nil)
		return
	}
	w.While([]*ir.Value{old}, func(carried []*ir.Value) (*ir.Value, []*ir.Value) {
		expected := carried[0]
		found := w.Atomic(ir.CompareExchange, at, index, merge(expected), expected)
		return w.Op(ir.Ne, found, expected), []*ir.Value{found}
	})
}

// encode returns a word whose low bits hold lanes as elements in memory.
func (w *widener) encode(elem tensor.DType, lanes []*ir.Value) *ir.Value {
	if w.isUntouched(elem, lanes) {
		return w.origins[lanes[0]].word
	}
	packed := w.Int(ir.U32, 0)
	for i, x := range lanes {
		packed = w.Op(ir.Or, packed, w.OpInt(ir.Shl, w.bitsOf(elem, x), i*elem.Bits()))
	}
	return packed
}

// isUntouched reports whether lanes are the start of one loaded word. A copy then converts nothing.
func (w *widener) isUntouched(elem tensor.DType, lanes []*ir.Value) bool {
	for i, lane := range lanes {
		if w.origins[lane] != (origin{elem, w.origins[lanes[0]].word, i}) {
			return false
		}
	}
	return elem != tensor.Bool // A stored bool may be any byte, and is written as 0 or 1.
}

func (w *widener) bitsOf(elem tensor.DType, x *ir.Value) *ir.Value {
	switch elem {
	case tensor.Float16:
		return w.Op(ir.ToHalf, x)
	case tensor.BFloat16:
		return w.toBFloat16(x)
	}
	return w.OpInt(ir.And, w.Convert(x, word), 1<<elem.Bits()-1)
}
