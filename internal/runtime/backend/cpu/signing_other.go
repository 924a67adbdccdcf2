//go:build !darwin

package cpu

// Other systems refuse when a page is made executable.
func checkCodeSigning() error { return nil }
