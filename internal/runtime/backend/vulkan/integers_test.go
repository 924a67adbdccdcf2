package vulkan

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/test/backendtest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

func TestChainsOfIntegerArithmetic(t *testing.T) { backendtest.Chains(t, open(t, "")) }

func TestNVIDIAsFormOfIntegersOnAnyDriver(t *testing.T) {
	d := open(t, "")
	d.target.MiscompilesLongs = true
	backendtest.Chains(t, d)
}

// NVIDIA's form of division also runs on a software driver here.
func TestLongDivisionWithoutTheDrivers(t *testing.T) {
	const count = 1 << 14
	d, random := open(t, ""), rand.New(rand.NewPCG(1, 1))
	d.target.MiscompilesLongs = true
	number := func() uint64 { // of any length, and often at or beside a power of two
		return []uint64{random.Uint64(), random.Uint64(), 1<<63 + random.Uint64N(3) - 1, math.MaxUint64}[random.IntN(4)] >> max(random.IntN(80)-16, 0)
	}
	constants := []uint64{1, 3, 7, 64, 1<<32 + 1, 1<<63 - 1}
	width := 2 + 2*len(constants) // of a row, which starts with the operands and ends as their quotients
	rows, b := make([]uint64, count*width), builder(d)
	for row := range slices.Chunk(rows, width) {
		if row[0], row[1] = number(), number(); random.IntN(4) == 0 {
			row[0] -= row[0]%max(row[1], 1) + random.Uint64N(2)
		}
	}
	at, first := ir.Access{Memory: b.Buffer(false), Elem: tensor.Uint64}, b.OpInt(ir.Mul, b.Position(ir.GroupID, 0), width)
	x, divisors := b.Load(at, 1, first, nil), []*ir.Value{b.Load(at, 1, b.OpInt(ir.Add, first, 1), nil)}
	for _, c := range constants {
		divisors = append(divisors, b.Bits(ir.U64, c))
	}
	for i, y := range divisors {
		signed := b.Op(ir.Div, b.Bitcast(x, tensor.Int64), b.Bitcast(y, tensor.Int64))
		b.Store(at, b.OpInt(ir.Add, first, 2*i), b.Pack(b.Op(ir.Div, x, y), b.Bitcast(signed, tensor.Uint64)), nil)
	}
	span, got := upload(t, d, rows), make([]uint64, len(rows))
	require.NoError(t, run(t, d, b, [3]int{count, 1, 1}, span))
	download(t, d, got, span)
	for start := 0; start < len(rows); start += width {
		for i, y := range append([]uint64{rows[start+1]}, constants...) {
			x, want := rows[start], []uint64{0, 0}
			if y != 0 {
				want = []uint64{x / y, uint64(int64(x) / int64(y))}
			}
			if !slices.Equal(got[start+2*i:][:2], want) {
				t.Fatalf("%#x by %#x is %#x unsigned and signed, want %#x", x, y, got[start+2*i:][:2], want)
			}
		}
	}
}

func upload[T any](t *testing.T, d *device, numbers []T) backend.Span {
	data, _ := binary.Append(nil, binary.LittleEndian, numbers)
	span := allocate(t, d, len(data))
	require.NoError(t, d.Write(span, data))
	return span
}

func download[T any](t *testing.T, d *device, numbers []T, span backend.Span) {
	data := make([]byte, span.Size)
	require.NoError(t, d.Read(data, span))
	_, _ = binary.Decode(data, binary.LittleEndian, numbers)
}

// A driver knows the range of a thread's ID, and may divide it in fewer bits.
func TestThreadIDDividedByConstants(t *testing.T) {
	d, offsets := open(t, ""), []int{0, 16, 1, 17, 2, 18, 3, 19, 512}
	threads := min(d.adapter.Caps.MaxGroupThreads, 512)
	for _, wide := range []ir.Type{ir.U32, ir.U64} {
		for _, divisor := range []int{3, 7, 31, 65, 217} {
			b := builder(d)
			b.Kernel.GroupSize[0] = threads
			thread, out := b.Position(ir.ThreadID, 0), b.Buffer(false)
			for k, offset := range offsets {
				x := b.OpInt(ir.Add, b.Convert(thread, wide.Elem), offset)
				q := b.OpInt(ir.Div, x, divisor)
				both := b.Add(b.OpInt(ir.Mul, q, 1000), b.Sub(x, b.OpInt(ir.Mul, q, divisor)))
				b.Store(ir.Access{Memory: out, Elem: wide.Elem, Offset: k * threads}, thread, both, nil)
			}
			span := allocate(t, d, wide.Elem.Bytes(len(offsets)*threads))
			require.NoError(t, run(t, d, b, once, span))
			size := wide.Elem.Bits() / 32
			for i, got := range readWords(t, d, span) {
				x := i/size%threads + offsets[i/size/threads]
				if want := []int{x/divisor*1000 + x%divisor, 0}[i%size]; int(got) != want {
					t.Errorf("%v: word %d of the quotient and remainder of %d by %d is %d, want %d", wide, i%size, x, divisor, got, want)
					break
				}
			}
		}
	}
}
