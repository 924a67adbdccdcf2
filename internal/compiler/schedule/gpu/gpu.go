// Package gpu schedules loop nests for devices of the Threads model. It reads
// nothing of a device but its capabilities, and chooses with a cost model, never
// by timing, so one device always gets the same kernels and the same bits.
//
// The words are Vulkan's and NVIDIA's. A group is a workgroup or thread block, a
// subgroup is a warp, and a warpgroup is four warps. Lanes are the elements of
// one thread's vector, not the threads of a warp. docs/gpu-schedules.md has an overview.
package gpu

import (
	"math/bits"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

const (
	warpThreads = 32 // in NVIDIA's subgroups, which its matrix instructions assume

	// threadsToFill is how many threads a multiprocessor needs to hide the latency
	// of memory: a quarter of the 2048 that recent NVIDIA cards can hold.
	threadsToFill = 512
	// usualGroupThreads is the size of a group whose threads share nothing. Every Vulkan device allows it.
	usualGroupThreads = 128
	// largeGroupThreads is for many threads with little work each. An H200 starts only about one
	// group in a nanosecond, in which time its memory moves 4 KiB.
	largeGroupThreads = 512
)

type scheduler struct{ caps ir.Capabilities }

// New returns the scheduler for a GPU with the given capabilities.
func New(caps ir.Capabilities) schedule.Scheduler {
	caps.Multiprocessors = max(caps.Multiprocessors, 1)
	caps.SubgroupSize = max(caps.SubgroupSize, 1)
	return scheduler{caps}
}

func (s scheduler) BufferLimit() int { return s.caps.MaxBuffers }

func (s scheduler) Schedule(n *loop.Nest, guards *sym.Guards) []*emit.Launch {
	if n.Bundle != nil {
		return s.bundle(n, guards)
	}
	j := job{s.caps, guards}
	if n.Product != nil && (n.Product.Gate != nil || n.Prologue != nil) {
		var launches []*emit.Launch
		for _, part := range j.unjoined(n) {
			launches = append(launches, s.Schedule(part, guards)...)
		}
		return launches
	}
	launches := j.schedule(j.withQuickRounding(withQuickActivations(n, s.caps)))
	for _, l := range launches {
		l.ItemCost = groupWork(n, l)
		if s.caps.Overlap {
			markSettled(l)
		}
	}
	return launches
}

// markSettled lets a kernel read its sizes, its weights and the caller's indices while the kernels before it still run.
func markSettled(l *emit.Launch) {
	attr := ir.LaunchOf(l.Kernel)
	for i, buffer := range l.Buffers {
		if i == l.ParamsAt || (isWeight(buffer) || isIndexInput(buffer)) && l.Kernel.Buffers[i].ReadOnly {
			attr.Settled = append(attr.Settled, i)
		}
	}
	l.Kernel.Attr = attr
}

func isWeight(buffer *loop.Tensor) bool { return buffer != nil && buffer.Def.(*loop.Buffer).Settled }

// isIndexInput reports whether a buffer is an input that may hold indices, as a table of pages does.
func isIndexInput(buffer *loop.Tensor) bool {
	return buffer != nil && buffer.Def.(*loop.Buffer).IsInput && (buffer.Type == tensor.Int32 || buffer.Type == tensor.Int64)
}

// job is the device and the sizes that a nest is scheduled for.
type job struct {
	caps   ir.Capabilities
	guards *sym.Guards
}

func (j job) schedule(n *loop.Nest) []*emit.Launch {
	switch {
	case n.Repetition != nil:
		return []*emit.Launch{j.persistent(n)}
	case n.Product != nil:
		return j.product(n)
	case n.Attention != nil && n.Attention.Gradient != nil:
		return j.attentionGradient(n)
	case n.Attention != nil:
		return j.attention(n)
	case n.Prologue != nil:
		return []*emit.Launch{j.gemvWithPrologue(n)}
	case len(n.Serial) > 0:
		return j.serial(n)
	case hasRows(n):
		return j.rows(n)
	}
	if launches := j.slidingWindow(n); launches != nil {
		return launches
	}
	if launch := j.sharedGather(n); launch != nil {
		return []*emit.Launch{launch}
	}
	if launch := j.transpose(n); launch != nil {
		return []*emit.Launch{launch}
	}
	return []*emit.Launch{j.elementWise(n)}
}

func hasRows(n *loop.Nest) bool { return len(n.Inner)+len(n.Reductions) > 0 }

// sizeClass returns how many points vars span, rounded up to a power of two if that is symbolic.
func (j job) sizeClass(vars []*sym.Var) int { return j.guards.Class(sym.Count(vars)) }

// fillsDevice reports whether so many items, with threadsEach threads for each, give the device enough threads.
func (j job) fillsDevice(items sym.Expr, threadsEach int) bool {
	return !j.guards.AtMost(items, threadsToFill*j.caps.Multiprocessors/threadsEach)
}

// canBind reports whether a nest's kernel can have so many buffers of scratch memory, beside its own and its sizes.
func (j job) canBind(n *loop.Nest, scratch int) bool {
	return j.caps.MaxBuffers == 0 || len(n.Buffers())+scratch < j.caps.MaxBuffers
}

// groupThreads returns the largest power of two up to wanted that a group can have.
func (j job) groupThreads(wanted int) int { return floorPower(min(wanted, j.caps.MaxGroupThreads)) }

// lightGroupThreads returns the size of a group in a kernel of so many threads, each with little work.
func (j job) lightGroupThreads(total sym.Expr) int {
	const minLargeGroups = 8 // for each multiprocessor, so that they share the work evenly
	if j.guards.AtMost(total, minLargeGroups*largeGroupThreads*j.caps.Multiprocessors) {
		return j.groupThreads(usualGroupThreads)
	}
	return j.groupThreads(largeGroupThreads)
}

// floorPower rounds n down to a power of two.
func floorPower(n int) int { return 1 << (bits.Len(uint(max(n, 1))) - 1) }

// ceilPower rounds n up to a power of two.
func ceilPower(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(n, unit int) int { return ceilDiv(n, unit) * unit }

func last[T any](items []T) T { return items[len(items)-1] }

func isHalf(t tensor.DType) bool { return t == tensor.Float16 || t == tensor.BFloat16 }

// hasFewRegisters reports whether a thread has about half the registers that the usual shapes count on.
func hasFewRegisters(caps ir.Capabilities) bool { return caps.ThreadRegisters > 0 }

// hasTensorCores reports whether the device may have matrix instructions for elem.
func hasTensorCores(caps ir.Capabilities, elem tensor.DType) bool {
	_, cooperates := matrixShape(caps, elem)
	return isHalf(elem) && (caps.WarpMatrix || cooperates)
}
