package vulkan

import (
	"flag"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

var longRun = flag.Duration("longrun", 0, "make TestLongDispatchIsCut last this long, and hold each submission to 0.25 s")

// timeSubmissions has the device write a timestamp at both ends of each command buffer
// that is recorded from now on. It returns the times of those that have been submitted.
func timeSubmissions(t *testing.T, d *device) (times func() []time.Duration) {
	const most = 1 << 14
	var pool vk.QueryPool
	api := d.api
	info := vk.New(vk.QueryPoolCreateInfo{QueryType: vk.QueryTypeTimestamp, QueryCount: most})
	require.NoError(t, failure(api.CreateQueryPool(d.handle, info, &pool), "timing"))
	t.Cleanup(func() { api.DestroyQueryPool(d.handle, pool) })
	firstQuery := map[vk.CommandBuffer]uint32{}
	var used uint32
	var submitted []uint32
	d.api = api.Through(func(command string, args []uintptr, proceed func() uintptr) uintptr {
		switch buffer := vk.CommandBuffer(args[0]); command {
		case "BeginCommandBuffer":
			defer api.CmdWriteTimestamp(buffer, vk.PipelineStageBottomOfPipeBit, pool, used)
			defer api.CmdResetQueryPool(buffer, pool, used, 2)
			firstQuery[buffer] = used
			used += 2
		case "EndCommandBuffer":
			api.CmdWriteTimestamp(buffer, vk.PipelineStageBottomOfPipeBit, pool, firstQuery[buffer]+1)
		case "QueueSubmit":
			submitted = append(submitted, firstQuery[*argument[vk.SubmitInfo](args, 2).PCommandBuffers])
		}
		return proceed()
	})
	return func() (times []time.Duration) {
		for _, query := range submitted {
			var ticks [2]uint64
			result := api.GetQueryPoolResults(d.handle, pool, query, 2, 16, unsafe.Pointer(&ticks), 8, vk.QueryResult64Bit|vk.QueryResultWaitBit)
			require.NoError(t, failure(result, "timing"))
			times = append(times, time.Duration(float64(ticks[1]-ticks[0])*float64(d.limits.TimestampPeriod)))
		}
		d.api = api
		return times
	}
}

// The kernel's loop has a length that only its buffer tells, so the first pieces must find its speed.
func TestLongDispatchIsCut(t *testing.T) {
	const threads, turns, rows = 64, 50000, 5
	d := open(t, "")
	build := func() *ir.Builder {
		b := builder(d)
		b.Kernel.GroupSize[0] = threads
		at, zero, one := wordsOf(b.Buffer(false)), b.Int(ir.I32, 0), b.Int(ir.I32, 1)
		seed := b.Bitcast(b.Position(ir.ThreadID, 0), tensor.Uint32)
		end := b.Bitcast(b.Load(at, 1, zero, nil), tensor.Int32)
		x := b.For(zero, end, one, []*ir.Value{seed}, func(_ *ir.Value, x []*ir.Value) []*ir.Value {
			return []*ir.Value{b.OpInt(ir.Add, b.Mul(x[0], x[0]), 7)}
		})[0]
		group := b.Add(b.Mul(b.Position(ir.GroupID, 1), b.Position(ir.GroupCount, 0)), b.Position(ir.GroupID, 0))
		// No square plus 7 is 2, which the driver does not know.
		b.If(b.OpInt(ir.Ne, x, 2), func() { b.Atomic(ir.Add, at, b.OpInt(ir.Add, group, 1), b.Int(ir.U32, 1)) })
		return b
	}
	measure := func(columns int) (total time.Duration, times []time.Duration) {
		span := allocate(t, d, 4+4*columns*rows, append([]uint32{turns}, make([]uint32, columns*rows)...)...)
		submissions := timeSubmissions(t, d)
		require.NoError(t, run(t, d, build(), [3]int{columns, rows, 1}, span))
		times = submissions()
		if counts := readWords(t, d, span)[1:]; slices.Min(counts) != threads || slices.Max(counts) != threads {
			t.Errorf("groups ran from %d to %d threads, want %d", slices.Min(counts), slices.Max(counts), threads)
		}
		for _, one := range times {
			total += one
		}
		return total, times
	}
	columns := 3
	if d.adapter.Kind != backend.Software {
		columns = 100 * d.adapter.Caps.Multiprocessors
	}
	total, times := measure(columns)
	for total < *longRun {
		columns = int(float64(columns) * min(1.2*longRun.Seconds()/total.Seconds(), 16))
		total, times = measure(columns)
	}
	t.Logf("%v in %d submissions, the longest of %v", total, len(times), slices.Max(times))
	if len(times) < 2 || *longRun > 0 && slices.Max(times) > 250*time.Millisecond {
		t.Errorf("the submissions took %v", times)
	}
}
