package freelist

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestNoByteIsGivenTwiceOrLost(t *testing.T) {
	const size, turns = 1000, 2000
	random := rand.New(rand.NewPCG(1, 1))
	free := New(size)
	isTaken := make([]bool, size)
	var taken []extent
	for turn := 0; turn < turns || len(taken) > 0; turn++ {
		if turn < turns && random.IntN(2) == 0 {
			n := 1 + random.IntN(60)
			start, ok := free.Take(n)
			if !ok {
				continue
			}
			if slices.Contains(isTaken[start:start+n], true) {
				t.Fatalf("bytes from %d were given twice", start)
			}
			taken = append(taken, extent{start, start + n})
			copy(isTaken[start:], slices.Repeat([]bool{true}, n))
		} else if len(taken) > 0 {
			i := random.IntN(len(taken))
			free.Give(taken[i].start, taken[i].end-taken[i].start)
			clear(isTaken[taken[i].start:taken[i].end])
			taken = slices.Delete(taken, i, i+1)
		}
	}
	if !slices.Equal(free.extents, []extent{{0, size}}) || free.Spare() != size {
		t.Errorf("with everything given back the list is %v", free)
	}
}
