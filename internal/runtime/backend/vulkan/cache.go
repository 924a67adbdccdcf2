package vulkan

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
)

// pipelineCache keeps compiled kernels from one process to the next. It only
// saves time, so a file that cannot be read or written is no error.
type pipelineCache struct {
	handle vk.PipelineCache
	path   string
	size   uintptr // of the data when it was opened
	uses   atomic.Int64
	full   atomic.Bool
}

// Drivers never drop an entry, so a cache that grows past this takes no more, and the next process starts a new one.
const largestCache = 128 << 20

// cacheToUse returns the cache for a new pipeline, or none once it is full.
func (d *device) cacheToUse() vk.PipelineCache {
	const measureEvery = 256 // Measuring may go through every entry.
	var size uintptr
	if d.cache.full.Load() {
		return 0
	} else if d.cache.uses.Add(1)%measureEvery == 0 && d.api.GetPipelineCacheData(d.handle, d.cache.handle, &size, nil) == vk.Success && size > largestCache {
		d.cache.full.Store(true)
	}
	return d.cache.handle
}

func (d *device) openCache() error {
	var data []byte
	if folder, err := os.UserCacheDir(); err == nil {
		p := d.properties
		d.cache.path = filepath.Join(folder, "weft", fmt.Sprintf("vulkan-%x-%x-%x", p.VendorID, p.DeviceID, p.PipelineCacheUUID))
		data = readSealed(d.cache.path)
	}
	info := vk.New(vk.PipelineCacheCreateInfo{InitialDataSize: uintptr(len(data)), PInitialData: unsafe.Pointer(unsafe.SliceData(data))})
	result := d.api.CreatePipelineCache(d.handle, info, &d.cache.handle)
	if result >= 0 {
		result = d.api.GetPipelineCacheData(d.handle, d.cache.handle, &d.cache.size, nil)
	}
	return d.check(result, "making the pipeline cache")
}

func (d *device) saveCache() {
	var size uintptr
	if d.cache.path == "" || d.Lost() != nil || d.api.GetPipelineCacheData(d.handle, d.cache.handle, &size, nil) != vk.Success || size <= d.cache.size {
		return
	}
	if size > largestCache {
		_ = os.Remove(d.cache.path)
		return
	}
	data := make([]byte, size)
	if d.api.GetPipelineCacheData(d.handle, d.cache.handle, &size, unsafe.Pointer(&data[0])) == vk.Success {
		_ = writeSealed(d.cache.path, data[:size])
	}
}

// readSealed returns nothing from a damaged file, which a driver might crash on.
func readSealed(path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil || len(data) < sha256.Size || [sha256.Size]byte(data) != sha256.Sum256(data[sha256.Size:]) {
		return nil
	}
	return data[sha256.Size:]
}

// writeSealed needs no lock: what two writers leave together fails readSealed's check.
func writeSealed(path string, data []byte) error {
	sum := sha256.Sum256(data)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, append(sum[:], data...), 0o600))
}
