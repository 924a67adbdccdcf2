package cuda

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// copying returns a step that reads one stretch of 16 bytes and writes another.
func copying(from, to int) step {
	return step{launch: &launch{
		kernel:      &loadedFunction{written: []int{1}},
		addresses:   []uintptr{uintptr(from), uintptr(to)},
		ends:        []uintptr{uintptr(from + 16), uintptr(to + 16)},
		mayOvertake: true,
	}}
}

func TestReadersRunSideBySide(t *testing.T) {
	steps := []step{copying(0, 16), copying(16, 32), copying(16, 48), copying(40, 64), copying(80, 16)}
	want := [][]int{nil, {0}, {0}, {2, 1}, {2, 1}, {4, 3}}
	if got := findBranches(steps, nil).parents; !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("the parents are %v, want %v", got, want)
	}
}

func TestBranchesKeepEveryOrderThatMatters(t *testing.T) {
	const count, bytes = 200, 2000
	random := rand.New(rand.NewPCG(1, 2))
	var old *branches
	var all [][]step
	for range 3 { // Each revision must still serve the steps of those before it.
		steps := make([]step, count)
		for i := range steps {
			if random.IntN(count) > 0 { // The others are timestamps.
				steps[i] = copying(random.IntN(bytes), random.IntN(bytes))
			}
		}
		all = append(all, steps)
		old = findBranches(steps, old)
	}
	follows := make([][count]bool, count+1)
	for i, parents := range old.parents {
		for _, parent := range parents {
			follows[i][parent] = true
			for j := range parent {
				follows[i][j] = follows[i][j] || follows[parent][j]
			}
		}
	}
	for _, steps := range all {
		for i := range follows {
			for j := range i {
				if !follows[i][j] && (i == count || steps[i].launch.awaits(steps[j].launch)) {
					t.Fatalf("step %d does not follow step %d", i, j)
				}
			}
		}
		if !findBranches(steps, old).equal(old) {
			t.Error("steps that the graph has served need another")
		}
	}
}
