// Package spv is the SPIR-V binary format: its constants, an assembler, and a
// splitter and printer of instructions. It knows nothing of kernel IR.
package spv

//go:generate go run ./generate $SPIRV_GRAMMAR

import (
	"errors"
	"fmt"
	"strings"
)

// Magic is a module's first word.
const Magic = 0x07230203

// HeaderWords counts the words before a module's first instruction: Magic, the
// version, the generator, the bound on IDs and a zero.
const HeaderWords = 5

// ID names a type, constant, variable, label or result.
type ID = uint32

// Op is an opcode.
type Op uint16

// GLSL is an instruction of the extended set GLSL.std.450.
type GLSL uint32

// opInfo has a letter for each operand, the last of which may repeat: t is the
// result's type, r the result, i another ID, s a string and n a number.
type opInfo struct{ name, operands string }

func (op Op) String() string {
	if info, ok := opInfos[op]; ok {
		return info.name
	}
	return fmt.Sprintf("opcode %d", uint16(op))
}

// HasType reports whether the first operand is the result's type, and so the second the result.
func (op Op) HasType() bool { return strings.HasPrefix(opInfos[op].operands, "t") }

// HasResult reports whether the instruction defines an ID.
func (op Op) HasResult() bool { return strings.Contains(opInfos[op].operands, "r") }

func (g GLSL) String() string { return nameIn(namesOfGLSL, "GLSL.std.450 instruction", g) }

func nameIn[K ~uint32](names map[K]string, kind string, value K) string {
	if name, ok := names[value]; ok {
		return name
	}
	return fmt.Sprintf("%s %d", kind, uint32(value))
}

// Instruction is an opcode and all the words that follow it.
type Instruction struct {
	Op       Op
	Operands []uint32
}

// Split returns the instructions of a module. They share its memory.
func Split(module []uint32) ([]Instruction, error) {
	if len(module) < HeaderWords || module[0] != Magic {
		return nil, errors.New("not a SPIR-V module")
	}
	var instructions []Instruction
	for at := HeaderWords; at < len(module); {
		op, end := Op(module[at]), at+int(module[at]>>16)
		if end == at || end > len(module) {
			return nil, fmt.Errorf("%v at word %d has a wrong length", op, at)
		}
		instructions = append(instructions, Instruction{op, module[at+1 : end : end]})
		at = end
	}
	return instructions, nil
}

// EncodeString returns the words of a literal string.
func EncodeString(s string) []uint32 {
	words := make([]uint32, len(s)/4+1)
	for i := range len(s) {
		words[i/4] |= uint32(s[i]) << (i % 4 * 8)
	}
	return words
}

// DecodeString returns the literal string that words start with, and the words after it.
func DecodeString(words []uint32) (s string, rest []uint32) {
	var text []byte
	for i := range 4 * len(words) {
		c := byte(words[i/4] >> (i % 4 * 8))
		if c == 0 {
			return string(text), words[i/4+1:]
		}
		text = append(text, c)
	}
	return string(text), nil
}

func (in Instruction) String() string {
	result, text, kind := "", in.Op.String(), byte('n')
	pattern := opInfos[in.Op].operands
	for words := in.Operands; len(words) > 0; {
		if pattern != "" {
			kind, pattern = pattern[0], pattern[1:]
		}
		word, rest := words[0], words[1:]
		switch kind {
		case 'r':
			result = fmt.Sprintf("%%%d = ", word)
		case 's':
			var s string
			s, rest = DecodeString(words)
			text += fmt.Sprintf(" %q", s)
		case 'n':
			text += fmt.Sprintf(" %d", word)
		default:
			text += fmt.Sprintf(" %%%d", word)
		}
		words = rest
	}
	return result + text
}

// Disassemble returns a module as text for people.
func Disassemble(module []uint32) string {
	instructions, err := Split(module)
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	for _, in := range instructions {
		fmt.Fprintln(&text, in)
	}
	return text.String()
}
