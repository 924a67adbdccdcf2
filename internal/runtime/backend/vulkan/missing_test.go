//go:build linux && !nogpu

package vulkan

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The loader is opened once in a process, so each case has its own.
func TestMissingPiecesAreNamed(t *testing.T) {
	if os.Getenv("WEFT_TEST_LIST_ADAPTERS") != "" {
		fmt.Println(Driver{}.Adapters())
		return
	}
	open(t, "")
	nowhere := filepath.Join(t.TempDir(), "nothing")
	for setting, want := range map[string]string{
		"WEFT_VULKAN_LOADER=" + nowhere: "no Vulkan loader",
		"VK_DRIVER_FILES=" + nowhere:    "found no driver",
		"WEFT_VULKAN_DISABLE=int46":     `"int46", which is none of`,
	} {
		child := exec.Command(os.Args[0], "-test.run=^TestMissingPiecesAreNamed$")
		child.Env = append(os.Environ(), "WEFT_TEST_LIST_ADAPTERS=1", setting)
		if output, err := child.CombinedOutput(); err != nil || !strings.Contains(string(output), want) {
			t.Errorf("with %s got %v and %s, want %q", setting, err, output, want)
		}
	}
}
