package vulkan

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

var chains = flag.Int("chains", 40, "how many random chains of 64-bit arithmetic to try")

// link is a step of a chain, as kernel IR and as Go. x is the chain's value so far.
type link struct {
	name  string
	build func(b *ir.Builder, x, y *ir.Value) *ir.Value
	want  func(x, y int64) int64
}

func instruction(op ir.Op) func(*ir.Builder, *ir.Value, *ir.Value) *ir.Value {
	return func(b *ir.Builder, x, y *ir.Value) *ir.Value { return b.Op(op, []*ir.Value{x, y}[:op.Arity()]...) }
}

// Kernel IR's quotient and remainder are zero for a divisor of zero.
func remainder(x, y int64) int64 { return x % cmp.Or(y, 1) }

func quotient[T int64 | uint64](x, y T) T {
	if y == 0 {
		return 0
	}
	return x / y
}

var links = []link{
	{"abs", instruction(ir.Abs), func(x, _ int64) int64 { return max(x, -x) }},
	{"neg", instruction(ir.Neg), func(x, _ int64) int64 { return -x }},
	{"add", instruction(ir.Add), func(x, y int64) int64 { return x + y }},
	{"sub", instruction(ir.Sub), func(x, y int64) int64 { return x - y }},
	{"mul", instruction(ir.Mul), func(x, y int64) int64 { return x * y }},
	{"min", instruction(ir.Min), func(x, y int64) int64 { return min(x, y) }},
	{"max", instruction(ir.Max), func(x, y int64) int64 { return max(x, y) }},
	{"shr", instruction(ir.Shr), func(x, y int64) int64 { return x >> (y & 63) }},
	{"rem", instruction(ir.Rem), remainder},
	{"div", instruction(ir.Div), quotient[int64]},
	{"into", func(b *ir.Builder, x, y *ir.Value) *ir.Value { return b.Op(ir.Div, y, x) }, func(x, y int64) int64 { return quotient(y, x) }},
	{"rest", func(b *ir.Builder, x, y *ir.Value) *ir.Value { // as an index is taken apart
		return b.Sub(x, b.Mul(b.Bitcast(b.Op(ir.Div, b.Bitcast(x, tensor.Uint64), b.Bitcast(y, tensor.Uint64)), tensor.Int64), y))
	}, func(x, y int64) int64 { return x - int64(quotient(uint64(x), uint64(y)))*y }},
	{"float", func(b *ir.Builder, x, _ *ir.Value) *ir.Value {
		return b.Convert(b.Convert(b.OpInt(ir.Max, b.OpInt(ir.Min, x, 4), -4), tensor.Float32), tensor.Int64)
	}, func(x, _ int64) int64 { return max(min(x, 4), -4) }},
	{"lesser", func(b *ir.Builder, x, y *ir.Value) *ir.Value { return b.Select(b.Op(ir.Lt, x, y), x, y) }, func(x, y int64) int64 { return min(x, y) }},
	{"flip", func(b *ir.Builder, x, _ *ir.Value) *ir.Value {
		return b.Select(b.OpInt(ir.Lt, x, 0), b.Op(ir.Neg, x), x)
	}, func(x, _ int64) int64 { return max(x, -x) }},
	{"sign", func(b *ir.Builder, x, _ *ir.Value) *ir.Value {
		zero := b.Int(x.Type, 0)
		return b.Select(b.Op(ir.Lt, zero, x), b.Int(x.Type, 1), b.Select(b.Op(ir.Lt, x, zero), b.Int(x.Type, -1), zero))
	}, func(x, _ int64) int64 { return int64(cmp.Compare(x, 0)) }},
	{"floored", func(b *ir.Builder, x, y *ir.Value) *ir.Value {
		r := b.Op(ir.Rem, x, y)
		return b.Select(b.Op(ir.And, b.OpInt(ir.Ne, r, 0), b.Op(ir.Ne, b.OpInt(ir.Lt, r, 0), b.OpInt(ir.Lt, y, 0))), b.Add(r, y), r)
	}, func(x, y int64) int64 {
		if r := remainder(x, y); r != 0 && r < 0 != (y < 0) {
			return r + y
		}
		return remainder(x, y)
	}},
}

// GPUs have no 64-bit integers, and drivers that get each operation right have gone wrong in combining them.
func TestChainsOfLongArithmetic(t *testing.T) {
	const rows, columns = 512, 4
	d, random := open(t, ""), rand.New(rand.NewPCG(1, 1))
	edges := []int64{math.MinInt64, math.MaxInt64, 1 << 31, -1 << 31, 1<<32 - 1, 1 << 32, -1 << 32, 0x123456789abcdef}
	numbers, words := make([]int64, rows*columns), []uint32{}
	for i := range numbers {
		if numbers[i] = random.Int64N(16) - 8; i%rows >= rows/2 && random.IntN(2) == 0 {
			numbers[i] += edges[random.IntN(len(edges))]
		}
		words = append(words, uint32(numbers[i]), uint32(numbers[i]>>32))
	}
	given := allocate(t, d, 8*len(numbers), words...)
	for seed := range *chains {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, b := rand.New(rand.NewPCG(2, uint64(seed))), builder(d)
			b.Kernel.GroupSize[0] = 64
			in, thread := ir.Access{Memory: b.Buffer(true), Elem: tensor.Int64}, b.Add(b.OpInt(ir.Mul, b.Position(ir.GroupID, 0), 64), b.Position(ir.ThreadID, 0))
			row := b.OpInt(ir.Mul, thread, 2) // A thread has two rows, for a driver may confuse steps that look alike.
			column := func(c int) *ir.Value { return b.Load(in, 2, b.OpInt(ir.Add, row, c*rows), nil) }
			x, want, text := column(0), slices.Clone(numbers[:rows]), "x0"
			for range 1 + random.IntN(6) {
				l, c, constant := links[random.IntN(len(links))], random.IntN(columns+3), random.Int64N(16)-8
				y, operand, name := b.Int(x.Type, constant), func(int) int64 { return constant }, fmt.Sprint(constant)
				if c < columns {
					y, operand, name = column(c), func(i int) int64 { return numbers[c*rows+i] }, fmt.Sprint("x", c)
				} else if c == columns {
					y, operand, name = b.Splat(b.Extract(column(1), 0), 2), func(i int) int64 { return numbers[rows+i&^1] }, "the first row's x1"
				}
				x, text = l.build(b, x, y), fmt.Sprintf("%s.%s(%s)", text, l.name, name)
				for i := range want {
					want[i] = l.want(want[i], operand(i))
				}
			}
			b.Store(ir.Access{Memory: b.Buffer(false), Elem: tensor.Int64}, row, x, nil)
			out := allocate(t, d, 8*rows)
			if err := run(t, d, b, [3]int{rows / 2 / 64, 1, 1}, given, out); err != nil {
				t.Fatalf("%s: %v", text, err)
			}
			got := readWords(t, d, out)
			for i := range want {
				if x := int64(got[2*i]) | int64(got[2*i+1])<<32; x != want[i] {
					t.Fatalf("%s of %d %d %d %d is %d, want %d", text, numbers[i], numbers[rows+i], numbers[2*rows+i], numbers[3*rows+i], x, want[i])
				}
			}
		})
	}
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
			must(t, run(t, d, b, once, span))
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
