// Package cuda runs kernels on NVIDIA GPUs. It opens the display driver's own
// library at run time and hands it PTX, so it needs neither cgo nor a toolkit.
package cuda

import (
	"bytes"
	"errors"
	"fmt"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
)

// Driver finds and opens NVIDIA GPUs.
type Driver struct {
	// Arch, if not 0, has newer cards use only the instructions of that
	// architecture, so that one card can test the kernels of older ones.
	Arch ptx.Arch
}

// Name returns "cuda".
func (Driver) Name() string { return "cuda" }

// card is a GPU that weft can use.
type card struct {
	handle  int32
	arch    ptx.Arch
	adapter backend.Adapter
}

// Adapters lists the cards of compute capability 6.0 or later.
func (d Driver) Adapters() ([]backend.Adapter, error) {
	_, cards, err := d.loadCards()
	var adapters []backend.Adapter
	for _, c := range cards {
		adapters = append(adapters, c.adapter)
	}
	return adapters, err
}

// Open opens a card, in its primary context unless options.Native names another.
func (d Driver) Open(index int, options backend.Options) (backend.Device, error) {
	lib, cards, err := d.loadCards()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(cards) {
		return nil, fmt.Errorf("cuda: there is no adapter %d; expected 0 to %d", index, len(cards)-1)
	}
	return open(lib, cards[index], options.Native)
}

func (d Driver) loadCards() (*library, []card, error) {
	lib, err := loadLibrary()
	if err != nil {
		return nil, nil, err
	}
	cards, err := d.cards(lib)
	return lib, cards, err
}

// cards passes over those that are too old. Any other failure is returned, so that an index always means the same card.
func (d Driver) cards(lib *library) ([]card, error) {
	var count int32
	if err := lib.call(cuDeviceGetCount, uintptr(unsafe.Pointer(&count))); err != nil {
		return nil, err
	}
	var cards []card
	reason := errors.New("cuda: the driver shows no GPU")
	for ordinal := range int(count) {
		switch c, err := d.describe(lib, ordinal); {
		case err != nil:
			return nil, err
		case c.arch < ptx.Pascal:
			reason = fmt.Errorf("cuda: %s has compute capability %d.%d; expected 6.0 or later", c.adapter.Name, c.arch/10, c.arch%10)
		default:
			cards = append(cards, c)
		}
	}
	if len(cards) == 0 {
		return nil, reason
	}
	return cards, nil
}

// Values of CUdevice_attribute.
const (
	attributeMultiprocessors = 16
	attributeClock           = 13
	attributeMemoryClock     = 36
	attributeMemoryBits      = 37
	attributeCacheBytes      = 38
	attributeIntegrated      = 18
	attributeMajor           = 75
	attributeMinor           = 76
	attributeSharedBytes     = 8
	attributeMostSharedBytes = 97
)

func (d Driver) describe(lib *library, ordinal int) (card, error) {
	var (
		c           card
		name        [256]byte
		memoryBytes uint64
		uuid        [16]byte
	)
	err := lib.call(cuDeviceGet, uintptr(unsafe.Pointer(&c.handle)), uintptr(ordinal))
	attribute := func(which uintptr) int {
		var value int32
		err = errors.Join(err, lib.call(cuDeviceGetAttribute, uintptr(unsafe.Pointer(&value)), which, uintptr(c.handle)))
		return int(value)
	}
	err = errors.Join(err,
		lib.call(cuDeviceGetName, uintptr(unsafe.Pointer(&name)), uintptr(len(name)), uintptr(c.handle)),
		lib.call(cuDeviceGetUuid, uintptr(unsafe.Pointer(&uuid)), uintptr(c.handle)),
		lib.call(cuDeviceTotalMem, uintptr(unsafe.Pointer(&memoryBytes)), uintptr(c.handle)))
	c.adapter = backend.Adapter{
		Name: textOf(name[:]), Kind: backend.Discrete, MemoryBytes: int64(memoryBytes), Vendor: backend.NVIDIA, UUID: uuid,
	}
	if attribute(attributeIntegrated) != 0 {
		c.adapter.Kind = backend.Integrated
	}
	c.arch = ptx.Arch(10*attribute(attributeMajor) + attribute(attributeMinor))
	if d.Arch != 0 {
		c.arch = min(c.arch, d.Arch)
	}
	sharedBytes := max(attribute(attributeSharedBytes), attribute(attributeMostSharedBytes))
	c.adapter.Caps = ptx.ForDriver(c.arch.Capabilities(attribute(attributeMultiprocessors), sharedBytes), int(lib.version))
	c.adapter.Caps.Rates.CacheBytes = attribute(attributeCacheBytes)
	// These clocks are the card's greatest, and so the same in every run. Memory moves data twice in a cycle.
	bandwidth := 2 * float64(attribute(attributeMemoryClock)) * float64(attribute(attributeMemoryBits)) / 8
	if cycles := float64(attribute(attributeClock)) * float64(c.adapter.Caps.Multiprocessors); cycles > 0 {
		c.adapter.Caps.Rates.MemoryBytes = bandwidth / cycles
	}
	return c, err
}

// textOf returns the C string at the start of buffer.
func textOf(buffer []byte) string {
	text, _, _ := bytes.Cut(buffer, []byte{0})
	return string(text)
}
