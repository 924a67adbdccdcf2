package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// isSmallBatched reports whether the product is a large batch of results so small
// that a tile would be mostly padding, with a depth that a subgroup can share.
func (p *gemm) isSmallBatched() bool {
	const maxResults = 64 // that a thread sums at once
	const minItems = 4    // for each multiprocessor
	rows, fixedRows := sym.Count(p.a.outer).Int()
	columns, fixedColumns := sym.Count(p.b.outer).Int()
	if !fixedRows || !fixedColumns || rows*columns > maxResults || loop.Widened(p.elem).Bits() > 32 {
		return false
	}
	// Tensor cores win even so, where both operands can be copied to them asynchronously.
	if hasTensorCores(p.caps, p.elem) && p.a.copyLanes(p.guards, p.elem) > 0 && p.b.copyLanes(p.guards, p.elem) > 0 {
		return false
	}
	isShallow := p.guards.AtMost(sym.Count(p.a.depth), p.caps.SubgroupSize)
	return !isShallow && !p.guards.AtMost(sym.Count(p.batch), minItems*p.caps.Multiprocessors-1)
}

// smallBatched gives each item of the batch a subgroup. Its threads share the depth, each with all the sums.
func (p *gemm) smallBatched() *emit.Launch {
	const unroll = 4   // so that many loads are in flight
	const resident = 4 // groups, which leaves a thread the registers for those
	rows, _ := sym.Count(p.a.outer).Int()
	columns, _ := sym.Count(p.b.outer).Int()
	threads := p.groupThreads(usualGroupThreads)
	width := min(p.caps.SubgroupSize, threads)
	k := p.newKernel(p.nest, threads)
	k.Builder.Kernel.Attr = ir.Launch{Resident: resident}
	member := k.thread.ModInt(width)
	load := func(o operand, count int, item *emit.Scope, depth sym.Expr) []*ir.Value {
		values := make([]*ir.Value, count)
		for i := range values {
			values[i] = o.load(k, item, sym.Const(i), depth, 1)
		}
		return values
	}

	return k.eachGroup(sym.Count(p.batch).CeilDivInt(threads/width), func(group sym.Expr) {
		item := k.bind(k.Scope(), p.batch, group.MulInt(threads/width).Add(k.thread.DivInt(width)), 1)
		sums := slices.Repeat([]*ir.Value{k.Bits(ir.Scalar(p.elem), 0)}, rows*columns)
		steps := sym.Count(p.a.depth).CeilDivInt(width * unroll)
		sums = k.Repeat(steps, sums, func(step sym.Expr, sums []*ir.Value) []*ir.Value {
			var x, y [unroll][]*ir.Value
			for i := range unroll {
				depth := step.MulInt(unroll).AddInt(i).MulInt(width).Add(member)
				x[i] = load(p.a, rows, item, depth)
				y[i] = load(p.b, columns, item, depth)
			}
			for i := range unroll {
				for n, sum := range sums {
					sums[n] = k.MultiplyAdd(x[i][n/columns], y[i][n%columns], sum)
				}
			}
			return sums
		})
		finish := p.epilogue(k, tileOrigin{scope: item}, sym.Expr{}, sym.Expr{})
		// Each thread then keeps one of the results, for the epilogue.
		for first := 0; first < len(sums); first += width {
			own := sums[first]
			for i, sum := range sums[first:min(first+width, len(sums))] {
				own = k.Select(k.OpInt(ir.Eq, k.Index(member), i), k.butterfly(ir.Add, sum, width), own)
			}
			result := member.AddInt(first)
			k.Commit(finish(result.DivInt(columns), result.ModInt(columns), own))
		}
	})
}
