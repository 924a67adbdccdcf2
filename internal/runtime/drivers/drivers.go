// Package drivers lists the back ends, and chooses an adapter among theirs.
package drivers

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/backend/cuda"
	"github.com/weft/weft/internal/runtime/backend/d3d12"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/runtime/backend/vulkan"
)

// ErrNoAdapter is wrapped by the error for an adapter that was named and is missing.
var ErrNoAdapter = errors.New("no such adapter")

// Set is some back ends. Between adapters of one kind, the earlier back end's is the faster.
type Set []backend.Driver

// All returns every back end.
func All() Set {
	return Set{cuda.Driver{}, vulkan.Driver{}, d3d12.Driver{}, cpu.Driver{}, reference.Driver{}}
}

// Adapter is an adapter and the way to open it.
type Adapter struct {
	backend.Adapter
	Driver backend.Driver
	Index  int
}

// ID returns the name that chooses a, such as "cuda:0".
func (a Adapter) ID() string { return fmt.Sprintf("%s:%d", a.Driver.Name(), a.Index) }

// Open opens a.
func (a Adapter) Open(options backend.Options) (backend.Device, error) {
	device, err := a.Driver.Open(a.Index, options)
	if err != nil {
		return nil, fmt.Errorf("opening %s (%s): %w", a.ID(), a.Name, err)
	}
	return device, nil
}

func fasterFirst(a, b Adapter) int {
	order := []backend.Kind{backend.Discrete, backend.Virtual, backend.Integrated, backend.Processor, backend.Software}
	rank := func(a Adapter) int {
		if a.OverVulkan { // Its kind may be made up, and the vulkan back end has the same hardware.
			return len(order)
		}
		return slices.Index(order, a.Kind)
	}
	return cmp.Compare(rank(a), rank(b))
}

func adaptersOf(driver backend.Driver) ([]Adapter, error) {
	found, err := driver.Adapters()
	var adapters []Adapter
	for i, adapter := range found {
		adapters = append(adapters, Adapter{adapter, driver, i})
	}
	return adapters, err
}

// List returns all adapters, the fastest first, and why each back end that has none is missing.
func (s Set) List() (adapters []Adapter, missing map[string]error) {
	missing = map[string]error{}
	for _, driver := range s {
		found, err := adaptersOf(driver)
		if adapters = append(adapters, found...); err != nil {
			missing[driver.Name()] = err
		}
	}
	slices.SortStableFunc(adapters, fasterFirst)
	return adapters, missing
}

// Choose returns the adapter called name: "cuda" for that back end's fastest, or
// "cuda:1". An empty name stands for WEFT_DEVICE, or else the fastest of all
// that the user has not hidden.
func (s Set) Choose(name string) (Adapter, error) {
	if name != "" {
		return s.named(name)
	}
	if name = os.Getenv("WEFT_DEVICE"); name == "" {
		return s.fastest()
	}
	adapter, err := s.named(name)
	if err != nil {
		return adapter, fmt.Errorf("WEFT_DEVICE: %w", err)
	}
	return adapter, nil
}

func (s Set) fastest() (Adapter, error) {
	var adapters []Adapter
	for _, driver := range s {
		found, _ := adaptersOf(driver) // A back end that nobody asked for may be missing.
		found = s.withoutHidden(found)
		found = slices.DeleteFunc(found, func(a Adapter) bool { return a.hasBetterDriver(adapters) })
		adapters = append(adapters, found...)
		if slices.ContainsFunc(found, func(a Adapter) bool { return a.Kind == backend.Discrete }) {
			break // Nothing later can win, and starting a driver takes time.
		}
	}
	if len(adapters) == 0 {
		return Adapter{}, ErrNoAdapter
	}
	return slices.MinFunc(adapters, fasterFirst), nil
}

// hasBetterDriver reports whether an earlier back end reaches a's GPU, although it may take that for another kind.
func (a Adapter) hasBetterDriver(earlier []Adapter) bool {
	isSameModel := func(b Adapter) bool { return a.Model != 0 && a.Model == b.Model && a.Vendor == b.Vendor }
	return a.OverVulkan || slices.ContainsFunc(earlier, isSameModel)
}

// Parse splits a device's name into its back end and its index, which is -1 if it has none.
func (s Set) Parse(name string) (backend.Driver, int, error) {
	driverName, number, numbered := strings.Cut(strings.ToLower(strings.TrimSpace(name)), ":")
	index, err := strconv.Atoi(number)
	if !numbered {
		index = -1
	}
	var names []string
	for _, driver := range s {
		if driver.Name() == driverName && (!numbered || err == nil && index >= 0) {
			return driver, index, nil
		}
		names = append(names, driver.Name())
	}
	return nil, 0, fmt.Errorf("%w: %q; expected one of %s, perhaps with an index as in cuda:1", ErrNoAdapter, name, strings.Join(names, ", "))
}

func (s Set) named(name string) (Adapter, error) {
	driver, index, err := s.Parse(name)
	if err != nil {
		return Adapter{}, err
	}
	adapters, err := adaptersOf(driver)
	switch {
	case err != nil:
		return Adapter{}, fmt.Errorf("%w: %s is not available: %w", ErrNoAdapter, driver.Name(), err)
	case index >= len(adapters):
		return Adapter{}, fmt.Errorf("%w: %q; the last of %s is %s", ErrNoAdapter, name, driver.Name(), adapters[len(adapters)-1].ID())
	case index >= 0:
		return adapters[index], nil
	}
	// A back end that was named is used even if all its hardware is hidden.
	shown := s.withoutHidden(adapters)
	if slices.ContainsFunc(shown, func(a Adapter) bool { return a.Kind != backend.Software }) {
		adapters = shown
	}
	return slices.MinFunc(adapters, fasterFirst), nil
}
