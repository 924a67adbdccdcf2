package ir

import "github.com/weft/weft/tensor"

// Copies that run behind the thread. They need Capabilities.AsyncCopy.
const (
	// CopyAsync (to, from, mask?) starts to copy 4, 8 or 16 aligned bytes from
	// Access to Shared memory, as Attr, an AsyncCopy, says. Off the mask it writes zeros.
	CopyAsync Op = "copy.async"
	// CopyCommit closes a batch: the thread's copies since the last CopyCommit.
	CopyCommit Op = "copy.commit"
	// CopyWait waits until at most the newest Imm batches are unfinished.
	CopyWait Op = "copy.wait"
)

// AsyncCopy is where a CopyAsync writes, and how many elements.
type AsyncCopy struct {
	To    Access
	Lanes int
	// Reused hints that the same bytes will soon be copied again, and should stay in the first-level cache.
	Reused bool
}

// Matrix instructions of one subgroup of 32 threads, all of which take part.
// They need Capabilities.WarpMatrix. A fragment is an 8 by 8 matrix of which
// thread t holds columns 2(t%4) and 2(t%4)+1 of row t/4: two 16-bit floats in a
// uint32, the first in the low bits, or two float32 lanes.
const (
	// LoadFragments (index) loads a fragment into each of 1, 2 or 4 lanes. Thread
	// 8f+r gives the place in Shared memory of row r of fragment f, aligned to 16
	// bytes. An Imm of 1 transposes each fragment.
	LoadFragments Op = "fragments.load"
	// WarpMultiply (a, b, c) gives a·bᵀ+c for the types of Attr, a WarpProduct. a is 16 by 16,
	// in the fragments top left, bottom left, top right and bottom right; b is 8 by
	// 16, left then right; c is 16 by 8 in float32, top then bottom. Operands of bytes
	// have four to a uint32 and so 32 columns, and c is then int32. Those of float64 have
	// 4 columns, of which thread t holds column t%4: a is two float64, b is one, and c four.
	// Without WarpMatrix there is also a wide form, which is two side by side: b has
	// 16 rows, in the order of a, and c has the left result's lanes and then the right one's.
	WarpMultiply Op = "warp.multiply"
	// PackPair (low, high) rounds two float32 to the Gate's 16-bit type, into one uint32.
	PackPair Op = "pack.pair"
	// PairFMA (a, b, c) is FMA on each half of such pairs.
	PairFMA Op = "pair.fma"
	// SpreadHalf (pair) gives the low (Imm 0) or the high (1) half of a uint32 in both its halves.
	SpreadHalf Op = "pair.spread"
)

// CopyAsync starts a copy from Global to Shared memory. mask may be nil.
func (b *Builder) CopyAsync(copying AsyncCopy, to *Value, at Access, from, mask *Value) {
	args := []*Value{to, from}
	if mask != nil {
		args = append(args, mask)
	}
	b.Append(&Instr{Op: CopyAsync, Args: args, Access: at, Attr: copying})
}

// Signal appends an instruction that has no result and no attribute but Imm.
func (b *Builder) Signal(op Op, imm int, args ...*Value) {
	b.Append(&Instr{Op: op, Args: args, Imm: uint64(imm), Attr: Gate{}})
}

// LoadFragments loads count fragments.
func (b *Builder) LoadFragments(at Access, count int, index *Value, transposed bool) *Value {
	return b.Append(&Instr{Op: LoadFragments, Args: []*Value{index}, Access: at, Imm: truth(transposed), Attr: Gate{}}, U32.WithLanes(count))[0]
}

// WarpProduct is the types of a WarpMultiply's operands.
type WarpProduct struct{ A, B tensor.DType }

// WarpMultiply returns x·yᵀ+sum.
func (b *Builder) WarpMultiply(operands WarpProduct, x, y, sum *Value) *Value {
	return b.Append(&Instr{Op: WarpMultiply, Args: []*Value{x, y, sum}, Attr: operands}, sum.Type)[0]
}

// PackPair rounds two float32 to t and joins them.
func (b *Builder) PackPair(t tensor.DType, low, high *Value) *Value {
	return b.Append(&Instr{Op: PackPair, Args: []*Value{low, high}, Attr: Gate{t}}, U32)[0]
}

// PairFMA returns x*y+z for pairs of t.
func (b *Builder) PairFMA(t tensor.DType, x, y, z *Value) *Value {
	return b.Append(&Instr{Op: PairFMA, Args: []*Value{x, y, z}, Attr: Gate{t}}, U32)[0]
}

// SpreadHalf returns a pair of one of the halves of another.
func (b *Builder) SpreadHalf(pair *Value, half int) *Value {
	return b.Append(&Instr{Op: SpreadHalf, Args: []*Value{pair}, Imm: uint64(half), Attr: Gate{}}, U32)[0]
}
