package ir

import "slices"

// Rebuild starts a kernel that has k's name, group size and memories, for a pass that rewrites its body.
func Rebuild(k *Kernel, caps Capabilities) *Builder {
	b := NewBuilder(k.Name, k.Model, caps)
	b.Kernel.GroupSize, b.Kernel.Buffers, b.Kernel.Locals = k.GroupSize, slices.Clone(k.Buffers), slices.Clone(k.Locals)
	b.OnlyOutOfLoops = true
	return b
}

// LaneWise repeats a lane-wise instruction on other operands, which may have other lanes.
func (b *Builder) LaneWise(in *Instr, args ...*Value) *Value {
	switch to := in.Results[0].Type.Elem; in.Op {
	case Convert:
		return b.Convert(args[0], to)
	case Bitcast:
		return b.Bitcast(args[0], to)
	}
	return b.Op(in.Op, args...)
}
