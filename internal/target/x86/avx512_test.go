package x86

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/target/machine"
	"github.com/weft/weft/internal/test/backendtest"
)

// These tests need no processor that has the instructions.

func TestExtensionsEncodeAsAnAssemblerDoes(t *testing.T) {
	k3 := under(place{Storage: machine.InRegister, Class: machine.Mask, At: 3})
	memory := func(offset int32) operand { return operand{memory: true, base: 9, index: none, offset: offset} }
	indexed := func(index int) operand { return operand{memory: true, base: 9, index: index, scale: 4, offset: 64} }
	simd := func(op opcode, reg, second int, rm operand, immediate ...byte) []byte {
		a := assembler{evex: true}
		a.simd(op, reg, second, rm, immediate...)
		return a.Code
	}
	vex := func(op opcode, reg, second int, rm operand, immediate ...byte) []byte {
		var a assembler
		a.vex(op, reg, second, rm, immediate...)
		return a.Code
	}
	// The bytes are those that GNU as 2.40 gives for the text.
	for _, c := range []struct {
		code       []byte
		text, want string
	}{
		{simd(vaddps|zmm, 31, 16, register(24)), "vaddps zmm31, zmm16, zmm24", "62017c4058f8"},
		{simd(vaddps|formOf(ir.F64.WithLanes(4)), 8, 7, register(17)), "vaddpd ymm8, ymm7, ymm17", "6231c52858c1"},
		{simd(vaddps|formOf(ir.F64), 16, 1, memory(64)), "vaddsd xmm16, xmm1, [r9+64]", "62c1f708584108"},
		{simd(vmovups|zmm, 1, 0, memory(127*64)), "vmovups zmm1, [r9+8128]", "62d17c4810497f"},
		{simd(vmovups|zmm, 1, 0, memory(128*64)), "vmovups zmm1, [r9+8192]", "62d17c48108900200000"},
		{simd(vmovups|zmm, 1, 0, memory(-128*64)), "vmovups zmm1, [r9-8192]", "62d17c48104980"},
		{simd(vmovups|zmm, 1, 0, memory(4)), "vmovups zmm1, [r9+4]", "62d17c48108904000000"},
		{simd(vmovups|zmm|k3|zeroing, 1, 0, indexed(10)), "vmovups zmm1{k3}{z}, [r9+r10*4+64]", "62917ccb104c9101"},
		{simd(vfmadd231ps|zmm|broadcast|memory4, 1, 2, memory(64)), "vfmadd231ps zmm1, zmm2, [r9+64]{1to16}", "62d26d58b84910"},
		{simd(vbroadcastsd|zmm, 1, 0, memory(64)), "vbroadcastsd zmm1, [r9+64]", "62d2fd48194908"},
		{simd(vpmovzxbd|zmm, 1, 0, memory(64)), "vpmovzxbd zmm1, [r9+64]", "62d27d48314904"},
		{simd(vpmovdw|ymm|k3, 1, 0, memory(64)), "vpmovdw [r9+64]{k3}, ymm1", "62d27e2b334904"},
		{simd(vpcmpud|zmm|wide, 2, 20, register(3), 1), "vpcmpuq k2, zmm20, zmm3, 1", "62f3dd401ed301"},
		{simd(vpshiftdBy|zmm|wide, digitPsra, 20, register(3), 63), "vpsraq zmm20, zmm3, 63", "62f1dd4072e33f"},
		{simd(vgatherdps|zmm|memory4|k3, 1, 0, indexed(28)), "vgatherdps zmm1{k3}, [r9+zmm28*4+64]", "62927d43924ca110"},
		{simd(vscatterdps|1|wide|zmm|memory8|k3, 1, 0, indexed(4)), "vscatterqpd [r9+zmm4*4+64]{k3}, zmm1", "62d2fd4ba34ca108"},
		{simd(vpdpbusd|zmm, 1, 2, register(3)), "vpdpbusd zmm1, zmm2, zmm3", "62f26d4850cb"},
		{vex(vpdpbusd|ymm, 1, 12, memory(64)), "{vex} vpdpbusd ymm1, ymm12, [r9+64]", "c4c21d504940"},
		{vex(vpdpwssd|ymm, 1, 2, register(13)), "{vex} vpdpwssd ymm1, ymm2, ymm13", "c4c26d52cd"},
		{vex(kandnw, 1, 2, register(3)), "kandnw k1, k2, k3", "c5ec42cb"},
		{vex(kunpckbw, 1, 2, register(3)), "kunpckbw k1, k2, k3", "c5ed4bcb"},
		{vex(kshiftrw, 1, 0, register(3), 8), "kshiftrw k1, k3, 8", "c4e3f930cb08"},
		{vex(kmovwToGeneral, 9, 0, register(3)), "kmovw r9d, k3", "c57893cb"},
		{vex(ldtilecfg, 0, 0, memory(64)), "ldtilecfg [r9+64]", "c4c278494140"},
		{vex(tilerelease, 0, 0, register(0)), "tilerelease", "c4e27849c0"},
		{vex(tilezero, 7, 0, register(0)), "tilezero tmm7", "c4e27b49f8"},
		{vex(tileloadd, 1, 0, indexed(10)), "tileloadd tmm1, [r9+r10*4+64]", "c4827b4b4c9140"},
		{vex(tilestored, 1, 0, indexed(2)), "tilestored [r9+rdx*4+64], tmm1", "c4c27a4b4c9140"},
		{vex(tdpbusd, 1, 3, register(2)), "tdpbusd tmm1, tmm2, tmm3", "c4e2615eca"},
		{vex(tdpbsud, 1, 3, register(2)), "tdpbsud tmm1, tmm2, tmm3", "c4e2625eca"},
		{vex(tdpbf16ps, 1, 3, register(2)), "tdpbf16ps tmm1, tmm2, tmm3", "c4e2625cca"},
	} {
		if got := fmt.Sprintf("%x", c.code); got != c.want {
			t.Errorf("%s is %s, want %s", c.text, got, c.want)
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(c.text, "{vex} "), " ")
		text, length, err := decode(c.code, 0)
		if err != nil || length != len(c.code) || !strings.HasPrefix(text, name) {
			t.Errorf("%s disassembles as %q, of %d bytes: %v", c.text, text, length, err)
		}
	}
}

// compiling is a device that also compiles each kernel, and disassembles it.
type compiling struct {
	backend.Device
	t        *testing.T
	features Features
}

func (d compiling) Load(kernels []*ir.Kernel) ([]backend.Kernel, error) {
	for _, k := range kernels {
		p, err := d.features.Compile(k)
		if err != nil {
			return nil, err
		}
		lines := strings.Split(strings.TrimSpace(Disassemble(p)), "\n")
		if last := lines[len(lines)-1]; !strings.Contains(last, "jmp qword ptr [rbp") {
			d.t.Errorf("%s: the disassembler stops at %s", k.Name, last)
		}
	}
	return d.Device.Load(kernels)
}

// This also holds the interpreter's tiles to the suite.
func TestTheConformanceSuiteCompilesAndDisassembles(t *testing.T) {
	all := Features{AVX512: true, VNNI: true, AMX: true}
	backendtest.Run(t, compiling{reference.New(all.Capabilities()), t, all})
}
