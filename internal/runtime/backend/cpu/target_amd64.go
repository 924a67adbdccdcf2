package cpu

import (
	"runtime"

	"github.com/klauspost/cpuid/v2"

	"github.com/weft/weft/internal/target/x86"
)

// targets lists the instruction sets, the best last.
var targets = []*target{
	x86Target("avx2", "AVX2", x86.Features{}),
	x86Target("avxvnni", "AVX-VNNI", x86.Features{VNNI: true}),
	x86Target("avx512", "AVX-512", x86.Features{AVX512: true}),
	x86Target("avx512vnni", "AVX-512 VNNI", x86.Features{AVX512: true, VNNI: true}),
	x86Target("amx", "AVX-512 and AMX", x86.Features{AVX512: true, VNNI: true, AMX: true}),
}

func x86Target(isa, name string, f x86.Features) *target {
	return &target{
		isa: isa, name: name, compiler: f, disassemble: x86.Disassemble,
		isPresent: func() bool { return hasFeatures(f) },
	}
}

func hasFeatures(f x86.Features) bool {
	has := cpuid.CPU.Supports
	switch {
	case !has(cpuid.AVX2, cpuid.FMA3, cpuid.F16C, cpuid.BMI2, cpuid.LZCNT, cpuid.POPCNT):
		return false
	case !f.AVX512:
		return !f.VNNI || has(cpuid.AVXVNNI)
	case runtime.GOOS == "darwin": // Before 12.2 it loses the mask registers in a signal, and Go sends many.
		return false
	case !has(cpuid.AVX512F, cpuid.AVX512BW, cpuid.AVX512DQ, cpuid.AVX512VL), f.VNNI && !has(cpuid.AVX512VNNI):
		return false
	}
	return !f.AMX || has(cpuid.AMXTILE, cpuid.AMXINT8, cpuid.AMXBF16) && mayUseTiles()
}

// enter runs machine code on a frame.
//
//go:noescape
func enter(code uintptr, frame *byte)
