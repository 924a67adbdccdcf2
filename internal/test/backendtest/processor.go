package backendtest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// What only Range kernels have. The right values are worked out here, and not by ir.Eval.

// extremeWords returns words whose bytes are mostly those at which sums of products overflow.
func extremeWords(count int, seed uint64) []uint64 {
	random := rand.New(rand.NewPCG(seed, 4))
	words := make([]uint64, count)
	for i := range words {
		choices := []uint64{0x80808080, 0xffffffff, 0x7f7f7f7f, 0x80008000, 0x7fffffff, uint64(random.Uint32())}
		words[i] = choices[min(random.IntN(9), len(choices)-1)]
	}
	return words
}

// dotOf multiplies the elements of two words, which have the given types.
func dotOf(xType, yType tensor.DType, x, y uint64) (sum int64) {
	element := func(t tensor.DType, word uint64, at int) int64 {
		top := word >> at << (64 - t.Bits())
		if t.IsSigned() {
			return int64(top) >> (64 - t.Bits())
		}
		return int64(top >> (64 - t.Bits()))
	}
	for at := 0; at < 32; at += xType.Bits() {
		sum += element(xType, x, at) * element(yType, y, at)
	}
	return sum
}

func (s suite) dots() {
	const items = 40
	kinds := []struct {
		op   ir.Op
		x, y tensor.DType
		kept uint64 // bits of x
	}{
		{ir.DotS16, tensor.Int16, tensor.Int16, math.MaxUint32},
		{ir.DotU8S8, tensor.Uint8, tensor.Int8, math.MaxUint32},
		{ir.DotS8S8, tensor.Int8, tensor.Int8, math.MaxUint32},
		{ir.DotU7S8, tensor.Uint8, tensor.Int8, 0x7f7f7f7f},
	}
	for _, lanes := range s.Lanes {
		t := ir.I32.WithLanes(lanes)
		rows := [][]uint64{extremeWords(items*lanes, 1), extremeWords(items*lanes, 2), extremeWords(items*lanes, 3)}
		b := s.builder()
		out, in := newTable(b, items), b.Buffer(false) // Loads of it are not shared, so a target can fold each.
		l := forItems(b, items, func(item *ir.Value) {
			for _, kind := range kinds {
				try := func(name string, x, y operand, sum operand) {
					got := b.Op(kind.op, b.Op(ir.And, x.Value, b.Bits(t, kind.kept)), y.Value, sum.Value)
					out.add(fmt.Sprint(kind.op, " ", t, name), item, got, func(row int) uint64 {
						return sum.rows[row] + uint64(dotOf(kind.x, kind.y, x.rows[row]&kind.kept, y.rows[row]))
					})
				}
				v := loadOperands(b, in, t, item, rows...)
				try("", v[0], v[1], v[2])
				v = loadOperands(b, in, t, item, rows...)
				constant := operand{b.Bits(t, 0x80ff7f01), slices.Repeat([]uint64{0x80ff7f01}, items*lanes)}
				try(" by a constant", v[0], constant, v[0])
				try(" of a constant", constant, v[1], v[1])
				try(" by a scalar", v[0], loadSpread(b, in, t, item, rows[0]), v[2])
				try(" of a scalar", loadSpread(b, in, t, item, rows[0]), v[1], v[2])
			}
		})
		s.check(out, l, pack(4, slices.Concat(rows...)))
	}
}

// loadSpread returns element item of a memory that starts with words, in every lane.
func loadSpread(b *ir.Builder, from *ir.Memory, t ir.Type, item *ir.Value, words []uint64) operand {
	spread := operand{Value: b.Splat(b.Load(at(from, t), 1, item, nil), t.Lanes)}
	for row := range words {
		spread.rows = append(spread.rows, words[row/t.Lanes])
	}
	return spread
}

// loadsIntoProducts multiplies by values that are used as soon as they are loaded, and by ones that are overwritten first.
func (s suite) loadsIntoProducts() {
	const items = 6
	for _, scalar := range []ir.Type{ir.F32, ir.F64} {
		t := scalar.WithLanes(s.caps.VectorLanes)
		words := make([]uint64, items*t.Lanes)
		for i := range words {
			words[i] = ir.FloatBits(t.Elem, float64(i))
		}
		b := s.builder()
		out, in, changing := newTable(b, items), b.Buffer(false), b.Buffer(false)
		l := forItems(b, items, func(item *ir.Value) {
			try := func(name string, x operand) {
				out.add(t.String()+name, item, b.Op(ir.FMA, x.Value, b.Int(t, 3), b.Int(t, 1)), func(row int) uint64 {
					return ir.FloatBits(t.Elem, 3*ir.FloatOf(t.Elem, x.rows[row])+1)
				})
			}
			try(" vector", loadOperands(b, in, t, item, words)[0])
			try(" scalar", loadSpread(b, in, t, item, words))
			old := loadOperands(b, changing, t, item, words)[0]
			b.Store(at(changing, t), b.OpInt(ir.Mul, item, t.Lanes), b.Int(t, -1), nil)
			try(" overwritten", old)
		})
		s.check(out, l, pack(sizeOf(t), words), pack(sizeOf(t), words))
	}
}

// longLoop is more turns than a compiled kernel makes without returning to Go.
const longLoop = 1100

// pauses carries more vectors and masks than there are registers through a long loop.
func (s suite) pauses() {
	const vectors, masks = 36, 9
	t := ir.I32.WithLanes(s.caps.VectorLanes)
	b := s.builder()
	out := newTable(b, 1)
	l := forItems(b, 1, func(item *ir.Value) {
		carried := values{item}
		for i := range vectors {
			carried = append(carried, b.OpInt(ir.Add, b.Iota(t), i))
		}
		for i := range masks {
			carried = append(carried, b.OpInt(ir.Lt, b.Iota(t), i))
		}
		carried = b.While(carried, func(carried values) (*ir.Value, values) {
			for i, v := range carried {
				if v.Type.Elem == tensor.Bool {
					carried[i] = b.Op(ir.Not, v)
				} else {
					carried[i] = b.OpInt(ir.Add, v, 1)
				}
			}
			return b.OpInt(ir.Lt, carried[0], longLoop), carried
		})
		for i, v := range carried[1 : 1+vectors] {
			out.addInt(fmt.Sprint("vector ", i), item, v, func(lane int) int { return lane + i + longLoop })
		}
		for i, v := range carried[1+vectors:] {
			out.addInt(fmt.Sprint("mask ", i), item, v, func(lane int) int { return min(max(i-lane, 0), 1) })
		}
	})
	s.check(out, l)
}

func (s suite) tiles() {
	for _, product := range s.caps.TileProducts {
		s.part(fmt.Sprint(product.A, " by ", product.B), func(s suite) {
			s.tilesOf(product, 16, 16, 16, 2)
			s.tilesOf(product, 3, 5, 2, longLoop)
		})
	}
}

// tilesOf adds the product of an m by k tile and a k by n one to some sums, several times over.
func (s suite) tilesOf(product ir.TileProduct, m, n, k, times int) {
	const items, stride = 8, 19
	words := extremeWords(ir.MaxTileRows*stride+items, 5)
	dot := func(x, y uint64) float64 { return float64(dotOf(product.A, product.B, x, y)) }
	if product.Sum == tensor.Float32 { // Small whole numbers, whose sums are exact in any order.
		half := func(word uint64) float64 { return ir.FloatOf(tensor.Float32, word&0xffff<<16) }
		dot = func(x, y uint64) float64 { return half(x)*half(y) + half(x>>16)*half(y>>16) }
		for i := range words {
			words[i] = ir.FloatBits(tensor.Float32, float64(i%7-3)) | ir.FloatBits(tensor.Float32, float64(i%5-1))>>16
		}
	}
	sums := ir.Tile{Register: s.caps.TileRegisters - 1, Rows: m, Words: n}
	left := ir.Tile{Register: 0, Rows: m, Words: k}
	right := ir.Tile{Register: 2, Rows: k, Words: n}
	b := s.builder()
	out, in, scratch := newTable(b, items), b.Buffer(true), b.Local(ir.Shared, 4*m*n)
	l := forItems(b, items, func(item *ir.Value) {
		index := func(x int) *ir.Value { return b.Int(ir.I32, int64(x)) }
		b.TileZero(sums)
		b.TileLoad(left, ir.Access{Memory: in, Elem: tensor.Uint8}, b.OpInt(ir.Mul, item, 4), index(4*stride))
		b.TileLoad(right, ir.Access{Memory: in, Elem: tensor.Int32, Offset: (k - 1) * stride}, item, index(-stride))
		b.While(values{index(1)}, func(turn values) (*ir.Value, values) {
			b.TileMultiply(product, sums, left, right)
			return b.OpInt(ir.Lt, turn[0], times), values{b.OpInt(ir.Add, turn[0], 1)}
		})
		stored := ir.Access{Memory: scratch, Elem: product.Sum}
		b.TileStore(sums, stored, index(0), index(n))
		for row := range m {
			out.add(fmt.Sprint("row ", row, " of ", m), item, b.Load(stored, n, index(row*n), nil), func(i int) uint64 {
				var sum float64
				for step := range k {
					sum += float64(times) * dot(words[i/n+row*stride+step], words[i/n+(k-1-step)*stride+i%n])
				}
				if product.Sum == tensor.Float32 {
					return ir.FloatBits(tensor.Float32, sum)
				}
				return uint64(int64(sum))
			})
		}
	})
	s.check(out, l, pack(4, words))
}
