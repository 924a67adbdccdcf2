// Package vectorise turns a user's Threads kernel, as package simplify leaves
// it, into a Range kernel whose work items are the groups.
//
// The threads of a wave become the lanes of vectors, under masks where they
// diverge; what is the same for all of them stays scalar. The code between two
// barriers becomes a loop over the group's waves, and values that live across a
// barrier wait in memory.
package vectorise

import (
	"github.com/weft/weft/internal/ir"
)

type values = []*ir.Value

// Kernel rewrites k for waves of the given lanes, a power of two that is at most
// 32 if k has wave operations. counts is where the kernel finds its three counts of groups.
func Kernel(k *ir.Kernel, caps ir.Capabilities, lanes int, counts ir.Access) *ir.Kernel {
	v := &vectoriser{
		Builder: ir.Rebuild(k, caps), source: k, lanes: lanes, waves: (k.GroupThreads() + lanes - 1) / lanes,
		shapes: analyse(k, lanes), used: usedValues(k), mapping: make([]values, k.NumValues), homes: map[*ir.Value]*ir.Memory{},
		locals: map[*ir.Memory]*ir.Memory{},
	}
	v.Kernel.Model, v.Kernel.GroupSize, v.Kernel.Locals = ir.Range, [3]int{1, 1, 1}, nil
	for _, m := range k.Locals {
		bytes := m.Bytes
		if m.Space == ir.Private {
			bytes = v.privateBytes(m) * v.waves
		}
		v.locals[m] = v.Local(ir.Shared, bytes)
	}
	v.scratch = v.Local(ir.Shared, 8*lanes)
	for axis := range v.counts {
		v.counts[axis] = v.Load(counts, 1, v.index(axis), nil)
	}
	v.findHomes(k.Body)
	begin, end := v.Chunk(ir.I64.Elem)
	v.Each(begin, end, 1, func(item *ir.Value) {
		for axis, count := range v.counts {
			count = v.Convert(count, ir.I64.Elem)
			v.group[axis], item = v.Convert(v.Op(ir.Rem, item, count), ir.I32.Elem), v.Op(ir.Div, item, count)
		}
		v.groupBlock(k.Body, nil, nil)
	})
	return v.Finish()
}

type vectoriser struct {
	*ir.Builder
	source       *ir.Kernel
	lanes, waves int
	shapes       []shape
	used         []bool
	// mapping holds, for each value of source, a new value for each of its
	// lanes: a vector if it is varying, or else a scalar.
	mapping       []values
	homes         map[*ir.Value]*ir.Memory
	locals        map[*ir.Memory]*ir.Memory
	scratch       *ir.Memory
	group, counts [3]*ir.Value

	wave *ir.Value // the running wave's number
	mask *ir.Value // its active lanes, of which there is at least one; nil for all
}

func (v *vectoriser) index(n int) *ir.Value { return v.Int(ir.I32, int64(n)) }
func (v *vectoriser) iota() *ir.Value       { return v.Iota(ir.I32.WithLanes(v.lanes)) }

func (v *vectoriser) anyLane(mask *ir.Value) *ir.Value { return v.ReduceLanes(ir.Or, mask) }

func (v *vectoriser) isUniform(old *ir.Value) bool { return v.shapes[old.ID] == uniform }

// compact returns an old scalar in the form of its shape.
func (v *vectoriser) compact(old *ir.Value) *ir.Value { return v.mapping[old.ID][0] }

// spread returns lane i of an old value as a vector over the threads.
func (v *vectoriser) spread(old *ir.Value, i int) *ir.Value {
	x := v.Splat(v.mapping[old.ID][i], v.lanes)
	if stride := v.shapes[old.ID].stride; stride != 0 {
		return v.Add(x, v.OpInt(ir.Mul, v.Iota(x.Type), int(stride)))
	}
	return x
}

// like returns an old scalar in the form of another, whose shape covers its own.
func (v *vectoriser) like(old, other *ir.Value) *ir.Value {
	if v.shapes[other.ID].varying {
		return v.spread(old, 0)
	}
	return v.compact(old)
}

func (v *vectoriser) allLike(old, others values) values {
	all := make(values, len(old))
	for i := range old {
		all[i] = v.like(old[i], others[i])
	}
	return all
}

func (v *vectoriser) bind(old, fresh values) {
	for i := range old {
		v.mapping[old[i].ID] = fresh[i : i+1]
	}
}

func (v *vectoriser) typeOf(old *ir.Value) ir.Type {
	if v.shapes[old.ID].varying {
		return old.Type.WithLanes(v.lanes)
	}
	return old.Type.WithLanes(1)
}

func (v *vectoriser) zeros(old values) values {
	zeros := make(values, len(old))
	for i := range old {
		zeros[i] = v.Bits(v.typeOf(old[i]), 0)
	}
	return zeros
}

func (v *vectoriser) run(instrs []*ir.Instr) {
	for _, in := range instrs {
		switch in.Op {
		case ir.If:
			v.branch(in)
		case ir.While:
			v.loop(in)
		case ir.Store:
			v.store(in)
		case ir.Fence:
			v.Fence()
		case ir.Load:
			v.mapping[in.Results[0].ID] = v.load(in)
		case ir.Pack:
			var parts values
			for _, arg := range in.Args {
				parts = append(parts, v.like(arg, in.Results[0]))
			}
			v.mapping[in.Results[0].ID] = parts
		default:
			v.mapping[in.Results[0].ID] = values{v.value(in)}
		}
	}
}

func (v *vectoriser) value(in *ir.Instr) *ir.Value {
	result := in.Results[0]
	switch in.Op {
	case ir.Const:
		return v.Bits(result.Type, in.Imm)
	case ir.GroupID:
		return v.group[in.Imm]
	case ir.GroupCount:
		return v.counts[in.Imm]
	case ir.ThreadID:
		return v.threadID(int(in.Imm), v.shapes[result.ID].varying)
	case ir.Extract:
		return v.mapping[in.Args[0].ID][in.Imm]
	case ir.Atomic:
		return v.atomic(in)
	case ir.Members:
		return v.ballot(v.mask)
	case ir.Ballot:
		return v.ballot(v.Both(v.mask, v.spread(in.Args[0], 0)))
	case ir.Shuffle:
		return v.shuffle(in)
	}
	args := make(values, len(in.Args))
	for i, arg := range in.Args {
		args[i] = v.like(arg, result)
	}
	return v.LaneWise(in, args...)
}

func (v *vectoriser) threadID(axis int, perLane bool) *ir.Value {
	size, thread := v.source.GroupSize, v.OpInt(ir.Mul, v.wave, v.lanes)
	if perLane {
		thread = v.Add(thread, v.iota())
	}
	thread = v.OpInt(ir.Div, v.Bitcast(thread, ir.U32.Elem), [3]int{1, size[0], size[0] * size[1]}[axis])
	if axis == 0 && size[1]*size[2] > 1 || axis == 1 && size[2] > 1 {
		thread = v.OpInt(ir.Rem, thread, size[axis])
	}
	return v.Bitcast(thread, ir.I32.Elem)
}

func (v *vectoriser) ballot(mask *ir.Value) *ir.Value {
	if mask == nil {
		return v.Int(ir.U32, 1<<v.lanes-1)
	}
	t := ir.U32.WithLanes(v.lanes)
	return v.ReduceLanes(ir.Or, v.Select(mask, v.Op(ir.Shl, v.Int(t, 1), v.Iota(t)), v.Int(t, 0)))
}

func (v *vectoriser) shuffle(in *ir.Instr) *ir.Value {
	at := ir.Access{Memory: v.scratch, Elem: in.Results[0].Type.Elem}
	v.Store(at, v.index(0), v.spread(in.Args[0], 0), nil)
	position := v.Bitcast(v.OpInt(ir.And, v.like(in.Args[1], in.Results[0]), v.lanes-1), ir.I32.Elem)
	return v.Load(at, position.Type.Lanes, position, nil)
}
