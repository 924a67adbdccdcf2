package cpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// int8Activations is A rounded to int8, with a scale for each block of each row that makes
// the block's largest magnitude 127. This is what MatMulNBits's accuracy_level 4 allows.
type int8Activations struct {
	blockSize int
	rows      []*sym.Var // the product's Batch and Rows
	blocks    sym.Expr   // in a row
	// Each of these is laid out as [row, block], and codes has a last axis too.
	codes, scales, negatedSums *loop.Tensor
}

func newInt8Activations(p *loop.Product, blockSize int) int8Activations {
	a := int8Activations{blockSize: blockSize, rows: slices.Concat(p.Batch, p.Rows)}
	a.blocks = sym.Count(p.Depth).DivInt(blockSize)
	count := sym.Count(a.rows).Mul(a.blocks)
	a.codes = loop.NewBuffer("codes", tensor.Int8, count.MulInt(blockSize))
	a.scales = loop.NewBuffer("scales", tensor.Float32, count)
	a.negatedSums = loop.NewBuffer("sums", tensor.Int32, count)
	return a
}

// position returns the place of a block of the row that s binds.
func (a int8Activations) position(s *emit.Scope, block sym.Expr) sym.Expr {
	return s.Resolve(sym.Flatten(sym.Exprs(a.rows), sym.Sizes(a.rows))).Mul(a.blocks).Add(block)
}

// leastMagnitude stands for that of a smaller block, such as one of zeros. 127 divided by it is still a finite float32.
const leastMagnitude = 0x1p-121

// quantiseActivations fills a. A work item is a block.
func (b *builder) quantiseActivations(a int8Activations) *emit.Launch {
	p := b.nest.Product
	for _, buffer := range []*loop.Tensor{a.codes, a.scales, a.negatedSums} {
		b.Writes(buffer)
	}
	cycles := sym.Const(a.blockSize*4/b.lanes + horizontalCycles)
	return b.parallelFor(append(sym.Sizes(a.rows), a.blocks), cycles, func(item []sym.Expr) {
		row := b.Scope().WithAll(a.rows, item[:len(a.rows)])
		block, lane := last(item), b.Lane(a.blockSize)
		values := b.Splat(row.WithFlat(p.Depth, block.MulInt(a.blockSize).Add(lane)).Value(p.A), a.blockSize)
		largest := b.Op(ir.Max, b.ReduceLanes(ir.Max, b.Op(ir.Abs, values)), b.Float(ir.F32, leastMagnitude))
		limit := b.Float(ir.F32, math.MaxInt8)
		steps := b.Op(ir.RoundEven, b.Mul(values, b.Op(ir.Div, limit, largest)))
		codes := b.Convert(steps, tensor.Int32)
		at := a.position(row, block)
		b.arrayOf(a.codes, tensor.Int8).store(at.MulInt(a.blockSize).Add(lane), codes)
		b.arrayOf(a.scales, tensor.Float32).store(at, b.Op(ir.Div, largest, limit))
		b.arrayOf(a.negatedSums, tensor.Int32).store(at, b.Op(ir.Neg, b.ReduceLanes(ir.Add, codes)))
	})
}

// integerSums returns a tile's sums: exact dot products of each block, times the two scales.
func (q blockGemmKernel) integerSums(t registerTile, a int8Activations) []*ir.Value {
	vectors := q.tileVectors()
	depth := sym.Consts(q.wordsPerBlock(), q.codesPerWord()/wordBytes)
	return q.eachBlock(t, func(w weightBlock, totals []*ir.Value) []*ir.Value {
		position := func(row int) sym.Expr { return a.position(t.rows[row], w.index) }
		m := microkernel{
			rows:        len(t.rows),
			vectors:     vectors,
			accumulator: ir.I32.WithLanes(q.lanes),
			depth:       depth,
			dot:         ir.DotU8S8,
			aIsSigned:   true,
		}
		m.a = func(row int, k []sym.Expr) *ir.Value {
			word := position(row).MulInt(q.blockSize / wordBytes).Add(sym.Flatten(k, depth))
			return q.arrayOf(a.codes, tensor.Int32).load(word)
		}
		m.b = func(v int, k []sym.Expr) *ir.Value { return w.word(k[0], v) }
		if q.highBits > 0 {
			m.dot = ir.DotU7S8
		} else if q.bits < 8 {
			m.dot = ir.DotU7S8
			m.b = func(v int, k []sym.Expr) *ir.Value {
				field, _ := k[1].Int()
				return q.OpInt(ir.And, q.OpInt(ir.Shr, w.word(k[0], v), field*q.bits), lowBits*(1<<q.bits-1))
			}
		}
		// The sums start from -zero × Σ a. The upper half of a zero point's lane is 0.
		sums := q.zeros(m.accumulator, len(totals))
		for i := range sums {
			negatedSum := q.arrayOf(a.negatedSums, tensor.Int32).load(position(i / vectors))
			sums[i] = q.Op(ir.DotS16, w.zero(i%vectors), negatedSum, sums[i])
		}
		for i, sum := range q.depthLoops(m, nil, sums) {
			scale := q.Mul(w.scale(i%vectors), q.arrayOf(a.scales, tensor.Float32).load(position(i/vectors)))
			totals[i] = q.Op(ir.FMA, q.Convert(sum, tensor.Float32), scale, totals[i])
			if w.offset != nil {
				at := position(i / vectors)
				negatedSum := q.Convert(q.arrayOf(a.negatedSums, tensor.Int32).load(at), tensor.Float32)
				negatedSum = q.Mul(negatedSum, q.arrayOf(a.scales, tensor.Float32).load(at))
				totals[i] = q.Op(ir.FMA, negatedSum, w.offset(i%vectors), totals[i])
			}
		}
		return totals
	})
}
