package vulkan

import (
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
)

func TestSpansAreChecked(t *testing.T) {
	d := open(t, "")
	span, foreign := allocate(t, d, 32), allocate(t, open(t, ""), 32)
	_, copying := d.Record([]backend.Command{backend.Copy{To: span.Slice(16, 16), From: span}})
	_, dispatching := record(t, d, scramble(d), once, span.Slice(4, 8))
	for want, err := range map[string]error{
		"33 bytes do not fit": d.Write(span, make([]byte, 33)), "lie outside": d.Read(nil, span.Slice(16, 32)),
		"another Vulkan device": d.Read(nil, foreign), "32 bytes do not fit": copying, "no multiple of 16": dispatching,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestChoiceOfMemoryTypes(t *testing.T) {
	const incoherent, protected = vk.MemoryPropertyHostVisibleBit | cached, 1 << 5
	separate := []uint32{local, mappable, local | mappable, mappable | cached, local | protected}
	for name, c := range map[string]struct {
		kind                     backend.Kind
		types                    []uint32
		onDevice, onHost, onBoth []int
	}{
		"discrete":              {backend.Discrete, separate, []int{0, 2}, []int{3, 1, 2}, []int{2, 1, 3}},
		"a share of the host's": {backend.Integrated, separate, []int{0, 2, 1, 3}, []int{3, 1, 2}, []int{2, 1, 3}},
		"unified":               {backend.Integrated, []uint32{local, local | mappable | cached}, []int{1, 0}, []int{1}, []int{1}},
		"no coherent cache":     {backend.Integrated, []uint32{local | mappable, local | incoherent}, []int{0, 1}, []int{0}, []int{0}},
	} {
		p := &physical{adapter: backend.Adapter{Kind: c.kind}}
		for i, flags := range c.types {
			p.memory.MemoryTypes[i].PropertyFlags, p.memory.MemoryTypeCount = flags, uint32(i+1)
		}
		for place, want := range map[backend.Place][]int{backend.OnDevice: c.onDevice, backend.OnHost: c.onHost, backend.OnBoth: c.onBoth} {
			if got := p.memoryTypes(place, ^uint32(0)); !slices.Equal(got, want) {
				t.Errorf("%s, place %d: the types are %v, want %v", name, place, got, want)
			}
		}
	}
}
