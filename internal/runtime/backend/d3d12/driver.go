// Package d3d12 runs kernels on Direct3D 12, as DXBC.
//
// Every buffer is a raw UAV whose address is a root parameter. Between command lists a
// resource is in the state Common, and within one it rests in UnorderedAccess.
package d3d12

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/d3d12/com"
	"github.com/weft/weft/internal/target/dxbc"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
)

// Driver is the Direct3D 12 back end.
type Driver struct{}

// Name returns "d3d12".
func (Driver) Name() string { return "d3d12" }

// physical is an adapter that has Direct3D 12.
type physical struct {
	library *com.Library
	dxgi    *com.Adapter // nil where there is no DXGI; it lasts as long as the process
	luid    com.LUID
	adapter backend.Adapter
}

// physicals is asked once, for each adapter must be opened to be described, and that wakes a laptop's GPU.
var physicals = sync.OnceValues(func() ([]physical, error) {
	library, err := com.Load()
	if err != nil {
		return nil, err
	}
	candidates := []*com.Adapter{nil}
	if library.HasDXGI() {
		var result com.Result
		if candidates, result = library.Adapters(); result.Failed() {
			return nil, failure(result, "listing adapters")
		}
	}
	var found []physical
	reasons := []error{errors.New("no adapter has Direct3D 12")}
	for _, candidate := range candidates {
		p, err := describe(library, candidate)
		if err != nil {
			com.Release(candidate)
			reasons = append(reasons, err)
			continue
		}
		found = append(found, p)
	}
	if found == nil {
		return nil, errors.Join(reasons...)
	}
	// DXGI's order starts with the adapter of the main display, which may be the slower one.
	order := []backend.Kind{backend.Discrete, backend.Integrated, backend.Software}
	slices.SortStableFunc(found, func(a, b physical) int {
		return cmp.Compare(slices.Index(order, a.adapter.Kind), slices.Index(order, b.adapter.Kind))
	})
	return found, nil
})

// Adapters lists the usable adapters, discrete GPUs first and software last.
func (Driver) Adapters() ([]backend.Adapter, error) {
	found, err := physicals()
	var adapters []backend.Adapter
	for _, p := range found {
		adapters = append(adapters, p.adapter)
	}
	return adapters, err
}

// IndexOf returns the index of the adapter that an ID3D12Device was made on.
func (Driver) IndexOf(handle uintptr) (int, error) {
	found, err := physicals()
	if err != nil {
		return 0, err
	}
	api, err := callersDevice(handle)
	if err != nil {
		return 0, err
	}
	defer com.Release(api)
	luid := api.AdapterLUID()
	index := slices.IndexFunc(found, func(p physical) bool { return p.luid == luid })
	if index < 0 {
		return 0, errors.New("the ID3D12Device is of an adapter that DXGI does not list")
	}
	return index, nil
}

// Open opens an adapter, or takes options.Native for an ID3D12Device of it.
func (Driver) Open(index int, options backend.Options) (backend.Device, error) {
	found, err := physicals()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(found) {
		return nil, fmt.Errorf("there is no Direct3D 12 adapter %d; the last is %d", index, len(found)-1)
	}
	d := &device{physical: found[index]}
	if err := d.open(options); err != nil {
		d.destroy()
		return nil, err
	}
	return d, nil
}

func describe(library *com.Library, dxgi *com.Adapter) (physical, error) {
	p := physical{library: library, dxgi: dxgi}
	p.adapter = backend.Adapter{Name: "vkd3d", Kind: backend.Discrete, OverVulkan: library.OverVulkan}
	var desc com.AdapterDesc
	if dxgi != nil {
		var result com.Result
		if desc, result = dxgi.Desc(); result.Failed() {
			return p, failure(result, "describing an adapter")
		}
		p.adapter.Name = desc.Name()
		p.adapter.Vendor = desc.VendorID
		p.adapter.Model = desc.DeviceID
	}
	api, result := library.CreateDevice(dxgi)
	if result.Failed() {
		return p, failure(result, "opening "+p.adapter.Name)
	}
	defer com.Release(api)
	options, result := api.Options()
	isUMA, other := api.IsUMA()
	if err := failure(cmp.Or(result, other), "asking for the features of "+p.adapter.Name); err != nil {
		return p, err
	}
	p.luid = api.AdapterLUID()
	p.adapter.MemoryBytes = int64(desc.VideoMemory)
	switch {
	case desc.IsSoftware():
		p.adapter.Kind = backend.Software
	case isUMA:
		p.adapter.Kind = backend.Integrated
		p.adapter.MemoryBytes += int64(desc.SharedMemory)
	}
	p.adapter.MaxAllocation = maxAllocation(library)
	p.adapter.Caps = capabilities(p.adapter.Kind, options)
	p.adapter.Caps.ThreadRegisters = p.adapter.ThreadRegisters()
	return p, nil
}

// maxAllocation is the most that a kernel can address, with indices of 32 bits.
func maxAllocation(library *com.Library) int {
	if library.OverVulkan { // vkd3d makes a texel buffer of each, and drivers allow those 2²⁷ words.
		return 512 << 20
	}
	return 2<<30 - com.HeapAlignment
}

func capabilities(kind backend.Kind, options com.Options) ir.Capabilities {
	const rootWords, addressWords = 64, 2
	buffers := (rootWords - dxbc.GridWords) / addressWords
	if options.BindingTier < 2 {
		buffers = dxbc.UsualUAVs
	}
	return ir.Capabilities{
		Model: ir.Threads, NoFloat64: options.Doubles == 0, Estimates: true,
		SubgroupSize:    1,
		MaxGroupThreads: bytecode.MaxGroupThreads,
		MaxSharedBytes:  bytecode.MaxSharedBytes,
		MaxGroups:       [3]int{math.MaxInt32, math.MaxInt32, math.MaxInt32},
		MaxBuffers:      buffers,
		// Direct3D does not tell. The guess decides how finely work is cut, and nothing else.
		Multiprocessors: map[backend.Kind]int{backend.Discrete: 32, backend.Integrated: 8, backend.Software: 2}[kind],
	}
}
