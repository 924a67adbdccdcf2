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

// storeFragment hands a fragment to an epilogue in vectors of eight columns. Unless
// the second operand was permuted, the threads of a quad first exchange pairs.
func (k *kernelBuilder) storeFragment(f fragment, permuted bool, finish epilogue) {
	const vectorsAtOnce = 8 // whose loads overlap
	vectors := len(f) / chunkLanes
	var pending []emit.Pending
	for v := range vectors {
		// Each 32 columns give the thread a vector in its upper row and one in its lower.
		block, half := v/2, v%2
		values := make([]*ir.Value, chunkLanes)
		for i := range values {
			mma := block*quadThreads + i/2
			values[i] = f[mma*mmaLanes+half*2+i%2]
		}
		if !permuted {
			k.transposeInQuad(values)
		}
		column := k.thread.ModInt(quadThreads).AddInt(block * quadThreads).MulInt(chunkLanes)
		pending = append(pending, finish(k.fragmentRow(half), column, k.Pack(values...))...)
		if (v+1)%vectorsAtOnce == 0 || v+1 == vectors {
			k.Commit(pending)
			pending = nil
		}
	}
}

// transposeInQuad transposes the four pairs of each of a quad's four threads, by shuffles.
func (k *kernelBuilder) transposeInQuad(values []*ir.Value) {
	for _, bit := range []int{1, 2} {
		isLower := k.isZero(k.thread.DivInt(bit).ModInt(2))
		for i := range values {
			other := i | 2*bit
			if other == i {
				continue
			}
			received := k.ShuffleXor(k.Select(isLower, values[other], values[i]), bit)
			values[i] = k.Select(isLower, values[i], received)
			values[other] = k.Select(isLower, received, values[other])
		}
	}
}
