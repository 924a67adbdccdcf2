//go:build !amd64 && !arm64

package cpu

var targets []*target

func enter(uintptr, *byte) { panic("cpu: there is no machine code without a target") }
