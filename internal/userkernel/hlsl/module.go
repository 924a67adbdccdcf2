package hlsl

import (
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/internal/userkernel/spirvreader"
)

// variable is a resource in a compiler's module.
type variable struct {
	id        spv.ID
	name      string
	isCounter bool
	used      bool
	// set and binding point into the module's words. They are nil for push constants.
	set, binding *uint32
	declaration  *resource // nil if the scan did not find it
}

func (v *variable) place() place { return place{int(*v.set), int(*v.binding)} }

// place is a set and a binding's number, or a space and a register's.
type place struct{ set, number int }

// variablesOf returns the resources of a module.
func variablesOf(instructions []spv.Instruction) []*variable {
	byID := map[spv.ID]*variable{}
	get := func(id spv.ID) *variable {
		if byID[id] == nil {
			byID[id] = &variable{id: id}
		}
		return byID[id]
	}
	var variables []*variable
	for _, in := range instructions {
		switch x := in.Operands; {
		case len(x) < 2:
		case in.Op == spv.OpName:
			name, _ := spv.DecodeString(x[1:])
			v := get(x[0])
			v.name, v.isCounter = spirvreader.ResourceName(name)
		case in.Op == spv.OpDecorate && len(x) == 3 && x[1] == spv.DecorationBinding:
			get(x[0]).binding = &x[2]
		case in.Op == spv.OpDecorate && len(x) == 3 && x[1] == spv.DecorationDescriptorSet:
			get(x[0]).set = &x[2]
		case in.Op == spv.OpVariable && len(x) > 2:
			if v := get(x[1]); v.binding != nil && v.set != nil || x[2] == spv.StorageClassPushConstant {
				variables = append(variables, v)
			}
		default:
			for _, id := range pointerOperands(in) {
				get(id).used = true
			}
		}
	}
	return variables
}

// pointerOperands returns the operands of an instruction that may be global variables.
func pointerOperands(in spv.Instruction) []spv.ID {
	switch x := in.Operands; in.Op {
	case spv.OpStore, spv.OpCopyMemory:
		return x[:2]
	case spv.OpLoad, spv.OpArrayLength:
		return x[2:min(len(x), 3)]
	case spv.OpAccessChain, spv.OpInBoundsAccessChain, spv.OpImageTexelPointer, spv.OpFunctionCall,
		spv.OpCopyObject, spv.OpCompositeConstruct, spv.OpSelect, spv.OpPhi:
		return x[2:]
	}
	return nil
}
