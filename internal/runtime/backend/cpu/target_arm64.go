package cpu

import "github.com/weft/weft/internal/target/arm64"

func nativeTarget() *target {
	return &target{"NEON", arm64.Lanes, arm64.VectorRegisters, arm64.Compile, arm64.Disassemble}
}

// enter runs machine code on a frame.
//
//go:noescape
func enter(code uintptr, frame *byte)
