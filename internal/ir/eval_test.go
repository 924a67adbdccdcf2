package ir

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/weft/weft/tensor"
)

const (
	f32, f64 = tensor.Float32, tensor.Float64
	i32, i64 = tensor.Int32, tensor.Int64
	u32, u64 = tensor.Uint32, tensor.Uint64
	boolean  = tensor.Bool
	nan32    = 0x7fc00000
)

// The right values are those of IEEE 754 and of the instructions' documentation, as bits.
func TestEvalAtEdges(t *testing.T) {
	for _, c := range []struct {
		op         Op
		from, to   tensor.DType
		a, b, want uint64
	}{
		{Div, i32, i32, 0x80000000, 0xffffffff, 0x80000000},
		{Div, i64, i64, 1 << 63, math.MaxUint64, 1 << 63},
		{Div, i32, i32, 0xfffffff9, 2, 0xfffffffd},
		{Div, u32, u32, 7, 0, 0},
		{Rem, i32, i32, 0xfffffff9, 2, 0xffffffff},
		{Rem, i64, i64, 7, 0, 0},
		{Shl, u32, u32, 1, 33, 2},
		{Shr, i32, i32, 0x80000000, 0xffffffff, 0xffffffff},
		{Shr, u64, u64, 1 << 63, 63, 1},
		{Abs, i32, i32, 0x80000000, 0, 0x80000000},
		{LeadingZeros, i32, i32, 0, 0, 32},
		{PopCount, i32, i32, 0xffffffff, 0, 32},
		{Not, boolean, boolean, 1, 0, 0},
		{Lt, u32, boolean, 1, 0x80000000, 1},
		{Lt, i32, boolean, 1, 0x80000000, 0},
		{Ne, f32, boolean, nan32, nan32, 1},
		{Le, f32, boolean, nan32, nan32, 0},
		{Eq, f32, boolean, 0, 0x80000000, 1},
		{RoundEven, f32, f32, 0x40200000, 0, 0x40000000},
		{Ceil, f32, f32, 0xbf000000, 0, 0x80000000},
		{Convert, f32, i32, nan32, 0, 0},
		{Convert, f32, i32, 0x4f000000, 0, 0x7fffffff},
		{Convert, f32, u32, 0xbf800000, 0, 0},
		{Convert, f32, u64, 0x5f000000, 0, 1 << 63},
		{Convert, f32, boolean, 0x80000000, 0, 0},
		{Convert, i32, u64, 0xffffffff, 0, math.MaxUint64},
		{Convert, u32, i64, 0xffffffff, 0, 0xffffffff},
		{Convert, i64, f32, 1<<60 + 1<<36 + 1, 0, 0x5d800001}, // wrong if rounded through float64
		{Convert, u64, f64, math.MaxUint64, 0, 0x43f0000000000000},
		{ToHalf, f32, u32, 0x477ff000, 0, 0x7c00},
		{ToHalf, f32, u32, 0x33000000, 0, 0},
		{ToHalf, f32, u32, 0x33c00000, 0, 2},
		{FromHalf, u32, f32, 0x10001, 0, 0x33800000},
	} {
		if got := Eval(c.op, c.from, c.to, c.a, c.b, 0); got != c.want {
			t.Errorf("%s of %v %#x, %#x is %#x, want %#x", c.op, c.from, c.a, c.b, got, c.want)
		}
	}
	for _, op := range []Op{Min, Max} {
		if x := FloatOf(f32, Eval(op, f32, f32, 0xff800000, nan32, 0)); !math.IsNaN(x) {
			t.Errorf("%s of -Inf and NaN is %v", op, x)
		}
	}
}

func TestFMARoundsOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20000 {
		// Short factors and a tiny addend land just beside ties.
		a, b := float64(random.IntN(1<<13)), float64(random.IntN(1<<13))
		c := float64(float32(math.Ldexp(random.NormFloat64(), -random.IntN(60))))
		sum := new(big.Float).SetPrec(200)
		want, _ := sum.Add(big.NewFloat(a*b), big.NewFloat(c)).Float32()
		if got := FloatOf(f32, Eval(FMA, f32, f32, FloatBits(f32, a), FloatBits(f32, b), FloatBits(f32, c))); got != float64(want) {
			t.Fatalf("%v*%v + %v is %v, want %v", a, b, c, got, want)
		}
	}
}

func TestMulHi(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for _, elem := range []tensor.DType{i32, u32, i64, u64} {
		wide := func(x uint64) *big.Int {
			if elem.IsSigned() {
				return big.NewInt(IntOf(elem, x))
			}
			return new(big.Int).SetUint64(x)
		}
		for range 200 {
			a, b := random.Uint64()&widthMask(elem), random.Uint64()&widthMask(elem)
			want := new(big.Int).Mul(wide(a), wide(b))
			if got := Eval(MulHi, elem, elem, a, b, 0); wide(got).Cmp(want.Rsh(want, uint(elem.Bits()))) != 0 {
				t.Fatalf("the upper half of %v %#x*%#x is %#x, want %#x", elem, a, b, got, want)
			}
		}
	}
}

func TestNarrowAndWiden(t *testing.T) {
	for _, c := range []struct {
		elem                  tensor.DType
		value, stored, loaded uint64
	}{
		{tensor.BFloat16, 0x3f808000, 0x3f80, 0x3f800000},
		{tensor.BFloat16, 0x3f818000, 0x3f82, 0x3f820000},
		{tensor.BFloat16, 0x7f800001, 0x7fc0, nan32},
		{tensor.Float16, 0xc0200000, 0xc100, 0xc0200000},
		{tensor.Int8, 0x180, 0x80, 0xffffff80},
		{tensor.Uint16, 0x18000, 0x8000, 0x8000},
	} {
		if stored, loaded := Narrow(c.elem, c.value), Widen(c.elem, c.stored); stored != c.stored || loaded != c.loaded {
			t.Errorf("%#x as %v is stored as %#x and loaded as %#x, want %#x and %#x", c.value, c.elem, stored, loaded, c.stored, c.loaded)
		}
	}
}
