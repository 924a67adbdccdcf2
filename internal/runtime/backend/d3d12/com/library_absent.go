//go:build nogpu || !((windows && (amd64 || arm64)) || (linux && amd64))

package com

import (
	"errors"
	"runtime"
)

func openLibrary() (*Library, error) {
	if runtime.GOOS != "windows" {
		return nil, errors.New("it needs Windows")
	}
	return nil, errors.New("this program was built without GPU support (with the tag nogpu, or for a system that has none)")
}

// Nothing gets past openLibrary to reach it.
func call(uintptr, ...uintptr) uintptr { return 0 }
