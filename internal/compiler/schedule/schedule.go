// Package schedule says how loop nests become kernels. The CPU and the GPU each
// have their own schedules, in the packages below; the plain one here serves both.
package schedule

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// Scheduler makes kernels for one set of capabilities. It is safe for concurrent use.
type Scheduler interface {
	// Prepare sees each product before fusion. It may replace A, B and Depth, so
	// as to read packed or padded copies; those of constants are made only once.
	// It must not assign to the tensors that they read, except through loop.Stored.
	Prepare(p *loop.Product)
	// KeepsWhole reports whether Schedule takes a as one nest. If not, it is decomposed.
	KeepsWhole(a *loop.Attention) bool
	// Schedule returns the launches that do n, in order, for every run in which
	// the answers that it got from guards hold. The nest has at least one point.
	// A launch binds some of n's buffers, the parameters, the error word, and scratch as counted below.
	Schedule(n *loop.Nest, guards *sym.Guards) []*emit.Launch
	// BufferLimit returns how many buffers one kernel may bind, or 0 for any number.
	BufferLimit() int
}

// WindowPreparer is a Scheduler that sees each mapping with a reduction before fusion.
// It may have the mapping read the same elements from another tensor.
type WindowPreparer interface{ PrepareWindows(m *loop.Mapping) }

// Flusher is a Scheduler for a device that is slow with subnormal numbers. The subnormal float32 weights and biases
// of layers count as zero: Prepare flushes the constants that it packs, and the compiler the others.
type Flusher interface{ FlushesWeights() }

// Repeater is a Scheduler that can make one kernel of all the steps of some recurrences.
type Repeater interface {
	// RepeatsWhole reports whether Schedule takes r's nest.
	RepeatsWhole(r *loop.Repetition) bool
}

// Bundler is a Scheduler that takes bundles of nests, for a device on which each launch has a cost.
type Bundler interface{ TakesBundles() }

// GateJoiner is a Scheduler that takes some products with a Gate.
type GateJoiner interface{ JoinsGate(p *loop.Product) bool }

// PrologueJoiner is a Scheduler that takes some products with a Prologue.
type PrologueJoiner interface{ JoinsPrologue(n *loop.Nest) bool }

// How many scratch buffers one launch may bind, on a device that limits buffers. Fusion leaves room for them.
const (
	ProductScratch   = 1 // the partial sums of split-K
	AttentionScratch = 3 // the partial sums, maxima and totals of keys that are split among groups
	LinewiseScratch  = 2 // the keys and positions of a sort, or the totals of a scan's blocks
	ReductionScratch = 1 // for each reduction of a nest: the partial results of a long row
)

// Plain is the simplest schedule: each point by itself, with no vectors and no shared work.
type Plain ir.Capabilities

// The most that Plain launches on a GPU.
const (
	plainThreads = 128     // in a group, which every Vulkan device allows
	plainGroups  = 1 << 16 // enough to fill any device
)

// Prepare leaves the product as it is.
func (Plain) Prepare(*loop.Product) {}

// KeepsWhole is false.
func (Plain) KeepsWhole(*loop.Attention) bool { return false }

// BufferLimit is the device's.
func (p Plain) BufferLimit() int { return p.MaxBuffers }

// Schedule takes any nest but attention.
func (p Plain) Schedule(n *loop.Nest, guards *sym.Guards) []*emit.Launch {
	if n.Product != nil {
		n = n.WithoutProduct()
	} else if n.Sort != nil {
		n = n.SortByCounting()
	}
	k := emit.New(n, ir.Capabilities(p), guards)
	points := sym.Count(n.Axes)
	point := func(i *ir.Value) { k.Scope().WithFlat(n.Axes, k.Wrap(i, points)).Point(n) }
	if p.Model == ir.Range {
		begin, end := k.Chunk(k.IndexType.Elem)
		k.Each(begin, end, 1, point)
		launch := k.Launch(points)
		launch.ItemCost = emit.Cost(n)
		return []*emit.Launch{launch}
	}
	// A grid-stride loop: each thread takes every so-manyth point.
	threads := min(plainThreads, p.MaxGroupThreads)
	if count, ok := points.Int(); ok {
		threads = min(threads, count)
	}
	k.Kernel.GroupSize[0] = threads
	position := func(op ir.Op) *ir.Value { return k.Convert(k.Position(op, 0), k.IndexType.Elem) }
	first := k.Add(k.OpInt(ir.Mul, position(ir.GroupID), threads), position(ir.ThreadID))
	end := k.Index(points)
	stride := k.OpInt(ir.Mul, position(ir.GroupCount), threads)
	k.For(first, end, stride, nil, func(i *ir.Value, _ []*ir.Value) []*ir.Value {
		point(i)
		return nil
	})
	groups := sym.Min(points.CeilDivInt(threads), sym.Const(min(plainGroups, p.MaxGroups[0])))
	return []*emit.Launch{k.Launch(groups)}
}

// CopiedInput returns the packed, row-major input that x only copies, or nil.
// A Fixed input does not count, since runs cannot read it.
func CopiedInput(x *loop.Tensor) *loop.Tensor {
	source := x.Copied()
	if source == nil || x.Strides == nil {
		return nil
	}
	input, isInput := source.Def.(*loop.Input)
	if !isInput || input.Fixed || !sym.EqualAll(source.Strides, sym.Strides(source.Shape)) {
		return nil
	}
	return source
}
