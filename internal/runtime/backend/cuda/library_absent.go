//go:build nogpu || !(linux || windows)

package cuda

import (
	"errors"
	"fmt"
	"runtime"
)

const libraryName = "the CUDA library"

func openSharedObject(string) (find func(symbol string) (uintptr, error), err error) {
	if runtime.GOOS == "linux" || runtime.GOOS == "windows" {
		return nil, errors.New("this program was built with the tag nogpu")
	}
	return nil, fmt.Errorf("there is none for %s", runtime.GOOS)
}

// invoke is never reached, because no library opens.
func invoke(uintptr, []uintptr) uintptr { return 0 }
