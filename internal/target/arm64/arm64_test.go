package arm64

import (
	"strings"
	"testing"

	"github.com/weft/weft/internal/target/machine"
)

func TestInstructionsDisassembleAsMeant(t *testing.T) {
	vector := place{Storage: machine.InRegister, Class: machine.Vector, At: 3}
	for want, write := range map[string]func(*assembler){
		"dmb ish":                              func(a *assembler) { a.op(dmbInner) },
		"add x1, x2, x3":                       func(a *assembler) { a.op(add|wide, 1, 2, 3) },
		"fmadd d1, d2, d3, d4":                 func(a *assembler) { a.op(fmadd|double, 1, 2, 3, 4) },
		"fmla v1.4s, v2.4s, v31.s[0]":          func(a *assembler) { a.op(fmlaByLane, 1, 2, 31) },
		"umin v1.4s, v2.4s, v3.4s":             func(a *assembler) { a.op(sminV|unsigned, 1, 2, 3) },
		"sdot v1.4s, v2.16b, v31.16b":          func(a *assembler) { a.op(sdot, 1, 2, 31) },
		"smull2 v1.8h, v2.16b, v3.16b":         func(a *assembler) { a.op(smull2B, 1, 2, 3) },
		"saddlp v1.4s, v2.8h":                  func(a *assembler) { a.op(saddlpH, 1, 2) },
		"ldr q1, [x2,#65520]":                  func(a *assembler) { a.transfer(strQ|isLoad, 1, 2, 65520) },
		"stur s1, [x2,#-4]":                    func(a *assembler) { a.transfer(strS, 1, 2, -4) },
		"mov x16, #0x1000; ldrb w1, [x2,x16]":  func(a *assembler) { a.transfer(strB|isLoad, 1, 2, 4096) },
		"mov x1, #0xfffffffffffffffe":          func(a *assembler) { a.loadImmediate(1, -2) },
		"mov x1, #0x2; movk x1, #0x1, lsl #32": func(a *assembler) { a.loadImmediate(1, 1<<32+2) },
		"movi v3.2d, #0x0":                     func(a *assembler) { a.Move(vector, machine.ZeroVector) },
	} {
		var a assembler
		write(&a)
		var got []string
		for line := range strings.Lines(Disassemble(&machine.Program{Code: a.Code})) {
			got = append(got, strings.TrimSpace(line[8:]))
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
