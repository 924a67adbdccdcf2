package cpu

import (
	"github.com/klauspost/cpuid/v2"

	"github.com/weft/weft/internal/target/arm64"
)

// targets lists the instruction sets, the best last.
var targets = []*target{
	{
		isa: "neon", name: "NEON", compiler: arm64.Features{}, disassemble: arm64.Disassemble,
		isPresent: func() bool { return true },
	},
	{
		isa: "neondot", name: "NEON with dot products", compiler: arm64.Features{DotProduct: true}, disassemble: arm64.Disassemble,
		isPresent: func() bool { return cpuid.CPU.Supports(cpuid.ASIMDDP) },
	},
}

// enter runs machine code on a frame.
//
//go:noescape
func enter(code uintptr, frame *byte)
