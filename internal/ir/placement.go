package ir

// Depth returns how many blocks enclose v's definition, the kernel's body aside.
func (v *Value) Depth() int { return v.depth }

// LoadOnce reads the scalar at at.Offset of read-only memory in the kernel's
// outermost block, whatever the current position. The element must exist.
func (b *Builder) LoadOnce(at Access) *Value {
	return b.shared(0, &Instr{Op: Load, Args: []*Value{b.Int(I32, 0)}, Access: at}, Scalar(at.Elem))
}
