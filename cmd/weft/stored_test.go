package main

import "testing"

// See package stored. The folder has 27 operator cases, chosen for their variety of keys and types, and a shader case.
func TestCaseFilesOfVersion1(t *testing.T) {
	stdout, _ := call(t, 0, "verify", "../../internal/test/stored/testdata/v1")
	mentions(t, stdout, "28 passed, 0 failed")
}
