package operatorcase

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// wider gives the type that each is compared with. The 64-bit types are on the other side of these pairs.
var wider = map[tensor.DType]tensor.DType{
	tensor.Float16: tensor.Float32, tensor.BFloat16: tensor.Float32, tensor.Float32: tensor.Float64,
	tensor.Int4: tensor.Int8, tensor.Int8: tensor.Int16, tensor.Int16: tensor.Int32, tensor.Int32: tensor.Int64,
	tensor.Uint4: tensor.Uint8, tensor.Uint8: tensor.Uint16, tensor.Uint16: tensor.Uint32, tensor.Uint32: tensor.Uint64,
	tensor.Bool: tensor.Float32,
}

// TestEveryListedType runs each tensor of each operator type in each element type that the
// catalogue gives it, and compares the result with that of the same numbers in a wider type.
func TestEveryListedType(t *testing.T) {
	pairs := typePairs(t, load(t, "testdata/cases.json"))
	t.Logf("%d pairs", len(pairs))
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		for _, pair := range pairs {
			devicetest.Sampled(t, pair.narrow.Name, func(t *testing.T) {
				if err := pair.compare(t, d); err != nil {
					t.Error(err)
				}
			})
		}
	})
}

type pair struct{ narrow, wide *Case }

func (c *Case) tensors() []Tensor { return slices.Concat(c.Inputs, c.Outputs) }

func (c *Case) slot(n int) string {
	slot, _ := directml.SlotAt(c.Type.Inputs, n)
	if n >= len(c.Inputs) {
		slot, _ = directml.SlotAt(c.Type.Outputs, n-len(c.Inputs))
	}
	return slot.Name
}

func (c *Case) check() error {
	return directml.Check(c.Op, descs(c.Inputs), descs(c.Outputs), directml.Uncapped)
}

func typePairs(t *testing.T, cases []*Case) (pairs []pair) {
	covered := map[string]bool{}
	key := func(c *Case, n int, to tensor.DType) string {
		reduce, _ := c.Op.(op.Reduce)
		return fmt.Sprint(c.Type.Name, " ", reduce.Function, " ", c.slot(n), " ", to)
	}
	for _, c := range cases {
		for n, x := range c.tensors() {
			for _, to := range c.Type.Supported(c.Op, c.slot(n), directml.Uncapped).Types {
				if x.Type == 0 || covered[key(c, n, to)] || !c.canWiden(n, to) {
					continue
				}
				p, err := c.pairIn(n, to)
				if to == tensor.Bool && err != nil && strings.Contains(err.Error(), "has type bool") {
					continue // The operator does arithmetic.
				} else if err != nil {
					t.Errorf("%s with %s as %v: %v", c.Name, c.slot(n), to, err)
					continue
				}
				pairs = append(pairs, p)
				for _, side := range []*Case{p.narrow, p.wide} {
					for m, y := range side.tensors() {
						covered[key(c, m, y.Type)] = covered[key(c, m, y.Type)] || side == p.narrow || y.Type.Bits() == 64
					}
				}
			}
		}
	}
	return pairs
}

// canWiden reports whether tensor n could have type to, and mean the same in a wider one.
func (c *Case) canWiden(n int, to tensor.DType) bool {
	switch c.Op.(type) {
	case op.RandomGenerator:
		return false
	case op.BitCount:
		return n == 0 || to != tensor.Bool
	case op.DynamicQuantizeLinear:
		return to.IsFloat()
	case op.Quantize, op.Dequantize:
		return to.IsFloat() == c.tensors()[n].Type.IsFloat() // One slot holds both the scale and the zero point.
	}
	return true
}

// pairIn moves tensor n to another type, with as many of the tensors of its type as may or must follow.
func (c *Case) pairIn(n int, to tensor.DType) (p pair, err error) {
	all, narrow := c.tensors(), to
	for from, wide := range wider {
		if wide == to && to.Bits() == 64 {
			narrow = from
		}
	}
	alike := func(m int) bool {
		return all[m].Type == all[n].Type && slices.Contains(c.Type.Supported(c.Op, c.slot(m), directml.Uncapped).Types, to)
	}
	tied := func(m int) bool {
		return m == n || slices.ContainsFunc(c.Type.Same, func(same directml.Same) bool {
			return same.Property == "type" && slices.Contains(same.Slots, c.slot(n)) && slices.Contains(same.Slots, c.slot(m))
		})
	}
	for _, moves := range []func(int) bool{alike, tied} {
		if err = c.retyped(moves, to).check(); err == nil {
			p.narrow = c.retyped(moves, narrow)
			p.narrow.Name = fmt.Sprintf("%s/%s/%v", c.Name, c.slot(n), to)
			p.wide = p.narrow.retyped(moves, wider[narrow])
			return p, nil
		}
	}
	return p, err
}

// retyped returns the case with some tensors in another type, and input values that it can hold.
func (c *Case) retyped(moves func(n int) bool, to tensor.DType) *Case {
	moved, all := *c, c.tensors()
	for n, x := range all {
		if x.Type == 0 || !moves(n) {
			continue
		}
		all[n].Type, all[n].Values = to, nil
		for _, value := range x.Values {
			all[n].Values = append(all[n].Values, op.Float(holdable(toFloat(value), to)))
		}
	}
	moved.Inputs, moved.Outputs = all[:len(c.Inputs)], all[len(c.Inputs):]
	return &moved
}

func holdable(x float64, t tensor.DType) float64 {
	limit := min(math.Ldexp(1, t.Bits()-1), 1<<12)
	switch {
	case t.IsFloat() && math.Abs(x) > limit && !math.IsInf(x, 0):
		return holdable(math.Mod(x, limit), t)
	case t.IsFloat():
		rounded, _ := tensor.Scalar(x).Convert(t)
		values, _ := rounded.Float64s()
		return values[0]
	case math.IsNaN(x) || math.IsInf(x, 0):
		return 0
	case t == tensor.Bool:
		return min(math.Abs(math.Round(x)), 1)
	case t.IsUnsigned():
		return math.Mod(math.Abs(math.Round(x)), 2*limit)
	}
	return math.Mod(math.Round(x), limit)
}

func (p pair) compare(t *testing.T, d *exec.Device) error {
	if strings.Contains(p.narrow.Type.Name, "_BIT_") && onBits[p.narrow.Op] != nil {
		return errors.Join(p.narrow.checkBits(t, d), p.wide.checkBits(t, d))
	}
	got, err := p.narrow.compute(t.Context(), d, exec.Options{})
	if err != nil {
		return err
	}
	want, err := p.wide.compute(t.Context(), d, exec.Options{})
	if err != nil {
		return err
	}
	for slot, x := range p.narrow.Outputs {
		scale := 0.0
		for _, value := range want[slot] {
			if v := math.Abs(toFloat(value)); v < math.MaxFloat64 {
				scale = max(scale, v)
			}
		}
		tolerance := p.precision() * scale
		if _, ownScale := p.narrow.Op.(op.DynamicQuantizeLinear); !x.Type.IsFloat() {
			// Integers are exact, unless they are steps of a scale that was itself rounded to bfloat16.
			if tolerance = 0; ownScale && p.narrow.Outputs[1].Type == tensor.BFloat16 {
				tolerance = 1
			}
		}
		for i := range want[slot] {
			if !narrows(want[slot][i], got[slot][i], x.Type, tolerance) {
				return fmt.Errorf("value %d of output %d is %v as %v, but %v as %v", i, slot, got[slot][i], x.Type, want[slot][i], p.wide.Outputs[slot].Type)
			}
		}
	}
	return nil
}

// precision returns the relative error that the narrowest float of the pair may bring.
func (p pair) precision() (worst float64) {
	for _, x := range p.narrow.tensors() {
		worst = max(worst, map[tensor.DType]float64{tensor.Float32: 1e-5, tensor.Float16: 2e-3, tensor.BFloat16: 2e-2}[x.Type])
	}
	return worst
}

// narrows reports whether got is what a wide result becomes in type t: rounded, wrapped or saturated.
func narrows(wide, got op.Scalar, t tensor.DType, tolerance float64) bool {
	a, b := toFloat(wide), toFloat(got)
	if t.IsFloat() {
		return a == b || math.IsNaN(a) && math.IsNaN(b) || math.Abs(a-b) <= tolerance || t == tensor.Float16 && math.Abs(a) > 65504 && math.IsInf(b, int(a/65504))
	}
	low, high := 0.0, math.Ldexp(1, t.Bits())-1
	if t == tensor.Bool {
		return (a != 0) == (b == 1)
	} else if t.IsSigned() {
		low, high = -(high+1)/2, (high-1)/2
	}
	return (bitsOf(wide)^bitsOf(got))<<(64-t.Bits()) == 0 || math.Abs(b-min(max(a, low), high)) <= tolerance
}

func bitsOf(s op.Scalar) uint64 {
	if n, ok := s.Value().(int64); ok {
		return uint64(n)
	}
	return s.Value().(uint64)
}

// onBits gives what the operators on stored bits compute. They mean something else in a wider type.
var onBits = map[op.Operator]func(a, b uint64) uint64{
	op.BitAnd{}:   func(a, b uint64) uint64 { return a & b },
	op.BitOr{}:    func(a, b uint64) uint64 { return a | b },
	op.BitXor{}:   func(a, b uint64) uint64 { return a ^ b },
	op.BitNot{}:   func(a, _ uint64) uint64 { return ^a },
	op.BitCount{}: func(a, _ uint64) uint64 { return uint64(bits.OnesCount64(a)) },
}

func (c *Case) checkBits(t *testing.T, d *exec.Device) error {
	got, err := c.compute(t.Context(), d, exec.Options{})
	if err != nil {
		return err
	}
	stored := func(x Tensor, i int) uint64 {
		var word [8]byte
		element, _ := scalarTensor(x.Values[i]).Convert(x.Type)
		copy(word[:], element.Bytes())
		return binary.LittleEndian.Uint64(word[:])
	}
	out := Tensor{c.Outputs[0].Desc, got[0]}
	for i, value := range out.Values {
		want := onBits[c.Op](stored(c.Inputs[0], i), stored(c.Inputs[len(c.Inputs)-1], i)) & (1<<out.Type.Bits() - 1)
		if out.Type == tensor.Bool {
			want &= 1
		}
		if stored(out, i) != want && !math.IsNaN(toFloat(value)) {
			return fmt.Errorf("value %d has the bits %#x as %v, not %#x", i, stored(out, i), out.Type, want)
		}
	}
	return nil
}
