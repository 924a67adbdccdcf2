package cpu

import (
	"github.com/klauspost/cpuid/v2"

	"github.com/weft/weft/internal/target/x86"
)

func nativeTarget() *target {
	if !cpuid.CPU.Supports(cpuid.AVX2, cpuid.FMA3, cpuid.F16C, cpuid.BMI2, cpuid.LZCNT, cpuid.POPCNT) {
		return nil
	}
	return &target{"AVX2", x86.Lanes, x86.VectorRegisters, x86.Compile, x86.Disassemble}
}

// enter runs machine code on a frame.
//
//go:noescape
func enter(code uintptr, frame *byte)
