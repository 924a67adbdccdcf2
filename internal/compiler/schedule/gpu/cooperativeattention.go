package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// cooperativeAttention builds FlashAttention on cooperative matrices. A subgroup keeps one matrix's
// height of queries, and their outputs, in matrices. Scores leave through its scratch
// memory, where a few threads share the softmax of each row, and weights return through it.
type cooperativeAttention struct {
	ir.MatrixShape
	subgroups        int
	keys             int // in a step
	depth, features  int // rounded up to whole matrices
	scratchAt, bytes int // in shared memory, where the scratch follows the keys and values

	*queryBlock
	scratch     accumulatorScratch
	weights     paddedBlock
	rowThreads  int      // that share a row of scores
	row, column sym.Expr // of the thread's first score in the scratch
}

// cooperativeChoice is a size for the template. A step has stride times the fewest keys that it can.
type cooperativeChoice struct{ subgroups, stride int }

var smallestCooperativeChoice = cooperativeChoice{4, 1}

// layOut sizes the template for a head, or returns nil if the device cannot run it.
func (choice cooperativeChoice) layOut(caps ir.Capabilities, elem tensor.DType, depth, features int) *cooperativeAttention {
	const maxCooperativeHead = 128 // The queries too stay in registers.
	m, ok := matrixShape(caps, elem)
	head := max(depth, features)
	if !ok || hasFewRegisters(caps) || head > maxCooperativeHead || isEmulated(m) && (head > 2*m.K || choice.stride > 1) {
		return nil
	}
	c := &cooperativeAttention{MatrixShape: m, subgroups: choice.subgroups}
	c.keys = choice.stride * max(m.N, m.K, caps.SubgroupSize*chunkLanes/m.M)
	c.depth = roundUp(depth, m.K)
	c.features = roundUp(features, c.keys)
	c.rowThreads = caps.SubgroupSize / m.M
	queries := c.subgroups * m.M
	// A block may lie either way round.
	blockBytes := func(outer, depth int) int { return elem.Bytes((outer + chunkLanes) * (depth + chunkLanes)) }
	c.scratchAt = blockBytes(c.keys, c.depth) + blockBytes(c.keys, c.features)
	scratchBytes := m.Accumulator.Bytes(queries * scratchPitch(c.keys))
	c.bytes = max(c.scratchAt+scratchBytes, blockBytes(queries, c.depth))

	sharesRowsEvenly := c.rowThreads > 0 && m.M*c.keys%(caps.SubgroupSize*chunkLanes) == 0
	if !sharesRowsEvenly || c.subgroups*caps.SubgroupSize > caps.MaxGroupThreads || c.bytes > caps.MaxSharedBytes {
		return nil
	}
	return c
}

func hasCooperativeAttention(caps ir.Capabilities, elem tensor.DType, depth, features int) bool {
	return smallestCooperativeChoice.layOut(caps, elem, depth, features) != nil
}

// withCooperativeMatrices takes the first choice that fits. Few blocks want few,
// long steps. Many want the sharing of keys, and room for a second group.
func (a *attention) withCooperativeMatrices() *emit.Launch {
	const narrowHead = 64
	m, _ := matrixShape(a.caps, a.Operand)
	choices := []cooperativeChoice{{8, 2}, {8, 1}}
	if a.guards.AtMost(a.Query.Size, 4*m.M) || a.guards.AtMost(a.blockCount(8*m.M), a.caps.Multiprocessors) {
		choices = []cooperativeChoice{{4, 4}, {4, 2}}
	} else if max(a.depth, a.features) <= narrowHead {
		choices = choices[1:]
	}
	for _, choice := range choices {
		if c := choice.layOut(a.caps, a.Operand, a.depth, a.features); c != nil {
			return c.build(a)
		}
	}
	return smallestCooperativeChoice.layOut(a.caps, a.Operand, a.depth, a.features).build(a)
}

func (c *cooperativeAttention) build(a *attention) *emit.Launch {
	subgroupSize := a.caps.SubgroupSize
	queries := c.subgroups * c.M
	k := a.newKernel(a.nest, c.subgroups*subgroupSize)
	shared := sharedArray{k, k.Local(ir.Shared, c.bytes), a.Operand}
	// The queries pass through first, and then leave their place to the rest.
	q := newPaddedBlock(a.q, 0, blockShape{queries, c.depth})
	key := newPaddedBlock(a.k, 0, blockShape{c.keys, c.depth})
	v := newPaddedBlock(a.v, key.size(), blockShape{c.features, c.keys})
	// A row of weights starts where its scores did: twice as many 16-bit floats have the scratch's pitch.
	c.weights = newPaddedBlock(operand{}, c.scratchAt/a.Operand.Bytes(1), blockShape{queries, 2 * c.keys})
	for _, block := range []*paddedBlock{&q, &key, &v, &c.weights} {
		block.sharedArray = shared
	}
	top := k.thread.DivInt(subgroupSize).MulInt(c.M)
	c.scratch = accumulatorScratch{
		sharedArray: sharedArray{k, shared.memory, c.Accumulator},
		start:       top.MulInt(scratchPitch(c.keys)).AddInt(c.scratchAt / c.Accumulator.Bytes(1)),
	}
	c.row = k.thread.ModInt(subgroupSize).DivInt(c.rowThreads)
	c.column = k.thread.ModInt(c.rowThreads).MulInt(c.keys / c.rowThreads)
	var zero sym.Expr

	return k.eachGroup(a.blockCount(queries), func(group sym.Expr) {
		c.queryBlock = a.queryBlock(k, group, queries, c.keys)
		fetch := func(step sym.Expr) (put func()) {
			putKeys := key.fetch(c.scope, c.firstKey(step), zero)
			putValues := v.fetch(c.scope, zero, c.firstKey(step))
			return func() {
				k.Barrier()
				putKeys()
				putValues()
				k.Barrier()
			}
		}
		putQueries := q.fetch(c.scope, c.firstQuery, zero)
		putFirst := fetch(zero)
		putQueries()
		k.Barrier()
		var x []*ir.Value
		for depth := 0; depth < c.depth; depth += c.K {
			x = append(x, q.loadMatrix(c.Type('A'), top, depth))
		}
		putFirst()

		// The loop carries the row's maximum, the thread's share of its sum, and the outputs.
		carried := []*ir.Value{k.minusInfinity(), k.Float(ir.F32, 0)}
		carried = append(carried, k.zeroMatrices(c.MatrixShape, c.features/c.N)...)
		carried = k.Repeat(c.steps, carried, func(step sym.Expr, carried []*ir.Value) []*ir.Value {
			putNext := fetch(k.nextStep(step, c.steps, c.steps.Upper()))
			dots := k.zeroMatrices(c.MatrixShape, c.keys/c.N)
			for i := range x {
				key.multiply(c.MatrixShape, x[i:i+1], zero, i*c.K, dots)
			}
			c.scratch.put(dots)
			carried = c.softmaxStep(top, step, carried[0], carried[1], carried[2:])
			for depth := 0; depth < c.keys; depth += c.K {
				weights := c.weights.loadMatrix(c.Type('A'), top, depth)
				v.multiply(c.MatrixShape, []*ir.Value{weights}, zero, depth, carried[2:])
			}
			putNext()
			return carried
		})
		c.storeOutput(top, carried[0], k.butterfly(ir.Add, carried[1], c.rowThreads), carried[2:])
	})
}

// share returns the place in the scratch of the thread's scores, and how many they are.
func (c *cooperativeAttention) share() (first sym.Expr, count int) {
	first = c.scratch.start.Add(c.row.MulInt(scratchPitch(c.keys))).Add(c.column)
	return first, c.keys / c.rowThreads
}

// loadScores returns the thread's scores, in vectors.
func (c *cooperativeAttention) loadScores(top, step sym.Expr) []*ir.Value {
	first, count := c.share()
	dots := make([]*ir.Value, count/chunkLanes)
	for i := range dots {
		dots[i] = c.scratch.load(first.AddInt(i*chunkLanes), chunkLanes)
	}
	return c.scores(step, dots, func(i int) (row, column sym.Expr) {
		return top.Add(c.row), c.column.AddInt(i * chunkLanes)
	})
}

// softmaxStep turns the scratch's scores into weights, and returns the next maximum, sum and outputs.
// Rescaling matrices is dear, so it is lazy: a row's maximum lags until some weight of the subgroup
// would pass 2^maxLazyExponent.
func (c *cooperativeAttention) softmaxStep(top, step sym.Expr, rowMax, rowSum *ir.Value, outputs []*ir.Value) []*ir.Value {
	k := c.builder
	vectors := c.loadScores(top, step)
	// A NaN need not reach the maximum, for its weight spoils the row anyway.
	newMax := rowMax
	for _, scores := range vectors {
		for lane := range chunkLanes {
			score := k.Extract(scores, lane)
			newMax = k.Select(k.Op(ir.Lt, newMax, score), score, newMax)
		}
	}
	newMax = k.butterfly(ir.Max, newMax, c.rowThreads)
	next := k.IfElse(k.anyInSubgroup(c.outgrows(newMax, rowMax)), func() []*ir.Value {
		k.Pin()
		correction := c.weight(rowMax, newMax)
		return append([]*ir.Value{newMax, k.Mul(rowSum, correction)}, c.scaleRows(outputs, correction)...)
	}, func() []*ir.Value {
		return append([]*ir.Value{rowMax, rowSum}, outputs...)
	})
	rowMax, rowSum, outputs = next[0], next[1], next[2:]
	k.CooperativeBarrier()
	for i, scores := range vectors {
		weights := c.weight(scores, rowMax)
		rowSum = k.Add(rowSum, k.ReduceLanes(ir.Add, weights))
		c.weights.store(c.weights.offset(top.Add(c.row), c.column.AddInt(i*chunkLanes)), weights)
	}
	k.CooperativeBarrier()
	return append([]*ir.Value{rowMax, rowSum}, outputs...)
}

// scaleRows multiplies each row of outputs by its threads' factor, which it spreads through the scratch.
func (c *cooperativeAttention) scaleRows(outputs []*ir.Value, factor *ir.Value) []*ir.Value {
	k := c.builder
	first, count := c.share()
	for i := 0; i < count; i += chunkLanes {
		c.scratch.store(first.AddInt(i), k.Splat(factor, chunkLanes))
	}
	k.CooperativeBarrier()
	layout := ir.Cooperative{Stride: scratchPitch(c.keys)}
	factors := k.CooperativeLoad(c.Type('C'), c.scratch.memory, k.int32(c.scratch.start), 0, layout)
	scaled := make([]*ir.Value, len(outputs))
	for i, output := range outputs {
		scaled[i] = k.CooperativeScale(output, factors)
	}
	return scaled
}

// storeOutput divides the weighted values by the sums of their rows' weights, and runs the epilogue.
func (c *cooperativeAttention) storeOutput(top sym.Expr, rowMax, rowSum *ir.Value, outputs []*ir.Value) {
	k := c.builder
	if c.split != nil {
		c.storeSplitState(c.bindQuery(top.Add(c.row)).Masked(k.isZero(c.column)), rowMax, rowSum)
	} else {
		outputs = c.scaleRows(outputs, k.Op(ir.RecipEstimate, rowSum))
		k.CooperativeBarrier()
	}
	isLong := (&loop.Nest{Stores: c.outputStores()}).Contains(loop.Function)
	for left := 0; left < c.features; left += c.keys {
		c.scratch.runEpilogue(outputs[left/c.N:][:c.keys/c.N], chunkLanes, isLong, c.epilogue(top, left))
	}
}
