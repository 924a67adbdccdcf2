package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

const (
	// scanTurnsInBlock is how many turns a thread takes in one block of a long line.
	scanTurnsInBlock = 4
	// maxScanLoads is the most elements that a thread of a scan loads in one turn.
	maxScanLoads = 8
)

// serial takes the nests whose points each take steps in order: sorts, scans, searches and scatters.
func (j job) serial(n *loop.Nest) []*emit.Launch {
	switch {
	case n.Sort != nil:
		return j.sort(n)
	case n.Scan != nil:
		return j.scan(n)
	case n.While != nil && len(n.StepFolds()) > 0:
		return []*emit.Launch{j.search(n)}
	}
	if launches := j.scatter(n); launches != nil {
		return launches
	}
	return schedule.Plain(j.caps).Schedule(n, j.guards)
}

// scan gives each line a thread or, if the line runs along memory, some neighbours in a subgroup.
// Where that would leave the device idle, the lines are cut into blocks.
func (j job) scan(n *loop.Nest) []*emit.Launch {
	position := n.Serial[0]
	lines := sym.Count(n.Axes)
	length := j.guards.Class(position.Size)
	width := 1
	if len(n.Axes) == 0 || isContiguous(n.Stores[0].Offset, position) {
		width = j.groupThreads(min(ceilPower(length), j.caps.SubgroupSize))
	}
	loads := min(ceilDiv(length, width), maxScanLoads)
	block := width * loads * scanTurnsInBlock
	if !j.guards.AtMost(position.Size, 2*block) && !j.fillsDevice(lines, width) {
		var launches []*emit.Launch
		for _, part := range n.ScanInBlocks(block) {
			launches = append(launches, j.schedule(part)...)
		}
		return launches
	}

	threads := j.groupThreads(max(usualGroupThreads, j.caps.SubgroupSize))
	k := j.newKernel(n, threads)
	launch := k.eachGroup(lines.CeilDivInt(threads/width), func(group sym.Expr) {
		line := k.bind(k.Scope(), n.Axes, group.MulInt(threads/width).Add(k.thread.DivInt(width)), 1)
		start := []*ir.Value{k.Identity(n.Scan.Op, n.Scan.Body.Type, 1)}
		k.Repeat(position.Size.CeilDivInt(width*loads), start, func(turn sym.Expr, before []*ir.Value) []*ir.Value {
			return []*ir.Value{k.scanTurn(n, line, turn.MulInt(width*loads), width, loads, before[0])}
		})
	})
	return []*emit.Launch{launch}
}

// scanTurn scans width*loads elements of a line from first, and returns the total after them.
func (k *kernelBuilder) scanTurn(
	n *loop.Nest, line *emit.Scope, first sym.Expr, width, loads int, total *ir.Value,
) *ir.Value {
	op := n.Scan.Op
	member := k.thread.ModInt(width)
	scopes := make([]*emit.Scope, loads)
	values := make([]*ir.Value, loads)
	for i := range loads {
		scopes[i] = k.bind(line, n.Serial, first.AddInt(i*width).Add(member), 1)
		values[i] = scopes[i].Value(n.Scan.Body) // What lies past the end reaches no element that is stored.
	}
	var pending []emit.Pending
	for i, value := range values {
		// A butterfly scan: prefix covers the thread's run up to itself, and run covers all of it.
		prefix, run := value, value
		for distance := 1; distance < width; distance *= 2 {
			other := k.ShuffleXor(run, distance)
			isLater := k.OpInt(ir.Ne, k.OpInt(ir.And, k.int32(member), distance), 0)
			prefix = k.Select(isLater, k.Op(op, other, prefix), prefix)
			run = k.Op(op, run, other)
		}
		pending = append(pending, scopes[i].Given(n.Scan.Result, k.Op(op, total, prefix)).Prepare(n.Stores...)...)
		total = k.Op(op, total, run)
	}
	k.Commit(pending)
	return total
}

// search gives each search a group of one subgroup, whose threads share the reductions of its steps.
func (j job) search(n *loop.Nest) *emit.Launch {
	threads := j.groupThreads(j.caps.SubgroupSize)
	k := j.newKernel(n, threads)
	return k.eachGroup(sym.Count(n.Axes), func(group sym.Expr) {
		k.Scope().WithFlat(n.Axes, group).Search(n, func(step *emit.Scope) {
			for _, fold := range n.StepFolds() {
				step = step.Given(fold, k.foldInSubgroup(step, fold, threads))
			}
			pending := step.Masked(k.isZero(k.thread)).Prepare(n.Stores...)
			k.Barrier()
			k.Commit(pending)
			k.Barrier()
		})
	})
}

// foldInSubgroup computes a reduction over one index, whose count may come from data.
func (k *kernelBuilder) foldInSubgroup(s *emit.Scope, fold *loop.Expr, threads int) *ir.Value {
	index := fold.Vars[0]
	start := []*ir.Value{k.Identity(fold.Op, fold.Type, 1)}
	stride := k.Int(k.IndexType, int64(threads))
	add := func(i *ir.Value, total []*ir.Value) []*ir.Value {
		return []*ir.Value{s.With(index, k.Wrap(i, index.Size)).Accumulate(fold.Op, total[0], fold.Args[0])}
	}
	total := k.For(k.Index(k.thread), s.Index(fold.Index[0]), stride, start, add)
	return k.butterfly(fold.Op, total[0], threads)
}
