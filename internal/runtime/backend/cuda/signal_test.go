package cuda

import (
	"context"
	"encoding/binary"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/test/require"
)

const notSupported status = 801

func TestARunEndsAtItsOwnSignalOrAsksTheDriver(t *testing.T) {
	for name, c := range map[string]struct {
		write        func(address uintptr, count uint32) status
		writes, asks int // in three runs
	}{
		"written":     {func(address uintptr, count uint32) status { store(address, count); return 0 }, 3, 0},
		"the last's":  {func(address uintptr, count uint32) status { store(address, count-1); return 0 }, 3, 3},
		"unsupported": {func(uintptr, uint32) status { return notSupported }, 1, 3},
	} {
		driver, writes, asks := pretendDriver(9), 0, 0
		d := openPretended(func(f function, args []uintptr) status {
			switch f {
			case cuMemHostGetDevicePointer:
				store(args[0], args[1])
			case cuStreamWriteValue32:
				writes++
				return c.write(args[1], uint32(args[2]))
			case cuStreamQuery, cuStreamSynchronize:
				asks++
			}
			return driver(f, args)
		})
		r := require.Must(d.Record([]backend.Command{backend.Timestamp{}}))
		for range 3 {
			require.Must(0, r.Run(context.Background()))
		}
		if !hasSignals {
			c.writes, c.asks = 0, 3
		}
		if writes != c.writes || asks != c.asks {
			t.Errorf("%s: %d signals and %d questions, want %d and %d", name, writes, asks, c.writes, c.asks)
		}
	}
}

func TestARunDoesWithoutASignalOrAGraph(t *testing.T) {
	for _, refused := range []function{cuMemHostAlloc, cuStreamWriteValue32, cuStreamBeginCapture, cuGraphInstantiateWithFlags} {
		driver, refusals, launches := pretendDriver(9), 0, 0
		isCapturing := false
		d := openPretended(func(f function, args []uintptr) status {
			switch {
			case f == refused:
				refusals++
				return notSupported
			case f == cuStreamBeginCapture || f == cuStreamEndCapture:
				isCapturing = !isCapturing
			case f == cuGraphLaunch || f == cuLaunchKernelEx && !isCapturing:
				launches++
			}
			return driver(f, args)
		})
		k := require.Must(d.Load([]*ir.Kernel{ir.NewBuilder("idle", ir.Threads, d.Adapter().Caps).Finish()}))[0]
		r := require.Must(d.Record([]backend.Command{backend.Dispatch{Kernel: k, Groups: [3]int{1, 1, 1}}}))
		for range 7 {
			require.Must(0, r.Run(t.Context()))
		}
		if launches != 7 || refusals > 1 {
			t.Errorf("%s was refused %d times, and 7 runs made %d launches", symbols[refused], refusals, launches)
		}
	}
}

// The single launch becomes a graph on the way, and is then revised in place.
func TestTheHostSeesEveryRunsResultAtOnce(t *testing.T) {
	const groups = 3000
	d := openOrSkip(t, Driver{}, backend.Options{})
	b := ir.NewBuilder("count", ir.Threads, d.Adapter().Caps)
	group := b.Position(ir.GroupID, 0)
	counters := ir.Access{Memory: b.Buffer(false), Elem: ir.I32.Elem}
	b.Store(counters, group, b.OpInt(ir.Add, b.Load(counters, 1, group, nil), 1), nil)
	k, m := require.Must(d.Load([]*ir.Kernel{b.Finish()}))[0], require.Must(d.Allocate(2*4*groups, backend.OnHost))
	defer k.Release()
	defer m.Release()
	clear(m.Bytes())
	r := require.Must(d.Record(nil)).(backend.Revisable)
	defer r.Release()
	for half := range 2 {
		span := backend.Whole(m).Slice(half*4*groups, 4*groups)
		require.Must(0, r.Revise([]backend.Command{backend.Dispatch{Kernel: k, Buffers: []backend.Span{span}, Groups: [3]int{groups, 1, 1}}}))
		for run := range uint32(500) {
			require.Must(0, r.Run(t.Context()))
			for i := groups - 1; i >= 0; i-- {
				if got := binary.LittleEndian.Uint32(m.Bytes()[span.Offset+4*i:]); got != run+1 {
					t.Fatalf("after %d runs, counter %d is %d", run+1, i, got)
				}
			}
		}
	}
}
