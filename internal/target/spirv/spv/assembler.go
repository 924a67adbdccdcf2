package spv

import (
	"encoding/binary"
	"slices"
)

// Section is a run of encoded instructions.
type Section []uint32

// Add appends an instruction.
func (s *Section) Add(op Op, operands ...uint32) {
	*s = append(append(*s, uint32(len(operands)+1)<<16|uint32(op)), operands...)
}

// Assembler builds a module. Its sections can be filled in any order, and the
// zero value is ready to use.
type Assembler struct {
	capabilities, extensions, imports Section

	Entry       Section // the memory model, then entry points, then execution modes
	Debug       Section // names
	Annotations Section
	Globals     Section // types, constants and global variables
	Code        Section // functions

	last  ID
	known map[string]ID
	key   []byte
}

// NewID returns an unused ID.
func (a *Assembler) NewID() ID {
	a.last++
	return a.last
}

// once returns the ID that stands for an instruction, and whether it is new.
func (a *Assembler) once(op Op, operands []uint32) (id ID, fresh bool) {
	a.key = binary.LittleEndian.AppendUint16(a.key[:0], uint16(op))
	for _, word := range operands {
		a.key = binary.LittleEndian.AppendUint32(a.key, word)
	}
	if id, ok := a.known[string(a.key)]; ok {
		return id, false
	}
	if a.known == nil {
		a.known = map[string]ID{}
	}
	a.known[string(a.key)] = a.NewID()
	return a.last, true
}

// Require declares a capability, once.
func (a *Assembler) Require(capability uint32) {
	if _, fresh := a.once(OpCapability, []uint32{capability}); fresh {
		a.capabilities.Add(OpCapability, capability)
	}
}

// Extension declares an extension, once.
func (a *Assembler) Extension(name string) {
	words := EncodeString(name)
	if _, fresh := a.once(OpExtension, words); fresh {
		a.extensions.Add(OpExtension, words...)
	}
}

// Type returns the one type that op and operands describe. A type that is to be
// decorated needs NewType instead.
func (a *Assembler) Type(op Op, operands ...uint32) ID {
	id, fresh := a.once(op, operands)
	if fresh {
		a.Globals.Add(op, append([]uint32{id}, operands...)...)
	}
	return id
}

// NewType declares an array or struct that is distinct from all others.
func (a *Assembler) NewType(op Op, operands ...uint32) ID {
	id := a.NewID()
	a.Globals.Add(op, append([]uint32{id}, operands...)...)
	return id
}

// Constant returns the one constant of a type that op and operands describe.
func (a *Assembler) Constant(op Op, typ ID, operands ...uint32) ID {
	id, fresh := a.once(op, append([]uint32{typ}, operands...))
	if fresh {
		a.Globals.Add(op, append([]uint32{typ, id}, operands...)...)
	}
	return id
}

// Variable declares a global variable that holds a value of type typ.
func (a *Assembler) Variable(storageClass uint32, typ ID) ID {
	pointer, id := a.Type(OpTypePointer, storageClass, typ), a.NewID()
	a.Globals.Add(OpVariable, pointer, id, storageClass)
	return id
}

// Decorate adds a decoration, followed by its operands.
func (a *Assembler) Decorate(target ID, decoration ...uint32) {
	a.Annotations.Add(OpDecorate, append([]uint32{target}, decoration...)...)
}

// DecorateMember adds a decoration to a member of a struct.
func (a *Assembler) DecorateMember(structure ID, member int, decoration ...uint32) {
	a.Annotations.Add(OpMemberDecorate, append([]uint32{structure, uint32(member)}, decoration...)...)
}

// Emit appends an instruction with a result to Code.
func (a *Assembler) Emit(op Op, typ ID, operands ...uint32) ID {
	id := a.NewID()
	a.Code = append(append(a.Code, uint32(len(operands)+3)<<16|uint32(op), typ, id), operands...)
	return id
}

// EmitGLSL appends an instruction of GLSL.std.450 to Code.
func (a *Assembler) EmitGLSL(instruction GLSL, typ ID, operands ...ID) ID {
	set, fresh := a.once(OpExtInstImport, nil)
	if fresh {
		a.imports.Add(OpExtInstImport, append([]uint32{set}, EncodeString("GLSL.std.450")...)...)
	}
	return a.Emit(OpExtInst, typ, append([]uint32{set, uint32(instruction)}, operands...)...)
}

// Module returns the words of a module of SPIR-V version 1.minor.
func (a *Assembler) Module(minor int) []uint32 {
	header := Section{Magic, 1<<16 | uint32(minor)<<8, 0, a.last + 1, 0}
	return slices.Concat(header, a.capabilities, a.extensions, a.imports, a.Entry, a.Debug, a.Annotations, a.Globals, a.Code)
}
