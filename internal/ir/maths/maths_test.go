package maths

import (
	endian "encoding/binary"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/interp"
)

// allowed repeats the table in the package's documentation.
var allowed = map[Func]uint64{
	FMod: 0, Exp: 1, Exp2: 1, Log: 1, Log1p: 1, Pow: 1, Cosh: 1, Erf: 1, Rsqrt: 1, Expm1: 2, Log2: 2, Sin: 2, Cos: 2, Asin: 2, Acos: 2,
	Atan: 2, Atan2: 2, Sinh: 2, Tanh: 2, Asinh: 2, Acosh: 2, Atanh: 2, Sigmoid: 2, Tan: 4,
}

// run computes f of each row of args.
func run(t *testing.T, f Func, elem ir.Type, caps ir.Capabilities, args [][]float64) []float64 {
	const lanes = 24 // no power of two, to take that path too
	b := ir.NewBuilder(string(f), ir.Range, caps)
	size := elem.Elem.Bytes(1)
	buffers := make([][]byte, len(args[0])+1)
	for i := range buffers {
		buffers[i] = make([]byte, (len(args)+lanes)*size+8)
	}
	for row, values := range args {
		for i, x := range values {
			endian.LittleEndian.PutUint64(buffers[i][row*size:], ir.FloatBits(elem.Elem, x))
		}
	}

	b.Each(b.Int(ir.I32, 0), b.Int(ir.I32, int64(len(args))), lanes, func(i *ir.Value) {
		var operands []*ir.Value
		for range args[0] {
			operands = append(operands, b.Load(ir.Access{Memory: b.Buffer(true), Elem: elem.Elem}, lanes, i, nil))
		}
		b.Store(ir.Access{Memory: b.Buffer(false), Elem: elem.Elem}, i, Call(b, f, operands...), nil)
	})
	program, err := interp.Compile(b.Finish(), caps, nil)
	if err == nil {
		err = program.Run(buffers, 0, 1, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	results := make([]float64, len(args))
	for row := range results {
		results[row] = ir.FloatOf(elem.Elem, endian.LittleEndian.Uint64(buffers[len(args[0])][row*size:]))
	}
	return results
}

func check(t *testing.T, f Func, elem ir.Type, caps ir.Capabilities, args [][]float64, want []float64, limit uint64) {
	t.Helper()
	worst, at := uint64(0), 0
	got := run(t, f, elem, caps, args)
	for row := range got {
		a, b := ir.FloatBits(elem.Elem, got[row]), ir.FloatBits(elem.Elem, want[row])
		underflows := f == Sigmoid && got[row] == 0 && want[row] < 0x1p-126
		if apart := max(a, b) - min(a, b); apart > worst && !underflows && (!math.IsNaN(got[row]) || !math.IsNaN(want[row])) {
			worst, at = apart, row
		}
	}
	t.Logf("%s %v: %d ULPs", f, elem, worst)
	if worst > limit {
		t.Errorf("%s%v in %v is %g, want %g: %d ULPs apart, and %d are allowed", f, args[at], elem, got[at], want[at], worst, limit)
	}
}

// cases pairs up values for a function of two arguments, and asks package math for the results.
func cases(f Func, xs []float64, partners int) (args [][]float64, want []float64) {
	for i, x := range xs {
		if _, ok := unary[f]; ok {
			args = append(args, []float64{x})
			continue
		}
		for j := range partners {
			args = append(args, []float64{x, xs[(i*7+j)%len(xs)]})
		}
	}
	for _, row := range args {
		want = append(want, Eval(f, row...))
	}
	return args, want
}

func specials() (xs []float64) {
	for _, x := range []float64{0, 1, 2, 3, 0.5, math.Inf(1), math.NaN()} {
		xs = append(xs, x, -x)
	}
	return xs
}

func TestFloat32OverItsRange(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	xs := []float64{math.MaxFloat32, math.SmallestNonzeroFloat32, 0x1.62e42ep6, 0x1.62e43p6, 0x1.65a9f8p6, 0x1.f37c8ap95}
	for range 6000 {
		for _, x := range []float64{
			float64(math.Float32frombits(random.Uint32())), random.NormFloat64(), 1 + random.NormFloat64()/64,
			random.NormFloat64() * 5, random.NormFloat64() * 60, float64(random.IntN(30000)) * math.Pi / 2,
		} {
			xs = append(xs, float64(float32(x)))
		}
	}
	for f, limit := range allowed {
		args, want := cases(f, xs, 1)
		check(t, f, ir.F32, ir.Capabilities{NoFloat64: true, NoInt64: true}, args, want, limit)
		check(t, f, ir.F32, ir.Capabilities{SplitsFMA: true}, args, want, limit)
	}
	for _, f := range []Func{Exp, Exp2, Tanh, Sigmoid, Erf, Rsqrt} {
		args, want := cases(f, append(xs, specials()...), 1)
		check(t, f, ir.F32, ir.Capabilities{Estimates: true}, args, want, allowed[f]+1)
		check(t, f, ir.F32, ir.Capabilities{Estimates: true, SplitsFMA: true}, args, want, allowed[f]+1)
	}
}

func TestSoftmaxExp(t *testing.T) {
	args, want := [][]float64{{0}, {math.NaN()}}, []float64{1, math.NaN()}
	for x := float32(-1e-3); x > -86; x *= 1.01 {
		args, want = append(args, []float64{float64(x)}), append(want, math.Exp(float64(x)))
	}
	check(t, SoftmaxExp, ir.F64, ir.Capabilities{}, args, want, 1)
	for _, x := range []float64{-88, -100, -1e4, math.Inf(-1)} {
		args, want = append(args, []float64{x}), append(want, 0)
	}
	check(t, SoftmaxExp, ir.F32, ir.Capabilities{}, args, want, 1)
}

func TestSpecialValues(t *testing.T) {
	for f, limit := range allowed {
		args, want := cases(f, specials(), len(specials()))
		check(t, f, ir.F32, ir.Capabilities{}, args, want, limit)
		check(t, f, ir.F64, ir.Capabilities{}, args, want, limit)
	}
}

func TestFloat64AgainstMpmath(t *testing.T) {
	text, err := os.ReadFile("testdata/float64.txt")
	if err != nil {
		t.Fatal(err)
	}
	args, want := map[Func][][]float64{}, map[Func][]float64{}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		f, numbers := Func(fields[0]), make([]float64, len(fields)-1)
		for i := range numbers {
			if numbers[i], err = strconv.ParseFloat(fields[i+1], 64); err != nil {
				t.Fatal(err)
			}
		}
		args[f], want[f] = append(args[f], numbers[:len(numbers)-1]), append(want[f], numbers[len(numbers)-1])
	}
	random := rand.New(rand.NewPCG(2, 2))
	xs := []float64{5e-324, 3e-320, 1e308}
	for range 300 {
		xs = append(xs, math.Float64frombits(random.Uint64()), random.NormFloat64())
	}
	args[FMod], want[FMod] = cases(FMod, xs, 3) // math.Mod is exact
	for f, limit := range allowed {
		check(t, f, ir.F64, ir.Capabilities{}, args[f], want[f], limit)
		check(t, f, ir.F64, ir.Capabilities{SplitsFMA: true}, args[f], want[f], limit)
	}
}
