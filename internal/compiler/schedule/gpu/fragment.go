package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// strip is a subgroup's 16 rows of results from the tensor cores. For each 8
// columns a thread holds two neighbours in one row, then two in the row 8 below.
type strip []*ir.Value

const stripRows = 16

func (k *kernel) stripOf(sums ...*ir.Value) (s strip) {
	for _, sum := range sums {
		for lane := range sum.Type.Lanes {
			s = append(s, k.Extract(sum, lane))
		}
	}
	return s
}

// stripRow returns the thread's upper (0) or lower (1) row.
func (k *kernel) stripRow(half int) sym.Expr { return k.thread.ModInt(32).DivInt(4).AddInt(8 * half) }

// storeStrip hands a strip to a store hook in runs of eight columns. Unless the
// columns came from a woven stage, the four threads of a row first trade pairs.
func (k *kernel) storeStrip(s strip, woven bool, hook func(row, column sym.Expr, sums *ir.Value) []emit.Pending) {
	const runsAtOnce = 8 // whose loads overlap
	var pending []emit.Pending
	for run := range len(s) / 8 {
		half, first := run%2, run/2*16
		values := make([]*ir.Value, 8)
		for i := range values {
			values[i] = s[first+i/2*4+half*2+i%2]
		}
		if !woven {
			k.tradePairs(values)
		}
		pending = append(pending, hook(k.stripRow(half), k.thread.ModInt(4).MulInt(8).AddInt(2*first), k.Pack(values...))...)
		if (run+1)%runsAtOnce == 0 || run+1 == len(s)/8 {
			k.Commit(pending)
			pending = nil
		}
	}
}

// tradePairs transposes the four pairs of each of four neighbouring threads.
func (k *kernel) tradePairs(values []*ir.Value) {
	for _, bit := range []int{1, 2} {
		lower := k.isZero(k.thread.DivInt(bit).ModInt(2))
		for i := range values {
			if other := i | 2*bit; other != i {
				got := k.ShuffleXor(k.Select(lower, values[other], values[i]), bit)
				values[i], values[other] = k.Select(lower, values[i], got), k.Select(lower, got, values[other])
			}
		}
	}
}

// storeStrip stores the strip that starts at (row, column) of a tile.
func (p *problem) storeStrip(k *kernel, at place, row, column sym.Expr, s strip, woven bool) {
	k.storeStrip(s, woven, func(down, across sym.Expr, sums *ir.Value) []emit.Pending {
		return p.results(k, at, row.Add(down), column.Add(across), sums)
	})
}
