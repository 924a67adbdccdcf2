package hlsl

import (
	"github.com/weft/weft/internal/target/spirv/spv"
)

// extent is the size and the alignment of a type, in bytes.
type extent struct{ size, align int }

// packer lays structs out as Direct3D does in a structured buffer: each is padded at its end to a multiple of its widest
// scalar, as in C. Slang leaves that padding out where a struct is a member of another.
type packer struct {
	declarations map[spv.ID]spv.Instruction
	offsets      map[[2]uint32]*uint32 // by struct and member; these and the strides point into the module's words
	strides      map[spv.ID]*uint32
	extents      map[spv.ID]extent
}

// padStructs corrects the offsets and strides in a module's structured buffers, and in its push constants if they are packed.
func padStructs(instructions []spv.Instruction, packedPush bool) {
	p := packer{
		declarations: map[spv.ID]spv.Instruction{}, offsets: map[[2]uint32]*uint32{},
		strides: map[spv.ID]*uint32{}, extents: map[spv.ID]extent{},
	}
	for _, in := range instructions {
		switch x := in.Operands; {
		case in.Op == spv.OpMemberDecorate && len(x) == 4 && x[2] == spv.DecorationOffset:
			p.offsets[[2]uint32{x[0], x[1]}] = &x[3]
		case in.Op == spv.OpDecorate && len(x) == 3 && x[1] == spv.DecorationArrayStride:
			p.strides[x[0]] = &x[2]
		case in.Op == spv.OpTypePointer && x[1] == spv.StorageClassPushConstant && packedPush:
			p.pack(x[2])
		case in.Op == spv.OpTypeRuntimeArray && p.strides[x[0]] != nil:
			p.declarations[x[0]] = in
			p.pack(x[0])
		case in.Op == spv.OpConstant:
			p.declarations[x[1]] = in
		case in.Op.HasResult() && !in.Op.HasType():
			p.declarations[x[0]] = in
		}
	}
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func (p *packer) pack(t spv.ID) extent {
	if e, ok := p.extents[t]; ok {
		return e
	}
	e := extent{size: 8, align: 8} // a pointer's
	switch in, x := p.declarations[t], p.declarations[t].Operands; in.Op {
	case spv.OpTypeBool:
		e = extent{size: 4, align: 4}
	case spv.OpTypeInt, spv.OpTypeFloat:
		e = extent{size: int(x[1]) / 8, align: int(x[1]) / 8}
	case spv.OpTypeVector, spv.OpTypeMatrix:
		e = p.pack(x[1])
		e.size *= int(x[2])
	case spv.OpTypeArray, spv.OpTypeRuntimeArray:
		e = p.pack(x[1])
		if stride := p.strides[t]; stride != nil {
			*stride = uint32(e.size)
		}
		if length := p.declarations[x[len(x)-1]]; length.Op == spv.OpConstant {
			e.size *= int(length.Operands[2])
		}
	case spv.OpTypeStruct:
		e = extent{align: 1}
		for i, member := range x[1:] {
			m := p.pack(member)
			start := roundUp(e.size, m.align)
			if offset := p.offsets[[2]uint32{t, uint32(i)}]; offset != nil {
				*offset = uint32(start)
			}
			e = extent{size: start + m.size, align: max(e.align, m.align)}
		}
		e.size = roundUp(e.size, e.align)
	}
	p.extents[t] = e
	return e
}
