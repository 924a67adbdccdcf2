package cpu

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/tensor"
)

// author writes a random kernel that keeps more values alive than there are
// registers, across loops and branches that permute them.
type author struct {
	*rand.Rand
	b       *ir.Builder
	in, out *ir.Memory
	types   []ir.Type
	visible []*ir.Value
	stores  int
}

const (
	randomInputs = 256
	slotBytes    = 128
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func (a *author) value(t ir.Type) *ir.Value {
	for range 20 {
		if len(a.visible) == 0 {
			break
		}
		if v := pick(a.Rand, a.visible...); v.Type == t {
			return v
		}
	}
	if a.IntN(3) == 0 {
		return a.b.Int(t, a.Int64N(40)-20)
	}
	index := a.b.Int(ir.I32, a.Int64N(randomInputs/2))
	if a.IntN(4) == 0 {
		index = a.b.OpInt(ir.And, a.value(ir.I32.WithLanes(pick(a.Rand, 1, t.Lanes))), randomInputs/2-1)
	}
	v := a.b.Convert(a.b.Load(ir.Access{Memory: a.in, Elem: tensor.Int32}, t.Lanes, index, nil), t.Elem)
	a.visible = append(a.visible, v)
	return v
}

func (a *author) values(types []ir.Type) (values []*ir.Value) {
	for _, t := range types {
		values = append(values, a.value(t))
	}
	return values
}

func (a *author) condition(lanes int) *ir.Value {
	t := pick(a.Rand, ir.I32, ir.U32, ir.F32).WithLanes(lanes)
	return a.b.Op(pick(a.Rand, ir.Lt, ir.Le, ir.Ne), a.value(t), a.value(t))
}

func (a *author) expression(t ir.Type) *ir.Value {
	b := a.b
	switch kind := a.IntN(8); {
	case kind == 0:
		return b.Select(a.condition(t.Lanes), a.value(t), a.value(t))
	case kind == 1:
		from := a.value(pick(a.Rand, a.types...))
		if from.Type.Lanes != t.Lanes {
			from = b.Splat(b.Extract(from, a.IntN(from.Type.Lanes)), t.Lanes)
		}
		return b.Convert(from, t.Elem)
	case t.Elem.IsFloat() && kind < 5:
		return b.Op(ir.FMA, a.value(t), a.value(t), a.value(t))
	case t.Elem.IsFloat():
		return b.Op(pick(a.Rand, ir.Add, ir.Sub, ir.Mul, ir.Max), a.value(t), a.value(t))
	}
	return b.Op(pick(a.Rand, ir.Add, ir.Add, ir.Sub, ir.Sub, ir.Mul, ir.Xor, ir.Min, ir.Shr, ir.Div, ir.Rem, ir.MulHi), a.value(t), a.value(t))
}

// store writes a value as integers, since the bits of a NaN and the sign of a zero may differ.
func (a *author) store(v *ir.Value) {
	if v.Type.Elem.IsFloat() {
		v = a.b.Convert(v, tensor.Int32)
	}
	a.b.Store(ir.Access{Memory: a.out, Elem: v.Type.Elem}, a.b.Int(ir.I32, int64(a.stores*slotBytes/v.Type.Elem.Bytes(1))), v, nil)
	a.stores++
}

func (a *author) block(depth int, params []*ir.Value, yield []ir.Type) []*ir.Value {
	defer func(n int) { a.visible = a.visible[:n] }(len(a.visible))
	a.visible = append(a.visible, params...)
	for range a.IntN(24) {
		if depth > 0 && a.IntN(8) == 0 {
			a.control(depth - 1)
		} else if v := a.expression(pick(a.Rand, a.types...)); a.IntN(4) == 0 {
			a.store(v)
		} else {
			a.visible = append(a.visible, v)
		}
	}
	return a.values(yield)
}

func (a *author) control(depth int) {
	b := a.b
	types := make([]ir.Type, a.IntN(pick(a.Rand, 4, 40)))
	for i := range types {
		types[i] = pick(a.Rand, a.types...)
	}
	var results []*ir.Value
	if a.IntN(2) == 0 {
		branch := func() []*ir.Value { return a.block(depth, nil, types) }
		results = b.IfElse(a.condition(1), branch, branch)
	} else {
		turns := b.OpInt(ir.And, a.value(ir.I32), 3)
		results = b.For(b.Int(ir.I32, 0), turns, b.Int(ir.I32, 1), a.values(types), func(i *ir.Value, carried []*ir.Value) []*ir.Value {
			return a.block(depth, append(carried, i), types)
		})
	}
	a.visible = append(a.visible, results...)
}

func randomKernel(r *rand.Rand, lanes int) (k *ir.Kernel, outputBytes int) {
	b := ir.NewBuilder("random", ir.Range, ir.Capabilities{})
	a := &author{Rand: r, b: b, in: b.Buffer(true), out: b.Buffer(false)}
	for range 1 + r.IntN(4) {
		scalar := pick(r, ir.I32, ir.U32, ir.I64, ir.U64, ir.F32, ir.F32, ir.F64)
		a.types = append(a.types, scalar.WithLanes(pick(r, 1, lanes)))
	}
	for range 3 {
		a.control(2)
	}
	for _, v := range slices.Clone(a.visible) {
		a.store(v)
	}
	return b.Finish(), a.stores * slotBytes
}

func TestRandomKernelsAgreeWithTheInterpreter(t *testing.T) {
	eachTarget(t, randomKernelsAgree)
}

func randomKernelsAgree(t *testing.T, compiled backend.HostDevice) {
	interpreted := open(t, Driver{Interpret: true}, 1)
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 1))
		input := make([]byte, 4*randomInputs)
		for i := 0; i < len(input); i += 4 {
			input[i] = byte(r.IntN(256))
		}
		k, size := randomKernel(r, max(8, compiled.Adapter().Caps.VectorLanes))
		var outputs [2][]byte
		for i, d := range []backend.HostDevice{compiled, interpreted} {
			outputs[i] = make([]byte, size)
			if err := record(t, d, k, 1, 1, input, outputs[i]).Run(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		if !bytes.Equal(outputs[0], outputs[1]) {
			t.Fatalf("seed %d: the results differ (%d values)", seed, k.NumValues)
		}
	}
}
