package x86

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"github.com/weft/weft/internal/target/machine"
)

// Disassemble lists a program's instructions.
func Disassemble(p *machine.Program) string {
	var text strings.Builder
	for pc := p.Entry; pc < len(p.Code); {
		line, length, err := decode(p.Code[pc:], pc)
		if err != nil {
			fmt.Fprintf(&text, "%6x  %v\n", pc, err)
			break
		}
		fmt.Fprintf(&text, "%6x  %s\n", pc, line)
		pc += length
	}
	return text.String()
}

// undecoded holds the instructions that x86asm does not know. In each, R stands for the
// register field, V for the second register and M for the register or memory.
var undecoded = map[opcode]string{
	ldtilecfg: "ldtilecfg M", tilezero: "tilezero tmmR", tileloadd: "tileloadd tmmR, M", tilestored: "tilestored M, tmmR",
	tdpbssd: "tdpbssd tmmR, M, tmmV", tdpbsud: "tdpbsud tmmR, M, tmmV", tdpbusd: "tdpbusd tmmR, M, tmmV",
	tdpbuud: "tdpbuud tmmR, M, tmmV", tdpbf16ps: "tdpbf16ps tmmR, M, tmmV",
	vpdpbusd | ymm: "vpdpbusd ymmR, ymmV, M", vpdpwssd | ymm: "vpdpwssd ymmR, ymmV, M",
}

func decode(code []byte, pc int) (text string, length int, err error) {
	const longVEX, longest = 0xc4, 15
	if len(code) > 4 && code[0] == longVEX {
		op := opcode(code[3]) | opcode(code[2]&3)<<8 | opcode(code[1]&3)<<10 | opcode(code[2]&4>>2)*ymm
		if op == ldtilecfg && code[4] == 0xc0 {
			return "tilerelease", 5, nil
		}
		if format, ok := undecoded[op]; ok {
			return decodeAs(format, slices.Clone(code[:min(len(code), longest)]))
		}
	}
	in, err := x86asm.Decode(code, 64)
	if err != nil {
		return "", 0, err
	}
	return x86asm.IntelSyntax(in, uint64(pc), nil), in.Len, nil
}

// decodeAs finds an instruction's operands by turning it into a vpmulld, which has the same fields.
func decodeAs(format string, code []byte) (text string, length int, err error) {
	code[2] = code[2]&^3 | vpmulld.prefix() | 4
	code[3] = byte(vpmulld & 0xff)
	in, err := x86asm.Decode(code, 64)
	if err != nil {
		return "", 0, err
	}
	operands := strings.Split(strings.TrimPrefix(x86asm.IntelSyntax(in, 0, nil), "vpmulld "), ", ")
	last := strings.TrimPrefix(operands[2], "ymmword ptr ")
	if strings.Contains(format, "tmm") {
		last = strings.Replace(last, "ymm", "tmm", 1)
	}
	fields := strings.NewReplacer("R", operands[0][len("ymm"):], "V", operands[1][len("ymm"):], "M", last)
	return fields.Replace(format), in.Len, nil
}
