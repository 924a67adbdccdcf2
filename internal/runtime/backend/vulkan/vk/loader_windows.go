//go:build !nogpu && (amd64 || arm64)

package vk

import (
	"fmt"

	"golang.org/x/sys/windows"
)

func openLoader() (uintptr, error) {
	// The default directories leave out the current one, where anyone may have put a library.
	library, err := windows.LoadLibraryEx("vulkan-1.dll", 0, windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
	if err != nil {
		return 0, fmt.Errorf("no Vulkan loader (it comes with the GPU's driver): vulkan-1.dll: %w", err)
	}
	return windows.GetProcAddress(library, "vkGetInstanceProcAddr")
}
