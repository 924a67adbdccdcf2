package vulkan

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
)

func TestFreeList(t *testing.T) {
	const size = 1000
	random, free, owner := rand.New(rand.NewPCG(1, 1)), freeList{{0, size}}, make([]bool, size)
	var taken []extent
	for turn := 0; turn < 2000 || len(taken) > 0; turn++ {
		if n := 1 + random.IntN(60); turn < 2000 && random.IntN(2) == 0 {
			if start, ok := free.take(n); ok && slices.Contains(owner[start:start+n], true) {
				t.Fatalf("bytes from %d were given twice", start)
			} else if ok {
				taken = append(taken, extent{start, start + n})
				copy(owner[start:], slices.Repeat([]bool{true}, n))
			}
		} else if len(taken) > 0 {
			i := random.IntN(len(taken))
			free.give(taken[i])
			clear(owner[taken[i].start:taken[i].end])
			taken = slices.Delete(taken, i, i+1)
		}
	}
	if !slices.Equal(free, freeList{{0, size}}) {
		t.Errorf("with everything given back the list is %v", free)
	}
}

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
