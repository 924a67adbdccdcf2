package backendtest

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/tensor"
)

var (
	chainCount = flag.Int("chains", 40, "how many random chains of integer arithmetic to try in each width")
	chainSeed  = flag.Uint64("chainseed", 2, "the seed of those chains")
)

// Chains compares chains of integer arithmetic with Go's own. Compilers that get each
// operation right have gone wrong in combining them, above all in 64 bits, which GPUs emulate.
func Chains(t *testing.T, device backend.Device) {
	s := suite{T: t, device: device, caps: device.Adapter().Caps}
	s.part("int32", func(s suite) { tryChains(s, tensor.Int32, links[int32](tensor.Int32, tensor.Uint32)) })
	s.part("int64", func(s suite) { tryChains(s, tensor.Int64, links[int64](tensor.Int64, tensor.Uint64)) })
}

// A chain is written as links with their operands: a number, a column from x0 to x3 or its negation,
// or y, which an item's two rows share. These probe faults of NVIDIA's driver 580, and the last one of Mesa 22.
var knownChains = []string{
	"floored:7", "div:-2 add:-3", "into:x0 into:x1", "rem:x3 sign:0", "count:x2 wide:x3", "order:x1 wide:x0", "wide:x0 compare:-1",
	"rem:x3 and:1 mul:-4", "mul:x2 and:1 div:x3 rem:x1", "compare:x2 flip:0 float:0 wide:x2 into:y", "abs:0 compare:y flip:0 wide:x3",
	"abs:0 lesser:0", "abs:0 min:0", "neg:0 abs:0 neg:0 max:-1", "flip:0 abs:0 neg:0 lesser:-1 neg:0",
	"single:y compare:y flip:0", "mul:x1 single:x0 compare:x0 flip:0", "xor:-1 sign:0 single:y div:x1", "and:0 compare:x2 flip:0 single:y",
	"ones:-1 single:x2 shl:-3 count:-4", "double:0 shl:-8 count:-6 double:x1 lesser:x0 sign:1",
	"single:x2 shl:2 below:-4", "shl:1 below:-4 single:x1", "shl:1 count:0 single:x1", "abs:-1 and:1 mul:y rest:x3 single:x2",
	"single:x1 and:1 mul:-4", "mul:x2 rest:2 mul:y into:x2 single:x2", "mul:x2 shl:-1 shr:-1 mul:x1 div:x3 single:x2",
	"max:x1 neg:0 lesser:x2 lesser:x0 below:0 double:x1 single:x1",
	"neg:0 max:-x1 max:x2", "mul:-1 min:-x1 lesser:x2", "from:0 greater:-x1 greater:x2", "max:-x0 max:x1", "add:x1 from:x1 max:-x2 max:x3",
	"floored:y word:0 sign:0 ones:0",
}

func randomChain[T integer](links []link[T], number int) string {
	random := rand.New(rand.NewPCG(*chainSeed, uint64(number)))
	chain := make([]string, 1+random.IntN(8))
	for i := range chain {
		operands := []string{"x0", "x1", "x2", "x3", "y", fmt.Sprint("-x", random.IntN(4)), fmt.Sprint(random.IntN(16) - 8), fmt.Sprint(random.IntN(3) - 1)}
		chain[i] = links[random.IntN(len(links))].name + ":" + operands[random.IntN(len(operands))]
	}
	return strings.Join(chain, " ")
}

const chainRows, chainColumns = 512, 4

func tryChains[T integer](s suite, elem tensor.DType, links []link[T]) {
	random := rand.New(rand.NewPCG(1, 1))
	edges := []int64{math.MinInt64, math.MaxInt64, 1 << 31, -1 << 31, 1<<32 - 1, 1 << 32, -1 << 32, 0x123456789abcdef}
	numbers := make([]uint64, chainRows*chainColumns)
	for i := range numbers {
		if numbers[i] = uint64(random.IntN(16) - 8); i%chainRows >= chainRows/2 && random.IntN(2) == 0 {
			numbers[i] += uint64(edges[random.IntN(len(edges))])
		}
	}
	if s.caps.NoFloat64 {
		links = slices.DeleteFunc(links, func(l link[T]) bool { return l.name == "double" })
	}
	all := slices.Clone(knownChains)
	for number := range *chainCount {
		all = append(all, randomChain(links, number))
	}
	size, given := elem.Bytes(1), s.upload(pack(elem.Bytes(1), numbers))
	for _, chain := range all {
		s.part(chain, func(s suite) {
			l, want := buildChain(s.builder(), elem, links, chain, numbers)
			out := s.allocate(size*chainRows, backend.OnDevice)
			s.must(s.record(s.load(l, given, out)).Run(s.Context()))
			data := s.download(out)
			for i := range want {
				if got := T(word(data, size, i)); got != want[i] {
					at := func(column int) T { return T(numbers[column*chainRows+i]) }
					s.Fatalf("the row %d %d %d %d gives %d, want %d", at(0), at(1), at(2), at(3), got, want[i])
				}
			}
		})
	}
}

// buildChain returns a kernel that applies a chain to the first column of numbers, and what it should store.
func buildChain[T integer](b *ir.Builder, elem tensor.DType, links []link[T], chain string, numbers []uint64) (launch, []T) {
	in, out, want := ir.Access{Memory: b.Buffer(true), Elem: elem}, ir.Access{Memory: b.Buffer(false), Elem: elem}, make([]T, chainRows)
	for i := range want {
		want[i] = T(numbers[i])
	}
	return forItems(b, chainRows/2, func(item *ir.Value) {
		row := b.OpInt(ir.Mul, item, 2) // An item has two rows, for a driver may confuse steps that look alike.
		column := func(c int) *ir.Value { return b.Load(in, 2, b.OpInt(ir.Add, row, c*chainRows), nil) }
		x := column(0)
		for text := range strings.FieldsSeq(chain) {
			name, second, _ := strings.Cut(text, ":")
			l, c := links[slices.IndexFunc(links, func(l link[T]) bool { return l.name == name })], int(second[len(second)-1]-'0')
			y, operand := b.Splat(b.Extract(column(1), 0), 2), func(i int) T { return T(numbers[chainRows+i&^1]) }
			if n, err := strconv.Atoi(second); err == nil {
				y, operand = b.Int(x.Type, int64(n)), func(int) T { return T(n) }
			} else if second[0] == 'x' {
				y, operand = column(c), func(i int) T { return T(numbers[c*chainRows+i]) }
			} else if second[0] == '-' {
				y, operand = b.Op(ir.Neg, column(c)), func(i int) T { return -T(numbers[c*chainRows+i]) }
			}
			x = l.build(b, x, y)
			for i := range want {
				want[i] = l.want(want[i], operand(i))
			}
		}
		b.Store(out, row, x, nil)
	}), want
}
