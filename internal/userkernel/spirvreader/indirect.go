package spirvreader

import (
	"slices"

	"github.com/weft/weft/internal/ir"
)

// ForEachGroup runs a shader for every group that the counts in the buffer at CountsSlot ask for. All are uint32s.
func ForEachGroup(b *ir.Builder, run func(group, groups [3]*ir.Value)) {
	var groups [3]scalar
	valid := b.Int(ir.Bool, 1)
	for axis := range groups {
		groups[axis] = b.Load(ir.Access{Memory: b.Kernel.Buffers[CountsSlot], Elem: ir.U32.Elem}, 1, b.Int(ir.I32, int64(axis)), nil)
		valid = b.Both(valid, b.Op(ir.Lt, b.Int(ir.I32, 0), b.Bitcast(groups[axis], ir.I32.Elem)))
	}
	// The product of the counts may not fit a word, so a group's position is counted axis by axis.
	carry := func(x, y, z scalar) (more scalar, group []scalar) {
		y = b.Add(y, b.Op(ir.Div, x, groups[0]))
		z = b.Add(z, b.Op(ir.Div, y, groups[1]))
		return b.Op(ir.Lt, z, groups[2]), []scalar{b.Op(ir.Rem, x, groups[0]), b.Op(ir.Rem, y, groups[1]), z}
	}
	stride := b.Bitcast(b.Position(ir.GroupCount, 0), ir.U32.Elem)
	zero := b.Int(ir.U32, 0)
	more, first := carry(b.Bitcast(b.Position(ir.GroupID, 0), ir.U32.Elem), zero, zero)
	b.If(b.Both(valid, more), func() {
		b.While(first, func(group []scalar) (scalar, []scalar) {
			run([3]scalar(group), groups)
			if slices.ContainsFunc(b.Kernel.Locals, func(m *ir.Memory) bool { return m.Space == ir.Shared }) {
				b.Barrier()
			}
			return carry(b.Add(group[0], stride), group[1], group[2])
		})
	})
}
