package exec

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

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

func (f *frame) describe(c call) KernelRun {
	run := KernelRun{Name: c.nest.Name, Loops: f.summary(c.nest) + "\n" + c.nest.String(), Code: c.kernel.Code}
	reach := map[*loop.Tensor]int{}
	for _, read := range c.nest.Reads() {
		reach[read.Tensor] += read.Tensor.Type.Bytes(f.sizes.Of(sym.Count(read.Indices())))
	}
	for _, store := range c.nest.Stores {
		reach[store.Buffer] += store.Buffer.Type.Bytes(f.sizes.Of(sym.Count(store.Offset.AppendIndices(nil))))
	}
	for buffer, bytes := range reach {
		run.Bytes += min(bytes, bytesOf(buffer, f.sizes))
	}
	points := sym.Count(c.nest.Points())
	if p := c.nest.Product; p != nil {
		run.Flops = 2 * f.sizes.Of(points.Mul(sym.Count(p.Depth)))
	} else if a := c.nest.Attention; a != nil {
		run.Flops = 2 * f.sizes.Of(sym.Count(a.Batch).Mul(a.Query.Size).Mul(a.Key.Size).Mul(a.Depth.Size.Add(a.Feature.Size)))
	}
	return run
}

func (f *frame) summary(n *loop.Nest) string {
	count := func(vars ...*sym.Var) int { return f.sizes.Of(sym.Count(vars)) }
	switch p, a := n.Product, n.Attention; {
	case n.External != nil:
		return "user's kernel"
	case p != nil && len(p.Batch) > 0:
		return fmt.Sprintf("%d products %dx%dx%d", count(p.Batch...), count(p.Rows...), count(p.Columns...), count(p.Depth...))
	case p != nil:
		return fmt.Sprintf("product %dx%dx%d", count(p.Rows...), count(p.Columns...), count(p.Depth...))
	case a != nil:
		return fmt.Sprintf("%d attentions %dx%dx%d", count(a.Batch...), count(a.Query), count(a.Key), count(a.Depth))
	case len(n.Inner)+len(n.Serial) > 0:
		return fmt.Sprintf("%d rows of %d", count(n.Axes...), count(n.Inner...)*count(n.Serial...))
	}
	return fmt.Sprintf("%d elements", count(n.Axes...))
}

// profile runs the frame's commands with a timestamp after each.
func (f *frame) profile(ctx context.Context, commands []backend.Command, report func(KernelRun)) error {
	timed := []backend.Command{backend.Timestamp{}}
	for _, command := range commands {
		timed = append(timed, command, backend.Timestamp{})
	}
	recording, err := f.routine.device.Record(timed)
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
	runs := make([]KernelRun, len(f.calls))
	for i, c := range f.calls {
		run := f.describe(c)
		run.Start, run.Duration = stamps[i], stamps[i+1]-stamps[i]
		runs[i] = run
	}
	// A nest of several kernels has its work counted once, at the slowest.
	for first, end := 0, 1; first < len(runs); first, end = end, end+1 {
		for end < len(runs) && f.calls[end].member == f.calls[first].member && f.calls[end].launch != f.calls[first].launch {
			end++
		}
		slowest := slices.MaxFunc(runs[first:end], func(a, b KernelRun) int { return cmp.Compare(a.Duration, b.Duration) })
		for _, run := range runs[first:end] {
			if run.Start != slowest.Start {
				run.Bytes, run.Flops = 0, 0
			}
			report(run)
		}
	}
	return nil
}
