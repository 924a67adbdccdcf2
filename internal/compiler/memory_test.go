package compiler

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestLiveBuffersNeverShareMemory(t *testing.T) {
	const count, steps, bank = 150, 60, 1 << 16
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		lifetimes := make([]Lifetime, count)
		bytes := make([]int, count)
		for i := range lifetimes {
			lifetimes[i].First = random.IntN(steps)
			lifetimes[i].Last = lifetimes[i].First + random.IntN(steps)/(1+random.IntN(steps))
			bytes[i] = random.IntN(bank >> random.IntN(16))
		}
		for _, place := range []func([]Lifetime, []int, int) ([]int, int){Place, placeBySize, PlaceApart} {
			offsets, total := place(lifetimes, bytes, bank)
			for i, a := range lifetimes {
				if offsets[i]%Alignment != 0 || offsets[i]+bytes[i] > total || offsets[i]%bank+bytes[i] > bank {
					t.Fatalf("%d bytes lie at %d, of %d in banks of %d", bytes[i], offsets[i], total, bank)
				}
				for j, b := range lifetimes[:i] {
					meet := max(a.First, b.First) <= min(a.Last, b.Last)
					if meet && max(offsets[i], offsets[j]) < min(offsets[i]+bytes[i], offsets[j]+bytes[j]) {
						t.Fatalf("buffers %d and %d overlap", i, j)
					}
				}
			}
		}
	}
}

// The first buffer sets the total, and so leaves room for the others to lie apart.
func TestMemoryRestsWhereThereIsRoom(t *testing.T) {
	lifetimes := []Lifetime{{First: 0, Last: 0}, {First: 1, Last: 1}, {First: 2, Last: 2}, {First: 3, Last: 3}}
	offsets, total := PlaceApart(lifetimes, []int{4096, 1024, 1024, 1024}, 1<<30)
	if want := []int{0, 0, 1024, 2048}; total != 4096 || !slices.Equal(offsets, want) {
		t.Errorf("got offsets %v in %d bytes, want %v in 4096", offsets, total, want)
	}
}
