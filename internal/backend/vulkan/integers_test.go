package vulkan

import (
	"cmp"
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weft/weft/internal/backend"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

var chains = flag.Int("chains", 40, "how many random chains of integer arithmetic to try in each width")

type integer interface{ int32 | int64 }

type step = func(b *ir.Builder, x, y *ir.Value) *ir.Value

// link is a step of a chain, as kernel IR and as Go. x is the chain's value so far.
type link[T integer] struct {
	name  string
	build step
	want  func(x, y T) T
}

func instruction(op ir.Op) step {
	return func(b *ir.Builder, x, y *ir.Value) *ir.Value { return b.Op(op, []*ir.Value{x, y}[:op.Arity()]...) }
}

// Kernel IR's quotient and remainder are zero for a divisor of zero.
func remainder[T integer](x, y T) T { return x % cmp.Or(y, 1) }

func quotient[T integer | uint64](x, y T) T {
	if y == 0 {
		return 0
	}
	return x / y
}

func threeWay(b *ir.Builder, x, y *ir.Value) *ir.Value {
	return b.Select(b.Op(ir.Lt, y, x), b.Int(x.Type, 1), b.Select(b.Op(ir.Lt, x, y), b.Int(x.Type, -1), b.Int(x.Type, 0)))
}

// ratio goes through a float and back.
func ratio(float tensor.DType) step {
	return func(b *ir.Builder, x, y *ir.Value) *ir.Value {
		q := b.Op(ir.Div, b.Convert(x, float), b.Convert(b.OpInt(ir.Or, b.OpInt(ir.And, y, 7), 1), float))
		return b.Convert(b.OpInt(ir.Max, b.OpInt(ir.Min, q, 1e9), -1e9), x.Type.Elem)
	}
}

func links[T integer](signed, unsigned tensor.DType) []link[T] {
	width := signed.Bits()
	natural := func(x T) uint64 { return uint64(x) << (64 - width) >> (64 - width) }
	abs, compare := func(x, _ T) T { return max(x, -x) }, func(x, y T) T { return T(cmp.Compare(x, y)) }
	return []link[T]{
		{"abs", instruction(ir.Abs), abs},
		{"neg", instruction(ir.Neg), func(x, _ T) T { return -x }},
		{"add", instruction(ir.Add), func(x, y T) T { return x + y }},
		{"sub", instruction(ir.Sub), func(x, y T) T { return x - y }},
		{"mul", instruction(ir.Mul), func(x, y T) T { return x * y }},
		{"min", instruction(ir.Min), func(x, y T) T { return min(x, y) }},
		{"max", instruction(ir.Max), func(x, y T) T { return max(x, y) }},
		{"xor", instruction(ir.Xor), func(x, y T) T { return x ^ y }},
		{"and", instruction(ir.And), func(x, y T) T { return x & y }},
		{"shl", instruction(ir.Shl), func(x, y T) T { return x << (y & T(width-1)) }},
		{"shr", instruction(ir.Shr), func(x, y T) T { return x >> (y & T(width-1)) }},
		{"ones", instruction(ir.PopCount), func(x, _ T) T { return T(bits.OnesCount64(natural(x))) }},
		{"rem", instruction(ir.Rem), remainder[T]},
		{"div", instruction(ir.Div), quotient[T]},
		{"into", func(b *ir.Builder, x, y *ir.Value) *ir.Value { return b.Op(ir.Div, y, x) }, func(x, y T) T { return quotient(y, x) }},
		{"rest", func(b *ir.Builder, x, y *ir.Value) *ir.Value { // as an index is taken apart
			return b.Sub(x, b.Mul(b.Bitcast(b.Op(ir.Div, b.Bitcast(x, unsigned), b.Bitcast(y, unsigned)), signed), y))
		}, func(x, y T) T { return x - T(quotient(natural(x), natural(y)))*y }},
		{"wide", func(b *ir.Builder, x, y *ir.Value) *ir.Value {
			return b.Convert(b.Op(ir.Div, b.OpInt(ir.Shl, b.Convert(x, tensor.Int64), 20), b.Convert(y, tensor.Int64)), signed)
		}, func(x, y T) T { return T(quotient(int64(x)<<20, int64(y))) }},
		{"floored", func(b *ir.Builder, x, y *ir.Value) *ir.Value {
			r := b.Op(ir.Rem, x, y)
			return b.Select(b.Op(ir.And, b.OpInt(ir.Ne, r, 0), b.Op(ir.Ne, b.OpInt(ir.Lt, r, 0), b.OpInt(ir.Lt, y, 0))), b.Add(r, y), r)
		}, func(x, y T) T {
			if r := remainder(x, y); r != 0 && r < 0 != (y < 0) {
				return r + y
			}
			return remainder(x, y)
		}},
		{"float", func(b *ir.Builder, x, _ *ir.Value) *ir.Value {
			return b.Convert(b.OpInt(ir.Mul, b.Convert(b.OpInt(ir.Max, b.OpInt(ir.Min, x, 4), -4), tensor.Float32), 3), signed)
		}, func(x, _ T) T { return 3 * max(min(x, 4), -4) }},
		{"single", ratio(tensor.Float32), func(x, y T) T { return T(max(min(float32(x)/float32(y&7|1), 1e9), -1e9)) }},
		{"double", ratio(tensor.Float64), func(x, y T) T { return T(max(min(float64(x)/float64(y&7|1), 1e9), -1e9)) }},
		{"word", func(b *ir.Builder, x, _ *ir.Value) *ir.Value {
			return b.Convert(b.Convert(x, tensor.Int32), signed)
		}, func(x, _ T) T { return T(int32(x)) }},
		{"lesser", func(b *ir.Builder, x, y *ir.Value) *ir.Value { return b.Select(b.Op(ir.Lt, x, y), x, y) }, func(x, y T) T { return min(x, y) }},
		{"flip", func(b *ir.Builder, x, _ *ir.Value) *ir.Value {
			return b.Select(b.OpInt(ir.Lt, x, 0), b.Op(ir.Neg, x), x)
		}, abs},
		{"sign", func(b *ir.Builder, x, _ *ir.Value) *ir.Value { return threeWay(b, x, b.Int(x.Type, 0)) }, func(x, _ T) T { return compare(x, 0) }},
		{"compare", threeWay, compare},
		{"order", func(b *ir.Builder, x, y *ir.Value) *ir.Value {
			return b.Select(b.Op(ir.Eq, x, y), b.Int(x.Type, 0), b.Select(b.Op(ir.Le, x, y), b.Int(x.Type, -1), b.Int(x.Type, 1)))
		}, compare},
		{"count", func(b *ir.Builder, x, y *ir.Value) *ir.Value {
			return b.Sub(b.Convert(b.Op(ir.Lt, y, x), signed), b.Convert(b.Op(ir.Lt, x, y), signed))
		}, compare},
		{"weigh", func(b *ir.Builder, x, y *ir.Value) *ir.Value {
			return b.Convert(b.Sub(b.Convert(b.Op(ir.Lt, y, x), tensor.Float32), b.Convert(b.Op(ir.Lt, x, y), tensor.Float32)), signed)
		}, compare},
		{"direct", func(b *ir.Builder, x, y *ir.Value) *ir.Value {
			return b.Select(b.Op(ir.Lt, x, y), b.Int(x.Type, -1), b.Convert(b.Op(ir.Ne, x, y), signed))
		}, compare},
		{"below", func(b *ir.Builder, x, y *ir.Value) *ir.Value { return b.Convert(b.Op(ir.Lt, x, y), signed) }, func(x, y T) T { return max(compare(y, x), 0) }},
		{"truth", func(b *ir.Builder, x, _ *ir.Value) *ir.Value {
			return b.Convert(b.Convert(x, tensor.Bool), signed)
		}, func(x, _ T) T { return compare(x, 0) & 1 }},
	}
}

// Drivers that get each operation right have gone wrong in combining them, above all in 64 bits, which GPUs emulate.
func TestChainsOfIntegerArithmetic(t *testing.T) {
	t.Run("int32", func(t *testing.T) { tryChains(t, tensor.Int32, links[int32](tensor.Int32, tensor.Uint32)) })
	t.Run("int64", func(t *testing.T) { tryChains(t, tensor.Int64, links[int64](tensor.Int64, tensor.Uint64)) })
}

// A chain is written as links with their operands: a number, a column from x0 to x3, or y, which a thread's two rows share.
// These went wrong on NVIDIA's driver 580, and the last on Mesa 22.
var knownChains = []string{
	"floored:7", "div:-2 add:-3", "into:x0 into:x1", "rem:x3 sign:0", "count:x2 wide:x3", "order:x1 wide:x0", "wide:x0 compare:-1",
	"rem:x3 and:1 mul:-4", "mul:x2 and:1 div:x3 rem:x1", "compare:x2 flip:0 float:0 wide:x2 into:y", "abs:0 compare:y flip:0 wide:x3",
	"abs:0 lesser:0", "abs:0 min:0", "neg:0 abs:0 neg:0 max:-1", "flip:0 abs:0 neg:0 lesser:-1 neg:0",
	"single:y compare:y flip:0", "mul:x1 single:x0 compare:x0 flip:0", "xor:-1 sign:0 single:y div:x1", "and:0 compare:x2 flip:0 single:y",
	"ones:-1 single:x2 shl:-3 count:-4", "double:0 shl:-8 count:-6 double:x1 lesser:x0 sign:1",
	"floored:y word:0 sign:0 ones:0",
}

func randomChain[T integer](links []link[T], seed int) string {
	random := rand.New(rand.NewPCG(2, uint64(seed)))
	chain := make([]string, 1+random.IntN(6))
	for i := range chain {
		operands := []string{"x0", "x1", "x2", "x3", "y", fmt.Sprint(random.IntN(16) - 8), fmt.Sprint(random.IntN(3) - 1)}
		chain[i] = links[random.IntN(len(links))].name + ":" + operands[random.IntN(len(operands))]
	}
	return strings.Join(chain, " ")
}

func tryChains[T integer](t *testing.T, elem tensor.DType, links []link[T]) {
	const rows, columns, threads = 512, 4, 64
	d, random := open(t, ""), rand.New(rand.NewPCG(1, 1))
	edges := []int64{math.MinInt64, math.MaxInt64, 1 << 31, -1 << 31, 1<<32 - 1, 1 << 32, -1 << 32, 0x123456789abcdef}
	numbers := make([]T, rows*columns)
	for i := range numbers {
		if numbers[i] = T(random.IntN(16) - 8); i%rows >= rows/2 && random.IntN(2) == 0 {
			numbers[i] += T(edges[random.IntN(len(edges))])
		}
	}
	given := upload(t, d, numbers)
	if !d.target.Float64 {
		links = slices.DeleteFunc(links, func(l link[T]) bool { return l.name == "double" })
	}
	all := slices.Clone(knownChains)
	for seed := range *chains {
		all = append(all, randomChain(links, seed))
	}
	for _, chain := range all {
		t.Run(chain, func(t *testing.T) {
			b := builder(d)
			b.Kernel.GroupSize[0] = threads
			in, thread := ir.Access{Memory: b.Buffer(true), Elem: elem}, b.Add(b.OpInt(ir.Mul, b.Position(ir.GroupID, 0), threads), b.Position(ir.ThreadID, 0))
			row := b.OpInt(ir.Mul, thread, 2) // A thread has two rows, for a driver may confuse steps that look alike.
			column := func(c int) *ir.Value { return b.Load(in, 2, b.OpInt(ir.Add, row, c*rows), nil) }
			x, want := column(0), slices.Clone(numbers[:rows])
			for text := range strings.FieldsSeq(chain) {
				name, second, _ := strings.Cut(text, ":")
				l := links[slices.IndexFunc(links, func(l link[T]) bool { return l.name == name })]
				y, operand := b.Splat(b.Extract(column(1), 0), 2), func(i int) T { return numbers[rows+i&^1] }
				if n, err := strconv.Atoi(second); err == nil {
					y, operand = b.Int(x.Type, int64(n)), func(int) T { return T(n) }
				} else if c, err := strconv.Atoi(second[1:]); err == nil {
					y, operand = column(c), func(i int) T { return numbers[c*rows+i] }
				}
				x = l.build(b, x, y)
				for i := range want {
					want[i] = l.want(want[i], operand(i))
				}
			}
			b.Store(ir.Access{Memory: b.Buffer(false), Elem: elem}, row, x, nil)
			out, got := allocate(t, d, elem.Bytes(rows)), make([]T, rows)
			must(t, run(t, d, b, [3]int{rows / 2 / threads, 1, 1}, given, out))
			download(t, d, got, out)
			for i := range want {
				if got[i] != want[i] {
					t.Fatalf("the row %d %d %d %d gives %d, want %d", numbers[i], numbers[rows+i], numbers[2*rows+i], numbers[3*rows+i], got[i], want[i])
				}
			}
		})
	}
}

// NVIDIA's form of division also runs on a software driver here.
func TestLongDivisionWithoutTheDrivers(t *testing.T) {
	const count = 1 << 14
	d, random := open(t, ""), rand.New(rand.NewPCG(1, 1))
	d.target.MisdividesLongs = true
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
	must(t, run(t, d, b, [3]int{count, 1, 1}, span))
	download(t, d, got, span)
	for start := 0; start < len(rows); start += width {
		for i, y := range append([]uint64{rows[start+1]}, constants...) {
			x := rows[start]
			if want := []uint64{quotient(x, y), uint64(quotient(int64(x), int64(y)))}; !slices.Equal(got[start+2*i:][:2], want) {
				t.Fatalf("%#x by %#x is %#x unsigned and signed, want %#x", x, y, got[start+2*i:][:2], want)
			}
		}
	}
}

func upload[T any](t *testing.T, d *device, numbers []T) backend.Span {
	data, _ := binary.Append(nil, binary.LittleEndian, numbers)
	span := allocate(t, d, len(data))
	must(t, d.Write(span, data))
	return span
}

func download[T any](t *testing.T, d *device, numbers []T, span backend.Span) {
	data := make([]byte, span.Size)
	must(t, d.Read(data, span))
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
