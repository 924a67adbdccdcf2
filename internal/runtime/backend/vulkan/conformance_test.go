package vulkan

import (
	"errors"
	"flag"
	"testing"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/test/backendtest"
	"github.com/weft/weft/internal/test/require"
)

var thorough = flag.Bool("thorough", false, "test vectors too, and the emulation of every optional feature")

// bare is what the least capable driver lacks, float64 aside.
const bare = "addresses,int64,float16,narrow,shared-views,matrices,mapping,dot-products"

// open returns a device in the debug mode, if the layers are installed.
func open(t *testing.T, disable string) *device {
	t.Helper()
	if _, err := (Driver{}).Adapters(); err != nil {
		t.Skip("needs a Vulkan driver:", err)
	}
	driver := Driver{Disable: disable}
	d, err := driver.Open(0, backend.Options{Debug: true})
	if errors.Is(err, ErrNoValidation) {
		t.Log(err)
		d, err = driver.Open(0, backend.Options{})
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d.(*device)
}

func TestConformance(t *testing.T) {
	options := backendtest.Options{Lanes: []int{1}, FlushesSubnormals: true}
	if *thorough {
		options.Lanes = nil
	}
	t.Run("full", func(t *testing.T) { options.Run(t, open(t, "")) })
	if *thorough {
		options.NoLongAtomics = true
		t.Run("bare", func(t *testing.T) { options.Run(t, open(t, bare)) })
	}
}

// Each lack alone takes another way through package legalise and the SPIR-V target.
func TestMemoryWithoutNarrowTypes(t *testing.T) {
	options := backendtest.Options{Lanes: []int{1}, FlushesSubnormals: true}
	if *thorough {
		options.Lanes = nil
	}
	for _, lacking := range []string{"narrow", "float16"} {
		t.Run(lacking, func(t *testing.T) { options.RunMemory(t, open(t, lacking)) })
	}
}
