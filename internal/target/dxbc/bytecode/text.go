package bytecode

import (
	"fmt"
	"strings"
)

// Disassemble returns the text of a container's program, or else says why it has none.
func Disassemble(data []byte) string {
	c, err := Open(data)
	if err != nil {
		return "// " + err.Error()
	}
	if dxil := c.Find(DXILPart); dxil != nil {
		return fmt.Sprintf("// %d bytes of DXIL\n", len(dxil))
	}
	p, err := c.Program()
	if err != nil {
		return "// " + err.Error()
	}
	return p.String()
}

// String returns p much as Microsoft's disassembler would.
func (p Program) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "cs_5_%d\n", p.Minor)
	depth := 0
	for _, in := range p.Instructions {
		switch in.Opcode {
		case Else, EndIf, EndLoop, EndSwitch:
			depth = max(depth-1, 0)
		}
		fmt.Fprintf(&text, "%s%v\n", strings.Repeat("  ", depth), in)
		switch in.Opcode {
		case If, Else, Loop, Switch:
			depth++
		}
	}
	return text.String()
}

func (in Instruction) String() string {
	var fields []string
	for _, o := range in.Operands {
		fields = append(fields, o.String())
	}
	for _, word := range in.Words {
		fields = append(fields, fmt.Sprint(word))
	}
	return strings.TrimSpace(in.Opcode.String() + in.suffix() + " " + strings.Join(fields, ", "))
}

func (in Instruction) suffix() string {
	named := func(bits uint32, name string) string {
		if in.Controls&bits == 0 {
			return ""
		}
		return name
	}
	switch in.Opcode {
	case If, BreakC, ContinueC, RetC, CallC:
		return "_" + named(NonZero, "n") + "z"
	case Sync:
		memory := named(SyncDeviceMemory, "_uglobal") + named(SyncGroupMemory, "_ugroup") + named(SyncShared, "_g")
		return memory + named(SyncThreads, "_t")
	case DclUAVRaw, DclUAVStructured, DclUAVTyped:
		return named(GloballyCoherent, "_glc")
	}
	if in.Opcode.Form().Class == Arithmetic {
		return named(Saturate, "_sat") + named(Precise, " [precise]")
	}
	return ""
}

var fileNames = map[File]string{
	Temp: "r", IndexableTemp: "x", Immediate32: "l", Immediate64: "d", Sampler: "s", Resource: "t", UAV: "u", Shared: "g",
	ConstantBuffer: "cb", ImmediateConstantBuffer: "icb", LabelNumber: "label", Null: "null",
	ThreadID: "vThreadID", GroupID: "vThreadGroupID",
	ThreadIDInGroup: "vThreadIDInGroup", ThreadIndexInGroup: "vThreadIDInGroupFlattened",
}

func (f File) String() string {
	if name, ok := fileNames[f]; ok {
		return name
	}
	return fmt.Sprintf("file%d_", uint8(f))
}

func (o Operand) String() string {
	text := o.File.String()
	for i, index := range o.Indices {
		switch {
		case index.Relative != nil:
			text += fmt.Sprintf("[%v + %d]", *index.Relative, index.Offset)
		case i == 0 && o.File != ImmediateConstantBuffer:
			text += fmt.Sprint(index.Offset)
		default:
			text += fmt.Sprintf("[%d]", index.Offset)
		}
	}
	text += o.componentText()
	if o.Modifier&Absolute != 0 {
		text = "|" + text + "|"
	}
	if o.Modifier&Negate != 0 {
		text = "-" + text
	}
	return text
}

func (o Operand) componentText() string {
	if count := o.immediateWords(); count > 0 {
		return "(" + strings.Trim(fmt.Sprintf("%#x", o.Values[:count]), "[]") + ")"
	}
	const names = "xyzw"
	var letters []byte
	for i, c := range o.Swizzle {
		switch {
		case o.Selection == Masked && o.Mask>>i&1 != 0:
			letters = append(letters, names[i])
		case o.Selection == Swizzled, o.Selection == Selected && i == 0:
			letters = append(letters, names[c])
		}
	}
	if letters == nil {
		return ""
	}
	return "." + string(letters)
}

// RegisterName returns a register as HLSL writes it.
func RegisterName(file File, number, space int) string {
	class := file.String()
	if file == ConstantBuffer {
		class = "b"
	}
	if space == 0 {
		return fmt.Sprint(class, number)
	}
	return fmt.Sprint(class, number, ",space", space)
}
