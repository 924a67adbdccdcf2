package compiler

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
)

// A training step is full of light nests whose results nothing needs for a while: the optimiser's updates, and the
// gradients of biases. This file is horizontal fusion for them. They wait until something needs them, or until they
// hold too much memory, and those that are due together become a bundle, which shares its launches.

const (
	mostBundled = 32 // nests
	// mostBundleBuffers bounds a kernel's code, and keeps its addresses far within CUDA's 4 KiB of parameters.
	mostBundleBuffers = 128
	// mostHeldBytes keeps what the waiting nests read within a second-level cache.
	mostHeldBytes = 16 << 20
)

// bundler builds a list of steps in which light nests come late.
type bundler struct {
	steps   []Step
	waiting []*task              // of which none depends on another
	lastUse map[*loop.Tensor]int // of each temporary, in the old order
}

// isLight reports whether t may wait for a bundle. The verdict, and the steps whose error words it reads, may not.
func (t *task) isLight() bool { return !t.isVerdict && isPlain(t.Nest) && !mayFail(t.Step) }

// bundleLightNests delays the light nests and gathers them, as far as that adds nothing to the nominal peak of memory.
func (p *Plan) bundleLightNests() {
	b := &bundler{lastUse: map[*loop.Tensor]int{}}
	for _, lifetime := range p.Temporaries(p.Run) {
		b.lastUse[lifetime.Buffer] = lifetime.Last
	}
	live := p.nominalLive(p.Run)
	peak := slices.Max(live)
	all := func(*task) bool { return true }
	for i, t := range p.tasks() {
		if len(b.waiting) == mostBundled || b.held(i) > min(mostHeldBytes, peak-live[i]) {
			b.release(all)
		}
		b.release(func(waiting *task) bool { return slices.Contains(waiting.followers, t) })
		if t.isLight() {
			b.waiting = append(b.waiting, t)
		} else {
			b.steps = append(b.steps, t.Step)
		}
	}
	b.release(all)
	p.Run = b.steps
}

// held returns the bytes that would be free at a position, were it not for the nests that wait.
func (b *bundler) held(position int) (bytes int) {
	isCounted := map[*loop.Tensor]bool{}
	for _, t := range b.waiting {
		for _, buffer := range t.temporaries {
			if b.lastUse[buffer] < position && !isCounted[buffer] {
				isCounted[buffer] = true
				bytes += nominalBytes(buffer)
			}
		}
	}
	return bytes
}

// release appends the waiting nests that are due, in as few bundles as their buffers allow.
func (b *bundler) release(isDue func(*task) bool) {
	var bundles [][]*loop.Nest
	room := 0
	for _, t := range b.waiting {
		if !isDue(t) {
			continue
		}
		buffers := len(t.Nest.Buffers())
		if buffers > room {
			bundles = append(bundles, nil)
			room = mostBundleBuffers
		}
		bundles[len(bundles)-1] = append(bundles[len(bundles)-1], t.Nest)
		room -= buffers
	}
	for _, nests := range bundles {
		b.steps = append(b.steps, Step{Nest: loop.NewBundle(nests)})
	}
	b.waiting = slices.DeleteFunc(b.waiting, isDue)
}
