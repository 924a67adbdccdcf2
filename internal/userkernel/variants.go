package userkernel

import (
	"sync"

	"github.com/weft/weft/internal/runtime/backend"
)

// Variant is a way of dispatching that needs code of its own.
type Variant struct {
	Indirect bool // the counts of groups come from a buffer
	Aliased  bool // a resource that is only read shares bytes with one that is written
}

// Variants loads each variant of a module when it is first needed.
type Variants struct {
	source Source
	device backend.Device
	native bool

	mu     sync.Mutex
	loaded map[variantKey]*Loaded
}

type variantKey struct {
	Variant
	views string
}

// On returns the variants of s for a device. If native, the driver gets the module as it is.
func (s Source) On(device backend.Device, native bool) *Variants {
	return &Variants{source: s, device: device, native: native, loaded: map[variantKey]*Loaded{}}
}

// Get returns a variant, which lasts until Release.
func (v *Variants) Get(variant Variant, views Views) (*Loaded, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	key := variantKey{variant, views.key()}
	if v.loaded[key] == nil {
		source := v.source
		source.bound = views.bound
		l, err := source.Load(v.device, variant, v.native)
		if err != nil {
			return nil, err
		}
		v.loaded[key] = l
	}
	return v.loaded[key], nil
}

// Release frees every variant.
func (v *Variants) Release() {
	for _, l := range v.loaded {
		l.Kernel.Release()
	}
}

// NeedsAliased reports whether bound, which has a span for each binding, calls for the Aliased variant.
func (l *Loaded) NeedsAliased(bound []backend.Span) bool {
	if l.IsNative() {
		return false
	}
	readOnly := func(b Binding) bool { return l.IR.Buffers[b.Slot].ReadOnly }
	for i, read := range l.Bindings {
		for j, written := range l.Bindings {
			if readOnly(read) && !readOnly(written) && bound[i].Overlaps(bound[j]) {
				return true
			}
		}
	}
	return false
}
