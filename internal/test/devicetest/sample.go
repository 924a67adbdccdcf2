package devicetest

import (
	"hash/crc32"
	"os"
	"path"
	"testing"
)

// seedVariable holds any text, and chooses the share that Sampled runs. CI sets it to the commit.
const seedVariable = "WEFT_TEST_SEED"

// Sampled runs a subtest of a long list, from within Each. The CPU and CUDA run all of such a list.
// The devices that are slow without a GPU run the share that WEFT_TEST_SEED chooses, unless WEFT_TEST_ALL is set.
func Sampled(t *testing.T, name string, test func(t *testing.T)) {
	oneIn := map[string]uint32{"reference": 4, "vulkan": 16, "d3d12": 16}[path.Base(t.Name())]
	if oneIn == 0 || os.Getenv("WEFT_TEST_ALL") != "" {
		t.Run(name, test)
		return
	}
	seed := os.Getenv(seedVariable)
	if isInShare(name, seed, oneIn) {
		t.Run(name, func(t *testing.T) {
			t.Logf("chosen by %s=%s", seedVariable, seed)
			test(t)
		})
	}
}

func isInShare(name, seed string, shares uint32) bool {
	return crc32.ChecksumIEEE([]byte(name))%shares == crc32.ChecksumIEEE([]byte(seed))%shares
}
