package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// The shape of mma.sync.m16n8k16. A warp's share of a wgmma is a row of such results.
const (
	mmaRows    = 16
	mmaColumns = 8
	mmaDepth   = 16
	mmaLanes   = mmaRows * mmaColumns / warpThreads // results of each thread

	quadThreads = 4 // neighbours that share a row of results
)

// fragment is a thread's share of a warp's 16 rows of accumulators. For each 8
// columns it has two neighbours in the thread's upper row, then two in its lower row.
type fragment []*ir.Value

func (k *kernelBuilder) fragmentOf(sums ...*ir.Value) fragment {
	var f fragment
	for _, sum := range sums {
		for lane := range sum.Type.Lanes {
			f = append(f, k.Extract(sum, lane))
		}
	}
	return f
}

// fragmentRow returns the thread's upper (0) or lower (1) row, among its warp's 16.
func (k *kernelBuilder) fragmentRow(half int) sym.Expr {
	return k.thread.ModInt(warpThreads).DivInt(quadThreads).AddInt(half * mmaRows / 2)
}

// fragmentColumn returns the column of element i of the thread's fragment.
func (k *kernelBuilder) fragmentColumn(i int) sym.Expr {
	return k.thread.ModInt(quadThreads).MulInt(2).AddInt(i/mmaLanes*mmaColumns + i%2)
}

// warpRowInWarpgroup returns the first row of a wgmma's result that the thread's warp holds.
func (k *kernelBuilder) warpRowInWarpgroup() sym.Expr {
	return k.thread.DivInt(warpThreads).ModInt(warpgroupWarps).MulInt(mmaRows)
}

// storeFragment hands a fragment to an epilogue in vectors of up to so many lanes, which the
// output's alignment allows. permuted says that the second operand was staged so.
func (k *kernelBuilder) storeFragment(f fragment, permuted bool, lanes int, finish epilogue) {
	k.storeFragments([]fragment{f}, 0, permuted, lanes, finish)
}

// storeFragments is storeFragment for several that lie rowStep rows under one another.
// It takes a few columns of them all at a time, which share what the epilogue reads for each column.
func (k *kernelBuilder) storeFragments(fragments []fragment, rowStep int, permuted bool, lanes int, finish epilogue) {
	const runsAtOnce = 8 // whose loads overlap
	run := chunkLanes
	if permuted {
		run = k.run
	}
	lanes = min(lanes, run)
	var pending []emit.Pending
	runs := 0
	for block := range len(fragments[0]) / (2 * run) {
		left := block * quadThreads * run
		for i, f := range fragments {
			below := func(row, column sym.Expr, sums *ir.Value) []emit.Pending {
				return finish(row.AddInt(i*rowStep), column, sums)
			}
			for half := range 2 {
				values := f.run(block, half, run)
				if lanes == 1 {
					pending = append(pending, k.storeRowByRow(values, permuted, half, left, below)...)
					continue
				}
				if !permuted {
					k.exchange(values, 1, 2)
					k.exchange(values, 2, 4)
				}
				column := k.thread.ModInt(quadThreads).MulInt(run).AddInt(left)
				for j := 0; j < run; j += lanes {
					pending = append(pending, below(k.fragmentRow(half), column.AddInt(j), k.Pack(values[j:j+lanes]...))...)
				}
			}
			runs += 2
			if runs%runsAtOnce == 0 || lanes == 1 {
				k.Commit(pending)
				pending = nil
			}
		}
	}
	k.Commit(pending)
}

// storePairs is storeFragment for results of 32 bits, of which a quad's pairs fill a sector as they are.
func (k *kernelBuilder) storePairs(f fragment, finish epilogue) {
	const valuesAtOnce = 32 // whose loads overlap
	var pending []emit.Pending
	for i := 0; i < len(f); i += 2 {
		pending = append(pending, finish(k.fragmentRow(i/2%2), k.fragmentColumn(i), k.Pack(f[i], f[i+1]))...)
		if (i+2)%valuesAtOnce == 0 {
			k.Commit(pending)
			pending = nil
		}
	}
	k.Commit(pending)
}

// run returns so many values of the thread's upper (0) or lower (1) row, in the block-th of the blocks that hold as many.
func (f fragment) run(block, half, length int) []*ir.Value {
	values := make([]*ir.Value, length)
	for i := range values {
		mma := (block*length + i) / 2
		values[i] = f[mma*mmaLanes+half*2+i%2]
	}
	return values
}

// storeRowByRow serves outputs too unaligned for vectors. It transposes a block of 8 rows
// by 32 columns so that each thread has a column, and the warp's scalar stores are coalesced.
func (k *kernelBuilder) storeRowByRow(values []*ir.Value, permuted bool, half, left int, finish epilogue) []emit.Pending {
	for bit := 1; bit < len(values); bit *= 2 {
		k.exchange(values, quadThreads*bit, bit)
	}
	inQuad := k.thread.ModInt(quadThreads)
	value := k.fragmentRow(0) // which of its eight values each thread of the quad's column gave this one
	column := inQuad.MulInt(chunkLanes).Add(value)
	if !permuted {
		column = value.DivInt(2).MulInt(mmaColumns).Add(inQuad.MulInt(2)).Add(value.ModInt(2))
	}
	var pending []emit.Pending
	for row, sum := range values {
		pending = append(pending, finish(sym.Const(half*mmaRows/2+row), column.AddInt(left), sum)...)
	}
	return pending
}

// exchange is one step of a transposition by shuffles: it swaps a bit of the thread's index with a bit of the values'.
func (k *kernelBuilder) exchange(values []*ir.Value, threadBit, valueBit int) {
	isLower := k.isZero(k.thread.DivInt(threadBit).ModInt(2))
	for i := range values {
		other := i | valueBit
		if other == i {
			continue
		}
		received := k.ShuffleXor(k.Select(isLower, values[other], values[i]), threadBit)
		values[i] = k.Select(isLower, values[i], received)
		values[other] = k.Select(isLower, received, values[other])
	}
}
