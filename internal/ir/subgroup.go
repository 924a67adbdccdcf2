package ir

// What users' kernels need beyond the schedules' instructions. All are for Threads only.
//
// Ballot and Shuffle work on subgroups of up to 32 threads. members is a uint32
// with a bit for each thread of the subgroup that takes part: all of those run
// the instruction with the same members, and the running thread is one of them.
const (
	// Ballot (bool, members) gives a uint32 with the bits of the members for which the bool holds.
	Ballot Op = "ballot"
	// Shuffle (scalar, position, members) gives the scalar of the thread at
	// position, a uint32 taken modulo the subgroup's size. The result is
	// undefined if that thread is no member.
	Shuffle Op = "shuffle"
	// Members gives the threads of the subgroup that control flow has brought
	// here together. No target has it: package simplify or vectorise replaces it.
	Members Op = "members"
)

// Ballot returns the members for which cond holds.
func (b *Builder) Ballot(cond, members *Value) *Value {
	return b.Append(&Instr{Op: Ballot, Args: []*Value{cond, members}}, U32)[0]
}

// Shuffle returns v as the member at position has it.
func (b *Builder) Shuffle(v, position, members *Value) *Value {
	return b.Append(&Instr{Op: Shuffle, Args: []*Value{v, position, members}}, v.Type)[0]
}

// Members returns the threads of the subgroup that are here together.
func (b *Builder) Members() *Value { return b.Append(&Instr{Op: Members}, U32)[0] }

// ThreadIndex returns the thread's number in its group, as a uint32. Subgroups are runs of these numbers.
func (b *Builder) ThreadIndex() *Value {
	index := b.Int(I32, 0)
	for axis := 2; axis >= 0; axis-- {
		if size := b.Kernel.GroupSize[axis]; size > 1 {
			index = b.Add(b.OpInt(Mul, index, size), b.Position(ThreadID, axis))
		}
	}
	return b.Bitcast(index, U32.Elem)
}

// WideSubgroups is the Attr of a kernel that was built for Capabilities.Widened.
type WideSubgroups struct{}

// Widened returns the capabilities with the subgroups that the driver usually gives, and that
// shaders may count on. Intel's GPUs have such beside the narrow ones that suit the schedules.
func (c Capabilities) Widened() Capabilities {
	if c.WideSubgroupSize > 0 {
		c.MaxGroupThreads = min(c.MaxGroupThreads*c.WideSubgroupSize/c.SubgroupSize, c.MaxThreadsWithoutSubgroups)
		c.SubgroupSize = c.WideSubgroupSize
	}
	return c
}
