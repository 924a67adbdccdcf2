package cpu

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

// Each collection sends a signal to the threads that hold tiles, and moves their goroutines when they next pause.
func TestTilesOutliveSignalsAndChangesOfThread(t *testing.T) {
	const items, outerTurns, innerTurns, side = 4, 4000, 500, 16
	if _, err := targetNamed("amx"); err != nil {
		t.Skip("needs a processor with AVX-512 and AMX")
	}
	d := open(t, Driver{isa: "amx"}, 2)
	caps := d.Adapter().Caps
	product, _ := caps.TileProductOf(tensor.Uint8, tensor.Int8)
	b := ir.NewBuilder("tiles", ir.Range, caps)
	in := ir.Access{Memory: b.Buffer(true), Elem: tensor.Int32}
	out := ir.Access{Memory: b.Buffer(false), Elem: tensor.Int32}
	number := func(n int64) *ir.Value { return b.Int(ir.I32, n) }
	tile := func(register int) ir.Tile { return ir.Tile{Register: register, Rows: side, Words: side} }
	begin, end := b.Chunk(tensor.Int32)
	b.Each(begin, end, 1, func(item *ir.Value) {
		b.TileZero(tile(0))
		b.TileLoad(tile(1), in, number(0), number(0))
		b.TileLoad(tile(2), in, number(0), number(0))
		b.Each(number(0), number(outerTurns), 1, func(*ir.Value) {
			b.Each(number(0), number(innerTurns), 1, func(*ir.Value) { b.TileMultiply(product, tile(0), tile(1), tile(2)) })
		})
		b.TileStore(tile(0), out, b.OpInt(ir.Mul, item, side*side), number(side))
	})
	sums := make([]byte, 4*items*side*side)
	r := record(t, d, b.Finish(), items, outerTurns*innerTurns, bytes.Repeat([]byte{1}, 4*side), sums)
	done := make(chan error, 1)
	go func() { done <- r.Run(t.Context()) }()
	for len(done) == 0 {
		runtime.GC()
	}
	require.NoError(t, <-done)
	want := binary.LittleEndian.AppendUint32(nil, uint32(outerTurns*innerTurns*product.K))
	if !bytes.Equal(sums, bytes.Repeat(want, items*side*side)) {
		t.Errorf("not every sum is %x; the first is %x", want, sums[:4])
	}
}
