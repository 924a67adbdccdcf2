// Package gpu schedules loop nests for devices of the Threads model. It reads
// nothing of a device but its capabilities, and chooses by counting cycles, never
// by timing, so one device always gets the same kernels and the same bits.
package gpu

import (
	"math/bits"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

type scheduler struct{ caps ir.Capabilities }

// New returns the scheduler for a GPU with the given capabilities.
func New(caps ir.Capabilities) schedule.Scheduler {
	caps.Multiprocessors, caps.SubgroupSize = max(caps.Multiprocessors, 1), max(caps.SubgroupSize, 1)
	return scheduler{caps}
}

func (s scheduler) Schedule(n *loop.Nest, guards *sym.Guards) []*emit.Launch {
	launches := job{s.caps, guards}.schedule(withQuickGelu(n))
	for _, l := range launches {
		if attr := ir.LaunchOf(l.Kernel); s.caps.Overlap && l.ParamsAt >= 0 {
			attr.Settled = []int{l.ParamsAt}
			l.Kernel.Attr = attr
		}
	}
	return launches
}

// job is the device and the sizes that a nest is scheduled for.
type job struct {
	caps   ir.Capabilities
	guards *sym.Guards
}

func (j job) schedule(n *loop.Nest) []*emit.Launch {
	switch {
	case n.Product != nil:
		return j.product(n)
	case n.Attention != nil:
		return j.attention(n)
	case len(n.Serial) > 0:
		return schedule.Plain(j.caps).Schedule(n, j.guards)
	case hasRows(n):
		return j.rows(n)
	}
	if launch := j.transpose(n); launch != nil {
		return []*emit.Launch{launch}
	}
	return []*emit.Launch{j.elementWise(n)}
}

func hasRows(n *loop.Nest) bool { return len(n.Inner)+len(n.Reductions) > 0 }

// class returns about how many points vars span.
func (j job) class(vars []*sym.Var) int { return j.guards.Class(sym.Count(vars)) }

// isCrowded reports whether count times each threads fill the device.
func (j job) isCrowded(count sym.Expr, each int) bool {
	const threadsToFill = 512 // on each multiprocessor
	return !j.guards.AtMost(count, threadsToFill*j.caps.Multiprocessors/each)
}

// groupThreads returns the largest power of two up to wanted that a group can have.
func (j job) groupThreads(wanted int) int { return floorPower(min(wanted, j.caps.MaxGroupThreads)) }

func floorPower(n int) int { return 1 << (bits.Len(uint(max(n, 1))) - 1) }

func ceilPower(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func last[T any](items []T) T { return items[len(items)-1] }

func roundUp(n, unit int) int { return ceilDiv(n, unit) * unit }
