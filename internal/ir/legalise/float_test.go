package legalise_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/legalise"
	"github.com/weft/weft/tensor"
)

const (
	signBit      = 1 << 31
	fractionMask = 1<<23 - 1
)

// divideRoughly runs a kernel that loads a and b and stores one result, as a poor GPU would:
// it flushes subnormal numbers, and its estimates are off by so many last places.
func divideRoughly(k *ir.Kernel, a, b float32, off int) float32 {
	inputs := []float32{a, b}
	values := map[*ir.Value]uint64{}
	for _, in := range k.Body.Instrs {
		var bits uint64
		switch in.Op {
		case ir.Const:
			bits = in.Imm
		case ir.Load:
			bits = uint64(math.Float32bits(inputs[0]))
			inputs = inputs[1:]
		case ir.Store:
			stored, _ := in.Moved()
			return math.Float32frombits(uint32(values[stored]))
		default:
			var args [3]uint64
			for i, arg := range in.Args {
				args[i] = values[arg]
			}
			bits = ir.Eval(in.Op, in.Args[len(in.Args)-1].Type.Elem, in.Results[0].Type.Elem, args[0], args[1], args[2])
		}
		if in.Op == ir.RecipEstimate {
			bits += uint64(off)
		}
		if in.Results[0].Type.Elem == tensor.Float32 && bits&^signBit <= fractionMask {
			bits &= signBit
		}
		values[in.Results[0]] = bits
	}
	return float32(math.NaN())
}

func TestRefinedQuotientsRoundCorrectly(t *testing.T) {
	builder := ir.NewBuilder("divide", ir.Threads, ir.Capabilities{Estimates: true})
	at := ir.Access{Memory: builder.Buffer(false), Elem: tensor.Float32}
	operand := func(i int64) *ir.Value { return builder.Load(at, 1, builder.Int(ir.I32, i), nil) }
	builder.Store(at, builder.Int(ir.I32, 0), builder.Op(ir.Div, operand(0), operand(1)), nil)
	division := builder.Finish()

	random := rand.New(rand.NewPCG(1, 2))
	// The hardest quotients are those of fractions that are nearly all zeros or all ones.
	normal := func() float32 {
		fraction := [3]uint32{random.Uint32(), random.Uint32N(4), ^random.Uint32N(4)}[random.IntN(3)]
		return math.Float32frombits(random.Uint32()&signBit | (1+random.Uint32N(254))<<23 | fraction&fractionMask)
	}
	pairs := [][2]float32{
		{0x1.fffffcp+99, 0x1.fffffep-29}, // the greatest finite quotient
		{0x1.fffffcp+96, 0x1.fffffcp-32}, // the least that overflows
		{0x1.aaaaa6p+0, 0x1.fffffap+0},   // one that needs a correctly rounded reciprocal
	}
	for len(pairs) < 4000 {
		if a, b := normal(), normal(); math.Abs(float64(a/b)) > 0x1p-126 {
			pairs = append(pairs, [2]float32{a, b})
		}
	}
	for name, k := range map[string]*ir.Kernel{
		"fused": legalise.RefineEstimates(division, false),
		"split": legalise.SplitFMA(legalise.RefineEstimates(division, true), tensor.Float32),
	} {
		for _, pair := range pairs {
			a, b := pair[0], pair[1]
			for off := -2; off <= 2; off++ {
				if got := divideRoughly(k, a, b, off); got != a/b {
					t.Fatalf("%s: %x / %x is %x, want %x, with an estimate that is off by %d", name, a, b, got, a/b, off)
				}
			}
		}
	}
}
