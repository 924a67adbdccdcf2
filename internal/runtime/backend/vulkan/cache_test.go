package vulkan

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
	"github.com/weft/weft/internal/test/require"
)

func TestBadCacheDoesNoHarm(t *testing.T) {
	folder := t.TempDir()
	for _, variable := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(variable, folder)
	}
	var path string
	use := func(name string) {
		t.Run(name, func(t *testing.T) {
			d := open(t, "")
			require.NoError(t, exercise(t, d))
			path, d.cache.size = d.cache.path, 0 // lavapipe's cache never grows, and would not be saved
		})
	}
	if use("empty"); path == "" {
		t.Skip("needs a Vulkan driver")
	}
	saved := readSealed(path)
	if saved == nil {
		t.Fatal("no cache was saved")
	}
	use("warm")
	require.NoError(t, os.Truncate(path, int64(len(saved))))
	if readSealed(path) != nil {
		t.Error("a file that was cut short is taken")
	}
	use("cut short")
	require.NoError(t, os.RemoveAll(filepath.Dir(path)))
	require.NoError(t, os.WriteFile(filepath.Dir(path), nil, 0o400))
	use("unwritable")
}

func TestCacheOfManyWritersIsWholeOrIgnored(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cache")
	var writers sync.WaitGroup
	for i := range 4 {
		writers.Go(func() {
			for range 20 {
				_ = writeSealed(path, bytes.Repeat([]byte{byte(i)}, 50000*(i+1)))
				if got := readSealed(path); got != nil && !bytes.Equal(got, bytes.Repeat(got[:1], 50000*int(got[0]+1))) {
					t.Error("a mixture was taken")
				}
			}
		})
	}
	writers.Wait()
}

func TestFullCacheTakesNoMore(t *testing.T) {
	d := open(t, "")
	d.cache.path = "" // The user's own is left alone.
	d.api = d.api.Through(after("GetPipelineCacheData", func(args []uintptr) { *argument[uintptr](args, 2) = largestCache + 1 }))
	for uses := 0; d.cacheToUse() != vk.PipelineCache(0); uses++ {
		if uses > 1000 {
			t.Fatal("the cache grows without end")
		}
	}
	require.NoError(t, exercise(t, d))
}
