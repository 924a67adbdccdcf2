package devicetest

import (
	"hash/crc32"
	"os"
	"strings"
	"testing"
)

// Sampled runs a subtest of a long list, from within Each. The CPU and CUDA run all of such a list.
// The devices that are slow without a GPU run a fixed share of it, unless WEFT_TEST_ALL is set.
func Sampled(t *testing.T, name string, test func(t *testing.T)) {
	oneIn := map[string]uint32{"reference": 4, "vulkan": 16}[t.Name()[strings.LastIndex(t.Name(), "/")+1:]]
	if oneIn == 0 || crc32.ChecksumIEEE([]byte(name))%oneIn == 0 || os.Getenv("WEFT_TEST_ALL") != "" {
		t.Run(name, test)
	}
}
