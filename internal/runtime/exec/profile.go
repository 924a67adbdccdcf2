package exec

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend"
)

// KernelRun describes one dispatch. It is an alias so that weft.KernelRun can be held to the same fields.
type KernelRun = struct {
	Name  string
	Loops string        // what the kernel computes; the first line sums it up
	Code  func() string // what the target made of it; valid until the program is closed
	// Start counts from the start of the segment. Both are 0 if the kernel was not run.
	Start, Duration time.Duration
	// Bytes is the size of the buffers that the kernel touches, or of the
	// elements that it can reach if that is less. Flops counts products only.
	Bytes, Flops int
}

func (l *launchList) describe(d dispatch) KernelRun {
	n := d.nest.Nest
	run := KernelRun{Name: n.Name, Loops: l.summary(n) + "\n" + n.String(), Code: d.kernel.Code}
	run.Bytes = l.bytesReached(n)
	points := sym.Count(n.Points())
	if p := n.Product; p != nil {
		run.Flops = 2 * l.sizes.Of(points.Mul(sym.Count(p.Depth)))
		if p.Gate != nil {
			run.Flops *= 2
		}
	} else if a := n.Attention; a != nil {
		scores := sym.Count(a.Batch).Mul(a.Query.Size).Mul(a.Key.Size)
		run.Flops = 2 * l.sizes.Of(scores.Mul(a.Depth.Size.Add(a.Feature.Size)))
		if a.Gradient != nil {
			run.Flops = run.Flops * 5 / 2 // It needs five products, to the forward pass's two.
		}
	}
	return run
}

func (l *launchList) bytesReached(n *loop.Nest) (total int) {
	if n.Bundle != nil {
		for _, member := range n.Bundle {
			total += l.bytesReached(member)
		}
		return total
	}
	reach := map[*loop.Tensor]int{}
	for _, read := range n.Reads() {
		reach[read.Tensor] += read.Tensor.Type.Bytes(l.sizes.Of(sym.Count(read.Indices())))
	}
	for _, store := range n.Stores {
		reach[store.Buffer] += store.Buffer.Type.Bytes(l.sizes.Of(sym.Count(store.Offset.AppendIndices(nil))))
	}
	for buffer, bytes := range reach {
		size := bytesOf(buffer, l.sizes)
		if l.routine.Homes[buffer].Role == compiler.ErrorWords { // The compiler knew only a bound on their count.
			size = errorWordAt(len(l.faults))
		}
		total += min(bytes, size)
	}
	return total
}

func (l *launchList) summary(n *loop.Nest) string {
	count := func(vars ...*sym.Var) int { return l.sizes.Of(sym.Count(vars)) }
	switch p, a := n.Product, n.Attention; {
	case n.Repetition != nil:
		return fmt.Sprintf("%d steps", count(n.Repetition.Counter))
	case n.Bundle != nil:
		return fmt.Sprintf("%d nests side by side", len(n.Bundle))
	case n.External != nil:
		return "user's kernel"
	case p != nil && len(p.Batch) > 0:
		return fmt.Sprintf("%d products %dx%dx%d",
			count(p.Batch...), count(p.Rows...), count(p.Columns...), count(p.Depth...))
	case p != nil:
		return fmt.Sprintf("product %dx%dx%d", count(p.Rows...), count(p.Columns...), count(p.Depth...))
	case a != nil && a.Gradient != nil:
		return fmt.Sprintf("gradients of %d attentions %dx%dx%d", count(a.Batch...), count(a.Query), count(a.Key), count(a.Depth))
	case a != nil:
		return fmt.Sprintf("%d attentions %dx%dx%d", count(a.Batch...), count(a.Query), count(a.Key), count(a.Depth))
	case len(n.Inner)+len(n.Serial) > 0:
		return fmt.Sprintf("%d rows of %d", count(n.Axes...), count(n.Inner...)*count(n.Serial...))
	}
	return fmt.Sprintf("%d elements", count(n.Axes...))
}

// profile runs the list over m with a timestamp after each dispatch.
func (l *launchList) profile(ctx context.Context, device *Device, m memories, report func(KernelRun)) error {
	timed := []backend.Command{backend.Timestamp{}}
	for _, command := range l.commands(m) {
		timed = append(timed, command, backend.Timestamp{})
	}
	recording, err := device.Record(timed)
	if err != nil {
		return err
	}
	defer recording.Release()
	if err := recording.Run(ctx); err != nil {
		return err
	}
	stamps, err := recording.Timestamps()
	if err != nil {
		return err
	}
	runs := make([]KernelRun, len(l.dispatches))
	for i, d := range l.dispatches {
		runs[i] = l.describe(d)
		runs[i].Start = stamps[i]
		runs[i].Duration = stamps[i+1] - stamps[i]
	}
	for first := 0; first < len(runs); {
		end := l.endOfNest(first)
		reportNest(runs[first:end], report)
		first = end
	}
	return nil
}

// endOfNest returns where the dispatches of the nest that starts at first end. A repeated nest ends after each turn.
func (l *launchList) endOfNest(first int) int {
	start := l.dispatches[first]
	end := first + 1
	for end < len(l.dispatches) && l.dispatches[end].nest == start.nest && l.dispatches[end].launch != start.launch {
		end++
	}
	return end
}

// reportNest reports the kernels of one nest. Its work is counted once, at the slowest.
func reportNest(runs []KernelRun, report func(KernelRun)) {
	slowest := slices.MaxFunc(runs, func(a, b KernelRun) int { return cmp.Compare(a.Duration, b.Duration) })
	for _, run := range runs {
		if run.Start != slowest.Start {
			run.Bytes = 0
			run.Flops = 0
		}
		report(run)
	}
}
