package jit

import (
	"crypto/sha256"
	"sync"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
)

// Cache holds the code that is loaded on a device. All nests that come to the same IR share one entry.
type Cache struct {
	device backend.Device

	mu      sync.Mutex
	entries map[digest]*cacheEntry
}

// digest identifies a kernel by its IR.
type digest [sha256.Size]byte

func digestOf(k *ir.Kernel) digest { return sha256.Sum256([]byte(k.String())) }

type cacheEntry struct {
	code  backend.Kernel
	users int
}

// NewCache returns an empty cache for a device.
func NewCache(device backend.Device) *Cache {
	return &Cache{device: device, entries: map[digest]*cacheEntry{}}
}

// acquire loads those of the kernels that are new, together, and counts a user for each.
func (c *Cache) acquire(sources []*ir.Kernel, digests []digest) ([]backend.Kernel, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var missing []*ir.Kernel
	position := map[digest]int{}
	for i, d := range digests {
		_, listed := position[d]
		if !listed && c.entries[d] == nil {
			position[d] = len(missing)
			missing = append(missing, sources[i])
		}
	}
	if len(missing) > 0 {
		loaded, err := c.device.Load(missing)
		if err != nil {
			return nil, err
		}
		for d, i := range position {
			c.entries[d] = &cacheEntry{code: loaded[i]}
		}
	}
	kernels := make([]backend.Kernel, len(digests))
	for i, d := range digests {
		c.entries[d].users++
		kernels[i] = c.entries[d].code
	}
	return kernels, nil
}

// release undoes acquire, and unloads the kernels that have no user left.
func (c *Cache) release(digests []digest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range digests {
		entry := c.entries[d]
		entry.users--
		if entry.users == 0 {
			delete(c.entries, d)
			entry.code.Release()
		}
	}
}
