package weft

import (
	"fmt"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/drivers"
	"github.com/weft/weft/tensor"
)

// AdapterKind is a class of hardware.
type AdapterKind string

// The kinds of adapter, from the fastest down.
const (
	Discrete   AdapterKind = "discrete"
	Virtual    AdapterKind = "virtual"
	Integrated AdapterKind = "integrated"
	Processor  AdapterKind = "processor"
	Software   AdapterKind = "software" // a GPU's interface, imitated on the processor
)

// Adapter describes hardware that [Open] can open.
type Adapter struct {
	ID           string // what WithAdapter takes, such as "cuda:0"
	Backend      string // "cpu", "cuda", "vulkan", "d3d12" or "reference"
	Name         string
	Kind         AdapterKind
	MemoryBytes  int64 // 0 if it has no memory of its own
	FeatureLevel FeatureLevel
	Types        []tensor.DType // the element types that it can hold and work on
}

// String returns the ID and the name.
func (a Adapter) String() string { return fmt.Sprintf("%s (%s)", a.ID, a.Name) }

// Adapters lists the adapters, the fastest first. For each back end that has
// none, missing says why.
func Adapters() (adapters []Adapter, missing map[string]error) {
	found, missing := drivers.All().List()
	for _, a := range found {
		adapters = append(adapters, describeAdapter(a))
	}
	return adapters, missing
}

func describeAdapter(a drivers.Adapter) Adapter {
	kinds := map[backend.Kind]AdapterKind{
		backend.Discrete: Discrete, backend.Virtual: Virtual, backend.Integrated: Integrated,
		backend.Processor: Processor, backend.Software: Software,
	}
	var types []tensor.DType
	for t := tensor.Float32; t.Bits() > 0; t++ {
		if lacking := t == tensor.Float64 && a.Caps.NoFloat64 || t.IsInteger() && t.Bits() == 64 && a.Caps.NoInt64; !lacking {
			types = append(types, t)
		}
	}
	return Adapter{
		ID: a.ID(), Backend: a.Driver.Name(), Name: a.Name, Kind: kinds[a.Kind],
		MemoryBytes: a.MemoryBytes, FeatureLevel: latestLevel, Types: types,
	}
}
