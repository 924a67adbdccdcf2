package exec

import (
	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/tensor"
)

// memoryPlan lays out a workspace: a routine's temporaries, and after them the scratch that its nests share.
type memoryPlan struct {
	extents   map[*loop.Tensor]extent
	scratchAt int
	bytes     int
}

// extent is a part of a memory that has not been chosen yet.
type extent struct{ offset, bytes int }

func (e extent) of(s backend.Span) backend.Span { return s.Slice(e.offset, e.bytes) }

// maxBytes keeps sums of sizes far from overflow. No machine has that much.
const maxBytes = 1 << 48

func bytesOf(buffer *loop.Tensor, sizes sym.Values) int {
	return bytesFor(buffer.Type, sizes.Of(buffer.Shape[0]))
}

func bytesFor(t tensor.DType, elements int) int { return t.Bytes(min(max(elements, 0), maxBytes)) }

// planMemory places the temporaries at the given sizes. It returns the old plan, if given, unless a buffer outgrows it.
func planMemory(temporaries []compiler.Lifetime, sizes sym.Values, scratch int, old *memoryPlan) *memoryPlan {
	bytes := make([]int, len(temporaries))
	for i, t := range temporaries {
		bytes[i] = bytesOf(t.Buffer, sizes)
	}
	if old != nil {
		oldScratch := old.bytes - old.scratchAt
		outgrown := scratch > oldScratch
		scratch = max(scratch, oldScratch)
		for i, t := range temporaries {
			had := old.extents[t.Buffer].bytes
			if bytes[i] > had {
				outgrown = true
				had += had / 2 // What has grown once will likely grow again.
			}
			bytes[i] = max(bytes[i], had)
		}
		if !outgrown {
			return old
		}
	}
	offsets, total := compiler.Place(temporaries, bytes)
	plan := &memoryPlan{extents: make(map[*loop.Tensor]extent, len(bytes)), scratchAt: total, bytes: total + scratch}
	for i, t := range temporaries {
		plan.extents[t.Buffer] = extent{offsets[i], bytes[i]}
	}
	return plan
}
