//go:build !nogpu && (linux || darwin) && (amd64 || arm64)

package vk

import (
	"cmp"
	"fmt"
	"os"
	"runtime"

	"github.com/ebitengine/purego"
)

const loaderVariable = "WEFT_VULKAN_LOADER"

func openLoader() (uintptr, error) {
	names, advice := []string{"libvulkan.so.1", "libvulkan.so"}, "install libvulkan1 or vulkan-loader"
	if runtime.GOOS == "darwin" {
		advice = "install MoltenVK or the Vulkan SDK"
		names = []string{
			"libvulkan.1.dylib", "/usr/local/lib/libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib",
			"libMoltenVK.dylib", "/usr/local/lib/libMoltenVK.dylib", "/opt/homebrew/lib/libMoltenVK.dylib",
		}
	}
	if name := os.Getenv(loaderVariable); name != "" {
		names, advice = []string{name}, "check "+loaderVariable
	}
	var first error
	for _, name := range names {
		library, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
		if err == nil {
			return purego.Dlsym(library, "vkGetInstanceProcAddr")
		}
		first = cmp.Or(first, err)
	}
	return 0, fmt.Errorf("no Vulkan loader (%s): %w", advice, first)
}
