//go:build !linux

package cpu

// mayUseTiles reports whether the system lets the process use AMX, which weft knows how to ask only of Linux.
func mayUseTiles() bool { return false }
