package cpu

import (
	"bytes"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

// beforeForbiddenPage returns bytes that end where any access faults.
func beforeForbiddenPage(t *testing.T, size int) []byte {
	page := os.Getpagesize()
	pages := require.Must(allocatePages(2 * page))
	t.Cleanup(func() { freePages(pages) })
	require.NoError(t, unix.Mprotect(pages[page:], unix.PROT_NONE))
	return pages[page-size : page]
}

func TestLanesThatAreOffTouchNoMemory(t *testing.T) {
	const count = 3
	eachTarget(t, func(t *testing.T, d backend.HostDevice) {
		caps := d.Adapter().Caps
		for _, elem := range []tensor.DType{
			tensor.Bool, tensor.Int8, tensor.Uint16, tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Int64,
		} {
			b := ir.NewBuilder("tail", ir.Range, caps)
			from := ir.Access{Memory: b.Buffer(true), Elem: elem}
			to := ir.Access{Memory: b.Buffer(false), Elem: elem}
			begin, end := b.Chunk(tensor.Int32)
			lane := b.Iota(ir.I32.WithLanes(caps.VectorLanes))
			mask := b.Op(ir.Lt, lane, b.Sub(end, begin))
			for _, index := range []*ir.Value{begin, b.Add(lane, begin)} {
				b.Store(to, index, b.Load(from, caps.VectorLanes, index, mask), mask)
			}
			source := beforeForbiddenPage(t, elem.Bytes(count))
			copied := beforeForbiddenPage(t, elem.Bytes(count))
			copy(source, bytes.Repeat([]byte{1}, len(source)))
			require.NoError(t, record(t, d, b.Finish(), count, 1, source, copied).Run(t.Context()))
			if !bytes.Equal(copied, source) {
				t.Errorf("%v: the copy of %v is %v", elem, source, copied)
			}
		}
	})
}
