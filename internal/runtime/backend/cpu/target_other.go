//go:build !amd64 && !arm64

package cpu

func nativeTarget() *target { return nil }

func enter(uintptr, *byte) { panic("cpu: there is no machine code without a target") }
